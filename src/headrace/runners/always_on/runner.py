"""Runs an always-on flow, from taking ownership of its queues to completing its run record."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from headrace.data.errors import Fault, FlowError, HeadraceError, Place, TransientError, counted, quoted, suggest
from headrace.plan.called_flow import CalledFlow
from headrace.plan.plan import Plan, RunIdentity
from headrace.runners.always_on import commands
from headrace.runners.always_on.dispatch import Dispatcher
from headrace.runners.always_on.flow_changes import check_waiting_rows, migrate_queues, orphan_warnings
from headrace.runners.always_on.flow_runtime import FlowRuntime
from headrace.runners.always_on.job_ledger import QueueJobLedger
from headrace.runners.always_on.metrics import GateMetrics
from headrace.runners.always_on.parcel_facts import backfill_listings, forget_passed
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.always_on.topology import Topology
from headrace.runners.core.earlier_runs import EarlierRuns
from headrace.runners.core.lifecycle import RunLifecycle, announce_confinement
from headrace.runners.core.recording import record_flow
from headrace.runners.core.run_log import RollingLog, RunLog
from headrace.sdk.context import Level
from headrace.state.history import History, ParentRun, open_history
from headrace.state.queue_change import apply_saved_change, read_intents
from headrace.state.queues import Queues, queues_folder, try_own
from headrace.state.run_summary import RunSummary, Status
from headrace.storage.temporary import TemporaryFiles

_TICK = 0.25
_RECORD_EVERY, _RECORD_AT_LEAST_EVERY = 1.0, 60.0
_GRACE, _LONGEST_STOP = 5.0, 2.0


@dataclass
class StartOptions:
    """The options of `headrace start`."""

    until_idle: bool = False
    once: Sequence[str] = ()
    stopped: Sequence[str] = ()
    log_level: Level = "info"
    show_log: Callable[[str], object] = lambda text: None
    parent_run: ParentRun | None = None
    """The run record that a server has reserved for this run, if any."""
    is_only_once: bool = False
    """True if no step runs but those in `once`."""
    is_interrupted: bool = False
    """Setting it, even from a signal handler, ends the run once the current micro-batches have ended."""


def start_flow(flow: CalledFlow, options: StartOptions) -> RunSummary:
    """Runs a flow until it stops. Raises HeadraceError if it cannot start; any later failure is in the summary."""
    project, name, plan = flow.project, flow.name, flow.plan()
    _check_names(plan, {"--once": options.once, "--stopped": options.stopped})
    state = options.parent_run.state if options.parent_run else project.state
    with open_history(state) as history, ExitStack() as held:
        # An interrupted rename may still have to move the queues' folder.
        history.recover()
        if not held.enter_context(try_own(folder := queues_folder(project.state, name))):
            runs = (
                f", as run {run.run_id}" for run in history.runs() if (run.flow, run.status) == (name, Status.RUNNING)
            )
            raise HeadraceError(f"{name} is running already{next(runs, '')}, and only one process may have its queues")
        history.journal.recover()
        _recover_earlier_runs(flow, plan, folder, options)
        with closing(Queues(folder)) as queues:
            apply_saved_change(queues)
            queues.recover(name)
            check_waiting_rows(queues, plan, Topology(plan), flow.call.parameter_sets)
            for step in options.once:
                if queues.facts[step].get("status") == "disabled":
                    raise FlowError(Fault(f"step {step} is disabled", Place("--once")))
            for own in (folder / "steps").glob("*"):
                TemporaryFiles(own, 0).clear_temporary_files()
            with history.new_run(name, flow.masked_text, options.parent_run) as started:
                if options.parent_run is None:
                    history.prune(project.file.history.keep_runs)
                plan = flow.plan(identity := RunIdentity(started.run_id, started.start_time))
                record_flow(history.folder(started.run_id), flow, identity, plan)
                return _Run(flow, plan, started, history, queues, options).run()


def _recover_earlier_runs(flow: CalledFlow, plan: Plan, folder: Path, options: StartOptions) -> None:
    """Resolves what `headrace run` has left unfinished, since both commands share a flow's progress and files."""
    log = RunLog(Path(os.devnull), options.log_level, options.show_log, plan.secrets)
    earlier = EarlierRuns(flow, plan, flow.project.state, temporary := TemporaryFiles(folder, 0), log)
    try:
        earlier.recover_all()
    finally:
        temporary.clear_temporary_files()
    earlier.supersede()


