"""Encodes rows as Avro's records with Polars, after giving them types that are stored alike and that it can write."""

import os
from collections.abc import Mapping
from io import BytesIO

import polars as pl

from headrace.data.flat import grouped, items_of, sums_of
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.nested import members_of
from headrace.data.types import BINARY, BOOLEAN, DOUBLE, LONG, NIL, STRING, inner_type, keep_where, member_types
from headrace.formats.avro.container import UnpackedBlock, only_block

_NOT_NIL = b"\x02"
"""What Polars writes before every value that is not nil: the index of the second branch of a union."""
_FILLER_BYTES = 16


def block_of(frame: pl.DataFrame) -> UnpackedBlock:
    """Encodes rows with the schema that `record_of` gives."""
    encoder = _Encoder()
    encoder.record(columns(frame), frame.height).rechunk().write_avro(file := BytesIO(), name="Row")
    data, records = only_block(file.getvalue())
    for surplus in encoder.surplus:
        data = data.replace(surplus, b"")
    return UnpackedBlock(data, records)


class _Encoder:
    """Prepares one block's values for Polars, which writes no maps and no records without members.

    A map is stored as an array of records of a key and a value would be, but neither the record nor the key is in a
    union. So these records, and empty ones, get a first member of random bytes, by which the surplus is found.
    """

    def __init__(self) -> None:
        self._filler_bytes = {around: os.urandom(_FILLER_BYTES) for around in (b"", _NOT_NIL)}
        self.surplus: set[bytes] = set()
        """The byte strings to take out of what Polars writes."""

    def record(self, members: Mapping[str, pl.Series], height: int) -> pl.DataFrame:
        # A member that is always nil takes no bytes.
        stored = [self._stored(values) for values in members.values() if values.dtype != NIL]
        return frame_of({f"_{at}": values for at, values in enumerate(stored or [self._filler(height, b"")])}, height)

    def _stored(self, values: pl.Series) -> pl.Series:
        if _is_plain(dtype := values.dtype):
            return values
        if isinstance(dtype, pl.Struct):
            return keep_where(self.record(members_of(values), len(values)).to_struct("value"), values.is_not_null())
        if isinstance(dtype, pl.Map):
            entries = items_of(lists := values.map.entries())
            members = {"filler": self._filler(len(entries), _NOT_NIL), **members_of(entries)}
            return grouped(self.record(members, len(entries)).to_struct("value"), lists.list.len().cast(LONG))
        if isinstance(dtype, pl.List):
            return grouped(self._stored(items_of(values)), values.list.len().cast(LONG))
        if dtype.is_decimal():
            # Polars would write some decimals, such as 32768, as negative.
            return pl.Series(list(map(_twos_complement, values.to_physical().to_list())), dtype=BINARY)
        return values.to_physical().cast(STRING if dtype == NIL else LONG)

    def _filler(self, height: int, around: bytes) -> pl.Series:
        """A member that is to be taken out, together with the bytes `around` on each side of it."""
        filler = self._filler_bytes[around]
        self.surplus.add(around + _NOT_NIL + bytes([2 * _FILLER_BYTES]) + filler + around)
        return repeated(filler, BINARY, height)


def _is_plain(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return bool(dtype.fields) and all(map(_is_plain, member_types(dtype).values()))
    return (
        _is_plain(inner_type(dtype)) if isinstance(dtype, pl.List) else dtype in (BOOLEAN, LONG, DOUBLE, STRING, BINARY)
    )


def _twos_complement(number: int | None) -> bytes | None:
    return None if number is None else number.to_bytes(number.bit_length() // 8 + 1, signed=True)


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
