"""Routes for the rows that a run has captured, and for profiles."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import JsonValue

from headrace.api.run import Run
from headrace.data.errors import HeadraceError
from headrace.server.models import ApiError
from headrace.server.routes.guard import TheSite, audit_as, needs, new_router
from headrace.server.routes.runs import TheRun
from headrace.server.site import ServerState
from headrace.server.work import exports
from headrace.server.work.exports import ExportQuery
from headrace.server.work.rows import CapturedPage, RowsQuery, captured_page
from headrace.state.run_summary import RunSummary
from headrace.storage.frame_file import count_rows

router = new_router("rows")

# The page has a policy of its own too. The sandbox gives it an origin other than this site's.
_FRAME_HEADERS = {"content-security-policy": "sandbox allow-scripts; frame-ancestors 'self'"}


def _scratch(site: TheSite) -> Iterator[Path]:
    with TemporaryDirectory(dir=site.scratch) as folder:
        yield Path(folder)


Scratch = Annotated[Path, Depends(_scratch)]


@router.get("/api/runs/{run_id}/rows/{gate:path}", **needs("viewer", "read_data", response_model=CapturedPage))
def read_rows(run: TheRun, gate: str, query: Annotated[RowsQuery, Query()], site: TheSite) -> Response:
    """A page of the rows that were captured at STEP[.GATE], with secrets masked."""
    name, path = _captured(run, gate, site)
    page = site.workers.run(site.policy, captured_page, path, query, run.gates[name])
    return Response(page, media_type="application/json")


@router.get("/api/runs/{run_id}/file/{gate:path}", **needs("viewer", "read_data", response_class=FileResponse))
def download_rows(
    run: TheRun, gate: str, query: Annotated[ExportQuery, Query()], site: TheSite, scratch: Scratch
) -> FileResponse:
    """All the rows that were captured at STEP[.GATE], as one file. If more left by that gate, its name says so."""
    name, path = _captured(run, gate, site)
    kept, passed = count_rows(path), run.gates[name]
    part = f"-{kept}-of-{passed}-rows" if kept < passed else ""
    file = site.one_off.run(site.policy, exports.export, path, query, scratch)
    return FileResponse(file, filename=f"{name.replace('/', '-')}{part}{file.suffix}")


@router.post("/api/runs/{run_id}/profile/{gate:path}", **needs("viewer", "read_data", status_code=204))
def profile_rows(run: TheRun, gate: str, request: Request, site: TheSite, scratch: Scratch) -> None:
    """Profiles the rows that were captured at STEP[.GATE]. `report` then shows the result."""
    name, path = _captured(run, gate, site)
    audit_as(request, f"{run.run_id} {name}")
    title = f"{name} of run {run.run_id}"
    site.one_off.run(site.policy, exports.profile, path, title, run.gates[name], _profile_of(path), scratch)


@router.get("/api/runs/{run_id}/profile", **needs("viewer", "read_data"))
def read_profile(run: TheRun, site: TheSite) -> dict[str, JsonValue]:
    """What the run's `profile` step found, as in its JSON report."""
    if not isinstance(found := site.folder_of(run).result(), dict):
        raise ApiError(404, f"run {run.run_id} has left no profile")
    return found


@router.get("/api/runs/{run_id}/report", **needs("viewer", "read_data", response_class=HTMLResponse))
def read_report(run: TheRun, site: TheSite, gate: str | None = None) -> HTMLResponse:
    """The run's profile as an HTML page. With a `gate`, the profile of that gate's rows."""
    path = _profile_of(_captured(run, gate, site)[1]) if gate else site.folder_of(run).result_file
    if not path.exists():
        raise ApiError(404, f"run {run.run_id} has no such profile")
    return HTMLResponse(site.workers.run(site.policy, exports.page_of, path), headers=_FRAME_HEADERS)


def _captured(run: RunSummary, gate: str, site: ServerState) -> tuple[str, Path]:
    """The gate's full name, and the file of its captured rows."""
    try:
        name = Run(run, site.project.state).gate_named(gate)
    except HeadraceError as error:
        raise ApiError(404, str(error)) from None
    return name, site.folder_of(run).rows(list(run.gates).index(name))


def _profile_of(rows: Path) -> Path:
    return rows.with_suffix(".profile")
