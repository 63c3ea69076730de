"""Opens a delimited file that has the header of an earlier one, by checking its records against that file's types."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from headrace.data.types import DOUBLE, LONG, NIL, STRING
from headrace.formats.core.alike import AlikeOpener, IsCompared, SmallDocument
from headrace.formats.core.concatenation import ByteRange, ConcatenatedDocument
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import text_start
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, TextScan
from headrace.formats.core.text_fields import NIL_WORDS, Conversion
from headrace.formats.csv.blocks import read_records
from headrace.formats.csv.body import find_extras, may_have_extras
from headrace.formats.csv.decoding import BlockDecoder
from headrace.formats.csv.dialect import ExtraRows
from headrace.formats.csv.exact import parser_for
from headrace.formats.csv.layout import report_dialect
from headrace.formats.csv.line_buffer import LineBuffer, without_trailing_blanks
from headrace.formats.csv.records import BlockRecords
from headrace.formats.csv.sniffing import DialectOptions, has_only_one_reading, may_be_unquoted
from headrace.formats.csv.table import CsvTable
from headrace.formats.inference.evident_types import evident_type
from headrace.formats.sections.lines import CellKind, Line, kind_of
from headrace.sdk.comparisons import ComparisonKind

if TYPE_CHECKING:
    from headrace.formats.csv.reader import CsvReader

_RECORDS_FOR_EVIDENCE = 50
# Inference warns of a field that is text only because of an odd value, which may be the first.
_TEXTS_FOR_EVIDENCE = 3
_HAZARDS = {STRING: ComparisonKind.ORDER, DOUBLE: ComparisonKind.KEY}


@dataclass
class _SmallCsvFile(SmallDocument):
    records: ByteRange
    trailing_blanks: int


class AlikeCsvOpener(AlikeOpener[_SmallCsvFile]):
    """Opens files whose first bytes, up to the end of the header, are those of the model.

    A field has the model's type if one of its first values shows that type and all the others fit it, which the
    reading kernel checks in one pass. Any other field is inferred as usual, and must come out as in the model.
    """

    def __init__(self, reader: "CsvReader", model: CsvTable, signs: DialectOptions, is_compared: IsCompared) -> None:
        self._reader, self._signs = reader, signs
        self._head = model.file.read(0, model.layout.start)
        tiers = [Line(model.layout.line - 1, model.layout.headers)] if reader.header else []
        self._layout = model.layout._replace(tiers=tiers)
        self._shape = model.shape._replace(extras=ExtraRows())
        extras = ExtraRows(header=model.shape.extras.header, are_skipped=model.shape.extras.are_skipped)
        self._model = replace(model, shape=model.shape._replace(extras=extras), trailing_blanks=0)
        self._provable = {
            name: conversion
            for name, conversion in model.conversions.items()
            if conversion.pattern is None and not conversion.number_format.thousands and conversion.dtype != NIL
            if reader.fields or conversion.dtype not in _HAZARDS or not is_compared(name, _HAZARDS[conversion.dtype])
        }
        """The fields that need no inference once one of their values has shown their type."""
        self._text_fields = {name for name, conversion in self._provable.items() if conversion.dtype == STRING}
        self._parser = parser_for(model.shape.dialect)
        self._decoder = cache(self._new_decoder)

    @classmethod
    def of(
        cls, reader: "CsvReader", model: CsvTable, signs: DialectOptions, is_compared: IsCompared
    ) -> "AlikeCsvOpener | None":
        """None unless the model has a plain layout, which its first line alone decides."""
        layout, shape, file = model.layout, model.shape, model.file
        if shape.width < 2 or shape.has_spare or shape.keep_blank or shape.pads or layout.start > SAMPLE_BYTES:
            return None
        if layout.line != layout.first_line + (reader.skip_rows or 0) + reader.header:
            return None
        if reader.header and any(kind_of(name) is not CellKind.TEXT for name in layout.headers):
            # Another header of years or dates would pass for a record.
            return None
        opener = cls(reader, model, signs, is_compared)
        return opener if opener._has_plain_start(file) else None

    def open(self, document: Document) -> CsvTable | _SmallCsvFile | None:
        start, eol = len(self._head), self._shape.dialect.eol
        is_small = document.size <= start + SAMPLE_BYTES
        if not is_small and self._reader.infer == "all":
            return None
        file = Document.of(document.read(0, document.size)) if is_small else document
        # With no header, the first line is the file's own, and may show another dialect.
        if file.read(0, start) != self._head or not (self._reader.header or self._has_plain_start(file)):
            return None
        file, blanks = without_trailing_blanks(file, start, eol) if is_small else (file, 0)
        found = DetectionReport()
        try:
            sample, has_own_schema = self._sample(file, found)
        except FormatError:
            return None
        if sample is None or (self._reader.header and self._has_extras(sample)):
            return None
        if not is_small:
            if not has_own_schema:
                return None
            record_bytes = (sample.end - start) / sum(map(len, sample.parts))
            return replace(self._model, file=document, record_bytes=record_bytes, found=found)
        records = ByteRange(document, start, file.size, b"" if file.read(file.size - 1, file.size) == eol else eol)
        lines = range(self._layout.line, self._layout.line + sample.line_count)
        return _SmallCsvFile(lines, found, has_own_schema, records, blanks)

    def joined(self, documents: Sequence[_SmallCsvFile]) -> CsvTable:
        file = ConcatenatedDocument.of_ranges([each.records for each in documents])
        return replace(
            self._model,
            file=file,
            layout=self._model.layout._replace(start=0),
            record_bytes=file.size / sum(len(each.lines) for each in documents),
            found=DetectionReport(),
            trailing_blanks=sum(each.trailing_blanks for each in documents),
        )

    def _has_plain_start(self, file: Document) -> bool:
        """Whether the first line shows just this dialect, and has no byte-order mark or `sep=` of its own."""
        start, dialect = len(self._head), self._shape.dialect
        try:
            first = self._head if self._reader.header else file.read(0, file.line_start(start + 1, dialect.eol))
            has_own_preamble = text_start(file) > start or (not start and b"sep=" in first.lower())
        except FormatError:
            return False
        if has_own_preamble or not first.endswith(dialect.eol):
            return False
        return has_only_one_reading(first, dialect, self._signs)

    def _sample(self, file: Document, found: DetectionReport) -> tuple[BlockRecords | None, bool]:
        """The first records, if all are valid and have the model's types; and whether each field has its type alone."""
        start, dialect = len(self._head), self._shape.dialect
        stop = file.line_start(start + SAMPLE_BYTES, dialect.eol)
        window = LineBuffer(file, start, stop, dialect.eol)
        if not window.data or (self._signs.quote is None and may_be_unquoted(window, dialect)):
            return None, False
        proven = self._proven(window)
        decoder = self._decoder(inferred := tuple(name for name in self._model.conversions if name not in proven))
        sample = read_records(file, start, stop, self._shape, decoder.decoding)
        if sample.blank_count or (decoded := decoder.decode(sample)).rejects.height:
            return None, False
        report_dialect(dialect, self._signs, found)
        inference = self._reader.inference(dialect)
        inference.observe({name: decoded.rows.get_column(name).alias("value") for name in inferred})
        if (is_partial := sample.end < file.size) and inference.is_ambiguous:
            return None, False
        formats = {each.number_format for each in proven.values() if each.dtype.is_numeric() and each.dtype != LONG}
        own = inference.conversions(not is_partial, found, formats)
        others = [each for name, each in own.items() if not _reads_alike(each, self._model.conversions[name])]
        return (sample if all(each.dtype == NIL for each in others) else None), not others

    def _proven(self, window: LineBuffer) -> Mapping[str, Conversion]:
        """The fields whose type one of the first records shows."""
        proven, left, at, counts = {}, dict(self._provable), 0, Counter[str]()
        for _ in range(_RECORDS_FOR_EVIDENCE):
            if not left or at >= window.length:
                break
            values, at, _ = self._parser.record(window, at)
            if values is None or len(values) != self._shape.width:
                break
            for name, conversion in list(left.items()):
                if (text := (values[self._model.columns[name]] or b"").decode(errors="replace")) in NIL_WORDS:
                    continue
                if self._shows(text, conversion):
                    proven[name] = conversion
                    counts[name] += 1
                    is_decided = name not in self._text_fields or counts[name] == _TEXTS_FOR_EVIDENCE
                else:
                    proven.pop(name, None)
                    # A whole number shows nothing about a field of fractions.
                    is_decided = not conversion.dtype.is_numeric()
                if is_decided:
                    del left[name]
        return proven

    def _shows(self, value: str, conversion: Conversion) -> bool:
        dtype = conversion.dtype
        if dtype == STRING and self._reader.fields:
            return True
        shown = evident_type(value, conversion.number_format.decimal)
        return shown is not None and shown == (DOUBLE if dtype.is_decimal() else dtype)

    def _new_decoder(self, as_text: Collection[str]) -> BlockDecoder:
        """A decoder that gives the text of these fields, and only checks the others."""
        conversions = {**self._model.conversions, **dict.fromkeys(as_text, Conversion(STRING))}
        return BlockDecoder(self._shape, self._model.columns, conversions, TextScan(as_text))

    def _has_extras(self, sample: BlockRecords) -> bool:
        if not may_have_extras(self._reader, self._layout, sample):
            return False
        extras = find_extras(self._reader, self._layout, self._shape, sample, DetectionReport())
        return bool(extras.roles or extras.total_labels or extras.other_table is not None)


def _reads_alike(own: Conversion, model: Conversion) -> bool:
    return own == model or own.dtype == model.dtype == STRING
