"""Routes to rename or move a flow, and to save a flow whose steps have been renamed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Request
from pydantic import BaseModel, Field

from headrace.api.renaming import apply_renames
from headrace.data.errors import HeadraceError
from headrace.sdk.step import STEP_NAME
from headrace.server.access.roles import Principal
from headrace.server.models import MAX_FLOW_BODY, ApiError, RequestBody
from headrace.server.project.flow_records import moving_records
from headrace.server.routes.flows import Flow, read_flow
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.site import ServerState
from headrace.server.work import documents
from headrace.server.work.refactoring.changes import Changes, RenameEffects
from headrace.server.work.refactoring.flow_rename import flow_changes
from headrace.server.work.refactoring.step_rename import step_changes

router = new_router("renames")

_MAX_TEXTS = 200
_MAX_NAME_BYTES = 255

StepName = Annotated[str, Field(max_length=2000, pattern=rf"^{STEP_NAME.pattern}(?:/{STEP_NAME.pattern})*$")]


class _RenameRequest(RequestBody):
    flow: str
    version: str | None = Field(description="The version of its file. None for a new flow.")
    drafts: dict[str, str] = Field(
        default={}, max_length=_MAX_TEXTS, description="Unsaved texts of flows, by file, to rewrite but not to save."
    )


class FlowRenameRequest(_RenameRequest):
    """A request to rename a flow's file, or to move it to another folder."""

    to: str = Field(description="Its new file, from the project's folder.")


class StepRenameRequest(_RenameRequest):
    """A request to save a flow in which steps have new names, or have moved into new subflows."""

    text: str
    steps: dict[StepName, StepName] = Field(
        default={}, max_length=2000, description="Each new name by the saved one.", examples=[{"a": "clean/a"}]
    )
    subflows: dict[str, str] = Field(
        default={}, max_length=_MAX_TEXTS, description="New flows to create with it: each text by its file."
    )


class RewrittenDraft(BaseModel):
    """An unsaved text after a rename, with the file that it is now a draft of."""

    text: str
    replaced_version: str | None = Field(description="The version that its file had before the rename.")
    saved: Flow | None


class RenameResponse(RenameEffects):
    """The result of a rename."""

    saved: list[Flow] = Field(description="The flow as it is now, followed by its new subflows.")
    drafts: dict[str, RewrittenDraft] = Field(description="By the names in the request.")


@router.post("/api/drafts/rename", **needs("dev", is_audited=False, max_body_size=MAX_FLOW_BODY))
def preview_rename(body: FlowRenameRequest | StepRenameRequest, site: TheSite, caller: Caller) -> RenameEffects:
    """Says what a rename would change in the project's files, or why it would be refused."""
    return _checked_changes(body, site, caller).effects


@router.post("/api/renames", **needs("dev", max_body_size=MAX_FLOW_BODY))
def rename(
    body: FlowRenameRequest | StepRenameRequest, request: Request, site: TheSite, caller: Caller
) -> RenameResponse:
    """Renames a flow or its steps, with their saved progress, queues and tests, and rewrites the flows that use them.

    Either all of that changes or nothing does. It is refused with 409 while one of those flows is running.
    """
    new = body.to if isinstance(body, FlowRenameRequest) else body.flow
    audit_as(request, " ".join(dict.fromkeys([body.flow, new])))
    with site.write_lock:
        changes = _checked_changes(body, site, caller)
        audit_as(request, " ".join(dict.fromkeys([body.flow, new, *(_name(path, site) for path in changes.contents)])))
        versions = {name: site.files.version(site.files.path_of(name)) for name in changes.drafts}
        _apply(body, changes, site, caller)
        saved = [read_flow(name, site, caller) for name in (new, *getattr(body, "subflows", ()))]
        drafts = {
            name: RewrittenDraft(
                text=text,
                replaced_version=versions[name],
                saved=read_flow(new if name == body.flow else name, site, caller) if versions[name] else None,
            )
            for name, text in changes.drafts.items()
        }
    return RenameResponse(**dict(changes.effects), saved=saved, drafts=drafts)


