"""The reading kernel, which walks a schema's nodes for each record, and appends each value to its node's column."""

import numpy as np

from headrace.formats.avro.kernels import interface as api
from headrace.kernels.intrinsics import (
    MOST_INLINE,
    Bits,
    Memory,
    buffer,
    copy_bytes,
    inlined,
    load_word,
    memory_at,
    size_of,
    view_words,
)

_DECIMAL_BYTES = 16
_PAST_THE_END = 2**62
"""The offset after a value that is not valid. It is past the end of any block."""


def read_blocks(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    data, blocks = buffer(buffers, api.DATA, np.uint8), buffer(buffers, api.BLOCKS, np.int64)
    nodes, at, filled = buffer(buffers, api.NODES, np.int64), 0, 0
    for block in range(size_of(buffers, api.BLOCKS) // 16):
        stop = blocks[2 * block]
        for _ in range(blocks[2 * block + 1]):
            node = 0
            while node != api.NONE:
                if nodes[node * api.NODE_WORDS + api.KIND] == api.NEXT_ITEM:
                    node, at = _next_item(buffers, nodes, node, data, at)
                else:
                    node, at, filled = _read_value(buffers, nodes, node, data, at, stop, filled)
                if at > stop:
                    return api.DAMAGED
        if at != stop:
            return api.DAMAGED
    return filled


@inlined
def _read_value(
    buffers: Memory, nodes: Memory, node: int, data: Memory, at: int, stop: int, filled: int
) -> tuple[int, int, int]:
    """Returns the next node, the next offset in the data, and how much of TEXTS is filled."""
    entry = node * api.NODE_WORDS
    kind, size, following = nodes[entry + api.KIND], nodes[entry + api.SIZE], nodes[entry + api.NEXT]
    row, null_branch = nodes[entry + api.COUNT], nodes[entry + api.NULL_BRANCH]
    nodes[entry + api.COUNT], has_room = row + 1, row < nodes[entry + api.CAPACITY]
    value, high, is_nil = 0, 0, False
    if null_branch != api.NONE:
        if data[at] != 0 and data[at] != 2:
            return following, _PAST_THE_END, filled
        is_nil, at = data[at] == 2 * null_branch, at + 1
    if is_nil:
        nodes[entry + api.NIL_COUNT] += 1
        if has_room:
            buffer(buffers, api.NODE_BUFFERS + 2 * node + 1, np.uint8)[row >> 3] &= ~(1 << (row & 7))
    elif kind == api.LONG:
        value, at = _long(data, at)
    elif kind == api.BYTES or kind == api.DECIMAL:
        if size == api.NONE:
            size, at = _long(data, at)
        if not 0 <= size <= stop - at:
            return following, _PAST_THE_END, filled
        if kind == api.DECIMAL:
            value, high, at = _decimal(data, at, size)
        else:
            value, high = view_words(data, at, size, 0, filled)
            if size > MOST_INLINE:
                filled = copy_bytes(buffer(buffers, api.TEXTS, np.uint8), filled, data, at, at + size)
            at += size
    elif kind == api.DOUBLE or kind == api.FLOAT:
        value, at = _signed(load_word(data, at)), at + (8 if kind == api.DOUBLE else 4)
    elif kind == api.BOOLEAN:
        value, at = 1 if data[at] else 0, at + 1
    elif kind == api.ENUM or kind == api.UNION:
        value, at = _long(data, at)
        if not 0 <= value < size:
            return following, _PAST_THE_END, filled
        if kind == api.UNION:
            following = buffer(buffers, api.BRANCHES, np.int64)[nodes[entry + api.LINK] + value]
    elif kind == api.ARRAY:
        following, nodes[entry + api.ITEMS] = nodes[entry + api.LINK], 0
    elif kind == api.RECORD and size:
        following = node + 1
    if has_room:
        values = buffer(buffers, api.NODE_BUFFERS + 2 * node, np.int64)
        if kind == api.BYTES or kind == api.DECIMAL:
            values[2 * row], values[2 * row + 1] = value, high
        elif kind != api.RECORD and kind != api.NULL:
            values[row] = value
    return following, at, filled


@inlined
def _next_item(buffers: Memory, nodes: Memory, node: int, data: Memory, at: int) -> tuple[int, int]:
    """Goes to an array's next item, or past its end. Items come in runs, each after its count, until a count of 0."""
    array = nodes[node * api.NODE_WORDS + api.LINK]
    entry = array * api.NODE_WORDS
    left = nodes[entry + api.LEFT]
    if not left:
        left, at = _long(data, at)
        if left < 0:
            # The run's size in bytes follows.
            left, at = -left, _long(data, at)[1]
    if left:
        nodes[entry + api.LEFT] = left - 1
        nodes[entry + api.ITEMS] += 1
        return array + 1, at
    if nodes[entry + api.COUNT] <= nodes[entry + api.CAPACITY]:
        buffer(buffers, api.NODE_BUFFERS + 2 * array, np.int64)[nodes[entry + api.COUNT] - 1] = nodes[entry + api.ITEMS]
    return nodes[entry + api.NEXT], at


@inlined
def _long(data: Memory, at: int) -> tuple[int, int]:
    """A zigzag number, which has seven bits in each byte, and the offset after it. It is 0 if it is too long."""
    bits = Bits(0)
    for index in range(10):
        byte = Bits(data[at + index])
        bits |= (byte & Bits(0x7F)) << Bits(7 * index)
        if byte < Bits(0x80 if index < 9 else 2):
            return _signed(bits >> Bits(1)) ^ -_signed(bits & Bits(1)), at + index + 1
    return 0, _PAST_THE_END


@inlined
def _decimal(data: Memory, at: int, size: int) -> tuple[int, int, int]:
    """The low and the high word of a signed number whose first byte is its highest, and the offset after it."""
    sign = -1 if size and data[at] >= 0x80 else 0
    low, high = sign, sign
    for index in range(size):
        if index >= _DECIMAL_BYTES and high >> 55 != sign:
            return 0, 0, _PAST_THE_END
        low, high = low << 8 | data[at + index], high << 8 | (low >> 56 & 0xFF)
    return low, high, at + size


@inlined
def _signed(bits: Bits) -> int:
    return int(np.int64(bits))
