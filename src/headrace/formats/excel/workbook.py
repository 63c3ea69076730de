"""A workbook, whose sheets are read with Calamine."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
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
from headrace.formats.excel.kernels import LIBRARY
from headrace.formats.excel.opening import open_workbook
from headrace.formats.excel.parts import check_formulas, column_index, padded_cells, part_of
from headrace.formats.excel.sheet import MOST_CELLS, Sheet

# For less XML than this, Calamine is done before the kernel is loaded.
LEAST_SCANNED_BYTES = 2**23


class Workbook:
    """An opened workbook. What Calamine does not check or tell is sought by background threads while it works."""

    def __init__(self, data: bytes, background: Executor) -> None:
        with _decoding():
            self._archive = _archive_of(data)
            self._book = open_workbook(data)
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        self._background = background
        entries = self._archive.infolist() if self._archive else []
        self._sizes = {each.filename: each.file_size for each in entries if each.filename.startswith("xl/worksheets/")}
        self._unchecked = list(self._sizes)
        self._checks: list[Future[None]] = []
        self._tallest: tuple[str, Sheet | CalamineSheet] | None = None
        """The tallest sheet whose top has been asked for. It is the likeliest to be read next."""

    def top(self, name: str, most_rows: int) -> Sheet:
        """A sheet's first rows."""
        with _decoding():
            parsed = self._parsed(name)
            if self._tallest is None or parsed.height > self._tallest[1].height:
                self._tallest = name, parsed
            return _sheet_of(parsed, most_rows)

    def sheet(self, name: str) -> Sheet:
        """A whole sheet. A number that is displayed with leading zeros is a code, and becomes that text."""
        search = self._archive and self._background.submit(padded_cells, self._archive, name)
        with _decoding():
            parsed = self._tallest[1] if self._tallest and self._tallest[0] == name else self._parsed(name)
            sheet = _sheet_of(parsed, parsed.height)
            padded = search.result() if search else None
        return sheet if padded is None or not sheet.height else _with_zeros(sheet, padded)

    def require_saved_results(self) -> None:
        """Raises FormatError if a formula in any sheet has no result."""
        self._start_check(self._unchecked)
        with _decoding():
            for check in self._checks:
                check.result()

    def _parsed(self, name: str) -> Sheet | CalamineSheet:
        part = self._large_part(name)
        if self._archive and part and (kernels := LIBRARY.for_work(self._sizes[part])):
            from headrace.formats.excel.compiled_reading import IrregularSheetError, SheetScanner

            with suppress(FormatError), reporting_damage("workbook"), suppress(IrregularSheetError):
                sheet = SheetScanner(kernels, self._archive, name).read(self._background)
                self._unchecked = [each for each in self._unchecked if each != part]
                return sheet
        # Any other large sheet may yet be scanned, which checks it too.
        self._start_check([each for each in self._unchecked if each == part or self._sizes[each] < LEAST_SCANNED_BYTES])
        return self._book.get_sheet_by_name(name, load_merged_cells=False)

    def _large_part(self, name: str) -> str | None:
        """The name of a sheet's part, if that is XML and is large enough for the kernel."""
        if self._archive and max(self._sizes.values(), default=0) >= LEAST_SCANNED_BYTES:
            with suppress(FormatError), reporting_damage("workbook"):
                part = part_of(self._archive, name)
                return part if self._sizes[part] >= LEAST_SCANNED_BYTES else None
        return None

    def _start_check(self, parts: list[str]) -> None:
        if self._archive and parts:
            self._unchecked = [each for each in self._unchecked if each not in parts]
            self._checks.append(self._background.submit(check_formulas, self._archive, parts))


@contextmanager
def opened(document: Document) -> Iterator[Workbook]:
    """Opens a workbook. Its formulas are checked meanwhile, so nothing read from it may be used before the exit."""
    if not document.size:
        raise FormatError("it is empty, as no workbook is")
    with ThreadPoolExecutor(2) as threads:
        book = Workbook(document.read(0, document.size), threads)
        try:
            yield book
        except FormatError:
            # A sheet of formulas with no results seems empty, so this error is the better one.
            book.require_saved_results()
            raise
        book.require_saved_results()


def _sheet_of(parsed: Sheet | CalamineSheet, most_rows: int) -> Sheet:
    if isinstance(parsed, Sheet):
        return parsed[:most_rows]
    top, left = parsed.start or (0, 0)
    flat: list[Any] = []
    width, height = parsed.width, min(parsed.height, most_rows)
    for row in islice(parsed.iter_rows(preserve_errors=True, empty_as_none=True), top, top + height) if height else ():
        flat += row
    return Sheet([Cells.of(flat[at::width]) for at in range(width)], counting(height, top + 1), left)


def _with_zeros(sheet: Sheet, padded: pl.DataFrame) -> Sheet:
    columns, first, row = list(sheet.columns), sheet.numbers[0], pl.col("row")
    for (letters,), cells in padded.filter(row.is_between(first, sheet.numbers[-1])).group_by("column"):
        if 0 <= (at := column_index(letters) - sheet.left) < len(columns):
            columns[at] = columns[at].with_zeros(cells["row"] - first, cells["width"])
    return Sheet(columns, sheet.numbers, sheet.left)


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
