"""What delimited text and sheets have in common: a header to find, and rows that are not data."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count, pairwise
from typing import Literal, NamedTuple

from pydantic import Field

from headrace.data.errors import counted, quoted, suggest
from headrace.formats.document import FormatError
from headrace.formats.numbers import NumberSettings
from headrace.formats.reader import Fields, Reader, SkipRows
from headrace.formats.text_fields import NIL_MARKS

TOP_ROWS = 100

Row = Sequence[str | None]

_VALUE = re.compile(r"[-+(\u2212]?[$€£]?[.,]?\d[\d\s.,:/'+TZeE%)-]*|(?i:true|false)|\d\d?[ -][A-Za-z]+[ -]\d{4}.*")
_UNIT = re.compile(r"[\[(].*[\])]|(?![-?])[^\d\s]{1,6}[23]?")
_TOTAL = re.compile(r"(?i:(?:grand |overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|合计|合計):?")


class GridReader(NumberSettings, Reader):
    is_flat = True

    header: bool = Field(default=True, description="Whether the first record names the columns.")
    skip_rows: SkipRows = None
    keep_blank: bool = Field(default=False, description="Give a row of nils for a blank line, instead of skipping it.")
    extra_rows: Literal["error", "skip", "keep"] = Field(
        default="error", description="What becomes of a row of units under the header, and a last row of totals."
    )

    def headers_wanted(self) -> set[str]:
        named = (name if field.column is None else field.column for name, field in (self.fields or {}).items())
        return {folded(name) for name in named if isinstance(name, str)}


class Line(NamedTuple):
    """One of the first records that are not blank."""

    number: int
    cells: Row
    follows_blank: bool


def find_header(lines: Sequence[Line], wanted: Collection[str]) -> int:
    """Which of them is the header. What is above it is a title. `wanted` are headers that it is known to have."""
    fullest, named = 0, None
    for index, line in enumerate(lines if wanted else ()):
        if _has_all(line.cells, wanted) and (_filled(line.cells) > fullest or line.follows_blank):
            named = index
            break
        fullest = max(fullest, _filled(line.cells))
    try:
        likely = _likely_header(lines)
    except FormatError:
        if named is None:
            raise
        return named
    return likely if named is None or _has_all(lines[likely].cells, wanted) else named


def title_note(count: int, first: Row) -> str:
    return f"skipped {counted(count, 'line')} above the header, from {quoted(next(filter(None, first), '')[:60])}"


def is_units(row: Row, below: Sequence[Row]) -> bool:
    typed = _typed_columns(below, len(row))
    cells = {index: cell for index, cell in enumerate(row) if cell and cell not in NIL_MARKS}
    return (
        len(row) > 1
        and len(below) > 1
        and not typed.isdisjoint(cells)
        and all(_UNIT.fullmatch(cell) and not _VALUE.fullmatch(cell) for cell in cells.values())
        and all(index in typed or cell[0] in "[(" for index, cell in cells.items())
    )


def is_total(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return len(cells) > 1 and bool(_TOTAL.fullmatch(cells[0])) and all(map(_VALUE.fullmatch, cells[1:]))


def extra_row_message(what: str) -> str:
    return f"it looks like a row of {what}; set `extra_rows` to `skip` it, or to `keep` it as data"


def field_names(headers: Sequence[str]) -> list[str]:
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


def columns_of(fields: Fields | None, headers: Sequence[str], has_header: bool = True) -> dict[str, int]:
    """The index of each field's column. With no header and no `column`, fields are in the file's order."""
    names = field_names(headers)
    if not fields:
        return {name: index for index, name in enumerate(names)}
    as_written: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        as_written.setdefault(header, []).append(index)
        alike.setdefault(folded(header), []).append(index)
    by_name = {name: [index] for index, name in enumerate(names)}

    def index_of(wanted: str | int, field: str) -> int:
        if isinstance(wanted, int):
            if wanted >= len(headers) and (headers or has_header):
                message = f"there is no column {wanted}: the file has {counted(len(headers), 'column')}"
                advice = "; put a header that is a number in quotes" * (str(wanted) in headers)
                raise FormatError(message + advice, None, field)
            return wanted
        found = as_written.get(wanted) or alike.get(folded(wanted)) or by_name.get(wanted)
        if found is None:
            hint = suggest(wanted, names) or "It has none at all."
            raise FormatError(f"there is no column {quoted(wanted)}. {hint}", None, field)
        if len(found) > 1:
            indexes = " and ".join(map(str, found))
            message = f"columns {indexes} are both headed {quoted(wanted)}; set the field's `column` to one index"
            raise FormatError(message, None, field)
        return found[0]

    return {
        name: index_of(field.column if field.column is not None else name if has_header else order, name)
        for order, (name, field) in enumerate(fields.items())
    }


def folded(header: str) -> str:
    return " ".join(header.casefold().split())


def _likely_header(lines: Sequence[Line]) -> int:
    """The first record, unless a fuller one reads as names and the values below it show that it is no data."""
    rows = [line.cells for line in lines]
    first = rows[0]
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1])[0]
    used = len({index for row in rows if len(row) == width for index, cell in enumerate(row) if cell})

    def is_full(row: Row) -> bool:
        # A table's corner is often left blank.
        return _filled(row) + (not row[0] and used > 2) >= used and abs(len(row) - width) <= 1

    if is_full(first) and _is_names(first):
        return 0
    # Above the table there may be a block of names and values that is as wide, with a blank line after it.
    later = (
        at for at, line in enumerate(lines) if at and is_full(line.cells) and (line.follows_blank or not is_full(first))
    )
    at = next(later, None)
    if at is None or not _is_names(rows[at]):
        return 0
    is_comment = (first[0] or "").startswith("#")
    is_title = is_comment or (_filled(first) * 2 <= used and lines[at].follows_blank)
    is_sure = is_title or any(rows[at][index] for index in _typed_columns(rows[at + 1 :], len(rows[at])))
    is_table_too = at > 2 and _filled(first) > 1 and _is_names(first) and _typed_columns(rows[1:at], len(first))
    if is_sure and not is_table_too:
        return at
    if is_sure or _filled(first) * 2 < used or len(first) == 1 < width:
        top, other = lines[0].number, lines[at].number
        message = f"either line {top} or line {other} could be the header; set `skip_rows` to say which"
        raise FormatError(message + ", or `separator` if the file has one column" * (len(first) == 1), top)
    return 0


def _has_all(row: Row, wanted: Collection[str]) -> bool:
    return {folded(cell) for cell in row if cell}.issuperset(wanted)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_names(row: Row) -> bool:
    """Text, and perhaps a run of years."""
    cells = [cell for cell in row if cell]
    values = [cell for cell in cells if _VALUE.fullmatch(cell) or cell in NIL_MARKS]
    years = [int(cell) for cell in values if re.fullmatch("(?:19|20)[0-9]{2}", cell)]
    is_run = len(values) == len(years) > 1 and all(abs(b - a) == 1 for a, b in pairwise(years))
    return not values or is_run


def _typed_columns(rows: Sequence[Row], width: int) -> set[int]:
    """The columns in which nearly all values are numbers, dates or booleans."""
    typed = set()
    for index in range(min(width, 200)):
        cells = [cell for row in rows if index < len(row) and (cell := row[index]) and cell not in NIL_MARKS]
        if cells and sum(bool(_VALUE.fullmatch(cell)) for cell in cells) >= 0.7 * len(cells):
            typed.add(index)
    return typed
