"""Gathers the project's problems, for every caller from one shared and recent look."""

import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from headrace.server.database import ServerDatabase
from headrace.server.health.outdated_flows import OutdatedFlows
from headrace.server.health.problems import FoundProblem
from headrace.server.health.queue_cache import QueueCache
from headrace.server.health.queue_problems import queue_problems
from headrace.server.health.run_problems import RunProblems
from headrace.server.health.run_queries import open_run_queries
from headrace.server.health.schedule_problems import schedule_problems
from headrace.server.models import ApiError
from headrace.server.project.catalog import FlowCatalog
from headrace.server.running.flow_states import FlowStates
from headrace.server.running.scheduler import Scheduler
from headrace.server.running.supervisor import FlowSupervisor
from headrace.server.work.documents import FlowSummary
from headrace.server.work.queue_states import QueueState
from headrace.settings.project import Project
from headrace.settings.sandbox import FLOW_NAME
from headrace.state.history import open_history
from headrace.storage.file_identity import stamp_of

# However many people and scrapers ask, looking takes a fiftieth of a core, unless it would then be too old.
_IDLE_FACTOR = 50
_MAX_AGE = 10


class Health(NamedTuple):
    """The project's problems, errors first and then the newest, and the state of each flow's queues."""

    problems: Sequence[FoundProblem]
    queues: Mapping[str, QueueState]


class HealthMonitor:
    """Finds what needs attention. It looks only when asked, and reuses a look for longer the more it cost."""

    def __init__(
        self,
        project: Project,
        db: ServerDatabase,
        catalog: FlowCatalog,
        states: FlowStates,
        supervisor: FlowSupervisor,
        scheduler: Scheduler,
        queues: QueueCache,
    ) -> None:
        self._project, self._db, self._catalog, self._states = project, db, catalog, states
        self._supervisor, self._scheduler, self._queues = supervisor, scheduler, queues
        self._outdated = OutdatedFlows(supervisor)
        self._health, self._fresh_until = Health((), {}), 0.0
        self._lock = threading.Lock()

    def health(self) -> Health:
        flows = self._catalog.flows()
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                start = time.thread_time()
                queues, seconds = self._queues.states(flows)
                problems = self._without_dismissed(list(self._find(flows, queues)))
                self._health = Health(sorted(problems, key=_urgency), queues)
                seconds += time.thread_time() - start
                self._fresh_until = time.monotonic() + min(seconds * _IDLE_FACTOR, _MAX_AGE)
            return self._health

    def dismiss(self, run_id: int) -> None:
        """Hides the problem of a failed run or job. A later failure is reported again."""
        if not any(each.can_be_dismissed and each.run_id == run_id for each in self.health().problems):
            raise ApiError(404, f"run {run_id} is not among the failures that need attention")
        with self._lock:
            self._db.change("INSERT OR IGNORE INTO dismissed_runs VALUES (?)", run_id)
            self._fresh_until = 0

    def _find(self, flows: Mapping[str, FlowSummary], queues: Mapping[str, QueueState]) -> Iterator[FoundProblem]:
        disabled, supervised = self._states.disabled(), self._states.supervised()
        always_on = supervised | {
            flow for flow, summary in flows.items() if summary.is_always_on and not summary.schedule
        }

        def is_in_use(flow: str) -> bool:
            is_gone = flow not in flows and FLOW_NAME.fullmatch(flow) and not stamp_of(self._project.folder / flow)
            return flow not in disabled and (flow in supervised or not is_gone)

        with open_history(self._project.state) as history, open_run_queries(self._project.state) as queries:
            active = {run.run_id: run for run in history.active_runs()}
            yield from RunProblems(history, queries, always_on, supervised).find(active, is_in_use)
        yield from (each for each in schedule_problems(self._scheduler, queues, active) if is_in_use(each.flow))
        for flow, state in queues.items():
            yield from queue_problems(flow, state, flow not in supervised and self._supervisor.run_of(flow) is not None)
        yield from self._outdated.problems(supervised)
        yield from self._unreadable_flows(flows, disabled)

    def _unreadable_flows(self, flows: Mapping[str, FlowSummary], disabled: Collection[str]) -> Iterator[FoundProblem]:
        for flow, summary in flows.items():
            if summary.fault and flow not in disabled:
                stamp = stamp_of(self._project.folder / flow)
                yield FoundProblem(
                    kind="unreadable",
                    severity="error",
                    flow=flow,
                    summary="Its file or its schedule cannot be read",
                    reason="It has a fault, which someone with the role dev can see and correct.",
                    fault=summary.fault,
                    since=stamp and datetime.fromtimestamp(stamp[1] / 10**9, UTC),
                )

    def _without_dismissed(self, problems: Sequence[FoundProblem]) -> list[FoundProblem]:
        """Leaves out the dismissed problems, and forgets the dismissals whose problem has gone."""
        dismissed = {run_id for (run_id,) in self._db.select("SELECT run_id FROM dismissed_runs")}
        for run_id in dismissed - {each.run_id for each in problems}:
            self._db.change("DELETE FROM dismissed_runs WHERE run_id = ?", run_id)
        return [each for each in problems if not (each.can_be_dismissed and each.run_id in dismissed)]


def _urgency(problem: FoundProblem) -> tuple[bool, float, str]:
    return problem.severity != "error", -problem.since.timestamp() if problem.since else 0, problem.flow
