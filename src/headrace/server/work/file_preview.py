"""Previews a data file: its first rows as its detected reader gives them, and its first lines of text."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from pydantic import Field

from headrace.data.errors import HeadraceError, shortened
from headrace.data.units import size_in_words
from headrace.formats.catalog import reader_class, validated_settings
from headrace.formats.core.compression import compression_of, unpacked_start
from headrace.formats.core.document import MAGIC_BYTES, Document, FormatError, plain_suffix
from headrace.formats.inference.detection import Detection, detect, format_of
from headrace.server.work.file_samples import completed
from headrace.server.work.rows import Page, as_json
from headrace.settings.engine import Engine

_ROWS = _LINES = 100
_MAX_LINE = 1000
_TEXT_BYTES = 2**17
_SAMPLE_BYTES = 1_200_000
"""A little more than readers infer types from."""
_MAX_BATCHES = 10
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_OF_TABLES = (".csv", ".tsv")
_OF_DOCUMENTS = (".md", ".rst", ".html", ".htm", ".yaml", ".yml", ".toml", ".ini")


class FilePreview(Page):
    """The start of a file. Each value is given as text."""

    reader: str | None = Field(description="The type of step that reads the file. None if it is not a table.")
    is_complete: bool = Field(description="Whether the file has no more rows.")
    text: str | None = Field(description="The first 100 lines. None if the file is not text.")
    notes: list[str] = Field(description="What was detected, or why the file could not be read as a table.")


def preview(path: Path, scratch: Path) -> bytes:
    text, notes = None, list[str]()
    try:
        sample, is_whole = _sample(path, scratch, notes)
        head = Document.of(sample).read(0, _TEXT_BYTES)
        text = None if _is_binary_table(head) else _first_lines(head)
        table = _table_in(sample, scratch) if text or _is_binary_table(head) else None
    except (FormatError, HeadraceError, ValueError) as error:
        notes.append(error.message if isinstance(error, FormatError) else str(error))
        table = None
    if table is None:
        return as_json((), 0, True, FilePreview, total=0, reader=None, is_complete=True, text=text, notes=notes)
    found, frames = table
    count = sum(frame.height for frame in frames)
    is_complete = is_whole and count <= _ROWS and len(frames) < _MAX_BATCHES
    about = {"reader": f"read_{found.format}", "text": text, "notes": notes + found.notes}
    return as_json(frames, _ROWS, True, FilePreview, total=min(count, _ROWS), is_complete=is_complete, **about)


def _sample(path: Path, scratch: Path, notes: list[str]) -> tuple[Path, bool]:
    """A file to read in this one's place, and whether it has all the content. Of large text, it has only the start."""
    document = Document.of(path)
    if compression_of(document):
        name, start = unpacked_start(document, _SAMPLE_BYTES)
    else:
        name, start = document.name, document.read(0, _SAMPLE_BYTES + 1)
        if document.size <= _SAMPLE_BYTES or _is_binary_table(start):
            return path, True
    if name != document.name:
        notes.append(f"this is {Path(name).name}, the first file in it")
    unpacked, is_whole = Document.of(start, name), len(start) <= _SAMPLE_BYTES
    if not is_whole:
        if _is_binary_table(start):
            raise FormatError("it must be unpacked as a whole to be read, and is too large for a preview")
        notes.append(f"only its first {size_in_words(_SAMPLE_BYTES)} were read")
    sample = scratch / f"sample{unpacked.suffix}"
    sample.write_bytes(start if is_whole else completed(start, format_of(unpacked)))
    return sample, is_whole


def _is_binary_table(head: bytes) -> bool:
    return any(re.match(magic, head) for magic in MAGIC_BYTES.values())


def _first_lines(head: bytes) -> str | None:
    text = head.decode("utf-16" if head.startswith(_UTF16_MARKS) else "utf-8-sig", errors="replace")
    if "\0" in text:
        return None
    return "\n".join(shortened(line, _MAX_LINE) for line in re.split(r"\r\n?|\n", text)[:_LINES])


def _table_in(path: Path, scratch: Path) -> tuple[Detection, list[pl.DataFrame]] | None:
    """How the file is read, and its first rows. None if it is not a table."""
    if (suffix := plain_suffix(path.name)) in _OF_DOCUMENTS:
        return None
    found = detect(path, scratch)
    # Any text can be read as one column, or as a header with error rows. That counts only if the file's name says so.
    is_guess = found.format in ("csv", "fixed_width") and suffix not in _OF_TABLES
    if len(found.settings.get("fields", ())) < (2 if is_guess else 1):
        return None
    frames = list(_first_rows(found, path, scratch))
    return None if is_guess and not any(frame.height for frame in frames) else (found, frames)


def _first_rows(found: Detection, path: Path, scratch: Path) -> Iterator[pl.DataFrame]:
    """Batches of rows, until there is one row more than a preview shows."""
    reader = validated_settings(reader_class(found.format), found.reader_settings)
    table, count = reader.table(reader.decoded(Document.of(path), scratch), scratch), 0
    for _, part in zip(range(_MAX_BATCHES), table.parts(Engine(batch_rows=10 * _ROWS)), strict=False):
        yield part.rows.head(_ROWS + 1)
        if (count := count + part.rows.height) > _ROWS:
            return
