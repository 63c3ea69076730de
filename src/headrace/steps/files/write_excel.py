from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from headrace.data.errors import RunError, quoted, shown
from headrace.data.types import Schema
from headrace.flow.context import Context
from headrace.flow.staged import Files
from headrace.formats.excel.writer import ExcelWriter, SheetRows, write_workbook
from headrace.steps.files._target import finished
from headrace.steps.files._writer import FileWriter, Gathering


class WriteExcel(ExcelWriter, FileWriter):
    """Write rows as a sheet of an xlsx workbook, and pass them on. Writers of one phase may share the workbook."""

    icon = "file-spreadsheet"

    def files(self) -> dict[Path, str | None]:
        return dict.fromkeys(super().files(), self.sheet.casefold())

    def begin(self, files: Files, context: Context) -> "_Sheets":
        return _Sheets(self, files, context)


class _Sheets(Gathering):
    def __init__(self, step: WriteExcel, files: Files, context: Context) -> None:
        super().__init__(step, files, context)
        self._writer = step
        self._heights: Counter[Path] = Counter()

    def add(self, path: Path, frame: pl.DataFrame) -> None:
        if path.suffix.lower() in (".xls", ".ods", ".xlsb", ".xlsm"):
            raise RunError(f"only xlsx can be written, and {path.name} would not open as that")
        self._heights[path] += frame.height
        self._writer.require_room(self._heights[path])
        super().add(path, frame)

    def write(self, path: Path, schema: Schema, frames: Iterable[pl.DataFrame]) -> None:
        def assemble(sheets: Sequence[SheetRows]) -> None:
            [(name, times)] = Counter(sheet.name.casefold() for sheet in sheets).most_common(1)
            if times > 1:
                raise RunError(f"two steps write the sheet {quoted(name)} of {shown(path)}")
            with finished(self._step.target(path, self._files, self._context)) as target:
                write_workbook(target, sheets)

        self._files.gather(path, SheetRows(self._writer.sheet, self._writer.header, schema, frames), assemble)
