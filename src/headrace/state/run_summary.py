"""What the history records of one run: its status, its counts, its outputs and what its steps used."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from headrace.data.causes import cause_of
from headrace.storage.file_identity import Stamp


class Status(StrEnum):
    """Whether a run is still running, or else how it ended."""

    RUNNING = "RUNNING"
    FINISHED_OK = "FINISHED_OK"
    ERROR = "ERROR"
    ABORTED = "ABORTED"
    TIMEOUT = "TIMEOUT"


class StepUsage(NamedTuple):
    """The time and memory that one step used in a run."""

    seconds: float
    """The time spent in the step's own work, summed over all threads and workers, without waiting for other steps."""
    peak_bytes: int
    """The most memory that the step's rows took at once in one process, estimated from their sizes."""


class RunOutput(NamedTuple):
    """A file or a table that a run has written, in a commit that took effect."""

    step: str
    target: str
    """A file's absolute path, or a name such as `SERVICE.TABLE`, with secrets masked."""
    rows: int | None
    """The rows that the step wrote there. None for a file that was copied or moved, and for a report."""
    is_file: bool = False
    stamp: Stamp | None = None
    """The size and time that the run left a file with. None if it appended, so the file may hold other rows too."""


class RunSummary(NamedTuple):
    """One run's record in the history: its status, times, parameters, row counts and what its steps used."""

    run_id: int
    flow: str
    status: Status
    start_time: datetime
    end_time: datetime | None = None
    error_message: str | None = None
    parameters: Mapping[str, str | None] = {}
    gates: Mapping[str, int] = {}
    error_exception: str | None = None
    parent_id: int | None = None
    started_by: str | None = None
    """The user who asked the server for the run."""
    workers: int | None = None
    """How many workers took part, for a run on a cluster."""
    steps: Mapping[str, StepUsage] = {}
    """What each step used. The history leaves this empty in lists of runs, and `History.steps` reads it."""
    outputs: Sequence[RunOutput] | None = None
    """What it has written. The history leaves this None, as there may be many, and `History.outputs` reads it."""

    @property
    def duration_ms(self) -> int | None:
        return None if self.end_time is None else round((self.end_time - self.start_time).total_seconds() * 1000)

    @property
    def error_cause(self) -> str | None:
        """Why the run failed, in words that cannot show data."""
        steps = {gate.partition(".")[0] for gate in self.gates} | self.steps.keys()
        return self.error_message and cause_of(self.error_message, steps)

    def ended(self, status: Status, message: str | None, exception: str | None) -> "RunSummary":
        """The summary of this run if it ends now."""
        return self._replace(status=status, end_time=now(), error_message=message, error_exception=exception)

    def as_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "flow": self.flow,
            "status": self.status,
            "start_time": timestamp(self.start_time),
            "end_time": self.end_time and timestamp(self.end_time),
            "duration_ms": self.duration_ms,
            "error_message": self.error_message,
            "gates": self.gates,
            **({"steps": {name: usage._asdict() for name, usage in self.steps.items()}} if self.steps else {}),
            **({} if self.outputs is None else {"outputs": list(map(_output_as_json, self.outputs))}),
            **({} if self.parent_id is None else {"parent_id": self.parent_id}),
            **({} if self.workers is None else {"workers": self.workers}),
        }


def now() -> datetime:
    """The current time in UTC, cut to the millisecond as the history stores it."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def timestamp(moment: datetime) -> str:
    """A time in UTC as the history stores it, which sorts as text."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _output_as_json(output: RunOutput) -> dict[str, Any]:
    return {"step": output.step, "target": output.target, "rows": output.rows}
