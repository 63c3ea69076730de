"""A delimited file as a table, read in independent blocks."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from headrace.data.errors import counted
from headrace.data.types import STRING
from headrace.formats.core.document import Document
from headrace.formats.core.table import DecodedRows, DetectionReport, Table, TextScan, byte_ranges
from headrace.formats.core.text_fields import Conversion
from headrace.formats.csv.blocks import guess_start, read_records
from headrace.formats.csv.decoding import SPARE, BlockDecoder
from headrace.formats.csv.dialect import ExtraRows, RecordSpec
from headrace.formats.csv.layout import Layout
from headrace.sdk.sources import WrongGuessError
from headrace.settings.engine import Engine


class _Block(NamedTuple):
    """One decoded split. Its lines count from 0, as the number before it is known only once earlier ones are read."""

    start: int
    stop: int
    end: int
    """Where its last record ends, which is past `stop` if a quoted value ran on."""
    part: DecodedRows
    line_count: int
    blank_count: int


class _Cursor(NamedTuple):
    offset: int
    line: int
    blank_count: int


@dataclass
class CsvTable(Table):
    """An opened delimited file. Each split is a byte range, read speculatively from a guessed record start."""

    file: Document
    layout: Layout
    shape: RecordSpec
    columns: Mapping[str, int]
    conversions: Mapping[str, Conversion]
    record_bytes: float
    trailing_blanks: int
    found: DetectionReport
    scan: TextScan = field(default_factory=TextScan)

    def __post_init__(self) -> None:
        self.schema = {name: conversion.dtype for name, conversion in self.conversions.items() if name != SPARE}

    @cached_property
    def _decoder(self) -> BlockDecoder:
        return BlockDecoder(self.shape, self.columns, self.conversions, self.scan)

    def with_text(self, names: Collection[str]) -> "CsvTable":
        return replace(self, conversions={**self.conversions, **dict.fromkeys(names, Conversion(STRING))})

    def with_spellings(self) -> "CsvTable":
        return self.scanning(TextScan(keeps_spelling=True))

    def with_records(self, text: str, line: int) -> "CsvTable":
        eol = self.layout.dialect.eol
        file = Document.of((text.rstrip("\r\n") + "\n").encode().replace(b"\n", eol), self.file.name)
        layout, shape = self.layout._replace(start=0, line=line), self.shape._replace(extras=ExtraRows())
        return replace(self, file=file, layout=layout, shape=shape, trailing_blanks=0)

    def scanning(self, scan: TextScan) -> "CsvTable":
        return replace(self, scan=scan)

    def splits(self, engine: Engine) -> list[tuple[int, int]]:
        return byte_ranges(self.layout.start, self.file.size, self.record_bytes, engine)

    def read(self, split: tuple[int, int]) -> _Block:
        start, stop = (at if at <= self.layout.start else guess_start(self.file, at, self.shape) for at in split)
        return self._block(start, stop)

    def finalise(self, split: tuple[int, int], piece: _Block, cursor: _Cursor | None) -> tuple[DecodedRows, _Cursor]:
        cursor = cursor or self._start()
        block = piece if piece.start == cursor.offset else self._block(cursor.offset, piece.stop)
        part = block.part.shifted(cursor.line)
        cursor = self.cursor_update(block)(cursor)
        if split[1] >= self.file.size and cursor.blank_count:
            others = " or extra rows" if self.shape.extras.are_skipped else ""
            part = part._replace(notes=(f"skipped {counted(cursor.blank_count, 'blank line')}{others}",))
        return part, cursor

    def cursor_update(self, piece: _Block) -> Callable[[_Cursor | None], _Cursor]:
        first, (start, _, end, _, line_count, blank_count) = self._start(), piece

        def after(cursor: _Cursor | None) -> _Cursor:
            if (cursor := cursor or first).offset != start:
                raise WrongGuessError
            return _Cursor(end, cursor.line + line_count, cursor.blank_count + blank_count)

        return after

    def _start(self) -> _Cursor:
        return _Cursor(self.layout.start, self.layout.line, self.trailing_blanks)

    def _block(self, start: int, stop: int) -> _Block:
        """Reads and decodes a block. `start` must be where a record starts, and `stop` where a line does."""
        records = read_records(self.file, start, stop, self.shape, self._decoder.decoding)
        return _Block(start, stop, records.end, self._decoder.decode(records), records.line_count, records.blank_count)
