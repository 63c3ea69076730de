"""A file's bytes, in whole lines."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from headrace.data.errors import RunError, shown
from headrace.formats.csv.dialect import MOST_RECORD_BYTES

_PROBE = 2**12


class Snapshot(NamedTuple):
    """A file as it was when it was opened. Blocks are read at different times, so each checks that it still is."""

    path: Path
    size: int
    stamp: tuple[int, int, int] | None

    @classmethod
    def of(cls, path: Path, may_grow: bool = False) -> Self:
        """`may_grow` is for a look at the top of a file that others append to."""
        status = path.stat()
        return cls(path, status.st_size, None if may_grow else _stamp(status))

    def read(self, start: int, stop: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            data = file.read(max(0, min(stop, self.size) - start))
            if self.stamp is not None and _stamp(os.fstat(file.fileno())) != self.stamp:
                raise RunError(f"{shown(self.path)} changed while it was being read\nRun again once it is complete.")
        return data

    def line_start(self, offset: int, eol: bytes) -> int:
        """Where the first line that starts at or after the offset does."""
        at, step = offset - 1, _PROBE
        while 0 <= at < self.size:
            if (found := self.read(at, at + step).find(eol)) >= 0:
                return at + found + 1
            at, step = at + step, step * 4
            if at - offset > MOST_RECORD_BYTES and at < self.size:
                raise too_long(self.path)
        return min(offset, self.size) if offset == 0 else self.size


class Window:
    """The lines from `start` to `stop`, in `data`. It grows when a quoted value runs on past them."""

    def __init__(self, file: Snapshot, start: int, stop: int, eol: bytes) -> None:
        self.file = file
        self.start = start
        self._eol = eol
        self.data = self._lines(start, stop)
        self.length = len(self.data)
        """Of the lines that were asked for."""

    def offset(self, at: int) -> int:
        """A place in `data` as a place in the file, whose last line may lack the line end that it has here."""
        return min(self.start + at, max(self.start, self.file.size))

    def grow(self) -> bool:
        end = self.start + len(self.data)
        if end >= self.file.size:
            return False
        more = max(_PROBE, 3 * (len(self.data) - self.length))
        self.data += self._lines(end, self.file.line_start(end + more, self._eol))
        return True

    def _lines(self, start: int, stop: int) -> bytes:
        data = self.file.read(start, stop)
        return data + self._eol if data and not data.endswith(self._eol) else data


def too_long(path: Path) -> RunError:
    return RunError(f"{shown(path)} has a line of more than {MOST_RECORD_BYTES // 2**20} MB, which is the limit")


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
