"""Opens an Avro file. Every block's end is checked first, so a truncated file gives no rows."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from headrace.data.flat import counting
from headrace.formats.core.document import Document, reporting_damage
from headrace.formats.core.names import unescaped
from headrace.formats.core.reader import Fields, Reader
from headrace.formats.core.table import DecodedRows, DetectionReport, Table
from headrace.formats.core.typed_fields import TypedFields
from headrace.settings.engine import Engine

if TYPE_CHECKING:
    from headrace.formats.avro.container import Header

_SPAN_RECORDS = 50_000
_SPAN_VALUES = 2**22
_SPAN_BYTES = 2**21
# A block's compressed size says little about its contents. Writers keep those below a megabyte, so a span can take a
# few blocks unseen. It takes more only as far as one that is unpacked as a sample shows them to be small.
_UNSEEN_BLOCKS = 8
_SPAN_BLOCKS = 128
_UNPACKED_SPAN_BYTES = 2**23


class AvroReader(Reader):
    """Reads Avro container files."""

    def table(self, document: Document, scratch: Path | None) -> Table:
        return _AvroTable(document, self.fields)


class _Span(NamedTuple):
    start: int
    stop: int
    first: int
    """The number of its first record."""
    records: int


class _AvroTable(Table):
    def __init__(self, document: Document, fields: Fields | None) -> None:
        from headrace.formats.avro.container import read_header
        from headrace.formats.avro.decoding import decoder_of

        self._document = document
        self._header = read_header(document)
        with reporting_damage("Avro file"):
            self._schema_text = json.dumps(self._header.schema)
            members = decoder_of(self._schema_text).members
        self._fields = TypedFields(fields, list(map(unescaped, members)), [read.dtype for read in members.values()])
        self.schema, self.found = self._fields.schema, DetectionReport()
        self._spans = _spans(document, self._header, min(_SPAN_RECORDS, _SPAN_VALUES // max(1, len(members))))

    def splits(self, engine: Engine) -> list[_Span]:
        return self._spans

    def read(self, split: _Span) -> DecodedRows:
        from headrace.formats.avro.container import unpacked_blocks
        from headrace.formats.avro.decoding import decoder_of

        with reporting_damage("Avro file"):
            blocks = list(unpacked_blocks(self._document.read(split.start, split.stop), self._header))
            columns = decoder_of(self._schema_text).columns(blocks, self._fields.columns)
        return self._fields.part(columns, counting(split.records, split.first))


def _spans(document: Document, header: "Header", most_records: int) -> list[_Span]:
    """Divides a file's blocks into one or more runs, each of which is a split."""
    from headrace.formats.avro.container import blocks, unpacked_size

    spans, start, first = [], header.size, 1
    records = count = 0
    most_blocks = _SPAN_BLOCKS
    with document.open() as file:
        for block in blocks(file, header.size, document.size, header.marker):
            records, count, stop = records + block.records, count + 1, block.stop + len(header.marker)
            is_full = records >= most_records or stop - start >= _SPAN_BYTES
            if count == _UNSEEN_BLOCKS and not is_full:
                size = unpacked_size(document.read(block.start, block.stop), header.codec)
                most_blocks = min(_SPAN_BLOCKS, _UNPACKED_SPAN_BYTES // max(1, size))
            if is_full or count >= max(_UNSEEN_BLOCKS, most_blocks):
                spans.append(_Span(start, stop, first, records))
                start, first, records, count = stop, first + records, 0, 0
    return [*spans, _Span(start, document.size, first, records)] if count or not spans else spans
