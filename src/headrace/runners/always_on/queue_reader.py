"""Reads the input of one micro-batch from a step's queues."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple

import polars as pl
from polars.exceptions import PanicException

from headrace.data.batch import Batch, unite_schemas_in_run
from headrace.data.types import Schema
from headrace.runners.always_on.background import LARGE_BATCH_ROWS, in_background
from headrace.runners.always_on.batches import coalesced
from headrace.runners.always_on.late_rows import LateRows
from headrace.runners.always_on.parcel_facts import has_late_rows, has_unread_files
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.always_on.topology import WHOLE
from headrace.sdk.always_on import Grain
from headrace.state.queue_change import QueueChange
from headrace.state.queues import QueueItem

_MAX_ITEMS = 1000
_MAX_WORK_UNITS = 256
_MAX_PARCELS = 20_000

GateBatch = tuple[str, Batch]
"""An input gate's name, and a batch for that gate."""
_Piece = tuple[QueueItem, Batch]


class ReadLimit(NamedTuple):
    """A limit on what one micro-batch may take from its queues."""

    amount: int
    """The most to take: in parcels for a step that takes them whole, and otherwise in rows."""
    size: int
    parcels: Collection[int] | None
    """The parcels that may be taken. None means all."""
    items: Sequence[QueueItem] | None = None
    """The items to take from. None means all that are waiting now."""


@dataclass
class WorkUnit:
    """The input for one call of a step. Whole parcels are loaded only as the step asks for them."""

    parcels: list[int]
    amount: int
    pieces: Iterator[_Piece]
    items: Sequence[QueueItem] = ()


@dataclass
class _Remainder:
    batch: Batch
    parcels: list[int]
    taken: list[pl.Series] = field(default_factory=list)


