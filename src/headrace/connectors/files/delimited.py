"""Reading delimited files, of which a flow checks every field, but decodes only those that it uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import polars as pl

from headrace.connectors.files.reader import FileReader
from headrace.connectors.files.reading import FileReading, InputDocument
from headrace.formats.core.table import RECORD_COLUMN, DecodedRows, Table, TextScan
from headrace.formats.csv.encoding import RECORD_SEPARATORS, as_records
from headrace.formats.csv.stored_records import decode_records
from headrace.formats.csv.table import CsvTable
from headrace.sdk import (
    Batch,
    Origin,
    ReadsSpelling,
    RecordScannable,
    RunContext,
    ScannableReading,
    ScanRequest,
    Schema,
)
from headrace.sdk.data import STRING, columns, frame_of, pack_spellings, unpack_spellings


class DelimitedFileReader(FileReader, RecordScannable, ReadsSpelling):
    """The base class of steps that read a format whose tables are `CsvTable`s."""

    def record_fields(self, schema: Schema) -> list[str]:
        return [name for name in schema if name not in (self.file_field, self.line_field)]

    def reading(self, opened: FileReading, context: RunContext) -> FileReading:
        own = {each.name: getattr(opened, each.name) for each in fields(opened)}
        return DelimitedReading(**own, keeps_spelling=context.plan.keeps_spelling)


@dataclass
class DelimitedReading(FileReading, ScannableReading):
    """Opened delimited files. A row's id is its record, from which any of its fields can be decoded again."""

    keeps_spelling: bool = False
    request: ScanRequest | None = None
    separator: str = ""
    """The separator of the records, once there is a request."""

    def scanning(self, request: ScanRequest) -> Self:
        # With the files' own separator, most records are just their lines.
        first = self.tables[0] if len(self.tables) else None
        own = first.shape.dialect.separator.decode() if isinstance(first, CsvTable) else ","
        separator = request.separator or (own if own in RECORD_SEPARATORS else ",")
        return replace(self, request=request, separator=separator, _last=None)

    def fetch(self, ids: pl.Series, fields: Sequence[str]) -> pl.DataFrame:
        return decode_records(ids, self._record_schema(), fields, self.separator)

    def _record_schema(self) -> Schema:
        schema = self.schemas["out"]
        return {name: dtype for name, dtype in schema.items() if name not in (self.file_field, self.line_field)}

    def _table(self, entry: InputDocument) -> Table:
        table = super()._table(entry)
        assert isinstance(table, CsvTable), "its step reads delimited text"
        if self.request is not None and list(table.schema.items()) == list(self.union.schema.items()):
            return table.scanning(TextScan(self.request.fields, self.keeps_spelling, self.separator))
        # The records of a file with other columns or types than the rest are made once its rows are like theirs.
        return table.scanning(TextScan(keeps_spelling=self.keeps_spelling or self.request is not None))

    def _conformed(self, decoded: DecodedRows, names: Mapping[str, str]) -> DecodedRows:
        if RECORD_COLUMN in decoded.rows.columns:
            return decoded
        decoded = self.union.conformed(decoded, names, self.keeps_spelling or self.request is not None)
        if self.request is None:
            return decoded
        rows, spellings = unpack_spellings(decoded.rows)
        values = columns(rows)
        values[RECORD_COLUMN] = as_records(values, spellings, self.separator)
        return decoded._replace(
            rows=pack_spellings(frame_of(values, rows.height), spellings if self.keeps_spelling else {})
        )

    def _empty(self) -> Batch:
        return self._requested(super()._empty().with_fields({RECORD_COLUMN: pl.Series(dtype=STRING)}))

    def _batch(self, decoded: DecodedRows, entry: InputDocument, origin: Origin) -> Batch:
        return self._requested(super()._batch(decoded, entry, origin).unpack_spellings())

    def _requested(self, batch: Batch) -> Batch:
        if self.request is None:
            return batch.project({name: name for name in batch.schema if name != RECORD_COLUMN})
        return batch.project({name: name for name in self.request.fields} | {self.request.id_column: RECORD_COLUMN})
