"""What a runner offers the steps that start and watch other processes."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from headrace.data.errors import FlowError, RunError
from headrace.data.types import DATETIME, LONG, STRING, Schema
from headrace.document.nodes import Node

BAD_SETTING = 33
NO_ENGINE = 46
FAILED = 50

CLASS_NAME = re.compile(r"\w+(?:\.\w+)*:\w+")
RUN_FIELDS: Schema = {
    "run_id": LONG,
    "job": STRING,
    "start_time": DATETIME,
    "end_time": DATETIME,
    "duration_ms": LONG,
    "status": STRING,
    "error_code": LONG,
    "error_exception": STRING,
    "error_message": STRING,
}


class JobError(RunError):
    """A job cannot be started."""

    code = FAILED

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class SettingError(JobError):
    """A job cannot be started because a setting of its step has a bad value."""

    code = BAD_SETTING


class InstallError(JobError):
    """A job cannot be started because the environment in `install` has no usable Headrace."""

    code = NO_ENGINE


def exception_name(error: BaseException) -> str:
    """The name to record for an error. A bad command-line option counts as a bad setting of the step that gave it."""
    places = [fault.place for fault in error.faults] if isinstance(error, FlowError) else []
    return (SettingError if any(place and place.source.startswith("-") for place in places) else type(error)).__name__


class JobRequest(NamedTuple):
    """A request to start a job, which becomes one call of `headrace run`."""

    paths: Sequence[Path]
    words: Sequence[str] = ()
    """Options that can hold no secret."""
    values: Mapping[str, Mapping[str, Node]] = {}
    """The names and values for each option of the form NAME=VALUE, such as `-p`."""
    class_name: str | None = None
    is_code: bool = False
    """True if its step is known to run code. Otherwise a script among the paths is refused."""
    has_untrusted_caller: bool = False
    """True if someone who may not run code has changed its settings or its working directory."""
    parameter_sets: Sequence[str] | None = None
    """None means the parent's sets, for a job of the same project."""
    workdir: Path | None = None
    install: Path | None = None
    python_args: Sequence[str] = ()
    cluster: str | None = None
    node: str | None = None
    timeout: float | None = None
    is_daemon: bool = False
    group: str | None = None
    step: str = ""
    """The step that starts the job."""
    key: str | None = None
    """The job's name in a `JobLedger`. A job that was started under it before a failure is not started again."""
    row_place: str | None = None
    """Where the row that the job is for came from, such as `in.csv:12`."""
    row_fields: Mapping[str, pl.Series] = {}
    """The fields of that row which the step's settings use."""


class JobOutcome(NamedTuple):
    """The status and results of a job, finished or not. Its first fields are the `RUN_FIELDS`."""

    run_id: int | None = None
    job: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    duration_ms: int | None = None
    status: str | None = None
    error_code: int | None = None
    error_exception: str | None = None
    error_message: str | None = None
    gates: Mapping[str, int] | None = None
    result: Any = None
    """What a step of the job left for whoever started it."""
    has_delivered: bool = True
    """False if all the steps by which it would have changed anything are disabled."""
    files: Mapping[str, Sequence[int]] = {}
    """The files that the job has consumed, as `FileReadLog.consumed` gives them."""
    has_taken_input: bool = False
    """True once it has begun to commit rows that its source will not give again."""

    @classmethod
    def unstarted(cls, error: JobError) -> "JobOutcome":
        return cls(
            status="ERROR", error_code=error.code, error_exception=type(error).__name__, error_message=str(error)
        )


class StagedRowsError(RunError):
    """A job that loads a staging table or file has failed in or after its commit, so a rerun could lose those rows."""

    def __init__(self, failed: JobOutcome, way_out: str) -> None:
        super().__init__(
            f"run {failed.run_id} of {failed.job} may have staged new rows before it failed, and another run of it "
            f"would replace them: {failed.error_message}\nMerge any rows that it has staged, and then: {way_out}"
        )


class Command(NamedTuple):
    """A request to run an external program, which is no job and has no record in the history."""

    words: Sequence[str]
    workdir: Path | None
    environment: Mapping[str, str]
    """Variables to add to this process's own."""
    given: bytes
    timeout: float | None


class Process(Protocol):
    """A running external program, whose output goes to two files."""

    stdout: Path
    stderr: Path

    def has_ended(self) -> bool: ...

    def exit_code(self) -> int | None:
        """The exit code, which is negative for a signal. None if Headrace stopped the program."""

    def why_stopped(self) -> str | None: ...

    def close(self) -> None:
        """Ends it and all that it started, and deletes what it wrote."""


class JobLedger(Protocol):
    """A durable record of the jobs started for rows that have not left their step yet, so that a retry reuses them."""

    def job_of(self, step: str, key: str) -> int | None: ...

    def note_job(self, step: str, key: str, run_id: int) -> None: ...

    def outcome(self, run_id: int, found: JobOutcome | None) -> JobOutcome | None:
        """What has become of a job, given what the history says. Raises StagedRowsError."""


class Jobs(Protocol):
    """The runner's interface for starting and watching processes. All but daemons end with the run."""

    def start(self, order: JobRequest) -> tuple[int, str]:
        """Starts a job. Returns its run id and an equivalent shell command. Raises JobError."""

    def execute(self, command: Command) -> Process:
        """Starts an external program. Raises JobError."""

    def has_ended(self, run_id: int) -> bool: ...

    def outcome(self, run_id: int) -> JobOutcome | None: ...

    def stop(self, run_id: int, why: str) -> None:
        """Asks a run to stop, without waiting for it."""

    def running(self, group: str) -> list[int]: ...

    def is_ancestor(self, run_id: int) -> bool:
        """True for this very run, or a run that waits for it."""
