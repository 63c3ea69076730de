"""The small files in a run's folder that say what was run: its call, its subflows, and for a job its row."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from headrace.data.errors import FlowError
from headrace.settings.placement import Placement
from headrace.state.run_folder import RunFolder
from headrace.state.saved_run import SavedRun
from headrace.storage.versioned import entries_bytes, read_entries


class RecordedCall(NamedTuple):
    """How `headrace run` called a flow, so that the run can be repeated."""

    saved: SavedRun
    """The arguments. Its `workdir` is relative to the project if it is inside, so that a copy never uses the original.
    For a run that resumed another, the identity is that of the other.
    """
    project: str
    """The folder of the flow's project, relative to the history's."""
    capture: int | None
    timeout: float | None
    placement: Placement | None
    is_confined: bool = False
    """True if whoever chose the arguments was confined. This and the next two are as in `SandboxPolicy`."""
    withheld: Mapping[str, str] = {}
    has_untrusted_caller: bool = False

    def project_folder(self, state: Path) -> Path:
        return Path(os.path.normpath(state.resolve() / self.project))

    def workdir(self, state: Path) -> Path:
        return self.project_folder(state) / self.saved.workdir


class SubflowText(NamedTuple):
    """A subflow's file as a run read it, with its credentials masked."""

    file: str
    text: str
    steps: Sequence[str]
    """The `subflow` steps that use it, such as `outer/inner`."""


class JobRow(NamedTuple):
    """The step that started a job, and the row for which it did."""

    step: str
    where: str | None = None
    """The row's place, such as `in.csv:12` or `row 3 of files`. None if the step has no input."""
    values: Mapping[str, str | None] = {}
    """The first few fields that the step's settings use, shortened and with secrets masked."""


class RunRecords:
    """Reads and writes the records of one run. A run does not fail for want of them, and older runs have none."""

    def __init__(self, folder: RunFolder) -> None:
        self._call, self._subflows, self._row = self.paths = [
            folder.path / f"{name}.json" for name in ("call", "subflows", "row")
        ]

    def write_call(self, call: RecordedCall) -> None:
        _write(self._call, call._asdict())

    def call(self) -> RecordedCall | None:
        if not (stored := _read(self._call)):
            return None
        placement = stored["placement"] and Placement(*stored["placement"])
        return RecordedCall(**stored)._replace(saved=SavedRun(*stored["saved"]), placement=placement)

    def write_subflows(self, subflows: Sequence[SubflowText]) -> None:
        if subflows:
            _write(self._subflows, {"subflows": subflows})

    def subflow(self, step: str) -> SubflowText | None:
        found = (SubflowText(*each) for each in _read(self._subflows).get("subflows", ()))
        return next((each for each in found if step in each.steps), None)

    def write_job_row(self, row: JobRow) -> None:
        _write(self._row, row._asdict())

    def job_row(self) -> JobRow | None:
        return JobRow(**stored) if (stored := _read(self._row)) else None


def _write(path: Path, entries: dict[str, Any]) -> None:
    # It is not synced, as that would slow every run. A file that a power failure has damaged counts as missing.
    with suppress(OSError):
        (draft := path.with_suffix(".draft")).write_bytes(entries_bytes(entries))
        draft.replace(path)


def _read(path: Path) -> dict[str, Any]:
    try:
        return read_entries(path)
    except FlowError:
        return {}
