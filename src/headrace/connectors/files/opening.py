"""Opens all of a step's files before any is read, so that their rows can all have the same schema."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from headrace.connectors.files.alike import AlikeFiles, SmallFile
from headrace.connectors.files.listing import printable
from headrace.connectors.files.reading import PARCEL, FileReading, InputDocument, as_format_error
from headrace.formats.core.compression import scratch_copy
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.table import ColumnarTable, DetectionReport, Table, level_of, rejects_of
from headrace.formats.core.union import SchemaUnion
from headrace.formats.inference.hazards import refuse_wrong_comparisons
from headrace.sdk import (
    STANDARD_STREAM,
    Batch,
    Context,
    IncompleteCause,
    RunContext,
    RunError,
    Schema,
    counted,
    quoted,
    shown,
)
from headrace.sdk.data import ERROR_FIELDS, FileSpan, columns, escape_controls, frame_of, json_lines
from headrace.sdk.files import closed_folders, is_pattern, matches, sandbox

if TYPE_CHECKING:
    from headrace.connectors.files.reader import FileReader

_MOST_HELD_BYTES = 8 * 2**20
MOST_PEEKED = 20
peeked: dict[tuple[str, Document], Table] = {}
"""The tables that checking a flow has opened, by step and document, so that its run need not open them again."""


class _Input(NamedTuple):
    """A file that a step is to read, with its key in the read log and the fields that are kept from its input row."""

    path: Path
    key: str
    kept: Mapping[str, pl.Series]


class FileOpener:
    """Opens a step's files one after another. Neighbouring small files that are alike become one table."""

    def __init__(self, step: "FileReader", context: RunContext, alike: AlikeFiles | None = None) -> None:
        self._step = step
        self._context = context
        self._union = SchemaUnion()
        self._union.add(step.padded_schema())
        self._tables: DiskList[Table] = DiskList(context.scratch, in_memory=1)
        self._entries: list[InputDocument] = []
        self._documents: dict[Path, Sequence[Document]] = {}
        """A file may be named twice, and a pipe can be read only once."""
        self._records = range(1, 1)
        self._notes: dict[str, str] = {}
        self._note_counts: Counter[str] = Counter()
        self._alike = alike or AlikeFiles(step, context)
        self._waiting: list[tuple[SmallFile, _Input]] = []
        """Small files that are to be joined with any more of their opener."""
        self._held_bytes = 0

    def add(self, path: Path, kept: Mapping[str, pl.Series], skips_in_flight: bool = False) -> None:
        paths = files_of(path, self._context)
        for folder in closed_folders(path):
            self.refuse(str(folder), "cannot look in this folder")
        if not paths:
            self.refuse(str(path), "no file matches it")
        for each in paths:
            if not (skips_in_flight and self._context.read_log.is_in_flight(each)):
                self._add_file(each, kept)

    def add_small_files(self, files: Sequence[SmallFile], kept: Mapping[str, pl.Series]) -> None:
        """Adds files of one opener, each for its own parcel. `kept`, with PARCEL, has a value for each file."""
        keys = [self._context.read_log.note_reading(Path(file.document.name)) for file in files]
        self._context.read_log.parcel_keys |= zip(kept[PARCEL], keys, strict=True)
        for file in files:
            self._report(file.document, file)
        is_joined = self._add_joined(files, keys, kept)
        assert is_joined, "each has its own schema"

    def add_records(self, table: Table, name: str, kept: Mapping[str, pl.Series], schema: Schema) -> None:
        """Adds a table with some records of a document that was read before, when its rows had this schema."""
        self._union.add(schema)
        self._add_table(table, InputDocument(name, kept=kept))

    def refuse(self, path: str, why: str) -> None:
        self._add_failure(Path(path), path, FormatError(why))

    def add_failures(self, failed: Batch) -> None:
        """Adds, as errors, the input rows whose path could not be computed."""
        self._join_waiting()
        fields = columns(failed.frame)
        record = frame_of({name: values for name, values in fields.items() if name not in ERROR_FIELDS}, len(failed))
        for row, text in enumerate(json_lines(record)):
            rejects = rejects_of([(None, fields["error_field"][row], fields["error_message"][row], text)])
            self._entries.append(InputDocument(failed.where(row), rejects=rejects))

    def opened(self, kept: Schema) -> FileReading:
        step, context = self._step, self._context
        self._join_waiting()
        if not self._entries:
            context.read_log.empty.append((context.step, IncompleteCause.NO_FILES, "it was given no file to read"))
        for note, name in self._notes.items():
            others = self._note_counts[note] - 1
            where = f"{shown(Path(name))} and {counted(others, 'other')}" if others else shown(Path(name))
            context.say(level_of(note), f"{where}: {note}" if len(self._entries) > 1 else note)
        try:
            self._union.finalise(step, lambda: self._tables, found := DetectionReport())
        except FormatError as error:
            raise RunError(f"its files cannot be read together: {error.message}") from None
        refuse_wrong_comparisons([found], context)
        for note in found.notes:
            if note not in self._notes:
                context.say(level_of(note), note)
        schemas = step.gate_schemas(self._union.schema or step.declared_schema(), kept, context)
        added, is_tolerant = (step.file_field, step.line_field), step.if_unreadable == "error"
        is_correctable = step.has_text_records and context.queue is not None
        return FileReading(
            self._entries, self._tables, self._union, context.engine, schemas, *added, is_tolerant, is_correctable
        )

    def _add_file(self, path: Path, kept: Mapping[str, pl.Series]) -> None:
        context = self._context
        key = context.read_log.note_reading(path)
        try:
            if path not in self._documents:
                with as_format_error(path):
                    self._documents[path] = self._step.documents(document_of(path, context), context)
        except FormatError as error:
            self._add_failure(path, str(path), error)
            return
        for document in self._documents[path]:
            self._add_document(_Input(path, key, kept), document, self._open)

    def _add_document(
        self, given: _Input, document: Document, opening: Callable[[Document], Table | SmallFile]
    ) -> None:
        try:
            with as_format_error(given.path):
                opened = opening(document)
        except FormatError as error:
            self._add_failure(given.path, document.name, error)
            return
        self._report(document, opened)
        if not (isinstance(opened, SmallFile) and self._waiting and opened.opener is self._waiting[0][0].opener):
            self._join_waiting()
        if isinstance(opened, SmallFile):
            self._waiting.append((opened, given))
            self._held_bytes += opened.opened.held_bytes
            if self._held_bytes > _MOST_HELD_BYTES:
                self._join_waiting()
        else:
            self._context.read_log.note_opened(given.key)
            self._add_table(opened, InputDocument(printable(document.name), kept=given.kept))

    def _open(self, document: Document) -> Table | SmallFile:
        step, scratch = self._step, self._context.scratch
        if (opened := self._alike.open(decoded := step.decoded(document, scratch))) is None:
            table = peeked.pop((repr(step), document), None) if peeked else None
            self._alike.add(opened := table or step.table(decoded, scratch))
        return opened

    def _report(self, document: Document, opened: Table | SmallFile, file_count: int = 1) -> None:
        context = self._context
        if opened.found.hazards:
            refuse_wrong_comparisons([opened.found], context)
        if not document.size:
            why = f"{shown(Path(printable(document.name)))} has no bytes"
            context.read_log.empty.append((context.step, IncompleteCause.NO_BYTES, why))
        if isinstance(opened, Table) and not opened.schema:
            context.say("warning", f"{quoted(shown(Path(document.name)))} is empty, or has no record with a field")
        for note in opened.found.notes:
            self._notes.setdefault(note, document.name)
            self._note_counts[note] += file_count

    def _join_waiting(self) -> None:
        waiting, self._waiting, self._held_bytes = self._waiting, [], 0
        if not waiting:
            return
        files, inputs = zip(*waiting, strict=True)
        kept = {name: pl.concat([each.kept[name] for each in inputs], rechunk=True) for name in inputs[0].kept}
        if not self._add_joined(files, [each.key for each in inputs], kept):
            for file, given in waiting:
                self._add_document(given, file.document, partial(self._step.table, scratch=self._context.scratch))

    def _add_joined(self, files: Sequence[SmallFile], keys: Sequence[str], kept: Mapping[str, pl.Series]) -> bool:
        """Adds one table for all the files, which have these keys in the read log. False if they cannot be joined."""
        if (table := files[0].opener.joined([file.opened for file in files])) is None:
            return False
        self._report(files[0].document, table, len(files))
        position, spans = files[0].opened.lines.start, []
        for file, key in zip(files, keys, strict=True):
            self._context.read_log.note_opened(key)
            spans.append(FileSpan(position, printable(file.document.name), file.opened.lines.start))
            position += len(file.opened.lines)
        self._add_table(table, InputDocument(spans[0].name, kept=kept, files=tuple(spans) if spans[1:] else ()))
        return True

    def _add_table(self, table: Table, entry: InputDocument) -> None:
        first = self._records.stop
        self._records = range(first, first + table.height if isinstance(table, ColumnarTable) else first)
        index, names = self._tables.add(table), self._union.add(table.schema)
        self._entries.append(entry._replace(table=index, names=names, records=self._records))

    def _add_failure(self, path: Path, name: str, error: FormatError) -> None:
        context, why = self._context, f"{shown(Path(printable(name)))}: {error.message}"
        if self._step.if_unreadable == "fail":
            raise RunError(why)
        if "error" in context.plan.connected:
            context.say("warning", escape_controls(f"no row is read of {why}"))
        if self._step.if_unreadable is None:
            context.read_log.note_unread(path)
        self._join_waiting()
        rejects = rejects_of([(error.line, error.field, error.message, None)])
        self._entries.append(InputDocument(printable(name), rejects=rejects))


def files_of(path: Path, context: Context) -> list[Path]:
    """The files that a path or a pattern stands for."""
    if not is_pattern(path):
        return [path]
    if len(paths := context.plan.own_outputs.without(found := matches(path))) < len(found):
        context.say("info", f"it leaves out {counted(len(found) - len(paths), 'file')} that this flow writes")
    return paths


def document_of(path: Path, context: RunContext) -> Document:
    """A file's bytes. Standard input and pipes are copied to the scratch folder."""
    if path == STANDARD_STREAM:
        return scratch_copy(sys.stdin.buffer, str(path), context.scratch)
    # A pattern may have matched a link that leads out of the sandbox.
    if why := sandbox.why_not_read(path):
        raise FormatError(f"it {why}")
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
        return Document.of(path)
    with path.open("rb") as pipe:
        return scratch_copy(pipe, str(path), context.scratch)
