"""Histograms with round edges: of numbers by 1, 2 or 5 times a power of ten, and of dates by the calendar."""

import math
import sys
from bisect import bisect_right
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import count, pairwise
from typing import Any

import numpy as np
import polars as pl

from headrace.data.types import DATE, DOUBLE, LOCAL_DATETIME, LONG, scale
from headrace.profiler.document import JsonScalar
from headrace.profiler.figures.counts import json_values
from headrace.profiler.figures.ranks import Exact, SortedCounts

_Edges = Mapping[Exact | float, JsonScalar]
"""The edges of the bins in order, each with its form in JSON."""

_MOST_DOUBLE = int(sys.float_info.max)
_MOST_BINS = 32
_LEAST_BINS = 10
_CLOCK_STEPS = {"s": (1, 5, 15, 30), "m": (1, 5, 15, 30), "h": (1, 3, 6, 12)}
_CALENDAR_STEPS = {"D": (1, 2, 7, 14), "M": (1, 3, 6), "Y": (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)}
# NumPy counts from Thursday, 1 January 1970.
_ROUND_STARTS = {"D": 4, "Y": -1970}
_YEARS = np.datetime64("0001"), np.datetime64("9999-12-31T23:59:59")


def histogram(values: SortedCounts) -> list[dict[str, Any]]:
    most = min(_MOST_BINS, max(_LEAST_BINS, 2 * math.isqrt(values.count)))
    edges = (_date_edges if values.dtype.is_temporal() else _number_edges)(values, *values.chart_range(), most)
    ends = zip([None, *edges.values(), None], [0, *map(values.below, edges), values.count], strict=True)
    bins = [{"from": low, "to": high, "count": stop - start} for (low, start), (high, stop) in pairwise(ends)]
    return [each for each in bins if each["count"] or None not in (each["from"], each["to"])]


def json_number(number: Exact, dtype: pl.DataType) -> JsonScalar:
    """A number as JSON holds a value of `dtype`. It must have no more decimal places than that type."""
    if dtype == LONG:
        return int(number)
    return float(number) if dtype == DOUBLE else f"{Decimal(f'{number * 10 ** scale(dtype)}e-{scale(dtype)}'):f}"


def _number_edges(values: SortedCounts, low: Exact, high: Exact, most: int) -> _Edges:
    span = high - low or max(high, -high) or 1
    smallest = math.floor(math.log10(span.numerator) - math.log10(span.denominator)) - 2
    steps = (digit * _power_of_ten(power) for power in count(smallest) for digit in (1, 2, 5))
    step = next(
        step for step in steps if (values.is_double or step >= values.unit) and high // step - low // step < most
    )
    first, last = low // step, high // step + 1
    if not values.is_double:
        return {at * step: json_number(at * step, values.dtype) for at in range(first, last + 1)}
    # The double that is written 0.3 is a little less than that, and belongs in the bin that starts there.
    over, under = step.as_integer_ratio()
    edges = [at * over / under for at in range(first, last + 2) if abs(at * over) <= _MOST_DOUBLE * under]
    kept = edges[max(0, bisect_right(edges, float(low)) - 1) : bisect_right(edges, float(high)) + 1]
    return {edge: edge for edge in kept}


def _power_of_ten(power: int) -> Exact:
    return Fraction(1, 10**-power) if power < 0 else int(10**power)


def _date_edges(values: SortedCounts, low: Exact, high: Exact, most: int) -> _Edges:
    dtype = values.dtype
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    ends = pl.Series([int(low), int(high)]).cast(dtype)
    clock = np.sort((ends.dt.replace_time_zone(None) if zone else ends).to_numpy())
    for unit, steps in (_CALENDAR_STEPS if dtype == DATE else _CLOCK_STEPS | _CALENDAR_STEPS).items():
        # Minutes go by UTC, as a zone's clock shows some of them twice.
        start, is_local = _ROUND_STARTS.get(unit, 0), unit not in "sm"
        first, last = (clock if is_local else ends.to_numpy()).astype(f"datetime64[{unit}]").astype(np.int64) - start
        if step := next((step for step in steps if last // step - first // step < most), 0):
            break
    ticks = (np.arange(first // step, last // step + 2) * step + start).astype(f"datetime64[{unit}]")
    microseconds = ticks[(ticks >= _YEARS[0]) & (ticks <= _YEARS[1])].astype("datetime64[us]").view(np.int64)
    edges = pl.Series(microseconds).cast(LOCAL_DATETIME)
    if is_local and zone:
        edges = edges.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").drop_nulls()
    edges = edges.cast(dtype)
    return dict(zip(edges.cast(LONG).to_list(), json_values(edges), strict=True))
