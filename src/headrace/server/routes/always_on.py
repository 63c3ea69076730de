"""Routes to watch and control always-on flows and their steps."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from fastapi import Request
from pydantic import BaseModel, Field

from headrace.data.errors import HeadraceError, quoted
from headrace.server.access.roles import Principal
from headrace.server.models import ApiError
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.routes.runs import RunReport
from headrace.server.running.logs import LogLine, error_of, hiding_values, recent_warnings
from headrace.server.site import ServerState
from headrace.server.work import control, restarting
from headrace.server.work.control import Queue, StepStatus, Trouble
from headrace.server.work.dependencies import Dependency
from headrace.server.work.flow_requests import CallArguments, FlowRequest
from headrace.settings.sandbox import UserLimits
from headrace.state.run_summary import Status

router = new_router("always on")

_START_TIMEOUT = 60


class StepState(BaseModel):
    """The status and recent warnings of one step of an always-on flow."""

    status: StepStatus
    trouble: Trouble | None = Field(description="Why it keeps retrying, if it does and the flow is running.")
    warnings: list[LogLine] = Field(description="Its last few warnings and errors in the last run.")


class AlwaysOnState(BaseModel):
    """The state of an always-on flow, its steps and its queues."""

    is_running: bool
    is_disabled: bool
    is_outdated: bool = Field(description="Whether it has `changes`.")
    changes: list[Dependency] = Field(description="What has changed since it started. `restart` applies that.")
    parameter_sets: list[str] = Field(description="Those that it is running with.")
    disabled_steps: list[str] = Field(description="Those disabled by a command. The flow cannot be run meanwhile.")
    run: RunReport | None = Field(description="The flow's last run, with its counts.")
    steps: dict[str, StepState]
    queues: list[Queue]


class OutdatedFlow(BaseModel):
    """A running flow, and what has changed since it started."""

    flow: str
    changes: list[Dependency]


class LastStart(BaseModel):
    """The parameters and parameter sets of a flow's last always-on start."""

    parameters: dict[str, str | None] = Field(description="A value is None without `read_data`, or for a password.")
    parameter_sets: list[str]
    confined_by: str | None = Field(description="Who chose them, if they lack `run_code`.")


class FlowCommand(CallArguments):
    """A command for a flow or its steps. Parameters and sets are for a flow that is not running. If none is given or
    kept, it has those of its last start.
    """

    verb: Literal["start", "stop", "restart", "enable", "disable", "once"]
    steps: list[str] = Field(default_factory=list, description="By default, the whole flow.")
    kept_parameters: list[str] = Field(default_factory=list, description="These keep the values of the last start.")
    keeps_parameter_sets: bool | None = Field(default=None, description="True for the sets of the last start.")

    @property
    def has_arguments(self) -> bool:
        return bool(self.parameters or self.parameter_sets or self.kept_parameters or self.keeps_parameter_sets)


@router.get("/api/always-on/{flow:path}", **needs("viewer"))
def read_state(flow: str, site: TheSite, caller: Caller) -> AlwaysOnState:
    path, is_running = flow_path(flow, site), site.supervisor.is_running(flow)
    is_held = site.supervisor.runs_single_steps(flow)
    with site.history() as history:
        run = next(iter(history.search(1, None, flow, None, None)), None)
        warnings = recent_warnings(site.folder_of(run).log, run, caller.may_read_data) if run else {}
    stored = site.workers.run(site.policy, control.stored_state, path, caller.may_read_data)
    changes = site.supervisor.changes(flow)
    steps = {
        name: {
            "status": "stopped" if is_held and status == "running" else status,
            "trouble": stored.troubles.get(name) if is_running and status == "running" else None,
            "warnings": warnings.get(name, []),
        }
        for name, status in stored.statuses.items()
    }
    return AlwaysOnState(
        is_running=is_running,
        is_disabled=flow in site.states.disabled(),
        is_outdated=bool(changes),
        changes=changes,
        parameter_sets=[*stored.parameter_sets] if is_running else [],
        disabled_steps=sorted(stored.disabled),
        run=run and RunReport.of(run, caller),
        steps={name: StepState.model_validate(step) for name, step in steps.items()},
        queues=stored.queues,
    )


