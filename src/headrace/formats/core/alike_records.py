"""Reads small JSON or XML documents as one table, whose fields are inferred from all their records together."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TypeVar

import polars as pl

from headrace.compute.spill.frames import chunks_by_size
from headrace.data.types import LONG
from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.columns import folded
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import Lines
from headrace.formats.core.records import (
    RecordChunk,
    RecordDecoder,
    RecordReader,
    RecordSource,
    RecordTable,
    inferred_table,
)
from headrace.formats.core.stored_records import FRAME_BYTES, StoredRecords
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, Table, WarningNote
from headrace.settings.engine import Engine

_CHECKED_AT_ONCE = 50_000


@dataclass
class SmallRecords(SmallDocument):
    """A small document of a record format."""

    decoder: RecordDecoder | None = field(default=None, kw_only=True)
    """The decoder that it has alone, if that has been inferred."""


Small = TypeVar("Small", bound=SmallRecords)


class JointInferenceOpener(AlikeOpener[Small]):
    """Opens documents of which inference would see every record anyway. Their fields need not be the same."""

    def __init__(self, reader: RecordReader) -> None:
        self._reader = reader
        self._layout = DetectionReport()
        """What was detected in finding the records, which is the same for all the documents."""

    @abstractmethod
    def open(self, document: Document) -> Small | None: ...

    @abstractmethod
    def _records(self, documents: Sequence[Small]) -> RecordSource: ...

    def open_with_own_schema(self, document: Document) -> Small | None:
        if (small := self.open(document)) is None:
            return None
        try:
            alone = inferred_table(self._records([small]), self._reader.decoder, True, DetectionReport())
        except FormatError:
            return None
        if not alone.schema:
            return None
        decoder = alone.decoder
        return replace(small, found=alone.found, has_own_schema=True, signature=decoder.signature(), decoder=decoder)

    def joined(self, documents: Sequence[Small]) -> Table | None:
        records, first = self._records(documents), documents[0]
        if first.decoder is not None and all(each.signature == first.signature for each in documents):
            return RecordTable(records, first.decoder, self._layout, is_all_seen=True)
        try:
            table = inferred_table(records, self._reader.decoder, True, self._layout)
            return table if self._reads_each_as_alone(table, documents) else None
        except FormatError:
            return None

    def _reads_each_as_alone(self, table: RecordTable, documents: Sequence[Small]) -> bool:
        # Each document has its own way of writing numbers and dates, and another's is no evidence of it.
        is_local = any(not isinstance(note, WarningNote) for note in table.found.notes[len(self._layout.notes) :])
        # Names that differ only in letter case are one field if they are in different documents.
        if is_local or len(set(map(folded, table.schema))) < len(table.schema):
            return False
        return not self._reader.fields or _all_have_the_fields(table, documents)


@dataclass
class _ExtractedRecords(SmallRecords):
    chunk: RecordChunk


class RecordsOpener(JointInferenceOpener[_ExtractedRecords]):
    """Opens documents whose records are not lines, and holds the text of those records until they are joined."""

    def __init__(self, reader: RecordReader, model: Table) -> None:
        super().__init__(reader)
        self._known_hazards, self._has_layout = set(model.found.hazards), False

    def open(self, document: Document) -> _ExtractedRecords | None:
        if document.size > SAMPLE_BYTES:
            return None
        in_memory, found = document._replace(source=document.read(0, document.size)), DetectionReport()
        try:
            records = self._reader.records(in_memory, None, found)
            chunks = [] if isinstance(records, Lines) else [*map(records.read, records.samples())]
        except FormatError:
            return None
        if len(chunks) != 1 or (chunk := chunks[0]).text.is_empty() or chunk.rejects.height:
            return None
        if self._has_layout and found != self._layout:
            return None
        self._layout, self._has_layout = found, True
        lines = range(1, chunk.lines[-1] + 1)
        return _ExtractedRecords(lines, DetectionReport(), False, chunk, held_bytes=document.size)

    def _records(self, documents: Sequence[_ExtractedRecords]) -> RecordSource:
        offsets = accumulate((len(each.lines) for each in documents), initial=0)
        sized = (((each.chunk, offset), each.held_bytes) for each, offset in zip(documents, offsets, strict=False))
        return StoredRecords.of(map(_frame_of, chunks_by_size(sized, FRAME_BYTES)), None)

    def _reads_each_as_alone(self, table: RecordTable, documents: Sequence[_ExtractedRecords]) -> bool:
        # Numbers or dates that each document writes in a way of its own are only text when they are taken together.
        return self._known_hazards.issuperset(table.found.hazards) and super()._reads_each_as_alone(table, documents)


def _all_have_the_fields(table: RecordTable, documents: Sequence[SmallDocument]) -> bool:
    """True if no record is rejected, and each document has a value for each field, which proves that it has the key."""
    ends = pl.Series(list(accumulate(len(each.lines) for each in documents)), dtype=LONG)
    having, cursor = {name: set[int]() for name in table.schema}, None
    for split in table.splits(Engine(batch_rows=_CHECKED_AT_ONCE)):
        part, cursor = table.finalise(split, table.read(split), cursor)
        if part.rejects.height:
            return False
        owners = ends.search_sorted(part.lines, "left")
        for name, values in zip(table.schema, part.rows, strict=True):
            having[name].update(owners.filter(values.alias("value").is_not_null()).unique())
    return all(len(each) == len(documents) for each in having.values())


def _frame_of(chunks: Sequence[tuple[RecordChunk, int]]) -> pl.DataFrame:
    """The records of these chunks, each of which comes with the number of lines before its document."""
    lines, texts, originals = zip(
        *((chunk.lines.cast(LONG) + offset, chunk.text, chunk.written) for chunk, offset in chunks), strict=True
    )
    fields = {"line": lines, "json": texts, "original": originals}
    return pl.DataFrame({name: pl.concat(own, rechunk=True) if own[1:] else own[0] for name, own in fields.items()})
