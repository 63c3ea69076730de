"""The writing kernel, which makes each line from pieces of records and from the values of columns.

It returns early when OUT or SCRATCH has too little room for the next row, and carries on when it is called again.
"""

import numpy as np

from headrace.formats.csv.kernels import interface as api
from headrace.formats.csv.kernels.numbers import MINUS, ZEROS
from headrace.formats.csv.kernels.quoting import CR, DOUBLE_QUOTE, LF, write_text
from headrace.kernels.intrinsics import (
    VECTOR,
    Bits,
    Memory,
    buffer,
    called,
    copy_bytes,
    inlined,
    matches,
    memory_at,
    prefetch,
    size_of,
    store_word,
    trailing_zeros,
)

_MOST_INLINE = 12
_EIGHT_DIGITS = Bits(10**8)
_ROWS_AHEAD = 12
_MOST_SKIPPED = 1024
_CACHE_LINE = 64
_NO_ROOM = -1


def write_records(address: int, size: int) -> int:
    buffers = memory_at(address, size, np.int64)
    progress, rows = buffer(buffers, api.PROGRESS, np.int64), buffer(buffers, api.ROWS, np.uint32)
    out, selected = buffer(buffers, api.OUT, np.uint8), size_of(buffers, api.ROWS) // 4
    index, at = progress[api.NEXT_ROW], 0
    while index < progress[api.ROW_COUNT]:
        row = int(np.int64(rows[index])) if selected else index
        if index + 2 * _ROWS_AHEAD < selected:
            near, far = np.int64(rows[index + _ROWS_AHEAD]), np.int64(rows[index + 2 * _ROWS_AHEAD])
            # Rows in a new order lie all over the memory, and each would be waited for.
            if not 0 <= near - row < _MOST_SKIPPED:
                _prefetch_rows(buffers, int(near), int(far))
        end = _write_values(buffers, out, at, index, row, progress[api.WRITTEN_SEPARATOR])
        if end == _NO_ROOM:
            break
        # The line end, of up to two bytes, takes the place of the last separator.
        out[end - 1], out[end] = CR if progress[api.LINE_END_SIZE] == 2 else LF, LF
        at = end - 1 + progress[api.LINE_END_SIZE]
        if size_of(buffers, api.ENDS):
            buffer(buffers, api.ENDS, np.int64)[index] = at
        index += 1
    progress[api.NEXT_ROW], progress[api.OUT_SIZE] = index, at
    return api.DONE if index == progress[api.ROW_COUNT] else api.NEEDS_ROOM


