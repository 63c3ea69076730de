"""The `engine` settings, which say how much of the machine a run may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import Field, PrivateAttr

from headrace.settings.types import Settings, Size

_BATCH_ROWS = 250_000
_LEAST_BATCH_BYTES = 2**16
_MOST_BATCH_BYTES = 15 * 2**20
# A batch is held as text, as columns, and as text again, each with its working copies.
_COPIES_OF_A_BATCH = 16


def _one_more_than_cores() -> int:
    # One batch is usually waiting to be written to a file in order.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores + 1


def _half_the_memory() -> int:
    most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 * 2**30
    return min([most, *cgroup_limits(Path("/"))]) // 2


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's cgroup (v2 or v1) and its parents. A container's own is at the top."""
    groups = [""]
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
        groups += [line.split(":", 2)[2] for line in lines if line.startswith("0::") or ":memory:" in line]
    for group in (Path(name.lstrip("/")) for name in groups):
        for folder in (group, *group.parents):
            for limit in (f"{folder}/memory.max", f"memory/{folder}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / limit).read_text())


class Engine(Settings):
    """A run's limits on parallelism, memory and batch size, and whether it is optimised."""

    parallelism: int = Field(
        default_factory=_one_more_than_cores, ge=1, le=1024, description="How many batches are worked on at once."
    )
    memory: Size = Field(default_factory=_half_the_memory, description="Memory that rows may use, such as 1GB.")
    batch_rows: int = Field(
        default=_BATCH_ROWS, ge=1, le=100_000_000, description="About how many rows are in a batch."
    )
    optimize: bool = Field(
        default=True,
        description="If false, the flow runs exactly as drawn, and the unused fields of Parquet files are checked too.",
    )

    _most_batch_bytes: int = PrivateAttr(_MOST_BATCH_BYTES)

    def with_larger_batches(self) -> Self:
        """Settings with batches of twice the size, as far as `memory` allows and `batch_rows` has not been changed."""
        larger = self.model_copy(update={"batch_rows": 2 * _BATCH_ROWS} if self.batch_rows == _BATCH_ROWS else {})
        larger._most_batch_bytes = 2 * _MOST_BATCH_BYTES
        return larger

    def rows_in_batch(self, row_bytes: float) -> int:
        """How many rows of this size a source puts in one batch."""
        return max(1, min(self.batch_rows, int(self.batch_bytes / max(1, row_bytes))))

    def rows_like(self, frame: pl.DataFrame) -> int:
        """How many rows make a batch, if they are as large as this frame's."""
        return self.rows_in_batch(frame.estimated_size() / max(1, frame.height))

    @property
    def batch_bytes(self) -> int:
        """How many bytes a source may put in one batch."""
        return max(
            _LEAST_BATCH_BYTES, min(self._most_batch_bytes, self.memory // (self.parallelism * _COPIES_OF_A_BATCH))
        )
