"""Parses documents that are held in a field. All are inspected before any is read, so that all get one schema."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import polars as pl

from headrace.data.batch import Batch
from headrace.data.flat import counting
from headrace.data.frames import repeated
from headrace.data.types import LONG, STRING
from headrace.formats.core.compression import unpacked
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.reader import Reader
from headrace.formats.core.records import RecordChunk, RecordReader
from headrace.formats.core.table import FAILURE_FIELDS, DetectionReport, Table, rejects_of
from headrace.formats.core.union import SchemaUnion
from headrace.settings.engine import Engine

_MOST_NOTES = 20


class ParsedDocuments(NamedTuple):
    """The rows and failures from parsing the documents of one batch."""

    rows: pl.DataFrame
    document_indexes: pl.Series
    """The index of the document that gave each row."""
    failures: pl.DataFrame
    """In the schema FAILURE_FIELDS, except that one document may have several."""


def parse_all(
    reader: Reader,
    contents: Iterable[pl.Series],
    engine: Engine,
    scratch: Path | None,
    found: DetectionReport,
    keeps_spelling: bool,
) -> Iterator[ParsedDocuments]:
    """With `keeps_spelling`, the rows of delimited text are packed with their spellings."""
    if isinstance(reader, RecordReader):
        return _by_record(reader, contents, scratch, found)
    return _by_table(reader, contents, engine, scratch, found, keeps_spelling)


def _by_record(
    reader: RecordReader, contents: Iterable[pl.Series], scratch: Path | None, found: DetectionReport
) -> Iterator[ParsedDocuments]:
    """Decodes the records of all documents together, which is fast however small each document is."""
    batches: DiskList[tuple[pl.DataFrame, pl.DataFrame]] = DiskList(scratch)
    for values in contents:
        batches.add(_records(reader, values, scratch, found))
    decoder = reader.decoder()
    decoder.infer_schema(lambda: (records["text"] for records, _ in batches), True, found)

    def parsed(records: pl.DataFrame, failures: pl.DataFrame) -> ParsedDocuments:
        part = decoder.decode(RecordChunk(records["text"], counting(records.height), rejects_of([])))
        bad = records[part.rejects["line"]]
        more = _failures(part.rejects.with_columns(line=bad["line"]), bad["row"])
        return ParsedDocuments(part.rows, records["row"].gather(part.lines), _in_order([failures, more]))

    return starmap(parsed, batches)


def _records(
    reader: RecordReader, values: pl.Series, scratch: Path | None, found: DetectionReport
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Splits documents into records (`row`, `line` and `text`), and returns those with the failures."""
    whole = pl.DataFrame({"row": counting(len(values)), "line": repeated(None, LONG, len(values)), "text": values})
    whole, is_text = whole.drop_nulls("text"), values.dtype == STRING
    is_single = reader.are_single(whole["text"]) if is_text else pl.repeat(False, whole.height, eager=True)
    records, failures = [whole.filter(is_single).cast({"text": STRING})], []
    for row, _, content in whole.filter(~is_single).iter_rows():
        try:
            documents = _documents(reader, content, scratch)
            chunks = [chunk for document in documents for chunk in _chunks(reader, document, found)]
        except FormatError as error:
            failures.append(_failed(row, error))
            continue
        for text, lines, rejects, *_ in chunks:
            records.append(pl.DataFrame({"row": repeated(row, LONG, len(text)), "line": lines, "text": text}))
            if rejects.height:
                failures.append(_failures(rejects, row))
    return pl.concat(records).sort("row", maintain_order=True), _in_order(failures)


def _chunks(reader: RecordReader, document: Document, found: DetectionReport) -> Iterator[RecordChunk]:
    """Reads a document's records in chunks, with line numbers counted from the top of the document."""
    source = reader.records(document, None, found)
    line = source.first_line
    for chunk in map(source.read, source.samples()):
        rejects = chunk.rejects.with_columns(pl.col("line") + line) if chunk.rejects.height else chunk.rejects
        yield chunk._replace(lines=chunk.lines + line, rejects=rejects)
        line += chunk.line_count


def _by_table(
    reader: Reader,
    contents: Iterable[pl.Series],
    engine: Engine,
    scratch: Path | None,
    found: DetectionReport,
    keeps_spelling: bool,
) -> Iterator[ParsedDocuments]:
    union, notes = SchemaUnion(), dict[str, None]()
    union.add(reader.certain_schema() or reader.padded_schema())
    batches: DiskList[tuple[list[tuple[int, Table, dict[str, str]]], list[pl.DataFrame]]] = DiskList(scratch)
    for values in contents:
        tables, failures = [], []
        for row, content in enumerate(values):
            try:
                documents = [] if content is None else _documents(reader, content, scratch)
                for table in [reader.table(document, scratch) for document in documents]:
                    tables.append((row, table, union.add(table.schema)))
                    found.hazards |= table.found.hazards
                    notes |= dict.fromkeys(table.found.notes if len(notes) < _MOST_NOTES else ())
            except FormatError as error:
                failures.append(_failed(row, error))
        batches.add((tables, failures))
    found.notes += notes
    union.finalise(reader, tuple, found)
    union.schema = union.schema or dict(reader.declared_schema() or {})

    def parsed(tables: list[tuple[int, Table, dict[str, str]]], failures: list[pl.DataFrame]) -> ParsedDocuments:
        rows = [Batch.empty(union.schema).frame]
        owners = [pl.Series("value", dtype=LONG)]
        for row, table, names in tables:
            adapted = union.adapted(table, names)
            adapted = adapted.with_spellings() if keeps_spelling else adapted
            try:
                parts = [union.conformed(part, names, keeps_spelling) for part in adapted.parts(engine)]
            except FormatError as error:
                failures.append(_failed(row, error))
                continue
            rows += [part.rows for part in parts]
            owners += [repeated(row, LONG, len(part.lines)) for part in parts]
            failures += [_failures(part.rejects, row) for part in parts if part.rejects.height]
        return ParsedDocuments(pl.concat(rows, how="diagonal", rechunk=True), pl.concat(owners), _in_order(failures))

    return starmap(parsed, batches)


def _documents(reader: Reader, content: str | bytes, scratch: Path | None) -> list[Document]:
    if isinstance(content, str):
        return [Document.of(content.encode())._replace(is_decoded=True)]
    return [reader.decoded(document, scratch) for document in unpacked(Document.of(content), None, None, scratch)]


def _failures(rejects: pl.DataFrame, rows: pl.Series | int) -> pl.DataFrame:
    where = pl.format("line {}: ", "line").fill_null("")
    return rejects.select(row=pl.lit(rows).cast(LONG), field="field", message=where + pl.col("message"))


def _failed(row: int, error: FormatError) -> pl.DataFrame:
    return _failures(rejects_of([(error.line, error.field, error.message, None)]), row)


def _in_order(failures: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=dict(FAILURE_FIELDS)), *failures]).sort("row", maintain_order=True)
