"""How Headrace recognises a file again, and tells whether it has changed."""

import os
from pathlib import Path

Stamp = tuple[int, int]
"""A file's size and its modification time in nanoseconds. A file whose stamp is the same counts as unchanged."""


def stamp_from(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def stamp_of(path: Path) -> Stamp | None:
    """None if the file is missing or out of reach."""
    try:
        return stamp_from(path.stat())
    except (OSError, ValueError):
        return None


def inode_stamp(status: os.stat_result) -> tuple[int, int, int]:
    """The inode and the stamp, which also show that another file has taken the name."""
    return status.st_ino, *stamp_from(status)


def key_of(path: Path | str) -> str:
    """A digest to store in place of a path, which may hold a secret."""
    import hashlib

    return hashlib.blake2b(os.fsencode(path), digest_size=16).hexdigest()


def key_within(project: Path, path: Path) -> str:
    """A key that stays the same if the project's folder is moved."""
    return key_of(path.relative_to(project) if path.is_relative_to(project) else path)


def real_key(path: Path) -> str:
    """A key that is the same for every link to a file."""
    return key_of(os.path.realpath(path))
