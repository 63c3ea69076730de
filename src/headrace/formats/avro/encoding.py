"""Encodes rows as Avro's records: with Polars, or with fastavro if they have a type that Polars cannot write."""

from io import BytesIO
from typing import Any

import polars as pl
from fastavro import parse_schema

from headrace.data.flat import items_of, sums_of
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.nested import KeyPath, members_of, reshaped, retyped
from headrace.data.types import BINARY, DATE, LONG, NIL, STRING, Schema, inner_type, member_types
from headrace.formats.avro.container import UnpackedBlock, block_of_records, only_block
from headrace.formats.avro.types import record_of
from headrace.formats.core.names import avro_name


class RecordEncoder:
    """Encodes rows that have one schema."""

    def __init__(self, schema: Schema) -> None:
        self._types = {name: retyped(dtype, _stored_type) for name, dtype in schema.items()}
        self._array: Any = None
        if _is_for_polars(pl.Struct(plain := _members_without_nils(self._types))):
            self._types = plain
        else:
            self._array = parse_schema({"type": "array", "items": record_of(self._types, "Row")})

    def block(self, frame: pl.DataFrame) -> UnpackedBlock:
        given = columns(frame)
        fields = {name: reshaped(given[name], dtype, _stored) for name, dtype in self._types.items()}
        if self._array is not None:
            renamed = {avro_name(name): _renamed(values) for name, values in fields.items()}
            return block_of_records(frame_of(renamed, frame.height).to_dicts(), self._array)
        frame_of(fields, frame.height).rechunk().write_avro(file := BytesIO(), name="Row")
        return only_block(file.getvalue())


def row_sizes(frame: pl.DataFrame) -> pl.Series:
    """About the least bytes that each row takes: those of its text and binary, and one for each value."""
    sizes = [_extra_sizes(values) for values in columns(frame).values() if _varies(values.dtype)]
    return sum(sizes, repeated(frame.width, LONG, frame.height))


def _varies(dtype: pl.DataType) -> bool:
    return dtype in (STRING, BINARY) or dtype.is_nested()


def _extra_sizes(values: pl.Series) -> pl.Series:
    """What `row_sizes` counts for each value, besides its own byte."""
    if isinstance(values.dtype, pl.Map):
        return _extra_sizes(values.map.entries())
    if isinstance(values.dtype, pl.Struct):
        return row_sizes(frame_of(members_of(values), len(values)))
    if isinstance(values.dtype, pl.List):
        counts = values.list.len().cast(LONG).fill_null(0)
        return counts + sums_of(_extra_sizes(items_of(values)), counts) if _varies(inner_type(values.dtype)) else counts
    return values.cast(BINARY).bin.size().cast(LONG).fill_null(0)


def _stored_type(dtype: pl.DataType, path: KeyPath) -> pl.DataType:
    """The type under a logical type. Python cannot hold all dates, and Polars writes some decimals as negative."""
    if dtype == DATE or isinstance(dtype, pl.Datetime):
        return LONG
    return BINARY if dtype.is_decimal() else dtype


def _stored(values: pl.Series, dtype: pl.DataType, path: KeyPath) -> pl.Series:
    if dtype == LONG:
        return values.to_physical().cast(LONG)
    numbers = values.to_physical().to_list()
    return pl.Series(
        [n if n is None else n.to_bytes(n.bit_length() // 8 + 1, signed=True) for n in numbers], dtype=BINARY
    )


def _members_without_nils(types: Schema) -> dict[str, pl.DataType]:
    """Members that are stored alike, but leave out any at any depth that are always nil, which take no bytes."""
    return {name: _without_nils(dtype) for name, dtype in types.items() if dtype != NIL}


def _without_nils(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.Struct):
        return pl.Struct(_members_without_nils(member_types(dtype)))
    if isinstance(dtype, pl.List):
        return pl.List(STRING if inner_type(dtype) == NIL else _without_nils(inner_type(dtype)))
    return dtype


def _is_for_polars(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return bool(dtype.fields) and all(map(_is_for_polars, member_types(dtype).values()))
    return _is_for_polars(inner_type(dtype)) if isinstance(dtype, pl.List) else not isinstance(dtype, pl.Map)


def _renamed(values: pl.Series) -> pl.Series:
    if not _has_odd_names(values.dtype):
        return values
    return values.to_frame("value").select(_with_avro_names(pl.col("value"), values.dtype)).to_series()


def _has_odd_names(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(avro_name(name) != name or _has_odd_names(part) for name, part in member_types(dtype).items())
    return dtype.is_nested() and _has_odd_names(inner_type(dtype))


def _with_avro_names(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if not _has_odd_names(dtype):
        return value
    if isinstance(dtype, pl.List):
        return value.list.eval(_with_avro_names(pl.element(), inner_type(dtype)))
    if isinstance(dtype, pl.Struct):
        types = {avro_name(name): part for name, part in member_types(dtype).items()}
        renamed = value.struct.rename_fields(list(types))
        return renamed.struct.with_fields(
            _with_avro_names(pl.field(name), part).alias(name) for name, part in types.items()
        )
    member = _with_avro_names(pl.field("value"), inner_type(dtype)).alias("value")
    return value.map.entries().list.eval(pl.element().struct.with_fields(member)).list.to_map()
