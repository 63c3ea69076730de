"""Reading in two stages, for formats such as JSON: split the text into records, then decode many at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from headrace.data.errors import counted
from headrace.data.types import LONG, NIL, STRING, Schema
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.reader import Reader
from headrace.formats.core.table import SAMPLE_BYTES, DecodedRows, DetectionReport, Table, rejects_of
from headrace.formats.core.text_fields import Conversion
from headrace.settings.engine import Engine

RecordPasses = Callable[[], Iterable[pl.Series]]
"""Starts a pass over the records' text. Each call gives the same records."""

_LEAST_VALUE_BYTES = 4


class RecordChunk(NamedTuple):
    """The records of one split, as text that is yet to be decoded."""

    text: pl.Series
    lines: pl.Series
    """The line on which each record starts, counted from the end of the previous chunk."""
    rejects: pl.DataFrame
    line_count: int = 0
    blank_count: int = 0
    is_last: bool = False
    original: pl.Series | None = None
    """The records as they appear in the file, if `text` is a conversion of them."""

    @property
    def written(self) -> pl.Series:
        return self.text if self.original is None else self.original


class RecordSource(Protocol):
    """A document divided into splits, each of which can be read as a chunk of records."""

    @property
    def first_line(self) -> int: ...

    def splits(self, engine: Engine) -> Iterable[Any]: ...

    def samples(self) -> Iterable[Any]:
        """Splits for schema inference, whose sizes depend on no setting. The first ones are the sample."""

    def read(self, split: Any) -> RecordChunk: ...


class _OneRecord(NamedTuple):
    """A record source that consists of one given text."""

    text: str
    first_line: int

    def splits(self, engine: Engine) -> list[None]:
        return [None]

    def samples(self) -> list[None]:
        return [None]

    def read(self, split: None) -> RecordChunk:
        return RecordChunk(pl.Series([self.text]), pl.Series([0], dtype=LONG), rejects_of([]))


