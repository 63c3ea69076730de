"""The kernel that finds the records in a block of XML, and writes each as the JSON of `elements.fields_of`.

It leaves a record to the exact parser if it has text beside elements, is nested deeply, or has an element that comes
again after another one.
"""

import numpy as np

from headrace.formats.json.kernels import interface as keys_api
from headrace.formats.json.kernels.keys import find_key, first_bytes, hash_of
from headrace.formats.json.kernels.strings import QUOTE, past_blanks
from headrace.formats.xml.kernels import interface as api
from headrace.formats.xml.kernels.markup import (
    GREATER,
    LESS,
    SLASH,
    find,
    is_declaration,
    is_special,
    name_end,
    past_element,
    past_special,
    read_attribute,
    read_start_tag,
)
from headrace.formats.xml.kernels.text import decode, read_text, simple_end, without_indentation, write_string
from headrace.kernels.intrinsics import (
    Bits,
    Memory,
    buffer,
    called,
    copy_bytes,
    inlined,
    load_word,
    memory_at,
    size_of,
    store_word,
)

_OPEN_LIST, _CLOSE_LIST, _OPEN_DICT, _CLOSE_DICT, _COMMA, _ONE = b"[]{},1"
_NULL, _TRUE, _PRESERVE, _TEXT_LABEL = (
    Bits(int.from_bytes(word, "little")) for word in (b"null", b"true", b"preserve", b'"#text":')
)
# A part of the kernel that cannot go on gives one of these in place of an offset. `~status` is what the kernel returns.
_NO_DATA, _NO_NODE, _NO_ROOM, _LEFT = ~api.NEEDS_DATA, ~api.NEEDS_NODE, ~api.NEEDS_ROOM, -9
_SPARE_ROOM = 128


def convert_records(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    state, ancestors = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.ANCESTORS, np.int64)
    data, scratch = buffer(buffers, api.BLOCK, np.uint8), buffer(buffers, api.SCRATCH, np.uint8)
    while True:
        start, depth = find(data, state[api.AT], LESS), state[api.DEPTH]
        if start < 0:
            return api.NEEDS_DATA
        if is_special(data, start):
            end = past_special(data, start)
        elif data[start + 1] == SLASH:
            end, depth = find(data, start, GREATER), depth - 1
            end += end >= 0
        else:
            end, key_size, _ = read_start_tag(data, start, scratch)
            slot = _slot(buffers, ancestors[depth], key_size) if end >= 0 else end
            if slot < 0:
                return ~slot
            node = buffer(buffers, api.KEYS, np.int64)[slot + keys_api.KEY_NODE]
            if buffer(buffers, api.NODES, np.int64)[node * api.NODE_WORDS + api.ROLE] == api.RECORD:
                end = _add_row(buffers, start, ancestors[depth])
            elif data[end - 2] != SLASH:
                depth += 1
                ancestors[depth] = node
        if end < 0 or depth < 0 or 8 * (depth + 1) >= size_of(buffers, api.ANCESTORS):
            return ~min(end, _NO_DATA)
        state[api.AT], state[api.DEPTH] = end, depth


@inlined
def _slot(buffers: Memory, owner: int, size: int) -> int:
    """The slot of the key that is at the start of SCRATCH."""
    scratch, count = buffer(buffers, api.SCRATCH, np.uint8), size_of(buffers, api.KEYS) // (8 * keys_api.KEY_WORDS)
    table = buffer(buffers, api.KEYS, np.int64), buffer(buffers, api.KEY_BYTES, np.uint8), count
    slot = find_key(table, owner, hash_of(scratch, 0, size), (scratch, 0, size))
    if slot < 0:
        state = buffer(buffers, api.STATE, np.int64)
        state[api.MISSING_OWNER], state[api.MISSING_SIZE] = owner, size
    return slot if slot >= 0 else _NO_NODE


