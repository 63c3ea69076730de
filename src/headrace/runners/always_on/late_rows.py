"""Puts retried and corrected rows back in their place, for a step that takes whole parcels.

Such rows join a hop behind the rest of their parcel. A step whose result depends on the order, such as a window, must
get them where they would have been had they not failed. Only the late rows are held in memory.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.batch import Batch, Origin, unite, unite_schemas_in_run
from headrace.state.queues import QueueItem, Queues

Piece = tuple[QueueItem, Batch]


class _Source(NamedTuple):
    """The rows of one parcel on one hop that came from one file or step. Their positions normally rise."""

    queue: str
    parcel: int
    name: str


class LateRows:
    """Finds the rows of some parcels that are out of order, and merges them into the others."""

    def __init__(self, queues: Queues, items: Sequence[QueueItem], parcels: Collection[int]) -> None:
        self._late = defaultdict[_Source, list[Batch]](list)
        self._masks = defaultdict[QueueItem, list[pl.Series]](list)
        """For each of an item's runs, which rows are late."""
        self._on_time: Counter[_Source] = Counter()
        highest: dict[_Source, int] = {}
        current: dict[tuple[str, int], _Source] = {}
        for item in items:
            for source, run in _runs(item, _of_parcels(queues.load(item), parcels)):
                positions = run.marks["position"]
                if source in highest and current[source[:2]] != source:
                    is_late = positions.is_not_null()
                else:
                    is_late = positions < positions.cum_max().clip(highest.get(source, 0))
                    highest[source] = max(highest.get(source, 0), positions.cum_max()[-1])
                    current[source[:2]] = source
                self._masks[item].append(is_late)
                self._on_time[source] += len(run) - int(is_late.sum())
                self._late[source] += [run.filter(is_late)] if is_late.any() else []

    def merged(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The same items' rows, with the late ones in their places."""
        for item, batch in pieces:
            if not len(batch):
                yield item, batch
            for (source, run), is_late in zip(_runs(item, batch), self._masks[item], strict=True):
                if len(run := run.filter(~is_late)):
                    self._on_time[source] -= len(run)
                    yield item, self._with_late_rows(source, run)

    def _with_late_rows(self, source: _Source, run: Batch) -> Batch:
        due, left, last = [], [], run.marks["position"][-1]
        for late in self._late[source]:
            is_due = late.marks["position"] < last if self._on_time[source] else late.marks["position"].is_not_null()
            due += [late.filter(is_due)] if is_due.any() else []
            left += [] if is_due.all() else [late.filter(~is_due)]
        self._late[source] = left
        return unite([run, *due], unite_schemas_in_run([each.schema for each in (run, *due)])) if due else run


def _of_parcels(batch: Batch | None, parcels: Collection[int]) -> Batch:
    assert batch is not None, "only the owner takes items"
    return batch.filter(batch.marks["parcel"].is_in(pl.Series(list(parcels), dtype=pl.UInt32).implode()))


def _runs(item: QueueItem, batch: Batch) -> Iterator[tuple[_Source, Batch]]:
    """Cuts a batch where its parcel or its file changes. Each part's positions are lines of its own file."""
    if not len(batch):
        return
    names, lines = batch.origin.names_and_lines(batch.marks["position"])
    marks, start = batch.marks.with_columns(position=lines), 0
    for length in pl.DataFrame({"parcel": marks["parcel"], "name": names}).to_struct().rle().struct["len"]:
        origin = Origin(names[start], batch.origin.is_file)
        run = Batch(batch.frame, marks, origin).slice(start, length)
        yield _Source(item.queue, marks["parcel"][start], origin.name), run
        start += length
