"""Runs as child processes of the server. Each is an ordinary `headrace` command under a watchdog."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from headrace.data.errors import reason
from headrace.data.secrets import Secrets
from headrace.jobs.arguments import ArgumentEncoder
from headrace.jobs.environment import child_environment
from headrace.jobs.watched_process import WatchedProcess
from headrace.plan.call import Call
from headrace.server.models import ApiError
from headrace.server.processes import lower_priority
from headrace.settings import sandbox
from headrace.settings.placement import Placement
from headrace.settings.sandbox import SandboxPolicy
from headrace.state.history import ParentRun, open_history
from headrace.state.run_summary import Status

Command = Literal["run", "start"]


def arguments_of(call: Call) -> Iterator[str]:
    for name in call.parameter_sets:
        yield from ("--param-set", name)
    for name, value in call.parameters:
        yield from ArgumentEncoder(Secrets()).assignment("-p", name, value)


def options_of(capture: int | str, timeout: float | None, placement: Placement | None) -> Iterator[str]:
    yield f"--capture={capture}"
    if timeout:
        yield f"--timeout={timeout:f}s"
    if placement:
        yield f"--cluster={placement.address}"
    if placement and placement.node:
        yield f"--node={placement.node}"


class ChildRuns:
    """Starts, tracks and stops the processes of the server's runs, and enforces `max_runs`."""

    def __init__(self, state: Path, withheld: Sequence[str], max_runs: int) -> None:
        """`withheld` names the environment variables that hold the server's own secrets, which no child gets."""
        self._state, self._withheld, self._max_runs = state, withheld, max_runs
        self._watched: dict[int, tuple[WatchedProcess, Command]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def environment(self, record: ParentRun | None = None) -> Mapping[str, str]:
        return {name: value for name, value in child_environment(record).items() if name not in self._withheld}

    def start(self, command: Command, flow: str, arguments: Sequence[str], policy: SandboxPolicy, by: str) -> int:
        argv = [sys.executable, "-P", "-m", "headrace", command, str(Path(policy.project, flow)), *arguments]
        with self._lock:
            if self._is_closed:
                raise ApiError(503, "the server is stopping")
            running = sum(kind == "run" and not each.has_ended() for each, kind in self._watched.values())
            if command == "run" and running >= self._max_runs:
                raise ApiError(429, f"{running} runs are under way, which is `max_runs`", {"Retry-After": "5"})
            with open_history(self._state) as history, history.reserve_server_run(flow, by) as run:
                environment = {
                    **self.environment(ParentRun(self._state, run.run_id)),
                    sandbox.VARIABLE: policy.as_text(),
                }
                try:
                    watched = WatchedProcess(argv, history.folder(run.run_id), Path(policy.project), environment, None)
                except (OSError, ValueError) as error:
                    why = reason(error) if isinstance(error, OSError) else str(error)
                    history.end(run, Status.ERROR, f"it could not be started: {why}", type(error).__name__)
                else:
                    lower_priority(watched.child)
                    self._watched[run.run_id] = watched, command
        return run.run_id

    def has_ended(self, run_id: int) -> bool:
        return (found := self._watched.get(run_id)) is None or found[0].has_ended()

    def wait_for(self, run_id: int) -> None:
        while not self.has_ended(run_id):
            time.sleep(0.02)

    def forget_ended(self) -> bool:
        """Stops tracking the runs that have ended. Returns whether there were any."""
        with self._lock:
            before = len(self._watched)
            self._watched = {run_id: each for run_id, each in self._watched.items() if not each[0].has_ended()}
            return len(self._watched) < before

    def close(self) -> None:
        with self._lock:
            self._is_closed, left = True, [each for each, _ in self._watched.values()]
        for each in left:
            each.stop("the server was stopped")
        for each in left:
            each.wait()
