"""Routes for the rows that wait in an always-on flow's queues."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field

from headrace.runners.always_on.failed_rows import RowChoice
from headrace.server.models import MAX_ID, ApiError, RequestBody
from headrace.server.routes.always_on import flow_path
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.routes.rows import Scratch
from headrace.server.work import queue_rows
from headrace.server.work.exports import Suffix
from headrace.server.work.queue_rows import CorrectionOutcome, QueueCommandResponse, QueuePage
from headrace.server.work.rows import PageQuery

router = new_router("queues")

RowId = Annotated[str, Field(pattern=r"^[0-9]{1,18}$", description="From the `details` of a page of the queue.")]


class QueuePageQuery(PageQuery):
    """The query for one page of a queue's rows."""

    queue: str


class ChosenRows(RequestBody):
    """A queue, and which of its rows are meant."""

    queue: str
    rows: list[RowId] | None = Field(default=None, max_length=10_000, description="By default, all.")

    @property
    def ids(self) -> list[int] | None:
        return None if self.rows is None else list(map(int, self.rows))


class QueueCommand(ChosenRows):
    """A command to retry, drop or move rows of a queue."""

    verb: Literal["retry", "empty", "move"]
    target: str | None = Field(default=None, description="The hop to move its rows to.")
    up_to: int | None = Field(
        default=None, ge=0, le=MAX_ID, description="The queue's `newest` when it was looked at. Later rows stay."
    )
    most: int | None = Field(default=None, ge=0, le=MAX_ID, description="It is refused if it would affect more rows.")


class QueueDownload(ChosenRows):
    """A request for rows of a queue as a file."""

    format: Suffix = "xlsx"


class Correction(RequestBody):
    """A new text for a record that a reader has rejected."""

    queue: str
    row: RowId
    text: str


@router.get("/api/queues/{flow:path}", **needs("viewer", "read_data", response_model=QueuePage))
def read_queue(flow: str, query: Annotated[QueuePageQuery, Query()], site: TheSite) -> Response:
    """The rows that wait, oldest first."""
    part = PageQuery(**query.model_dump(exclude={"queue"}))
    page = site.workers.run(site.policy, queue_rows.page, flow_path(flow, site), query.queue, part)
    return Response(page, media_type="application/json")


@router.post("/api/queues/{flow:path}", **needs("operator"))
def change_queue(
    flow: str, command: QueueCommand, request: Request, site: TheSite, caller: Caller
) -> QueueCommandResponse:
    """Retries, drops or moves a queue's rows. An operator may retry; the other verbs need the role dev."""
    audit_as(request, " ".join(filter(None, (command.verb, flow, command.queue, command.target))))
    if command.verb != "retry" and not caller.is_at_least("dev"):
        raise ApiError(403, f"`{command.verb}` needs the role dev")
    choice = RowChoice(command.ids, command.up_to, command.most)
    arguments = flow_path(flow, site), command.verb, command.queue, command.target, choice
    changed = site.workers.run(site.policy, queue_rows.change, *arguments)
    audit_as(request, f"{request.state.subject}: {changed.rows} rows")
    return changed


@router.post("/api/queue-files/{flow:path}", **needs("viewer", "read_data", response_class=FileResponse))
def download_queue(flow: str, wanted: QueueDownload, request: Request, site: TheSite, scratch: Scratch) -> FileResponse:
    """A queue's rows as one file, each with its `source_file` and `source_line`. The rows stay in the queue."""
    audit_as(request, f"{flow} {wanted.queue}")
    arguments = flow_path(flow, site), wanted.queue, wanted.ids, wanted.format, scratch
    file = site.one_off.run(site.policy, queue_rows.export, *arguments)
    return FileResponse(file, filename=file.name)


@router.post("/api/corrections/{flow:path}", **needs("dev", "read_data"))
def correct_record(flow: str, correction: Correction, request: Request, site: TheSite) -> CorrectionOutcome:
    """Has a reader read a record that it rejected again, from a corrected text. The record's file is not changed."""
    audit_as(request, f"{flow} {correction.queue} row {correction.row}")
    arguments = flow_path(flow, site), correction.queue, int(correction.row), correction.text
    return site.workers.run(site.policy, queue_rows.correct, *arguments)
