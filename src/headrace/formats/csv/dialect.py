"""Descriptions of a delimited file: its dialect, its extra rows, what its records look like, and what to decode."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from headrace.formats.core.text_fields import Conversion
from headrace.formats.sections.body import NonRecordKind
from headrace.formats.sections.lines import Row


class Dialect(NamedTuple):
    """A delimited file's special characters, each one byte or empty. With `eol` LF, CRs before it end the line too."""

    separator: bytes = b","
    quote: bytes = b'"'
    eol: bytes = b"\n"
    escape: bytes = b""


class ExtraRows(NamedTuple):
    """The lines of a delimited file that are not records, such as units or totals, by their offsets in the file."""

    roles: tuple[tuple[int, NonRecordKind], ...] = ()
    header: tuple[Row, ...] = ()
    """The header's lines, which may be repeated anywhere."""
    total_labels: tuple[str, ...] = ()
    currency: tuple[str, ...] = ()
    are_skipped: bool = False
    """True if the lines that these fields describe are skipped, and False if they are error rows."""
    other_table: int | None = None
    """Where the table ends, if another follows."""
    other_header: int = 0
    """The line of that other table's header."""
    first_line: int = 1
    """The line from which `skip_rows` counts."""


class RecordSpec(NamedTuple):
    """What a valid CSV record looks like, and which of its columns to read."""

    dialect: Dialect
    width: int
    wanted: tuple[int, ...]
    """The columns to read, in rising order."""
    keep_blank: bool = False
    has_spare: bool = False
    """True if the last column is spare: it exists only because some or all records end in a separator."""
    pads: bool = False
    """True if a record may lack its last values."""
    extras: ExtraRows = ExtraRows()


class Decoding(NamedTuple):
    """What the reading kernel is to do with a block's columns, beyond giving their text."""

    conversions: Mapping[int, Conversion]
    """The type of each column. The kernel checks and decodes those that it can, and gives the others as text."""
    as_text: set[int]
    """The columns to give as text anyway. Reading adds those in which the kernel proves too few values valid."""
    unused: Collection[int] = ()
    """The columns that need not be given, if the kernel has checked them."""
    spelled: Collection[int] = ()
    """The decoded columns whose plain spellings are wanted too."""
    record: Sequence[int] = ()
    """If any, the columns of which to make each row's record: its line as `write_csv` would write it."""
    separator: bytes = b""
    """The separator of those records."""
