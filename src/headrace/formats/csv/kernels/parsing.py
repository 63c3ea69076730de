"""Parses one record, by the rules of `exact.ExactParser`, and checks each value against its column's type.

The block ends with a line end, at which every scan stops, and has `SLACK` bytes after that.
"""

from typing import NamedTuple

import numpy as np

from headrace.formats.csv.kernels import interface as api
from headrace.formats.csv.kernels.numbers import parse_decimal, parse_double, parse_long
from headrace.formats.csv.kernels.quoting import CR, DOUBLE_QUOTE, LF, SPACE
from headrace.formats.csv.kernels.times import parse_date, parse_datetime
from headrace.kernels.intrinsics import Bits, Memory, buffer, called, first_match, inlined, load_word, size_of

# The flags of a value. Those of a record are the union of its values' flags.
EMPTY = 1
NIL_MARKER = 2
"""It is a word such as `NA`, in a column that is not text."""
QUOTED = 4
DOUBLED = 8
"""It has a doubled quote."""
ESCAPED = 16
SPECIAL = 32
"""It has a character for which `write_csv` would quote it."""
RESPELLED = 64
"""It has a decimal comma, or is a boolean with a capital letter."""
DIFFERS = 128
"""`write_csv` would write it with other bytes."""
INNER_QUOTE = 256
"""It is not quoted, and holds a quote."""
IRREGULAR = 512
"""It is left to the exact parser."""
FILLED = 1024
"""A flag of a record that is not blank."""

MALFORMED = -1
"""The end of a record with a quote that is not closed within the block, or that text follows."""

