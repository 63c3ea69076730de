"""The reading kernel, which checks JSON records against a tree of nodes, and puts their values into Arrow columns.

Each record gets a row. A record that is not marked in PROVEN may have left some values there, and must be read by the
exact parser.
"""

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.formats.json.kernels.columns import MOST_INLINE, add_item, put_text, set_bit
from headrace.formats.json.kernels.keys import find_key, hash_of, is_new_key, may_be_loose_key
from headrace.formats.json.kernels.scalars import read_not_finite, read_scalar
from headrace.formats.json.kernels.strings import QUOTE, past_blanks, read_string, write_json
from headrace.kernels.intrinsics import VECTOR, Memory, bits_of, buffer, copy_vector, inlined, memory_at, size_of

OPEN_LIST, CLOSE_LIST, OPEN_DICT, CLOSE_DICT, COMMA, COLON = b"[]{},:"


def read_records(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    proven, work = buffer(buffers, api.PROVEN, np.uint8), buffer(buffers, api.WORK, np.uint8)
    free, serial = buffer(buffers, api.STATE, np.int64)[api.FIRST_TEXT], 0
    for row in range(size_of(buffers, api.PROVEN)):
        proven[row], free, serial = _read_record(buffers, row, _copy_record(buffers, work, row), free, serial)
    return 0


@inlined
def _copy_record(buffers: Memory, work: Memory, row: int) -> int:
    """Copies a record to where it has a NUL byte and slack after it. Returns its size."""
    views = buffer(buffers, api.RECORDS, np.int64)
    size, place = views[2 * row] & 0xFFFFFFFF, views[2 * row + 1]
    index, start = api.RECORDS, 16 * row + 4
    if size > MOST_INLINE:
        index, start = api.READ_BUFFERS + (place & 0xFFFFFFFF), place >> 32
    source = buffer(buffers, index, np.uint8)
    if size >= VECTOR:
        at = 0
        while at < size - VECTOR:
            copy_vector(work, at, source, start + at)
            at += VECTOR
        copy_vector(work, size - VECTOR, source, start + size - VECTOR)
    else:
        for at in range(size):
            work[at] = source[start + at]
    work[size] = 0
    return size


@inlined
def _read_record(buffers: Memory, row: int, size: int, free: int, serial: int) -> tuple[bool, int, int]:
    """Returns whether the record is proven, where WORK is free, and the serial number of the last dict so far."""
    state, data = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.WORK, np.uint8)
    nodes, stack = buffer(buffers, api.NODES, np.int64), buffer(buffers, api.STACK, np.int64)
    columns, first_serial, spare_keys = state[api.FIRST_COLUMN], serial + 1, state[api.MOST_KEYS]
    at, node, top = past_blanks(data, 0), state[api.ROOT], -api.OPEN_WORDS
    while True:
        start = at
        at, kind, value, first, stop = _read_value(data, start, free, state[api.IS_MARKUP])
        if (nodes[node + api.AS_ITEM] | nodes[node + api.AS_MEMBER]) & kind:
            node, row = _wrap(buffers, columns, node, row, kind)
        if not nodes[node + api.ACCEPTS] & kind:
            return False, free, serial
        form, column = nodes[node + api.FORM], columns + nodes[node + api.COLUMN]
        if form != api.NO_COLUMN and kind != api.NULL and (form != api.TO_STRUCT or kind == api.DICT):
            set_bit(buffers, column + api.VALIDITY, row, 1)
            if form == api.TO_LONG or form == api.TO_DOUBLE:
                is_widened = form == api.TO_DOUBLE and kind == api.LONG
                buffer(buffers, column + api.VALUES, np.int64)[row] = bits_of(float(value)) if is_widened else value
            elif form == api.TO_BOOLEAN:
                set_bit(buffers, column + api.VALUES, row, value)
            elif form <= api.TO_JSON and kind < api.LIST:
                if form == api.TO_JSON:
                    first, stop = free, write_json(data, free, start, at)
                free = _keep_text(buffers, columns, node, row, (data, first, stop), free)
        is_first = kind >= api.LIST
        if is_first:
            top, serial = top + api.OPEN_WORDS, serial + 1
            if 8 * top >= size_of(buffers, api.STACK):
                return False, free, serial
            stack[top + api.OPEN_NODE], stack[top + api.OPEN_ROW] = node, row
            stack[top + api.OPEN_START], stack[top + api.OPEN_SERIAL] = start, serial if kind == api.DICT else 0

        while True:
            at = past_blanks(data, at)
            if top < 0:
                return at == size, free, serial
            node, row, own_serial = stack[top + api.OPEN_NODE], stack[top + api.OPEN_ROW], stack[top + api.OPEN_SERIAL]
            form = nodes[node + api.FORM]
            if data[at] != (CLOSE_DICT if own_serial else CLOSE_LIST):
                break
            at += 1
            if form == api.TO_TEXT or form == api.TO_JSON:
                stop = write_json(data, free, stack[top + api.OPEN_START], at)
                free = _keep_text(buffers, columns, node, row, (data, free, stop), free)
            top, is_first = top - api.OPEN_WORDS, False

        if not is_first:
            if data[at] != COMMA:
                return False, free, serial
            at = past_blanks(data, at + 1)
        if not own_serial:
            if form == api.TO_LIST:
                row = add_item(buffers, nodes, node, columns + nodes[node + api.COLUMN], row)
            node = nodes[node + api.ITEM]
            continue
        spare_keys -= top == 0
        if data[at] != QUOTE or spare_keys < 0:
            return False, free, serial
        at, first, stop = read_string(data, at, free)
        if at < 0:
            return False, free, serial
        member = _member(buffers, node, (data, first, stop), free, own_serial, first_serial)
        at = past_blanks(data, at)
        if member == api.REFUSED or data[at] != COLON:
            return False, free, serial
        if form == api.TO_MAP:
            row = add_item(buffers, nodes, node, columns + nodes[node + api.COLUMN], row)
            free = _keep_text(buffers, columns, nodes[node + api.ENTRY_KEY], row, (data, first, stop), free)
        at, node = past_blanks(data, at + 1), member


