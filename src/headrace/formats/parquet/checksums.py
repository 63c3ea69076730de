"""Verifies the CRC-32 checksums of a Parquet file's pages, which Polars ignores."""

import zlib
from bisect import bisect_right
from collections.abc import Collection
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from headrace.formats.core.document import Document, FormatError
from headrace.formats.parquet.footer import MAGIC, ChunkField, Footer, PageHeaderField, byte_range, page_headers


class _Group(NamedTuple):
    start: int
    stop: int
    """Its rows, counted from 0."""
    chunks: list[tuple[str, int, int]]
    """The field and the byte range of each column chunk that is read."""


class Checksums:
    """The checksums of some columns of a file, by index. Each row group is verified once, when it is first read."""

    def __init__(self, document: Document, wanted: Collection[int]) -> None:
        self._document, self._wanted = document, frozenset(wanted)
        self._verified: set[int] = set()

    def verify(self, offset: int, count: int) -> None:
        """Raises FormatError if a row group with any of these rows has a page that does not match its checksum."""
        at = bisect_right(self._groups, offset, key=lambda group: group.stop)
        while at < len(self._groups) and self._groups[at].start < offset + count:
            if at not in self._verified:
                self._verify(self._groups[at])
                self._verified.add(at)
            at += 1

    def verify_rows(self, rows: pl.Series) -> None:
        """Like `verify`, for rows that are not consecutive. They are sorted, and count from 0."""
        for group in self._groups:
            if rows.search_sorted(group.start) < rows.search_sorted(group.stop):
                self.verify(group.start, 1)

    @cached_property
    def _groups(self) -> list[_Group]:
        """The row groups that have rows, or none if the file has no checksums."""
        if not (self._wanted and may_have_checksums(self._document)):
            return []
        footer, groups = Footer(self._document), []
        for group, height, stop in zip(footer.groups, footer.heights, accumulate(footer.heights), strict=True):
            chunks = [
                (footer.root.children[at].name, *byte_range(chunk[ChunkField.META_DATA]))
                for at, chunk in footer.chunks(group)
                if at in self._wanted
                and ChunkField.CRYPTO_META_DATA not in chunk
                and not chunk.get(ChunkField.FILE_PATH)
            ]
            if height:
                groups.append(_Group(stop - height, stop, chunks))
        return groups

    def _verify(self, group: _Group) -> None:
        with self._document.open() as file:
            for name, start, stop in group.chunks:
                for header in page_headers(file, start, stop):
                    stated = header.get(PageHeaderField.CRC)
                    if (
                        stated is not None
                        and zlib.crc32(file.read(header[PageHeaderField.COMPRESSED_SIZE])) != stated % 2**32
                    ):
                        self._document.check_unchanged()
                        raise FormatError(
                            f"it is damaged: a page within rows {group.start + 1:,} to {group.stop:,} does not match "
                            "its checksum; get another copy of the file",
                            field=name,
                        )


def may_have_checksums(document: Document) -> bool:
    """False if the file's first data page has none, nor a dictionary before it.

    Programs write checksums for a whole file or not at all, and finding every page means decoding the footer.
    """
    try:
        with document.open() as file:
            for header in page_headers(file, len(MAGIC), document.size):
                if PageHeaderField.CRC in header:
                    return True
                if PageHeaderField.V1 in header or PageHeaderField.V2 in header:
                    return False
    # The format does not require a page right at the start.
    except (ValueError, RecursionError):
        pass
    return True
