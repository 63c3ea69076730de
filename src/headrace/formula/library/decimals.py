"""The `decimals` library: exact rounding and division."""

import math
from decimal import Decimal

import polars as pl

from headrace.data.types import MOST_DIGITS, STRING
from headrace.formula.frontend.literals import decimal_type
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, all_present, long
from headrace.formula.library import arguments
from headrace.formula.library.declaration import Library
from headrace.formula.operations import casts, exact
from headrace.formula.operations.digits import UNKNOWN_SCALE, Digits, digit_count, mode_named, shifted, to_places
from headrace.formula.operations.rounding import INT128

LIBRARY = Library(
    "decimals",
    """Exact numbers. These functions take any number or text for a decimal, and a double as the number that it prints
    as. A decimal's *scale* is its digits after the point, which are the same in every row. The rounding modes are
    `half_up`, `half_even`, `half_down`, `up` (away from zero), `down`, `ceiling`, `floor`, and `unnecessary`, for which
    any rounding is an error.""",
)


@LIBRARY.function('with_scale(decimal x, long scale, string rounding_mode="half_up") -> decimal')
def with_scale(program: Program, x: Digits, scale: Value, mode: str | None) -> Value:
    """The number rounded, or padded with zeros, to this many digits after the point. A negative scale rounds to tens,
    hundreds and so on.

    > decimals.with_scale(2.345d, 2)
    2.35
    > decimals.with_scale(2.345, 2, "half_even")
    2.34
    > decimals.with_scale(1250, -2)
    1300
    """
    program.check(scale.expr.is_null() & x.source.expr.is_not_null(), "scale cannot be nil", code="NIL_ERROR")
    how = _mode(program, mode, x)
    if (known := scale.constant()) is not None:
        fixed = long(arguments.clamped(scale))
        return _decimal(program, to_places(program, x, fixed.constant(), how), fixed.expr, known, x.source)
    places = program.column(arguments.clamped(scale).clip(None, x.places))
    return _decimal(program, shifted(program, x.unscaled, places - x.places, how, x.source), places, x.scale, x.source)


@LIBRARY.function(
    'round(decimal x, long digits, string rounding_mode="half_up") -> decimal',
    warning=(
        "decimals.round counts significant digits, so that 123.456 to 2 digits is 120",
        "For digits after the point, use decimals.with_scale. If this is meant, name the argument: `digits: 2`.",
    ),
)
def rounded(program: Program, x: Digits, digits: Value, mode: str | None) -> Value:
    """The number rounded to this many *significant* digits, or unchanged for 0. For digits after the point, use
    `with_scale`.

    > decimals.round(123.456d, digits: 4)
    123.5
    """
    most = arguments.index(program, digits, "digits", x.source)
    cut = program.column((digit_count(program, x.unscaled) - most).clip(0) * most.sign())
    places = program.column(x.places - cut)
    found, known = shifted(program, x.unscaled, -cut, _mode(program, mode, x), x.source), long(places).constant()
    return _decimal(program, found, places, x.scale if known is None else known, x.source)


@LIBRARY.function('divide(decimal x, decimal y, long scale=nil, string rounding_mode="half_up") -> decimal')
def divide(program: Program, x: Digits, y: Digits, scale: Value, mode: str | None) -> Value:
    """The quotient with this many digits after the point, or else with as many as `x` has.

    > decimals.divide(10, 3, 2)
    3.33
    > decimals.divide(10.0d, 3, rounding_mode: "up")
    3.4
    """
    places = program.column(arguments.clamped(scale).fill_null(x.places))
    found = _quotient(program, x, y, places, _mode(program, mode, x, y))
    known = scale.constant() if scale.is_constant else max(x.scale, UNKNOWN_SCALE)
    return _decimal(program, found, places, x.scale if known is None else known, x.source, " / ", y.source)


