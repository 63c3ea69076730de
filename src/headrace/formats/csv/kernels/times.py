"""Parses ISO 8601 dates and times. Each parser returns where the value ends, or its start if it proves none there."""

import numpy as np

from headrace.formats.csv.kernels.numbers import DOT, MINUS, PLUS, POWERS_OF_TEN, digits, non_digits
from headrace.kernels.intrinsics import Bits, Memory, called, inlined, load_word

_COLON, _SPACE, _T, _Z = b": TZ"
_YEAR_AND_MONTH = Bits(int.from_bytes(b"0000-00-", "little"))
_DASHES = Bits(0xFF0000FF00000000)
_DAYS_IN_MONTH = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], np.int64)
_DAYS_BEFORE_MONTH = np.cumsum(_DAYS_IN_MONTH) - _DAYS_IN_MONTH
_DAYS_BEFORE_1970 = 719_162
_FRACTION_DIGITS = 6


@inlined
def _two_digits(data: Memory, at: int) -> int:
    """Their value, or 100 if they are not both digits."""
    tens, ones = data[at] - 48, data[at + 1] - 48
    return tens * 10 + ones if (Bits(tens) < Bits(10)) & (Bits(ones) < Bits(10)) else 100


@inlined
def parse_date(data: Memory, start: int) -> tuple[int, int]:
    """Its value is in days since 1970."""
    numerals = load_word(data, start) ^ _YEAR_AND_MONTH
    if non_digits(numerals) | (numerals & _DASHES):
        return start, 0
    pairs = np.int64(numerals * Bits(10) + (numerals >> Bits(8)))
    year, month, day = (pairs & 255) * 100 + (pairs >> 16 & 255), pairs >> 40 & 255, _two_digits(data, start + 8)
    if year == 0 or month == 0 or month > 12 or day == 0:
        return start, 0
    # The years up to this one whose 29 February, if they have one, has passed.
    years = np.uint32(year - (month <= 2))
    leap_days = np.int64(years // np.uint32(4) - years // np.uint32(100) + years // np.uint32(400))
    if day > _DAYS_IN_MONTH[Bits(month)] and not (month == 2 and day == 29 and _is_leap_year(year)):
        return start, 0
    return start + 10, int((year - 1) * 365 + leap_days + _DAYS_BEFORE_MONTH[Bits(month)] + day - 1 - _DAYS_BEFORE_1970)


@called
def _is_leap_year(year: np.int64) -> bool:
    return bool(year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))


@called
def parse_datetime(data: Memory, start: int, has_zone: bool, is_inferred: int) -> tuple[int, int]:
    """Its value is in microseconds since 1970. An inferred field cannot have an offset from UTC."""
    at, days = parse_date(data, start)
    if at == start or not (data[at] == _T or data[at] == _SPACE):
        return start, 0
    hour, minute = _two_digits(data, at + 1), _two_digits(data, at + 4)
    if hour > 23 or minute > 59 or data[at + 3] != _COLON:
        return start, 0
    at, second, microsecond = at + 6, 0, 0
    if data[at] == _COLON:
        at, second = at + 3, _two_digits(data, at + 1)
        if second > 59:
            return start, 0
        if data[at] == DOT:
            end, fraction = digits(data, at + 1, Bits(0))
            if not 0 < end - at - 1 <= _FRACTION_DIGITS:
                return start, 0
            at, microsecond = end, int(np.int64(fraction) * POWERS_OF_TEN[_FRACTION_DIGITS - (end - at - 1)])
    if has_zone:
        end, offset = _zone(data, at)
        if end == at or (is_inferred and (offset != 0 or data[at] == MINUS)):
            return start, 0
        at, minute = end, minute - offset
    return at, (((days * 24 + hour) * 60 + minute) * 60 + second) * 10**_FRACTION_DIGITS + microsecond


@inlined
def _zone(data: Memory, start: int) -> tuple[int, int]:
    """Reads `Z`, `+01` or `+01:00`. Its value is in minutes."""
    if data[start] == _Z:
        return start + 1, 0
    end, hours, minutes = start + 3, _two_digits(data, start + 1), 0
    if data[end] == _COLON:
        end, minutes = end + 3, _two_digits(data, end + 1)
    if hours > 14 or minutes > 59 or not (data[start] == PLUS or data[start] == MINUS):
        return start, 0
    return end, (hours * 60 + minutes) * (1 if data[start] == PLUS else -1)
