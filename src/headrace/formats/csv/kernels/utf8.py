"""Checks UTF-8, in loops without branches, which the compiler turns into vector instructions."""

import numpy as np

from headrace.kernels.intrinsics import Memory, called

_Byte = np.uint8


@called
def is_utf8(data: Memory, start: int, stop: int) -> bool:
    """Whether the characters that start from `start` and before `stop` are valid. It looks at four bytes more.

    `start` must be at the start of a character.
    """
    highest = _Byte(0)
    for at in range(start, stop):
        highest = max(highest, _Byte(data[np.uint64(at)]))
    if highest < 0x80:
        return True
    if highest < 0xE0:
        return _has_only_pairs(data, start, stop)
    return _has_only_characters(data, start, stop)


@called
def _is_continuation(byte: np.uint8) -> bool:
    return bool(np.int8(byte) < np.int8(-0x40))


@called
def _has_only_pairs(data: Memory, start: int, stop: int) -> bool:
    """The check for text with no character of more than two bytes, such as that of most European languages."""
    is_wrong = _is_continuation(_Byte(data[start]))
    for at in range(start, stop):
        first, second = _Byte(data[np.uint64(at)]), _Byte(data[np.uint64(at + 1)])
        is_wrong |= ((first >= _Byte(0xC0)) != _is_continuation(second)) | (_Byte(first & _Byte(0xFE)) == _Byte(0xC0))
    return not is_wrong


@called
def _has_only_characters(data: Memory, start: int, stop: int) -> bool:
    """Each first byte must have just its number of continuation bytes, and no byte of ASCII may have any."""
    is_wrong = _is_continuation(_Byte(data[start]))
    for at in range(start, stop):
        first, second = _Byte(data[np.uint64(at)]), _Byte(data[np.uint64(at + 1)])
        has_two = _is_continuation(second)
        has_three = has_two & _is_continuation(_Byte(data[np.uint64(at + 2)]))
        has_four = has_three & _is_continuation(_Byte(data[np.uint64(at + 3)]))
        has_five = has_four & _is_continuation(_Byte(data[np.uint64(at + 4)]))
        is_miscounted = (
            ((first >= _Byte(0xC0)) != has_two)
            | ((first >= _Byte(0xE0)) != has_three)
            | ((first >= _Byte(0xF0)) != has_four)
            | has_five
        )
        # These are too long a form of a character, a surrogate, or above U+10FFFF.
        is_no_character = (
            (_Byte(first & _Byte(0xFE)) == _Byte(0xC0))
            | (first > _Byte(0xF4))
            | ((first == _Byte(0xE0)) & (second < _Byte(0xA0)))
            | ((first == _Byte(0xED)) & (second > _Byte(0x9F)))
            | ((first == _Byte(0xF0)) & (second < _Byte(0x90)))
            | ((first == _Byte(0xF4)) & (second > _Byte(0x8F)))
        )
        is_wrong |= (is_miscounted & (not _is_continuation(first))) | is_no_character
    return not is_wrong
