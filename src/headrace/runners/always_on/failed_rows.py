"""Drops, moves, retries and corrects the rows that wait in queues: all of a queue's, or only chosen ones.

A row's id is its serial number. Error rows that were made from one input row share an id, and so stay together.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.batch import Batch
from headrace.data.errors import HeadraceError, counted
from headrace.data.types import LONG, STRING
from headrace.runners.always_on.batches import input_of, parcels_in, with_parcels
from headrace.runners.always_on.parcel_facts import record_dropped, record_late_rows, record_unread
from headrace.sdk.always_on import RECORD_SOURCE
from headrace.state.encoding import EncodedBatch
from headrace.state.queue_change import QueueChange
from headrace.state.queues import LAYOUT, QueueItem, Queues

CORRECTED = "/corrected"
"""The `retry_queue` of an item whose one row is a corrected record. It waits at `error` until its reader takes it."""


class RowChoice(NamedTuple):
    """Which rows of some queues a command applies to. By default, all."""

    ids: Sequence[int] | None = None
    up_to: int | None = None
    """The id of the newest item that the user has seen. Later ones are left alone."""
    most: int | None = None
    """The number of rows that the user has confirmed. The command is refused if it would affect more."""


class _Part(NamedTuple):
    """The chosen rows of one item, and the others."""

    item: QueueItem
    parcels: Sequence[int]
    chosen: Batch | None = None
    """None if the whole item is chosen, which then need not be loaded."""
    rest: Batch | None = None

    @property
    def rows(self) -> int:
        return self.item.rows if self.chosen is None else len(self.chosen)


def drop_rows(queues: Queues, names: Sequence[str], choice: RowChoice, change: QueueChange) -> int:
    parts, layout = _chosen(queues, names, choice), queues.facts[LAYOUT]
    for part in parts:
        _take(part, change)
        if part.item.queue in layout["unread"]:
            record_unread(part.parcels, change)
        for step in layout["queues"].get(part.item.queue, ()) if part.rows else ():
            record_dropped(step, part.parcels, queues, change)
    for item in _emptied_parcels(queues, names, parts) if choice.ids is not None else ():
        change.remove(item)
    return sum(part.rows for part in parts)


def move_rows(queues: Queues, names: Sequence[str], choice: RowChoice, target: str, change: QueueChange) -> int:
    if choice.ids is not None:
        raise HeadraceError("only all the rows of a queue can be moved")
    parts = _chosen(queues, names, choice)
    for item, *_ in parts:
        if " -> " in item.queue:
            change.move(item, target)
        elif (batch := queues.load(item)) is not None:
            parcels = item.parcels or queues.new_parcels(1)
            change.add(target, EncodedBatch.of(with_parcels(batch, parcels)), parcels)
            change.remove(item)
    return sum(part.rows for part in parts)


def retry_rows(queues: Queues, names: Sequence[str], choice: RowChoice, change: QueueChange) -> int:
    """Moves failed rows back to their input queue. They stay if that is unknown, or is no longer in the flow."""
    count = 0
    for part in _with_whole_parcels(queues, _chosen(queues, names, choice)):
        item = part.item
        if can_retry(queues, item) and (batch := queues.load(item) if part.chosen is None else part.chosen) is not None:
            is_unchanged = item.reason is not None or item.queue.endswith(".skipped")
            change.add(
                item.retry_queue or "", EncodedBatch.of(batch if is_unchanged else input_of(batch)), part.parcels
            )
            record_late_rows(part.parcels, change)
            _take(part, change)
            count += part.rows
    return count


def correct_record(queues: Queues, name: str, row_id: int, text: str, change: QueueChange) -> int:
    """Replaces the text of a record that a reader has rejected, and marks it to be read again."""
    for part in _chosen(queues, [name], RowChoice([row_id])):
        batch = queues.load(part.item) if part.chosen is None else part.chosen
        if batch is None or not can_correct(batch).all():
            raise HeadraceError("that row is not a record that can be corrected")
        corrected = batch.with_fields({"error_text": pl.Series([text], dtype=STRING)})
        change.add(name, EncodedBatch.of(corrected), part.parcels, CORRECTED)
        _take(part, change)
        return 1
    raise HeadraceError(f"row {row_id} no longer waits at {name}")


def can_retry(queues: Queues, item: QueueItem) -> bool:
    return item.retry_queue in queues.facts[LAYOUT].get("limits", ())


def can_correct(errors: Batch) -> pl.Series:
    """For each error row, whether it is a record that its reader can read again from a corrected text."""
    if RECORD_SOURCE not in errors.marks.columns:
        return pl.repeat(False, len(errors), eager=True)
    return errors.column("error_text").is_not_null() & errors.column("error_line").is_not_null()


def has_id(batch: Batch, ids: Collection[int]) -> pl.Series:
    return batch.marks["serial"].is_in(pl.Series(list(ids), dtype=LONG).implode())


def _chosen(queues: Queues, names: Sequence[str], choice: RowChoice) -> list[_Part]:
    items = [item for name in names for item in queues.queues[name].items.values()]
    items = [item for item in items if choice.up_to is None or item.id <= choice.up_to]
    if choice.ids is None:
        parts = [_Part(item, item.parcels) for item in items]
    else:
        parts = list(_with_ids(queues, items, choice.ids))
    if choice.most is not None and (rows := sum(part.rows for part in parts)) > choice.most:
        raise HeadraceError(f"there are {counted(rows, 'row')} now, and not {choice.most:,}\nLook at them again first.")
    return parts


def _with_ids(queues: Queues, items: Sequence[QueueItem], ids: Collection[int]) -> Iterator[_Part]:
    for item in items:
        if item.rows and (batch := queues.load(item)) is not None and (is_chosen := has_id(batch, ids)).any():
            chosen = batch.filter(is_chosen)
            yield _Part(item, parcels_in(chosen) if item.parcels else (), chosen, batch.filter(~is_chosen))


def _take(part: _Part, change: QueueChange) -> None:
    """Removes a part's rows. An item on a hop still lists their parcels, as the next step must see each parcel."""
    item, _, chosen, rest = part
    if chosen is not None and rest is not None and " -> " in item.queue:
        change.shrink(item, rest, item.parcels, chosen.marks["serial"])
    elif chosen is not None and rest is not None and len(rest):
        gone = set(part.parcels).difference(parcels_in(rest))
        change.shrink(item, rest, [each for each in item.parcels if each not in gone], chosen.marks["serial"])
    else:
        change.remove(item)


def _with_whole_parcels(queues: Queues, parts: Sequence[_Part]) -> Iterator[_Part]:
    """Adds the rest of each parcel that was set aside whole, since its step would take a part of one for all of it."""
    by_row = queues.facts[LAYOUT].get("row_steps", ())
    parcels: dict[str, set[int]] = {}
    for part in parts:
        if part.chosen is None or part.item.reason is None or part.item.queue.rpartition(".")[0] in by_row:
            yield part
        else:
            parcels.setdefault(part.item.queue, set()).update(part.item.parcels)
    for name, own in parcels.items():
        items = queues.queues[name].items.values()
        yield from (_Part(item, item.parcels) for item in items if not own.isdisjoint(item.parcels))


def _emptied_parcels(queues: Queues, names: Sequence[str], dropped: Sequence[_Part]) -> Iterator[QueueItem]:
    """The empty batches that were set aside with rows that are now all dropped. They would hold their parcel back."""
    emptied = {part.item for part in dropped if not part.rest}
    for name in (name for name in names if " -> " not in name):
        items = queues.queues[name].items.values()
        with_rows = {parcel for item in items if item.rows and item not in emptied for parcel in item.parcels}
        yield from (item for item in items if not item.rows and with_rows.isdisjoint(item.parcels))
