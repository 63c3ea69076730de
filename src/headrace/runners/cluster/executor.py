"""The execution of stages in one process, and the reports that the client gets of them."""

import pickle
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from headrace.compute.spill.batches import concatenated_batches
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch, Origin
from headrace.data.errors import workdir_override
from headrace.data.types import Schema
from headrace.formats.core.disk_list import DiskList
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.graph import Gate, Hop
from headrace.plan.plan import PlannedStep
from headrace.runners.cluster.sizes import estimated_size
from headrace.runners.cluster.task import Failure
from headrace.runners.core.late_materialisation import LateMaterialisation, fetch_rows, scanning
from headrace.runners.core.metrics import MorselMetrics
from headrace.runners.core.morsels import Morsel
from headrace.runners.core.operators import Operator
from headrace.runners.core.phase_buffer import Arrivals
from headrace.runners.core.phase_operators import PhaseOperators
from headrace.runners.core.pieces import Piece
from headrace.runners.core.router import Router, Transit
from headrace.runners.core.run_state import RunState
from headrace.sdk.context import Context
from headrace.sdk.distributed import DescribedPart, DistributedSink
from headrace.sdk.scans import ScanRequest
from headrace.sdk.sources import DistributedReading, Reading
from headrace.sdk.step import Outputs

Producer = Callable[["StageRouter"], list[Outputs]]
"""A function that produces a morsel's rows at the origin of its stream."""

REPORT = "report"


StoredReading = DiskList[tuple[DistributedReading[Any, Any, Any], Sequence[Any]]]
"""An opened source and its splits, in the scratch folder."""


class BoundPhase(NamedTuple):
    """What the client has decided on a phase, once its sources are open."""

    physical: PhysicalPlan
    readings: Mapping[str, StoredReading]
    """The sources that take a scan request."""
    in_parts: Collection[str]
    """The sinks that all workers write."""


class StageTask(NamedTuple):
    """The description of a task that runs one stage for one morsel."""

    origin: str
    start: Producer | None
    steps: Sequence[tuple[str, list[Gate]]]
    arrivals: Mapping[Hop, Any]
    """The input by hop: handles on the client, which become lists of batches where the task runs."""
    counts: dict[Gate, int]
    """The run's row counts so far, which tell at which gates rows are still to be kept."""


class EndOfStreamError(Exception):
    """Raised when a pinned step has no more output for its stream."""


class BufferKey(NamedTuple):
    """Where a batch is buffered: at a gate that delays it, or among a step's partial results."""

    step: str
    name: str
    is_delayed: bool = False


class BatchSummary(NamedTuple):
    """What the client knows of a batch that stays on a worker."""

    height: int
    size: int
    origin: Origin
    schema: Schema


class FilePart(NamedTuple):
    """One batch as a distributed sink has encoded it, in a scratch file."""

    step: str
    schema: Schema
    path: Path | None
    size: int
    description: bytes | None


@dataclass
class StageReport:
    """The counts, sizes and any failure that a worker's task reports to the client.

    The remaining rows stay in the task's result, by hop or `BufferKey`.
    """

    metrics: MorselMetrics = field(default_factory=MorselMetrics)
    hops: dict[Hop, int] = field(default_factory=dict)
    """The hops on which rows leave the stage, each with their size in bytes."""
    buffered: dict[BufferKey, BatchSummary] = field(default_factory=dict)
    parts: list[FilePart] = field(default_factory=list)
    failure: Failure | None = None
    is_over: bool = False
    stored: dict[Hop | BufferKey, Path] = field(default_factory=dict)
    """The rows that were written to the scratch folder instead, as Dask could not recompute them."""
    secrets: Sequence[str] = ()
    """The secrets that the worker knows, which may include tokens that it has just been given."""


