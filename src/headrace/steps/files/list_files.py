import errno
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Literal

from pydantic import Field

from headrace.connectors.files.listing import (
    LISTING_FIELDS,
    cannot_look,
    files_of,
    is_being_written,
    require_readable,
    rows_of,
    top_folder,
    why_unlistable,
)
from headrace.sdk import (
    Batch,
    Context,
    Duration,
    Effects,
    FedSource,
    Formula,
    RowPathOrFolder,
    RunContext,
    RunError,
    Schemas,
    Slices,
    TransientError,
    quoted,
    shown,
)
from headrace.sdk.data import escape_controls
from headrace.sdk.files import Stamp, closed_folders, is_pattern, key_of, paths_of, stamp_from


class ListFiles(FedSource):
    """Give the `path`, `name`, `size` and `modified` of each file that matches, in name order."""

    icon = "folder-search"
    keywords = ("ls", "dir", "directory", "folder", "glob", "get file names")
    can_fail = False

    path: RowPathOrFolder = Field(
        description="A pattern with `*`, `?` or `**`, a folder, or a file. If a hop leads to this step, the path is "
        "listed once for each input row, and may be a formula over that row.",
        examples=["./inbox/*.csv"],
    )
    only_new: bool = Field(
        default=False, description="Leave out unchanged files that an earlier successful run listed."
    )
    max_files: int | None = Field(default=None, ge=1, description="The most files to give each time that it lists.")
    include_outputs: bool = Field(default=False, description="Let a pattern match the files that this flow writes.")
    if_missing: Literal["fail", "skip"] = Field(
        default="fail", description="What to do if the folder does not exist. With `skip`, it counts as empty."
    )
    settle: Duration | None = Field(
        default=None,
        description="Leave out the files that have changed within this time, or are open for writing; `0s` leaves out "
        "none. Unless this or `only_new` is set, a file that is open for writing fails the run.",
        examples=["1m"],
    )

    def effects(self) -> Effects:
        path = self.path if isinstance(self.path, Path) else None
        return Effects(files="list", path=path, includes_outputs=self.include_outputs, saves_progress=self.only_new)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if "in" in inputs:
            paths_of(self.path, Batch.empty(inputs["in"]), context)
        elif isinstance(self.path, Formula):
            context.refuse(context.fault(("path",), "it needs input rows, and no hop leads to this step"))
        return {"out": LISTING_FIELDS}

    def open(self, context: RunContext) -> Slices:
        return self._listing([Path(str(self.path))], context)

    def open_for(self, rows: Iterable[Batch], context: RunContext) -> Slices:
        patterns: list[Path] = []
        for batch in rows:
            paths, _, failed = paths_of(self.path, batch, context)
            if len(failed):
                raise RunError(f"{failed.where(0)}: {failed.frame['error_message'][0]}")
            patterns += map(Path, paths)
        return self._listing(patterns, context)

    def _listing(self, patterns: Sequence[Path], context: RunContext) -> Slices:
        listed = context.load_progress(context.step) or {} if self.only_new else {}
        files: list[tuple[Path, Stamp]] = []
        for path in (path for pattern in patterns for path in self._files(pattern, context)):
            if len(files) == self.max_files:
                break
            # It may be gone again already.
            with suppress(FileNotFoundError):
                stamp = stamp_from(status := path.stat())
                key = context.progress.key_of(path) if self.only_new else ""
                if self.only_new and key not in listed and key_of(path) in listed:
                    # Version 0.1 remembered a file by its absolute path.
                    listed[key] = listed.pop(key_of(path))
                is_new = listed.get(key) != list(stamp) and self._is_complete(path, status, context)
                if is_new and context.read_log.take_listed(path, stamp[0], stamp[1] // 1000):
                    files.append((path, stamp))
                    if self.only_new:
                        listed[key] = list(stamp)
                        context.read_log.note_progress_key(path, key)
        if self.only_new and files:
            context.progress.save(context.step, listed)
        return Slices({"out": rows_of(files)}, context)

    def _is_complete(self, path: Path, status: os.stat_result, context: Context) -> bool:
        is_fresh = self.settle and time.time() - status.st_ctime < self.settle
        if self.settle == 0 or not (is_fresh or (S_ISREG(status.st_mode) and is_being_written(path))):
            return True
        # Without `settle` or `only_new`, the user expects the listing to have every file.
        if self.settle is None and not self.only_new:
            raise TransientError(
                f"{shown(path)} is still being written\nSet `settle` to leave such files out, or to 0s to take them."
            )
        context.say("warning", escape_controls(f"{shown(path)} is left out, as it may still be being written"))
        return False

    def _files(self, pattern: Path, context: RunContext) -> list[Path]:
        paths = files_of(pattern)
        if closed := closed_folders(pattern):
            raise RunError(cannot_look(closed[0], PermissionError(errno.EACCES, os.strerror(errno.EACCES))))
        if not paths:
            try:
                require_readable(folder := top_folder(pattern))
            except (FileNotFoundError, NotADirectoryError):
                self._report_missing(folder, context)
            except OSError as error:
                raise RunError(cannot_look(folder, error)) from None
            if not is_pattern(pattern) and not pattern.suffix and folder != pattern and folder.is_dir():
                self._report_missing(pattern, context)
        for why in filter(None, map(why_unlistable, paths)):
            raise RunError(why)
        return paths if paths == [pattern] else context.plan.own_outputs.without(paths)

    def _report_missing(self, folder: Path, context: RunContext) -> None:
        message = f"there is no folder {quoted(shown(folder))}"
        if self.if_missing == "fail" and not context.services.is_dry_run:
            raise RunError(f"{message}\nMake it, or set `if_missing: skip` to take it for an empty one.")
        context.say("info", message)
