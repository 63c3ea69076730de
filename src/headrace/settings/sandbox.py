"""The sandbox policy: which files and secrets a process that the server has started may use.

A process starts with the limits of whoever asked for the work, and takes on those of each author whose flow, service
or parameter set it loads. An *untrusted* user is one who lacks the grant `run_code`, and their work is *confined* to
the allowed folders. The policy is kept in the environment, so that jobs inherit it. Without a server there is none.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, shown
from headrace.storage.versioned import read_entries

VARIABLE = "HEADRACE_FENCE"
ACCOUNT_PREFIX = "serviceaccount-"
AUTHORS_FILE = "authors.json"
"""The file in the server's state with the `UserLimits` of whoever last saved each resource, if they have any."""
UNTRUSTED_MARKER_FILE = "strangers"
"""A marker file that exists once an untrusted user has asked for a change or a run."""

FLOW_NAME = re.compile(r".+\.flow\.(?:yaml|yml|json)", re.IGNORECASE | re.DOTALL)
CODE_NAME = re.compile(rf"{FLOW_NAME.pattern}|.*\.(?:py|pyc|pth|so|sh|sql)", re.IGNORECASE | re.DOTALL)
PROJECT_FILE = "headrace.yaml"

_TEST_NAME = re.compile(r".+\.test\.(?:yaml|json)", re.IGNORECASE | re.DOTALL)


class UserLimits(NamedTuple):
    """The restrictions on one user: whether their work is confined, and which secrets it may not use."""

    name: str
    is_confined: bool = False
    withheld: Sequence[str] = ()
    """The names of forbidden secrets and service accounts. An account stands for all of its secrets."""

    def together_with(self, other: "UserLimits") -> "UserLimits":
        name = other.name if other.is_confined and not self.is_confined else self.name
        return UserLimits(name, self.is_confined or other.is_confined, sorted({*self.withheld, *other.withheld}))


class SandboxPolicy(NamedTuple):
    """The folders and secrets that a process may use, with the reason for each restriction."""

    project: str
    state: str
    allowed: Sequence[str]
    reserved: Sequence[str]
    """Headrace's own files and folders, forbidden even in an allowed folder. These four fields hold real paths."""
    why_confined: str = ""
    """Why the work is confined to the allowed folders. Empty if it is not."""
    withheld: Mapping[str, str] = {}
    """The forbidden secrets and service accounts, each with the reason."""
    has_untrusted_caller: bool = False
    """Whether an untrusted user chose the work's settings or its working directory."""
    used_accounts: Sequence[str] = ()
    """The service accounts whose secrets the work has been given."""

    def narrowed(self, limits: UserLimits, action: str) -> "SandboxPolicy":
        """The policy with a user's limits added. `action` is what that user did, such as "started it"."""
        said = f"{limits.name} {action}"
        own = f"{said}, and lacks the grant `run_code`" if limits.is_confined else ""
        return self._replace(
            why_confined=self.why_confined or own,
            withheld={**dict.fromkeys(limits.withheld, f"{said}, and has a lower role"), **self.withheld},
        )

    def why_unreadable(self, path: Path) -> str | None:
        """Why confined work may not read a path, or None. Flows and code are readable anywhere in the project."""
        real = Path(os.path.realpath(path))
        if self.is_reserved(real) or real.name.lower() == PROJECT_FILE:
            return "belongs to Headrace itself"
        roots = [*self.allowed, self.project] if CODE_NAME.fullmatch(real.name) else self.allowed
        relative = [real.relative_to(root).parts for root in roots if real.is_relative_to(root)]
        if not relative:
            return "is outside the project's allowed folders"
        return "is hidden" if all(any(part.startswith(".") for part in parts) for parts in relative) else None

    def why_folder_unreadable(self, path: Path) -> str | None:
        """Why confined work may not read the folder that holds a path, whatever the path's name and target."""
        return self.why_unreadable(path.with_name("any file"))

    def why_unchangeable(self, path: Path) -> str | None:
        """Why confined work may not change a file, or None. Changing code would let it run as another user."""
        real = Path(os.path.realpath(path))
        if any(CODE_NAME.fullmatch(each.name) or each.name.lower() == PROJECT_FILE for each in (path, real)):
            return "is a flow, a script or a project's file"
        if any(_TEST_NAME.fullmatch(each.name) for each in (path, real)):
            return "is a flow's test, which can hold code"
        if path.is_symlink() and self.why_folder_unreadable(path):
            return "is a link outside the project's allowed folders"
        return "is a program" if _is_program(real) else None

    def is_reserved(self, real: Path) -> bool:
        """Whether a real path is Headrace's own. It ignores the case of letters, as some disks do."""
        folded = Path(_folded(str(real)))
        return any(folded.is_relative_to(_folded(each)) for each in (self.state, *self.reserved))

    def author_of(self, resource: Path | str) -> UserLimits | None:
        """The limits of whoever last saved a resource. A file that any confined flow could write is untrusted.

        Names that some disks take for the same one have the limits of them all.
        """
        key, entries = _folded(self.key_of(resource)), read_entries(Path(self.state, AUTHORS_FILE))
        if found := [UserLimits(*limits) for name, limits in entries.items() if _folded(name) == key]:
            return reduce(UserLimits.together_with, found)
        if isinstance(resource, str) or not Path(self.state, UNTRUSTED_MARKER_FILE).exists():
            return None
        is_protected = self.why_unreadable(resource) or CODE_NAME.fullmatch(resource.resolve().name)
        return None if is_protected else UserLimits("", True, ["*"])

    def key_of(self, resource: Path | str) -> str:
        return resource if isinstance(resource, str) else os.path.relpath(os.path.realpath(resource), self.project)

    def as_text(self) -> str:
        return json.dumps(self)


