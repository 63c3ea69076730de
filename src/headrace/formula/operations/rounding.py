"""Rounds series of numbers exactly. Integers are divided, and a double counts as the number that it prints as."""

from collections.abc import Callable
from typing import Any

import polars as pl

from headrace.data.frames import repeated
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, STRING, keep_where, scale
from headrace.formula.operations.series import completed, with_nil_unless

INT128 = pl.Int128()

# Whether a quotient with a remainder moves away from zero, given how that compares with a half. The rules are written
# so as to work on Python's numbers and on Polars' alike.
MODES: dict[str, Callable[[Any, Any, Any], Any]] = {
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
_DIGITS_OF_A_LONG = 18
# Two numbers of this many digits are never the same double.
_DIGITS_OF_A_DOUBLE = 15
_MAX_EXACT_POWER = 22
# Beyond this, a shift overflows or leaves nothing, as any larger one would.
_MAX_SHIFT = 2 * MOST_DIGITS + 2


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


def as_decimals(digits: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Decimals from unscaled integers that are known to fit."""
    return digits.cast(INT128).reinterpret(dtype=dtype)


def digits_and_places(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each number's digits as one integer, which is nil if it has too many, and its decimal places. Text is parsed."""
    if values.dtype not in (DOUBLE, STRING):
        return unscaled_integers(values), repeated(scale(values.dtype), LONG, len(values))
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
    return whole, keep_where(places, text.is_not_null())


def digit_counts(whole: pl.Series) -> pl.Series:
    """The number of decimal digits in each integer."""
    if (most := max_magnitude(whole)) >= 2**63:
        return whole.cast(INT128).abs().cast(STRING).str.len_bytes().cast(LONG)
    size = pl.lit(whole.cast(LONG, wrap_numerical=True).abs())
    reached = ((size >= 10**power).cast(pl.Int8) for power in range(1, max(len(str(most)), 2)))
    return pl.select(sum(reached, pl.lit(1, pl.Int8)).cast(LONG)).to_series()


def at_scale(mode: str, places: int, numbers: pl.Series) -> pl.Series:
    """Numbers rounded to these decimal places, as unscaled integers of 128 bits, or nil where there are too many."""

    def by_digits(some: pl.Series) -> pl.Series:
        whole, own = digits_and_places(some)
        return quotients(mode, whole, places - own)

    if numbers.dtype != DOUBLE or not 0 <= places <= _MAX_EXACT_POWER:
        return by_digits(numbers)
    return completed(_short_doubles_at_scale(mode, places, numbers), numbers, by_digits)


def short_doubles_as_decimals(doubles: pl.Series, dtype: pl.Decimal) -> pl.Series:
    """The doubles that print with 15 digits at most and fit the type with nothing rounded. The others give nil."""
    if dtype.scale > _MAX_EXACT_POWER:
        return repeated(None, dtype, len(doubles))
    nearest = (doubles * 10.0**dtype.scale + 0.5).floor()
    fits = nearest.abs() < 10.0 ** min(dtype.precision, _DIGITS_OF_A_DOUBLE)
    return as_decimals(
        with_nil_unless(nearest, fits & (_scaled_down(nearest, dtype.scale) == doubles)).cast(LONG), dtype
    )


def _short_doubles_at_scale(mode: str, places: int, doubles: pl.Series) -> pl.Series:
    """Rounds doubles without printing them, and gives nil where the result would have more than 14 digits.

    Rounding compares a number with the multiples of half a unit, which here have 15 digits at most. The double nearest
    to such a multiple prints as that multiple, and every other double prints on the side of it on which it lies.
    """
    size = doubles.abs()
    size = with_nil_unless(size, size < 10.0 ** (_DIGITS_OF_A_DOUBLE - 1 - places) * 0.99)
    nearest = (size * 10.0**places + 0.5).floor()
    unit = _scaled_down(nearest, places)
    below = nearest - (size < unit).cast(DOUBLE)
    past_half = size - _scaled_down(below + 0.5, places)
    return _moved(mode, below.cast(LONG, wrap_numerical=True), size != unit, past_half, doubles < 0)


def _scaled_down(doubles: pl.Series, places: int) -> pl.Series:
    """Divides by a power of ten. Given one divisor for all rows, Polars would multiply by its inexact inverse."""
    return doubles / repeated(float(10**places), DOUBLE, len(doubles))


def quotients(mode: str, x: pl.Series, shift: pl.Series, y: pl.Series | None = None) -> pl.Series:
    """`x * 10 ** shift / y` rounded, or nil where that has too many digits. A series may be one value for all rows."""
    y = pl.Series([1]) if y is None else y
    up, down = _powers(shift, len(x))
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


def _powers(shift: pl.Series, height: int) -> tuple[pl.Series, pl.Series]:
    """The powers of ten to multiply and to divide by. Where it can be, each is one value for `height` rows."""
    least, most = shift.min(), shift.max()
    if isinstance(least, int) and isinstance(most, int) and not shift.has_nulls():
        if least == most and len(shift) in (1, height):
            return pl.Series([min(max(most, 0), _MAX_SHIFT)]), pl.Series([min(max(-most, 0), _MAX_SHIFT)])
        if least >= 0:
            return shift.clip(0, _MAX_SHIFT), pl.Series([0])
    shift = shift.clip(-_MAX_SHIFT, _MAX_SHIFT)
    return shift.clip(0), (-shift).clip(0)


def _times_power(numbers: pl.Series, powers: pl.Series, dtype: pl.DataType) -> pl.Series:
    numbers = numbers.cast(dtype, wrap_numerical=True)
    if len(powers) == 1 and (power := powers[0]) is not None:
        return numbers * pl.Series([10**power], dtype=dtype) if power else numbers
    return numbers * pl.Series([10**power for power in range(max_magnitude(powers) + 1)], dtype=dtype).gather(powers)


def _rounded(mode: str, x: int, y: int) -> int:
    whole, rest = divmod(abs(x), abs(y))
    is_negative = (x < 0) != (y < 0)
    size = whole + bool(rest and MODES[mode](2 * rest - abs(y), is_negative, whole))
    return -size if is_negative else size


def _rounded_columns(mode: str, x: pl.Series, y: pl.Series) -> pl.Series:
    if len(y) == 1 and y[0] == 1:
        return x.cast(INT128)
    size, divisor = x.abs(), y.abs()
    whole: pl.Series = size // divisor
    rest = size - whole * divisor
    return _moved(mode, whole, rest != 0, rest - (divisor - rest), (x < 0) ^ (y < 0))


def _moved(mode: str, whole: pl.Series, has_rest: pl.Series, past_half: pl.Series, is_negative: pl.Series) -> pl.Series:
    """Rounds magnitudes that were cut to `whole`, and gives them their signs."""
    moves: pl.Series = has_rest & MODES[mode](past_half, is_negative, whole)
    whole += moves.cast(whole.dtype)
    # Polars cannot negate 128 bits.
    return (whole * (1 - 2 * is_negative.cast(pl.Int8)).cast(whole.dtype) if is_negative.any() else whole).cast(INT128)
