"""Finds the records of a JSON array, or of objects that follow one another, without parsing them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.types import LONG, STRING
from headrace.formats.core.document import MOST_RECORD_BYTES, Document, FormatError, too_long_error
from headrace.formats.core.lines import chunk_of
from headrace.formats.core.records import RecordChunk
from headrace.formats.core.table import SAMPLE_BYTES, rejects_of
from headrace.formats.json.exact import syntax_message
from headrace.formats.json.tokens import Offsets, Tokens, tokens_in
from headrace.settings.engine import Engine

_BLANK = b" \t\r\n"
_KEY = re.compile(rb'\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_LONGEST_KEY = 2**12
# For fewer records, Python's own slices are quicker.
LEAST_SLICED_BY_POLARS = 500


class _Span(NamedTuple):
    start: int
    stop: int
    line: int
    records: int
    is_array: bool
    rows: slice | None = None
    """Which of its records are meant, if not all."""


class RecordSpans(NamedTuple):
    """The records of a JSON array or object stream, indexed as spans of whole records of up to about a megabyte."""

    document: Document
    spans: Sequence[_Span]
    first_line: int = 0

    def samples(self) -> list[_Span]:
        return self._joined(SAMPLE_BYTES, MOST_RECORD_BYTES)

    def splits(self, engine: Engine) -> list[_Span]:
        return self._joined(engine.batch_bytes, engine.batch_rows)

    def _joined(self, most_bytes: int, most: int) -> list[_Span]:
        joined = list(self.spans[:1])
        for span in self.spans[1:]:
            last = joined[-1]
            is_small = span.stop - last.start <= most_bytes and last.records + span.records <= most
            if is_small and last.stop == span.start:
                joined[-1] = last._replace(stop=span.stop, records=last.records + span.records)
            else:
                joined.append(span)
        return [span._replace(rows=slice(at, at + most)) for span in joined for at in range(0, span.records, most)]

    def read(self, split: _Span) -> RecordChunk:
        data, is_array = self.document.read(split.start, split.stop), split.is_array
        bounds = np.concatenate([[0], _ends(tokens_in(data, 0, int(is_array)), is_array)])
        first, stop, _ = (split.rows or slice(None)).indices(len(bounds) - 1)
        bounds = bounds[first : stop + 1]
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        if len(bounds) > LEAST_SLICED_BY_POLARS:
            # This fails if the text is not UTF-8.
            with suppress(pl.exceptions.PolarsError):
                texts, starts = _texts_between(data, bounds, is_array)
                return RecordChunk(texts, pl.Series(np.searchsorted(line_ends, starts) + split.line), rejects_of([]))
        pairs = list(pairwise(bounds.tolist()))
        records = [data[start : end - is_array].lstrip(_BLANK + b",") for start, end in pairs]
        firsts = [end - is_array - len(record) for (_, end), record in zip(pairs, records, strict=True) if record]
        lines = pl.Series(np.searchsorted(line_ends, firsts) + split.line, dtype=LONG)
        return chunk_of([record.rstrip(_BLANK) for record in records if record], lines)


def _texts_between(data: bytes, bounds: Offsets, is_array: bool) -> tuple[pl.Series, Offsets]:
    """The records that end at each bound but the first, and the offset at which each starts."""
    import nanoarrow

    # Every second piece is the token that ends an item, or is empty.
    offsets = np.stack([bounds - is_array, bounds], axis=1).ravel()[1:]
    pieces = pl.Series(
        nanoarrow.c_array_from_buffers(nanoarrow.large_binary(), len(offsets) - 1, [None, offsets, data])
    )
    texts = pieces.gather_every(2).cast(STRING)
    codes, starts, stops = np.frombuffer(data, np.uint8), bounds[:-1], offsets[1::2]
    if (codes[starts] != ord("{")).any():
        texts = texts.str.strip_chars_start(_BLANK.decode() + ",")
        starts = stops - texts.str.len_bytes().to_numpy()
    if (codes[stops - 1] != ord("}")).any():
        texts = texts.str.strip_chars_end(_BLANK.decode())
    return texts.filter(pl.Series(starts < stops)), starts[starts < stops]


def find_items(document: Document, start: int, record: str | None) -> RecordSpans:
    """Indexes a document's records. It scans to the end, so that a truncated document gives no rows."""
    finder = _SpanFinder(document, start)
    while (start := _past_blanks(document, start)) < document.size:
        if finder.spans and record is None:
            raise _broken(document, finder.top, "something follows its end")
        if document.read(start, start + 1) not in (b"[", b"{"):
            raise _broken(document, start, "it does not start with [ or {")
        start = finder.within(start, record) if record else finder.records(start, is_one=False)
    return RecordSpans(document, finder.spans)


