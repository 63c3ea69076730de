"""Reads and changes a flow's queues and step statuses, which are stored together, whether or not it is running."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from headrace.api.queues import AlwaysOnFlow
from headrace.data.causes import cause_of
from headrace.data.credentials import MASK
from headrace.data.errors import FlowError, HeadraceError, quoted, suggest
from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.runners.always_on import commands
from headrace.runners.always_on.commands import ControlCommand, Verb
from headrace.sdk.subflows import FlowInput
from headrace.server.models import ApiError
from headrace.server.work.flow_requests import FlowRequest, checked_plan
from headrace.settings.project import project_folder, state_folder
from headrace.state.queues import DISABLED_WITH_FLOW, LAYOUT, Queues, is_owned, queues_folder
from headrace.storage.versioned import read_entries, write_entries

StepStatus = Literal["running", "stopped", "disabled"]


class Queue(BaseModel):
    """The state of one queue of an always-on flow."""

    queue: str
    rows: int
    size: int
    oldest: datetime | None
    is_full: bool = Field(description="The step before it waits: back pressure.")
    expired: int
    newest: int = Field(description="A marker of its present contents, for the `up_to` of a command.")
    reason: str | None = Field(
        description="Why its rows were set aside or cannot be taken; without `read_data`, the cause."
    )


class Trouble(BaseModel):
    """The error after which a step keeps retrying."""

    reason: str = Field(description="Without `read_data`, only its cause, in words that show no data.")
    since: datetime | None


class StoredState(NamedTuple):
    """What a flow's queues record about the flow."""

    statuses: Mapping[str, str]
    disabled: Collection[str]
    """The steps that were disabled by a command, and not by the flow's file."""
    queues: list[Queue]
    troubles: Mapping[str, Trouble]
    parameter_sets: Sequence[str]


def queues_at(path: Path) -> Path:
    project = project_folder(path.parent)
    return queues_folder(state_folder(project), path.relative_to(project).as_posix())


def has_queues(path: Path) -> bool:
    return (queues_at(path) / "queues.db").exists()


def stored_state(path: Path, may_read_data: bool) -> StoredState:
    if not has_queues(path):
        return StoredState(statuses(path), (), [], {}, ())
    with closing(Queues(queues_at(path))) as stored:
        sets = stored.facts[LAYOUT].get("parameter_sets", ())
    flow, known = open_flow(path), statuses(path)
    queues = _queues_of(flow)
    for queue in () if may_read_data else queues:
        queue.reason = queue.reason and cause_of(queue.reason)
    troubles = {
        name: Trouble(reason=each.message if may_read_data else each.cause, since=each.since)
        for name, each in flow.troubles().items()
    }
    return StoredState(known, _disabled(path) & known.keys(), queues, troubles, sets)


def statuses(path: Path) -> dict[str, str]:
    if is_owned(queues_at(path)) and has_queues(path):
        return open_flow(path).statuses()
    disabled, flow = _disabled(path), _planned(path)
    drafts = flow.drafts.items() if flow else ()
    return {name: "stopped" if draft.is_enabled and name not in disabled else "disabled" for name, draft in drafts}


def waiting(path: Path) -> list[Queue]:
    return _queues_of(open_flow(path)) if has_queues(path) else []


def _queues_of(flow: AlwaysOnFlow) -> list[Queue]:
    return [Queue(**each._asdict()) for each in flow.waiting()]


def change_steps(path: Path, verb: Verb, names: Sequence[str]) -> None:
    """Applies a command to the named steps. With no names, it applies to all steps, or for `once` to all sources."""
    names = _named(names, known := statuses(path))
    if verb == "once" and not names:
        names = [*_require_sources([name for name in _sources(path) if known.get(name, "disabled") != "disabled"])]
    if is_owned(queues_at(path)):
        open_flow(path).change_steps(verb, names)
    else:
        send(path, verb, names or [*known])
    if verb in ("enable", "disable") and (record := queues_at(path) / DISABLED_WITH_FLOW).exists():
        write_entries(record, {name: True for name in read_entries(record) if name not in names})


def disable_flow(path: Path, was_disabled: bool) -> None:
    """Disables all steps, and records which of them `enable_flow` is to enable again."""
    if was_disabled and not (queues_at(path) / DISABLED_WITH_FLOW).exists():
        send(path, "disable", [*statuses(path)])
    else:
        _disable_with_flow(path, [*statuses(path)])


