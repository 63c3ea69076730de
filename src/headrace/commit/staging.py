"""The staging area, where a phase's file changes wait under hidden names until it commits."""

import errno
import os
import stat
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from headrace.commit.journal import FileChange, FileRemoval, Journal
from headrace.commit.prepared_files import PreparedFiles
from headrace.commit.staged_file import (
    StagedFile,
    copy_content,
    reporting_write_errors,
    require_disk_space,
    try_hard_link,
)
from headrace.data.errors import RunError, shown
from headrace.sdk import paths
from headrace.settings import sandbox
from headrace.storage import landlock
from headrace.storage.durable import sync_file, sync_folder
from headrace.storage.participant import ParticipantId
from headrace.storage.temporary import TemporaryFiles

Item = TypeVar("Item")


class FileOperation(NamedTuple):
    """A step's request to copy, move or delete a file at the commit."""

    step: str
    source: Path
    snapshot: FileRemoval
    """The identity, size and time of the source when the request was made, with links followed."""
    removal: FileRemoval | None
    copy: FileChange | None = None
    may_replace: bool = True


class Staging:
    """The staging area of one commit: all the files that it is to write, copy, move or delete."""

    def __init__(self, folder: TemporaryFiles, journal: Journal, new_mode: int = 0o666) -> None:
        """`new_mode` gives the widest permissions that a new file may have."""
        self.journal = journal
        self.operations: list[FileOperation] = []
        self.redo_logs: dict[ParticipantId, dict[str, Path]] = {}
        """The paths of the redo logs, by participant and then by sink name. They are never published."""
        self.row_counts: Counter[tuple[str, Path]] = Counter()
        """The rows that a step has written to a file, where the step has reported them."""
        self._new_mode = new_mode
        self._folder = folder
        self._files: list[tuple[str, StagedFile]] = []
        """Each staged file, with the step that writes it."""
        self._state_changes: list[FileChange] = []
        self._state_removals: list[FileRemoval] = []
        """Changes and removals of files in the project's state folder."""
        self._removed: set[Path] = set()
        self._targets: set[Path] = set()
        self._folders: set[Path] = set()
        self._gathered: dict[Path, tuple[list[Any], Callable[[Sequence[Any]], None]]] = {}
        self._lock = threading.Lock()
        self._is_discarded = self._is_handed_over = False

    def __getstate__(self) -> dict[str, object]:
        """Pickles it without its lock. It is sent to another process only once it is finished."""
        return {**self.__dict__, "_lock": None}

    def of_step(self, step: str) -> "StepFiles":
        return StepFiles(self, step)

    def stage(self, step: str, path: Path, append: bool) -> StagedFile:
        with self._lock, reporting_write_errors(path):
            is_stream = paths.is_stream(path)
            _check_changeable(path)
            change = (
                FileChange(self._new_name(self._folder.scratch), path) if is_stream else self._change_to(_real(path))
            )
            file = StagedFile(change._replace(append=append and not is_stream), path, is_stream, self._new_mode)
            self._files.append((step, file))
            return file

    def gather(self, path: Path, part: Item, write: Callable[[Sequence[Item]], None]) -> None:
        self._gathered.setdefault(_real(path), ([], write))[0].append(part)

    def copy(self, step: str, source: Path, target: Path, is_move: bool, may_replace: bool) -> None:
        """Stages a copy or a move. Raises OSError if the problem is with the source."""
        source, target = _real_entry(source), _real_entry(target)
        with source.open("rb") as content, self._lock:
            removal = _removal_of(source) if is_move else None
            with reporting_write_errors(target):
                change = self._change_to(target)
                self.operations.append(FileOperation(step, source, _snapshot(source), removal, change, may_replace))
                # A hard link costs nothing, but two files that both remain must not share their content.
                if removal is None or source in self._removed or not try_hard_link(source, change.staged):
                    copy_content(content, source, change.staged)
            if is_move:
                self._removed.add(source)

    def delete(self, step: str, path: Path) -> None:
        path = _real_entry(path)
        with self._lock:
            removal = _removal_of(path)
            self.operations.append(FileOperation(step, path, _snapshot(path), removal))
            self._removed.add(path)

    def cancel_operations(self, matches: Callable[[FileOperation], bool]) -> None:
        """Cancels the operations that match, so that their files stay as they are."""
        operations, self.operations = self.operations, []
        for op in operations:
            if not matches(op):
                self.operations.append(op)
            elif op.copy is not None:
                op.copy.staged.unlink(missing_ok=True)
                self._targets.discard(op.copy.target)

    def is_staged(self, path: Path) -> bool:
        return _real_entry(path) in self._targets

    def stage_state_file(self, path: Path, content: bytes, mode: int | None = None) -> None:
        """Stages a file of Headrace's own, such as one in the project's state folder."""
        with reporting_write_errors(path), (staged := self.reserve_state_file(path)).open("wb") as file:
            if mode is not None:
                staged.chmod(stat.S_IMODE(mode))
            file.write(content)
            sync_file(file)

    def reserve_state_file(self, path: Path) -> Path:
        """Stages a file of the state folder, which the caller must write and sync at the returned path."""
        with self._lock:
            self._state_changes.append(change := FileChange(self._new_name(staging_folder_for(path)), path))
        return change.staged

    def delete_state_file(self, path: Path) -> None:
        """Stages the deletion of a file of the state folder, if it exists."""
        with suppress(FileNotFoundError):
            self._state_removals.append(FileRemoval.of(path))

    def new_redo_log(self, participant: ParticipantId, step: str) -> Path:
        with self._lock:
            (path := self._new_name(self.journal.state)).touch()
            self.redo_logs.setdefault(participant, {})[step] = path
        return path

    @property
    def has_changes(self) -> bool:
        return bool(
            self.operations or self._state_changes or self._state_removals or self._gathered or any(self.written())
        )

    def written(self) -> Iterator[tuple[str, FileChange]]:
        """Each file that a step writes, or makes as a copy, with that step."""
        yield from ((step, file.change) for step, file in self._files if file.is_started and not file.is_stream)
        yield from ((op.step, op.copy) for op in self.operations if op.copy is not None)

    def finish(self) -> None:
        """Completes the files, and syncs them."""
        gathered, self._gathered = self._gathered, {}
        for parts, write in gathered.values():
            write(parts)
        for _, file in self._files:
            file.finish()
        for path in self._redo_paths():
            with path.open("ab") as log:
                sync_file(log)

    def merge(self, other: "Staging") -> None:
        """Adds what another process has staged and finished for the same phase."""
        copies = (op.copy for op in other.operations if op.copy is not None)
        for change in (*(file.change for _, file in other._files), *copies):
            if not os.path.lexists(change.staged):
                raise RunError(f"{shown(change.target)} was written on a worker, in a folder that is not shared")
        for target in other._targets:
            with reporting_write_errors(target):
                self._claim(target)
        self._files += other._files
        self.operations += other.operations
        self.redo_logs |= other.redo_logs
        self.row_counts.update(other.row_counts)

    def prepare(self) -> None:
        """Finishes the files, and checks that they can be published. Pipes are written last, but here: a reader may
        keep them waiting, and publishing cannot be stopped.
        """
        self.finish()
        sources = {path for op in self.operations for path in (op.source, Path(op.snapshot.target))}
        for path in sorted(self._targets & sources):
            raise RunError(
                f"{shown(path)} is written in the phase that copies, moves or deletes it\n"
                "Give one of the two steps a later `phase`."
            )
        for op in self.operations:
            if not op.snapshot.is_current():
                raise RunError(f"{shown(Path(op.snapshot.target))} changed before it could be copied, moved or deleted")
        for taken in filter(os.path.lexists, self.prepared().new):
            raise RunError(f"{shown(taken)} appeared while the phase ran, and would be replaced")
        if landlock.is_enabled():
            self._require_changeable_folders()
        self._require_disk_space([change for _, change in self.written() if change.append])
        for _, file in self._files:
            if file.is_stream and not self._is_discarded:
                file.copy_to_stream()

    def prepared(self) -> PreparedFiles:
        removals = {op.source: op.removal for op in self.operations if op.removal is not None}
        return PreparedFiles(
            [*(change for _, change in self.written()), *self._state_changes],
            [*removals.values(), *self._state_removals],
            [op.copy.target for op in self.operations if op.copy is not None and not op.may_replace],
            {str(op.copy.staged): op.snapshot for op in self.operations if op.copy is not None},
        )

    def hand_over(self) -> None:
        """Leaves the files to the commit's record or journal. Neither `discard` nor a later run deletes them."""
        kept = {*(change.staged for change in self.prepared().changes), *self._redo_paths()}
        for folder in {path.parent for path in kept}:
            sync_folder(folder)
        self._is_handed_over = True
        self._folder.hand_over(kept)

    def detach(self) -> "Staging":
        """Gives up the files for another staging area to `merge`. This one's `discard` then deletes nothing."""
        self._is_handed_over = True
        return self

    def publish(self, moves: Sequence[FileChange] = ()) -> None:
        """Publishes the staged files, after any `moves` of whole folders in the project's state."""
        changes, removals, *_ = self.prepared()
        if not (changes or removals):
            return
        try:
            self.journal.publish([*moves, *changes], self._folder.run_id, removals)
        except BaseException:
            # Once the journal is written, it owns the staged files.
            if self.journal.has_pending(changes):
                self.hand_over()
            raise

    def discard(self) -> None:
        with self._lock:
            self._is_discarded = True
            if not self._is_handed_over:
                for _, file in self._files:
                    file.discard()
                self.prepared().discard()

    def _require_changeable_folders(self) -> None:
        """Tries each folder that a file is to be removed from, since publishing may happen in a free thread."""
        for folder, source in {op.source.parent: op.source for op in self.operations if op.removal}.items():
            with reporting_write_errors(source):
                (probe := self._new_name(folder)).touch()
                probe.unlink()

    def _require_disk_space(self, appends: Sequence[FileChange]) -> None:
        """Checks that all the appends fit on the disk together."""
        probes: list[Path] = []
        try:
            for change in appends:
                probes.append(self._new_name(change.staged.parent))
                with reporting_write_errors(change.target):
                    require_disk_space(change, probes[-1])
        finally:
            for probe in probes:
                probe.unlink(missing_ok=True)

    def _redo_paths(self) -> list[Path]:
        return [path for logs in self.redo_logs.values() for path in logs.values()]

    def _change_to(self, target: Path) -> FileChange:
        """Claims a target and names its staged file, checking now for what would stop the publishing halfway."""
        _check_changeable(target)
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        beside = staging_folder_for(target)
        for name in target.parts[len(beside.parts) :]:
            # Raises if the name is one that this disk cannot hold.
            with suppress(FileNotFoundError):
                (beside / name).lstat()
        self._claim(target)
        return FileChange(self._new_name(beside), target)

    def _claim(self, target: Path) -> None:
        if target in self._targets:
            raise OSError(errno.EEXIST, "this phase writes it twice")
        parents = () if target.parent in self._folders else tuple(target.parents)
        for both in [target] if target in self._folders else self._targets.intersection(parents):
            raise OSError(errno.ENOTDIR, f"{shown(both)} would be both a file and a folder")
        self._targets.add(target)
        self._folders.update(parents)

    def _new_name(self, folder: Path) -> Path:
        if self._is_discarded:
            raise RunError("the phase is over")
        return self._folder.new_name(folder)


