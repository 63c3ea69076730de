"""A block of a file as records of text. Polars reads what is provably clean, and the exact parser the rest."""

from typing import NamedTuple

import polars as pl

from headrace.data.error_rows import REJECT_FIELDS
from headrace.data.errors import counted
from headrace.data.types import LONG, STRING
from headrace.formats.csv.dialect import Shape
from headrace.formats.csv.exact import ExactParser, Record
from headrace.formats.csv.window import Snapshot, Window

# Below this, importing NumPy would take longer than the exact parser does.
LEAST_FAST_BYTES = 2**15

_PROBE_BYTES = 2**14
_PROBE_RECORDS = 3
_PROBE_LINES = 200
NOT_UTF8 = "it is not UTF-8 text; set `charset`, for example to cp1252 or utf-16"


class Records(NamedTuple):
    text: pl.DataFrame
    """Each wanted column, named by its index; the `line`, from 0; and the record's `start` and `stop` in `data`."""
    rejects: pl.DataFrame
    data: bytes
    end: int
    """Where in the file the next record starts."""
    line_count: int
    blank_count: int

    def raw(self, start: int, stop: int) -> str:
        return _raw(self.data[start:stop])


def guess_start(file: Snapshot, offset: int, shape: Shape) -> int:
    """The line at or after the offset that most likely starts a record, and is not inside a quoted value.

    No rule can be sure of that without reading from the top, so the caller verifies it.
    """
    eol = shape.dialect.eol
    first = file.line_start(offset, eol)
    window = Window(file, first, file.line_start(first + _PROBE_BYTES, eol), eol)
    if shape.dialect.quote not in window.data:
        return first
    parser = ExactParser(shape.dialect)
    start = 0
    for _ in range(_PROBE_LINES):
        at = start
        for _ in range(_PROBE_RECORDS):
            if at < window.length:
                values, at = parser.record(window, at)
                if values is None or len(values) != shape.width:
                    break
        else:
            return first if start >= window.length else first + start
        start = window.data.index(eol, start) + 1
    return first


def read_records(file: Snapshot, start: int, stop: int, shape: Shape, least_fast: int = LEAST_FAST_BYTES) -> Records:
    """The records that start from `start`, where one does, up to `stop`, where a line does."""
    window = Window(file, start, stop, shape.dialect.eol)
    if window.length and window.length >= least_fast:
        return _fast(window, shape)
    exact = _ExactRows(window, shape)
    at = line = 0
    while at < window.length:
        end = exact.take(at, line)
        line += window.data.count(shape.dialect.eol, at, end)
        at = end
    return Records(
        exact.text(), exact.rejects(), window.data, min(start + at, max(start, file.size)), line, exact.blanks
    )


def _fast(window: Window, shape: Shape) -> Records:
    import numpy as np

    from headrace.formats.csv.scan import beyond_ascii, kept_bytes, scan

    data = window.data
    found = scan(data, shape)
    starts = np.concatenate(([0], found.ends[:-1]))

    def read(suspect: "np.typing.NDArray[np.bool_]") -> Records:
        exact = _ExactRows(window, shape)
        unclaimed = ~suspect
        at = 0
        for unit in np.flatnonzero(suspect).tolist():
            if starts[unit] >= at:
                at = exact.take(int(starts[unit]), int(found.lines[unit]))
                if at > found.ends[unit]:
                    unclaimed[unit : np.searchsorted(starts, at)] = False
        clean = unclaimed & ~found.blank
        rows = slice(None) if clean.all() else clean
        places = {"line": found.lines[rows], "start": starts[rows], "stop": found.ends[rows]}
        text = _by_polars(kept_bytes(data, found, clean), shape).hstack(pl.DataFrame(places))
        if exact.rows:
            text = pl.concat([text, exact.text()]).sort("line")
        end = min(window.start + max(at, len(data)), window.file.size)
        line_count = found.line_count + window.data.count(shape.dialect.eol, len(data), at)
        blank_count = exact.blanks + int(np.count_nonzero(unclaimed & found.blank))
        return Records(text, exact.rejects(), window.data, end, line_count, blank_count)

    try:
        return read(found.suspect)
    except pl.exceptions.ComputeError:
        # All else was proved, so it is invalid UTF-8. Looking for that first would cost every good file.
        return read(found.suspect | beyond_ascii(data, found.ends))


def _by_polars(parts: list[memoryview], shape: Shape) -> pl.DataFrame:
    separator, quote, eol = shape.dialect
    names = [str(index) for index in range(shape.width)]
    # With no header first, Polars takes records that start with `x^` for zlib, and drops a leading U+FEFF.
    return pl.read_csv(
        b"".join([separator.join(name.encode() for name in names), eol, *parts]),
        schema=dict.fromkeys(names, STRING),
        columns=None if len(shape.wanted) == shape.width else [names[index] for index in shape.wanted],
        separator=separator.decode(),
        quote_char=quote.decode(),
        eol_char=eol.decode(),
    )


class _ExactRows:
    """Gathers what the exact parser makes of single records."""

    def __init__(self, window: Window, shape: Shape) -> None:
        self.rows: list[list[str | int | None]] = []
        self.blanks = 0
        self._rejects: list[tuple[int, None, str, str]] = []
        self._window = window
        self._shape = shape
        self._parser = ExactParser(shape.dialect)

    def take(self, start: int, line: int) -> int:
        """Reads the record that starts here, and returns where it ends."""
        record = self._parser.record(self._window, start)
        if problem := self._add(record, start, line):
            self._rejects.append((line, None, problem, _raw(self._window.data[start : record.end])))
        return record.end

    def _add(self, record: Record, start: int, line: int) -> str | None:
        shape, values = self._shape, record.values
        if values is None:
            return "a quoted value is not closed, or text follows its closing quote"
        if values.count(None) == len(values):
            if not shape.keep_blank:
                self.blanks += 1
                return None
            values = [None] * shape.width
        if shape.has_spare and len(values) == shape.width - 1:
            values.append(None)
        if len(values) != shape.width:
            return f"it has {counted(len(values), 'value')} where {shape.width - shape.has_spare} are expected"
        try:
            texts = [None if (value := values[index]) is None else value.decode() for index in shape.wanted]
        except UnicodeDecodeError:
            return NOT_UTF8
        self.rows.append([*texts, line, start, record.end])
        return None

    def text(self) -> pl.DataFrame:
        schema = dict.fromkeys(map(str, self._shape.wanted), STRING) | dict.fromkeys(("line", "start", "stop"), LONG)
        return pl.DataFrame(self.rows, schema=schema, orient="row")

    def rejects(self) -> pl.DataFrame:
        return pl.DataFrame(self._rejects, schema=REJECT_FIELDS, orient="row")


def _raw(record: bytes) -> str:
    return record.rstrip(b"\r\n").decode(errors="backslashreplace")
