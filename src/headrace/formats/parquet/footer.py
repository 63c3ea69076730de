"""A Parquet file's footer: its columns and row groups. The names and numbers are those of parquet.thrift."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import BinaryIO, NamedTuple

from headrace.formats.core.document import Document, FormatError
from headrace.formats.parquet.thrift import Struct, ThriftDecoder, encoded

MAGIC = b"PAR1"
_ENCRYPTED_MAGIC = b"PARE"
_TAIL_BYTES = 8
_HIGH_BYTES = bytes(range(0x80, 0x100))
_NO_FOOTER = b"\0"
"""Bytes with which no valid footer starts."""
_USUAL_HEADER_BYTES, _MOST_HEADER_BYTES = 2**9, 2**24
# In a row group, the end of the last column chunk is followed by two 64-bit integers: its size, and its number of rows.
_TOTALS_OF_A_GROUP = re.compile(rb"\x00\x16([\x80-\xff]{0,8}[\x00-\x7f])\x16([\x80-\xff]{0,8}[\x00-\x7f])")


class FooterField(IntEnum):
    """Thrift field ids of Parquet's FileMetaData struct, which is the footer."""

    VERSION = 1
    SCHEMA = 2
    NUM_ROWS = 3
    ROW_GROUPS = 4
    KEY_VALUES = 5
    CREATED_BY = 6


class RowGroupField(IntEnum):
    """Thrift field ids of Parquet's RowGroup struct."""

    COLUMNS = 1
    TOTAL_BYTE_SIZE = 2
    NUM_ROWS = 3


class ChunkField(IntEnum):
    """The Thrift field ids of Parquet's `ColumnChunk`."""

    FILE_PATH = 1
    FILE_OFFSET = 2
    META_DATA = 3
    OFFSET_INDEX_OFFSET = 4
    OFFSET_INDEX_LENGTH = 5
    COLUMN_INDEX_OFFSET = 6
    COLUMN_INDEX_LENGTH = 7
    CRYPTO_META_DATA = 8


class ChunkMetaField(IntEnum):
    """The Thrift field ids of Parquet's `ColumnMetaData`."""

    TYPE = 1
    ENCODINGS = 2
    PATH = 3
    CODEC = 4
    NUM_VALUES = 5
    UNCOMPRESSED_SIZE = 6
    COMPRESSED_SIZE = 7
    DATA_OFFSET = 9
    DICTIONARY_OFFSET = 11


class PageHeaderField(IntEnum):
    """The Thrift field ids of Parquet's `PageHeader`."""

    UNCOMPRESSED_SIZE = 2
    COMPRESSED_SIZE = 3
    CRC = 4
    V1 = 5
    DICTIONARY = 7
    V2 = 8


class OffsetIndexField(IntEnum):
    """The Thrift field ids of Parquet's `OffsetIndex`."""

    PAGE_LOCATIONS = 1


class PageLocationField(IntEnum):
    """The Thrift field ids of Parquet's `PageLocation`."""

    OFFSET = 1
    FIRST_ROW = 3


class SchemaField(IntEnum):
    """Thrift field ids of Parquet's SchemaElement struct."""

    TYPE = 1
    TYPE_LENGTH = 2
    REPETITION = 3
    NAME = 4
    NUM_CHILDREN = 5
    CONVERTED_TYPE = 6
    LOGICAL_TYPE = 10


class PhysicalType(IntEnum):
    """Parquet's physical types."""

    INT32 = 1
    INT96 = 3
    FIXED_LEN_BYTE_ARRAY = 7


class Repetition(IntEnum):
    """Parquet's repetition types."""

    REQUIRED = 0
    REPEATED = 2


class ConvertedType(IntEnum):
    """Parquet's converted types, the annotations that logical types replaced."""

    MAP = 1
    MAP_KEY_VALUE = 2
    LIST = 3
    TIME_MILLIS = 7
    TIME_MICROS = 8
    TIMESTAMP_MICROS = 10
    JSON = 19
    INTERVAL = 21


class LogicalTypeField(IntEnum):
    """Thrift field ids of Parquet's LogicalType union."""

    MAP = 2
    TIME = 7
    TIMESTAMP = 8
    JSON = 12
    UUID = 14
    FLOAT16 = 15
    VARIANT = 16


