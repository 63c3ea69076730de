"""Which of a table's first rows is its header, and which rows are not data. Where the rows do not show it, it asks."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from headrace.data.errors import counted, quoted
from headrace.formats.columns import loosely
from headrace.formats.document import FormatError, UnsureError
from headrace.formats.text_fields import NIL_MARKS

TOP_ROWS = 100

Row = Sequence[str | None]

_DATE = re.compile(r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[ -][A-Za-z]+[ -]\d{4})(?:[T ].*)?")
_NUMBER = re.compile(r"[-+(\u2212]?[$€£]?[.,]?\d[\d\s.,:/'+eE%)-]*|(?i:true|false)")
_YEAR = re.compile("(?:1[89]|2[01])[0-9]{2}")
_UNIT = re.compile(r"[\[(].*[\])]|(?![-?.:])[^\d\s]{1,6}[23]?")
_TOTAL = re.compile(r"(?i:(?:grand |overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|合计|合計):?")
SUBTOTAL = r"(?i:sub[- ]?total|zwischensumme|sous-total|subtota(?:al|le))"
_MISSING = re.compile(r"[-.:?*]+|(?i:n\.?/?a\.?|none|null|nan|unknown|missing)")
_MOST_COLUMNS_TRIED = 200
_MOST_FOOTERS = 5


class Line(NamedTuple):
    """One of the first records that are not blank."""

    number: int
    cells: Row
    follows_blank: bool


class NoHeaderError(UnsureError):
    def __init__(self, line: int) -> None:
        message = (
            "its first record looks like data, not like names; set `header` to false, or to true if they are names"
        )
        super().__init__(message, line)
        self.likeliest = {"header": False}
        self.note = "its first record looks like data, so it is not taken for a header"


def find_header(lines: Sequence[Line], wanted: Collection[str]) -> int:
    """Which of them is the header. What is above it is a title. `wanted` are headers that it is known to have."""
    fullest, named = 0, None
    for index, line in enumerate(lines if wanted else ()):
        if _has_all(line.cells, wanted) and (_filled(line.cells) > fullest or line.follows_blank):
            named = index
            break
        fullest = max(fullest, _filled(line.cells))
    try:
        likely = _past_comments(lines) or _past_titles(lines)
    except FormatError:
        if named is None:
            raise
        return named
    return likely if named is None or _has_all(lines[likely].cells, wanted) else named


def require_names(line: Line, below: Sequence[Row]) -> None:
    """Refuses a header that is just like the records below it, as a record that is taken for one would be lost."""
    header = line.cells
    kinds = {at: kind for at, kind in _column_kinds(below, len(header)).items() if _kind(header[at])}
    if not kinds or any(_kind(header[at]) != kind for at, kind in kinds.items()):
        return
    if not any(has_labels(header) and not any(map(has_labels, below)) for has_labels in (_has_years, _is_numbered)):
        raise NoHeaderError(line.number)


def title_note(count: int, first: Row) -> str:
    return f"skipped {counted(count, 'line')} above the header, from {quoted(next(filter(None, first), '')[:60])}"


def is_units(row: Row, below: Sequence[Row]) -> bool:
    kinds = _column_kinds(below, len(row))
    cells = {index: cell for index, cell in enumerate(row) if cell and cell not in NIL_MARKS}
    return (
        len(row) > 1
        and len(below) > 1
        and not kinds.keys().isdisjoint(cells)
        and all(_UNIT.fullmatch(cell) and _kind(cell) == "text" for cell in cells.values())
        and all(index in kinds or cell[0] in "[(" for index, cell in cells.items())
    )


def closing_rows(rows: Sequence[Row], currency: Sequence[str]) -> list[str]:
    """What each of the last of these is, if they are a row of totals and any notes below that."""
    for count, row in enumerate(reversed(rows[-_MOST_FOOTERS - 1 :])):
        if _is_sums(row, _TOTAL, currency):
            return ["totals", *["notes"] * count]
        if _filled(row) > 1:
            break
    return []


def is_subtotal(row: Row, currency: Sequence[str]) -> bool:
    """Unlike `Total`, the word is nobody's name, and so may be anywhere."""
    return _is_sums(row, rf"{SUBTOTAL}\b.*", currency)


