from collections.abc import Iterable
from pathlib import Path

import polars as pl
from pydantic import Field

from headrace.connectors.files.target import finished
from headrace.connectors.files.transactions import MultiFileTransaction
from headrace.connectors.files.writer import FileWriter
from headrace.formats.core.table import failures_where
from headrace.formats.core.writer import FormatOutput, WriteTarget
from headrace.sdk import Batch, FieldName, Files, RunContext, RunError, Schema, quoted, shown, suggest
from headrace.sdk.data import BINARY, NIL, STRING, type_name


class WriteFile(FileWriter):
    """Write each row's `content` as a whole file, and pass the row on. Text is written as UTF-8."""

    icon = "file-pencil"
    keywords = ("put file", "whole file", "binary", "blob", "save")

    field: FieldName = Field(default="content", description="The field that holds the text or the bytes.")

    def schema_error(self, schema: Schema) -> str | None:
        if self.field not in schema:
            return f"there is no field {quoted(self.field)}\n{suggest(self.field, schema) or ''}"
        if (dtype := schema[self.field]) not in (STRING, BINARY, NIL):
            return f"field {self.field} is a {type_name(dtype)}, and a string or binary is needed"
        return None

    def unwritable_rows(self, batch: Batch) -> pl.DataFrame | None:
        is_nil = batch.column(self.field).is_null()
        return failures_where(is_nil, self.field, "it is nil, so there is nothing to write")

    def can_append(self, name: str) -> bool:
        return True

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        target.start()
        return _ContentOutput(target, self.field)

    def begin(self, files: Files, context: RunContext) -> "_WholeFilesTransaction":
        return _WholeFilesTransaction(self, files, context)


class _ContentOutput(FormatOutput):
    def __init__(self, target: WriteTarget, field: str) -> None:
        super().__init__(target)
        self._field = field

    def add(self, batch: Batch, encoded: None) -> None:
        super().add(batch, batch.column(self._field).cast(BINARY))


class _WholeFilesTransaction(MultiFileTransaction):
    def __init__(self, step: WriteFile, files: Files, context: RunContext) -> None:
        super().__init__(step, files, context)
        self._field = step.field

    def add(self, path: Path, frame: pl.DataFrame) -> None:
        if frame.height and self._step.mode == "replace" and (frame.height > 1 or path in self._frames):
            raise RunError(
                f"more than one row would be the whole of {shown(path)}\n"
                "Give each row its own `path`, join them with `serialize`, or set `mode: append`."
            )
        if frame.height:
            super().add(path, frame.get_column(self._field).to_frame())

    def write(self, path: Path, schema: Schema, frames: Iterable[pl.DataFrame]) -> None:
        is_text = schema[self._field] == STRING
        with finished(self._step.target(path, self._files, self._context, may_compress=is_text)) as target:
            self._step.fill(target.open_output(self._step, schema), frames)
