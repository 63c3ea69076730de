"""Puts values into the Arrow columns of nodes. The columns start out as zeros, which is all nil."""

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.formats.json.kernels.keys import first_bytes
from headrace.kernels.intrinsics import Bits, Memory, buffer, copy_bytes, inlined, load_word, memory_at, size_of

MOST_INLINE = 12
"""A text of up to this many bytes lies in its view."""


@inlined
def set_bit(buffers: Memory, index: int, row: int, bit: int) -> None:
    buffer(buffers, index, np.uint8)[row >> 3] |= bit << (row & 7)


@inlined
def put_text(buffers: Memory, column: int, row: int, text: tuple[Memory, int, int], free: int) -> int:
    """Sets a view. A long text is kept at `free` in its own buffer, and the result is how many bytes that takes."""
    (work, start, stop), views = text, buffer(buffers, column + api.VALUES, np.int64)
    size, head = stop - start, load_word(work, start)
    views[2 * row] = size | int(np.int64(first_bytes(head, min(size, 4)) << Bits(32)))
    if size > MOST_INLINE:
        views[2 * row + 1] = free << 32
        if start != free:
            copy_bytes(work, free, work, start, stop)
        return size
    rest = load_word(work, start + 4)
    views[2 * row + 1] = int(np.int64(rest if size == MOST_INLINE else first_bytes(rest, max(0, size - 4))))
    return 0


@inlined
def add_item(buffers: Memory, nodes: Memory, node: int, column: int, row: int) -> int:
    """Adds an item to the list or the map in this row, and returns the item's own row."""
    count = nodes[node + api.COUNT]
    nodes[node + api.COUNT] = buffer(buffers, column + api.VALUES, np.int64)[row + 1] = count + 1
    return min(count, nodes[node + api.CAPACITY])


def gather_texts(address: int, size: int) -> int:
    """Moves long texts from WORK to each column's own buffer, so that no column keeps another's in memory."""
    buffers = memory_at(address, size, np.int64)
    work, first = buffer(buffers, api.WORK, np.uint8), buffer(buffers, api.STATE, np.int64)[api.FIRST_COLUMN]
    for column in range(first, size // 16, api.COLUMN_BUFFERS):
        if size_of(buffers, column + api.TEXTS):
            views, texts = buffer(buffers, column + api.VALUES, np.int64), buffer(buffers, column + api.TEXTS, np.uint8)
            end = 0
            for view in range(0, size_of(buffers, column + api.VALUES) // 8, 2):
                length = views[view] & 0xFFFFFFFF
                if length > MOST_INLINE:
                    start, views[view + 1] = views[view + 1] >> 32, end << 32
                    end = copy_bytes(texts, end, work, start, start + length)
    return 0