class StepFiles:
    """One step's view of the staging area. It implements `Files`."""

    def __init__(self, staging: Staging, step: str) -> None:
        self._staging, self._step = staging, step

    def stage(self, path: Path, *, append: bool = False) -> StagedFile:
        return self._staging.stage(self._step, path, append)

    def gather(self, path: Path, part: Item, write: Callable[[Sequence[Item]], None]) -> None:
        self._staging.gather(path, part, write)

    def count_rows(self, path: Path, rows: int) -> None:
        self._staging.row_counts[self._step, _real(path)] += rows

    def copy(self, source: Path, target: Path, *, is_move: bool, may_replace: bool) -> None:
        self._staging.copy(self._step, source, target, is_move, may_replace)

    def delete(self, path: Path) -> None:
        self._staging.delete(self._step, path)

    def is_staged(self, path: Path) -> bool:
        return self._staging.is_staged(path)


def staging_folder_for(target: Path) -> Path:
    """The nearest existing folder above a target, from which a rename can publish it. The rest are made only then."""
    return next(folder for folder in target.parents if folder.exists())


def _removal_of(path: Path) -> FileRemoval:
    _check_changeable(path)
    if not os.access(path.parent, os.W_OK):
        raise OSError(errno.EACCES, "its folder is read-only", str(path))
    return FileRemoval.of(path)


def _snapshot(entry: Path) -> FileRemoval:
    """The identity of a file whose folder's path has no links."""
    return FileRemoval.of(_real(entry) if entry.is_symlink() else entry)


def _check_changeable(path: Path) -> None:
    if why := sandbox.why_not_changed(path):
        raise OSError(errno.EACCES, f"it {why}", str(path))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _real_entry(path: Path) -> Path:
    """A file's path with the links in its folder's path resolved. If the file itself is a link, it is not followed."""
    return _real(path.parent) / path.name
