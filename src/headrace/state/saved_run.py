"""How a run was called, stored so that another process can finish it."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from headrace.data.credentials import is_credential_name
from headrace.data.errors import Fault, FlowError, Place, here
from headrace.data.secrets import MASK
from headrace.data.types import type_name, type_named
from headrace.document.nodes import Entries, Items, Node, Scalar, sole_entry
from headrace.plan.call import Assignment, Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.plan import Plan, RunIdentity
from headrace.settings import sandbox

_OPTIONS = {"parameters": "-p", "overrides": "--set", "engine": "--engine"}


class SavedRun(NamedTuple):
    """A run's identity and the arguments that it was called with, as values that JSON can hold."""

    run_id: int
    start_time: str
    workdir: str
    parameter_sets: Sequence[str]
    assignments: dict[str, list[list[Any]]]
    """The names and values in each of the call's lists. A value that holds a secret is only its masked text."""
    is_confined: bool
    flow: str = ""
    """The flow's name in the project."""
    sources: str = ""
    """A digest of the sources that the flow acknowledges, by which it is recognised after a rename."""

    @classmethod
    def of(cls, identity: RunIdentity, flow: CalledFlow, plan: Plan | None) -> "SavedRun":
        """A flow that was refused has no `plan`."""
        call, secrets = flow.call, (plan or flow).secrets
        used = plan.parameters if plan else dict.fromkeys(flow.credential_parameters, MASK)

        def stored(kind: str, name: str, value: Node) -> dict[str, Any] | str:
            masked = [secrets.mask(text) for text in _texts(value)]
            is_password = kind == "parameters" and used.get(name) == MASK and not sole_entry(value, "secret")
            if is_password or (kind == "overrides" and _has_credential(name.rpartition(".")[2], value)):
                return MASK
            return _node_as_json(value) if masked == list(_texts(value)) else " ".join(masked)

        assignments = {
            kind: [[name, stored(kind, name, value)] for name, value in getattr(call, kind)] for kind in _OPTIONS
        }
        start = identity.start_time.isoformat()
        return cls(
            identity.run_id,
            start,
            str(here()),
            list(call.parameter_sets),
            assignments,
            sandbox.is_confined(),
            flow.name,
            plan.effects.sources_digest if plan else "",
        )

    @property
    def identity(self) -> RunIdentity:
        return RunIdentity(self.run_id, datetime.fromisoformat(self.start_time))

    @property
    def key(self) -> str:
        """A key that identifies the run, even among the runs of another history."""
        return f"{self.run_id}-{self.identity.start_time.timestamp() * 1000:.0f}"

    @property
    def call_key(self) -> str:
        """A digest that is equal for runs with the same parameters, settings and working directory."""
        from hashlib import sha256

        given = [dict(map(tuple, self.assignments[kind])) for kind in ("parameters", "overrides")]
        return sha256(json.dumps([self.workdir, self.parameter_sets, given], sort_keys=True).encode()).hexdigest()

    def values(self, kind: str) -> dict[str, Node | None]:
        """The call's `parameters`, `overrides` or `engine` settings by name, with None for any that was not stored."""
        place, found = Place(f"run {self.run_id}"), dict[str, Node | None]()
        for name, value in self.assignments[kind]:
            is_stored = isinstance(value, dict) and found.get(name, value) is not None
            found[name] = _node_from_json(value, place) if is_stored else None
        return found

    def unsaved_values_from(self, call: Call) -> Call:
        """Picks from a call the values that this run was also given but did not store, as they held secrets."""

        def withheld(kind: str) -> list[Assignment]:
            names = {name for name, value in self.assignments[kind] if isinstance(value, str)}
            return [each for each in getattr(call, kind) if each.name in names]

        return Call(withheld("parameters"), overrides=withheld("overrides"), secrets=call.secrets)

    def call(self, more: Call) -> Call:
        """Rebuilds the run's call, with `more` on top. Raises FlowError if `more` lacks a value that was not stored."""
        lists: dict[str, Any] = {}
        for kind, option in _OPTIONS.items():
            given = [name for name, _ in getattr(more, kind)]
            for name, value in self.assignments[kind]:
                if isinstance(value, str) and name not in given:
                    message = f"run {self.run_id} was given a secret in {option} {name}, which was not stored"
                    raise FlowError(Fault(message, hint="Give it again."))
            place = Place(f"run {self.run_id}")
            stored = [(name, value) for name, value in self.assignments[kind] if isinstance(value, dict)]
            restored = [Assignment(name, _node_from_json(value, place)) for name, value in stored]
            lists[kind] = [*restored, *getattr(more, kind)]
        return more._replace(parameter_sets=more.parameter_sets or self.parameter_sets, is_resumed=True, **lists)


def _has_credential(name: str, node: Node) -> bool:
    """True if a value is written out under a name such as `X-Api-Key`, however plain it is."""
    if isinstance(node, Scalar):
        return is_credential_name(name, is_in_request=True)
    if isinstance(node, Items):
        return any(_has_credential(name, each) for each in node.items)
    return not sole_entry(node, "secret") and any(_has_credential(*pair) for pair in node.values.items())


def _texts(node: Node) -> Iterator[str]:
    if isinstance(node, Scalar):
        yield node.text
        return
    for each in node.items if isinstance(node, Items) else node.values.values():
        yield from _texts(each)


def _node_as_json(node: Node) -> dict[str, Any]:
    if isinstance(node, Items):
        return {"items": list(map(_node_as_json, node.items))}
    if isinstance(node, Entries):
        return {"entries": [[key, _node_as_json(each)] for key, each in node.values.items()]}
    folder = node.place.folder and str(node.place.folder)
    return {"text": node.text, "style": node.style, "type": node.dtype and type_name(node.dtype), "folder": folder}


def _node_from_json(stored: dict[str, Any], place: Place) -> Node:
    if "items" in stored:
        return Items(place, [_node_from_json(each, place) for each in stored["items"]])
    if "entries" in stored:
        values = {key: _node_from_json(each, place) for key, each in stored["entries"]}
        return Entries(place, values, dict.fromkeys(values, place))
    place = place._replace(folder=stored["folder"] and Path(stored["folder"]))
    return Scalar(place, stored["text"], stored["style"], dtype=stored["type"] and type_named(stored["type"]))
