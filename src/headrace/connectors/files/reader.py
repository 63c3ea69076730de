"""The logic shared by all steps that read files: paths, patterns, compression and files that cannot be read."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import Field, PrivateAttr

from headrace.connectors.files.listing import changed_files, printable
from headrace.connectors.files.reading import FileReading, InputDocument, as_format_error, failing_run
from headrace.formats.core.compression import compression_of, scratch_copy, unpacked
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.reader import TableOpener
from headrace.formats.core.table import ColumnarTable, DetectionReport, Table, level_of, rejects_of
from headrace.formats.core.union import SchemaUnion
from headrace.formats.inference.hazards import refuse_wrong_comparisons
from headrace.sdk import (
    STANDARD_STREAM,
    AlwaysOnAware,
    Batch,
    Context,
    Copied,
    Distributed,
    Effects,
    FedSource,
    FieldUsage,
    Formula,
    IncompleteCause,
    RowPath,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Site,
    Size,
    counted,
    quoted,
    shown,
)
from headrace.sdk.data import (
    ERROR_FIELDS,
    LONG,
    READER_ERROR_FIELDS,
    STRING,
    columns,
    escape_controls,
    frame_of,
    json_lines,
)
from headrace.sdk.files import closed_folders, is_pattern, is_stream, matches, paths_of, sandbox

_MOST_PEEKED = 20
_STDIN = Path("/dev/stdin")
_peeked: dict[tuple[str, Document], Table] = {}
"""The tables that checking a flow has opened, so that its run need not open them again."""


class FileReader(FedSource, TableOpener, Distributed, AlwaysOnAware):
    """The base class of steps that read files. A subclass adds a format by also inheriting that format's reader."""

    path: RowPath = Field(
        description="A file, a pattern with `*`, `?` or `**`, or `-` for standard input. If a hop leads to this step, "
        "the path is read once for each input row, and may be a formula over that row.",
        examples=["./in/*", "{formula: in.path}"],
    )
    file_field: str | None = Field(
        default=None, min_length=1, description="Add a field of this name, with the path of the record's file."
    )
    line_field: str | None = Field(
        default=None,
        min_length=1,
        description="Add a field of this name, with the record's line, or its number in the file.",
    )
    keep: list[str] = Field(
        default_factory=list, description="Fields of the input row to copy to each record of its file."
    )
    member: str | None = Field(
        default=None, min_length=1, description="Which files of a zip to read: a name or a pattern. All, unless set."
    )
    max_unpacked: Size | None = Field(
        default=None,
        description="The limit on a file's uncompressed size. Unless set, the larger of 256 MB and 250 times its "
        "compressed size.",
        examples=["50GB"],
    )
    if_unreadable: Literal["error", "fail"] | None = Field(
        default=None,
        description="What to do with a file that cannot be read at all. Unless set, it makes one error row, is "
        "neither moved nor deleted, and fails the run if a table would be replaced without its rows.",
    )
    include_outputs: bool = Field(default=False, description="Let a pattern match the files that this flow writes.")

    _is_always_on: bool = PrivateAttr(False)
    """True if only a certain schema will do: unlike a run, the flow is not checked again once its files are open."""

    def input_files(self) -> Iterable[Path]:
        if not isinstance(self.path, Path):
            return ()
        return matches(self.path) if is_pattern(self.path) else [_STDIN if self.path == STANDARD_STREAM else self.path]

    def effects(self) -> Effects:
        return Effects(
            is_restartable=self.cluster_site() == Site.ANY,
            files="read",
            path=self.path if isinstance(self.path, Path) and not is_stream(self.path) else None,
            includes_outputs=self.include_outputs,
            tolerates_unreadable=self.if_unreadable == "error",
            reads_standard_input=self.path == STANDARD_STREAM,
        )

    def cluster_site(self) -> Site:
        return Site.CLIENT if isinstance(self.path, Path) and is_stream(self.path) else Site.ANY

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if "in" in inputs:
            paths_of(self.path, Batch.empty(inputs["in"]), context)
            return self.gate_schemas(self.certain_schema(), self._kept(inputs["in"], context), context)
        if isinstance(self.path, Formula) or self.keep:
            setting = "path" if isinstance(self.path, Formula) else "keep"
            context.refuse(context.fault((setting,), "it needs input rows, and no hop leads to this step"))
        elif context.may_peek and self.path != STANDARD_STREAM:
            try:
                if (schema := self._peek(self.path, RunContext.of(context))) is not None:
                    return self.gate_schemas(schema, {}, context)
            except RunError as error:
                context.warn(context.fault(("path",), str(error)))
        return self.gate_schemas(self.certain_schema() if self._is_always_on else self.declared_schema(), {}, context)

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return FieldUsage(outputs={"out": {name: Copied(name) for name in self.keep}})

    def for_always_on(self) -> Self:
        step = self.model_copy()
        step._is_always_on = True
        return step

    def open(self, context: RunContext) -> FileReading:
        assert isinstance(self.path, Path), "checking refuses a formula with no input"
        opener = _FileOpener(self, context)
        opener.add(self.path, {}, skips_in_flight=True)
        return self.reading(opener.opened({}), context)

    def open_for(self, rows: Iterable[Batch], context: RunContext) -> FileReading:
        opener, kept = _FileOpener(self, context), dict[str, pl.DataType]()
        for batch in rows:
            kept = self._kept(batch.schema, context)
            paths, good, failed = paths_of(self.path, batch, context)
            values = columns(good.frame)
            changed = changed_files(good.frame) if context.queue is not None else {}
            for row, path in enumerate(paths):
                if path in changed:
                    opener.refuse(path, "it has changed since it was listed")
                    continue
                opener.add(Path(path), {name: values[name].slice(row, 1) for name in kept})
            if len(failed):
                opener.add_failures(failed)
        return self.reading(opener.opened(kept), context)

    def reading(self, opened: FileReading, context: RunContext) -> FileReading:
        """The reading to use for the opened files. A subclass may make one that can do more."""
        return opened

    def documents(self, file: Document, context: RunContext) -> list[Document]:
        return unpacked(file, self.member, self.max_unpacked, context.scratch)

    def gate_schemas(self, read: Schema | None, kept: Schema, context: Context) -> Schemas:
        if not read:
            return {"error": READER_ERROR_FIELDS}
        for name in kept.keys() & read.keys():
            context.refuse(context.fault(("keep",), f"the file has a field {quoted(name)} too", "Rename one of them."))
        schema = {**kept, **read}
        for setting, added, dtype in (("file_field", self.file_field, STRING), ("line_field", self.line_field, LONG)):
            if added is not None:
                context.is_new_field(schema, added, (setting,))
                schema[added] = dtype
        return {"out": schema, "error": READER_ERROR_FIELDS}

    def _kept(self, schema: Schema, context: Context) -> dict[str, pl.DataType]:
        return {
            name: schema[name] for at, name in enumerate(self.keep) if context.has_field(schema, name, ("keep", at))
        }

    def _peek(self, path: Path, context: RunContext) -> Schema | None:
        """The schema of the files, found while checking. None if only a run can tell."""
        paths = _files_of(path, context) if is_pattern(path) or os.path.exists(path) else []  # noqa: PTH110 - Path.exists can raise
        if not paths:
            raise RunError(f"there is no file {shown(path)} yet")
        union, tables = SchemaUnion(), []
        union.add(self.padded_schema())
        for each in paths:
            with failing_run(str(each)):
                if len(paths) > _MOST_PEEKED or not os.path.isfile(each):  # noqa: PTH113 - as above
                    return None
                if compression_of(document := _document(each, context)) or not self.is_cheap_to_open(document):
                    return None
                table = self.table(self.decoded(document, None), None)
            if len(_peeked) >= _MOST_PEEKED:
                _peeked.clear()
            _peeked[repr(self), document] = table
            union.add(table.schema)
            tables.append(table)
        with failing_run(str(path)):
            union.finalise(self, lambda: tables, found := DetectionReport())
        refuse_wrong_comparisons([*(table.found for table in tables), found], context)
        return union.schema


