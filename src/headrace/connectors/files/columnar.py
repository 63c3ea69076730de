"""Reading columnar files, of which a flow decodes only the fields and the row groups that it needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import polars as pl

from headrace.connectors.files.reader import FileReader
from headrace.connectors.files.reading import FileReading, InputDocument, failing_run
from headrace.formats.core.table import ColumnarTable, DecodedRows, Table
from headrace.formats.core.union import SchemaUnion
from headrace.sdk import Batch, FilteredBatch, Origin, RunContext, Scannable, ScannableReading, ScanRequest, SkippedRows
from headrace.sdk.data import columns, frame_of


class ColumnarFileReader(FileReader, Scannable):
    """The base class of steps that read a format whose tables are `ColumnarTable`s."""

    def reading(self, opened: FileReading, context: RunContext) -> FileReading:
        return ColumnarReading(**{each.name: getattr(opened, each.name) for each in fields(opened)})


@dataclass
class ColumnarReading(FileReading, ScannableReading):
    """Opened columnar files. A row's id is its number among the records of all the files, from 1."""

    request: ScanRequest | None = None
    whole_union: SchemaUnion | None = None
    """The union of all the fields, if `union` has only those that are requested."""

    def scanning(self, request: ScanRequest) -> Self:
        return replace(self, request=request, union=self.union.only(request.fields), whole_union=self.union, _last=None)

    def fetch(self, ids: pl.Series, fields: Sequence[str]) -> pl.DataFrame:
        union, frames = (self.whole_union or self.union).only(fields), []
        for entry in self.entries:
            start, stop = ids.search_sorted(pl.Series([entry.records.start, entry.records.stop]))
            if start < stop:
                numbers = ids[start:stop] - (entry.records.start - 1)
                with failing_run(entry.name, entry.files):
                    rows = self._columnar(entry).fetch(numbers, _own_names(entry, union.schema))
                    decoded = union.conformed(DecodedRows.of(rows, numbers), entry.names)
                found = self._fields(decoded, entry)
                frames.append(frame_of({name: found[name] for name in fields}, len(numbers)))
        return pl.concat(frames)

    def _table(self, entry: InputDocument) -> Table:
        if self.request is None:
            return super()._table(entry)
        # A row whose type differs from that of another file may be rejected, so none may be skipped.
        is_alike = not self.union.has_mixed_types and all(own == name for own, name in entry.names.items())
        with failing_run(entry.name, entry.files):
            return self._columnar(entry).scanning(
                _own_names(entry, self.union.schema), self.request.conditions if is_alike else ()
            )

    def _empty(self) -> Batch:
        batch = super()._empty()
        return batch if self.request is None else self._requested(self.request, batch, batch.marks["position"])

    def _batch(self, decoded: DecodedRows, entry: InputDocument, origin: Origin) -> Batch:
        batch, before = super()._batch(decoded, entry, origin), entry.records.start - 1
        if self.request is None:
            return batch
        batch = self._requested(self.request, batch, ids := decoded.lines + before if before else decoded.lines)
        if (scanned := decoded.scanned) is None:
            return batch
        seen = pl.concat([ids, decoded.rejects["line"] + before]).sort() if decoded.rejects.height else ids
        return FilteredBatch(batch, SkippedRows(range(scanned.start + before, scanned.stop + before), seen))

    def _requested(self, request: ScanRequest, batch: Batch, ids: pl.Series) -> Batch:
        found = columns(batch.frame)
        return batch.with_frame(
            frame_of({name: found[name] for name in request.fields} | {request.id_column: ids}, len(batch))
        )

    def _columnar(self, entry: InputDocument) -> ColumnarTable:
        table = None if entry.table is None else self.tables[entry.table]
        assert isinstance(table, ColumnarTable), "its step reads a columnar format"
        return table


def _own_names(entry: InputDocument, names: Collection[str]) -> list[str]:
    """The names that these fields of the union have in one file."""
    return [own for own, name in entry.names.items() if name in names]
