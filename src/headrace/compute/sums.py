"""Exact sums. A number is cut into integer limbs, which add up to the same in any order and any grouping.

Polars' own sums wrap for longs and decimals, and for doubles they depend on how the rows were divided among threads.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import polars as pl

from headrace.data.frames import repeated
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, keep_where, scale
from headrace.formula.operations.exact import decimal
from headrace.formula.operations.rounding import max_magnitude, unscaled_integers

WIDE = pl.Int128()

Limbs = Mapping[str, pl.Series]
"""Limbs by place N, in units of 2**(60 * N); a missing one is zero. Doubles add counts of `inf`, `-inf` and `nan`."""

_BITS = 60
# With units of 2**-12 at place 0, doubles from a millionth to 10**14 need only two limbs.
_DOUBLE_UNIT = -12
_NOT_FINITE = ("inf", "-inf", "nan")


def limbs_of(values: pl.Series) -> Limbs:
    if values.dtype == DOUBLE:
        return _double_limbs(zero_for_nil(values))
    whole = zero_for_nil(unscaled_integers(values))
    if whole.dtype == LONG:
        return {"0": whole}
    return {str(place): digit for place, digit in _digits({0: whole}, 2).items()}


def weighted_sum(values: pl.Series, weights: pl.Series) -> Fraction:
    """The exact sum of finite values, each multiplied by its weight."""
    unit = Fraction(2) ** _DOUBLE_UNIT if values.dtype == DOUBLE else Fraction(1, 10 ** scale(values.dtype))
    wide = weights.cast(WIDE)
    sums = {int(place): int((limb.cast(WIDE) * wide).sum()) for place, limb in limbs_of(values).items()}
    return unit * sum(each * Fraction(2) ** (_BITS * place) for place, each in sums.items())


def sum_type(dtype: pl.DataType) -> pl.DataType:
    return pl.Decimal(MOST_DIGITS, scale(dtype)) if dtype.is_decimal() else DOUBLE if dtype == DOUBLE else LONG


def total(limbs: Limbs, dtype: pl.DataType, height: int) -> pl.Series:
    """The sums that the limbs stand for: nil where one overflows, and the nearest double for doubles."""
    if dtype == DOUBLE:
        return as_double(limbs, dtype, height)
    if not dtype.is_decimal():
        return zero_for_nil(limbs["0"]).cast(LONG, strict=False) if limbs else repeated(0, LONG, height)
    places = _places(limbs, height)
    # This wraps, so the rough value says where it can be trusted.
    whole = sum((limb * _wide(2 ** (_BITS * place)) for place, limb in places.items()), _wide(0))
    rough = _nearest_double(places, 0)
    most = _wide(10**MOST_DIGITS - 1)
    whole = keep_where(whole, (rough.abs() < 1.5e38) & (whole <= most) & (whole >= _wide(0) - most))
    return pl.select(decimal(pl.lit(whole), scale(dtype)).expr).to_series()


def as_double(limbs: Limbs, dtype: pl.DataType, height: int) -> pl.Series:
    """The nearest double to each sum. For a decimal, this is the unscaled value: its digits with no point."""
    values = _nearest_double(_places(limbs, height), _DOUBLE_UNIT if dtype == DOUBLE else 0)
    for name in limbs.keys() & _NOT_FINITE:
        values += keep_where(repeated(float(name), DOUBLE, height), limbs[name].fill_null(0) > 0).fill_null(0)
    return values


def _double_limbs(values: pl.Series) -> Limbs:
    limbs = {}
    if not (is_finite := values.is_finite()).all():
        masks = (values == math.inf, values == -math.inf, values.is_nan())
        limbs = {name: mask.cast(LONG) for name, mask in zip(_NOT_FINITE, masks, strict=True)}
        values = keep_where(values, is_finite).fill_null(0)
    rest = values.to_numpy()
    while most := float(np.abs(rest).max(initial=0)):
        place = (math.frexp(most)[1] - 1 - _DOUBLE_UNIT) // _BITS
        unit = place * _BITS + _DOUBLE_UNIT
        limb = np.trunc(np.ldexp(rest, -unit))
        limbs[str(place)] = pl.Series(limb.astype(np.int64))
        rest = rest - np.ldexp(limb, unit)
    return limbs


def _places(limbs: Limbs, height: int) -> dict[int, pl.Series]:
    places = {int(place): zero_for_nil(limb).cast(WIDE) for place, limb in limbs.items() if place not in _NOT_FINITE}
    return places or {0: repeated(0, WIDE, height)}


def _digits(places: Mapping[int, pl.Series], more: int) -> dict[int, pl.Series]:
    """The limbs after carrying, with `more` places added at the top. Only the top one can be negative."""
    digits, carry, base = {}, _wide(0), _wide(2**_BITS)
    last = max(places) + more
    for place in range(min(places), last):
        whole = places[place] + carry if place in places else carry
        carry = whole // base
        digits[place] = (whole - carry * base).cast(LONG)
    return digits | {last: carry.cast(LONG)}


def _nearest_double(places: Mapping[int, pl.Series], unit: int) -> pl.Series:
    lowest, highest = min(places), max(places)
    if lowest == highest:
        return _scaled(places[lowest], lowest * _BITS + unit)
    if highest == lowest + 1 and max_magnitude(places[highest]) < 2**66:
        return _scaled(places[highest] * _wide(2**_BITS) + places[lowest], lowest * _BITS + unit)
    signs = (1 - 2 * (_digits(places, 2)[highest + 2] < 0).cast(LONG)).cast(WIDE)
    high, low, has_more, top, below, any_below = np.zeros((6, len(signs)), np.int64)
    for place, each in _digits({place: limb * signs for place, limb in places.items()}, 2).items():
        digit = each.to_numpy()
        is_top = digit != 0
        high, low = np.where(is_top, digit, high), np.where(is_top, below, low)
        has_more, top = np.where(is_top, any_below, has_more), np.where(is_top, place, top)
        any_below, below = any_below | (below != 0), digit
    # The top two digits have more bits than a double, so one further bit can stand for all below them.
    whole = pl.Series(high).cast(WIDE) * _wide(2 ** (_BITS + 1)) + pl.Series(low * 2 + has_more).cast(WIDE)
    return _scaled(whole * signs, (top - 1) * _BITS + unit - 1)


def _scaled(whole: pl.Series, power: int | np.typing.NDArray[np.int64]) -> pl.Series:
    with np.errstate(over="ignore"):
        return pl.Series(np.ldexp(whole.cast(DOUBLE).to_numpy(), np.asarray(power, np.int32)))


def zero_for_nil(values: pl.Series) -> pl.Series:
    return values.fill_null(0) if values.has_nulls() else values


def _wide(number: int) -> pl.Series:
    return pl.Series([number], dtype=WIDE)
