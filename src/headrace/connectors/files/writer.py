"""The logic shared by all steps that write files: paths and modes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from headrace.connectors.files.target import FileTarget
from headrace.connectors.files.transactions import FileBatch, MultiFileTransaction, SingleFileTransaction
from headrace.formats.core.document import COMPRESSED_SUFFIXES, Document
from headrace.formats.core.writer import Writer
from headrace.sdk import (
    AlwaysOnAware,
    Batch,
    Batching,
    Context,
    DistributedSink,
    Effects,
    Files,
    Grain,
    Mark,
    MicroBatched,
    Outputs,
    RowPath,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Sink,
    Site,
    Transaction,
    Writes,
    refused,
    shown,
    united,
)
from headrace.sdk.data import mask_of
from headrace.sdk.files import is_stream, paths_of


class FileWriter(Sink[FileBatch], Writer, DistributedSink, MicroBatched, AlwaysOnAware):
    """The base class of steps that write files. A subclass adds a format by also inheriting that format's writer."""

    path: Annotated[RowPath, Mark.WRITTEN] = Field(
        description="The file, or `-` for standard output. With a formula, each row goes to the file that it gives. "
        "Missing folders are made, and a name that ends in `.gz`, `.zst`, `.bz2`, `.xz` or `.zip` is compressed.",
        examples=["./out/result", """{formula: '"./out/" .. in.region'}"""],
    )
    mode: Literal["replace", "append"] = Field(
        default="replace",
        description="Whether to replace the file or append to it, which needs the same fields in the same order. "
        "Unless this is set, a file that the flow reads, or that holds an earlier increment, is not replaced. Under "
        "`start` the default is `append`, and a file that cannot be appended to must be new.",
    )

    _never_replaces: bool = PrivateAttr(False)
    """True in an always-on flow if `mode` is not set, so that nobody has allowed it to replace a file."""

    @model_validator(mode="after")
    def _can_append(self) -> Self:
        if isinstance(self.path, Path) and (why := self.why_not_append(self.path)):
            raise ValueError(f"{why}\nWrite a new file for each run, with `flow.run_id` in its path.")
        return self

    def why_not_append(self, path: Path) -> str | None:
        is_fine = self.mode == "replace" or self._never_replaces or self._is_appendable(path)
        return None if is_fine else f"a file such as {path.name} cannot be appended to"

    def for_always_on(self) -> Self:
        if "mode" in self.model_fields_set:
            return self
        step = self.model_copy(update={"mode": "append"})
        step._never_replaces = True
        return step

    def effects(self) -> Effects:
        path, replaces = self.path if isinstance(self.path, Path) else None, self.mode == "replace"
        by_default = replaces and "mode" not in self.model_fields_set and not (path and is_stream(path))
        return Effects(
            Writes.IDEMPOTENT if replaces else Writes.CUMULATIVE,
            replaces=replaces,
            is_restartable=True,
            output_files={path: None} if path else {},
            only_creates=self._only_creates(),
            replaces_unasked=by_default,
            can_append=by_default and path is not None and self._is_appendable(path),
        )

    def cluster_site(self) -> Site:
        if not isinstance(self.path, Path) or self.path.suffix.lower() in COMPRESSED_SUFFIXES:
            return Site.ONE_WORKER
        existing = Document.of(self.path) if self.mode == "append" and os.path.isfile(self.path) else None  # noqa: PTH113 - Path.is_file can raise
        return Site.ANY if self.is_concatenable(self.path.name, existing) else Site.ONE_WORKER

    def batching(self) -> Batching:
        return Batching(Grain.PARCEL if self.mode == "replace" or self._only_creates() else Grain.ROWS)

    def _only_creates(self) -> bool:
        """True if it may neither replace nor append. With a formula, that holds unless every name is appendable."""
        return self._never_replaces and not self._is_appendable(
            self.path if isinstance(self.path, Path) else Path("any")
        )

    def target(self, path: Path, files: Files, context: RunContext, may_compress: bool = True) -> FileTarget:
        append = self.mode == "append" and self._is_appendable(path)
        if self._never_replaces and not append and os.path.lexists(path):
            raise RunError(
                f"{shown(path)} is there already, and cannot be appended to\n"
                "Give each parcel its own path, or set `mode: replace`."
            )
        return FileTarget(path, files, context, append, may_compress)

    def _is_appendable(self, path: Path) -> bool:
        return self.can_append(path.name) and path.suffix.lower() != ".zip"

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        check_fields(self, inputs["in"], context)
        paths_of(self.path, Batch.empty(inputs["in"]), context)
        return super().schemas(inputs, context)

    def encode(self, batch: Batch, context: RunContext) -> FileBatch:
        if problem := self.schema_error(batch.schema):
            raise RunError(problem)
        good, errors = split_unwritable(self, batch, context)
        if isinstance(self.path, Path):
            return FileBatch(good, errors, self.for_file(self.path.name).encoded(good))
        paths, good, failed = paths_of(self.path, good, context)
        return FileBatch(good, united(errors, failed), None, paths)

    def encode_part(self, batch: Batch, context: RunContext) -> tuple[Outputs, Sequence[bytes]]:
        encoded = self.encode(batch, context)
        return {"out": encoded.good, "error": encoded.errors}, self.as_part(
            encoded.good, encoded.content, context.engine
        )

    def begin(self, files: Files, context: RunContext) -> Transaction[FileBatch]:
        if isinstance(self.path, Path):
            return SingleFileTransaction(self, self.path, files, context)
        return MultiFileTransaction(self, files, context)


def check_fields(writer: Writer, schema: Schema, context: Context) -> None:
    if problem := writer.schema_error(schema):
        message, _, hint = problem.partition("\n")
        context.refuse(context.fault((), message, hint or None))


def split_unwritable(writer: Writer, batch: Batch, context: Context) -> tuple[Batch, Batch]:
    """Splits a batch into the rows that the format can hold, and the others as error rows."""
    if (failures := writer.unwritable_rows(batch)) is None:
        return batch, refused(batch.cleared(), context, None, "")
    is_refused = mask_of(failures["row"], len(batch))
    return batch.filter(~is_refused), refused(batch.filter(is_refused), context, failures["field"], failures["message"])
