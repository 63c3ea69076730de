"""Describes a flow's physical plan, without running it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from headrace.data.errors import RunError
from headrace.data.types import Schema
from headrace.optimizer.logical import LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.optimizer.rules import optimize
from headrace.optimizer.run_order import unbuffered_upstream
from headrace.plan.binding import SchemaBinder
from headrace.plan.graph import Gate
from headrace.plan.plan import Plan, PlannedStep
from headrace.sdk.context import Findings
from headrace.sdk.run_context import RunContext
from headrace.sdk.scans import RecordScannable, Scannable
from headrace.sdk.sources import Source
from headrace.sdk.transforms import WholeInputStep


class StepPlan(NamedTuple):
    """How one step would run."""

    step: str
    phase: int
    is_source: bool
    reads: list[str] | None
    """The fields that a source decodes. None if only a run can tell."""
    unread: list[str]
    """The fields that it decodes only for rows that are kept or rejected."""
    checks_unread: bool
    """True if it still checks those fields' values."""
    filter: str | None
    """The step by whose condition it skips rows."""
    filter_fields: list[str]
    streams: str | None
    """The input gate of a blocking step whose rows are not buffered."""
    buffers: list[str]
    top: int | None
    """How many rows a sort holds, if it feeds a limit."""
    stops_early: bool


def explain(plan: Plan, capture: int | None, is_distributed: bool) -> Iterator[StepPlan]:
    """Every step, in the order in which it would send its rows."""
    schemas = _schemas(plan)
    for steps in plan.phases():
        logical = LogicalPlan(plan, steps, schemas, (), capture)
        physical = optimize(logical, is_distributed)
        yield from (_described(logical, physical, name) for name in physical.order)


def _schemas(plan: Plan) -> Mapping[Gate, Schema]:
    """The schemas that a run would find. Checking leaves out those of columnar files that are too many to look at."""
    binder = SchemaBinder({hop.source for hop in plan.hops}, Findings())
    binder.schemas.update(plan.schemas)
    for name, planned in plan.steps.items():
        step = planned.step
        if Gate(name, "out") in plan.schemas:
            continue
        if planned.hops_in:
            binder.bind(planned)
        elif isinstance(step, Source) and isinstance(step, Scannable) and not isinstance(step, RecordScannable):
            with suppress(RunError):
                binder.set_schemas(name, step.open(RunContext.of(planned.context)).schemas)
    return binder.schemas


def _described(logical: LogicalPlan, physical: PhysicalPlan, name: str) -> StepPlan:
    planned, request = logical.steps[name], physical.scans.get(name)
    is_source = isinstance(planned.step, Source)
    fields = logical.schemas.get(Gate(name, "out")) if is_source else None
    reads = list(request.fields) if request else None if fields is None else list(fields)
    conditions = request.conditions if request else ()
    streams = (
        physical.streamed[name][0] if name in physical.streamed and _is_ready(logical, physical, planned) else None
    )
    is_blocking = isinstance(planned.step, WholeInputStep)
    return StepPlan(
        step=name,
        phase=planned.step.phase,
        is_source=is_source,
        reads=reads,
        unread=[field for field in fields or () if field not in (reads or ())],
        checks_unread=name in physical.record_sources,
        filter=physical.skipped_to[name].step if name in physical.skipped_to else None,
        filter_fields=list(dict.fromkeys(field for each in conditions for field in each.meta.root_names())),
        streams=streams,
        buffers=[gate for gate in planned.step.input_gates() if is_blocking and gate != streams],
        top=physical.top_n[name].rows if name in physical.top_n else None,
        stops_early=name in physical.stops_early and logical.is_blocking(name),
    )


def _is_ready(logical: LogicalPlan, physical: PhysicalPlan, planned: PlannedStep) -> bool:
    """True if a step's other inputs are complete before the one that it is to stream begins."""
    gate, place = physical.streamed[planned.name][0], physical.order.index
    others = {hop.source.step for hop in planned.hops_in if hop.target.name != gate} & logical.steps.keys()
    origins = unbuffered_upstream(logical, physical, planned.name, gate)
    return bool(origins) and max(map(place, others), default=-1) < min(map(place, origins))