class _FileOpener:
    """Opens all of a step's files before any is read, so that their rows can all have the same schema."""

    def __init__(self, step: FileReader, context: RunContext) -> None:
        self._step = step
        self._context = context
        self._union = SchemaUnion()
        self._union.add(step.padded_schema())
        self._tables: DiskList[Table] = DiskList(context.scratch, in_memory=1)
        self._entries: list[InputDocument] = []
        self._by_path: dict[Path, list[InputDocument]] = {}
        self._records = range(1, 1)
        self._notes: dict[str, str] = {}
        self._note_counts: Counter[str] = Counter()

    def add(self, path: Path, kept: dict[str, pl.Series], skips_in_flight: bool = False) -> None:
        paths = _files_of(path, self._context)
        for folder in closed_folders(path):
            self.refuse(str(folder), "cannot look in this folder")
        if not paths:
            self.refuse(str(path), "no file matches it")
        for each in paths:
            if skips_in_flight and self._context.read_log.is_in_flight(each):
                continue
            if each not in self._by_path:
                self._by_path[each] = list(self._open(each))
            self._entries += [entry._replace(kept=kept) for entry in self._by_path[each]]

    def refuse(self, path: str, why: str) -> None:
        self._entries.append(self._failed(Path(path), path, FormatError(why)))

    def add_failures(self, failed: Batch) -> None:
        """Adds, as errors, the input rows whose path could not be computed."""
        fields = columns(failed.frame)
        record = frame_of({name: values for name, values in fields.items() if name not in ERROR_FIELDS}, len(failed))
        for row, text in enumerate(json_lines(record)):
            rejects = rejects_of([(None, fields["error_field"][row], fields["error_message"][row], text)])
            self._entries.append(InputDocument(failed.where(row), rejects=rejects))

    def opened(self, kept: Schema) -> FileReading:
        step, context = self._step, self._context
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
        return FileReading(self._entries, self._tables, self._union, context.engine, schemas, *added, is_tolerant)

    def _open(self, path: Path) -> Iterator[InputDocument]:
        step, context = self._step, self._context
        context.read_log.note_reading(path)
        try:
            with as_format_error(path):
                documents: Sequence[Document] = step.documents(_document(path, context), context)
        except FormatError as error:
            yield self._failed(path, str(path), error)
            return
        for document in documents:
            try:
                with as_format_error(path):
                    table = _peeked.pop((repr(step), document), None) if _peeked else None
                    table = table or step.table(step.decoded(document, context.scratch), context.scratch)
            except FormatError as error:
                yield self._failed(path, document.name, error)
                continue
            refuse_wrong_comparisons([table.found], context)
            context.read_log.note_opened(path)
            if not document.size:
                why = f"{shown(Path(printable(document.name)))} has no bytes"
                context.read_log.empty.append((context.step, IncompleteCause.NO_BYTES, why))
            if not table.schema:
                context.say("warning", f"{quoted(shown(Path(document.name)))} is empty, or has no record with a field")
            for note in table.found.notes:
                self._notes.setdefault(note, document.name)
                self._note_counts[note] += 1
            first = self._records.stop
            self._records = range(first, first + table.height if isinstance(table, ColumnarTable) else first)
            index, names = self._tables.add(table), self._union.add(table.schema)
            yield InputDocument(printable(document.name), index, names, records=self._records)

    def _failed(self, path: Path, name: str, error: FormatError) -> InputDocument:
        context, why = self._context, f"{shown(Path(printable(name)))}: {error.message}"
        if self._step.if_unreadable == "fail":
            raise RunError(why)
        if "error" in context.plan.connected:
            context.say("warning", escape_controls(f"no row is read of {why}"))
        if self._step.if_unreadable is None:
            context.read_log.note_unread(path)
        return InputDocument(printable(name), rejects=rejects_of([(error.line, error.field, error.message, None)]))


def _files_of(path: Path, context: Context) -> list[Path]:
    if not is_pattern(path):
        return [path]
    if len(paths := context.plan.own_outputs.without(found := matches(path))) < len(found):
        context.say("info", f"it leaves out {counted(len(found) - len(paths), 'file')} that this flow writes")
    return paths


def _document(path: Path, context: RunContext) -> Document:
    if path == STANDARD_STREAM:
        return scratch_copy(sys.stdin.buffer, str(path), context.scratch)
    # A pattern may have matched a link that leads out of the sandbox.
    if why := sandbox.why_not_read(path):
        raise FormatError(f"it {why}")
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
        return Document.of(path)
    with path.open("rb") as pipe:
        return scratch_copy(pipe, str(path), context.scratch)
