"""Publishes a phase's files all together, even across a crash.

The changes are written to a journal before the first is made. Whoever next takes the project's publishing lock and
finds a journal there completes it, so each change must be safe to make twice.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from headrace.data.errors import RunError, reason, shown
from headrace.storage.durable import sync_file, sync_folder, write_state
from headrace.storage.file_identity import inode_stamp
from headrace.storage.landlock import unrestricted
from headrace.storage.locks import acquire_lock

SHARED_JOURNAL_LINK = "above"
"""The name of a link in a state folder, which points to the state folder whose journal it shares."""

_VERSION = 2
_CHUNK = 2**20


class FileChange(NamedTuple):
    """A staged file, and the target that it is to replace or be appended to."""

    staged: Path
    target: Path
    append: bool = False
    header: bytes = b""
    """The bytes that an append writes first to a new or empty file."""
    line_end: bytes = b""
    """The line ending that the file must end with before an append adds its rows."""


class FileRemoval(NamedTuple):
    """A file to delete, unless another has taken its name or it has changed."""

    target: str
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "FileRemoval":
        return cls(str(path), *inode_stamp(path.lstat()))

    def is_current(self) -> bool:
        return os.path.lexists(self.target) and inode_stamp(os.lstat(self.target)) == self[1:]


class _Entry(NamedTuple):
    staged: str
    target: str
    length: int | None
    """The file's length before an append, or -1 if there was no file. None for a replacement."""
    lead: str
    """The bytes that an append writes before the staged ones, in hexadecimal."""


class HalfPublishedError(RunError):
    """Publishing stopped with only some files in place. The journal is kept, so that a later run publishes the rest."""


class Journal:
    """The write-ahead log that publishes a commit's files all together, even across a crash."""

    def __init__(self, state: Path) -> None:
        state = state / SHARED_JOURNAL_LINK if (state / SHARED_JOURNAL_LINK).is_symlink() else state
        self.state = state.resolve() if state.name == SHARED_JOURNAL_LINK else state
        self._path = state / "journal.json"
        self._lock = state / "journal.lock"

    def publish(self, changes: Sequence[FileChange], run_id: int, removals: Sequence[FileRemoval] = ()) -> None:
        with closing(acquire_lock(self._lock)):
            # An earlier run may have had other limits than this one.
            if self._path.exists():
                unrestricted(self._complete)
            # Appends go first: they can fill the disk, and they can be undone.
            entries = [_entry(change) for change in sorted(changes, key=lambda change: not change.append)]
            self._write(entries, removals, run_id)
            for done, entry in enumerate(entries):
                try:
                    _apply(entry)
                except OSError as error:
                    if any(earlier.length is None for earlier in entries[:done]):
                        raise self._half_published_error(entry, error, run_id) from None
                    for undone in entries[: done + 1]:
                        _undo(undone)
                    self._path.unlink()
                    raise RunError(f"cannot write {shown(Path(entry.target))}: {reason(error)}") from None
            self._close(entries, removals, run_id)

    def has_pending(self, changes: Sequence[FileChange]) -> bool:
        """True if the journal lists any of these changes, and has yet to complete them."""
        with suppress(FileNotFoundError):
            staged = {entry["staged"] for entry in json.loads(self._path.read_bytes())["entries"]}
            return any(str(change.staged) in staged for change in changes)
        return False

    def recover(self) -> int | None:
        """Completes a journal that a crash left, and returns its run's id."""
        if not self._path.exists():
            return None
        with closing(acquire_lock(self._lock)):
            return unrestricted(self._complete)

    def _complete(self) -> int | None:
        if not self._path.exists():
            return None
        journal = json.loads(self._path.read_bytes())
        if journal["version"] > _VERSION:
            raise RunError(f"a newer Headrace left {self._path}, and must complete it")
        if journal["version"] < _VERSION:
            raise RunError(f"a Headrace older than 0.1.0 left {self._path}. Run any flow with 0.1.0 to complete it.")
        run_id: int = journal["run_id"]
        entries = [_Entry(**entry) for entry in journal["entries"]]
        for entry in entries:
            try:
                if _is_there(Path(entry.staged)):
                    _apply(entry)
            except OSError as error:
                raise self._half_published_error(entry, error, run_id) from None
        self._close(entries, [FileRemoval(**removal) for removal in journal["removals"]], run_id)
        return run_id

    def _write(self, entries: Sequence[_Entry], removals: Sequence[FileRemoval], run_id: int) -> None:
        lists = {"entries": [each._asdict() for each in entries], "removals": [each._asdict() for each in removals]}
        # Another user who shares the project may be the one to complete it, so it is not private.
        write_state(self._path, json.dumps({"version": _VERSION, "run_id": run_id, **lists}).encode(), 0o666)

    def _close(self, entries: Sequence[_Entry], removals: Sequence[FileRemoval], run_id: int) -> None:
        """Makes the removals and deletes the journal. A moved file is removed only once its new name is durable."""
        _sync_folders(entries)
        for removal in removals:
            try:
                _remove(removal)
            except OSError as error:
                raise self._half_published_error(removal, error, run_id) from None
        _sync_folders(removals)
        for entry in entries:
            Path(entry.staged).unlink(missing_ok=True)
        self._path.unlink()

    def _half_published_error(self, entry: _Entry | FileRemoval, error: OSError, run_id: int) -> HalfPublishedError:
        verb = "remove" if isinstance(entry, FileRemoval) else "write"
        return HalfPublishedError(
            f"run {run_id} has published only some of its files: cannot {verb} {entry.target}: {reason(error)}\n"
            f"Mend that, and the next run will publish the rest. To give them up instead, delete {self._path}."
        )


