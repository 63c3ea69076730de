"""Opens an Avro file. Every block's end is checked first, so one that is cut short gives no rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace.flow.engine import Engine
from headrace.formats.avro.types import Read, SchemaReader, column_of
from headrace.formats.document import Document, damaged
from headrace.formats.names import unescaped
from headrace.formats.reader import Fields, Reader
from headrace.formats.table import Found, Part, Table
from headrace.formats.typed_fields import TypedFields

if TYPE_CHECKING:
    from headrace.formats.avro.container import Header

# A record is a Python dict on its way, and takes many times its size in the file.
_SPAN_RECORDS = 20_000
_SPAN_BYTES = 2**20
# Its compressed size says little of what a block holds, but writers keep that below a megabyte.
_SPAN_BLOCKS = 64


class AvroReader(Reader):
    def table(self, document: Document, scratch: Path | None) -> Table:
        return _Blocks(document, self.fields)


class _Span(NamedTuple):
    start: int
    stop: int
    first: int
    """The number of its first record."""
    records: int


class _Blocks(Table):
    def __init__(self, document: Document, fields: Fields | None) -> None:
        from headrace.formats.avro.container import blocks, read_header

        self._document = document
        self._header: Header = read_header(document)
        with damaged("Avro file"):
            members = self._members()
        self._fields = TypedFields(fields, list(map(unescaped, members)), [read.dtype for read in members.values()])
        self.schema, self.found = self._fields.schema, Found()
        self._spans = [_Span(self._header.size, self._header.size, 1, 0)]
        for at, block in enumerate(blocks(document, self._header.size, document.size, self._header.marker), 1):
            last = self._spans[-1]
            if last.records >= _SPAN_RECORDS or last.stop - last.start >= _SPAN_BYTES or not at % _SPAN_BLOCKS:
                self._spans.append(last := _Span(last.stop, last.stop, last.first + last.records, 0))
            self._spans[-1] = last._replace(
                stop=block.stop + len(self._header.marker), records=last.records + block.records
            )

    def splits(self, engine: Engine) -> list[_Span]:
        return self._spans

    def read(self, split: _Span) -> Part:
        from fastavro import parse_schema

        from headrace.formats.avro.container import blocks, records_in

        header, members = self._header, list(self._members().items())
        records: list[Any] = []
        with damaged("Avro file"):
            schema = parse_schema(header.schema)
            for block in blocks(self._document, split.start, split.stop, header.marker):
                records += records_in(self._document, block, header.codec, schema)
            if not self._has_records:
                records = [{"value": record} for record in records]
            columns = {
                index: column_of([record[members[index][0]] for record in records], members[index][1])
                for index in self._fields.columns
            }
        return self._fields.part(columns, split.first, len(records))

    @property
    def _has_records(self) -> bool:
        return isinstance(self._header.schema, dict) and self._header.schema["type"] == "record"

    def _members(self) -> dict[str, Read]:
        from fastavro import parse_schema

        named: dict[str, Any] = {}
        schema = parse_schema(self._header.schema, named)
        return SchemaReader(named).members(schema) if self._has_records else {"value": SchemaReader(named).read(schema)}
