"""Checked arithmetic on longs and decimals. A result is exact, or its row fails.

Polars wraps integers and rounds decimals, so both are worked on as whole numbers: a decimal as its digits, in 128
bits. Each value carries a bound, and where the bounds prove that nothing can overflow, no check is made.
"""

import math
import operator as operators
from collections.abc import Callable

import polars as pl

from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, scale
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import UnscaledForms, Value, all_present, long
from headrace.formula.operations.digits import shifted
from headrace.formula.operations.rounding import INT128, max_magnitude

OPERATORS = {"+": operators.add, "-": operators.sub, "*": operators.mul}
QUOTIENT_SCALE = 20
_MIN_WHOLE_DIGITS = 8

OVERFLOW = "NUMBER_OUT_OF_BOUNDS"
_MAX_LONG = 2**63 - 1
_MAX_DECIMAL = 10**MOST_DIGITS - 1
# Above any decimal, and enough below 2**127 that an estimate in doubles cannot miss a wrap.
_OVERFLOW_THRESHOLD = 1.5e38


def bound(value: Value) -> int:
    if value.bound is not None:
        return value.bound
    return int(10 ** (value.dtype.precision or MOST_DIGITS) - 1) if isinstance(value.dtype, pl.Decimal) else 2**63


def add(program: Program, a: Value, operator: str, b: Value) -> Value:
    """Adds or subtracts, as `operator` says."""
    a, b, dtype = _at_one_scale(program, a, b)
    max_abs = bound(a) + bound(b)
    if max_abs <= _limit(dtype):
        x, y, is_narrow = _operands(a, b, dtype, max_abs)
        return _from_digits(x + y if operator == "+" else x - y, dtype, max_abs, is_narrow)
    a, b = program.store(a), program.store(b)
    if dtype == LONG:
        return _checked_longs(program, a, operator, b)
    x, y = _digits(a, INT128), _digits(b, INT128)
    # A sum of decimals that wraps lands beyond the limit on the other side, so it is caught too.
    return checked(program, x + y if operator == "+" else x - y, dtype, a, f" {operator} ", b)


def multiply(program: Program, a: Value, b: Value) -> Value:
    dtype = _result_type(a, b, scale(a.dtype) + scale(b.dtype))
    max_abs = bound(a) * bound(b)
    if (whole_digits := MOST_DIGITS - scale(dtype)) < _MIN_WHOLE_DIGITS and not (a.is_constant and b.is_constant):
        message = f"this product has {scale(dtype)} digits after the point, which leaves {whole_digits} before it"
        hint = "Cast with fewer, as in `as decimal(12,2)`, or use decimals.with_scale."
        program.warn(FormulaError(message, hint=hint))
    if max_abs <= _limit(dtype):
        x, y, is_narrow = _operands(a, b, dtype, max_abs)
        program.wants_bounds |= dtype != LONG and not is_narrow
        return _from_digits(x * y, dtype, max_abs, is_narrow)
    a, b = program.store(a), program.store(b)
    if dtype == LONG:
        return _checked_longs(program, a, "*", b)
    return checked(program, _product(_digits(a, INT128), _digits(b, INT128), max_abs), dtype, a, " * ", b)


def _checked_longs(program: Program, a: Value, operator: str, b: Value) -> Value:
    """`+`, `-` or `*` on stored longs whose bounds do not rule out an overflow, such as the items of lists."""
    apply: Callable[[pl.Series, pl.Series], pl.Series] = OPERATORS[operator]

    def compute(x: pl.Series, y: pl.Series) -> pl.Series:
        sizes = max_magnitude(x), max_magnitude(y)
        if (math.prod(sizes) if operator == "*" else sum(sizes)) <= _MAX_LONG:
            return apply(x, y)
        return apply(x.cast(INT128), y.cast(INT128)).cast(LONG, strict=False)

    program.wants_bounds = True
    result = program.call(compute, a.expr, b.expr, spread=False)
    _check_long(program, result.is_null() & all_present(a, b), a, f" {operator} ", b)
    return Value(result, LONG)


