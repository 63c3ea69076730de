"""Saved progress: the cursors and lists of files that let a source read only what is new.

Progress is stored separately for each *scope*: a combination of parameter sets, with the databases that the rows go to.
"""

import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from headrace.commit.journal import Journal
from headrace.commit.staging import Staging
from headrace.data.errors import RunError
from headrace.plan.plan import Plan
from headrace.sdk.run_context import ProgressStore
from headrace.state.renames import StepRenames
from headrace.storage.file_identity import key_within
from headrace.storage.locks import try_acquire_lock
from headrace.storage.versioned import read_versioned, with_version

_VERSION = 1
_FOLDER = "memory"


class ProgressScope(NamedTuple):
    """The environment that progress is saved for: its parameter sets and its target databases."""

    parameter_sets: Sequence[str] = ()
    databases: Sequence[str] = ()

    def continues(self, other: "ProgressScope") -> bool:
        """True for the same environment, also after an edit has added a database or taken one away."""
        mine, theirs = set(self.databases), set(other.databases)
        is_edit = bool(mine and theirs) and (mine <= theirs or theirs <= mine)
        return list(self.parameter_sets) == list(other.parameter_sets) and (mine == theirs or is_edit)


class FlowProgressStore(ProgressStore):
    """One run's view of a flow's saved progress. A key starts with the name of its step."""

    def __init__(
        self,
        state: Path,
        flow: str,
        plan: Plan,
        require_free: Callable[[Path, str, str], None],
        leave_result: Callable[[Any], None] | None = None,
    ) -> None:
        """`require_free` is called with the state folder, flow and file name before progress is read. It may raise."""
        self._require_free = require_free
        self._leave_result = leave_result
        self._state = state
        self._folder = state / _FOLDER
        self._flow = flow
        self._project = plan.project.folder
        self._sets = sorted(set(plan.parameter_sets))
        self._databases = {name: each.databases for name, each in plan.effects.acknowledgements.items()}
        self._locks: dict[str, sqlite3.Connection | None] = {}
        self.unsaved: dict[str, dict[str, Any]] = {}
        """The progress that waits for its commit: the content of each file, by its path in the folder."""
        self.was_loaded = False

    def __getstate__(self) -> dict[str, object]:
        """Pickles it without its locks, which this process keeps holding on behalf of the receiver."""
        return {**self.__dict__, "_locks": dict.fromkeys(self._locks), "unsaved": {}}

    def try_lock(self, step: str) -> bool:
        if step not in self._locks:
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = try_acquire_lock(self._folder / f"{_digest(self._name_of(step))}.lock")
            except sqlite3.OperationalError as error:
                raise RunError(f"cannot lock the step's saved progress in {self._folder}: {error}") from None
            if lock is None:
                return False
            self._locks[step] = lock
            # The run that last held the lock may have died while it was publishing.
            Journal(self._state).recover()
        return True

    def release(self) -> None:
        """Releases the steps' locks. Call it once their progress is published or given up."""
        while self._locks:
            if (lock := self._locks.popitem()[1]) is not None:
                lock.close()

    def load(self, step: str, former: str | None = None) -> Any:
        self.was_loaded = True
        self._require_free(self._state, self._flow, self._name_of(step))
        if (found := self._newest(step) or (self._newest(former) if former else None)) is None:
            return None
        if former and (found["step"] != step or "scope" not in found):
            self.save(step, found["value"])
        return found["value"]

    def _newest(self, step: str) -> dict[str, Any] | None:
        folder, scope = self._folder / _digest(self._flow, step), self._scope(step)
        found = [each for each in _read(folder.glob("*.json")) if scope.continues(ProgressScope(*each["scope"]))]
        # Progress that was saved with no scope counts for each scope that has none of its own.
        found = found or list(_read(filter(Path.exists, [folder.with_suffix(".json")])))
        return max(found, key=lambda each: each.get("saved", 0), default=None)

    def has_fed_same_database(self, step: str) -> bool:
        others = _read((self._folder / _digest(self._flow, step)).glob("*.json"))
        databases = set(self._scope(step).databases)
        return any(databases.intersection(ProgressScope(*each["scope"]).databases) for each in others)

    def key_of(self, path: Path) -> str:
        return key_within(self._project, path)

    def path_from_project(self, path: Path) -> str:
        return os.path.relpath(path, self._project)

    def save(self, step: str, value: Any) -> None:
        content = {"flow": self._flow, "step": step, "scope": self._scope(step), "value": value}
        self.unsaved[self._name_of(step)] = with_version(content, _VERSION)

    def leave_result(self, value: Any) -> None:
        if self._leave_result is not None:
            self._leave_result(value)

    def forget(self, step: str, keys: Collection[str]) -> None:
        """Takes some entries out of what a step is about to save."""
        if keys and (content := self.unsaved.get(self._name_of(step))) is not None:
            content["value"] = {key: value for key, value in content["value"].items() if key not in keys}

    def stage(self, staging: Staging, is_due: Callable[[str], bool] = bool) -> None:
        """Adds to a commit the progress of each step that is due."""
        for name in [name for name, content in self.unsaved.items() if is_due(step_of(content))]:
            content = self.unsaved.pop(name) | {"saved": time.time()}
            staging.stage_state_file(self._folder / name, json.dumps(content).encode())

    def _scope(self, key: str) -> ProgressScope:
        return ProgressScope(self._sets, self._databases.get(key.partition(".")[0], ()))

    def _name_of(self, key: str) -> str:
        return f"{_digest(self._flow, key)}/{_digest(*self._scope(key))}.json"


