"""Routes for what a run has written: the list of its outputs, and the download and the preview of a file."""

import os
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

from fastapi import Depends, Query, Response
from pydantic import BaseModel, Field

from headrace.data.credentials import MASK
from headrace.data.errors import HeadraceError, quoted
from headrace.server.models import MAX_ID, ApiError
from headrace.server.project.data_files import DataFiles, open_file
from headrace.server.routes.downloads import DOWNLOAD, Download, preview_of
from headrace.server.routes.guard import Caller, TheSite, needs, new_router
from headrace.server.routes.runs import TheRun
from headrace.server.work.file_preview import FilePreview
from headrace.state.run_summary import RunOutput
from headrace.storage.file_identity import Stamp, stamp_from, stamp_of

router = new_router("outputs")

FileState = Literal["unchanged", "changed", "removed", "appended", "forbidden"]

_REFUSALS: dict[FileState, tuple[int, str]] = {
    "changed": (409, "has been changed or replaced since this run wrote it"),
    "removed": (410, "has been moved or deleted since this run wrote it"),
    "appended": (409, "was appended to, so it may hold the rows of other runs too"),
}


def _files(site: TheSite, caller: Caller) -> DataFiles:
    return DataFiles(site.policy, *([site.policy.project, os.sep] if caller.may_run_code else []))


def _output(run: TheRun, path: Annotated[str, Query(description="An output's `target`.")], site: TheSite) -> RunOutput:
    with site.history() as history:
        if (output := history.output_file(run.run_id, Path(site.policy.project, path))) is None:
            raise ApiError(404, f"run {run.run_id} has written no file {quoted(path)}")
        return output


Files = Annotated[DataFiles, Depends(_files)]
TheOutput = Annotated[RunOutput, Depends(_output)]


class OutputReport(BaseModel):
    """A file or a table that a run has written."""

    step: str
    target: str | None = Field(description="None without `read_data`, as a name may come from a row.")
    rows: int | None = Field(description="None for a file that was copied or moved, and for a report.")
    is_file: bool
    size: int | None = Field(description="The bytes that the run left in the file, unless it appended.")
    state: FileState | None = Field(description="Of a file, with `read_data`. Only `unchanged` can be downloaded.")
    why_unavailable: str | None

    @classmethod
    def of(cls, output: RunOutput, files: DataFiles | None) -> Self:
        """Without `files`, the caller may not read data."""
        target, state, why = None, None, None
        if files is not None:
            target = _name_of(output, files) if output.is_file else output.target
            state, why = _state_and_reason(output, files) if output.is_file else (None, None)
        step, _, rows, is_file, stamp = output
        size = stamp[0] if stamp else None
        return cls(step=step, target=target, rows=rows, is_file=is_file, size=size, state=state, why_unavailable=why)


class OutputPage(BaseModel):
    """One page of a run's outputs."""

    total: int
    outputs: list[OutputReport]


@router.get("/api/runs/{run_id}/outputs", **needs("viewer"))
def list_outputs(
    run: TheRun,
    files: Files,
    site: TheSite,
    caller: Caller,
    offset: Annotated[int, Query(ge=0, le=MAX_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> OutputPage:
    """The files and tables that the run has written, and whether each file is still as the run left it."""
    with site.history() as history:
        total, found = history.count_outputs(run.run_id), history.outputs(run.run_id, offset, limit)
    shown = files if caller.may_read_data else None
    return OutputPage(total=total, outputs=[OutputReport.of(each, shown) for each in found])


@router.get("/api/runs/{run_id}/outputs/content", **needs("viewer", "read_data", **DOWNLOAD))
def download_output(output: TheOutput, files: Files) -> Download:
    """A file that the run has written. If it is no longer as the run left it, the answer is 409 or 410."""
    return Download(_opened(output, files), Path(output.target).name)


@router.get(
    "/api/runs/{run_id}/outputs/preview",
    **needs("viewer", "read_data", is_audited=True, response_model=FilePreview),
)
def preview_output(output: TheOutput, files: Files, site: TheSite) -> Response:
    """The first rows of a file that the run has written, if it is still as the run left it."""
    preview = preview_of(_unchanged_path(output, files), site)
    # Another run may have replaced the file while it was being read.
    _unchanged_path(output, files)
    return preview


def _name_of(output: RunOutput, files: DataFiles) -> str:
    return files.name_of(Path(output.target))


def _state_and_reason(output: RunOutput, files: DataFiles) -> tuple[FileState, str | None]:
    try:
        _unchanged_path(output, files)
    except HeadraceError as error:
        return error.state if isinstance(error, _StaleOutputError) else "forbidden", str(error)
    return "unchanged", None


class _StaleOutputError(ApiError):
    """The refusal of a file that does not hold just what the run wrote."""

    def __init__(self, name: str, state: FileState) -> None:
        status, why = _REFUSALS[state]
        super().__init__(status, f"{name} {why}")
        self.state = state


def _unchanged_path(output: RunOutput, files: DataFiles) -> Path:
    path = files.readable(name := _name_of(output, files))
    if (stamp := stamp_of(path)) is None and MASK in name:
        raise ApiError(403, f"{name} has a secret in its name, which the history does not keep")
    _require_unchanged(output, name, stamp)
    return path


def _require_unchanged(output: RunOutput, name: str, stamp: Stamp | None) -> None:
    if stamp is None:
        raise _StaleOutputError(name, "removed")
    if stamp != output.stamp:
        raise _StaleOutputError(name, "appended" if output.stamp is None else "changed")


def _opened(output: RunOutput, files: DataFiles) -> BinaryIO:
    """Opens the file, and checks the open file itself, as its name may be given to another at any moment."""
    file = open_file(_unchanged_path(output, files), name := _name_of(output, files))
    try:
        _require_unchanged(output, name, stamp_from(os.fstat(file.fileno())))
    except ApiError:
        file.close()
        raise
    return file
