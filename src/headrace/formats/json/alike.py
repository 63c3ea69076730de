"""Reads small JSON Lines files as one table, whose fields are inferred from all their records together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.alike_records import joined_table
from headrace.formats.core.concatenation import ByteRange, ConcatenatedDocument
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import Lines
from headrace.formats.core.records import RecordReader
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, Table


@dataclass
class _SmallJsonFile(SmallDocument):
    records: ByteRange


class JsonLinesOpener(AlikeOpener[_SmallJsonFile]):
    """Opens files of which inference would see every record anyway. Their fields need not be the same."""

    def __init__(self, reader: RecordReader) -> None:
        self._reader = reader

    def open(self, document: Document) -> _SmallJsonFile | None:
        if document.size > SAMPLE_BYTES:
            return None
        data = document.read(0, document.size)
        if not re.match(rb'\{\s*"', data):
            return None
        try:
            lines = self._reader.records(document._replace(source=data), None, DetectionReport())
        except FormatError:
            return None
        if not isinstance(lines, Lines) or lines.eol != b"\n":
            return None
        records = ByteRange(document, 0, len(data), b"" if data.endswith(b"\n") else b"\n")
        return _SmallJsonFile(range(1, 1 + data.count(b"\n") + len(records.suffix)), DetectionReport(), False, records)

    def joined(self, documents: Sequence[_SmallJsonFile]) -> Table | None:
        lines = Lines(ConcatenatedDocument.of_ranges([each.records for each in documents]), b"\n", 0)
        return joined_table(self._reader, lines, documents, DetectionReport())
