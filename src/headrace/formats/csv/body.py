"""Finds which lines of a delimited file are not records, from its first megabyte and its last lines."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice

from headrace.formats.core.grid import GridReader
from headrace.formats.core.table import DetectionReport
from headrace.formats.csv.blocks import guess_start
from headrace.formats.csv.dialect import Dialect, ExtraRows, RecordSpec
from headrace.formats.csv.exact import parser_for
from headrace.formats.csv.layout import Layout, RecordLine, record_lines
from headrace.formats.csv.line_buffer import LineBuffer, without_trailing_blanks
from headrace.formats.csv.records import BlockRecords
from headrace.formats.sections.body import MOST_SUSPECTS, BodyClassifier, is_ordinary_last_line, starts_with_records
from headrace.formats.sections.lines import LazyLines, Line
from headrace.formats.sections.totals import may_have_total_label, total_word_offsets
from headrace.formats.sections.words import word_offsets

_TAIL_BYTES = 2**14
_MOST_LOGGED = 20


class _SampleLines(LazyLines[RecordLine]):
    """The sample's records that are not blank."""

    def __init__(self, sample: BlockRecords, dialect: Dialect, first_number: int) -> None:
        self._window = sample.window
        self._dialect = dialect
        self._first_number = first_number
        self._numbers = sample.lines.to_list()
        self._starts = [0]
        self._parser = parser_for(dialect)
        super().__init__(len(self._numbers), self._line)

    def _line(self, at: int) -> RecordLine:
        window, number = self._window, self._numbers[at]
        record = self._parser.record(window, start := self._start(number))
        blank = b" \r\n" + self._dialect.separator
        follows_blank = number > 0 and not window.data[self._start(number - 1) : start].strip(blank)
        offsets = window.offset(start), window.offset(record.end)
        cells = self._parser.cells(window, start, record)
        return RecordLine(self._first_number + number, cells, follows_blank, *offsets)

    def from_offsets(self, offsets: Iterable[int]) -> Iterator[int]:
        """The index of the record at each byte offset in the sample, or of the next one if that line is blank."""
        line = last = 0
        for offset in sorted(islice(offsets, MOST_SUSPECTS)):
            line, last = line + self._window.data.count(self._dialect.eol, last, offset), offset
            if (at := bisect_left(self._numbers, line)) < len(self):
                yield at

    def _start(self, line: int) -> int:
        starts, data = self._starts, self._window.data
        while len(starts) <= line:
            starts.append(data.index(self._dialect.eol, starts[-1]) + 1)
        return starts[line]


def find_extras(
    reader: GridReader, layout: Layout, shape: RecordSpec, sample: BlockRecords, found: DetectionReport
) -> ExtraRows:
    """Finds the lines below the header that are not records. The sample must have been read without blank lines."""
    dialect, window = layout.dialect, sample.window
    lines = _SampleLines(sample, dialect, layout.line)
    body = BodyClassifier(layout.tiers, lines, reader.currency)
    searches = _suspect_offsets(window.data, layout, has_values=bool(body.columns.kinds))
    suspects = {at for offsets in searches for at in lines.from_offsets(offsets)}
    body.classify_suspects(suspects, may_end=reader.other_tables != "keep")
    body.classify_end(_last_lines(window, shape) if sample.end < window.file.size else None)
    other = ExtraRows(
        other_table=None if body.other_table is None else _offset(body.other_table),
        other_header=body.other_header,
        first_line=layout.first_line,
    )
    if reader.extra_rows == "keep":
        return other
    for line, role in islice(body.roles.items(), _MOST_LOGGED if reader.extra_rows == "skip" else 0):
        found.add(role.skipped(line))
    return other._replace(
        roles=tuple((_offset(line), role) for line, role in body.roles.items()),
        header=tuple(tuple(tier.cells) for tier in layout.tiers),
        total_labels=tuple(body.total_labels),
        currency=tuple(reader.currency),
        are_skipped=reader.extra_rows == "skip",
    )


def may_have_extras(reader: GridReader, layout: Layout, sample: BlockRecords) -> bool:
    """False if a quick look shows that `find_extras` would find nothing in records that are all valid and not blank."""
    window, eol = sample.window, layout.dialect.eol
    if sample.end < window.file.size or sample.line_count != sum(map(len, sample.parts)):
        return True
    first, *second = islice(record_lines(window, layout.dialect, 0), 2)
    end = LineBuffer(window.file, window.offset(window.data.rfind(eol, 0, -1) + 1), window.file.size, eol)
    [last] = record_lines(end, layout.dialect, 0)
    if not (starts_with_records(first, second) and is_ordinary_last_line(last, reader.currency)):
        return True
    # Only where the names have digits could a header pass for a valid record.
    has_digits = any(re.search(r"\d", name) for name in layout.headers)
    searches = (
        _lines_like(b"[^0-9%b]++" % re.escape(eol), window.data, eol),
        *([_name_offsets(window.data, layout)] if has_digits else []),
    )
    return may_have_total_label(window.data) or any(next(offsets, None) is not None for offsets in searches)


def _suspect_offsets(data: bytes, layout: Layout, has_values: bool) -> Iterator[Iterator[int]]:
    """Offsets of lines that may not be records: blank, without the usual digits, or with a total or column name."""
    dialect = layout.dialect
    eol = re.escape(dialect.eol)
    filler = b" " + re.escape(dialect.separator) + (b"\r" if dialect.eol == b"\n" else b"")
    for line in (b"[%b]*+" % filler, b"[^0-9%b]++" % eol)[: 2 if has_values else 1]:
        yield _lines_like(line, data, dialect.eol)
    yield total_word_offsets(data)
    yield _name_offsets(data, layout)


def _lines_like(pattern: bytes, data: bytes, eol: bytes) -> Iterator[int]:
    return (found.end(1) for found in re.finditer(b"(%b)%b(?=%b)" % (re.escape(eol), pattern, re.escape(eol)), data))


def _name_offsets(data: bytes, layout: Layout) -> Iterator[int]:
    names = [cell.splitlines()[0] for tier in layout.tiers for cell in tier.filled.values() if len(cell) > 3]
    return word_offsets(data, dict.fromkeys([max(names, key=len), names[-1]] if names else ()))


def _last_lines(sample: LineBuffer, shape: RecordSpec) -> list[RecordLine]:
    """The file's last lines, where totals and notes would be.

    If the guess at where the first of them starts is wrong, no record has their offsets, and none is taken out.
    """
    file, _ = without_trailing_blanks(sample.file, sample.start, shape.dialect.eol, shape.dialect.separator)
    start = guess_start(file, max(sample.start, file.size - _TAIL_BYTES), shape)
    return list(record_lines(LineBuffer(file, start, file.size, shape.dialect.eol), shape.dialect, 0))


def _offset(line: Line) -> int:
    assert isinstance(line, RecordLine)
    return line.start
