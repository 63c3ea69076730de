"""Opens a sheet of an xlsx, xlsb, xls or ods workbook. A sheet is read whole, and typed from all its cells."""

import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import polars as pl
from pydantic import AfterValidator, Field

from headrace.data.errors import counted, quoted, suggest
from headrace.data.frames import frame_of
from headrace.data.inference import infer
from headrace.data.nested import merged_type
from headrace.data.types import DOUBLE, LOCAL_DATETIME, LONG, NIL, STRING
from headrace.formats.core.columns import folded, loose_name
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.grid import GridReader
from headrace.formats.core.table import DecodedRows, DetectionReport, Table, failures_where, first_failures, rejects_of
from headrace.formats.core.text_fields import Conversion, convert, without_nil_markers
from headrace.formats.inference.hazards import text_hazards
from headrace.formats.inference.schema import SchemaInference
from headrace.formats.sections.header import find_header
from headrace.formats.sections.lines import TOP_LINES, Line, top_lines
from headrace.formats.sections.tiers import joined_names
from headrace.sdk.comparisons import ComparisonKind
from headrace.settings.engine import Engine
from headrace.settings.form_marks import SheetOf

if TYPE_CHECKING:
    from headrace.formats.excel.cells import CellColumn
    from headrace.formats.excel.sheet import Sheet
    from headrace.formats.excel.workbook import Workbook

_RANGE = re.compile(r"\$?([A-Z]{1,3})\$?([1-9][0-9]{0,6})?(?::\$?([A-Z]{1,3})\$?([1-9][0-9]{0,6})?)?")
_NOTES = re.compile("(?i:notes?|read ?me|about|info|instructions|cover)")
_MOST_NOTES = 30


def _range(text: str) -> str:
    if not _RANGE.fullmatch(text.upper()):
        raise ValueError(f"{quoted(text)} is not a range such as B3:F200, B:F or B3")
    return text.upper()


class ExcelReader(GridReader):
    """Reads one sheet of a workbook, detecting its header and types."""

    sheet: Annotated[str, SheetOf()] | int | None = Field(
        default=None, description="A sheet's name, or its index from 0. It is needed where several hold data."
    )
    range: Annotated[str, AfterValidator(_range)] | None = Field(
        default=None,
        description="The cells to read, header included, or the first of them.",
        examples=["B3:F200", "B3"],
    )

    def table(self, document: Document, scratch: Path | None) -> Table:
        from headrace.formats.excel.workbook import opened

        found = DetectionReport()
        with opened(document) as book:
            rows = self._within_range(book.sheet(self._sheet_name(book, found)))
        headers, rows, rejects = self._header_and_data(rows, found)
        rows = self._without_blanks(rows, len(headers), found)
        columns = self.columns(headers)
        if self.fields is None:
            columns = {name: at for name, at in columns.items() if headers[at] or rows.columns[at].all_kinds}
        declared = self.fields or {}
        cells = {
            name: rows.column(at).split(shown_digits=name in declared and declared[name].type != DOUBLE)
            for name, at in columns.items()
        }
        return _SheetTable(cells, self._conversions(cells, found), rows.numbers, rejects, found)

    def _sheet_name(self, book: "Workbook", found: DetectionReport) -> str:
        if self.sheet is not None:
            alike = [name for name in book.names if folded(name) == folded(str(self.sheet))]
            if alike or (isinstance(self.sheet, int) and self.sheet < len(book.names)):
                return alike[0] if alike else book.names[int(self.sheet)]
            raise FormatError(f"there is no sheet {quoted(str(self.sheet))}. {suggest(str(self.sheet), book.names)}")
        if len(names := book.visible or book.names) == 1:
            return names[0]
        tops = {name: _top_lines(self._within_range(book.top(name, 50 * TOP_LINES))) for name in names}
        filled = [name for name in names if tops[name]] or names[:1]
        if len(filled) > 1 and (wanted := self.headers_wanted()) and self.header:
            having = [
                name for name in filled if any({loose_name(c or "") for c in top.cells} >= wanted for top in tops[name])
            ]
            filled = having or filled
        tables = [name for name in filled if not _is_notes(name, tops[name])]
        if len(filled := tables or filled) != 1:
            raise FormatError(f"the sheets {', '.join(map(quoted, filled))} all hold data; set `sheet` to one of them")
        found.add(f"read the sheet {quoted(filled[0])}", sheet=filled[0])
        return filled[0]

    def _within_range(self, sheet: "Sheet") -> "Sheet":
        from headrace.formats.excel.parts import column_index

        corners = _RANGE.fullmatch(self.range or "")
        left, top, right, bottom = corners.groups() if corners else (None,) * 4
        if left:
            sheet = sheet.between_columns(column_index(left), column_index(right) + 1 if right else None)
        first = int(top or 1) + (self.skip_rows or 0)
        return sheet.where((sheet.numbers >= first) & (sheet.numbers <= int(bottom or sys.maxsize)))

    def _header_and_data(self, rows: "Sheet", found: DetectionReport) -> tuple[list[str], "Sheet", pl.DataFrame]:
        """The columns' names, the rows that are records, and the rows that are rejected."""
        from headrace.formats.excel.body import without_extras

        if not (tops := _top_lines(rows)):
            return [], rows[:0], rejects_of([])
        if not self.header:
            return [""] * len(rows.columns), rows.where(rows.numbers >= tops[0].number), rejects_of([])
        corners = _RANGE.fullmatch(self.range or "")
        first_line = int((corners and corners[2]) or 1)
        tiers = find_header(tops, self.hints(self.skip_rows is not None or self.range is not None), first_line, found)
        header = tops[tiers.start : tiers.stop]
        names, rows = joined_names([tier.cells for tier in header]), rows.where(rows.numbers > header[-1].number)
        if len(names) == 1:
            return names, rows, rejects_of([])
        return names, *without_extras(self, header, rows, first_line, found)

    def _without_blanks(self, rows: "Sheet", width: int, found: DetectionReport) -> "Sheet":
        if self.keep_blank or width == 1:
            return rows
        filled = rows.where(rows.kinds != 0)
        if filled.height < rows.height:
            found.add(f"skipped {counted(rows.height - filled.height, 'blank row')}")
        return filled

    def _conversions(
        self, cells: Mapping[str, "CellColumn"], found: DetectionReport
    ) -> dict[str, tuple[Conversion, Conversion]]:
        """Two conversions for each field: for its text cells, whose formats vary, and for its typed cells."""
        from headrace.formats.excel.cells import plain_texts

        declared = self.fields or {}
        inference = SchemaInference(declared, self, dot_may_group=True)
        # Most columns have no text cells, and a wide sheet would pay for each call on them.
        texts = {name: column.text if column.text.count() else column.text[:0] for name, column in cells.items()}
        inference.observe({name: text.str.strip_chars(" ") if len(text) else text for name, text in texts.items()})
        conversions = {}
        for name, own in inference.conversions(True, found).items():
            typed, dtype, text = cells[name].typed, own.dtype, texts[name]
            has_text = len(text := without_nil_markers(text).drop_nulls() if len(text) else text)
            if name in declared:
                dtype = LOCAL_DATETIME if isinstance(dtype, pl.Datetime) and not has_text else dtype
            elif typed.null_count() < len(typed):
                dtype = merged_type(infer(typed) if typed.dtype == STRING else typed.dtype, dtype if has_text else NIL)
                if dtype == DOUBLE and own.dtype == LONG and text.str.contains("[0-9]{16}").any():
                    dtype = STRING
                found.hazards.pop((name, ComparisonKind.ORDER), None)
                if dtype == STRING:
                    found.hazards |= text_hazards(name, plain_texts(typed).fill_null(cells[name].text))
                if dtype == STRING and 0 < has_text < len(typed) - typed.null_count():
                    found.warn(f"field {name} is text, as it has cells of text such as {quoted(text[0][:50])}")
            for_text = Conversion(STRING) if dtype == STRING else own._replace(dtype=dtype, is_inferred=False)
            conversions[name] = for_text, Conversion(dtype)
        return conversions


