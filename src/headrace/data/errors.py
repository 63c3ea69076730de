"""What can go wrong, in words for the user. Imports nothing heavy, so that `--help` stays quick."""

import json
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from headrace.data.credentials import mask_urls

_MOST_LISTED = 12

lent_folder: ContextVar[Path | None] = ContextVar("lent_folder", default=None)
"""A worker serves many runs at once, so it cannot change into the folder of any."""


class Place(NamedTuple):
    """Where something was written: a line of a file, or an option of the command line."""

    source: str
    line: int | None = None
    folder: Path | None = None
    """What `./` means here. None is the working directory."""

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class Fault(NamedTuple):
    """One thing wrong with a flow: where, what, and what to do."""

    message: str
    place: Place | None = None
    hint: str | None = None
    step: str | None = None
    setting: str | None = None
    excerpt: str | None = None

    def __str__(self) -> str:
        named = (("step", self.step), ("setting", self.setting))
        subject = ", ".join(f"{kind} {name}" for kind, name in named if name)
        first = ": ".join(str(part) for part in (self.place, subject, self.message) if part)
        return "\n".join(part for part in (mask_urls(first), self.excerpt, self.hint and mask_urls(self.hint)) if part)


class HeadraceError(Exception):
    """A failure that the user can act on. It is shown without a traceback."""


class FlowError(HeadraceError):
    """The flow, or the call that named it, is wrong."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.faults))


class RunError(HeadraceError):
    """A fault in data, a file or a service."""


class StepError(RunError):
    """A failure that says already where it happened."""


class PassingError(RunError):
    """No fault of any row, and one that may go away: a server is down, or a disk is full."""


class CancelledError(Exception):
    """An earlier batch failed, or the run was stopped."""


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def shortened(text: str, most: int) -> str:
    """The dots also tell `Secrets` that what is before them may be the start of one."""
    return text if len(text) <= most else text[: most - 1] + "…"


def class_name(value: object) -> str:
    """With its package, since several have a `DataFrame`."""
    package = type(value).__module__.partition(".")[0]
    return f"{package} " * (package != "builtins") + type(value).__name__


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is most likely a slip for."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    found = get_close_matches(name.casefold()[:200], by_folded, n=1)
    return by_folded[found[0]] if found else None


def suggest(name: str, choices: Iterable[str]) -> str | None:
    """A hint for an unknown name: the nearest choice, or else what there is."""
    names = list(choices)
    if match := nearest(name, names):
        return f"Did you mean {quoted(match)}?"
    if not names:
        return None
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"Choose from: {', '.join(names[:_MOST_LISTED])}{more}."


def here() -> Path:
    """The run's working directory."""
    return lent_folder.get() or Path.cwd()


def shown(path: Path) -> str:
    """A path as short as it can be said from the working directory."""
    folder = here()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def reason(error: OSError) -> str:
    """The system's words for a failure, without its number."""
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def file_and_reason(error: OSError) -> str:
    return f"{error.filename}: {reason(error)}" if error.filename else reason(error)


def exit_in_words(code: int) -> str:
    return f"it ended with exit code {code}" if code >= 0 else f"it was ended by signal {-code}"
