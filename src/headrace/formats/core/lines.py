"""Reading for formats that have one record on each line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from headrace.data.flat import counting
from headrace.data.types import BINARY, STRING
from headrace.formats.core.document import (
    MAGIC_BYTES,
    MOST_RECORD_BYTES,
    NOT_UTF8,
    Document,
    FormatError,
    too_long_error,
)
from headrace.formats.core.records import RecordChunk
from headrace.formats.core.table import SAMPLE_BYTES, byte_ranges, rejects_of
from headrace.settings.engine import Engine

_HEAD_BYTES = 2**16
_BINARY_FORMATS = {
    MAGIC_BYTES["excel"]: "a workbook; use `read_excel`",
    MAGIC_BYTES["parquet"]: "a Parquet file; use `read_parquet`",
    MAGIC_BYTES["avro"]: "an Avro file; use `read_avro`",
    rb"(?s:.{257})ustar(?:\x0000|  \0)": "a tar archive, which must be unpacked first",
}


def text_start(document: Document) -> int:
    """The offset after any byte-order mark. Raises FormatError if the document is clearly not UTF-8 text."""
    head = document.read(0, _HEAD_BYTES)
    for magic, what in _BINARY_FORMATS.items():
        if re.match(magic, head):
            raise FormatError(f"it is not text, but {what}")
    first = head.partition(b"\n")[0].partition(b"\r")[0]
    # A NUL after some text is padding. In UTF-16 and UTF-32, one comes with each Latin letter.
    is_wide = b"\0" in first and re.search(rb"^.?\0|\0[^\0]\0", first)
    if is_wide or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FormatError(NOT_UTF8)
    return len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0


class Lines(NamedTuple):
    """The lines of a document from some offset. A split is a range of bytes, and has the lines that start in it."""

    document: Document
    eol: bytes
    start: int
    first_line: int = 1

    @classmethod
    def of(cls, document: Document) -> "Lines":
        is_cr = b"\r" in document.read(0, _HEAD_BYTES) and b"\n" not in document.read(0, 2**20)
        return cls(document, b"\r" if is_cr else b"\n", text_start(document))

    def after(self, count: int) -> "Lines":
        start = self.document.after_lines(self.start, count, self.eol)
        return self._replace(start=start, first_line=self.first_line + count)

    def splits(self, engine: Engine) -> list[tuple[int, int]]:
        head = self.document.read(self.start, self.start + _HEAD_BYTES)
        return byte_ranges(self.start, self.document.size, len(head) / max(1, head.count(self.eol)), engine)

    def samples(self) -> Iterator[tuple[int, int]]:
        yield self.start, self.start + SAMPLE_BYTES
        for at in range(self.start + SAMPLE_BYTES, self.document.size, 8 * SAMPLE_BYTES):
            yield at, at + 8 * SAMPLE_BYTES

    def read(self, split: tuple[int, int]) -> RecordChunk:
        start, stop = (at if at <= self.start else self.document.line_start(at, self.eol) for at in split)
        data = self.document.read(start, stop)
        if self.eol != b"\n":
            data = data.replace(self.eol, b"\n")
        return _chunk(data)._replace(is_last=split[1] >= self.document.size)


def chunk_of(records: list[bytes], lines: pl.Series) -> RecordChunk:
    """Makes a chunk from raw records, rejecting those that are not UTF-8."""
    try:
        return RecordChunk(pl.Series(records, dtype=BINARY).cast(STRING), lines, rejects_of([]))
    except pl.exceptions.PolarsError:
        texts = pl.Series([record.decode(errors="backslashreplace") for record in records])
        is_valid = texts.cast(BINARY) == pl.Series(records)
        bad = zip(lines.filter(~is_valid), texts.filter(~is_valid), strict=True)
        rejects = rejects_of((line, None, NOT_UTF8, text) for line, text in bad)
        return RecordChunk(texts.filter(is_valid), lines.filter(is_valid), rejects)


def _chunk(data: bytes) -> RecordChunk:
    try:
        # Polars takes data that starts with `x^` for zlib. An empty first line, dropped afterwards, prevents that.
        added_lines = 0 if data.startswith(b"{") else 1
        text = pl.read_lines(b"\n" + data if added_lines else data).to_series()[added_lines:]
        chunk = RecordChunk(text, counting(len(text)), rejects_of([]))
    except pl.exceptions.ComputeError:
        records = [line.removesuffix(b"\r") for line in data.removesuffix(b"\n").split(b"\n")]
        chunk = chunk_of(records, counting(len(records)))
    if len(data) > MOST_RECORD_BYTES and (chunk.text.str.len_bytes() > MOST_RECORD_BYTES).any():
        raise too_long_error("line")
    chunk = chunk._replace(line_count=len(chunk.text) + chunk.rejects.height)
    # Comparing needs only the first bytes, and rules out most lines.
    if (chunk.text < "!").any() and (is_blank := chunk.text.str.contains("^[ \t\r]*$")).any():
        text, lines = chunk.text.filter(~is_blank), chunk.lines.filter(~is_blank)
        return chunk._replace(text=text, lines=lines, blank_count=int(is_blank.sum()))
    return chunk
