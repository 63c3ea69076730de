"""Reads the rows of MySQL's text protocol in blocks, and decodes whole columns to what PyMySQL would give."""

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
from headrace.connectors.database.results import raw_frame, raw_series
from headrace.sdk.data import DOUBLE, LONG, STRING, frame_of, keep_where

_Converter = tuple[str | None, Callable[[Any], object] | None]
"""PyMySQL's way to decode a column: the encoding of its text, if it is text, and then any conversion."""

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
    connection: Any, columns: Sequence[Column], most_rows: int, most_bytes: int
) -> Iterator[LazyChunk]:
    """Reads the rest of an unbuffered result. Its end, an error and a row of several packets are left to PyMySQL."""
    result = connection._result
    while result.unbuffered_active:
        stream = connection._rfile if isinstance(connection._rfile, _Stream) else _Stream(connection._rfile)
        data, bounds = _block(stream, most_rows, most_bytes)
        connection._rfile = stream.restore()
        connection._next_seq_id = (connection._next_seq_id + len(bounds) - 1) % 256
        if data:
            yield partial(_decoded, data, bounds, result.converters, columns)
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


def _decoded(
    data: bytearray, bounds: NDArray[np.int64], how: Sequence[_Converter], columns: Sequence[Column]
) -> pl.DataFrame:
    """The rows as a raw frame."""
    block, at, count = np.frombuffer(data, np.uint8), bounds[:-1] + _HEADER_BYTES, len(bounds) - 1
    series = {}
    for index, (converter, column) in enumerate(zip(how, columns, strict=True)):
        first = block.take(at, mode="clip")
        sizes, starts = np.where(first < _NIL, first, 0).astype(np.int64), at + 1
        if len(long := np.flatnonzero(first > _NIL)):
            low, middle, high = (block.take(starts[long] + each, mode="clip").astype(np.int64) for each in range(3))
            has_three = first[long] > _TWO_BYTES_FOLLOW
            sizes[long] = low | middle << 8 | (high << 16) * has_three
            starts[long] += 2 + has_three
        at = starts + sizes
        if (at > bounds[1:]).any():
            raise DatabaseError("it sent a row that is shorter than its values")
        # Every other item is what lies between two of the column's values.
        buffers = [None, np.column_stack([starts, at]).ravel(), block]
        items = nanoarrow.c_array_from_buffers(
            nanoarrow.large_binary(), 2 * count - 1, buffers, validation_level="none"
        )
        values = keep_where(pl.Series("value", items).gather_every(2), pl.Series(first != _NIL))
        series[str(index)] = _converted(values, *converter, column)
    return frame_of(series, count)


def _converted(
    values: pl.Series, encoding: str | None, convert: Callable[[Any], object] | None, column: Column
) -> pl.Series:
    if values.null_count() < len(values):
        if encoding is None and convert is None:
            return values
        with suppress(pl.exceptions.PolarsError):
            parsed = _parsed(values.cast(STRING), convert) if encoding in ("utf8", "ascii") else None
            if parsed is not None and parsed.null_count() == values.null_count():
                return parsed
    given = [each if each is None or encoding is None else each.decode(encoding) for each in values.to_list()]
    return raw_series([each if each is None or convert is None else convert(each) for each in given], column)


def _parsed(text: pl.Series, convert: Callable[[Any], object] | None) -> pl.Series | None:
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
