"""Exact rounding of longs and decimals. Every rounding is a division of integers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, STRING, keep_where, scale
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, long

INT128 = pl.Int128()
_DIGITS_OF_A_LONG = 18
UNKNOWN_SCALE = 18
"""The scale of a decimal that is made from doubles or text that vary by row."""

# Whether a quotient with a remainder moves away from zero, given how that compares with a half. The rules are written
# so as to work on Python's numbers and on Polars' alike.
_MODES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "half_up": lambda past_half, is_negative, whole: past_half >= 0,
    "half_even": lambda past_half, is_negative, whole: (past_half > 0) | ((past_half == 0) & (whole & 1 == 1)),
    "half_down": lambda past_half, is_negative, whole: past_half > 0,
    "up": lambda past_half, is_negative, whole: True,
    "down": lambda past_half, is_negative, whole: False,
    "ceiling": lambda past_half, is_negative, whole: is_negative ^ True,
    "floor": lambda past_half, is_negative, whole: is_negative,
    "unnecessary": lambda past_half, is_negative, whole: False,
}
_NUMBER = r"^([+-]?)([0-9]*)\.?([0-9]*)(?:[eE]([+-]?[0-9]{1,9}))?$"
# Beyond this, a shift overflows or leaves nothing, as any larger one would.
_MAX_SHIFT = 2 * MOST_DIGITS + 2


class Digits(NamedTuple):
    """An exact number as an unscaled integer and a count of decimal places: `unscaled / 10 ** places`."""

    unscaled: pl.Expr
    places: pl.Expr
    scale: int
    """The scale that a decimal column of these numbers is given."""
    source: Value


def mode_named(name: str) -> str:
    if name.lower() not in _MODES:
        raise FormulaError(f"there is no rounding mode {quoted(name)}", hint=suggest(name, _MODES))
    return name.lower()


def digits_of(program: Program, value: Value) -> Digits:
    """The exact digits of a number or of text. A double is taken as the number that it prints as."""
    value = program.store(value)
    if value.dtype not in (DOUBLE, STRING):
        whole = value.expr if value.dtype == LONG else value.expr.reinterpret(dtype=INT128)
        return Digits(whole, long(scale(value.dtype)).expr, scale(value.dtype), value)
    both = program.call(_digits_and_places, value.expr)
    whole, places = (program.column(both.struct.field(name)) for name in ("whole", "places"))
    program.check(whole.is_null() & value.expr.is_not_null(), value, " is not a decimal", code="CAST_ERROR")
    known = long(places).constant()
    column_scale = UNKNOWN_SCALE if known is None else min(max(known, 0), MOST_DIGITS)
    return Digits(whole, places, column_scale, value)


def _digits_and_places(values: pl.Series) -> pl.Series:
    """Each number's digits as one integer, `whole`, which is nil if it has too many, and its decimal `places`."""
    text = values.cast(STRING) if values.dtype == DOUBLE else values.str.strip_chars()
    # Most numbers have no exponent, and fit in a long without their point.
    point = text.str.find(".", literal=True).cast(LONG)
    whole = text.str.replace(".", "", literal=True).cast(LONG, strict=False).cast(INT128)
    places = (text.str.len_bytes().cast(LONG) - point - 1).fill_null(0)
    if len(rows := ((whole.is_null() | point.eq_missing(0)) & text.is_not_null()).arg_true()):
        others = text.gather(rows)
        sign, before, after, exponent = others.str.extract_groups(_NUMBER).struct.unnest()
        long_whole = (sign + "0" + before + after).cast(INT128, strict=False)
        fits = others.str.contains("^[^eE]*[0-9]") & (long_whole.abs() < pl.Series([10**MOST_DIGITS], dtype=INT128))
        whole = whole.scatter(rows, keep_where(long_whole, fits))
        places = places.scatter(rows, after.str.len_bytes().cast(LONG) - exponent.cast(LONG).fill_null(0))
    return pl.DataFrame({"whole": whole, "places": keep_where(places, text.is_not_null())}).to_struct()


def count(whole: pl.Expr) -> pl.Expr:
    """The number of decimal digits in each integer."""
    return whole.cast(INT128).abs().cast(STRING).str.len_bytes().cast(LONG)