def _is_sums(row: Row, label: str | re.Pattern[str], currency: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    if len(cells) < 2 or not re.fullmatch(label, cells[0]):
        return False
    sign = "|".join(map(re.escape, [*sorted(currency, key=len, reverse=True), *"$€£"]))
    return all(_kind(re.sub(rf"\s*(?:{sign})\s*", "", cell)) == "number" for cell in cells[1:])


def extra_row_message(what: str) -> str:
    return f"it looks like a row of {what}; set `extra_rows` to `skip` it, or to `keep` it as data"


def _past_comments(lines: Sequence[Line]) -> int:
    """Some programs put a # before the header too."""
    rows = [line.cells for line in lines]
    count = next((at for at, row in enumerate(rows) if not (row[0] or "").startswith("#")), 0)
    if not count:
        return 0
    last, below = rows[count - 1], rows[count + 1 :]
    could_be_header = len(last) == len(rows[count]) == _filled(last) and _is_names(last, rows[count:])
    if could_be_header and not _stands_out(rows[count], below):
        return count - 1
    return count + _past_titles(lines[count:]) if _is_names(rows[count], below) else 0


def _past_titles(lines: Sequence[Line]) -> int:
    """The first record, unless a fuller one reads as names and what is around it shows that it is no data."""
    rows = [line.cells for line in lines]
    first, at = rows[0], _rival(lines)
    if at is None:
        return 0
    rival, below = rows[at], rows[at + 1 :]
    is_set_off = lines[at].follows_blank and not (below and lines[at + 1].follows_blank)
    is_sparse = _filled(first) * 2 <= _filled(rival)
    is_labelled = (first[0] or "").endswith(":")
    if _is_names(rival, below):
        is_sure = _stands_out(rival, below) or (is_set_off and (is_sparse or is_labelled))
        is_table = at > 2 and _filled(first) > 1 and _is_names(first, ()) and _column_kinds(rows[1:at], len(first))
        if is_sure and (is_labelled or not is_table):
            return at
        is_doubtful = is_sure or is_set_off or _filled(first) * 2 < _filled(rival) or len(first) == 1
    else:
        is_doubtful = is_set_off and is_sparse
    if is_doubtful:
        top, other = lines[0].number, lines[at].number
        advice = ", or `separator` if the file has one column" if len(first) == 1 else ""
        message = f"either line {top} or line {other} could be the header; set `skip_rows` to say which{advice}"
        raise FormatError(message, top)
    return 0


def _rival(lines: Sequence[Line]) -> int | None:
    """The record that would be the header if the first is not."""
    rows = [line.cells for line in lines]
    fullest = _filled(rows[0])
    for at, line in enumerate(lines[1:], 1):
        # A short table may have fewer lines than the details above it.
        if line.follows_blank and _filled(line.cells) > fullest and _is_names(line.cells, rows[at + 1 :]):
            return at
        fullest = max(fullest, _filled(line.cells))
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1])[0]
    used = len({index for row in rows if len(row) == width for index, cell in enumerate(row) if cell})

    def is_full(row: Row) -> bool:
        # A table's corner is often left blank.
        return _filled(row) + (not row[0] and used > 2) >= used and abs(len(row) - width) <= 1

    if is_full(rows[0]) and _is_names(rows[0], rows[1:]):
        return None
    later = (at for at, line in enumerate(lines) if at and is_full(line.cells))
    return next((at for at in later if lines[at].follows_blank or not is_full(rows[0])), None)


def _has_all(row: Row, wanted: Collection[str]) -> bool:
    return {loosely(cell) for cell in row if cell}.issuperset(wanted)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_names(row: Row, below: Sequence[Row]) -> bool:
    """Text, a run of years, or dates above columns of numbers."""
    values = {at: cell for at, cell in enumerate(row) if cell and _kind(cell) != "text"}
    if not values or (_is_run(list(values.values())) and all(len(cell) == 4 for cell in values.values())):
        return True
    kinds = _column_kinds(below, len(row))
    return all(_kind(cell) == "date" and kinds.get(at) == "number" for at, cell in values.items())


def _stands_out(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has names above numbers or dates. Marks for what is missing, such as `..` or `n/a`, are no names."""
    cells = [cell for at in _column_kinds(below, len(row)) if (cell := row[at])]
    if not cells or any(map(_MISSING.fullmatch, cells)) or (len(cells) > 1 and len(set(cells)) == 1):
        return False
    return _is_names(row, below)


def _has_years(row: Row) -> bool:
    values = _not_text(row)
    return len(values) > 1 and all(map(_YEAR.fullmatch, values))


def _is_numbered(row: Row) -> bool:
    """Two numbers in a row may be chance, except after the blank corner that pandas leaves above its index."""
    values = _not_text(row)
    return (len(values) > 2 and _is_run(values)) or list(row) in ([None, "0"], [None, "0", "1"])


def _not_text(row: Row) -> list[str]:
    return [cell for cell in row if cell and _kind(cell) in ("number", "date")]


def _is_run(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    return len(cells) == len(numbers) > 1 and all(abs(b - a) == 1 for a, b in pairwise(numbers))


def _kind(cell: str | None) -> str | None:
    if not cell or cell in NIL_MARKS:
        return None
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _column_kinds(rows: Sequence[Row], width: int) -> dict[int, str]:
    """Of the columns in which nearly all values are numbers, or dates."""
    found = {}
    for index in range(min(width, _MOST_COLUMNS_TRIED)):
        kinds = Counter(kind for row in rows if index < len(row) and (kind := _kind(row[index])))
        if kinds and kinds["text"] <= 0.3 * kinds.total():
            found[index] = "date" if kinds["date"] > kinds["number"] else "number"
    return found
