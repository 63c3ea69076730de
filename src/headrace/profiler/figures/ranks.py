"""Order statistics of a field's numbers or dates: quantiles, counts in a range, and outliers, in exact arithmetic."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from headrace.compute.spill.frames import SpillableFrames
from headrace.data.types import DOUBLE, scale
from headrace.profiler.document import Figures
from headrace.profiler.figures.counts import ValueSummary, json_values

Exact = int | Fraction
"""An exact number. It is an `int` where that is possible, as arithmetic on fractions is slow."""

_FEWEST_OTHERS = 10


class _Page(NamedTuple):
    """One frame of sorted counts, in a form that `bisect` searches quickly."""

    number: int
    values: pl.Series
    physical: Any
    """The values as a sequence of Python's integers or floats."""
    through: memoryview
    """For each value, how many rows of this frame have it or a lesser one."""


class SortedCounts:
    """A field's sorted value counts, for order statistics. Dates are days or microseconds; only finite values count."""

    def __init__(self, counts: SpillableFrames | Sequence[pl.DataFrame], dtype: pl.DataType) -> None:
        self.dtype = dtype
        self.is_double = dtype == DOUBLE
        self.unit: Exact = Fraction(1, 10**places) if (places := scale(dtype)) else 1
        self._read = counts.frame if isinstance(counts, SpillableFrames) else counts.__getitem__
        self.count = self._distinct = 0
        # For each frame that has a finite value: its number, its first value, and the rank of that.
        self._numbers, self._firsts, self._starts = list[int](), list[Any](), list[int]()
        for number, frame in enumerate(counts):
            self._distinct += frame.height
            if (finite := self._finite(frame)).height:
                self._page = _page_of(number, finite)
                self._numbers.append(number)
                self._firsts.append(self._page.physical[0])
                self._starts.append(self.count)
                self.count += self._page.through[-1]
        if self.count:
            self.least, self.most = self._exact_at(0), self._exact_at(self.count - 1)
            self.first_quartile, self.third_quartile = self.quantile(25), self.quantile(75)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (self._finite(self._read(number)) for number in self._numbers)

    def quantile(self, percent: int) -> Exact:
        rank, rest = divmod(percent * (self.count - 1), 100)
        low, high = self._exact_at(rank), self._exact_at(rank + bool(rest))
        return low if low == high else low + Fraction(rest, 100) * (high - low)

    def below(self, edge: Exact | float, or_at: bool = False) -> int:
        """How many values are below `edge`."""
        search, bound = bisect_right if or_at else bisect_left, self._bound(edge, or_at)
        if not (after := search(self._firsts, bound)):
            return 0
        page = self._page_at(after - 1)
        return self._starts[after - 1] + page.through[search(page.physical, bound) - 1]

    def within(self, spreads: Exact) -> tuple[int, int]:
        """The start and stop ranks of the values within `spreads` interquartile ranges of the quartiles."""
        reach = spreads * (self.third_quartile - self.first_quartile)
        return self.below(self.first_quartile - reach), self.below(self.third_quartile + reach, or_at=True)

    def chart_range(self) -> tuple[Exact, Exact]:
        """The range to chart: without extreme outliers, if those would crowd the other values into a corner."""
        start, stop = self.within(3)
        low, high = self._exact_at(start), self._exact_at(stop - 1)
        return (low, high) if 0 < 2 * (high - low) < self.most - self.least else (self.least, self.most)

    def figures(self, flagged: dict[str, ValueSummary]) -> Figures:
        """The range, with and without the outliers that lie past a wide gap, such as 999 for an unknown age."""
        start, stop = self._without_lone_ends(*self._without_clusters())
        ends = [page.values.slice(row, 1) for page, row in map(self._place, (0, self.count - 1, start, stop - 1))]
        found = flagged["outliers"] = ValueSummary()
        for frame in self if stop - start < self.count else ():
            found.add(frame, (frame["value"] < ends[2]) | (frame["value"] > ends[3]))
        return dict(zip(("min", "max", "usual_min", "usual_max"), json_values(pl.concat(ends)), strict=True))

    def _without_clusters(self) -> tuple[int, int]:
        start, stop = self.within(3)
        under, width, over = self._gaps(start, stop)
        if self.count < _FEWEST_OTHERS or self.first_quartile == self.third_quartile:
            return 0, self.count
        return start if under > width else 0, stop if over > width else self.count

    def _without_lone_ends(self, start: int, stop: int) -> tuple[int, int]:
        """Also drops a sentinel at either end: it may be so frequent that it moves the quartiles, or they are equal."""
        inner = start or self.below(self.least, or_at=True), min(stop, self.below(self.most))
        if self._distinct < _FEWEST_OTHERS or inner[0] >= inner[1]:
            return start, stop
        under, width, over = self._gaps(*inner)

        def is_lone(gap: Exact, rows: int) -> bool:
            return 3 * rows <= self.count and (gap > 10 * width or (rows > 2 and 3 * gap > width))

        if is_lone(under, inner[0]):
            start = inner[0]
        if is_lone(over, self.count - inner[1]):
            stop = inner[1]
        return start, stop

    def _gaps(self, start: int, stop: int) -> list[Exact]:
        """The distances in value before this range of ranks, across it, and after it."""
        ranks = max(0, start - 1), start, stop - 1, min(stop, self.count - 1)
        return [after - before for before, after in pairwise(map(self._exact_at, ranks))]

    def _exact_at(self, rank: int) -> Exact:
        page, row = self._place(rank)
        value: Exact = Fraction(page.physical[row]) if self.is_double else page.physical[row] * self.unit
        return value

    def _place(self, rank: int) -> tuple[_Page, int]:
        """Where the value of this rank is. Ranks count from 0."""
        page = self._page_at(at := bisect_right(self._starts, rank) - 1)
        return page, bisect_right(page.through, rank - self._starts[at])

    def _page_at(self, at: int) -> _Page:
        if self._page.number != (number := self._numbers[at]):
            self._page = _page_of(number, self._finite(self._read(number)))
        return self._page

    def _finite(self, frame: pl.DataFrame) -> pl.DataFrame:
        values = frame["value"]
        if not self.is_double or not frame.height or (math.isfinite(values[0]) and math.isfinite(values[-1])):
            return frame
        return frame.filter(values.is_finite())

    def _bound(self, edge: Exact | float, is_rounded_down: bool) -> int | float:
        """The nearest value to `edge` that the type can hold, rounding down or up."""
        if not self.is_double:
            return int(edge // self.unit if is_rounded_down else -(-edge // self.unit))
        near = nearest_double(edge)
        is_past = near > edge if is_rounded_down else near < edge
        return math.nextafter(near, -math.inf if is_rounded_down else math.inf) if is_past else near


def nearest_double(number: Exact | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _page_of(number: int, frame: pl.DataFrame) -> _Page:
    values, counts = frame.get_columns()
    if values.dtype.is_decimal():
        physical: Any = values.to_physical()
    else:
        array = values.to_numpy()
        physical = (array.view(np.int64) if values.dtype.is_temporal() else array).data
    return _Page(number, values, physical, counts.to_numpy().cumsum().data)
