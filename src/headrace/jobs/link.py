"""What a job is told in its environment, so that its command is the same as one that is typed."""

import json
import os
from pathlib import Path

from headrace.store.history import Lineage

MOST_DEPTH = 16

_RECORD = "HEADRACE_JOB"
_DEPTH = "HEADRACE_JOB_DEPTH"


def depth() -> int:
    """How many jobs and commands this process is inside of."""
    text = os.environ.get(_DEPTH, "")
    return int(text) if text.isdecimal() else 0


def child_environment(record: Lineage | None = None) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != _RECORD} | {_DEPTH: str(depth() + 1)}
    if home := environment.get("HEADRACE_HOME"):
        environment["HEADRACE_HOME"] = str(Path(home).absolute())
    if record is not None:
        environment[_RECORD] = json.dumps([str(record.state), record.run_id])
    return environment


def take_record() -> Lineage | None:
    """The record that was made for this process, if it is a job. No process that it starts will see it."""
    if not (text := os.environ.pop(_RECORD, "")):
        return None
    state, run_id = json.loads(text)
    return Lineage(Path(state), run_id, is_own=True)
