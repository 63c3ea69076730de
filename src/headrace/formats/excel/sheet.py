"""Some rows of a sheet, held as columns of cells."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, reduce
from operator import or_

import polars as pl

from headrace.data.frames import repeated
from headrace.formats.excel.cells import EMPTY, TEXT, Cells
from headrace.formats.sections.lines import LazyLines, Line

MOST_CELLS = 100_000_000

_LINES_AT_ONCE = 20
# These are the characters that `str.strip` drops.
_BLANK = r"^[\s\x1c-\x1f]*$"


class Sheet:
    """Rows of cells, each with its row number in the worksheet."""

    def __init__(self, columns: Sequence[Cells], numbers: pl.Series, left: int = 0) -> None:
        self.columns = columns
        self.numbers = numbers
        self.left = left
        """The first column's index in the worksheet, from 0."""

    @property
    def height(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | pl.Series) -> "Sheet":
        return Sheet([cells[rows] for cells in self.columns], self.numbers[rows], self.left)

    def column(self, at: int) -> Cells:
        """The column with this index. Any past the last is empty."""
        return self.columns[at] if at < len(self.columns) else Cells(repeated(EMPTY, pl.UInt8(), self.height), {})

    def where(self, is_kept: pl.Series) -> "Sheet":
        if len(rows := is_kept.arg_true()) == self.height:
            return self
        is_run = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        return self[rows[0] : rows[-1] + 1] if is_run else self[rows]

    def between_columns(self, start: int, stop: int | None) -> "Sheet":
        """The columns with these indexes in the worksheet. Any that are to the left of all its cells are empty."""
        own = self.columns[max(0, start - self.left) : None if stop is None else max(0, stop - self.left)]
        return Sheet([*[self.column(len(self.columns))] * (self.left - start), *own], self.numbers, start)

    @cached_property
    def kinds(self) -> pl.Series:
        """All the kinds of cell in each row."""
        return reduce(or_, (cells.kinds for cells in self.columns), repeated(EMPTY, pl.UInt8(), self.height))

    def without_blanks(self) -> "Sheet":
        """The rows that have more than spaces."""
        blank = self._text_rows(lambda _, text: text.str.contains(_BLANK).fill_null(True))
        return self.where(repeated(True, pl.Boolean(), self.height).scatter(blank, False)) if len(blank) else self

    def rows_equal_to(self, texts: Sequence[str | None]) -> list[int]:
        """The indexes of the rows that have just these text cells and empty ones."""
        return self._text_rows(lambda at, text: text.is_null() if texts[at] is None else text == texts[at]).to_list()

    def lines(self, previous: int) -> LazyLines[Line]:
        """The rows as lines. `previous` is the number of the row before them all."""

        @lru_cache(maxsize=4)
        def texts(block: int) -> list[tuple[str | None, ...]]:
            rows = slice(block * _LINES_AT_ONCE, (block + 1) * _LINES_AT_ONCE)
            return list(zip(*(cells.line_texts(rows) for cells in self.columns), strict=True))

        def line(at: int) -> Line:
            number, before = self.numbers[at], self.numbers[at - 1] if at else previous
            return Line(number, list(texts(at // _LINES_AT_ONCE)[at % _LINES_AT_ONCE]), number > 1 + before)

        return LazyLines(self.height, line)

    def _text_rows(self, test: Callable[[int, pl.Series], pl.Series]) -> pl.Series:
        """The indexes of the rows with only text and empty cells that pass a test of each column's index and text."""
        rows = (self.kinds <= TEXT).arg_true()
        for at, cells in enumerate(self.columns):
            if rows.is_empty():
                break
            rows = rows.filter(test(at, cells.text.gather(rows)))
        return rows
