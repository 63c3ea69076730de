"""Writes rows as XML."""

from itertools import chain
from typing import IO, cast

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of
from headrace.data.text import as_text
from headrace.data.types import STRING, Schema, inner_type, member_types
from headrace.formats.core.names import xml_name
from headrace.formats.core.table import failures_where, first_failures
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget

_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_IN_ATTRIBUTES = _ESCAPES | {'"': "&quot;", "\n": "&#10;", "\t": "&#9;"}
_XSI = "http://www.w3.org/2001/XMLSchema-instance"
_FORBIDDEN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"


class XmlWriter(Writer):
    """Writes XML, with an element for each row and a child element for each field."""

    record: str = Field(default="row", min_length=1, description="The name of the element that is a row.")
    root: str = Field(default="rows", min_length=1, description="The name of the element around them all.")

    def schema_error(self, schema: Schema) -> str | None:
        if self.record == self.root:
            return "`record` and `root` are the same name, so the file could not be read back"
        return super().schema_error(schema)

    def unwritable_rows(self, batch: Batch) -> pl.DataFrame | None:
        frame = batch.frame
        message = "it holds a control character, which XML cannot"
        failures = []
        for name, values in columns(frame).items():
            if values.dtype == STRING or values.dtype.is_nested():
                text = values if values.dtype == STRING else _markup(name, values)
                failures.append(failures_where(text.str.contains(_FORBIDDEN), name, message))
        return first_failures(failures)

    def encoded(self, batch: Batch) -> list[bytes]:
        record, encoded = xml_name(self.record), WriteTarget()
        fields = {str(at): values for at, values in enumerate(columns(batch.frame).values())}
        parts = (_parts(xml_name(name), pl.col(at), fields[at]) for name, at in zip(batch.schema, fields, strict=True))
        row = pl.concat_str(pl.lit(f"  <{record}>"), *chain.from_iterable(parts), pl.lit(f"</{record}>"))
        if fields:
            # The streaming engine works on a few rows at a time, so that their markup is held only once.
            rows = frame_of(fields, len(batch)).lazy().select(row)
            rows.sink_csv(cast("IO[bytes]", encoded), include_header=False, quote_style="never")
        return encoded.parts

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        root = xml_name(self.root)
        target.start(f'<?xml version="1.0" encoding="UTF-8"?>\n<{root} xmlns:xsi="{_XSI}">\n'.encode())
        return FormatOutput(target, f"</{root}>\n".encode())


def _markup(name: str, values: pl.Series) -> pl.Series:
    elements = _elements(xml_name(name), pl.col("value"), values.dtype)
    return values.to_frame("value").with_columns(value=elements).to_series()


def _parts(tag: str, value: pl.Expr, values: pl.Series) -> list[pl.Expr]:
    """The parts of a field's markup. Most fields have no nil, and nothing to escape."""
    dtype = values.dtype
    if dtype.is_nested() or values.has_nulls() or (dtype == STRING and values.str.contains("[&<>\r\n]").any()):
        return [_elements(tag, value, dtype)]
    return [pl.lit(f"<{tag}>"), as_text(value, dtype), pl.lit(f"</{tag}>")]


def _elements(tag: str, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A value's markup, which is never nil. A list repeats its element."""
    if isinstance(dtype, pl.List):
        return value.list.eval(_element(tag, pl.element(), inner_type(dtype))).list.join("").fill_null("")
    return _element(tag, value, dtype)


def _element(tag: str, value: pl.Expr, dtype: pl.DataType, attributes: pl.Expr | None = None) -> pl.Expr:
    opening = pl.lit(f"<{tag}") if attributes is None else f"<{tag}" + attributes
    space = pl.lit("")
    if isinstance(dtype, pl.List):
        content = _elements("item", value, dtype)
    elif isinstance(dtype, pl.Map):
        key, member = (pl.element().struct.field(part) for part in ("key", "value"))
        entry = _element("entry", member, inner_type(dtype), ' key="' + key.str.replace_many(_IN_ATTRIBUTES) + '"')
        content = value.map.entries().list.eval(entry).list.join("")
    elif isinstance(dtype, pl.Struct):
        types = member_types(dtype)
        by_index = value.struct.rename_fields([str(index) for index in range(len(types))])
        members = (_elements(xml_name(key), by_index.struct.field(str(at)), types[key]) for at, key in enumerate(types))
        content = pl.concat_str(pl.lit(""), *members)
    elif dtype == STRING:
        content = value.str.replace_many(_ESCAPES)
        # A reader takes a line end at either end of the text for indentation, unless it is told otherwise.
        has_outer_line_end = value.str.contains(r"^[ \t]*\n|\n[ \t]*$")
        space = pl.when(has_outer_line_end).then(pl.lit(' xml:space="preserve"')).otherwise(space)
    else:
        content = as_text(value, dtype)
    filled = pl.concat_str(opening, space, pl.lit(">"), content, pl.lit(f"</{tag}>"))
    return pl.when(value.is_null()).then(opening + ' xsi:nil="true"/>').otherwise(filled)
