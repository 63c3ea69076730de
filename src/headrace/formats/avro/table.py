"""Avro files as a table. Every block's end is checked first, so a truncated file gives no rows."""

import json
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

from headrace.data.flat import counting
from headrace.formats.avro.container import Header, blocks, read_header, unpacked_blocks, unpacked_size
from headrace.formats.avro.decoding import decoder_of
from headrace.formats.core.document import Document, FormatError, reporting_damage
from headrace.formats.core.names import unescaped
from headrace.formats.core.reader import Fields
from headrace.formats.core.table import DecodedRows, DetectionReport, Table
from headrace.formats.core.typed_fields import TypedFields
from headrace.settings.engine import Engine

_SPAN_RECORDS = 50_000
_SPAN_VALUES = 2**22
_SPAN_BYTES = 2**21
# A block's compressed size says little about its contents. Writers keep those below a megabyte, so a span can take a
# few blocks unseen. It takes more only as far as one that is unpacked as a sample shows them to be small.
_UNSEEN_BLOCKS = 8
_SPAN_BLOCKS = 128
_UNPACKED_SPAN_BYTES = 2**23


class Span(NamedTuple):
    """Some whole blocks of a file."""

    document: Document
    header: Header
    start: int
    stop: int
    first: int
    """The number of its first record."""
    records: int


class AvroTable(Table):
    """One file, or several small ones with the same schema. A split is a span, or one of each of those files."""

    _is_joined = False

    def __init__(self, document: Document, fields: Fields | None) -> None:
        header = read_header(document)
        with reporting_damage("Avro file"):
            self.schema_text = json.dumps(header.schema)
            members = decoder_of(self.schema_text).members
        self._fields = TypedFields(fields, list(map(unescaped, members)), [read.dtype for read in members.values()])
        self.schema, self.found = self._fields.schema, DetectionReport()
        self.most_records = min(_SPAN_RECORDS, _SPAN_VALUES // max(1, len(members)))
        self._splits = [[span] for span in spans_of(document, header, self.most_records)]

    def with_splits(self, splits: list[list[Span]]) -> Self:
        table = copy(self)
        table._splits, table._is_joined = splits, True
        return table

    def splits(self, engine: Engine) -> list[list[Span]]:
        return self._splits

    def read(self, split: list[Span]) -> DecodedRows:
        try:
            return self._decoded(split)
        except FormatError:
            for span in split if self._is_joined else ():
                try:
                    self._decoded([span])
                except FormatError as error:
                    # By this position, the reader names the file.
                    raise FormatError(error.message, span.first, error.field) from None
            raise

    def _decoded(self, spans: Sequence[Span]) -> DecodedRows:
        with reporting_damage("Avro file"):
            stored = ((span.document.read(span.start, span.stop), span.header) for span in spans)
            unpacked = [block for data, header in stored for block in unpacked_blocks(data, header)]
            columns = decoder_of(self.schema_text).columns(unpacked, self._fields.columns)
        return self._fields.part(columns, counting(sum(span.records for span in spans), spans[0].first))


def spans_of(document: Document, header: Header, most_records: int) -> list[Span]:
    """Divides a file's blocks into one or more runs, each of which is a split."""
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
                spans.append(Span(document, header, start, stop, first, records))
                start, first, records, count = stop, first + records, 0, 0
    return [*spans, Span(document, header, start, document.size, first, records)] if count or not spans else spans
