"""Parses plainly spelled numbers. Each parser returns where it has stopped, the value, and whether that is proven.

They accept only some of what `text_fields.convert` accepts, and give the same values for that. Where they stop does not
depend on the value, so that the processor can start on the next field before it has worked this one out.
"""

from fractions import Fraction

import numpy as np

from headrace.kernels.intrinsics import (
    Bits,
    Memory,
    bits_of,
    called,
    double_of,
    fused_multiply_add,
    inlined,
    load_word,
    trailing_zeros,
)

MINUS, PLUS, DOT, ZERO = b"-+.0"
ZEROS = Bits(0x3030303030303030)
POWERS_OF_TEN = np.array([10**exponent for exponent in range(19)], np.int64)
# What the digits of a double must be, if there are more than 15: any; just those that it prints as, which are the
# fewest that identify it and of those the nearest; or the double rounded to as many digits. IS_INFERRED is 0 or 1.
ANY_DIGITS, PRINTED_DIGITS, ROUNDED_DIGITS = range(3)

_LOWER_E, _LOWER_CASE = ord("e"), 0x20
_MOST_DIGITS = 19
_SHORT = 10**15
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_MOST_EXACT_POWER = len(_EXACT_POWERS) - 1
_MOST_POWER = 280
_ALL_POWERS = [Fraction(10) ** exponent for exponent in range(-_MOST_POWER, _MOST_POWER + 1)]
_POWERS = np.array([float(power) for power in _ALL_POWERS])
_POWER_RESTS = np.array([float(power - Fraction(float(power))) for power in _ALL_POWERS])
_MOST_MANTISSA = 9 * 10**18
_FRACTION_BITS = 52
_MARGIN = 1e-6


@inlined
def non_digits(numerals: Bits) -> Bits:
    """The top bit of each byte that is above 9. After the first such byte, others may be set too."""
    return ((numerals + Bits(0x7676767676767676)) | numerals) & Bits(0x8080808080808080)


@inlined
def _eight_digits(data: Memory, at: int) -> tuple[int, Bits]:
    """How many digits the next eight bytes start with, and their value."""
    numerals = load_word(data, at) ^ ZEROS
    count = trailing_zeros(non_digits(numerals)) >> 3
    # Two shifts, as one of 64 bits is undefined.
    half = Bits(32 - 4 * count)
    value = (numerals << half) << half
    # Each product joins neighbouring digits, then pairs, then fours.
    value = (value * Bits(10 << 8 | 1) >> Bits(8)) & Bits(0x00FF00FF00FF00FF)
    value = (value * Bits(100 << 16 | 1) >> Bits(16)) & Bits(0x0000FFFF0000FFFF)
    return count, value * Bits(10_000 << 32 | 1) >> Bits(32)


@inlined
def digits(data: Memory, at: int, before: Bits) -> tuple[int, Bits]:
    """Reads digits as if they followed the number `before`. Past 19 in all, the number is wrong."""
    while True:
        count, value = _eight_digits(data, at)
        at, before = at + count, before * Bits(POWERS_OF_TEN[Bits(count)]) + value
        if count < 8:
            return at, before


@inlined
def _whole_part(data: Memory, start: int) -> tuple[int, int, Bits]:
    """Reads any minus sign and the digits after it. Returns where they end, their count, and their value.

    The count is 0 if there is none or they have a needless leading zero.
    """
    first = start
    count, value = _eight_digits(data, start)
    end = start + count
    if count == 0 or count == 8:
        first += data[start] == MINUS
        end, value = digits(data, max(first, end), value)
    return end, 0 if (data[first] == ZERO) & (end - first > 1) else end - first, value


@inlined
def parse_long(data: Memory, start: int) -> tuple[int, int, bool]:
    end, count, size = _whole_part(data, start)
    value = int(np.int64(size))
    if 0 < count == end - start < _MOST_DIGITS:
        return end, value, True
    is_negative = data[start] == MINUS
    if not 0 < count <= _MOST_DIGITS or value < is_negative:
        return end, 0, False
    return end, -value if is_negative else value, True


@inlined
def _mantissa(data: Memory, start: int, point: int) -> tuple[int, int, int]:
    """Reads a number up to any exponent. Returns its end, its digits as one number, and how many follow the point.

    That number is negative unless it is proven.
    """
    end, count, value = _whole_part(data, start)
    is_valid, places = count > 0, 0
    if data[end] == point:
        first, is_below_one = end + 1, value == 0 and count == 1
        end, value = digits(data, first, value)
        places = end - first
        is_valid, count = is_valid & (places > 0), count + places - is_below_one
        while count > _MOST_DIGITS and is_below_one and data[first] == ZERO:
            first, count = first + 1, count - 1
    return end, int(np.int64(value)) if is_valid & (count <= _MOST_DIGITS) else -1, places


