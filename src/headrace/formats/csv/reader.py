"""Opens a delimited file: finds its layout, then its fields."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from headrace.data.errors import quoted
from headrace.data.types import NIL
from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.document import Document
from headrace.formats.core.grid import GridReader
from headrace.formats.core.reader import TextReader
from headrace.formats.core.table import SAMPLE_BYTES, DetectionReport, Table
from headrace.formats.core.text_fields import Conversion
from headrace.formats.csv.blocks import read_records
from headrace.formats.csv.body import find_extras
from headrace.formats.csv.decoding import SPARE, by_field
from headrace.formats.csv.dialect import Dialect, RecordSpec
from headrace.formats.csv.extras import without_extras
from headrace.formats.csv.layout import Layout, LayoutOptions, find_layout
from headrace.formats.csv.line_buffer import without_trailing_blanks
from headrace.formats.csv.records import BlockRecords
from headrace.formats.csv.sniffing import DialectOptions
from headrace.formats.csv.table import CsvTable
from headrace.formats.inference.schema import SchemaInference
from headrace.settings.types import Quote, Separator


class CsvReader(GridReader, TextReader):
    """Reads CSV and other delimited text, detecting its dialect, header and types."""

    has_text_records = True

    separator: Separator | None = Field(
        default=None, description="Found from the file among `,`, `;`, tab and `|`, unless set."
    )
    quote: Quote | None = Field(
        default=None,
        description="The character around values that hold separators or line ends, or `none`. Found from the file "
        "among `\"` and `'`, unless set.",
    )
    escape: Literal["backslash", "none"] | None = Field(
        default=None,
        description="Whether a backslash makes text of a quote or a separator. Found from the file, unless set.",
    )
    short_rows: Literal["error", "pad"] = Field(
        default="error",
        description="What becomes of a record with fewer values than there are columns: `pad` makes the last ones nil.",
    )

    @model_validator(mode="after")
    def _signs_differ(self) -> Self:
        quote = '"' if self.quote is None else self.quote
        if quote and quote in (self.separator or ",;|\t") + " ":
            raise ValueError(f"{quoted(quote)} cannot be the quote, as it could separate or pad values")
        if self.escape == "backslash" and "\\" in (self.separator, quote):
            raise ValueError("a backslash cannot be both the escape and another sign")
        return self

    def table(self, document: Document, scratch: Path | None) -> CsvTable:
        found = DetectionReport()
        layout = find_layout(document, self._options(), found)
        file, trailing_blanks = document, 0
        if len(layout.headers) == 1 and not self.keep_blank:
            # With one column a blank line is a nil, except after the last value.
            file, trailing_blanks = without_trailing_blanks(file, layout.start, layout.dialect.eol)
        columns = self.columns(layout.headers)
        file, shape, sample = self._sampled(file, layout, self._shape(layout, columns), found)
        conversions, is_last_empty = self._infer_types(file, sample, shape, columns, found)
        last = shape.width - 1
        has_spare = is_last_empty and (self.fields is None or last not in columns.values())
        if has_spare:
            if self.fields is None:
                del conversions[columns.popitem()[0]]
            columns[SPARE], conversions[SPARE] = last, Conversion(NIL)
        shape = shape._replace(has_spare=has_spare)
        count = sum(map(len, sample.parts)) + sample.rejects.height + sample.blank_count
        record_bytes = (sample.end - layout.start) / max(1, count)
        layout = layout._replace(tiers=())
        return CsvTable(file, layout, shape, columns, conversions, record_bytes, trailing_blanks, found)

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        from headrace.formats.csv.alike import AlikeCsvOpener

        assert isinstance(model, CsvTable), "this reader has opened it"
        return AlikeCsvOpener.of(self, model, self._options().signs, is_compared)

    def table_of_records(self, model: Table, text: str, line: int) -> CsvTable:
        assert isinstance(model, CsvTable), "this reader has opened it"
        table = model.with_records(text, line)
        if not (untyped := [name for name, dtype in table.schema.items() if dtype == NIL]):
            return table
        sample = read_records(table.file, 0, table.file.size, table.shape)
        columns = {name: at for name, at in table.columns.items() if name != SPARE}
        inferred, _ = self._infer_types(table.file, sample, table.shape, columns, DetectionReport())
        return replace(table, conversions={**table.conversions, **{name: inferred[name] for name in untyped}})

    def inference(self, dialect: Dialect) -> SchemaInference:
        return SchemaInference(self.fields or {}, self, dot_may_group=dialect.separator == b";")

    def _shape(self, layout: Layout, columns: Mapping[str, int]) -> RecordSpec:
        """Describes the records. A last column with no header counts as spare until its values have been seen."""
        width = len(layout.headers)
        has_spare = width > 1 and not layout.headers[-1] and self.header
        wanted = tuple(sorted({*columns.values(), *([width - 1] if has_spare else [])}))
        keep_blank = self.keep_blank or width == 1
        return RecordSpec(layout.dialect, width, wanted, keep_blank, has_spare, pads=self.short_rows == "pad")

    def _sampled(
        self, file: Document, layout: Layout, shape: RecordSpec, found: DetectionReport
    ) -> tuple[Document, RecordSpec, BlockRecords]:
        """Reads the sample and finds the extra rows. The returned file ends before any table that is skipped."""
        stop = file.line_start(layout.start + SAMPLE_BYTES, layout.dialect.eol)
        sample = read_records(file, layout.start, stop, shape)
        if shape.width < 2 or not self.header:
            return file, shape, sample
        filled = read_records(file, layout.start, stop, shape._replace(keep_blank=False)) if self.keep_blank else sample
        shape = shape._replace(extras=find_extras(self, layout, shape, filled, found))
        if (end := shape.extras.other_table) is not None and self.other_tables == "skip":
            found.add(f"skipped another table, whose header is on line {shape.extras.other_header}")
            file = file._replace(size=end)
            return file, shape, read_records(file, layout.start, end, shape)
        return file, shape, without_extras(sample, shape)

    def _infer_types(
        self,
        file: Document,
        sample: BlockRecords,
        shape: RecordSpec,
        columns: Mapping[str, int],
        found: DetectionReport,
    ) -> tuple[dict[str, Conversion], bool]:
        """Infers each field's conversion, and whether there is a spare column in which no value was seen."""
        inference = self.inference(shape.dialect)
        inference.observe(by_field(sample.values, columns))
        is_spare_empty, end = sample.is_spare_empty(shape), sample.end
        if end < file.size and (self.infer == "all" or inference.is_ambiguous):
            from headrace.formats.csv.type_inference import infer_from_blocks

            for seen in infer_from_blocks(file, end, shape, columns, inference):
                is_spare_empty, end = is_spare_empty and seen.is_spare_empty, seen.end
                if not (self.infer == "all" or inference.is_ambiguous):
                    break
        return inference.conversions(end >= file.size, found), is_spare_empty

    def _options(self) -> LayoutOptions:
        escape = {"backslash": b"\\", "none": b"", None: None}[self.escape]
        if "\\" in (self.separator, self.quote):
            escape = b""
        quote = '"' if self.quote is None and self.separator == "'" else self.quote
        separator, quoting = (None if sign is None else sign.encode() for sign in (self.separator, quote))
        signs = DialectOptions(separator, quoting, escape)
        return LayoutOptions(
            signs, self.skip_rows, self.hints(is_placed=self.skip_rows is not None) if self.header else None
        )
