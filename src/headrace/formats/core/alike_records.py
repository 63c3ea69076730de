"""Reads small JSON or XML documents as one table, whose fields are inferred from all their records together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from headrace.compute.spill.frames import chunks_by_size
from headrace.data.types import LONG
from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.columns import folded
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import Lines
from headrace.formats.core.records import RecordChunk, RecordReader, RecordSource, RecordTable, inferred_table
from headrace.formats.core.stored_records import FRAME_BYTES, StoredRecords
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, Table, WarningNote
from headrace.settings.engine import Engine

_CHECKED_AT_ONCE = 50_000


@dataclass
class _SmallRecords(SmallDocument):
    chunk: RecordChunk


class RecordsOpener(AlikeOpener[_SmallRecords]):
    """Opens documents of which inference would see every record anyway. Their fields need not be the same."""

    def __init__(self, reader: RecordReader, model: Table) -> None:
        self._reader, self._known_hazards = reader, set(model.found.hazards)
        self._layout: DetectionReport | None = None
        """What was detected in finding the records, which all the documents must share."""

    def open(self, document: Document) -> _SmallRecords | None:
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
        self._layout = self._layout or found
        if found != self._layout:
            return None
        return _SmallRecords(range(1, chunk.lines[-1] + 1), DetectionReport(), False, chunk, held_bytes=document.size)

    def joined(self, documents: Sequence[_SmallRecords]) -> Table | None:
        offsets = accumulate((len(each.lines) for each in documents), initial=0)
        sized = (((each.chunk, offset), each.held_bytes) for each, offset in zip(documents, offsets, strict=False))
        records = StoredRecords.of(map(_frame_of, chunks_by_size(sized, FRAME_BYTES)), None)
        table = joined_table(self._reader, records, documents, self._layout or DetectionReport())
        # Numbers or dates that each document writes in a way of its own are only text when they are taken together.
        return table if table and self._known_hazards.issuperset(table.found.hazards) else None


def joined_table(
    reader: RecordReader, records: RecordSource, documents: Sequence[SmallDocument], layout: DetectionReport
) -> RecordTable | None:
    """The table of these documents' records. None if any document alone might be read in another way."""
    try:
        table = inferred_table(records, reader.decoder, True, layout)
        if reader.fields and not _all_have_the_fields(table, documents):
            return None
    except FormatError:
        return None
    # Each document has its own way of writing numbers and dates, and another's is no evidence of it.
    is_local = any(not isinstance(note, WarningNote) for note in table.found.notes[len(layout.notes) :])
    # Names that differ only in letter case are one field if they are in different documents.
    return None if is_local or len(set(map(folded, table.schema))) < len(table.schema) else table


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
    lines = pl.concat([chunk.lines.cast(LONG) + offset for chunk, offset in chunks], rechunk=True)
    texts = pl.concat([chunk.text for chunk, _ in chunks], rechunk=True)
    originals = [chunk.original for chunk, _ in chunks if chunk.original is not None]
    return pl.DataFrame(
        {"line": lines, "json": texts, "original": pl.concat(originals, rechunk=True) if originals else texts}
    )
