"""Opens fixed-width text. Its columns are declared, or found from the blanks that run down between them."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl
from pydantic import Field

from headrace.data.errors import quoted
from headrace.data.frames import frame_of
from headrace.data.types import NIL, STRING, keep_where
from headrace.formats.core.columns import field_names, folded
from headrace.formats.core.document import Document, FormatError, require_few_columns
from headrace.formats.core.lines import Lines
from headrace.formats.core.reader import DeclaredField, SkipRows, TextReader
from headrace.formats.core.records import RecordChunk, RecordDecoder, RecordPasses, RecordTable, inferred_table
from headrace.formats.core.table import (
    SAMPLE_BYTES,
    DecodedRows,
    DetectionReport,
    Table,
    failures_where,
    first_failures,
)
from headrace.formats.core.text_fields import convert
from headrace.formats.inference.numbers import NumberSettings
from headrace.formats.inference.schema import SchemaInference
from headrace.formats.sections.header import require_names
from headrace.formats.sections.lines import TOP_LINES, Line

_RULER = r"[-=+ ]*[-=][-=+ ]*"


class _Column(NamedTuple):
    start: int
    """The index of the first character, from 0."""
    width: int | None
    """The number of characters, or None for the rest of the line."""


class FixedWidthReader(NumberSettings, TextReader):
    """Reads fixed-width text, with declared or detected column positions."""

    has_text_records = True

    is_flat = True
    has_widths = True

    fields: dict[str, DeclaredField] | None = Field(
        default=None,
        min_length=1,
        description="The fields to read: name to `{type, width, start, format}`. A field starts where the one before "
        "ends, unless `start` gives its first character, from 1. Without this, the columns are found from the file.",
        examples=["{id: {type: long, width: 6}, name: {type: string, width: 20}}"],
    )
    header: bool | None = Field(
        default=None,
        description="Whether the first line names the columns. Unless set, it does if no `fields` are declared, or if "
        "it holds their names.",
    )
    skip_rows: SkipRows = Field(default=None, description="Lines to skip at the top.")
    short_lines: Literal["error", "pad"] = Field(
        default="error", description="What becomes of a line that ends before its last declared field starts."
    )

    def table_of_records(self, model: Table, text: str, line: int) -> Table:
        assert isinstance(model, RecordTable), "this reader has opened it"
        return model.with_records(text, line).with_text([name for name, dtype in model.schema.items() if dtype == NIL])

    def table(self, document: Document, scratch: Path | None) -> Table:
        found = DetectionReport()
        lines = Lines.of(document).after(self.skip_rows or 0)
        sample = lines.read((lines.start, lines.start + SAMPLE_BYTES))
        top = sample.text.head(2).to_list()
        has_ruler = len(top) > 1 and bool(re.fullmatch(_RULER, top[1])) and self.header is not False
        if self.fields:
            columns = self._declared_columns()
            names = [folded(name) for name in columns]
            cells = list(map(folded, _cells(top[0], columns))) if top else []
            has_header = self.header or (self.header is None and bool(top) and all(map(_is_named, cells, names)))
        else:
            has_header = self.header is not False
            columns = _found_columns(sample.text, has_header, has_ruler)
            if self.header is None and top and not has_ruler:
                numbered = zip(sample.lines + lines.first_line, sample.text.head(TOP_LINES), strict=False)
                require_names([Line(number, _cells(record, columns)) for number, record in numbered])
            found.fields = {
                name: {"width": width or sample.text.str.len_chars().max() - start}  # type: ignore[operator]
                for name, (start, width) in columns.items()
            }
        if has_header and top:
            lines = lines.after(sample.lines[1 if has_ruler else 0] + 1)
            found.settings["header"] = True
            if self.header is None and self.fields:
                found.add("its first line is a header")
        table = inferred_table(lines, lambda: _FixedWidthDecoder(self, columns), self.infers_from_all(), found)
        for name, widths in found.fields.items():
            table.found.fields[name] = widths | table.found.fields.get(name, {})
        return table

    def _declared_columns(self) -> dict[str, _Column]:
        columns, end = {}, 0
        for name, field in (self.fields or {}).items():
            columns[name] = _Column(end if field.start is None else field.start - 1, field.width)
            end = columns[name].start + (field.width or 0)
        return columns


class _FixedWidthDecoder(RecordDecoder):
    def __init__(self, reader: FixedWidthReader, columns: dict[str, _Column]) -> None:
        self._fields = reader.fields or {}
        self._numbers = NumberSettings(decimal=reader.decimal, thousands=reader.thousands, currency=reader.currency)
        self._is_padded = reader.short_lines == "pad"
        self._columns = columns

    def infer_schema(self, passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        inference = SchemaInference(self._fields, self._numbers)
        inference.observe(self._texts(pl.Series(dtype=STRING)))
        for records in passes():
            inference.observe(self._texts(records))
        self.conversions = inference.conversions(is_all_seen, found)
        self.schema = {name: conversion.dtype for name, conversion in self.conversions.items()}
        self.needs_more_records = inference.is_ambiguous

    def decode(self, chunk: RecordChunk) -> DecodedRows:
        height = len(chunk.text)
        values, failures = convert(self._texts(chunk.text), self.conversions, height)
        misplaced = self._wrong_lengths(chunk.text) if self._fields else self._overrun(chunk.text)
        part = DecodedRows.of(frame_of(values, height), chunk.lines)
        return part.rejecting(first_failures([*misplaced, failures]), chunk.text.gather)

    def _texts(self, records: pl.Series) -> dict[str, pl.Series]:
        cells = {name: records.str.slice(*column).str.strip_chars(" ") for name, column in self._columns.items()}
        return {name: keep_where(text, text != "") for name, text in cells.items()}

    def _wrong_lengths(self, records: pl.Series) -> Iterator[pl.DataFrame | None]:
        """Fails lines of the wrong length. Programs trim trailing blanks, so only a last number must be complete."""
        name, (start, width) = max(self._columns.items(), key=lambda pair: pair[1].start)
        lengths, end = records.str.len_chars(), start + (width or 0)
        if not self._is_padded:
            message = f"it has fewer than the {start} characters before field {name}; `short_lines: pad` allows that"
            yield failures_where(lengths < start, None, message)
        if self._fields[name].type.is_numeric():
            is_cut = (lengths < end) & records.str.slice(start).str.contains("^(?: +[^ ]|0[0-9])")
            yield failures_where(is_cut, name, "the line ends in the middle of this number")
        if not any(field.start for field in self._fields.values()):
            is_long = records.str.slice(end).str.contains("[^ ]")
            yield failures_where(is_long, None, f"it has more than the {end} characters that the fields take")

    def _overrun(self, records: pl.Series) -> Iterator[pl.DataFrame | None]:
        message = "a value runs across the start of this column; declare the `fields` with their widths"
        for name, (start, _) in self._columns.items():
            if start:
                yield failures_where(records.str.slice(start - 1, 2).str.contains("[^ ]{2}"), name, message)


def _cells(record: str, columns: Mapping[str, _Column]) -> list[str]:
    return [record[start:][:width].strip() for start, width in columns.values()]


def _is_named(cell: str, name: str) -> bool:
    """Whether a header cell is the field's name, which may have been truncated to fit."""
    return cell == name or (len(cell) > 3 and name.startswith(cell))


