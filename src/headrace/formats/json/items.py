"""Finds the records of a JSON array, or of objects that follow one another, without parsing them."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headrace.data.errors import quoted, suggest
from headrace.data.types import LONG
from headrace.flow.engine import Engine
from headrace.formats.document import MOST_RECORD_BYTES, Document, FormatError, too_long
from headrace.formats.json.exact import complaint
from headrace.formats.lines import chunk_of
from headrace.formats.records import Chunk
from headrace.formats.table import SAMPLE_BYTES

Offsets = NDArray[np.int64]

_IS_SIGN = np.zeros(256, np.bool_)
_IS_SIGN[list(b'"[]{},')] = True
_STEPS = np.zeros(256, np.int64)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_BLANK = b" \t\r\n"
_KEY = re.compile(rb'\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_LONGEST_KEY = 2**12


class _Signs(NamedTuple):
    """Brackets and commas outside strings."""

    offsets: Offsets
    depths: Offsets
    """After each."""
    is_comma: NDArray[np.bool_]

    def up_to_close(self) -> "_Signs":
        """Without those after the first that leaves depth 0."""
        closers = np.flatnonzero(self.depths <= 0)
        stop = closers[0] + 1 if len(closers) else None
        return _Signs(self.offsets[:stop], self.depths[:stop], self.is_comma[:stop])


class _Span(NamedTuple):
    start: int
    stop: int
    line: int
    records: int


class Items(NamedTuple):
    """Spans of about a megabyte, each of whole records."""

    document: Document
    spans: Sequence[_Span]
    is_array: bool
    first_line: int = 0

    def samples(self) -> Sequence[_Span]:
        return self.spans

    def splits(self, engine: Engine) -> list[_Span]:
        joined = list(self.spans[:1])
        for span in self.spans[1:]:
            last = joined[-1]
            if span.stop - last.start <= engine.batch_bytes and last.records + span.records <= engine.batch_rows:
                joined[-1] = last._replace(stop=span.stop, records=last.records + span.records)
            else:
                joined.append(span)
        return joined

    def read(self, split: _Span) -> Chunk:
        data = self.document.read(split.start, split.stop)
        ends = _ends(_signs_in(data, 0, int(self.is_array)), self.is_array).tolist()
        pieces = [data[start : end - self.is_array] for start, end in pairwise([0, *ends])]
        records = [piece.lstrip(_BLANK + b",") for piece in pieces]
        starts = np.array(ends, np.int64) - self.is_array - np.array(list(map(len, records)), np.int64)
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        lines = pl.Series(np.searchsorted(line_ends, starts) + split.line, dtype=LONG)
        is_filled = pl.Series(list(map(bool, records)), dtype=pl.Boolean)
        return chunk_of([record.rstrip(_BLANK) for record in records if record], lines.filter(is_filled))


def find_items(document: Document, start: int, way: Sequence[str]) -> Items:
    """Goes through the whole document, so that one which is cut short gives no rows. `way` leads to the records."""
    top = start = _past_blanks(document, start)
    for key in way if top < document.size else ():
        start = _member(document, start, key)
    opening = document.read(start, start + 1)
    if opening not in (b"[", b"{"):
        if top >= document.size or (way and document.read(start, start + 4) == b"null"):
            return Items(document, [], False)
        if way:
            raise FormatError(f"{quoted('.'.join(way))} is neither an array nor an object")
        raise _broken(document, top, "it does not start with [ or {")
    is_array = opening == b"["
    spans, start = [], start + is_array
    line = 1 + sum(
        document.read(at, min(start, at + SAMPLE_BYTES)).count(b"\n") for at in range(0, start, SAMPLE_BYTES)
    )
    is_closed = False
    for signs in _signs(document, start, int(is_array)):
        if is_array or way:
            signs = signs.up_to_close()
            is_closed = signs.depths[-1] <= 0
        ends = _ends(signs, is_array)
        if (np.diff(np.append(ends, signs.offsets[-1]), prepend=start) > MOST_RECORD_BYTES).any():
            error = too_long("record", line)
            raise FormatError(error.message + "; if an array in it holds the rows, set `record`" * (not is_array), line)
        if len(ends):
            spans.append(_Span(start, int(ends[-1]), line, len(ends)))
            line, start = line + document.read(start, int(ends[-1])).count(b"\n"), int(ends[-1])
        if is_closed:
            break
    if is_array and document.read(start - 1, start) != b"]":
        raise _broken(document, top, "it ends before its array does")
    end = _end_of(document, start, len(way)) if way else start
    if end is None or _past_blanks(document, end) < document.size or (way and not is_closed):
        raise _broken(document, top, "it is cut short, or something follows its end")
    return Items(document, spans, is_array)


def _ends(signs: _Signs, is_array: bool) -> Offsets:
    """Just past the sign that ends each record."""
    ends_one = (signs.is_comma & (signs.depths == 1)) | (signs.depths == 0)
    ends: Offsets = signs.offsets[ends_one if is_array else (signs.depths == 0) & ~signs.is_comma] + 1
    return ends


def _signs_in(data: bytes, offset: int, depth: int) -> _Signs:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(_IS_SIGN.take(codes))
    is_quote = codes[places] == ord('"')
    places = places[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    return _Signs(places + offset, np.cumsum(_STEPS[codes[places]]) + depth, codes[places] == ord(","))


def _signs(document: Document, start: int, depth: int) -> Iterator[_Signs]:
    size = SAMPLE_BYTES
    while start < document.size:
        signs = _signs_in(document.read(start, start + size), start, depth)
        if len(signs.offsets):
            yield signs
            start, depth, size = int(signs.offsets[-1]) + 1, int(signs.depths[-1]), SAMPLE_BYTES
        elif start + size >= document.size:
            return
        elif size > MOST_RECORD_BYTES:
            raise too_long("value")
        else:
            size *= 4


def _end_of(document: Document, start: int, depth: int) -> int | None:
    for signs in _signs(document, start, depth):
        if len(closers := signs.offsets[signs.depths == 0]):
            return int(closers[0]) + 1
    return None


def _member(document: Document, start: int, wanted: str) -> int:
    """Where the value of this key starts, in the object that starts here."""
    keys = []
    is_object = document.read(start, start + 1) == b"{"
    for signs in map(_Signs.up_to_close, _signs(document, start, 0) if is_object else ()):
        for offset in signs.offsets[((signs.depths == 1) & signs.is_comma) | (signs.offsets == start)].tolist():
            if found := _KEY.match(document.read(offset + 1, offset + _LONGEST_KEY)):
                try:
                    keys.append(json.loads(found[1]))
                except ValueError:
                    continue
                if keys[-1] == wanted:
                    return int(offset) + 1 + found.end()
        if signs.depths[-1] <= 0:
            break
    raise FormatError(f"there is no key {quoted(wanted)} for `record`. {suggest(wanted, keys) or ''}".rstrip())


def _past_blanks(document: Document, start: int) -> int:
    while data := document.read(start, start + 2**16):
        rest = data.lstrip(_BLANK)
        start += len(data) - len(rest)
        if rest:
            break
    return start


def _broken(document: Document, start: int, otherwise: str) -> FormatError:
    """A parser can say where the fault is, if the document is small enough for it."""
    if document.size <= MOST_RECORD_BYTES:
        above = document.read(0, start).count(b"\n")
        try:
            json.loads(document.read(start, document.size).decode(errors="replace"), parse_int=str)
        except json.JSONDecodeError as error:
            near = quoted(error.doc[error.pos : error.pos + 30]) if error.pos < len(error.doc.rstrip()) else "its end"
            return FormatError(f"it is not JSON: {complaint(error)}, at {near}", above + error.lineno)
        except RecursionError:
            pass
    return FormatError(f"it is not JSON: {otherwise}")