def enable_flow(path: Path, was_disabled: bool) -> None:
    """Enables the steps that were disabled with the flow. If an earlier version kept no record, that is all steps."""
    if (record := queues_at(path) / DISABLED_WITH_FLOW).exists():
        send(path, "enable", [*read_entries(record)])
        write_entries(record, {})
    elif was_disabled:
        send(path, "enable", [*_disabled(path)])


def disable_sources(path: Path) -> list[str]:
    if names := _sources(path):
        _disable_with_flow(path, names)
    return names


def _disable_with_flow(path: Path, names: Sequence[str]) -> None:
    disabled, record = _disabled(path), queues_at(path) / DISABLED_WITH_FLOW
    record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_entries(record, read_entries(record) | {name: True for name in names if name not in disabled})
    send(path, "disable", names)


def prepare_run(request: FlowRequest) -> None:
    checked_plan(flow := request.load_flow())
    refuse_disabled(flow.file.path, flow.drafts)


def refuse_disabled(path: Path, names: Collection[str] | None = None) -> None:
    if disabled := _disabled(path):
        for name in (name for name in (statuses(path) if names is None else names) if name in disabled):
            raise ApiError(409, f"step {name} is disabled\nEnable it first.")


def prepare_start(request: FlowRequest, verb: Literal["start", "once"], names: Sequence[str]) -> list[str]:
    """Checks a flow that is about to start, and sets its steps' statuses unless single steps are to run once.

    Returns the steps to run once.
    """
    plan = checked_plan(flow := request.load_flow(is_always_on=True))
    path, disabled = flow.file.path, _disabled(flow.file.path)
    names = _named(names, flow.drafts)
    for name in (name for name in names if name in disabled or name in plan.left_out):
        raise ApiError(409, f"step {name} is disabled, or all that feeds it is\nEnable it first.")
    if verb == "once" and names:
        return names
    sources = [name for name in flow.sources if name in plan.steps and name not in disabled]
    once = [*_require_sources(sources)] if verb == "once" else []
    send(path, "stop", [name for name in plan.steps if names and name not in names])
    send(path, "start", names or [*plan.steps])
    return once


def faults_without_parameters(request: FlowRequest) -> list[str]:
    """The faults that would keep the flow from starting if it were given only its parameter sets."""
    try:
        checked_plan(request.model_copy(update={"parameters": {}}).load_flow(is_always_on=True))
    except FlowError as error:
        return [str(fault) for fault in error.faults]
    return []


def shown_parameters(request: FlowRequest) -> set[str]:
    """The parameters whose values may be shown, because the flow can be read and takes none of them for a password."""
    try:
        used = request.load_flow(is_always_on=True).flattened().parameters[0].used()
    except FlowError:
        return set()
    return {name for name, text in used.items() if MASK not in (text or "")}


def _require_sources(sources: Sequence[str]) -> Sequence[str]:
    if not sources:
        raise ApiError(409, "it has no source that is enabled")
    return sources


def _named(names: Sequence[str], known: Collection[str]) -> list[str]:
    """The steps that the names mean. A subflow's name stands for all its steps."""
    found = {name: [each for each in known if each == name or each.startswith(f"{name}/")] for name in names}
    for name in (name for name, own in found.items() if not own):
        raise HeadraceError(f"there is no step {quoted(name)}\n{suggest(name, known) or ''}".strip())
    return list(chain.from_iterable(found.values()))


def open_flow(path: Path) -> AlwaysOnFlow:
    """Opens a flow's queues. Neither its file nor its project's file need be readable."""
    if not has_queues(path):
        raise ApiError(404, f"{path.name} has no queues, as it has never been started")
    return AlwaysOnFlow(queues_at(path), project_folder(path.parent))


def send(path: Path, verb: Verb, names: Sequence[str]) -> None:
    commands.send(queues_at(path), ControlCommand(verb, list(dict.fromkeys(names))), lambda: None)


def _disabled(path: Path) -> set[str]:
    if not has_queues(path):
        return set()
    with closing(Queues(queues_at(path))) as queues:
        return {name for name, facts in queues.facts.items() if facts.get("status") == "disabled"}


def _sources(path: Path) -> list[str]:
    flow = _planned(path)
    return (
        [name for name in flow.sources if not issubclass(flow.drafts[name].kind or object, FlowInput)] if flow else []
    )


def _planned(path: Path) -> CalledFlow | None:
    """The flow, planned as far as possible, or None if unreadable. Such a flow may still be running, and have rows."""
    try:
        (flow := CalledFlow(FlowFile(path), Call())).plan_or_faults()
    except FlowError:
        return None
    return flow