class QueueReader:
    """Takes a micro-batch's input from a step's queues, and tracks what to remove from them at the commit."""

    def __init__(self, runtime: StepRuntime, limit: ReadLimit) -> None:
        queues, topology = runtime.flow.queues, runtime.topology
        self._leftovers, self._context = runtime.leftovers, runtime.context
        self.amount = 0
        self.rows = 0
        self._queues, self._topology, self._limit = queues, topology, limit
        self._remainders: dict[QueueItem, _Remainder] = {}
        self._used_up: set[QueueItem] = set()
        self._schemas: dict[int, Schema] = {}
        self._ahead: dict[int, Future[Batch | None]] = {}
        """The large items that are being loaded before they are needed, by id."""
        most = None if topology.awaited or topology.grain in WHOLE else _MAX_ITEMS
        with queues.changed:
            own = [queues.queues[name].items.values() for name in topology.inputs]
            self.items = limit.items or sorted(
                chain.from_iterable(islice(items, most) for items in own), key=attrgetter("id")
            )
            self._has_more = sum(map(len, own)) > len(self.items)

    def work_units(self) -> Iterator[WorkUnit]:
        """Cuts the input into work units. Each must be consumed before the next is asked for."""
        for unit in islice(
            self._parcel_units() if self._topology.grain in WHOLE else self._row_units(), _MAX_WORK_UNITS
        ):
            self.amount += unit.amount
            yield unit

    def batches(self, unit: WorkUnit) -> Iterator[GateBatch]:
        """A work unit's batches, with the hops into each gate united and small batches joined."""
        gates = self._topology.inputs
        for gate, pieces in groupby(unit.pieces, lambda piece: gates[piece[0].queue]):
            batches: Iterator[Batch] = (batch for _, batch in pieces)
            if (union := self._topology.unions.get(gate)) is not None:
                own = [self._schema(item) for item in unit.items if union.is_open and gates[item.queue] == gate]
                batches = _conformed(batches, unite_schemas_in_run([*own, *union.known]))
            for batch in coalesced(batches, self._limit.size):
                yield gate, _by_position(batch) if union is not None and unit.items else batch

    def take_items(self, items: Sequence[QueueItem], parcels: set[int] | None = None) -> Iterator[_Piece]:
        return ((item, self._take(item, parcels, None)[0]) for item in items)

    def peek(self, item: QueueItem, parcels: Collection[int]) -> Batch:
        """An item's rows of some parcels, without taking them."""
        batch = self._remainder(item).batch
        return batch.filter(batch.marks["parcel"].is_in(pl.Series(list(parcels), dtype=pl.UInt32).implode()))

    def record(self, change: QueueChange) -> None:
        for item in self._used_up:
            change.remove(item)
        for item, rest in self._remainders.items():
            if rest.taken:
                change.shrink(item, rest.batch, rest.parcels, pl.concat(rest.taken))

    def leftovers(self) -> dict[int, Batch]:
        """The rows that it has loaded and not taken, by item, so that the next micro-batch need not load them."""
        loaded = {item_id: each.result() for item_id, each in self._ahead.items() if each.exception() is None}
        loaded |= {item.id: rest.batch for item, rest in self._remainders.items() if rest.parcels}
        return {item_id: batch for item_id, batch in loaded.items() if batch is not None}

    @property
    def has_left_rows(self) -> bool:
        """True if it has left rows of parcels that it was allowed to take."""
        wanted = self._limit.parcels
        return self._has_more or any(wanted is None or parcel in wanted for parcel in self._parcels_left(self.items))

    def leaves(self, parcel: int) -> bool:
        return self._has_more or parcel in self._parcels_left(self.items)

    def _parcels_left(self, items: Sequence[QueueItem]) -> Iterator[int]:
        leftovers = (item for item in items if item not in self._used_up)
        return chain.from_iterable(self._remainders.get(item, item).parcels for item in leftovers)

    def _row_units(self) -> Iterator[WorkUnit]:
        most, size, wanted, _ = self._limit
        if self._topology.grain is Grain.ROWS:
            yield from self._unit_of_rows(self.items, wanted, most, size)
            return
        for parcel, items in self._by_parcel().items():
            yield from self._unit_of_rows(items, {parcel}, most - self.amount, size)
            if self.amount >= most or parcel in self._parcels_left(items):
                return

    def _unit_of_rows(
        self, items: Sequence[QueueItem], wanted: Collection[int] | None, most: int, size: int
    ) -> list[WorkUnit]:
        pieces, parcels, rows = list[_Piece](), dict[int, None](), 0
        for item in (item for item in items if wanted is None or any(each in wanted for each in item.parcels)):
            # Cutting an item costs more than a unit that is half full.
            is_full = rows >= most or (2 * rows >= most and rows + item.rows > most)
            if pieces and (
                is_full or size <= 0 or len(pieces) >= _MAX_ITEMS or not self._go_together(item, pieces[0][0])
            ):
                break
            batch, own = self._take(item, wanted, most - rows)
            pieces.append((item, batch))
            parcels |= dict.fromkeys(own)
            rows, size = rows + len(batch), size - item.size
        return [WorkUnit(list(parcels), rows, iter(pieces))] if pieces else []

    def _go_together(self, item: QueueItem, first: QueueItem) -> bool:
        gates = self._topology.inputs
        is_alike = item.schema_hash == first.schema_hash or gates[item.queue] in self._topology.unions
        return is_alike and gates[item.queue] == gates[first.queue]

    def _parcel_units(self) -> Iterator[WorkUnit]:
        by_parcel, inputs = self._by_parcel(), self._topology.inputs
        gates, places = list(dict.fromkeys(inputs.values())), {queue: at for at, queue in enumerate(inputs)}
        for parcels in self._parcel_groups(by_parcel):
            firsts = {item: at for at, parcel in reversed(list(enumerate(parcels))) for item in by_parcel[parcel]}
            items = sorted(
                firsts, key=lambda item: (gates.index(inputs[item.queue]), firsts[item], places[item.queue], item.id)
            )
            pieces = self.take_items(items, set(parcels))
            if any(has_late_rows(parcel, self._queues) for parcel in parcels):
                pieces = LateRows(self._queues, items, parcels).merged(pieces)
            yield WorkUnit(parcels, len(parcels), pieces, items)

    def _parcel_groups(self, by_parcel: Mapping[int, Sequence[QueueItem]]) -> Iterator[list[int]]:
        """Groups the neighbouring parcels that the step may be given at once."""
        group_keys: dict[QueueItem, Mapping[int, object]] = {}
        kinds: dict[tuple[QueueItem, ...], frozenset[tuple[str, int]]] = {}

        def group_of(parcel: int) -> object:
            items = tuple(by_parcel[parcel])
            if self._topology.grain is Grain.PARCEL:
                return parcel
            if items not in kinds:
                kinds[items] = frozenset((item.queue, item.schema_hash) for item in items)
            if (grouping := self._topology.batching.grouping) is not None:
                if len(items) > 1 or len(items[0].parcels) == 1 or has_unread_files(parcel, self._queues):
                    return parcel
                if items[0] not in group_keys:
                    rows, group_keys[items[0]] = self.peek(items[0], by_parcel), {}
                    # The step meets the same error again when it takes each parcel alone, and is then blamed for it.
                    with suppress(Exception, PanicException):
                        group_keys[items[0]] = grouping(rows, self._context)
                return items[0], group_keys[items[0]].get(parcel, (parcel,))
            if (group_key := self._topology.batching.group_key) is None:
                return kinds[items]
            if len(items) > 1 or len(items[0].parcels) == 1 < items[0].rows:
                return parcel
            if items[0] not in group_keys:
                group_keys[items[0]] = self._group_keys(items[0], group_key)
            return kinds[items], group_keys[items[0]].get(parcel, (parcel,))

        return (list(alike) for _, alike in groupby(by_parcel, group_of))

    def _group_keys(self, item: QueueItem, group_key: Callable[[Batch], pl.Series]) -> dict[int, object]:
        batch = self._remainder(item).batch
        parcels, keys = batch.marks["parcel"], group_key(batch)
        is_alone = parcels.is_unique()
        return dict(zip(parcels.filter(is_alone), keys.filter(is_alone), strict=True))

    def _by_parcel(self) -> dict[int, list[QueueItem]]:
        """The first parcels that it may take, each with all its items."""
        most, size, wanted, _ = self._limit
        grain, queues = self._topology.grain, [self._queues.queues[name].parcels for name in self._topology.inputs]
        most = min(
            most if grain in WHOLE else _MAX_WORK_UNITS, _MAX_PARCELS if grain is Grain.PARCELS else _MAX_WORK_UNITS
        )
        found, missing = dict[int, list[QueueItem]](), 0
        for item in self.items:
            has_budget, before = size > 0, len(found)
            for parcel in item.parcels:
                if parcel not in found and has_budget and len(found) < most and (wanted is None or parcel in wanted):
                    found[parcel] = []
                    missing += sum([queue[parcel] for queue in queues])
                if parcel in found:
                    found[parcel].append(item)
                    missing -= 1
            if len(found) > before:
                size -= item.size
            if not missing and (size <= 0 or len(found) >= most):
                break
        return found

    def _schema(self, item: QueueItem) -> Schema:
        if item.schema_hash not in self._schemas:
            self._schemas[item.schema_hash] = self._remainder(item).batch.schema
        return self._schemas[item.schema_hash]

    def _remainder(self, item: QueueItem) -> _Remainder:
        if item not in self._remainders:
            ahead = self._ahead.pop(item.id, None)
            self._load_next(item)
            if (batch := self._leftovers.get(item.id)) is None:
                batch = self._queues.load(item) if ahead is None else ahead.result()
            assert batch is not None, "only the owner takes items"
            self._remainders[item] = _Remainder(batch, item.parcels)
        return self._remainders[item]

    def _load_next(self, item: QueueItem) -> None:
        """Starts to load the item that follows this one, if both are large."""
        if item.rows < LARGE_BATCH_ROWS or self._ahead or item not in self.items[:-1]:
            return
        following = self.items[self.items.index(item) + 1]
        is_loaded = following in self._remainders or following in self._used_up or following.id in self._leftovers
        if following.rows >= LARGE_BATCH_ROWS and not is_loaded:
            self._ahead[following.id] = in_background(partial(self._queues.load, following))

    def _take(self, item: QueueItem, wanted: Collection[int] | None, most: int | None) -> tuple[Batch, list[int]]:
        """Takes an item's first rows of the wanted parcels. Returns them, and the parcels that they stand for."""
        rest = self._remainder(item)
        batch, marks = rest.batch, rest.batch.marks["parcel"]
        chosen = rest.parcels if wanted is None else [parcel for parcel in rest.parcels if parcel in wanted]
        if len(chosen) == len(rest.parcels) and (most is None or len(batch) <= most):
            self._used_up.add(item)
            del self._remainders[item]
            self.rows += len(batch)
            return batch, chosen
        is_taken = marks.is_in(pl.Series(chosen, dtype=marks.dtype).implode())
        is_taken = is_taken if most is None else is_taken & (is_taken.cum_sum() <= most)
        taken, rest.batch = batch.filter(is_taken), batch.filter(~is_taken)
        done = set(chosen)
        if most is not None:
            # A parcel with no rows keeps its place behind one that is not finished.
            unfinished, begun = set(rest.batch.marks["parcel"].unique()), set(taken.marks["parcel"].unique())
            done = set(chosen[: next((at for at, each in enumerate(chosen) if each in unfinished), len(chosen))])
            chosen = [parcel for parcel in chosen if parcel in done or parcel in begun]
        rest.parcels = [parcel for parcel in rest.parcels if parcel not in done]
        rest.taken.append(taken.marks["serial"])
        self.rows += len(taken)
        return taken, chosen


def _conformed(batches: Iterator[Batch], schema: Schema) -> Iterator[Batch]:
    return (batch.conformed(schema) for batch in batches)


def _by_position(batch: Batch) -> Batch:
    """Sorts rows by parcel and position, which is the order in which a batch run unites hops."""
    return batch.gather(batch.marks.select(pl.arg_sort_by("parcel", "position", maintain_order=True)).to_series())
