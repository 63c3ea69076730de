"""Reads small JSON Lines files as one table, whose fields are inferred from all their records together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from headrace.formats.core.alike_records import JointInferenceOpener, SmallRecords
from headrace.formats.core.concatenation import ByteRange, ConcatenatedDocument
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import Lines
from headrace.formats.core.records import RecordSource
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport


@dataclass
class _SmallJsonFile(SmallRecords):
    records: ByteRange


class JsonLinesOpener(JointInferenceOpener[_SmallJsonFile]):
    """Opens JSON Lines files, whose bytes are later read as one document."""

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

    def _records(self, documents: Sequence[_SmallJsonFile]) -> RecordSource:
        return Lines(ConcatenatedDocument.of_ranges([each.records for each in documents]), b"\n", 0)
