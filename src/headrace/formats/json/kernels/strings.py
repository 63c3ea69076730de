"""Reads and rewrites JSON strings. A NUL byte follows the record that they are in."""

import numpy as np

from headrace.kernels.intrinsics import Bits, Memory, called, inlined, load_word, store_word, trailing_zeros

QUOTE, BACKSLASH, SPACE, TAB, LF, CR = b'"\\ \t\n\r'

_U = ord("u")
_BLANKS = 1 << SPACE | 1 << TAB | 1 << LF | 1 << CR
_ONES = Bits(0x0101010101010101)
_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
_MEANINGS = np.array([_ESCAPES.get(code, -1) for code in range(256)], np.int16)
_LETTERS = np.array([next((key for key in b'"\\bfnrt' if _ESCAPES[key] == code), 0) for code in range(128)], np.uint8)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8).copy()
_HEX_VALUES = np.array([b"0123456789abcdef".find(bytes([code]).lower()) for code in range(256)], np.int8)
_CONTROL_ESCAPE = Bits(int.from_bytes(b"\\u00", "little"))


@inlined
def is_blank(byte: int) -> bool:
    return byte <= SPACE and _BLANKS >> byte & 1 != 0


@inlined
def past_blanks(data: Memory, at: int) -> int:
    while is_blank(data[at]):
        at += 1
    return at


@inlined
def plain_end(data: Memory, at: int) -> int:
    """The offset of the next quote, backslash or control character."""
    while True:
        word = load_word(data, at)
        # Changing one bit makes a quote the first byte after the control characters. Subtracting then borrows for all.
        low, backslashes = word ^ _ONES * Bits(2), word ^ _ONES * Bits(BACKSLASH)
        found = ((low - _ONES * Bits(SPACE + 1)) | (backslashes - _ONES)) & ~word & _ONES * Bits(0x80)
        if found:
            return at + (trailing_zeros(found) >> 3)
        at += 8


@inlined
def read_string(data: Memory, at: int, free: int) -> tuple[int, int, int]:
    """Reads the string whose quote is at `at`. Returns its end, or -1 if it is invalid, and the bounds of its text.

    The text of a string that has escapes is put at `free`.
    """
    end = plain_end(data, at + 1)
    if data[end] == QUOTE:
        return end + 1, at + 1, end
    end, stop = _unescape(data, at + 1, free)
    return end, free, stop


@called
def _unescape(data: Memory, at: int, out: int) -> tuple[int, int]:
    while True:
        end = plain_end(data, at)
        for done in range(0, end - at, 8):
            store_word(data, out + done, load_word(data, at + done))
        out += end - at
        if data[end] != BACKSLASH:
            return end + 1 if data[end] == QUOTE else -1, out
        at, code = _escape(data, end)
        if code < 0:
            return -1, out
        out = write_character(data, out, code)


@called
def _escape(data: Memory, at: int) -> tuple[int, int]:
    """Reads an escape. Returns its end and its code point, which is negative if it stands for no character."""
    if data[at + 1] != _U:
        return at + 2, int(_MEANINGS[data[at + 1]])
    code = _four_hex_digits(data, at + 2)
    if code >> 11 != 0xD800 >> 11:
        return at + 6, code
    low = _four_hex_digits(data, at + 8)
    if code >= 0xDC00 or data[at + 6] != BACKSLASH or data[at + 7] != _U or low >> 10 != 0xDC00 >> 10:
        return at, -1
    return at + 12, 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)


@inlined
def _four_hex_digits(data: Memory, at: int) -> int:
    """Their value, which is negative if any is not a digit."""
    code = 0
    for place in range(4):
        code = code << 4 | int(_HEX_VALUES[data[at + place]])
    return code


@called
def write_character(data: Memory, at: int, code: int) -> int:
    """Writes a code point as UTF-8, and returns where it ends."""
    if code < 0x80:
        data[at] = code
        return at + 1
    more = 1 + (code >= 0x800) + (code >= 0x10000)
    data[at] = 0xFF80 >> more & 0xFF | code >> 6 * more
    for place in range(1, more + 1):
        data[at + place] = 0x80 | code >> 6 * (more - place) & 0x3F
    return at + more + 1


@called
def write_escaped(data: Memory, at: int, code: int) -> int:
    """Writes a code point as Python's `json` does within a string, and returns where it ends."""
    if code < len(_LETTERS) and _LETTERS[code]:
        data[at], data[at + 1] = BACKSLASH, _LETTERS[code]
        return at + 2
    if code >= SPACE:
        return write_character(data, at, code)
    store_word(data, at, _CONTROL_ESCAPE)
    data[at + 4], data[at + 5] = _HEX_DIGITS[code >> 4], _HEX_DIGITS[code & 15]
    return at + 6


@called
def write_json(data: Memory, out: int, at: int, stop: int) -> int:
    """Writes valid JSON as `exact.json_of` does, which is never longer. Returns where it ends."""
    is_in_string = False
    while at < stop:
        byte = data[at]
        if byte == BACKSLASH:
            at, code = _escape(data, at)
            out = write_escaped(data, out, code)
        else:
            is_in_string ^= byte == QUOTE
            data[out] = byte
            at, out = at + 1, out + (is_in_string or byte > SPACE)
    return out