class RecordDecoder(ABC):
    """Infers a schema from the text of records, then decodes chunks of them into typed rows."""

    schema: Schema
    conversions: dict[str, Conversion]
    """How to convert each field that is read from text."""
    width = 1
    """How many columns of plain values a record makes."""
    needs_more_records = False
    """Whether reading more records could resolve what the sample left ambiguous."""
    aliases: Mapping[str, str] = {}
    """The keys that some documents have for a field of another name, as in another letter case."""
    missing_field_error: FormatError | None = None
    """The error to raise if no record has one of the declared fields."""

    @abstractmethod
    def infer_schema(self, passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        """Infers the fields and their types. `is_all_seen` is false if the records are only a sample."""

    @abstractmethod
    def decode(self, chunk: RecordChunk) -> DecodedRows: ...

    def text_forms(self) -> Iterable[tuple[object, object]]:
        """For each place in a record whose values become text: the place, and the form that the text has."""
        return ()

    def signature(self) -> object:
        """A value that is equal for two decoders of one reader only if they decode any record in the same way."""
        return self


class RecordReader(Reader):
    """The base of readers that split a document into text records and then decode those: JSON, XML and CEF."""

    @abstractmethod
    def records(self, document: Document, scratch: Path | None, found: DetectionReport) -> RecordSource: ...

    @abstractmethod
    def decoder(self) -> RecordDecoder: ...

    def are_single(self, texts: pl.Series) -> pl.Series:
        """Which documents are certainly exactly one record each, so that `parse` need not split them."""
        return pl.repeat(False, len(texts), eager=True)

    def decoders_agree(self, decoders: Sequence[RecordDecoder]) -> bool:
        """Whether the decoders of separate documents name their fields, and write text, as one shared decoder would."""
        forms = {pair for decoder in decoders for pair in decoder.text_forms()}
        return len(forms) == len(dict(forms))

    def table(self, document: Document, scratch: Path | None) -> Table:
        found = DetectionReport()
        return inferred_table(self.records(document, scratch, found), self.decoder, self.infers_from_all(), found)

    def table_of_records(self, model: Table, text: str, line: int) -> Table:
        assert isinstance(model, RecordTable), "this reader has opened it"
        table = model.with_records(text, line)
        if model.schema and not any(map(_has_nil_type, model.schema.values())):
            return table
        return replace(table, decoder=shared_decoder(self, lambda: [model, table], {}, DetectionReport()))


@dataclass
class RecordTable(Table):
    """A table that reads chunks from a record source and decodes them."""

    records: RecordSource
    decoder: RecordDecoder
    found: DetectionReport
    is_all_seen: bool

    def __post_init__(self) -> None:
        self.schema = self.decoder.schema

    def with_text(self, names: Collection[str]) -> "RecordTable":
        decoder = copy(self.decoder)
        texts = [name for name in names if name in decoder.conversions]
        decoder.conversions = decoder.conversions | dict.fromkeys(texts, Conversion(STRING))
        decoder.schema = {**decoder.schema, **dict.fromkeys(texts, STRING)}
        return replace(self, decoder=decoder)

    def with_records(self, text: str, line: int) -> "RecordTable":
        return replace(self, records=_OneRecord(text.rstrip("\r\n"), line))

    def splits(self, engine: Engine) -> Iterable[Any]:
        # Records with few of many keys are short, and still take room in every column.
        rows = engine.rows_in_batch(_LEAST_VALUE_BYTES * self.decoder.width)
        return self.records.splits(engine.model_copy(update={"batch_rows": rows}))

    def read(self, split: Any) -> tuple[DecodedRows, int, int, bool]:
        chunk = self.records.read(split)
        part = self.decoder.decode(chunk).with_rejects(chunk.rejects)
        return part, chunk.line_count, chunk.blank_count, chunk.is_last

    def finalise(
        self, split: Any, piece: tuple[DecodedRows, int, int, bool], cursor: tuple[int, int] | None
    ) -> tuple[DecodedRows, tuple[int, int]]:
        part, *_, is_last = piece
        line, after = cursor[0] if cursor else self.records.first_line, self.cursor_update(piece)(cursor)
        if is_last and after[1]:
            part = part._replace(notes=(f"skipped {counted(after[1], 'blank line')}",))
        return part.shifted(line), after

    def cursor_update(
        self, piece: tuple[DecodedRows, int, int, bool]
    ) -> Callable[[tuple[int, int] | None], tuple[int, int]]:
        first, (_, line_count, blank_count, _) = (self.records.first_line, 0), piece
        return lambda cursor: ((cursor or first)[0] + line_count, (cursor or first)[1] + blank_count)


def inferred_table(
    records: RecordSource, new_decoder: Callable[[], RecordDecoder], from_all: bool, found: DetectionReport
) -> RecordTable:
    decoder, more = new_decoder(), DetectionReport()
    is_all_seen = from_all
    if not from_all:
        sample, is_all_seen = _sample(records)
        decoder.infer_schema(lambda: sample, is_all_seen, more)
    if from_all or (decoder.needs_more_records and not is_all_seen):
        decoder, more, is_all_seen = new_decoder(), DetectionReport(), True
        decoder.infer_schema(lambda: _all(records), True, more)
    if decoder.missing_field_error is not None:
        raise decoder.missing_field_error
    both = DetectionReport(found.settings | more.settings, more.fields, found.notes + more.notes, hazards=more.hazards)
    return RecordTable(records, decoder, both, is_all_seen)


def shared_decoder(
    reader: RecordReader,
    tables: Callable[[], Iterable[RecordTable]],
    aliases: Mapping[str, str],
    found: DetectionReport,
) -> RecordDecoder:
    """Infers one decoder for all these tables, as if their records were in one document."""

    def passes() -> Iterator[pl.Series]:
        for table in tables():
            yield from _all(table.records) if table.is_all_seen else _sample(table.records)[0]

    decoder = reader.decoder()
    decoder.aliases = aliases
    decoder.infer_schema(passes, all(table.is_all_seen for table in tables()), found)
    return decoder


def _has_nil_type(dtype: Any) -> bool:
    """True if no value was seen for a field, or for a part of it."""
    if isinstance(dtype, pl.Struct):
        return any(_has_nil_type(each.dtype) for each in dtype.fields)
    return _has_nil_type(dtype.inner) if isinstance(dtype, pl.List) else bool(dtype == NIL)


def _all(records: RecordSource) -> Iterator[pl.Series]:
    return (records.read(split).text for split in records.samples())


def _sample(records: RecordSource) -> tuple[list[pl.Series], bool]:
    """Reads the first records, and says whether they are all that there are."""
    splits, sample, size = iter(records.samples()), [], 0
    for split in splits:
        sample.append(records.read(split).text)
        size += int(sample[-1].str.len_bytes().sum()) + len(sample[-1])
        if size * 2 >= SAMPLE_BYTES:
            break
    return sample, next(splits, None) is None
