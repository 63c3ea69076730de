"""Flows as files."""

from datetime import UTC, datetime
from pathlib import Path

from fastapi import Request
from pydantic import BaseModel, Field, JsonValue

from headrace.data.errors import HeadraceError
from headrace.flow.documents import is_json
from headrace.flow.fence import FLOW_NAME
from headrace.server.access.roles import Person
from headrace.server.answers import MOST_FOR_TEXTS, Body, DeniedError
from headrace.server.project.files import Saved
from headrace.server.routes.guard import Asker, TheSite, about, needs, new_router
from headrace.server.site import Site
from headrace.server.work import bundles, documents, steering
from headrace.server.work.bundles import Bundle
from headrace.server.work.documents import Edit

router = new_router("flows")


class Listed(BaseModel):
    flow: str
    name: str
    description: str
    is_always_on: bool = Field(description="Whether it has a step that is always awake, or one with a schedule.")
    schedule: dict[str, JsonValue] | None = Field(description="With durations in seconds.")
    next_run: datetime | None
    fault: str | None = Field(description="Why it, or its schedule, cannot be read.")


class Shown(BaseModel):
    text: str = Field(description="Those who may not edit see a `{secret: NAME}` for any password that it holds.")
    document: JsonValue = Field(description="The same as JSON, or None if it cannot be read.")


class Flow(Shown):
    flow: str
    version: str
    confined_by: str | None = Field(description="Who last saved it, if they lack `run_code`.")


class Change(Body):
    version: str | None = Field(description="Of what this replaces. None for a new flow.")
    text: str | None = Field(default=None, description="Unless set, what is saved, or else a flow with no steps.")
    edits: list[Edit] = Field(default=[], description="Made to the text, whose other lines stay as they are.")


class Upload(Body):
    bundle: Bundle
    folder: str = Field(default="", description="Where its files go, from the project's folder.")
    replace: bool = Field(default=False, description="Whether they may replace files that differ.")


class Uploaded(BaseModel):
    flow: str
    written: list[str]
    disabled: dict[str, list[str]] = Field(description="The sources of each flow that was written.")
    missing_secrets: list[str]


@router.get("/api/flows", **needs("viewer"))
def list_flows(site: TheSite, asker: Asker) -> list[Listed]:
    flows, dues = site.catalog.flows(), site.scheduler.dues()
    return [
        Listed(
            flow=name,
            next_run=datetime.fromtimestamp(dues[name], UTC) if name in dues else None,
            **glance._replace(
                fault=glance.fault and (glance.fault if asker.is_at_least("dev") else "it has a fault")
            )._asdict(),
        )
        for name, glance in flows.items()
    ]


@router.get("/api/flows/{flow:path}", **needs("viewer"))
def read_flow(flow: str, site: TheSite, asker: Asker) -> Flow:
    if (saved := site.files.read(path := site.files.place(flow))) is None:
        raise DeniedError(404, f"there is no flow {flow}")
    about_it = shown_to(asker, saved.text, path, site).model_dump()
    return Flow(flow=flow, version=saved.version, confined_by=site.files.confined_by(path), **about_it)


@router.put("/api/flows/{flow:path}", **needs("dev", max_body_size=MOST_FOR_TEXTS))
def save_flow(flow: str, change: Change, site: TheSite, asker: Asker) -> Flow:
    """It may have faults. It is refused with 409 if it has changed since that version, also on disk."""
    path, fence = site.files.place(flow), site.fence_of(asker)
    saved = _current(path, change.version, site)
    empty = '{"headrace": 1, "steps": {}}\n' if is_json(path) else documents.EMPTY_FLOW
    text = change.text if change.text is not None else saved.text if saved else empty
    text = site.workers.ask(fence, documents.edited, text, path, change.edits)
    site.workers.ask(fence, documents.check_savable, text, path, asker.may_run_code)
    with site.changing:
        _current(path, change.version, site)
        version = site.files.write(path, text, asker)
    site.catalog.outdate()
    about_it = shown_to(asker, text, path, site).model_dump()
    return Flow(flow=flow, version=version, confined_by=site.files.confined_by(path), **about_it)