@inlined
def _write_values(buffers: Memory, out: Memory, at: int, index: int, row: int, separator: int) -> int:
    """Writes a line's values, each with a separator after it, and returns where they end."""
    parts, bounds = buffer(buffers, api.PARTS, np.int64), buffer(buffers, api.BOUNDS, np.int64)
    scratch, used = buffer(buffers, api.SCRATCH, np.uint8), 0
    room, scratch_room = size_of(buffers, api.OUT) - api.SLACK, size_of(buffers, api.SCRATCH) - api.SLACK
    for part in range(0, size_of(buffers, api.PARTS) // 8, api.PART_WORDS):
        action, column = parts[part + api.ACTION], parts[part + api.FIRST_BUFFER]
        bound, fields = parts[part + api.FIRST_BOUND], parts[part + api.FIELD_COUNT]
        place = (row if parts[part + api.IS_SELECTED] else index) + parts[part + api.ROW_OFFSET]
        is_nil = action != api.COPY_FIELDS and _is_nil(buffers, column, place)
        source, start, stop = api.SCRATCH, 0, 0
        if action == api.COPY_FIELDS:
            start, stop = bounds[bound] + 1, bounds[bound + fields]
        elif action != api.WRITE_LONG and not is_nil:
            source, start, stop = _text_of(buffers, column, place)
        if at + 2 * (stop - start) + fields > room or used + stop - start + fields > scratch_room:
            return _NO_ROOM
        text = buffer(buffers, source, np.uint8)
        if action == api.SPLIT_RECORD or stop + 2 * VECTOR > size_of(buffers, source):
            # A copy has room after it for whole vectors to be read, which Polars' buffers may lack.
            text, start, stop = scratch, used, _copy_exactly(scratch, used, text, start, stop, size_of(buffers, source))
        if action == api.SPLIT_RECORD:
            used = _split(scratch, start, stop, separator, bounds, bound, fields)
            continue
        if is_nil:
            for _ in range(fields - 1):
                out[at] = separator
                at += 1
        elif action == api.WRITE_LONG:
            at = _write_long(out, at, buffer(buffers, column + 1, np.int64)[place])
        elif action == api.WRITE_TEXT:
            at = write_text(out, at, text, start, stop, separator)
        else:
            at = copy_bytes(out, at, text, start, stop)
        out[at] = separator
        at += 1
    return at


@inlined
def _is_nil(buffers: Memory, column: int, place: int) -> bool:
    return size_of(buffers, column) > 0 and not buffer(buffers, column, np.uint8)[place >> 3] >> (place & 7) & 1


@inlined
def _text_of(buffers: Memory, column: int, place: int) -> tuple[int, int, int]:
    """Reads an Arrow view. Returns the number of the buffer that has the text, and the text's start and end there."""
    views = buffer(buffers, column + 1, np.int64)
    size, where = views[2 * place] & 0xFFFFFFFF, views[2 * place + 1]
    is_inline = size <= _MOST_INLINE
    start = 16 * place + 4 if is_inline else where >> 32 & 0xFFFFFFFF
    return column + 1 if is_inline else column + 2 + (where & 0xFFFFFFFF), start, start + size


@called
def _prefetch_rows(buffers: Memory, near: int, far: int) -> None:
    """Prefetches the values of a row far ahead, and the texts of a nearer one, whose views have come by now."""
    parts = buffer(buffers, api.PARTS, np.int64)
    for part in range(0, size_of(buffers, api.PARTS) // 8, api.PART_WORDS):
        action, column, offset = parts[part + api.ACTION], parts[part + api.FIRST_BUFFER], parts[part + api.ROW_OFFSET]
        if not parts[part + api.IS_SELECTED]:
            continue
        if action == api.WRITE_LONG:
            prefetch(buffers[2 * (column + 1)] + 8 * (far + offset))
        else:
            prefetch(buffers[2 * (column + 1)] + 16 * (far + offset))
            if not _is_nil(buffers, column, near + offset):
                source, start, stop = _text_of(buffers, column, near + offset)
                prefetch(buffers[2 * source] + start)
                prefetch(buffers[2 * source] + min(stop, start + _CACHE_LINE))
                prefetch(buffers[2 * source] + min(stop + 2 * VECTOR, start + 2 * _CACHE_LINE))


@called
def _copy_exactly(target: Memory, at: int, source: Memory, start: int, stop: int, size: int) -> int:
    """Like `copy_bytes`, but it reads nothing past the `size` of the source."""
    if stop + 2 * VECTOR <= size:
        return copy_bytes(target, at, source, start, stop)
    for offset in range(stop - start):
        target[at + offset] = source[start + offset]
    return at + stop - start


@called
def _split(record: Memory, start: int, stop: int, separator: int, bounds: Memory, first: int, count: int) -> int:
    """Sets the offsets of the separators around a record's first `count` fields. Returns where its buffer is free.

    A record with fewer fields, as a nil one has, is given separators for the others.
    """
    bounds[first], found, is_quoted = start - 1, 0, False
    for at in range(start, stop, VECTOR):
        bits = matches(record, at, (separator, DOUBLE_QUOTE)) & Bits(0x1111111111111111)
        while bits:
            offset = at + (trailing_zeros(bits) >> 2)
            if offset >= stop:
                break
            bits &= bits - Bits(1)
            if record[offset] == DOUBLE_QUOTE:
                is_quoted = not is_quoted
            elif not is_quoted:
                found += 1
                bounds[first + found] = offset
                if found == count:
                    return stop + 1
    for missing in range(found + 1, count + 1):
        bounds[first + missing], record[stop] = stop, separator
        stop += 1
    return stop


@inlined
def _write_long(out: Memory, at: int, value: int) -> int:
    out[at] = MINUS
    at += value < 0
    size = Bits(0) - Bits(value) if value < 0 else Bits(value)
    if size < _EIGHT_DIGITS:
        return _write_first_digits(out, at, size)
    upper = size // _EIGHT_DIGITS
    if upper < _EIGHT_DIGITS:
        at = _write_first_digits(out, at, upper)
    else:
        at = _write_first_digits(out, at, upper // _EIGHT_DIGITS) + 8
        store_word(out, at - 8, _numerals(upper % _EIGHT_DIGITS) | ZEROS)
    store_word(out, at, _numerals(size % _EIGHT_DIGITS) | ZEROS)
    return at + 8


@inlined
def _write_first_digits(out: Memory, at: int, value: Bits) -> int:
    """Writes up to eight digits, without leading zeros."""
    numerals = _numerals(value)
    zeros = min(7, trailing_zeros(numerals) >> 3)
    store_word(out, at, (numerals | ZEROS) >> Bits(8 * zeros))
    return at + 8 - zeros


@inlined
def _numerals(value: Bits) -> Bits:
    """A number's eight digits, one to a byte. It is halved three times, dividing all the parts at once."""
    fours = value // Bits(10_000) | value % Bits(10_000) << Bits(32)
    hundreds = fours * Bits(10_486) >> Bits(20) & Bits(0x0000007F0000007F)
    twos = hundreds | (fours - hundreds * Bits(100)) << Bits(16)
    tens = twos * Bits(103) >> Bits(10) & Bits(0x000F000F000F000F)
    return tens | (twos - tens * Bits(10)) << Bits(8)
