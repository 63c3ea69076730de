"""Compression and charsets. Input is copied to plain UTF-8 documents that can be read at any offset."""

import codecs
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any

from headrace.data.errors import quoted, suggest
from headrace.formats.core.document import Document, FormatError, reporting_damage

LEAST_BOMB_BYTES = 256 * 2**20
MOST_EXPANSION = 250

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_MODULES = {".gz": "zlib_ng.gzip_ng", ".zst": _ZSTD, ".bz2": "bz2", ".xz": "lzma"}
_MAGIC_BYTES = {
    ".gz": rb"\x1f\x8b\x08",
    ".zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    ".bz2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    ".xz": rb"\xfd7zXZ\x00",
    ".zip": rb"PK(?:\x03\x04|\x05\x06)",
}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_CHUNK = 2**20
_DEFLATE64 = 9
"""The method by which Windows compresses large files."""


def compression_of(document: Document) -> str | None:
    """Detects compression from the first bytes, and returns its usual suffix. A workbook does not count as a zip."""
    head = document.read(0, 10)
    kind = next((suffix for suffix, magic in _MAGIC_BYTES.items() if re.match(magic, head)), None)
    if kind == ".zip":
        from zipfile import ZipFile

        with reporting_damage(f"{kind} file"), document.open() as file, ZipFile(file) as archive:
            return kind if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()) else None
    return kind


def is_utf8(charset: str) -> bool:
    return codecs.lookup(charset).name in ("utf-8", "utf-8-sig")


def unpacked(document: Document, member: str | None, most_bytes: int | None, scratch: Path | None) -> list[Document]:
    """Decompresses a document, if it is compressed. A zip gives a document for each member, in name order."""
    kind = compression_of(document)
    if kind is None:
        return [document]
    with reporting_damage(f"{kind} file"), document.open() as file:
        if kind == ".zip":
            found = _members(document, file, member, _UnpackBudget(most_bytes, lambda: document.size), scratch)
        else:
            with import_module(_MODULES[kind]).open(file) as content:
                found = [scratch_copy(content, document.name, scratch, _UnpackBudget(most_bytes, file.tell).take)]
    document.check_unchanged()
    return found


def unpacked_start(document: Document, most_bytes: int) -> tuple[str, bytes]:
    """The name and the first bytes of a compressed document, or of a zip's first member. See `decompressed`."""
    from zipfile import ZipFile

    with document.open() as file:
        if (kind := compression_of(document)) != ".zip":
            return document.name, decompressed(file, str(kind), most_bytes)
        with reporting_damage(".zip file"), ZipFile(file) as archive:
            if (first := min(filter(_is_data, archive.namelist()), default=None)) is None:
                raise FormatError("it is an empty zip")
            with archive.open(first) as content:
                return f"{document.name}/{first}", content.read(most_bytes + 1)


def decompressed(packed: IO[bytes], kind: str, most_bytes: int) -> bytes:
    """Decompresses a stream, stopping one byte past `most_bytes` so that the caller can tell it is too large."""
    with reporting_damage(f"{kind} file"), import_module(_MODULES[kind]).open(packed) as content:
        return bytes(content.read(most_bytes + 1))


def check_unpacked_size(size: int, packed_size: int, most_bytes: int | None) -> None:
    """Guards against decompression bombs: raises FormatError if the unpacked size is past the limit."""
    if most_bytes is not None and size > most_bytes:
        raise FormatError(f"it unpacks to more than `max_unpacked`, which is {most_bytes:,} bytes")
    if most_bytes is None and size > max(LEAST_BOMB_BYTES, MOST_EXPANSION * packed_size):
        raise FormatError(
            f"it unpacks to more than {LEAST_BOMB_BYTES // 2**20} MB and {MOST_EXPANSION} times its size, "
            "which is the limit; set `max_unpacked` to allow that"
        )


def as_utf8(document: Document, charset: str, scratch: Path | None) -> Document:
    if document.is_decoded or is_utf8(charset):
        return document._replace(is_decoded=True)
    try:
        with (
            TextIOWrapper(document.open(), charset, newline="") as text,
            NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy,
        ):
            shutil.copyfileobj(text, copy)
    except UnicodeError as error:
        raise FormatError(f"it is not {charset} text ({error}); set `charset`") from None
    document.check_unchanged()
    return Document.of(Path(copy.name), document.name)._replace(is_decoded=True)


def scratch_copy(
    content: IO[bytes], name: str, scratch: Path | None, take: Callable[[int], None] | None = None
) -> Document:
    """Copies a stream to a file. Each chunk is written while the next is read, which may mean unpacking it."""
    with NamedTemporaryFile(dir=scratch, delete=False) as copy, ThreadPoolExecutor(1) as writer:
        chunk = content.read(_CHUNK)
        while chunk:
            if take is not None:
                take(len(chunk))
            written = writer.submit(copy.write, chunk)
            chunk = content.read(_CHUNK)
            written.result()
    return Document.of(Path(copy.name), name)


@contextmanager
def compressing(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Compresses what is written as the name's suffix asks, with no time in it: the same rows give the same bytes."""
    path = Path(name)
    kind = path.suffix.lower()
    with ExitStack() as stack:
        target: Any = file
        if kind == ".zip":
            from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

            entry = ZipInfo(path.stem)
            entry.compress_type, entry.external_attr = ZIP_DEFLATED, 0o644 << 16
            target = stack.enter_context(stack.enter_context(ZipFile(file, "w")).open(entry, "w", force_zip64=True))
        elif kind == ".gz":
            from zlib_ng.gzip_ng import GzipFile

            target = stack.enter_context(GzipFile("", "wb", 6, file, mtime=0))
        elif kind in _MODULES:
            target = stack.enter_context(import_module(_MODULES[kind]).open(file, "wb"))
        yield target


class _UnpackBudget:
    def __init__(self, most_bytes: int | None, packed_size: Callable[[], int]) -> None:
        self._most_bytes = most_bytes
        self._packed_size = packed_size
        self._size = 0

    def take(self, size: int) -> None:
        self._size += size
        check_unpacked_size(self._size, self._packed_size(), self._most_bytes)


def _members(
    document: Document, file: IO[bytes], pattern: str | None, budget: _UnpackBudget, scratch: Path | None
) -> list[Document]:
    from zipfile import ZipFile

    with ZipFile(file) as archive:
        entries = sorted((entry for entry in archive.infolist() if _is_data(entry.filename)), key=lambda e: e.filename)
        chosen = [
            entry
            for entry in entries
            if pattern is None or PurePosixPath(entry.filename).match(pattern.replace("[", "[[]"))
        ]
        if not chosen:
            hint = pattern and suggest(pattern, (entry.filename for entry in entries))
            raise FormatError(f"it has no member {quoted(str(pattern))}. {hint}" if hint else "it is an empty zip")
        if any(entry.flag_bits & 1 for entry in chosen):
            raise FormatError("it is a zip with a password")
        if any(entry.compress_type == _DEFLATE64 for entry in chosen):
            raise FormatError("it is a zip that is compressed with Deflate64, which cannot be read; unpack it first")
        # No member is read past the size that it states.
        budget.take(sum(entry.file_size for entry in chosen))
        found = []
        for entry in chosen:
            with archive.open(entry) as content:
                found.append(scratch_copy(content, f"{document.name}/{entry.filename}", scratch))
    return found


def _is_data(member: str) -> bool:
    """False for a zip member that is a folder, a hidden file, or metadata that macOS adds."""
    return not member.endswith("/") and not re.search(r"(?:^|/)(?:__MACOSX/|\.[^/]*$)", member)
