"""A column of a sheet's cells, which may be of any kinds, and its values as text."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
from python_calamine import CellError

from headrace.data.flat import placed
from headrace.data.frames import repeated
from headrace.data.inference import EXACT_DIGITS
from headrace.data.types import DATE, DOUBLE, LOCAL_DATETIME, LONG, STRING, keep_where

# The kinds of cell. Each is a bit, so that a number can stand for all the kinds in a row or a column.
EMPTY = 0
TEXT, ERROR, NUMBER, DAY, MOMENT, TIME, OTHER = (1 << bit for bit in range(7))

_KINDS = {type(None): EMPTY, str: TEXT, CellError: ERROR, float: NUMBER, int: NUMBER, date: DAY, datetime: MOMENT}
_KINDS |= {time: TIME, timedelta: OTHER, bool: OTHER}
_STORED = {STRING: TEXT | ERROR | TIME | OTHER, DOUBLE: NUMBER, LOCAL_DATETIME: DAY | MOMENT}
"""The kinds of cell that each type stores."""
_TOO_EARLY = "#NUM!: among dates, it has only a time or is before 1900"
_MOST_EXACT = 2**53


class CellColumn(NamedTuple):
    """A field's cells as three series: text cells, typed cells and error cells. Each is nil elsewhere."""

    text: pl.Series
    typed: pl.Series
    """Numbers, booleans and dates. They have their type if all are alike, and are otherwise plain text."""
    errors: pl.Series


class Cells:
    """A column of cells: the kind of each, and a series for each way in which kinds are stored, nil for the others."""

    def __init__(self, kinds: pl.Series, stored: dict[pl.DataType, pl.Series]) -> None:
        """`stored` needs only the types of the kinds that occur."""
        self.kinds = kinds
        self._stored = stored

    @classmethod
    def of(cls, cells: list[Any]) -> "Cells":
        """Takes a list of the values that Calamine gives, and changes it."""
        kinds = bytes(map(_KINDS.__getitem__, map(type, cells)))
        counts = {kind: count for kind in set(_KINDS.values()) - {EMPTY} if (count := kinds.count(kind))}
        stored: dict[pl.DataType, pl.Series] = {}
        # The cells of rarer kinds, such as a header's, are taken out, so that Polars can convert the rest at once.
        for rank, kind in enumerate(sorted(counts, key=counts.__getitem__), 1):
            if rank == len(counts):
                values = _series(cells, kind)
            else:
                rows = [found.start() for found in re.finditer(re.escape(bytes([kind])), kinds)]
                values = placed(_series([cells[at] for at in rows], kind), pl.Series(rows), len(cells))
                for at in rows:
                    cells[at] = None
            stored[values.dtype] = stored[values.dtype].fill_null(values) if values.dtype in stored else values
        return cls(pl.Series([kinds]).cast(pl.List(pl.UInt8))[0], stored)

    def __getitem__(self, rows: slice | pl.Series) -> "Cells":
        return Cells(self.kinds[rows], {dtype: values[rows] for dtype, values in self._stored.items()})

    @cached_property
    def all_kinds(self) -> int:
        return int(self.kinds.bitwise_or() or EMPTY)  # type: ignore[arg-type]

    @cached_property
    def text(self) -> pl.Series:
        """The text cells, with nil for all the others."""
        return self._texts(TEXT)

    def line_texts(self, rows: slice) -> list[str | None]:
        """Cells of any kind as text, without the spaces around it. None for any of which that leaves nothing."""
        stored = {_STORED[dtype]: values[rows].to_list() for dtype, values in self._stored.items()}
        by_kind = {kind: values for kinds, values in stored.items() for kind in _SPELLERS if kind & kinds}
        kinds = enumerate(self.kinds[rows].to_list())
        return [(_SPELLERS[kind](by_kind[kind][at]) or None) if kind else None for at, kind in kinds]

    def picked(self, rows: pl.Series, numbers: pl.Series) -> "Cells":
        """The cells in these rows. Where `numbers` is not nil, it replaces the value of a number cell."""
        cells = Cells(self.kinds[rows], {})
        cells._stored = {dtype: each[rows] for dtype, each in self._stored.items() if cells.all_kinds & _STORED[dtype]}
        if DOUBLE in cells._stored:
            cells._stored[DOUBLE] = numbers.fill_null(cells._stored[DOUBLE])
        return cells

    def with_zeros(self, rows: pl.Series, widths: pl.Series) -> "Cells":
        """Makes text of the whole numbers in these rows that have fewer digits than their widths."""
        if DOUBLE not in self._stored:
            return self
        number, width = pl.lit(self._stored[DOUBLE]), pl.lit(placed(widths, rows, len(self.kinds)))
        is_padded = (number % 1 == 0) & (number >= 0) & (number < pl.lit(10.0).pow(width - 1))
        digits = number.cast(pl.Int128, strict=False).cast(STRING).str.zfill(width)
        kinds, numbers, texts = pl.select(
            kinds=pl.when(is_padded).then(pl.lit(TEXT, pl.UInt8)).otherwise(self.kinds),
            numbers=pl.when(is_padded).then(None).otherwise(number),
            texts=pl.when(is_padded).then(digits).otherwise(self._stored.get(STRING)),
        )
        return Cells(kinds, self._stored | {DOUBLE: numbers, STRING: texts})

    def split(self, shown_digits: bool) -> CellColumn:
        """Splits the cells by kind. With `shown_digits`, numbers have only the 15 digits that a spreadsheet shows."""
        errors, as_text = self._texts(ERROR), TIME | OTHER
        if self.all_kinds & TIME and self.all_kinds & (DAY | MOMENT):
            # A day before 1900 has a number below zero, and comes as just its time.
            errors, as_text = errors.set(self.kinds == TIME, _TOO_EARLY), OTHER
        parts = [self._texts(as_text)] if self.all_kinds & as_text else []
        if self.all_kinds & NUMBER:
            parts.append(_typed_numbers(self._stored[DOUBLE], shown_digits))
        if self.all_kinds & (DAY | MOMENT):
            # A moment at midnight comes as a day.
            parts.append(self._stored[LOCAL_DATETIME].cast(LOCAL_DATETIME if self.all_kinds & MOMENT else DATE))
        typed = parts[0] if parts else self._texts(EMPTY)
        for part in parts[1:]:
            typed = plain_texts(typed).fill_null(plain_texts(part))
        return CellColumn(self.text, typed, errors)

    def _texts(self, kinds: int) -> pl.Series:
        """The cells of some of the kinds that are stored as text."""
        if not self.all_kinds & kinds:
            return repeated(None, STRING, len(self.kinds))
        if not self.all_kinds & _STORED[STRING] & ~kinds:
            return self._stored[STRING]
        return keep_where(self._stored[STRING], self.kinds & kinds != 0)


