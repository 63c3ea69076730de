"""Walks over the values that are written in a flow, a test file or headrace.yaml, with each one's declared type."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from headrace.data.errors import HeadraceError
from headrace.document.nodes import Entries, Items, Node, Scalar, entry_of, sole_entry
from headrace.plan.drafts import declared_step_class
from headrace.plan.plan import OnFailure
from headrace.settings.reader import allowed_types
from headrace.settings.service import Service
from headrace.settings.service_registry import SERVICE_TYPES, service_class
from headrace.settings.types import Formula, Mark, Settings

KeyPath = tuple[str, ...]

_WITHOUT_EFFECT = ("name", "description", "labels", "layout", "hops")


class Value(NamedTuple):
    """A single value, a `{formula: ...}` or a `{secret: NAME}`, and what is declared about its setting."""

    keys: KeyPath
    node: Node
    types: Sequence[Any] = ()
    marks: Sequence[object] = ()
    owner: type[Settings] | None = None
    """The type of the step or service that it is in, if that is known."""

    @property
    def text(self) -> str:
        """The text of a single value. Empty for a formula or a secret."""
        return self.node.text if isinstance(self.node, Scalar) else ""

    @property
    def formula(self) -> tuple[KeyPath, str] | None:
        """The keys that lead to its formula, and the formula's text, if it is one."""
        if isinstance(written := sole_entry(self.node, "formula"), Scalar):
            return (*self.keys, "formula"), written.text
        is_bare = Formula in self.types and str not in self.types and Path not in self.types
        return (self.keys, self.text) if is_bare else None

    @property
    def is_part(self) -> bool:
        """True if it is declared to be the path of a flow, a script or an SQL file."""
        return Path in self.types and Mark.PART in self.marks

    @property
    def names_service(self) -> bool:
        return any(isinstance(each, type) and issubclass(each, Service) for each in self.types)

    @property
    def where(self) -> str:
        return in_words(self.keys)


def in_words(keys: KeyPath) -> str:
    """Where in its file a value is, such as `step load`."""
    nouns = {"steps": "step", "services": "service", "parameters": "parameter", "tests": "test"}
    noun = (nouns | {"parameter_sets": "parameter set"}).get(keys[0])
    return f"{noun} {keys[1]}" if noun and keys[1:] else keys[0]


def members(node: Node | None) -> dict[str, Node]:
    return node.values if isinstance(node, Entries) else {}


def values_in(document: Entries) -> Iterator[Value]:
    for key, node in document.values.items():
        if key in ("steps", "services", "parameters", "tests"):
            for name, each in members(node).items():
                owner = {"steps": declared_step_class, "services": _service_class}.get(key, lambda _: None)(each)
                yield from _values(Value((key, name), each, owner=owner), owner)
        elif key == "flow":
            yield from _values(Value((key,), node, marks=[Mark.PART]), Path)
        elif key not in _WITHOUT_EFFECT:
            owner = OnFailure if key == "on_failure" else None
            yield from _values(Value((key,), node, owner=owner), owner)


def _service_class(node: Node) -> type[Settings] | None:
    if isinstance(written := entry_of(node, "type"), Scalar) and written.text in SERVICE_TYPES:
        with suppress(HeadraceError):
            return service_class(written.text)
    return None


def _values(value: Value, annotation: Any) -> Iterator[Value]:
    keys, node, types = value.keys, value.node, allowed_types(annotation)
    model = next((each for each in types if isinstance(each, type) and issubclass(each, Settings)), None)
    inner = {get_origin(each): get_args(each)[-1] for each in types if get_origin(each) in (list, dict)}
    fields = model.by_name() if model else {}
    if isinstance(node, Items):
        for at, item in enumerate(node.items):
            yield from _values(value._replace(keys=(*keys, str(at)), node=item), inner.get(list))
    elif isinstance(node, Entries) and not (sole_entry(node, "formula") or sole_entry(node, "secret")):
        for key, each in node.values.items():
            field = fields.get(key)
            member = value._replace(keys=(*keys, key), node=each, marks=field.metadata if field else ())
            yield from _values(member, field.annotation if field else inner.get(dict))
    elif model and model.shorthand:
        yield from _values(value._replace(marks=fields[model.shorthand].metadata), fields[model.shorthand].annotation)
    else:
        yield value._replace(types=[*types, *(allowed_types(inner[list]) if list in inner else ())])
