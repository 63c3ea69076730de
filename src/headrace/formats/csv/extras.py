"""Records that are not data: the header again, and totals."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.types import LONG, STRING
from headrace.formats.csv.dialect import Shape
from headrace.formats.csv.exact import ExactParser
from headrace.formats.csv.layout import Layout, cells_of
from headrace.formats.csv.records import Records, as_written
from headrace.formats.csv.window import Window
from headrace.formats.document import Document
from headrace.formats.headers import SUBTOTAL, Row, closing_rows, extra_row_message, is_subtotal
from headrace.formats.table import rejects_of

TAIL_BYTES = 2**16

_LINES_TRIED = 12
_SUBTOTAL = re.compile(SUBTOTAL.encode())


class Closing(NamedTuple):
    """A row of totals at a file's end, or one of notes below that."""

    what: str
    start: int
    line: int
    """From that of the totals."""
    text: str


def closing_of(file: Document, layout: Layout, currency: Sequence[str]) -> list[Closing]:
    eol, quote = layout.dialect.eol, layout.dialect.quote
    offset = max(layout.start, file.size - TAIL_BYTES)
    lines, start = file.read(offset, file.size).rstrip(b"\r\n").split(eol), offset
    filled: list[tuple[int, int, Row]] = []
    for number, line in enumerate(lines):
        # With an odd number of quotes, the line is part of a longer record.
        if quote and line.count(quote) % 2:
            filled.clear()
        elif number >= max(1, len(lines) - _LINES_TRIED):
            values, _ = ExactParser(layout.dialect).record(Window(file, start, file.size, eol), 0)
            if any(cells := cells_of(values)):
                filled.append((number, start, cells))
        start += len(line) + 1
    kinds = closing_rows([cells for *_, cells in filled], currency)
    last = filled[len(filled) - len(kinds) :]
    return [
        Closing(what, start, number - last[0][0], as_written(lines[number]))
        for what, (number, start, _) in zip(kinds, last, strict=True)
    ]


def mentions_subtotals(sample: bytes) -> bool:
    """To look for them in every file would slow all down."""
    lower = sample.lower()
    return (b"tota" in lower or b"summe" in lower) and _SUBTOTAL.search(sample) is not None


def without_extras(records: Records, shape: Shape) -> Records:
    records = _without(records, shape, _headers(records, shape), "headers")
    return _without(records, shape, _subtotals(records, shape), "totals") if shape.has_subtotals else records


def _without(records: Records, shape: Shape, lines: pl.Series | None, what: str) -> Records:
    if lines is None or lines.is_empty():
        return records
    records = records._replace(values=records.values.filter(~pl.col("line").is_in(lines.implode())))
    if shape.skips_extras:
        return records._replace(blank_count=records.blank_count + len(lines))
    texts, message = records.texts(lines, shape), extra_row_message(what)
    more = rejects_of((line, None, message, text) for line, text in zip(lines, texts, strict=True))
    return records._replace(rejects=pl.concat([records.rejects, more]).sort("line"))


def _headers(records: Records, shape: Shape) -> pl.Series | None:
    """Files that were joined end to end have their header again, perhaps after a byte-order mark."""
    values = records.values
    named = {str(at): shape.headers[at] for at in shape.wanted if shape.headers and shape.headers[at]}
    if not named or any(values[at].dtype != STRING for at in named):
        return None
    at, header = next(reversed(named.items()))
    if not (is_like := values[at] == header).any():
        return None
    lines, separator, quote = values["line"].filter(is_like), *map(bytes.decode, shape.dialect[:2])
    cells = records.texts(lines, shape).str.replace_all(f"[\ufeff {pl.escape_regex(quote)}]", "")
    expected = re.sub(f"[ {re.escape(quote)}]", "", separator.join(shape.headers))
    return lines.filter(cells.str.strip_chars_end(separator) == expected.rstrip(separator))


def _subtotals(records: Records, shape: Shape) -> pl.Series:
    window, eol, parser = records.window, shape.dialect.eol, ExactParser(shape.dialect)
    data, found, line, last = window.data, [], 0, 0
    for start in dict.fromkeys(data.rfind(eol, 0, word.start()) + 1 for word in _SUBTOTAL.finditer(data)):
        line, last = line + data.count(eol, last, start), start
        found += [line] * is_subtotal(cells_of(parser.record(window, start).values), shape.currency)
    lines = records.values["line"]
    return lines.filter(lines.is_in(pl.Series(found, dtype=LONG).implode()))
