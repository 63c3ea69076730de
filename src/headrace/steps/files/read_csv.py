import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.data.batch import Batch, Origin
from headrace.data.error_rows import READER_ERROR_FIELDS, REJECT_FIELDS, reader_error_rows
from headrace.data.errors import RunError, counted, quoted, reason, shown
from headrace.data.frames import repeated, with_fields
from headrace.data.parsing import check_pattern
from headrace.data.types import LONG, STRING, Schema, kind
from headrace.flow.context import Context
from headrace.flow.settings import Charset, FieldType, FilePath, Settings, Sign
from headrace.flow.step import IndependentReading, Outputs, Reading, Schemas, Source
from headrace.formats.charsets import as_utf8, is_ready
from headrace.formats.csv.dialect import FormatError
from headrace.formats.csv.layout import Options
from headrace.formats.csv.table import Block, Declared, Table, open_table
from headrace.formats.csv.window import Snapshot


class CsvField(Settings):
    shorthand = "type"

    type: FieldType
    column: str | int | None = None
    format: str | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.type.is_nested():
            raise ValueError(f"a {kind(self.type)} cannot be read from delimited text\nRead it as a string.")
        if self.format is not None:
            if not self.type.is_temporal():
                raise ValueError("only a date or a datetime takes a `format`")
            check_pattern(self.format, self.type)
        return self


class ReadCsv(Source):
    """Read a delimited file. A record that cannot be read leaves by `error`, with its line and its text."""

    path: FilePath = Field(description="The file.", examples=["./movies.csv"])
    fields: dict[str, CsvField] | None = Field(
        default=None,
        min_length=1,
        description="The fields to read: name to type, or to `{type, column, format}`. `column` is a header or an "
        "index from 0, and `format` a strftime pattern. Without this, every column is read and its type inferred.",
        examples=['{year: long, day: {type: date, column: Released, format: "%d.%m.%Y"}}'],
    )
    infer: Literal["sample", "all"] = Field(
        default="sample", description="Infer types from the first megabyte, or from every value, in a pass of its own."
    )
    header: bool = Field(default=True, description="Whether the first record names the columns.")
    separator: Sign | None = Field(
        default=None, description="Found from the file among `,`, `;`, tab and `|`, unless set."
    )
    quote: Sign = Field(default='"', description="The sign around values that hold separators or line ends.")
    skip_rows: int | None = Field(
        default=None,
        ge=0,
        le=100_000,
        description="Lines to pass over before the header. Unless set, a line that looks like a title is an error.",
    )
    charset: Charset = Field(default="utf-8", description="How the text is encoded.", examples=["cp1252", "utf-16"])
    keep_blank: bool = Field(default=False, description="Give a row of nils for a blank line, instead of skipping it.")
    file_field: str | None = Field(default=None, min_length=1, description="A field to add, with the file's path.")
    line_field: str | None = Field(default=None, min_length=1, description="A field to add, with the record's line.")

    @model_validator(mode="after")
    def _signs_differ(self) -> Self:
        if self.quote in (self.separator or ",;|\t") + " ":
            raise ValueError(f"{quoted(self.quote)} cannot be the quote, as it could separate or pad values")
        return self

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if context.may_peek and not os.path.exists(self.path):  # noqa: PTH110 - Path.exists can raise
            context.warn(context.fault(("path",), f"there is no file {shown(self.path)} yet"))
        elif context.may_peek and self.infer == "sample" and is_ready(self.path, self.charset):
            try:
                return self._gates(self._table(context).schema, context)
            except FormatError as error:
                context.warn(context.fault(("path",), f"{shown(self.path)}: {error.message}"))
            except RunError as error:
                context.warn(context.fault(("path",), str(error)))
        return self._gates(self._declared_schema(), context)

    def open(self, context: Context) -> Reading[Any, Any, Any]:
        try:
            table = self._table(context)
        except FormatError as error:
            return _NoRows(self.path, self._gates(self._declared_schema(), context), error)
        if not table.layout.headers:
            context.say("warning", f"{quoted(shown(self.path))} is empty")
            return _NoRows(self.path, self._gates(self._declared_schema(), context), None)
        if self.separator is None and table.layout.dialect.separator != b",":
            context.say("info", f"values are separated by {quoted(table.layout.dialect.separator.decode())}")
        block_bytes = int(context.engine.rows_in_batch(table.record_bytes) * table.record_bytes)
        return _Blocks(self, table, self._gates(table.schema, context), max(1, block_bytes))

    def _table(self, context: Context) -> Table:
        options = Options(self.separator, self.quote, self.skip_rows, self.header)
        declared = self.fields and tuple(
            Declared(name, field.type, field.column, field.format) for name, field in self.fields.items()
        )
        try:
            file = Snapshot.of(as_utf8(self.path, self.charset, context.scratch))
            return open_table(file, options, declared or None, self.keep_blank, self.infer == "all")
        except OSError as error:
            if error.filename != str(self.path):
                raise
            raise FormatError(f"cannot read it: {reason(error)}") from None
        except UnicodeError as error:
            raise FormatError(f"it is not {self.charset} text ({error}); set `charset`") from None

    def _declared_schema(self) -> Schema | None:
        return {name: field.type for name, field in self.fields.items()} if self.fields else None

    def _gates(self, read: Schema | None, context: Context) -> Schemas:
        if not read:
            return {"error": READER_ERROR_FIELDS}
        schema = dict(read)
        for setting, name, dtype in (("file_field", self.file_field, STRING), ("line_field", self.line_field, LONG)):
            if name in schema:
                context.refuse(context.fault((setting,), f"there already is a field {quoted(str(name))}"))
            if name is not None:
                schema[name] = dtype
        return {"out": schema, "error": READER_ERROR_FIELDS}


