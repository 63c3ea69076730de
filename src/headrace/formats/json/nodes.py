"""Trees of nodes, which tell the reading kernel what each place in a record may hold and which column it fills.

A node accepts only values that `JsonShape` and `FieldExtractor` are known to treat as the kernel does.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from headrace.formats.core.columns import folded
from headrace.formats.json.extractors import FieldExtractor
from headrace.formats.json.kernels import interface as api
from headrace.formats.json.shape import TEXT_KEY, JsonShape

_STRINGS = api.STRING | api.NEUTRAL
_SCALARS = api.ANY_KIND & ~(api.LIST | api.DICT)
_SEEN = {
    "boolean": api.BOOLEAN,
    "long": api.LONG,
    "large": api.LARGE,
    "double": api.DOUBLE,
    "string": api.STRING,
    "neutral": api.NEUTRAL,
    "list": api.LIST,
    "dict": api.DICT,
}
_COLUMNS = {
    "nil": (api.TO_TEXT, _STRINGS),
    "boolean": (api.TO_BOOLEAN, api.BOOLEAN),
    "long": (api.TO_LONG, api.LONG | api.LARGE),
    "double": (api.TO_DOUBLE, api.LONG | api.DOUBLE | api.NEUTRAL),
    "string": (api.TO_TEXT, _STRINGS),
    "text": (api.TO_TEXT, api.ANY_KIND),
    "json": (api.TO_JSON, api.ANY_KIND),
    "list": (api.TO_LIST, api.LIST),
    "map": (api.TO_MAP, api.DICT),
    "dict": (api.TO_STRUCT, api.DICT),
}
"""For each kind of shape, the form of its column and the kinds of value that it takes."""


@dataclass(eq=False)
class Node:
    """One place in a record. Its parts are described in `kernels.interface`."""

    accepts: int
    form: int = api.NO_COLUMN
    item: "Node | None" = None
    """With None, a list's items are skipped."""
    entry: "Node | None" = None
    """With None, the values of keys other than `members` are skipped."""
    entry_key: "Node | None" = None
    members: "dict[str, Node | None]" = field(default_factory=dict)
    rivals: dict[str, str] = field(default_factory=dict)
    """Keys that may not be in one dict have the same value here."""
    loose_keys: list[str] = field(default_factory=list)
    as_item: int = 0
    as_member: int = 0


def checking_tree(shape: JsonShape, is_declared: bool) -> Node:
    """Accepts the values that would not widen a shape. Only declared fields can lead into what is JSON text."""
    if shape.kind == "json" and not is_declared:
        return Node(api.ANY_KIND)
    node = Node(
        _SCALARS if shape.kind == "text" else reduce(or_, (_SEEN.get(kind, 0) for kind in shape.seen), api.NULL)
    )
    node.accepts |= api.ODD_NUMBER if "inexact" in shape.seen else 0
    node.item = checking_tree(shape.item, is_declared) if shape.item else None
    node.entry = checking_tree(shape.entry, is_declared) if shape.entry else Node(0)
    node.members = {key: checking_tree(member, is_declared) for key, member in shape.members.items()}
    node.rivals = {key: keys[0] for keys in shape.alike_keys if not shape.are_together(*keys) for key in keys}
    return _with_lone_values(node, shape)


def _column_tree(shape: JsonShape) -> Node:
    """Reads the values that `shape.coerced` takes."""
    form, accepts = _COLUMNS[shape.kind]
    node = Node(accepts | api.NULL, form)
    if form == api.TO_LIST:
        node.item = _column_tree(shape.item or JsonShape())
    elif form == api.TO_MAP:
        node.entry, node.entry_key = _column_tree(shape.entry or JsonShape()), Node(0, api.TO_TEXT)
    elif form == api.TO_STRUCT:
        node.entry, node.members = Node(api.NULL), {key: _column_tree(each) for key, each in shape.members.items()}
        node.accepts |= api.NEUTRAL if shape.is_markup else 0
    return _with_lone_values(node, shape)


def _with_lone_values(node: Node, shape: JsonShape) -> Node:
    if shape.is_markup and node.item is not None:
        node.as_item = api.ANY_KIND & ~(api.NULL | api.LIST)
    elif shape.is_markup and TEXT_KEY in node.members:
        node.as_member = api.STRING
    return node


def reading_trees(
    record: JsonShape, extractors: Mapping[str, FieldExtractor], is_declared: bool
) -> list[tuple[Node, dict[str, Node]]]:
    """Trees that read the fields, each with the nodes of its fields. Fields that overlap need separate trees."""
    if not is_declared:
        fields = {name: _column_tree(each.shape) for name, each in extractors.items()}
        members: dict[str, Node | None] = {extractors[name].path[0]: node for name, node in fields.items()}
        return [(Node(api.DICT, entry=Node(api.NULL), members=members), fields)]
    trees: list[tuple[Node, dict[str, Node]]] = []
    asked = _by_folded([key for each in extractors.values() for key in each.path])
    for name, each in extractors.items():
        node, steps = _field_tree(each), _spellings(record, each, asked)
        if not (tree := next((tree for tree in trees if _has_room(tree[0], steps, tree[1].values())), None)):
            trees.append(tree := (Node(api.DICT), {}))
        _attach(tree[0], record, steps, node)
        tree[1][name] = node
    return trees


def _field_tree(extractor: FieldExtractor) -> Node:
    node = _column_tree(extractor.typed_shape or extractor.shape)
    if extractor.is_element_text:
        return Node(api.NULL | api.DICT, api.TO_STRUCT, members={TEXT_KEY: node}, as_member=_STRINGS)
    return node


def _by_folded(keys: Collection[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key in dict.fromkeys(keys):
        groups.setdefault(folded(key), []).append(key)
    return groups


def _spellings(record: JsonShape, extractor: FieldExtractor, asked: Mapping[str, list[str]]) -> list[list[str]]:
    """For each key in a field's path: itself, and then the other known keys that are taken for it."""
    steps, shape = [], record
    for key in extractor.path:
        alike = (*shape.keys_like(key), *asked[folded(key)])
        steps.append(list(dict.fromkeys([key, *(other for other in alike if other not in (extractor.distinct or ()))])))
        shape = _shape_at(shape, key)
    return steps


def _shape_at(shape: JsonShape, key: str) -> JsonShape:
    """The shape of the dicts at a key. In XML, a dict stands alone where other records have a list of them."""
    inner = shape.members.get(key) or shape.entry or JsonShape()
    return inner.item if inner.is_markup and inner.item else inner


def _has_room(node: Node, steps: Sequence[list[str]], fields: Collection[Node]) -> bool:
    """Whether a path leads to a place that no field of the tree has a part of."""
    spellings, *deeper = steps
    if not any(map(node.members.get, spellings)):
        return True
    member, rivals = node.members.get(spellings[0]), [key for key, each in node.rivals.items() if each == spellings[0]]
    if member is None or member in fields or not deeper or rivals != spellings:
        return False
    return _has_room(member, deeper, fields)


def _attach(node: Node, shape: JsonShape, steps: Sequence[list[str]], leaf: Node) -> None:
    spellings, *deeper = steps
    node.members = node.members or dict.fromkeys(shape.members)
    member = node.members.get(key := spellings[0]) or (Node(api.ANY_KIND & ~api.LIST) if deeper else leaf)
    node.members |= dict.fromkeys(spellings, member)
    node.rivals |= dict.fromkeys(spellings, key)
    node.loose_keys.append(key)
    if deeper:
        _attach(member, _shape_at(shape, key), deeper, leaf)
