"""Reads the state of many always-on flows at once. One whose queues cannot be read does not affect the others."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from headrace.api.queues import AlwaysOnFlow, QueueStatus, StepTrouble
from headrace.data.errors import HeadraceError, shown
from headrace.server.models import ApiError
from headrace.server.work import control
from headrace.state.queues import Queues


class QueueSource(NamedTuple):
    """Where a flow's queues are stored."""

    folder: Path
    project: Path
    flow: str | None
    """The flow's name on this server, or None if its file is gone."""
    scheduled_version: str | None
    """The version of the flow's file, if it has a schedule."""


class QueueState(NamedTuple):
    """What a flow's queues say about it."""

    flow: str | None
    is_running: bool = False
    queues: Sequence[QueueStatus] = ()
    statuses: Mapping[str, str] = {}
    status_times: Mapping[str, datetime] = {}
    troubles: Mapping[str, StepTrouble] = {}
    refusal: str | None = None
    """Why the server would refuse its scheduled runs."""
    fault: str | None = None
    """Why the queues cannot be read."""
    seconds: float = 0
    """The processor time that reading the queues took."""


def read_states(sources: Sequence[QueueSource]) -> list[QueueState]:
    return list(map(_read, sources))


def _read(source: QueueSource) -> QueueState:
    start = time.thread_time()
    try:
        flow = AlwaysOnFlow(source.folder, source.project)
        name = source.flow or (shown(source.project / flow.name) if flow.name else None)
        queues = [_with_reason(each, source.folder) for each in flow.waiting()]
        state = QueueState(name, flow.is_running, queues, flow.statuses(), flow.status_times(), flow.troubles())
        state = state._replace(seconds=time.thread_time() - start)
        if source.flow and source.scheduled_version and not state.is_running:
            return state._replace(refusal=_refusal(Path(source.flow).absolute()))
    except Exception as error:
        return QueueState(source.flow or shown(source.folder), fault=str(error) or type(error).__name__)
    return state


def _with_reason(queue: QueueStatus, folder: Path) -> QueueStatus:
    """Gives a queue of error rows its oldest row's message as its reason. Secrets were masked when that was stored."""
    if " -> " in queue.queue or not queue.queue.endswith(".error"):
        return queue
    with closing(Queues(folder)) as stored:
        item = next((each for each in stored.queues[queue.queue].items.values() if each.rows), None)
        batch = None if item is None else stored.load(item)
    if batch is None or not len(batch) or "error_message" not in batch.frame.columns:
        return queue
    return queue._replace(reason=str(batch.frame["error_message"][0]))


def _refusal(path: Path) -> str | None:
    with suppress(HeadraceError):
        try:
            control.refuse_disabled(path)
        except ApiError as error:
            return str(error)
    return None
