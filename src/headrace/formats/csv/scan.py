"""Proves which records of a block Polars will read as the exact parser does, without a loop over bytes or rows.

Polars pads a short row, makes a row of a blank line, keeps spaces, and loses its way after a stray quote. To find
those, each sign that matters becomes a bit mask, 64 bytes of the block to a word, and the rules are bit operations.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.formats.csv.dialect import MOST_RECORD_BYTES, Shape

Bits = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Offsets = NDArray[np.int64]

# Small enough to stay in the processor's cache while it is compared with each sign.
_CHUNK = 2**19
_WORD = np.dtype("<u8")
_ONE = np.uint64(1)


class Scan(NamedTuple):
    """A block cut into units: its records or, where some quote is out of place, its lines."""

    ends: Offsets
    lines: Offsets
    """The line that each unit starts on, from 0."""
    line_count: int
    suspect: Flags
    """The units that only the exact parser can read."""
    blank: Flags
    padding: Bits | None
    """The spaces around values, if there are any."""


class _Marks(NamedTuple):
    separator: Bits
    quote: Bits
    eol: Bits
    space: Bits
    cr: Bits


class _Reading(NamedTuple):
    """What the signs mean, given which bytes are inside quotes."""

    separators: Bits
    padding: Bits
    misplaced_quotes: Bits
    filler: Bits
    odd: Bits
    """Whatever else Polars would read differently."""


def scan(data: bytes, shape: Shape) -> Scan:
    """The data ends with a line end."""
    marks, line_ends = _marks(data, shape)
    inside = _inside(marks.quote)
    reading = _read(marks, inside)
    ends, lines = line_ends, np.arange(len(line_ends))
    is_whole = not (inside[-1] >> np.uint64(63) or reading.misplaced_quotes.any())
    if is_whole and (marks.eol & inside).any():
        closing = np.flatnonzero(~_at(inside, line_ends - 1))
        ends, lines = line_ends[closing], np.concatenate(([0], closing[:-1] + 1))
        is_whole = np.diff(ends, prepend=0).max() <= MOST_RECORD_BYTES
    suspect = np.zeros(len(ends), np.bool_)
    if not is_whole:
        # Each line is then judged alone: one that leaves a quote open has it closed at its end, and is suspect.
        ends, lines = line_ends, np.arange(len(line_ends))
        suspect = _counts(marks.quote, ends) % 2 == 1
        reading = _read(marks, _inside(marks.quote | _bits_at(ends[suspect] - 1, len(marks.quote))))

    lengths = np.diff(ends, prepend=0)
    blank = np.zeros(len(ends), np.bool_)
    if reading.filler[0] & _ONE or (_later(marks.eol) & reading.filler).any():
        blank = (_counts(reading.filler, ends) == lengths) & ~suspect
    suspect |= (_counts(reading.separators, ends) != shape.width - 1) & ~blank
    if (wrong := reading.misplaced_quotes | reading.odd).any():
        suspect |= _counts(wrong, ends) > 0
    if len(data) > MOST_RECORD_BYTES:
        suspect |= lengths > MOST_RECORD_BYTES
    if shape.keep_blank:
        suspect |= blank
    return Scan(
        ends, lines, len(line_ends), suspect, blank & ~suspect, reading.padding if reading.padding.any() else None
    )


def beyond_ascii(data: bytes, ends: Offsets) -> Flags:
    """Which units hold a byte that could be invalid UTF-8."""
    flags: Flags = np.maximum.reduceat(np.frombuffer(data, np.uint8), np.concatenate(([0], ends[:-1]))) > 0x7F
    return flags


def kept_bytes(data: bytes, found: Scan, kept: Flags) -> list[memoryview]:
    """These units, without the spaces around their values."""
    if found.padding is not None:
        keep = np.unpackbits((~found.padding).view(np.uint8), count=len(data), bitorder="little").view(np.bool_)
        if not kept.all():
            keep &= np.repeat(kept, np.diff(found.ends, prepend=0))
        return [np.frombuffer(data, np.uint8)[keep].data]
    view = memoryview(data)
    if kept.all():
        return [view]
    edges = np.concatenate(([0], found.ends))[np.flatnonzero(np.diff(kept, prepend=False, append=False))].tolist()
    return [view[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _marks(data: bytes, shape: Shape) -> tuple[_Marks, Offsets]:
    separator, quote, eol = shape.dialect
    signs = [separator, quote, eol, b"" if separator == b" " else b" ", b"" if eol == b"\r" else b"\r"]
    # One word more than is needed, so that an offset at the very end has one.
    packed = np.zeros((len(signs), (len(data) // 64 + 1) * 8), np.uint8)
    present = [(row, sign) for row, sign in zip(packed, signs, strict=True) if sign and sign in data]
    codes = np.frombuffer(data, np.uint8)
    line_ends = []
    for at in range(0, len(codes), _CHUNK):
        for row, sign in present:
            is_sign = codes[at : at + _CHUNK] == sign[0]
            bits = np.packbits(is_sign, bitorder="little")
            row[at // 8 : at // 8 + len(bits)] = bits
            if sign == eol:
                line_ends.append(np.flatnonzero(is_sign) + (at + 1))
    return _Marks(*packed.view(_WORD)), np.concatenate(line_ends)


def _read(marks: _Marks, inside: Bits) -> _Reading:
    outside = ~inside
    separators, eols, spaces, crs = (bits & outside for bits in (marks.separator, marks.eol, marks.space, marks.cr))
    firsts = _later(separators | eols)
    firsts[0] |= _ONE
    stops = separators | eols
    if crs.any():
        stops |= crs & _earlier(eols)
    lasts = _earlier(stops)
    padding = spaces & (firsts | lasts)
    odd = crs & ~stops
    if padding.any():
        leading, trailing = _runs(spaces & firsts, spaces, 1), _runs(spaces & lasts, spaces, -1)
        padding = leading | trailing
        firsts |= _later(leading)
        lasts |= _earlier(trailing)
        odd |= spaces & (firsts | lasts) & ~padding
    opening, closing = marks.quote & inside, marks.quote & outside
    misplaced = opening & ~(firsts | _later(closing))
    misplaced |= closing & ~(lasts | _earlier(opening))
    return _Reading(separators, padding, misplaced, stops | spaces, odd)


def _inside(quotes: Bits) -> Bits:
    """Set from each opening quote up to its closing one: the parity of the quotes so far."""
    parity = quotes.copy()
    for distance in (1, 2, 4, 8, 16, 32):
        parity ^= parity << np.uint64(distance)
    carried = np.bitwise_xor.accumulate(parity.view(np.int64) >> 63).view(np.uint64)
    parity[1:] ^= carried[:-1]
    return parity


def _runs(seeds: Bits, within: Bits, direction: int) -> Bits:
    """The runs of `within` that start at a seed, up to 64 long."""
    shift = _later if direction > 0 else _earlier
    for distance in (1, 2, 4, 8, 16, 32):
        grown = shift(seeds, distance) & within & ~seeds
        if not grown.any():
            break
        seeds = seeds | grown
        within = within & shift(within, distance)
    return seeds


def _later(bits: Bits, distance: int = 1) -> Bits:
    moved = bits << np.uint64(distance)
    moved[1:] |= bits[:-1] >> np.uint64(64 - distance)
    return moved


def _earlier(bits: Bits, distance: int = 1) -> Bits:
    moved = bits >> np.uint64(distance)
    moved[:-1] |= bits[1:] << np.uint64(64 - distance)
    return moved


def _at(bits: Bits, offsets: Offsets) -> Flags:
    flags: Flags = (bits[offsets >> 6] >> (offsets & 63).view(np.uint64)) & _ONE == _ONE
    return flags


def _bits_at(offsets: Offsets, words: int) -> Bits:
    bits = np.zeros(words, np.uint64)
    np.bitwise_or.at(bits, offsets >> 6, _ONE << (offsets & 63).view(np.uint64))
    return bits


def _counts(bits: Bits, ends: Offsets) -> Offsets:
    """How many bits are set in each unit."""
    words = ends >> 6
    through_word = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[words]
    before_end: Offsets = through_word - np.bitwise_count(bits[words] >> (ends & 63).view(np.uint64))
    return np.diff(before_end, prepend=0)
