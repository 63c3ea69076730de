"""The base class of steps that run a slow task for each row, and the scheduler that interleaves those tasks."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headrace.jobs.steps.row_settings import for_row, formulas_of
from headrace.plan.called_flow import has_path
from headrace.sdk import AddsFields, Batch, Batching, CallingStep, Context, JobError, MicroBatched, RunContext, Schema
from headrace.sdk.rejections import refused
from headrace.sdk.step import Outputs, Schemas, Step
from headrace.settings.deferred import DeferrableSettings, Deferred, ValuePath

RowTask = Generator[None, None, Outputs]
"""One row's work, as a generator that yields whenever it has to wait, and returns the row's outputs."""

_SHORTEST_TICK, _LONGEST_TICK = 0.0001, 0.004


def pause(seconds: float) -> Iterator[None]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield


class PerRowStep(DeferrableSettings, CallingStep, MicroBatched):
    """The base class of steps that run a task for each row, and keep the rows' order. Settings may be row formulas."""

    acts = True
    same_for_all_rows = frozenset({*Step.model_fields, *AddsFields.model_fields, "output", "error_output"})

    @abstractmethod
    def handle(self, row: Batch, context: RunContext) -> RowTask:
        """The task for one row. It is called on a copy of the step with that row's settings, and may raise JobError."""

    def concurrency(self) -> int:
        return 1

    def batching(self) -> Batching:
        """Commits each row, or several rounds of concurrent tasks, so that they seldom wait for the slowest."""
        count = 1 if isinstance(limit := self.concurrency(), Deferred) else limit
        return Batching(rows_per_commit=(1, 1) if count == 1 else (4 * count, 4 * count))

    def skips_after_failure(self) -> bool:
        return False

    def for_row(self, row: Batch, context: Context) -> "PerRowStep":
        return for_row(self, row, context)

    def as_skipped(self, row: Batch, context: RunContext) -> Outputs:
        return {"skipped": row}

    def as_error(self, row: Batch, error: JobError, context: RunContext) -> Outputs:
        return {"error": refused(row, context, error.setting, str(error))}

    def is_path(self, key: ValuePath) -> bool:
        return has_path(type(self).model_fields[str(key[0])].annotation)

    def fixed(self, name: str) -> Any:
        """The value of a setting, or None if it comes from the row."""
        return None if isinstance(value := getattr(self, name), Deferred) else value

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        outputs = self.empty_outputs(Batch.empty(inputs.get("in", {})), context)
        return {gate: batch.schema for gate, batch in outputs.items()}

    def schema_for(self, batch: Batch, context: Context) -> Schema | None:
        return self.schemas({"in": batch.schema}, context).get("out")

    def empty_outputs(self, empty: Batch, context: Context) -> dict[str, Batch]:
        """Checks the step against an empty batch, and returns an empty batch for each gate whose schema is known."""
        context.calculate(formulas_of(self), empty)
        return {"out": empty}

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        empty, scheduler = None, _Scheduler(context)
        try:
            for batch in batches:
                empty = batch.cleared()
                for row in (batch.slice(at, 1) for at in range(len(batch))):
                    yield from self._schedule(row, scheduler, context)
            yield from scheduler.until_fewer_than(1)
        finally:
            scheduler.abandon()
        if empty is not None and self.input_gates():
            yield self.empty_outputs(empty, context)

    def _schedule(self, row: Batch, scheduler: "_Scheduler", context: RunContext) -> Iterator[Outputs]:
        step, task = self, None
        try:
            step = self if scheduler.skips(row) else self.for_row(row, context)
        except JobError as error:
            task = _done(self.as_error(row, error, context))
            with suppress(JobError):
                step = for_row(self, row, context, only=["stop_on_fail"])
        limit = step.concurrency()
        yield from scheduler.until_fewer_than(1 if isinstance(limit, Deferred) else limit)
        task = _done(self.as_skipped(row, context)) if scheduler.skips(row) else task or step.safe_task(row, context)
        scheduler.add(_PendingRow(task, _parcel(row), bool(step.skips_after_failure())))

    def safe_task(self, row: Batch, context: RunContext) -> RowTask:
        try:
            return (yield from self.handle(row, context))
        except JobError as error:
            return self.as_error(row, error, context)


def _parcel(row: Batch) -> int:
    return int(row.marks["parcel"][0])


def _done(outputs: Outputs) -> RowTask:
    yield from ()
    return outputs


@dataclass
class _PendingRow:
    task: RowTask
    parcel: int
    skips_after_failure: bool
    outputs: Outputs | None = None


class _Scheduler:
    """Interleaves the rows' tasks on one thread, and gives their outputs in input order."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._waiting: deque[_PendingRow] = deque()
        self._active: list[_PendingRow] = []
        self._errors = 0
        queue = context.queue
        self._failed_parcels = context.cached("failed", set[int]) if queue is None else queue.failed_parcels

    def skips(self, row: Batch) -> bool:
        return _parcel(row) in self._failed_parcels

    def add(self, pending: _PendingRow) -> None:
        self._waiting.append(pending)
        if self._advance(pending):
            self._active.append(pending)

    def until_fewer_than(self, limit: int) -> Iterator[Outputs]:
        """Yields outputs until fewer than `limit` tasks are active, or until none is if the run is sure to fail."""
        start = time.monotonic()
        while True:
            self._context.pool.check_cancelled()
            self._active = list(filter(self._advance, self._active))
            while self._waiting and (outputs := self._waiting[0].outputs) is not None:
                self._waiting.popleft()
                yield outputs
            if len(self._active) < (1 if self._errors > self._context.max_errors else limit):
                return
            # Looking often at first keeps a quick task from taking a whole tick.
            time.sleep(min(_SHORTEST_TICK + (time.monotonic() - start) / 8, _LONGEST_TICK))

    def abandon(self) -> None:
        for pending in self._active:
            pending.task.close()

    def _advance(self, pending: _PendingRow) -> bool:
        """Runs a task until it has to wait. Returns True if it has not finished."""
        try:
            next(pending.task)
        except StopIteration as end:
            pending.outputs = end.value
            if "error" in end.value:
                self._errors += 1
                if pending.skips_after_failure:
                    self._failed_parcels.add(pending.parcel)
        return pending.outputs is None
