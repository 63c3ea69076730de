"""Routes to list, read, save and delete flow files."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from headrace.server.access.roles import Principal
from headrace.server.models import MAX_FLOW_BODY, ApiError, RequestBody
from headrace.server.project.files import SavedFile
from headrace.server.routes.guard import Caller, TheSite, needs, new_router
from headrace.server.site import ServerState
from headrace.server.work import control, documents
from headrace.server.work.documents import Document, Edit, FlowSummary
from headrace.state.run_summary import Status

router = new_router("flows")


class FlowEntry(BaseModel):
    """A flow's entry in the list of flows, with its schedule and its last run."""

    flow: str
    version: str | None
    name: str
    description: str
    is_always_on: bool = Field(description="Whether it has a streaming source, or a step with a schedule.")
    schedule: dict[str, JsonValue] | None = Field(description="Its schedule, with durations in seconds.")
    next_run: datetime | None
    is_disabled: bool
    last_run_id: int | None
    last_status: Status | None
    fault: str | None = Field(description="Why it, or its schedule, cannot be read.")


class Flow(Document):
    """A saved flow and its version."""

    flow: str
    version: str
    confined_by: str | None = Field(description="Who last saved it, if they lack `run_code`.")


class SaveFlowRequest(RequestBody):
    """A request to save a flow: a new text, edits, or both."""

    version: str | None = Field(description="The version that this replaces. None for a new flow.")
    text: str | None = Field(default=None, description="By default, the saved text, or else an empty flow.")
    edits: list[Edit] = Field(default=[], description="Edits to the text, whose other lines stay as they are.")


@router.get("/api/flows", **needs("viewer"))
def list_flows(site: TheSite, caller: Caller) -> list[FlowEntry]:
    flows, due_times, disabled = site.catalog.flows(), site.scheduler.due_times(), site.states.disabled()
    with site.history() as history:
        latest = history.latest()

    def listed(name: str, summary: FlowSummary) -> FlowEntry:
        fault = summary.fault and (summary.fault if caller.is_at_least("dev") else "it has a fault")
        due = datetime.fromtimestamp(due_times[name], UTC) if name in due_times and name not in disabled else None
        run_id, status = latest.get(name, (None, None))
        state = {"flow": name, "next_run": due, "is_disabled": name in disabled, "fault": fault}
        last_run = {"last_run_id": run_id, "last_status": status}
        return FlowEntry.model_validate(summary._asdict() | state | last_run)

    return [listed(name, summary) for name, summary in flows.items()]


@router.get("/api/flows/{flow:path}", **needs("viewer"))
def read_flow(flow: str, site: TheSite, caller: Caller) -> Flow:
    if (saved := site.files.read(path := site.files.path_of(flow))) is None:
        raise ApiError(404, f"there is no flow {flow}")
    return _flow(flow, path, saved, site, caller)


@router.put("/api/flows/{flow:path}", **needs("dev", max_body_size=MAX_FLOW_BODY))
def save_flow(flow: str, change: SaveFlowRequest, site: TheSite, caller: Caller) -> Flow:
    """Saves a flow. It may have faults, but must be YAML or JSON with `steps`. A stale `version` gives 409."""
    path, policy = site.files.path_of(flow), site.policy_of(caller)
    site.files.check_version(path, change.version)
    saved = site.files.read(path) if change.text is None else None
    text = change.text if change.text is not None else saved.text if saved else documents.empty_flow(path)
    text = site.workers.run(policy, documents.edited, text, path, change.edits)
    site.workers.run(policy, documents.check_savable, text, path, caller.may_run_code)
    with site.write_lock:
        site.files.check_version(path, change.version)
        version = site.files.write(path, text, caller)
    site.catalog.invalidate()
    return _flow(flow, path, SavedFile(text, version), site, caller)


@router.delete("/api/flows/{flow:path}", **needs("dev", status_code=204))
def delete_flow(flow: str, version: str, site: TheSite) -> None:
    """Deletes a flow, unless it is running as an always-on flow or has rows in its queues."""
    path = site.files.existing(flow)
    site.supervisor.refuse_running(flow)
    for queue in (each for each in site.workers.run(site.policy, control.waiting, path) if each.rows):
        raise ApiError(409, f"{flow} has rows waiting at {queue.queue}\nLet them through, or empty that queue.")
    with site.write_lock:
        site.files.check_version(path, version)
        path.unlink()
        site.states.forget(flow)
    site.catalog.invalidate()


def _flow(name: str, path: Path, saved: SavedFile, site: ServerState, caller: Principal) -> Flow:
    forms = dict(shown_to(caller, saved.text, path, site))
    return Flow(flow=name, version=saved.version, confined_by=site.files.confined_by(path), **forms)


def shown_to(caller: Principal, text: str, path: Path, site: ServerState) -> Document:
    return site.workers.run(site.policy, documents.shown_as, text, path, caller.is_at_least("dev"))
