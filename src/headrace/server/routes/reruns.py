"""Routes to see what a run was called with, and to repeat or resume it."""

import time
from pathlib import Path

from fastapi import Request
from pydantic import BaseModel, Field, JsonValue

from headrace.api.reruns import recorded_call, why_moved
from headrace.data.errors import HeadraceError, quoted
from headrace.document.nodes import secrets_named
from headrace.server.access.roles import Principal
from headrace.server.models import ApiError
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.routes.runs import Capture, RunDetails, TheRun, details_of
from headrace.server.running.children import arguments_of, options_of
from headrace.server.running.logs import hiding_values
from headrace.server.site import ServerState
from headrace.server.work import reruns
from headrace.server.work.documents import plain
from headrace.server.work.flow_requests import CallArguments
from headrace.server.work.reruns import Resumption
from headrace.settings.project import name_within, project_folder
from headrace.settings.sandbox import SandboxPolicy
from headrace.state.run_records import RecordedCall, RunRecords
from headrace.state.run_summary import RunSummary, Status

router = new_router("runs")

_ENDING_SECONDS = 3


class Argument(BaseModel):
    """A parameter or a setting that a run was given."""

    name: str
    value: JsonValue = Field(description="None without `read_data`, and if it was not stored.")
    is_stored: bool = Field(description="False for a value that held a secret.")


class RunCall(BaseModel):
    """What a run was called with, and whether the caller could repeat or resume it now."""

    parameters: list[Argument]
    parameter_sets: list[str]
    overrides: list[Argument] = Field(description="Settings that replaced the flow's, each named `STEP.SETTING`.")
    capture: Capture
    is_on_cluster: bool
    obstacle: str | None = Field(description="Why it can be neither rerun nor resumed.")
    resumption: Resumption | None = Field(description="None unless it can be resumed.")
    is_alive: bool = Field(description="Whether its process still lives, as for `on_failure`, which delays resuming.")


class RerunRequest(CallArguments):
    """A request to repeat or resume a run. `parameters` gives again those that were not stored, and no others."""

    resume: bool = Field(default=False, description="Continue from the phase that failed.")
    capture: Capture | None = Field(default=None, description="Rows kept at each gate. By default, as in that run.")


@router.get("/api/runs/{run_id}/call", **needs("viewer"))
def read_call(run: TheRun, site: TheSite, caller: Caller) -> RunCall:
    """The parameters, sets and overrides that a run was given. A script or an always-on run has no such record."""
    recorded, obstacle, resumption = _recorded(run, site), None, None
    is_alive = site.folder_of(run).is_alive()
    try:
        path = _repeatable_flow(run, recorded, site, caller)
    except HeadraceError as error:
        obstacle = str(error)
    else:
        resumption = _resumption(run, recorded, path, site, caller)

    def arguments(kind: str) -> list[Argument]:
        return [
            Argument(name=name, value=plain(node) if node and caller.may_read_data else None, is_stored=bool(node))
            for name, node in recorded.saved.values(kind).items()
        ]

    return RunCall(
        parameters=arguments("parameters"),
        parameter_sets=list(recorded.saved.parameter_sets),
        overrides=arguments("overrides"),
        capture=_capture_of(recorded),
        is_on_cluster=recorded.placement is not None,
        obstacle=obstacle,
        resumption=resumption,
        is_alive=is_alive,
    )


@router.post("/api/runs/{run_id}/rerun", **needs("operator", status_code=201))
def rerun(run: TheRun, body: RerunRequest, request: Request, site: TheSite, caller: Caller) -> RunDetails:
    """Runs the flow, as it is now, with this run's arguments. The limits of whoever chose those still apply."""
    audit_as(request, f"{'resume ' * body.resume}run {run.run_id} of {run.flow}")
    recorded = _recorded(run, site)
    path = _repeatable_flow(run, recorded, site, caller)
    site.states.refuse_disabled(run.flow)
    _check_given(run, recorded, body)
    if body.resume:
        if (resumption := _resumption(run, recorded, path, site, caller)) is None:
            raise ApiError(409, f"run {run.run_id} has left nothing that can be resumed\nRerun it instead.")
        recorded = recorded._replace(is_confined=recorded.is_confined or resumption.is_confined)
    policy, call = _policy(run, recorded, site, caller), recorded.saved.call(body.call())
    with hiding_values(caller.may_read_data):
        site.workers.run(policy, reruns.prepare_rerun, path, call, recorded.workdir(site.project.state))
    capture = _capture_of(recorded) if body.capture is None else body.capture
    arguments = [f"--rerun={run.run_id}", *arguments_of(body.call()), *["--resume"] * body.resume]
    arguments += options_of(capture, recorded.timeout, recorded.placement)
    run_id = site.children.start("run", run.flow, arguments, policy, caller.name)
    audit_as(request, f"{request.state.subject} as run {run_id}")
    return details_of(run_id, site, caller)


