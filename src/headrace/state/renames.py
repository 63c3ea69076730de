"""New names for a flow's steps and queues, and the marker that stops a run which read the flow before a rename."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import RunError
from headrace.settings.project import flow_key


class StepRenames(NamedTuple):
    """New names for steps, which all apply at once. A subflow's name also stands for the steps inside it."""

    steps: Mapping[str, str] = {}
    hops: Mapping[str, str] = {}
    """New labels for the hops whose gates change too, as when their steps move into a subflow."""

    def step(self, name: str) -> str:
        old = max((old for old in self.steps if _is_within(name, old)), key=len, default=None)
        return name if old is None else self.steps[old] + name.removeprefix(old)

    def is_replaced(self, name: str) -> bool:
        """True for the name of a deleted step that a renamed one takes. What is stored under it must not pass on."""
        return self.step(name) == name and any(_is_within(name, new) for old, new in self.steps.items() if new != old)

    def key(self, key: str) -> str:
        """The new form of a name that starts with a step's and goes on after a dot, as a gate's does."""
        step, dot, rest = key.partition(".")
        return self.step(step) + dot + rest

    def queue(self, name: str) -> str:
        if name.endswith(".parked"):
            # A metro line has a name of its own, after that of any subflow that it is declared in.
            subflow, slash, line = name.rpartition("/")
            return self.step(subflow) + slash + line
        return self.hops.get(name) or " -> ".join(map(self.key, name.split(" -> ")))


def rename_marker(state: Path, flow: str) -> Path:
    """An empty file whose change time is that of the flow's last rename."""
    return state / "renamed" / flow_key(flow)


def require_not_renamed(state: Path, flow: str, read_at: float) -> None:
    """Raises RunError if the flow was read before a rename, since the run would find no progress under its names."""
    if (marker := rename_marker(state, flow)).exists() and marker.stat().st_ctime >= read_at:
        raise RunError(f"{flow} or its steps were renamed after this run had read it\nRun it again.")


def _is_within(name: str, outer: str) -> bool:
    return name == outer or name.startswith(f"{outer}/")
