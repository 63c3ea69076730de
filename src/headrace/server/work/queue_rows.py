"""Reads, exports and changes the rows that wait in a flow's queues, whether or not the flow is running."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, Field

from headrace.api.queues import AlwaysOnFlow, QueuedRows
from headrace.data.errors import HeadraceError
from headrace.data.frames import columns, frame_of
from headrace.runners.always_on.failed_rows import RowChoice, can_retry
from headrace.server.models import ApiError
from headrace.server.work import exports
from headrace.server.work.control import open_flow, queues_at
from headrace.server.work.exports import ExportQuery, Suffix
from headrace.server.work.rows import Page, PageQuery, as_json
from headrace.state.queues import Queues
from headrace.storage.frame_file import append_frame

_LONGEST_WAIT_FOR_READER = 5
_MAX_EXPORTED_BYTES = 10**9


class RowDetails(BaseModel):
    """Where a waiting row came from, and what can be done with it."""

    id: str = Field(description="Error rows that were made from one input row share an id.")
    file: str | None
    line: int | None
    can_retry: bool
    can_correct: bool = Field(description="True for a record that its reader can read again from a corrected text.")
    is_corrected: bool = Field(description="True until the reader has taken the corrected text.")


class QueuePage(Page):
    """One page of the rows that wait in a queue."""

    details: list[RowDetails] = Field(description="For each row, at the same index.")


class QueueCommandResponse(BaseModel):
    """How many rows a command on a queue affected."""

    rows: int
    left: int = Field(description="Rows that cannot be retried, as their input is gone or was partly passed on.")


class CorrectionOutcome(BaseModel):
    """What the reader has made of a corrected record."""

    outcome: Literal["accepted", "rejected", "waiting"] = Field(description="It waits until the reader runs.")
    reason: str | None = Field(default=None, description="Why it was rejected.")


def page(path: Path, queue: str, query: PageQuery) -> bytes:
    flow = open_flow(path)
    names, details = flow.queues_named(queue), list[RowDetails]()

    def frames() -> Iterator[pl.DataFrame]:
        offset = query.offset
        for name in names:
            for each in flow.rows_with_details(name, offset):
                own = each.details.head(query.limit - len(details)).cast({"id": pl.String})
                details.extend(map(RowDetails.model_validate, own.iter_rows(named=True)))
                yield each.rows
            offset = max(0, offset - flow.count_rows([name]))

    return as_json(frames(), query.limit, query.as_text, QueuePage, total=flow.count_rows(names), details=details)


def export(path: Path, queue: str, ids: Sequence[int] | None, suffix: Suffix, scratch: Path) -> Path:
    """Writes a queue's rows, or those with some ids, to a file. Each row's source file and line come first."""
    flow, rows = open_flow(path), scratch / "queue.rows"
    for each in chain.from_iterable(flow.rows_with_details(name, ids=ids) for name in flow.queues_named(queue)):
        append_frame(rows, _with_source(each))
        if rows.stat().st_size > _MAX_EXPORTED_BYTES:
            raise HeadraceError("these rows take over 1 GB\nSelect some of them, or move them to a step that writes.")
    if not rows.exists():
        raise ApiError(404, f"no such rows wait at {queue}")
    return exports.export(rows, ExportQuery(format=suffix), scratch)


def change(
    path: Path, verb: Literal["retry", "empty", "move"], queue: str, target: str | None, choice: RowChoice
) -> QueueCommandResponse:
    name = _sole_queue(flow := open_flow(path), queue)
    if (verb == "move") != bool(target):
        raise HeadraceError("`move` needs a `target`, and no other verb takes one")
    left = _count_unretriable(flow, path, name, choice) if verb == "retry" else 0
    return QueueCommandResponse(rows=flow.change_queues(verb, [name], target or "", choice), left=left)


def correct(path: Path, queue: str, row_id: int, text: str) -> CorrectionOutcome:
    """Gives a rejected record a new text, and waits a moment for the reader's verdict if the reader is running."""
    name = _sole_queue(flow := open_flow(path), queue)
    flow.correct(name, row_id, text)
    is_read_soon = flow.is_running and flow.statuses().get(name.rpartition(".")[0]) == "running"
    deadline = time.monotonic() + (_LONGEST_WAIT_FOR_READER if is_read_soon else 0)

    def look() -> list[QueuedRows]:
        return list(flow.rows_with_details(name, ids=[row_id]))

    # A look misses a rejected record if the reader puts it back at that very moment.
    while found := look() or look():
        if not found[0].details["is_corrected"][0]:
            return CorrectionOutcome(outcome="rejected", reason=columns(found[0].rows)["error_message"][0])
        if time.monotonic() > deadline:
            return CorrectionOutcome(outcome="waiting")
        time.sleep(0.05)
    return CorrectionOutcome(outcome="accepted")


def _sole_queue(flow: AlwaysOnFlow, queue: str) -> str:
    if len(names := flow.queues_named(queue)) > 1:
        raise HeadraceError(f"step {queue} has several queues\nChoose from: {', '.join(names)}.")
    return names[0]


def _count_unretriable(flow: AlwaysOnFlow, path: Path, queue: str, choice: RowChoice) -> int:
    if choice.ids is not None:
        return sum(int((~each.details["can_retry"]).sum()) for each in flow.rows_with_details(queue, ids=choice.ids))
    with closing(Queues(queues_at(path))) as queues:
        items = (item for item in queues.queues[queue].items.values() if not can_retry(queues, item))
        return sum(item.rows for item in items if choice.up_to is None or item.id <= choice.up_to)


def _with_source(queued: QueuedRows) -> pl.DataFrame:
    fields, source = columns(queued.rows), {}
    for name in ("file", "line"):
        free = f"source_{name}"
        while free in fields:
            free += "_"
        source[free] = queued.details[name]
    return frame_of(source | fields, queued.rows.height)