def _entry(change: FileChange) -> _Entry:
    staged, target = str(change.staged), str(change.target)
    if not change.append:
        return _Entry(staged, target, None, "")
    length = change.target.stat().st_size if change.target.exists() else -1
    if length <= 0:
        return _Entry(staged, target, length, change.header.hex())
    with change.target.open("rb") as file:
        file.seek(length - 1)
        return _Entry(staged, target, length, "" if file.read() == change.line_end[-1:] else change.line_end.hex())


def _apply(entry: _Entry) -> None:
    target = Path(entry.target)
    if not os.path.isdir(os.path.dirname(entry.target)):  # noqa: PTH112, PTH120 - Path is slow
        target.parent.mkdir(parents=True, exist_ok=True)
    if entry.length is None:
        os.replace(entry.staged, entry.target)  # noqa: PTH105 - as above
        return
    with target.open("a+b") as file:
        file.seek(max(0, entry.length))
        there = _already_there(file, entry)
        for chunk in _chunks(entry):
            file.write(chunk[there:])
            there = max(0, there - len(chunk))
        sync_file(file)


def _already_there(file: BinaryIO, entry: _Entry) -> int:
    """How much of an append was made before a crash. What anyone else has added since is never written over."""
    there = 0
    for chunk in _chunks(entry):
        found = file.read(len(chunk))
        if not chunk.startswith(found):
            return 0
        there += len(found)
        if len(found) < len(chunk):
            break
    return there


def _chunks(entry: _Entry) -> Iterator[bytes]:
    yield bytes.fromhex(entry.lead)
    with Path(entry.staged).open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _undo(entry: _Entry) -> None:
    if entry.length is None or not Path(entry.target).exists():
        return
    if entry.length < 0:
        Path(entry.target).unlink()
    elif Path(entry.target).stat().st_size > entry.length:
        os.truncate(entry.target, entry.length)


def _is_there(path: Path) -> bool:
    """True if a file exists. Raises OSError if its folder is missing, as on an unmounted disk: it may come back."""
    path.parent.stat()
    return os.path.lexists(path)


def _remove(removal: FileRemoval) -> None:
    if _is_there(Path(removal.target)) and removal.is_current():
        Path(removal.target).unlink()


def _sync_folders(changed: Sequence[_Entry | FileRemoval]) -> None:
    for folder in {os.path.dirname(each.target) for each in changed}:  # noqa: PTH120 - Path is slow
        sync_folder(Path(folder))
