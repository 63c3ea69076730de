"""Writes rows as fixed-width text. No value is truncated to fit."""

import re
from itertools import accumulate, pairwise
from typing import Literal

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.errors import quoted, suggest
from headrace.data.frames import columns
from headrace.data.text import json_texts, texts
from headrace.data.types import STRING, Schema
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.table import failures_where, first_failures
from headrace.formats.core.writer import (
    LINE_ENDS,
    FormatOutput,
    LineEnd,
    Writer,
    WriteTarget,
    joined_lines,
    line_end_of,
)
from headrace.settings.form_marks import FieldName
from headrace.settings.types import Settings

_CHECKED_BYTES = 2**16
_CHECKED_LINES = 100
_RIGHT_ALIGNED_NUMBER = re.compile(r" *[-+]?[0-9.,]+(?:[eE][-+]?[0-9]+)?|[^0-9]*")


class Width(Settings):
    """The width and alignment of one field in fixed-width output."""

    shorthand = "width"

    width: int = Field(ge=1, le=10**7)
    align: Literal["left", "right", "zeros"] | None = None


class FixedWidthWriter(Writer):
    """Writes fixed-width text, padding each value to its field's width."""

    fields: dict[FieldName, Width] = Field(
        min_length=1,
        description="The fields to write: name to width, or to `{width, align}`. `align` is `left`, `right`, or "
        "`zeros` for leading zeros; unless it is set, numbers go right. A longer value is an error row.",
        examples=["{id: {width: 6, align: zeros}, name: 20}"],
    )
    header: bool = Field(default=False, description="Start the file with the fields' names.")
    line_end: LineEnd = "lf"

    def schema_error(self, schema: Schema) -> str | None:
        for name, field in self.fields.items():
            if name not in schema:
                return f"there is no field {quoted(name)}\n{suggest(name, schema) or ''}"
            if self.header and len(name) > field.width:
                return f"the header {quoted(name)} is longer than its width, {field.width}"
        return None

    def default_schema(self) -> Schema:
        return dict.fromkeys(self.fields, STRING)

    def can_append(self, name: str) -> bool:
        return True

    def unwritable_rows(self, batch: Batch) -> pl.DataFrame | None:
        frame = batch.frame
        failures, values = [], columns(frame)
        for name, field in self.fields.items():
            text = texts(values[name])
            is_long = (text.str.len_chars() > field.width).fill_null(False)
            messages = json_texts(text.filter(is_long)) + f" is longer than the field's width, {field.width}"
            failures.append(failures_where(is_long, name, messages))
            failures.append(failures_where(text.str.contains("[\r\n]"), name, "it holds a line end"))
        return first_failures(failures)

    def encoded(self, batch: Batch) -> pl.Series:
        frame = batch.frame
        values = columns(frame)
        cells = [_padded(texts(values[name]), field, values[name].dtype) for name, field in self.fields.items()]
        return pl.select(pl.concat_str(cells)).to_series()

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        if target.existing is not None:
            self._require_same_widths(target.existing, schema)
        line_end = line_end_of(target.existing) or LINE_ENDS[self.line_end]
        names = (
            name.rjust(field.width) if _alignment(field, schema[name]) != "left" else name.ljust(field.width)
            for name, field in self.fields.items()
        )
        target.start(("".join(names) + line_end).encode() if self.header else b"", line_end.encode())
        return FormatOutput(target, to_bytes=lambda _, lines: [joined_lines(lines, line_end)])

    def _require_same_widths(self, file: Document, schema: Schema) -> None:
        """Raises FormatError unless the first lines have their length, header and numbers where these rows would."""
        edges = list(accumulate((field.width for field in self.fields.values()), initial=0))
        for number, line in enumerate(_first_lines(file, edges[-1]), 1):
            cells = {name: line[start:stop] for name, (start, stop) in zip(self.fields, pairwise(edges), strict=True)}
            # Some programs drop the blanks at the end of a line.
            is_trimmed = edges[-2] <= len(line) < edges[-1] and not line.endswith(" ")
            if len(line) != edges[-1] and not is_trimmed:
                raise _other_widths(f"it has a line of {len(line)} characters, and the widths add up to {edges[-1]}")
            if all(cell.strip() == name.strip() for name, cell in cells.items()):
                continue
            if self.header and number == 1:
                raise _other_widths("its header does not have these fields at these widths")
            for name, field in self.fields.items():
                is_right_aligned = schema[name].is_numeric() and field.align != "left"
                if is_right_aligned and not _RIGHT_ALIGNED_NUMBER.fullmatch(cells[name].ljust(field.width)):
                    raise _other_widths(f"it has {quoted(cells[name])} where field {name} has a right-aligned number")


def _first_lines(file: Document, width: int) -> list[str]:
    """The first lines that are not empty. One that is far longer than `width` may be cut."""
    size = _CHECKED_BYTES + 4 * width
    lines = re.findall("[^\r\n]+", file.read(0, size).decode("utf-8-sig", "replace"))
    return (lines[:-1] if file.size > size and len(lines) > 1 else lines)[:_CHECKED_LINES]


def _other_widths(why: str) -> FormatError:
    return FormatError(f"{why}\nSet `fields` to the file's own widths and alignments, or write to another file.")


def _alignment(field: Width, dtype: pl.DataType) -> str:
    return field.align or ("right" if dtype.is_numeric() else "left")


def _padded(text: pl.Series, field: Width, dtype: pl.DataType) -> pl.Series:
    align = _alignment(field, dtype)
    text = (text.str.zfill(field.width) if align == "zeros" else text).fill_null("")
    return text.str.pad_end(field.width) if align == "left" else text.str.pad_start(field.width)
