"""What the top of a file says: its dialect, its header, and where its records start."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from headrace.data.errors import quoted
from headrace.formats.csv.dialect import MOST_RECORD_BYTES, Dialect, FormatError
from headrace.formats.csv.exact import ExactParser, Record, Values
from headrace.formats.csv.records import NOT_UTF8
from headrace.formats.csv.window import Snapshot, Window

MOST_COLUMNS = 20_000

_SEPARATORS = (b",", b";", b"\t", b"|")
_HEAD_BYTES = 2**16
_HEAD_RECORDS = 50
_MOST_BLANK_BYTES = 2**20


class Options(NamedTuple):
    """What the user has said about the file. None is found from the file."""

    separator: str | None = None
    quote: str = '"'
    skip_rows: int | None = None
    header: bool = True


class Layout(NamedTuple):
    dialect: Dialect
    headers: tuple[str, ...]
    """One for each column, and empty where it has none. An empty file has no columns."""
    start: int
    line: int
    """The line that `start` is on, from 1."""


def find_layout(file: Snapshot, options: Options) -> Layout:
    head = file.read(0, _HEAD_BYTES)
    if b"\0" in re.split(b"[\r\n]", head, maxsplit=1)[0] or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FormatError(NOT_UTF8)
    start, line = len(BOM_UTF8) * head.startswith(BOM_UTF8), 1
    eol = _line_end(file, options.quote.encode())
    separator = options.separator.encode() if options.separator else None
    if stated := re.compile(rb"sep=([^\w\r\n\"\x80-\xff])(?:\r\n|\r|\n)").match(head, start):
        separator, start, line = separator or stated[1], stated.end(), line + 1
    for _ in range(options.skip_rows or 0):
        if start < file.size:
            start, line = file.line_start(start + 1, eol), line + 1

    window = Window(file, start, file.line_start(start + _HEAD_BYTES, eol), eol)
    dialects = [Dialect(sign, options.quote.encode(), eol) for sign in ([separator] if separator else _SEPARATORS)]
    dialect = dialects[0] if separator else _likeliest(window, dialects, line)
    records = _records(window, dialect)
    at, first = next(records, (0, None))
    if first is None:
        return Layout(dialect, (), file.size, line)
    top, line = line, line + window.data.count(eol, 0, at)
    if first.values is None:
        raise FormatError("a quoted value in the first record is not closed", line)
    if len(first.values) > MOST_COLUMNS:
        raise FormatError(f"it has {len(first.values):,} columns, and the limit is {MOST_COLUMNS:,}", line)
    if not options.header:
        return Layout(dialect, ("",) * len(first.values), start, top)
    if options.skip_rows is None:
        _refuse_title(first.values, records, window, top, eol)
    try:
        headers = tuple((value or b"").decode() for value in first.values)
    except UnicodeDecodeError:
        raise FormatError(NOT_UTF8, line) from None
    return Layout(dialect, headers, window.offset(first.end), line + window.data.count(eol, at, first.end))


def field_names(headers: tuple[str, ...]) -> list[str]:
    """A name for each column. One with no header is `column_N`, from 0, and a repeated one gets `_2`, `_3`..."""
    taken = set(headers)
    names: dict[str, None] = {}
    numbers: dict[str, Iterator[int]] = {}
    for index, header in enumerate(headers):
        name = stem = header or f"column_{index}"
        while name in names or (name != header and name in taken):
            name = f"{stem}_{next(numbers.setdefault(stem, count(2)))}"
        names[name] = None
    return list(names)


def _line_end(file: Snapshot, quote: bytes) -> bytes:
    """LF, unless the first line ends in a bare CR."""
    first = re.compile(b"%b[^%b]*%b|(\r++(?!\n)|\n)" % ((re.escape(quote),) * 3))
    for size in (_HEAD_BYTES, MOST_RECORD_BYTES):
        head = file.read(0, size)
        for found in first.finditer(head):
            if found[1] and (found.end() < len(head) or len(head) == file.size):
                return found[1][:1]
    return b"\n"


def _records(window: Window, dialect: Dialect) -> Iterator[tuple[int, Record]]:
    """The records that are not blank, with their starts."""
    parser = ExactParser(dialect)
    at = end_of_last = 0
    while at < len(window.data) or window.grow():
        if at - end_of_last > _MOST_BLANK_BYTES:
            if end_of_last:
                return
            raise FormatError("its first megabyte is blank")
        record = parser.record(window, at)
        if record.values is None or any(value is not None for value in record.values):
            yield at, record
            end_of_last = record.end
        at = record.end


def _refuse_title(first: Values, others: Iterator[tuple[int, Record]], window: Window, top: int, eol: bytes) -> None:
    """A spreadsheet pads a title with separators, which would pass for a header with most of its names missing."""
    if sum(map(bool, first)) * 2 >= len(first):
        return
    for at, (values, _) in islice(others, _HEAD_RECORDS):
        names = {value for value in values or () if value and not value[:1].isdigit()}
        if len(names) >= len(first) - 1:
            line = top + window.data.count(eol, 0, at)
            message = (
                f"its first line looks like a title, and line {line} like the header; set `skip_rows` to say which is"
            )
            raise FormatError(message, top)


def _likeliest(window: Window, dialects: list[Dialect], line: int) -> Dialect:
    """The one that splits the first record, and splits most others alike."""
    widths = {
        dialect: [len(record.values or ()) for _, record in islice(_records(window, dialect), _HEAD_RECORDS)]
        for dialect in dialects
    }
    fits = {dialect: (found.count(found[0]), found[0]) for dialect, found in widths.items() if found and found[0] > 1}
    best = [dialect for dialect, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        signs = " and ".join(quoted(dialect.separator.decode()) for dialect in best)
        raise FormatError(f"its records split equally well at {signs}; set `separator`", line)
    if best:
        return best[0]
    for dialect, found in widths.items():
        for width, records in Counter(found[1:]).most_common(1):
            if width > 1 and records > (len(found) - 1) / 2:
                raise FormatError(
                    f"its first line has one value, but most others have {width}, separated by "
                    f"{quoted(dialect.separator.decode())}; set `skip_rows` if a title comes before the header, "
                    "or `separator` if the file has one column",
                    line,
                )
    return dialects[0]
