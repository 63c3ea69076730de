"""Opened files, read one after another as one source."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.document import FormatError
from headrace.formats.core.table import DecodedRows, Table, rejects_of
from headrace.formats.core.union import SchemaUnion
from headrace.sdk import (
    RECORD_SOURCE,
    Batch,
    DistributedReading,
    Engine,
    Origin,
    Outputs,
    RunContext,
    RunError,
    Schemas,
    counted,
    reason,
    shown,
)
from headrace.sdk.data import LONG, FileSpan, columns, frame_of, reader_error_rows, repeated
from headrace.sdk.files import Stamp, stamp_of

PARCEL = "\0parcel"
"""The name under which a document's kept fields have the parcel of each file, if several parcels are read at once."""


class InputDocument(NamedTuple):
    """One document to read, with the index of its opened table, or with the errors that kept it from being opened."""

    name: str
    table: int | None = None
    names: Mapping[str, str] = {}
    kept: Mapping[str, pl.Series] = {}
    """The fields of the input row, with one value for each file."""
    rejects: pl.DataFrame | None = None
    records: range = range(1, 1)
    """For a columnar table: the numbers of its records among those of all the documents."""
    files: tuple[FileSpan, ...] = ()
    """If the table joins several small files: where each starts among its lines."""

    @property
    def origin(self) -> Origin:
        return Origin(self.name, True, self.files)

    def in_parcels(self, batch: Batch) -> Batch:
        """The batch with each row in the parcel of its file."""
        if PARCEL not in self.kept or not len(batch):
            return batch
        parcels = self.origin.by_file(self.kept[PARCEL], batch.marks["position"])
        return Batch(batch.rows, batch.marks.with_columns(parcel=parcels), batch.origin)

    def shown_origin(self, *positions: pl.Series) -> Origin:
        """The origin of the rows at these sorted positions, with the files' names as messages show them."""
        ends = [each[at] for each in positions if self.files and len(each) for at in (0, -1)]
        files = self.origin.between(min(ends), max(ends)) if ends else ()
        files = tuple(each._replace(name=shown(Path(each.name))) for each in files)
        return Origin(files[0].name if files else shown(Path(self.name)), True, files)


class _Split(NamedTuple):
    entry: InputDocument
    table: Table | None = None
    """None in a remote split, whose worker loads the table from the reading's `tables`."""
    inner: Any = None
    is_first: bool = True