class SchemaNode(NamedTuple):
    """An element of a Parquet schema, with its children."""

    element: Struct
    children: list["SchemaNode"]
    level_runs: int
    """How many runs of levels come before the values in its pages: one if it can be null, and two inside a list."""

    @property
    def name(self) -> str:
        return str(self.element[SchemaField.NAME].decode())

    @property
    def physical(self) -> int | None:
        return None if self.children else self.element.get(SchemaField.TYPE)

    @property
    def converted(self) -> int | None:
        return self.element.get(SchemaField.CONVERTED_TYPE)

    @property
    def logical(self) -> int | None:
        return next(iter(self.element.get(SchemaField.LOGICAL_TYPE, ())), None)

    def walk(self) -> Iterator["SchemaNode"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def leaves(self) -> list["SchemaNode"]:
        """The primitive columns at or below this node. Each has one column chunk in every row group."""
        return [node for node in self.walk() if node.physical is not None]


class Footer:
    """A Parquet file's footer. Its row groups, which are most of it, are decoded only on demand."""

    root: SchemaNode
    _before_rows: bytes

    def __init__(self, document: Document, like: "Footer | None" = None) -> None:
        """If the schema has the same bytes as in the footer `like`, it is not decoded again: `root` is that one's."""
        self.data = _footer_bytes(document)
        if like is not None and self.data.startswith(like._before_rows):
            self.root, self._before_rows = like.root, like._before_rows
            self.stated_rows: int = ThriftDecoder(self.data, len(like._before_rows)).integer()
            return
        decoder = ThriftDecoder(self.data)
        top = decoder.struct(until=(FooterField.SCHEMA, FooterField.NUM_ROWS))
        if not top.get(FooterField.SCHEMA) or FooterField.NUM_ROWS not in top:
            raise ValueError("its footer lacks the schema or the number of rows")
        self.root = _tree(iter(top[FooterField.SCHEMA]), None)
        self.stated_rows = top[FooterField.NUM_ROWS]
        is_in_order = list(top)[-1] == FooterField.NUM_ROWS
        # All bytes of a number but the last are above 0x7F. A field's header, which comes before it, is not.
        self._before_rows = self.data[: decoder.at - 1].rstrip(_HIGH_BYTES) if is_in_order else _NO_FOOTER

    @cached_property
    def after_groups(self) -> bytes:
        """The bytes that follow the row groups, with the key-value metadata."""
        decoder = ThriftDecoder(self.data)
        top = decoder.struct(until=(FooterField.ROW_GROUPS,))
        return self.data if FooterField.KEY_VALUES in top else self.data[decoder.at :]

    @cached_property
    def whole(self) -> Struct:
        return ThriftDecoder(self.data).struct()

    @property
    def groups(self) -> list[Struct]:
        return list(self.whole.get(FooterField.ROW_GROUPS, ()))

    @property
    def heights(self) -> list[int]:
        """The number of rows in each row group."""
        return [group[RowGroupField.NUM_ROWS] for group in self.groups]

    @cached_property
    def group_totals(self) -> list[tuple[int, int]]:
        """The number of rows and the uncompressed bytes of each row group.

        Decoding the row groups is slow, so that is done only if a search of their bytes does not find the stated rows.
        """
        found = [
            (ThriftDecoder(rows).integer(), ThriftDecoder(size).integer())
            for size, rows in _TOTALS_OF_A_GROUP.findall(self.data)
        ]
        if 0 < sum(rows for rows, _ in found) == self.stated_rows:
            return found
        return [(group[RowGroupField.NUM_ROWS], group.get(RowGroupField.TOTAL_BYTE_SIZE, 0)) for group in self.groups]

    @cached_property
    def owners(self) -> list[int]:
        """The index of the top-level column that each of a row group's column chunks belongs to."""
        return [at for at, column in enumerate(self.root.children) for _ in column.leaves()]

    def chunks(self, group: Struct) -> Iterator[tuple[int, Struct]]:
        """A row group's column chunks, each after the index of its top-level column."""
        return zip(self.owners, group[RowGroupField.COLUMNS], strict=True)

    def row_count(self) -> int:
        """The number of rows in all row groups. Some programs state another, such as 0."""
        return sum(rows for rows, _ in self.group_totals)


def _footer_bytes(document: Document) -> bytes:
    with document.open() as file:
        if (magic := file.read(len(MAGIC))) == _ENCRYPTED_MAGIC:
            raise FormatError("it is an encrypted Parquet file, which cannot be read")
        if magic != MAGIC:
            raise FormatError("it is not a Parquet file" if document.size else "it is empty, as no Parquet file is")
        file.seek(stop := max(0, document.size - _TAIL_BYTES))
        tail = file.read(_TAIL_BYTES)
        start = stop - int.from_bytes(tail[:4], "little")
        file.seek(max(0, start))
        data = file.read(stop - start) if tail.endswith(MAGIC) and start >= len(MAGIC) else None
    document.check_unchanged()
    if data is None:
        raise ValueError("it does not end in a footer")
    return data


def file_end(footer: Struct) -> bytes:
    """The last bytes of a file that has this footer."""
    data = encoded(footer)
    return data + len(data).to_bytes(4, "little") + MAGIC


def page_headers(file: BinaryIO, start: int, stop: int) -> Iterator[Struct]:
    """The header of each page in a byte range. At each, the file is positioned at that page's data."""
    most = _USUAL_HEADER_BYTES
    while start < stop:
        file.seek(start)
        decoder = ThriftDecoder(file.read(most))
        try:
            header = decoder.struct()
        except ValueError:
            # Statistics can make a header long.
            if decoder.at <= most or most >= _MOST_HEADER_BYTES:
                raise
            most *= 8
            continue
        if not isinstance(size := header.get(PageHeaderField.COMPRESSED_SIZE), int) or not 0 <= size <= stop - start:
            raise ValueError("a page has no valid size")
        file.seek(start + decoder.at)
        yield header
        start += decoder.at + size


def byte_range(meta: Struct) -> tuple[int, int]:
    """Where a column chunk's pages start and stop in the file."""
    # Some programs write 0 for a page that is not there.
    start = min(filter(None, (meta.get(ChunkMetaField.DICTIONARY_OFFSET), meta[ChunkMetaField.DATA_OFFSET])), default=0)
    return start, start + meta[ChunkMetaField.COMPRESSED_SIZE]


def _tree(elements: Iterator[Struct], runs_above: int | None) -> SchemaNode:
    """Builds the schema tree from its depth-first list. `runs_above` is None for the root, which has no levels."""
    if (element := next(elements, None)) is None:
        raise ValueError("its schema lacks a column")
    # The number of each kind of repetition is also the number of runs that it needs.
    runs = 0 if runs_above is None else max(runs_above, element.get(SchemaField.REPETITION, Repetition.REQUIRED))
    return SchemaNode(element, [_tree(elements, runs) for _ in range(element.get(SchemaField.NUM_CHILDREN, 0))], runs)
