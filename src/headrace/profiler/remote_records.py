"""Profiling on a cluster. Each field is measured by one worker, and only its figures come back."""

import pickle
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from headrace.compute.remote_keys import keys_of_batch, remote_first_rows, result_mask
from headrace.compute.shuffle import RemotePartitions, RoutedRows, ShuffleContext
from headrace.compute.spill.batches import BufferedInput
from headrace.compute.spill.frames import SpillableFrames, concatenated
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.data.flat import counting
from headrace.data.frames import columns
from headrace.data.origin import source_names
from headrace.data.types import BINARY
from headrace.profiler.fields import FieldProfiler
from headrace.profiler.records import ROWS_TRIED_FIRST, Duplicates, Records, RowChunk

_BATCHES_SEARCHED_AT_ONCE = 16


class RemoteRecords(Records):
    """The rows to be profiled, held on a cluster's workers, with the profiler's scans run as tasks."""

    def __init__(self, rows: RemotePartitions, shuffle: ShuffleContext, pool: MemoryPool) -> None:
        self.pool = pool
        self.schema = rows.schema
        self.count = sum(rows.heights)
        self.sources = source_names(rows.origins)
        self._remote = rows
        self._offsets = rows.offsets
        self._shuffle = shuffle

    def where(self, row: int) -> str:
        index = bisect_right(self._offsets, row) - 1
        return self._shuffle.fetch(Batch.where, [self._remote.batches[index]], [row - self._offsets[index]])[0]

    def measure_fields(self, fields: Sequence[FieldProfiler], top: int) -> Sequence[FieldProfiler]:
        pool, rows = self.pool, self.count

        def observed(batch: Batch) -> RoutedRows:
            """Each field's counts for one batch, pickled into one cell because the fields differ in type."""
            values, copies = columns(batch.frame), map(replace, fields)
            cells = [pickle.dumps((each.observe(values[each.name]), each.count, each.first)) for each in copies]
            return pl.Series("cell", cells, BINARY).to_frame(), counting(len(cells))

        def measure(field: FieldProfiler, cells: pl.DataFrame) -> FieldProfiler:
            partials = SpillableFrames(pool)
            for counts, count, first in map(pickle.loads, cells["cell"]):
                if count:
                    field.add(count, first)
                    partials.add(counts)
            field.measure(partials, rows, top)
            return field

        parts = self._shuffle.exchange(len(fields), observed, self._remote.batches) if fields else []
        return self._shuffle.fetch(measure, fields, [part.rows for part in parts])

    def duplicates(self, names: Sequence[str]) -> Duplicates:
        def of_batch(found: pl.DataFrame, first: int, height: int) -> Duplicates:
            rows = (~result_mask(found, first, height)).arg_true()
            return Duplicates(len(rows), first + rows[0] if len(rows) else None)

        found = remote_first_rows(self._shuffle, self._remote, names, "first", self.pool)
        each = self._shuffle.fetch(of_batch, found, self._offsets, self._remote.heights)
        return Duplicates(sum(part.rows for part in each), next((part.first for part in each if part.rows), None))

    def first_rows(self, wanted: Sequence[tuple[str, pl.Series]]) -> list[list[int | None]]:
        pool, found = self.pool, [list[int | None]([None] * len(values)) for _, values in wanted]

        def search(batch: Batch) -> list[list[int | None]]:
            return Records(BufferedInput.of(pool, [batch]), pool).first_rows(wanted)

        for start in range(0, len(self._offsets), _BATCHES_SEARCHED_AT_ONCE):
            if not any(None in rows for rows in found):
                break
            searched = self._shuffle.fetch(search, self._remote.batches[start : start + _BATCHES_SEARCHED_AT_ONCE])
            for first, own in zip(self._offsets[start:], searched, strict=False):
                for rows, more in zip(found, own, strict=True):
                    for at, row in enumerate(more):
                        if rows[at] is None and row is not None:
                            rows[at] = first + row
        return found

    def _head(self, names: Sequence[str]) -> RowChunk:
        heads = self._remote.heads(ROWS_TRIED_FIRST)
        keys = concatenated(
            self._shuffle.fetch(lambda batch, count: keys_of_batch(batch.slice(0, count), names), *heads)
        )
        return RowChunk(0, keys.height, dict(zip(names, keys, strict=True)))
