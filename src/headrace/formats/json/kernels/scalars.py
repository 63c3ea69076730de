"""Reads the JSON values that are neither strings, lists nor dicts, and tells their kinds as `JsonShape` does."""

import math

from headrace.formats.csv.kernels.numbers import DOT, MINUS, PLUS, ROUNDED_DIGITS, ZERO, parse_double, parse_long
from headrace.formats.json.kernels import interface as api
from headrace.formats.json.kernels.keys import first_bytes
from headrace.kernels.intrinsics import Bits, Memory, bits_of, called, inlined, load_word

_NULL, _TRUE, _FALSE, _NAN, _INFINITY = (
    Bits(int.from_bytes(word, "little")) for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)
_NINE, _LOWER_E, _LOWER_CASE = ord("9"), ord("e"), 0x20
_MOST_LONG_CHARACTERS = 15


@inlined
def read_scalar(data: Memory, start: int) -> tuple[int, int, int]:
    """Returns the value's end, its kind, which is 0 if it is invalid, and itself. A double is given as its bits."""
    if data[start] <= _NINE:
        end, value, is_proven = parse_long(data, start)
        if is_proven and data[end] != DOT and data[end] | _LOWER_CASE != _LOWER_E:
            return end, api.LONG if end - start <= _MOST_LONG_CHARACTERS else api.LARGE, value
        return _other_number(data, start)
    word = load_word(data, start)
    if first_bytes(word, 4) == _NULL:
        return start + 4, api.NULL, 0
    if first_bytes(word, 4) == _TRUE:
        return start + 4, api.BOOLEAN, 1
    if first_bytes(word, 5) == _FALSE:
        return start + 5, api.BOOLEAN, 0
    return _other_number(data, start)


@called
def _other_number(data: Memory, start: int) -> tuple[int, int, int]:
    end, value, is_proven, _ = parse_double(data, start, DOT, ROUNDED_DIGITS)
    first = start + (data[start] == MINUS)
    whole_end = _past_digits(data, first)
    if is_proven and end > whole_end and data[end] | _LOWER_CASE != _LOWER_E and not ZERO <= data[end] <= _NINE:
        return end, api.DOUBLE, value
    if whole_end == first:
        end, value = read_not_finite(data, start)
        return end, api.DOUBLE if end > start else 0, value
    end = first + 1 if data[first] == ZERO else whole_end
    if data[end] == DOT and ZERO <= data[end + 1] <= _NINE:
        end = _past_digits(data, end + 1)
    if data[end] | _LOWER_CASE == _LOWER_E:
        first = end + 1 + (data[end + 1] == MINUS or data[end + 1] == PLUS)
        if ZERO <= data[first] <= _NINE:
            end = _past_digits(data, first)
    return end, api.ODD_NUMBER, 0


@inlined
def _past_digits(data: Memory, at: int) -> int:
    while ZERO <= data[at] <= _NINE:
        at += 1
    return at


@inlined
def read_not_finite(data: Memory, start: int) -> tuple[int, int]:
    """Reads NaN or an infinity. Returns its end, or its start if there is none, and its bits."""
    if first_bytes(load_word(data, start), 3) == _NAN:
        return start + 3, bits_of(math.nan)
    is_negative = data[start] == MINUS
    if load_word(data, start + is_negative) == _INFINITY:
        return start + is_negative + 8, bits_of(-math.inf if is_negative else math.inf)
    return start, 0
