"""Avro's logical types: which are valid, and how fastavro is to decode their values.

Where fastavro has no decoder, or one that loses something, the schema names one of those here.
"""

import struct
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from io import BytesIO
from math import log10
from typing import Any, NamedTuple
from uuid import UUID

from fastavro import schemaless_reader
from fastavro.read import LOGICAL_READERS

from headrace.formats.core.typed_fields import OUT_OF_RANGE

Decode = Callable[[Any, Any, Any], Any]
"""Takes the stored value, its schema, and a reader's schema that is never given."""

_STRICT, _TOLERANT = "headrace.strict.", "headrace.tolerant."
_COMPLEX = ("record", "error", "enum", "array", "map", "fixed")
_SIZES = {"uuid": 16, "duration": 12}
# The text of a big-decimal grows with its scale, which only takes a few bytes.
_MOST_SCALE = 10_000


class BadValue(NamedTuple):
    """A placeholder for an Avro value that its logical type cannot hold."""

    why: str


class BadValueError(Exception):
    """An Avro value does not fit its logical type. It is raised only under a strict schema."""


def for_decoding(schema: Any, is_tolerant: bool) -> Any:
    """A writer's schema without defaults, which reading does not use, and without invalid logical types.

    A value that its logical type cannot hold raises BadValueError, or becomes a BadValue if the schema is tolerant.
    """
    if isinstance(schema, list):
        return [for_decoding(option, is_tolerant) for option in schema]
    if not isinstance(schema, dict):
        return schema
    if schema["type"] not in _COMPLEX and not _has_valid_logical_type(schema):
        # Such as {"type": "Address"}, which fastavro takes only as the bare name.
        return for_decoding(schema["type"], is_tolerant)
    own = {key: schema[key] for key in ("type", "name", "namespace", "symbols", "size") if key in schema}
    own |= {key: for_decoding(schema[key], is_tolerant) for key in ("items", "values") if key in schema}
    if schema["type"] in ("record", "error"):
        own["fields"] = [
            {"name": field["name"], "type": for_decoding(field["type"], is_tolerant)} for field in schema["fields"]
        ]
    if _has_valid_logical_type(schema):
        own["logicalType"] = (_TOLERANT if is_tolerant else _STRICT) + schema["logicalType"]
        own |= {"precision": schema.get("precision"), "scale": schema.get("scale", 0)}
    return own


def logical_type_of(schema: dict[str, Any]) -> str:
    """The standard name of the logical type of a schema from `for_decoding`, or "" if it has none."""
    return str(schema.get("logicalType", "")).rpartition(".")[2]


def tolerant_decoder(schema: dict[str, Any]) -> Callable[[Any], Any]:
    """Decodes the stored values of a schema with a logical type, giving a BadValue for one that it cannot hold."""
    decode = _DECODERS[schema["type"], logical_type_of(schema)]
    return lambda value: _tolerantly(decode, value, schema, None)


def first_bad_value(value: Any) -> str | None:
    """Why a value that was read under a tolerant schema cannot be held, if it cannot."""
    if isinstance(value, BadValue):
        return value.why
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, map(first_bad_value, inner)), None)


def _has_valid_logical_type(schema: dict[str, Any]) -> bool:
    kind, logical = schema["type"], str(schema.get("logicalType"))
    if not isinstance(kind, str) or (kind, logical) not in _DECODERS:
        return False
    if logical != "decimal":
        return kind != "fixed" or bool(schema["size"] == _SIZES[logical])
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    if type(precision) is not int or type(scale) is not int or not 0 <= scale <= precision or not precision:
        return False
    return kind == "bytes" or bool(precision <= log10(2) * (8 * schema["size"] - 1))


def _decimal(data: bytes, schema: Any, _reader: Any) -> Decimal:
    """Decodes a decimal. Unlike fastavro's decoder, it does not round one that has more digits than its type."""
    unscaled = str(int.from_bytes(data, signed=True))
    if len(unscaled.lstrip("-")) > schema["precision"]:
        raise BadValueError(f"a decimal has more than the {schema['precision']} digits of its type")
    return Decimal(f"{unscaled}e-{schema['scale']}")


def _big_decimal(data: bytes, _schema: Any, _reader: Any) -> str:
    file = BytesIO(data)
    unscaled: Any = schemaless_reader(file, "bytes")
    scale: Any = schemaless_reader(file, "int")
    if abs(scale) > _MOST_SCALE:
        raise BadValueError(f"a decimal has a scale of {scale:,}, and the limit is {_MOST_SCALE:,}")
    return f"{Decimal(f'{int.from_bytes(unscaled, signed=True)}e{-scale}'):f}"


def _uuid(data: bytes | str, _schema: Any, _reader: Any) -> str:
    try:
        return str(UUID(bytes=data) if isinstance(data, bytes) else UUID(data))
    except ValueError:
        return str(data)


def _duration(data: bytes, _schema: Any, _reader: Any) -> str:
    """Decodes a duration as ISO 8601 text. Unlike fastavro's decoder, it does not take a month for 30 days."""
    months, days, millis = struct.unpack("<3I", data)
    return f"P{months}M{days}DT{Decimal(millis) / 1000}S"


def _time(micros_in_a_tick: int, ticks: int, _schema: Any, _reader: Any) -> str:
    """Decodes a time of day as text, since Python has no time 24:00:00."""
    seconds, micros = divmod(abs(ticks) * micros_in_a_tick, 10**6)
    fraction = f".{micros:06}".removesuffix("000") if micros else ""
    return f"{'-' if ticks < 0 else ''}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"


def _date(decode: Decode, number: int, schema: Any, reader: Any) -> Any:
    try:
        return decode(number, schema, reader)
    except (OverflowError, ValueError):
        raise BadValueError(OUT_OF_RANGE) from None


def _unchanged(value: Any, _schema: Any, _reader: Any) -> Any:
    return value


def _tolerantly(decode: Decode, value: Any, schema: Any, reader: Any) -> Any:
    try:
        return decode(value, schema, reader)
    except BadValueError as error:
        return BadValue(str(error))


_DECODERS: dict[tuple[str, str], Decode] = {
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("bytes", "big-decimal"): _big_decimal,
    ("string", "uuid"): _uuid,
    ("fixed", "uuid"): _uuid,
    ("fixed", "duration"): _duration,
    ("int", "time-millis"): partial(_time, 1000),
    ("long", "time-micros"): partial(_time, 1),
    ("int", "date"): partial(_date, LOGICAL_READERS["int-date"]),
    **{
        ("long", name): partial(_date, LOGICAL_READERS[f"long-{name}"])
        for name in ("timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros")
    },
    ("long", "timestamp-nanos"): _unchanged,
    ("long", "local-timestamp-nanos"): _unchanged,
}
for (_kind, _name), _decode in _DECODERS.items():
    LOGICAL_READERS[f"{_kind}-{_STRICT}{_name}"] = _decode
    LOGICAL_READERS[f"{_kind}-{_TOLERANT}{_name}"] = partial(_tolerantly, _decode)
