"""Reads the rows of a MySQL result in blocks, and decodes whole columns to what PyMySQL would give."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import nanoarrow
import numpy as np
import polars as pl
from numpy.typing import NDArray
from pymysql import converters

from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import DatabaseError, LazyChunk
from headrace.connectors.database.dialects.mysql_binary import FIRST_NULL_BIT, decoding, shortest
from headrace.connectors.database.results import raw_frame, raw_series
from headrace.sdk.data import DOUBLE, LONG, STRING, frame_of, keep_where

_Conversion = Callable[[Any], object] | None
_Mask = NDArray[np.bool_]

# A packet's header has its size in three bytes, and then its number. This also takes the packet's first byte.
_PACKET_START = struct.Struct("<IB")
_HEADER_BYTES = 4
_FULL_PACKET = 0xFFFFFF
# A value starts with its size, or else with one of these. No row of one packet starts with a higher byte.
_NIL, _TWO_BYTES_FOLLOW, _THREE_BYTES_FOLLOW = 251, 252, 253
_READ_AT_ONCE = 2**18


class _Stream:
    """The bytes that come from the server, of which those that were read too early can be put back."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._early = memoryview(b"")
        self.close = file.close

    def put_back(self, data: bytes) -> None:
        self._early = memoryview(data + self._early)

    def read(self, size: int) -> bytes:
        data, self._early = bytes(self._early[:size]), self._early[size:]
        return data if len(data) == size else data + self._file.read(size - len(data))

    def read_some(self) -> bytes:
        """Waits for some bytes. It gives none if the connection has failed, which PyMySQL will then report."""
        if self._early:
            return self.read(min(len(self._early), _READ_AT_ONCE))
        with suppress(OSError):
            return bytes(self._file.read1(_READ_AT_ONCE))
        return b""

    def restore(self) -> Any:
        """What PyMySQL must read from now on."""
        return self if self._early else self._file


def remaining_chunks(
    connection: Any, is_binary: bool, columns: Sequence[Column], most_rows: int, most_bytes: int
) -> Iterator[LazyChunk]:
    """Reads the rest of an unbuffered result. Its end, an error and a row of several packets are left to PyMySQL."""
    result = connection._result
    decode = _from_binary if is_binary else _from_text
    while result.unbuffered_active:
        stream = connection._rfile if isinstance(connection._rfile, _Stream) else _Stream(connection._rfile)
        data, bounds = _block(stream, most_rows, most_bytes)
        connection._rfile = stream.restore()
        connection._next_seq_id = (connection._next_seq_id + len(bounds) - 1) % 256
        if data:
            yield partial(decode, _Rows(data, bounds), result, columns)
        elif (row := result._read_rowdata_packet_unbuffered()) is not None:
            yield partial(raw_frame, [row], columns)


def _block(stream: _Stream, most_rows: int, most_bytes: int) -> tuple[bytearray, NDArray[np.int64]]:
    """The packets of the next ordinary rows, and the offsets between them."""
    data, bounds, at, is_ended = bytearray(), [0], 0, False
    unpack, append = _PACKET_START.unpack_from, bounds.append
    while len(data) < at or not (is_ended or at >= most_bytes or len(bounds) > most_rows):
        if not (more := stream.read_some()):
            break
        data += more
        last = min(len(data) - _PACKET_START.size, most_bytes)
        for _ in range(most_rows + 1 - len(bounds)):
            if at > last:
                break
            size, first = unpack(data, at)
            size &= _FULL_PACKET
            if first > _THREE_BYTES_FOLLOW or size == _FULL_PACKET:
                is_ended = True
                break
            append(at := at + _HEADER_BYTES + size)
    if len(data) < at:
        bounds.pop()
    stream.put_back(bytes(data[bounds[-1] :]))
    del data[bounds[-1] :]
    return data, np.array(bounds, np.int64)


