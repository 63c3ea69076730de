"""A run from its record in the history to its last phase's outputs."""

import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from headrace.data.errors import FlowError, HeadraceError, RunError, reason
from headrace.flow.binding import Binding
from headrace.flow.context import Depots, Findings, Level
from headrace.flow.graph import Gate
from headrace.flow.placement import Placement
from headrace.flow.plan import Plan, PlannedStep, RunIdentity
from headrace.flow.planner import CalledFlow
from headrace.flow.service import OpenServices
from headrace.runners.local.crossing import Crossing
from headrace.runners.local.local_phase import LocalPhase
from headrace.runners.local.phase import AgainError, Phase, Progress
from headrace.runners.local.shared import Shared
from headrace.runners.run_log import RunLog
from headrace.runners.tally import Tally, Tap
from headrace.spill.room import Room
from headrace.store.doubts import Doubts
from headrace.store.history import History, Lineage, Status, Summary, now, open_history
from headrace.store.journal import HalfPublishedError
from headrace.store.memory import FlowMemory
from headrace.store.run_folder import RunFolder
from headrace.store.staging import Staging

if TYPE_CHECKING:
    from headrace.flow.jobs import Jobs
    from headrace.jobs.launcher import Launcher
    from headrace.runners.cluster.cluster import Cluster

_TICK = 0.1
_RECORD_EVERY = 1.0
# A thread that is blocked on a pipe or a network disk cannot be stopped, only left behind.
_LONGEST_STOP = 2.0


@dataclass
class RunOptions:
    capture: int | None = 1000
    """How many rows to keep at each gate. None keeps all."""
    timeout: float | None = None
    log_level: Level = "info"
    show_log: Callable[[str], object] = lambda text: None
    show_progress: Callable[[Progress], None] = lambda progress: None
    taps: Mapping[str, Tap] = field(default_factory=dict)
    """By `STEP[.GATE]`. A gate with one counts as connected."""
    state: Path | None = None
    """A folder for the history, in place of the project's."""
    lineage: Lineage | None = None
    """For a job, or a flow that a script runs: its place in the history of the run above it."""
    placement: Placement | None = None
    """The cluster to run on."""
    is_interrupted: bool = False
    """Setting it, even from a signal handler, aborts the run. A phase that is being published is finished first."""

    def stop_asked(self, *folders: RunFolder) -> tuple[str, str] | None:
        """The status to end with, and why. Folders go first, as a warden tells of a timeout by the same signal."""
        for folder in folders:
            if asked := folder.asked():
                return asked
        return (Status.ABORTED, "the run was interrupted") if self.is_interrupted else None


class _StoppedError(RunError):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def _outcome(error: BaseException) -> tuple[Status, str | None]:
    """The status of a run that it ends, and the kind of error that is recorded."""
    status = error.status if isinstance(error, _StoppedError) else Status.ERROR
    if isinstance(error, KeyboardInterrupt):
        status = Status.ABORTED
    kind = FlowError if isinstance(error, FlowError) else RunError
    return status, kind.__name__ if status == Status.ERROR else None


def run_flow(flow: CalledFlow, options: RunOptions) -> Summary:
    """Runs a flow that has been checked. What becomes of the run is in its summary, not raised."""
    project, lineage = flow.project, options.lineage
    with open_history(lineage.state if lineage else options.state or project.state) as history:
        completed = history.recover()
        with history.new_run(project.name_of(flow.file.path), flow.masked_text, lineage) as started:
            try:
                plan = flow.plan(RunIdentity(started.run_id, started.start_time))
                taps = {plan.gate_named(name): tap for name, tap in options.taps.items()}
            except HeadraceError as error:
                return history.end(started, Status.ERROR, str(error), FlowError.__name__)
            summary = _Run(flow, plan, started, history, options, taps).run(completed)
        if lineage is None:
            with suppress(sqlite3.Error):
                history.prune(project.file.history.keep_runs)
    return summary


