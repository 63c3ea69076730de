"""The statuses of a flow's steps, and its queues. They are kept with the queues, whether or not it runs."""

from collections.abc import Collection, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from headrace.api.queues import KeptFlow
from headrace.data.errors import FlowError, HeadraceError, quoted, suggest
from headrace.flow.call import Call
from headrace.flow.file import FlowFile
from headrace.flow.nesting import Entrance
from headrace.flow.planner import CalledFlow
from headrace.flow.project import project_folder, state_folder
from headrace.runners.always_on import orders
from headrace.runners.always_on.orders import Order, Verb
from headrace.server.answers import DeniedError
from headrace.server.work.asking import Asked, ready, tried
from headrace.server.work.rows import Wanted, as_json, skipped
from headrace.store.queues import Queues, is_owned, queues_folder

StepStatus = Literal["running", "stopped", "disabled"]


class Queue(BaseModel):
    queue: str
    rows: int
    size: int
    oldest: datetime | None
    is_full: bool = Field(description="The step before it waits: back pressure.")
    expired: int
    reason: str | None = Field(description="Why its rows were set aside, or cannot be taken. It needs `read_data`.")


def queues_at(path: Path) -> Path:
    project = project_folder(path.parent)
    return queues_folder(state_folder(project), path.relative_to(project).as_posix())


def has_queues(path: Path) -> bool:
    return (queues_at(path) / "queues.db").exists()


def statuses(path: Path) -> dict[str, str]:
    if is_owned(queues_at(path)) and has_queues(path):
        return KeptFlow.of(path).statuses()
    disabled, flow = _disabled(path), _glanced(path)
    drafts = flow.drafts.items() if flow else ()
    return {name: "stopped" if draft.is_enabled and name not in disabled else "disabled" for name, draft in drafts}


def waiting(path: Path) -> list[Queue]:
    return [Queue(**each._asdict()) for each in KeptFlow.of(path).waiting()] if has_queues(path) else []


def waiting_rows(path: Path, queue: str, wanted: Wanted) -> bytes:
    names = (flow := KeptFlow.of(path)).queues_named(queue)
    total = sum(each.rows for each in flow.waiting() if each.queue in names)
    return as_json(skipped(chain.from_iterable(map(flow.rows, names)), wanted.offset), wanted.limit, total=total)


def change_queue(path: Path, verb: Verb, queue: str, target: str | None) -> int:
    flow = KeptFlow.of(path)
    if flow.queues_named(queue) != [queue] or (verb == "move") != bool(target):
        raise HeadraceError("name one queue as it is listed, and a `target` only to move its rows")
    return flow.change_queues(verb, [queue], target or "")


def change_steps(path: Path, verb: Verb, names: Sequence[str]) -> None:
    """With no names, all of them, and for `once` all the sources."""
    if is_owned(queues_at(path)):
        known = KeptFlow.of(path).statuses()
        sources = (
            [name for name in _sources(path) if known.get(name, "disabled") != "disabled"] if verb == "once" else ()
        )
        KeptFlow.of(path).change_steps(verb, names or _some(sources) if verb == "once" else names)
    else:
        _check_names(names, known := statuses(path))
        _give(path, verb, names or [*known, *_disabled(path)])


def disable_sources(path: Path, text: str | None = None) -> list[str]:
    if names := _sources(path, text):
        _give(path, "disable", names)
    return names


def prepare_run(asked: Asked) -> None:
    ready(flow := asked.opened())
    refuse_disabled(flow.file.path, flow.drafts)


def refuse_disabled(path: Path, names: Collection[str] | None = None) -> None:
    if disabled := _disabled(path):
        for name in (name for name in (statuses(path) if names is None else names) if name in disabled):
            raise DeniedError(409, f"step {name} is disabled, as the sources of an uploaded flow are\nEnable it first.")


def prepare_start(asked: Asked, verb: Literal["start", "once"], names: Sequence[str]) -> list[str]:
    """For a flow that is not running, all of whose steps count as stopped. Gives the steps to run once."""
    plan = ready(flow := asked.opened(is_always_on=True))
    path, disabled = flow.file.path, _disabled(flow.file.path)
    _check_names(names, flow.drafts)
    for name in (name for name in names if name in disabled or name in plan.left_out):
        raise DeniedError(409, f"step {name} is disabled, or all that feeds it is\nEnable it first.")
    if verb == "start":
        once, running = [], names or list(plan.steps)
    else:
        once = list(names or _some([name for name in flow.sources if name in plan.steps and name not in disabled]))
        running = [] if names else [name for name in plan.steps if name not in once]
    _give(path, "stop", [name for name in plan.steps if name not in running])
    _give(path, "start", running)
    return once


def _some(sources: Sequence[str]) -> Sequence[str]:
    if not sources:
        raise DeniedError(409, "it has no source that is enabled")
    return sources


def _check_names(names: Sequence[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        raise HeadraceError(f"there is no step {quoted(name)}\n{suggest(name, known) or ''}".strip())


def _give(path: Path, verb: Verb, names: Sequence[str]) -> None:
    orders.give(queues_at(path), Order(verb, list(dict.fromkeys(names))), lambda: None)


def _disabled(path: Path) -> set[str]:
    if not has_queues(path):
        return set()
    with closing(Queues(queues_at(path))) as queues:
        return {name for name, facts in queues.facts.items() if facts.get("status") == "disabled"}


def _sources(path: Path, text: str | None = None) -> list[str]:
    flow = _glanced(path, text)
    return [name for name in flow.sources if not issubclass(flow.drafts[name].kind or object, Entrance)] if flow else []


def _glanced(path: Path, text: str | None = None) -> CalledFlow | None:
    """One that cannot be read may still have rows waiting, and be running."""
    try:
        tried(flow := CalledFlow(FlowFile(path, text), Call()))
    except FlowError:
        return None
    return flow
