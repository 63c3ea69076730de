"""What the steps of a flow that keeps running have done with one parcel's files. Rows can wait for long there."""

import os
from pathlib import Path

Stamp = tuple[int, int]
"""A file's size, and when it was modified, in nanoseconds."""

_ALL, _GIVEN = "", "job "


def key_of(path: Path) -> str:
    """A path may hold a secret."""
    from hashlib import blake2b

    return blake2b(os.fsencode(path), digest_size=16).hexdigest()


def key_within(project: Path, path: Path) -> str:
    """It stays the same if the project is moved."""
    return key_of(path.relative_to(project) if path.is_relative_to(project) else path)


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Trail:
    def __init__(self) -> None:
        self.read: dict[str, Stamp | None] = {}
        """None for a file that could not be."""
        self.taken: dict[Path, Stamp | None] = {}
        """Those that are moved or deleted."""

    def note_reading(self, path: Path) -> None:
        self.read.setdefault(_real_key(path), stamp_of(path))

    def note_given_to_job(self, path: Path) -> None:
        """That does not say that it was read."""
        self.read.setdefault(_GIVEN + _real_key(path), stamp_of(path))

    def note_unread(self, path: Path | None) -> None:
        """None is all that the reader would have read."""
        self.read[_ALL if path is None else _real_key(path)] = None

    def note_taken(self, path: Path) -> None:
        self.taken[path] = stamp_of(path)

    def why_needed(self, path: Path, is_known_bad: bool) -> str | None:
        """A step that was given an error row may take a file that could not be read."""
        if self.read.get(_GIVEN + (key := _real_key(path)), now := stamp_of(path)) != now:
            return "has changed since a job was given it"
        if key not in self.read and _ALL not in self.read:
            return None
        if (stamp := self.read.get(key)) is None:
            return None if is_known_bad else "has not been read"
        return None if stamp == now else "has changed since it was read"

    @staticmethod
    def taken_fact(key: str) -> str:
        """The name under which a watching step is told that this flow took a file away."""
        return f"{key} taken"


def _real_key(path: Path) -> str:
    return key_of(Path(os.path.realpath(path)))
