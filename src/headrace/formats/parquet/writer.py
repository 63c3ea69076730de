"""Writes rows as Parquet."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO
from typing import Any, Literal

import polars as pl
from pydantic import Field

from headrace.compute.spill.frames import compacted, concatenated, size_of
from headrace.data.batch import Batch
from headrace.data.flat import items_of
from headrace.data.frames import columns, frame_of
from headrace.data.nested import members_of
from headrace.data.text_buffers import without_hidden_text
from headrace.data.types import BINARY, STRING, Schema
from headrace.formats.core.document import Document
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget
from headrace.formats.parquet.concatenation import Concatenation, as_part
from headrace.settings.engine import Engine

_GROUP_ROWS = 122_880
_GROUP_VALUES = 4_000_000
_LEAST_GROUP_BYTES, _MOST_GROUP_BYTES = 4 * 2**20, 64 * 2**20
# Rows are held as a frame, as encoded pages and as compressed pages, while the next row group fills up.
_SHARE_OF_MEMORY = 16
# Rows that are less than this part of a batch may be what a filter left, and keep all of its text in memory.
_SMALL_PART = 4
_WORD_BYTES = 8
# Beside Polars' level 3, this takes a fifth less time to write, for files that are 2 to 5% larger.
_ZSTD_LEVEL = 2


class ParquetWriter(Writer):
    """Writes Parquet files, in row groups that are limited in both rows and bytes."""

    is_text = False

    compression: Literal["zstd", "snappy", "gzip", "lz4", "none"] = Field(
        default="zstd", description="How the columns are compressed."
    )

    def schema_error(self, schema: Schema) -> str | None:
        for name, dtype in schema.items():
            if "Struct({})" in repr(dtype):
                return f"field {name} holds a dict with no keys, which Parquet cannot"
        return super().schema_error(schema)

    def is_concatenable(self, name: str, existing: Document | None) -> bool:
        return True

    def as_part(self, batch: Batch, encoded: None, engine: Engine) -> Sequence[bytes]:
        if not len(batch):
            return []
        self.fill(self.output(target := WriteTarget(engine=engine), batch.schema), [batch.frame])
        return as_part(b"".join(target.parts))

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        target.start()
        return _ParquetOutput(target, schema, "uncompressed" if self.compression == "none" else self.compression)


class _ParquetOutput(FormatOutput):
    """A Parquet file being written. Polars encodes each row group as a file of its own, and those are concatenated.

    Polars' own sink has one number of rows for all row groups, and no argument that limits how many it holds.
    """

    def __init__(self, target: WriteTarget, schema: Schema, compression: Any) -> None:
        super().__init__(target)
        self._engine = engine = target.engine or Engine()
        self._empty, self._compression = pl.DataFrame(schema=dict(schema)), compression
        self._most_pending_bytes = max(_LEAST_GROUP_BYTES, engine.memory // _SHARE_OF_MEMORY)
        self._group_bytes = min(self._most_pending_bytes, _MOST_GROUP_BYTES)
        self._group_rows = max(1000, min(_GROUP_ROWS, _GROUP_VALUES // max(1, len(schema))))
        self._file = Concatenation(target.write)
        self._threads = ThreadPoolExecutor(engine.parallelism)
        self._pending: deque[tuple[Future[bytes], int]] = deque()
        """The row groups that are being encoded, each with the bytes of its rows."""
        self._frames: list[pl.DataFrame] = []
        self._height = self._size = 0
        """The rows and the bytes of `_frames`, which are the next row group so far."""

    def add(self, batch: Batch, encoded: None = None) -> None:
        frame = batch.frame
        # The rows before these are compacted only now, as the last need not be.
        if self._frames and size_of(self._frames[-1]) * _SMALL_PART < self._engine.batch_bytes:
            self._frames[-1] = compacted(self._frames[-1])
        while frame.height:
            part, size = self._fitting(frame)
            self._frames.append(part)
            self._height, self._size = self._height + part.height, self._size + size
            frame = frame.slice(part.height)
            if frame.height or self._height == self._group_rows:
                self._end_group()

    def describe_part(self, description: bytes) -> None:
        self._file.append_written(description)

    def finish(self) -> None:
        if not (self._pending or self._file.has_groups):
            self._file.finish_with_only(self._encoded(self._next_group()))
            return
        with self._threads:
            if self._frames or not self._pending:
                self._end_group()
            while self._pending:
                self._write_oldest()
        self._file.finish()

    def abandon(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _fitting(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The first rows of a frame that fit in the row group, and their bytes. An empty group takes any one row."""
        part, room = frame.head(self._group_rows - self._height), max(0, self._group_bytes - self._size)
        if (size := _bytes_of(part)) <= room:
            return part, size
        # Exactly as many as fit, so that the group ends at the same row however the rows came in batches.
        fitting, too_many, size = 0, part.height, 0
        while (half := (too_many - fitting) // 2) > 0:
            if size + (more := _bytes_of(part.slice(fitting, half))) <= room:
                fitting, size = fitting + half, size + more
            else:
                too_many = fitting + half
        part = part.head(fitting if self._height else max(1, fitting))
        return part, _bytes_of(part)

    def _end_group(self) -> None:
        while self._pending and (
            len(self._pending) >= self._engine.parallelism
            or sum(size for _, size in self._pending) + self._size > self._most_pending_bytes
        ):
            self._write_oldest()
        self._pending.append((self._threads.submit(self._encoded, self._next_group()), self._size))
        self._frames, self._height, self._size = [], 0, 0

    def _next_group(self) -> pl.DataFrame:
        """The rows so far, in the file's types. It raises if they have others."""
        return self._empty.vstack(concatenated(self._frames or [self._empty]))

    def _write_oldest(self) -> None:
        self._file.append(self._pending.popleft()[0].result())

    def _encoded(self, frame: pl.DataFrame) -> bytes:
        level = _ZSTD_LEVEL if self._compression == "zstd" else None
        # Polars counts text that is hidden under a nil when it cuts pages, so the same rows could give other bytes.
        frame = frame_of({name: without_hidden_text(values) for name, values in columns(frame).items()}, frame.height)
        file, rows = BytesIO(), max(1, frame.height)
        frame.write_parquet(file, compression=self._compression, compression_level=level, row_group_size=rows)
        return file.getvalue()


def _bytes_of(frame: pl.DataFrame) -> int:
    """About the memory that rows take. Unlike Polars' estimate, it is exactly the sum of that of each row."""
    return sum(_bytes_of_values(values.alias("value")) for values in frame)


def _bytes_of_values(values: pl.Series) -> int:
    dtype = values.dtype
    if isinstance(dtype, pl.Map):
        return _bytes_of_values(values.map.entries())
    if isinstance(dtype, pl.List):
        return _WORD_BYTES * len(values) + _bytes_of_values(items_of(values))
    if isinstance(dtype, pl.Struct):
        return sum(map(_bytes_of_values, members_of(values).values()))
    if dtype in (STRING, BINARY):
        # For a series of texts, the estimate is the sum of their lengths.
        return 2 * _WORD_BYTES * len(values) + int(values.estimated_size())
    return (2 if dtype.is_decimal() else 1) * _WORD_BYTES * len(values)
