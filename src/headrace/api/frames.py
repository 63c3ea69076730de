"""Converts Python rows to a frame. Polars' own constructor would turn a date among numbers into a number."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, repeat
from operator import methodcaller
from types import NoneType
from typing import Any, cast

import polars as pl

from headrace.data.errors import RunError, class_name
from headrace.data.flat import grouped, placed
from headrace.data.frames import frame_of, repeated
from headrace.data.types import (
    BINARY,
    BOOLEAN,
    DATE,
    DATETIME,
    DOUBLE,
    LOCAL_DATETIME,
    LONG,
    MOST_DIGITS,
    NIL,
    STRING,
    common_type,
    keep_where,
    type_name,
    widen,
)
from headrace.document.nodes import MOST_DEPTH
from headrace.formats.core.typed_fields import to_native_types

Rows = pl.DataFrame | pl.LazyFrame | Sequence[Mapping[str, Any]]

_TYPES: dict[type, pl.DataType] = {bool: BOOLEAN, int: LONG, float: DOUBLE, str: STRING, bytes: BINARY, date: DATE}


def frame_from(rows: Rows) -> pl.DataFrame:
    """Makes a frame, unifying the types in a field as when hops merge. Raises RunError."""
    try:
        if isinstance(rows, pl.DataFrame | pl.LazyFrame):
            return to_native_types(rows.lazy().collect())
        if isinstance(rows, list | tuple) and all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
            return _records(rows, ())
    except (pl.exceptions.PolarsError, OSError, UnicodeError) as error:
        raise RunError(str(error).partition("\n")[0]) from None
    message = f"expected a Polars frame or a list of dicts, but found a {class_name(rows)}"
    if hasattr(rows, "reset_index"):
        message += "\nConvert it with pl.from_pandas, after reset_index if the index matters."
    raise RunError(message)


def _records(rows: Sequence[Mapping[Any, Any]], key_path: tuple[str, ...]) -> pl.DataFrame:
    fields = _values_by_name(rows)
    if non_text := [name for name in fields if not isinstance(name, str)]:
        raise RunError(f"a field's name must be text, and {non_text[0]!r} is not")
    return frame_of({name: _column(list(values), (*key_path, name)) for name, values in fields.items()}, len(rows))


def _values_by_name(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, Iterator[Any]]:
    """Each key's value in every row, or None. The loops run in C."""
    names = dict.fromkeys(rows[0] if rows else ())
    if not names.keys() >= set().union(*rows):
        names = dict.fromkeys(chain.from_iterable(rows))
    if set(map(type, rows)) == {dict}:
        dicts = cast("Sequence[dict[Any, Any]]", rows)
        return {name: map(dict.get, dicts, repeat(name)) for name in names}
    return {name: map(methodcaller("get", name), rows) for name in names}


def _column(values: Sequence[Any], key_path: tuple[str, ...]) -> pl.Series:
    field = f"field {'.'.join(filter(None, key_path))}"
    if len(key_path) > MOST_DEPTH:
        raise RunError(f"field {key_path[0]}: values may be nested {MOST_DEPTH} deep at most")
    kinds = set(map(type, values))
    has_nil = NoneType in kinds
    if not (kinds := kinds - {NoneType}):
        return repeated(None, NIL, len(values))
    if all(issubclass(kind, Mapping) for kind in kinds):
        members = _records([value or {} for value in values] if has_nil else values, key_path).to_struct("value")
        return keep_where(members, pl.Series([value is not None for value in values])) if has_nil else members
    if all(issubclass(kind, list | tuple) for kind in kinds):
        sizes = pl.Series([None if value is None else len(value) for value in values], dtype=LONG)
        return grouped(_column(list(chain.from_iterable(filter(None, values))), (*key_path, "")), sizes)
    if (dtype := _one_type(values, kinds)) is not None:
        found = pl.Series(values, dtype=dtype, strict=False)
        if found.null_count() == (values.count(None) if has_nil else 0):
            return found
    return _unified(values, field)


def _one_type(values: Sequence[Any], kinds: set[type]) -> pl.DataType | None:
    """The type of all the values, if it is plain to see that they have the same."""
    if kinds == {int, float}:
        return DOUBLE if all(-(2**53) <= value <= 2**53 for value in values if type(value) is int) else None
    kind, *others = kinds
    if others:
        return None
    if kind is datetime:
        are_local = {value.tzinfo is None for value in values if value is not None}
        return None if len(are_local) > 1 else LOCAL_DATETIME if True in are_local else DATETIME
    return _TYPES.get(kind)


def _unified(values: Sequence[Any], field: str) -> pl.Series:
    """A column of values that may differ in type."""
    rows_by_type: dict[pl.DataType, list[int]] = {}
    for at, value in enumerate(values):
        if value is not None:
            rows_by_type.setdefault(_type_of(value, field), []).append(at)
    dtype: pl.DataType = NIL
    for own in rows_by_type:
        if (common := common_type(dtype, own)) is None:
            raise RunError(f"{field} has both a {type_name(dtype)} and a {type_name(own)}")
        dtype = common
    parts = [
        widen(pl.Series([values[at] for at in rows], dtype=own, strict=False), dtype)
        for own, rows in rows_by_type.items()
    ]
    order, found = pl.Series([at for rows in rows_by_type.values() for at in rows]), pl.concat(parts)
    if found.has_nulls():
        lost = values[order[found.is_null().arg_true()[0]]]
        raise RunError(f"{field} is a {type_name(dtype)}, which cannot hold {lost} exactly")
    return placed(found, order, len(values))


def _type_of(value: object, field: str) -> pl.DataType:
    if isinstance(value, datetime):
        return DATETIME if value.tzinfo else LOCAL_DATETIME
    if isinstance(value, Decimal) and isinstance(power := value.as_tuple().exponent, int) and -power <= MOST_DIGITS:
        return pl.Decimal(MOST_DIGITS, max(0, -power))
    for kind, dtype in _TYPES.items():
        if isinstance(value, kind):
            return dtype
    if isinstance(value, Mapping | list | tuple):
        raise RunError(f"{field} has lists or dicts among other values")
    raise RunError(f"{field} has a {class_name(value)} that no type holds")
