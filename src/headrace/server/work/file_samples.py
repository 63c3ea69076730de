"""Turns the first bytes of a large text file into a whole document, by ending them after a record."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple
from xml.parsers import expat

# A string need not end, so that one which has been cut off is passed over too.
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_JSON_CLOSERS = {b"[": b"]", b"{": b"}"}


class _Open(NamedTuple):
    """An array, an object or an element that is open at some place in a document."""

    closer: bytes
    depth: int
    outer: "_Open | None"


_TOP = _Open(b"", 0, None)

_Cut = tuple[int, _Open]
"""The offset of a place between two values or elements, and the innermost one that is open there."""


def completed(start: bytes, format: str) -> bytes:
    """A document of this format that has the first records of the one which begins with `start`."""
    if format not in ("json", "xml"):
        return _whole_lines(start)
    cuts = _json_cuts(start) if format == "json" else _xml_cuts(start)
    # Whatever comes before the records has ended by the second half, where the outermost cuts lie between records.
    late = (cut for cut in cuts if cut[0] > len(start) // 2)
    offset, inner = min(late, key=lambda cut: (cut[1].depth, -cut[0]), default=(len(start), _TOP))
    parts = [start[:offset]]
    while inner.outer is not None:
        parts.append(inner.closer)
        inner = inner.outer
    return b"".join(parts)


def _whole_lines(start: bytes) -> bytes:
    """Ends after a line that is outside quotes, if there is one in the second half."""
    lines = start.splitlines(keepends=True)[:-1] or [start]
    quotes = list(accumulate(line.count(b'"') for line in lines))
    ends = (at for at in range(len(lines), len(lines) // 2, -1) if quotes[at - 1] % 2 == 0)
    return b"".join(lines[: next(ends, len(lines))])


def _json_cuts(start: bytes) -> Iterator[_Cut]:
    inner = _TOP
    for token in _JSON_TOKEN.finditer(start):
        if token[0] in _JSON_CLOSERS:
            inner = _Open(_JSON_CLOSERS[token[0]], inner.depth + 1, inner)
        elif token[0] == inner.closer:
            inner = inner.outer or _TOP
            yield token.end(), inner


def _xml_cuts(start: bytes) -> list[_Cut]:
    parser, stack, cuts = expat.ParserCreate(), [_TOP], list[_Cut]()

    def opened(name: str, _attributes: object) -> None:
        cuts.append((parser.CurrentByteIndex, stack[-1]))
        stack.append(_Open(f"</{name}>".encode(), len(stack), stack[-1]))

    parser.StartElementHandler, parser.EndElementHandler = opened, lambda _name: stack.pop()
    # The reader reports whatever is wrong with the text.
    with suppress(expat.ExpatError, LookupError, ValueError):
        parser.Parse(start)
    return cuts
