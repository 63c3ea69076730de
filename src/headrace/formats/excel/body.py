"""Takes the rows that are not records out of a sheet: units, totals, notes, repeated headers and other tables."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import polars as pl

from headrace.formats.core.grid import GridReader
from headrace.formats.core.table import DetectionReport, rejects_of
from headrace.formats.excel.cells import EMPTY, TEXT
from headrace.formats.excel.sheet import Sheet
from headrace.formats.sections.body import MOST_SUSPECTS, BodyClassifier, NonRecordKind, other_table_message
from headrace.formats.sections.lines import Line
from headrace.formats.sections.totals import TOTAL_WORDS, is_total

_TOTAL_WORD = f"(?i){'|'.join(TOTAL_WORDS)}"
_LABEL_COLUMNS = 6


def without_extras(
    reader: GridReader, header: Sequence[Line], rows: Sheet, first_line: int, found: DetectionReport
) -> tuple[Sheet, pl.DataFrame]:
    """The rows below a header that are records, and the others as rejects. `skip_rows` counts from `first_line`."""
    filled = rows.without_blanks()
    lines = filled.lines(header[-1].number)
    body = BodyClassifier(header, lines, reader.currency)
    labelled = _mentioning_totals(filled, min(body.columns.used, default=0))
    suspects = {*labelled[:MOST_SUSPECTS], *_irregular(filled, body).head(2 * MOST_SUSPECTS)}
    body.classify_suspects(suspects, may_end=reader.other_tables != "keep")
    body.classify_end()
    rejects: dict[int, tuple[str, Line]] = {}
    if body.other_table is not None:
        end = body.other_table.number
        rows = rows.where(rows.numbers < end)
        if reader.other_tables == "skip":
            found.add(f"skipped another table, whose header is on line {body.other_header}")
        else:
            message = other_table_message(body.other_header, first_line)
            rejects = {line.number: (message, line) for line in lines[int((filled.numbers < end).sum()) :]}
    roles: dict[Line, NonRecordKind] = {}
    if reader.extra_rows != "keep" and rows.height:
        repeats = sorted(at for tier in header for at in filled.rows_equal_to(tier.cells))
        roles = {lines[at]: NonRecordKind.HEADERS for at in repeats}
        roles |= {
            lines[at]: NonRecordKind.TOTALS
            for at in labelled
            if is_total(lines[at], body.total_labels, reader.currency)
        }
        roles = {line: role for line, role in (roles | body.roles).items() if line.number <= rows.numbers[-1]}
    for line, role in roles.items():
        if reader.extra_rows == "skip":
            found.add(role.skipped(line))
        else:
            rejects[line.number] = role.message, line
    if roles:
        rows = rows.where(~rows.numbers.is_in([line.number for line in roles]))
    return rows, rejects_of((at, None, message, _text(line)) for at, (message, line) in sorted(rejects.items()))


def _irregular(filled: Sheet, body: BodyClassifier) -> pl.Series:
    """The indexes of the rows that follow a blank one, or have no number or date where the records have."""
    is_irregular = filled.numbers[1:] > filled.numbers[:-1] + 1
    kinds = (filled.columns[at].kinds for at in body.columns.kinds)
    if typed := [each for each in kinds if max(each.head(10).to_list(), default=EMPTY) > TEXT]:
        is_irregular |= reduce(or_, typed)[1:] <= TEXT
    return is_irregular.arg_true() + 1


def _mentioning_totals(filled: Sheet, first_column: int) -> list[int]:
    """The indexes of the rows with a word for totals in one of the first columns. Most sheets have none."""
    columns = (cells for cells in filled.columns[: first_column + _LABEL_COLUMNS] if cells.all_kinds & TEXT)
    return sorted({at for cells in columns for at in cells.text.str.contains(_TOTAL_WORD).arg_true()})


def _text(line: Line) -> str:
    return "\t".join(cell or "" for cell in line.cells)
