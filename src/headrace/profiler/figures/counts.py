"""Value counts, from which every figure is computed, so that none depends on how the rows were batched.

Counts are frames of `value` and `count`, with no nil. Merged counts have each value once; numbers and dates in order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import polars as pl

from headrace.compute.spill.frames import SpillableFrames, in_chunks
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.compute.spill.partitions import hash_partitions
from headrace.compute.spill.sorting import SortKey, external_sort
from headrace.data.text import texts
from headrace.data.types import BOOLEAN, DATE, DOUBLE, LONG, STRING
from headrace.profiler.document import JsonScalar

Result = TypeVar("Result")
_Ranks = np.typing.NDArray[np.int64]

EXAMPLES = 3
_MAJORITY = 2 / 3
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
# The streaming engine groups on all cores, but takes long to start.
_LEAST_STREAMED = 200_000
MOST_IN_PYTHON = 200
"""Python has worked through this many values before a Polars query has started."""
_SLICE_ROWS = 2**15


def counts_of(values: pl.Series) -> pl.DataFrame:
    values = (values.drop_nulls() if values.has_nulls() else values).alias("value")
    # A wide input comes in many short batches.
    values = values.rechunk() if (are_few := len(values) < _LEAST_STREAMED) else values
    if _is_ordered(values.dtype):
        count, value = values.sort(multithreaded=not are_few).rle().struct.unnest().get_columns()
    elif are_few:
        value, count = values.value_counts().get_columns()
    else:
        value, count = values.to_frame().lazy().group_by("value").len().collect(engine="streaming").get_columns()
    return pl.DataFrame([value, count.cast(LONG).alias("count")])


def counts_frame(values: pl.Series, counts: Sequence[int]) -> pl.DataFrame:
    return values.to_frame("value").hstack([pl.Series("count", counts, LONG)], in_place=True)


def recounted(pool: MemoryPool, frames: Iterable[pl.DataFrame]) -> SpillableFrames:
    """Merged counts, from frames in which a value may occur any number of times."""
    return merged(SpillableFrames.of(pool, map(_summed, map(pl.concat, in_chunks(frames, pool.chunk_bytes // 2)))))


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    if counts.height <= MOST_IN_PYTHON and counts["value"].dtype == STRING:
        sums = Counter[str]()
        for value, count in counts.rows():
            sums[value] += count
        return counts_frame(pl.Series("value", list(sums), STRING), list(sums.values()))
    plan = counts.lazy().group_by("value").agg(pl.col("count").sum())
    plan = plan.sort("value") if _is_ordered(counts["value"].dtype) else plan
    return plan.collect(engine="in-memory" if counts.height < _LEAST_STREAMED else "streaming")


def repeated_hashes(pool: MemoryPool, hashes: Iterable[pl.Series]) -> pl.Series | None:
    """The hashes that occur more than once, or None if they are too many to hold."""
    shared = SpillableFrames(pool)
    for [part] in hash_partitions([SpillableFrames.of(pool, (each.to_frame("value") for each in hashes))], ["value"]):
        if part.fits:
            ordered = part.collect().to_series().sort().to_numpy()
            repeats = ordered[1:][ordered[1:] == ordered[:-1]]
            is_first = np.append(True, repeats[1:] != repeats[:-1])[: len(repeats)]
            shared.add(pl.Series("value", repeats[is_first]).to_frame())
        else:
            shared.add(next(filter(len, part)).head(1))
    return shared.collect().to_series() if shared.fits else None


def by_slices(counts: SpillableFrames, work: Callable[[pl.DataFrame], Result]) -> Iterator[Result]:
    """Does `work` on each slice of the counts, on all cores, and gives the results in order. No slice is empty."""
    size = min(_SLICE_ROWS, counts.batch_rows)
    for frames in in_chunks(filter(len, counts), counts.pool.chunk_bytes // 4):
        slices = [part for frame in frames for part in frame.iter_slices(size)]
        if len(slices) == 1:
            yield work(slices[0])
            continue
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
            for result in threads.map(work, slices):
                counts.pool.check_cancelled()
                yield result


def is_most(count: int, of: int) -> bool:
    """Whether `count` values are enough to say what a field is meant to hold."""
    return count > 0 and count >= _MAJORITY * of


def merged(partials: SpillableFrames) -> SpillableFrames:
    """Drains and merges partial counts, in which a value occurs at most once per frame."""
    if len(partials.heights) < 2:
        return partials
    if not partials.fits and _is_ordered(partials.frame(0).schema["value"]):
        return SpillableFrames.of(partials.pool, _neighbours_summed(external_sort(partials, [SortKey("value")])))
    return SpillableFrames.of(
        partials.pool, (_summed(part.collect()) for [part] in hash_partitions([partials], ["value"]))
    )


def total(counts: pl.DataFrame) -> int:
    return int(counts["count"].sum())


def json_values(values: pl.Series) -> list[JsonScalar]:
    if values.dtype in (BOOLEAN, LONG, STRING):
        return values.to_list()
    if values.dtype == DOUBLE:
        return [None if value is None else json_double(value) for value in values.to_list()]
    return (values.cast(STRING) if values.dtype == DATE else texts(values)).to_list()


def json_double(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_FINITE[str(value)]


class ValueSummary:
    """A summary of a set of a field's values: how many rows have them, and the few most (or least) frequent."""

    def __init__(self, most: int = EXAMPLES, is_rarest: bool = False) -> None:
        self.count = 0
        self.distinct = 0
        self.kept: pl.DataFrame | None = None
        self._most = most
        self._is_rarest = is_rarest

    @classmethod
    def of(cls, summaries: Sequence["ValueSummary"]) -> "ValueSummary":
        """Combines summaries, keeping the values of each in order. `distinct` is the number of summaries."""
        found = cls()
        found.count, found.distinct = sum(each.count for each in summaries), len(summaries)
        found.kept = pl.concat(each.kept for each in summaries if each.kept is not None) if summaries else None
        return found

    @classmethod
    def of_counts(cls, counts: Iterable[pl.DataFrame]) -> "ValueSummary":
        found = cls()
        for frame in counts:
            found.add(frame)
        return found

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, counts: pl.DataFrame, where: pl.Series | None = None) -> None:
        """Takes in more merged counts. Numbers and dates must come in order."""
        if where is not None:
            counts = counts.filter(where) if where.any() else counts.head(0)
        if counts.height:
            self.count += total(counts)
            self.distinct += counts.height
            self._keep(self._leading(counts))

    def merge(self, other: "ValueSummary") -> None:
        """Takes in a summary of other text."""
        self.count += other.count
        self.distinct += other.distinct
        if other.kept is not None:
            self._keep(other.kept)

    def listed(self, key: str = "value") -> list[dict[str, Any]]:
        if self.kept is None:
            return []
        pairs = zip(json_values(self.kept["value"]), self.kept["count"].to_list(), strict=True)
        return [{key: value, "count": count} for value, count in pairs]

    def _keep(self, leading: pl.DataFrame) -> None:
        self.kept = leading if self.kept is None else self._leading(pl.concat([self.kept, leading]))

    def _leading(self, counts: pl.DataFrame) -> pl.DataFrame:
        """The most (or least) frequent values in order. In a tie, the least value comes first."""
        (values, numbers), sign = counts.get_columns(), 1 if self._is_rarest else -1
        ranks = sign * numbers.to_numpy()
        if not _is_ordered(values.dtype):
            kept_ranks, kept = zip(*sorted(_contenders(values, ranks, self._most))[: self._most], strict=True)
            return counts_frame(pl.Series("value", kept, values.dtype), [sign * rank for rank in kept_ranks])
        ahead, _, is_tied = _cut(ranks, self._most)
        rows = np.append(ahead[ranks[ahead].argsort(kind="stable")], is_tied.nonzero()[0][: self._most - len(ahead)])
        places = pl.Series("rows", rows.tolist(), pl.get_index_type())
        return pl.DataFrame([values[places], numbers[places]])


