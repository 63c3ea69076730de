"""A phase's files, written aside until it succeeds."""

import errno
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from headrace.data.errors import RunError, reason, shown
from headrace.flow import fence, paths
from headrace.flow.settings import STANDARD_STREAM
from headrace.store.journal import Change, Journal, Removal
from headrace.store.temporary import Temporary

Item = TypeVar("Item")

_WRITE_BACK_BYTES = 4 * 2**20


class StagedFile:
    def __init__(self, change: Change, named: Path, is_stream: bool, new_mode: int) -> None:
        self.change = change
        self.is_stream = is_stream
        self.is_started = False
        self._named = named
        self._unsent = 0
        old = None if is_stream or not change.target.exists() else change.target.stat()
        # Until it has the old file's permissions, nobody else may open it.
        mode = new_mode if old is None else 0o600
        self._file = open(change.staged, "xb", opener=lambda path, flags: os.open(path, flags, mode))  # noqa: SIM115
        if old is not None and not change.append:
            _inherit(change.target, old, change.staged)

    def start(self, *, header: bytes, line_end: bytes) -> None:
        self.is_started = True
        if self.change.append:
            self.change = self.change._replace(header=header, line_end=line_end)
        else:
            self.write(header)

    def write(self, data: bytes) -> None:
        with _writing(self._named):
            self._unsent += self._file.write(data)
            if self._unsent >= _WRITE_BACK_BYTES:
                start_writing_back(self._file)
                self._unsent = 0

    def __getstate__(self) -> dict[str, object]:
        """Once it is finished."""
        return {**self.__dict__, "_file": None}

    def leave_gap(self, size: int) -> tuple[Path, int]:
        with _writing(self._named):
            if self._unsent:
                # Over a network, a header that is sent late could take its whole page along.
                self._file.flush()
                os.fsync(self._file.fileno())
                self._unsent = 0
            return self.change.staged, self._file.seek(size, os.SEEK_CUR) - size

    def withdraw(self) -> None:
        self.is_started = False

    def finish(self) -> None:
        if self._file is not None and not self._file.closed:
            with _writing(self._named), self._file:
                self._file.flush()
                os.fsync(self._file.fileno())

    def pour(self) -> None:
        """A device or a pipe is written into, never replaced."""
        is_standard = self._named == STANDARD_STREAM
        with (
            _writing(self._named),
            self.change.staged.open("rb") as staged,
            open(1 if is_standard else self.change.target, "ab", closefd=not is_standard) as target,
        ):
            shutil.copyfileobj(staged, target)

    def discard(self) -> None:
        self.change.staged.unlink(missing_ok=True)
        with suppress(OSError):
            if self._file is not None:
                self._file.close()


