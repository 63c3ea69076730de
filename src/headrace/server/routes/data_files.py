"""Routes to list, upload, preview, download and delete data files."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from headrace.data.errors import HeadraceError
from headrace.server.models import MAX_ID, ApiError
from headrace.server.project.data_files import DataFiles, Order, open_file
from headrace.server.routes.downloads import BINARY, DOWNLOAD, Download, preview_of
from headrace.server.routes.guard import Caller, TheSite, needs, new_router
from headrace.server.work.file_preview import FilePreview

router = new_router("files")

_MAX_LISTED = 5000
# The limit is a setting, so the route applies it itself.
_UPLOAD = needs("dev", status_code=201, max_body_size=MAX_ID)
_UPLOAD["openapi_extra"]["requestBody"] = {"required": True, "content": BINARY}


def _files(site: TheSite, caller: Caller) -> DataFiles:
    return DataFiles(site.policy, *([site.policy.project] if caller.may_run_code else []))


Files = Annotated[DataFiles, Depends(_files)]
Name = Annotated[str, Query(description="From the project's folder, or absolute.", examples=["data/sales.csv"])]


class FileEntry(BaseModel):
    """A file or a folder in a listing."""

    name: str
    is_folder: bool


class FileDetails(FileEntry):
    """A file or a folder, with its size and the time of its last change."""

    path: str = Field(description="Its name in other requests.")
    size: int | None = Field(description="In bytes. None for a folder.")
    modified: datetime


class FolderQuery(BaseModel):
    """The query for one page of a folder's entries."""

    path: str = Field(default="", description="From the project's folder, or absolute.")
    search: str = Field(default="", max_length=1000, description="Words that each name has, in any letter case.")
    order: Order = "name"
    with_code: bool = Field(default=False, description="Whether flows and scripts are listed too.")
    offset: int = Field(default=0, ge=0, le=MAX_ID, description="The `next_offset` of the page before.")
    limit: int = Field(default=200, ge=1, le=_MAX_LISTED)


class FolderPage(BaseModel):
    """One page of a folder's entries, and where the caller may put files."""

    entries: list[FileDetails] = Field(description="Folders come first.")
    next_offset: int | None = Field(description="None on the last page.")
    may_add: bool = Field(description="Whether the caller may upload to this folder.")
    allowed_folders: list[str] = Field(description="The folders under which the caller may upload.")
    max_upload: int = Field(description="In bytes.")


class UploadCheck(BaseModel):
    """The answer for an upload that would be accepted."""

    unused_path: str | None = Field(description="If there is a file at that path already, a similar one that is free.")


@router.get("/api/files", **needs("dev"))
def list_files(site: TheSite, caller: Caller, folder: str = ".") -> list[FileEntry]:
    """Lists the first 5,000 entries of a folder that the caller's flows could read."""
    files = DataFiles(site.policy, *([os.sep] if caller.may_run_code else []))
    page = list_folder(FolderQuery(path=folder, with_code=True, limit=_MAX_LISTED), files, site)
    return [FileEntry(name=each.name, is_folder=each.is_folder) for each in page.entries]


@router.get("/api/files/folder", **needs("dev"))
def list_folder(query: Annotated[FolderQuery, Query()], files: Files, site: TheSite) -> FolderPage:
    """A page of the data files and the folders in a folder."""
    folder = files.folder(query.path)
    found = files.entries(folder, query.search, query.order, query.with_code)

    def listed() -> Iterator[tuple[int, FileDetails]]:
        for at, entry in islice(enumerate(found), query.offset, None):
            # A file may have gone since it was found, or have a time that no calendar has.
            with suppress(OSError, ValueError, OverflowError):
                if files.is_listed(Path(entry)):
                    yield at, _details(Path(entry), files)

    page = list(islice(listed(), query.limit + 1))
    return FolderPage(
        entries=[details for _, details in page[: query.limit]],
        next_offset=page[-1][0] if len(page) > query.limit else None,
        may_add=files.may_add_to(folder),
        allowed_folders=files.allowed_folders,
        max_upload=site.settings.max_upload,
    )


@router.put("/api/files/folder", **needs("dev", status_code=201))
def make_folder(path: Name, files: Files) -> FileDetails:
    try:
        (folder := files.changeable(path)).mkdir(parents=True)
    except FileExistsError:
        raise ApiError(409, f"{path} is there already") from None
    return _details(folder, files)


@router.get("/api/files/upload-check", **needs("dev"))
def check_upload(path: Name, size: Annotated[int, Query(ge=0, le=MAX_ID)], files: Files, site: TheSite) -> UploadCheck:
    """Refuses what an upload of this size would refuse, so that the file need not be sent to find that out."""
    site.uploads.check(target := _target(path, files), size, may_replace=True)
    return UploadCheck(unused_path=files.unused_name(files.changeable(path)) if target.exists() else None)


@router.put("/api/files/content", **_UPLOAD)
async def upload_file(
    path: Name,
    request: Request,
    files: Files,
    site: TheSite,
    replace: bool = False,
    content_length: Annotated[int, Header(include_in_schema=False)] = 0,
) -> FileDetails:
    """Stores the request's body as a file, and makes any missing folder. The file appears only once it is complete."""
    target = await run_in_threadpool(_target, path, files)
    await run_in_threadpool(site.uploads.check, target, content_length, replace)
    with site.uploads.staged(target) as file:
        try:
            async for chunk in request.stream():
                site.uploads.check_size(target, file.tell() + len(chunk))
                await run_in_threadpool(file.write, chunk)
        except ClientDisconnect:
            raise HeadraceError("the upload was cut short") from None
        await run_in_threadpool(site.uploads.publish, file, target, replace)
        # A flow that watches the folder may have taken the file away already.
        return _details(target, files, os.fstat(file.fileno()))


@router.get("/api/files/content", **needs("dev", "read_data", **DOWNLOAD))
def download_file(path: Name, files: Files) -> Download:
    return Download(open_file(files.readable(path), path), Path(path).name)


@router.get("/api/files/preview", **needs("dev", "read_data", is_audited=True, response_model=FilePreview))
def preview_file(path: Name, files: Files, site: TheSite) -> Response:
    """A file's first 100 rows, as its detected reader gives them, and its first 100 lines of text."""
    with open_file(real := files.readable(path), path):
        return preview_of(real, site)


@router.delete("/api/files", **needs("dev", status_code=204))
def delete_file(path: Name, files: Files) -> None:
    """Deletes a data file or an empty folder. Of a link, only the link is deleted."""
    target = files.changeable(path)
    try:
        if target.is_dir() and not target.is_symlink():
            target.rmdir()
        else:
            target.unlink()
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise
        raise ApiError(409, f"the folder {path} is not empty\nIt may hold flows, scripts or hidden files.") from None


def _target(name: str, files: DataFiles) -> Path:
    """The file that an upload makes or replaces. As for a flow's writer, a link is followed."""
    if name.endswith("/"):
        raise HeadraceError(f"{name} names a folder\nAdd the file's name.")
    return files.changeable(os.path.realpath(files.changeable(name)))


def _details(path: Path, files: DataFiles, status: os.stat_result | None = None) -> FileDetails:
    status = status or path.stat()
    is_folder = stat.S_ISDIR(status.st_mode)
    return FileDetails(
        name=path.name,
        path=files.name_of(path),
        is_folder=is_folder,
        size=None if is_folder else status.st_size,
        modified=datetime.fromtimestamp(status.st_mtime, UTC),
    )
