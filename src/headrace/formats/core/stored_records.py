"""Records that have been taken out of their documents, and are kept as text until they are decoded."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from headrace.data.types import LONG, STRING
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.records import RecordChunk
from headrace.formats.core.table import SAMPLE_BYTES, rejects_of
from headrace.settings.engine import Engine

STORED_FIELDS = {"line": LONG, "json": STRING, "original": STRING}
"""Each record's line, its JSON, and its text in the document if that is another and may have to be shown."""
FRAME_BYTES = 4 * SAMPLE_BYTES


class StoredRecords(NamedTuple):
    """A record source that consists of frames of `STORED_FIELDS`, each of up to about `FRAME_BYTES`."""

    frames: DiskList[pl.DataFrame]
    heights: list[int]
    first_line: int = 0

    @classmethod
    def of(cls, frames: Iterable[pl.DataFrame], scratch: Path | None) -> Self:
        stored = cls(DiskList(scratch), [])
        for frame in frames:
            stored.frames.add(frame)
            stored.heights.append(frame.height)
        return stored

    def splits(self, engine: Engine) -> list[tuple[int, slice]]:
        size = engine.batch_rows
        return [
            (at, slice(row, row + size)) for at, height in enumerate(self.heights) for row in range(0, height, size)
        ]

    def samples(self) -> list[tuple[int, slice]]:
        return [(at, slice(None)) for at in range(len(self.heights))]

    def read(self, split: tuple[int, slice]) -> RecordChunk:
        frame = self.frames[split[0]][split[1]]
        return RecordChunk(frame["json"], frame["line"], rejects_of([]), original=frame["original"])
