"""Rows as delimited text that reads back the same."""

import re
from collections.abc import Iterable
from io import BytesIO

import polars as pl

from headrace.data.frames import columns, frame_of
from headrace.data.text import texts
from headrace.data.types import BINARY, STRING


def header(names: Iterable[str], separator: str, line_end: str) -> bytes:
    # Any sign that a reader might take for the separator is quoted.
    odd = re.compile(f'[{re.escape(separator)},;|\t"\r\n\ufeff]|^ | $|^sep=')
    cells = ('"' + name.replace('"', '""') + '"' if odd.search(name) else name for name in names)
    return (separator.join(cells) + line_end).encode()


def encode(frame: pl.DataFrame, separator: str, line_end: str) -> memoryview:
    if frame.is_empty():
        return memoryview(b"")
    # Polars quotes neither outer spaces, nor a number or a date that holds the separator.
    is_odd_separator = separator in "+-.:"
    fields = {
        str(index): texts(values) if is_odd_separator or _is_spelled_here(values.dtype) else values
        for index, values in enumerate(columns(frame).values())
    }
    text = [values for values in fields.values() if values.dtype == STRING]
    # In a single column, a sign that could be a separator would make the file look like one with a title.
    signs = separator if len(fields) > 1 else f"{separator},;|\t"
    by_hand = bool(text) and (len(fields) == 1 or _has_outer_spaces(pl.concat(text)))
    if by_hand:
        fields = {name: _quoted(values, signs) if values.dtype == STRING else values for name, values in fields.items()}
    encoded = BytesIO()
    frame_of(fields, frame.height).write_csv(
        encoded,
        include_header=False,
        separator=separator,
        line_terminator=line_end,
        quote_style="never" if by_hand else "necessary",
    )
    return encoded.getbuffer()


def _is_spelled_here(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype == BINARY or isinstance(dtype, pl.Datetime)


def _has_outer_spaces(text: pl.Series) -> bool:
    least = text.min()
    return (isinstance(least, str) and least < "!" and text.str.starts_with(" ").any()) or text.str.ends_with(" ").any()


def _quoted(values: pl.Series, signs: str) -> pl.Series:
    value = pl.col("value")
    needs_quotes = value.str.contains(f'^$|^ | $|["\r\n]|{"|".join(map(pl.escape_regex, signs))}')
    in_quotes = pl.concat_str(pl.lit('"'), value.str.replace_all('"', '""', literal=True), pl.lit('"'))
    return values.to_frame("value").select(pl.when(needs_quotes).then(in_quotes).otherwise(value)).to_series()
