"""The logic shared by all steps that read files: paths, patterns, compression and files that cannot be read."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import Field, PrivateAttr

from headrace.connectors.files.alike import AlikeFiles, SmallFile
from headrace.connectors.files.corrections import corrected_reading
from headrace.connectors.files.listing import changed_files
from headrace.connectors.files.opening import MOST_PEEKED, FileOpener, document_of, files_of, peeked
from headrace.connectors.files.parcel_groups import MOST_PARCELS
from headrace.connectors.files.reading import PARCEL, FileReading, failing_run
from headrace.formats.core.compression import compression_of, unpacked
from headrace.formats.core.document import Document
from headrace.formats.core.reader import TableOpener
from headrace.formats.core.table import DetectionReport
from headrace.formats.core.union import SchemaUnion
from headrace.formats.inference.hazards import refuse_wrong_comparisons
from headrace.sdk import (
    STANDARD_STREAM,
    AlwaysOnAware,
    Batch,
    Batching,
    Context,
    Copied,
    CorrectsRecords,
    Distributed,
    Effects,
    FedSource,
    FieldName,
    FieldUsage,
    Formula,
    Grain,
    MicroBatched,
    ReadsManyParcels,
    RowPath,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Site,
    Size,
    quoted,
    shown,
)
from headrace.sdk.data import (
    LONG,
    READER_ERROR_FIELDS,
    STRING,
    columns,
)
from headrace.sdk.files import is_pattern, is_stream, matches, paths_of

_STDIN = Path("/dev/stdin")


class FileReader(FedSource, TableOpener, Distributed, AlwaysOnAware, MicroBatched, ReadsManyParcels, CorrectsRecords):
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
    keep: list[FieldName] = Field(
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
        opener = FileOpener(self, context)
        opener.add(self.path, {}, skips_in_flight=True)
        return self.reading(opener.opened({}), context)

    def open_for(self, rows: Iterable[Batch], context: RunContext) -> FileReading:
        return self._open_for(rows, FileOpener(self, context), context)

    def batching(self) -> Batching:
        return Batching(Grain.PARCELS, grouping=self._grouping)

    def open_parcels(self, rows: Batch, context: RunContext) -> Iterator[tuple[Sequence[int], FileReading]]:
        paths, rows, failed = paths_of(self.path, rows, context)
        if len(failed):
            # Its path depends on the time or on chance. The runner then tries fewer parcels at once.
            raise RunError(f"{failed.where(0)}: {failed.column('error_message')[0]}")
        alike, changed = AlikeFiles(self, context, needs_own_schemas=True), changed_files(rows.frame)
        kept, engine = self._kept(rows.schema, context), context.engine
        values = {name: rows.column(name) for name in kept} | {PARCEL: rows.marks["parcel"]}
        parcels, start, run = values[PARCEL].to_list(), 0, list[SmallFile]()

        def joined() -> Iterator[tuple[Sequence[int], FileReading]]:
            if run:
                opener = FileOpener(self, context)
                opener.add_small_files(run, {name: each.slice(start, len(run)) for name, each in values.items()})
                yield parcels[start : start + len(run)], self.reading(opener.opened(kept), context)
                run.clear()

        lines = size = 0
        for row, path in enumerate(paths):
            file = None if path in changed else alike.small_file(Path(path))
            is_full = lines >= engine.batch_rows or size >= engine.batch_bytes
            if is_full or not (file and run and file.keeps_schema_with(run[0])):
                yield from joined()
                start, lines, size = row, 0, 0
            if file:
                run.append(file)
                lines, size = lines + len(file.opened.lines), size + file.document.size
            else:
                yield [parcels[row]], self._open_for([rows.slice(row, 1)], FileOpener(self, context, alike), context)
        yield from joined()

    def open_corrected(self, error: Batch, context: RunContext) -> FileReading:
        if not self.has_text_records:
            raise RunError("the step now reads another format")
        return corrected_reading(self, error, context)

    def _grouping(self, batch: Batch, context: RunContext) -> Mapping[int, int]:
        """Groups the parcels that are one row with a valid path."""
        _, good, _ = paths_of(self.path, batch.filter(batch.marks["parcel"].is_unique()), context)
        return {parcel: at // MOST_PARCELS for at, parcel in enumerate(good.marks["parcel"])}

    def _open_for(self, rows: Iterable[Batch], opener: FileOpener, context: RunContext) -> FileReading:
        kept = dict[str, pl.DataType]()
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
        paths = files_of(path, context) if is_pattern(path) or os.path.exists(path) else []  # noqa: PTH110 - Path.exists can raise
        if not paths:
            raise RunError(f"there is no file {shown(path)} yet")
        union, tables = SchemaUnion(), []
        union.add(self.padded_schema())
        for each in paths:
            with failing_run(str(each)):
                if len(paths) > MOST_PEEKED or not os.path.isfile(each):  # noqa: PTH113 - as above
                    return None
                if compression_of(document := document_of(each, context)) or not self.is_cheap_to_open(document):
                    return None
                table = self.table(self.decoded(document, None), None)
            if len(peeked) >= MOST_PEEKED:
                peeked.clear()
            peeked[repr(self), document] = table
            union.add(table.schema)
            tables.append(table)
        with failing_run(str(path)):
            union.finalise(self, lambda: tables, found := DetectionReport())
        refuse_wrong_comparisons([*(table.found for table in tables), found], context)
        return union.schema
