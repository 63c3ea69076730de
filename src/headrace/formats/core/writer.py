"""The base classes of format writers: their settings, and how they write rows to a document."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from io import RawIOBase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch, renumbered
from headrace.data.types import Schema
from headrace.formats.core.document import Document
from headrace.settings.engine import Engine
from headrace.settings.types import Settings

LINE_ENDS = {"lf": "\n", "crlf": "\r\n"}
LineEnd = Annotated[
    Literal["lf", "crlf"], Field(description="What ends each record. A file that is appended to keeps its own.")
]
Chunk = bytes | memoryview
_ToBytes = Callable[[Batch, Any], Iterable[Chunk]]


class WriteTarget(RawIOBase):
    """The byte stream that a document is written to. This base keeps `parts`, as BytesIO would copy when it grows."""

    def __init__(self, name: str = "", scratch: Path | None = None, engine: Engine | None = None) -> None:
        self.name = name
        self.scratch = scratch
        self.engine = engine
        self.existing: Document | None = None
        """The document that is being appended to, if any."""
        self.parts: list[bytes] = []

    def start(self, header: bytes = b"", line_end: bytes = b"") -> None:
        """Begins writing: a new document gets the header, and an existing one gets the line end if it lacks one."""
        self.write(header)

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(data)

    def writable(self) -> bool:
        return True


class FormatOutput:
    """A document that is open for writing. This base writes each batch's encoded bytes, and `tail` at the end."""

    def __init__(
        self, target: WriteTarget, tail: bytes = b"", to_bytes: _ToBytes = lambda batch, encoded: encoded
    ) -> None:
        self.target = target
        self._tail = tail
        self._to_bytes = to_bytes

    def add(self, batch: Batch, encoded: Any) -> None:
        for part in self._to_bytes(batch, encoded):
            self.target.write(part)

    def describe_part(self, description: bytes) -> None:
        """Takes the description of a `DescribedPart` that a worker writes at the document's current end."""
        raise NotImplementedError

    def finish(self) -> None:
        self.target.write(self._tail)

    def abandon(self) -> None:
        """Frees its resources after the run has failed."""


class Writer(Settings):
    """The base of every format's writer. The format's `write_` step and `serialize` both take its settings."""

    is_text: ClassVar[bool] = True

    def schema_error(self, schema: Schema) -> str | None:
        """Why rows with these fields cannot be written, if they cannot."""
        return None if schema else "the rows that reach it have no fields to write"

    def default_schema(self) -> Schema:
        """The schema to write when there are no rows and their fields are not known."""
        return {}

    def unwritable_rows(self, batch: Batch) -> pl.DataFrame | None:
        """The rows that the format cannot hold, as FAILURE_FIELDS."""
        return None

    def for_file(self, name: str) -> Self:
        """A copy of the writer with the defaults that suit a file of this name."""
        return self

    def can_append(self, name: str) -> bool:
        return False

    def is_concatenable(self, name: str, existing: Document | None) -> bool:
        """Whether workers can write the file in parts: each batch's `as_part`, between a header and an end."""
        return False

    def as_part(self, batch: Batch, encoded: Any, engine: Engine) -> Sequence[bytes]:
        """The bytes that a batch has in a concatenable file, given what `encoded` has made of it."""
        return cast("Sequence[bytes]", encoded)

    def encoded(self, batch: Batch) -> Any:
        """Encodes a batch for `Output.add`. This is the costly stage, and runs in parallel."""

    @abstractmethod
    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        """Starts a document in the target. Raises FormatError if these rows cannot be appended to what it has."""

    def fill(self, output: FormatOutput, frames: Iterable[pl.DataFrame]) -> None:
        """Writes a whole document. The frames may be packed with their spellings."""
        try:
            for batch in renumbered(frames, ""):
                output.add(batch, self.encoded(batch))
        except BaseException:
            output.abandon()
            raise
        output.finish()


def line_end_of(document: Document | None) -> str | None:
    """The line end of a document's first line, if it has one."""
    ends = re.finditer(rb'"[^"]*"|(\r\n|\r|\n)', document.read(0, 2**20) if document else b"")
    return next((found[1].decode() for found in ends if found[1]), None)


def joined_lines(lines: pl.Series, line_end: str = "\n") -> bytes:
    return bytes((lines + line_end).str.join("").cast(pl.Binary).item())
