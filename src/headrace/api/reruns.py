"""Repeats or resumes a run from the history, with the arguments that were recorded for it."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, Place
from headrace.plan.call import Call
from headrace.runners.batch.resuming import resumable_runs
from headrace.settings import sandbox
from headrace.settings.project import Project, project_folder
from headrace.state.history import ParentRun, open_history
from headrace.state.run_folder import RunFolder
from headrace.state.run_records import RecordedCall, RunRecords
from headrace.state.saved_run import SavedRun

_OPTION = Place("--rerun")


class Rerun(NamedTuple):
    """What a new run takes from an earlier one."""

    call: Call
    workdir: Path
    resumed: SavedRun | None


def recorded_call(state: Path, run_id: int, path: Path) -> RecordedCall | None:
    """The call of a run of the flow at `path`. None if it has none, or was of another project's flow of that name."""
    found = RunRecords(RunFolder(state, run_id)).call()
    return found if found and found.project_folder(state) == project_folder(path.parent.resolve()) else None


def why_moved(recorded: RecordedCall, name: str) -> str | None:
    """Why a relative path among the run's arguments could mean another file, now that its flow has this name."""
    if PurePosixPath(recorded.saved.flow).parent == PurePosixPath(name).parent:
        return None
    if re.search(r"""["'/]\.\.?[/"]""", json.dumps(recorded.saved.assignments)):
        return f"its arguments have a path that starts with ./ or ../, and {recorded.saved.flow} has since been moved"
    return None


def unfinished_origin(recorded: RecordedCall, path: Path) -> SavedRun | None:
    """The unfinished run that the recorded run began or resumed, if it may be resumed now."""
    project = Project.around(path.parent.resolve())
    found = resumable_runs(project.state, project.name_of(path))
    return next((each for each in found if each.key == recorded.saved.key), None)


def rerun_of(run_id: int, path: Path, more: Call, is_resumed: bool, reserved: ParentRun | None) -> Rerun:
    """The arguments of a run, with `more` on top. `reserved` is the new run's record, if any. Raises FlowError."""
    project = Project.around(path.parent.resolve())
    state, name = reserved.state if reserved else project.state, project.name_of(path)
    with open_history(state) as history:
        run, new = history.run(run_id), reserved and history.run(reserved.run_id)
    if run is None or run.flow != (new.flow if new else name):
        raise FlowError(
            Fault(f"{name} has no run {run_id}", _OPTION, "`headrace runs list` shows those that are kept.")
        )
    if (recorded := recorded_call(state, run_id, path)) is None:
        hint = "Only a flow that `headrace run`, the server or a job step ran can be rerun."
        raise FlowError(Fault(f"the arguments of run {run_id} were not recorded", _OPTION, hint))
    if why := why_moved(recorded, name):
        raise FlowError(Fault(why, _OPTION, "Start a new run instead."))
    origin = unfinished_origin(recorded, path) if is_resumed else None
    if is_resumed and origin is None:
        raise FlowError(Fault(f"run {run_id} has left nothing to resume", _OPTION, "Rerun it without --resume."))
    if (recorded.is_confined or (origin and origin.is_confined)) and not sandbox.is_confined():
        message = f"run {run_id} was confined by the server, and its parameters must not be used without that"
        raise FlowError(Fault(message, _OPTION, "Rerun it through the server."))
    call = recorded.saved._replace(run_id=run_id).call(more)._replace(is_resumed=is_resumed)
    return Rerun(call, recorded.workdir(state), origin)
