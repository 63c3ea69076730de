"""What the caller of a flow may change in it: parameters, settings, and the rows that steps give."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from headrace.data.errors import Fault, FlowError, Place, quoted, shown
from headrace.data.types import Schema
from headrace.document.nodes import Node, Scalar, is_valid_text
from headrace.document.yaml_nodes import read_yaml
from headrace.settings import sandbox
from headrace.settings.loading import read_text
from headrace.settings.placement import Placement

GivenRows = Callable[[Schema | None], pl.DataFrame]
"""A function that makes substitute rows, given their gate's schema if that is known."""


class Assignment(NamedTuple):
    """A caller's `NAME=TEXT` or `NAME:=YAML`. A path in the value is relative to the working directory."""

    name: str
    value: Node

    @classmethod
    def parse(cls, text: str, place: Place) -> "Assignment":
        name, sign, value = text.partition("=")
        if not sign or not name.strip():
            raise FlowError(Fault(f"expected NAME=VALUE, but found {quoted(text)}", place))
        if not is_valid_text(text):
            raise FlowError(Fault("this is not valid text", place))
        if not name.endswith(":"):
            return cls(name.strip(), Scalar(place, value, "typed"))
        node = read_yaml(value, place._replace(line=None), faults := list[Fault]())
        if faults:
            raise FlowError(*faults)
        return cls(name[:-1].strip(), node)


class SubstituteRows(NamedTuple):
    """Rows that the caller supplies for an output gate, whose step then does not run."""

    gate: str
    place: Place
    rows: GivenRows


class RunCommand(NamedTuple):
    """What the history records of a `headrace run` command beside its call, so that its runs can be repeated."""

    capture: int | None
    timeout: float | None
    placement: Placement | None
    policy: sandbox.SandboxPolicy | None
    """The limits of whoever chose the call, before any flow's author has added theirs."""
    has_other_targets: bool
    """True if the command names several flows or scripts, which share the call."""


class Call(NamedTuple):
    """The arguments with which a flow is run, such as parameters and overrides. In each list, the last one wins."""

    parameters: Sequence[Assignment] = ()
    parameter_sets: Sequence[str] = ()
    overrides: Sequence[Assignment] = ()
    engine: Sequence[Assignment] = ()
    given: Sequence[SubstituteRows] = ()
    skips_actions: bool = False
    """True for a dry run, in which steps with side effects only pass their rows on."""
    secrets: Sequence[str] = ()
    """The caller's secrets, which the values that it passes may contain."""
    is_always_on: bool = False
    is_resumed: bool = False
    """True if the call resumes an unfinished run, whose first phase may be long past."""
    until: str | None = None
    """For a preview: the last step to run. Only it and the steps upstream of it are planned."""
    command: RunCommand | None = None
    """None unless `headrace run` makes the call."""

    @property
    def has_substitutes(self) -> bool:
        return bool(self.given) or self.skips_actions


def assignments(option: str, texts: Iterable[str]) -> list[Assignment]:
    return [Assignment.parse(text, Place(f"{option} {text.partition('=')[0].removesuffix(':')}")) for text in texts]


def read_overrides(path: Path) -> list[Assignment]:
    found, text = [], read_text(path)
    if sandbox.has_untrusted_author(path):
        os.environ.update(sandbox.untrusted_caller_environment())
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            found.append(Assignment.parse(re.sub(r"=\s*", "=", line.rstrip(), count=1), Place(shown(path), number)))
    return found