class _Cursor(NamedTuple):
    offset: int
    line: int
    blank_count: int


class _Blocks(Reading[int, Block, _Cursor]):
    """Each split is a range of bytes, read on a guess at where its first record starts."""

    def __init__(self, step: ReadCsv, table: Table, schemas: Schemas, block_bytes: int) -> None:
        self.schemas = schemas
        self._step = step
        self._table = table
        self._block_bytes = block_bytes
        self._origin = Origin(shown(step.path), is_file=True)

    def splits(self) -> Sequence[int]:
        start = self._table.layout.start
        return range(start, max(start + 1, self._table.file.size), self._block_bytes)

    def read(self, split: int, context: Context) -> Block:
        return self._table.read(self._table.guess_start(split), self._table.guess_start(split + self._block_bytes))

    def settle(self, split: int, piece: Block, cursor: _Cursor | None, context: Context) -> tuple[Outputs, _Cursor]:
        step, table = self._step, self._table
        cursor = cursor or _Cursor(table.layout.start, table.layout.line, table.trailing_blanks)
        block = piece if piece.start == cursor.offset else table.read(cursor.offset, piece.stop)
        lines = block.lines + cursor.line
        added = {step.file_field: repeated(str(step.path), STRING, len(lines)), step.line_field: lines}
        rows = with_fields(block.rows, {name: values for name, values in added.items() if name is not None})
        rejects = with_fields(block.rejects, {"line": block.rejects["line"] + cursor.line})
        cursor = _Cursor(block.end, cursor.line + block.line_count, cursor.blank_count + block.blank_count)
        if split == self.splits()[-1] and cursor.blank_count:
            context.say("info", f"skipped {counted(cursor.blank_count, 'blank line')}")
        errors = reader_error_rows(rejects, context.step, str(step.path), self._origin)
        return {"out": Batch.at(rows, lines, self._origin), "error": errors}, cursor


class _NoRows(IndependentReading[None]):
    """A file that is empty or cannot be read."""

    def __init__(self, path: Path, schemas: Schemas, error: FormatError | None) -> None:
        self.schemas = schemas
        self._path = path
        self._rejects = [(error.line, error.field, error.message, None)] if error else []

    def splits(self) -> Sequence[None]:
        return [None]

    def read(self, split: None, context: Context) -> Outputs:
        rejects = pl.DataFrame(self._rejects, schema=REJECT_FIELDS, orient="row")
        errors = reader_error_rows(rejects, context.step, str(self._path), Origin(shown(self._path), is_file=True))
        return {gate: Batch.empty(schema) for gate, schema in self.schemas.items()} | {"error": errors}
