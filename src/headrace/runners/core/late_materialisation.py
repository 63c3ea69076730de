"""Late materialisation: gives rows the values of the fields that the optimiser has pruned, by their row ids."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import polars as pl

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.spellings import pack_spellings, spelling_column, unpack_spellings
from headrace.data.types import LONG, STRING, keep_where
from headrace.data.undecoded import UndecodedBatch
from headrace.optimizer.logical import ROW_ID_PREFIX
from headrace.optimizer.physical import LateField, PhysicalPlan
from headrace.plan.graph import Gate
from headrace.runners.core.operators import Operator
from headrace.sdk.scans import ScannableReading, ScanRequest

_REQUESTS_AT_ONCE = 3

AnyReading = TypeVar("AnyReading")

Fetch = Callable[[pl.Series, Sequence[str]], pl.DataFrame]
"""Reads some fields of a source's rows again. See `ScannableReading.fetch`."""

GateRows = Sequence[tuple[Gate, pl.DataFrame]]


class _Request(NamedTuple):
    source: str
    is_for_skipped_rows: bool


class _Fetched(NamedTuple):
    ids: pl.Series | None
    """The sorted ids of the rows. None if the rows are just those that were asked for, in their order."""
    values: Mapping[str, pl.Series]

    def take(self, column: str, places: pl.Series | None) -> pl.Series:
        return self.values[column] if places is None else self.values[column][places]


def _request(source: str, frame: pl.DataFrame) -> _Request:
    return _Request(source, is_for_skipped_rows=frame.columns == [ROW_ID_PREFIX + source])


def scanning(reading: AnyReading, request: ScanRequest) -> AnyReading:
    """A source's reading, set up to give only what is asked for."""
    if not isinstance(reading, ScannableReading):
        raise TypeError("a Scannable source must open a ScannableReading")
    return reading.scanning(request)


def fetch_rows(operator: Operator, reading: object, ids: pl.Series, fields: Sequence[str]) -> pl.DataFrame:
    assert isinstance(reading, ScannableReading), "it has taken a scan request"
    with operator.working():
        return reading.fetch(ids, fields)


class LateMaterialisation:
    """Turns the pruned rows of one phase back into rows with exactly the fields that their gate has."""

    def __init__(self, physical: PhysicalPlan, sources: Mapping[str, Fetch]) -> None:
        self._physical = physical
        self._sources = sources

    def has_records(self, gate: Gate) -> bool:
        """True if a gate's rows are pruned, and can be made whole at once, from their records."""
        return gate in self._physical.record_gates

    def needs_fetching(self, gate: Gate) -> bool:
        """True if making a gate's rows whole may read a file again."""
        return gate in self._physical.late_fields and not self.has_records(gate)

    def as_pruned(self, gate: Gate, batch: Batch) -> tuple[Gate, pl.DataFrame]:
        """A batch's pruned rows, and the gate whose layout they have. A copying sink passes on what it was given."""
        if isinstance(batch, UndecodedBatch):
            [hop] = (hop for hop in self._physical.copying_hops if hop.target.step == gate.step)
            return hop.source, batch.pruned.frame
        return gate, batch.frame

    def materialise(self, found: GateRows) -> list[pl.DataFrame]:
        """The whole rows. A source is read once for rows that have only their ids, and once for all the others."""
        return self._packed(found, with_spellings=False)

    def whole_batch(self, gate: Gate, batch: Batch) -> Batch:
        """The whole rows of a batch, with the spellings of the fields that come from records."""
        frame, spellings = unpack_spellings(*self._packed([(gate, batch.frame)]))
        return batch.with_frame(frame).with_spellings(spellings)

    def without_pruned_fields(self, found: GateRows) -> list[pl.DataFrame]:
        """The rows with only the fields that they have, for when a source can no longer be read."""
        return [self._whole(gate, frame, None) for gate, frame in found]

    def _packed(self, found: GateRows, with_spellings: bool = True) -> list[pl.DataFrame]:
        ids, fields = defaultdict[_Request, list[pl.Series]](list), defaultdict[_Request, dict[str, None]](dict)
        for gate, frame in found:
            late = self._late_fields(gate, frame).values()
            for source, column in {(each.source, each.id_column) for each in late}:
                ids[_request(source, frame)].append(self._ids(frame, source, column))
            for each in late:
                fields[_request(each.source, frame)][each.field] = None

        def fetch(request: _Request) -> tuple[_Request, _Fetched | None]:
            parts = ids[request]
            is_in_place = len(parts) == 1 and request.source in self._physical.record_sources
            wanted = parts[0] if is_in_place else pl.concat(parts).drop_nulls().unique().sort()
            if wanted.is_empty():
                return request, None
            rows = self._sources[request.source](wanted, list(fields[request]))
            values = columns(rows if with_spellings else unpack_spellings(rows)[0])
            return request, _Fetched(None if is_in_place else wanted, values)

        if len(ids) > 1:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                fetched = dict(threads.map(fetch, ids))
        else:
            fetched = dict(map(fetch, ids))
        return [self._whole(gate, frame, fetched) for gate, frame in found]

    def _whole(
        self, gate: Gate, frame: pl.DataFrame, fetched: Mapping[_Request, _Fetched | None] | None
    ) -> pl.DataFrame:
        if gate not in self._physical.late_fields:
            return frame
        late = self._late_fields(gate, frame)
        own = {
            name: values
            for name, values in columns(frame).items()
            if not (name.startswith(ROW_ID_PREFIX) or name in late)
        }
        if not late or fetched is None:
            return frame_of(own, frame.height)
        schema, places, spellings = self._physical.schemas[gate], dict[str, pl.Series](), {}
        for name, (source, field, column) in late.items():
            if (found := fetched[_request(source, frame)]) is None:
                own[name] = repeated(None, schema[name], frame.height)
                continue
            if found.ids is not None and column not in places:
                at = found.ids.search_sorted(ids := self._ids(frame, source, column))
                places[column] = keep_where(at, ids.is_not_null()) if ids.has_nulls() else at
            own[name] = found.take(field, places.get(column))
            if spelling_column(field) in found.values:
                spellings[name] = found.take(spelling_column(field), places.get(column))
        return pack_spellings(frame_of({name: own[name] for name in schema if name in own}, frame.height), spellings)

    def _ids(self, frame: pl.DataFrame, source: str, column: str) -> pl.Series:
        """A column of row ids. A join that got no batch at all on one side gives none for that side."""
        dtype = STRING if source in self._physical.record_sources else LONG
        return frame.get_column(column, default=repeated(None, dtype, frame.height)).cast(dtype).alias("value")

    def _late_fields(self, gate: Gate, frame: pl.DataFrame) -> Mapping[str, LateField]:
        """The fields to fetch. Where a source skips rows, a kept row may have nothing but its id."""
        for source, dropped in self._physical.skipped_to.items():
            if gate in (dropped, Gate(source, "out")) and frame.columns == [column := ROW_ID_PREFIX + source]:
                return {name: LateField(source, name, column) for name in self._physical.schemas[gate]}
        return self._physical.late_fields.get(gate, {})
