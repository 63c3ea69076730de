"""The interfaces through which steps write files. Output is staged under a temporary name, and published at commit."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class StagedFile(Protocol):
    """An output file that is written under a temporary name, and reaches its target when the phase commits."""

    def start(self, *, header: bytes, line_end: bytes) -> None:
        """Begins the file. Call it before `write`: if it is never called, the target is left as it is.

        The header is written only to a new or empty file. A file that is appended to gets any missing line end.
        """

    def write(self, data: bytes) -> None: ...

    def leave_gap(self, size: int) -> tuple[Path, int]:
        """Reserves `size` bytes for another process to write. Returns the temporary file's path and their offset."""

    def withdraw(self) -> None:
        """Cancels the write, so that the target is left as it is."""

    def finish(self) -> None:
        """Closes the file now, without waiting for the end of the phase."""


class Files(Protocol):
    """A step's access to files: writes, copies and deletions that take effect only when the phase commits.

    They are published together if the phase succeeds, even across a crash. To write a file:

        file = files.stage(path)
        file.start(header=b"", line_end=b"")
        file.write(data)
    """

    def stage(self, path: Path, *, append: bool = False) -> StagedFile: ...

    def gather(self, path: Path, part: Item, write: Callable[[Sequence[Item]], None]) -> None:
        """Adds a part to a file that several sinks fill. Once all have prepared, one `write` gets all the parts."""

    def count_rows(self, path: Path, rows: int) -> None:
        """Adds to a file's row count in the run's `outputs`. A sink that writes only one file need not call it."""

    def copy(self, source: Path, target: Path, *, is_move: bool, may_replace: bool) -> None: ...

    def delete(self, path: Path) -> None: ...

    def is_staged(self, path: Path) -> bool: ...
