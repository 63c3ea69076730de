"""One phase of a run, up to the moment when its outputs can be published."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import length_hint
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from headrace.commit.staging import Staging
from headrace.data.errors import CancelledError, FlowError, HeadraceError, RunError
from headrace.optimizer.early_termination import satisfied_steps
from headrace.optimizer.logical import LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.binding import SchemaBinder
from headrace.plan.graph import Gate
from headrace.plan.plan import PlannedStep
from headrace.runners.core.late_materialisation import GateRows
from headrace.runners.core.meters import add_usage
from headrace.runners.core.metrics import Metrics, MorselMetrics
from headrace.runners.core.morsels import Morsel, MorselScheduler
from headrace.runners.core.phase_operators import PhaseOperators
from headrace.runners.core.router import Route, Router
from headrace.runners.core.run_state import RunState
from headrace.sdk.sources import Source
from headrace.sdk.step import Schemas
from headrace.sdk.transforms import CallingStep
from headrace.storage.participant import Participant, ParticipantId

Item = TypeVar("Item")


class Progress(NamedTuple):
    """How far a phase's current stream has come, for a progress display."""

    step: str
    """The step that the stream's rows come from."""
    rows: int
    fraction: float | None


class RestartPhaseError(Exception):
    """Raised to have a phase aborted and then started again."""


