"""Writes rows as delimited text that reads back unchanged."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from typing import Self

import polars as pl
from pydantic import Field, field_validator

from headrace.data.batch import Batch
from headrace.data.types import STRING, Schema
from headrace.formats.core.document import Document, FormatError, plain_suffix
from headrace.formats.core.table import DetectionReport
from headrace.formats.core.writer import LINE_ENDS, Chunk, FormatOutput, LineEnd, Writer, WriteTarget, line_end_of
from headrace.formats.csv.encoding import RECORD_SEPARATORS, encode
from headrace.settings.types import Separator


class CsvWriter(Writer):
    """Writes CSV and other delimited text."""

    header: bool = Field(default=True, description="Start the file with the fields' names.")
    separator: Separator = Field(
        default=",",
        description="The character between values. For a file named `.tsv`, it is a tab unless set.",
        examples=[";", "tab"],
    )
    line_end: LineEnd = "lf"
    byte_order_mark: bool = Field(default=False, description="Start with a byte-order mark, so Excel reads UTF-8.")
    escape_formulas: bool | None = Field(
        default=None,
        description="Put `'` before text that a spreadsheet would take for a formula. That changes the value. Unless "
        "set, it is on if `byte_order_mark` is.",
    )

    @field_validator("separator")
    @classmethod
    def _is_not_the_quote(cls, separator: str) -> str:
        if separator == '"':
            raise ValueError("the quote cannot be the separator")
        return separator

    @property
    def _escapes_formulas(self) -> bool:
        return self.byte_order_mark if self.escape_formulas is None else self.escape_formulas

    def for_file(self, name: str) -> Self:
        has_tabs = plain_suffix(name) == ".tsv" and "separator" not in self.model_fields_set
        return self.model_copy(update={"separator": "\t"}) if has_tabs else self

    def can_append(self, name: str) -> bool:
        return True

    def is_concatenable(self, name: str, existing: Document | None) -> bool:
        return line_end_of(existing) in (None, LINE_ENDS[self.line_end])

    def copyable_separator(self) -> str | None:
        """The separator of records from which fields can be copied as they are, if they can."""
        return self.separator if self.separator in RECORD_SEPARATORS and not self._escapes_formulas else None

    def encoded(self, batch: Batch) -> Sequence[Chunk]:
        return self._ended_by(LINE_ENDS[self.line_end], batch)

    def _ended_by(self, line_end: str, batch: Batch) -> Sequence[Chunk]:
        if self._escapes_formulas:
            names = [name for name, dtype in batch.schema.items() if dtype == STRING]
            batch = batch.with_fields({name: formula_escaped(batch.column(name)) for name in names})
        return encode(batch, self.separator, line_end)

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        line_end = line_end_of(target.existing) or LINE_ENDS[self.line_end]
        headers = (
            formula_escaped(pl.Series(list(schema), dtype=STRING)).to_list() if self._escapes_formulas else list(schema)
        )
        is_blank = target.existing is not None and not self._has_columns(target.existing, headers)
        names = header(headers, self.separator, line_end) if self.header else b""
        target.start(BOM_UTF8 + names if self.byte_order_mark else names, line_end.encode())
        if is_blank:
            target.write(names)
        if line_end == LINE_ENDS[self.line_end]:
            return FormatOutput(target)
        # The file that is appended to has other line ends than the rows were encoded with.
        return FormatOutput(target, to_bytes=lambda batch, _: self._ended_by(line_end, batch))

    def _has_columns(self, file: Document, names: list[str]) -> bool:
        """Whether the file has any columns yet. Raises FormatError if they are not `names`."""
        from headrace.formats.csv.layout import LayoutOptions, find_layout
        from headrace.formats.csv.sniffing import DialectOptions
        from headrace.formats.sections.header import HeaderHints

        hints = HeaderHints(rows=1, is_placed=True) if self.header else None
        headers = find_layout(
            file, LayoutOptions(DialectOptions(self.separator.encode(), b'"', b""), 0, hints), DetectionReport()
        ).headers
        if headers and list(headers) != (names if self.header else [""] * len(names)):
            has = ", ".join(headers) if self.header else len(headers)
            raise FormatError(
                f"its columns are {has}, and the fields are {', '.join(names)}\nMake them match with a `select` step."
            )
        return bool(headers)


def formula_escaped(text: pl.Series) -> pl.Series:
    """Prevents CSV injection: puts `'` before formula-like text, and before a leading `'` so that it can be undone."""
    is_risky = text.str.contains(r"^(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n'])")
    return ("'" + text).zip_with(is_risky & ~text.str.contains(r"^-[0-9]+(?:\.[0-9]+)?$"), text)


def header(names: Iterable[str], separator: str, line_end: str) -> bytes:
    # Any sign that a reader might take for the separator is quoted.
    odd = re.compile(f"[{re.escape(separator)},;|\t\"\r\n\ufeff]|^ | $|^[']|(?i:^sep=)")
    cells = ('"' + name.replace('"', '""') + '"' if odd.search(name) else name for name in names)
    return (separator.join(cells) + line_end).encode()