@inlined
def _add_row(buffers: Memory, start: int, parent: int) -> int:
    """Converts the record that starts here, and returns its end."""
    state, rows = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.ROWS, np.int64)
    row = state[api.ROW_COUNT] * api.ROW_WORDS
    if 8 * row >= size_of(buffers, api.ROWS):
        return ~api.NEEDS_ROWS
    end, out = _convert(buffers, start, parent, state[api.OUT_SIZE])
    if end == _LEFT:
        data, scratch = buffer(buffers, api.BLOCK, np.uint8), buffer(buffers, api.SCRATCH, np.uint8)
        end, out = past_element(data, start, scratch), state[api.OUT_SIZE]
    if end >= 0:
        rows[row + api.START], rows[row + api.STOP], rows[row + api.PARENT] = start, end, parent
        rows[row + api.JSON_STOP] = state[api.OUT_SIZE] = out
        state[api.ROW_COUNT] += 1
    return end


@inlined
def _convert(buffers: Memory, at: int, parent: int, out: int) -> tuple[int, int]:
    """Returns the end of the record, and that of its JSON."""
    data, scratch = buffer(buffers, api.BLOCK, np.uint8), buffer(buffers, api.SCRATCH, np.uint8)
    stack, json, top = buffer(buffers, api.STACK, np.int64), buffer(buffers, api.OUT, np.uint8), -api.STACK_WORDS
    while True:
        start = at
        at, key_size, attribute_count = read_start_tag(data, start, scratch)
        slot = _slot(buffers, stack[top + api.OWN_NODE] if top >= 0 else parent, key_size) if at >= 0 else at
        if slot < 0:
            return slot, 0
        if top >= 0:
            out = _start_member(buffers, top, slot, out)
        top += api.STACK_WORDS
        if out < 0 or 8 * top >= size_of(buffers, api.STACK):
            return out if out < 0 else _LEFT, 0
        for word in range(api.STACK_WORDS):
            stack[top + word] = 0
        stack[top + api.OWN_NODE] = buffer(buffers, api.KEYS, np.int64)[slot + keys_api.KEY_NODE]
        if attribute_count:
            out = _write_attributes(buffers, top, name_end(data, start + 1), attribute_count, out)
            if out < 0:
                return out, 0

        is_open, stop = data[at - 2] != SLASH, simple_end(data, at)
        is_simple = data[stop] == LESS and data[stop + 1] == SLASH and top > 0 and not attribute_count
        if is_open and is_simple and _has_room(buffers, out, stop - at):
            json[out] = QUOTE
            out = copy_bytes(json, out + 1, data, at, stop) + 1
            json[out - 1], at = QUOTE, stop
        else:
            at, size = read_text(data, at, scratch) if is_open else (at, 0)
            if at < 0:
                return at, 0
            if is_open and data[at + 1] != SLASH:
                if stack[top + api.IS_NIL] or not _is_all_blank(scratch, size):
                    return _LEFT, 0
                continue
            out = _finish_leaf(buffers, top, size, out)

        # The element at the top has been written. So has each parent whose end tag comes next.
        while True:
            at = find(data, at, GREATER) + 1 if is_open else at
            top, is_open = top - api.STACK_WORDS, True
            if at <= 0 or out < 0 or top < 0:
                return out if out < 0 else at if at > 0 else _NO_DATA, out
            at = past_blanks(data, at)
            if data[at] != LESS or is_special(data, at):
                at, size = read_text(data, at, scratch)
                if at < 0 or not _is_all_blank(scratch, size):
                    return at if at < 0 else _LEFT, 0
            if data[at + 1] != SLASH:
                break
            json[out] = _CLOSE_LIST
            out += stack[top + api.IS_IN_LIST]
            json[out] = _CLOSE_DICT
            out += 1


@inlined
def _has_room(buffers: Memory, out: int, size: int) -> bool:
    """Whether OUT has room for some bytes, and then for closing every element."""
    return out + size + _SPARE_ROOM <= size_of(buffers, api.OUT)


@inlined
def _is_all_blank(scratch: Memory, size: int) -> bool:
    scratch[size] = 0
    return past_blanks(scratch, 0) == size


