"""Keyed state for steps whose rows wait for related ones: parked rows, halves of pairs, and fragments.

The keys are in memory. The rows are in chunks, which the runner decides where to keep.
"""

import time
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Protocol

import polars as pl

from headrace.compute.spill.batches import SpillableBatches
from headrace.compute.spill.frames import compacted
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.data.flat import counting
from headrace.data.frames import repeated
from headrace.data.types import DOUBLE, LONG, STRING, Schema

_ENTRY = {"key": STRING, "since": DOUBLE, "serial": LONG, "size": DOUBLE, "chunk": LONG}
_MOST_POLARS_CHUNKS = 32


class ChunkStore(Protocol):
    """Storage for the rows of a `KeyedStateStore`, in numbered chunks."""

    def add(self, batch: Batch) -> int: ...

    def take(self, chunk: int, serials: pl.Series) -> Batch:
        """Removes and returns the chunk's rows whose `serial`, in the row metadata, is among `serials`."""


class KeyedStateStore:
    """A store of rows that wait under a key until a step takes them out."""

    def __init__(self, chunks: ChunkStore, entries: pl.DataFrame | None = None) -> None:
        self.entries = pl.DataFrame(schema=_ENTRY) if entries is None else entries
        """One row for each waiting row, oldest first: its `key`, `since` when it waits, its `size`, and its labels."""
        self.schemas: list[Schema] = []
        """The distinct schemas of the batches that this object was given."""
        self._chunks = chunks
        self._next = self.entries["serial"][-1] + 1 if len(self) else 0

    def __len__(self) -> int:
        return self.entries.height

    @property
    def size(self) -> float:
        return float(self.entries["size"].sum())

    @property
    def oldest(self) -> float | None:
        return float(self.entries["since"][0]) if len(self) else None

    def put(self, batch: Batch, keys: pl.Series, labels: Mapping[str, pl.Series] = {}) -> None:
        if batch.schema not in self.schemas:
            self.schemas.append(batch.schema)
        if not len(batch):
            return
        first, since = self._next, self.entries["since"][-1] if len(self) else 0
        self._next += len(batch)
        marks = with_basic_metadata(batch).marks.with_columns(
            key=keys,
            since=repeated(max(since, time.time()), DOUBLE, len(batch)),
            serial=counting(len(batch)) + first,
            size=repeated(row_size(batch), DOUBLE, len(batch)),
            **labels,
        )
        added = entries_of(self._chunks.add(Batch(batch.frame, marks, batch.origin)), marks)
        self.entries = pl.concat(
            [self.entries, added], how="diagonal", rechunk=self.entries.n_chunks() > _MOST_POLARS_CHUNKS
        )

    def has(self, keys: pl.Series) -> pl.Series:
        """A mask of the keys that rows wait under. Hashes rule out most of the others."""
        own = self.entries["key"]
        return keys.is_in(own.filter(own.hash().is_in(keys.hash().implode())).implode() if len(own) else [])

    def entries_for(self, keys: pl.Series) -> pl.DataFrame:
        return self.entries.filter(self.entries["key"].is_in(keys.implode())) if len(self) else self.entries

    def older_than(self, seconds: float) -> pl.DataFrame:
        return self.entries.filter(self.entries["since"] <= time.time() - seconds)

    def take(self, entries: pl.DataFrame) -> Iterator[Batch]:
        """Removes these entries' rows, oldest first, with the entries as metadata. The iterator must be exhausted."""
        if entries["serial"].equals(self.entries["serial"].head(entries.height)):
            self.entries = self.entries.slice(entries.height)
        else:
            self.entries = self.entries.filter(~self.entries["serial"].is_in(entries["serial"].implode()))
        chunks = entries.select("chunk", "serial").sort("serial").group_by("chunk", maintain_order=True).agg("serial")
        return (self._chunks.take(*each) for each in zip(chunks["chunk"], chunks["serial"], strict=True))


def entries_of(chunk: int, marks: pl.DataFrame) -> pl.DataFrame:
    return marks.drop("parcel", "position").with_columns(chunk=repeated(chunk, LONG, marks.height))


def row_size(batch: Batch) -> float:
    return batch.frame.estimated_size() / max(1, len(batch))


def with_basic_metadata(batch: Batch) -> Batch:
    """The batch with only the row metadata that passes from step to step: `parcel`, `position` and spellings."""
    return Batch(batch.frame, batch.marks.select("parcel", "position"), batch.origin).with_spellings(batch.spellings)


class SpillableChunkStore:
    """A `ChunkStore` in memory and spill files, for a run that ends rather than an always-on flow."""

    def __init__(self, pool: MemoryPool) -> None:
        self._pool = pool
        self._numbers = count()
        self._stored: dict[int, tuple[SpillableBatches, int]] = {}
        """Each chunk, and how many of its rows have not been taken."""

    def add(self, batch: Batch) -> int:
        number = next(self._numbers)
        self._store(number, batch)
        return number

    def take(self, chunk: int, serials: pl.Series) -> Batch:
        stored, left = self._stored.pop(chunk)
        [batch] = stored
        if len(serials) == len(batch):
            stored.clear()
            return batch
        is_taken = batch.marks["serial"].is_in(serials.implode())
        if len(serials) == left:
            stored.clear()
        elif left == len(batch) and len(serials) > left / 2:
            # A few stragglers must not keep the whole batch.
            stored.clear()
            rest = batch.filter(~is_taken)
            self._store(chunk, rest.with_frame(compacted(rest.frame)))
        else:
            self._stored[chunk] = stored, left - len(serials)
        return batch.filter(is_taken)

    def _store(self, number: int, batch: Batch) -> None:
        self._stored[number] = SpillableBatches(self._pool), len(batch)
        self._stored[number][0].add(batch)
