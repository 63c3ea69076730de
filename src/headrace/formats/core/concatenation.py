"""A document that is made of ranges of other documents, which stay where they are."""

from bisect import bisect_right
from collections.abc import Sequence
from io import BytesIO
from itertools import accumulate
from typing import BinaryIO, NamedTuple, Self

from headrace.formats.core.document import Document


class ByteRange(NamedTuple):
    """A range of a document's bytes, and any bytes to add after it, such as a line end that the document lacks."""

    document: Document
    start: int
    stop: int
    suffix: bytes = b""

    @property
    def size(self) -> int:
        return self.stop - self.start + len(self.suffix)

    def read(self, start: int, stop: int) -> bytes:
        data = self.document.read(self.start + start, min(self.stop, self.start + stop))
        return (data + self.suffix)[: stop - start] if self.suffix else data


class ConcatenatedDocument(Document):
    """The bytes of several ranges, one after another. Each read checks that the files it touches are unchanged."""

    _ranges: Sequence[ByteRange]
    _starts: Sequence[int]

    @classmethod
    def of_ranges(cls, ranges: Sequence[ByteRange]) -> Self:
        *starts, size = accumulate((each.size for each in ranges), initial=0)
        document = cls(ranges[0].document.name, b"", size, is_decoded=True)
        document._ranges, document._starts = ranges, starts
        return document

    def open(self) -> BinaryIO:
        return BytesIO(self.read(0, self.size))

    def read(self, start: int, stop: int) -> bytes:
        parts, at, stop = [], bisect_right(self._starts, start) - 1, min(stop, self.size)
        while start < stop:
            parts.append(self._ranges[at].read(start - self._starts[at], stop - self._starts[at]))
            start, at = self._starts[at] + self._ranges[at].size, at + 1
        return b"".join(parts)