class Phase(ABC):
    """The execution of one phase, which sends one stream of morsels after another through its steps.

    The rows from earlier phases go first. Then each step runs in the physical plan's order, so that all that feed it
    have finished: a source sends its splits, and any other step what it had to buffer.
    """

    _router: Router
    _logical: LogicalPlan
    _physical: PhysicalPlan

    def __init__(self, run: RunState, binding: SchemaBinder, steps: Sequence[PlannedStep], staging: Staging) -> None:
        self._run = run
        self._binding = binding
        self._steps = steps
        self._staging = staging
        self._operators = PhaseOperators(run, steps, staging)
        self._is_cancelled = False
        self._stopped_early: set[str] = set()
        self._finished_gates: dict[str, Collection[str]] = {}
        self._current: tuple[str, MorselScheduler, int] | None = None

    @property
    def number(self) -> int:
        return self._steps[0].step.phase

    @property
    def is_last(self) -> bool:
        return self.number == self._run.plan.phases()[-1][0].step.phase

    def run(self, waiting_rows: Path | None) -> None:
        """Runs the steps, and prepares the sinks. `waiting_rows` is a checkpoint's file, if the phase resumes a run."""
        metrics = self._run.metrics
        if waiting_rows is not None:
            self._restore_waiting_rows(waiting_rows)
        try:
            self._bind()
            self._logical = LogicalPlan(
                self._run.plan, self._steps, self._binding.schemas, metrics.taps, metrics.capture
            )
            self._begin()
            self._run_steps()
            self._keep_pruned_rows()
            self._prepare(self._run.inputs.steps_without_rows())
        except BaseException:
            with suppress(HeadraceError, CancelledError, OSError):
                self._keep_pruned_rows()
            raise
        finally:
            for operator in self._operators.values():
                operator.close()
            add_usage(metrics.usage, self._operators.take_usage())

    def participants(self) -> dict[ParticipantId, Participant]:
        """Everything that takes part in the phase's commit, except the files."""
        return self._operators.participants()

    def close(self) -> None:
        """Cleans up after the phase has committed."""
        self._run.services.irreversible.clear()

    def abort(self) -> None:
        self._operators.abort()

    def cancel(self) -> None:
        """Stops the phase. It may be called from another thread."""
        self._is_cancelled = True
        self._run.pool.stop()
        if self._current is not None:
            self._current[1].cancel()

    def progress(self) -> Progress | None:
        if self._current is None:
            return None
        name, scheduler, total = self._current
        fraction = min(1, scheduler.passed[Metrics] / total) if total else None
        return Progress(name, self._run.metrics.rows_out(name), fraction)

    @abstractmethod
    def save_waiting_rows(self, path: Path) -> bool:
        """Writes the rows that wait for later phases, for a checkpoint. False if they hold a secret."""

    @abstractmethod
    def _open(self, name: str) -> Schemas:
        """Opens a source that no hop leads to."""

    @abstractmethod
    def _begin(self) -> None:
        """Makes the physical plan and the router, and begins the sinks' transactions."""

    @abstractmethod
    def _send_buffered(self) -> None:
        """Sends the rows from earlier phases."""

    @abstractmethod
    def _run_step(self, planned: PlannedStep) -> None: ...

    @abstractmethod
    def _restore_waiting_rows(self, path: Path) -> None: ...

    def _prepare(self, without_rows: Mapping[str, bool]) -> None:
        self._operators.prepare(without_rows)

    def _materialise(self, found: GateRows) -> list[pl.DataFrame]:
        return self._run.metrics.late.materialise(found)

    def _run_steps(self) -> None:
        metrics, inputs = self._run.metrics, self._run.inputs
        self._send_buffered()
        for planned in (self._logical.steps[name] for name in self._physical.order):
            inputs.require_complete([planned])
            self._run_step(planned)
            if (top := self._physical.top_n.get(planned.name)) is not None:
                metrics.count_unsent(Gate(planned.name, "out"), top.rest)
            metrics.check_limit(planned.name, is_done=True)
        inputs.require_complete(self._steps)
        metrics.check_blocking_gates()

    def _keep_pruned_rows(self) -> None:
        """Fetches what the kept rows lack. No output depends on that, so it cannot fail the run."""
        metrics = self._run.metrics
        if not (found := metrics.kept.take_pruned()):
            return
        try:
            if self._is_cancelled:
                raise RunError("the run was stopped")
            whole = self._materialise(found)
        except HeadraceError as error:
            why = str(error).partition("\n")[0]
            self._run.log.say("warning", f"the kept rows lack the fields that no step used, as {why}")
            whole = metrics.late.without_pruned_fields(found)
        for (gate, _), rows in zip(found, whole, strict=True):
            if rows.width:
                metrics.kept.add(gate, rows)

    def _wants_more(self, origin: str, delta: MorselMetrics) -> bool:
        """True if any step still needs rows from `origin`. It is called in order, after each morsel."""
        self._finished_gates |= delta.finished
        if not self._finished_gates or origin not in self._physical.stops_early:
            return True
        return origin not in satisfied_steps(self._logical, self._finished_gates)

    def _bind(self) -> None:
        """Opens the sources, and checks the steps against what those turn out to give."""
        binding, findings = self._binding, self._binding.findings
        for planned in self._steps:
            if isinstance(planned.step, Source) and not planned.hops_in:
                binding.set_schemas(planned.name, self._open(planned.name))
            else:
                binding.bind(planned)
        if findings.faults:
            raise FlowError(*findings.faults)
        while findings.warnings:
            if (warning := findings.warnings.pop(0)) not in self._run.plan.warnings:
                self._run.log.say("warning", str(warning))

    def _stream(
        self,
        origin: str,
        route: Route,
        items: Iterable[Item],
        carry: Callable[[Morsel, Item, MorselMetrics], None],
        at_once: int,
    ) -> None:
        metrics, scheduler, total = self._run.metrics, MorselScheduler(), length_hint(items)
        limited = [origin, *(planned.name for planned, _ in route if planned.step.max_errors is not None)]
        metered = [name for name in (origin, *(planned.name for planned, _ in route)) if name in self._operators]
        is_early = False

        def carry_and_count(morsel: Morsel, item: Item) -> None:
            nonlocal is_early
            delta = MorselMetrics()
            try:
                carry(morsel, item, delta)
            except BaseException as error:
                # The failed morsel is still counted, so that the row that failed the run can be inspected.
                morsel.end(error)
            with morsel.in_order(Metrics):
                for work in delta.deferred:
                    work()
                metrics.add(delta)
                add_usage(metrics.usage, {name: self._operators[name].meter.take() for name in metered})
                for step in limited:
                    metrics.check_limit(step, is_done=False)
                if not self._wants_more(origin, delta):
                    morsel.end(None)
                    is_early = morsel.number + 1 != total

        self._current = (origin, scheduler, total)
        if self._is_cancelled:
            raise CancelledError
        step = self._run.plan.steps[origin].step
        # A call with side effects must not start while the rows before it may still fail the run.
        at_once = 1 if isinstance(step, CallingStep) and step.acts else at_once
        scheduler.run(items, carry_and_count, min(total, at_once) if total else at_once)
        if is_early:
            self._stopped_early.add(origin)
            self._run.log.say("info", f"step {origin} stops early, as no step has a use for more of its rows")