class _SpanFinder:
    def __init__(self, document: Document, top: int) -> None:
        self.spans: list[_Span] = []
        self.top = top
        self._document = document
        self._counted, self._line = 0, 1

    def within(self, start: int, record: str) -> int:
        """Finds the records at this key of the object that starts here, and returns where that ends."""
        document, rest, depth = self._document, record, 0
        self.top = start
        while rest:
            start, rest = _member(document, start, rest)
            depth += 1
        if document.read(start, start + 1) in (b"[", b"{"):
            start = self.records(start, is_one=True)
        elif document.read(start, start + 4) != b"null":
            raise FormatError(f"{quoted(record)} is neither an array nor an object")
        for tokens in _tokens(document, start, depth):
            if len(closers := tokens.offsets[tokens.depths == 0]):
                return int(closers[0]) + 1
        raise _broken(document, self.top, "it is cut short")

    def records(self, start: int, is_one: bool) -> int:
        """Finds the records of the array or the run of objects that starts here, and returns where they end."""
        document, opening = self._document, start
        is_array = document.read(start, start + 1) == b"["
        start += is_array
        for tokens in _tokens(document, start, int(is_array)):
            if is_array or is_one:
                tokens = tokens.up_to_close()
            ends = _ends(tokens, is_array)
            if (np.diff(np.append(ends, tokens.offsets[-1]), prepend=start) > MOST_RECORD_BYTES).any():
                advice = "" if is_array else "; if an array in it holds the rows, set `record`"
                raise FormatError(too_long_error("record").message + advice, self._line_at(start))
            if len(ends):
                self.spans.append(_Span(start, int(ends[-1]), self._line_at(start), len(ends), is_array))
                start = int(ends[-1])
            if (is_array or is_one) and tokens.depths[-1] <= 0:
                break
        if start <= opening + is_array or document.read(start - 1, start) != (b"]" if is_array else b"}"):
            raise _broken(document, self.top, "it is cut short")
        return start

    def _line_at(self, offset: int) -> int:
        for at in range(self._counted, offset, SAMPLE_BYTES):
            self._line += self._document.read(at, min(offset, at + SAMPLE_BYTES)).count(b"\n")
        self._counted = offset
        return self._line


def _ends(tokens: Tokens, is_array: bool) -> Offsets:
    """The offset just past the token that ends each record."""
    ends_one = (tokens.is_comma & (tokens.depths == 1)) | (tokens.depths == 0)
    ends: Offsets = tokens.offsets[ends_one if is_array else (tokens.depths == 0) & ~tokens.is_comma] + 1
    return ends


def _tokens(document: Document, start: int, depth: int) -> Iterator[Tokens]:
    """Yields the tokens from `start` on, in growing blocks: little is read of each of thousands of small objects."""
    size = min(SAMPLE_BYTES, _LONGEST_KEY)
    while start < document.size:
        tokens = tokens_in(document.read(start, start + size), start, depth)
        if len(tokens.offsets):
            yield tokens
            start, depth, size = int(tokens.offsets[-1]) + 1, int(tokens.depths[-1]), min(SAMPLE_BYTES, size * 4)
        elif start + size >= document.size:
            return
        elif size > MOST_RECORD_BYTES:
            raise too_long_error("value")
        else:
            size *= 4


def _member(document: Document, start: int, wanted: str) -> tuple[int, str]:
    """Where the value of the first key of `wanted` starts, in the object that starts here, and the keys after it."""
    keys = []
    is_object = document.read(start, start + 1) == b"{"
    for tokens in map(Tokens.up_to_close, _tokens(document, start, 0) if is_object else ()):
        for offset in tokens.offsets[((tokens.depths == 1) & tokens.is_comma) | (tokens.offsets == start)].tolist():
            if found := _KEY.match(document.read(offset + 1, offset + _LONGEST_KEY)):
                try:
                    keys.append(json.loads(found[1]))
                except ValueError:
                    continue
                if f"{wanted}.".startswith(f"{keys[-1]}."):
                    return int(offset) + 1 + found.end(), wanted[len(keys[-1]) + 1 :]
        if tokens.depths[-1] <= 0:
            break
    raise FormatError(f"there is no key {quoted(wanted)} for `record`. {suggest(wanted, keys) or ''}".rstrip())


def _past_blanks(document: Document, start: int) -> int:
    while data := document.read(start, start + _LONGEST_KEY):
        rest = data.lstrip(_BLANK)
        start += len(data) - len(rest)
        if rest:
            break
    return start


def _broken(document: Document, start: int, otherwise: str) -> FormatError:
    """The error for invalid JSON. If the document is small enough, it is parsed to say where the mistake is."""
    if document.size <= MOST_RECORD_BYTES:
        above = document.read(0, start).count(b"\n")
        try:
            json.loads(document.read(start, document.size).decode(errors="replace"), parse_int=str)
        except json.JSONDecodeError as error:
            near = quoted(error.doc[error.pos : error.pos + 30]) if error.pos < len(error.doc.rstrip()) else "its end"
            return FormatError(f"it is not JSON: {syntax_message(error)}, at {near}", above + error.lineno)
        except RecursionError:
            pass
    return FormatError(f"it is not JSON: {otherwise}")
