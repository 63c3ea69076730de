"""Decodes records: the lines that a scan gives in place of the fields that no step uses."""

from collections.abc import Collection

import polars as pl

from headrace.data.frames import frame_of
from headrace.data.spellings import has_spellings, pack_spellings
from headrace.data.types import BINARY, DATE, DOUBLE, STRING, Schema, keep_where
from headrace.formats.core.text_fields import Conversion, convert


def decode_records(records: pl.Series, schema: Schema, fields: Collection[str], separator: str) -> pl.DataFrame:
    """Some fields of records that have this schema, packed with their spellings. A nil record gives a row of nil.

    Records are checked and written as Polars writes CSV, so its parser is exact for them.
    """
    indexes = {name: index for index, name in enumerate(schema) if name in fields}
    # A first column keeps Polars from taking a line for blank, or the first bytes for a byte-order mark.
    lines = (f"0{separator}" + records.fill_null(separator * (len(schema) - 1)) + "\n").str.join("")
    found = pl.read_csv(
        lines.cast(BINARY).item(),
        has_header=False,
        separator=separator,
        schema=dict.fromkeys(map(str, range(-1, len(schema))), STRING),
        columns=[index + 1 for index in indexes.values()],
    )
    texts = {name: found.get_column(str(index)).alias("value") for name, index in indexes.items()}
    values, failures = convert(texts, {name: Conversion(schema[name]) for name in texts}, len(records))
    if failures is not None:
        values |= {name: values[name].fill_null(_far_times(texts[name], schema[name])) for name in texts}
    spellings = {
        name: keep_where(text, values[name].is_finite()) if schema[name] == DOUBLE else text
        for name, text in texts.items()
        if has_spellings(schema[name])
    }
    return pack_spellings(frame_of(values, len(records)), spellings)


def _far_times(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Parses the times whose year has not four digits, which a field's `format` can give."""
    if dtype == DATE:
        return text.str.to_date("%Y-%m-%d", strict=False)
    if isinstance(dtype, pl.Datetime):
        return text.str.strip_suffix("Z").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False).cast(dtype)
    return pl.repeat(None, len(text), dtype=dtype, eager=True)
