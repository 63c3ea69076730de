"""Help with a flow that need not have been saved. None of this changes anything."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from fastapi import Request, Response
from pydantic import Field

from headrace.server.answers import MOST_FOR_TEXTS, Body
from headrace.server.routes.flows import shown_to
from headrace.server.routes.guard import Asker, TheSite, about, needs, new_router
from headrace.server.site import Site
from headrace.server.work import checking, completing, detecting, documents, services
from headrace.server.work.asking import Asked
from headrace.server.work.checking import Checked
from headrace.server.work.completing import Completion, Typed
from headrace.server.work.detecting import Detected, Sought
from headrace.server.work.documents import Edit, Shown
from headrace.server.work.preview import Glimpsed, Preview, preview
from headrace.server.work.services import Outcome, Table, TablesAsked, Tried
from headrace.server.work.trees import MappingTree

router = new_router("drafts")

AnyAsked = TypeVar("AnyAsked", bound=Asked)

_HELP = needs("dev", is_audited=False, max_body_size=MOST_FOR_TEXTS)


class Edited(Body):
    flow: str = Field(description="Its name says whether it is YAML or JSON.")
    text: str
    edits: list[Edit] = Field(default=[])


class Redrawn(Body):
    flow: str = Field(description="Its name says whether it is YAML or JSON.")
    text: str
    tree: MappingTree = Field(description="All that it is to say.")


@router.post("/api/drafts/edit", **_HELP)
def edit_draft(asked: Edited, site: TheSite, asker: Asker) -> Shown:
    """The text with these changes, and its other lines as they were."""
    path = site.files.place(asked.flow)
    return shown_to(asker, site.workers.ask(site.fence, documents.edited, asked.text, path, asked.edits), path, site)


@router.post("/api/drafts/write", **_HELP)
def write_draft(asked: Redrawn, site: TheSite) -> str:
    """The text with only those lines changed that must be."""
    return site.workers.ask(site.fence, documents.redrawn, asked.text, site.files.place(asked.flow), asked.tree)


@router.post("/api/drafts/check", **_HELP)
def check_draft(asked: Asked, site: TheSite, asker: Asker) -> Checked:
    """All its faults, and the fields at each gate. With `read_data`, readers look at the top of their files."""
    return site.workers.ask(site.fence_of(asker), checking.check, _settled(asked, site), asker.may_read_data)


@router.post("/api/drafts/complete", **_HELP)
def complete_formula(asked: Typed, site: TheSite, asker: Asker) -> Completion:
    return site.workers.ask(site.fence_of(asker), completing.completion, _settled(asked, site), asker.may_read_data)


@router.post("/api/drafts/detect", **needs("dev", "read_data", is_audited=False, max_body_size=MOST_FOR_TEXTS))
def detect_fields(asked: Sought, site: TheSite, asker: Asker) -> Detected:
    """The flow need not have been saved."""
    if asked.text is None and not site.files.place(asked.flow).exists():
        asked = asked.model_copy(update={"text": documents.empty_flow(Path(asked.flow))})
    return site.workers.ask(site.fence_of(asker), detecting.detection, _settled(asked, site))


@router.post("/api/drafts/preview", **needs("dev", "read_data", response_model=Preview, max_body_size=MOST_FOR_TEXTS))
def preview_rows(asked: Glimpsed, request: Request, site: TheSite, asker: Asker) -> Response:
    """The first rows at a gate. Only the steps that lead to it run, and none writes, sends or starts anything."""
    about(request, f"{asked.flow} {asked.gate}")
    with TemporaryDirectory(dir=site.scratch) as scratch:
        page = site.trials.ask(site.fence_of(asker), preview, _settled(asked, site), asker.may_run_code, Path(scratch))
    return Response(page, media_type="application/json")


@router.post("/api/drafts/test-service", **needs("dev", max_body_size=MOST_FOR_TEXTS))
def test_service(asked: Tried, request: Request, site: TheSite, asker: Asker) -> Outcome:
    """Connects and signs in."""
    about(request, asked.service)
    return site.trials.ask(site.fence_of(asker), services.try_out, _settled(_of_project(asked), site))


@router.post("/api/drafts/tables", **_HELP)
def list_tables(asked: TablesAsked, site: TheSite, asker: Asker) -> list[Table]:
    return site.trials.ask(site.fence_of(asker), services.tables, _settled(_of_project(asked), site))


def _of_project(asked: AnyAsked) -> AnyAsked:
    is_of_a_flow = "flow" in asked.model_fields_set or asked.text is not None
    return asked if is_of_a_flow else asked.model_copy(update={"text": documents.EMPTY_FLOW})


def _settled(asked: AnyAsked, site: Site) -> AnyAsked:
    """A text that is the saved one is by whoever saved that, and not by the asker."""

    def is_saved(name: str, text: str | None) -> bool:
        path = site.files.existing(name) if text is None else site.files.place(name)
        return text is None or getattr(site.files.read(path), "text", None) == text

    subflows = {name: text for name, text in asked.subflows.items() if not is_saved(name, text)}
    return asked.model_copy(
        update={"text": None if is_saved(asked.flow, asked.text) else asked.text, "subflows": subflows}
    )
