"""The profiler's passes over its input: counting values, and finding duplicates, compound keys and example rows."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, islice
from math import prod
from typing import NamedTuple

import polars as pl

from headrace.compute.keys import comparable, key_names, keys_of
from headrace.compute.spill.batches import BufferedInput
from headrace.compute.spill.frames import SpillableFrames, concatenated, in_chunks
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.compute.spill.partitions import hash_partitions
from headrace.data.flat import counting
from headrace.data.frames import columns
from headrace.data.origin import source_names
from headrace.profiler.fields import FieldProfiler
from headrace.profiler.figures.counts import repeated_hashes

# Limits on the search for compound keys, since the sets to try grow with the cube of the number of fields.
_KEY_FIELDS = 12
_MOST_IN_A_KEY = 3
_MOST_KEYS_TRIED = 8
ROWS_TRIED_FIRST = 50_000
# Polars works on one while Python works on the other. More would only wait for the GIL.
_FIELDS_AT_ONCE = 2


class RowChunk(NamedTuple):
    """Consecutive rows that are processed at once, with the number of the first."""

    first: int
    height: int
    fields: Mapping[str, pl.Series]

    def keys(self, names: Sequence[str]) -> pl.DataFrame:
        return keys_of([self.fields[name] for name in names], self.height)


class Duplicates(NamedTuple):
    """How many rows duplicate an earlier one, and the number of the first that does."""

    rows: int
    first: int | None


class Records:
    """The rows to be profiled, buffered on this machine, with the scans that the profiler makes of them."""

    def __init__(self, rows: BufferedInput, pool: MemoryPool) -> None:
        self.pool = pool
        self.schema = rows.schema or {}
        self.count = sum(rows.heights)
        self.sources = source_names(rows.batches.origins)
        self._rows = rows
        self._only_chunk: RowChunk | None = None
        """All the rows, if they are one chunk and in memory anyway. A wide chunk takes long to put together."""

    def where(self, row: int) -> str:
        return self._rows.batches.where(row)

    def measure_fields(self, fields: Sequence[FieldProfiler], top: int) -> Sequence[FieldProfiler]:
        counts = [SpillableFrames(self.pool) for _ in fields]

        def observe(each: FieldProfiler, partials: SpillableFrames, values: pl.Series) -> None:
            if (own := each.observe(values)) is not None:
                partials.add(own)

        def measure(each: FieldProfiler, partials: SpillableFrames) -> None:
            self.pool.check_cancelled()
            each.measure(partials, self.count, top)

        with ThreadPoolExecutor(_FIELDS_AT_ONCE) as threads:
            for chunk in self.chunks():
                list(threads.map(observe, fields, counts, [chunk.fields[each.name] for each in fields]))
                del chunk
            are_small = all(partials.size * _FIELDS_AT_ONCE <= self.pool.chunk_bytes for partials in counts)
            list(threads.map(measure, fields, counts) if are_small else map(measure, fields, counts))
        return fields

    def chunks(self) -> Iterator[RowChunk]:
        if self._only_chunk is not None:
            yield self._only_chunk
            return
        first = 0
        for frames in in_chunks((batch.frame for batch in self._rows if len(batch)), self.pool.chunk_bytes):
            frame = concatenated(frames)
            frames.clear()
            chunk = RowChunk(first, frame.height, columns(frame))
            if chunk.height == self.count and not self.pool.spilled:
                self._only_chunk = chunk
            yield chunk
            first += frame.height

    def duplicates(self, names: Sequence[str]) -> Duplicates:
        """Counts rows that equal an earlier one in these fields. Hashes only rule rows out: the rest are compared."""
        shared = repeated_hashes(self.pool, (chunk.keys(names).hash_rows() for chunk in self.chunks()))
        if shared is not None and shared.is_empty():
            return Duplicates(0, None)
        suspects = None if shared is None else shared.implode()

        def compared(chunk: RowChunk) -> pl.DataFrame:
            keys = chunk.keys(names)
            numbered = keys.with_columns(row=counting(chunk.height) + chunk.first)
            return numbered if suspects is None else numbered.filter(keys.hash_rows().is_in(suspects))

        count, earliest, keys = 0, list[int](), key_names(len(names))
        for [part] in hash_partitions([SpillableFrames.of(self.pool, map(compared, self.chunks()))], keys):
            if part.fits:
                rows = part.collect().filter(~pl.struct(keys).is_first_distinct())["row"]
                count, earliest = count + len(rows), [*earliest, *rows.head(1)]
            else:
                count += part.height - 1
                earliest += islice((row for frame in part.select(["row"]) for row in frame["row"].head(2)), 1, 2)
        return Duplicates(count, min(earliest, default=None))

    def compound_keys(self, distinct: Mapping[str, int]) -> list[list[str]]:
        """The smallest sets of fields that are unique together. `distinct` has each field's distinct count."""
        names = [name for name, count in distinct.items() if count > 1][:_KEY_FIELDS]
        head, tried = self._head(names), 0
        for size in range(2, _MOST_IN_A_KEY + 1):
            candidates = (
                list(key)
                for key in combinations(names, size)
                if prod(distinct[name] for name in key) >= self.count and head.keys(key).n_unique() == head.height
            )
            keys = list(islice(candidates, _MOST_KEYS_TRIED - tried))
            tried += len(keys)
            if found := [key for key in keys if head.height == self.count or not self.duplicates(key).rows]:
                return found
        return []

    def first_rows(self, wanted: Sequence[tuple[str, pl.Series]]) -> list[list[int | None]]:
        """For each field and values in `wanted`, the number of the first row that has each value."""
        found: list[list[int | None]] = [[None] * len(values) for _, values in wanted]
        for chunk in self.chunks() if wanted else ():
            for (name, values), rows in zip(wanted, found, strict=True):
                if None in rows:
                    column = comparable(chunk.fields[name])
                    for at in (at for at, row in enumerate(rows) if row is None):
                        if (is_equal := column == values[at : at + 1]).any():
                            rows[at] = chunk.first + int(is_equal.arg_max() or 0)
            if not any(None in rows for rows in found):
                break
        return found

    def _head(self, names: Sequence[str]) -> RowChunk:
        frames, height = [], 0
        for chunk in self.chunks():
            frames.append(chunk.keys(names).head(ROWS_TRIED_FIRST - height))
            if (height := height + frames[-1].height) == ROWS_TRIED_FIRST:
                break
        return RowChunk(0, height, dict(zip(names, concatenated(frames), strict=True)))
