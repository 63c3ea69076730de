"""Finds the running flows that a restart would change, such as those that still use a replaced secret."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from headrace.data.errors import HeadraceError
from headrace.server.health.problems import FoundProblem, listed
from headrace.server.running.supervisor import FlowSupervisor
from headrace.server.work.dependencies import Dependency

# Each look is a task for a worker.
_REUSE_SECONDS = 10


class OutdatedFlows:
    """Asks now and then what has changed since each running flow started."""

    def __init__(self, supervisor: FlowSupervisor) -> None:
        self._supervisor = supervisor
        self._known: dict[int, tuple[float, FoundProblem | None]] = {}
        """For each run, when to ask again and what the answer was."""

    def problems(self, supervised: Collection[str]) -> Iterator[FoundProblem]:
        runs = {run_id: flow for flow in supervised if (run_id := self._supervisor.run_of(flow)) is not None}
        self._known = {run_id: self._current(run_id, flow) for run_id, flow in runs.items()}
        return (problem for _, problem in self._known.values() if problem)

    def _current(self, run_id: int, flow: str) -> tuple[float, FoundProblem | None]:
        fresh_until, problem = self._known.get(run_id, (0, None))
        if time.monotonic() < fresh_until:
            return fresh_until, problem
        with suppress(HeadraceError, OSError, RuntimeError):
            changes = self._supervisor.changes(flow)
            problem = _problem(flow, changes, problem.since if problem else datetime.now(UTC)) if changes else None
        return time.monotonic() + _REUSE_SECONDS, problem


def _problem(flow: str, changes: Sequence[Dependency], since: datetime | None) -> FoundProblem:
    """`since` is when the changes were first noticed, as their own times are not recorded."""
    names = [f"{each.kind} {each.name}" for each in changes]
    return FoundProblem(
        kind="flow_outdated",
        severity="warning",
        flow=flow,
        summary="Needs a restart",
        reason=f"It is running as it was before a change to {listed(names)}.",
        since=since,
    )