class Staging:
    """The `Files` of one phase."""

    def __init__(self, folder: Temporary, journal: Journal, new_mode: int = 0o666) -> None:
        """`new_mode` is the most that a new file allows."""
        self._new_mode = new_mode
        self._folder = folder
        self._journal = journal
        self._files: list[StagedFile] = []
        self._copies: list[Change] = []
        self._removals: dict[Path, Removal] = {}
        self._sources: dict[Path, Removal] = {}
        """Each file that is copied, moved or deleted, as it was then."""
        self._targets: set[Path] = set()
        self._folders: set[Path] = set()
        self._new: list[Path] = []
        """The targets that must replace nothing."""
        self._gathered: dict[Path, tuple[list[Any], Callable[[Sequence[Any]], None]]] = {}
        self._lock = threading.Lock()
        self._is_over = False

    def stage(self, path: Path, *, append: bool = False) -> StagedFile:
        with self._lock, _writing(path):
            is_stream = paths.is_stream(path)
            _check_changeable(path)
            change = Change(self._new_name(self._folder.scratch), path) if is_stream else self._change_to(_real(path))
            self._files.append(
                StagedFile(change._replace(append=append and not is_stream), path, is_stream, self._new_mode)
            )
            return self._files[-1]

    def gather(self, path: Path, part: Item, write: Callable[[Sequence[Item]], None]) -> None:
        self._gathered.setdefault(_real(path), ([], write))[0].append(part)

    def copy(self, source: Path, target: Path, *, is_move: bool, may_replace: bool) -> None:
        """Raises OSError if the source is at fault."""
        source, target = _entry(source), _entry(target)
        with source.open("rb") as content, self._lock:
            removal = self._removal_of(source) if is_move else None
            with _writing(target):
                change = self._change_to(target)
                self._copies.append(change)
                self._new += [change.target] * (not may_replace)
                self._sources.setdefault(_real(source), Removal.of(_real(source)))
                # A second name costs nothing, but two files that are to last must not be one.
                if removal is None or source in self._removals or not _linked(source, change.staged):
                    _copy(content, source, change.staged)
            if removal is not None:
                self._removals[source] = removal

    def delete(self, path: Path) -> None:
        path = _entry(path)
        with self._lock:
            self._removals[path] = self._removal_of(path)
            self._sources.setdefault(_real(path), Removal.of(_real(path)))

    @property
    def has_changes(self) -> bool:
        return bool(self._targets or self._removals or self._gathered)

    @property
    def has_removals(self) -> bool:
        return bool(self._removals)

    def delete_own(self, path: Path) -> None:
        """A file in the project's state."""
        self._removals[path] = Removal.of(path)

    def is_staged(self, path: Path) -> bool:
        return _entry(path) in self._targets

    def _removal_of(self, path: Path) -> Removal:
        _check_changeable(path)
        if not os.access(path.parent, os.W_OK):
            raise OSError(errno.EACCES, "its folder is read-only", str(path))
        return Removal.of(path)

    def _change_to(self, target: Path) -> Change:
        """Finds now what would otherwise stop the publishing halfway."""
        _check_changeable(target)
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        beside = folder_beside(target)
        for name in target.relative_to(beside).parts:
            # Raises if the name is one that this disk cannot hold.
            with suppress(FileNotFoundError):
                (beside / name).lstat()
        self._claim(target)
        return Change(self._new_name(beside), target)

    def _claim(self, target: Path) -> None:
        if target in self._targets:
            raise OSError(errno.EEXIST, "this phase writes it twice")
        for both in [target] if target in self._folders else self._targets.intersection(target.parents):
            raise OSError(errno.ENOTDIR, f"{shown(both)} would be both a file and a folder")
        self._targets.add(target)
        self._folders.update(target.parents)

    def _new_name(self, folder: Path) -> Path:
        if self._is_over:
            raise RunError("the phase is over")
        return self._folder.new_name(folder)

    def __getstate__(self) -> dict[str, object]:
        """Once it is finished."""
        return {**self.__dict__, "_lock": None, "_gathered": {}}

    def finish(self) -> None:
        for parts, write in self._gathered.values():
            write(parts)
        for file in self._files:
            file.finish()

    def take_over(self, other: "Staging") -> None:
        """What another process has staged for the same phase, and finished."""
        for change in (*(file.change for file in other._files), *other._copies):
            if not os.path.lexists(change.staged):
                raise RunError(f"{shown(change.target)} was written on a worker, in a folder that is not shared")
        for target in other._targets:
            with _writing(target):
                self._claim(target)
        self._files += other._files
        self._copies += other._copies
        self._new += other._new
        self._removals |= other._removals
        self._sources |= other._sources

    def prepare(self) -> None:
        """Pipes get their bytes last, but here: a reader may keep them waiting, and publishing cannot be stopped."""
        self.finish()
        for path in sorted(self._targets & (self._sources.keys() | self._removals.keys())):
            raise RunError(
                f"{shown(path)} is written in the phase that copies, moves or deletes it\n"
                "Give one of the two steps a later `phase`."
            )
        for path, was in self._sources.items():
            if not was.is_current():
                raise RunError(f"{shown(path)} changed before it could be copied, moved or deleted")
        if taken := next(filter(os.path.lexists, self._new), None):
            raise RunError(f"{shown(taken)} appeared while the phase ran, and would be replaced")
        for file in self._files:
            if file.is_stream and not self._is_over:
                file.pour()

    def publish(self) -> None:
        changes = [file.change for file in self._files if file.is_started and not file.is_stream] + self._copies
        if changes or self._removals:
            self._journal.publish(changes, self._folder.run_id, list(self._removals.values()))

    def discard(self) -> None:
        with self._lock:
            self._is_over = True
            for file in self._files:
                file.discard()
            for change in self._copies:
                change.staged.unlink(missing_ok=True)


def start_writing_back(file: BinaryIO) -> None:
    """This starts the disk on it now, so that the sync at the end has little left to wait for. It also frees the pages
    that are already written, so that a large output does not push the input out of the cache.
    """
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def folder_beside(target: Path) -> Path:
    """From there, a rename can publish it. Missing folders are made only then."""
    return next(folder for folder in target.parents if folder.exists())


def _check_changeable(path: Path) -> None:
    if why := fence.why_not_changed(path):
        raise OSError(errno.EACCES, f"it {why}", str(path))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _entry(path: Path) -> Path:
    """One name for a file, whichever links lead to its folder. A link that it is itself is not followed."""
    return _real(path.parent) / path.name


def _linked(source: Path, staged: Path) -> bool:
    """False across disks, and on those that have no links."""
    with suppress(OSError):
        if not source.is_symlink():
            staged.hardlink_to(source)
            return True
    return False


def _copy(content: BinaryIO, source: Path, staged: Path) -> None:
    with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as copy:
        shutil.copyfileobj(content, copy)
        copy.flush()
        os.fsync(copy.fileno())
    status = source.stat()
    _inherit(source, status, staged)
    os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))


def _inherit(target: Path, old: os.stat_result, staged: Path) -> None:
    """Gives the staged file the old one's owner, mode and access lists, as far as this user and this disk allow.

    Confined work makes nothing executable.
    """
    mode = stat.S_IMODE(old.st_mode) & ~(0o7111 if fence.is_confined() else 0)
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(staged, *owner)
    with suppress(PermissionError):
        shutil.copystat(target, staged)
        os.utime(staged)
        if staged.stat().st_gid != old.st_gid:
            # What one group was allowed must not pass to another.
            staged.chmod(mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3)
        elif mode != stat.S_IMODE(old.st_mode):
            staged.chmod(mode)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {shown(path)}: {reason(error)}") from None
