"""Opens JSON: an object on each line, an array of objects, or objects one after another."""

import re
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field

from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.document import MOST_RECORD_BYTES, Document
from headrace.formats.core.lines import Lines
from headrace.formats.core.reader import TextReader
from headrace.formats.core.records import RecordReader, RecordSource, RecordTable
from headrace.formats.core.table import DetectionReport, Table
from headrace.formats.json.decoder import ObjectDecoder

LINE_SUFFIXES = (".jsonl", ".ndjson")

_HEAD_BYTES = 2**16


class JsonReader(TextReader, RecordReader):
    """Reads JSON and JSON Lines, with one row for each object."""

    has_text_records = True

    record: str | None = Field(
        default=None,
        min_length=1,
        description="The key of the array that holds the rows, with dots between nested keys.",
        examples=["data.items"],
    )
    lines: bool | None = Field(
        default=None, description="Whether each line is a record. Found from the file, unless set."
    )

    def decoder(self) -> ObjectDecoder:
        return ObjectDecoder(self.fields)

    def records(self, document: Document, scratch: Path | None, found: DetectionReport) -> RecordSource:
        lines = Lines.of(document)
        if self.record is None and (_has_lines(lines) if self.lines is None else self.lines):
            return lines
        from headrace.formats.json.items import find_items

        return find_items(document, lines.start, self.record)

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        from headrace.formats.core.alike_records import RecordsOpener
        from headrace.formats.json.alike import JsonLinesOpener

        has_lines = isinstance(model, RecordTable) and isinstance(model.records, Lines)
        return JsonLinesOpener(self) if has_lines else RecordsOpener(self, model)

    def are_single(self, texts: pl.Series) -> pl.Series:
        if self.record is not None:
            return super().are_single(texts)
        has_more = texts.str.contains(r"\n\s*\S") if self.lines else texts.str.contains(r"\}\s*\{|\n\{")
        return texts.str.contains(r"^\s*\{") & ~has_more & (texts.str.len_bytes() <= MOST_RECORD_BYTES)


def _has_lines(lines: Lines) -> bool:
    """Whether a document is JSON Lines: its name says so, or a line near the top is a whole object."""
    document = lines.document
    head = document.read(lines.start, lines.start + _HEAD_BYTES).lstrip()
    if head.startswith(b"[") or re.match(rb"\{\s*[\r\n]", head):
        return False
    is_one_a_line = re.search(rb"\}[ \t]*[\r\n]+\{|^\{[^\r\n]*[\r\n]+\{.*\}\s*$", head, re.MULTILINE)
    return not head or document.suffix in LINE_SUFFIXES or bool(is_one_a_line)
