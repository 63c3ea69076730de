"""A workbook, whose sheets are read with Calamine."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, SheetVisibleEnum

from headrace.data.flat import counting
from headrace.formats.core.compression import check_unpacked_size
from headrace.formats.core.document import Document, FormatError, reporting_damage
from headrace.formats.excel.cells import Cells
from headrace.formats.excel.opening import open_workbook
from headrace.formats.excel.parts import column_index, padded_cells, require_saved_results
from headrace.formats.excel.sheet import Sheet

MOST_CELLS = 100_000_000


class Workbook:
    """An opened workbook."""

    def __init__(self, data: bytes, archive: ZipFile | None, background: Executor) -> None:
        self._archive = archive
        self._background = background
        with _decoding():
            self._book = open_workbook(data)
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        self._tallest: CalamineSheet | None = None
        """The tallest sheet whose top has been asked for. It is the likeliest to be read next."""

    def top(self, name: str, most_rows: int) -> Sheet:
        """A sheet's first rows."""
        with _decoding():
            parsed = self._book.get_sheet_by_name(name, load_merged_cells=False)
            if self._tallest is None or parsed.height > self._tallest.height:
                self._tallest = parsed
            return _sheet_of(parsed, most_rows)

    def sheet(self, name: str) -> Sheet:
        """A whole sheet. A number that is displayed with leading zeros is a code, and becomes that text."""
        parsed, self._tallest = self._tallest if self._tallest and self._tallest.name == name else None, None
        search = self._archive and self._background.submit(padded_cells, self._archive, name)
        with _decoding():
            sheet = _sheet_of(parsed or self._book.get_sheet_by_name(name, load_merged_cells=False), None)
            padded = search.result() if search else None
        if padded is None or not len(sheet):
            return sheet
        columns = list(sheet.columns)
        padded = padded.with_columns(pl.col("row") - sheet.numbers[0]).filter(
            pl.col("row").is_between(0, len(sheet) - 1)
        )
        for (letters,), cells in padded.group_by("column"):
            if 0 <= (at := column_index(letters) - sheet.left) < len(columns):
                columns[at] = columns[at].with_zeros(cells["row"], cells["width"])
        return Sheet(columns, sheet.numbers, sheet.left)


@contextmanager
def opened(document: Document) -> Iterator[Workbook]:
    """Opens a workbook. Its formulas are checked meanwhile, so nothing read from it may be used before the exit."""
    if not document.size:
        raise FormatError("it is empty, as no workbook is")
    data = document.read(0, document.size)
    with _decoding():
        archive = _archive_of(data)
    with ThreadPoolExecutor(1) as thread:
        check = archive and thread.submit(require_saved_results, archive)
        try:
            yield Workbook(data, archive, thread)
        finally:
            with _decoding():
                if check:
                    check.result()


def _sheet_of(parsed: CalamineSheet, most_rows: int | None) -> Sheet:
    top, left = parsed.start or (0, 0)
    flat: list[Any] = []
    width, height = parsed.width, min(parsed.height, most_rows or parsed.height)
    for row in islice(parsed.iter_rows(preserve_errors=True, empty_as_none=True), top, top + height) if height else ():
        flat += row
    return Sheet([Cells.of(flat[at::width]) for at in range(width)], counting(height, top + 1), left)


def sheet_names(path: Path) -> list[str]:
    """The names of a workbook's sheets, or none if the file is not a workbook."""
    with suppress(FormatError), _decoding():
        return list(open_workbook(path.read_bytes()).sheet_names)
    return []


def _archive_of(data: bytes) -> ZipFile | None:
    """The workbook as a zip, or None if it has the container of an xls."""
    if is_zipfile(BytesIO(data)):
        archive = ZipFile(BytesIO(data))
        check_unpacked_size(sum(entry.file_size for entry in archive.infolist()), len(data), None)
        return archive
    if data.startswith(b"PK"):
        raise FormatError("it is a damaged or incomplete workbook")
    if not data.startswith(b"\xd0\xcf\x11\xe0"):
        raise FormatError(
            "it is not a workbook; if it is text with a workbook's name, `headrace detect` finds its step"
        )
    return None


@contextmanager
def _decoding() -> Iterator[None]:
    with reporting_damage("workbook"):
        try:
            yield
        except CalamineError as error:
            if "limit exceeded" not in str(error):
                raise
            message = f"a sheet spans more than {MOST_CELLS:,} cells, which is the limit; delete any far from the table"
            raise FormatError(message) from None
