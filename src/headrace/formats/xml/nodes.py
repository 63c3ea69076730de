"""The elements and attributes that the XML kernel has met at each place in a document, and the key of each."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from headrace.formats.core.names import unescaped
from headrace.formats.json.key_table import KeyTable, zeros
from headrace.formats.xml.elements import (
    NIL_TAG,
    SPACE_TAG,
    Element,
    is_data,
    local_name,
    parent_tag,
    parsed_within,
    spellings_of,
)
from headrace.formats.xml.kernels import interface as api
from headrace.formats.xml.keys import KeyTree

TOP = 1
"""The node of the document itself."""

_MOST_NODES = 2**15


class NeedsExactParserError(Exception):
    """The kernel cannot read a document. The exact parser reads it from the start, or says what is wrong with it."""


class _Place(NamedTuple):
    element: Element
    keys: KeyTree | None
    """None outside the records."""
    parent_tag: str


class NodeTable:
    """The kernel's tables of nodes, to which one is added whenever the kernel asks for it."""

    def __init__(self, record: str, only: Collection[str] | None) -> None:
        self.keys = KeyTable()
        self.nodes = zeros(_MOST_NODES * api.NODE_WORDS, np.int64).reshape(-1, api.NODE_WORDS)
        self.record_keys = KeyTree()
        self.places = {TOP: _Place(None, None, "<_>")}
        self._spellings, self._only = spellings_of(record), only
        self._stamps: dict[tuple[int, str], int] = {}

    def add(self, owner: int, text: bytes) -> None:
        """Adds the node for a key of the kernel's. lxml says what the names in it mean."""
        node = TOP + 1 + len(self.keys)
        if node == _MOST_NODES:
            raise NeedsExactParserError
        role, key = self._element(node, self.places[owner], text) if owner > 0 else self._attribute(~owner, text)
        label = f'"{key}": '.encode()
        self.nodes[node, [api.ROLE, api.LABEL_START, api.LABEL_SIZE]] = role, self.keys.store(label), len(label)
        self.keys.add(owner, text, node, self._stamps.setdefault((owner, key), node))

    def _element(self, node: int, parent: _Place, text: bytes) -> tuple[int, str]:
        element = parsed_within(parent.parent_tag, b"<%b/>" % text)[0]
        keys: KeyTree | None
        if parent.keys is not None:
            role = api.MEMBER
            key, keys = parent.keys.children.get(element.tag) or parent.keys.add_child(parent.element, element)
        else:
            name = local_name(element.tag)
            is_record = name in self._spellings
            is_misspelled = not is_record and unescaped(name) == unescaped(self._spellings[-1])
            if is_misspelled or (self._only is not None and name not in self._only):
                raise NeedsExactParserError
            role, key, keys = (api.RECORD, "", self.record_keys) if is_record else (api.OUTSIDE, "", None)
        self.places[node] = _Place(element, keys, parent_tag(element))
        return role, key

    def _attribute(self, node: int, name: bytes) -> tuple[int, str]:
        element, keys, declarations = self.places[node]
        [tag] = parsed_within(declarations, b'<_ %b=""/>' % name)[0].keys()
        if keys is not None and is_data(tag):
            return api.MEMBER, keys.attribute(element, tag)
        return {NIL_TAG: api.NIL, SPACE_TAG: api.SPACE}.get(tag, api.IGNORED), ""