def _check_long(program: Program, overflows: pl.Expr, *what: str | Value) -> None:
    program.check(overflows, "overflow: ", *what, " does not fit in a long", code=OVERFLOW)


def truncated_quotient(program: Program, a: Value, b: Value, were_cast: bool) -> Value:
    """`//` on longs, which rounds towards zero."""
    a, b = with_divisor_checked(program, a, " // ", b, ", with both cut to longs" if were_cast else "")
    if bound(a) <= _MAX_LONG or b.constant() not in (None, -1):
        return Value(a.expr.truncdiv(b.expr), LONG, bound(a))
    return checked(program, _digits(a, INT128).truncdiv(_digits(b, INT128)), LONG, a, " // ", b)


def remainder(program: Program, a: Value, b: Value) -> Value:
    """`%`, with the dividend's sign. Polars' own takes the divisor's."""
    a, b, dtype = _at_one_scale(program, a, b)
    a, b = with_divisor_checked(program, a, " % ", b)
    x, y = _digits(a, dtype), _digits(b, dtype)
    return _from_digits(x - x.truncdiv(y) * y, dtype, min(bound(a), bound(b)))


def divide(program: Program, a: Value, b: Value) -> Value:
    """`/` with a decimal on either side: the one operator that rounds, with halves away from zero."""
    places = max(QUOTIENT_SCALE, scale(a.dtype), scale(b.dtype))
    a, b = with_divisor_checked(program, a, " / ", b)
    x, y = (_digits(value, value.dtype) for value in (a, b))
    shift = long(places - scale(a.dtype) + scale(b.dtype)).expr
    return decimal(shifted(program, x, shift, "half_up", a, " / ", b, by=y), places)


def power(program: Program, a: Value, b: Value) -> Value:
    """`**` on a decimal."""
    exponent = b.constant()
    if not isinstance(exponent, int) or not 0 <= exponent <= 999:
        hint = "Cast it `as double` for other powers."
        raise FormulaError("a decimal can be raised only to a fixed long from 0 to 999", hint=hint)
    a = program.store(a)
    result = rescale(program, long(1).where(a.expr.is_not_null()), 0)
    for bit in f"{exponent:b}":
        result = program.store(result)
        result = multiply(program, result, result)
        if bit == "1":
            result = multiply(program, result, a)
    return result


def decimal(digits: pl.Expr, places: int, max_abs: int | None = None) -> Value:
    """A decimal from a 128-bit unscaled integer that is known to fit."""
    dtype = decimal_type(places)
    return Value(digits.reinterpret(dtype=dtype), dtype, max_abs)


def rescale(program: Program, a: Value, places: int) -> Value:
    """A long or a decimal as a decimal with at least as many digits after the point."""
    dtype = pl.Decimal(MOST_DIGITS, places)
    if a.dtype == dtype:
        return a
    factor = 10 ** (places - scale(a.dtype))
    max_abs = bound(a) * factor
    if max_abs <= _MAX_DECIMAL:
        narrow = _narrow_digits(a) if max(max_abs, factor) <= _MAX_LONG else None
        digits, width = (_digits(a, INT128), INT128) if narrow is None else (narrow, LONG)
        return _from_digits(
            digits if factor == 1 else digits * pl.lit(factor, dtype=width), dtype, max_abs, width == LONG
        )
    a = program.store(a)
    digits = _product(_digits(a, INT128), pl.lit(factor, dtype=INT128), max_abs)
    return checked(program, digits, dtype, a, f" with {places} digits after the point")


def _at_one_scale(program: Program, a: Value, b: Value) -> tuple[Value, Value, pl.DataType]:
    """Both values in the type of their sum, and that type."""
    places = max(scale(a.dtype), scale(b.dtype))
    if (dtype := _result_type(a, b, places)) == LONG:
        return a, b, dtype
    return rescale(program, a, places), rescale(program, b, places), dtype


def _result_type(a: Value, b: Value, places: int) -> pl.DataType:
    return LONG if a.dtype == b.dtype == LONG else decimal_type(places)


