"""Access to the project's flows and scripts by their names in the API, which cannot lead outside the project."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import HeadraceError, quoted, shown
from headrace.server.access.roles import Principal
from headrace.server.models import ApiError
from headrace.server.project.line_ends import encoded_like
from headrace.settings.loading import MOST_CHARACTERS
from headrace.settings.project import project_folder
from headrace.settings.sandbox import (
    AUTHORS_FILE,
    CODE_NAME,
    FLOW_NAME,
    UNTRUSTED_MARKER_FILE,
    SandboxPolicy,
    UserLimits,
)
from headrace.storage.durable import write_atomically
from headrace.storage.versioned import read_entries, write_entries

_VERSION_DIGITS = 32


class SavedFile(NamedTuple):
    """A file's text and its version, which is a digest of its content."""

    text: str
    version: str


class ProjectFiles:
    """Reads and writes the project's files, with path checks, version checks and a record of who wrote each."""

    def __init__(self, policy: SandboxPolicy) -> None:
        self.folder = Path(policy.project)
        self._policy = policy
        self._authors = Path(policy.state, AUTHORS_FILE)

    def path_of(self, name: str, may_be_code: bool = False) -> Path:
        """The validated path of the file with this name, which need not exist."""
        parts, path = name.split("/"), self.folder / name
        if not name.isprintable() or "\\" in name or len(name) > 1000 or any(part[:1] in ("", ".") for part in parts):
            raise HeadraceError(
                f"{quoted(name)} is not a flow's name\nGive its path from the project, with no ./ or hidden part."
            )
        if not (CODE_NAME if may_be_code else FLOW_NAME).fullmatch(path.name):
            others = ", .py, .sh or .sql" if may_be_code else ""
            raise HeadraceError(f"{quoted(name)} does not end in .flow.yaml or .flow.json{others}")
        if os.path.realpath(path) != str(path) or self._policy.is_reserved(path):
            raise HeadraceError(f"{name} is behind a link, or in a folder that belongs to Headrace itself")
        return path

    def existing(self, name: str) -> Path:
        if not (path := self.path_of(name)).is_file():
            raise ApiError(404, f"there is no flow {quoted(name)}")
        return path

    def runnable(self, name: str, may_be_gone: bool = False) -> Path:
        """The path of a flow that this server can run. `may_be_gone` allows for a file deleted while it runs."""
        path = self.path_of(name) if may_be_gone else self.existing(name)
        if os.environ.get("HEADRACE_HOME") and project_folder(path.parent) != self.folder:
            raise ApiError(409, f"{name} is of another project, and two cannot share HEADRACE_HOME")
        return path

    def names(self) -> list[str]:
        found = []
        for folder, inner, files in os.walk(self.folder):
            is_virtualenv = "pyvenv.cfg" in files
            inner[:] = [name for name in inner if not (is_virtualenv or name.startswith(".") or name == "node_modules")]
            found += [Path(folder, name) for name in files if ".flow." in name.lower() and FLOW_NAME.fullmatch(name)]
        return sorted(filter(self._is_a_flow, (path.relative_to(self.folder).as_posix() for path in found)))

    def _is_a_flow(self, name: str) -> bool:
        try:
            return self.path_of(name).is_file()
        except HeadraceError:
            return False

    def read(self, path: Path) -> SavedFile | None:
        if not path.is_file():
            return None
        if path.stat().st_size > 4 * MOST_CHARACTERS:
            raise HeadraceError(f"{shown(path)} is larger than a flow may be")
        content = path.read_bytes()
        try:
            return SavedFile(content.decode("utf-8-sig").replace("\r\n", "\n"), _version(content))
        except UnicodeDecodeError:
            hint = f"Save it as UTF-8, or replace it. Its version is {_version(content)}."
            raise HeadraceError(f"{shown(path)} is not UTF-8 text\n{hint}") from None

    def version(self, path: Path) -> str | None:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file_digest(file, sha256).hexdigest()[:_VERSION_DIGITS]

    def check_version(self, path: Path, version: str | None) -> None:
        if version != (found := self.version(path)):
            what = "has changed since that version" if found else "has been deleted"
            hint = "Read it again, and make your change to that."
            raise ApiError(409, f"{shown(path)} {what if version else 'is there already'}\n{hint}")

    def write(self, path: Path, text: str, by: Principal, entry: str | None = None) -> str:
        """Writes a file, keeping its line ends and BOM, and returns its version. With `entry`, `by` wrote only that."""
        content = encoded_like(path.read_bytes() if path.is_file() else b"", text)
        with self.authored(entry or path, by):
            write_atomically(path, content, 0o777 if by.may_run_code and text.startswith("#!") else 0o666)
        return _version(content)

    @contextmanager
    def authored(self, target: Path | str, by: Principal) -> Iterator[None]:
        """Records an author's limits around a change: new ones before it, and old ones dropped after it, so that
        nothing is ever trusted more than its author. They outlast a deletion, as a run may just have read the file.
        """
        with self._limited(target, by.limits):
            yield

    def moving(self, old: Path, new: Path) -> AbstractContextManager[None]:
        """Like `authored`, around the renaming of a file, which keeps the limits of whoever last saved it."""
        return self._limited(new, self._policy.author_of(old) or UserLimits(""))

    @contextmanager
    def _limited(self, target: Path | str, limits: UserLimits) -> Iterator[None]:
        key = self._policy.key_of(target)
        if is_limited := limits.is_confined or bool(limits.withheld):
            self._record_limits(key, limits.together_with(self._policy.author_of(target) or limits))
        yield
        self._record_limits(key, limits if is_limited else None)

    def record_untrusted_user(self) -> None:
        if not (marker := Path(self._policy.state, UNTRUSTED_MARKER_FILE)).exists():
            marker.touch()

    def confined_by(self, path: Path) -> str | None:
        return author.name if (author := self._policy.author_of(path)) and author.is_confined else None

    def _record_limits(self, key: str, limits: object) -> None:
        entries = read_entries(self._authors)
        if limits is not None or key in entries:
            write_entries(self._authors, {name: each for name, each in (entries | {key: limits}).items() if each})


def _version(content: bytes) -> str:
    return sha256(content).hexdigest()[:_VERSION_DIGITS]
