"""Writes one text as `write_csv` does: in quotes only if reading it back needs them."""

from headrace.kernels.intrinsics import (
    VECTOR,
    Memory,
    called,
    copy_bytes,
    copy_vector,
    inlined,
    matches,
    trailing_zeros,
)

DOUBLE_QUOTE, SPACE, CR, LF = b'" \r\n'


@inlined
def write_text(out: Memory, at: int, text: Memory, start: int, stop: int, separator: int) -> int:
    """Writes `text[start:stop]`, and returns where it ends. That is at most twice as long, and two bytes more."""
    if stop == start or text[start] == SPACE or text[stop - 1] == SPACE:
        return _write_quoted(out, at, text, start, stop)
    for offset in range(start, stop, VECTOR):
        found = trailing_zeros(matches(text, offset, (separator, DOUBLE_QUOTE, CR, LF))) >> 2
        if found < min(VECTOR, stop - offset):
            return _write_quoted(out, at, text, start, stop)
    return copy_bytes(out, at, text, start, stop)


@called
def _write_quoted(out: Memory, at: int, text: Memory, start: int, stop: int) -> int:
    out[at] = DOUBLE_QUOTE
    at += 1
    while start < stop:
        copy_vector(out, at, text, start)
        most = min(VECTOR, stop - start)
        count = min(most, trailing_zeros(matches(text, start, (DOUBLE_QUOTE,))) >> 2)
        at, start = at + count, start + count
        if count < most:
            out[at + 1] = DOUBLE_QUOTE
            at, start = at + 2, start + 1
    out[at] = DOUBLE_QUOTE
    return at + 1
