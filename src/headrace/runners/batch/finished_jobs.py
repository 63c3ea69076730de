"""Keeps a run that is tried again from starting the jobs that have already succeeded.

A job commits by itself, before its parent has acknowledged the row that it was started for. So from its start until
that phase commits, it has a record beside the parent's checkpoint, and the parent is a run that must be finished.
"""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

from headrace.plan.effects.acknowledgement import Acknowledgement
from headrace.plan.effects.graph import EffectGraph
from headrace.plan.effects.plan import EffectPlan
from headrace.plan.plan import Plan
from headrace.runners.batch.resuming import owed_files
from headrace.sdk.jobs import JobOutcome, StagedRowsError
from headrace.sdk.sink import Sink
from headrace.sdk.step import Step, services_of
from headrace.state.checkpoints import Checkpoints
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import Status
from headrace.state.saved_run import SavedRun
from headrace.storage.versioned import read_entries, write_state_entries


class FinishedJobs:
    """A batch run's record of the jobs that it has started, so that a retry does not repeat those that succeeded.

    It is stored in files beside the run's checkpoint.
    """

    def __init__(self, plan: Plan, checkpoints: Checkpoints, origin: SavedRun, folder: RunFolder) -> None:
        self._plan, self._checkpoints, self._origin = plan, checkpoints, origin
        self._folder, self._history = folder, str(folder.state)
        self._recorded = _steps_to_record(plan.effects)
        self._extracts = set(plan.effects.jobs.followed_extracts())
        self._unfinished: dict[int, Path] = {}
        self._succeeded: dict[int, JobOutcome] = {}

    def job_of(self, step: str, key: str) -> int | None:
        record = read_entries(path := self._checkpoints.job_path(self._origin, key))
        if record.get("history") != self._history:
            return None
        if "outcome" in record:
            self._succeeded[record["run"]] = _outcome_of(record["outcome"])
        else:
            self._unfinished[record["run"]] = path
        return int(record["run"])

    def note_job(self, step: str, key: str, run_id: int) -> None:
        if (owed := self._recorded.get(step)) is not None:
            self._checkpoints.begin(self._origin, self._folder)
            self._unfinished[run_id] = path = self._checkpoints.job_path(self._origin, key)
            about = {"owed": [each.source for each in owed], "owed_files": owed_files(owed, self._plan)}
            write_state_entries(path, {"history": self._history, "run": run_id, "step": step, **about})

    def outcome(self, run_id: int, found: JobOutcome | None) -> JobOutcome | None:
        """Stores a success, since the history may be pruned before the retry, and forgets a failure."""
        if found is not None and found.status != Status.RUNNING and (path := self._unfinished.pop(run_id, None)):
            if found.status != Status.FINISHED_OK or not found.has_delivered:
                if found.has_taken_input and read_entries(path).get("step") in self._extracts:
                    flow = shlex.quote(self._origin.flow)
                    raise StagedRowsError(found, f"headrace settle {flow} --abandon {self._origin.run_id}")
                path.unlink(missing_ok=True)
            elif record := read_entries(path):
                times = {"start_time": str(found.start_time), "end_time": str(found.end_time)}
                write_state_entries(path, record | {"outcome": found._asdict() | times})
        return found or self._succeeded.get(run_id)


def _steps_to_record(effects: EffectPlan) -> dict[str, list[Acknowledgement]]:
    """The steps whose jobs are recorded, each with the sources that its jobs work for.

    Any other step of their phase that takes effect at once may undo their work, as by clearing a staging table. So it
    must not be repeated either, and if it would be, they all are. But an extract job could not give its rows again.
    """
    graph, found = effects.graph, dict[str, list[Acknowledgement]]()
    sources = [each for each in effects.acknowledgements.values() if not each.blocked_by]
    owed = {
        name: own
        for name in graph.active(lambda own: own.job_settings)
        if (own := [each for each in sources if _works_for(each, name, graph)])
    }
    for phase in set(map(graph.phase, owed)):
        own_steps = {name: own for name, own in owed.items() if graph.phase(name) == phase}
        after = set(own_steps).union(*map(graph.downstream, own_steps))
        others = [name for name in graph.writing_steps if graph.phase(name) == phase and name not in after]
        jobs = [name for name in others if graph.effects[name].job_settings]
        unfed = set(others).difference(jobs, *(each.consumers for each in sources))
        has_extract = not own_steps.keys().isdisjoint(effects.jobs.extracts)
        if has_extract or not any(_takes_effect_at_once(graph.steps[name]) for name in unfed):
            found |= {name: [] for name in jobs} | own_steps
    return found


def _works_for(own: Acknowledgement, step: str, graph: EffectGraph) -> bool:
    if own.is_job:
        return step == own.source or step in own.consumers
    return step in own.consumers and graph.effects[step].job_settings == "from rows"


def _takes_effect_at_once(step: Step) -> bool:
    return step.acts and not (isinstance(step, Sink) or any(each.has_transactions for each in services_of(step)))


def _outcome_of(stored: dict[str, Any]) -> JobOutcome:
    start, end = (datetime.fromisoformat(stored[name]) for name in ("start_time", "end_time"))
    return JobOutcome(**stored)._replace(start_time=start, end_time=end)
