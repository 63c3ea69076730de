"""What every step that reads files does, whatever their format."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch, Origin
from headrace.data.error_rows import ERROR_FIELDS, READER_ERROR_FIELDS, reader_error_rows
from headrace.data.errors import RunError, counted, quoted, reason, shown
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.text import json_lines
from headrace.data.types import LONG, STRING, Schema
from headrace.flow.context import Context
from headrace.flow.paths import is_pattern, matches, paths_of
from headrace.flow.settings import STANDARD_STREAM, Formula, RowPath, Size
from headrace.flow.step import FedSource, Outputs, Reading, Schemas
from headrace.formats.document import Document, FormatError
from headrace.formats.packing import copied, packing_of, unpacked
from headrace.formats.reader import Opener
from headrace.formats.shelf import Shelf
from headrace.formats.table import Found, Part, Table, level_of, rejects_of
from headrace.formats.union import Union

_MOST_PEEKED = 20
_peeked: dict[tuple[str, Document], Table] = {}
"""Checking a flow and running it open the same files."""


class FileReader(FedSource, Opener):
    path: RowPath = Field(
        description="A file; a pattern with `*`, `?` or `**`; or `-` for standard input. With a hop into `in`, it is "
        "read once for each row, and may be a formula over that row.",
        examples=["./in/*", "{formula: in.path}"],
    )
    file_field: str | None = Field(default=None, min_length=1, description="A field to add, with the file's path.")
    line_field: str | None = Field(
        default=None, min_length=1, description="A field to add, with the record's line, or else its number."
    )
    keep: list[str] = Field(default_factory=list, description="The fields of an input row to pass on with its records.")
    member: str | None = Field(
        default=None, min_length=1, description="Which files of a zip to read: a name or a pattern. All, unless set."
    )
    max_unpacked: Size | None = Field(
        default=None,
        description="The most that a compressed file may hold. Unless set, the larger of 256 MB and 250 times "
        "its size.",
        examples=["50GB"],
    )

    def reads_standard_input(self) -> bool:
        return self.path == STANDARD_STREAM

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if "in" in inputs:
            paths_of(self.path, Batch.empty(inputs["in"]), context)
            return self.gates(self.certain_schema(), self._kept(inputs["in"], context), context)
        if isinstance(self.path, Formula) or self.keep:
            setting = "path" if isinstance(self.path, Formula) else "keep"
            context.refuse(context.fault((setting,), "it needs input rows, and no hop leads to this step"))
        elif context.may_peek and not self.reads_standard_input():
            try:
                if (schema := self._peek(self.path, context)) is not None:
                    return self.gates(schema, {}, context)
            except RunError as error:
                context.warn(context.fault(("path",), str(error)))
        return self.gates(self.declared_schema(), {}, context)

    def open(self, context: Context) -> "_Files":
        assert isinstance(self.path, Path), "checking refuses a formula with no input"
        files = _Files(self, context)
        files.add(self.path, {})
        return files.opened({})

    def open_for(self, rows: Iterable[Batch], context: Context) -> "_Files":
        files, kept = _Files(self, context), dict[str, pl.DataType]()
        for batch in rows:
            kept = self._kept(batch.schema, context)
            paths, good, failed = paths_of(self.path, batch, context)
            values = columns(good.frame)
            for row, path in enumerate(paths):
                files.add(Path(path), {name: values[name].slice(row, 1) for name in kept})
            if len(failed):
                files.add_failures(failed)
        return files.opened(kept)

    def documents(self, file: Document, context: Context) -> list[Document]:
        return unpacked(file, self.member, self.max_unpacked, context.scratch)

    def gates(self, read: Schema | None, kept: Schema, context: Context) -> Schemas:
        if not read:
            return {"error": READER_ERROR_FIELDS}
        for name in kept.keys() & read.keys():
            context.refuse(context.fault(("keep",), f"the file has a field {quoted(name)} too", "Rename one of them."))
        schema = {**kept, **read}
        for setting, added, dtype in (("file_field", self.file_field, STRING), ("line_field", self.line_field, LONG)):
            if added in schema:
                context.refuse(context.fault((setting,), f"there already is a field {quoted(str(added))}"))
            if added is not None:
                schema[added] = dtype
        return {"out": schema, "error": READER_ERROR_FIELDS}

    def _kept(self, schema: Schema, context: Context) -> dict[str, pl.DataType]:
        return {
            name: schema[name] for at, name in enumerate(self.keep) if context.has_field(schema, name, ("keep", at))
        }

    def _peek(self, path: Path, context: Context) -> Schema | None:
        """None where only a run can tell."""
        paths = matches(path) if is_pattern(path) else [path] if os.path.exists(path) else []  # noqa: PTH110 - Path.exists can raise
        if not paths:
            raise RunError(f"there is no file {shown(path)} yet")
        union, tables = Union(), []
        for each in paths:
            with _named(str(each)):
                if len(paths) > _MOST_PEEKED or not os.path.isfile(each):  # noqa: PTH113 - as above
                    return None
                if packing_of(document := Document.of(each)) or not self.is_quick(document):
                    return None
                table = self.table(self.decoded(document, None), None)
            if len(_peeked) >= _MOST_PEEKED:
                _peeked.clear()
            _peeked[repr(self), document] = table
            union.add(table.schema)
            tables.append(table)
        with _named(str(path)):
            union.settle(self, lambda: tables, Found())
        return union.schema


class _Entry(NamedTuple):
    """One reading of one document, or why there is none."""

    name: str
    table: int | None
    names: dict[str, str]
    kept: dict[str, pl.Series]
    rejects: pl.DataFrame | None = None


class _Split(NamedTuple):
    entry: _Entry
    table: Table | None = None
    own: Any = None
    is_first: bool = True


class _Files(Reading[_Split, Any, Any]):
    """Every file is opened before any is read, so that all give the same fields."""

    def __init__(self, step: FileReader, context: Context) -> None:
        self._step = step
        self._context = context
        self._union = Union()
        self._first: Table | None = None
        self._others: Shelf[Table] = Shelf(context.scratch)
        self._entries: list[_Entry] = []
        self._by_path: dict[Path, list[_Entry]] = {}
        self._notes: dict[str, str] = {}
        self._note_counts: Counter[str] = Counter()

    def add(self, path: Path, kept: dict[str, pl.Series]) -> None:
        paths = matches(path) if is_pattern(path) else [path]
        if not paths:
            self._entries.append(_failed(str(path), FormatError("no file matches it")))
        for each in paths:
            if each not in self._by_path:
                self._by_path[each] = list(self._open(each))
            self._entries += [entry._replace(kept=kept) for entry in self._by_path[each]]

    def add_failures(self, failed: Batch) -> None:
        """Input rows that name no file."""
        fields = columns(failed.frame)
        own = frame_of({name: values for name, values in fields.items() if name not in ERROR_FIELDS}, len(failed))
        for row, text in enumerate(json_lines(own)):
            rejects = rejects_of([(None, fields["error_field"][row], fields["error_message"][row], text)])
            self._entries.append(_Entry(failed.where(row), None, {}, {}, rejects))

    def opened(self, kept: Schema) -> "_Files":
        context = self._context
        for note, name in self._notes.items():
            others = self._note_counts[note] - 1
            where = shown(Path(name)) + f" and {counted(others, 'other')}" * bool(others) + ": "
            context.say(level_of(note), where * (len(self._entries) > 1) + note)
        try:
            self._union.settle(self._step, self._tables, found := Found())
        except FormatError as error:
            raise RunError(f"its files cannot be read together: {error.message}") from None
        for note in found.notes:
            if note not in self._notes:
                context.say(level_of(note), note)
        self.schemas = self._step.gates(self._union.schema or self._step.declared_schema(), kept, context)
        self._by_path.clear()
        return self

    def splits(self) -> Iterable[_Split]:
        if len(self._entries) == 1 and self._first is not None:
            with _named(self._entries[0].name):
                if isinstance(own := self._first.splits(self._context.engine), Sized) and len(own):
                    return [_Split(self._entries[0], self._first, each, not at) for at, each in enumerate(own)]
        return self._all_splits()

    def read(self, split: _Split, context: Context) -> Any:
        with _named(split.entry.name):
            return split.table and split.table.read(split.own)

    def settle(self, split: _Split, piece: Any, cursor: Any, context: Context) -> tuple[Outputs, Any]:
        entry, step = split.entry, self._step
        origin = Origin(shown(Path(entry.name)), is_file=True)
        if split.table is None:
            rejects = rejects_of([]) if entry.rejects is None else entry.rejects
            empty = {gate: Batch.empty(schema) for gate, schema in self.schemas.items()}
            return empty | {"error": reader_error_rows(rejects, context.step, entry.name, origin)}, None
        with _named(entry.name):
            part, cursor = split.table.settle(split.own, piece, None if split.is_first else cursor)
            part = self._union.conformed(part, entry.names)
        for note in part.notes:
            context.say("info", f"{origin.name}: " * (len(self._entries) > 1) + note)
        outputs = {"error": reader_error_rows(part.rejects, context.step, entry.name, origin)}
        if "out" in self.schemas:
            outputs["out"] = Batch.at(_rows(part, entry, step), part.lines, origin)
        elif len(part.lines):
            outputs["out"] = Batch.at(part.rows, part.lines, origin)
        return dict(reversed(outputs.items())), cursor

    def _tables(self) -> Iterator[Table]:
        yield from [] if self._first is None else [self._first]
        yield from (self._others[at] for at in range(len(self._others)))

    def _all_splits(self) -> Iterator[_Split]:
        yield _Split(_Entry("", None, {}, {}))
        for entry in self._entries:
            if entry.table is None:
                yield _Split(entry)
                continue
            table = self._others[entry.table - 1] if entry.table else self._first
            assert table is not None
            table = self._union.adapted(table, entry.names)
            with _named(entry.name):
                for at, own in enumerate(table.splits(self._context.engine)):
                    yield _Split(entry, table, own, not at)

    def _open(self, path: Path) -> Iterator[_Entry]:
        step, context = self._step, self._context
        try:
            with _as_format_error(path):
                documents: Sequence[Document] = step.documents(_document(path, context), context)
        except FormatError as error:
            yield _failed(str(path), error)
            return
        for document in documents:
            try:
                with _as_format_error(path):
                    table = _peeked.pop((repr(step), document), None) if _peeked else None
                    table = table or step.table(step.decoded(document, context.scratch), context.scratch)
            except FormatError as error:
                yield _failed(document.name, error)
                continue
            if not table.schema:
                context.say("warning", f"{quoted(shown(Path(document.name)))} is empty, or has no record with a field")
            for note in table.found.notes:
                self._notes.setdefault(note, document.name)
                self._note_counts[note] += 1
            index = 0 if self._first is None else self._others.add(table) + 1
            self._first = self._first or table
            yield _Entry(document.name, index, self._union.add(table.schema), {})


def _rows(part: Part, entry: _Entry, step: FileReader) -> pl.DataFrame:
    height = len(part.lines)
    if not (entry.kept or step.file_field or step.line_field):
        return part.rows
    kept = {name: value.new_from_index(0, height) for name, value in entry.kept.items()}
    added = {step.file_field: repeated(_printable(entry.name), STRING, height), step.line_field: part.lines}
    return frame_of(kept | columns(part.rows) | {name: added[name] for name in added if name is not None}, height)


def _printable(name: str) -> str:
    """A file's name need not be Unicode."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _failed(name: str, error: FormatError) -> _Entry:
    return _Entry(_printable(name), None, {}, {}, rejects_of([(error.line, error.field, error.message, None)]))


def _document(path: Path, context: Context) -> Document:
    if path == STANDARD_STREAM:
        return copied(sys.stdin.buffer, str(path), context.scratch)
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
        return Document.of(path)
    with path.open("rb") as pipe:
        return copied(pipe, str(path), context.scratch)


@contextmanager
def _as_format_error(path: Path) -> Iterator[None]:
    """A full scratch folder is no fault of the file."""
    try:
        yield
    except OSError as error:
        if error.filename != str(path):
            raise
        advice = "; a pattern such as folder/* names its files" * isinstance(error, IsADirectoryError)
        raise FormatError(f"cannot read it: {reason(error)}{advice}") from None


@contextmanager
def _named(name: str) -> Iterator[None]:
    """Once some of a file's rows may have left, a fault in the whole of it must fail the run."""
    try:
        with _as_format_error(Path(name)):
            yield
    except FormatError as error:
        raise RunError(f"{shown(Path(name))}: {error.message}") from None
