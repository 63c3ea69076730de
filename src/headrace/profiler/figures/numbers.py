"""The figures of a field of numbers."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np
import polars as pl

from headrace.compute.spill.frames import SpillableFrames
from headrace.compute.sums import WIDE, weighted_sum
from headrace.data.types import DOUBLE, LONG
from headrace.profiler.document import Figures
from headrace.profiler.figures.counts import ValueSummary, json_double
from headrace.profiler.figures.histograms import histogram, json_number
from headrace.profiler.figures.ranks import SortedCounts, nearest_double
from headrace.profiler.metrics import QUANTILES

# Rounded sums are taken over blocks of a fixed size, so that `memory` does not show in their last digit.
_BLOCK_ROWS = 2**15


def number_figures(counts: SpillableFrames, dtype: pl.DataType, flagged: dict[str, ValueSummary]) -> Figures:
    figures = _not_finite(counts, flagged) if dtype == DOUBLE else {"negative_count": 0}
    ordered = SortedCounts(counts, dtype)
    if not ordered.count:
        return figures
    whole = sum((weighted_sum(*frame) for frame in ordered), Fraction(0))
    quantiles = map(ordered.quantile, QUANTILES.values())
    negatives, not_positives = ordered.below(0), ordered.below(0, or_at=True)
    start, stop = ordered.within(Fraction(3, 2))
    if 0 < 100 * negatives <= ordered.count:
        few = flagged["few_negatives"] = ValueSummary()
        for frame in ordered:
            few.add(frame, frame["value"] < 0)
    return figures | {
        **ordered.figures(flagged),
        "min_number": float(ordered.least),
        "max_number": float(ordered.most),
        "sum": json_double(nearest_double(whole)) if dtype == DOUBLE else json_number(whole, dtype),
        "mean": float(whole / ordered.count),
        **_shape(ordered, whole / ordered.count),
        **{
            name: int(each) if dtype == LONG and each.denominator == 1 else float(each)
            for name, each in zip(QUANTILES, quantiles, strict=True)
        },
        "zero_count": not_positives - negatives,
        "negative_count": figures["negative_count"] + negatives,
        "outlier_count": start + ordered.count - stop,
        "histogram": histogram(ordered),
    }


def _not_finite(counts: SpillableFrames, flagged: dict[str, ValueSummary]) -> Figures:
    found = flagged["not_finite"] = ValueSummary()
    for frame in filter(len, counts):
        if not (math.isfinite(frame["value"][0]) and math.isfinite(frame["value"][-1])):
            found.add(frame, ~frame["value"].is_finite())
    nans, lows, highs = (
        sum(each["count"] for each in found.listed() if each["value"] == word)
        for word in ("NaN", "-Infinity", "Infinity")
    )
    return {"nan_count": nans, "infinite_count": lows + highs, "negative_count": lows}


def _shape(ordered: SortedCounts, mean: Fraction) -> Figures:
    """Standard deviation, skewness and kurtosis, from moments about the exact mean, scaled so that none overflows."""
    n = ordered.count
    if ordered.least == ordered.most:
        return {"stddev": 0.0 if n > 1 else None}
    power = math.frexp(float(max(-ordered.least, ordered.most)))[1] if ordered.dtype == DOUBLE else 0
    unit = ordered.unit * Fraction(2) ** power
    sums = []
    for values, counts in _in_blocks(ordered):
        distances = _distances(values, mean / unit, power)
        squares = distances * distances * counts.to_numpy()
        sums.append((squares.sum(), (squares * distances).sum(), (squares * distances * distances).sum()))
    second, third, fourth = (math.fsum(each) for each in zip(*sums, strict=True))
    variance = second / (n - 1)
    figures = {"stddev": json_double(nearest_double(Fraction(math.sqrt(variance)) * unit))}
    if n > 2:
        figures["skewness"] = n / ((n - 1) * (n - 2)) * third / variance**1.5
    if n > 3:
        figures["kurtosis"] = (n * (n + 1) / (n - 1) * fourth / variance**2 - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    return figures


def _distances(values: pl.Series, mean: Fraction, power: int) -> np.typing.NDArray[np.float64]:
    """Each value minus the mean. The part of the mean that the type can hold goes first, so no digit is lost."""
    if values.dtype == DOUBLE:
        near = Fraction(float(mean))
        distances = np.ldexp(values.to_numpy(), -power) - float(near)
    else:
        whole, near = (values if values.dtype == LONG else values.to_physical()).cast(WIDE), Fraction(round(mean))
        if max(abs(whole[0] - near), abs(whole[-1] - near)) >= 2**127:
            near = Fraction(0)
        distances = (whole - pl.Series([int(near)], dtype=WIDE)).cast(DOUBLE).to_numpy()
    return np.asarray(distances - float(mean - near), np.float64)


def _in_blocks(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rest: list[pl.DataFrame] = []
    for frame in frames:
        *blocks, last = pl.concat([*rest, frame]).iter_slices(_BLOCK_ROWS)
        yield from blocks
        rest = [last]
    yield from rest
