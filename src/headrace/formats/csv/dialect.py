"""How a delimited file is written."""

from typing import NamedTuple


class Dialect(NamedTuple):
    """Each is one byte, or none. With `eol` LF, carriage returns before it belong to the line end."""

    separator: bytes = b","
    quote: bytes = b'"'
    eol: bytes = b"\n"
    escape: bytes = b""


class Shape(NamedTuple):
    """What a good record looks like, and what to take from it."""

    dialect: Dialect
    width: int
    wanted: tuple[int, ...]
    """The columns to read, in rising order."""
    keep_blank: bool = False
    has_spare: bool = False
    """The last column is there only because records end in a separator, which each may or may not."""
    longs: frozenset[int] = frozenset()
    """The columns that are wanted only as longs, and whose values are expected to be written plainly."""
    headers: tuple[str, ...] = ()
    """A record with just these values is not data."""
    has_subtotals: bool = False
    currency: tuple[str, ...] = ()
    skips_extras: bool = False
    """Rather than reject them."""
