"""Cuts a delimited file into blocks that can be read in parallel."""

from headrace.formats.core.document import Document
from headrace.formats.csv.dialect import Decoding, RecordSpec
from headrace.formats.csv.exact import parser_for
from headrace.formats.csv.extras import without_extras
from headrace.formats.csv.kernels import LIBRARY
from headrace.formats.csv.kernels.interface import SLACK
from headrace.formats.csv.line_buffer import LineBuffer
from headrace.formats.csv.records import BlockRecords, read_exactly

# Below this, setting up the kernel's call takes longer than the exact parser does.
LEAST_COMPILED_BYTES = 2**11
# Converting the text of even one record to its types takes Polars as long as the exact parser takes for this much.
_BYTES_FOR_CONVERTING = 2**12

_PROBE_BYTES = 2**14
_PROBE_RECORDS = 3
_PROBE_LINES = 200
# One line with this many values is evidence enough.
_WIDE = 30


def guess_start(file: Document, offset: int, shape: RecordSpec) -> int:
    """The line at or after the offset that most likely starts a record, and is not inside a quoted value.

    No rule can be sure of that without reading from the top, so the caller verifies it.
    """
    eol = shape.dialect.eol
    first = file.line_start(offset, eol)
    window = LineBuffer(file, first, file.line_start(first + _PROBE_BYTES, eol), eol)
    if not shape.dialect.quote or shape.dialect.quote not in window.data:
        return first
    parser = parser_for(shape.dialect)
    start = 0
    for _ in range(_PROBE_LINES):
        at = start
        for _ in range(1 if shape.width >= _WIDE else _PROBE_RECORDS):
            if at < window.length:
                values, at, _ = parser.record(window, at)
                if values is None or len(values) != shape.width:
                    break
        else:
            return first if start >= window.length else first + start
        start = window.data.index(eol, start) + 1
    return first


def read_records(
    file: Document, start: int, stop: int, shape: RecordSpec, decoding: Decoding | None = None
) -> BlockRecords:
    """Reads the records that start between `start` (the start of a record) and `stop` (the start of a line)."""
    eol = shape.dialect.eol
    work = stop - start + (_BYTES_FOR_CONVERTING if decoding and stop > start else 0)
    if work < LEAST_COMPILED_BYTES or (kernels := LIBRARY.for_work(work)) is None:
        return without_extras(read_exactly(LineBuffer(file, start, stop, eol), shape), shape)
    from headrace.formats.csv.compiled_reading import read_compiled

    window = LineBuffer(file, start, stop, eol, ahead=SLACK)
    return without_extras(read_compiled(window, shape, decoding or Decoding({}, set()), kernels), shape)
