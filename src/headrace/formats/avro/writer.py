"""Writes rows as an Avro container file."""

from typing import Any, Literal

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of
from headrace.data.nested import KeyPath, reshaped, retyped
from headrace.data.types import DATE, LONG, Schema, inner_type, member_types
from headrace.formats.avro.types import record_of
from headrace.formats.core.document import FormatError
from headrace.formats.core.names import avro_name
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget

_RECORD = "Row"
_BLOCK_BYTES = 2**20
_BLOCK_RECORDS = 10_000


class AvroWriter(Writer):
    """Writes Avro container files, or appends to one that has the same schema and codec."""

    is_text = False

    compression: Literal["deflate", "none"] = Field(default="deflate", description="How the blocks are compressed.")

    def can_append(self, name: str) -> bool:
        return True

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        from headrace.formats.avro.container import MARKER, Header, blocks, read_header

        header = Header(record_of(schema, _RECORD), "null" if self.compression == "none" else self.compression, MARKER)
        if target.existing is not None:
            existing = read_header(target.existing)
            if (existing.schema, existing.codec) != (header.schema, header.codec):
                raise FormatError("its schema or its compression is not the one that these rows are written with")
            for _ in blocks(target.existing, existing.size, target.existing.size, existing.marker):
                pass
            header = existing
        target.start(header.encoded())
        return _AvroOutput(target, header.schema, header.codec, header.marker)


class _AvroOutput(FormatOutput):
    """An Avro file being written. Block boundaries depend only on the rows, so batch sizes do not affect the file."""

    def __init__(self, target: WriteTarget, schema: Any, codec: str, marker: bytes) -> None:
        from fastavro import parse_schema

        super().__init__(target)
        self._array = parse_schema({"type": "array", "items": schema})
        self._codec = codec
        self._marker = marker
        self._waiting: list[dict[str, Any]] = []
        self._size = 0

    def add(self, batch: Batch, encoded: None) -> None:
        frame = batch.frame
        fields = {avro_name(name): _for_avro(values) for name, values in columns(frame).items()}
        unbounded = (values for values in fields.values() if values.dtype in (pl.String, pl.Binary))
        sizes = [values.cast(pl.Binary).bin.size() for values in unbounded]
        row_bytes = pl.select(pl.sum_horizontal(pl.repeat(0, frame.height), *sizes)).to_series()
        for record, size in zip(frame_of(fields, frame.height).iter_rows(named=True), row_bytes, strict=True):
            self._waiting.append(record)
            self._size += size
            if len(self._waiting) >= _BLOCK_RECORDS or self._size >= _BLOCK_BYTES:
                self.finish()

    def finish(self) -> None:
        from headrace.formats.avro.container import block_of

        if self._waiting:
            self.target.write(block_of(self._waiting, self._array, self._codec) + self._marker)
        self._waiting, self._size = [], 0


def _for_avro(values: pl.Series) -> pl.Series:
    """Prepares values for fastavro: Avro's names, and numbers for dates, which Python's types cannot all hold."""

    def as_number(times: pl.Series, dtype: pl.DataType, path: KeyPath) -> pl.Series:
        return times.to_physical().cast(LONG)

    plain = retyped(values.dtype, lambda dtype, _: LONG if dtype == DATE or isinstance(dtype, pl.Datetime) else dtype)
    values = reshaped(values, plain, as_number)
    if not _has_odd_names(values.dtype):
        return values
    return values.to_frame("value").select(_with_avro_names(pl.col("value"), values.dtype)).to_series()


def _has_odd_names(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(avro_name(name) != name or _has_odd_names(part) for name, part in member_types(dtype).items())
    return dtype.is_nested() and _has_odd_names(inner_type(dtype))


def _with_avro_names(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if not _has_odd_names(dtype):
        return value
    if isinstance(dtype, pl.List):
        return value.list.eval(_with_avro_names(pl.element(), inner_type(dtype)))
    if isinstance(dtype, pl.Struct):
        types = {avro_name(name): part for name, part in member_types(dtype).items()}
        renamed = value.struct.rename_fields(list(types))
        return renamed.struct.with_fields(
            _with_avro_names(pl.field(name), part).alias(name) for name, part in types.items()
        )
    member = _with_avro_names(pl.field("value"), inner_type(dtype)).alias("value")
    return value.map.entries().list.eval(pl.element().struct.with_fields(member)).list.to_map()
