"""Frames appended to one file, which can be read while it grows.

Each is a header (a mark with the format's version, the number of rows, the number of bytes) and an Arrow IPC file.
"""

import struct
from collections.abc import Generator
from io import BytesIO
from pathlib import Path

import polars as pl

from headrace.data.errors import HeadraceError

_HEADER = struct.Struct("<4sQQ")
_MARK = b"HRF1"


def append_frame(path: Path, frame: pl.DataFrame) -> None:
    encoded = BytesIO()
    if frame.width:
        frame.write_ipc(encoded, compression="lz4")
    with path.open("ab") as file:
        file.write(_HEADER.pack(_MARK, frame.height, encoded.tell()))
        file.write(encoded.getbuffer())


def read_frames(path: Path) -> Generator[pl.DataFrame, None, None]:
    """Stops at a frame that is not all there: one that is being written, or that a crash cut short."""
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            mark, height, size = _HEADER.unpack(header)
            if mark != _MARK:
                raise HeadraceError(f"{path} is damaged, or a newer Headrace wrote it")
            if len(encoded := file.read(size)) < size:
                return
            yield pl.read_ipc(encoded) if size else pl.DataFrame(height=height)
