"""Runs the reading kernel on JSON records, and turns its buffers into columns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import nanoarrow
import numpy as np
import polars as pl

from headrace.data.flat import grouped
from headrace.data.frames import frame_of
from headrace.data.nested import members_of
from headrace.data.types import keep_where
from headrace.formats.core.document import MOST_DEPTH, MOST_FIELDS
from headrace.formats.json.extractors import FieldExtractor
from headrace.formats.json.kernels import interface as api
from headrace.formats.json.key_table import zeros
from headrace.formats.json.node_table import NodeTable
from headrace.formats.json.nodes import Node, checking_tree, reading_trees
from headrace.formats.json.shape import TEXT_KEY, JsonShape
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, ArrowColumn, Buffers, exported, imported
from headrace.kernels.library import Kernels

_MOST_SEEN_KEYS = 2**20
_WORDS_OF_A_VALUE = {api.TO_TEXT: 2, api.TO_JSON: 2, api.TO_STRUCT: 0}
_ARROW_TYPES = {
    api.TO_BOOLEAN: nanoarrow.c_schema(nanoarrow.bool_()),
    api.TO_LONG: nanoarrow.c_schema(nanoarrow.int64()),
    api.TO_DOUBLE: nanoarrow.c_schema(nanoarrow.float64()),
    **dict.fromkeys((api.TO_TEXT, api.TO_JSON), nanoarrow.c_schema(nanoarrow.string_view())),
}


def are_covered(shape: JsonShape, is_declared: bool, records: pl.Series, kernels: Kernels) -> pl.Series:
    """Which records are proven not to widen a shape."""
    return _Reading(NodeTable(checking_tree(shape, is_declared), shape), records, kernels).proven


class CompiledReader:
    """Reads fields from the records that the kernel can prove valid."""

    def __init__(self, shape: JsonShape, extractors: Mapping[str, FieldExtractor], is_declared: bool) -> None:
        self._extractors = extractors
        trees = reading_trees(shape, extractors, is_declared)
        self._tables = [(NodeTable(root, shape), fields) for root, fields in trees]

    def read(self, records: pl.Series, kernels: Kernels) -> tuple[dict[str, pl.Series], pl.Series]:
        """Each field's value in every record, and which records are proven. The others' values mean nothing."""
        values, proven = dict[str, pl.Series](), pl.repeat(True, len(records), eager=True)
        for table, fields in self._tables:
            reading = _Reading(table, records, kernels)
            values |= zip(fields, reading.columns(fields.values()), strict=True)
            proven &= reading.proven
        for name, extractor in self._extractors.items():
            if extractor.is_element_text:
                elements, values[name] = values[name], members_of(values[name])[TEXT_KEY]
                proven &= elements.is_null() | values[name].is_not_null()
        return values, proven


class _Column(NamedTuple):
    first_buffer: int
    validity: Array
    values: Array


class _Reading:
    """One reading of some records. If their lists have more items than was guessed, the kernel runs twice."""

    def __init__(self, table: NodeTable, records: pl.Series, kernels: Kernels) -> None:
        self._table, self._kernels, self._records = table, kernels, exported(records)
        self._views = self._records.values[16 * self._records.offset :][: 16 * len(records)]
        sizes = self._views.view(np.uint32)[::4]
        size, self._longest = int(sizes.sum()), int(sizes.max(initial=0))
        self._work = buffers.allocate(self._longest + size + 2 * api.SLACK, np.uint8)
        proven = buffers.allocate(len(records), np.uint8)
        lists = [node for node in table.columns if node.form >= api.TO_LIST]
        room = {node: int(1.25 * size * table.items_for_a_byte.get(node, 0)) + 64 for node in lists}
        while True:
            self._run(proven, room)
            if all(self._count(node) <= room[node] for node in lists):
                break
            room = {node: self._count(node) for node in lists}
        table.items_for_a_byte = {node: self._count(node) / max(1, size) for node in lists}
        self.proven = pl.Series(proven.view(np.bool_))

    def _count(self, node: Node) -> int:
        return int(self._nodes[self._table.numbers[node], api.COUNT])

    def _run(self, proven: Array, room: Mapping[Node, int]) -> None:
        table, arguments = self._table, Buffers(api.READ_BUFFERS)
        self._arguments, self._nodes, self._columns = arguments, zeros(table.nodes.size).reshape(table.nodes.shape), {}
        self._nodes[:] = table.nodes
        for texts in self._records.texts:
            arguments.append(texts)
        for node, within in table.columns.items():
            rows = (room[within] if within else len(proven)) + 2
            validity = zeros(rows // 8 + 1, np.uint8)
            values = zeros(
                rows // 64 + 1 if node.form == api.TO_BOOLEAN else rows * _WORDS_OF_A_VALUE.get(node.form, 1)
            )
            self._columns[node] = _Column(arguments.append(validity), validity, values)
            arguments.append(values)
            arguments.append(validity[:0])
            self._nodes[table.numbers[node], api.CAPACITY] = room.get(node, 0)
        arguments[api.STATE] = state = zeros(api.STATE_WORDS)
        state[api.ROOT], state[api.IS_MARKUP], state[api.MOST_KEYS] = table.root, table.is_markup, MOST_FIELDS
        state[api.FIRST_TEXT] = self._longest + api.SLACK
        state[api.FIRST_COLUMN] = api.READ_BUFFERS + len(self._records.texts)
        arguments[api.RECORDS], arguments[api.WORK], arguments[api.PROVEN] = self._views, self._work, proven
        arguments[api.KEYS], arguments[api.KEY_BYTES] = table.keys.slots, table.keys.key_bytes
        arguments[api.NODES], arguments[api.STAMPS] = self._nodes, zeros(len(table.keys))
        arguments[api.SEEN_KEYS] = zeros(2 * min(_MOST_SEEN_KEYS, 1 << (self._longest // 2).bit_length()))
        arguments[api.STACK] = zeros(MOST_DEPTH * api.OPEN_WORDS)
        arguments.call(self._kernels["read_records"])

    def columns(self, nodes: Iterable[Node]) -> list[pl.Series]:
        self._texts = {}
        for node, column in self._columns.items():
            if node.form in (api.TO_TEXT, api.TO_JSON) and (size := self._count(node)):
                self._texts[node] = texts = buffers.allocate(size + api.SLACK, np.uint8)
                self._arguments[column.first_buffer + api.TEXTS], texts[size:] = texts, 0
        self._arguments.call(self._kernels["gather_texts"])
        return [self._series(node, len(self.proven)) for node in nodes]

    def _series(self, node: Node, height: int) -> pl.Series:
        """A node's column. Each plain one is imported alone, since Polars frees an import only as a whole."""
        _, validity, values = self._columns[node]
        if node.form < api.TO_STRUCT:
            texts = [self._texts[node]] if node in self._texts else []
            return imported(ArrowColumn(validity, values, texts), _ARROW_TYPES[node.form], height)
        if node.form == api.TO_STRUCT:
            dicts = self._dicts(node.members, height)
            is_present = imported(ArrowColumn(validity[:0], validity), _ARROW_TYPES[api.TO_BOOLEAN], height)
            return dicts if is_present.all() else keep_where(dicts, is_present)
        sizes = np.diff(np.maximum.accumulate(values[: height + 1]))
        counts = imported(ArrowColumn(validity, sizes), _ARROW_TYPES[api.TO_LONG], height)
        if node.item is not None:
            return grouped(self._series(node.item, self._count(node)), counts).alias("value")
        entries = self._dicts({"key": node.entry_key, "value": node.entry}, self._count(node))
        return grouped(entries, counts).list.to_map().alias("value")

    def _dicts(self, members: Mapping[str, Node | None], height: int) -> pl.Series:
        fields = {key: self._series(node, height) for key, node in members.items() if node is not None}
        return frame_of(fields, height).to_struct("value")
