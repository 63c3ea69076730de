"""Opens XML. It is parsed once, in full, and its records are stored as JSON, so a malformed file gives no rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field
from pydantic_core import to_json

from headrace.data.errors import quoted
from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.compression import as_utf8
from headrace.formats.core.document import Document
from headrace.formats.core.records import RecordDecoder, RecordReader
from headrace.formats.core.stored_records import FRAME_BYTES, STORED_FIELDS, StoredRecords
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, Table
from headrace.formats.inference.numbers import NumberSettings
from headrace.formats.xml.decoder import XmlDecoder
from headrace.formats.xml.kernels import LIBRARY
from headrace.formats.xml.keys import KeyTree
from headrace.settings.types import Charset

# Below this, learning a document's names takes as long as the kernel saves.
LEAST_COMPILED_BYTES = 2**16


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

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        from headrace.formats.core.alike_records import RecordsOpener

        return RecordsOpener(self, model)

    def decoders_agree(self, decoders: Sequence[RecordDecoder]) -> bool:
        own = [decoder.names for decoder in decoders if isinstance(decoder, XmlDecoder)]
        shared = self.decoder().names_for(list({key: None for names in own for key in names}))
        return all(names.items() <= shared.items() for names in own) and super().decoders_agree(decoders)

    def records(self, document: Document, scratch: Path | None, found: DetectionReport) -> StoredRecords:
        from headrace.formats.xml.elements import find_records

        path = [self.record] if self.record else find_records(document)
        if path and self.record is None:
            found.add(f"each {quoted(path[-1])} element is a row", record=path[-1])
        scratch, only = scratch if document.size > SAMPLE_BYTES else None, None if self.record else path
        if path and document.size >= LEAST_COMPILED_BYTES and (kernels := LIBRARY.for_work(document.size)):
            from headrace.formats.xml.compiled import converted_frames
            from headrace.formats.xml.nodes import NeedsExactParserError

            with suppress(NeedsExactParserError):
                return StoredRecords.of(converted_frames(document, path[-1], only, bool(self.fields), kernels), scratch)
        return StoredRecords.of(self._frames(document, path[-1], only) if path else (), scratch)

    def _frames(self, document: Document, name: str, only: list[str] | None) -> Iterator[pl.DataFrame]:
        from headrace.formats.xml.elements import fields_of, markup_of, records_of

        keys, rows, size = KeyTree(), [], 0
        for line, record in records_of(document, name, only):
            # Only a declared field can fail, and so need its record shown. For the outer tag, see `parent_tag`.
            markup = f"<_>{markup_of(record)}" if self.fields else None
            rows.append((line, to_json(fields_of(record, keys)).decode(), markup))
            size += len(rows[-1][1])
            if size >= FRAME_BYTES:
                yield pl.DataFrame(rows, STORED_FIELDS, orient="row")
                rows, size = [], 0
        if rows:
            yield pl.DataFrame(rows, STORED_FIELDS, orient="row")
