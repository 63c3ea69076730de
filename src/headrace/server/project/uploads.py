"""Uploads of data files, which appear whole or not at all."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from headrace.data.errors import HeadraceError, shown
from headrace.data.units import size_in_words
from headrace.server.models import ApiError
from headrace.storage.durable import sync_file, sync_folder
from headrace.storage.temporary import TemporaryFiles

_NOT_EXECUTABLE = 0o666


class Uploads:
    """Writes each upload to a hidden file on its target's disk, and gives it the target's name once it is complete."""

    def __init__(self, state: Path, max_bytes: int) -> None:
        """Deletes the hidden files that a server left when it was killed."""
        self._manifests, self._max_bytes = state / "uploads", max_bytes
        self._lock = threading.Lock()
        self._manifests.mkdir(exist_ok=True)
        for folder in self._manifests.iterdir():
            TemporaryFiles(folder, 0).clear_temporary_files()
            shutil.rmtree(folder, ignore_errors=True)

    def check(self, target: Path, size: int, may_replace: bool) -> None:
        """Refuses an upload that could not succeed, before any of it is read."""
        self.check_size(target, size)
        if not (folder := _nearest_existing(target)).is_dir():
            raise HeadraceError(f"{shown(folder)} is not a folder")
        if target.exists() and not target.is_file():
            raise HeadraceError(f"{shown(target)} is there already, and is not a file")
        if target.exists() and not may_replace:
            raise _taken(target)
        if size > (free := shutil.disk_usage(folder).free):
            raise ApiError(507, f"{target.name} does not fit on the disk, which has {size_in_words(free)} free")

    def check_size(self, target: Path, size: int) -> None:
        if size > self._max_bytes:
            limit, hint = size_in_words(self._max_bytes), "The limit is `server: {max_upload: ...}` in headrace.yaml."
            raise ApiError(413, f"{target.name} is larger than the {limit} that an upload may be\n{hint}")

    @contextmanager
    def staged(self, target: Path) -> Iterator[BinaryIO]:
        """An open hidden file, which is deleted afterwards unless it has been published."""
        with TemporaryDirectory(dir=self._manifests) as manifest:
            temporary = TemporaryFiles(Path(manifest), 0)
            try:
                with temporary.new_name(_nearest_existing(target)).open("xb") as file:
                    with suppress(FileNotFoundError):
                        os.fchmod(file.fileno(), target.stat().st_mode & _NOT_EXECUTABLE)
                    yield file
            finally:
                temporary.clear_temporary_files()

    def publish(self, file: BinaryIO, target: Path, may_replace: bool) -> None:
        sync_file(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if may_replace or not _link_if_free(Path(file.name), target):
                Path(file.name).replace(target)
        sync_folder(target.parent)


def _link_if_free(staged: Path, target: Path) -> bool:
    """Gives a file a second name, unless another has taken that meanwhile. False on a disk that has no hard links."""
    try:
        target.hardlink_to(staged)
    except OSError:
        if os.path.lexists(target):
            raise _taken(target) from None
        return False
    return True


def _nearest_existing(target: Path) -> Path:
    return next(each for each in target.parents if each.exists())


def _taken(target: Path) -> ApiError:
    return ApiError(409, f"{shown(target)} is there already\nChoose another name, or ask to `replace` it.")
