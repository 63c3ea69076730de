"""Rewrites what was parsed: a text without its escapes, and a record as `write_csv` would write it."""

import numpy as np

from headrace.formats.csv.kernels import interface as api
from headrace.formats.csv.kernels.numbers import DOT, ZERO
from headrace.formats.csv.kernels.parsing import (
    DOUBLED,
    EMPTY,
    ESCAPED,
    NIL_MARKER,
    QUOTED,
    RESPELLED,
    SPECIAL,
    Signs,
    is_escape,
)
from headrace.formats.csv.kernels.quoting import write_text
from headrace.kernels.intrinsics import (
    VECTOR,
    Memory,
    buffer,
    called,
    copy_bytes,
    copy_vector,
    inlined,
    matches,
    size_of,
    trailing_zeros,
)

_COMMA, _LOWER_CASE = ord(","), 0x20


@called
def unescape(out: Memory, at: int, data: Memory, start: int, stop: int, flags: int, signs: Signs) -> int:
    """Writes a value's text with each escape or doubled quote undone, and returns where it ends."""
    quote = signs.quote if flags & QUOTED else api.NO_SIGN
    while start < stop:
        copy_vector(out, at, data, start)
        most = min(VECTOR, stop - start)
        count = min(most, trailing_zeros(matches(data, start, (quote, signs.escape))) >> 2)
        at, start = at + count, start + count
        if count < most:
            start += data[start] == quote or is_escape(data, start, signs)
            out[at] = data[start]
            at, start = at + 1, start + 1
    return at


@called
def rewrite_record(buffers: Memory, out: Memory, at: int, data: Memory, columns: Memory, signs: Signs) -> int:
    """Writes the values of the columns that RECORD_COLUMNS lists, and returns where they end.

    `out` needs room for the record, and for its longest text once more at the end.
    """
    listed = buffer(buffers, api.RECORD_COLUMNS, np.int64)
    for index in range(size_of(buffers, api.RECORD_COLUMNS) // 8):
        entry = listed[index] * api.COLUMN_WORDS
        start, stop, flags = columns[entry + api.START], columns[entry + api.END], columns[entry + api.FLAGS]
        if not flags & (EMPTY | NIL_MARKER | DOUBLED | ESCAPED | SPECIAL | RESPELLED):
            at = copy_bytes(out, at, data, start, stop)
        elif flags & (EMPTY | NIL_MARKER):
            pass
        elif flags & RESPELLED:
            at = _respell(out, at, data, start, stop, columns[entry + api.KIND])
        elif flags & (DOUBLED | ESCAPED):
            aside = at + 2 * (stop - start) + api.SLACK
            at = write_text(
                out, at, out, aside, unescape(out, aside, data, start, stop, flags, signs), signs.output_separator
            )
        else:
            at = write_text(out, at, data, start, stop, signs.output_separator)
        out[at] = signs.output_separator
        at += 1
    return at - 1


@inlined
def _respell(out: Memory, at: int, data: Memory, start: int, stop: int, kind: int) -> int:
    """Writes a boolean in lower case, or a number with a point for its comma and without needless zeros."""
    if kind == api.DOUBLE:
        while data[stop - 1] == ZERO and data[stop - 2] != _COMMA:
            stop -= 1
        end = copy_bytes(out, at, data, start, stop)
        while data[stop - 1] != _COMMA:
            stop -= 1
        out[at + stop - 1 - start] = DOT
        return end
    for offset in range(stop - start):
        out[at + offset] = data[start + offset] | _LOWER_CASE
    return at + stop - start
