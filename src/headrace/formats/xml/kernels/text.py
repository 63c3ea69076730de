"""Decodes XML's text and attribute values, and writes them as JSON strings."""

from headrace.formats.json.kernels.keys import first_bytes
from headrace.formats.json.kernels.strings import (
    BACKSLASH,
    CR,
    LF,
    QUOTE,
    SPACE,
    TAB,
    plain_end,
    write_character,
    write_escaped,
)
from headrace.formats.xml.kernels.markup import GREATER, LESS, OPEN_BRACKET, find, is_special, past_special
from headrace.kernels.intrinsics import Bits, Memory, called, copy_bytes, first_match, inlined, load_word

_AMPERSAND, _HASH, _SEMICOLON, _X, _APOSTROPHE, _ZERO, _NINE, _A = b"&#;x'09a"
_LT, _GT, _AMP, _QUOT, _APOS = (
    Bits(int.from_bytes(name, "little")) for name in (b"&lt;", b"&gt;", b"&amp;", b"&quot;", b"&apos;")
)
_LAST_CHARACTER = 0x10FFFF


@inlined
def simple_end(data: Memory, at: int) -> int:
    """The end of the text from here that is spelled alike in XML and in JSON, and has no line end."""
    return first_match(data, at, (LESS, _AMPERSAND, QUOTE, BACKSLASH, LF, CR, TAB, 0))


@called
def _reference(data: Memory, start: int) -> tuple[int, int]:
    """Reads a reference to a character. Returns its end and its code point. An unknown one is read as `&` alone."""
    word = load_word(data, start)
    if first_bytes(word, 4) == _LT or first_bytes(word, 4) == _GT:
        return start + 4, LESS if first_bytes(word, 4) == _LT else GREATER
    if first_bytes(word, 5) == _AMP:
        return start + 5, _AMPERSAND
    if first_bytes(word, 6) == _QUOT or first_bytes(word, 6) == _APOS:
        return start + 6, QUOTE if first_bytes(word, 6) == _QUOT else _APOSTROPHE
    is_hex = data[start + 2] == _X
    at, code = start + 2 + is_hex, 0
    while data[start + 1] == _HASH and data[at] >= _ZERO and 0 <= code <= _LAST_CHARACTER:
        if data[at] == _SEMICOLON:
            return at + 1, code
        digit = data[at] - _ZERO if data[at] <= _NINE else ((data[at] | 0x20) - _A + 10) & 15
        at, code = at + 1, code * (16 if is_hex else 10) + digit
    return start + 1, _AMPERSAND


@called
def decode(data: Memory, at: int, stop: int, scratch: Memory, size: int, is_value: int, is_cdata: int) -> int:
    """Adds some text to the `size` bytes in `scratch`, and returns their new size, which grows by no more than it."""
    while True:
        end = min(stop, first_match(data, at, (_AMPERSAND, CR, LF, TAB, LESS, QUOTE, 0)))
        size = copy_bytes(scratch, size, data, at, end)
        if end == stop:
            return size
        at, code = end + 1, data[end] + 0
        if code == _AMPERSAND and not is_cdata:
            at, code = _reference(data, end)
        elif code <= CR:
            at += code == CR and data[at] == LF
            code = SPACE if is_value else LF if code == CR else code
        size, stop = write_character(scratch, size, code), max(at, stop)


@called
def read_text(data: Memory, at: int, scratch: Memory) -> tuple[int, int]:
    """Decodes text into `scratch`, up to the next tag. Returns where that starts, or -1, and the text's size."""
    size = 0
    while True:
        stop = find(data, at, LESS)
        if stop < 0:
            break
        size = decode(data, at, stop, scratch, size, 0, 0)
        if not is_special(data, stop):
            return stop, size
        at = past_special(data, stop)
        if at < 0:
            break
        if data[stop + 2] == OPEN_BRACKET and at - stop >= len("<![CDATA[]]>"):
            size = decode(data, stop + len("<![CDATA["), at - len("]]>"), scratch, size, 0, 1)
    return -1, 0


@inlined
def _is_indentation(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB) | (byte == LF)


@called
def without_indentation(text: Memory, size: int) -> tuple[int, int]:
    """The bounds of a text without any line ends at its two ends, and the blanks that `elements` drops with them."""
    at, start, stop, has_line_end = 0, 0, size, False
    while at < size and _is_indentation(text[at]):
        at, has_line_end = at + 1, has_line_end | (text[at] == LF)
    start, at = at if has_line_end else 0, size - 1
    while at >= start and _is_indentation(text[at]):
        at, stop = at - 1, at if text[at] == LF else stop
    return start, stop


@called
def write_string(out: Memory, at: int, scratch: Memory, start: int, stop: int) -> int:
    """Writes decoded text as a JSON string, which takes up to six times its size. Returns where it ends."""
    out[at], scratch[stop] = QUOTE, 0
    at += 1
    while True:
        end = plain_end(scratch, start)
        at = copy_bytes(out, at, scratch, start, end)
        if end == stop:
            out[at] = QUOTE
            return at + 1
        at, start = write_escaped(out, at, scratch[end] + 0), end + 1
