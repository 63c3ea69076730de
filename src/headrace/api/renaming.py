"""Renames flows and steps together with all that is stored under their names.

The flows' files, their saved progress and their queues change through one journal, so a crash leaves either the old
names or the new ones everywhere.
"""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from headrace.api.unfinished import UnfinishedWork
from headrace.commit.journal import FileChange, Journal
from headrace.commit.staging import Staging
from headrace.data.errors import HeadraceError
from headrace.runners.always_on.renaming import renaming_change
from headrace.runners.batch.unmerged import has_unmerged_rows
from headrace.settings.project import name_within, output_records_folder, project_folder, state_folder
from headrace.state.checkpoints import Checkpoints
from headrace.state.history import has_history, open_history
from headrace.state.progress import progress_files, renamed_progress, step_of, steps_with_old_cursors
from headrace.state.queue_change import SAVED_CHANGE, apply_saved_change
from headrace.state.queues import DISABLED_WITH_FLOW, LAYOUT, Queues, is_owned, queues_folder, try_own
from headrace.state.renames import StepRenames, rename_marker
from headrace.storage.locks import acquire_lock
from headrace.storage.temporary import TemporaryFiles
from headrace.storage.versioned import entries_bytes, read_entries


class Rename(NamedTuple):
    """A new path for a flow, new names for some of its steps, or both. `StepRenames` describes `steps` and `hops`."""

    old: Path
    new: Path
    steps: Mapping[str, str] = {}
    hops: Mapping[str, str] = {}


class _Stored(NamedTuple):
    """Where a flow's state is kept: its project's state folder, and its name there."""

    state: Path
    name: str

    @classmethod
    def of(cls, path: Path) -> "_Stored":
        folder = project_folder(path.parent.resolve())
        return cls(state_folder(folder), name_within(folder, path))

    @property
    def queues(self) -> Path:
        return queues_folder(self.state, self.name)

    @property
    def has_queues(self) -> bool:
        return (self.queues / "queues.db").exists()


def apply_renames(
    state: Path,
    folder: Path,
    renames: Sequence[Rename],
    files: Mapping[Path, bytes | None],
    modes: Mapping[Path, int] = {},
) -> None:
    """Writes `files`, deletes those whose content is None, and moves the renamed flows' state, all or none.

    `state` and `folder` are those of the project whose history has the flows' runs. A file keeps its permissions
    unless `modes` has others. Raises HeadraceError if one of the flows is running, or has an unfinished run.
    """
    (own := state / "renaming").mkdir(parents=True, exist_ok=True)
    journal, temporary = Journal(state), TemporaryFiles(own, 0)
    changing = [each for each in renames if each.old != each.new or each.steps or each.hops]
    with closing(acquire_lock(own / "lock")), ExitStack() as held:
        journal.recover()
        temporary.clear_temporary_files()
        markers = [rename_marker(*_Stored.of(each.old)) for each in changing]
        # A run that is not recorded yet sees its marker, and one that is recorded is found next.
        for marker in markers:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        for each in renames:
            _require_not_running(each.old, state, folder)
        for each in renames if any(each.old.parent != each.new.parent for each in renames) else ():
            _require_movable_progress(_Stored.of(each.old))
        staging, moves = Staging(temporary, journal), list[FileChange]()
        held.callback(temporary.clear_temporary_files)
        for each in changing:
            moves += _stage_state(each, staging, held)
        for path, content in {**files, **dict.fromkeys(markers, b"")}.items():
            _stage(path, content, staging, modes.get(path))
        staging.publish(moves)
        for each in changing:
            _finish(each, state, folder)


def steps_with_state(flow: Path) -> set[str]:
    """The steps under whose names a flow has saved progress or queues."""
    stored = _Stored.of(flow)
    steps = {step_of(content) for _, content in progress_files(*stored)}
    if stored.has_queues:
        with closing(Queues(stored.queues)) as queues:
            steps.update(queues.facts[LAYOUT].get("steps", ()))
    return steps


def _require_not_running(path: Path, state: Path, folder: Path) -> None:
    stored = _Stored.of(path)
    is_running = is_owned(stored.queues)
    for history_state, name in {(state, name_within(folder, path)), stored}:
        if has_history(history_state):
            with open_history(history_state) as history:
                is_running |= any(run.flow == name for run in history.active_runs())
    if is_running:
        raise HeadraceError(f"{stored.name} is running\nStop it, or wait for it to end.")


def _require_movable_progress(stored: _Stored) -> None:
    for step in steps_with_old_cursors(*stored):
        raise HeadraceError(
            f"the progress of step {step} in {stored.name} was saved by version 0.1, and cannot follow a move yet\n"
            "First run that flow once, with each set of parameters that it has been run with."
        )