def _check_names(plan: Plan, named: Mapping[str, Sequence[str]]) -> None:
    for option, names in named.items():
        for name in (name for name in names if name not in plan.steps):
            if name in plan.left_out:
                raise FlowError(Fault(f"step {name} is disabled, or only disabled steps feed it", Place(option)))
            raise FlowError(Fault(f"there is no step {quoted(name)}", Place(option), suggest(name, plan.steps)))


class _Run:
    def __init__(
        self, flow: CalledFlow, plan: Plan, started: RunSummary, history: History, queues: Queues, options: StartOptions
    ) -> None:
        self._flow, self._plan, self._history, self._queues, self._options = flow, plan, history, queues, options
        self._started = started._replace(parameters=plan.parameters)
        self._folder = folder = history.folder(started.run_id)
        self._log = RollingLog(folder.log, options.log_level, options.show_log, plan.secrets)
        self._metrics = GateMetrics(plan, folder)
        is_debug = options.log_level == "debug"
        self._lifecycle = RunLifecycle(history, started.run_id, flow, self._log, options.show_log, is_debug)
        jobs = self._lifecycle.start_jobs(plan, lambda: QueueJobLedger(queues, flow.name, plan.effects.jobs))
        self._runtime = FlowRuntime(
            plan, flow.name, started.run_id, queues, self._metrics, self._log, history.journal, jobs
        )
        self._recorded = self._tidied = self._ticked = 0.0

    def run(self) -> RunSummary:
        runtime, options = self._runtime, self._options
        self._history.update(self._summary())
        runtime.are_steps_stopped = options.is_only_once
        migrate_queues(runtime, self._log.say)
        backfill_listings(runtime)
        commands.execute(self._queues, commands.ControlCommand("stop", options.stopped))
        intents = read_intents(self._queues)
        by_name = {name: StepRuntime(runtime, planned, intents.get(name)) for name, planned in self._plan.steps.items()}
        for name, each in by_name.items():
            each.fusible = {gate: by_name[other] for gate, other in runtime.topology.fusible_after(name).items()}
        runtimes = list(by_name.values())
        self._announce(runtimes)
        dispatcher = Dispatcher(runtime, runtimes, options.once, options.until_idle)
        try:
            status, message = self._keep_running(dispatcher)
        except KeyboardInterrupt:
            status, message = Status.ABORTED, "it was interrupted"
        finally:
            self._stop(dispatcher)
        return self._end(status, message and self._plan.secrets.mask(message))

    def _announce(self, runtimes: Sequence[StepRuntime]) -> None:
        log, plan = self._log, self._plan
        log.say("info", f"run {self._started.run_id} of {self._started.flow} started")
        announce_confinement(log)
        for name in plan.disabled:
            log.say("info", f"step {name} is disabled, so rows wait before it")
        for warning in plan.warnings:
            if warning.step not in plan.left_out and warning.setting != "max_errors":
                log.say("warning", str(warning))
        for message in orphan_warnings(plan.project):
            log.say("warning", message)
        if self._flow.file.keys.schedule is not None:
            log.say("warning", "the flow's own `schedule` is for `headrace serve`; here, only a step's is followed")
        for each in () if self._options.is_only_once else runtimes:
            step = each.planned.step
            if each.status != "running":
                each.say("info", f"it is {each.status}")
            elif each.is_triggered and not (step.schedule or each.name in self._options.once):
                each.say("info", f"it has no `schedule`, so it fires only by hand, as with --once {each.name}")

    def _keep_running(self, dispatcher: Dispatcher) -> tuple[Status, str | None]:
        changed = self._queues.changed
        while True:
            if time.monotonic() - self._ticked >= _TICK:
                if asked := self._folder.stop_request():
                    return Status(asked[0]), asked[1]
                self._tick(dispatcher)
            if self._options.is_interrupted:
                return Status.ABORTED, "it was interrupted"
            with changed:
                if (failure := dispatcher.failure) is not None:
                    return Status.ERROR, str(failure) if isinstance(failure, HeadraceError) else repr(failure)
                if self._options.until_idle and (stuck := dispatcher.stuck_reason()):
                    return Status.ERROR, stuck
                wait = dispatcher.dispatch()
                if self._options.until_idle and dispatcher.is_idle:
                    stuck = dispatcher.stuck_reason(is_idle=True) or self._failed_rows()
                    return Status.ERROR if stuck else Status.FINISHED_OK, stuck
                changed.wait(min(wait, _TICK))

    def _failed_rows(self) -> str | None:
        """Says which rows wait for a person, if any do."""
        counts = {name: self._queues.queues[name].rows for name in self._runtime.topology.failure_queues()}
        if not (found := [f"{counted(rows, 'row')} at {name}" for name, rows in counts.items() if rows]):
            return None
        return (
            f"rows wait for you: {', '.join(found)}\n"
            "`headrace queues show` prints them. Then use `queues retry` or `queues empty`, or connect the gate."
        )

    def _tick(self, dispatcher: Dispatcher) -> None:
        """Runs pending commands and periodic housekeeping. An error here, as on a full disk, must not end the flow."""
        self._ticked = time.monotonic()
        with suppress(TransientError), self._queues.changed:
            dispatcher.run_commands()
        if self._ticked - self._tidied >= _RECORD_EVERY:
            self._tidied = self._ticked
            with suppress(OSError, sqlite3.Error, TransientError):
                forget_passed(self._runtime)
                self._queues.reclaim_space(unless_draining=not self._runtime.disk.is_low())
                if self._metrics.save() or self._ticked - self._recorded >= _RECORD_AT_LEAST_EVERY:
                    self._recorded = self._ticked
                    self._history.update(self._summary())
                    if self._lifecycle.jobs is not None:
                        keep = self._plan.project.file.history.keep_runs + len(self._queues.facts[QueueJobLedger.OWNER])
                        self._history.prune_jobs(self._started.run_id, keep)

    def _stop(self, dispatcher: Dispatcher) -> None:
        """Stops all steps. A micro-batch that does not end in time is abandoned as in a crash, and its rows stay."""
        slots = dispatcher.slots.values()
        with self._queues.changed:
            dispatcher.stop_intake()
            self._queues.changed.wait_for(lambda: not any(slot.thread for slot in slots), _GRACE)
        for slot in slots:
            slot.supervisor.cancel()
        with self._queues.changed:
            self._queues.changed.wait_for(lambda: not any(slot.thread for slot in slots), _LONGEST_STOP)
        self._lifecycle.stop_jobs()
        for slot in slots:
            if slot.thread is not None:
                slot.runtime.crashes.clear()
            slot.runtime.context.services.close()
        self._runtime.services.close()

    def _end(self, status: Status, message: str | None) -> RunSummary:
        for name, queue in sorted(self._queues.queues.items()):
            if queue.rows:
                self._log.say("info", f"{name} has {counted(queue.rows, 'row')} waiting")
        if message:
            self._log.say("info", message, is_shown=False)
        try:
            self._metrics.save()
            self._queues.reclaim_space()
        except (OSError, sqlite3.Error, TransientError) as error:
            self._options.show_log(f"The last rows of run {self._started.run_id} could not be recorded: {error}\n")
        is_error = status == Status.ERROR
        summary = self._summary().ended(status, message, "RunError" if is_error else None)
        return self._lifecycle.end(
            summary, lambda: Status.ABORTED if self._options.is_interrupted else None, may_handle=is_error
        )

    def _summary(self) -> RunSummary:
        return self._started._replace(gates=self._metrics.counts, outputs=self._metrics.outputs)
