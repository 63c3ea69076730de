"""Runs the reading kernel on JSON records, and turns its buffers into columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import nanoarrow
import numpy as np
import polars as pl

from headrace.data.nested import members_of
from headrace.data.types import STRING
from headrace.formats.core.document import MOST_DEPTH, MOST_FIELDS
from headrace.formats.json.extractors import FieldExtractor
from headrace.formats.json.kernels import interface as api
from headrace.formats.json.key_table import zeros
from headrace.formats.json.node_table import NodeTable
from headrace.formats.json.nodes import Node, checking_tree, reading_trees
from headrace.formats.json.shape import TEXT_KEY, JsonShape
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, Buffers, exported, words
from headrace.kernels.library import Kernels

_MOST_SEEN_KEYS = 2**20
_WORDS_OF_A_VALUE = {api.TO_TEXT: 2, api.TO_JSON: 2, api.TO_STRUCT: 0}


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
            values |= zip(
                fields, reading.columns({node: self._type(name) for name, node in fields.items()}), strict=True
            )
            proven &= reading.proven
        for name, extractor in self._extractors.items():
            if extractor.is_element_text:
                elements, values[name] = values[name], members_of(values[name])[TEXT_KEY]
                proven &= elements.is_null() | values[name].is_not_null()
        return values, proven

    def _type(self, name: str) -> pl.DataType:
        extractor = self._extractors[name]
        if extractor.is_element_text:
            return pl.Struct({TEXT_KEY: STRING})
        return (extractor.typed_shape or extractor.shape).dtype()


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

    def columns(self, types: Mapping[Node, pl.DataType]) -> list[pl.Series]:
        self._texts = {}
        for node, column in self._columns.items():
            if node.form in (api.TO_TEXT, api.TO_JSON) and (size := self._count(node)):
                self._texts[node] = texts = buffers.allocate(size + api.SLACK, np.uint8)
                self._arguments[column.first_buffer + api.TEXTS], texts[size:] = texts, 0
        self._arguments.call(self._kernels["gather_texts"])
        schema, height = (
            nanoarrow.c_schema(pl.Schema(zip(map(str, range(len(types))), types.values(), strict=True))),
            len(self.proven),
        )
        arrays = [self._array(node, child, height) for node, child in zip(types, schema.children, strict=True)]
        return list(members_of(pl.Series(_arrow_array(schema, height, [None], arrays))).values())

    def _array(self, node: Node, schema: Any, height: int) -> Any:
        _, validity, values = self._columns[node]
        if node.form == api.TO_STRUCT:
            members = (member for member in node.members.values() if member is not None)
            arrays = [self._array(each, child, height) for each, child in zip(members, schema.children, strict=True)]
            return _arrow_array(schema, height, [validity], arrays)
        if node.form >= api.TO_LIST:
            offsets, count, inner = np.maximum.accumulate(values[: height + 1]), self._count(node), schema.child(0)
            if node.item is not None:
                return _arrow_array(schema, height, [validity, offsets], [self._array(node.item, inner, count)])
            parts = (part for part in (node.entry_key, node.entry) if part is not None)
            arrays = [self._array(part, child, count) for part, child in zip(parts, inner.children, strict=True)]
            entries = _arrow_array(inner, count, [None], arrays)
            return _arrow_array(schema, height, [validity, offsets.astype(np.int32)], [entries])
        if (texts := self._texts.get(node)) is not None:
            return _arrow_array(schema, height, [validity, values, texts, words([len(texts)])], [])
        return _arrow_array(schema, height, [validity, values], [])


def _arrow_array(schema: Any, height: int, own: list[Array | None], children: list[Any]) -> Any:
    return nanoarrow.c_array_from_buffers(schema, height, own, children=children, validation_level="none", move=True)