@inlined
def _start_member(buffers: Memory, top: int, slot: int, out: int) -> int:
    """Writes what goes before the value of an attribute or a child. An element that repeats becomes a list."""
    state, stack = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.STACK, np.int64)
    slots, nodes = buffer(buffers, api.KEYS, np.int64), buffer(buffers, api.NODES, np.int64)
    json, entry = buffer(buffers, api.OUT, np.uint8), slots[slot + keys_api.KEY_NODE] * api.NODE_WORDS
    stamp, label, size = slots[slot + keys_api.STAMP], nodes[entry + api.LABEL_START], nodes[entry + api.LABEL_SIZE]
    if not _has_room(buffers, out, size):
        return _NO_ROOM
    if stack[top + api.LAST_STAMP] == stamp:
        json[stack[top + api.LAST_VALUE] - 1], json[out], stack[top + api.IS_IN_LIST] = _OPEN_LIST, _COMMA, 1
        return out + 1
    json[out] = _CLOSE_LIST
    out += stack[top + api.IS_IN_LIST]
    json[out] = _COMMA
    if not stack[top + api.OWN_SERIAL]:
        json[out] = _OPEN_DICT
        stack[top + api.OWN_SERIAL] = state[api.SERIAL] = state[api.SERIAL] + 1
    if nodes[stamp * api.NODE_WORDS + api.LAST_SERIAL] == stack[top + api.OWN_SERIAL]:
        return _LEFT
    nodes[stamp * api.NODE_WORDS + api.LAST_SERIAL] = stack[top + api.OWN_SERIAL]
    out = copy_bytes(json, out + 1, buffer(buffers, api.KEY_BYTES, np.uint8), label, label + size)
    stack[top + api.LAST_STAMP], stack[top + api.LAST_VALUE], stack[top + api.IS_IN_LIST] = stamp, out, 0
    return out


@called
def _write_attributes(buffers: Memory, top: int, at: int, count: int, out: int) -> int:
    data, scratch = buffer(buffers, api.BLOCK, np.uint8), buffer(buffers, api.SCRATCH, np.uint8)
    stack, nodes = buffer(buffers, api.STACK, np.int64), buffer(buffers, api.NODES, np.int64)
    done = 0
    while done < count:
        first = past_blanks(data, at)
        name_stop, start, stop = read_attribute(data, first)
        at = stop + 1
        if is_declaration(data, first, name_stop):
            continue
        done += 1
        slot = _slot(buffers, ~stack[top + api.OWN_NODE], copy_bytes(scratch, 0, data, first, name_stop))
        if slot < 0:
            return slot
        role = nodes[buffer(buffers, api.KEYS, np.int64)[slot + keys_api.KEY_NODE] * api.NODE_WORDS + api.ROLE]
        size = decode(data, start, stop, scratch, 0, 1, 0)
        word = load_word(scratch, 0)
        if role == api.NIL and count == 1:
            stack[top + api.IS_NIL] = (size == 4 and first_bytes(word, 4) == _TRUE) or (
                size == 1 and scratch[0] == _ONE
            )
        elif role == api.SPACE:
            stack[top + api.KEEPS_SPACE] = size == 8 and word == _PRESERVE
        elif role == api.MEMBER:
            # Two attributes may have one key, and they do not make a list.
            stack[top + api.LAST_STAMP] = 0
            out = _start_member(buffers, top, slot, out)
            if out < 0 or not _has_room(buffers, out, 6 * size):
                return out if out < 0 else _NO_ROOM
            out = write_string(buffer(buffers, api.OUT, np.uint8), out, scratch, 0, size)
    return out


@called
def _finish_leaf(buffers: Memory, top: int, size: int, out: int) -> int:
    """Writes the rest of an element that has no children. Its text is in SCRATCH."""
    stack, scratch = buffer(buffers, api.STACK, np.int64), buffer(buffers, api.SCRATCH, np.uint8)
    json, has_members, is_nil = buffer(buffers, api.OUT, np.uint8), stack[top + api.OWN_SERIAL], stack[top + api.IS_NIL]
    if not _has_room(buffers, out, 6 * size):
        return _NO_ROOM
    start, stop = (0, size) if stack[top + api.KEEPS_SPACE] else without_indentation(scratch, size)
    if top > 0 and is_nil:
        store_word(json, out, _NULL)
        return out + len("null")
    if top > 0 and not has_members:
        return write_string(json, out, scratch, start, stop)
    json[out] = _COMMA if has_members else _OPEN_DICT
    if start < stop and not is_nil:
        store_word(json, out + 1, _TEXT_LABEL)
        out = write_string(json, out + 1 + len('"#text":'), scratch, start, stop)
    else:
        out += not has_members
    json[out] = _CLOSE_DICT
    return out + 1
