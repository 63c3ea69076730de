"""Turns the records of a block into the typed fields, the spellings and the records that a scan asks for."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.frames import columns, frame_of
from headrace.data.spellings import has_spellings, pack_spellings, spelling_column
from headrace.data.undecoded import RecordField
from headrace.formats.core.table import RECORD_COLUMN, DecodedRows, TextScan
from headrace.formats.core.text_fields import Conversion, convert, plain_spellings
from headrace.formats.csv.dialect import Decoding, RecordSpec
from headrace.formats.csv.encoding import as_records, field_texts
from headrace.formats.csv.extras import columns_to_find_headers
from headrace.formats.csv.records import BlockRecords, spare_values

SPARE = ""
"""The key of the spare column: a last one with no header, left by trailing separators, which must stay empty."""


def by_field(part: pl.DataFrame, indexes: Mapping[str, int]) -> dict[str, pl.Series]:
    """The values in a part of a block, for the fields whose columns it has."""
    found = columns(part)
    fields = {name: found[str(index)] for name, index in indexes.items() if str(index) in found}
    return fields | {SPARE: spare_values(fields[SPARE])} if SPARE in fields else fields


class BlockDecoder:
    """Decodes the blocks of one file. Every field is checked, whether or not the scan asks for it."""

    def __init__(
        self, shape: RecordSpec, indexes: Mapping[str, int], conversions: Mapping[str, Conversion], scan: TextScan
    ) -> None:
        self._shape, self._indexes, self._conversions, self._scan = shape, indexes, conversions, scan
        self._names = [name for name in conversions if name != SPARE]
        asked = set(self._names if scan.fields is None else scan.fields)
        self._given = [name for name in self._names if name in asked]
        self._spelled = [name for name in self._given if scan.keeps_spelling and has_spellings(conversions[name].dtype)]
        # The kernel checks a column against one type, so it gives only text if two fields are read from one column.
        self.decoding = Decoding({}, set())
        if len(set(indexes.values())) == len(indexes):
            checked = {indexes[name]: conversion for name, conversion in conversions.items()}
            as_text = columns_to_find_headers(shape, checked)
            unused = checked.keys() - {indexes[name] for name in self._given} - as_text
            record = tuple(indexes[name] for name in self._names) if scan.separator else ()
            spelled = frozenset(indexes[name] for name in self._spelled)
            self.decoding = Decoding(checked, as_text, unused, spelled, record, (scan.separator or "").encode())

    def decode(self, records: BlockRecords) -> DecodedRows:
        first, *others = (self._decoded(part, records) for part in records.parts)
        if others:
            parts = (first, *others)
            rows, lines = pl.concat([each.rows for each in parts]), pl.concat([each.lines for each in parts])
            if not lines.is_sorted():
                order = lines.arg_sort()
                rows, lines = rows.rechunk()[order] if rows.width else rows, lines[order]
            rows = rows if rows.width else frame_of({}, len(lines))
            first = DecodedRows.of(rows, lines).with_rejects(pl.concat([each.rejects for each in parts]))
        return first.with_rejects(records.rejects)

    def _decoded(self, part: pl.DataFrame, records: BlockRecords) -> DecodedRows:
        found, lines = by_field(part, self._indexes), part["line"]
        conversions = {name: conversion for name, conversion in self._conversions.items() if name in found}
        values, failures = convert(found, conversions, part.height)
        converted = [name for name in self._names if name in found and found[name].dtype != values[name].dtype]
        spellings = {
            name: plain_spellings(found[name], values[name], conversions[name])
            for name in converted
            if has_spellings(values[name].dtype) and (self._scan.separator or name in self._spelled)
        }
        rows = {name: values[name] for name in self._given}
        if self._scan.separator and RECORD_COLUMN in part.columns:
            written = {name: field_texts(values[name], spellings.get(name)) for name in converted}
            changed = {name: text for name, text in written.items() if not text.equals(found[name])}
            rows[RECORD_COLUMN] = self._replaced(part[RECORD_COLUMN], changed, self._scan.separator)
        elif self._scan.separator:
            rows[RECORD_COLUMN] = as_records(
                {name: values[name] for name in self._names}, spellings, self._scan.separator
            )
        kept = {
            name: spellings[name] if name in spellings else part[spelling_column(str(self._indexes[name]))]
            for name in self._spelled
        }
        if failures is not None:
            failures = failures.with_columns(pl.col("field").replace(SPARE, None))
        decoded = DecodedRows.of(pack_spellings(frame_of(rows, part.height), kept), lines)
        return decoded.rejecting(failures, lambda failed: records.texts(lines.gather(failed), self._shape))

    def _replaced(self, records: pl.Series, texts: Mapping[str, pl.Series], separator: str) -> pl.Series:
        """The kernel's records, with other text for the fields that it could not normalise."""
        if not texts or records.is_empty():
            return records
        from headrace.formats.csv.compiled_writing import encode_as_records

        field = partial(RecordField, RECORD_COLUMN, width=len(self._names))
        batch = Batch(frame_of({RECORD_COLUMN: records, **texts}, len(records)), pl.DataFrame(), Origin(""))
        return encode_as_records(
            batch, [name if name in texts else field(at) for at, name in enumerate(self._names)], separator
        )
