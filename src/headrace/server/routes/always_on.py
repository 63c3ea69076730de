"""Flows that keep running: their steps and their queues."""

import time
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from headrace.data.errors import HeadraceError
from headrace.server.access.roles import Person
from headrace.server.answers import Body, DeniedError
from headrace.server.routes.guard import Asker, TheSite, about, needs, new_router
from headrace.server.routes.runs import Report
from headrace.server.running.children import words_of
from headrace.server.running.logs import WITHHELD, Line, error_of, recent_warnings
from headrace.server.site import Site
from headrace.server.work import steering
from headrace.server.work.asking import Asked, Called
from headrace.server.work.rows import Page, Wanted
from headrace.server.work.steering import Queue, StepStatus
from headrace.store.history import Status

router = new_router("always on")

_LONGEST_START = 60


class StepState(BaseModel):
    status: StepStatus
    warnings: list[Line] = Field(description="Its last few, with any errors, in the last run.")


class State(BaseModel):
    is_running: bool
    run: Report | None = Field(description="The flow's last, with its counts.")
    steps: dict[str, StepState]
    queues: list[Queue]


class Command(Called):
    """The parameters are for a flow that is not running yet."""

    verb: Literal["start", "stop", "enable", "disable", "once"]
    steps: list[str] = Field(default=[], description="Unless named, the whole flow.")


class QueueCommand(Body):
    verb: Literal["retry", "empty", "move"]
    queue: str
    target: str | None = Field(default=None, description="The hop to move its rows to.")


class Changed(BaseModel):
    rows: int


class QueuePart(Wanted):
    queue: str


@router.get("/api/always-on/{flow:path}", **needs("viewer"))
def read_state(flow: str, site: TheSite, asker: Asker) -> State:
    path = site.files.runnable(flow)
    with site.history() as history:
        run = next(iter(history.search(1, None, flow, None, None)), None)
        warnings = recent_warnings(history.folder(run.run_id).log, run, asker.may_read_data) if run else {}
    statuses, queues = (
        site.workers.ask(site.fence, steering.statuses, path),
        site.workers.ask(site.fence, steering.waiting, path),
    )
    for queue in queues if not asker.may_read_data else ():
        queue.reason = queue.reason and WITHHELD
    return State(
        is_running=site.keeper.is_running(flow),
        run=run and Report.of(run, asker),
        steps={
            name: StepState.model_validate({"status": each, "warnings": warnings.get(name, [])})
            for name, each in statuses.items()
        },
        queues=queues,
    )


@router.post("/api/always-on/{flow:path}", **needs("operator"))
def steer_flow(flow: str, command: Command, request: Request, site: TheSite, asker: Asker) -> State:
    """`start` and `once` start the flow's process if need be. `stop` and `disable` of the whole flow end it."""
    about(request, " ".join([command.verb, flow, *command.steps, *command.parameter_sets]))
    path = site.files.runnable(flow)
    with site.keeper.locks[flow]:
        if command.verb in ("stop", "disable") and not command.steps:
            site.keeper.stop(flow, asker.name)
        is_running = site.keeper.is_running(flow)
        if (command.verb == "start" or command.verb == "once") and not is_running:
            _start(flow, command, command.verb, site, asker)
        elif command.parameters or command.parameter_sets:
            raise DeniedError(409, "parameters can be given only to start a flow that is not running")
        elif is_running or command.verb != "stop":
            site.workers.ask(site.fence, steering.change_steps, path, command.verb, command.steps)
    return read_state(flow, site, asker)


@router.get("/api/queues/{flow:path}", **needs("viewer", "read_data", response_model=Page))
def read_queue(flow: str, wanted: Annotated[QueuePart, Query()], site: TheSite) -> Response:
    """The rows that wait, oldest first."""
    part = Wanted(offset=wanted.offset, limit=wanted.limit)
    page = site.workers.ask(site.fence, steering.waiting_rows, site.files.runnable(flow), wanted.queue, part)
    return Response(page, media_type="application/json")


@router.post("/api/queues/{flow:path}", **needs("operator"))
def change_queue(flow: str, command: QueueCommand, request: Request, site: TheSite, asker: Asker) -> Changed:
    """An operator may try rows again. Dropping them, or leading them past a step, is for a dev."""
    about(request, " ".join(filter(None, (command.verb, flow, command.queue, command.target))))
    if command.verb != "retry" and not asker.is_at_least("dev"):
        raise DeniedError(403, f"`{command.verb}` needs the role dev")
    path = site.files.runnable(flow)
    count = site.workers.ask(site.fence, steering.change_queue, path, command.verb, command.queue, command.target)
    about(request, f"{request.state.subject}: {count} rows")
    return Changed(rows=count)


def _start(flow: str, command: Command, verb: Literal["start", "once"], site: Site, asker: Person) -> None:
    """It returns once the process has its queues."""
    words = list(words_of(command.call()))
    asked = Asked(flow=flow, parameters=command.parameters, parameter_sets=command.parameter_sets)
    once = site.workers.ask(site.fence_of(asker), steering.prepare_start, asked, verb, command.steps)
    run_id = site.keeper.start(flow, asker.limits, words, once, until_idle=verb == "once" and not command.steps)
    deadline = time.monotonic() + _LONGEST_START
    with site.history() as history:
        while not (history.flow_text(run_id) or site.children.has_ended(run_id)) and time.monotonic() < deadline:
            time.sleep(0.02)
        run, has_begun = history.run(run_id), bool(history.flow_text(run_id))
    if run is not None and run.status == Status.ERROR and not has_begun:
        raise HeadraceError(f"run {run_id} could not start: {error_of(run, asker.may_read_data)}")
