"""Previews the first rows at a gate, by running only the steps that lead to it, without side effects."""

from functools import partial
from pathlib import Path

import polars as pl
from pydantic import Field, JsonValue

from headrace.api.confinement import enforce_policy
from headrace.api.values import node_of
from headrace.data.errors import HeadraceError, Place, quoted
from headrace.data.types import Schema
from headrace.document.cells import records
from headrace.plan.call import SubstituteRows
from headrace.plan.plan import Plan
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.sdk.always_on import StreamingSource
from headrace.server.models import ApiError
from headrace.server.work.flow_requests import FlowRequest, checked_plan
from headrace.server.work.rows import AS_TEXT, Page, as_json
from headrace.state.run_summary import Status


class PreviewRequest(FlowRequest):
    """A request to preview the first rows at a gate."""

    gate: str = Field(description="STEP[.GATE]")
    limit: int = Field(default=100, ge=1, le=10_000)
    runs_code: bool = Field(default=True, description="If false, a flow that would run code for it gets 409.")
    as_text: bool = Field(default=False, description=AS_TEXT)
    seconds: float = Field(default=20, gt=0, le=45, description="A time limit, for partial results.")
    given: dict[str, list[dict[str, JsonValue]]] = Field(
        default={}, description="Rows for a STEP[.GATE], whose step then does not run."
    )


class Preview(Page):
    """The first rows at a gate, and how the preview's run went."""

    is_complete: bool = Field(description="Whether there are no more rows.")
    error_message: str | None = Field(description="Why it failed, or ran out of time, before it had enough.")
    error_rows: dict[str, int] = Field(description="How many have left by each gate such as `error`, so far.")
    skipped: list[str] = Field(description="Upstream or earlier-phase steps whose side effects were skipped.")


def preview(request: PreviewRequest, may_run_code: bool, scratch: Path) -> bytes:
    given = [SubstituteRows(gate, Place("given"), partial(_frame, rows)) for gate, rows in request.given.items()]
    flow = request.load_flow(skips_actions=True, until=(step := request.gate.partition(".")[0]), given=given)
    flow.plan_or_faults()
    for name in (name for name, draft in flow.drafts.items() if draft.runs_code and not may_run_code):
        raise ApiError(403, f"step {quoted(name)} runs code, so this needs the grant `run_code`")
    for name, draft in flow.drafts.items():
        if draft.runs_code and not request.runs_code:
            raise ApiError(409, f"step {name} runs code")
        if isinstance(draft.step, StreamingSource):
            raise HeadraceError(f"step {name} has no rows until it is started\nSupply some in `given`.")
    if step in (plan := checked_plan(flow)).left_out:
        raise HeadraceError(f"step {step} is disabled, or all that feeds it is")
    wanted, frames = str(plan.label(plan.gate_named(request.gate))), list[pl.DataFrame]()
    guarded = [str(plan.label(gate)) for gate in plan.gates if plan.is_guarded(gate)]
    options, count = RunOptions(0, request.seconds, "error", state=scratch), 0

    def take(frame: pl.DataFrame) -> None:
        nonlocal count
        if count <= request.limit:
            frames.append(frame.head(request.limit))
        count += frame.height
        options.is_interrupted |= count > request.limit

    options.taps, options.drops_errors = {wanted: take}, True
    enforce_policy([plan])
    run = run_flow(flow, options)
    why = (run.error_message or "").removesuffix("\nNo output was changed.")
    return as_json(
        map(flow.secrets.mask_rows, frames),
        request.limit,
        request.as_text,
        Preview,
        total=min(count, request.limit),
        is_complete=run.status == Status.FINISHED_OK and count <= request.limit,
        error_message=why if why and run.status != Status.ABORTED else None,
        error_rows={gate: run.gates[gate] for gate in guarded if run.gates.get(gate)},
        skipped=_skipped(request, plan),
    )


def _skipped(request: FlowRequest, plan: Plan) -> list[str]:
    """The steps whose side effects were skipped, including those of earlier phases, whose output this one may read."""
    (whole := request.load_flow()).plan_or_faults()
    phase = max(planned.step.phase for planned in plan.steps.values())
    with_effects = {
        name: draft.step for name, draft in whole.drafts.items() if draft.step and draft.step.acts and draft.is_enabled
    }
    return [name for name, step in with_effects.items() if name in plan.steps or step.phase < phase]


def _frame(rows: list[dict[str, JsonValue]], known: Schema | None) -> pl.DataFrame:
    return records([{name: node_of(value, Place("given")) for name, value in row.items()} for row in rows], known)
