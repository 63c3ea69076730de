"""The settings of a sheet to write, and the limits on what it holds."""

import re

import polars as pl
from pydantic import Field, field_validator

from headrace.data.batch import Batch
from headrace.data.errors import RunError, quoted
from headrace.data.frames import columns
from headrace.data.text import texts
from headrace.data.types import BINARY, STRING, Schema
from headrace.formats.core.table import failures_where, first_failures
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget
from headrace.formats.excel.package import SheetRows, write_workbook

MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767


class ExcelWriter(Writer):
    """Writes one sheet of an xlsx workbook."""

    is_text = False

    sheet: str = Field(default="Sheet1", description="The sheet's name. Several writers may fill one workbook.")
    header: bool = Field(default=True, description="Start with the fields' names, in bold and kept in view.")

    @field_validator("sheet")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not 0 < len(name.encode("utf-16-le")) <= 62 or re.search(r"[\[\]:*?/\\\x00-\x1f]|^'|'$", name):
            raise ValueError(
                f"{quoted(name)} cannot name a sheet\nIt takes 1 to 31 characters, and none of [ ] : * ? / \\."
            )
        return name

    def schema_error(self, schema: Schema) -> str | None:
        if len(schema) > MOST_COLUMNS:
            return f"a sheet holds {MOST_COLUMNS:,} columns, and the rows have {len(schema):,} fields"
        if any(len(name.encode("utf-16-le")) > 2 * MOST_CHARACTERS for name in schema if self.header):
            return f"a field's name is longer than the {MOST_CHARACTERS:,} characters that a cell holds"
        return super().schema_error(schema)

    def unwritable_rows(self, batch: Batch) -> pl.DataFrame | None:
        frame = batch.frame
        message = f"it is longer than the {MOST_CHARACTERS:,} characters that a cell holds"
        return first_failures(
            failures_where(_is_too_long(texts(values)), name, message)
            for name, values in columns(frame).items()
            if values.dtype in (STRING, BINARY) or values.dtype.is_nested()
        )

    def check_row_limit(self, rows: int) -> None:
        if rows > MOST_ROWS - self.header:
            raise RunError(
                f"there are more rows than the {MOST_ROWS - self.header:,} that a sheet holds\n"
                "Share them among sheets or files, or write Parquet or CSV."
            )

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        return _SheetOutput(target, self, schema)


class _SheetOutput(FormatOutput):
    def __init__(self, target: WriteTarget, writer: ExcelWriter, schema: Schema) -> None:
        super().__init__(target)
        self._writer = writer
        self._schema = schema
        self._frames: list[pl.DataFrame] = []

    def add(self, batch: Batch, encoded: None) -> None:
        self._frames.append(batch.frame)
        self._writer.check_row_limit(sum(map(len, self._frames)))

    def finish(self) -> None:
        write_workbook(self.target, [SheetRows(self._writer.sheet, self._writer.header, self._schema, self._frames)])


def _is_too_long(text: pl.Series) -> pl.Series:
    # A character beyond the first plane counts as two.
    is_long = text.str.len_bytes() > MOST_CHARACTERS
    if not is_long.any():
        return is_long
    return text.str.len_chars() + text.str.count_matches(r"[\x{10000}-\x{10ffff}]") > MOST_CHARACTERS