class StageRouter(Router):
    """The router for one stage of one morsel. It returns rows to Dask instead of buffering them."""

    executor: "PhaseExecutor"
    morsel: Morsel
    report: StageReport
    rows: dict[Any, Any]

    def for_stage(self, executor: "PhaseExecutor", morsel: Morsel, counts: dict[Gate, int]) -> Self:
        own = copy(self)
        own.executor, own.morsel, own.report, own.rows = executor, morsel, StageReport(), {}
        own._metrics = copy(self._metrics)
        own._metrics.counts = counts
        return own

    def delay(self, gate: Gate, batch: Batch) -> None:
        self._put(BufferKey(*gate, is_delayed=True), batch)

    def buffer(self, gate: Gate, partials: Mapping[str, Batch]) -> None:
        for name, batch in partials.items():
            self._put(BufferKey(gate.step, name), batch)

    def take(self, morsel: Morsel, step: str, batches: Mapping[str, Batch], delta: MorselMetrics) -> Iterable[Piece]:
        operator = self._operators[step]
        if not (isinstance(operator.step, DistributedSink) and step in self.executor.in_parts):
            return super().take(morsel, step, batches, delta)
        emitted = []
        with operator.working():
            for batch in batches.values():
                outputs, content = operator.step.encode_part(batch, operator.context)
                description = content.description if isinstance(content, DescribedPart) else None
                path, size = _written(content, operator.context.pool)
                self.report.parts.append(FilePart(step, batch.schema, path, size, description))
                emitted.append(outputs)
        return [Piece(emitted)]

    def _put(self, place: BufferKey, batch: Batch) -> None:
        if place in self.rows:
            batch = concatenated_batches([self.rows[place], batch])
        self.rows[place] = batch
        self.report.buffered[place] = BatchSummary(len(batch), estimated_size(batch), batch.origin, batch.schema)


class PhaseExecutor:
    """One phase's operators in one process, which run the stages that are sent there."""

    router: StageRouter
    in_parts: Collection[str]

    def __init__(
        self, run: RunState, steps: Sequence[PlannedStep], operators: PhaseOperators, folder: Path | None
    ) -> None:
        """`folder` is the run's working directory, unless that is this process's."""
        self.run = run
        self.operators = operators
        formulas = (each for planned in run.plan.steps.values() for each in planned.formulas)
        self.is_volatile = any(re.search(r"\bv4\b", formula.text) for formula in formulas)
        self._folder = folder

    def context_of(self, step: str) -> Context:
        return self.operators[step].context

    def pool(self) -> MemoryPool:
        return self.run.pool

    def enter(self) -> None:
        workdir_override.set(self._folder)

    def bind(self, bound: BoundPhase) -> None:
        sources = {
            name: partial(_fetch, self.operators[name], stored, bound.physical.scans[name])
            for name, stored in bound.readings.items()
        }
        self.run.metrics.late = LateMaterialisation(bound.physical, sources)
        self.router = StageRouter(self.run.plan, bound.physical, self.operators, self.run.metrics)
        self.in_parts = bound.in_parts

    def carry(self, morsel: Morsel, task: StageTask) -> dict[Any, Any]:
        origin, start, steps, given, counts = task
        router = self.router.for_stage(self, morsel, counts)
        report, arrivals = router.report, Arrivals()

        def leave(_morsel: Morsel, rest: Arrivals) -> None:
            for hop, batches in rest.items():
                arrivals.setdefault(hop, []).extend(batches)

        try:
            transit = Transit(morsel, report.metrics, {hop: list(batches) for hop, batches in given.items()}, leave)
            route = [(self.run.plan.steps[name], gates) for name, gates in steps]
            router.send(transit, origin, [Piece(start(router))] if start else (), route)
            report.hops = {hop: estimated_size(batches) for hop, batches in arrivals.items()}
            router.rows |= arrivals
            for key in filter(self._stores, list(router.rows)):
                report.stored[key] = self.store(router.rows.pop(key))
        except EndOfStreamError:
            morsel.end(None)
            report.is_over = True
        except BaseException as error:
            morsel.end(error)
            report.failure, router.rows = Failure.of(error), {}
        self.run.metrics.decode_rows(report.metrics)
        report.metrics.usage = self.operators.take_usage()
        report.secrets = self.run.plan.secrets.values
        return {REPORT: report, **router.rows}

    def _stores(self, key: Hop | BufferKey) -> bool:
        """True if rows must go to a file. Those for a later phase must, as their source files may be gone by then."""
        return isinstance(key, Hop) and key.target.step not in self.operators

    def store(self, rows: object) -> Path:
        with (path := self.run.pool.new_path()).open("xb") as file:
            pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)
        return path


def load_reading(stored: StoredReading, context: Context) -> tuple[DistributedReading[Any, Any, Any], Sequence[Any]]:
    return context.cached(Reading, lambda: stored[0])


def _fetch(
    operator: Operator, stored: StoredReading, request: ScanRequest, ids: pl.Series, fields: Sequence[str]
) -> pl.DataFrame:
    return fetch_rows(operator, scanning(load_reading(stored, operator.context)[0], request), ids, fields)


def _written(content: Sequence[bytes], pool: MemoryPool) -> tuple[Path | None, int]:
    if not (size := sum(map(len, content))):
        return None, 0
    with (path := pool.new_path()).open("xb") as file:
        file.writelines(content)
    return path, size
