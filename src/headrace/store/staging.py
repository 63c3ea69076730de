"""A phase's files, written aside until it succeeds."""

import errno
import json
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.data.errors import RunError, reason, shown
from headrace.store.journal import Change, Journal
from headrace.store.run_folder import RunFolder

_WRITE_BACK_BYTES = 4 * 2**20


class StagedFile:
    def __init__(self, change: Change, named: Path, is_stream: bool) -> None:
        self.change = change
        self.is_stream = is_stream
        self.is_started = False
        self._named = named
        self._unsent = 0
        old = None if is_stream or not change.target.exists() else change.target.stat()
        # Until it has the old file's permissions, nobody else may open it.
        mode = 0o666 if old is None else 0o600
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
            if self._unsent >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
                # This starts the disk on it now, so that the sync at the end has little left to wait for. It also frees
                # the pages that are already written, so that a large output does not push the input out of the cache.
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                self._unsent = 0

    def prepare(self) -> None:
        with _writing(self._named), self._file:
            self._file.flush()
            os.fsync(self._file.fileno())

    def pour(self) -> None:
        """A device or a pipe is written into, never replaced."""
        with _writing(self._named), self.change.staged.open("rb") as staged, self.change.target.open("ab") as target:
            shutil.copyfileobj(staged, target)

    def discard(self) -> None:
        self.change.staged.unlink(missing_ok=True)
        with suppress(OSError):
            self._file.close()


class Staging:
    """The `Files` of one phase."""

    def __init__(self, folder: RunFolder, journal: Journal) -> None:
        self._folder = folder
        self._journal = journal
        self._files: list[StagedFile] = []
        self._lock = threading.Lock()
        self._is_over = False

    def stage(self, path: Path, *, append: bool = False) -> StagedFile:
        with self._lock, _writing(path):
            if self._is_over:
                raise RunError("the phase is over")
            is_stream = str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())
            target = path if is_stream else Path(os.path.realpath(path))
            if target.is_dir():
                raise OSError(errno.EISDIR, "it is a folder")
            if target.exists() and not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, "it is read-only")
            # Beside the target, a rename can publish it. Missing folders are made only then.
            beside = self._folder.scratch if is_stream else next(folder for folder in target.parents if folder.exists())
            self._require_room(target, beside)
            staged = beside / f".headrace-{os.urandom(8).hex()}.tmp"
            with self._folder.staged.open("a", encoding="ascii") as listing:
                print(json.dumps(str(staged)), file=listing)
            self._files.append(StagedFile(Change(staged, target, append and not is_stream), path, is_stream))
            return self._files[-1]

    def _require_room(self, target: Path, existing: Path) -> None:
        """Finds now what would otherwise stop the publishing halfway."""
        if target.is_relative_to(existing):
            for name in target.relative_to(existing).parts:
                # Raises if the name is one that this disk cannot hold.
                with suppress(FileNotFoundError):
                    (existing / name).lstat()
        for other in (file.change.target for file in self._files):
            if other in target.parents or target in other.parents:
                raise OSError(errno.ENOTDIR, f"{shown(min(other, target))} would be both a file and a folder")

    def prepare(self) -> None:
        """Pipes get their bytes last, but here: a reader may keep them waiting, and publishing cannot be stopped."""
        for file in self._files:
            file.prepare()
        for file in self._files:
            if file.is_stream and not self._is_over:
                file.pour()

    def publish(self) -> None:
        if changes := [file.change for file in self._files if file.is_started and not file.is_stream]:
            self._journal.publish(changes, self._folder.run_id)

    def discard(self) -> None:
        with self._lock:
            self._is_over = True
            for file in self._files:
                file.discard()


def _inherit(target: Path, old: os.stat_result, staged: Path) -> None:
    """Gives the staged file the old one's owner, mode and access lists, as far as this user and this disk allow."""
    mode = stat.S_IMODE(old.st_mode)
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


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {shown(path)}: {reason(error)}") from None
