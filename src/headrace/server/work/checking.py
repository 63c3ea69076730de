"""Help with a flow that is being written: faults, fields, completion and detection."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from headrace.data.errors import Fault, FlowError, HeadraceError, Place, reason, shown
from headrace.data.types import Schema, type_name
from headrace.flow import fence
from headrace.flow.graph import Gate
from headrace.flow.nodes import Scalar
from headrace.flow.parameters import resolve_path
from headrace.flow.paths import is_pattern, matches
from headrace.flow.plan import Plan
from headrace.flow.planner import check_call
from headrace.formats.detection import detect
from headrace.formats.document import FormatError
from headrace.formula.completion import complete
from headrace.formula.names import Scope, Space
from headrace.server.answers import Body, Finding
from headrace.server.work.asking import Asked


class Column(BaseModel):
    name: str
    type: str


class StepGates(BaseModel):
    inputs: list[str] | None = Field(description="None where a hop may lead to a gate of any name.")
    outputs: list[str]


class Checked(BaseModel):
    findings: list[Finding]
    gates: dict[str, StepGates] = Field(default={}, description="Of each step, where its settings tell them.")
    schemas: dict[str, list[Column]] = Field(default={}, description="At each STEP.GATE, as far as they are known.")


def columns_of(schema: Schema) -> list[Column]:
    return [Column(name=name, type=type_name(dtype)) for name, dtype in schema.items()]


def check(asked: Asked, may_read_data: bool) -> Checked:
    try:
        flow = asked.opened()
    except FlowError as error:
        return Checked(findings=list(map(Finding.of, error.faults)))
    plan = flow.tried(may_read_data)
    faults, warnings = ([], plan.warnings) if isinstance(plan, Plan) else (plan, ())
    faults = faults if may_read_data else list(map(_without_data, faults))
    gates = {name: draft.gates for name, draft in flow.drafts.items() if draft.gates} | dict(flow.subflows)
    entrances = {
        Gate(name, gate): Gate(f"{name}/{gate}", "in")
        for name, own in flow.subflows.items()
        for gate in own.inputs or ()
    }
    schemas = {
        **flow.schemas,
        **{gate: flow.schemas[inner] for gate, inner in entrances.items() if inner in flow.schemas},
    }
    return Checked(
        findings=[
            *map(Finding.of, [*faults, *check_call([flow], flow.call)]),
            *(Finding.of(each, "warning") for each in warnings),
        ],
        gates={name: StepGates(**own._asdict()) for name, own in gates.items()},
        schemas={str(gate): columns_of(schema) for gate, schema in schemas.items()},
    )


def _without_data(fault: Fault) -> Fault:
    """Any file can be named as a subflow, and what is wrong with it would then quote it."""
    if fault.place is None or fault.place.line is None:
        return fault
    is_a_flow = fence.FLOW_NAME.fullmatch(name := Path(fault.place.source).name) or name == fence.PROJECT_FILE
    return fault if is_a_flow else Fault("this is not a flow, or has a fault", fault.place)


class Typed(Asked):
    step: str = Field(description="The step that the formula is a setting of.")
    gate: str | None = Field(default="in", description="Whose fields are `in.`. None for a formula that sees no row.")
    formula: str = Field(max_length=100_000)
    cursor: int = Field(ge=0, description="In code points.")
    earlier: dict[str, str] = Field(default={}, description="The step's formulas before this one, for `results.`.")


class Suggestion(BaseModel):
    text: str
    kind: str
    detail: str
    help: str


class Problem(BaseModel):
    start: int
    end: int
    message: str
    hint: str | None
    severity: Literal["error", "warning"]


class OpenCall(BaseModel):
    signature: str
    help: str
    parameter: str | None


class Completion(BaseModel):
    start: int
    end: int = Field(description="With `start`, what a suggestion replaces.")
    suggestions: list[Suggestion]
    call: OpenCall | None
    problems: list[Problem]
    type: str | None


def completion(typed: Typed, may_peek: bool) -> Completion:
    (flow := typed.opened()).tried(may_peek)
    if (draft := flow.drafts.get(typed.step)) is None:
        raise HeadraceError(f"the flow has no step {typed.step}")
    constants = {**draft.resolver.constants, **dict.fromkeys(draft.kind.spaces if draft.kind else (), Space.open())}
    known = flow.schemas.get(Gate(typed.step, typed.gate or ""))
    scope = Scope(constants, known or {}, True, is_open=known is None) if typed.gate else Scope(constants)
    found = complete(typed.formula, min(typed.cursor, len(typed.formula)), scope, typed.earlier)
    problems = [
        Problem(**span._asdict(), message=flow.secrets.mask(message), hint=hint, severity=severity)
        for span, message, hint, severity in found.problems
    ]
    return Completion(
        **found.span._asdict(),
        suggestions=[Suggestion(**each._asdict()) for each in found.suggestions],
        call=OpenCall(**found.call._asdict()) if found.call else None,
        problems=problems,
        type=found.type,
    )


class Sought(Body):
    flow: str = Field(description="The flow that the step is for. It need not have been saved.")
    path: str = Field(description="As the reader's setting. Of a pattern, the first file is looked at.")
    format: str | None = Field(default=None, description="Unless set, it is found.")
    settings: dict[Literal["charset", "separator", "skip_rows", "sheet", "record", "infer"], str] = Field(
        default={}, description="Those that are known already."
    )


class Detected(BaseModel):
    step: dict[str, JsonValue] = Field(description="A reader's type and settings, with `fields`.")
    notes: list[str]


def detection(sought: Sought) -> Detected:
    path = resolve_path(sought.path, Scalar(Place("path", folder=Path(sought.flow).absolute().parent), sought.path))
    if is_pattern(path) and not fence.why_not_read(path):
        path = next(iter(matches(path)), path)
    if why := fence.why_not_read(path) or ("is not a file" if not path.is_file() else None):
        raise HeadraceError(f"{shown(path)} {why}")
    try:
        with TemporaryDirectory() as scratch:
            found = detect(
                path, Path(scratch), sought.format, **{str(key): each for key, each in sought.settings.items()}
            )
    except (ValueError, FormatError, OSError) as error:
        why = (
            error.message
            if isinstance(error, FormatError)
            else reason(error)
            if isinstance(error, OSError)
            else str(error)
        )
        raise HeadraceError(f"{shown(path)}: {why}") from None
    step = {"type": f"read_{found.format}", "path": sought.path.replace("$(", "$$("), **found.settings}
    return Detected(step=step, notes=found.notes)