def _contenders(values: pl.Series, ranks: _Ranks, most: int) -> Iterable[tuple[int, Any]]:
    """Ranks with their values, among which are the `most` least pairs."""
    if len(values) <= MOST_IN_PYTHON:
        return zip(ranks.tolist(), values.to_list(), strict=True)
    ahead, last, is_tied = _cut(ranks, most)
    tied = values if is_tied.all() else values.filter(pl.Series(is_tied))
    tied = tied.bottom_k(most - len(ahead)) if len(tied) > MOST_IN_PYTHON else tied
    return [(int(ranks[row]), values[row]) for row in ahead.tolist()] + [(last, each) for each in tied.to_list()]


def _cut(ranks: _Ranks, most: int) -> tuple[_Ranks, int, np.typing.NDArray[np.bool]]:
    """The last of the `most` least ranks, after the rows of the lesser ones and before a mask of the equal ones."""
    last = int(ranks.min())
    if np.count_nonzero(is_tied := ranks == last) < (most := min(most, len(ranks))):
        last = int(np.partition(ranks, most - 1)[most - 1])
        is_tied = ranks == last
    return (ranks < last).nonzero()[0], last, is_tied


def _is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def _neighbours_summed(ordered: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    last: list[pl.DataFrame] = []
    for frame in filter(len, ordered):
        values, counts = pl.concat([*last, frame], rechunk=True)
        length, value = values.rle().struct.unnest()
        through = counts.cum_sum().gather(length.cum_sum() - 1)
        sums = pl.DataFrame([value, through - through.shift(fill_value=0)])
        yield sums.slice(0, sums.height - 1)
        last = [sums.tail(1)]
    yield from last
