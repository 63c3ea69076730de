"""The responses that hand out a data file: its download and its preview."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from headrace.server.site import ServerState
from headrace.server.work import file_preview

BINARY: dict[str, Any] = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
"""How the API's description says that a body is a file's bytes."""
DOWNLOAD: dict[str, Any] = {"is_audited": True, "response_class": Response, "responses": {200: {"content": BINARY}}}
"""The options of a route that answers with a `Download`."""

_CHUNK = 2**20


class Download(StreamingResponse):
    """An open file as an attachment, which a browser saves and never shows. The file is closed afterwards.

    What is sent is the file that was opened, at its size then, even if it is replaced or appended to meanwhile.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, size = file, os.fstat(file.fileno()).st_size
        headers = {
            "content-length": str(size),
            "content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
            "content-security-policy": "sandbox; default-src 'none'",
        }
        super().__init__(self._chunks(size), headers=headers, media_type="application/octet-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)

    def _chunks(self, left: int) -> Iterator[bytes]:
        while chunk := self._file.read(min(left, _CHUNK)):
            left -= len(chunk)
            yield chunk


def preview_of(path: Path, site: ServerState) -> Response:
    """The preview of a file, which the caller has been allowed to read."""
    with TemporaryDirectory(dir=site.scratch) as scratch:
        page = site.workers.run(site.policy, file_preview.preview, path, Path(scratch))
    return Response(page, media_type="application/json")
