"""Encodes rows as delimited text that reads back unchanged: with the writing kernel, or else with Polars."""

from collections.abc import Mapping, Sequence
from typing import IO, cast

import polars as pl

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of
from headrace.data.spellings import spelled
from headrace.data.text import day_texts, texts
from headrace.data.types import BINARY, DATE, DOUBLE, STRING
from headrace.data.undecoded import RecordField, UndecodedBatch
from headrace.formats.core.writer import Chunk, WriteTarget
from headrace.formats.csv.kernels import LIBRARY

RECORD_SEPARATORS = ",;|\t"
"""The separators that records can have. None of them is part of a number or a time."""
# For fewer rows, setting up the kernel's call takes longer than it saves.
LEAST_COMPILED_ROWS = 64


def encode(batch: Batch, separator: str, line_end: str) -> Sequence[Chunk]:
    """A batch's lines. If it is an `UndecodedBatch`, its records must have this separator."""
    if not len(batch):
        return []
    if LIBRARY.loaded and len(batch) >= LEAST_COMPILED_ROWS and isinstance(batch, UndecodedBatch):
        from headrace.formats.csv.compiled_writing import encode_lines

        fields: list[str | RecordField] = [batch.record_fields.get(name, name) for name in batch.schema]
        return encode_lines(batch.pruned, fields, separator, line_end)
    return _encode_with_polars(_as_written(batch, separator), len(batch), separator, line_end)


def field_texts(values: pl.Series, spellings: pl.Series | None) -> pl.Series:
    """The text that each value is written as, before any quoting."""
    if spellings is not None:
        return spelled(values, spellings)
    if values.dtype == DATE:
        return day_texts(values)
    return values.cast(STRING) if values.dtype == DOUBLE else texts(values)


def as_records(fields: Mapping[str, pl.Series], spellings: Mapping[str, pl.Series], separator: str) -> pl.Series:
    """Each row as its line, without the line end."""
    cells = []
    for name, values in fields.items():
        text = field_texts(values, spellings.get(name))
        cells.append(pl.lit(_quoted(text, separator) if values.dtype in (STRING, BINARY) else text).fill_null(""))
    return pl.select(value=pl.concat_str(cells, separator=separator)).to_series()


def _as_written(batch: Batch, separator: str) -> list[pl.Series]:
    """The columns for Polars, with those that it would not write as Headrace does made text."""
    spellings, written = batch.spellings, []
    # Polars does not quote a number or a date that holds the separator.
    is_odd_separator = separator in "+-.:"
    for name, values in columns(batch.frame).items():
        dtype = values.dtype
        needs_text = name in spellings or dtype.is_nested() or dtype == BINARY or isinstance(dtype, pl.Datetime)
        if needs_text:
            values = field_texts(values, spellings.get(name))
        written.append(texts(values) if is_odd_separator else values)
    return written


def _encode_with_polars(fields: list[pl.Series], height: int, separator: str, line_end: str) -> Sequence[Chunk]:
    text = [values for values in fields if values.dtype == STRING]
    # In a single column, a sign that could be a separator would make the file look like one with a title.
    signs = separator if len(fields) > 1 else separator + RECORD_SEPARATORS
    # Polars does not quote leading or trailing spaces.
    by_hand = bool(text) and (len(fields) == 1 or _has_outer_spaces(pl.concat(text)))
    if by_hand:
        fields = [_quoted(values, signs) if values.dtype == STRING else values for values in fields]
    named = {str(at): day_texts(values) if values.dtype == DATE else values for at, values in enumerate(fields)}
    encoded = WriteTarget()
    frame_of(named, height).write_csv(
        cast("IO[bytes]", encoded),
        include_header=False,
        separator=separator,
        line_terminator=line_end,
        quote_style="never" if by_hand else "necessary",
    )
    return encoded.parts


def _has_outer_spaces(text: pl.Series) -> bool:
    # Comparing needs only the first bytes, which Polars keeps at hand.
    return ((text < "!").any() and text.str.starts_with(" ").any()) or text.str.ends_with(" ").any()


def _quoted(values: pl.Series, signs: str) -> pl.Series:
    value = pl.col("value")
    needs_quotes = value.str.contains(f'^$|^ | $|["\r\n]|{"|".join(map(pl.escape_regex, signs))}')
    in_quotes = pl.concat_str(pl.lit('"'), value.str.replace_all('"', '""', literal=True), pl.lit('"'))
    return values.to_frame("value").select(pl.when(needs_quotes).then(in_quotes).otherwise(value)).to_series()