_TAB = 9
_TRUE, _FALSE = (Bits(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_LOWER_CASE = Bits(0x2020202020202020)


class Signs(NamedTuple):
    """The special characters of the file, and the separator of the records that are made from it."""

    separator: int
    quote: int
    eol: int
    escape: int
    pad: int
    output_separator: int


@inlined
def parse_record(
    buffers: Memory, data: Memory, at: int, stop: int, signs: Signs, columns: Memory, width: int
) -> tuple[int, int, int, int]:
    """Notes each value in its entry of `columns`. Returns the record's end, its flags, its values and its lines."""
    count, record_flags, lines = 0, 0, 1
    entry, surplus = 0, width * api.COLUMN_WORDS
    while True:
        if columns[entry + api.KIND] == api.TEXT:
            end, value = _next_special(data, at, signs), 0
            flags = IRREGULAR if (data[at] == signs.pad) | (data[max(at, end - 1)] == signs.pad) else 0
        else:
            end, value, flags = _typed_value(data, at, columns, entry, columns[entry + api.BARE_POINT])
        after, flags = end, EMPTY if end == at else flags | FILLED
        is_last = data[end] != signs.separator
        if is_last and data[end] == CR and data[end + 1] == signs.eol == LF:
            after += 1
        if not flags & IRREGULAR and (not is_last or data[after] == signs.eol):
            columns[entry + api.START], columns[entry + api.END] = at, end
            columns[entry + api.FLAGS], columns[entry + api.VALUE] = flags, value
        else:
            after, more_lines = _any_value(buffers, data, at, stop, signs, columns, entry)
            if after == MALFORMED:
                return MALFORMED, 0, 0, 0
            flags, lines, is_last = columns[entry + api.FLAGS], lines + more_lines, data[after] != signs.separator
            # A quote may have opened in one value and closed in this one.
            if flags & record_flags & INNER_QUOTE:
                flags |= IRREGULAR
        at, count, record_flags = after + 1, count + 1, record_flags | flags
        if is_last:
            return at, record_flags, count, lines
        entry = min(entry + api.COLUMN_WORDS, surplus)


@inlined
def _next_special(data: Memory, at: int, signs: Signs) -> int:
    wanted = signs.separator, signs.quote, signs.escape, signs.output_separator, DOUBLE_QUOTE, CR, LF
    return first_match(data, at, wanted)


@inlined
def _typed_value(data: Memory, start: int, columns: Memory, entry: int, point: int) -> tuple[int, int, int]:
    """Returns where parsing has stopped, the value and its flags. It is IRREGULAR unless it is proven valid."""
    kind, is_respelled = columns[entry + api.KIND], False
    if kind == api.LONG:
        end, value, is_valid = parse_long(data, start)
    elif kind == api.DOUBLE:
        end, value, is_valid, is_respelled = parse_double(data, start, point, columns[entry + api.IS_INFERRED])
    elif kind == api.DATE:
        end, value = parse_date(data, start)
        is_valid = end > start
    else:
        end, value, is_valid, is_respelled = _rarer_value(data, start, columns, entry, point)
    return end, value, (RESPELLED | DIFFERS if is_respelled else 0) if is_valid else IRREGULAR


@called
def _rarer_value(data: Memory, start: int, columns: Memory, entry: int, point: int) -> tuple[int, int, bool, bool]:
    kind = columns[entry + api.KIND]
    if kind == api.DECIMAL:
        end, value, is_valid = parse_decimal(data, start, point, columns[entry + api.SCALE], columns[entry + api.LIMIT])
        return end, value, is_valid, False
    if kind == api.DATETIME or kind == api.LOCAL_DATETIME:
        end, value = parse_datetime(data, start, kind == api.DATETIME, columns[entry + api.IS_INFERRED])
        return end, value, end > start, False
    word = load_word(data, start)
    for value, expected, mask in ((1, _TRUE, Bits(2**32 - 1)), (0, _FALSE, Bits(2**40 - 1))):
        if kind == api.BOOLEAN and (word | _LOWER_CASE) & mask == expected:
            return start + 5 - value, value, True, word & mask != expected
    return start, 0, False, False


@called
def _any_value(
    buffers: Memory, data: Memory, at: int, stop: int, signs: Signs, columns: Memory, entry: int
) -> tuple[int, int]:
    """Parses a value that may be quoted, padded, escaped or wrong. Returns its delimiter's offset and its line ends."""
    first, lines = at, 0
    while data[at] == signs.pad:
        at += 1
    if data[at] == signs.quote:
        start = at + 1
        end, flags, lines = _quoted(data, start, stop, signs)
        after = MALFORMED if end == MALFORMED else _delimiter_after_quote(data, end + 1, signs)
        if after == MALFORMED:
            return MALFORMED, 0
        is_as_written = signs.quote == DOUBLE_QUOTE and flags & (SPECIAL | DOUBLED) and not flags & ESCAPED
        is_padded = at > first or data[end + 1] == SPACE != signs.separator or data[end + 1] == _TAB != signs.separator
    else:
        start = at
        after, end, flags = _unquoted(data, start, signs)
        is_as_written = not flags & (SPECIAL | ESCAPED)
        is_padded = at > first or data[end] == signs.pad
    if is_padded or not is_as_written:
        flags |= DIFFERS
    if columns[entry + api.KIND] != api.TEXT and not flags & EMPTY:
        parsed, columns[entry + api.VALUE], more = _typed_value(data, start, columns, entry, columns[entry + api.POINT])
        if parsed == end and not more & IRREGULAR:
            flags = QUOTED & flags | FILLED | DIFFERS | more
        elif not flags & (DOUBLED | ESCAPED) and _is_nil_marker(buffers, data, start, end):
            flags |= NIL_MARKER | DIFFERS
        else:
            flags |= IRREGULAR
            columns[entry + api.MISSES] += 1
    columns[entry + api.START], columns[entry + api.END], columns[entry + api.FLAGS] = start, end, flags
    return after, lines


@inlined
def is_escape(data: Memory, at: int, signs: Signs) -> bool:
    if data[at] != signs.escape:
        return False
    return data[at + 1] == signs.quote or data[at + 1] == signs.separator or data[at + 1] == signs.escape


@inlined
def _needs_quotes(byte: int, signs: Signs) -> bool:
    return (byte == signs.output_separator) | (byte == DOUBLE_QUOTE) | (byte == CR) | (byte == LF)


@inlined
def _quoted(data: Memory, start: int, stop: int, signs: Signs) -> tuple[int, int, int]:
    """Scans from after an opening quote. Returns the closing quote's offset, the value's flags and its line ends."""
    at, flags, lines, separator = start, QUOTED | FILLED, 0, signs.output_separator
    while at < stop:
        at = first_match(data, at, (signs.quote, signs.escape, separator, DOUBLE_QUOTE, CR, LF))
        if data[at] == signs.quote:
            if data[at + 1] != signs.quote:
                has_outer_space = data[start] == SPACE or data[at - 1] == SPACE
                return at, flags | SPECIAL if at == start or has_outer_space else flags, lines
            at, flags = at + 2, flags | DOUBLED
        elif is_escape(data, at, signs):
            at, flags = at + 2, flags | ESCAPED
        else:
            if _needs_quotes(data[at], signs):
                # Further separators would tell nothing new.
                flags, separator = flags | SPECIAL, DOUBLE_QUOTE
            at, lines = at + 1, lines + (data[at] == signs.eol)
    return MALFORMED, 0, 0


@inlined
def _delimiter_after_quote(data: Memory, at: int, signs: Signs) -> int:
    while data[at] != signs.separator and (data[at] == signs.pad or (data[at] == _TAB and signs.pad == SPACE)):
        at += 1
    if data[at] == signs.separator:
        return at
    while data[at] == CR and signs.eol == LF:
        at += 1
    return at if data[at] == signs.eol else MALFORMED


@inlined
def _unquoted(data: Memory, start: int, signs: Signs) -> tuple[int, int, int]:
    """Scans an unquoted value. Returns its delimiter's offset, its end without padding, and its flags."""
    at, flags, specials = _next_special(data, start, signs), 0, 0
    while data[at] != signs.separator and data[at] != signs.eol:
        if is_escape(data, at, signs):
            at, flags = at + 1, flags | ESCAPED
        flags |= INNER_QUOTE if data[at] == signs.quote else 0
        specials += _needs_quotes(data[at], signs)
        at = _next_special(data, at + 1, signs)
    end = at
    while end > start and data[end - 1] == CR and data[at] == LF:
        end, specials = end - 1, specials - 1
    while end > start and data[end - 1] == signs.pad:
        end -= 1
    return at, end, flags | (SPECIAL if specials else 0) | (EMPTY if end == start else FILLED)


@inlined
def _is_nil_marker(buffers: Memory, data: Memory, start: int, end: int) -> bool:
    """Each word of NIL_WORDS has a marker's bytes, and its length in the top byte."""
    if end - start >= 8:
        return False
    word = int(np.int64(load_word(data, start))) & ((1 << 8 * (end - start)) - 1) | (end - start) << 56
    markers = buffer(buffers, api.NIL_WORDS, np.int64)
    for index in range(size_of(buffers, api.NIL_WORDS) // 8):  # noqa: SIM110 - Numba has no generator expressions
        if markers[index] == word:
            return True
    return False
