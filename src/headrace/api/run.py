"""Runs as the Python API shows them, whether just ended or loaded from the history."""

import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import polars as pl

from headrace.compute.spill.frames import concatenated
from headrace.data.errors import FlowError, HeadraceError, RunError, quoted
from headrace.plan.graph import Gate, gate_named
from headrace.settings.project import project_folder, state_folder
from headrace.state.history import has_history, open_history
from headrace.state.process_files import KILLED
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunOutput, RunSummary, Status, StepUsage
from headrace.storage.frame_file import count_rows

Folder = str | os.PathLike[str]


class Run:
    """One run of a flow or a script: its status, row counts, captured rows and log."""

    def __init__(self, summary: RunSummary, state: Path) -> None:
        self.summary = summary
        self.id: int = summary.run_id
        self.flow: str = summary.flow
        self.status: Status = summary.status
        self.start_time: datetime = summary.start_time
        self.end_time: datetime | None = summary.end_time
        self.error_message: str | None = summary.error_message
        self.parent_id: int | None = summary.parent_id
        self.workers: int | None = summary.workers
        """How many workers took part, if it ran on a cluster."""
        self.parameters: Mapping[str, str | None] = summary.parameters
        self.counts: Mapping[str, int] = summary.gates
        """The rows that left by each `STEP.GATE`."""
        self._outputs: Mapping[str, pl.DataFrame] | None = None
        self.log_path = RunFolder(state, self.id).log
        self._state = state

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.flow}: {self.status}>"

    @classmethod
    def load(cls, run_id: int | Literal["last"] = "last", project: Folder = ".") -> "Run":
        """Loads a run from the history of the project that contains the folder `project`."""
        state = state_around(project)
        if not has_history(state):
            raise HeadraceError(f"there are no runs in {state}")
        with open_history(state) as history:
            found = history.last() if run_id == "last" else history.run(run_id)
        if found is None:
            raise no_such_run(str(run_id))
        return cls(found, state)

    @cached_property
    def steps(self) -> Mapping[str, StepUsage]:
        """The `seconds` and `peak_bytes` that each step used. It is empty for a script or an always-on run."""
        if self.summary.steps or not has_history(self._state):
            return self.summary.steps
        # A run that comes from a list has not had its steps read.
        with open_history(self._state) as history:
            return history.steps(self.id)

    @cached_property
    def written(self) -> Sequence[RunOutput]:
        """The files and tables that the run wrote, each with its `step`, `target` and `rows`."""
        if self.summary.outputs is not None or not has_history(self._state):
            return self.summary.outputs or ()
        with open_history(self._state) as history:
            return history.outputs(self.id)

    @property
    def outputs(self) -> Mapping[str, pl.DataFrame]:
        """All the rows of each `output` step, and of each gate that was asked for."""
        if self._outputs is None:
            raise HeadraceError(
                "only a run that `Flow.run` has just finished has outputs\n`rows` gives the rows that were kept."
            )
        return self._outputs

    def with_outputs(self, outputs: Mapping[str, pl.DataFrame]) -> Self:
        self._outputs = outputs
        return self

    @property
    def log(self) -> str:
        return self.log_path.read_text(encoding="utf-8", errors="replace") if self.log_path.exists() else ""

    @property
    def children(self) -> list["Run"]:
        """The runs that it started, in order."""
        with open_history(self._state) as history:
            return [Run(summary, self._state) for summary in history.children(self.id)]

    def kill(self, wait: float = 15, by: str | None = None) -> "Run":
        """Asks the run and its children to stop. Returns its state once it has ended, or after `wait` seconds."""
        folder, deadline = RunFolder(self._state, self.id), time.monotonic() + wait
        if folder.is_alive():
            folder.request_stop(Status.ABORTED, f"{KILLED} by {by}" if by else KILLED)
        while folder.is_alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        with open_history(self._state) as history:
            return Run(history.run(self.id) or self.summary, self._state)

    def rows(self, gate: str, *, allow_partial: bool = False) -> pl.DataFrame:
        """The rows captured at `STEP[.GATE]`, with secrets masked: the first 1,000 unless `capture` was set.

        If more rows left by that gate, it warns, unless `allow_partial`.
        """
        return concatenated(list(self._kept_frames(self.gate_named(gate), allow_partial)))

    def frames(self, gate: str, *, allow_partial: bool = False) -> Iterator[pl.DataFrame]:
        """The same as `rows`, one frame at a time."""
        return self._kept_frames(self.gate_named(gate), allow_partial)

    def _kept_frames(self, gate: str, allow_partial: bool) -> Iterator[pl.DataFrame]:
        path = RunFolder(self._state, self.id).rows(list(self.counts).index(gate))
        if not allow_partial and (kept := count_rows(path)) < self.counts[gate]:
            warnings.warn(
                f"run {self.id} kept only {kept:,} of the {self.counts[gate]:,} rows at {gate}. To get all, run the "
                "flow with that gate in `outputs`, or with `capture=None`. To accept some, pass `allow_partial=True`.",
                stacklevel=3,
            )
        with open_history(self._state) as history:
            return history.rows(self.summary, gate)

    def gate_named(self, text: str) -> str:
        try:
            return str(gate_named(text, [Gate(*name.split(".")) for name in self.counts]))
        except FlowError as error:
            raise HeadraceError(f"run {self.id}: {error}") from None


class RunFailedError(RunError):
    """Raised by `Flow.run` when a run does not finish. `run` is that run."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return self.run.error_message or str(self.run.status)


def runs(project: Folder = ".", limit: int | None = None) -> list[Run]:
    """The runs of the project that contains the folder `project`, newest first."""
    if not has_history(state := state_around(project)):
        return []
    with open_history(state) as history:
        return [Run(summary, state) for summary in history.runs(limit)]


def state_around(folder: Folder) -> Path:
    return state_folder(project_folder(Path(folder).resolve()))


def no_such_run(text: str) -> HeadraceError:
    return HeadraceError(f"there is no run {quoted(text)}\n`headrace runs list` shows the ones that are kept.")
