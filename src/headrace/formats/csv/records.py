"""Reads a block of a delimited file as columns of text, and rejects its malformed records."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.errors import counted
from headrace.data.types import LONG, STRING, keep_where
from headrace.formats.core.document import NOT_UTF8
from headrace.formats.core.table import rejects_of
from headrace.formats.csv.dialect import RecordSpec
from headrace.formats.csv.exact import Record, parser_for
from headrace.formats.csv.line_buffer import LineBuffer


class BlockRecords(NamedTuple):
    """The records of one block of a delimited file, split into columns but not yet typed, with the rejects."""

    parts: Sequence[pl.DataFrame]
    """One or more frames of valid records, each with its `line`, from 0, and with columns named by their indexes.

    The exact parser's frame has the text of every wanted column. The kernel's have what a `Decoding` asks for.
    """
    rejects: pl.DataFrame
    window: LineBuffer
    end: int
    """Where in the file the next record starts."""
    line_count: int
    blank_count: int

    @property
    def lines(self) -> pl.Series:
        """The lines on which a record starts, whether valid or rejected."""
        return pl.concat([part["line"] for part in (*self.parts, self.rejects)]).sort()

    @property
    def values(self) -> pl.DataFrame:
        """All the valid records in order. They must have been read as text."""
        return self.parts[0] if len(self.parts) == 1 else pl.concat(self.parts).sort("line")

    def is_spare_empty(self, shape: RecordSpec) -> bool:
        spare = (spare_values(part[str(shape.width - 1)]) for part in self.parts)
        return shape.has_spare and not any(values.is_not_null().any() for values in spare)

    def texts(self, lines: pl.Series, shape: RecordSpec) -> pl.Series:
        """The records that start on these lines, as they were written."""
        import numpy as np

        window, parser = self.window, parser_for(shape.dialect)
        ends = np.flatnonzero(np.frombuffer(window.data, np.uint8) == shape.dialect.eol[0]) + 1
        starts = np.concatenate([[0], ends])[lines.to_numpy()].tolist()
        texts = [_text(window, start, parser.record(window, start).end) for start in starts]
        return pl.Series(texts, dtype=STRING)


def spare_values(values: pl.Series) -> pl.Series:
    """The values of a spare column, with nil for white space: some programs end records with a quoted line end."""
    text = values.cast(STRING)
    return keep_where(text, text.str.contains(r"\S"))


def read_exactly(window: LineBuffer, shape: RecordSpec) -> BlockRecords:
    exact = RecordCollector(window, shape)
    at = line = 0
    while at < window.length:
        end = exact.take(at, line)
        line += window.data.count(shape.dialect.eol, at, end)
        at = end
    return BlockRecords([exact.values()], exact.rejects(), window, window.offset(at), line, exact.blanks)


class RecordCollector:
    """Collects the rows and rejects of the records that the exact parser reads."""

    def __init__(self, window: LineBuffer, shape: RecordSpec) -> None:
        self.rows: list[list[str | int | None]] = []
        self.blanks = 0
        self._rejects: list[tuple[int, None, str, str]] = []
        self._window = window
        self._shape = shape
        self._parser = parser_for(shape.dialect)

    def take(self, start: int, line: int) -> int:
        """Reads the record that starts here, and returns where it ends."""
        record = self._parser.record(self._window, start)
        if problem := self._add(record, line):
            text = _text(self._window, start, record.end)
            if record.values is None and '\\"' in text and not self._shape.dialect.escape:
                problem += "; if a backslash escapes quotes, set `escape: backslash`"
            elif record.values is not None and re.search("\r(?!\n)", text) and problem != NOT_UTF8:
                problem += "; it holds a carriage return, where the file's first line ends otherwise"
            self._rejects.append((line, None, problem, text))
        return record.end

    def _add(self, record: Record, line: int) -> str | None:
        shape, values = self._shape, record.values
        if values is None:
            return "a quoted value is not closed, or text follows its closing quote"
        if record.has_split_quote:
            return "a quote opens inside one value and closes another, so a separator may be missing before it"
        if values.count(None) == len(values):
            if not shape.keep_blank:
                self.blanks += 1
                return None
            values = [None] * shape.width
        if shape.pads or (shape.has_spare and len(values) == shape.width - 1):
            values += [None] * (shape.width - len(values))
        if len(values) != shape.width:
            advice = "; `short_rows: pad` makes the missing ones nil" if len(values) < shape.width else ""
            expected = shape.width - 1 if shape.has_spare else shape.width
            return f"it has {counted(len(values), 'value')} where {expected} are expected{advice}"
        try:
            texts = [None if (value := values[index]) is None else value.decode() for index in shape.wanted]
        except UnicodeDecodeError:
            return NOT_UTF8
        self.rows.append([*texts, line])
        return None

    def values(self) -> pl.DataFrame:
        schema = dict.fromkeys(map(str, self._shape.wanted), STRING) | {"line": LONG}
        return pl.DataFrame(self.rows, schema=schema, orient="row")

    def rejects(self) -> pl.DataFrame:
        return rejects_of(self._rejects)


def _text(window: LineBuffer, start: int, end: int) -> str:
    return window.data[start:end].rstrip(b"\r\n").decode(errors="backslashreplace")
