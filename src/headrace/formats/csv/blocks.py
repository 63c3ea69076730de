"""Cuts a file into blocks that can be read side by side."""

import re

import polars as pl

from headrace.data.types import STRING
from headrace.formats.csv.dialect import Shape
from headrace.formats.csv.exact import ExactParser
from headrace.formats.csv.records import Records, read_exactly
from headrace.formats.csv.window import Window
from headrace.formats.document import Document
from headrace.formats.headers import extra_row_message
from headrace.formats.table import rejects_of

# Below this, importing NumPy would take longer than the exact parser does.
LEAST_FAST_BYTES = 2**15

_PROBE_BYTES = 2**14
_PROBE_RECORDS = 3
_PROBE_LINES = 200


def guess_start(file: Document, offset: int, shape: Shape) -> int:
    """The line at or after the offset that most likely starts a record, and is not inside a quoted value.

    No rule can be sure of that without reading from the top, so the caller verifies it.
    """
    eol = shape.dialect.eol
    first = file.line_start(offset, eol)
    window = Window(file, first, file.line_start(first + _PROBE_BYTES, eol), eol)
    if not shape.dialect.quote or shape.dialect.quote not in window.data:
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


def read_records(file: Document, start: int, stop: int, shape: Shape) -> Records:
    """The records that start from `start`, where one does, up to `stop`, where a line does."""
    window = Window(file, start, stop, shape.dialect.eol)
    if window.length < LEAST_FAST_BYTES:
        return _without_headers(read_exactly(window, shape), shape)
    from headrace.formats.csv.fast import read_fast

    return _without_headers(read_fast(window, shape), shape)


def _without_headers(records: Records, shape: Shape) -> Records:
    """Files that were joined end to end have their header again, perhaps after a byte-order mark."""
    values = records.values
    named = {str(at): shape.headers[at] for at in shape.wanted if shape.headers and shape.headers[at]}
    if not named or any(values[at].dtype != STRING for at in named):
        return records
    at, header = next(reversed(named.items()))
    if not (is_like := values[at] == header).any():
        return records
    lines = values["line"].filter(is_like)
    texts = records.texts(lines, shape)
    cells = texts.str.replace_all(f"[\ufeff {pl.escape_regex(shape.dialect.quote.decode())}]", "")
    separator = shape.dialect.separator.decode()
    expected = re.sub(f"[ {re.escape(shape.dialect.quote.decode())}]", "", separator.join(shape.headers))
    is_header = cells.str.strip_chars_end(separator) == expected.rstrip(separator)
    lines = lines.filter(is_header)
    records = records._replace(values=values.filter(~pl.col("line").is_in(lines.implode())))
    if shape.skips_headers:
        return records._replace(blank_count=records.blank_count + len(lines))
    message = extra_row_message("headers")
    more = rejects_of((line, None, message, text) for line, text in zip(lines, texts.filter(is_header), strict=True))
    return records._replace(rejects=pl.concat([records.rejects, more]).sort("line"))
