"""Routes that help to edit a draft: a flow that need not have been saved. None of them changes anything."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from fastapi import Request, Response
from pydantic import Field

from headrace.server.models import MAX_FLOW_BODY, RequestBody
from headrace.server.routes.flows import shown_to
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.site import ServerState
from headrace.server.work import checking, completing, detecting, documents, services
from headrace.server.work.checking import CheckResponse, Column
from headrace.server.work.completing import Completion, CompletionRequest
from headrace.server.work.detecting import DetectRequest, DetectResponse, Sheet, SheetsRequest
from headrace.server.work.documents import Document, Edit, Paste
from headrace.server.work.flow_requests import FlowRequest
from headrace.server.work.preview import Preview, PreviewRequest, preview
from headrace.server.work.services import ColumnsRequest, ServiceRequest, ServiceTestResponse, Table, TablesRequest
from headrace.server.work.trees import MappingTree

router = new_router("drafts")

AnyRequest = TypeVar("AnyRequest", bound=FlowRequest)

_DRAFT_OPTIONS = needs("dev", is_audited=False, max_body_size=MAX_FLOW_BODY)
_DATA_OPTIONS = needs("dev", "read_data", is_audited=False, max_body_size=MAX_FLOW_BODY)


class EditDraftRequest(RequestBody):
    """A flow's text, and edits to apply to it."""

    flow: str = Field(description="The flow's file name, which says whether it is YAML or JSON.")
    text: str
    edits: list[Edit] = Field(default=[])


class WriteDraftRequest(RequestBody):
    """A flow's text, and the whole document that it is to be rewritten as."""

    flow: str = Field(description="The flow's file name, which says whether it is YAML or JSON.")
    text: str
    tree: MappingTree = Field(description="The whole document that the text is to become.")
    paste: Paste | None = Field(default=None, description="What is new in the tree, and is to keep its comments.")


@router.post("/api/drafts/edit", **_DRAFT_OPTIONS)
def edit_draft(body: EditDraftRequest, site: TheSite, caller: Caller) -> Document:
    """Applies edits to a text, and leaves its other lines as they were."""
    path = site.files.path_of(body.flow)
    return shown_to(caller, site.workers.run(site.policy, documents.edited, body.text, path, body.edits), path, site)


@router.post("/api/drafts/write", **_DRAFT_OPTIONS)
def write_draft(body: WriteDraftRequest, site: TheSite) -> str:
    """Rewrites a text to match a tree, changing only the lines that must change."""
    path = site.files.path_of(body.flow)
    return site.workers.run(site.policy, documents.with_tree, body.text, path, body.tree, body.paste)


@router.post("/api/drafts/check", **_DRAFT_OPTIONS)
def check_draft(body: FlowRequest, site: TheSite, caller: Caller) -> CheckResponse:
    """Finds a draft's faults and the fields at each gate. With `read_data`, readers look at the top of their files."""
    return site.workers.run(site.policy_of(caller), checking.check, _drop_saved(body, site), caller.may_read_data)


@router.post("/api/drafts/complete", **_DRAFT_OPTIONS)
def complete_formula(body: CompletionRequest, site: TheSite, caller: Caller) -> Completion:
    return site.workers.run(
        site.policy_of(caller), completing.completion, _drop_saved(body, site), caller.may_read_data
    )


@router.post("/api/drafts/detect", **_DATA_OPTIONS)
def detect_fields(body: DetectRequest, site: TheSite, caller: Caller) -> DetectResponse:
    """Infers a reader's settings and fields from its file. The flow need not have been saved."""
    return site.workers.run(site.policy_of(caller), detecting.detection, _drop_saved(_or_empty(body, site), site))


@router.post("/api/drafts/sheets", **_DATA_OPTIONS)
def list_sheets(body: SheetsRequest, site: TheSite, caller: Caller) -> list[Sheet]:
    """Lists the sheets of a reader's workbook. The flow need not have been saved."""
    return site.workers.run(site.policy_of(caller), detecting.sheets, _drop_saved(_or_empty(body, site), site))


@router.post("/api/drafts/preview", **needs("dev", "read_data", response_model=Preview, max_body_size=MAX_FLOW_BODY))
def preview_rows(body: PreviewRequest, request: Request, site: TheSite, caller: Caller) -> Response:
    """The first rows at a gate. Only the steps that lead to it run, and none writes, sends or starts anything."""
    audit_as(request, f"{body.flow} {body.gate}")
    draft = _drop_saved(body, site)
    with TemporaryDirectory(dir=site.scratch) as scratch:
        page = site.one_off.run(site.policy_of(caller), preview, draft, caller.may_run_code, Path(scratch))
    return Response(page, media_type="application/json")


@router.post("/api/drafts/test-service", **needs("dev", max_body_size=MAX_FLOW_BODY))
def test_service(body: ServiceRequest, request: Request, site: TheSite, caller: Caller) -> ServiceTestResponse:
    """Tests a service by connecting to it and signing in."""
    audit_as(request, body.service)
    return site.one_off.run(
        site.policy_of(caller), services.test_connection, _drop_saved(_with_default_flow(body), site)
    )


@router.post("/api/drafts/tables", **_DRAFT_OPTIONS)
def list_tables(body: TablesRequest, site: TheSite, caller: Caller) -> list[Table]:
    return site.one_off.run(site.policy_of(caller), services.tables, _drop_saved(_with_default_flow(body), site))


@router.post("/api/drafts/columns", **_DATA_OPTIONS)
def list_columns(body: ColumnsRequest, site: TheSite, caller: Caller) -> list[Column]:
    """Lists the columns of a table, each with the type that it is read as."""
    return site.one_off.run(site.policy_of(caller), services.columns, _drop_saved(_with_default_flow(body), site))


def _or_empty(body: AnyRequest, site: ServerState) -> AnyRequest:
    """Gives an empty text to a flow that has neither a text nor a file."""
    is_new = body.text is None and not site.files.path_of(body.flow).exists()
    return body.model_copy(update={"text": documents.empty_flow(Path(body.flow))}) if is_new else body


def _with_default_flow(body: AnyRequest) -> AnyRequest:
    is_of_a_flow = "flow" in body.model_fields_set or body.text is not None
    return body if is_of_a_flow else body.model_copy(update={"text": documents.EMPTY_FLOW})


def _drop_saved(body: AnyRequest, site: ServerState) -> AnyRequest:
    """Drops each text that equals the saved file, so that it counts as its saver's and not as the caller's."""

    def is_saved(name: str, text: str | None) -> bool:
        path = site.files.existing(name) if text is None else site.files.path_of(name)
        return text is None or getattr(site.files.read(path), "text", None) == text

    subflows = {name: text for name, text in body.subflows.items() if not is_saved(name, text)}
    unsaved = None if is_saved(body.flow, body.text) else body.text
    return body.model_copy(update={"text": unsaved, "subflows": subflows})
