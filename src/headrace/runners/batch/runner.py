"""The driver of a run that ends, from its record in the history to the commit of its last phase."""

import shlex
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from headrace.commit.coordinator import Coordinator
from headrace.commit.journal import HalfPublishedError
from headrace.commit.recovery import InDoubtError
from headrace.commit.staging import Staging
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.errors import FlowError, HeadraceError, RunError, reason
from headrace.plan.binding import SchemaBinder
from headrace.plan.called_flow import CalledFlow
from headrace.plan.graph import Gate
from headrace.plan.plan import PlannedStep, RunIdentity
from headrace.runners.batch.committing import RunCommitter
from headrace.runners.batch.finished_jobs import FinishedJobs
from headrace.runners.batch.resuming import has_taken_all_input
from headrace.runners.batch.unmerged import UnmergedMarker, note_merged
from headrace.runners.core.earlier_runs import require_progress_is_free
from headrace.runners.core.inputs import RunInputs
from headrace.runners.core.lifecycle import RunLifecycle, announce_confinement, end_refused, recorded_run
from headrace.runners.core.metrics import Metrics, Tap
from headrace.runners.core.phase import Phase, Progress, RestartPhaseError
from headrace.runners.core.phase_buffer import PhaseBuffer
from headrace.runners.core.recording import record_flow
from headrace.runners.core.run_log import RunLog
from headrace.runners.core.run_outputs import outputs_of
from headrace.runners.core.run_state import RunState
from headrace.runners.local.phase import LocalPhase
from headrace.sdk.context import Findings, Level
from headrace.sdk.run_context import KeyedStateStores
from headrace.settings.placement import Placement
from headrace.settings.service import OpenServices
from headrace.state.checkpoints import Checkpoint, Checkpoints, UnfinishedRunError
from headrace.state.history import History, ParentRun
from headrace.state.progress import FlowProgressStore
from headrace.state.run_commits import RunCommitLog
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunOutput, RunSummary, Status, StepUsage
from headrace.state.saved_run import SavedRun
from headrace.storage import landlock

if TYPE_CHECKING:
    from headrace.runners.cluster.cluster import Cluster

Result = TypeVar("Result")

_TICK = 0.1
_RECORD_EVERY = 1.0
# A thread that is blocked on a pipe or a network disk cannot be stopped, only left behind.
_LONGEST_STOP = 2.0


@dataclass
class RunOptions:
    """How to run a flow: what to keep and show, where to run, and when to stop."""

    capture: int | None = 1000
    """How many rows to keep at each gate. None keeps all."""
    timeout: float | None = None
    log_level: Level = "info"
    show_log: Callable[[str], object] = lambda text: None
    show_progress: Callable[[Progress], None] = lambda progress: None
    taps: Mapping[str, Tap] = field(default_factory=dict)
    """Callbacks that receive a gate's batches, by `STEP[.GATE]`. A gate with one counts as connected."""
    drops_errors: bool = field(default=False, kw_only=True)
    """True if error rows that lead nowhere are only counted, as in a preview. Otherwise they fail the run."""
    state: Path | None = None
    """A folder for the history, in place of the project's."""
    parent_run: ParentRun | None = None
    """The run above this one in the history, if this is a job or a flow that a script runs."""
    placement: Placement | None = None
    """The cluster to run on."""
    resume: SavedRun | None = None
    """The unfinished run to resume, instead of beginning a new one."""
    markers: Sequence[UnmergedMarker] = ()
    """The markers that a flow which stages new rows commits: one for each later flow that merges those rows."""
    is_interrupted: bool = False
    """Set to abort the run, even from a signal handler. A phase that is being published is finished first."""

    def stop_asked(self, *folders: RunFolder) -> tuple[str, str] | None:
        """The requested final status and its reason. Folders go first, as a watchdog signals a timeout the same way."""
        for folder in folders:
            if asked := folder.stop_request():
                return asked
        return (Status.ABORTED, "the run was interrupted") if self.is_interrupted else None


class _StoppedError(RunError):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class _ExplainedError(RunError):
    """A failure whose message says already what has become of the outputs."""


def _outcome(error: BaseException) -> tuple[Status, str | None]:
    """The status of a run that ends with this error, and the kind of error that is recorded."""
    status = error.status if isinstance(error, _StoppedError) else Status.ERROR
    if isinstance(error, KeyboardInterrupt):
        status = Status.ABORTED
    kind = FlowError if isinstance(error, FlowError) else RunError
    return status, kind.__name__ if status == Status.ERROR else None