def plain_texts(typed: pl.Series) -> pl.Series:
    """Typed cells as text."""
    if typed.dtype in (DOUBLE, LOCAL_DATETIME):
        return _spelled(typed.to_list(), _number_text if typed.dtype == DOUBLE else datetime.isoformat)
    return typed.cast(STRING)


def _series(cells: list[Any], kind: int) -> pl.Series:
    """Cells that are of one kind or empty, in the type that stores that kind."""
    if kind == DAY:
        return pl.Series(cells, dtype=DATE).cast(LOCAL_DATETIME)
    if kind in (TEXT, NUMBER, MOMENT):
        return pl.Series(cells, dtype={TEXT: STRING, NUMBER: DOUBLE, MOMENT: LOCAL_DATETIME}[kind])
    return _spelled(cells, _other_text)


def _typed_numbers(numbers: pl.Series, shown_digits: bool) -> pl.Series:
    """Numbers as longs if all are whole, and otherwise as doubles, unless only text is sure to keep their digits."""
    whole, largest = numbers.cast(LONG, strict=False), _largest_size(numbers)
    if largest <= _MOST_EXACT and whole.cast(DOUBLE).equals(numbers):
        return whole
    if not shown_digits and largest < 10**EXACT_DIGITS and whole.null_count() == numbers.null_count():
        # A spreadsheet has no negative zero.
        return numbers.set(is_zero, 0.0) if (is_zero := numbers == 0).any() else numbers
    return _spelled(numbers.to_list(), _shown_text if shown_digits else _number_text)


def _largest_size(numbers: pl.Series) -> float:
    return max(abs(each) for each in (numbers.min(), numbers.max()) if isinstance(each, float))


def _spelled(values: list[Any], spell: Callable[[Any], str]) -> pl.Series:
    return pl.Series([None if value is None else spell(value) for value in values], dtype=STRING)


def _number_text(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) <= _MOST_EXACT else repr(number)


def _shown_text(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) <= _MOST_EXACT else f"{number:.15g}"


def _other_text(cell: bool | time | timedelta | CellError) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell < timedelta(0) else ''}{hours:02}{(datetime.min + rest).time().isoformat()[2:]}"
    return cell.isoformat() if isinstance(cell, time) else cell.value


_SPELLERS: dict[int, Callable[[Any], str]] = {
    **dict.fromkeys((TEXT, ERROR, TIME, OTHER), str.strip),
    NUMBER: _number_text,
    DAY: date.isoformat,
    MOMENT: datetime.isoformat,
}
"""How to make text of each kind's stored values."""