@inlined
def parse_decimal(data: Memory, start: int, point: int, scale: int, limit: int) -> tuple[int, int, bool]:
    """Its value is unscaled. The scale is at most 18, and `limit` is the least power of ten that is too large."""
    end, value, places = _mantissa(data, start, point)
    if places > scale or not 0 <= value < limit // POWERS_OF_TEN[scale - places]:
        return end, 0, False
    value *= POWERS_OF_TEN[scale - places]
    return end, -value if data[start] == MINUS else value, True


@inlined
def parse_double(data: Memory, start: int, point: int, rule: int) -> tuple[int, int, bool, bool]:
    """Its value is the double's bits. The last result is true if it has a decimal comma."""
    end, value, places = _mantissa(data, start, point)
    has_comma = places > 0 and point != DOT
    if 0 <= value < _SHORT and places <= _MOST_EXACT_POWER and data[end] | _LOWER_CASE != _LOWER_E:
        # Both numbers are exact as doubles, so their quotient is rounded correctly.
        number = value / _EXACT_POWERS[Bits(places)]
    else:
        exponent = 0
        if data[end] | _LOWER_CASE == _LOWER_E and not has_comma:
            end, exponent = _exponent(data, end, places > 0)
        number = _nearest_double(value, places, exponent, PRINTED_DIGITS if has_comma else rule)
        if number < 0:
            return end, 0, False, False
    # Outside this range a double is written with an exponent, so changing the comma would not do.
    if has_comma and value != 0 and not 1e-5 <= number < 1e16:
        return end, 0, False, False
    return end, bits_of(-number if data[start] == MINUS else number), True, has_comma


@called
def _exponent(data: Memory, at: int, follows_point: bool) -> tuple[int, int]:
    """Reads the exponent whose `e` is at `at`. `12E3`, with neither a point nor a sign, is taken for a code."""
    has_sign = data[at + 1] == MINUS or data[at + 1] == PLUS
    first = at + 1 + has_sign
    end, size = digits(data, first, Bits(0))
    if not (0 < end - first <= 3 and (has_sign or follows_point)):
        return at, 0
    return end, -int(np.int64(size)) if data[at + 1] == MINUS else int(np.int64(size))


@called
def _nearest_double(value: int, places: int, exponent: int, rule: int) -> float:
    """The double that is nearest to some digits, or -1 if that is not proven or the digits break the rule."""
    if not 0 < value < _MOST_MANTISSA:
        return -1.0 if value else 0.0
    while places > 0 and value % 10 == 0:
        value, places = value // 10, places - 1
    scale = places - exponent
    if value < _SHORT and abs(scale) <= _MOST_EXACT_POWER:
        return float(value / _EXACT_POWERS[scale] if scale >= 0 else value * _EXACT_POWERS[-scale])
    must_print_alike = rule != ANY_DIGITS and value >= _SHORT
    if abs(scale) > _MOST_POWER or (must_print_alike and places == 0):
        return -1.0
    # The digits and the power of ten are each held as the sum of two doubles, which is exact to some 30 digits.
    high, power, power_rest = float(value), _POWERS[scale + _MOST_POWER], _POWER_RESTS[scale + _MOST_POWER]
    low = float(value - int(high))
    guess = high / power
    number = guess + (fused_multiply_add(-guess, power, high) - guess * power_rest + low) / power
    # In units of the last digit: how far the digits are above the double, and how far it reaches on each side.
    error = fused_multiply_add(-number, power, high) - number * power_rest + low
    bits = bits_of(number)
    reach = double_of(((bits >> _FRACTION_BITS) - _FRACTION_BITS - 1) << _FRACTION_BITS) * power
    is_power_of_two = bits & (2**_FRACTION_BITS - 1) == 0
    if is_power_of_two or abs(error) > reach * (1 - _MARGIN):
        return -1.0
    from_shorter = value % 10 - error
    is_shortest = min(from_shorter, 10 - from_shorter) > reach * (1 + _MARGIN)
    is_printed = abs(error) < 0.5 - _MARGIN and (is_shortest or rule == ROUNDED_DIGITS)
    return float(number) if is_printed or not must_print_alike else -1.0
