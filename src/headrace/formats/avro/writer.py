"""Writes rows as an Avro container file."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.types import Schema
from headrace.formats.avro.types import record_of
from headrace.formats.core.document import FormatError
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget
from headrace.settings.engine import Engine

if TYPE_CHECKING:
    from headrace.formats.avro.container import Header

_RECORD = "Row"
_BLOCK_BYTES = 2**20
_BLOCK_RECORDS = 10_000


class AvroWriter(Writer):
    """Writes Avro container files, or appends to one that has the same schema and codec."""

    is_text = False

    compression: Literal["deflate", "none"] = Field(default="deflate", description="How the blocks are compressed.")

    def can_append(self, name: str) -> bool:
        return True

    def encoded(self, batch: Batch) -> pl.Series:
        from headrace.formats.avro.encoding import row_sizes

        return row_sizes(batch.frame)

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        from headrace.formats.avro.container import MARKER, Header, blocks, read_header

        header = Header(record_of(schema, _RECORD), "null" if self.compression == "none" else self.compression, MARKER)
        if target.existing is not None:
            existing = read_header(target.existing)
            if (existing.schema, existing.codec) != (header.schema, header.codec):
                raise FormatError("its schema or its compression is not the one that these rows are written with")
            with target.existing.open() as file:
                for _ in blocks(file, existing.size, target.existing.size, existing.marker):
                    pass
            header = existing
        target.start(header.encoded())
        return _AvroOutput(target, header, schema)


class _AvroOutput(FormatOutput):
    """An Avro file being written. Block boundaries depend only on the rows, so batch sizes do not affect the file."""

    def __init__(self, target: WriteTarget, header: "Header", schema: Schema) -> None:
        super().__init__(target)
        self._header, self._empty = header, pl.DataFrame(schema=dict(schema))
        self._most_pending = (target.engine or Engine()).parallelism
        self._threads = ThreadPoolExecutor(self._most_pending)
        self._pending: deque[Future[bytes]] = deque()
        self._frames: list[pl.DataFrame] = []
        self._height = self._size = 0
        """The rows and the bytes of `_frames`, which are the next block so far."""

    def add(self, batch: Batch, encoded: pl.Series) -> None:
        frame, start = batch.frame, 0
        while start < frame.height:
            sizes = encoded.slice(start, _BLOCK_RECORDS - self._height).cum_sum() + self._size
            count = min(len(sizes), int((sizes < _BLOCK_BYTES).sum()) + 1)
            self._frames.append(frame.slice(start, count))
            start, self._height, self._size = start + count, self._height + count, sizes[count - 1]
            if self._height == _BLOCK_RECORDS or self._size >= _BLOCK_BYTES:
                self._end_block()

    def finish(self) -> None:
        with self._threads:
            last = self._packed(self._frames) if self._frames else b""
            for block in self._pending:
                self.target.write(block.result())
            self.target.write(last)

    def abandon(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _end_block(self) -> None:
        self._pending.append(self._threads.submit(self._packed, self._frames))
        self._frames, self._height, self._size = [], 0, 0
        if len(self._pending) > self._most_pending:
            self.target.write(self._pending.popleft().result())

    def _packed(self, frames: list[pl.DataFrame]) -> bytes:
        from headrace.formats.avro.container import packed
        from headrace.formats.avro.encoding import block_of

        return packed(block_of(pl.concat([self._empty, *frames])), self._header)
