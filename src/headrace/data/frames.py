"""Gets and sets the columns of a frame by their exact names.

`pl.col`, `select`, `drop` and `with_columns` read a name such as `*` or `^a$` as a pattern, and fields are named by
users' files. So code takes columns out as series, and puts frames together here.
"""

from collections.abc import Mapping
from functools import lru_cache

import polars as pl


def columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Each field's values. The series are named `value`, which is safe in any Polars call."""
    return {values.name: values.alias("value") for values in frame.get_columns()}


def frame_of(fields: Mapping[str, pl.Series], height: int) -> pl.DataFrame:
    if not fields:
        return pl.DataFrame(height=height)
    named = [values if values.name == name else values.alias(name) for name, values in fields.items()]
    # A dict's key may be empty, and in a list Polars would name such a column itself.
    return pl.DataFrame(dict(zip(fields, named, strict=True)) if "" in fields else named)


def with_fields(frame: pl.DataFrame, fields: Mapping[str, pl.Series]) -> pl.DataFrame:
    """New fields go last; a known name is replaced in place."""
    if frame.width and fields.keys().isdisjoint(frame.columns):
        return frame.hstack([values.alias(name) for name, values in fields.items()])
    return frame_of(columns(frame) | dict(fields), frame.height)


@lru_cache(maxsize=256)
def _empty(dtype: pl.DataType) -> pl.Series:
    return pl.Series("value", dtype=dtype)


def empty_frame(schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    return frame_of({name: _empty(dtype).alias(name) for name, dtype in schema.items()}, 0)


def repeated(value: object, dtype: pl.DataType, count: int) -> pl.Series:
    return pl.Series("value", [value], dtype=dtype).new_from_index(0, count)
