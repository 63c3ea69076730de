"""Ordered buffers of batches that spill to disk."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Self

import polars as pl

from headrace.compute.spill.frames import SpillableFrames, concatenated, size_of
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch, Origin, unite_schemas_in_run
from headrace.data.frames import columns
from headrace.data.selection import underlying
from headrace.data.types import Schema
from headrace.data.undecoded import UndecodedBatch


def batch_size(batch: Batch) -> int:
    """The bytes of a batch's data, estimated without copying selected rows."""
    whole = underlying((batch.pruned if isinstance(batch, UndecodedBatch) else batch).rows)
    return size_of(whole) * len(batch) // max(1, whole.height)


def concatenated_batches(batches: Sequence[Batch]) -> Batch:
    """One batch with the rows of consecutive ones that have the same origin."""
    frame, marks = concatenated([each.frame for each in batches]), concatenated([each.marks for each in batches])
    return Batch(frame, marks, batches[0].origin)


class SpillableBatches:
    """A list of batches, with their row metadata and origins, that spills to disk when memory runs out."""

    def __init__(self, pool: MemoryPool) -> None:
        self.frames = SpillableFrames(pool)
        self._marks = SpillableFrames(pool)
        self.origins: list[Origin] = []

    def add(self, batch: Batch) -> None:
        self.frames.add(batch.frame)
        self._marks.add(batch.marks)
        self.origins.append(batch.origin)

    def __iter__(self) -> Iterator[Batch]:
        return map(Batch, self.frames, self._marks, self.origins)

    def drain(self) -> Iterator[Batch]:
        """Yields the batches for the last time, releasing their memory as it goes."""
        yield from map(Batch, self.frames.drain(), self._marks.drain(), self.origins)
        self.clear()

    def where(self, row: int) -> str:
        """Describes a row's location for the user, given its number among all the rows."""
        starts = [0, *accumulate(self.frames.heights)]
        index = bisect_right(starts, row) - 1
        return Batch(pl.DataFrame(), self._marks.frame(index), self.origins[index]).where(row - starts[index])

    def clear(self) -> None:
        self.frames.clear()
        self._marks.clear()


class BufferedInput:
    """All the rows that came to one input gate, buffered until the steps that feed it have finished.

    The rows can be read any number of times, in one unified schema. An empty batch is kept only if its schema is new.
    """

    def __init__(self, pool: MemoryPool) -> None:
        self.batches = SpillableBatches(pool)
        self._schemas: list[list[tuple[str, pl.DataType]]] = []

    @classmethod
    def of(cls, pool: MemoryPool, batches: Iterable[Batch]) -> Self:
        buffered = cls(pool)
        for batch in batches:
            buffered.add(batch)
        return buffered

    def add(self, batch: Batch) -> None:
        fields = list(batch.schema.items())
        if is_new := fields not in self._schemas:
            self._schemas.append(fields)
        if is_new or len(batch):
            self.batches.add(batch)

    @property
    def schema(self) -> Schema | None:
        """The unified schema of the batches, or None if not even an empty batch came."""
        return unite_schemas_in_run([dict(fields) for fields in self._schemas]) if self._schemas else None

    @property
    def size(self) -> int:
        """The bytes of the rows, in memory or on disk."""
        return self.batches.frames.size

    @property
    def heights(self) -> list[int]:
        """The number of rows in each batch."""
        return self.batches.frames.heights

    def __iter__(self) -> Iterator[Batch]:
        return self._conformed(iter(self.batches))

    def drain(self) -> Iterator[Batch]:
        return self._conformed(self.batches.drain())

    def values(self, names: Collection[str]) -> Iterator[tuple[list[pl.Series], int]]:
        """The named fields of each batch, and its number of rows. It avoids reading other fields from disk."""
        for frame in self.batches.frames.select(names) if len(self._schemas) == 1 else (batch.frame for batch in self):
            fields = columns(frame)
            yield [fields[name] for name in names], frame.height

    def into_frames(self) -> SpillableFrames:
        """The rows without their metadata. The input cannot be read again afterwards."""
        if len(self._schemas) == 1:
            return self.batches.frames
        return SpillableFrames.of(self.batches.frames.pool, (batch.frame for batch in self.drain()))

    def _conformed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        schema = self.schema or {}
        return (batch.conformed(schema) for batch in batches)
