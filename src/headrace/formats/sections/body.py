"""Finds the lines below a header that are not records: units, totals, notes, repeated headers and other tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice

from headrace.data.errors import quoted
from headrace.formats.sections.blocks import has_names_of, is_same_header, starts_table
from headrace.formats.sections.columns import ColumnLayout
from headrace.formats.sections.lines import CellKind, Line
from headrace.formats.sections.notes import MOST_NOTES, first_note, sparse_start, titles_above
from headrace.formats.sections.sums import is_largest, summed_count, sums_all
from headrace.formats.sections.totals import (
    SUBTOTAL_LABEL,
    group_label_pattern,
    is_bare_label,
    is_statistic,
    is_total,
    label_of,
    label_pattern,
)
from headrace.formats.sections.units import units_count
from headrace.formats.sections.words import UNITS_LABEL

MOST_SUSPECTS = 300
"""The limit on candidate lines of each sort that are classified."""

_MOST_CELLS_ADDED = 200_000
_LINES_COMPARED = 25
_MOST_FURTHER_TOTALS = 5


class NonRecordKind(Enum):
    """The kind of an extra row: a line in a table that is not a record."""

    UNITS = "units"
    HEADERS = "headers"
    TOTALS = "totals"
    NOTES = "notes"

    @property
    def message(self) -> str:
        join = ", or `header_rows` to join it with the header" if self is NonRecordKind.UNITS else ""
        return f"it looks like a row of {self.value}; set `extra_rows` to `skip` it, or to `keep` it as data{join}"

    def skipped(self, line: Line) -> str:
        """The log note for skipping such a line."""
        return f"skipped the row of {self.value}, {quoted(' '.join(line.filled.values())[:60])}"


def other_table_message(header_line: int, first_line: int) -> str:
    """The error for a line of a later table. `first_line` is the line from which `skip_rows` counts."""
    return (
        f"it belongs to another table, whose header is on line {header_line}; "
        "set `other_tables` to `skip` it or to `keep` it as data, "
        f"or `skip_rows` to {header_line - first_line} to read it"
    )


def starts_with_records(first: Line, following: Sequence[Line]) -> bool:
    """True if the first line below a header is neither units nor totals, as it has values like the lines after it."""
    return (
        bool(first.values)
        and all(_agree(line, first) for line in following)
        and not UNITS_LABEL.fullmatch(first.first)
        and not _may_lack_labels(first)
    )


def is_ordinary_last_line(line: Line, currency: Sequence[str]) -> bool:
    """True if a table's last line is neither totals nor a note, whatever the records above it are like."""
    texts = list(line.kinds.values()).count(CellKind.TEXT)
    is_labelled = label_of(line, currency) or (texts == 1 and line.kinds[min(line.filled)] is CellKind.TEXT)
    return len(line.filled) > 2 and not (
        is_labelled or line.is_single or line.first.endswith(":") or _may_lack_labels(line, currency)
    )


def _agree(line: Line, other: Line) -> bool:
    return all(line.kinds[at] is other.kinds[at] for at in line.kinds.keys() & other.kinds.keys())


def _may_lack_labels(line: Line, currency: Sequence[str] = ()) -> bool:
    return len(line.filled) < len(line.cells) and label_of(line, currency) == ""