@router.get("/api/outdated-flows", **needs("viewer"))
def list_outdated_flows(site: TheSite) -> list[OutdatedFlow]:
    """The running flows that a restart would change, such as those that still use a replaced secret."""
    changes = {flow: site.supervisor.changes(flow) for flow in sorted(site.states.supervised())}
    return [OutdatedFlow(flow=flow, changes=own) for flow, own in changes.items() if own]


@router.get("/api/last-start/{flow:path}", **needs("operator"))
def read_last_start(flow: str, site: TheSite, caller: Caller) -> LastStart:
    """What `start` reuses. It has no parameters and no sets if the server has never started the flow."""
    site.files.path_of(flow)
    call, limits = site.states.last_call(flow) or (CallArguments(), UserLimits(""))
    parameters: dict[str, str | None] = dict.fromkeys(call.parameters)
    if parameters and caller.may_read_data:
        policy, request = site.policy.narrowed(limits, "started it"), FlowRequest(flow=flow, **call.model_dump())
        for name in site.workers.run(policy, control.shown_parameters, request) & parameters.keys():
            value = call.parameters[name]
            parameters[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    confined_by = limits.name if limits.is_confined else None
    return LastStart(parameters=parameters, parameter_sets=call.parameter_sets, confined_by=confined_by)


@router.post("/api/always-on/{flow:path}", **needs("operator"))
def steer_flow(flow: str, command: FlowCommand, request: Request, site: TheSite, caller: Caller) -> AlwaysOnState:
    """`start` and `once` start the flow's process if need be. `stop` and `disable` of the whole flow end it."""
    audit_as(request, " ".join([command.verb, flow, *command.steps, *command.parameter_sets]))
    path, verb = flow_path(flow, site), command.verb
    with site.supervisor.locks[flow]:
        if verb == "start" or verb == "once":
            site.states.refuse_disabled(flow)
            if not site.supervisor.accepts_commands(flow):
                _start(flow, command, verb, site, caller)
                return read_state(flow, site, caller)
        if command.has_arguments:
            raise ApiError(409, "parameters can be given only to start a flow that is not running")
        if verb == "restart":
            _restart(flow, command, site, caller)
        elif not command.steps and verb in ("enable", "disable"):
            _set_disabled(flow, verb == "disable", site, caller)
        else:
            if verb == "stop" and not command.steps:
                site.supervisor.stop(flow, caller.name)
            if verb != "stop" or site.supervisor.is_running(flow):
                site.workers.run(site.policy, control.change_steps, path, verb, command.steps)
            if verb == "enable":
                site.states.set_disabled(flow, False)
    return read_state(flow, site, caller)


def flow_path(flow: str, site: ServerState) -> Path:
    """The path of a flow's file, which may be gone if the flow has queues."""
    return site.files.runnable(flow, may_be_gone=control.has_queues(site.files.path_of(flow)))


def _set_disabled(flow: str, is_disabled: bool, site: ServerState, caller: Principal) -> None:
    arguments = flow_path(flow, site), flow in site.states.disabled()
    if is_disabled:
        site.states.set_disabled(flow, True)
        site.supervisor.stop(flow, caller.name)
        site.workers.run(site.policy, control.disable_flow, *arguments)
    else:
        site.workers.run(site.policy, control.enable_flow, *arguments)
        site.states.set_disabled(flow, False)


def _start(
    flow: str, command: FlowCommand, verb: Literal["start", "once"], site: ServerState, caller: Principal
) -> None:
    call, limits = _call_of(flow, command, site, caller)
    may_see_values = caller.may_read_data or call.parameters == command.parameters
    prepare = partial(control.prepare_start, verb=verb, names=command.steps)
    once = _prepare(prepare, flow, call, limits, may_see_values, site)
    _wait_until_open(site.supervisor.start(flow, caller.name, call, limits, once, bool(command.steps)), site, caller)


def _restart(flow: str, command: FlowCommand, site: ServerState, caller: Principal) -> None:
    """Replaces the flow's process, with the same parameters and step statuses, if the edited flow could start."""
    if command.steps:
        raise HeadraceError("`restart` is for the whole flow, so it takes no `steps`")
    if not site.supervisor.accepts_commands(flow):
        raise ApiError(409, f"{flow} is not running\nStart it.")
    if site.supervisor.run_of(flow) is None:
        raise ApiError(409, f"{flow} was not started by this server\nRestart it where it was started.")
    call, limits = _call_of(flow, FlowCommand(verb="restart"), site, caller)
    may_see_values = caller.may_read_data or not call.parameters
    drained = _prepare(restarting.prepare_restart, flow, call, limits, may_see_values, site)
    site.supervisor.stop(flow, caller.name)
    site.workers.run(site.policy, control.send, flow_path(flow, site), "start", drained)
    _wait_until_open(site.supervisor.start(flow, caller.name, call, limits), site, caller)


def _prepare(
    work: Callable[[FlowRequest], list[str]],
    flow: str,
    call: CallArguments,
    limits: UserLimits,
    may_see_values: bool,
    site: ServerState,
) -> list[str]:
    """Runs the check before a start or a restart in a worker, so that no fault quotes a hidden parameter."""
    policy, draft = site.policy.narrowed(limits, "started it"), FlowRequest(flow=flow, **call.model_dump())
    own_faults = partial(site.workers.run, policy, control.faults_without_parameters, draft)
    with hiding_values(may_see_values, own_faults):
        return site.workers.run(policy, work, draft)


def _call_of(flow: str, command: FlowCommand, site: ServerState, caller: Principal) -> tuple[CallArguments, UserLimits]:
    """The arguments of a start, with the limits of the caller and of whoever chose any that are reused."""
    last, last_limits = site.states.last_call(flow) or (CallArguments(), caller.limits)
    reuses_all = command.model_fields_set <= {"verb", "steps"}
    for name in (name for name in command.kept_parameters if name not in last.parameters):
        raise ApiError(409, f"the last start had no parameter {quoted(name)}")
    kept = {name: value for name, value in last.parameters.items() if reuses_all or name in command.kept_parameters}
    kept_sets = last.parameter_sets if reuses_all or command.keeps_parameter_sets else []
    call = CallArguments(parameters=kept | command.parameters, parameter_sets=[*kept_sets, *command.parameter_sets])
    if kept and not caller.is_at_least("dev") and not _is_same(call, last):
        # Otherwise an operator could choose the address to which someone else's password is sent.
        shown = read_last_start(flow, site, caller).parameters
        for name in (name for name in kept if shown[name] is None and name not in command.parameters):
            raise ApiError(403, f"the hidden value of {name} can be kept only if nothing else changes\nGive it anew.")
    return call, caller.limits.together_with(last_limits) if kept or kept_sets else caller.limits


def _is_same(call: CallArguments, other: CallArguments) -> bool:
    return (call.parameters, call.parameter_sets) == (other.parameters, other.parameter_sets)


def _wait_until_open(run_id: int, site: ServerState, caller: Principal) -> None:
    """Returns once the run's process has opened its queues, and raises if it has failed before that."""
    deadline = time.monotonic() + _START_TIMEOUT
    with site.history() as history:
        while not (history.flow_text(run_id) or site.children.has_ended(run_id)) and time.monotonic() < deadline:
            time.sleep(0.02)
        run, has_begun = history.run(run_id), bool(history.flow_text(run_id))
    if run is not None and run.status == Status.ERROR and not has_begun:
        raise HeadraceError(f"run {run_id} could not start: {error_of(run, caller.may_read_data)}")
