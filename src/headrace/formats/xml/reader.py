"""Opens XML. It is parsed once, in full, and its records are stored as JSON, so a malformed file gives no rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl
from pydantic import Field
from pydantic_core import to_json

from headrace.data.errors import quoted
from headrace.data.types import LONG, STRING
from headrace.formats.core.compression import as_utf8
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.document import Document
from headrace.formats.core.records import RecordChunk, RecordDecoder, RecordReader
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, rejects_of
from headrace.formats.inference.numbers import NumberSettings
from headrace.formats.xml.decoder import XmlDecoder
from headrace.formats.xml.kernels import LIBRARY
from headrace.formats.xml.keys import KeyTree
from headrace.settings.engine import Engine
from headrace.settings.types import Charset

_STORED_FIELDS = {"line": LONG, "json": STRING, "markup": STRING}
"""A record's markup follows a start tag that declares its namespaces: see `elements.parent_tag`."""
# Below this, learning a document's names takes as long as the kernel saves.
LEAST_COMPILED_BYTES = 2**16
_FRAME_BYTES = 4 * SAMPLE_BYTES


class XmlReader(NumberSettings, RecordReader):
    """Reads XML, with one row for each record element."""

    record: str | None = Field(
        default=None,
        min_length=1,
        description="The name of the element that is a row. It is needed unless all the data is in such elements.",
        examples=["item"],
    )
    charset: Charset | None = Field(default=None, description="How the text is encoded, if the file does not say.")

    def decoded(self, document: Document, scratch: Path | None) -> Document:
        return document if self.charset is None else as_utf8(document, self.charset, scratch)

    def is_cheap_to_open(self, document: Document) -> bool:
        return self.charset is None and super().is_cheap_to_open(document)

    def decoder(self) -> XmlDecoder:
        return XmlDecoder(
            self.fields, NumberSettings(decimal=self.decimal, thousands=self.thousands, currency=self.currency)
        )

    def have_same_names(self, decoders: Iterable[RecordDecoder]) -> bool:
        own = [decoder.names for decoder in decoders if isinstance(decoder, XmlDecoder)]
        shared = self.decoder().names_for(list({key: None for names in own for key in names}))
        return all(names.items() <= shared.items() for names in own)

    def records(self, document: Document, scratch: Path | None, found: DetectionReport) -> "_StoredRecords":
        from headrace.formats.xml.elements import find_records

        path = [self.record] if self.record else find_records(document)
        if path and self.record is None:
            found.add(f"each {quoted(path[-1])} element is a row", record=path[-1])
        scratch, only = scratch if document.size > SAMPLE_BYTES else None, None if self.record else path
        if path and document.size >= LEAST_COMPILED_BYTES and (kernels := LIBRARY.for_work(document.size)):
            from headrace.formats.xml.compiled import converted_frames
            from headrace.formats.xml.nodes import NeedsExactParserError

            with suppress(NeedsExactParserError):
                return _stored(converted_frames(document, path[-1], only, bool(self.fields), kernels), scratch)
        return _stored(self._frames(document, path[-1], only) if path else (), scratch)

    def _frames(self, document: Document, name: str, only: list[str] | None) -> Iterator[pl.DataFrame]:
        from headrace.formats.xml.elements import fields_of, markup_of, records_of

        keys, rows, size = KeyTree(), [], 0
        for line, record in records_of(document, name, only):
            # Only a declared field can fail, and so need its record shown.
            markup = f"<_>{markup_of(record)}" if self.fields else None
            rows.append((line, to_json(fields_of(record, keys)).decode(), markup))
            size += len(rows[-1][1])
            if size >= _FRAME_BYTES:
                yield pl.DataFrame(rows, _STORED_FIELDS, orient="row")
                rows, size = [], 0
        if rows:
            yield pl.DataFrame(rows, _STORED_FIELDS, orient="row")


def _stored(frames: Iterable[pl.DataFrame], scratch: Path | None) -> "_StoredRecords":
    stored = _StoredRecords(DiskList(scratch), [])
    for frame in frames:
        stored.frames.add(frame)
        stored.heights.append(frame.height)
    return stored


class _StoredRecords(NamedTuple):
    frames: DiskList[pl.DataFrame]
    heights: list[int]
    first_line: int = 0

    def splits(self, engine: Engine) -> list[tuple[int, slice]]:
        size = engine.batch_rows
        return [
            (at, slice(row, row + size)) for at, height in enumerate(self.heights) for row in range(0, height, size)
        ]

    def samples(self) -> list[tuple[int, slice]]:
        return [(at, slice(None)) for at in range(len(self.heights))]

    def read(self, split: tuple[int, slice]) -> RecordChunk:
        frame = self.frames[split[0]][split[1]]
        return RecordChunk(frame["json"], frame["line"], rejects_of([]), original=frame["markup"])
