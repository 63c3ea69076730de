import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.errors import RunError, quoted, shown
from headrace.data.types import DATETIME, LONG, STRING, Schema
from headrace.flow.context import Context
from headrace.flow.paths import is_pattern, matches, paths_of
from headrace.flow.settings import Formula, RowPlace
from headrace.flow.slices import Slices
from headrace.flow.step import FedSource, Schemas

_FIELDS: Schema = {"path": STRING, "name": STRING, "size": LONG, "modified": DATETIME}


class ListFiles(FedSource):
    """Give the `path`, `name`, `size` and `modified` of each file that matches, in name order."""

    can_fail = False

    path: RowPlace = Field(
        description="A pattern with `*`, `?` or `**`, a folder, or a file. With a hop into `in`, it is listed once for "
        "each row, and may be a formula over that row.",
        examples=["./inbox/*.csv"],
    )
    only_new: bool = Field(
        default=False, description="Leave out the files that an earlier good run listed, unless they have changed."
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if "in" in inputs:
            paths_of(self.path, Batch.empty(inputs["in"]), context)
        elif isinstance(self.path, Formula):
            context.refuse(context.fault(("path",), "it needs input rows, and no hop leads to this step"))
        return {"out": _FIELDS}

    def open(self, context: Context) -> Slices:
        return self._listing([Path(str(self.path))], context)

    def open_for(self, rows: Iterable[Batch], context: Context) -> Slices:
        patterns: list[Path] = []
        for batch in rows:
            paths, _, failed = paths_of(self.path, batch, context)
            if len(failed):
                raise RunError(f"{failed.where(0)}: {failed.frame['error_message'][0]}")
            patterns += map(Path, paths)
        return self._listing(patterns, context)

    def _listing(self, patterns: Sequence[Path], context: Context) -> Slices:
        listed = context.memory.recall(context.step) or {} if self.only_new else {}
        rows = []
        for path in (path for pattern in patterns for path in _files(pattern, context)):
            # It may be gone again already.
            with suppress(FileNotFoundError):
                status = path.stat()
                # A path may hold a secret.
                key = blake2b(os.fsencode(path), digest_size=16).hexdigest()
                if listed.get(key) != (stamp := [status.st_size, status.st_mtime_ns]):
                    rows.append((str(path), path.name, status.st_size, status.st_mtime_ns // 1000))
                if self.only_new:
                    listed[key] = stamp
        if self.only_new:
            context.memory.remember(context.step, listed)
        frame = pl.DataFrame(rows, {**_FIELDS, "modified": LONG}, orient="row").cast({"modified": DATETIME})
        return Slices({"out": frame}, context)


def _files(pattern: Path, context: Context) -> list[Path]:
    if pattern.is_dir():
        paths = [path for path in matches(pattern / "*") if path.parent == pattern]
    else:
        paths = matches(pattern) if is_pattern(pattern) else [pattern] * pattern.exists()
    folder = next(folder for folder in pattern.parents if not is_pattern(folder))
    if not paths and not folder.is_dir():
        context.say("warning", f"there is no folder {quoted(shown(folder))}")
    for path in paths:
        if (name := os.fsencode(path).decode(errors="backslashreplace")) != str(path):
            raise RunError(f"the name of {name} is not UTF-8, so no row can hold it\nRename the file.")
    return paths
