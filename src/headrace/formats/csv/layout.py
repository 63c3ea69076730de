"""What the top of a file says: its dialect, its header, and where its records start."""

import re
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from headrace.data.errors import quoted
from headrace.formats.csv.dialect import Dialect
from headrace.formats.csv.exact import Values
from headrace.formats.csv.sniffing import Signs, filled_records, find_dialect
from headrace.formats.csv.window import Window
from headrace.formats.document import MOST_RECORD_BYTES, NOT_UTF8, Document, FormatError, require_few_columns
from headrace.formats.headers import TOP_ROWS, Line, Row, find_header, title_note
from headrace.formats.lines import text_start
from headrace.formats.table import Found

_HEAD_BYTES = 2**16


class Options(NamedTuple):
    signs: Signs
    skip_rows: int | None = None
    header: bool = True
    wanted: Collection[str] = ()
    """Headers that it is known to have."""


class Top(NamedTuple):
    """One of the first records that are not blank. Its place is in the file."""

    line: Line
    values: Values | None
    start: int
    end: int
    next_line: int


class Layout(NamedTuple):
    dialect: Dialect
    headers: tuple[str, ...]
    """One for each column, and empty where it has none. An empty file has no columns."""
    start: int
    line: int
    """The line that `start` is on, from 1."""
    below: Sequence[Top] = ()
    header: Line | None = None


def find_layout(file: Document, options: Options, found: Found) -> Layout:
    start, line, signs = text_start(file), 1, options.signs
    eol = _line_end(file, signs.quote or b'"')
    # Excel pads this line when it saves the file again.
    if stated := re.match(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\r|\n)', file.read(start, start + 1000), re.I):
        signs, start, line = signs._replace(separator=signs.separator or stated[1]), start + stated.end(), line + 1
    first_line = line
    start, line = file.after_lines(start, options.skip_rows or 0, eol), line + (options.skip_rows or 0)

    window = Window(file, start, file.line_start(start + _HEAD_BYTES, eol), eol)
    dialect = find_dialect(window, signs, eol, line)
    _report(dialect, options.signs, found)
    tops = _tops(window, dialect, line)
    if not tops:
        return Layout(dialect, (), file.size, line)
    lines = [top.line for top in tops]
    at = find_header(lines, options.wanted) if options.header and options.skip_rows is None else 0
    if at:
        found.add(title_note(lines[at].number - first_line, lines[0].cells), skip_rows=lines[at].number - first_line)
    first, below = tops[at], tops[at + 1 :]
    values = _checked(first, [top.line.cells for top in below], dialect, options)
    if not options.header:
        return Layout(dialect, ("",) * len(values), start, line, tops)
    try:
        headers = tuple((value or b"").decode() for value in values)
    except UnicodeDecodeError:
        raise FormatError(NOT_UTF8, first.line.number) from None
    longer = [top.values for top in below if top.values and len(top.values) == len(headers) + 1]
    if len(longer) * 2 > len(below) and all(values[-1] is None for values in longer):
        headers += ("",)
    return Layout(dialect, headers, first.end, first.next_line, below, first.line)


def cells_of(values: Values | None) -> Row:
    return [value.decode(errors="replace") if value else None for value in values or [b'"']]


def _tops(window: Window, dialect: Dialect, line: int) -> list[Top]:
    tops: list[Top] = []
    end = 0
    for at, record in islice(filled_records(window, dialect), TOP_ROWS):
        number = line + window.data.count(dialect.eol, end, at)
        line = number + window.data.count(dialect.eol, at, record.end)
        cells = Line(number, cells_of(record.values), at > end)
        tops.append(Top(cells, record.values, window.offset(at), window.offset(record.end), line))
        end = record.end
        if end > 4 * _HEAD_BYTES and len(tops) > 5:
            break
    return tops


def _checked(first: Top, below: Sequence[Row], dialect: Dialect, options: Options) -> Values:
    line = first.line.number
    if first.values is None:
        raise FormatError("a quoted value in the first record is not closed", line)
    require_few_columns(len(first.values), line)
    if len(first.values) == 1 and not options.signs.separator and sum(len(row) > 1 for row in below) * 2 > len(below):
        raise FormatError(
            f"its first line has one value, but most others have more, separated by "
            f"{quoted(dialect.separator.decode())}; set `skip_rows` if a title comes before the header, "
            "or `separator` if the file has one column",
            line,
        )
    return first.values


def _report(dialect: Dialect, given: Signs, found: Found) -> None:
    separator = dialect.separator.decode()
    if given.separator is None and separator != ",":
        found.add(f"values are separated by {quoted(separator)}", separator="tab" if separator == "\t" else separator)
    if given.quote is None and dialect.quote == b"'":
        found.add("values are quoted with apostrophes", quote="'")
    if given.quote is None and not dialect.quote:
        found.add("no value is quoted, so quotes are text", quote="none")
    if given.escape is None and dialect.escape:
        found.add("a backslash escapes quotes and separators", escape="backslash")


def _line_end(file: Document, quote: bytes) -> bytes:
    """LF, unless the first line ends in a bare CR."""
    first = re.compile(b"%b[^%b]*%b|(\r++(?!\n)|\n)" % ((re.escape(quote),) * 3))
    for size in (_HEAD_BYTES, MOST_RECORD_BYTES):
        head = file.read(0, size)
        for found in first.finditer(head):
            if found[1] and (found.end() < len(head) or len(head) == file.size):
                return found[1][:1]
    return b"\n"
