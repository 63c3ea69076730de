from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from headrace.connectors.files.target import finished
from headrace.connectors.files.transactions import MultiFileTransaction
from headrace.connectors.files.writer import FileWriter
from headrace.formats.excel.package import SheetRows, write_workbook
from headrace.formats.excel.writer import ExcelWriter
from headrace.sdk import Effects, Files, RunContext, RunError, Schema, quoted, shown


class WriteExcel(ExcelWriter, FileWriter):
    """Write rows as a sheet of an xlsx workbook, and pass them on. Writers of one phase may share the workbook."""

    icon = "file-spreadsheet"
    keywords = ("report", "excel", "xlsx", "spreadsheet", "workbook", "export", "save")

    def effects(self) -> Effects:
        effects = super().effects()
        return replace(effects, output_files=dict.fromkeys(effects.output_files, self.sheet.casefold()))

    def begin(self, files: Files, context: RunContext) -> "_SheetTransaction":
        return _SheetTransaction(self, files, context)


class _SheetTransaction(MultiFileTransaction):
    def __init__(self, step: WriteExcel, files: Files, context: RunContext) -> None:
        super().__init__(step, files, context)
        self._writer = step

    def add(self, path: Path, frame: pl.DataFrame) -> None:
        if path.suffix.lower() in (".xls", ".ods", ".xlsb", ".xlsm"):
            raise RunError(f"only xlsx can be written, and {path.name} would not open as that")
        self._writer.check_row_limit(self.heights[path] + frame.height)
        super().add(path, frame)

    def prepare(self) -> None:
        """Adds the sheet to its workbook. A sheet with no input is written only if another sheet has some."""
        if isinstance(path := self._step.path, Path) and (self._keeps_old or self._schema is None):
            self._gather(path, self._schema or {}, (), is_idle=True)
        else:
            super().prepare()

    def write(self, path: Path, schema: Schema, frames: Iterable[pl.DataFrame]) -> None:
        self._gather(path, schema, frames, is_idle=False)

    def _gather(self, path: Path, schema: Schema, frames: Iterable[pl.DataFrame], is_idle: bool) -> None:
        sheet = SheetRows(self._writer.sheet, self._writer.header, schema, frames)
        part = _SheetPart(sheet, is_idle, "mode" in self._step.model_fields_set)
        self._files.gather(path, part, partial(self._assemble, path))

    def _assemble(self, path: Path, parts: Sequence["_SheetPart"]) -> None:
        names = Counter(part.sheet.name.casefold() for part in parts)
        [(name, times)] = names.most_common(1)
        if times > 1:
            raise RunError(f"two steps write the sheet {quoted(name)} of {shown(path)}")
        if all(part.is_idle for part in parts):
            self._warn_if_unwritten()
            return
        if not any(part.may_drop_others for part in parts):
            _require_no_others(path, names)
        with finished(self._step.target(path, self._files, self._context)) as target:
            write_workbook(target, [part.sheet for part in parts])


class _SheetPart(NamedTuple):
    sheet: SheetRows
    is_idle: bool
    may_drop_others: bool


def _require_no_others(path: Path, names: Collection[str]) -> None:
    from headrace.formats.excel.workbook import sheet_names

    if path.is_file() and (others := [each for each in sheet_names(path) if each.casefold() not in names]):
        raise RunError(
            f"{shown(path)} has the sheet {quoted(others[0])}, which would be lost, as a workbook is written whole\n"
            "Write to another file, or set `mode: replace`."
        )
