"""Formula completion for the editor: suggestions, faults, and the results for a few sample rows."""

from typing import Literal

import polars as pl
from pydantic import BaseModel, Field

from headrace.data.errors import FlowError, HeadraceError, Place
from headrace.data.secrets import Secrets
from headrace.data.text import printed
from headrace.data.types import NIL, type_named
from headrace.document.cells import records
from headrace.document.json_nodes import read_json
from headrace.document.nodes import Node, Scalar
from headrace.formula.calculation import Calculation
from headrace.formula.call_completion import complete_call
from headrace.formula.compilation.names import LazyNamespace, Scope
from headrace.formula.completion import complete
from headrace.formula.frontend.parser import referenced_namespaces
from headrace.plan.graph import Gate
from headrace.server.models import RequestBody
from headrace.server.work.checking import Column
from headrace.server.work.flow_requests import FlowRequest
from headrace.server.work.formula_rules import FormulaRules, rules_of

_MAX_RESULT_LENGTH = 200


class Samples(RequestBody):
    """Sample rows for a formula, in the form that a preview gives with `as_text`."""

    fields: list[Column]
    rows: list[dict[str, str | None]] = Field(max_length=20)

    def frame(self) -> pl.DataFrame:
        nested = {each.name for each in self.fields if each.type in ("list", "dict")}
        try:
            types = {each.name: NIL if each.type == "void" else type_named(each.type) for each in self.fields}
        except ValueError as error:
            raise HeadraceError(f"samples: {error}") from None

        def node(name: str, text: str) -> Node:
            place = Place("samples")
            return read_json(text, place, []) if name in nested else Scalar(place, text, "quoted")

        rows = [{name: node(name, text) for name, text in row.items() if text is not None} for row in self.rows]
        return records(rows, types)


class CompletionRequest(FlowRequest):
    """A request for completion: a formula, the cursor's position in it, and its place in the flow."""

    step: str | None = Field(default=None, description="The step that the formula is a setting of, if it is a step's.")
    gate: str | None = Field(default="in", description="Whose fields are `in.`. None for a formula that sees no row.")
    setting: str | None = Field(default=None, description="The step's setting. It decides what the formula may use.")
    formula: str = Field(max_length=100_000)
    cursor: int = Field(ge=0, description="In code points.")
    earlier: dict[str, str] | list[tuple[str, str]] = Field(
        default={}, description="The step's formulas before this one, by name, for `results.`."
    )
    samples: Samples | None = Field(default=None, description="Rows to compute it for.")


class Suggestion(BaseModel):
    """A name or a keyword that can be inserted at the cursor."""

    text: str
    kind: str
    detail: str
    help: str


class Problem(BaseModel):
    """An error or a warning about a span of the formula."""

    start: int
    end: int
    message: str
    hint: str | None
    severity: Literal["error", "warning"]


class OpenCall(BaseModel):
    """The function call that the cursor is in, and the parameter that is being typed."""

    signature: str
    help: str
    parameter: str | None


class SampleResult(BaseModel):
    """A formula's value, or its error, for one sample row."""

    text: str = Field(description="The value as it is printed, or why there is none.")
    is_error: bool


class Completion(BaseModel):
    """The suggestions, problems, type and sample results of a formula that is being typed."""

    start: int
    end: int = Field(description="With `start`, what a suggestion replaces.")
    suggestions: list[Suggestion]
    call: OpenCall | None
    problems: list[Problem]
    type: str | None
    results: list[SampleResult] = Field(description="For each of the `samples`.")


def completion(request: CompletionRequest, may_read_data: bool) -> Completion:
    flow = request.load_flow(until=request.step)
    flow.plan_or_faults(may_read_data)
    rules = FormulaRules({})
    if request.step is None or request.step in flow.subflows:
        constants = dict(flow.flattened().resolver.constants)
    elif (draft := flow.drafts.get(request.step)) is not None:
        rules = rules_of(draft, request.setting)
        constants = {**draft.resolver.constants, **rules.namespaces}
    else:
        raise HeadraceError(f"the flow has no step {request.step}")
    frame = _sampled(request) if may_read_data and rules.row is None else None
    earlier = dict(request.earlier) if rules.has_results else {}
    known = flow.schemas.get(Gate(request.step or "", request.gate or ""), None if frame is None else frame.schema)
    scope = Scope(constants, known or {}, rules.has_results, known is None) if request.gate else Scope(constants)
    if rules.row is not None:
        scope = Scope(constants, rules.row.fields, rules.has_results)
    cursor = min(request.cursor, len(request.formula))
    if rules.functions is None:
        found = complete(request.formula, cursor, scope, earlier)
    else:
        found = complete_call(request.formula, cursor, scope, rules.functions.forms, rules.functions.help)
    problems = [
        Problem(**span._asdict(), message=flow.secrets.mask(message), hint=hint, severity=severity)
        for span, message, hint, severity in found.problems
    ]
    # What `run.` and its like will hold is not known before the run.
    needs_run = found.type and any(
        isinstance(constants.get(name), LazyNamespace) for name in referenced_namespaces(request.formula)
    )
    results = []
    if found.type and not needs_run and frame is not None:
        results = _results(request.formula, earlier, scope, frame, flow.secrets)
    return Completion(
        **found.span._asdict(),
        suggestions=[Suggestion(**each._asdict()) for each in found.suggestions],
        call=OpenCall(**found.call._asdict()) if found.call else None,
        problems=problems,
        type=found.type,
        results=results,
    )


def _sampled(request: CompletionRequest) -> pl.DataFrame | None:
    """The samples as a frame, or None if they cannot be read back from text, as a list of mixed types cannot."""
    try:
        return request.samples.frame() if request.samples else None
    except FlowError:
        return None


def _results(
    formula: str, earlier: dict[str, str], scope: Scope, frame: pl.DataFrame, secrets: Secrets
) -> list[SampleResult]:
    own = "_" * (1 + max(map(len, earlier), default=0))
    scope = Scope(scope.constants, dict(frame.schema), has_results=True)
    if (calculation := Calculation({**earlier, own: formula}, scope)).faults:
        return []
    values, failed, _, messages = calculation.run(frame)
    reasons = iter(messages)
    outcomes = zip(printed(values[own]), [False] * frame.height if failed is None else failed, strict=True)
    return [
        SampleResult(text=secrets.mask(next(reasons) if has_failed else text)[:_MAX_RESULT_LENGTH], is_error=has_failed)
        for text, has_failed in outcomes
    ]
