"""The kernel that finds the brackets and commas between JSON records, without parsing the records."""

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.formats.json.kernels.reading import CLOSE_DICT, CLOSE_LIST, COMMA, OPEN_DICT, OPEN_LIST
from headrace.formats.json.kernels.strings import BACKSLASH, QUOTE
from headrace.kernels.intrinsics import VECTOR, Bits, buffer, matches, memory_at, size_of, trailing_zeros

_ONE_FOR_A_BYTE = Bits(0x1111111111111111)


def find_tokens(address: int, size: int) -> int:
    """Notes each token outside strings after which the depth is at most 1, and the last token. Returns their count.

    If there is too little room for them, it counts them all the same. The block's slack is zeros.
    """
    buffers = memory_at(address, size, np.int64)
    data, depth = buffer(buffers, api.BLOCK, np.uint8), buffer(buffers, api.DEPTH, np.int64)[0]
    offsets, depths = buffer(buffers, api.OFFSETS, np.int64), buffer(buffers, api.DEPTHS, np.int64)
    spare, count = size_of(buffers, api.OFFSETS) // 8 - 1, 0
    escaped, in_string, last_at, last_tokens = -1, Bits(0), -1, Bits(0)
    for at in range(0, size_of(buffers, api.BLOCK) - api.SLACK, VECTOR):
        quotes = matches(data, at, (QUOTE,)) & _ONE_FOR_A_BYTE & ~Bits(escaped == at)
        backslashes = matches(data, at, (BACKSLASH,)) & _ONE_FOR_A_BYTE
        while backslashes:
            place = trailing_zeros(backslashes)
            backslashes &= backslashes - Bits(1)
            if at + (place >> 2) != escaped:
                escaped, quotes = at + (place >> 2) + 1, quotes & ~(Bits(16) << Bits(place))
        # Each byte's bit becomes the parity of the quotes up to it.
        inside = quotes ^ in_string
        for shift in (4, 8, 16, 32):
            inside ^= inside << Bits(shift)
        in_string = inside >> Bits(60)
        outside = _ONE_FOR_A_BYTE & ~inside
        brackets = matches(data, at, (OPEN_LIST, CLOSE_LIST, OPEN_DICT, CLOSE_DICT)) & outside
        tokens = brackets | matches(data, at, (COMMA,)) & outside
        last_at, last_tokens = at if tokens else last_at, tokens if tokens else last_tokens
        if not brackets and depth > 1:
            continue
        while tokens:
            place = at + (trailing_zeros(tokens) >> 2)
            tokens &= tokens - Bits(1)
            # Square brackets differ from curly ones by this bit.
            byte = data[place] | 0x20
            depth += int(byte == OPEN_DICT) - int(byte == CLOSE_DICT)
            offsets[min(count, spare)], depths[min(count, spare)] = place, depth
            count += depth <= 1
    while last_tokens & (last_tokens - Bits(1)):
        last_tokens &= last_tokens - Bits(1)
    offsets[min(count, spare)], depths[min(count, spare)] = last_at + (trailing_zeros(last_tokens) >> 2), depth
    return count + (depth > 1 and last_at >= 0)
