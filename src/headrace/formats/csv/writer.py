"""Rows as delimited text that reads back the same."""

import re
from collections.abc import Iterable
from functools import lru_cache
from io import RawIOBase
from typing import IO, Any, cast

import polars as pl

from headrace.data.frames import columns, frame_of
from headrace.data.text import texts
from headrace.data.types import BINARY, DATE, STRING

_MOST_DAYS = 100_000
_DAYS_STEP = 1024


def header(names: Iterable[str], separator: str, line_end: str) -> bytes:
    # Any sign that a reader might take for the separator is quoted.
    odd = re.compile(f'[{re.escape(separator)},;|\t"\r\n\ufeff]|^ | $|^sep=')
    cells = ('"' + name.replace('"', '""') + '"' if odd.search(name) else name for name in names)
    return (separator.join(cells) + line_end).encode()


def encode(frame: pl.DataFrame, separator: str, line_end: str) -> list[bytes]:
    if frame.is_empty():
        return []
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
    fields = {name: _dates(values) if values.dtype == DATE else values for name, values in fields.items()}
    encoded = _Parts()
    frame_of(fields, frame.height).write_csv(
        cast("IO[bytes]", encoded),
        include_header=False,
        separator=separator,
        line_terminator=line_end,
        quote_style="never" if by_hand else "necessary",
    )
    return encoded.parts


class _Parts(RawIOBase):
    """Keeps what Polars writes as it comes, where BytesIO would copy it again each time it grows."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(data)


def _dates(values: pl.Series) -> pl.Series:
    """Formatting a date is slow, and a large batch has few different ones. So those are looked up."""
    days = values.to_physical()
    first, last = days.min(), days.max()
    if not (isinstance(first, int) and isinstance(last, int)) or last - first > min(len(days), _MOST_DAYS):
        return values
    first -= first % _DAYS_STEP
    return _day_texts(first, last - last % _DAYS_STEP + _DAYS_STEP).gather(days - first)


@lru_cache(maxsize=8)
def _day_texts(first: int, stop: int) -> pl.Series:
    return pl.int_range(first, stop, eager=True).cast(DATE).cast(STRING)


def _is_spelled_here(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype == BINARY or isinstance(dtype, pl.Datetime)


def _has_outer_spaces(text: pl.Series) -> bool:
    # Comparing needs only the first bytes, which Polars keeps at hand.
    return ((text < "!").any() and text.str.starts_with(" ").any()) or text.str.ends_with(" ").any()


def _quoted(values: pl.Series, signs: str) -> pl.Series:
    value = pl.col("value")
    needs_quotes = value.str.contains(f'^$|^ | $|["\r\n]|{"|".join(map(pl.escape_regex, signs))}')
    in_quotes = pl.concat_str(pl.lit('"'), value.str.replace_all('"', '""', literal=True), pl.lit('"'))
    return values.to_frame("value").select(pl.when(needs_quotes).then(in_quotes).otherwise(value)).to_series()
