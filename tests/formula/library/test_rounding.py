"""Doubles are rounded as the numbers that they print as, which Python's `decimal` works out independently."""

import decimal
import json
import math
import random
from decimal import Decimal

import polars as pl
import pytest
from formula_support import on_rows

_MODES = ["half_up", "half_even", "half_down", "up", "down", "ceiling", "floor"]
_WIDE = decimal.Context(prec=400)


def _doubles(places):
    """Ties and whole units of every length, the doubles on both sides of them, and some with all their digits."""
    draw = random.Random(places)
    short = [float(f"{draw.randrange(10**size)}{last}e-{places + 1}") for size in range(18) for last in "0055"]
    near = [math.nextafter(each, side) for each in short for side in (0, math.inf)]
    others = [draw.random() * 10 ** (draw.randrange(-3, 17) - places) for _ in range(50)]
    return [each * draw.choice([1, -1]) for each in (*short, *near, *others, 5e-324)]


def _rounded(double, places, mode):
    return Decimal(repr(double)).quantize(Decimal(1).scaleb(-places), f"ROUND_{mode.upper()}", _WIDE)


def _results(text, doubles):
    found = on_rows(text, pl.DataFrame({"x": doubles}))
    return [None if each.startswith("error") else Decimal(each) for each in found]


@pytest.mark.parametrize("mode", _MODES)
@pytest.mark.parametrize("places", [0, 2, 7, 22, 23])
def test_a_double_is_rounded_to_a_scale(mode, places):
    doubles = _doubles(places)
    expected = [_rounded(each, places, mode) for each in doubles]
    assert _results(f'decimals.with_scale(in.x, {places}, "{mode}")', doubles) == expected


@pytest.mark.parametrize("text", ['decimals.with_scale(in.x, {}, "unnecessary")', "in.x as decimal(38,{})"])
@pytest.mark.parametrize("places", [0, 2, 7, 22, 23])
def test_only_a_double_that_needs_no_rounding_is_exact(text, places):
    doubles = _doubles(places)
    expected = [exact if (exact := Decimal(repr(each))) == _rounded(each, places, "up") else None for each in doubles]
    assert _results(text.format(places), doubles) == expected


def test_a_row_alone_is_rounded_as_it_is_among_others():
    # Multiplying by the inverse of 100 gives another double than dividing does, for each of these.
    for double in (0.35, 0.41, 0.57, 0.69):
        assert _results('decimals.with_scale(in.x, 2, "unnecessary")', [double]) == [Decimal(repr(double))]


@pytest.mark.parametrize("mode", _MODES)
def test_a_double_is_formatted_with_all_its_digits(mode):
    doubles = [*_doubles(2), 1e36, -1.5e300]
    found = on_rows(f'math.formatter("#,##0.00", nil, "{mode}")(in.x)', pl.DataFrame({"x": doubles}))
    expected = [("-" if each < 0 else "") + f"{_rounded(each, 2, mode).copy_abs():,f}" for each in doubles]
    assert list(map(json.loads, found)) == expected


@pytest.mark.parametrize(("precision", "scale"), [(5, 0), (6, 1), (9, 3), (38, 34)])
def test_a_decimal_is_cast_to_another_only_if_it_fits(precision, scale):
    draw = random.Random(1)
    numbers = [Decimal(draw.choice([10**size - 1, -(10**size), 5 * 10**size])) / 1000 for size in [*range(11)] * 9]
    fits = [abs(each) < 10 ** (precision - scale) and each == round(each, min(scale, 3)) for each in numbers]
    found = _results(f"in.x as decimal({precision},{scale})", pl.Series(numbers, dtype=pl.Decimal(14, 3)))
    assert found == [each if fit else None for each, fit in zip(numbers, fits, strict=True)]


def test_the_least_long_has_nineteen_digits():
    assert _results("decimals.round(in.x, digits: 18)", [-(2**63)]) == [-9223372036854775810]