class _Rows:
    """A block of rows, with a position in each that moves from one value to the next."""

    def __init__(self, data: bytearray, bounds: NDArray[np.int64]) -> None:
        self._block, self._ends = np.frombuffer(data, np.uint8), bounds[1:]
        self._at = bounds[:-1] + _HEADER_BYTES
        self.count = len(self._at)

    def fixed(self, size: int, is_present: _Mask | bool = True) -> NDArray[np.uint8]:
        """So many bytes of each row that has the value."""
        found = self._block.take(self._at[:, None] + np.arange(size), mode="clip")
        self._move_to(self._at + size * is_present)
        return found

    def sized(self, is_present: _Mask | bool = True) -> pl.Series:
        """The bytes that follow their size, in each row that has the value."""
        first = np.where(is_present, self._block.take(self._at, mode="clip"), _NIL)
        sizes, starts = np.where(first < _NIL, first, 0).astype(np.int64), self._at + is_present
        if len(long := np.flatnonzero(first > _NIL)):
            low, middle, high = (self._block.take(starts[long] + at, mode="clip").astype(np.int64) for at in range(3))
            has_three = first[long] > _TWO_BYTES_FOLLOW
            sizes[long] = low | middle << 8 | (high << 16) * has_three
            starts[long] += 2 + has_three
        self._move_to(starts + sizes)
        # Every other item is what lies between two of the values.
        buffers, count = [None, np.column_stack([starts, self._at]).ravel(), self._block], 2 * self.count - 1
        items = nanoarrow.c_array_from_buffers(nanoarrow.large_binary(), count, buffers, validation_level="none")
        return keep_where(pl.Series("value", items).gather_every(2), pl.Series(first != _NIL))

    def _move_to(self, at: NDArray[np.int64]) -> None:
        if (at > self._ends).any():
            raise DatabaseError("it sent a row that is shorter than its values")
        self._at = at


def _from_text(rows: _Rows, result: Any, columns: Sequence[Column]) -> pl.DataFrame:
    pairs = enumerate(zip(result.converters, columns, strict=True))
    return frame_of({str(at): _converted(rows.sized(), how, column) for at, (how, column) in pairs}, rows.count)


def _from_binary(rows: _Rows, result: Any, columns: Sequence[Column]) -> pl.DataFrame:
    """Decodes rows that have a zero, a bit for each value that is null, and then the other values."""
    head = rows.fixed(1 + (len(columns) + FIRST_NULL_BIT + 7) // 8)
    nulls, series = np.unpackbits(head[:, 1:], axis=1, bitorder="little")[:, FIRST_NULL_BIT:], {}
    for at, (field, how, column) in enumerate(zip(result.fields, result.converters, columns, strict=True)):
        is_present, (number, convert) = nulls[:, at] == 0, decoding(field, *how)
        if number is not None:
            numbers = pl.Series(rows.fixed(number.size, is_present).view(number.format).ravel())
            values = _numbers(keep_where(numbers, pl.Series(is_present)), convert, column)
        elif column.kind in ("date", "local", "instant", "time"):
            values = _moments(rows.sized(is_present), convert, column)
        else:
            values = _converted(rows.sized(is_present), how, column)
        series[str(at)] = values
    return frame_of(series, rows.count)


def _numbers(values: pl.Series, convert: _Conversion, column: Column) -> pl.Series:
    if values.null_count() < len(values):
        if convert is shortest:
            return values.cast(STRING).cast(DOUBLE)
        wide = values.cast(DOUBLE if values.dtype.is_float() else LONG, strict=False)
        if convert is None and wide.null_count() == values.null_count():
            return wide
    return _one_by_one(values.to_list(), convert, column)


def _moments(values: pl.Series, convert: _Conversion, column: Column) -> pl.Series:
    """Converts each distinct value only once."""
    distinct = values.unique().drop_nulls()
    if distinct.is_empty():
        return _one_by_one(values.to_list(), convert, column)
    return values.replace_strict(distinct, _one_by_one(distinct.to_list(), convert, column), default=None)


def _one_by_one(values: Sequence[Any], convert: _Conversion, column: Column) -> pl.Series:
    return raw_series([each if each is None or convert is None else convert(each) for each in values], column)


def _converted(values: pl.Series, how: tuple[str | None, _Conversion], column: Column) -> pl.Series:
    """Converts as PyMySQL would. `how` has the encoding, if the values are text, and then any conversion."""
    encoding, convert = how
    if values.null_count() < len(values):
        if encoding is None and convert is None:
            return values
        with suppress(pl.exceptions.PolarsError):
            parsed = _parsed(values.cast(STRING), convert) if encoding in ("utf8", "ascii") else None
            if parsed is not None and parsed.null_count() == values.null_count():
                return parsed
    given = [each if each is None or encoding is None else each.decode(encoding) for each in values.to_list()]
    return _one_by_one(given, convert, column)


def _parsed(text: pl.Series, convert: _Conversion) -> pl.Series | None:
    """What `raw_series` would make of the converted values. Where that is hard, it gives None or has more nils."""
    if convert is None:
        return text
    if convert is int or convert is float:
        return text.cast(LONG if convert is int else DOUBLE, strict=False)
    if convert is Decimal:
        return None if text.str.contains("^0[0-9]").any() else text
    if convert not in (converters.convert_date, converters.convert_datetime) or text.str.starts_with("0000").any():
        return None
    if convert is converters.convert_date:
        return text.str.to_date("%Y-%m-%d", strict=False, cache=False)
    return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