@router.delete("/api/flows/{flow:path}", **needs("dev", status_code=204))
def delete_flow(flow: str, version: str, site: TheSite) -> None:
    """Not while it is kept running, or has rows waiting."""
    path = site.files.existing(flow)
    if site.keeper.is_running(flow) or site.keeper.is_kept(flow):
        raise DeniedError(409, f"{flow} is running\nStop it first.")
    for queue in (each for each in site.workers.ask(site.fence, steering.waiting, path) if each.rows):
        raise DeniedError(409, f"{flow} has rows waiting at {queue.queue}\nLet them through, or empty that queue.")
    with site.changing:
        _current(path, version, site)
        site.files.delete(path)
    site.catalog.outdate()


@router.get("/api/bundles/{flow:path}", **needs("dev"))
def download_flow(flow: str, site: TheSite, asker: Asker) -> Bundle:
    """With its subflows, jobs, scripts and SQL. A password that a setting holds becomes a `{secret: NAME}`."""
    return site.workers.ask(site.fence_of(asker), bundles.bundle_of, site.files.existing(flow))


@router.post("/api/bundles", **needs("dev", status_code=201, max_body_size=2 * MOST_FOR_TEXTS))
def upload_flow(upload: Upload, request: Request, site: TheSite, asker: Asker) -> Uploaded:
    """The sources of its flows are disabled until they are enabled, so it neither runs nor is scheduled."""
    prefix, bundle, fence = f"{upload.folder.strip('/')}/".lstrip("/"), upload.bundle, site.fence_of(asker)
    about(request, prefix + bundle.flow)
    if bundle.flow not in bundle.files:
        raise HeadraceError("the bundle's `flow` is not among its `files`")
    paths = {prefix + name: site.files.place(prefix + name, may_be_code=True) for name in bundle.files}
    texts = {prefix + name: text.replace("\r\n", "\n") for name, text in bundle.files.items()}
    flows = [name for name, path in paths.items() if FLOW_NAME.fullmatch(path.name)]
    for name in flows:
        site.workers.ask(fence, documents.check_savable, texts[name], paths[name], asker.may_run_code)
    for name in paths.keys() - flows if not asker.may_run_code else ():
        if not name.lower().endswith(".sql"):
            raise DeniedError(403, f"{name} is code, so uploading it needs the grant `run_code`")
    with site.changing:
        old = {name: site.files.read(path) for name, path in paths.items()}
        new = [name for name, saved in old.items() if saved is None or saved.text != texts[name]]
        if not upload.replace and (clashes := [name for name in new if old[name]]):
            raise DeniedError(
                409, f"these are there already, and differ: {', '.join(clashes)}\nSet `folder` or `replace`."
            )
        about(request, " ".join(new))
        for name in new:
            site.files.write(paths[name], texts[name], asker)
        disabled = {
            name: site.workers.ask(fence, steering.disable_sources, paths[name]) for name in new if name in flows
        }
    site.catalog.outdate()
    missing = [name for name in bundle.secrets if not site.vault.has(name)]
    return Uploaded(flow=prefix + bundle.flow, written=new, disabled=disabled, missing_secrets=missing)


def shown_to(asker: Person, text: str, path: Path, site: Site) -> Shown:
    text, document = site.workers.ask(site.fence, documents.shown_as, text, path, asker.is_at_least("dev"))
    return Shown(text=text, document=document)


def _current(path: Path, version: str | None, site: Site) -> Saved | None:
    saved = site.files.read(path)
    if version != (saved and saved.version):
        what = (
            "is there already" if version is None else "has changed since that version" if saved else "has been deleted"
        )
        raise DeniedError(409, f"{path.name} {what}\nRead it again, and make your change to that.")
    return saved
