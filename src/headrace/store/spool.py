"""Batches that must wait, kept on disk in order."""

from collections.abc import Iterator
from pathlib import Path

from headrace.data.batch import Batch, Origin
from headrace.data.types import Schema
from headrace.store.frame_file import append_frame, read_frames


class Spool:
    def __init__(self, path: Path) -> None:
        self.schemas: list[Schema] = []
        """Each that has arrived, with or without rows."""
        self._path = path
        self._origins: list[Origin] = []

    def add(self, batch: Batch) -> None:
        is_new = batch.schema not in self.schemas
        if is_new:
            self.schemas.append(batch.schema)
        if len(batch) or is_new:
            append_frame(self._path, batch.frame)
            append_frame(self._path, batch.marks)
            self._origins.append(batch.origin)

    def __len__(self) -> int:
        return len(self._origins)

    def __iter__(self) -> Iterator[Batch]:
        frames = read_frames(self._path)
        for origin in self._origins:
            yield Batch(next(frames), next(frames), origin)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
