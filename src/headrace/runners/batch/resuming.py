"""Which unfinished runs a flow has, and whether they can be resumed."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from headrace.data.errors import Fault, FlowError, Place, RunError
from headrace.plan.effects.acknowledgement import Acknowledgement
from headrace.plan.plan import Plan
from headrace.sdk.paths import matches
from headrace.settings import sandbox
from headrace.state.checkpoints import Checkpoint, Checkpoints, UnfinishedRunError
from headrace.state.run_commits import RunCommits
from headrace.state.saved_run import SavedRun
from headrace.storage.patterns import overlap


def resumable_runs(state: Path, flow: str) -> list[SavedRun]:
    """The runs that must be finished, oldest first, or if there are none, those that failed, newest first."""
    stopped = [each for each in Checkpoints(state, flow).all() if not each.is_alive]
    owed = [
        *(each.origin for each in stopped if each.must_finish),
        *(record.origin for record in RunCommits(state, flow).records()),
    ]
    return owed or [each.origin for each in reversed(stopped)]


def run_to_resume(state: Path, flow: str) -> SavedRun:
    """The oldest run that must be finished, or else the newest that failed. Raises FlowError if there is none."""
    if not (found := resumable_runs(state, flow)):
        raise FlowError(Fault(f"{flow} has no unfinished run", Place("--resume"), "Run it without that option."))
    if found[0].is_confined and not sandbox.is_confined():
        message = f"run {found[0].run_id} was confined by the server, and its parameters must not be used without that"
        raise FlowError(Fault(message, Place("--resume"), "Run the flow with the same parameters, which finishes it."))
    return found[0]


def run_to_finish_first(checkpoints: Checkpoints, own: SavedRun, plan: Plan, flow: str) -> Checkpoint | None:
    """Finds an earlier run with the same call that must be finished. Those that need not be are forgotten.

    Raises UnfinishedRunError if a run with another call must be finished, and has taken the same input. Saved progress
    is checked when a step asks for it.
    """
    found = None
    for each in checkpoints.all():
        if not each.must_finish:
            if each.origin.parameter_sets == own.parameter_sets and not each.is_alive:
                checkpoints.remove(each.origin)
        elif each.origin.call_key == own.call_key and each.obstacle is None and each.risk is None:
            # This run has the lock for that call, so the other has stopped, though it may still be ending.
            found = found or each
        elif _shares_files(each, plan) or _may_share_tables(each, own, plan):
            raise UnfinishedRunError(each, flow)
    return found


def require_resumable(checkpoint: Checkpoint, plan: Plan, flow: str) -> None:
    """Raises RunError unless the run can be resumed. The flow may have been edited, but not the hops that hold rows."""
    if checkpoint.phase is None:
        return
    if (why := checkpoint.obstacle) is None and set(checkpoint.hops) != set(hops_after(checkpoint.phase, plan)):
        changed = sorted(set(checkpoint.hops) ^ set(hops_after(checkpoint.phase, plan)))[0]
        why = f"the hop {changed} has been added, removed, or moved to other phases"
    if why is not None and checkpoint.must_finish:
        raise UnfinishedRunError(checkpoint._replace(obstacle=why), flow)
    if why is not None:
        raise RunError(f"run {checkpoint.origin.run_id} cannot be resumed, as {why}\nRun the flow anew.")


def owed_files(owed: Sequence[Acknowledgement], plan: Plan) -> list[str] | None:
    """The value of `Checkpoint.owed_files` for these sources."""
    patterns = [plan.secrets.mask(str(each.pattern)) for each in owed if each.removers and each.pattern]
    return patterns if any(each.removers for each in owed) else None


def has_taken_all_input(finished: Checkpoint, plan: Plan) -> bool:
    """True if a run that has just been finished has taken its files away, and the flow has no other new input."""
    effects = plan.effects.graph.effects
    return bool(finished.owed_files) and all(
        each.pattern is not None and not (each.saves_progress or any(map(Path.exists, matches(each.pattern))))
        for name, each in plan.effects.acknowledgements.items()
        if effects[name].finds_files or effects[name].saves_progress or not each.removers
    )


def hops_after(phase: int, plan: Plan) -> list[str]:
    """The labels of the hops on which rows wait when a phase has ended."""
    phase_of = plan.effects.graph.phase
    return [hop.label for hop in plan.hops if phase_of(hop.source.step) <= phase < phase_of(hop.target.step)]


def obstacle_after(phase: int, plan: Plan) -> str | None:
    """Why another process could not resume the run after a phase, or None."""
    sides = defaultdict[Hashable, set[bool]](set)
    for planned in plan.steps.values():
        for service in (service for service, _ in planned.services() if service.ends_with_run):
            sides[service.identity()].add(planned.step.phase <= phase)
            if len(sides[service.identity()]) > 1:
                return f"what the service {service.name} held for a later phase has ended with it"
    return None


def risk_after(phase: int, owed: Sequence[Acknowledgement], plan: Plan) -> str | None:
    """Why a run that stops after that phase may be resumed only at a person's request, or None."""
    for each in owed:
        if (marker := each.outbox.unbound_marker) and plan.effects.graph.phase(marker) > phase:
            return (
                f"Step {marker} is not told which rows were loaded, so it could also mark or delete any that have come "
                "since. If it would, mark or delete the loaded rows by hand, and give the run up."
            )
    return None


def _may_share_tables(checkpoint: Checkpoint, own: SavedRun, plan: Plan) -> bool:
    """True if both runs may use the same outbox or staging table. Only other parameter sets rule that out."""
    sources = {name for name, each in plan.effects.acknowledgements.items() if each.outbox.markers}
    sources.update(plan.effects.jobs.extracts)
    has_stopped = checkpoint.origin.call_key == own.call_key or not checkpoint.is_alive
    return has_stopped and checkpoint.origin.parameter_sets == own.parameter_sets and bool(sources & {*checkpoint.owed})


def _shares_files(checkpoint: Checkpoint, plan: Plan) -> bool:
    """True if both runs may take the same files. Files that no setting names count only once the other has stopped."""
    if not checkpoint.owed_files:
        return checkpoint.owed_files is not None and not checkpoint.is_alive
    theirs = list(map(Path, checkpoint.owed_files))
    return any(overlap(mine, other) for mine in plan.effects.graph.patterns.values() for other in theirs)
