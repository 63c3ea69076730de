"""The environment variables that link a job to its parent run, so that its command line is one a user could type."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from headrace.data.errors import HeadraceError
from headrace.data.secrets import Secrets
from headrace.sdk.jobs import exception_name
from headrace.state.history import ParentRun, open_history
from headrace.state.run_summary import Status

MAX_JOB_DEPTH = 16

_RECORD = "HEADRACE_JOB"
_DEPTH = "HEADRACE_JOB_DEPTH"
_PR_SET_PDEATHSIG = 1


def job_depth() -> int:
    """How many jobs and commands this process is inside of."""
    text = os.environ.get(_DEPTH, "")
    return int(text) if text.isdecimal() else 0


def child_environment(record: ParentRun | None = None, secrets: Sequence[str] = ()) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != _RECORD} | {
        _DEPTH: str(job_depth() + 1)
    }
    if home := environment.get("HEADRACE_HOME"):
        environment["HEADRACE_HOME"] = str(Path(home).absolute())
    if record is not None:
        environment[_RECORD] = json.dumps([str(record.state), record.run_id, secrets])
    return environment


def take_job_record() -> tuple[ParentRun | None, list[str]]:
    """Returns this job's reserved history record and its parent's secrets, if this process is a job. Both are removed
    from the environment, so no child process sees them. From here on, the job dies with its watchdog.
    """
    if not (text := os.environ.pop(_RECORD, "")):
        return None, []
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    state, run_id, secrets = json.loads(text)
    return ParentRun(Path(state), run_id, is_reserved=True), secrets


@contextmanager
def recording_start_errors(record: ParentRun | None, secrets: Sequence[str]) -> Iterator[None]:
    """Records an error as the job's outcome, so that a job refused before it runs still has a complete record."""
    try:
        yield
    except HeadraceError as error:
        if record is not None:
            with (
                open_history(record.state) as history,
                history.new_run("", history.flow_text(record.run_id), record) as started,
            ):
                if started.status == Status.RUNNING:
                    history.end(started, Status.ERROR, Secrets(secrets).mask(str(error)), exception_name(error))
        raise
