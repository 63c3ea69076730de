"""The project's data files as one user may list, read and change them, under the rules of confined work."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO, Literal

from headrace.data.errors import HeadraceError, quoted, shortened
from headrace.server.models import ApiError
from headrace.settings.sandbox import CODE_NAME, SandboxPolicy

Order = Literal["name", "newest"]

_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_PATH = 1000
_IS_CODE = "is a flow or a script, not a data file"


class DataFiles:
    """Turns the names in a request into checked paths. A name is absolute, or a path from the project's folder.

    Whatever the user's grants, flows, scripts, hidden files and Headrace's own files are out of reach.
    """

    def __init__(self, policy: SandboxPolicy, *more_folders: str) -> None:
        """`more_folders` are open to this user, besides the allowed folders."""
        self._policy = policy._replace(allowed=list(dict.fromkeys([*policy.allowed, *more_folders])))
        self._project = Path(policy.project)

    @property
    def allowed_folders(self) -> list[str]:
        return [self.name_of(Path(each)) for each in self._policy.allowed if self.may_add_to(Path(each))]

    def name_of(self, path: Path) -> str:
        """A path's name in the API. That of the project's folder is empty."""
        return "/".join(path.relative_to(self._project).parts) if path.is_relative_to(self._project) else str(path)

    def may_add_to(self, folder: Path) -> bool:
        return not self._policy.why_folder_unreadable(folder / "any file")

    def folder(self, name: str) -> Path:
        """The real path of a folder that may be listed. It need not exist."""
        path = Path(os.path.realpath(self._path_of(name)))
        if not self._leads_to_allowed(path):
            _refuse(name, self._policy.why_unreadable(path))
        return path

    def entries(self, folder: Path, search: str, order: Order, with_code: bool) -> list[os.DirEntry[str]]:
        """A folder's entries in order, with folders first. Check each with `is_listed`, which is too slow for all."""
        words = search.casefold().split()

        def is_wanted(entry: os.DirEntry[str]) -> bool:
            is_left_out = _NOT_IN_A_NAME.search(entry.name) or (not with_code and CODE_NAME.fullmatch(entry.name))
            return not (is_left_out or entry.name[0] == ".") and all(word in entry.name.casefold() for word in words)

        def keyed(found: Iterator[os.DirEntry[str]]) -> Iterator[tuple[bool, int, str, str, os.DirEntry[str]]]:
            for entry in filter(is_wanted, found):
                with suppress(OSError):
                    if (is_file := entry.is_file()) or entry.is_dir():
                        age = -entry.stat().st_mtime_ns if is_file and order == "newest" else 0
                        yield is_file, age, entry.name.casefold(), entry.name, entry

        if str(folder) in self._policy.allowed and not folder.exists():
            return []
        with os.scandir(folder) as found:
            return [each[-1] for each in sorted(keyed(found))]

    def is_listed(self, path: Path) -> bool:
        return self._leads_to_allowed(path) or not self._policy.why_unreadable(path)

    def readable(self, name: str) -> Path:
        """The real path of a data file that may be read. It need not exist."""
        path = self._path_of(name)
        real = Path(os.path.realpath(path))
        is_code = any(CODE_NAME.fullmatch(each.name) for each in (path, real))
        _refuse(name, _IS_CODE if is_code else self._policy.why_unreadable(path))
        return real

    def changeable(self, name: str) -> Path:
        """The path of a file or a folder that may be made, replaced or deleted. Its last part may be a link."""
        self.readable(name)
        given = self._path_of(name)
        path = Path(os.path.realpath(given.parent), given.name)
        if given.name in ("", "..") or str(path) in (*self._policy.allowed, self._policy.project):
            raise HeadraceError(f"{quoted(name)} is not inside a folder of data files")
        _refuse(name, "is hidden" if given.name.startswith(".") else self._policy.why_unchangeable(path))
        for folder in takewhile(lambda each: not each.exists(), path.parents):
            _refuse(self.name_of(folder), self._policy.why_unchangeable(folder))
        return path

    def unused_name(self, path: Path) -> str:
        """A name such as `sales (2).csv.gz`, for a file that is to be kept beside this one."""
        stem, dot, ending = path.name.partition(".")
        names = (path.with_name(f"{stem} ({number}){dot}{ending}") for number in count(2))
        return self.name_of(next(each for each in names if not os.path.lexists(each)))

    def _leads_to_allowed(self, path: Path) -> bool:
        """Whether a folder of the project must be passed on the way to an allowed one."""
        is_above = any(path in Path(each).parents for each in self._policy.allowed)
        return path == self._project or (is_above and path.is_relative_to(self._project))

    def _path_of(self, name: str) -> Path:
        if _NOT_IN_A_NAME.search(name) or len(name) > _MAX_PATH:
            raise HeadraceError(f"{quoted(shortened(name, 100))} is not a path")
        return self._project / name


def open_file(path: Path, name: str) -> BinaryIO:
    """Opens a regular file to read. A pipe is refused, without waiting for its other end."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        raise ApiError(404, f"there is no file {quoted(name)}") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise HeadraceError(f"{quoted(name)} is not a file")
    return os.fdopen(descriptor, "rb")


def _refuse(name: str, why: str | None) -> None:
    if why:
        raise ApiError(403, f"{name} {why}")
