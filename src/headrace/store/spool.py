"""Batches that must wait, kept on disk in order."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from headrace.data.batch import Batch, Origin
from headrace.store.frame_file import append_frame, read_frames


class Spool:
    def __init__(self, scratch: Path) -> None:
        self._path = scratch / f"{os.urandom(8).hex()}.spool"
        self._origins: list[Origin] = []

    def add(self, batch: Batch) -> None:
        append_frame(self._path, batch.frame)
        append_frame(self._path, batch.marks)
        self._origins.append(batch.origin)

    def __len__(self) -> int:
        return len(self._origins)

    def __iter__(self) -> Iterator[Batch]:
        with closing(read_frames(self._path)) as frames:
            for origin in self._origins:
                yield Batch(next(frames), next(frames), origin)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
