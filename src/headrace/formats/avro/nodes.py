"""Lays a schema out as the nodes that the reading kernel walks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace.data.types import MOST_DIGITS
from headrace.formats.avro.kernels import interface as api
from headrace.formats.avro.logical import logical_type_of

_KINDS = {
    "null": api.NULL,
    "boolean": api.BOOLEAN,
    "int": api.LONG,
    "long": api.LONG,
    "float": api.FLOAT,
    "double": api.DOUBLE,
    "bytes": api.BYTES,
    "string": api.BYTES,
    "fixed": api.BYTES,
    "enum": api.ENUM,
    "record": api.RECORD,
    "error": api.RECORD,
    "array": api.ARRAY,
    "map": api.ARRAY,
}


class UnsupportedSchemaError(Exception):
    """A schema has no tree of nodes, as a record in it contains itself, or it breaks a rule that fastavro lets pass."""


@dataclass
class Node:
    """One place in a schema. A map is an array of records of a key and a value, as Avro stores both alike."""

    kind: int
    schema: dict[str, Any]
    children: list["Node"] = field(default_factory=list)
    size: int = api.NONE
    null_branch: int = api.NONE
    index: int = 0
    """Its number in the kernel's table of nodes."""

    def walk(self) -> Iterator["Node"]:
        """This node and all those below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


def tree_of(schema: Any, named: dict[str, Any], outer: tuple[str, ...] = ()) -> Node:
    """The nodes of a schema that `SchemaReader` has accepted. `outer` names the records that it is inside."""
    if isinstance(schema, list):
        branches = [tree_of(option, named, outer) for option in schema]
        if len(schema) == 2 and schema.count("null") == 1 and not any(isinstance(each, list) for each in schema):
            node = branches[1 - schema.index("null")]
            node.null_branch = schema.index("null")
            return node
        return Node(api.UNION, {"type": "union"}, branches, len(branches))
    if isinstance(schema, str):
        if schema in _KINDS and schema in named:
            raise UnsupportedSchemaError
        schema = named.get(schema, {"type": schema})
    node = Node(_KINDS[schema["type"]], schema)
    if node.kind == api.RECORD:
        names = {each["name"] for each in schema["fields"]}
        if schema["name"] in outer or len(names) < len(schema["fields"]):
            raise UnsupportedSchemaError
        node.children = [tree_of(each["type"], named, (*outer, schema["name"])) for each in schema["fields"]]
        node.size = len(node.children)
    elif schema["type"] == "map":
        entry = Node(api.RECORD, {"type": "entry"}, [tree_of("string", {}), tree_of(schema["values"], named, outer)], 2)
        node.children = [entry, Node(api.NEXT_ITEM, schema)]
    elif schema["type"] == "array":
        node.children = [tree_of(schema["items"], named, outer), Node(api.NEXT_ITEM, schema)]
    elif schema["type"] == "enum":
        node.size = len(schema["symbols"])
    elif schema["type"] == "fixed":
        if type(size := schema["size"]) is not int or not 0 <= size < 2**31:
            raise UnsupportedSchemaError
        node.size = size
    if logical_type_of(schema) == "decimal" and schema["precision"] <= MOST_DIGITS:
        node.kind = api.DECIMAL
    return node


def tables_of(root: Node) -> tuple[list[list[int]], list[int]]:
    """Numbers the nodes, and gives the kernel's NODES and BRANCHES."""
    entries: list[list[int]] = []
    branches: list[int] = []
    for index, node in enumerate(root.walk()):
        node.index = index
        entries.append(entry := [0] * api.NODE_WORDS)
        entry[api.KIND], entry[api.SIZE], entry[api.NULL_BRANCH] = node.kind, node.size, node.null_branch
    entries[0][api.NEXT] = api.NONE
    for node in root.walk():
        entry, inner = entries[node.index], [child.index for child in node.children]
        following = [*inner[1:], entry[api.NEXT]]
        if node.kind == api.UNION:
            entry[api.LINK], following = len(branches), [entry[api.NEXT]] * len(inner)
            branches += inner
        elif node.kind == api.ARRAY:
            entry[api.LINK], entries[inner[1]][api.LINK] = inner[1], node.index
        for child, after in zip(inner, following, strict=False):
            entries[child][api.NEXT] = after
    return entries, branches
