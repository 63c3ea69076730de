"""A flow file that is being changed. What is not touched keeps its comments, and each value its text."""

import json
import re
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from headrace.data.errors import Fault, FlowError, Place, quoted, shown
from headrace.data.types import STRING
from headrace.flow.cells import column
from headrace.flow.documents import is_json, read_document
from headrace.flow.nodes import Entries, Items, Node, Scalar, is_nil

_JSON_WORD = re.compile(r"true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"


class Document:
    def __init__(self, text: str, path: Path) -> None:
        self._text: str | None = text
        """None once it has changed."""
        self._path = path
        self._tree: Any = None

    def text(self, path: Path) -> str:
        """In the format that the name says."""
        if self._text is not None and is_json(path) == is_json(self._path):
            return self._text
        _yaml().serialize(self._root(), file := StringIO())
        return _json(_strictly(file.getvalue(), path.with_suffix(".yaml"))) + "\n" if is_json(path) else file.getvalue()

    def names(self, *way: str) -> list[str]:
        """A mapping's keys, or a list's texts."""
        node = self._find(way)
        if not isinstance(node, MappingNode | SequenceNode):
            return []
        parts = node.value if isinstance(node, SequenceNode) else [key for key, _ in node.value]
        return [str(part.value) for part in parts]

    def put(self, way: Sequence[str], value: Node) -> None:
        mapping, new = self._changed(way[:-1], MappingNode), _yaml_node(value)
        for at, (key, old) in enumerate(mapping.value):
            if key.value == way[-1]:
                new.comment = old.comment if type(old) is type(new) is ScalarNode and not new.style else None
                mapping.value[at] = (key, new)
                return
        mapping.value.append((_yaml_node(Scalar(value.place, way[-1])), new))

    def append(self, key: str, value: Node) -> None:
        self._changed([key], SequenceNode).value.append(_yaml_node(value))

    def delete(self, way: Sequence[str], names: Sequence[str]) -> None:
        """These keys of a mapping, or texts of a list."""
        if set(names).intersection(had := self.names(*way)):
            node = self._changed(way, type(self._find(way)))
            node.value = [part for part, name in zip(node.value, had, strict=True) if name not in names]

    def _root(self) -> Any:
        if self._tree is None:
            node = _strictly(self._text or "", self._path)
            if not isinstance(node, Entries):
                raise FlowError(Fault("a flow is a mapping", node.place))
            self._tree = _yaml_node(node) if is_json(self._path) else _yaml().compose(self._text or "")
        return self._tree

    def _find(self, way: Sequence[str]) -> Any:
        node = self._root()
        for name in way:
            pairs = node.value if isinstance(node, MappingNode) else ()
            node = next((value for key, value in pairs if key.value == name), None)
        return node

    def _changed(self, way: Sequence[str], kind: Any) -> Any:
        """The mapping or list there, made if need be."""
        node = self._find(way)
        if not isinstance(node, kind) or (way and not node.value):
            place = Place("")
            self.put(way, Items(place, []) if kind is SequenceNode else Entries(place, {}, {}))
            node = self._find(way)
        if node.anchor is not None:
            message = f"{'.'.join(way)} is shared through a YAML alias, so changing it would change others"
            raise FlowError(Fault(message, Place(shown(self._path))))
        self._text = None
        return node


def _yaml() -> YAML:
    yaml = YAML()
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _strictly(text: str, path: Path) -> Node:
    faults: list[Fault] = []
    node = read_document(text, path, faults)
    if faults:
        raise FlowError(*faults)
    return node


def _yaml_node(node: Node) -> Any:
    if isinstance(node, Items):
        return SequenceNode(f"{_TAG}seq", [_yaml_node(item) for item in node.items])
    if isinstance(node, Entries):
        pairs = [(_yaml_node(Scalar(node.place, key)), _yaml_node(value)) for key, value in node.values.items()]
        return MappingNode(f"{_TAG}map", pairs)
    if node.style == "plain":
        return ScalarNode(_yaml().resolver.resolve(ScalarNode, node.text, (True, False)), node.text)
    is_block = "\n" in node.text and node.text.replace("\n", "").isprintable()
    return ScalarNode(f"{_TAG}str", node.text, style="|" if is_block else "'" if node.text.isprintable() else '"')


def _json(node: Node, indent: str = "") -> str:
    """Numbers keep their text."""
    if isinstance(node, Scalar):
        if is_nil(node):
            return "null"
        if node.style == "plain" and _JSON_WORD.fullmatch(node.text):
            return node.text
        if node.style == "plain" and column([node]).dtype != STRING:
            raise FlowError(Fault(f"JSON would make text of {node.text}", hint="Save the flow as YAML."))
        return json.dumps(node.text, ensure_ascii=False)
    inner = indent + "  "
    if isinstance(node, Items):
        signs, parts = "[]", [_json(item, inner) for item in node.items]
    else:
        signs, parts = "{}", [f"{quoted(key)}: {_json(each, inner)}" for key, each in node.values.items()]
    return signs[0] + (",".join(f"\n{inner}{part}" for part in parts) + f"\n{indent}") * bool(parts) + signs[1]
