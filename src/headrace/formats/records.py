"""Formats whose records are found first, each as a piece of text, and decoded many at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from headrace.data.errors import counted
from headrace.data.types import STRING, Schema
from headrace.flow.engine import Engine
from headrace.formats.document import Document, FormatError
from headrace.formats.reader import Reader
from headrace.formats.table import Found, Part, Table
from headrace.formats.text_fields import Conversion

Passes = Callable[[], Iterable[pl.Series]]
"""Gives the same records each time."""


class Chunk(NamedTuple):
    text: pl.Series
    lines: pl.Series
    """Where each starts, counted from the end of the chunk before."""
    rejects: pl.DataFrame
    line_count: int = 0
    blank_count: int = 0
    is_last: bool = False
    data: bytes | None = None
    """The records with a line end after each, where that is at hand."""
    written: pl.Series | None = None
    """The records as the user knows them, if `text` is not that."""


class Records(Protocol):
    @property
    def first_line(self) -> int: ...

    def splits(self, engine: Engine) -> Iterable[Any]: ...

    def samples(self) -> Iterable[Any]:
        """Splits that no setting has a say in. The first is the sample."""

    def read(self, split: Any) -> Chunk: ...


class Decoder(ABC):
    schema: Schema
    conversions: dict[str, Conversion]
    """Of the fields that are read from text."""
    is_in_doubt = False
    """Whether more records could settle what these did not."""
    lacking: FormatError | None = None
    """Of a declared field that no record has."""

    @abstractmethod
    def learn(self, passes: Passes, is_all_seen: bool, found: Found) -> None:
        """Finds the fields and their types."""

    @abstractmethod
    def decode(self, chunk: Chunk) -> Part: ...


class RecordReader(Reader):
    @abstractmethod
    def records(self, document: Document, scratch: Path | None, found: Found) -> Records: ...

    @abstractmethod
    def decoder(self) -> Decoder: ...

    def are_single(self, texts: pl.Series) -> pl.Series:
        """Which of these documents are surely one record as they stand. `parse` takes those together."""
        return pl.repeat(False, len(texts), eager=True)

    def table(self, document: Document, scratch: Path | None) -> Table:
        found = Found()
        return learned(self.records(document, scratch, found), self.decoder, self.infers_from_all(), found)


@dataclass
class RecordTable(Table):
    records: Records
    decoder: Decoder
    found: Found

    def __post_init__(self) -> None:
        self.schema = self.decoder.schema

    def with_text(self, names: Collection[str]) -> "RecordTable":
        decoder = copy(self.decoder)
        texts = [name for name in names if name in decoder.conversions]
        decoder.conversions = decoder.conversions | dict.fromkeys(texts, Conversion(STRING))
        decoder.schema = {**decoder.schema, **dict.fromkeys(texts, STRING)}
        return replace(self, decoder=decoder)

    def splits(self, engine: Engine) -> Iterable[Any]:
        return self.records.splits(engine)

    def read(self, split: Any) -> tuple[Part, int, int, bool]:
        chunk = self.records.read(split)
        part = self.decoder.decode(chunk).with_rejects(chunk.rejects)
        return part, chunk.line_count, chunk.blank_count, chunk.is_last

    def settle(
        self, split: Any, piece: tuple[Part, int, int, bool], cursor: tuple[int, int] | None
    ) -> tuple[Part, tuple[int, int]]:
        part, line_count, blank_count, is_last = piece
        line, blanks = cursor or (self.records.first_line, 0)
        if is_last and blanks + blank_count:
            part = part._replace(notes=(f"skipped {counted(blanks + blank_count, 'blank line')}",))
        return part.after(line), (line + line_count, blanks + blank_count)


def learned(records: Records, new_decoder: Callable[[], Decoder], from_all: bool, found: Found) -> RecordTable:
    def texts() -> Iterator[pl.Series]:
        return (records.read(split).text for split in records.samples())

    first = list(islice(records.samples(), 2))
    decoder, more = new_decoder(), Found()
    if len(first) < 2 or not from_all:
        sample = [records.read(split).text for split in first[:1]]
        decoder.learn(lambda: sample, len(first) < 2, more)
    if len(first) == 2 and (from_all or decoder.is_in_doubt):
        decoder, more = new_decoder(), Found()
        decoder.learn(texts, True, more)
    if decoder.lacking is not None:
        raise decoder.lacking
    return RecordTable(records, decoder, Found(found.settings | more.settings, more.fields, found.notes + more.notes))
