"""The lifecycle that all kinds of run share: the record in the history, child jobs, the end, and `on_failure`."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from headrace.data.errors import HeadraceError
from headrace.data.secrets import Secrets
from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.plan.plan import OnFailure, Plan, RunIdentity
from headrace.runners.core.recording import record_flow
from headrace.runners.core.run_log import RunLog
from headrace.sdk.jobs import JobLedger, Jobs, exception_name
from headrace.sdk.step import RunsJobs
from headrace.settings import sandbox
from headrace.settings.loading import FORMAT_VERSION
from headrace.settings.placement import ClusterAccess
from headrace.settings.project import Project
from headrace.state.history import History, ParentRun, open_history
from headrace.state.run_summary import RunSummary, Status
from headrace.storage import landlock

if TYPE_CHECKING:
    from headrace.jobs.launcher import JobLauncher


@contextmanager
def recorded_run(
    state: Path, project: Project, name: str, text: str, parent: ParentRun | None
) -> Iterator[tuple[History, RunSummary, int | None]]:
    """Opens the history and adds a run. Also yields the id of any earlier run whose publishing was completed."""
    with open_history(parent.state if parent else state) as history:
        completed = history.recover()
        with history.new_run(name, text, parent) as started:
            yield history, started, completed
        if parent is None:
            with suppress(sqlite3.Error):
                history.prune(project.file.history.keep_runs)


@dataclass
class RunLifecycle:
    """The part of a run that starts and stops its jobs, records its end, and runs its `on_failure` flow."""

    history: History
    run_id: int
    flow: CalledFlow
    log: RunLog
    show_log: Callable[[str], object]
    is_debug: bool = False
    access: Callable[[], ClusterAccess] | None = None
    """Tells a job how to join this run's cluster."""
    jobs: "JobLauncher | None" = None

    def __post_init__(self) -> None:
        # The flow may be planned again meanwhile, for another run.
        self._secrets = self.flow.secrets

    def start_jobs(self, plan: Plan, new_ledger: Callable[[], JobLedger]) -> Jobs:
        """Returns what the plan's steps get as `context.jobs`, which is None if no step needs it."""
        if any(isinstance(each.step, RunsJobs) for each in plan.steps.values()):
            self.jobs = self._launcher(new_ledger())
        return cast("Jobs", self.jobs)

    def stop_jobs(self) -> None:
        for run_id in self.jobs.close() if self.jobs else ():
            with suppress(OSError):
                self.log.say("warning", f"run {run_id} was still going and is no daemon, so it was stopped")

    def end(
        self,
        summary: RunSummary,
        stop_status: Callable[[], str | None] = lambda: None,
        is_cleared: bool = True,
        may_handle: bool = True,
    ) -> RunSummary:
        """Records the run's end, and runs its `on_failure` flow if it has failed and `may_handle`.

        `stop_status` says whether that flow is to be stopped. A run that is not cleared keeps its temporary files.
        """
        handler = self._handler_for(summary) if may_handle else None
        if is_cleared:
            self.history.folder(self.run_id).clear_temporary_files()
        try:
            # A run that is not recorded as cleared is not pruned either.
            self.history.update(summary, is_cleared and handler is None)
            self.log.say("info", f"run {self.run_id} ended: {summary.status}", is_shown=False)
        except (OSError, sqlite3.Error) as error:
            # What became of the outputs stands, whether or not it can be recorded.
            self.show_log(f"The end of run {self.run_id} could not be recorded: {error}\n")
        if handler is not None:
            from headrace.jobs.on_failure import run_on_failure

            run_on_failure(handler, summary, self._launcher(), self.log.say, stop_status)
        return summary

    def _handler_for(self, run: RunSummary) -> OnFailure | None:
        """The `on_failure` flow to run, if any. A job's failure is left to its parent, unless its flow has its own."""
        if run.status not in (Status.ERROR, Status.TIMEOUT) or self.flow.call.skips_actions:
            return None
        return self.flow.on_failure if run.parent_id is None or self.flow.file.keys.on_failure is not None else None

    def _launcher(self, ledger: JobLedger | None = None) -> "JobLauncher":
        from headrace.jobs.launcher import JobLauncher

        project, call, state = self.flow.project, self.flow.call, self.history.state
        return JobLauncher(state, self.run_id, project, call, self._secrets, self.is_debug, ledger, self.access)


def announce_confinement(log: RunLog) -> None:
    """Logs whether the operating system confines a confined run too."""
    if sandbox.is_confined():
        log.say(
            "info", f"it is confined by Headrace's checks{' and by Landlock' if landlock.is_enabled() else ' only'}"
        )


def stub_flow(path: Path, call: Call) -> CalledFlow:
    """A flow with no steps and the project's `on_failure`, which represents a script or an unreadable flow file."""
    # Which of the call's values are passwords is not known, so only a call that has none is recorded.
    command = None if call.parameters or call.overrides else call.command
    file = FlowFile(path.with_name(f"{path.name}.json"), f'{{"headrace": {FORMAT_VERSION}, "steps": {{}}}}', False)
    flow = CalledFlow(file, call._replace(overrides=(), given=(), command=command))
    flow.plan_or_faults()
    return flow


def end_refused(
    history: History, started: RunSummary, flow: CalledFlow, error: HeadraceError, show_log: Callable[[str], object]
) -> RunSummary:
    """Ends a run that could not begin."""
    secrets = Secrets([*flow.call.secrets, *flow.secrets.values])
    log, message = RunLog(history.folder(started.run_id).log, "info", show_log, secrets), secrets.mask(str(error))
    with suppress(OSError):
        log.say("error", message, is_shown=False)
    record_flow(history.folder(started.run_id), flow, RunIdentity(started.run_id, started.start_time), None)
    lifecycle = RunLifecycle(history, started.run_id, flow, log, show_log)
    return lifecycle.end(started.ended(Status.ERROR, message, exception_name(error)))
