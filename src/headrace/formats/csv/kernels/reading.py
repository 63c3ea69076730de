"""The reading kernel, which turns the records of a block into Arrow columns.

It notes each record that it cannot prove valid in IRREGULAR, for the exact parser to read. It returns early when a
buffer is full or a record's quotes are malformed, and carries on when it is called again.
"""

import numpy as np

from headrace.formats.csv.kernels import interface as api
from headrace.formats.csv.kernels.parsing import (
    DIFFERS,
    DOUBLED,
    EMPTY,
    ESCAPED,
    FILLED,
    IRREGULAR,
    MALFORMED,
    NIL_MARKER,
    QUOTED,
    RESPELLED,
    Signs,
    parse_record,
)
from headrace.formats.csv.kernels.quoting import SPACE
from headrace.formats.csv.kernels.rewriting import rewrite_record, unescape
from headrace.formats.csv.kernels.utf8 import is_utf8
from headrace.kernels.intrinsics import (
    MOST_INLINE,
    Bits,
    Memory,
    buffer,
    copy_bytes,
    inlined,
    memory_at,
    prefetch,
    size_of,
    store_word,
    view_words,
)

_CHECKED_AT_ONCE = 4096


def read_records(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    state, data = buffer(buffers, api.STATE, np.int64), buffer(buffers, api.BLOCK, np.uint8)
    columns, row_lines = buffer(buffers, api.COLUMNS, np.int64), buffer(buffers, api.LINES, np.int64)
    pad = api.NO_SIGN if state[api.SEPARATOR] == SPACE else SPACE
    signs = Signs(
        state[api.SEPARATOR], state[api.QUOTE], state[api.EOL], state[api.ESCAPE], pad, state[api.OUTPUT_SEPARATOR]
    )
    width, most_rows = size_of(buffers, api.COLUMNS) // (8 * api.COLUMN_WORDS) - 1, size_of(buffers, api.LINES) // 8
    always_differs = DIFFERS if _changes_layout(buffers, signs, width) else 0
    at, stop, line, row = state[api.AT], state[api.STOP], state[api.LINE], state[api.ROW]
    checked, is_valid, status = at, True, api.DONE
    while at < stop:
        if row + state[api.IRREGULAR_COUNT] >= most_rows:
            status = api.NEEDS_ROWS
            break
        prefetch(buffers[2 * api.BLOCK] + at + 2 * _CHECKED_AT_ONCE)
        end, flags, count, lines = parse_record(buffers, data, at, stop, signs, columns, width)
        if end == MALFORMED or end - at > state[api.MOST_BYTES]:
            status = api.NEEDS_EXACT_PARSER
            break
        if end > checked:
            checked = min(stop, max(end, at + _CHECKED_AT_ONCE))
            is_valid = is_utf8(data, at, checked)
        is_blank = not flags & FILLED and not state[api.KEEPS_BLANK]
        if is_blank:
            state[api.BLANK_COUNT] += 1
        elif (
            flags & IRREGULAR
            or not state[api.LEAST_WIDTH] <= count <= width
            or not (is_valid or is_utf8(data, at, end))
        ):
            _note_irregular(buffers, state, at, line)
        else:
            for column in range(count, width):
                columns[column * api.COLUMN_WORDS + api.FLAGS] = EMPTY
            flags |= always_differs | (DIFFERS if count < width else 0)
            if not _has_room(buffers, state, end - at, width):
                status = api.NEEDS_ROOM
                break
            _store_row(buffers, state, data, columns, signs, row, at, flags)
            row_lines[row] = line
            row += 1
        at, line = end, line + lines
    state[api.AT], state[api.LINE], state[api.ROW] = at, line, row
    return status


@inlined
def _changes_layout(buffers: Memory, signs: Signs, width: int) -> bool:
    """True if the records to make have another separator or other columns than the file."""
    listed, count = buffer(buffers, api.RECORD_COLUMNS, np.int64), size_of(buffers, api.RECORD_COLUMNS) // 8
    in_place = 0
    for index in range(count):
        in_place += listed[index] == index
    return count > 0 and not (in_place == count == width and signs.output_separator == signs.separator)


@inlined
def _note_irregular(buffers: Memory, state: Memory, start: int, line: int) -> None:
    found, count = buffer(buffers, api.IRREGULAR, np.int64), state[api.IRREGULAR_COUNT]
    found[2 * count], found[2 * count + 1] = start, line
    state[api.IRREGULAR_COUNT] = count + 1


@inlined
def _has_room(buffers: Memory, state: Memory, record_size: int, width: int) -> bool:
    """Whether REWRITTEN can take a record's texts, the record with all its quotes doubled, and one text aside."""
    state[api.ROOM_NEEDED] = 4 * (record_size + width) + 3 * api.SLACK
    return state[api.REWRITTEN_SIZE] + state[api.ROOM_NEEDED] <= size_of(buffers, api.REWRITTEN)


@inlined
def _store_row(
    buffers: Memory,
    state: Memory,
    data: Memory,
    columns: Memory,
    signs: Signs,
    row: int,
    record_start: int,
    record_flags: int,
) -> None:
    outputs, rewritten = buffer(buffers, api.OUTPUTS, np.int64), buffer(buffers, api.REWRITTEN, np.uint8)
    for output in range(0, size_of(buffers, api.OUTPUTS) // 8, api.OUTPUT_WORDS):
        form, target = outputs[output + api.OUTPUT_FORM], outputs[output + api.OUTPUT_BUFFER]
        entry = outputs[output + api.OUTPUT_COLUMN] * api.COLUMN_WORDS
        start, end, flags = columns[entry + api.START], columns[entry + api.END], columns[entry + api.FLAGS]
        values, free = buffer(buffers, target, np.uint8), state[api.REWRITTEN_SIZE]
        if form == api.AS_VALUE:
            is_nil = flags & (EMPTY | NIL_MARKER) != 0
            store_word(values, 8 * row, Bits(0 if is_nil else columns[entry + api.VALUE]))
        else:
            # A respelled value has no spelling to keep.
            is_nil = form == api.AS_TEXT and flags & (EMPTY | NIL_MARKER | RESPELLED) != 0
            text, number = data, 0
            if form == api.AS_RECORD and not record_flags & DIFFERS:
                # The output's column is the last one.
                start, end = record_start, end + (flags & QUOTED != 0)
            elif is_nil:
                start, end = 0, 0
            elif form == api.AS_RECORD or flags & (DOUBLED | ESCAPED) or end - start > MOST_INLINE:
                if form == api.AS_RECORD:
                    end = rewrite_record(buffers, rewritten, free, data, columns, signs)
                elif flags & (DOUBLED | ESCAPED):
                    end = unescape(rewritten, free, data, start, end, flags, signs)
                else:
                    # A view of the block would keep all of it in memory, for as long as a step holds this field.
                    end = copy_bytes(rewritten, free, data, start, end)
                text, number, start, state[api.REWRITTEN_SIZE] = rewritten, state[api.REWRITTEN_NUMBER], free, end
            first, second = view_words(text, start, end - start, number, start)
            store_word(values, 16 * row, Bits(first))
            store_word(values, 16 * row + 8, Bits(second))
        if is_nil:
            buffer(buffers, target + 1, np.uint8)[row >> 3] &= ~(1 << (row & 7))
            outputs[output + api.NIL_COUNT] += 1
