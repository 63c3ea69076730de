"""The `ShuffleContext` that steps get on Dask."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import polars as pl

from headrace.compute.shuffle import (
    FrameTransform,
    NotDistributableError,
    RemoteRef,
    Result,
    RoutedRows,
    ShufflePartition,
)
from headrace.compute.spill.frames import concatenated, size_of
from headrace.data.flat import counting
from headrace.data.types import LONG
from headrace.runners.cluster.dispatch import Handle, TaskClient, Worker
from headrace.settings.engine import Engine

_FAN_OUT = 64
"""The most pieces that one task divides its rows into. More partitions take more rounds."""
_FOLDED_AT_ONCE = 16
_BATCHES_PER_PARTITION = 4
# A task's input is copied a few times, and a worker also holds other results.
_COPIES_OF_INPUT = 6


class _Piece(NamedTuple):
    rows: Handle
    height: int
    size: int


class DaskShuffleContext:
    """The `ShuffleContext` on Dask, which exchanges rows in rounds of a limited fan-out."""

    def __init__(self, dispatch: TaskClient, workers: Sequence[Worker], engine: Engine) -> None:
        self._dispatch = dispatch
        self._workers = workers
        self._loads: Counter[str] = Counter()
        self._threads = sum(worker.threads for worker in workers)
        self._engine = engine
        thread_bytes = min(min(engine.memory, worker.memory) // worker.threads for worker in workers)
        self.max_task_bytes = max(thread_bytes // _COPIES_OF_INPUT, engine.batch_bytes)
        self._partition_bytes = min(engine.batch_bytes * _BATCHES_PER_PARTITION, self.max_task_bytes // 2)

    def partition_count(self, size: float, height: int) -> int:
        batches = max(size / self._engine.batch_bytes, height / self._engine.batch_rows)
        least = max(size / self._partition_bytes, batches / _BATCHES_PER_PARTITION, min(batches, self._threads))
        return max(1, min(height, math.ceil(least)))

    def map(self, work: Callable[..., Any], *columns: Iterable[Any]) -> list[Handle]:
        name = getattr(work, "__name__", "partition").strip("_<>")
        return [self._dispatch.start(name, partial(_called, work, row)) for row in zip(*columns, strict=False)]

    def fetch(self, work: Callable[..., Result], *columns: Iterable[Any]) -> list[Result]:
        return [result.get() for result in self._dispatch.results(self.map(work, *columns))]

    def fold(self, work: Callable[[list[Result]], Result], values: Sequence[RemoteRef]) -> RemoteRef:
        chunks = [list(values[at : at + _FOLDED_AT_ONCE]) for at in range(0, len(values), _FOLDED_AT_ONCE)]
        found = self.map(work, chunks)
        return found[0] if len(found) == 1 else self.fold(work, found)

    def exchange(
        self,
        count: int,
        work: Callable[..., RoutedRows],
        *columns: Iterable[Any],
        then: FrameTransform = pl.DataFrame.clone,
    ) -> list[ShufflePartition]:
        self._loads.clear()
        return self._shuffled(range(count), [partial(work, *row) for row in zip(*columns, strict=False)], then)

    def _shuffled(
        self, partitions: range, senders: Sequence[Callable[[], RoutedRows]], then: FrameTransform
    ) -> list[ShufflePartition]:
        width = math.ceil(len(partitions) / _FAN_OUT)
        ranges = [partitions[at : at + width] for at in range(0, len(partitions), width)]
        works = (partial(_called, _divided, (send, partitions, width)) for send in senders)
        columns = self._pieces([self._dispatch.start("divide", work, summary="sizes") for work in works])
        if width > 1:
            found = []
            for own, pieces in zip(ranges, columns, strict=True):
                found += self._shuffled(own, [partial(_together, chunk) for chunk in self._chunks(pieces)], then)
            return found
        if any(sum(piece.size for piece in pieces) > self.max_task_bytes for pieces in columns):
            raise NotDistributableError("the rows that belong together are too many for one task")
        works = (partial(_called, _gathered, (_handles(pieces), then)) for pieces in columns)
        gathered = [
            self._dispatch.start("gather", work, near=self._least_loaded(pieces))
            for work, pieces in zip(works, columns, strict=True)
        ]
        return [
            ShufflePartition(rows, sum(each.height for each in pieces))
            for rows, pieces in zip(gathered, columns, strict=True)
        ]

    def _least_loaded(self, pieces: Sequence[_Piece]) -> str:
        """Chooses the worker for a partition, and counts the partition as its load.

        Dask would choose by the bytes to move. Those are about equal, so one worker could get all the partitions.
        """
        size, held = sum(each.size for each in pieces), Counter[str | None]()
        for piece in pieces:
            held[piece.rows.worker] += piece.size
        worker = min(
            self._workers, key=lambda each: (self._loads[each.address] + size - held[each.address]) / each.threads
        )
        self._loads[worker.address] += size
        return worker.address

    def _pieces(self, divided: Sequence[Handle]) -> list[list[_Piece]]:
        """For each range of partitions, the pieces that have rows, or else one empty piece."""
        table = []
        for whole, summary in zip(divided, self._dispatch.summaries(divided), strict=True):
            sizes = enumerate(summary.get())
            table.append([_Piece(Handle(whole.future, at, summary.worker), rows, size) for at, (rows, size) in sizes])
        columns = [[each for each in column if each.height] or [column[0]] for column in zip(*table, strict=True)]
        return [self._extracted(column) for column in columns]

    def _extracted(self, pieces: Sequence[_Piece]) -> list[_Piece]:
        """The pieces, which Dask can move without the rest of their results. Those of one worker move together."""
        extracted, groups = list(pieces), defaultdict[str | None, list[list[int]]](lambda: [[]])
        for at, piece in enumerate(pieces):
            own = groups[piece.rows.worker]
            if sum(pieces[each].size for each in own[-1]) >= self._engine.batch_bytes or len(own[-1]) >= _FAN_OUT:
                own.append([])
            own[-1].append(at)
        for group in chain.from_iterable(groups.values()):
            for at, rows in zip(group, self._dispatch.extract([pieces[at].rows for at in group]), strict=True):
                extracted[at] = pieces[at]._replace(rows=rows)
        return extracted

    def _chunks(self, pieces: Sequence[_Piece]) -> list[list[RemoteRef]]:
        chunks: list[list[_Piece]] = [[]]
        for piece in pieces:
            if sum(each.size for each in chunks[-1]) >= self._partition_bytes or len(chunks[-1]) >= _FAN_OUT:
                chunks.append([])
            chunks[-1].append(piece)
        return [_handles(chunk) for chunk in chunks]


def _handles(pieces: Iterable[_Piece]) -> list[RemoteRef]:
    return [piece.rows for piece in pieces]


def _called(work: Callable[..., Any], arguments: Sequence[Any], _executor: object) -> Any:
    return work(*arguments)


def _gathered(chunk: Sequence[RoutedRows], then: FrameTransform = pl.DataFrame.clone) -> pl.DataFrame:
    return then(concatenated([rows for rows, _ in chunk]))


def _together(chunk: Sequence[RoutedRows]) -> RoutedRows:
    return _gathered(chunk), pl.concat([partitions for _, partitions in chunk])


def _divided(send: Callable[[], RoutedRows], partitions: range, width: int) -> dict[int | str, Any]:
    frame, targets = send()
    targets = targets.cast(LONG).alias("partition")
    ranges = (targets - partitions.start) // width
    if not ranges.is_sorted():
        order = ranges.to_frame().select(pl.arg_sort_by("partition", maintain_order=True)).to_series()
        frame, targets, ranges = frame[order], targets.gather(order), ranges.gather(order)
    cuts = ranges.search_sorted(counting(math.ceil(len(partitions) / width) + 1))
    # After the last round, the rows' partition numbers are no longer needed.
    pieces = [(frame[start:stop], targets[start : stop if width > 1 else start]) for start, stop in pairwise(cuts)]
    return {"sizes": [(rows.height, size_of(rows)) for rows, _ in pieces], **dict(enumerate(pieces))}
