"""Decodes XML records into typed rows."""

import polars as pl

from headrace.data.types import STRING
from headrace.formats.core.columns import wanted_columns
from headrace.formats.core.records import RecordChunk, RecordPasses
from headrace.formats.core.table import DecodedRows, DetectionReport
from headrace.formats.json.columns import widen
from headrace.formats.json.decoder import MarkupDecoder
from headrace.formats.json.shape import JsonShape
from headrace.formats.xml.keys import keys_in, names_of


class XmlDecoder(MarkupDecoder):
    """Decodes XML records that were converted to JSON. It resolves field names from all records before their types."""

    names: dict[str, str]
    """The field name for each full key."""

    def infer_schema(self, passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        # Only a record that widens a shape of the full keys can have a new one.
        full = JsonShape(is_markup=True, is_record=True)
        self.names = self._shape.names = self.names_for(keys_in(widen(full, records, False) for records in passes()))
        super().infer_schema(passes, is_all_seen, found)

    def names_for(self, keys: list[str]) -> dict[str, str]:
        return names_of(keys, map(str, wanted_columns(self._fields).values()))

    def decode(self, chunk: RecordChunk) -> DecodedRows:
        part = super().decode(chunk)
        if chunk.original is None or part.rejects.is_empty():
            return part
        from headrace.formats.xml.elements import shown_markup

        texts = [text and shown_markup(text) for text in part.rejects["text"]]
        return part._replace(rejects=part.rejects.with_columns(text=pl.Series(texts, dtype=STRING)))
