"""Encodes rows with the writing kernel, which copies the fields that are still in their records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from headrace.data.batch import Batch
from headrace.data.selection import SelectedRows
from headrace.data.types import LONG, STRING
from headrace.data.undecoded import RecordField
from headrace.formats.csv.encoding import field_texts
from headrace.formats.csv.kernels import LIBRARY
from headrace.formats.csv.kernels import interface as api
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, Buffers, exported, imported_texts, words

Fields = Sequence[str | RecordField]
"""The fields of a line: each is a column of the batch, or a field of its records, whose separator is the same."""

_FIRST_CHUNK_BYTES = 2**16
_MOST_CHUNK_BYTES = 2**24


class _Run(NamedTuple):
    """Fields that follow one another both in their records and in the lines that are written."""

    first: RecordField
    length: int


def encode_lines(batch: Batch, fields: Fields, separator: str, line_end: str) -> list[memoryview]:
    """The text of the lines with these fields."""
    arguments = _arguments(batch, fields)
    return [chunk.data for chunk, _ in _chunks(arguments, len(batch), separator, line_end)]


def encode_as_records(batch: Batch, fields: Fields, separator: str) -> pl.Series:
    """The lines with these fields as a column, without their line ends. There must be at least one."""
    arguments, columns = _arguments(batch, fields), []
    arguments[api.ENDS] = ends = buffers.allocate(len(batch), np.int64)
    for chunk, rows in _chunks(arguments, len(batch), separator, ""):
        columns.append(imported_texts(chunk, np.concatenate([[0], ends[rows]])))
    return pl.concat(columns, rechunk=True)


def _arguments(batch: Batch, fields: Fields) -> Buffers:
    columns, pieces = _Columns(batch), _with_runs(fields)
    parts, bound_count, first_bounds = [], 0, {}
    for name, count in _fields_to_find(pieces).items():
        parts.append((api.SPLIT_RECORD, *columns.add(name), bound_count, count))
        first_bounds[name], bound_count = bound_count, bound_count + count + 1
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(
                (api.WRITE_LONG if columns.schema[piece] == LONG else api.WRITE_TEXT, *columns.add(piece), 0, 1)
            )
        elif piece.length == piece.first.width:
            parts.append((api.COPY_RECORD, *columns.add(piece.first.column), 0, piece.length))
        else:
            parts.append((api.COPY_FIELDS, 0, 0, 0, first_bounds[piece.first.column] + piece.first.place, piece.length))
    arguments = columns.arguments
    arguments[api.PARTS], arguments[api.BOUNDS] = words(parts), buffers.allocate(bound_count, np.int64)
    return arguments


class _Columns:
    """The columns that the kernel is given. It picks selected rows itself, which saves copying them first."""

    def __init__(self, batch: Batch) -> None:
        self.arguments = Buffers(api.WRITE_BUFFERS)
        self.schema = batch.schema
        self._batch = batch
        self._spellings = batch.spellings
        if isinstance(batch.rows, SelectedRows):
            # Some builds of Polars have indexes of 64 bits.
            self.arguments[api.ROWS] = batch.rows.vector.indexes.cast(pl.UInt32).to_numpy()

    def add(self, name: str) -> tuple[int, int, int]:
        """Returns the column's FIRST_BUFFER, ROW_OFFSET and IS_SELECTED."""
        rows, is_ready = self._batch.rows, self.schema[name] in (STRING, LONG)
        whole = rows.whole.get_column(name) if is_ready and isinstance(rows, SelectedRows) else None
        if whole is not None and whole.n_chunks() == 1:
            values = whole
        else:
            values = self._batch.column(name)
            values = values if is_ready else field_texts(values, self._spellings.get(name))
        column = exported(values.alias("value"))
        first, *_ = map(self.arguments.append, (column.validity, column.values, *column.texts))
        return first, column.offset, values is whole


def _with_runs(fields: Fields) -> list[str | _Run]:
    pieces: list[str | _Run] = []
    for field in fields:
        last = pieces[-1] if pieces else None
        if isinstance(last, _Run) and field == last.first._replace(place=last.first.place + last.length):
            pieces[-1] = _Run(last.first, last.length + 1)
        else:
            pieces.append(field if isinstance(field, str) else _Run(field, 1))
    return pieces


def _fields_to_find(pieces: Sequence[str | _Run]) -> Mapping[str, int]:
    """For each column of records that is not copied whole, how many of its first fields reach to the last one used."""
    counts: dict[str, int] = {}
    for run in pieces:
        if isinstance(run, _Run) and run.length < run.first.width:
            counts[run.first.column] = max(counts.get(run.first.column, 0), run.first.place + run.length)
    return counts


def _chunks(arguments: Buffers, count: int, separator: str, line_end: str) -> Iterator[tuple[Array, slice]]:
    """Calls the kernel until it is done, and yields each chunk with its rows. The first show what the rest need."""
    arguments[api.PROGRESS] = progress = words([ord(separator), len(line_end), count, 0, 0])
    size = least = _FIRST_CHUNK_BYTES
    done = total = 0
    while done < count:
        arguments[api.OUT] = out = buffers.allocate(size, np.uint8)
        arguments[api.SCRATCH] = buffers.allocate(least, np.uint8)
        arguments.call(LIBRARY.load()["write_records"])
        before, (done, written) = done, progress[[api.NEXT_ROW, api.OUT_SIZE]].tolist()
        if done > before:
            yield out[:written], slice(before, done)
        else:
            least *= 4
        total += written
        size = least + min(_MOST_CHUNK_BYTES, int(1.02 * total * (count - done) / max(1, done)))