@LIBRARY.function("divide_integral(decimal x, decimal y) -> decimal")
def divide_integral(program: Program, x: Digits, y: Digits) -> Value:
    """The whole part of the quotient. Its scale is that of `x` less that of `y`.

    > decimals.divide_integral(7.50d, 2.0d)
    3.0
    """
    found = _quotient(program, x, y, long(0).expr, "down")
    return _decimal(program, found, long(0).expr, x.scale - y.scale, x.source, " / ", y.source)


@LIBRARY.function("scale(decimal x) -> long")
def scale_of(program: Program, x: Digits) -> Value:
    """How many digits it has after the point.

    > decimals.scale(1.50d)
    2
    """
    places = x.places - _trailing_zeros(program, x) if x.source.is_stripped else x.places
    return long(places).where(x.unscaled.is_not_null())


@LIBRARY.function("ulp(decimal x) -> decimal")
def ulp(program: Program, x: Digits) -> Value:
    """One unit of its last digit.

    > decimals.ulp(-12.50d)
    0.01
    """
    return _decimal(program, long(1).expr, scale_of(program, x).expr, x.scale, x.source)


@LIBRARY.function("plain(decimal x) -> string")
def plain(program: Program, x: Value) -> Value:
    """The number as text, with no exponent.

    > decimals.plain(1e-7)
    "0.0000001"
    """
    return casts.cast(program, x, STRING)


@LIBRARY.function("strip_trailing_zeros(decimal x) -> decimal")
def strip_trailing_zeros(program: Program, x: Digits) -> Value:
    """The same number, which turns into text without the zeros at the end of its fraction. As a field, it keeps its
    column's scale.

    > decimals.plain(decimals.strip_trailing_zeros(2.500d))
    "2.5"
    """
    known = long(x.places - _trailing_zeros(program, x)).constant()
    result = _decimal(program, x.unscaled, x.places, x.scale if known is None else known, x.source)
    return result._replace(is_stripped=True)


@LIBRARY.function("from_double_exact(double x) -> decimal")
def from_double_exact(program: Program, x: Value) -> Value:
    """Exactly the binary fraction that the double is. Most have too many digits for a decimal, and are an error.

    > decimals.from_double_exact(0.375)
    0.375
    """
    known = x.constant()
    scale = decimal_type(Decimal(known)).scale if known is not None and math.isfinite(known) else UNKNOWN_SCALE
    halves = program.column(x.expr * 2.0**scale)
    fits = program.column((halves == halves.floor()) & (x.expr.abs() < 10.0 ** (MOST_DIGITS - scale)))
    program.check(~fits, x, f" is not exactly a decimal({MOST_DIGITS},{scale})", code="CAST_ERROR")
    return exact.decimal(pl.when(fits).then(halves).cast(INT128) * pl.lit(5**scale, dtype=INT128), scale)


def _mode(program: Program, name: str | None, *numbers: Digits) -> str:
    if name is None:
        given = all_present(*(number.source for number in numbers))
        program.check(given, "rounding_mode cannot be nil", code="NIL_ERROR")
    return mode_named("half_up" if name is None else name)


def _quotient(program: Program, x: Digits, y: Digits, places: pl.Expr, mode: str) -> pl.Expr:
    what = (x.source, " / ", y.source)
    exact.check_division(program, (y.unscaled == 0) & x.unscaled.is_not_null(), *what)
    return shifted(
        program, x.unscaled, places - x.places + y.places, mode, *what, by=pl.when(y.unscaled != 0).then(y.unscaled)
    )


def _trailing_zeros(program: Program, x: Digits) -> pl.Expr:
    rest = x.unscaled.cast(INT128).abs().cast(STRING).str.strip_chars_end("0").str.len_bytes()
    return pl.when(x.unscaled == 0).then(x.places).otherwise(digit_count(program, x.unscaled) - rest)


def _decimal(program: Program, whole: pl.Expr, places: pl.Expr, scale: int, *what: str | Value) -> Value:
    """`whole / 10 ** places` as a column of this scale, with nothing more rounded."""
    scale = exact.decimal_type(max(scale, 0)).scale
    if long(places).constant() != scale:
        whole = shifted(program, whole, scale - places, "unnecessary", *what)
    return exact.decimal(whole.cast(INT128), scale)