def _recorded(run: RunSummary, site: ServerState) -> RecordedCall:
    if (recorded := RunRecords(site.folder_of(run)).call()) is None:
        raise ApiError(404, f"the arguments of run {run.run_id} were not recorded\nStart a new run instead.")
    return recorded


def _capture_of(recorded: RecordedCall) -> Capture:
    return "all" if recorded.capture is None else recorded.capture


def _repeatable_flow(run: RunSummary, recorded: RecordedCall, site: ServerState, caller: Principal) -> Path:
    """The file of the run's flow. Raises HeadraceError if the caller could not repeat the run, whatever it sends."""
    path, saved = site.files.runnable(run.flow), recorded.saved
    if run.status == Status.RUNNING:
        raise ApiError(409, f"run {run.run_id} has not ended")
    if recorded_call(site.project.state, run.run_id, path) is None:
        raise ApiError(409, f"run {run.run_id} was of a flow in another project")
    if why := why_moved(recorded, name_within(project_folder(path.parent), path)):
        raise ApiError(409, f"{why}\nStart a new run instead.")
    if recorded.placement is not None and not caller.may_run_code:
        raise ApiError(403, f"run {run.run_id} was on a cluster, and that needs the grant `run_code`")
    parameters, settings = saved.values("parameters"), saved.values("overrides") | saved.values("engine")
    instead = f"Rerun run {run.parent_id}, which started it." if run.parent_id else "Use the command line."
    for name in (name for name, value in settings.items() if value is None):
        raise ApiError(409, f"its setting {name} held a secret, which was not stored\n{instead}")
    # Otherwise an operator could choose the address to which a secret of someone else's choice is sent.
    names_secret = any(any(secrets_named(each)) for each in (*parameters.values(), *settings.values()) if each)
    if names_secret and None in parameters.values() and not caller.is_at_least("dev"):
        raise ApiError(403, "it names a secret and needs other values again, so repeating it needs the role dev")
    return path


def _check_given(run: RunSummary, recorded: RecordedCall, body: RerunRequest) -> None:
    unsaved = [name for name, value in recorded.saved.values("parameters").items() if value is None]
    for name in (
        name for name in [*body.parameter_sets, *body.parameters] if body.parameter_sets or name not in unsaved
    ):
        raise HeadraceError(f"{quoted(name)} cannot be given, as a rerun keeps its arguments\nStart a new run instead.")
    for name in (name for name in unsaved if body.parameters.get(name, "***") == "***"):
        raise HeadraceError(f"parameter {name} of run {run.run_id} held a secret, which was not stored\nGive it again.")


def _resumption(
    run: RunSummary, recorded: RecordedCall, path: Path, site: ServerState, caller: Principal
) -> Resumption | None:
    if run.status == Status.FINISHED_OK:
        return None
    # A run's process holds its checkpoint for a moment after its end has been recorded.
    deadline = time.monotonic() + _ENDING_SECONDS
    while site.folder_of(run).is_alive() and time.monotonic() < deadline:
        time.sleep(0.02)
    policy = _policy(run, recorded, site, caller)
    return site.workers.run(policy, reruns.resumption, path, recorded, recorded.workdir(site.project.state))


def _policy(run: RunSummary, recorded: RecordedCall, site: ServerState, caller: Principal) -> SandboxPolicy:
    """The caller's limits, together with those of whoever chose the run's arguments."""
    policy = site.policy.narrowed(caller.limits, "started it")
    why = f"its parameters are those of run {run.run_id}, which was confined" if recorded.is_confined else ""
    return policy._replace(
        why_confined=policy.why_confined or why,
        withheld={**recorded.withheld, **policy.withheld},
        has_untrusted_caller=recorded.has_untrusted_caller,
    )
