"""Which files a run, or one parcel of an always-on flow, has listed, read and removed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace.sdk.effects import IncompleteCause
from headrace.storage.file_identity import Stamp, real_key, stamp_of
from headrace.storage.patterns import is_match

_ALL, _GIVEN, _LISTED, _JOB_DONE, _JOB_FAILED = "", "job ", "listed ", "job done ", "job failed "
_READ_BY_JOB = "read by job "


class FileReadLog:
    """A log of the files that steps have read, so that none is moved or deleted before its rows are stored."""

    def __init__(self) -> None:
        self.read: dict[str, Stamp | None] = {}
        """The stamp of each file when it was read, by its key. None for a file that could not be read."""
        self.parcel_keys: dict[int, str] = {}
        """If a reader has read one file for each of several parcels: the key of each parcel's file."""
        self.opened: set[str] = set()
        """The files that have given rows, even if a part of them could not be read."""
        self.progress_keys: dict[str, str] = {}
        """The files that `only_new` has listed, each with its key in the saved progress."""
        self.is_resumed = False
        """True if another process has run the earlier phases."""
        self.empty: list[tuple[str, IncompleteCause, str]] = []
        """The readers that had nothing to read, each with why and with a message."""
        self.removed: dict[Path, Stamp | None] = {}
        """The files that have been moved or deleted."""
        self.in_flight: Mapping[str, Stamp | None] = {}
        """In an always-on flow, this step's entries for parcels that are still in the queues."""
        self.has_skipped = False
        """True once a file has been left out because its rows are still in the queues."""

    def add(self, other: "FileReadLog") -> None:
        """Adds what another process has logged for the same run."""
        self.read = other.read | self.read | {key: None for key, stamp in other.read.items() if stamp is None}
        self.opened |= other.opened
        self.progress_keys |= other.progress_keys
        self.empty += other.empty

    def take_listed(self, path: Path, size: int, microseconds: int) -> bool:
        """Logs a file that is about to be listed. Returns False if it is in flight already, and must be left out."""
        if self.in_flight.get(key := _LISTED + real_key(path)) == (size, microseconds):
            self.has_skipped = True
            return False
        self.read[key] = size, microseconds
        return True

    def is_in_flight(self, path: Path) -> bool:
        """True if an earlier parcel has the rows of the file as it is now."""
        is_so = bool(self.in_flight) and self.in_flight.get(real_key(path), ()) in (stamp_of(path), None)
        self.has_skipped |= is_so
        return is_so

    def note_reading(self, path: Path) -> str:
        """Logs a file that is about to be read, and returns its key for `note_opened`."""
        self.read.setdefault(key := real_key(path), stamp_of(path))
        return key

    def note_opened(self, key: str) -> None:
        self.opened.add(key)

    def note_given_to_job(self, path: Path) -> None:
        """Logs that a job was given a file, which does not mean that the job has read it."""
        self.read.setdefault(_GIVEN + real_key(path), stamp_of(path))

    def note_job_outcome(self, path: Path, has_succeeded: bool) -> None:
        self.read[(_JOB_DONE if has_succeeded else _JOB_FAILED) + real_key(path)] = 0, 0

    def all_jobs_failed(self, key: str) -> bool:
        """True for a file that no reader has read, and whose jobs have all failed or been skipped."""
        return _JOB_FAILED + key in self.read and _JOB_DONE + key not in self.read and key not in self.read

    def consumed(self, outputs: Sequence[Path]) -> dict[str, Stamp]:
        """The listed and read files and the outputs, timed in microseconds, for the run that has started this one."""
        stamps = self.read | {real_key(path): stamp_of(path) for path in outputs}
        known = {key: stamp for key, stamp in stamps.items() if stamp is not None}
        found = {key.removeprefix(_LISTED): stamp for key, stamp in known.items() if key.startswith(_LISTED)}
        found |= {key: (size, time // 1000) for key, (size, time) in known.items() if " " not in key}
        return {key: stamp for key, stamp in found.items() if not self.all_jobs_failed(key)}

    def note_read_by_job(self, files: Mapping[str, Sequence[int]]) -> None:
        """Logs the files that a successful job has `consumed`."""
        self.read |= {_READ_BY_JOB + key: (size, time) for key, (size, time) in files.items()}

    def why_job_needs(self, path: Path, jobs: Sequence[tuple[str, Path]]) -> str | None:
        """Why a file must stay, if it matches the pattern of one of these jobs and none has read it as it is now."""
        job = next((job for job, pattern in jobs if is_match(Path(os.path.realpath(path)), pattern)), None)
        if job is None or (stamp := stamp_of(path)) is None:
            return None
        is_read = self.read.get(_READ_BY_JOB + real_key(path)) == (stamp[0], stamp[1] // 1000)
        return None if is_read else f"the job of step {job} has not read it"

    def forget_failed_jobs(self) -> None:
        self.read = {key: stamp for key, stamp in self.read.items() if not key.startswith(_JOB_FAILED)}

    def note_progress_key(self, path: Path, key: str) -> None:
        self.progress_keys[real_key(path)] = key

    def note_unread(self, path: Path | None) -> None:
        """Logs that a file could not be read. None stands for all that the reader would have read."""
        self.read[_ALL if path is None else real_key(path)] = None

    def note_removed(self, path: Path) -> None:
        self.removed[path] = stamp_of(path)

    def why_needed(self, path: Path, is_known_bad: bool) -> str | None:
        """Why a file must not be removed, if so. A step that was given an error row may remove an unreadable file."""
        if self.read.get(_GIVEN + (key := real_key(path)), now := stamp_of(path)) != now:
            return "has changed since a job was given it"
        if self.all_jobs_failed(key):
            return "has not been loaded by its job"
        if key not in self.read and _ALL not in self.read:
            return None
        if (stamp := self.read.get(key)) is None:
            return None if is_known_bad else "has not been read"
        return None if stamp == now else "has changed since it was read"

    @staticmethod
    def removed_fact(key: str) -> str:
        """The key under which a watching step is told that this flow has removed a file."""
        return f"{key} taken"