@dataclass
class FileReading(DistributedReading[_Split, Any, Any]):
    """A reader's opened files, whose splits are read in file order and conformed to one schema."""

    entries: Sequence[InputDocument]
    tables: DiskList[Table]
    union: SchemaUnion
    engine: Engine
    schemas: Schemas
    file_field: str | None
    line_field: str | None
    tolerates_unreadable: bool
    is_correctable: bool = False
    """True if its error rows are to have `RECORD_SOURCE`."""
    _last: tuple[int, Table] | None = None

    def splits(self) -> Iterable[_Split]:
        if len(self.entries) == len(self.tables) == 1:
            table = self._table(entry := self.entries[0])
            if isinstance(inner := table.splits(self.engine), Sized) and len(inner):
                return [_Split(entry, table, each, not at) for at, each in enumerate(inner)]
        return self._all_splits(lambda table: table.splits(self.engine))

    def remote_splits(self) -> list[_Split]:
        # Each split costs a cluster several tasks.
        engine = self.engine.with_larger_batches()
        splits = self._all_splits(lambda table: table.remote_splits(engine))
        return [split._replace(table=None) for split in splits]

    def read(self, split: _Split, context: RunContext) -> Any:
        with failing_run(split.entry.name, split.entry.files):
            return (table := self._table_of(split)) and table.read(split.inner)

    def cursor_update(self, split: _Split, piece: Any) -> Callable[[Any], Any]:
        if (table := self._table_of(split)) is None:
            return lambda cursor: None
        after, is_first = table.cursor_update(piece), split.is_first
        return lambda cursor: after(None if is_first else cursor)

    def finalise(self, split: _Split, piece: Any, cursor: Any, context: RunContext) -> tuple[Outputs, Any]:
        entry = split.entry
        if (table := self._table_of(split)) is None:
            rejects = rejects_of([]) if entry.rejects is None else entry.rejects
            empty = {"out": self._empty()} if "out" in self.schemas else {}
            return empty | {"error": reader_error_rows(rejects, context.step, entry.name, entry.shown_origin())}, None
        with failing_run(entry.name, entry.files):
            decoded, cursor = table.finalise(split.inner, piece, None if split.is_first else cursor)
            decoded = self._conformed(decoded, entry.names)
        origin = entry.shown_origin(decoded.lines, decoded.rejects["line"])
        for note in decoded.notes:
            others = f" and {counted(len(entry.files) - 1, 'other')}" if entry.files else ""
            context.say("info", f"{shown(Path(entry.name))}{others}: {note}" if len(self.entries) > 1 else note)
        if not self.tolerates_unreadable and decoded.rejects["text"].has_nulls():
            for name in entry.origin.file_names:
                context.read_log.note_unread(Path(name))
        rejected = entry.in_parcels(reader_error_rows(decoded.rejects, context.step, entry.name, origin, entry.files))
        errors = {"error": self._with_sources(rejected, entry) if self.is_correctable and len(rejected) else rejected}
        if "out" not in self.schemas and decoded.lines.is_empty():
            return errors, cursor
        return {"out": self._batch(decoded, entry, origin), **errors}, cursor

    def _with_sources(self, errors: Batch, entry: InputDocument) -> Batch:
        """Adds to each error row its file's stamp, and a row with the output's schema and the kept fields."""
        names, positions = errors.column("error_file"), errors.marks["position"]
        stamps = {name: stamp_around(Path(name))[1] or (None, None) for name in names.unique()}
        size, modified = (
            names.replace_strict({name: stamp[at] for name, stamp in stamps.items()}, return_dtype=LONG)
            for at in (0, 1)
        )
        fields = {name: repeated(None, dtype, len(errors)) for name, dtype in self.schemas.get("out", {}).items()}
        fields |= {name: entry.origin.by_file(each, positions) for name, each in entry.kept.items()}
        # A struct needs a field, and a file with no good record has none.
        fields[PARCEL] = errors.marks["parcel"]
        source = {"size": size, "modified": modified, "fields": frame_of(fields, len(errors)).to_struct()}
        marks = errors.marks.with_columns(frame_of(source, len(errors)).to_struct(RECORD_SOURCE))
        return Batch(errors.frame, marks, errors.origin)

    def _table_of(self, split: _Split) -> Table | None:
        if split.table is not None or (index := split.entry.table) is None:
            return split.table
        if (last := self._last) is None or last[0] != index:
            last = self._last = index, self._table(split.entry)
        return last[1]

    def _all_splits(self, splits_of: Callable[[Table], Iterable[Any]]) -> Iterator[_Split]:
        yield _Split(InputDocument(""))
        for entry in self.entries:
            if entry.table is None:
                yield _Split(entry)
                continue
            table = self._table(entry)
            with failing_run(entry.name, entry.files):
                for at, inner in enumerate(splits_of(table)):
                    yield _Split(entry, table, inner, not at)

    def _table(self, entry: InputDocument) -> Table:
        assert entry.table is not None, "the document was opened"
        return self.union.adapted(self.tables[entry.table], entry.names)

    def _conformed(self, decoded: DecodedRows, names: Mapping[str, str]) -> DecodedRows:
        return self.union.conformed(decoded, names)

    def _empty(self) -> Batch:
        return Batch.empty(self.schemas["out"])

    def _batch(self, decoded: DecodedRows, entry: InputDocument, origin: Origin) -> Batch:
        adds_fields = entry.kept or self.file_field or self.line_field
        rows = frame_of(self._fields(decoded, entry), len(decoded.lines)) if adds_fields else decoded.rows
        return entry.in_parcels(Batch.at(rows, decoded.lines, origin))

    def _fields(self, decoded: DecodedRows, entry: InputDocument) -> dict[str, pl.Series]:
        origin, positions = entry.origin, decoded.lines
        kept = {name: origin.by_file(values, positions) for name, values in entry.kept.items() if name != PARCEL}
        added = dict(zip((self.file_field, self.line_field), origin.names_and_lines(positions), strict=True))
        return kept | columns(decoded.rows) | {name: values for name, values in added.items() if name is not None}


def stamp_around(name: Path) -> tuple[Path, Stamp | None]:
    """The file that holds a document, which is the archive for a member of a zip, and that file's stamp."""
    path = next((each for each in (name, *name.parents) if os.path.isfile(each)), name)  # noqa: PTH113 - Path.is_file can raise
    return path, stamp_of(path)


@contextmanager
def as_format_error(path: Path) -> Iterator[None]:
    """Turns an OSError about this file into a FormatError. Any other, such as a full scratch disk, is unchanged."""
    try:
        yield
    except OSError as error:
        if error.filename != str(path):
            raise
        advice = "; a pattern such as folder/* names its files" if isinstance(error, IsADirectoryError) else ""
        raise FormatError(f"cannot read it: {reason(error)}{advice}") from None


@contextmanager
def failing_run(name: str, files: tuple[FileSpan, ...] = ()) -> Iterator[None]:
    """Makes an error in a whole file fail the run, as some of the file's rows may have been passed on already."""
    try:
        with as_format_error(Path(name)):
            yield
    except OSError as error:
        if any(error.filename == each.name for each in files):
            with failing_run(error.filename):
                raise
        raise
    except FormatError as error:
        if files and error.line is not None:
            name = Origin(name, True, files).between(error.line, error.line)[0].name
        raise RunError(f"{shown(Path(name))}: {error.message}") from None
