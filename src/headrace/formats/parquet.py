"""Parquet, through Polars."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Thread
from typing import IO, Any, Literal, cast

import polars as pl
from pydantic import Field

from headrace.data.types import Schema
from headrace.flow.engine import Engine
from headrace.formats.document import Document, FormatError
from headrace.formats.reader import Reader
from headrace.formats.table import Found, Part, Table
from headrace.formats.typed_fields import TypedFields
from headrace.formats.writer import Output, Target, Writer

_GROUP_ROWS = 122_880
_GROUP_VALUES = 4_000_000
_ROWS_TO_MEASURE = 1000


class ParquetReader(Reader):
    def is_quick(self, document: Document) -> bool:
        return True

    def table(self, document: Document, scratch: Path | None) -> Table:
        if document.read(0, 4) != b"PAR1":
            raise FormatError("it is not a Parquet file" if document.size else "it is empty, as no Parquet file is")
        with _decoding():
            schema = _scan(document).collect_schema()
        return _Groups(document, TypedFields(self.fields, schema.names(), schema.dtypes()))


class _Groups(Table):
    def __init__(self, document: Document, fields: TypedFields) -> None:
        self.schema, self.found = fields.schema, Found()
        self._document = document
        self._fields = fields

    def splits(self, engine: Engine) -> Iterator[tuple[int, pl.DataFrame]]:
        """Polars does not tell where its row groups start, and a slice across two would decode both."""
        scan = _scan(self._document).select(pl.nth(self._fields.columns))
        with _decoding():
            top = scan.head(_ROWS_TO_MEASURE).collect()
            size = engine.rows_in_batch(top.estimated_size() / max(1, top.height))
            first = 1
            for frame in (
                [top] if top.height < _ROWS_TO_MEASURE and top.height <= size else scan.collect_batches(chunk_size=size)
            ):
                self._document.check()
                yield first, frame
                first += frame.height

    def read(self, split: tuple[int, pl.DataFrame]) -> Part:
        first, frame = split
        return self._fields.part(dict(zip(self._fields.columns, frame.get_columns(), strict=True)), first, frame.height)


class ParquetWriter(Writer):
    is_text = False

    compression: Literal["zstd", "snappy", "gzip", "lz4", "none"] = Field(
        default="zstd", description="How the columns are compressed."
    )

    def objection(self, schema: Schema) -> str | None:
        for name, dtype in schema.items():
            if "Struct({})" in repr(dtype):
                return f"field {name} holds a dict with no keys, which Parquet cannot"
        return super().objection(schema)

    def output(self, target: Target, schema: Schema) -> Output:
        target.start()
        return _Sinking(target, schema, "uncompressed" if self.compression == "none" else self.compression)


class _Sinking(Output):
    """Polars pulls its frames, so it writes in a thread of its own."""

    def __init__(self, target: Target, schema: Schema, compression: Any) -> None:
        super().__init__(target)
        self._frames: Queue[pl.DataFrame | None] = Queue(1)
        self._done: Future[None] = Future()
        Thread(target=self._sink, args=(schema, compression), daemon=True).start()

    def add(self, frame: pl.DataFrame | None, encoded: None = None) -> None:
        while not self._done.done():
            with suppress(Full):
                return self._frames.put(frame, timeout=0.1)
        return self._done.result()

    def finish(self) -> None:
        self.add(None)
        self._done.result()

    def abandon(self) -> None:
        with suppress(Empty):
            self._frames.get_nowait()
        with suppress(BaseException):
            self.finish()

    def _sink(self, schema: Schema, compression: Any) -> None:
        from polars.io.plugins import register_io_source

        def frames(*_wanted: object) -> Iterator[pl.DataFrame]:
            while (frame := self._frames.get()) is not None:
                yield frame

        try:
            register_io_source(frames, schema=dict(schema)).sink_parquet(
                cast("IO[bytes]", self.target),
                compression=compression,
                row_group_size=max(1000, min(_GROUP_ROWS, _GROUP_VALUES // len(schema))),
            )
            self._done.set_result(None)
        except BaseException as error:
            self._done.set_exception(self.target.failure or error)


def _scan(document: Document) -> pl.LazyFrame:
    return pl.scan_parquet(document.source, glob=False, hive_partitioning=False)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise FormatError(f"it is a damaged or incomplete Parquet file ({str(error).splitlines()[0]})") from None
