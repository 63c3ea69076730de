"""Reads and writes Avro's container blocks. fastavro would unpack a block of any size, and not in parallel."""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

from fastavro import schemaless_reader, schemaless_writer

from headrace.data.errors import quoted
from headrace.formats.core.compression import decompressed
from headrace.formats.core.document import Document, FormatError, reporting_damage

MOST_BLOCK_BYTES = 256 * 2**20

_MAGIC = b"Obj\x01"
_METADATA = {"type": "map", "values": "bytes"}
_MARKER_BYTES = 16
_MOST_EMPTY_RECORDS = 100_000
_STREAMS = {"bzip2": ".bz2", "xz": ".xz", "zstandard": ".zst"}
# A fixed sync marker makes files reproducible. Only a reader that seeks at random depends on the marker being rare.
MARKER = bytes.fromhex("9f3c71e2a85d40b6c7e90d2b64f8a153")


class Header(NamedTuple):
    """The header of an Avro container file: its schema, its codec and its sync marker."""

    schema: Any
    codec: str
    marker: bytes
    size: int = 0

    def encoded(self) -> bytes:
        metadata = {"avro.schema": json.dumps(self.schema).encode(), "avro.codec": self.codec.encode()}
        return _MAGIC + _written(_METADATA, metadata) + self.marker


class AvroBlock(NamedTuple):
    """The byte range and the record count of one data block in an Avro file."""

    start: int
    stop: int
    records: int


class UnpackedBlock(NamedTuple):
    """The encoded records of one data block, and their count."""

    data: bytes
    records: int


def read_header(document: Document) -> Header:
    with document.open() as file, reporting_damage("Avro file"):
        if file.read(len(_MAGIC)) != _MAGIC:
            raise FormatError("it is not an Avro file" if document.size else "it is empty, as no Avro file is")
        metadata: Any = schemaless_reader(file, _METADATA)
        codec = metadata.get("avro.codec", b"null").decode()
        if codec not in ("null", "deflate", "snappy", *_STREAMS):
            raise FormatError(f"it is compressed with {quoted(codec)}, which is not one of Avro's codecs")
        return Header(json.loads(metadata["avro.schema"]), codec, file.read(_MARKER_BYTES), file.tell())


def blocks(file: BinaryIO, start: int, stop: int, marker: bytes) -> Iterator[AvroBlock]:
    with reporting_damage("Avro file"):
        file.seek(start)
        while file.tell() < stop:
            records, size = _long(file), _long(file)
            at = file.tell()
            file.seek(at + max(0, size))
            if records < 0 or size < 0 or file.read(_MARKER_BYTES) != marker:
                raise FormatError("it is a damaged or incomplete Avro file (a block does not end in its marker)")
            if size > MOST_BLOCK_BYTES:
                raise _too_large()
            yield AvroBlock(at, at + size, records)


def unpacked_blocks(data: bytes, header: Header) -> Iterator[UnpackedBlock]:
    """Decompresses the blocks that some bytes of a file consist of."""
    for block in blocks(BytesIO(data), 0, len(data), header.marker):
        content = _decompressed(data[block.start : block.stop], header.codec)
        if len(content) > MOST_BLOCK_BYTES:
            raise _too_large()
        if block.records > max(len(content), _MOST_EMPTY_RECORDS):
            raise ValueError("a block has fewer bytes than records")
        yield UnpackedBlock(content, block.records)


def unpacked_size(data: bytes, codec: str) -> int:
    """The size of a block's contents. A damaged block, which is reported when it is read, counts as the largest."""
    with suppress(FormatError), reporting_damage("Avro file"):
        return len(_decompressed(data, codec))
    return MOST_BLOCK_BYTES


def _decompressed(data: bytes, codec: str) -> bytes:
    if codec == "deflate":
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, MOST_BLOCK_BYTES + 1)
    if codec == "snappy":
        from cramjam import snappy

        if snappy.decompress_raw_len(data[:-4]) > MOST_BLOCK_BYTES:
            raise _too_large()
        data, checksum = bytes(snappy.decompress_raw(data[:-4])), data[-4:]
        if zlib.crc32(data).to_bytes(4) != checksum:
            raise ValueError("a block does not match its checksum")
        return data
    return data if codec == "null" else decompressed(BytesIO(data), _STREAMS[codec], MOST_BLOCK_BYTES)


def records_in(block: UnpackedBlock, schema: Any) -> list[Any]:
    file = BytesIO(block.data)
    records = [schemaless_reader(file, schema) for _ in range(block.records)]
    if file.read(1):
        raise ValueError("a block has more than its records")
    return records


def packed(block: UnpackedBlock, header: Header) -> bytes:
    """A block as it is in a file whose codec is `null` or `deflate`."""
    data = zlib.compress(block.data, wbits=-zlib.MAX_WBITS) if header.codec == "deflate" else block.data
    return _written("long", block.records) + _written("bytes", data) + header.marker


def only_block(content: bytes) -> UnpackedBlock:
    """The block of an uncompressed file that has just one."""
    file = BytesIO(content)
    file.seek(read_header(Document.of(content)).size)
    records, size = _long(file), _long(file)
    assert file.tell() + size + _MARKER_BYTES == len(content), "the file has one block"
    return UnpackedBlock(file.read(size), records)


def _long(file: BinaryIO) -> int:
    bits = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            raise EOFError
        bits |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return bits >> 1 ^ -(bits & 1)
    raise ValueError("a number has more than 64 bits")


def _written(schema: Any, value: Any) -> bytes:
    file = BytesIO()
    schemaless_writer(file, schema, value)
    return file.getvalue()


def _too_large() -> FormatError:
    return FormatError(f"it has a block of more than {MOST_BLOCK_BYTES // 2**20} MB, which is the limit")
