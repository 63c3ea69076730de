"""Spellings: the text that a number or a time had in a delimited file, such as `19.90`, to write it back unchanged.

A field's spellings are a column of its batch's metadata, with nil for a value that has none. Where rows must be one
frame, as in a sort, the spellings are *packed* into it as further columns.
"""

from collections.abc import Mapping

import polars as pl

from headrace.data.frames import columns, frame_of
from headrace.data.parsing import DAY, TIME, ZONE
from headrace.data.text import texts
from headrace.data.types import DOUBLE

_PREFIX = "\0spelling of "

_WHOLE = r"-?(?:0|[1-9][0-9]*)"
PLAIN_WHOLE_NUMBER = rf"^{_WHOLE}(?:[eE][+-][0-9]+)?$"
PLAIN_NUMBER = rf"{PLAIN_WHOLE_NUMBER}|^{_WHOLE}\.[0-9]+(?:[eE][+-]?[0-9]+)?$"
"""A number as JSON allows it, except for one like `12E3`, which would be read back as text."""
ISO_TIME = f"^{DAY}(?:{TIME}(?: ?{ZONE})?)?$"


def has_spellings(dtype: pl.DataType) -> bool:
    """True for the types in which one value has several plain spellings."""
    return dtype == DOUBLE or isinstance(dtype, pl.Decimal | pl.Datetime)


def spelling_column(field: str) -> str:
    return _PREFIX + field


def is_spelling_column(name: str) -> bool:
    return name.startswith(_PREFIX)


def spelled_field(column: str) -> str:
    return column.removeprefix(_PREFIX)


def pack_spellings(frame: pl.DataFrame, spellings: Mapping[str, pl.Series]) -> pl.DataFrame:
    if not spellings:
        return frame
    return frame.hstack([values.alias(spelling_column(field)) for field, values in spellings.items()])


def unpack_spellings(frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """A frame's fields, and the spellings that were packed into it."""
    if not any(map(is_spelling_column, frame.columns)):
        return frame, {}
    found = columns(frame)
    spellings = {spelled_field(name): found.pop(name) for name in frame.columns if is_spelling_column(name)}
    return frame_of(found, frame.height), spellings


def spelled(values: pl.Series, spellings: pl.Series, as_text: bool = False) -> pl.Series:
    """Each value's spelling, or else its usual text. Only `as_text` gives an infinity's name in full."""
    if spellings.null_count() == values.null_count():
        return spellings
    return spellings.fill_null(values.cast(pl.String) if values.dtype == DOUBLE and not as_text else texts(values))
