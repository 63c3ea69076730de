"""Checks a draft flow for the editor: its faults, and the fields at its gates."""

from pathlib import Path

from pydantic import BaseModel, Field

from headrace.data.errors import Fault, FlowError
from headrace.data.types import Schema, type_name
from headrace.plan.call_checks import check_call, schedule_faults
from headrace.plan.graph import Gate
from headrace.plan.plan import Plan
from headrace.server.models import Finding
from headrace.server.work.documents import is_always_on
from headrace.server.work.flow_requests import FlowRequest
from headrace.settings import sandbox


class Column(BaseModel):
    """A field's name and type."""

    name: str
    type: str


class StepGates(BaseModel):
    """The names of a step's input and output gates."""

    inputs: list[str] | None = Field(description="None where a hop may lead to a gate of any name.")
    outputs: list[str]


class CheckResponse(BaseModel):
    """The result of checking a flow: its faults and warnings, gates and schemas."""

    findings: list[Finding]
    gates: dict[str, StepGates] = Field(description="Each step's gates, where its settings determine them.")
    schemas: dict[str, list[Column]] = Field(description="The fields at each STEP.GATE, as far as they are known.")
    is_always_on: bool | None = Field(default=None, description="As in the list of flows. None if it cannot be read.")


def columns_of(schema: Schema) -> list[Column]:
    return [Column(name=name, type=type_name(dtype)) for name, dtype in schema.items()]


def check(request: FlowRequest, may_read_data: bool) -> CheckResponse:
    try:
        flow = request.load_flow()
    except FlowError as error:
        return CheckResponse(findings=list(map(Finding.of, error.faults)), gates={}, schemas={})
    plan = flow.plan_or_faults(may_read_data)
    faults, warnings = ([], plan.warnings) if isinstance(plan, Plan) else (plan, ())
    faults = faults if may_read_data else list(map(_without_data, faults))
    gates = {name: draft.gates for name, draft in flow.drafts.items() if draft.gates} | dict(flow.subflows)
    entrances = {
        Gate(name, gate): Gate(f"{name}/{gate}", "in")
        for name, own in flow.subflows.items()
        for gate in own.inputs or ()
    }
    entrance_schemas = {gate: flow.schemas[inner] for gate, inner in entrances.items() if inner in flow.schemas}
    schemas = {**flow.schemas, **entrance_schemas}
    errors = [*faults, *check_call([flow], flow.call), *schedule_faults(flow)]
    return CheckResponse(
        findings=[*map(Finding.of, errors), *(Finding.of(each, "warning") for each in warnings)],
        gates={name: StepGates(**own._asdict()) for name, own in gates.items()},
        schemas={str(gate): columns_of(schema) for gate, schema in schemas.items()},
        is_always_on=is_always_on(flow),
    )


def _without_data(fault: Fault) -> Fault:
    """Hides a fault in a file that is not a flow: any file can be named as a subflow, and the fault would quote it."""
    if fault.place is None or fault.place.line is None:
        return fault
    is_a_flow = sandbox.FLOW_NAME.fullmatch(name := Path(fault.place.source).name) or name == sandbox.PROJECT_FILE
    return fault if is_a_flow else Fault("this is not a flow, or has a fault", fault.place)
