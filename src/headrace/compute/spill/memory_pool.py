"""The memory budget that all of a run's buffered rows share."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from headrace.data.errors import CancelledError

_TRIM_EVERY_BYTES = 2**27


class MemoryLimits(Protocol):
    """The engine settings that a `MemoryPool` needs: the memory limit and the size of a batch."""

    @property
    def memory(self) -> int: ...

    @property
    def batch_bytes(self) -> int: ...

    def rows_in_batch(self, row_bytes: float) -> int: ...


class _SharedState:
    """What a pool and all its shares have in common."""

    def __init__(self) -> None:
        # Reentrant, since garbage collection may release a `SpillableFrames` on a thread that holds the lock.
        self.lock = threading.RLock()
        self.used = 0
        self.spilled = 0
        self.released = 0
        """The bytes that were released since the heap was last trimmed."""
        self.is_stopped = False
        self.interrupts: list[Callable[[], object]] = []


class MemoryPool:
    """A run's memory budget for buffered rows, with the folder that they spill to and the run's cancellation flag.

    Buffers may use half of the memory limit. The rest is for batches in flight and the chunk being processed.
    """

    def __init__(self, limits: MemoryLimits, scratch: Path | None = None) -> None:
        """Nothing is spilled if there is no `scratch` folder."""
        self.limits = limits
        self.scratch = scratch
        self.chunk_bytes = limits.memory // 8
        """How many bytes a step processes at once. It makes about three copies of them."""
        self.peak = 0
        """The most bytes that were reserved at once through this object."""
        self._used = 0
        self._shared = _SharedState()

    def __reduce__(self) -> tuple[type["MemoryPool"], tuple[MemoryLimits, Path | None]]:
        """Pickles as an empty pool, since another process has memory of its own."""
        return MemoryPool, (self.limits, self.scratch)

    def share(self) -> "MemoryPool":
        """The same pool for one step, with a `peak` of its own."""
        share = MemoryPool(self.limits, self.scratch)
        share._shared = self._shared
        return share

    @property
    def spilled(self) -> int:
        """The bytes spilled to disk so far."""
        return self._shared.spilled

    def note_spilled(self, size: int) -> None:
        self._shared.spilled += size

    def try_reserve(self, size: int, fraction: float = 1) -> bool:
        """Reserves `size` bytes, unless that would put more than `fraction` of the pool in use."""
        with self._shared.lock:
            if self.scratch is not None and self._shared.used + size > fraction * self.limits.memory / 2:
                return False
            self._shared.used += size
            self._used += size
            self.peak = max(self.peak, self._used)
            return True

    def release(self, size: int) -> None:
        with self._shared.lock:
            self._shared.used -= size
            self._used -= size
            self._shared.released += size
            if is_due := self._shared.released >= _TRIM_EVERY_BYTES:
                self._shared.released = 0
        if is_due:
            _trim_heap()

    def new_path(self) -> Path:
        assert self.scratch is not None, "nothing spills without a folder"
        return self.scratch / f"{os.urandom(8).hex()}.spill"

    def stop(self) -> None:
        """Cancels the run's work, even work that gives no batch for a long time. It is called from another thread."""
        self._shared.is_stopped = True
        for interrupt in self._shared.interrupts.copy():
            interrupt()

    def check_cancelled(self) -> None:
        if self._shared.is_stopped:
            raise CancelledError

    @contextmanager
    def stopped_by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Has `stop` call `interrupt` during the block, for work in a library that cannot call `check_cancelled`."""
        self._shared.interrupts.append(interrupt)
        try:
            self.check_cancelled()
            yield
        finally:
            self._shared.interrupts.remove(interrupt)


def _trim_heap() -> None:
    """Has glibc give back its free pages, such as those of kernels' buffers. Polars' allocator cannot reuse them."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