def _found_columns(records: pl.Series, has_header: bool, has_ruler: bool) -> dict[str, _Column]:
    if records.is_empty():
        return {}
    if records.str.contains("\t", literal=True).any():
        raise FormatError("it has tabs, which have no fixed width; use `read_csv`, or declare the `fields`")
    filled = 0
    for line in records.slice(1, 1) if has_ruler and " " in records[1].strip() else records:
        filled |= int(re.sub("[^ ]", "1", line.replace("+", " ") if has_ruler else line).replace(" ", "0")[::-1], 2)
    header = records[0] if has_header else ""
    runs = [found.span() for found in re.finditer("1+", f"{filled:b}"[::-1])]
    # A run with no name above it, one blank after another, is the second word of its values.
    starts = [
        start
        for index, (start, stop) in enumerate(runs)
        if not (index and has_header and not header[start:stop].strip() and start - runs[index - 1][1] == 1)
    ]
    require_few_columns(len(starts))
    if len(starts) == 1:
        example = quoted(records[0][:60])
        raise FormatError(f"no blanks run down between its columns, as in {example}; declare the `fields`")
    columns = [_Column(start, stop - start) for start, stop in pairwise([0, *starts[1:]])] + [_Column(starts[-1], None)]
    headers = [header[start:][:width].strip() for start, width in columns]
    return dict(zip(field_names(headers), columns, strict=True))
