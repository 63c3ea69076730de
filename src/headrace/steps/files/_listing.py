"""Files as rows, for the steps that list them and those that act on such rows."""

import os
from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

import polars as pl

from headrace.data.errors import shown
from headrace.data.types import DATETIME, LONG, STRING, Schema
from headrace.flow.paths import is_pattern, matches

FIELDS: Schema = {"path": STRING, "name": STRING, "size": LONG, "modified": DATETIME}

Stamp = tuple[int, int]
"""A file's size, and when it was modified, in nanoseconds."""


def files_of(pattern: Path) -> list[Path]:
    if pattern.is_dir():
        return [path for path in matches(pattern / "*") if path.parent == pattern]
    return matches(pattern) if is_pattern(pattern) else [pattern] * pattern.exists()


def top_folder(pattern: Path) -> Path:
    return next(folder for folder in pattern.parents if not is_pattern(folder))


def why_unlistable(path: Path) -> str | None:
    name = os.fsencode(path).decode(errors="backslashreplace")
    return None if name == str(path) else f"the name of {name} is not UTF-8, so no row can hold it\nRename the file."


def key_of(path: Path) -> str:
    """A path may hold a secret."""
    return blake2b(os.fsencode(path), digest_size=16).hexdigest()


def rows_of(files: Sequence[tuple[Path, Stamp]]) -> pl.DataFrame:
    rows = [(str(path), path.name, size, modified // 1000) for path, (size, modified) in files]
    return pl.DataFrame(rows, {**FIELDS, "modified": LONG}, orient="row").cast({"modified": DATETIME})


def outdated(rows: pl.DataFrame) -> dict[str, str]:
    """If these are rows of a listing: the paths whose files are no longer as they say, each with a message.

    Rows can wait for long in a flow that keeps running, and the new content has a row of its own.
    """
    names = ["path", "size", "modified"]
    if any(rows.schema.get(name) != FIELDS[name] for name in names):
        return {}
    found = {}
    for path, *listed in rows.select(names).cast({"modified": LONG}).drop_nulls().unique().iter_rows():
        try:
            status = Path(path).stat()
        except (OSError, ValueError):
            continue
        if listed != [status.st_size, status.st_mtime_ns // 1000]:
            found[path] = f"{shown(Path(path))} has changed since it was listed"
    return found
