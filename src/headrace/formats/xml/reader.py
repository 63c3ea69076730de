"""Opens XML. It is parsed once, and its records are kept as JSON: so one that is broken gives no rows."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
from pydantic import Field

from headrace.data.errors import quoted
from headrace.data.types import LONG, STRING
from headrace.flow.engine import Engine
from headrace.flow.settings import Charset
from headrace.formats.document import Document
from headrace.formats.json.decoder import ObjectDecoder
from headrace.formats.numbers import NumberSettings
from headrace.formats.packing import as_utf8
from headrace.formats.records import Chunk, RecordReader
from headrace.formats.shelf import Shelf
from headrace.formats.table import SAMPLE_BYTES, Found, rejects_of

_KEPT_FIELDS = {"line": LONG, "json": STRING, "markup": STRING}
_KEPT_BYTES = 4 * SAMPLE_BYTES


class XmlReader(NumberSettings, RecordReader):
    record: str | None = Field(
        default=None,
        min_length=1,
        description="The name of the element that is a row. Unless set, it is the outermost one that repeats.",
        examples=["item"],
    )
    charset: Charset | None = Field(default=None, description="How the text is encoded, if the file does not say.")

    def decoded(self, document: Document, scratch: Path | None) -> Document:
        return document if self.charset is None else as_utf8(document, self.charset, scratch)

    def is_quick(self, document: Document) -> bool:
        return self.charset is None and super().is_quick(document)

    def decoder(self) -> ObjectDecoder:
        return ObjectDecoder(self.fields, NumberSettings(decimal=self.decimal, thousands=self.thousands))

    def records(self, document: Document, scratch: Path | None, found: Found) -> "_Kept":
        from headrace.formats.xml.elements import find_record_name

        name = self.record or find_record_name(document)
        shelf: Shelf[pl.DataFrame] = Shelf(scratch if document.size > SAMPLE_BYTES else None)
        if name is None:
            return _Kept(shelf)
        if self.record is None:
            found.add(f"each {quoted(name)} element is a row", record=name)
        for frame in self._frames(document, name):
            shelf.add(frame)
        return _Kept(shelf)

    def _frames(self, document: Document, name: str) -> Iterator[pl.DataFrame]:
        from headrace.formats.xml.elements import fields_of, markup_of, records_of

        encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
        rows, size = [], 0
        for record in records_of(document, name):
            # Only a declared field can fail, and so need its record shown.
            rows.append((record.sourceline, encode(fields_of(record)), markup_of(record) if self.fields else None))
            size += len(rows[-1][1])
            if size >= _KEPT_BYTES:
                yield pl.DataFrame(rows, _KEPT_FIELDS, orient="row")
                rows, size = [], 0
        if rows:
            yield pl.DataFrame(rows, _KEPT_FIELDS, orient="row")


class _Kept(NamedTuple):
    frames: Shelf[pl.DataFrame]
    first_line: int = 0

    def splits(self, engine: Engine) -> range:
        return self.samples()

    def samples(self) -> range:
        return range(len(self.frames))

    def read(self, split: int) -> Chunk:
        frame = self.frames[split]
        return Chunk(frame["json"], frame["line"], rejects_of([]), written=frame["markup"])
