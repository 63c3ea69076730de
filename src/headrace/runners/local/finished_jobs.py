"""Keeps a run that is tried again from starting the jobs that have already succeeded.

A job commits by itself, before its parent has acknowledged the row that it was started for. So from its start until
that phase commits, it has a record beside the parent's checkpoint, and the parent is a run that must be finished.
"""

from datetime import datetime
from pathlib import Path
from typing import Any

from headrace.data.versioned import read_entries, write_entries
from headrace.flow.jobs import Outcome
from headrace.flow.plan import Plan
from headrace.runners.local.resuming import owed_files
from headrace.store.checkpoints import Checkpoints
from headrace.store.history import Status
from headrace.store.run_folder import RunFolder
from headrace.store.saved_run import SavedRun


class FinishedJobs:
    """The `Ledger` of a run that ends. A key is the name of a step and two more words."""

    def __init__(self, plan: Plan, checkpoints: Checkpoints, origin: SavedRun, folder: RunFolder) -> None:
        self._plan, self._checkpoints, self._origin = plan, checkpoints, origin
        self._folder, self._history = folder, str(folder.state)
        self._unsettled: dict[int, Path] = {}
        self._succeeded: dict[int, Outcome] = {}

    def job_of(self, key: str) -> int | None:
        record = read_entries(path := self._checkpoints.job_path(self._origin, key))
        if record.get("history") != self._history:
            return None
        if "outcome" in record:
            self._succeeded[record["run"]] = _outcome_of(record["outcome"])
        else:
            self._unsettled[record["run"]] = path
        return int(record["run"])

    def note_job(self, key: str, run_id: int) -> None:
        step, effects = key.rsplit(" ", 2)[0], self._plan.effects
        owed = [each for each in effects.acknowledgements.values() if step in each.consumers and not each.blocked_by]
        if owed and effects.graph.effects[step].has_job_per_row:
            self._checkpoints.begin(self._origin, self._folder)
            self._unsettled[run_id] = path = self._checkpoints.job_path(self._origin, key)
            about = {"owed": [each.source for each in owed], "owed_files": owed_files(owed, self._plan)}
            write_entries(path, {"history": self._history, "run": run_id, **about})

    def outcome(self, run_id: int, found: Outcome | None) -> Outcome | None:
        """A success is stored, since the history may be pruned before the next try. A failure is forgotten."""
        if found is not None and found.status != Status.RUNNING and (path := self._unsettled.pop(run_id, None)):
            if found.status != Status.FINISHED_OK or not found.has_delivered:
                path.unlink(missing_ok=True)
            elif record := read_entries(path):
                times = {"start_time": str(found.start_time), "end_time": str(found.end_time)}
                write_entries(path, record | {"outcome": found._asdict() | times})
        return found or self._succeeded.get(run_id)


def _outcome_of(stored: dict[str, Any]) -> Outcome:
    start, end = (datetime.fromisoformat(stored[name]) for name in ("start_time", "end_time"))
    return Outcome(**stored)._replace(start_time=start, end_time=end)
