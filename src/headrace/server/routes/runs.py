"""Routes to start, stop and inspect runs."""

import asyncio
from collections.abc import AsyncIterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import fastapi
from fastapi import Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import AfterValidator, BaseModel, Field
from starlette.concurrency import run_in_threadpool

from headrace.api.run import Run
from headrace.data.errors import HeadraceError, Place, quoted
from headrace.data.secrets import MASK
from headrace.document.nodes import Scalar
from headrace.server.access.roles import Principal
from headrace.server.models import MAX_ID, ApiError, Moment
from headrace.server.routes.flows import shown_to
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.running.children import arguments_of, options_of
from headrace.server.running.failures import failed_gate, failed_step
from headrace.server.running.logs import WITHHELD, Log, error_of, read_log
from headrace.server.site import ServerState
from headrace.server.work import control, reruns
from headrace.server.work.documents import Document
from headrace.server.work.flow_requests import CallArguments, FlowRequest
from headrace.settings.placement import Placement, checked_address
from headrace.settings.sandbox import FLOW_NAME
from headrace.state.run_records import JobRow, RunRecords
from headrace.state.run_summary import RunSummary, Status

router = new_router("runs")

Offset = Annotated[int, Query(ge=0, le=MAX_ID, description="In bytes, from an earlier answer.")]
Id = Annotated[int | None, Query(ge=1, le=MAX_ID)]
Capture = Annotated[int, Field(ge=0, le=MAX_ID)] | Literal["all"]

_POLL_SECONDS = 0.25


class RunRequest(CallArguments):
    """A request to run a flow."""

    flow: str = Field(description="Its file, from the project's folder.", examples=["orders.flow.yaml"])
    capture: Capture = Field(default=1000, description="Rows kept at each gate.")
    timeout: float | None = Field(default=None, ge=0.001, le=10**8, description="In seconds.")
    cluster: Annotated[str, AfterValidator(checked_address)] | None = Field(
        default=None, description="As `--cluster`. It needs `run_code`.", examples=["tls://scheduler:8786"]
    )


class JobOrigin(BaseModel):
    """The step that started a job, and the row for which it did."""

    step: str
    where: str | None = Field(description="The row's place, such as `in.csv:12`. None without `read_data`.")
    values: dict[str, str | None] = Field(description="The fields that the step's settings use. It needs `read_data`.")


class RunReport(BaseModel):
    """A run's status, times and row counts."""

    run_id: int
    flow: str
    status: Status
    start_time: datetime
    end_time: datetime | None
    duration_ms: int | None
    error_message: str | None = Field(description="Without `read_data`, only its step and its cause.")
    gates: dict[str, int]
    parent_id: int | None
    started_by: str | None = Field(description="None unless the server started it.")
    workers: int | None = Field(description="On a cluster, how many workers took part.")
    parameters: dict[str, str | None] | None = Field(description="None without `read_data`: a job's are row data.")

    @classmethod
    def of(cls, run: RunSummary, caller: Principal, **more: object) -> Self:
        parameters = run.parameters if caller.may_read_data else None
        private = {"error_message": error_of(run, caller.may_read_data), "parameters": parameters}
        return cls.model_validate({**run._asdict(), "duration_ms": run.duration_ms, **private, **more})


class ListedRun(RunReport):
    """A run in a list of runs."""

    origin: JobOrigin | None = Field(description="None unless a step started it as a job.")


class StepReport(BaseModel):
    """The time and memory that one step used in a run."""

    seconds: float = Field(
        description="The time spent in the step's own work, summed over all threads and workers. "
        "Waiting for other steps does not count."
    )
    peak_bytes: int = Field(
        description="The most memory that the step's rows took at once in one process, estimated from their sizes."
    )


class RunDetails(ListedRun):
    """A run's report with what each step used, which lists of runs leave out."""

    steps: dict[str, StepReport] = Field(
        description="By name, such as `outer/inner` in a subflow. Empty for a script or an always-on run."
    )
    failed_step: str | None = Field(description="The step that its error message names.")
    failed_gate: str | None = Field(description="The `STEP.GATE` that has the row on which it failed.")


class FlowOfRun(Document):
    """A flow or a subflow as a run had it."""

    file: str


def details_of(run_id: int, site: ServerState, caller: Principal) -> RunDetails:
    return _details(_run(run_id, site), site, caller)


def _details(run: RunSummary, site: ServerState, caller: Principal) -> RunDetails:
    steps = {name: usage._asdict() for name, usage in run.steps.items()}
    failure = {"failed_step": failed_step(run), "failed_gate": failed_gate(run)}
    return RunDetails.of(run, caller, origin=_origin(run, site, caller), steps=steps, **failure)


def _origin(run: RunSummary, site: ServerState, caller: Principal) -> JobOrigin | None:
    if run.parent_id is None or (row := RunRecords(site.folder_of(run)).job_row()) is None:
        return None
    return JobOrigin.model_validate((row if caller.may_read_data else JobRow(row.step))._asdict())


def _run(run_id: int, site: ServerState) -> RunSummary:
    with site.history() as history:
        if (run := history.run(run_id)) is None:
            raise ApiError(404, f"there is no run {run_id}")
        return run


def _named_run(run_id: Annotated[int, fastapi.Path(ge=1, le=MAX_ID)], site: TheSite) -> RunSummary:
    return _run(run_id, site)


TheRun = Annotated[RunSummary, Depends(_named_run)]


