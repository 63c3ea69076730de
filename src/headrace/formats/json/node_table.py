"""Turns a tree of nodes into the tables that the reading kernel takes."""

import re

import numpy as np

from headrace.formats.core.columns import folded
from headrace.formats.json.kernels import interface as api
from headrace.formats.json.key_table import KeyTable
from headrace.formats.json.nodes import Node
from headrace.formats.json.shape import TEXT_KEY, JsonShape


class NodeTable:
    """A tree of nodes as the tables that the kernel takes. Several threads may read with it at once."""

    def __init__(self, root: Node, record: JsonShape) -> None:
        self.is_markup = record.is_markup
        self._spellings = {TEXT_KEY: [TEXT_KEY]} if record.names else {}
        for key, name in record.names.items():
            self._spellings.setdefault(name, []).append(key)
        self._entries = [[0] * api.NODE_WORDS for _ in range(2)]
        self._entries[1][api.ACCEPTS] = api.ANY_KIND
        self._entries[1][api.ITEM] = self._entries[1][api.ENTRY] = api.SKIPPED
        self.numbers: dict[Node | None, int] = {None: 1}
        """The index of each node in `nodes`. None stands for the one that skips anything."""
        self.columns: dict[Node, Node | None] = {}
        """Each node that fills a column, with the list or the map whose items are its rows, if there is one."""
        self.keys = KeyTable()
        self.root = self._add(root, None)
        self.nodes = np.array(self._entries, np.int64)
        self.items_for_a_byte: dict[Node, float] = {}
        """How many items each list or map had in the latest records, for each of their bytes."""

    def _add(self, node: Node | None, within: Node | None) -> int:
        """Adds a node and those below it, unless it is there already, and returns its name in the kernel."""
        if node is not None and node not in self.numbers:
            self.numbers[node] = len(self._entries)
            self._entries.append(entry := [0] * api.NODE_WORDS)
            entry[api.ACCEPTS], entry[api.FORM] = node.accepts, node.form
            entry[api.AS_ITEM], entry[api.AS_MEMBER] = node.as_item, node.as_member
            entry[api.HAS_KEYS], entry[api.HAS_LOOSE_KEYS] = bool(node.members), bool(node.loose_keys)
            if node.form != api.NO_COLUMN:
                entry[api.COLUMN], self.columns[node] = len(self.columns) * api.COLUMN_BUFFERS, within
            within = node if node.form >= api.TO_LIST else within
            for word, inner in ((api.ITEM, node.item), (api.ENTRY, node.entry), (api.ENTRY_KEY, node.entry_key)):
                entry[word] = self._add(inner, within)
            self._add_keys(node, within)
            entry[api.MEMBER] = self._add(node.members.get(TEXT_KEY), within)
        return self.numbers[node] * api.NODE_WORDS

    def _add_keys(self, node: Node, within: Node | None) -> None:
        owner, stamps = self._add(node, within), dict[str, int]()
        for key, member in node.members.items():
            inner = self._add(member, within)
            stamp = stamps.setdefault(node.rivals.get(key, key), len(self.keys))
            for spelling in self._spellings.get(key, ()) if self._spellings else [key]:
                self.keys.add(owner, spelling.encode(errors="surrogatepass"), inner, stamp)
        for key in node.loose_keys:
            self.keys.add(~owner, re.sub("[\0- ]", "", folded(key)).encode(errors="surrogatepass"), 0, 0)
