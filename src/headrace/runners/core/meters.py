"""Measures the time and the memory that each step uses."""

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import TypeVar

from headrace.compute.spill.batches import batch_size
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.state.run_summary import StepUsage

Item = TypeVar("Item")


class _NoMore:
    """Marks the end of an iterator."""


class StepMeter:
    """The time that one step has spent in this process, on all threads, and the most memory that its rows took."""

    def __init__(self, pool: MemoryPool) -> None:
        """`pool` is the step's own share of the run's pool."""
        self._pool = pool
        self._seconds = 0.0
        self._largest_batch = 0
        self._most_rows: dict[str, int] = {}
        self._lock = threading.Lock()

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = perf_counter()
        try:
            yield
        finally:
            self._add(perf_counter() - start)

    @contextmanager
    def not_timing_entry(self, section: AbstractContextManager[object]) -> Iterator[None]:
        """Enters a section from within `timing`, and takes off the time spent waiting to get in."""
        start = perf_counter()
        with section:
            self._add(start - perf_counter())
            yield

    def timed(self, items: Iterable[Item]) -> Generator[Item, None, None]:
        """Times the making of each item."""
        iterator = iter(items)
        try:
            while True:
                with self.timing():
                    item = next(iterator, _NoMore())
                if isinstance(item, _NoMore):
                    return
                yield item
        finally:
            if isinstance(iterator, Generator):
                iterator.close()

    def note_output(self, gate: str, batch: Batch) -> None:
        """Measures a batch if it has more rows than any before it at its gate. Measuring all would cost too much."""
        if len(batch) > self._most_rows.get(gate, 0):
            self._most_rows[gate] = len(batch)
            self._largest_batch = max(self._largest_batch, batch_size(batch))

    def take(self) -> StepUsage:
        """The time since this was last called, and the peak so far."""
        with self._lock:
            seconds, self._seconds = self._seconds, 0.0
        return StepUsage(seconds, self._pool.peak + self._largest_batch)

    def _add(self, seconds: float) -> None:
        with self._lock:
            self._seconds += seconds


def add_usage(total: dict[str, StepUsage], more: Mapping[str, StepUsage]) -> None:
    for name, usage in more.items():
        seconds, peak = total.get(name, StepUsage(0, 0))
        total[name] = StepUsage(seconds + usage.seconds, max(peak, usage.peak_bytes))
