"""The base classes of the steps that copy, move and delete files."""

import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count, starmap
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple

import polars as pl
from pydantic import Field

from headrace.connectors.files.listing import changed_files
from headrace.connectors.files.parcel_groups import with_separate_keys
from headrace.sdk import (
    Batch,
    Batching,
    Context,
    Effects,
    Files,
    Formula,
    Grain,
    Mark,
    MicroBatched,
    Outputs,
    RefusedError,
    RowPath,
    RowPathOrFolder,
    RunContext,
    RunError,
    Schemas,
    Sink,
    Transaction,
    Writes,
    reason,
    refused,
    shown,
    united,
)
from headrace.sdk.data import STRING, escape_controls, frame_of, repeated
from headrace.sdk.files import FileReadLog, paths_of, sandbox

RenameCounters = Mapping[Path, Iterator[int]]
"""For each target path that is taken, the numbers that are still to be tried as a suffix to its name."""


class FileRequests(NamedTuple):
    """A batch's requests to copy, move or delete files: its good rows, its error rows and their paths."""

    good: Batch
    errors: Batch
    paths: pl.DataFrame
    """Each good row's `path` and `to`."""


class FileAction(Sink[FileRequests], MicroBatched):
    """The base class of sinks that copy, move or delete the file that each row names, when the phase commits."""

    action: ClassVar[Literal["move", "delete"] | None] = None
    """How the step removes files, or None if it leaves them."""

    path: RowPath | None = Field(
        default=None, description="The file to act on, for each row. Unless set, the row's field `path`."
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        self.encode(Batch.empty(inputs["in"]), RunContext.of(context))
        return super().schemas(inputs, context)

    def effects(self) -> Effects:
        path = self.path if isinstance(self.path, Path) else None
        return Effects(Writes.CUMULATIVE, is_restartable=True, files=self.action, path=path)

    def batching(self) -> Batching:
        return Batching(Grain.PARCELS, grouping=self._grouping)

    def _grouping(self, batch: Batch, context: RunContext) -> Mapping[int, int]:
        good, _, paths = self.encode(batch, context)
        return with_separate_keys(zip(good.marks["parcel"], starmap(self.claims, paths.rows()), strict=True))

    def claims(self, path: str, to: str) -> list[str]:
        """What a request may change. Requests with a claim in common give other results together than in turn."""
        return [path]

    def encode(self, batch: Batch, context: RunContext) -> FileRequests:
        setting = self.path or Formula("in.path", context.fault(("path",), "").place, "path")
        paths, good, errors = paths_of(setting, batch, context)
        return FileRequests(good, errors, frame_of({"path": paths, "to": repeated("", STRING, len(good))}, len(good)))

    def begin(self, files: Files, context: RunContext) -> Transaction[FileRequests]:
        return _FileActionTransaction(self, files, context)

    @abstractmethod
    def stage_file(self, path: Path, to: str, files: Files, counters: RenameCounters) -> Path | None:
        """Stages the action on one file, and returns the file's new path if it has one. Raises RefusedError."""

    def with_targets(self, batch: Batch, targets: pl.Series) -> Batch:
        return batch


class FileTransfer(FileAction):
    """The base class of the steps that copy or move each row's file to another path."""

    to: Annotated[RowPathOrFolder, Mark.WRITTEN] = Field(
        description="The folder to put the file in, or the file's new path. It is taken as a folder if it is one "
        "already, ends in `/`, or is the same for all rows and has no suffix.",
        examples=["./done/", """{formula: '"./done/" .. in.day .. "/"'}"""],
    )
    if_exists: Literal["fail", "rename", "replace"] = Field(
        default="fail", description="If the target exists: `fail` makes an error row, and `rename` adds a number."
    )
    into: str | None = Field(
        default=None, min_length=1, description="Add a field of this name, with the file's new path."
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        super().schemas(inputs, context)
        return {"out": {**inputs["in"], **({self.into: STRING} if self.into else {})}}

    def encode(self, batch: Batch, context: RunContext) -> FileRequests:
        if self.into is not None:
            context.is_new_field(batch.schema, self.into, ("into",))
        to, good, errors = paths_of(self.to, batch, context)
        good, failed, paths = super().encode(good, context)
        if len(failed):
            to = paths_of(self.to, good, context)[0]
        if isinstance(self.to, Path) and (self.to.name == "*" or not (self.to.suffix or isinstance(self.path, Path))):
            to = to.str.strip_suffix("/*") + "/"
        return FileRequests(good, united(errors, failed), paths.with_columns(to=to))

    def claims(self, path: str, to: str) -> list[str]:
        return [path, Path(path).name if to.endswith("/") or os.path.isdir(to) else Path(to).name]  # noqa: PTH112 - Path.is_dir can raise

    def stage_file(self, path: Path, to: str, files: Files, counters: RenameCounters) -> Path:
        target = Path(to, path.name) if to.endswith("/") or os.path.isdir(to) else Path(to)  # noqa: PTH112 - Path.is_dir can raise
        if why := sandbox.why_not_read(target):
            raise RefusedError(f"{shown(target)} {why}")
        is_taken = os.path.lexists(target)
        if is_taken and target.exists() and target.samefile(path):
            raise RefusedError(f"{shown(target)} is the file itself")
        if self.if_exists == "rename":
            stem, dot, suffixes = target.name[1:].partition(".")
            names = (f"{target.name[0]}{stem}_{number}{dot}{suffixes}" for number in counters[target])
            while os.path.lexists(target) or files.is_staged(target):
                target = target.with_name(next(names))
        elif files.is_staged(target):
            raise RefusedError(f"another file of this phase is bound for {shown(target)}; set `if_exists: rename`")
        elif self.if_exists == "fail" and is_taken:
            raise RefusedError(f"{shown(target)} exists; set `if_exists` to `rename` or `replace`")
        files.copy(path, target, is_move=self.action == "move", may_replace=self.if_exists == "replace")
        return target

    def with_targets(self, batch: Batch, targets: pl.Series) -> Batch:
        return batch.with_fields({self.into: targets}) if self.into else batch


class _FileActionTransaction(Transaction[FileRequests]):
    """Stages each distinct action once, as many rows may name one file, such as those of a reader's `file_field`."""

    def __init__(self, step: FileAction, files: Files, context: RunContext) -> None:
        self._step = step
        self._files = files
        self._context = context
        self._numbers: RenameCounters = defaultdict(partial(count, 2))
        self._outcomes: dict[tuple[str, str], tuple[str | None, str | None]] = {}

    def stage(self, batch: Batch, encoded: FileRequests) -> Outputs:
        requests = encoded.paths.unique(maintain_order=True).rows()
        if self._step.action is not None:
            # A batch run may not have read the files yet. Before it commits, it cancels the removal of any it needs.
            read_log = self._context.read_log if self._context.queue is not None else None
            self._keep_needed(requests, encoded.good.frame, read_log)
        known = pl.DataFrame(
            [(*request, *self._outcome(*request)) for request in requests],
            dict.fromkeys(("path", "to", "target", "refusal"), STRING),
            orient="row",
        )
        outcomes = encoded.paths.join(known, on=("path", "to"), how="left", maintain_order="left")
        is_done = outcomes["refusal"].is_null()
        failed = refused(encoded.good.filter(~is_done), self._context, None, outcomes["refusal"].drop_nulls())
        done = self._step.with_targets(encoded.good.filter(is_done), outcomes["target"].filter(is_done))
        return {"out": done, "error": united(encoded.errors, failed)}

    def _keep_needed(
        self, requests: Sequence[tuple[str, str]], rows: pl.DataFrame, read_log: FileReadLog | None
    ) -> None:
        changed = changed_files(rows)
        for path, to in requests:
            why = read_log and read_log.why_needed(Path(path), is_known_bad="error_file" in rows.columns)
            if refusal := changed.get(path) or (why and f"{shown(Path(path))} {why}"):
                self._outcomes[path, to] = None, f"{refusal}, so it stays"
            elif self._outcome(path, to)[1] is None and read_log:
                read_log.note_removed(Path(path))

    def _outcome(self, path: str, to: str) -> tuple[str | None, str | None]:
        if (path, to) not in self._outcomes:
            try:
                target = self._stage_file(Path(path), to)
                self._outcomes[path, to] = None if target is None else str(target), None
            except RefusedError as error:
                self._outcomes[path, to] = None, str(error)
            except OSError as error:
                self._outcomes[path, to] = None, f"{shown(Path(error.filename or path))}: {reason(error)}"
            if (why := self._outcomes[path, to][1]) and self._context.plan.must_remove_files and os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
                raise RunError(f"{why}\nThat is no error row, as {shown(Path(path))} would stay and be loaded again.")
        return self._outcomes[path, to]

    def _stage_file(self, path: Path, to: str) -> Path | None:
        if path.is_file():
            return self._step.stage_file(path, to, self._files, self._numbers)
        # A folder that is missing may come back, with the file in it.
        is_gone = path.parent.is_dir() and not path.exists()
        if not (is_gone and self._step.action is not None and self._context.read_log.is_resumed):
            raise RefusedError(f"{shown(path)} is {'not a file' if path.exists() else 'not there'}")
        self._context.say("warning", escape_controls(f"{shown(path)} has been taken away since the run stopped"))
        return None
