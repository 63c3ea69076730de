"""Reads a large xlsx sheet with the kernel, which reads plain numbers and finds the markup of all other cells.

Texts, dates and errors mostly repeat. Calamine reads each different one once, from a sheet that is made for that.
"""

import re
from collections.abc import Iterator
from concurrent.futures import Executor
from io import BytesIO
from itertools import chain
from typing import NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

import nanoarrow
import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

from headrace.data.flat import counting
from headrace.data.types import STRING
from headrace.formats.excel.cells import EMPTY, NUMBER, Cells
from headrace.formats.excel.kernels import interface as api
from headrace.formats.excel.parts import chunks, part_of, require_saved_results, style_count
from headrace.formats.excel.sheet import MOST_CELLS, Sheet
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, Buffers, words
from headrace.kernels.library import Kernels

_DATA_START = b"<sheetData>"
_UNUSED_PARTS = r"xl/(?:worksheets/|drawings/|charts/|pivotCache/|externalLinks/|calcChain)"
_PLAIN_NUMBER = "><v>1000</v></c>"
_NUMBER_ENTRY, _EMPTY_ENTRY, _FIRST_ENTRY = range(3)
"""The rows of the sheet that Calamine reads: one that stands for plain numbers, one for empty cells, and the rest."""
_LEAST_CELLS_JUDGED = 10_000
_COLUMN_MASK = (1 << api.COLUMN_BITS) - 1


class IrregularSheetError(Exception):
    """A sheet is not laid out as the kernel expects, or would not be read faster by it."""


class _FoundCells(NamedTuple):
    places: Array
    numbers: Array
    markup: pl.Series
    """Each different markup, from the end of a reference on, of the cells whose number is NaN."""
    choices: Array
    """The index in `markup` for each of those cells."""
    is_last: bool


class SheetScanner:
    """Reads one sheet. It raises an error for any sheet that it cannot prove valid, which Calamine must then read."""

    def __init__(self, kernels: Kernels, archive: ZipFile, name: str) -> None:
        self._kernels = kernels
        self._archive = archive
        self._name = name
        self._part = part_of(archive, name)

    def read(self, background: Executor) -> Sheet:
        pieces = chunks(self._archive, self._part)
        head, found, first = next(pieces).partition(_DATA_START)
        if not found or b"<!" in head:
            raise IrregularSheetError
        found_cells = self._scanned(chain([first], pieces), self._number_styles(head), background)
        markup, choices = _distinct(pl.concat([each.markup for each in found_cells]))
        values = self._values(head, markup.cast(STRING), _UNUSED_PARTS)
        ends = np.cumsum([len(each.markup) for each in found_cells])
        kinds, entries = values.kinds.to_numpy(), np.split(choices + _FIRST_ENTRY, ends[:-1])
        return _laid_out([_filled(found_cells.pop(0), each, kinds) for each in entries], values)

    def _scanned(self, pieces: Iterator[bytes], styles: Array, background: Executor) -> list[_FoundCells]:
        """Scans each piece of the XML while the next is being unpacked."""
        found: list[_FoundCells] = []
        scan = background.submit(self._scan, next(pieces), styles)
        for piece in pieces:
            found.append(last := scan.result())
            if last.is_last:
                # The part's checksum is verified when its end is read.
                for _ in pieces:
                    pass
                return found
            scan = background.submit(self._scan, piece, styles)
            if len(found) == 1 and 2 * len(last.markup) > max(len(last.places), _LEAST_CELLS_JUDGED):
                raise IrregularSheetError
        if not scan.result().is_last:
            raise IrregularSheetError
        return [*found, scan.result()]

    def _scan(self, xml: bytes, styles: Array) -> _FoundCells:
        most, arguments = len(xml) // api.LEAST_CELL_BYTES + 1, Buffers(api.BUFFERS)
        arguments[api.STATE] = state = words([len(xml), 0, 0])
        arguments[api.XML] = buffers.with_slack(xml, len(xml), api.SLACK)
        arguments[api.NUMBER_STYLES] = styles
        arguments[api.PLACES] = places = buffers.allocate(most, np.int64)
        arguments[api.NUMBERS] = numbers = buffers.allocate(most, np.float64)
        arguments[api.MARKUP] = markup = buffers.allocate(len(xml) + api.SLACK, np.uint8)
        arguments[api.MARKUP_ENDS] = ends = buffers.allocate(most + 1, np.int64)
        if (status := arguments.call(self._kernels["scan_cells"])) == api.IRREGULAR:
            raise IrregularSheetError
        count, marked = int(state[api.CELL_COUNT]), int(state[api.MARKUP_COUNT])
        parts = [None, ends[: marked + 1], markup[: ends[marked]].copy()]
        texts = pl.Series("value", nanoarrow.c_array_from_buffers(nanoarrow.large_binary(), marked, parts))
        return _FoundCells(places[:count].copy(), numbers[:count].copy(), *_distinct(texts), status == api.DONE)

    def _number_styles(self, head: bytes) -> Array:
        """Asks Calamine which styles leave a number as it is."""
        styles = ["", *(f' s="{at}"' for at in range(style_count(self._archive)))]
        values = self._values(head, pl.Series(styles) + _PLAIN_NUMBER, f"{_UNUSED_PARTS}|xl/sharedStrings")
        return np.array(values.kinds[_FIRST_ENTRY:-1] == NUMBER, np.uint8)

    def _values(self, head: bytes, markup: pl.Series, left_out: str) -> Cells:
        """What Calamine reads from cells with this markup, in a copy of the workbook that has only these cells."""
        # The numbers at both ends keep empty cells in their places.
        cells = pl.concat([pl.Series([_PLAIN_NUMBER, "/>"]), markup, pl.Series([_PLAIN_NUMBER])])
        rows = '<row><c r="A' + counting(len(cells), 1).cast(STRING) + '"' + cells + "</row>"
        xml = b"".join([head, _DATA_START, rows.str.join("").cast(pl.Binary).item(), b"</sheetData></worksheet>"])
        require_saved_results(xml)
        # Calamine would let a cell with a tag that is not closed take in the cells after it.
        expat.ParserCreate().Parse(xml, True)
        with ZipFile(file := BytesIO(), "w") as copy:
            for name in self._archive.namelist():
                if name.lower().endswith((".xml", ".rels")) and name != self._part and not re.match(left_out, name):
                    copy.writestr(name, self._archive.read(name))
            copy.writestr(self._part, xml)
        file.seek(0)
        sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_name(self._name, load_merged_cells=False)
        if (sheet.start, sheet.height, sheet.width) != ((0, 0), len(cells), 1):
            raise IrregularSheetError
        return Cells.of(list(chain.from_iterable(sheet.iter_rows(preserve_errors=True, empty_as_none=True))))


