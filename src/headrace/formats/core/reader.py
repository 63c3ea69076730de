"""The base classes of format readers: their settings, and how they open a document as a table."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from headrace.data.parsing import check_pattern
from headrace.data.types import Schema, kind
from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.compression import as_utf8, is_utf8
from headrace.formats.core.document import Document
from headrace.formats.core.table import SAMPLE_BYTES, Table
from headrace.settings.types import Charset, FieldType, Settings


class DeclaredField(Settings):
    """One entry of a reader's `fields` setting: a type, and where and how to read the value."""

    shorthand = "type"

    type: FieldType
    column: str | int | None = None
    format: str | None = None
    start: int | None = Field(default=None, ge=1, le=10**7)
    width: int | None = Field(default=None, ge=1, le=10**7)

    @model_validator(mode="after")
    def _has_a_usable_format(self) -> Self:
        if self.format is not None:
            if not self.type.is_temporal():
                raise ValueError("only a date or a datetime takes a `format`")
            check_pattern(self.format, self.type)
        return self


Fields = Mapping[str, DeclaredField]
SkipRows = Annotated[
    int | None,
    Field(ge=0, le=100_000, description="Lines to skip before the header. Unless set, titles are skipped."),
]


class TableOpener(Settings):
    """Settings that can open a document as a table. This is all that a file-reading step needs from a format."""

    has_text_records: ClassVar[bool] = False
    """True if a rejected record's text can be read again alone, by `table_of_records`."""

    @abstractmethod
    def table(self, document: Document, scratch: Path | None) -> Table:
        """Opens a document, or raises FormatError. With no scratch folder, it must write nothing to disk."""

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        """A quick way to open further documents that are like the one of this table, if there is one."""
        return None

    def table_of_records(self, model: Table, text: str, line: int) -> Table:
        """A table that reads a text as `model` reads its records. A field that has no value there gets a type here."""
        raise NotImplementedError

    def decoded(self, document: Document, scratch: Path | None) -> Document:
        return document

    def is_cheap_to_open(self, document: Document) -> bool:
        """Whether the document can be opened by reading little of it, and with nothing written to disk."""
        return document.size <= SAMPLE_BYTES

    @abstractmethod
    def declared_schema(self) -> Schema | None:
        """The schema that the settings give. None if it depends on the document, as a list's or dict's type does."""

    def padded_schema(self) -> Schema:
        """Fields to include even if no table has them. Datetimes are nil here: only a table knows their zone."""
        return {}

    def certain_schema(self) -> Schema | None:
        """The declared schema, or None if it has a datetime, as only the document shows whether that has a zone."""
        schema = self.declared_schema()
        return None if schema is None or any(kind(dtype) == "datetime" for dtype in schema.values()) else schema


class Reader(TableOpener):
    """The base of every format's reader. The format's `read_` step and `parse` both take its settings."""

    is_flat: ClassVar[bool] = False
    """Whether the format has no lists or dicts."""
    has_widths: ClassVar[bool] = False

    fields: dict[str, DeclaredField] | None = Field(
        default=None,
        min_length=1,
        description="The fields to read: name to type, or to `{type, column, format}`. `column` is a name in the file "
        "or an index from 0, and `format` a strftime pattern. Without this, all are read and their types inferred.",
        examples=['{year: long, day: {type: date, column: Released, format: "%d.%m.%Y"}}'],
    )

    @model_validator(mode="after")
    def _fields_suit_the_format(self) -> Self:
        for name, field in (self.fields or {}).items():
            if self.is_flat and field.type.is_nested():
                raise ValueError(f"field {name}: this format cannot hold a {kind(field.type)}\nRead it as a string.")
            if self.has_widths and field.width is None:
                raise ValueError(f"field {name} needs a `width`, as in {{type: long, width: 8}}")
            if not self.has_widths and (field.width or field.start):
                raise ValueError(f"field {name}: only fixed-width text has a `start` and a `width`")
        return self

    def infers_from_all(self) -> bool:
        return True

    def declared_schema(self) -> Schema | None:
        types = {name: field.type for name, field in (self.fields or {}).items()}
        return types if types and not any(dtype.is_nested() for dtype in types.values()) else None


class TextReader(Reader):
    """The base of readers of text formats, which have a charset and infer their types."""

    infer: Literal["sample", "all"] = Field(
        default="sample", description="Infer types from the first megabyte, or from every value, in a pass of its own."
    )
    charset: Charset = Field(default="utf-8", description="How the text is encoded.", examples=["cp1252", "utf-16"])

    def decoded(self, document: Document, scratch: Path | None) -> Document:
        return as_utf8(document, self.charset, scratch)

    def infers_from_all(self) -> bool:
        return self.infer == "all"

    def is_cheap_to_open(self, document: Document) -> bool:
        return is_utf8(self.charset) and (self.infer == "sample" or document.size <= SAMPLE_BYTES)