def decimal_type(places: int) -> pl.Decimal:
    if places > MOST_DIGITS:
        raise FormulaError(
            f"this needs {places} digits after the point, and a decimal has {MOST_DIGITS} in all",
            hint="Round a side with `decimals.with_scale`, divide last, or work `as double`.",
        )
    return pl.Decimal(MOST_DIGITS, places)


def _limit(dtype: pl.DataType) -> int:
    return _MAX_LONG if dtype == LONG else _MAX_DECIMAL


def _digits(a: Value, result: pl.DataType) -> pl.Expr:
    """The value as a whole number, as wide as the result needs."""
    if a.dtype == LONG:
        return a.expr if result == LONG else a.expr.cast(INT128)
    # Polars checks every value when it makes a decimal, so a result that is only used further is never made one.
    return a.expr.reinterpret(dtype=INT128) if (known := a.known_digits) is None else known.wide


def _narrow_digits(a: Value) -> pl.Expr | None:
    """The value as a whole number of 64 bits, if that is at hand."""
    if a.dtype == LONG:
        return a.expr
    if a.is_constant and bound(a) <= _MAX_LONG:
        return _digits(a, INT128).cast(LONG)
    return None if (known := a.known_digits) is None else known.narrow


def _operands(a: Value, b: Value, result: pl.DataType, max_abs: int) -> tuple[pl.Expr, pl.Expr, bool]:
    """Both values as whole numbers, and whether those have only 64 bits, which are several times as fast."""
    x, y = _narrow_digits(a), _narrow_digits(b)
    if x is None or y is None or max_abs > _MAX_LONG:
        return _digits(a, result), _digits(b, result), False
    return x, y, True


def _from_digits(digits: pl.Expr, dtype: pl.DataType, max_abs: int, is_narrow: bool = False) -> Value:
    if dtype == LONG:
        return Value(digits, dtype, max_abs)
    wide = digits.cast(INT128) if is_narrow else digits
    expr = wide.reinterpret(dtype=dtype)
    return Value(expr, dtype, max_abs, digits=UnscaledForms(expr, wide, digits if is_narrow else None))


def _product(x: pl.Expr, y: pl.Expr, max_abs: int) -> pl.Expr:
    return x * y if max_abs < 2**127 else unless_wrapped(x * y, x.cast(DOUBLE) * y.cast(DOUBLE))


def unless_wrapped(wide: pl.Expr, estimate: pl.Expr) -> pl.Expr:
    """`wide`, or a number too large for any decimal where the estimate shows that 128 bits may have wrapped."""
    return pl.when(estimate.abs() > _OVERFLOW_THRESHOLD).then(pl.lit(_MAX_DECIMAL + 1, dtype=INT128)).otherwise(wide)


def checked(program: Program, wide: pl.Expr, dtype: pl.DataType, *what: str | Value) -> Value:
    program.wants_bounds = True
    wide = program.column(wide)
    if dtype == LONG:
        narrow = program.column(wide.cast(LONG, strict=False))
        _check_long(program, narrow.is_null() & wide.is_not_null(), *what)
        return Value(narrow, LONG)
    fits = wide.is_between(pl.lit(-_MAX_DECIMAL, dtype=INT128), pl.lit(_MAX_DECIMAL, dtype=INT128))
    program.check(~fits, f"overflow: more than {MOST_DIGITS} digits in ", *what, code=OVERFLOW)
    return _from_digits(program.column(pl.when(fits).then(wide)), dtype, _MAX_DECIMAL)


def with_divisor_checked(program: Program, a: Value, operator: str, b: Value, note: str = "") -> tuple[Value, Value]:
    """Fails the rows that divide by zero. Returns both operands, with a zero divisor made nil."""
    a = program.store(a)
    if b.constant():
        return a, b
    b = program.store(b)
    check_division(program, (b.expr == 0) & a.expr.is_not_null(), a, operator, b, note)
    return a, program.store(b.where(b.expr != 0))


def check_division(program: Program, is_by_zero: pl.Expr, *what: str | Value) -> None:
    """Fails the rows that divide by zero. `what` spells the operation for the message."""
    program.check(is_by_zero, "division by zero: ", *what, code="DIVISION_BY_ZERO")