def shifted(
    program: Program, x: pl.Expr, shift: pl.Expr, mode: str, *what: str | Value, by: pl.Expr | None = None
) -> pl.Expr:
    """`x * 10 ** shift / by` as a whole number of 128 bits. `by` is never zero, and `what` names it all for errors."""
    x, shift, y = map(program.column, (x, shift, long(1).expr if by is None else by))
    result = program.call(partial(_quotients, mode), x, shift, y, spread=False)
    overflows = result.is_null() & (x.is_not_null() & shift.is_not_null() & y.is_not_null())
    program.check(overflows, f"overflow: more than {MOST_DIGITS} digits in ", *what, code="NUMBER_OUT_OF_BOUNDS")
    if mode == "unnecessary":
        rounded = program.call(partial(_quotients, "up"), x, shift, y, spread=False)
        program.check(result != rounded, *what, " would have to be rounded", code="ROUNDING_NECESSARY")
    return result


def _quotients(mode: str, x: pl.Series, shift: pl.Series, y: pl.Series) -> pl.Series:
    """The rounded quotients, or nil where one has too many digits. Any series may be one value for all rows."""
    shift = shift.clip(-_MAX_SHIFT, _MAX_SHIFT)
    up, down = shift.clip(0), (-shift).clip(0)
    most = max(max(max_magnitude(number), 1) * 10 ** max_magnitude(power) for number, power in ((x, up), (y, down)))
    if most < 10**MOST_DIGITS:
        dtype = LONG if most < 2**63 else INT128
        return _rounded_columns(mode, _times_power(x, up, dtype), _times_power(y, down, dtype))

    def size(number: pl.Series, power: pl.Series) -> pl.Series:
        return number.cast(DOUBLE).abs().clip(1) * 10.0 ** power.cast(DOUBLE)

    # Rows that need more than 128 bits on the way are rare, and are left to Python's integers.
    is_easy = (size(x, up) < 9e37) & (size(y, down) < 9e37)
    x, up, y, down = (one.new_from_index(0, len(is_easy)) if len(one) == 1 else one for one in (x, up, y, down))
    found = _rounded_columns(
        mode, *(_times_power(number, keep_where(power, is_easy), INT128) for number, power in ((x, up), (y, down)))
    )
    at = (~is_easy & x.is_not_null() & y.is_not_null()).arg_true()
    hard_rows = zip(*(one.gather(at) for one in (x, up, y, down)), strict=True)
    hard = [_rounded(mode, a * 10**i, b * 10**j) for a, i, b, j in hard_rows]
    return found.scatter(at, pl.Series([q if abs(q) < 10**MOST_DIGITS else None for q in hard], dtype=INT128))


def max_magnitude(numbers: pl.Series) -> int:
    """The largest absolute value among these integers."""
    return max(abs(end) if isinstance(end, int) else 0 for end in (numbers.min(), numbers.max()))


def unscaled_integers(values: pl.Series) -> pl.Series:
    """The digits of decimals with no point, or any whole numbers: as longs if they all fit, and else in 128 bits."""
    if not isinstance(dtype := values.dtype, pl.Decimal):
        return values.cast(LONG)
    digits = values.to_physical()
    fits = dtype.precision <= _DIGITS_OF_A_LONG or max_magnitude(digits) < 2**63
    return digits.cast(LONG, wrap_numerical=True) if fits else digits


def _times_power(numbers: pl.Series, powers: pl.Series, dtype: pl.DataType) -> pl.Series:
    numbers = numbers.cast(dtype)
    if len(powers) == 1 and powers[0] == 0:
        return numbers
    return numbers * pl.Series([10**power for power in range(max_magnitude(powers) + 1)], dtype=dtype).gather(powers)


def _rounded(mode: str, x: int, y: int) -> int:
    whole, rest = divmod(abs(x), abs(y))
    is_negative = (x < 0) != (y < 0)
    size = whole + bool(rest and _MODES[mode](2 * rest - abs(y), is_negative, whole))
    return -size if is_negative else size


def _rounded_columns(mode: str, x: pl.Series, y: pl.Series) -> pl.Series:
    if len(y) == 1 and y[0] == 1:
        return x.cast(INT128)
    size, divisor = x.abs(), y.abs()
    whole: pl.Series = size // divisor
    rest = size - whole * divisor
    is_negative = (x < 0) ^ (y < 0)
    moves: pl.Series = (rest != 0) & _MODES[mode](rest - (divisor - rest), is_negative, whole)
    whole += moves.cast(x.dtype)
    # Polars cannot negate 128 bits.
    return (whole * (1 - 2 * is_negative.cast(pl.Int8)).cast(x.dtype) if is_negative.any() else whole).cast(INT128)
