"""Column pruning with late materialisation: a source gives only the fields whose values are needed.

A source that can fetch rows again adds a column of row ids, which steps pass on like any field that they do not know.
The fields that are left out are fetched by those ids, for the few rows that are kept at a gate or that fail.
The row id of delimited text is the row's record, from which a writer of such text also copies the unchanged fields.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.types import LONG, NIL, STRING, Schema
from headrace.data.undecoded import RecordField
from headrace.optimizer.logical import ROW_ID_PREFIX, LogicalPlan
from headrace.optimizer.needed_fields import NeededFields
from headrace.optimizer.physical import LateField, PhysicalPlan
from headrace.plan.graph import Gate, Hop
from headrace.plan.lineage import BoundFieldUsage
from headrace.plan.plan import PlannedStep
from headrace.sdk.fields import Copied
from headrace.sdk.scans import ScanRequest
from headrace.sdk.step import Schemas


class _Layout(NamedTuple):
    """How the batches at a gate hold its fields."""

    fetchable: Mapping[str, LateField] = {}
    """The fields that can be fetched. Each names its row ids by a key of `id_columns`."""
    missing: Collection[str] = ()
    """Those of them whose values are not there."""
    id_columns: Mapping[str, str] = {}
    """For each set of row ids, a column that holds it."""
    id_sources: Mapping[str, str] = {}
    """For each set of row ids, the source that gave it."""


class _Needs(NamedTuple):
    """The fields whose values are needed, for each kind of source."""

    of_columns: NeededFields
    """For a columnar source, whose fields every sink needs decoded."""
    of_records: NeededFields
    """For a source of records, from which some sinks copy the fields instead."""


def prune_columns(logical: LogicalPlan, physical: PhysicalPlan) -> None:
    if not logical.scannable:
        return
    needed = _Needs(NeededFields(logical, physical), NeededFields(logical, physical, physical.copying_sinks))
    # Row ids have a cost, so a trial finds the sources for which they save something.
    trial = PhysicalPlan(physical.order, physical.schemas, copying_sinks=physical.copying_sinks)
    useful = _Pruner(logical, trial, needed).prune(logical.scannable)
    _Pruner(logical, physical, needed).prune(useful | physical.scans.keys())


def _has_fixed_width(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


def _first_missing(names: Sequence[str], missing: Collection[str], fields: Mapping[str, LateField]) -> dict[str, str]:
    """For each set of row ids, the first of these fields that is missing and can be fetched by it."""
    return {fields[name].id_column: name for name in reversed(names) if name in missing}


class _Pruner:
    """Follows the row ids of some sources through a phase, and decides what travels along each hop."""

    def __init__(self, logical: LogicalPlan, physical: PhysicalPlan, needed: _Needs) -> None:
        self._logical = logical
        self._physical = physical
        self._needed = needed
        self._layouts: dict[Gate, _Layout] = {}
        self._useful: set[str] = set()

    def prune(self, sources: Collection[str]) -> set[str]:
        """Returns those of the sources that have a field left out somewhere, or copied."""
        logical, physical = self._logical, self._physical
        for name, planned in logical.steps.items():
            if name in sources:
                self._scan(name)
            elif not any(hop.source in self._layouts for hop in planned.hops_in):
                continue
            elif name in physical.copying_sinks:
                self._copy(*planned.hops_in)
            else:
                self._through(planned)
        for gate, layout in self._layouts.items():
            physical.late_fields[gate] = late = {
                name: field._replace(id_column=layout.id_columns[field.id_column])
                for name, field in layout.fetchable.items()
                if name in layout.missing
            }
            self._useful.update(field.source for field in late.values())
            if all(layout.id_sources[key] in logical.record_fields for key in layout.id_columns):
                physical.record_gates.add(gate)
            for hop in logical.hops_from[gate]:
                if hop not in physical.projections and hop not in physical.copying_hops:
                    physical.fetching_hops.add(hop)
        return self._useful

    def _needs_of(self, source: str) -> NeededFields:
        return self._needed.of_records if source in self._logical.record_fields else self._needed.of_columns

    def _scan(self, name: str) -> None:
        logical, physical, gate, ids = self._logical, self._physical, Gate(name, "out"), ROW_ID_PREFIX + name
        schema = logical.schemas[gate]
        fetchable = {field: LateField(name, field, ids) for field in logical.record_fields.get(name, schema)}
        missing = fetchable.keys() - self._needs_of(name).at_output(gate)
        request = physical.scans.get(name, ScanRequest((), ids))
        physical.scans[name] = request._replace(fields=[field for field in schema if field not in missing])
        if name in logical.record_fields:
            physical.record_sources.add(name)
            if any(name in logical.upstream[sink] for sink in physical.copying_sinks):
                physical.scans[name] = physical.scans[name]._replace(separator=physical.record_separator)
        self._layouts[gate] = _Layout(fetchable, missing, {ids: ids}, {ids: name})

    def _copy(self, hop: Hop) -> None:
        """Has a sink copy the fields that are still in records, whether or not they have been decoded too."""
        layout, records = self._layouts[hop.source], self._logical.record_fields
        places = {source: {name: at for at, name in enumerate(names)} for source, names in records.items()}
        copied = {name: field for name, field in layout.fetchable.items() if field.source in records}
        if copied and not self._needed.of_columns.may_fetch(hop):
            self._useful.update(field.source for field in copied.values())
            self._physical.copying_hops[hop] = {
                name: RecordField(layout.id_columns[id_column], places[source][field], len(records[source]))
                for name, (source, field, id_column) in copied.items()
            }

    def _through(self, planned: PlannedStep) -> None:
        """Prunes the hops into a step, and finds the layouts at its outputs."""
        inputs = self._logical.known_schemas(planned.name, planned.step.input_gates())
        arriving = {
            hop.target.name: hop
            for hop in planned.hops_in
            if hop.source in self._layouts
            and not self._needed.of_columns.may_fetch(hop)
            and self._needed.of_columns.on_hop(hop) is not None
        }
        if not arriving:
            return
        layouts, columns = dict[str, _Layout](), dict(inputs)
        for gate, hop in arriving.items():
            layouts[gate], columns[gate] = self._project(planned, inputs, hop)
        drawn, pruned = BoundFieldUsage(planned.step, inputs), BoundFieldUsage(planned.step, columns)
        for output in self._logical.output_gates(planned.name):
            if (layout := self._output_layout(output, layouts, drawn, pruned)).id_columns:
                self._layouts[output] = layout

    def _project(self, planned: PlannedStep, inputs: Schemas, hop: Hop) -> tuple[_Layout, Schema]:
        """Decides the columns that travel along a hop. Returns their layout, and their schema."""
        before, gate, records = self._layouts[hop.source], hop.target.name, self._logical.record_fields
        schema, suffix = inputs[gate], f", by {hop.target}" if len(inputs) > 1 else ""
        fetchable = {
            name: field._replace(id_column=field.id_column + suffix) for name, field in before.fetchable.items()
        }
        id_columns = {
            field.id_column + suffix: before.id_columns[field.id_column] for field in before.fetchable.values()
        }
        id_sources = {field.id_column: field.source for field in fetchable.values()}
        missing = self._missing_on(hop, schema)
        picked = self._picked(planned, inputs, gate)
        named = self._named(planned, inputs).union(*picked)
        # Each column that carries row ids, with the key of those ids.
        ids = {name: key for names in picked for key, name in _first_missing(names, missing, fetchable).items()}
        if self._passing_ids(planned, inputs, gate):
            ids |= {key: key for key in id_columns}
        columns = {
            name: NIL if name in missing else schema[name] for name in schema if name in named or name not in missing
        }
        columns |= {name: STRING if id_sources[key] in records else LONG for name, key in ids.items()}
        present = (name for name in columns if name in ids or name not in missing)
        self._physical.projections[hop] = {name: id_columns[ids[name]] if name in ids else name for name in present}
        self._physical.pruned_schemas[hop.target] = columns
        return _Layout(fetchable, missing, {key: key for key in id_columns}, id_sources), columns

    def _missing_on(self, hop: Hop, schema: Schema) -> set[str]:
        """The fields whose values do not travel along a hop."""
        before, missing = self._layouts[hop.source], set()
        for name, field in before.fetchable.items():
            # A number that has been decoded costs less to carry on than to read from its file again for the kept rows.
            is_cheap = field.source not in self._logical.record_fields and _has_fixed_width(schema[name])
            is_needed = name in (self._needs_of(field.source).on_hop(hop) or ())
            if not is_needed and (name in before.missing or not is_cheap):
                missing.add(name)
        return missing

    def _named(self, planned: PlannedStep, inputs: Schemas) -> set[str]:
        """The fields that a step's settings name, or that are at several of its gates. Pruned, they arrive as nil."""
        by_settings = BoundFieldUsage(planned.step, {each: {} for each in inputs}).declared.outputs.values()
        named = {name for lineages in by_settings for name in lineages}
        named |= {each.field for lineages in by_settings for each in lineages.values() if isinstance(each, Copied)}
        return named | {
            name for name, count in Counter(name for each in inputs.values() for name in each).items() if count > 1
        }

    def _picked(self, planned: PlannedStep, inputs: Schemas, gate: str) -> list[list[str]]:
        """For each output that drops row ids, the fields that it copies. The first pruned one holds the ids instead."""
        usage, picked = BoundFieldUsage(planned.step, inputs), []
        for output in set(self._logical.output_gates(planned.name)) - self._passing_ids(planned, inputs, gate):
            lineages = (usage.lineage(output.name, name) for name in self._logical.schemas.get(output, ()))
            picked.append([each.field for each in lineages if isinstance(each, Copied) and each.gate == gate])
        return picked

    def _passing_ids(self, planned: PlannedStep, inputs: Schemas, gate: str) -> set[Gate]:
        """The output gates to which a step would pass on a column of row ids from an input gate."""
        usage = BoundFieldUsage(planned.step, {**inputs, gate: {**inputs[gate], ROW_ID_PREFIX: LONG}})
        outputs = self._logical.output_gates(planned.name)
        return {each for each in outputs if usage.lineage(each.name, ROW_ID_PREFIX) == Copied(ROW_ID_PREFIX, gate)}

    def _output_layout(
        self, gate: Gate, arriving: Mapping[str, _Layout], drawn: BoundFieldUsage, pruned: BoundFieldUsage
    ) -> _Layout:
        id_columns = {
            key: key
            for name, layout in arriving.items()
            for key in layout.id_columns
            if pruned.lineage(gate.name, key) == Copied(key, name)
        }
        fetchable, missing = {}, set()
        for name in self._logical.schemas.get(gate, ()):
            source = drawn.lineage(gate.name, name)
            if (
                isinstance(source, Copied)
                and source.field in (layout := arriving.get(source.gate, _Layout())).fetchable
            ):
                fetchable[name] = layout.fetchable[source.field]
                if source.field in layout.missing:
                    missing.add(name)
                    id_columns.setdefault(fetchable[name].id_column, name)
        id_sources = {key: source for layout in arriving.values() for key, source in layout.id_sources.items()}
        fetchable = {name: each for name, each in fetchable.items() if each.id_column in id_columns}
        return _Layout(fetchable, missing, id_columns, id_sources)
