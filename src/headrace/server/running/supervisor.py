"""Supervision of always-on flows."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headrace.data.errors import FlowError
from headrace.server.models import ApiError
from headrace.server.running.children import ChildRuns, arguments_of
from headrace.server.running.flow_states import FlowStates
from headrace.server.work import dependencies
from headrace.server.work.control import queues_at
from headrace.server.work.dependencies import Dependency, Versions
from headrace.server.work.flow_requests import CallArguments, FlowRequest
from headrace.server.work.pool import WorkerPool
from headrace.settings.sandbox import SandboxPolicy, UserLimits
from headrace.state.history import open_history
from headrace.state.process_files import KILLED
from headrace.state.queues import is_owned
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import Status

_MAX_BACKOFF = 60
_ENDED_BY_ITSELF = (0, 1, 2)


@dataclass
class _Attempt:
    run_id: int
    started: float
    backoff: float
    """Seconds from this start until a restart is allowed. It doubles while the process keeps failing early."""
    options: Sequence[str]
    parameter_sets: Sequence[str]
    versions: Versions
    """The versions of what the flow read when it started."""


class FlowSupervisor:
    """Starts and stops always-on flows, and restarts them with backoff after a crash or a restart of the server."""

    def __init__(self, states: FlowStates, children: ChildRuns, policy: SandboxPolicy, workers: WorkerPool) -> None:
        self._states, self._children, self._policy, self._workers = states, children, policy, workers
        self._attempts: dict[str, _Attempt] = {}
        self.locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        """Whoever starts or stops a flow holds its lock."""

    def is_running(self, flow: str) -> bool:
        """True if the flow is running, under this server or in any other process."""
        return self.run_of(flow) is not None or is_owned(queues_at(Path(self._policy.project, flow)))

    def refuse_running(self, flow: str) -> None:
        if self.is_running(flow) or flow in self._states.supervised():
            raise ApiError(409, f"{flow} is running\nStop it first.")

    def accepts_commands(self, flow: str) -> bool:
        """True if the flow is running and can take commands. Waits for a process that is about to end."""
        if (run_id := self.run_of(flow)) is not None:
            with open_history(Path(self._policy.state)) as history:
                if (run := history.run(run_id)) is None or run.status != Status.RUNNING:
                    self._children.wait_for(run_id)
                elif flow not in self._states.supervised():
                    raise ApiError(409, f"{flow} is being run once, as run {run_id}\nWait for that, or stop it.")
        return self.is_running(flow)

    def run_of(self, flow: str) -> int | None:
        attempt = self._attempts.get(flow)
        return None if attempt is None or self._children.has_ended(attempt.run_id) else attempt.run_id

    def runs_single_steps(self, flow: str) -> bool:
        """True if the flow's process is there only to run some steps once."""
        return self.run_of(flow) is not None and "--only" in self._attempts[flow].options

    def changes(self, flow: str) -> list[Dependency]:
        """What has changed since the flow started, which a restart would apply. Empty unless it is kept running."""
        if self.run_of(flow) is None or (attempt := self._attempts[flow]).options:
            return []
        arguments = Path(self._policy.project, flow), attempt.parameter_sets, attempt.versions
        return self._workers.run(self._policy, dependencies.changed_since, *arguments)

    def start(
        self, flow: str, by: str, call: CallArguments, limits: UserLimits, once: Sequence[str] = (), only: bool = False
    ) -> int:
        """Starts the flow and returns the run's id.

        With steps to run `once`, the process ends when no more rows can move, and is not restarted. With `only`, no
        other step runs meanwhile.
        """
        self._states.set_supervised(flow, False)
        self._states.set_last_call(flow, call, limits)
        options = [*(f"--once={name}" for name in once), "--only" if only else "--until-idle"] if once else []
        run_id = self._launch(flow, options, 1, by)
        self._states.set_supervised(flow, not once)
        return run_id

    def stop(self, flow: str, by: str) -> None:
        self._states.set_supervised(flow, False)
        if (run_id := self.run_of(flow)) is not None:
            RunFolder(Path(self._policy.state), run_id).request_stop(Status.ABORTED, f"it was stopped by {by}")
            self._children.wait_for(run_id)

    def tick(self) -> None:
        for flow in self._states.supervised():
            if self.run_of(flow) is None and (lock := self.locks[flow]).acquire(blocking=False):
                try:
                    self._restart_if_due(flow)
                finally:
                    lock.release()

    def _restart_if_due(self, flow: str) -> None:
        attempt, now = self._attempts.get(flow), time.monotonic()
        # The process of a server that was killed takes a moment to end.
        if self.is_running(flow) or flow not in self._states.supervised():
            return
        if attempt is not None and self._was_meant_to_end(attempt.run_id):
            self._states.set_supervised(flow, False)
        elif attempt is None or now > attempt.started + 2 * _MAX_BACKOFF:
            self._launch(flow, (), 1)
        elif now >= attempt.started + attempt.backoff:
            self._launch(flow, (), min(2 * attempt.backoff, _MAX_BACKOFF))

    def _was_meant_to_end(self, run_id: int) -> bool:
        """True if the run was killed or exited by itself. Not after a signal, which a shutdown sends everywhere."""
        folder = RunFolder(Path(self._policy.state), run_id)
        return (
            asked[1].startswith(KILLED) if (asked := folder.stop_request()) else folder.exit_code() in _ENDED_BY_ITSELF
        )

    def _launch(self, flow: str, options: Sequence[str], backoff: float, by: str | None = None) -> int:
        found = self._states.last_call(flow)
        assert found is not None, "it has been started"
        call, limits = found
        policy, request = self._policy.narrowed(limits, "started it"), FlowRequest(flow=flow, **call.model_dump())
        versions: Versions = {}
        # If the flow cannot be read, its run fails and records why.
        with suppress(FlowError):
            versions = {} if options else self._workers.run(policy, dependencies.versions_at_start, request)
        run_id = self._children.start("start", flow, [*arguments_of(call.call()), *options], policy, by or limits.name)
        self._attempts[flow] = _Attempt(run_id, time.monotonic(), backoff, options, call.parameter_sets, versions)
        return run_id
