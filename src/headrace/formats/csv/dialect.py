"""How a delimited file is written."""

from typing import NamedTuple

MOST_RECORD_BYTES = 16 * 2**20


class Dialect(NamedTuple):
    """Each is one byte. With `eol` LF, carriage returns before it belong to the line end."""

    separator: bytes = b","
    quote: bytes = b'"'
    eol: bytes = b"\n"


class Shape(NamedTuple):
    """What a good record looks like, and what to take from it."""

    dialect: Dialect
    width: int
    wanted: tuple[int, ...]
    """The columns to read, in rising order."""
    keep_blank: bool = False
    has_spare: bool = False
    """The header ends in a separator, and records may or may not."""
    longs: frozenset[int] = frozenset()
    """The columns that are wanted only as longs, and whose values are expected to be written plainly."""


class FormatError(Exception):
    """The file as a whole cannot be read."""

    def __init__(self, message: str, line: int | None = None, field: str | None = None) -> None:
        super().__init__(message, line, field)
        self.message = message
        self.line = line
        self.field = field
