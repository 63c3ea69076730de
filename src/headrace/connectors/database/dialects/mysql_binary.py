"""A PyMySQL cursor that reads FLOAT columns exactly.

MySQL's text protocol, the only one that PyMySQL has, sends a FLOAT with six digits: 1234567 arrives as 1234570. The
binary protocol of prepared statements sends its four bytes. Casting in a query around the user's is no way out, as
MariaDB may then change the order of the rows.
"""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymysql
from pymysql.constants import COMMAND, FIELD_TYPE, FLAG
from pymysql.cursors import SSCursor
from pymysql.protocol import FieldDescriptorPacket

from headrace.connectors.database.dialects.mysql_types import NO_FIXED_SCALE, has_short_floats

_Decoding = tuple[struct.Struct | None, Callable[[Any], object] | None]
"""How a column is sent: the layout of a number, or None for bytes with their size before them. Then any conversion."""

_INTEGERS = {
    FIELD_TYPE.TINY: "<b",
    FIELD_TYPE.SHORT: "<h",
    FIELD_TYPE.YEAR: "<h",
    FIELD_TYPE.INT24: "<i",
    FIELD_TYPE.LONG: "<i",
    FIELD_TYPE.LONGLONG: "<q",
}
_DATES = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_DATE_PARTS, _TIME_PARTS = struct.Struct("<HBBBBBI"), struct.Struct("<BIBBBI")
# A row's first two bits of nulls are unused.
FIRST_NULL_BIT = 2
_SIZE_BYTES = {252: 2, 253: 3, 254: 8}
"""A size is one byte, unless that is one of these. The size is then in so many further bytes."""


class Prepared(NamedTuple):
    """A statement that the server has prepared, with its number of parameters and the fields of its result."""

    id: bytes
    parameters: int
    fields: list[Any]


def prepare(connection: Any, sql: str) -> Prepared | None:
    """Prepares a statement on a connection of PyMySQL. Returns None if the server will not."""
    connection._execute_command(COMMAND.COM_STMT_PREPARE, sql)
    try:
        statement, columns, parameters = connection._read_packet().read_struct("<x4sHH")
    except pymysql.Error:
        if not connection.open:
            raise
        return None
    # Each list that is not empty ends with a packet of its own.
    for _ in range(parameters + 1 if parameters else 0):
        connection._read_packet()
    fields = [connection._read_packet(FieldDescriptorPacket) for _ in range(columns)]
    if fields:
        connection._read_packet()
    return Prepared(statement, parameters, fields)


class ExactFloatCursor(SSCursor):  # type: ignore[misc]
    """A MySQL cursor that reads FLOAT values with all their digits, by the binary protocol. It is unbuffered."""

    connection: Any
    is_binary = False
    _prepared: bytes | None = None
    """The server's id of the statement."""

    def _query(self, sql: str) -> int:
        fields = self._prepare(sql)
        # The columns of a procedure's result are not known before it runs.
        if fields is None or (fields and not has_short_floats([field.description() for field in fields])):
            self._release()
            return int(super()._query(sql))
        # No cursor on the server, and one iteration.
        self.connection._execute_command(COMMAND.COM_STMT_EXECUTE, struct.pack("<4sBI", self._prepared, 0, 1))
        self.connection._read_query_result(unbuffered=True)
        self._do_get_result()
        self.is_binary, result = True, self.connection._result
        if result.description:
            decodings = [decoding(field, *how) for field, how in zip(result.fields, result.converters, strict=True)]
            result._read_row_from_packet = partial(_row, decodings)
        return int(self.rowcount)

    def _prepare(self, sql: str) -> list[Any] | None:
        """Returns the result's fields, or None if the server will not prepare it. A text query then shows why."""
        if (prepared := prepare(self.connection, sql)) is None:
            return None
        self._prepared = prepared.id
        return None if prepared.parameters else prepared.fields

    def _release(self) -> None:
        if self._prepared is not None:
            prepared, self._prepared = self._prepared, None
            self.connection._execute_command(COMMAND.COM_STMT_CLOSE, prepared)

    def close(self) -> None:
        connection = self.connection
        try:
            super().close()
        finally:
            self.connection = connection
            with suppress(pymysql.Error):
                self._release()
            self.connection = None


def _row(decodings: Sequence[_Decoding], packet: Any) -> tuple[object, ...]:
    """Decodes a row's packet: a zero, a bit for each value that is null, and then the other values."""
    data, at = packet.get_all_data(), 1 + (len(decodings) + FIRST_NULL_BIT + 7) // 8
    nulls = int.from_bytes(data[1:at], "little") >> FIRST_NULL_BIT
    row: list[object] = []
    for number, convert in decodings:
        if nulls & 1:
            row.append(None)
        elif number is not None:
            (value,) = number.unpack_from(data, at)
            row.append(value if convert is None else convert(value))
            at += number.size
        else:
            size, at = data[at], at + 1
            if size in _SIZE_BYTES:
                start, at = at, at + _SIZE_BYTES[size]
                size = int.from_bytes(data[start:at], "little")
            value = data[at : at + size]
            row.append(value if convert is None else convert(value))
            at += size
        nulls >>= 1
    return tuple(row)


def decoding(field: Any, encoding: str | None, convert: Callable[[Any], object] | None) -> _Decoding:
    """How to get a column's values as the text protocol gives them, but with a FLOAT's full precision.

    `convert` is PyMySQL's own conversion of that text.
    """
    code, from_text = field.type_code, convert or (lambda text: text)
    if code in _INTEGERS:
        return struct.Struct(_INTEGERS[code].upper() if field.flags & FLAG.UNSIGNED else _INTEGERS[code]), None
    if code in (FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE):
        number = struct.Struct("<f" if code == FIELD_TYPE.FLOAT else "<d")
        if field.scale < NO_FIXED_SCALE:
            return number, partial(round, ndigits=field.scale)
        return number, shortest if code == FIELD_TYPE.FLOAT else None
    if code in _DATES:
        return None, partial(_date, field)
    if code == FIELD_TYPE.TIME:
        return None, lambda data: from_text(_time_text(data, field))
    return None, convert if encoding is None else lambda data: from_text(data.decode(encoding))


def shortest(single: float) -> float:
    """The number with the fewest digits that means this FLOAT. So 1.1 is not read as 1.100000023841858."""
    return float(np.format_float_scientific(np.float32(single)))


def _date(field: Any, data: bytes) -> date | str:
    """A date or a datetime, or text for one such as 0000-00-00. The server leaves out the last parts if they are 0."""
    parts = _DATE_PARTS.unpack(data.ljust(_DATE_PARTS.size, b"\0"))
    is_day = field.type_code == FIELD_TYPE.DATE
    try:
        return date(*parts[:3]) if is_day else datetime(*parts)
    except ValueError:
        day = "{:04}-{:02}-{:02}".format(*parts[:3])
        return day if is_day else f"{day} {_clock_text(parts[3:], field.scale)}"


def _time_text(data: bytes, field: Any) -> str:
    is_negative, days, hours, *rest = _TIME_PARTS.unpack(data.ljust(_TIME_PARTS.size, b"\0"))
    return ("-" if is_negative else "") + _clock_text([days * 24 + hours, *rest], field.scale)


def _clock_text(parts: Sequence[int], scale: int) -> str:
    hours, minutes, seconds, microseconds = parts
    fraction = f".{microseconds:06}"[: scale + 1] if scale else ""
    return f"{hours:02}:{minutes:02}:{seconds:02}{fraction}"
