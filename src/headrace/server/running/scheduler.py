"""Scheduled runs of flows."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import HeadraceError
from headrace.plan.call import Call
from headrace.plan.schedule import FlowSchedule
from headrace.server.database import ServerDatabase
from headrace.server.models import ApiError
from headrace.server.project.catalog import FlowCatalog
from headrace.server.running.children import ChildRuns, arguments_of
from headrace.server.running.flow_states import FlowStates
from headrace.server.running.skipped_times import SkipLog
from headrace.server.work.control import queues_at
from headrace.server.work.documents import FlowSummary
from headrace.settings.sandbox import SandboxPolicy
from headrace.state.history import open_history
from headrace.state.queues import is_owned

STARTER = "(schedule)"
MOST_COUNTED = 1000
"""The missed times of a cron line have to be found one by one, so no more than these are counted."""

_SERVER_WAS_DOWN = "The server was not running."
_log = logging.getLogger(__name__)


class Obstacle(NamedTuple):
    """What keeps a scheduled run from starting."""

    reason: str
    """A sentence that stays true once the obstacle has gone, as it is also recorded for the times that are skipped."""
    run_id: int | None = None
    """The run of the same flow that is in the way."""
    will_pass: bool = True
    """False if it lasts until a person acts."""
    is_for_all: bool = False
    """True if no other flow could start either."""


class Scheduler:
    """Runs each flow that has a `schedule` when it is due, and never while another run of it is under way.

    Unless its flow is disabled, each time that falls due becomes a run, is overdue, or is recorded as skipped.
    """

    def __init__(
        self,
        db: ServerDatabase,
        catalog: FlowCatalog,
        states: FlowStates,
        children: ChildRuns,
        policy: SandboxPolicy,
        check: Callable[[str], None],
    ) -> None:
        """`check` raises ApiError with status 409 for a flow that the server must not run as it is."""
        self._db, self._catalog, self._states = db, catalog, states
        self._children, self._policy, self._check = children, policy, check
        self._started = time.time()
        self._last_warning: dict[str, str] = {}
        self.skips = SkipLog(db)
        self.overdue: Mapping[str, tuple[float, Obstacle]] = {}
        """For each flow whose run waits to start, when it was due and what it waits for."""
        self.lock = threading.Lock()
        """Held during a tick, and while a flow is renamed."""

    def due_times(self) -> dict[str, float]:
        return dict(self._db.select("SELECT flow, due FROM schedules"))

    def tick(self) -> None:
        with self.lock:
            if (flows := self._catalog.cached()) is not None:
                self._sync(flows)
                self._start_due_runs()

    def _sync(self, flows: Mapping[str, FlowSummary]) -> None:
        """Syncs the stored schedules with the flows. An unreadable flow keeps its own, so that it fails visibly."""
        known = dict(self._db.select("SELECT flow, schedule FROM schedules"))
        for flow in known:
            if flow not in flows or not (flows[flow].schedule or flows[flow].fault):
                self.skips.forget(flow)
                self._db.change("DELETE FROM schedules WHERE flow = ?", flow)
        for flow, summary in flows.items():
            if summary.schedule and known.get(flow) != (text := json.dumps(summary.schedule)):
                due = FlowSchedule.model_construct(**json.loads(text)).after(time.time())
                self._db.change("INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)", flow, text, due)

    def _start_due_runs(self) -> None:
        overdue: dict[str, tuple[float, Obstacle]] = {}
        found = self._db.select("SELECT * FROM schedules WHERE due <= ? ORDER BY due", time.time())
        disabled, active = (self._states.disabled(), self._active_runs()) if found else (set(), {})
        common: Obstacle | None = None
        for flow, text, due in found:
            schedule = FlowSchedule.model_construct(**json.loads(text))
            if flow in disabled:
                self._warn(flow, "It is disabled.")
            elif due < self._started and not schedule.catch_up:
                self._record_skipped(flow, schedule, due, _SERVER_WAS_DOWN)
            elif obstacle := self._overlap(flow, active) or common or self._try_start(flow, schedule, due):
                common = obstacle if obstacle.is_for_all else common
                if schedule.catch_up or obstacle.run_id is None:
                    overdue[flow] = due, obstacle
                    continue
                self._record_skipped(flow, schedule, due, obstacle.reason)
            regular, now = schedule.after(due), time.time()
            next_due = regular if regular > now else schedule.after(now)
            self._db.change("UPDATE schedules SET due = ? WHERE flow = ?", next_due, flow)
        self.overdue = overdue

    def _active_runs(self) -> dict[str, int]:
        with open_history(Path(self._policy.state)) as history:
            return {run.flow: run.run_id for run in history.active_runs()}

    def _overlap(self, flow: str, active: Mapping[str, int]) -> Obstacle | None:
        if (run_id := active.get(flow)) is None:
            return None
        if is_owned(queues_at(Path(self._policy.project, flow))):
            reason = (
                f"The flow was started as an always-on flow (run {run_id}), which holds up its schedule until it ends."
            )
            return Obstacle(reason, run_id, will_pass=False)
        return Obstacle(f"Run {run_id} had not ended when the next was due.", run_id)

    def _try_start(self, flow: str, schedule: FlowSchedule, due: float) -> Obstacle | None:
        """Starts a run, under the limits of whoever saved the flow, or else returns what is in the way."""
        timeout = ["--timeout", f"{schedule.timeout:f}s"] if schedule.timeout else []
        try:
            arguments = [*arguments_of(Call(parameter_sets=schedule.parameter_sets)), *timeout]
            if refusal := self._refusal(flow):
                arguments.append(f"--refuse={refusal}")
            # Checking and starting flows takes long enough for someone else to have started this one.
            if overlap := self._overlap(flow, self._active_runs()):
                return overlap
            run_id = self._children.start("run", flow, arguments, self._policy, STARTER)
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else None
            why = str(error).partition("\n")[0]
            self._warn(flow, reason := f"The server could not start it: {why}.")
            return None if status == 404 else Obstacle(reason, will_pass=status == 429, is_for_all=status == 429)
        self._last_warning.pop(flow, None)
        if flow in self.overdue or due < self._started:
            reason = self.overdue[flow][1].reason if flow in self.overdue else _SERVER_WAS_DOWN
            self._record_skipped(flow, schedule, schedule.after(due), reason)
        self.skips.note_run(flow, run_id)
        return None

    def _refusal(self, flow: str) -> str | None:
        """Why the run is to fail at once, if it is. The run itself records that or any fault, and runs `on_failure`."""
        try:
            self._check(flow)
        except ApiError as error:
            if error.status in (404, 429):
                raise
            return str(error) if error.status == 409 else None
        except HeadraceError:
            return None
        except RuntimeError:
            return "its queues cannot be read, so it is not known whether a step is disabled"
        return None

    def _record_skipped(self, flow: str, schedule: FlowSchedule, first: float, reason: str) -> None:
        """Records the schedule's times from `first` until now, if there are any."""
        if first > (now := time.time()):
            return
        last, count = first, 1
        if schedule.every:
            count += int((now - first) // schedule.every)
            last += (count - 1) * schedule.every
        while not schedule.every and count < MOST_COUNTED and (following := schedule.after(last)) <= now:
            last, count = following, count + 1
        self.skips.record(flow, first, last, count, reason)

    def _warn(self, flow: str, reason: str) -> None:
        if self._last_warning.get(flow) != reason:
            _log.warning("%s is not run on its schedule. %s", flow, reason)
        self._last_warning[flow] = reason
