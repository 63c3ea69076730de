"""How much of the machine a run may use."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from headrace.flow.settings import Settings, Size

_LEAST_BATCH_BYTES = 2**16
_MOST_BATCH_BYTES = 15 * 2**20
# A batch is held as text, as columns, and as text again, each with its working copies.
_COPIES_OF_A_BATCH = 16


def _one_more_than_cores() -> int:
    # One batch is usually waiting for its turn at a file.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores + 1


def _half_the_memory() -> int:
    most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 * 2**30
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            most = min(most, int(Path(limit).read_text()))
    return most // 2


class Engine(Settings):
    parallelism: int = Field(default_factory=_one_more_than_cores, ge=1, le=1024)
    memory: Size = Field(default_factory=_half_the_memory)
    batch_rows: int = Field(default=250_000, ge=1, le=100_000_000)

    def rows_in_batch(self, row_bytes: float) -> int:
        """How many rows of this size a source puts in one batch."""
        return max(1, min(self.batch_rows, int(self.batch_bytes / max(1, row_bytes))))

    @property
    def batch_bytes(self) -> int:
        """How many bytes a source may put in one batch."""
        return max(_LEAST_BATCH_BYTES, min(_MOST_BATCH_BYTES, self.memory // (self.parallelism * _COPIES_OF_A_BATCH)))
