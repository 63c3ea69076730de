"""Turns fields into key columns, which Polars compares by Headrace's rules of equality."""

from collections.abc import Iterable, Sequence

import polars as pl

from headrace.data.frames import frame_of
from headrace.data.text import as_json
from headrace.data.types import BOOLEAN, DOUBLE, NIL, keep_where

# Strings are matched too, so that nothing within one is taken for a number.
_STRING_OR_MINUS_ZERO = r'("(?:[^"\\]|\\.)*")|-(0\.0\b)'


def comparable(values: pl.Series) -> pl.Series:
    """A column that is equal exactly where the values are. A dict's keys may be in any order, and NaN equals itself."""
    if values.dtype.is_nested():
        as_text = as_json(pl.col("value"), values.dtype, is_sorted=True)
        text = values.to_frame("value").with_columns(value=as_text).to_series()
        if text.str.contains(r"-0\.0\b").any():
            text = text.str.replace_all(_STRING_OR_MINUS_ZERO, "$1$2")
        return keep_where(text, values.is_not_null())
    if values.dtype == DOUBLE and (values == 0).any():
        # -0.0 ties with 0.0, and which of the two Polars then gives depends on its threads.
        return pl.select(pl.when(values == 0).then(0.0).otherwise(values)).to_series()
    return values.cast(BOOLEAN) if values.dtype == NIL else values


def key_names(count: int) -> list[str]:
    return [f"key{at}" for at in range(count)]


def keys_of(values: Sequence[pl.Series], height: int) -> pl.DataFrame:
    return frame_of(dict(zip(key_names(len(values)), map(comparable, values), strict=True)), height)


def keys_in(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name.startswith("key")]


def key_frames(batches: Iterable[tuple[Sequence[pl.Series], int]]) -> Iterable[pl.DataFrame]:
    return (keys_of(values, height) for values, height in batches)
