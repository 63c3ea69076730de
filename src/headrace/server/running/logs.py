"""Reads a run's log and error message, hiding text that may show data from callers who lack `read_data`."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field

from headrace.data.causes import cause_of
from headrace.data.errors import FlowError, HeadraceError
from headrace.state.run_summary import RunSummary, Status

WITHHELD = "(this may show data, so it needs the grant `read_data`)"
DETAILS_WITHHELD = "(the details may show data, so they need the grant `read_data`)"

_MAX_READ, _MAX_SEARCHED, _MAX_WARNINGS = 2**18, 2**21, 10
_LINE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ) (DEBUG|INFO|WARNING|ERROR) +(.*)", re.DOTALL)
_WARNING = re.compile(rb"^[-0-9:TZ]{20} (?:WARNING|ERROR) .*", re.MULTILINE)
_HAS_NO_DATA = re.compile(
    r"run \d+ ended: (?:" + "|".join(Status) + ")|it is confined by Headrace's checks (?:only|and by Landlock)"
)


class LogLine(BaseModel):
    """One line of a run's log."""

    time: str | None = Field(default=None, description="None for a message's later lines, and for what code prints.")
    level: str | None = None
    step: str | None = None
    message: str


class Log(BaseModel):
    """Consecutive lines of a run's log."""

    lines: list[LogLine]
    next: int = Field(description="The `offset` to go on from.")


def read_log(path: Path, run: RunSummary, offset: int, may_read_data: bool) -> Log:
    """Reads the log from `offset`, in whole lines unless one line is longer than a whole read."""
    data = b""
    with suppress(FileNotFoundError), path.open("rb") as file:
        # An always-on flow's log is rotated now and then.
        offset = file.seek(offset if offset <= os.fstat(file.fileno()).st_size else 0)
        data = file.read(_MAX_READ)
    if b"\n" in data or (len(data) < _MAX_READ and run.status == Status.RUNNING):
        data = data[: data.rfind(b"\n") + 1]
    texts = data.decode(errors="replace").removesuffix("\n").split("\n") if data else ()
    return Log(lines=list(_lines(texts, run, may_read_data)), next=offset + len(data))


def recent_warnings(path: Path, run: RunSummary, may_read_data: bool) -> dict[str, list[LogLine]]:
    """The last few warnings and errors of each step, from the end of the log."""
    found = defaultdict[str, deque[bytes]](lambda: deque(maxlen=_MAX_WARNINGS))
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _MAX_SEARCHED))
        for line in _WARNING.findall(file.read(_MAX_SEARCHED)):
            found[line[29:].partition(b": ")[0].decode(errors="replace")].append(line)
    return {
        step: list(_lines([line.decode(errors="replace") for line in found[step]], run, may_read_data))
        for step in _steps_of(run)
        if step in found
    }


@contextmanager
def hiding_values(may_see_them: bool, faults_without_them: Callable[[], Collection[str]] = list) -> Iterator[None]:
    """Wraps the check of a flow with parameters that someone else has chosen, since a fault may quote one.

    A fault is still shown if the flow has it without those parameters too.
    """
    try:
        yield
    except FlowError as error:
        if may_see_them:
            raise
        harmless = faults_without_them()
        if shown := [fault for fault in error.faults if str(fault) in harmless]:
            raise FlowError(*shown) from None
        raise HeadraceError(f"it cannot start: {cause_of(str(error))} {DETAILS_WITHHELD}") from None


def error_of(run: RunSummary, may_read_data: bool) -> str | None:
    """The run's error message, or without `read_data` only its step and its cause."""
    if may_read_data or run.error_message is None:
        return run.error_message
    return f"{run.error_cause} {DETAILS_WITHHELD}"


def _lines(texts: Collection[str], run: RunSummary, may_read_data: bool) -> Iterator[LogLine]:
    steps = _steps_of(run)
    for text in texts:
        if found := _LINE.fullmatch(text):
            first, _, rest = found[3].partition(": ")
            step, message = (first, rest) if first in steps else (None, found[3])
            is_start = message == f"run {run.run_id} of {run.flow} started"
            is_shown = may_read_data or is_start or _HAS_NO_DATA.fullmatch(message)
            if not is_shown:
                message = f"{cause_of(message, steps)} {DETAILS_WITHHELD}" if found[2] == "ERROR" else WITHHELD
            yield LogLine(time=found[1], level=found[2].lower(), step=step, message=message)
        elif may_read_data:
            yield LogLine(message=text)


def _steps_of(run: RunSummary) -> Collection[str]:
    return dict.fromkeys(gate.partition(".")[0] for gate in run.gates)