def progress_files(state: Path, flow: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file of a flow's saved progress, with its content."""
    for path in (state / _FOLDER).glob("**/*.json"):
        # Another flow's file may be damaged, or be replaced meanwhile.
        with suppress(OSError, ValueError):
            if (content := read_versioned(path, _VERSION))["flow"] == flow:
                yield path, content


def steps_with_old_cursors(state: Path, flow: str) -> list[str]:
    """The database steps with progress that only version 0.1 has saved, whose key may depend on the flow's folder."""
    keys = defaultdict[tuple[str, bool], set[str]](set)
    for _, content in progress_files(state, flow):
        if "." in content["step"]:
            keys[step_of(content), "scope" in content].add(content["step"])
    old = {step: own for (step, is_new), own in keys.items() if not is_new}
    return [step for step, own in old.items() if len(own) > len(keys[step, True])]


def renamed_progress(state: Path, old: str | None, new: str, renames: StepRenames) -> dict[Path, bytes | None]:
    """The files to write, and as None those to delete, so that progress follows its flow's and steps' new names."""
    folder, written = state / _FOLDER, dict[Path, bytes]()
    deleted = [path for path, _ in progress_files(state, new)] if new != old else []
    for path, content in progress_files(state, old) if old is not None else ():
        key = renames.key(content["step"])
        if (is_stale := renames.is_replaced(step_of(content))) or (new, key) != (old, content["step"]):
            deleted.append(path)
            if not is_stale:
                own = folder / _digest(new, key)
                target = own.with_suffix(".json") if path.parent == folder else own / path.name
                written[target] = json.dumps(content | {"flow": new, "step": key}).encode()
    return {**dict.fromkeys(deleted), **written}


def step_of(content: Mapping[str, Any]) -> str:
    """The name of the step that a progress file's content belongs to."""
    return str(content["step"]).partition(".")[0]


def _digest(*parts: object) -> str:
    from hashlib import sha256

    return sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _read(paths: Iterator[Path]) -> Iterator[dict[str, Any]]:
    for path in paths:
        try:
            yield read_versioned(path, _VERSION)
        except ValueError:
            raise RunError(f"{path} is damaged\nDelete it, and the step will have forgotten earlier runs.") from None