class _Run:
    def __init__(
        self,
        flow: CalledFlow,
        plan: Plan,
        started: Summary,
        history: History,
        options: RunOptions,
        taps: Mapping[Gate, Tap],
    ) -> None:
        self._plan = plan
        self._started = started._replace(parameters=plan.parameters)
        self._history = history
        self._options = options
        self._folder = folder = history.folder(started.run_id)
        self._log = RunLog(folder.log, options.log_level, options.show_log, plan.secrets)
        self._tally = Tally(plan, folder, options.capture, taps)
        self._binding = Binding({hop.source for hop in plan.hops}, Findings())
        self._room = Room(plan.engine, folder.scratch)
        self._services = OpenServices(plan.secrets, folder.scratch, plan.is_rehearsal)
        self._flow = flow
        # What a flow remembers is its own project's, whoever starts it.
        name = flow.project.name_of(flow.file.path)
        # A profile shows values, so a run that is to keep no rows leaves one only for its parent.
        is_kept = started.parent_id is not None or options.capture != 0
        memory = FlowMemory(options.state or flow.project.state, name, folder.leave_result if is_kept else None)
        self._cluster = self._new_cluster()
        self._jobs = self._launcher() if any(each.step.has_jobs for each in plan.steps.values()) else None
        jobs, depots = cast("Jobs", self._jobs), Depots(self._room)
        self._shared = Shared(plan, self._log, self._tally, memory, self._room, self._services, jobs, depots)
        self._doubts = Doubts(history, flow.file.path)
        self._crossings: list[Crossing] = []
        self._deadline = None if options.timeout is None else time.monotonic() + options.timeout
        self._published: list[int] = []

    def run(self, completed: int | None) -> Summary:
        status, message, exception, is_cleared = Status.FINISHED_OK, None, None, True
        try:
            self._run_phases(completed)
        except BaseException as error:
            status, exception = _outcome(error)
            message, is_cleared = self._explained(error), not isinstance(error, HalfPublishedError)
        self._close()
        if is_cleared:
            self._folder.clear_temporary_files()
        summary = self._summary()._replace(
            status=status, end_time=now(), error_message=message, error_exception=exception
        )
        self._end(summary, is_cleared)
        return summary

    def _run_phases(self, completed: int | None) -> None:
        self._history.update(self._summary())
        self._announce(completed)
        self._doubts.check()
        if (cluster := self._cluster) is not None:
            self._watch(lambda: cluster.join(self._shared), cluster.cancel)
        for steps in self._plan.phases():
            self._run_phase(steps)
            self._published.append(steps[0].step.phase)
        self._shared.sum_up()

    def _close(self) -> None:
        self._services.close()
        if self._cluster is not None:
            self._cluster.close()
        self._shared.memory.release()
        for run_id in self._jobs.close() if self._jobs else ():
            with suppress(OSError):
                self._log.say("warning", f"run {run_id} was still going and is no daemon, so it was stopped")

    def _end(self, summary: Summary, is_cleared: bool) -> None:
        """Records it, and runs `on_failure`."""
        has_failed = summary.status in (Status.ERROR, Status.TIMEOUT) and not self._plan.is_rehearsal
        handler = self._plan.on_failure if has_failed else None
        try:
            # A run that is not cleared is not pruned either.
            self._history.update(summary, is_cleared and handler is None)
            self._log.say("info", f"run {summary.run_id} ended: {summary.status}", is_shown=False)
        except (OSError, sqlite3.Error) as error:
            # What became of the outputs stands, whether or not it can be recorded.
            self._options.show_log(f"The end of run {summary.run_id} could not be recorded: {error}\n")
        if handler is not None:
            from headrace.jobs.on_failure import run_on_failure

            self._options.is_interrupted = False
            run_on_failure(handler, summary, self._launcher(), self._log.say, self._stop_status)

    def _asked(self) -> tuple[str, str] | None:
        """A flow in a list or a script is stopped with that."""
        above = self._options.lineage
        return self._options.stop_asked(self._folder, *([self._history.folder(above.run_id)] if above else []))

    def _stop_status(self) -> str | None:
        return asked[0] if (asked := self._asked()) else None

    def _new_cluster(self) -> "Cluster | None":
        if (placement := self._options.placement) is None:
            return None
        from headrace.runners.cluster.cluster import Cluster

        return Cluster(placement, self._folder)

    def _launcher(self) -> "Launcher":
        from headrace.jobs.launcher import Launcher

        flow, is_debug = self._flow, self._options.log_level == "debug"
        state, run_id = self._history.state, self._started.run_id
        cluster = None if self._cluster is None else self._cluster.way_in
        return Launcher(state, run_id, flow.project, flow.call, self._plan.secrets, is_debug, cluster=cluster)

    def _announce(self, completed: int | None) -> None:
        log, plan = self._log, self._plan
        log.say("info", f"run {self._started.run_id} of {self._started.flow} started", is_shown=False)
        if completed is not None:
            log.say("warning", f"run {completed} stopped while it was publishing; its files are now all in place")
        for name in plan.left_out:
            why = "it is disabled" if name in plan.disabled else "only disabled steps feed it"
            log.say("info", f"step {name} is left out: {why}")
        for warning in plan.warnings:
            if warning.step not in plan.left_out:
                log.say("warning", str(warning))
        log.say("debug", f"engine: {plan.engine}")

    def _run_phase(self, steps: Sequence[PlannedStep]) -> None:
        staging, lasting = Staging(self._folder, self._history.journal), self._services.lasting
        parts = self._shared, self._binding, steps, staging
        phase: Phase = self._cluster.phase(*parts) if self._cluster else LocalPhase(*parts, self._crossings)
        note, done_before = None, 0
        try:
            self._watch(phase.run, phase.cancel, phase.progress)
            # This run may have waited for the one that left a note.
            self._doubts.check()
            if self._could_load_twice(steps, staging):
                note, done_before = self._doubts.note(self._started.run_id), len(lasting)
                staging.delete_own(note)
            phase.commit()
        except HalfPublishedError:
            raise
        except BaseException as error:
            phase.abort()
            if note is not None and isinstance(error, RunError) and len(lasting) == done_before:
                note.unlink()
            if not isinstance(error, AgainError):
                raise
        else:
            return
        self._run_phase(steps)

    def _could_load_twice(self, steps: Sequence[PlannedStep], staging: Staging) -> bool:
        """Whether only its files' publishing keeps the next run from what this phase is about to commit."""
        moves_on = staging.has_removals or (self._shared.memory.has_news and steps == self._plan.phases()[-1])
        uses = (use for each in steps for use in each.step.uses(each.context))
        return moves_on and any(changes and service.outlasts_run for service, changes in uses)

    def _watch(
        self, run: Callable[[], None], cancel: Callable[[], None], look: Callable[[], Progress | None] = lambda: None
    ) -> None:
        """Runs it in another thread, so that this one is free to report on it and to stop it."""
        failures: list[BaseException] = []
        is_done = threading.Event()

        def work() -> None:
            try:
                run()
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
                if (progress := look()) is not None:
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

    def _check_stop(self) -> None:
        if asked := self._asked():
            raise _StoppedError(Status(asked[0]), asked[1])
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise _StoppedError(Status.TIMEOUT, f"the run took longer than its timeout of {self._options.timeout:g}s")

    def _summary(self) -> Summary:
        counts = self._tally.counts.items()
        gates = {str(self._plan.label(gate)): count for gate, count in counts}
        return self._started._replace(
            gates=gates, workers=None if self._cluster is None else self._cluster.worker_count
        )

    def _explained(self, error: BaseException) -> str:
        """The run's error message, which is also logged."""
        if isinstance(error, OSError):
            message = f"cannot keep the run's rows and log in {self._folder.path}: {reason(error)}"
        else:
            message = str(error) if isinstance(error, HeadraceError) else f"{type(error).__name__}: {error}"
        if not isinstance(error, HalfPublishedError):
            before, other = ", ".join(map(str, self._published)), "other " * bool(self._services.lasting)
            phases = f"phase{'s' * (len(self._published) > 1)} {before}"
            changed = f"Only {phases} changed any {other}output." if before else f"No {other}output was changed."
            message = "\n".join([message, *self._services.lasting, changed])
        cause = error.__cause__ or error
        with suppress(OSError):
            if not isinstance(cause, HeadraceError | OSError | KeyboardInterrupt):
                self._log.say("error", "".join(traceback.format_exception(cause)), is_shown=False)
            self._log.say("error", message, is_shown=False)
        return self._plan.secrets.mask(message)
