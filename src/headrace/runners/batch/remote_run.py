"""A `headrace run` whose process is on a worker's machine, and whose record is kept here.

Two machines cannot have one SQLite database open. So that process gets a history of its own, in the run's folder, and
its runs are moved from there when it has ended.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from headrace.data.errors import CancelledError, HeadraceError, RunError
from headrace.data.secrets import Secrets
from headrace.jobs.environment import child_environment
from headrace.jobs.watched_process import WatchedProcess
from headrace.runners.batch.runner import RunOptions
from headrace.runners.cluster.checks import check_paths
from headrace.runners.cluster.lease import Lease
from headrace.runners.cluster.membership import ClusterConnection
from headrace.runners.core.run_log import RunLog
from headrace.settings.engine import Engine
from headrace.settings.placement import ON_NODE, Placement
from headrace.state.history import ParentRun, open_history
from headrace.state.remote_history import create_remote_history, import_ended_children, merge_remote_history
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunSummary, Status

_LONGEST_POLL = 0.5
_LOG_AT_ONCE = 2**22


class RemoteRun:
    """A `headrace run` process on a worker's machine, which the client polls through a lease."""

    def __init__(
        self, words: list[str], folder: RunFolder, workdir: Path, environment: dict[str, str], secrets: Sequence[str]
    ) -> None:
        command = [sys.executable, *words]
        self._watched = WatchedProcess(command, folder, workdir, os.environ | environment, None, secrets=secrets)
        self._log = folder.log

    def poll(self, offset: int, stop: tuple[str, str] | None) -> tuple[bytes, bool]:
        """Passes on any stop request. Returns the log from `offset` on, and whether that is its end."""
        if stop is not None:
            self._watched.process_files.request_stop(*stop)
        deadline = time.monotonic() + _LONGEST_POLL
        while not (has_ended := self._watched.has_ended()) and time.monotonic() < deadline:
            time.sleep(0.01)
        with self._log.open("a+b") as log:
            log.seek(offset)
            more = log.read(_LOG_AT_ONCE)
        return more, has_ended and len(more) < _LOG_AT_ONCE

    def close(self) -> None:
        self._watched.stop("the run that started it ended")
        self._watched.wait()


def run_on_node(
    name: str, state: Path, workdir: Path, placement: Placement, options: RunOptions, secrets: Secrets
) -> RunSummary:
    """Runs this process's own command on a node. A failure is reported in the summary, not raised."""
    parent = options.parent_run
    with open_history(parent.state if parent else state) as history, history.new_run(name, "", parent) as run:
        folder = history.folder(run.run_id)
        warn = partial(RunLog(folder.log, options.log_level, options.show_log, secrets).say, "warning")
        try:
            with closing(ClusterConnection(placement, folder)) as membership:
                membership.join(Engine().memory, bool(secrets.values), warn, stopped=lambda: options.stop_asked(folder))
                check_paths(membership.dispatch, membership.workers, None, folder)
                _run_remotely(membership, folder, create_remote_history(folder, name), workdir, options, secrets)
        except (HeadraceError, CancelledError) as error:
            status, why = options.stop_asked(folder) or (Status.ERROR, secrets.mask(str(error)))
            if folder.remote_state.exists():
                import_ended_children(history, run.run_id)
            return history.end(run, Status(status), why, RunError.__name__ if status == Status.ERROR else None)
        return merge_remote_history(history, run._replace(workers=1))


def _run_remotely(
    membership: ClusterConnection,
    folder: RunFolder,
    remote: RunFolder,
    workdir: Path,
    options: RunOptions,
    secrets: Secrets,
) -> None:
    flags = sys.orig_argv[1 : sys.orig_argv.index("-m")] if "-m" in sys.orig_argv[: -len(sys.argv)] else ["-P"]
    words, spellings = [*flags, "-m", "headrace", *sys.argv[1:]], secrets.spellings
    own = child_environment(ParentRun(remote.state, remote.run_id), secrets.values) | {ON_NODE: "1"}
    environment = {name: text for name, text in own.items() if name.startswith("HEADRACE_") or text in secrets.values}
    lease = Lease[RemoteRun](membership.dispatch, membership.workers[0])
    lease.acquire(lambda: RemoteRun(words, remote, workdir, environment, spellings))
    offset, is_over = 0, False
    while not is_over:
        more, is_over = lease.call(partial(RemoteRun.poll, offset=offset, stop=options.stop_asked(folder)))
        offset += len(more)
        with folder.log.open("ab") as log:
            log.write(more)
        options.show_log(more.decode(errors="replace"))
