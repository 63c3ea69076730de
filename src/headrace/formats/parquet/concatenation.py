"""Joins Parquet files that have the same schema into one, without decoding their pages."""

from collections.abc import Callable

from headrace.data.errors import RunError
from headrace.formats.core.document import Document
from headrace.formats.parquet.footer import (
    MAGIC,
    ChunkField,
    ChunkMetaField,
    Footer,
    FooterField,
    OffsetIndexField,
    PageLocationField,
    RowGroupField,
    byte_range,
    file_end,
)
from headrace.formats.parquet.thrift import Struct, ThriftDecoder, encoded, structs
from headrace.sdk.distributed import DescribedPart

_GROUP_FILE_OFFSET, _GROUP_ORDINAL = 5, 7
_SIZE_BYTES = 8
_INDEX_OFFSETS = (ChunkField.COLUMN_INDEX_OFFSET, ChunkField.OFFSET_INDEX_OFFSET)


class Concatenation:
    """A Parquet file that is written by appending the row groups of other files."""

    def __init__(self, write: Callable[[bytes | memoryview], object]) -> None:
        self._write = write
        self._size = len(MAGIC)
        self._footer = Struct()
        self._groups: list[Struct] = []
        self._indexes = bytearray()
        """The page indexes, which go after all the pages. Until then, their offsets count from the first of them."""
        write(MAGIC)

    def append(self, file: bytes) -> None:
        footer = Footer(Document.of(file))
        stop = _end_of_pages(footer)
        self._write(memoryview(file)[len(MAGIC) : stop])
        self._add_groups(footer, file[stop:], stop - len(MAGIC))

    def append_written(self, description: bytes) -> None:
        """Takes in a file whose pages have been written already, by the description that `as_part` has given them."""
        size, tail = int.from_bytes(description[:_SIZE_BYTES], "little"), description[_SIZE_BYTES:]
        self._add_groups(Footer(Document.of(MAGIC + tail)), tail, size)

    def _add_groups(self, footer: Footer, tail: bytes, size: int) -> None:
        """`size` is that of a file's pages, and `tail` all that follows them: the page indexes and the footer."""
        if self._footer and self._footer[FooterField.SCHEMA] != footer.whole[FooterField.SCHEMA]:
            raise RunError("the types of its fields changed from one batch to another")
        self._footer, shift = footer.whole, self._size - len(MAGIC)
        for group in footer.groups:
            for chunk in group[RowGroupField.COLUMNS]:
                _shift(chunk, -len(MAGIC) - size, *_INDEX_OFFSETS)
                self._move(chunk, tail, shift)
            _shift(group, shift, _GROUP_FILE_OFFSET)
            self._groups.append(group.changed({_GROUP_ORDINAL: None}))
        self._size += size

    @property
    def has_groups(self) -> bool:
        return bool(self._groups)

    def finish_with_only(self, file: bytes) -> None:
        """Ends a file that has no row group yet with all of another, whose footer then needs no change."""
        self._write(memoryview(file)[len(MAGIC) :])

    def finish(self) -> None:
        """Writes the page indexes and the footer. At least one file must have been appended."""
        for group in self._groups:
            for chunk in group[RowGroupField.COLUMNS]:
                _shift(chunk, self._size, *_INDEX_OFFSETS)
        rows = sum(group[RowGroupField.NUM_ROWS] for group in self._groups)
        footer = self._footer.changed({FooterField.NUM_ROWS: rows, FooterField.ROW_GROUPS: structs(self._groups)})
        self._write(bytes(self._indexes) + file_end(footer))

    def _move(self, chunk: Struct, tail: bytes, shift: int) -> None:
        """Updates a column chunk's metadata for pages that lie `shift` bytes further on, and takes its indexes.

        Their offsets count from the start of `tail`.
        """
        meta = chunk[ChunkField.META_DATA]
        _shift(meta, shift, ChunkMetaField.DATA_OFFSET, ChunkMetaField.DICTIONARY_OFFSET)
        # As bytes it takes far less memory.
        chunk.update({ChunkField.META_DATA: encoded(meta), ChunkField.FILE_OFFSET: 0})
        if (start := chunk.get(ChunkField.COLUMN_INDEX_OFFSET)) is not None:
            chunk[ChunkField.COLUMN_INDEX_OFFSET] = len(self._indexes)
            self._indexes += tail[start : start + chunk[ChunkField.COLUMN_INDEX_LENGTH]]
        if (start := chunk.get(ChunkField.OFFSET_INDEX_OFFSET)) is not None:
            index = ThriftDecoder(tail, start).struct()
            for page in index[OffsetIndexField.PAGE_LOCATIONS]:
                _shift(page, shift, PageLocationField.OFFSET)
            data = encoded(index)
            chunk[ChunkField.OFFSET_INDEX_OFFSET], chunk[ChunkField.OFFSET_INDEX_LENGTH] = len(self._indexes), len(data)
            self._indexes += data


def as_part(file: bytes) -> DescribedPart:
    """A file's pages, described by their size and by all that follows them."""
    stop = _end_of_pages(Footer(Document.of(file)))
    part = DescribedPart([file[len(MAGIC) : stop]])
    part.description = (stop - len(MAGIC)).to_bytes(_SIZE_BYTES, "little") + file[stop:]
    return part


def _end_of_pages(footer: Footer) -> int:
    chunks = (chunk for group in footer.groups for chunk in group[RowGroupField.COLUMNS])
    return max((byte_range(chunk[ChunkField.META_DATA])[1] for chunk in chunks), default=len(MAGIC))


def _shift(struct: Struct, shift: int, *offsets: int) -> None:
    struct.update({key: struct[key] + shift for key in offsets if key in struct})
