"""Finds the problems that the run history shows: failed runs, failed jobs, and always-on flows that have died."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from typing import Literal

from headrace.data.errors import counted
from headrace.server.health.problems import FoundProblem, Kind
from headrace.server.health.run_queries import FailedJobs, Failures, LastRuns, RunQueries
from headrace.server.models import MAX_ID
from headrace.state.history import History
from headrace.state.run_summary import RunSummary, Status, now

_CRASH_WINDOW_MINUTES = 10
_MOST_CRASHES = 100
_STABLE_AFTER = timedelta(minutes=2)


class RunProblems:
    """One look at the history for problems."""

    def __init__(
        self, history: History, queries: RunQueries, always_on: Collection[str], supervised: Collection[str]
    ) -> None:
        """`supervised` are the flows that the server keeps running, and `always_on` all that are meant to run so."""
        self._history, self._queries, self._always_on, self._supervised = history, queries, always_on, supervised

    def find(self, active: Mapping[int, RunSummary], is_wanted: Callable[[str], bool]) -> Iterator[FoundProblem]:
        """The problems of the wanted flows. `active` has the runs that are in progress."""
        last = {flow: runs for flow, runs in self._queries.last_runs().items() if is_wanted(flow)}
        failed = {flow: found for flow, runs in last.items() if (found := self._failures_of(flow, runs))}
        roots = {run_id: flow for flow, runs in last.items() for run_id in self._current_runs(flow, runs)}
        jobs = self._queries.failed_jobs(roots)
        groups = [*failed.values(), *(each.failures for each in jobs)]
        wanted = {run_id for each in groups for run_id in (each.first, each.last)}
        runs = {run.run_id: run for run in self._history.since(MAX_ID, wanted)}
        # A run may have been pruned meanwhile.
        for flow, failures in failed.items():
            if failures.last in runs:
                yield from self._of_flow(flow, failures, runs, active.get(last[flow].any))
        for each in jobs:
            if each.failures.last in runs:
                yield _of_job(roots[each.root_id], each, runs)

    def _failures_of(self, flow: str, last: LastRuns) -> Failures | None:
        """The failures since the flow last worked. An always-on flow has worked if it ran until it was stopped."""
        if last.ended == last.successful:
            return None
        worked = self._queries.last_without_failure(flow) if flow in self._always_on else last.successful
        return self._queries.failures_after(flow, worked)

    def _current_runs(self, flow: str, last: LastRuns) -> set[int]:
        """The runs whose jobs still matter. The last run of a batch flow does until the next has ended."""
        return {last.any} if flow in self._always_on else {last.any, last.ended} - {0}

    def _of_flow(
        self, flow: str, failures: Failures, runs: Mapping[int, RunSummary], current: RunSummary | None
    ) -> Iterator[FoundProblem]:
        if flow not in self._always_on:
            how = "timed out" if runs[failures.last].status == Status.TIMEOUT else "failed"
            streak = f" ({failures.total:,} failures since it last succeeded)" if failures.total > 1 else ""
            yield _problem("run_failed", "error", flow, f"Run {failures.last} {how}{streak}", failures, runs)
        elif (crashes := self._recent_crashes(flow, failures, current)) > 1:
            summary = f"Keeps restarting: died {crashes} times in the last {_CRASH_WINDOW_MINUTES} minutes"
            yield _problem("flow_restarting", "error", flow, summary, failures, runs)
        elif current is None:
            outlook = "is about to be restarted" if flow in self._supervised else "is not running"
            yield _problem("flow_down", "error", flow, f"Has failed, and {outlook}", failures, runs)

    def _recent_crashes(self, flow: str, failures: Failures, current: RunSummary | None) -> int:
        if flow not in self._supervised or (current and now() - current.start_time > _STABLE_AFTER):
            return 0
        start = now() - timedelta(minutes=_CRASH_WINDOW_MINUTES)
        return self._queries.crashes_since(flow, failures.first - 1, start, _MOST_CRASHES)


def _of_job(flow: str, jobs: FailedJobs, runs: Mapping[int, RunSummary]) -> FoundProblem:
    total = jobs.failures.total
    what = f"Job {jobs.job}" if total == 1 else f"{counted(total, 'job')} of {jobs.job}"
    return _problem("job_failed", "warning", flow, f"{what} failed in run {jobs.root_id}", jobs.failures, runs)


def _problem(
    kind: Kind,
    severity: Literal["error", "warning"],
    flow: str,
    summary: str,
    failures: Failures,
    runs: Mapping[int, RunSummary],
) -> FoundProblem:
    last = runs[failures.last]
    return FoundProblem(
        kind=kind,
        severity=severity,
        flow=flow,
        summary=summary,
        reason=last.error_cause or "",
        full_reason=last.error_message,
        since=runs.get(failures.first, last).end_time,
        run_id=last.run_id,
        can_be_dismissed=kind != "flow_restarting",
    )
