"""Calls a step on its input: in this process, or as a trial in a child process.

Rows that may have killed the process are first tried in a child, whose death proves it. Counting crashes alone could
not tell such rows from those that were being processed whenever something else killed it.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from headrace.commit.sinks import SinkParticipant
from headrace.data.batch import Batch
from headrace.data.errors import RunError, exit_in_words
from headrace.runners.always_on.background import LARGE_BATCH_ROWS
from headrace.runners.always_on.queue_reader import GateBatch
from headrace.runners.core.operators import Operator, SourceScan
from headrace.sdk.always_on import Grain, batching_of
from headrace.sdk.context import Log
from headrace.sdk.run_context import ProgressStore, RunContext
from headrace.sdk.sink import Sink
from headrace.sdk.sources import Reading, Source
from headrace.sdk.step import Outputs, Step
from headrace.sdk.transforms import State, WholeInputStep
from headrace.settings.service import OpenServices

_PARCEL = ""


class Invocation:
    """Calls a step of any kind on the input of one micro-batch, and holds its state and its sink's transaction."""

    def __init__(self, step: Step, context: RunContext, state: State) -> None:
        self.state = state
        self.sink: SinkParticipant | None = None
        self.lacks_whole_input = False
        """True if a file that was bound for the step could not be read. A writer with no rows then keeps its file."""
        self._step, self._context = step, context

    def outputs(self, parts: Iterable[tuple[str, Batch]] | None, parcel: int = 0) -> Iterator[Outputs]:
        """What the step emits for these batches, each with its input gate. `parts` is None if it has no input."""
        step, context = self._step, self._context
        operator = Operator(step, context, parts is not None)
        if isinstance(step, Source):
            yield from _scanned(operator.scan(None if parts is None else (batch for _, batch in parts)))
        elif isinstance(step, WholeInputStep):
            for gate, batch in parts or ():
                for name, reduced in operator.reduce(gate, batch).items():
                    operator.partials[name].add(reduced)
            yield from operator.finish()
        elif isinstance(step, Sink):
            yield from self._in_transaction(step, operator, parts or ())
        else:
            yield from self._with_state(operator, parts or (), parcel)

    def read(self, reading: Reading[Any, Any, Any]) -> Iterator[Outputs]:
        """What a source emits from a reading that it has opened."""
        return _scanned(SourceScan(reading, Operator(self._step, self._context, is_fed=True)))

    def _in_transaction(
        self, step: Sink[Any], operator: Operator, parts: Iterable[tuple[str, Batch]]
    ) -> Iterator[Outputs]:
        context, rows = self._context, 0
        assert context.files is not None, "a sink is never tried in another process"
        operator.transaction = transaction = step.begin(context.files, context)
        self.sink = SinkParticipant(step, transaction, context)
        for gate, batch in parts:
            rows += len(batch)
            yield from _taken(operator, gate, batch)
        if self.lacks_whole_input and not rows:
            transaction.spare()
        transaction.prepare()

    def _with_state(self, operator: Operator, parts: Iterable[tuple[str, Batch]], parcel: int) -> Iterator[Outputs]:
        """A step that takes a parcel in several micro-batches keeps all its state for as long as that parcel lasts."""
        batching, is_same = batching_of(self._step), self.state.get(_PARCEL) == parcel
        operator.state = state = {
            key: value for key, value in self.state.items() if is_same or key in batching.persistent_state
        }
        for gate, batch in parts:
            yield from _taken(operator, gate, batch)
        if batching.grain is not Grain.ROWS:
            yield from operator.finish()
        if batching.grain is Grain.ROWS_OF_A_PARCEL:
            self.state = state | {_PARCEL: parcel}
        else:
            self.state = {key: state[key] for key in batching.persistent_state if key in state}


def _scanned(scan: SourceScan) -> Iterator[Outputs]:
    """A source's outputs. While a large one is being stored, another thread reads the next."""
    read = partial(next, map(scan.outputs, scan.splits), None)
    with ThreadPoolExecutor(1) as thread:
        following: Callable[[], Outputs | None] = read
        while (outputs := following()) is not None:
            is_large = sum(map(len, outputs.values())) >= LARGE_BATCH_ROWS
            following = thread.submit(copy_context().run, read).result if is_large else read
            yield outputs
    scan.finish()


def _taken(operator: Operator, gate: str, batch: Batch) -> Iterator[Outputs]:
    return (outputs for piece in operator.take({gate: batch}) for outputs in piece.outputs)


class ProcessCrashError(RunError):
    """Raised for rows that kill any process that works on them."""


def try_isolated(step: Step, context: RunContext, state: State, work_units: Iterable[Iterable[GateBatch]]) -> None:
    """Runs a step in a child process, and keeps none of its output or changes. Raises ProcessCrashError."""
    services = OpenServices(context.services.secrets, context.scratch, is_dry_run=True)
    isolated = replace(context, log=Log(), progress=ProgressStore(), services=services)
    with (path := context.pool.new_path()).open("wb") as file:
        pickle.dump(sys.path, file)
        pickle.dump((step, isolated, state), file)
        for parts in work_units:
            for part in chain([True], parts, [None]):
                pickle.dump(part, file)
        pickle.dump(False, file)
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as process,
        context.pool.stopped_by(process.kill),
    ):
        code = process.wait()
    context.pool.check_cancelled()
    if path.with_suffix(".begun").exists():
        raise ProcessCrashError(f"it kills the process that works on it: {exit_in_words(code)}")


def _main(path: Path) -> None:
    with path.open("rb") as file:
        sys.path[:] = pickle.load(file)
        invocation, read = Invocation(*pickle.load(file)), partial(pickle.load, file)
        (begun := path.with_suffix(".begun")).touch()
        with suppress(BaseException):
            while read():
                deque(invocation.outputs(parts := iter(read, None)), 0)
                deque(parts, 0)
    begun.unlink()
    os._exit(0)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