@inlined
def _read_value(data: Memory, start: int, free: int, is_markup: int) -> tuple[int, int, int, int, int]:
    """Reads a plain value or an opening bracket. Returns its end, its kind, any number, and the bounds of its text."""
    byte = data[start]
    if byte == QUOTE:
        end, first, stop = read_string(data, start, free)
        if end < 0:
            return start, 0, 0, 0, 0
        word_end, value = read_not_finite(data, first)
        is_neutral = first == stop if is_markup else (word_end == stop) & (first < stop)
        return end, api.NEUTRAL if is_neutral else api.STRING, value, first, stop
    if (byte == OPEN_DICT) | (byte == OPEN_LIST):
        return start + 1, api.DICT if byte == OPEN_DICT else api.LIST, 0, 0, 0
    end, kind, value = read_scalar(data, start)
    return end, kind, value, start, end


@inlined
def _wrap(buffers: Memory, columns: int, node: int, row: int, kind: int) -> tuple[int, int]:
    """Makes the list or the dict that a lone value stands for. Returns the node and the row of the value within it."""
    nodes = buffer(buffers, api.NODES, np.int64)
    if nodes[node + api.AS_ITEM] & kind:
        if nodes[node + api.FORM] != api.NO_COLUMN:
            set_bit(buffers, columns + nodes[node + api.COLUMN] + api.VALIDITY, row, 1)
            row = add_item(buffers, nodes, node, columns + nodes[node + api.COLUMN], row)
        node = nodes[node + api.ITEM]
    if nodes[node + api.AS_MEMBER] & kind:
        if nodes[node + api.FORM] != api.NO_COLUMN:
            set_bit(buffers, columns + nodes[node + api.COLUMN] + api.VALIDITY, row, 1)
        node = nodes[node + api.MEMBER]
    return node, row


@inlined
def _keep_text(buffers: Memory, columns: int, node: int, row: int, text: tuple[Memory, int, int], free: int) -> int:
    """Puts a text into a node's column, and returns where WORK is free after that."""
    nodes = buffer(buffers, api.NODES, np.int64)
    set_bit(buffers, columns + nodes[node + api.COLUMN] + api.VALIDITY, row, 1)
    size = put_text(buffers, columns + nodes[node + api.COLUMN], row, text, free)
    nodes[node + api.COUNT] += size
    return free + size


@inlined
def _member(buffers: Memory, node: int, key: tuple[Memory, int, int], free: int, serial: int, first_serial: int) -> int:
    """The node for the value of a key in the dict with this serial number. It is REFUSED if the key may repeat."""
    nodes, hashed = buffer(buffers, api.NODES, np.int64), hash_of(key[0], key[1], key[2])
    slots, count = buffer(buffers, api.KEYS, np.int64), size_of(buffers, api.KEYS) // (8 * api.KEY_WORDS)
    table = slots, buffer(buffers, api.KEY_BYTES, np.uint8), count
    slot = find_key(table, node, hashed, key) if nodes[node + api.HAS_KEYS] else -1
    if slot >= 0:
        stamps, stamp = buffer(buffers, api.STAMPS, np.int64), slots[slot + api.STAMP]
        before, stamps[stamp] = stamps[stamp], serial
        return api.REFUSED if before == serial else slots[slot + api.KEY_NODE]
    if nodes[node + api.HAS_LOOSE_KEYS] and may_be_loose_key(table, node, key, free):
        return api.REFUSED
    seen, count = buffer(buffers, api.SEEN_KEYS, np.int64), size_of(buffers, api.SEEN_KEYS) // 16
    return nodes[node + api.ENTRY] if is_new_key(seen, count, hashed, serial, first_serial) else api.REFUSED