def current() -> SandboxPolicy | None:
    return _parsed(text) if (text := os.environ.get(VARIABLE)) else None


def apply_author_limits(resource: Path | str) -> None:
    """Adds the limits of a resource's author to this process's policy. Call it once the resource has been read.

    A resource is a file, or words such as `service db`. Raises FlowError if its author may not use a service account
    that is in use already.
    """
    if (policy := current()) is None or (author := policy.author_of(resource)) is None:
        return
    name = shown(resource) if isinstance(resource, Path) else resource
    if author.name:
        policy = policy.narrowed(author, f"last saved {name}")
    else:
        why = f"any flow could have written {name}, as its name is not that of a flow or a script"
        policy = policy._replace(why_confined=policy.why_confined or why, withheld={"*": why, **policy.withheld})
    for account in policy.used_accounts:
        _refuse_if_withheld(account, policy)
    os.environ[VARIABLE] = policy.as_text()


def has_untrusted_author(resource: Path | str) -> bool:
    author = policy.author_of(resource) if (policy := current()) else None
    return author is not None and author.is_confined


def untrusted_caller_environment() -> dict[str, str]:
    """The environment variables for work whose settings or working directory an untrusted user chose."""
    return {VARIABLE: policy._replace(has_untrusted_caller=True).as_text()} if (policy := current()) else {}


def has_untrusted_caller() -> bool:
    return (policy := current()) is not None and policy.has_untrusted_caller


def is_confined() -> bool:
    return _confining() is not None


def why_not_read(path: Path) -> str | None:
    """Why this process may not read a path, worded to follow the path in a message. None if it may."""
    if (policy := _confining()) is None:
        return None
    return (why := policy.why_unreadable(path)) and f"{why}, and this work is confined: {policy.why_confined}"


def why_not_changed(path: Path) -> str | None:
    """Why this process may not change a path, or None. The path must be readable, or be Headrace's own choice."""
    if (policy := _confining()) is None:
        return None
    return (why := policy.why_unchangeable(path)) and f"{why}, and this work is confined: {policy.why_confined}"


def filter_matches(paths: Iterable[Path]) -> Iterable[Path]:
    """Filters a pattern's matches for confined work. Headrace's own files are left out, as hidden files are.

    A link that leads outside replaces all the matches behind it, so that it is refused and no name leaks.
    """
    if (policy := _confining()) is None:
        return paths

    def first_unreadable(path: Path) -> Path:
        outside = takewhile(policy.why_unreadable, path.parents) if policy.why_unreadable(path) else ()
        return [path, *outside][-1]

    own = (path for path in paths if path.name != PROJECT_FILE and not policy.is_reserved(Path(os.path.realpath(path))))
    return set(map(first_unreadable, own))


def authorise_secret(secret: str) -> None:
    """Raises FlowError if a secret is withheld, and records the use of a service account's, named ACCOUNT/KEY."""
    if (policy := current()) is None:
        return
    _refuse_if_withheld(name := secret.partition("/")[0], policy)
    if name.startswith(ACCOUNT_PREFIX) and name not in policy.used_accounts:
        os.environ[VARIABLE] = policy._replace(used_accounts=[*policy.used_accounts, name]).as_text()


def _confining() -> SandboxPolicy | None:
    return policy if (policy := current()) and policy.why_confined else None


def _refuse_if_withheld(name: str, policy: SandboxPolicy) -> None:
    """Raises FlowError for a withheld secret or account. In the policy, `*` stands for all accounts."""
    if why := policy.withheld.get(name) or (name.startswith(ACCOUNT_PREFIX) and policy.withheld.get("*")):
        raise FlowError(Fault(f"{name} is withheld from this work: {why}"))


def _is_program(path: Path) -> bool:
    """Whether a file is a program. The execute bit is not enough, as some disks set it on every file."""
    with suppress(OSError):
        if path.is_file() and os.access(path, os.X_OK):
            with path.open("rb") as file:
                return not path.suffix or file.read(4).startswith((b"#!", b"\x7fELF"))
    return False


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


@lru_cache(maxsize=1)
def _parsed(text: str) -> SandboxPolicy:
    return SandboxPolicy(*json.loads(text))