@dataclass
class _SheetTable(Table):
    cells: Mapping[str, "CellColumn"]
    conversions: Mapping[str, tuple[Conversion, Conversion]]
    lines: pl.Series
    rejects: pl.DataFrame
    found: DetectionReport

    def __post_init__(self) -> None:
        self.schema = {name: conversion.dtype for name, (conversion, _) in self.conversions.items()}

    def with_text(self, names: Collection[str]) -> "_SheetTable":
        as_text = dict.fromkeys(names, (Conversion(STRING), Conversion(STRING)))
        return replace(self, conversions={**self.conversions, **as_text})

    def splits(self, engine: Engine) -> list[slice]:
        size = engine.rows_in_batch(16 * len(self.cells))
        return [slice(at, at + size) for at in range(0, max(1, len(self.lines)), size)]

    def read(self, split: slice) -> DecodedRows:
        from headrace.formats.excel.cells import plain_texts

        lines = self.lines[split]
        text = {name: column.text[split] for name, column in self.cells.items()}
        typed = {name: column.typed[split] for name, column in self.cells.items()}
        typed = {name: each if each.dtype == self.schema[name] else plain_texts(each) for name, each in typed.items()}
        of_text, text_failures = convert(text, {name: pair[0] for name, pair in self.conversions.items()}, len(lines))
        others, failures = convert(typed, {name: pair[1] for name, pair in self.conversions.items()}, len(lines))
        values = {name: _either(others[name], of_text[name]) for name in self.schema}
        errors = {name: column.errors[split] for name, column in self.cells.items()}
        broken = (
            failures_where(cells.is_not_null(), name, "the cell has the error " + cells.drop_nulls())
            for name, cells in errors.items()
            if cells.count()
        )

        def rows_as_text(rows: pl.Series) -> pl.Series:
            cells = (
                plain_texts(typed[name][rows]).fill_null(text[name].fill_null(errors[name])[rows]).fill_null("")
                for name in text
            )
            return pl.select(pl.concat_str(*cells, separator="\t")).to_series()

        part = DecodedRows.of(frame_of(values, len(lines)), lines)
        part = part.rejecting(first_failures([*broken, text_failures, failures]), rows_as_text)
        after = self.lines[split.start - 1] if split.start else 0
        up_to = lines[-1] if split.stop < len(self.lines) else sys.maxsize
        return part.with_rejects(self.rejects.filter(pl.col("line").is_between(after + 1, up_to)))


def _either(first: pl.Series, second: pl.Series) -> pl.Series:
    """The values of two series, of which at most one has a value in each row."""
    if not first.count() or not second.count():
        return second if second.count() else first
    return first.fill_null(second)


def _top_lines(rows: "Sheet") -> list[Line]:
    top = rows.where((is_filled := rows.kinds != 0) & (is_filled.cum_sum() <= TOP_LINES))
    return top_lines(top.without_blanks().lines(top.numbers[0])) if top.height else []


def _is_notes(name: str, lines: list[Line]) -> bool:
    """Whether a sheet is only notes: a few one-cell lines that its name or their length shows to be prose."""
    cells = [[cell for cell in line.cells if cell] for line in lines]
    if len(lines) > _MOST_NOTES or any(len(row) > 1 for row in cells) or not cells:
        return False
    return bool(_NOTES.fullmatch(name)) or all(len(row[0].split()) > 3 for row in cells[1:] or cells)
