"""Detects a delimited file's dialect and header, and where its records start."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headrace.data.errors import counted, quoted
from headrace.formats.core.document import MOST_RECORD_BYTES, NOT_UTF8, Document, FormatError, require_few_columns
from headrace.formats.core.lines import text_start
from headrace.formats.core.table import DetectionReport
from headrace.formats.csv.dialect import Dialect
from headrace.formats.csv.exact import Values, parser_for
from headrace.formats.csv.line_buffer import LineBuffer
from headrace.formats.csv.sniffing import DialectOptions, filled_records, find_dialect
from headrace.formats.sections.header import HeaderHints, find_header
from headrace.formats.sections.lines import Line, Row, top_lines
from headrace.formats.sections.tiers import joined_names

_HEAD_BYTES = 2**16
_TOP_BYTES = 2**18
_LEAST_TOP_LINES = 5


class LayoutOptions(NamedTuple):
    """What the user's settings say about a delimited file's dialect and header."""

    signs: DialectOptions
    skip_rows: int | None = None
    hints: HeaderHints | None = HeaderHints()
    """None if the file has no header."""


class RecordLine(Line):
    """A record that is not blank, with its offsets in the file."""

    def __init__(self, number: int, cells: Row, follows_blank: bool, start: int, end: int) -> None:
        super().__init__(number, cells, follows_blank)
        self.start = start
        self.end = end


class Layout(NamedTuple):
    """The detected structure of a delimited file: its dialect, its header, and where its records start."""

    dialect: Dialect
    headers: tuple[str, ...]
    """Each column's header, or "" if it has none. An empty file has no columns."""
    start: int
    line: int
    """The line that `start` is on, from 1."""
    tiers: Sequence[Line] = ()
    """The header's lines."""
    first_line: int = 1
    """The line from which `skip_rows` counts: the second, if the first states the separator."""


def find_layout(file: Document, options: LayoutOptions, found: DetectionReport) -> Layout:
    start, line, signs = text_start(file), 1, options.signs
    eol = _line_end(file, signs.quote or b'"')
    # Excel pads this line when it saves the file again.
    if stated := re.match(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\r|\n)', file.read(start, start + 1000), re.I):
        signs, start, line = signs._replace(separator=signs.separator or stated[1]), start + stated.end(), line + 1
    first_line = line
    start, line = file.after_lines(start, options.skip_rows or 0, eol), line + (options.skip_rows or 0)

    window = LineBuffer(file, start, file.line_start(start + _HEAD_BYTES, eol), eol)
    dialect = find_dialect(_past_comments(window, eol), signs, eol, line)
    report_dialect(dialect, options.signs, found)
    lines = top_lines(_within_limit(record_lines(window, dialect, line), start + _TOP_BYTES))
    if not lines:
        return Layout(dialect, (), file.size, line)
    if options.hints is None:
        return Layout(dialect, ("",) * len(_checked(window, dialect, lines, options)), start, line)
    tiers = find_header(lines, options.hints, first_line, found)
    header, below = lines[tiers.start : tiers.stop], lines[tiers.stop :]
    names = joined_names([_decoded(_checked(window, dialect, [tier, *below], options), tier) for tier in header])
    end = header[-1].end
    line += window.data.count(dialect.eol, 0, end - start)
    return Layout(dialect, _with_spare(names, below, header[-1].number), end, line, header, first_line)


def _past_comments(window: LineBuffer, eol: bytes) -> LineBuffer:
    """Skips leading `#` lines, which would mislead dialect detection. The last is kept, as it may be the header."""
    if (comments := re.match(b"(?:#[^%b]*+%b(?=#))++" % (eol, eol), window.data)) is None:
        return window
    start = window.start + comments.end()
    return LineBuffer(window.file, start, window.file.line_start(start + _HEAD_BYTES, eol), eol)


def record_lines(window: LineBuffer, dialect: Dialect, line: int) -> Iterator[RecordLine]:
    """The window's records that are not blank. `line` is the number of the window's first line."""
    parser, end = parser_for(dialect), 0
    for at, record in filled_records(window, dialect):
        number = line + window.data.count(dialect.eol, end, at)
        line = number + window.data.count(dialect.eol, at, record.end)
        cells = parser.cells(window, at, record)
        yield RecordLine(number, cells, at > end, window.offset(at), window.offset(record.end))
        end = record.end


def _within_limit(lines: Iterable[RecordLine], end: int) -> Iterator[RecordLine]:
    """The lines that start before the offset `end`, and always the first few."""
    for count, line in enumerate(lines):
        if count > _LEAST_TOP_LINES and line.start >= end:
            return
        yield line


def _checked(window: LineBuffer, dialect: Dialect, lines: Sequence[RecordLine], options: LayoutOptions) -> Values:
    """The values of the first of these lines, which gives the table its width."""
    first, *below = lines
    values = parser_for(dialect).record(window, first.start - window.start).values
    if values is None:
        raise FormatError("a quoted value in the first record is not closed", first.number)
    require_few_columns(len(values), first.number)
    is_tier = options.hints is not None and options.hints.rows
    could_be_title = len(values) == 1 and not (options.signs.separator or is_tier)
    if could_be_title and sum(len(line.cells) > 1 for line in below) * 2 > len(below):
        raise FormatError(
            f"its first line has one value, but most others have more, separated by "
            f"{quoted(dialect.separator.decode())}; set `skip_rows` if a title comes before the header, "
            "or `separator` if the file has one column",
            first.number,
        )
    return values


def _decoded(values: Values, line: Line) -> list[str]:
    try:
        return [value.decode() if value and value.strip(b"\r\n") else "" for value in values]
    except UnicodeDecodeError:
        raise FormatError(NOT_UTF8, line.number) from None


def _with_spare(names: list[str], below: Sequence[Line], header_line: int) -> tuple[str, ...]:
    """Adds empty names for spare columns, where most records end in more separators than the header does."""
    width, count = Counter(len(line.cells) for line in below).most_common(1)[0] if below else (0, 0)
    surplus = (cell for line in below if len(line.cells) == width for cell in line.cells[len(names) :])
    if width > len(names) and count * 2 > len(below) and not any(cell and cell.strip() for cell in surplus):
        return (*names, *[""] * (width - len(names)))
    if width > len(names) > 1 and count > 1 and count * 4 > 3 * len(below):
        raise FormatError(
            f"its header has {counted(len(names), 'name')}, and most records have {width} values; set `skip_rows` if "
            f"the header is on a later line, or else set it to {header_line} and `header` to false, "
            "and name the columns in `fields`",
            header_line,
        )
    return tuple(names)


def report_dialect(dialect: Dialect, given: DialectOptions, found: DetectionReport) -> None:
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