def _checked_changes(body: FlowRenameRequest | StepRenameRequest, site: ServerState, caller: Principal) -> Changes:
    drafts = {site.files.path_of(name): text for name, text in body.drafts.items()}
    if isinstance(body, FlowRenameRequest):
        changes = _flow_changes(body, drafts, site, caller)
    else:
        changes = _step_changes(body, drafts, site, caller)
    for each in changes.renames:
        site.supervisor.refuse_running(_name(each.old, site))
    for path in changes.contents:
        _require_writable(path, site)
    return changes


def _require_writable(path: Path, site: ServerState) -> None:
    """Refuses a file that the disk would refuse, which would leave the rename half done."""
    if any(len(part.encode()) > _MAX_NAME_BYTES for part in path.parts):
        raise HeadraceError(f"the name of a file or a folder may have {_MAX_NAME_BYTES} bytes at most")
    if not os.access(next(filter(Path.exists, path.parents)), os.W_OK | os.X_OK):
        raise HeadraceError(f"the server may not change the folder of {_name(path, site)}")


def _flow_changes(body: FlowRenameRequest, drafts: dict[Path, str], site: ServerState, caller: Principal) -> Changes:
    old, new = site.files.existing(body.flow), site.files.path_of(body.to)
    site.files.check_version(old, body.version)
    parameters = last[0].parameters if (last := site.states.last_call(body.flow)) else {}
    changes = site.workers.run(site.policy_of(caller), flow_changes, site.files.names(), old, new, drafts, parameters)
    if site.files.confined_by(new) and not site.files.confined_by(old):
        changes.why_trusted = f"{body.to} was the name of a confined flow, and {body.flow} is not confined"
    if changes.why_trusted and not caller.may_run_code:
        raise ApiError(403, f"this needs the grant `run_code`: {changes.why_trusted}")
    return changes


def _step_changes(body: StepRenameRequest, drafts: dict[Path, str], site: ServerState, caller: Principal) -> Changes:
    flow = site.files.path_of(body.flow)
    texts = {site.files.path_of(name): text for name, text in body.subflows.items()} | {flow: body.text}
    for path, text in texts.items():
        site.files.check_version(path, body.version if path == flow else None)
        if path.is_dir() or any(folder in texts or folder.is_file() for folder in path.parents):
            raise HeadraceError(f"{_name(path, site)} would be both a file and a folder")
        texts[path] = text.removeprefix("\ufeff")
        site.workers.run(site.policy, documents.check_savable, texts[path], path, caller.may_run_code)
    return site.workers.run(site.policy_of(caller), step_changes, site.files.names(), flow, texts, body.steps, drafts)


def _apply(body: FlowRenameRequest | StepRenameRequest, changes: Changes, site: ServerState, caller: Principal) -> None:
    """A file in which only names are replaced keeps its author, so it is neither more nor less trusted than before."""
    folder, moved = site.files.folder, [each for each in changes.effects.files if each.file != each.to]
    modes = {folder / each.to: (folder / each.file).stat().st_mode & 0o777 for each in moved}
    with ExitStack() as stack:
        for flow in sorted({_name(each.old, site) for each in changes.renames}):
            stack.enter_context(site.supervisor.locks[flow])
            site.supervisor.refuse_running(flow)
        stack.enter_context(_unscheduled(site))
        if isinstance(body, FlowRenameRequest):
            stack.enter_context(site.files.moving(folder / body.flow, folder / body.to))
            stack.enter_context(moving_records(site.db, body.flow, body.to))
        else:
            for name in (body.flow, *body.subflows):
                stack.enter_context(site.files.authored(folder / name, caller))
        apply_renames(site.project.state, folder, changes.renames, changes.contents, modes)


@contextmanager
def _unscheduled(site: ServerState) -> Iterator[None]:
    """Holds the scheduler back until the list of flows has the new names, or it would forget when a flow is due."""
    with site.scheduler.lock:
        yield
        site.catalog.invalidate()
        site.catalog.flows()


def _name(path: Path, site: ServerState) -> str:
    return path.relative_to(site.files.folder).as_posix()