def _distinct(markup: pl.Series) -> tuple[pl.Series, Array]:
    """The different values, and the index among them of each value."""
    distinct = markup.unique().to_frame("markup").with_row_index()
    indexes = markup.to_frame("markup").join(distinct, "markup", "left", maintain_order="left")["index"]
    return distinct["markup"], indexes.to_numpy()


def _filled(cells: _FoundCells, markup_entries: Array, kinds: Array) -> tuple[Array, Array, Array]:
    """The places, the numbers and the entries of the cells that have a value."""
    entries = np.full(len(cells.places), _NUMBER_ENTRY, np.uint32)
    entries[np.isnan(cells.numbers)] = markup_entries[cells.choices]
    rows = slice(None) if kinds[markup_entries].all() else kinds[entries] != EMPTY
    return cells.places[rows], cells.numbers[rows], entries[rows]


def _laid_out(pieces: list[tuple[Array, Array, Array]], values: Cells) -> Sheet:
    """Puts cells in the smallest rectangle that holds them all. It empties the list, to free its memory."""
    pieces[:] = [piece for piece in pieces if len(piece[0])]
    last, left, right = -1, _COLUMN_MASK, 0
    for places, _, _ in pieces:
        if places[0] <= last or (places[1:] <= places[:-1]).any():
            raise IrregularSheetError
        columns = places & _COLUMN_MASK
        last, left, right = int(places[-1]), min(left, int(columns.min())), max(right, int(columns.max()))
    top = int(pieces[0][0][0]) >> api.COLUMN_BITS if pieces else 0
    height, width = (last >> api.COLUMN_BITS) - top + 1, right - left + 1
    if not 0 < height * width < MOST_CELLS:
        raise IrregularSheetError
    all_entries, all_numbers = np.full((width, height), _EMPTY_ENTRY, np.uint32), np.full((width, height), np.nan)
    while pieces:
        places, numbers, entries = pieces.pop()
        at = ((places & _COLUMN_MASK) - left) * height + (places >> api.COLUMN_BITS) - top
        all_entries.put(at, entries)
        all_numbers.put(at, numbers)
    cells = [
        values.picked(pl.Series(entries), pl.Series(numbers, nan_to_null=True))
        for entries, numbers in zip(all_entries, all_numbers, strict=True)
    ]
    return Sheet(cells, counting(height, top + 1), left)
