"""The kernel that finds each cell in a worksheet's XML, and reads those that are plain numbers."""

import numpy as np

from headrace.formats.csv.kernels.numbers import ANY_DIGITS, DOT, digits, parse_double
from headrace.formats.excel.kernels import interface as api
from headrace.kernels.intrinsics import (
    Bits,
    Memory,
    buffer,
    copy_bytes,
    first_match,
    inlined,
    load_word,
    memory_at,
    size_of,
)

_Literal = tuple[int, int]


def _literal(text: bytes) -> _Literal:
    """Up to eight bytes of ASCII as a word, and their count."""
    return int.from_bytes(text, "little"), len(text)


_CELL, _STYLE, _NUMBER_TYPE, _CELL_END = map(_literal, (b'<c r="', b' s="', b' t="n"', b"</c>"))
_VALUE, _VALUE_END, _FORMULA, _FORMULA_END = map(_literal, (b"<v>", b"</v></c>", b"<f", b"</f>"))
_ROW, _ROW_END, _DATA_END, _EMPTY_END = map(_literal, (b'<row r="', b"</row>", b"</sheetD", b"/>"))
_LESS, _GREATER, _SLASH, _QUOTE, _EQUALS, _SPACE, _BANG, _QUESTION, _A, _Z = b'<>/"= !?AZ'
_NONE = -1
_NAN = 0x7FF8000000000000


def scan_cells(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    state, xml = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.XML, np.uint8)
    places, numbers = buffer(buffers, api.PLACES, np.int64), buffer(buffers, api.NUMBERS, np.int64)
    markup, ends = buffer(buffers, api.MARKUP, np.uint8), buffer(buffers, api.MARKUP_ENDS, np.int64)
    at, count, marked, ends[0] = 0, 0, 0, 0
    while at < state[api.STOP] and not _has(xml, at, _DATA_END):
        if _has(xml, at, _CELL):
            start, place = _reference(xml, at + _CELL[1])
            if place == _NONE:
                return api.IRREGULAR
            at, style = _style(xml, start)
            if _has(xml, at, _EMPTY_END):
                at += _EMPTY_END[1]
                continue
            at, number = _number(xml, at) if _shows_numbers(buffers, style) else (_NONE, _NAN)
            if at == _NONE:
                at = _cell_end(xml, start)
                if at == _NONE:
                    return api.IRREGULAR
                ends[marked + 1] = copy_bytes(markup, ends[marked], xml, start, at)
                marked += 1
            places[count], numbers[count] = place, number
            count += 1
        elif _has(xml, at, _ROW):
            end, row = digits(xml, at + _ROW[1], Bits(0))
            is_numbered = end - at - _ROW[1] < 8 and row != Bits(0) and xml[end] == _QUOTE
            at = _tag_end(xml, end + 1) if is_numbered else _NONE
            if at == _NONE:
                return api.IRREGULAR
        elif _has(xml, at, _ROW_END):
            at += _ROW_END[1]
        elif 0 < xml[at] <= _SPACE:
            at += 1
        else:
            return api.IRREGULAR
    state[api.CELL_COUNT], state[api.MARKUP_COUNT] = count, marked
    return api.DONE if at < state[api.STOP] else api.NEEDS_MORE


@inlined
def _has(xml: Memory, at: int, literal: _Literal) -> bool:
    word, size = literal
    return bool((load_word(xml, at) ^ Bits(word)) << Bits(64 - 8 * size) == Bits(0))


@inlined
def _reference(xml: Memory, start: int) -> tuple[int, int]:
    """Reads a reference such as `B7`, and the quote after it. Returns their end, and the cell's place or _NONE."""
    at, column = start, 0
    while at < start + 3 and _A <= xml[at] <= _Z:
        at, column = at + 1, 26 * column + xml[at] - _A + 1
    end, value = digits(xml, at, Bits(0))
    row = int(np.int64(value))
    is_valid = 0 < column <= 1 << api.COLUMN_BITS and end - at < 8 and row > 0 and xml[end] == _QUOTE
    return end + 1, (row - 1) << api.COLUMN_BITS | column - 1 if is_valid else _NONE


@inlined
def _style(xml: Memory, at: int) -> tuple[int, int]:
    """Reads any style, and any type that says `number`. Returns their end, and the index in NUMBER_STYLES."""
    index = 0
    if _has(xml, at, _STYLE):
        end, style = digits(xml, at + _STYLE[1], Bits(0))
        if 0 < end - at - _STYLE[1] < 8 and xml[end] == _QUOTE:
            at, index = end + 1, int(np.int64(style)) + 1
    return at + _NUMBER_TYPE[1] if _has(xml, at, _NUMBER_TYPE) else at, index


@inlined
def _shows_numbers(buffers: Memory, style: int) -> bool:
    return style < size_of(buffers, api.NUMBER_STYLES) and buffer(buffers, api.NUMBER_STYLES, np.uint8)[style] != 0


@inlined
def _number(xml: Memory, at: int) -> tuple[int, int]:
    """Reads the rest of a cell that has a number, after any formula. Returns its end, or _NONE, and the number."""
    if xml[at] != _GREATER:
        return _NONE, _NAN
    at += 1
    if _has(xml, at, _FORMULA) and (xml[at + 2] == _GREATER or xml[at + 2] == _SPACE):
        at = _tag_end(xml, at + _FORMULA[1])
        if at != _NONE and xml[at - 2] != _SLASH:
            at = first_match(xml, at, (_LESS, 0))
            at = at + _FORMULA_END[1] if _has(xml, at, _FORMULA_END) else _NONE
    if at == _NONE or not _has(xml, at, _VALUE):
        return _NONE, _NAN
    end, bits, is_proven, _ = parse_double(xml, at + _VALUE[1], DOT, ANY_DIGITS)
    return (end + _VALUE_END[1], bits) if is_proven and _has(xml, end, _VALUE_END) else (_NONE, _NAN)


@inlined
def _tag_end(xml: Memory, at: int) -> int:
    """The offset after a tag whose remaining attributes start at `at`, or _NONE if they are malformed."""
    while True:
        at = first_match(xml, at, (_GREATER, _QUOTE, _LESS, 0))
        if xml[at] == _GREATER:
            return at + 1
        if xml[at] != _QUOTE or xml[at - 1] != _EQUALS:
            return _NONE
        at = first_match(xml, at + 1, (_QUOTE, _GREATER, _LESS, 0))
        if xml[at] != _QUOTE:
            return _NONE
        at += 1


@inlined
def _cell_end(xml: Memory, start: int) -> int:
    """The offset after a cell, or _NONE if that may be in a comment or the like."""
    at = _tag_end(xml, start)
    if at == _NONE or xml[at - 2] == _SLASH:
        return at
    while True:
        at = first_match(xml, at, (_LESS, 0))
        if _has(xml, at, _CELL_END):
            return at + _CELL_END[1]
        if xml[at] == 0 or xml[at + 1] == _BANG or xml[at + 1] == _QUESTION or _has(xml, at, _CELL):
            return _NONE
        at += 1
