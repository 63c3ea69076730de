"""Lists files as rows, for the steps that list files and the steps that act on such rows."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

import polars as pl

from headrace.sdk import Schema, quoted, reason, shown
from headrace.sdk.data import DATETIME, LONG, STRING
from headrace.sdk.files import Stamp, is_pattern, matches, sandbox, stamp_of

LISTING_FIELDS: Schema = {"path": STRING, "name": STRING, "size": LONG, "modified": DATETIME}


def files_of(pattern: Path) -> list[Path]:
    if pattern.is_dir():
        folder = str(pattern)
        return [path for path in matches(pattern / "*") if os.path.dirname(path) == folder]  # noqa: PTH120 - Path is slow
    if is_pattern(pattern):
        return matches(pattern)
    return [pattern] if pattern.exists() else []


def top_folder(pattern: Path) -> Path:
    """The deepest folder that holds all the files of a pattern."""
    if os.path.isdir(pattern):  # noqa: PTH112 - Path.is_dir can raise
        return pattern
    return next(folder for folder in pattern.parents if not is_pattern(folder))


def require_readable(folder: Path) -> None:
    """Raises OSError if a folder cannot be read. A pattern would silently match nothing there."""
    os.scandir(folder).close()


def cannot_look(folder: Path, error: OSError) -> str:
    return f"cannot look in {quoted(shown(folder))}: {reason(error)}"


def printable(name: str) -> str:
    """A file's name, with any bytes that are not UTF-8 escaped."""
    return os.fsencode(name).decode(errors="backslashreplace")


def why_unlistable(path: Path) -> str | None:
    if why := sandbox.why_not_read(path):
        return f"{shown(path)} {why}"
    name = text if (text := str(path)).isascii() else printable(text)
    return None if name == text else f"the name of {name} is not UTF-8, so no row can hold it\nRename the file."


def rows_of(files: Sequence[tuple[Path, Stamp]]) -> pl.DataFrame:
    rows = [(str(path), path.name, size, modified // 1000) for path, (size, modified) in files]
    return pl.DataFrame(rows, {**LISTING_FIELDS, "modified": LONG}, orient="row").cast({"modified": DATETIME})


def changed_files(rows: pl.DataFrame) -> dict[str, str]:
    """The files that have changed since these rows listed them, each with a message. Empty for any other rows.

    A file can change while its job runs or its row is queued. Its new content gets its own row, now or in the next run.
    """
    types = dict(zip(rows.columns, rows.dtypes, strict=True))
    if any(types.get(name) != LISTING_FIELDS[name] for name in ("path", "size", "modified")):
        return {}
    found, columns = {}, (rows["path"], rows["size"], rows["modified"].to_physical())
    for path, *listed in set(zip(*(each.to_list() for each in columns), strict=True)):
        if path and None not in listed and (stamp := stamp_of(Path(path))) and listed != [stamp[0], stamp[1] // 1000]:
            found[path] = f"{shown(Path(path))} has changed since it was listed"
    return found


def is_being_written(path: Path) -> bool:
    """True if a file is open for writing. Linux then refuses a lease, but tells only the file's owner and root."""
    if sys.platform != "linux":
        return False
    import fcntl

    with suppress(OSError), FileIO(path) as file:
        try:
            # Someone who opens it meanwhile causes a signal, and the usual one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
