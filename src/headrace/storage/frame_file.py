"""An append-only file of frames, which can be read while it grows.

Each frame is a header (magic bytes with the format's version, the row count, the byte count) and an Arrow IPC file.
"""

import os
import struct
from collections.abc import Generator, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import polars as pl

from headrace.data.errors import HeadraceError

_HEADER = struct.Struct("<4sQQ")
_MAGIC = b"HRF1"


def append_frame(path: Path, frame: pl.DataFrame) -> None:
    encoded = BytesIO()
    if frame.width:
        frame.write_ipc(encoded, compression="lz4")
    with path.open("ab") as file:
        file.write(_HEADER.pack(_MAGIC, frame.height, encoded.tell()))
        file.write(encoded.getbuffer())


def count_rows(path: Path) -> int:
    """The rows in a file, of which a missing file has none."""
    if not path.exists():
        return 0
    with path.open("rb") as file:
        return sum(height for height, _ in _headers(file, path))


def read_frames(path: Path, skip: int = 0) -> Generator[pl.DataFrame, None, None]:
    """Yields the file's frames without the first `skip` rows. Skipping costs next to nothing."""
    with path.open("rb") as file:
        for height, size in _headers(file, path):
            if skip == 0 or skip < height:
                yield (pl.read_ipc(file.read(size)) if size else pl.DataFrame(height=height)).slice(skip)
            skip = max(0, skip - height)


def _headers(file: BinaryIO, path: Path) -> Iterator[tuple[int, int]]:
    """Yields each frame's row and byte count. Stops at a partial frame: one being written, or cut by a crash."""
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        magic, height, size = _HEADER.unpack(header)
        if magic != _MAGIC:
            raise HeadraceError(f"{path} is damaged, or a newer Headrace wrote it")
        if (end := file.tell() + size) > os.fstat(file.fileno()).st_size:
            return
        yield height, size
        file.seek(end)