def _stage_state(rename: Rename, staging: Staging, held: ExitStack) -> list[FileChange]:
    """Stages the changes to one flow's state, and returns the folders that are to be moved."""
    old, new, names = _Stored.of(rename.old), _Stored.of(rename.new), StepRenames(rename.steps, rename.hops)
    _require_finished(rename.old, old, is_moved=old != new)
    if old.state != new.state and (old.has_queues or any(progress_files(*old))):
        raise HeadraceError(
            f"{old.name} has saved progress or queues, which belong to its folder and would be left behind\n"
            "Move it within one project. A headrace.yaml makes one project of all the folders below it."
        )
    changes = renamed_progress(new.state, old.name if old.state == new.state else None, new.name, names)
    records, moves = output_records_folder(*old), []
    if old != new:
        _clear_leftovers(rename.new, new)
        pairs = [(old.queues, new.queues), (records, output_records_folder(*new))] if old.state == new.state else []
        moves = [FileChange(*pair) for pair in pairs if pair[0].exists()]
    for path in records.glob("*") if names.steps and old.state == new.state else ():
        if (step := names.step((record := json.loads(path.read_bytes()))["step"])) != record["step"]:
            changes[output_records_folder(*new) / path.name] = json.dumps(record | {"step": step}).encode()
    if disabled := read_entries(old.queues / DISABLED_WITH_FLOW):
        steps = {names.step(step): True for step in disabled if not names.is_replaced(step)}
        changes[new.queues / DISABLED_WITH_FLOW] = entries_bytes(steps)
    for path, content in changes.items():
        _stage(path, content, staging)
    if old.has_queues:
        if not held.enter_context(try_own(old.queues)):
            raise HeadraceError(f"{old.name} is running\nStop it first.")
        with closing(Queues(old.queues)) as queues:
            apply_saved_change(queues)
            _stage(new.queues / SAVED_CHANGE, renaming_change(queues, new.name, names).as_bytes(), staging)
    return moves


def _require_finished(path: Path, stored: _Stored, is_moved: bool) -> None:
    """Raises HeadraceError if a run has stopped halfway, as what it has left behind holds the old names."""
    checkpoints, flow = Checkpoints(*stored), shlex.quote(stored.name)
    for each in checkpoints.all():
        if each.phase is not None or checkpoints.job_paths(each.origin):
            raise HeadraceError(
                f"run {each.origin.run_id} of {stored.name} stopped halfway\n"
                f"Resume it first, or give it up with: headrace settle {flow} --abandon {each.origin.run_id}"
            )
    for item in (item for item in UnfinishedWork(path).all() if item.kind == "commit"):
        raise HeadraceError(
            f"{item.of} of {stored.name} was cut short in a commit\nRun or start the flow first, which completes that."
        )
    if is_moved and has_unmerged_rows(*stored):
        raise HeadraceError(f"{stored.name} has staged rows that are not merged yet\nFirst run the flow that merges.")


def _clear_leftovers(path: Path, stored: _Stored) -> None:
    """Deletes what a deleted flow of that name has left, unless that has rows or an unfinished run."""
    _require_finished(path, stored, is_moved=True)
    if stored.has_queues:
        with closing(Queues(stored.queues)) as queues:
            if is_owned(stored.queues) or any(queue.rows for queue in queues.queues.values()):
                raise HeadraceError(f"rows still wait in the queues of an earlier {stored.name}\nChoose another name.")
    for folder in (stored.queues, output_records_folder(*stored)):
        shutil.rmtree(folder, ignore_errors=True)


def _stage(path: Path, content: bytes | None, staging: Staging, mode: int | None = None) -> None:
    if content is None:
        staging.delete_state_file(path)
    else:
        staging.stage_state_file(path, content, mode or (path.stat().st_mode if path.exists() else None))


def _finish(rename: Rename, state: Path, folder: Path) -> None:
    """Updates the databases. After a crash here, the queues are updated by whoever next owns them."""
    old, new = _Stored.of(rename.old), _Stored.of(rename.new)
    if new.has_queues:
        with closing(Queues(new.queues)) as queues:
            apply_saved_change(queues)
    if old == new:
        return
    checkpoints = Checkpoints(*old)
    for each in checkpoints.all():
        checkpoints.remove(each.origin)
    names = {state: [name_within(folder, path) for path in (rename.old, rename.new)]}
    if old.state == new.state:
        names.setdefault(old.state, [old.name, new.name])
    for history_state, pair in names.items():
        if has_history(history_state):
            with open_history(history_state) as history:
                history.rename_flow(*pair)
