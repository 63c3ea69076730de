"""Writes rows as JSON objects, one on each line."""

from typing import IO, cast

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of
from headrace.data.text import day_texts, json_lines, texts
from headrace.data.types import BOOLEAN, DATE, DOUBLE, LONG, NIL, STRING, Schema
from headrace.formats.core.document import Document, FormatError, plain_suffix
from headrace.formats.core.writer import FormatOutput, Writer, WriteTarget, joined_lines
from headrace.formats.json.reader import LINE_SUFFIXES


class JsonWriter(Writer):
    """Writes a JSON array of objects, or JSON Lines."""

    lines: bool | None = Field(
        default=None,
        description="Write an object on each line, with no array around them. Unless set, it does so for a name that "
        "ends in `.jsonl` or `.ndjson`.",
    )

    def can_append(self, name: str) -> bool:
        return plain_suffix(name) in LINE_SUFFIXES if self.lines is None else self.lines

    def is_concatenable(self, name: str, existing: Document | None) -> bool:
        return self.can_append(name)

    def encoded(self, batch: Batch) -> list[bytes]:
        frame = batch.frame
        if frame.is_empty():
            return []
        if any(dtype.is_nested() for dtype in frame.dtypes):
            return [joined_lines(json_lines(frame))]
        fields = columns(frame)
        # Polars would write NaN and the infinities as null.
        finite = [values.is_finite().fill_null(True) for values in fields.values() if values.dtype == DOUBLE]
        encoded = WriteTarget()
        plain = frame_of({name: _plain(values) for name, values in fields.items()}, frame.height)
        plain.write_ndjson(cast("IO[bytes]", encoded))
        if all(is_finite.all() for is_finite in finite):
            return encoded.parts
        odd = pl.select(~pl.all_horizontal(finite)).to_series().arg_true()
        lines = pl.read_lines(b"".join(encoded.parts)).to_series()
        return [joined_lines(lines.scatter(odd, json_lines(frame[odd])))]

    def output(self, target: WriteTarget, schema: Schema) -> FormatOutput:
        if target.existing is not None and target.existing.read(0, 2**12).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"[":
            raise FormatError("it holds an array, and only lines can be added to")
        target.start(line_end=b"\n")
        return FormatOutput(target) if self.can_append(target.name) else _ArrayOutput(target)


class _ArrayOutput(FormatOutput):
    _is_empty = True

    def add(self, batch: Batch, encoded: list[bytes]) -> None:
        if lines := b"".join(encoded):
            self.target.write((b"[\n" if self._is_empty else b",\n") + lines[:-1].replace(b"\n", b",\n"))
            self._is_empty = False

    def finish(self) -> None:
        self.target.write(b"[]\n" if self._is_empty else b"\n]\n")


def _plain(values: pl.Series) -> pl.Series:
    if values.dtype == DATE:
        return day_texts(values)
    return values if values.dtype in (NIL, BOOLEAN, LONG, DOUBLE, STRING) else texts(values)
