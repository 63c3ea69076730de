"""Reads small Avro files that have the same schema as one table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from headrace.formats.avro.container import read_header
from headrace.formats.avro.table import AvroTable, Span, spans_of
from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.table import DetectionReport, Table

_SMALL_BYTES = 2**19


@dataclass
class _SmallAvroFile(SmallDocument):
    span: Span


class AvroOpener(AlikeOpener[_SmallAvroFile]):
    """Opens small files that have the model's schema, in any codec."""

    def __init__(self, model: AvroTable) -> None:
        self._model = model

    def open(self, document: Document) -> _SmallAvroFile | None:
        if document.size > _SMALL_BYTES:
            return None
        try:
            header = read_header(document)
            if json.dumps(header.schema) != self._model.schema_text:
                return None
            span, *others = spans_of(document, header, self._model.most_records)
        except FormatError:
            return None
        if others or not span.records:
            return None
        return _SmallAvroFile(range(1, 1 + span.records), DetectionReport(), True, span)

    def joined(self, documents: Sequence[_SmallAvroFile]) -> Table:
        splits: list[list[Span]] = []
        first, records, size = 1, 0, 0
        for span in (each.span for each in documents):
            if not splits or records + span.records > self._model.most_records or size > _SMALL_BYTES:
                splits.append([])
                records = size = 0
            splits[-1].append(span._replace(first=first))
            first, records, size = first + span.records, records + span.records, size + span.stop - span.start
        return self._model.with_splits(splits)