class BodyClassifier:
    """Classifies the lines below a header as records or extra rows. `lines` may be only the start of a large file."""

    def __init__(self, header: Sequence[Line], lines: Sequence[Line], currency: Sequence[str]) -> None:
        self._header = header
        self._lines = lines
        self._currency = currency
        self._first_record = units_count(lines)
        self.columns = ColumnLayout.below(lines, self._first_record - 1)
        self.roles: dict[Line, NonRecordKind] = {lines[at]: NonRecordKind.UNITS for at in range(self._first_record)}
        self.total_labels: dict[str, Line] = {}
        """Patterns for the labels that mark rows of sums anywhere in the table, each with the line that showed it."""
        self.other_table: Line | None = None
        """The first line that belongs to a later table, counting that table's titles."""
        self.other_header = 0
        """The number of the line that is the first such table's header."""
        self._stop = len(lines)
        self._cells_added = 0

    def classify_suspects(self, suspects: Iterable[int], may_end: bool) -> None:
        """Classifies the lines at these indexes, which follow a blank, hold no value, or name a total or a column.

        With `may_end`, the header of another table ends this one.
        """
        lines, done = self._lines, self._first_record - 1
        for suspect in sorted(suspects):
            if suspect > self._first_record + 1 and lines[suspect].follows_blank and self._is_bare_sum(suspect - 1):
                self.roles[lines[suspect - 1]] = NonRecordKind.TOTALS
            following = range(suspect, min(len(lines), suspect + MOST_NOTES))
            if (at := next((each for each in following if not lines[each].is_single), done)) <= done:
                continue
            line, done = lines[at], at
            if any(is_same_header(line, tier) for tier in self._header):
                self.roles |= {lines[each]: NonRecordKind.NOTES for each in titles_above(lines, at)} | {
                    line: NonRecordKind.HEADERS
                }
            elif pattern := self._total_label(at):
                self.total_labels.setdefault(pattern, line)
                self._mark_totals(at)
            elif self._is_large_total(at):
                self._mark_totals(at)
            elif may_end and at > self._first_record and self._starts_table(at):
                self._stop = min(titles_above(lines, at), default=at)
                self.other_table, self.other_header = lines[self._stop], line.number
                break

    def classify_end(self, last_lines: Sequence[Line] | None = None) -> None:
        """Finds the totals and notes that end the table. `last_lines` are the file's, if `lines` stop short of them."""
        is_whole = last_lines is None or self.other_table is not None
        lines, stop = (self._lines, self._stop) if last_lines is None or is_whole else (last_lines, len(last_lines))
        notes = sparse_start(lines, stop, self.columns)
        totals = notes
        while totals > 1 and self._is_last_total(lines, totals - 1, is_whole):
            totals -= 1
        if totals == notes:
            totals = notes = first_note(lines, notes, stop, self.columns)
        if is_whole and self._starts_with_totals():
            self.roles[lines[self._first_record]] = NonRecordKind.TOTALS
        closing = {lines[at]: NonRecordKind.TOTALS if at < notes else NonRecordKind.NOTES for at in range(totals, stop)}
        self.roles |= closing
        # A last row of totals does not show that an earlier row with its label is one too.
        self.total_labels = {pattern: line for pattern, line in self.total_labels.items() if line not in closing}

    def _records(self, indexes: Iterable[int]) -> Iterator[Line]:
        lines = (self._lines[at] for at in indexes)
        return (line for line in lines if line not in self.roles and not line.is_single)

    def _records_above(self, at: int) -> Iterator[Line]:
        """The records above a line, nearest first."""
        return self._records(reversed(range(at)))

    def _terms(self, records: Iterable[Line]) -> Iterator[Line]:
        """The records to add up. All the sums of a file share one limit, so that many false labels cannot be slow."""
        for record in filter(lambda line: not label_pattern(line.first), records):
            self._cells_added += len(record.filled)
            if self._cells_added > _MOST_CELLS_ADDED:
                return
            yield record

    def _starts_table(self, at: int) -> bool:
        fullest = max(self._header, key=lambda tier: len(tier.filled))
        above = [fullest, *reversed(list(islice(self._records_above(at), _LINES_COMPARED)))]
        return has_names_of(self._lines[at], fullest, self.columns) or starts_table(self._lines, at, above)

    def _label(self, lines: Sequence[Line], at: int) -> str | None:
        """The line's `label_of`, unless it is a longer text that a neighbouring line has too, and so is a value."""
        label = label_of(lines[at], self._currency)
        around = (line for line in lines[max(0, at - 1) : at + 2] if line is not lines[at])
        is_value = label and not is_bare_label(label) and any(label in line.filled.values() for line in around)
        return None if is_value else label

    def _total_label(self, at: int) -> str | None:
        """The pattern of a line's label, if its words or the records above it show it to be a row of totals."""
        line = self._lines[at]
        if (label := self._label(self._lines, at)) is None:
            return None
        for pattern in (*self.total_labels, *([SUBTOTAL_LABEL] if label == line.first else [])):
            if re.fullmatch(pattern, label):
                return pattern
        # `North Total` right below a record of `North` needs less proof.
        previous = next(self._records_above(at), line)
        found = group_label_pattern(label, previous)
        lacks_text = any(kind is CellKind.TEXT and column not in line.filled for column, kind in previous.kinds.items())
        if found and (lacks_text or summed_count(line, self._terms(self._records_above(at)))):
            return found
        if (found := SUBTOTAL_LABEL if re.fullmatch(SUBTOTAL_LABEL, label) else label_pattern(label)) is None:
            return None
        if label != line.first and found != SUBTOTAL_LABEL and not is_bare_label(label):
            # After other cells, `Total cases` is more often the name of a measure.
            return None
        count = summed_count(line, self._terms(self._records_above(at)))
        if at == self._first_record or self._lines[at - 1].is_single or line.follows_blank:
            count = max(count, summed_count(line, self._terms(self._records(range(at + 1, self._stop)))))
        return found if count > 1 else None

    def _mark_totals(self, at: int) -> None:
        """Marks a row of totals, and any right below it, such as shares or a balance, that lack what records have."""
        self.roles[self._lines[at]] = NonRecordKind.TOTALS
        lacking = self.columns.labels_lacked(self._lines[at])
        for line in self._lines[at + 1 : at + 1 + _MOST_FURTHER_TOTALS]:
            lacks_labels = lacking - line.filled.keys() or self.columns.lacks_labels(line)
            if line.follows_blank or label_of(line, self._currency) is None or not lacks_labels:
                break
            self.roles[line] = NonRecordKind.TOTALS

    def _is_bare_sum(self, at: int) -> bool:
        """Whether the last line of a group or of the table has only numbers, which could be the sums."""
        line = self._lines[at]
        if label_of(line, self._currency) != "" or not self.columns.lacks_labels(line):
            return False
        above = self._records_above
        return is_largest(line, self._terms(above(at)), sum) or summed_count(line, self._terms(above(at))) > 1

    def _is_large_total(self, at: int) -> bool:
        """Whether a line labelled as totals, but not the sum of those above, stands out by size or by a gap."""
        label = self._label(self._lines, at)
        is_labelled = label == self._lines[at].first and label_pattern(label or "") is not None
        line = self._lines[at]
        is_set_off = line.follows_blank and self.columns.lacks_labels(line)
        return is_labelled and (is_set_off or is_largest(line, self._terms(self._records_above(at))))

    def _starts_with_totals(self) -> bool:
        """True if the first line has no label, and adds up all the records below it."""
        if self._stop - self._first_record < 3 or label_of(line := self._lines[self._first_record]) != "":
            return False
        below = self._terms(self._records(range(self._first_record + 1, self._stop)))
        return self.columns.lacks_labels(line) and sums_all(line, below, least=2)

    def _is_last_total(self, lines: Sequence[Line], at: int, is_whole: bool) -> bool:
        """Whether a line at the table's end is totals. A label is enough there, as are sums of all the records."""
        line, columns = lines[at], self.columns
        if line not in self.roles and is_statistic(line, columns):
            return True
        if line in self.roles or (label := self._label(lines, at)) is None:
            return self.roles.get(line) is NonRecordKind.TOTALS
        if is_bare_label(label) or is_total(line, [SUBTOTAL_LABEL], self._currency):
            return True
        lacks_cells = columns.lacks_labels(line)
        if label_pattern(label) and (lacks_cells or line.follows_blank):
            return True
        if not label and lacks_cells and (line.follows_blank or (is_whole and self._is_bare_sum(at))):
            return True
        if not is_whole or not (label or lacks_cells):
            return False
        # With a label that says nothing, it takes more than one sum to tell it from a record.
        is_telling = lacks_cells or label_pattern(label) or len(line.values) > 1
        return bool(is_telling) and sums_all(line, self._terms(self._records_above(at)), least=2 if lacks_cells else 3)
