"""Bulk inserts through PyMySQL, by prepared statements whose values are encoded a column at a time.

That is nearly as fast as LOAD DATA LOCAL, which lets the server ask for files and turns errors into warnings.
"""

import struct
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pymysql
from numpy.typing import NDArray
from pymysql.constants import COMMAND, FIELD_TYPE

from headrace.connectors.database.dialects.mysql_binary import prepare
from headrace.connectors.database.exact import exactly
from headrace.connectors.database.overlapping import converted_ahead
from headrace.sdk.data import BINARY, BOOLEAN, DOUBLE, LOCAL_DATETIME, LONG, STRING, frame_of, texts

_VALUES_IN_A_STATEMENT, _VALUES_ENCODED_AT_ONCE = 4_096, 65_536
# Each column of a part has a fixed cost.
_LEAST_ENCODED_ROWS = 1_024
# A statement of several rows stays below the smallest `max_allowed_packet` that is in common use.
_MOST_BYTES = 1_000_000
_NUMBERS: dict[pl.DataType, int] = {LONG: FIELD_TYPE.LONGLONG, DOUBLE: FIELD_TYPE.DOUBLE}
_NUMBER_BYTES = 8
# A text follows its size, which is this byte and then a number of eight bytes.
_SIZE_FOLLOWS, _SIZE_BYTES = 0xFE, 9


class _Execution(NamedTuple):
    """The values for one execution of a statement, as the protocol has them, and the number of their rows."""

    rows: int
    values: bytes


def insert_prepared(connection: Any, frame: pl.DataFrame, sql_for: Callable[[str], str]) -> int:
    """Inserts rows with the statement that `sql_for` makes around the list that follows VALUES.

    It returns how many rows it has inserted, which is not all if the server will not prepare a statement.
    """
    slots = f"({', '.join('UNHEX(?)' if dtype == BINARY else '?' for dtype in frame.dtypes)})"
    rows_in_part = max(_LEAST_ENCODED_ROWS, _power_of_two(_VALUES_ENCODED_AT_ONCE // frame.width))
    statements, done = dict[int, bytes](), 0
    try:
        with closing(converted_ahead(frame, rows_in_part, _executions)) as parts:
            for rows, values in chain.from_iterable(parts):
                if rows not in statements:
                    if (prepared := prepare(connection, sql_for(", ".join([slots] * rows)))) is None:
                        break
                    statements[rows] = prepared.id
                # No cursor, and one iteration.
                head = struct.pack("<4sBI", statements[rows], 0, 1)
                connection._execute_command(COMMAND.COM_STMT_EXECUTE, head + values)
                connection._read_query_result()
                done += rows
    finally:
        with suppress(pymysql.Error):
            for each in statements.values():
                connection._execute_command(COMMAND.COM_STMT_CLOSE, each)
    return done


def _executions(frame: pl.DataFrame) -> list[_Execution]:
    """Divides rows among statements. Each takes a power of two, so that few statements need preparing."""
    plain = frame_of({str(at): _plain(values) for at, values in enumerate(frame)}, frame.height)
    codes = (_NUMBERS.get(sent, _text_type(own)) for sent, own in zip(plain.dtypes, frame.dtypes, strict=True))
    types = struct.pack(f"<{frame.width}H", *codes)
    is_nil = plain.select(pl.all().is_null()).to_numpy(order="c")
    data, bounds = _encoded(plain, is_nil)
    executions, start = [], 0
    while start < frame.height:
        fitting = int(bounds.searchsorted(bounds[start] + _MOST_BYTES)) - 1 - start
        stop = start + (rows := _power_of_two(min(fitting, _VALUES_IN_A_STATEMENT // frame.width)))
        nils = np.packbits(is_nil[start:stop], axis=None, bitorder="little").tobytes()
        # The 1 says that the types follow.
        executions.append(_Execution(rows, nils + b"\1" + types * rows + data[bounds[start] : bounds[stop]]))
        start = stop
    return executions


def _power_of_two(most: int) -> int:
    return 1 << (max(1, most).bit_length() - 1)


def _text_type(dtype: pl.DataType) -> int:
    return int(FIELD_TYPE.NEWDECIMAL if isinstance(dtype, pl.Decimal) else FIELD_TYPE.VAR_STRING)


def _plain(values: pl.Series) -> pl.Series:
    """The values as longs, doubles or text."""
    if values.dtype == BOOLEAN:
        return values.cast(LONG)
    if values.dtype == BINARY:
        return values.bin.encode("hex")
    if isinstance(values.dtype, pl.Datetime):
        return exactly(values, LOCAL_DATETIME).cast(STRING)
    return values if values.dtype in _NUMBERS else texts(values)


def _encoded(plain: pl.DataFrame, is_nil: NDArray[np.bool_]) -> tuple[memoryview, NDArray[np.int64]]:
    """The values that are not nil, row after row, and the offsets between the rows."""
    is_text = [dtype == STRING for dtype in plain.dtypes]
    # Each value has a part of fixed size, and then any text.
    sizes = np.zeros((*plain.shape, 2), np.int64)
    sizes[:, :, 0] = np.where(is_text, _SIZE_BYTES, _NUMBER_BYTES) * ~is_nil
    words = np.empty(plain.shape, "<i8")
    for at, values in enumerate(plain):
        if is_text[at]:
            words[:, at] = sizes[:, at, 1] = values.str.len_bytes().fill_null(0).to_numpy()
        else:
            words[:, at] = values.fill_null(0).to_numpy().view(np.int64)
    ends = sizes.cumsum().reshape(sizes.shape)
    data = np.full(ends[-1, -1, -1] + _NUMBER_BYTES, _SIZE_FOLLOWS, np.uint8)
    word_at = np.ndarray(len(data) - _NUMBER_BYTES + 1, "<i8", data, strides=(1,))
    word_at[ends[:, :, 0][~is_nil] - _NUMBER_BYTES] = words[~is_nil]
    if any(is_text):
        text = plain.select(pl.concat_str(pl.col(STRING), ignore_nulls=True).str.join("").cast(BINARY)).item()
        in_text = np.tile([False, True], words.size).repeat(sizes.ravel())
        data[: len(in_text)][in_text] = np.frombuffer(text, np.uint8)
    return data.data, np.append(0, ends[:, -1, -1])
