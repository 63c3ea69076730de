"""Finds out whether a run can be repeated or resumed, and shows a flow with the settings that a run gave it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from headrace.api.profile_job import as_in_file
from headrace.api.reruns import unfinished_origin
from headrace.data.errors import FlowError, HeadraceError, workdir_override
from headrace.document.nodes import Node, entry_of, overridden
from headrace.document.rewriting import rewritten
from headrace.document.writing import as_json, as_yaml
from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.plan.plan import Plan
from headrace.runners.batch.resuming import require_resumable
from headrace.server.models import ApiError
from headrace.server.work import control
from headrace.server.work.flow_requests import checked_plan
from headrace.settings.loading import is_json, read_document
from headrace.settings.project import Project
from headrace.state.checkpoints import Checkpoint, Checkpoints
from headrace.state.run_commits import RunCommits
from headrace.state.run_records import RecordedCall


class Resumption(BaseModel):
    """Where a run that has failed would go on."""

    after_phase: int | None = Field(description="The last phase that was committed, if any.")
    must_finish: bool = Field(description="Whether rows would be lost or repeated unless the run is finished.")
    risk: str | None = Field(description="What to make sure of before resuming.")
    is_confined: bool = Field(description="Whether the work that it continues was confined.")


def resumption(path: Path, recorded: RecordedCall, workdir: Path) -> Resumption | None:
    """How the run could be resumed now. None if it could not, or if it has done nothing that a rerun would repeat."""
    if (origin := unfinished_origin(recorded, path)) is None:
        return None
    project = Project.around(path.parent)
    checkpoints = Checkpoints(project.state, name := project.name_of(path))
    own = next((each for each in checkpoints.all() if each.origin.key == origin.key), Checkpoint(origin, ("", 0)))
    is_in_doubt = any(each.origin.key == origin.key for each in RunCommits(project.state, name).records())
    if own.obstacle or not (own.phase is not None or is_in_doubt or checkpoints.job_paths(origin)):
        return None
    try:
        # Without its secret values the flow cannot be planned, so the run itself compares the hops.
        if own.phase is not None and None not in recorded.saved.values("parameters").values():
            plan = _planned(path, recorded.saved.call(Call()), workdir)[1]
            require_resumable(own, plan, name)
    except HeadraceError:
        return None
    must_finish = own.must_finish or is_in_doubt
    return Resumption(after_phase=own.phase, must_finish=must_finish, risk=own.risk, is_confined=origin.is_confined)


def prepare_rerun(path: Path, call: Call, workdir: Path) -> None:
    """Raises FlowError if the flow, as it is now, could not start with this call."""
    if not workdir.is_dir():
        raise ApiError(409, "the working directory of that run is gone")
    control.refuse_disabled(path, _planned(path, call, workdir)[0].drafts)


def _planned(path: Path, call: Call, workdir: Path) -> tuple[CalledFlow, Plan]:
    token = workdir_override.set(workdir)
    try:
        return (flow := CalledFlow(FlowFile(path), call)), checked_plan(flow)
    finally:
        workdir_override.reset(token)


def with_overrides(text: str, path: Path, overrides: Mapping[str, Node]) -> str:
    """A flow's text with other values for some settings, each named `STEP.SETTING`. Other steps' are ignored."""
    with suppress(FlowError):
        new = old = read_document(text, path, [])
        for name, value in overrides.items():
            if entry_of(entry_of(old, "steps"), name.partition(".")[0]) is not None:
                new = overridden(new, ["steps", *name.split(".")], as_in_file(value))
        with suppress(FlowError):
            return rewritten(text, old, new, is_json(path))
        return (as_json if is_json(path) else as_yaml)(new) + "\n"
    return text