@router.post("/api/runs", **needs("operator", status_code=201))
def start_run(body: RunRequest, request: Request, site: TheSite, caller: Caller) -> RunDetails:
    """Starts a run. A flow that has faults is refused, and leaves no record."""
    audit_as(request, " ".join([body.flow, *body.parameter_sets]))
    if body.cluster is not None and not caller.may_run_code:
        raise ApiError(403, "running on a cluster needs the grant `run_code`")
    site.files.runnable(body.flow)
    site.states.refuse_disabled(body.flow)
    placement = Placement(body.cluster) if body.cluster else None
    arguments = [*arguments_of(body.call()), *options_of(body.capture, body.timeout, placement)]
    draft = FlowRequest(flow=body.flow, parameters=body.parameters, parameter_sets=body.parameter_sets)
    site.workers.run(site.policy_of(caller), control.prepare_run, draft)
    policy = site.policy.narrowed(caller.limits, "started it")
    run_id = site.children.start("run", body.flow, arguments, policy, caller.name)
    audit_as(request, f"{request.state.subject} as run {run_id}")
    return details_of(run_id, site, caller)


@router.get("/api/runs", **needs("viewer"))
def list_runs(
    site: TheSite,
    caller: Caller,
    flow: str | None = None,
    status: Status | None = None,
    parent_id: Id = None,
    with_children: Annotated[bool, Query(description="Also list the runs that other runs started.")] = False,
    since: Annotated[Moment | None, Query(description="Only runs that started at this time or later.")] = None,
    until: Annotated[Moment | None, Query(description="Only runs that started before this time.")] = None,
    before: Id = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> list[ListedRun]:
    """Lists runs, newest first: the jobs of `parent_id` if it is given, and otherwise by default the top-level runs."""
    with site.history() as history:
        runs = history.search(
            limit, before, flow, status, parent_id, with_children=with_children, since=since, until=until
        )
    return [ListedRun.of(run, caller, origin=_origin(run, site, caller)) for run in runs]


@router.get("/api/runs/{run_id}", **needs("viewer"))
def read_run(run: TheRun, site: TheSite, caller: Caller) -> RunDetails:
    return _details(run, site, caller)


@router.post("/api/runs/{run_id}/stop", **needs("operator"))
def stop_run(run: TheRun, site: TheSite, caller: Caller) -> RunDetails:
    """Stops a run and the runs that it started. Responds once the run has ended, or after 15 seconds."""
    return _details(Run(run, site.project.state).kill(by=caller.name).summary, site, caller)


@router.get("/api/runs/{run_id}/flow", **needs("viewer"))
def read_flow_of_run(
    run: TheRun,
    site: TheSite,
    caller: Caller,
    subflow: Annotated[str | None, Query(description="A `subflow` step, such as `outer/inner`.")] = None,
) -> FlowOfRun:
    """The flow, or one of its subflows, as it was when the run started, with the settings that the run overrode."""
    with site.history() as history:
        file, text = run.flow, history.flow_text(run.run_id)
    if not (text and FLOW_NAME.fullmatch(Path(run.flow).name)):
        raise ApiError(404, f"run {run.run_id} has not begun, or is not of a flow")
    records, prefix = RunRecords(site.folder_of(run)), "" if subflow is None else f"{subflow}/"
    if subflow is not None:
        if (found := records.subflow(subflow)) is None:
            raise ApiError(404, f"run {run.run_id} has no record of a subflow {quoted(subflow)}")
        file, text = found.file, found.text
    path, call = site.project.folder / file, records.call()
    hidden = Scalar(Place(file), MASK if caller.may_read_data else WITHHELD, "quoted")
    overrides = {
        name.removeprefix(prefix): value if value and caller.may_read_data else hidden
        for name, value in (call.saved.values("overrides") if call else {}).items()
        if name.startswith(prefix)
    }
    if overrides:
        text = site.workers.run(site.policy, reruns.with_overrides, text, path, overrides)
    return FlowOfRun(file=file, **dict(shown_to(caller, text, path, site)))


@router.get("/api/runs/{run_id}/log", **needs("viewer"))
def read_run_log(run: TheRun, site: TheSite, caller: Caller, offset: Offset = 0) -> Log:
    """The next part of a run's log. Without `read_data`, a line has its time, level and step, and an error's cause."""
    return read_log(site.folder_of(run).log, run, offset, caller.may_read_data)


@router.get("/api/runs/{run_id}/events", **needs("viewer", response_class=EventSourceResponse))
async def follow_run(
    run: TheRun,
    request: Request,
    site: TheSite,
    offset: Offset = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_ID)] = None,
) -> AsyncIterable[ServerSentEvent]:
    """Streams a run's events: `run` when its status or counts change, `log` with new lines, and finally `end`."""
    token, last_sent, folder = site.auth.token_of(request), None, site.folder_of(run)
    offset = offset if last_event_id is None else last_event_id

    def poll() -> tuple[RunDetails, Log, bool]:
        caller, is_alive, now = site.auth.principal_of(token), folder.is_alive(), _run(run.run_id, site)
        return _details(now, site, caller), read_log(folder.log, now, offset, caller.may_read_data), is_alive

    while not site.stopping.is_set():
        try:
            report, log, is_alive = await run_in_threadpool(poll)
        except HeadraceError:
            return
        if report != last_sent:
            yield ServerSentEvent(event="run", data=(last_sent := report))
        if log.lines:
            yield ServerSentEvent(event="log", data=log, id=str(log.next))
        if log.next == offset and not is_alive:
            yield ServerSentEvent(event="end", data=report)
            return
        await asyncio.sleep(_POLL_SECONDS if is_alive and log.next - offset < 2**16 else 0)
        offset = log.next
