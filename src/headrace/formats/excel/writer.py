"""Writes rows as sheets of an xlsx workbook. A number or date that a cell cannot hold exactly is written as text."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl
from pydantic import Field, field_validator

from headrace.data.batch import Batch
from headrace.data.errors import RunError, quoted
from headrace.data.frames import columns, repeated
from headrace.data.text import texts
from headrace.data.types import BINARY, BOOLEAN, DATE, DOUBLE, LOCAL_DATETIME, LONG, STRING, Schema, keep_where
from headrace.formats.core.table import failures_where, first_failures
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget

MOST_ROWS = 1_048_576
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767

_EPOCH_DAY = (date(1970, 1, 1) - date(1899, 12, 30)).days
# Before March 1900 a spreadsheet's days are off by one, as it takes that year for a leap year.
_DAYS = (61, (date(9999, 12, 31) - date(1899, 12, 30)).days + 1)
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_WIDTHS = (10, 60)
_ROWS_TO_MEASURE = 200


class SheetRows(NamedTuple):
    """The name, schema and rows of one sheet to write."""

    name: str
    has_header: bool
    schema: Schema
    frames: Iterable[pl.DataFrame]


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


class _FullPrecision(float):
    """A float that is formatted exactly. XlsxWriter would print only 16 of the 17 digits that it can need."""

    def __format__(self, _spec: str) -> str:
        return repr(float(self)).removesuffix(".0")


def write_workbook(target: WriteTarget, sheets: Sequence[SheetRows]) -> None:
    from xlsxwriter import Workbook

    target.start()
    with TemporaryDirectory(dir=target.scratch) as folder:
        book = Workbook(target, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        book.set_properties({"created": datetime(1980, 1, 1)})
        try:
            for rows in sheets:
                _fill(book, rows)
        finally:
            book.close()


def _fill(book: Any, rows: SheetRows) -> None:
    sheet, line = book.add_worksheet(rows.name), 0
    if rows.has_header:
        bold = book.add_format({"bold": True})
        for at, name in enumerate(rows.schema):
            sheet.write_string(0, at, name, bold)
        sheet.freeze_panes(1, 0)
        line = 1
    formats = [
        book.add_format({"num_format": code}) if (code := _format_code(dtype)) else None
        for dtype in rows.schema.values()
    ]
    widths, measured = [len(name) if rows.has_header else 0 for name in rows.schema], 0
    for frame in rows.frames:
        fields = list(columns(frame).values())
        if measured < _ROWS_TO_MEASURE:
            tops = (values.head(_ROWS_TO_MEASURE - measured) for values in fields)
            lengths = (texts(top).str.len_chars().fill_null(0) for top in tops)
            widths = [max([width, *more]) for width, more in zip(widths, lengths, strict=True)]
            measured += frame.height
        for start in range(0, frame.height, 10_000):
            for cells in zip(*(_cells(values.slice(start, 10_000)) for values in fields), strict=True):
                for at, cell in enumerate(cells):
                    if type(cell) is float:
                        sheet.write_number(line, at, _FullPrecision(cell), formats[at])
                    elif type(cell) is str:
                        sheet.write_string(line, at, cell)
                    elif cell is not None:
                        sheet.write_boolean(line, at, cell)
                line += 1
    for at, width in enumerate(widths):
        sheet.set_column(at, at, min(max(width + 2, _WIDTHS[0]), _WIDTHS[1]))


def _cells(values: pl.Series) -> list[Any]:
    if values.dtype == BOOLEAN:
        return values.to_list()
    numbers = _numbers(values)
    if numbers.null_count() == values.null_count():
        return numbers.to_list()
    return [text if number is None else number for number, text in zip(numbers, texts(values), strict=True)]


def _numbers(values: pl.Series) -> pl.Series:
    """The values as cell numbers, or nil where inexact: a spreadsheet keeps 15 digits, milliseconds, and no zone."""
    if values.dtype == DOUBLE:
        return keep_where(values, values.is_finite() & ((values.abs() > 1e-307) | (values == 0)))
    if values.dtype == LONG or values.dtype.is_decimal():
        text = values.cast(STRING)
        trimmed = text.str.replace(r"(\.[0-9]*?)0*$", "${1}")
        digits = trimmed.str.replace(".", "", literal=True).str.strip_chars_start("-0")
        return keep_where(text.cast(DOUBLE), digits.str.len_bytes() <= 15)
    if values.dtype in (DATE, LOCAL_DATETIME):
        ticks = values.to_physical()
        days = ticks / (1 if values.dtype == DATE else _MICROSECONDS_IN_A_DAY) + _EPOCH_DAY
        is_held = days.is_between(*_DAYS, closed="left") & ((ticks % 1000 == 0) | (values.dtype == DATE))
        return keep_where(days, is_held)
    return repeated(None, DOUBLE, len(values))


def _format_code(dtype: pl.DataType) -> str | None:
    if isinstance(dtype, pl.Decimal):
        return "0." + "0" * min(dtype.scale, 30) if dtype.scale else "0"
    return {LONG: "0", DATE: "yyyy-mm-dd", LOCAL_DATETIME: "yyyy-mm-dd hh:mm:ss"}.get(dtype)


def _is_too_long(text: pl.Series) -> pl.Series:
    # A character beyond the first plane counts as two.
    is_long = text.str.len_bytes() > MOST_CHARACTERS
    if not is_long.any():
        return is_long
    return text.str.len_chars() + text.str.count_matches(r"[\x{10000}-\x{10ffff}]") > MOST_CHARACTERS
