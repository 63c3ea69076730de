"""The values of number and datetime literals."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

import polars as pl

from headrace.data.types import DATETIME, DOUBLE, LONG, MOST_DIGITS
from headrace.formula.syntax import FormulaError, Literal, Span

_DIGITS = "[0-9][0-9_]*"
NUMBER = rf"0x[0-9a-fA-F]+|(?:{_DIGITS}(?:\.{_DIGITS})?|\.{_DIGITS})(?:[eE][+-]?{_DIGITS})?[dD]?"
DATETIME_LITERAL = (
    r"(?P<year>[0-9]{4})-(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})T"
    r"(?:(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{1,2}):(?P<second>[0-9]{1,2})(?:\.(?P<fraction>[0-9]+))?"
    r"(?P<offset>Z|[+-][0-9]{1,2}:[0-9]{1,2})?(?:@(?P<zone>`[^`]+`|[A-Za-z_]+(?:/[A-Za-z0-9_]+)*))?)?"
)
_MOST_CHARACTERS = 400


def number(text: str, span: Span, negative: bool) -> Literal:
    if len(text) > _MOST_CHARACTERS:
        raise FormulaError(f"a number may have {_MOST_CHARACTERS} characters at most", span)
    sign = "-" if negative else ""
    plain = sign + text.replace("_", "")
    if text.startswith("0x"):
        if len(text) > len("0x") + 16:
            raise FormulaError("a long has 16 hexadecimal digits at most", span)
        bits = int.from_bytes(int(text, 16).to_bytes(8), signed=True)
        return _long(-bits if negative else bits, span)
    if plain[-1] in "dD":
        if not re.fullmatch(r"[^eE]*(?:[eE][+-]?0*[0-9]{1,3})?[dD]", plain):
            raise FormulaError(f"a decimal has {MOST_DIGITS} digits at most", span)
        value = Decimal(plain[:-1])
        return Literal(span, value, decimal_type(value, span))
    if re.fullmatch("-?[0-9]+", plain):
        return _long(int(plain), span)
    if math.isinf(float(plain)):
        raise FormulaError("this is too large for a double", span)
    return Literal(span, float(plain), DOUBLE)


def decimal_type(value: Decimal, span: Span | None = None) -> pl.Decimal:
    """The type that holds this finite decimal as it is written."""
    scale = max(0, -int(value.as_tuple().exponent))
    if scale > MOST_DIGITS or (value and value.adjusted() + 1 + scale > MOST_DIGITS):
        raise FormulaError(f"a decimal has {MOST_DIGITS} digits at most", span)
    return pl.Decimal(MOST_DIGITS, scale)


def moment(text: str, span: Span) -> Literal:
    found = re.fullmatch(DATETIME_LITERAL, text)
    assert found is not None
    fraction = (found["fraction"] or "").rstrip("0")
    if len(fraction) > 6:
        raise FormulaError("a datetime is exact to the microsecond: give six digits after the point at most", span)
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    try:
        zone = _zone(found["offset"], found["zone"])
        value = datetime(year, month, day, hour, minute, second, int(fraction.ljust(6, "0")), zone).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise FormulaError(f"this is not a datetime: {error}", span) from None
    return Literal(span, value, DATETIME)


def _long(value: int, span: Span) -> Literal:
    if not -(2**63) <= value < 2**63:
        raise FormulaError("this is too large for a long", span, "End it with `d` for a decimal, or `.0` for a double.")
    return Literal(span, value, LONG)


def _zone(offset: str | None, name: str | None) -> tzinfo:
    if offset is not None and offset != "Z":
        hours, minutes = map(int, offset[1:].split(":"))
        if minutes > 59 or hours > 18:
            raise ValueError(f"{offset} is not an offset")
        return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if offset[0] == "-" else 1))
    if offset is not None or name is None:
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name.strip("`"))
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"there is no zone {name}") from None