def run_flow(flow: CalledFlow, options: RunOptions) -> RunSummary:
    """Runs a flow that has been checked. A failure is reported in the summary, not raised."""
    state = options.state or flow.project.state
    with recorded_run(state, flow.project, flow.name, flow.masked_text, options.parent_run) as recorded:
        history, started, completed = recorded
        try:
            run = _Run(flow, started, history, options, options.resume)
        except HeadraceError as error:
            return end_refused(history, started, flow, error, options.show_log)
        return run.run(completed)


class _Run:
    def __init__(
        self,
        flow: CalledFlow,
        started: RunSummary,
        history: History,
        options: RunOptions,
        resumed: SavedRun | None,
        parent: "_Run | None" = None,
    ) -> None:
        """Raises FlowError. A run with a `parent` finishes an earlier one, so that the parent can begin."""
        identity = resumed.identity if resumed else RunIdentity(started.run_id, started.start_time)
        self._plan = plan = flow.plan_for_run(identity)
        taps = {plan.gate_named(name): tap for name, tap in options.taps.items()}
        self._flow, self._history, self._options, self._parent = flow, history, options, parent
        self._started = started._replace(parameters=plan.parameters)
        self._folder = folder = history.folder(started.run_id)
        record_flow(folder, flow, identity, plan)
        self._log = RunLog(folder.log, options.log_level, options.show_log, plan.secrets)
        metrics = Metrics(plan, folder, options.capture, taps, options.drops_errors)
        self._binding = SchemaBinder({hop.source for hop in plan.hops}, Findings(), plan.schemas)
        pool = MemoryPool(plan.engine, folder.scratch)
        self._services = services = OpenServices(plan.secrets, folder.scratch, plan.is_dry_run)
        # A flow's saved progress belongs to its own project, whoever starts the flow.
        state = options.state or flow.project.state
        # A profile shows values, so a run that is to keep no rows leaves one only for its parent.
        is_kept = started.parent_id is not None or options.capture != 0
        write_result = folder.write_result if is_kept else None
        progress = FlowProgressStore(state, flow.name, plan, require_progress_is_free, write_result)
        self._cluster = self._new_cluster()
        origin = resumed or SavedRun.of(identity, flow, plan)
        is_debug, access = options.log_level == "debug", self._cluster.access if self._cluster else None
        self._lifecycle = RunLifecycle(history, started.run_id, flow, self._log, options.show_log, is_debug, access)
        checkpoints = Checkpoints(state, flow.name)
        jobs = self._lifecycle.start_jobs(plan, lambda: FinishedJobs(plan, checkpoints, origin, folder))
        inputs, stores = RunInputs(plan, metrics), KeyedStateStores(pool)
        self._run_state = RunState(plan, self._log, metrics, progress, pool, services, jobs, stores, inputs)
        self._committer = RunCommitter(flow, self._run_state, origin, folder, state, options.markers)
        self._buffers: list[PhaseBuffer] = []
        self._deadline: float | None = None if options.timeout is None else time.monotonic() + options.timeout
        if parent is not None:
            self._deadline = parent._deadline
        self._published: list[int] = []
        self._outputs: list[RunOutput] = []

    def run(self, completed: int | None) -> RunSummary:
        status, message, exception, is_cleared = Status.FINISHED_OK, None, None, True
        try:
            self._run_phases(completed)
        except BaseException as error:
            status, exception = _outcome(error)
            message, is_cleared = self._explained(error), not isinstance(error, HalfPublishedError)
        self._close()
        summary = self._summary()._replace(outputs=self._outputs).ended(status, message, exception)
        if self._parent is None and status in (Status.ERROR, Status.TIMEOUT) and self._flow.on_failure is not None:
            # Only a new interruption is to stop the `on_failure` flow.
            self._options.is_interrupted = False
        return self._lifecycle.end(summary, self._stop_status, is_cleared, may_handle=self._parent is None)

    def _run_phases(self, completed: int | None) -> None:
        self._history.update(self._summary())
        self._announce(completed)
        if not self._begin():
            self._log.say("info", f"run {self._committer.origin.run_id} has nothing left to do")
            return
        if (cluster := self._cluster) is not None:
            self._watch(lambda: cluster.join(self._run_state), cluster.cancel)
        resumed, waiting_rows = self._committer.resumed, self._committer.waiting_rows
        phases = self._plan.phases()
        if resumed is not None and resumed.phase is not None:
            phases = [steps for steps in phases if steps[0].step.phase > resumed.phase]
            self._log.say("info", f"it resumes run {resumed.origin.run_id} after phase {resumed.phase}")
            if not phases:
                raise UnfinishedRunError(resumed._replace(obstacle="the flow has no later phase now"), self._flow.name)
        for steps in phases:
            while steps[0].step.phase not in self._published:
                with suppress(RestartPhaseError):
                    self._run_phase(steps, waiting_rows)
                    self._published.append(steps[0].step.phase)
            waiting_rows = None
        if self._started.parent_id is not None:
            self._folder.write_input_files(self._run_state.inputs.consumed_files())
        if not self._plan.is_dry_run:
            note_merged(self._flow, self._plan)
        self._run_state.log_summary()

    def _begin(self) -> bool:
        """Recovers and finishes earlier runs. False if that leaves nothing to do."""
        if self._parent is not None:
            return self._committer.restore_checkpoint()
        if self._options.resume is not None:
            return self._committer.begin_resumed(self._check_stop)
        while (earlier := self._committer.begin_new(self._check_stop)) is not None:
            self._finish_earlier(earlier)
            if has_taken_all_input(earlier, self._plan):
                return False
        return True

    def _finish_earlier(self, earlier: Checkpoint) -> None:
        """Finishes an earlier run as a child run of its own, since the two may write files named for their ids."""
        flow, history, number = self._flow, self._history, earlier.origin.run_id
        self._log.say("info", f"run {number} stopped with rows on their way, so it is finished first")
        with history.new_run(flow.name, flow.masked_text, ParentRun(history.state, self._started.run_id)) as started:
            child = _Run(flow, started, history, self._options, earlier.origin, self)
            summary = child.run(None)
        self._check_stop()
        if summary.status != Status.FINISHED_OK:
            raise _ExplainedError(
                f"run {number} must be finished before any new input is taken, and that has failed again\n"
                f"{summary.error_message}\n"
                "To give it up, and take all its input again: "
                f"headrace settle {shlex.quote(flow.name)} --abandon {number}"
            )
        self._services.note_irreversible(f"Run {number} was finished first.")

    def _close(self) -> None:
        self._services.close()
        if self._cluster is not None:
            self._cluster.close()
        self._run_state.progress.release()
        self._committer.close()
        self._lifecycle.stop_jobs()

    def _stop_request(self) -> tuple[str, str] | None:
        """Any request to stop this run, or the list or script that it is part of."""
        if self._parent is not None:
            return self._folder.stop_request() or self._parent._stop_request()
        above = self._options.parent_run
        return self._options.stop_asked(self._folder, *([self._history.folder(above.run_id)] if above else []))

    def _stop_status(self) -> str | None:
        return asked[0] if (asked := self._stop_request()) else None

    def _new_cluster(self) -> "Cluster | None":
        if (placement := self._options.placement) is None:
            return None
        from headrace.runners.cluster.cluster import Cluster

        return Cluster(placement, self._folder)

    def _announce(self, completed: int | None) -> None:
        log, plan = self._log, self._plan
        log.say("info", f"run {self._started.run_id} of {self._started.flow} started", is_shown=False)
        announce_confinement(log)
        if completed is not None:
            log.say("warning", f"run {completed} stopped while it was publishing; its files are now all in place")
        for name in plan.left_out:
            why = "it is disabled" if name in plan.disabled else "only disabled steps feed it"
            if name in plan.effects.withheld:
                why = f"the files must stay for step {plan.effects.withheld[name]}, which is disabled"
            log.say("info", f"step {name} is left out: {why}")
        if plan.effects.delivers_nothing:
            self._folder.undelivered_marker.touch()
        for name, each in plan.effects.acknowledgements.items():
            if each.saves_progress and each.blocked_by:
                log.say("info", f"step {name} saves no progress, as step {each.blocked_by} is disabled")
        for warning in plan.warnings:
            if warning.step not in plan.left_out:
                log.say("warning", str(warning))
        log.say("debug", f"engine: {plan.engine}")

    def _run_phase(self, steps: Sequence[PlannedStep], waiting_rows: Path | None) -> None:
        """Runs and commits one phase. Raises RestartPhaseError if it is to start again."""
        staging = Staging(self._folder, self._history.journal)
        phase = self._new_phase(steps, staging)
        outputs: list[RunOutput] = []
        with closing(self._committer.new_log(self._history.journal)) as log:

            def prepared() -> Coordinator:
                phase.run(waiting_rows)
                coordinator = self._committer.prepare(phase, staging, log)
                accepted = {each.name: self._run_state.metrics.counts.get(Gate(each.name, "out"), 0) for each in steps}
                outputs.extend(outputs_of(self._plan, steps, staging, accepted))
                return coordinator

            try:
                self._watch(prepared, phase.cancel, phase.progress).commit()
            except BaseException as error:
                phase.abort()
                self._recover(error, log)
        phase.close()
        self._outputs += outputs
        if outputs and not phase.is_last:
            with suppress(sqlite3.Error):
                self._history.update(self._summary()._replace(outputs=self._outputs))

    def _new_phase(self, steps: Sequence[PlannedStep], staging: Staging) -> Phase:
        if self._cluster is None:
            return LocalPhase(self._run_state, self._binding, steps, staging, self._buffers)
        from headrace.runners.cluster.phase import ClusterPhase

        return ClusterPhase(self._cluster, self._run_state, self._binding, steps, staging)

    def _recover(self, error: BaseException, log: RunCommitLog) -> None:
        """Raises the error, unless its phase turns out to have been committed, and could be completed."""
        if isinstance(error, HalfPublishedError | RestartPhaseError):
            raise error
        if log.pending is not None:
            try:
                is_committed = self._committer.recover(log)
            except InDoubtError as in_doubt:
                raise _ExplainedError(f"{self._message_of(error)}\n{in_doubt}") from error
            self._services.forget_commits()
            if is_committed and self._cluster is None and isinstance(error, Exception):
                self._log.say("warning", f"the commit was interrupted, and then completed: {self._message_of(error)}")
                return
            if is_committed:
                raise _ExplainedError(f"{self._message_of(error)}\nIts phase was committed all the same.") from error
        if self._started.parent_id is None and self._options.state is None:
            self._committer.note_failure()
        raise error

    def _watch(
        self, run: Callable[[], Result], cancel: Callable[[], None], poll: Callable[[], Progress | None] = lambda: None
    ) -> Result:
        """Calls `run` in another thread, so that this one is free to report progress and to cancel it."""
        results: list[Result] = []
        failures: list[BaseException] = []
        is_done = threading.Event()

        def work() -> None:
            try:
                landlock.restrict_thread()
                results.append(run())
            except BaseException as error:
                failures.append(error)
            is_done.set()

        self._check_stop()
        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        recorded = time.monotonic()
        try:
            while not is_done.wait(_TICK):
                self._check_stop()
                if (progress := poll()) is not None:
                    self._options.show_progress(progress)
                if time.monotonic() - recorded >= _RECORD_EVERY:
                    recorded = time.monotonic()
                    with suppress(sqlite3.Error):
                        self._history.update(self._summary())
        finally:
            if not is_done.is_set():
                cancel()
            worker.join(_LONGEST_STOP)
        if failures:
            raise failures[0]
        self._check_stop()
        return results[0]

    def _check_stop(self) -> None:
        if asked := self._stop_request():
            raise _StoppedError(Status(asked[0]), asked[1])
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise _StoppedError(Status.TIMEOUT, f"the run took longer than its timeout of {self._options.timeout:g}s")

    def _summary(self) -> RunSummary:
        gates = {str(self._plan.label(gate)): count for gate, count in self._run_state.metrics.counts.items()}
        usage, workers = self._run_state.metrics.usage, self._cluster.worker_count if self._cluster else None
        steps = {
            name: StepUsage(round(max(0, usage[name].seconds), 6), usage[name].peak_bytes)
            for name in self._plan.steps
            if name in usage
        }
        return self._started._replace(gates=gates, workers=workers, steps=steps)

    def _message_of(self, error: BaseException) -> str:
        if isinstance(error, OSError):
            return f"cannot keep the run's rows and log in {self._folder.path}: {reason(error)}"
        return str(error) if isinstance(error, HeadraceError) else f"{type(error).__name__}: {error}"

    def _explained(self, error: BaseException) -> str:
        """The run's error message, which is also logged."""
        message = self._message_of(error)
        if not isinstance(error, HalfPublishedError | _ExplainedError):
            before, other = ", ".join(map(str, self._published)), "other " if self._services.irreversible else ""
            phases = f"phases {before}" if len(self._published) > 1 else f"phase {before}"
            changed = f"Only {phases} changed any {other}output." if before else f"No {other}output was changed."
            message = "\n".join([message, *self._services.irreversible, changed])
        cause = error.__cause__ or error
        with suppress(OSError):
            if not isinstance(cause, HeadraceError | OSError | KeyboardInterrupt):
                self._log.say("error", "".join(traceback.format_exception(cause)), is_shown=False)
            self._log.say("error", message, is_shown=False)
        return self._plan.secrets.mask(message)
