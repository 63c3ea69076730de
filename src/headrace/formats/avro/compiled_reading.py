"""Decodes blocks with the reading kernel, and puts its columns together as series."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, repeat
from typing import Any

import nanoarrow
import numpy as np
import polars as pl

from headrace.data.flat import grouped
from headrace.data.frames import frame_of, repeated
from headrace.data.types import BOOLEAN, DATE, DOUBLE, NIL, STRING, keep_where
from headrace.formats.avro.container import UnpackedBlock
from headrace.formats.avro.kernels import interface as api
from headrace.formats.avro.logical import logical_type_of, tolerant_decoder
from headrace.formats.avro.nodes import Node, tables_of
from headrace.formats.core.names import unescaped
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, ArrowColumn, Buffers, imported, words
from headrace.kernels.library import Kernels

_WORDS = {api.BYTES: 2, api.DECIMAL: 2, api.NULL: 0, api.RECORD: 0, api.NEXT_ITEM: 0}
"""How many words the kernel stores for each value, where that is not one."""
_UUID = "^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$"
_TIME_UNITS: dict[str, Any] = {"millis": "ms", "micros": "us", "nanos": "ns"}


class UnprovenError(Exception):
    """Blocks are damaged, or have a value so unusual that fastavro must read them."""


class _NeedsPythonError(Exception):
    """A field has values that only Python can convert."""


class BlockDecoder:
    """Decodes the blocks of one schema."""

    def __init__(self, root: Node) -> None:
        self.root = root
        entries, branches = tables_of(root)
        self._entries, self._branches = words(entries), words(branches)
        self._nodes = list(root.walk())

    def decode(self, kernels: Kernels, blocks: Sequence[UnpackedBlock]) -> "NodeColumns":
        size, height = sum(len(block.data) for block in blocks), sum(block.records for block in blocks)
        if size >= 2**31:
            raise UnprovenError
        data = buffers.with_slack(b"".join([*(block.data for block in blocks), bytes(api.SLACK)]), size, api.SLACK)
        ends = accumulate(len(block.data) for block in blocks)
        bounds = words([(end, block.records) for end, block in zip(ends, blocks, strict=True)])
        texts = buffers.allocate(size + api.SLACK, np.uint8)
        # The nodes inside arrays may have more values than there are records. A second pass then has room for them.
        capacities = np.full(len(self._nodes), height)
        while True:
            entries, arguments = self._entries.copy(), Buffers(api.NODE_BUFFERS)
            entries[:, api.CAPACITY] = capacities
            arguments[api.DATA], arguments[api.BLOCKS], arguments[api.TEXTS] = data, bounds, texts
            arguments[api.NODES], arguments[api.BRANCHES] = entries, self._branches
            stored = [_buffers(node, count) for node, count in zip(self._nodes, capacities.tolist(), strict=True)]
            for values, validity in stored:
                arguments.append(values)
                arguments.append(validity)
            if (filled := arguments.call(kernels["read_blocks"])) == api.DAMAGED:
                raise UnprovenError
            if (entries[:, api.COUNT] <= capacities).all():
                return NodeColumns(self._nodes, entries, stored, texts[:filled].copy())
            capacities = entries[:, api.COUNT]


def _buffers(node: Node, count: int) -> tuple[Array, Array]:
    validity = buffers.allocate(0 if node.null_branch == api.NONE else (count + 7) // 8, np.uint8)
    validity[:] = 0xFF
    return buffers.allocate(count * _WORDS.get(node.kind, 1), np.int64), validity


class NodeColumns:
    """The values of each node of a schema. The nodes inside a record or a union have none where it is absent."""

    def __init__(self, nodes: list[Node], entries: Array, stored: list[tuple[Array, Array]], texts: Array) -> None:
        self._columns = []
        counts = entries[:, [api.COUNT, api.NIL_COUNT]].tolist()
        for node, (count, nils), (values, validity) in zip(nodes, counts, stored, strict=True):
            own = values[: count * _WORDS.get(node.kind, 1)]
            self._columns.append(_series(node, ArrowColumn(validity if nils else validity[:0], own, [texts]), count))

    def series(self, node: Node) -> pl.Series | None:
        """A node's values with the types that `SchemaReader` gives them. None if they need `values`."""
        try:
            return self._assembled(node)
        except _NeedsPythonError:
            return None

    def values(self, node: Node) -> Iterator[Any]:
        """A node's values as fastavro would give them under a tolerant schema."""
        own, inner = self._columns[node.index].to_list(), [self.values(child) for child in node.children]
        if node.kind == api.UNION:
            return (next(inner[branch]) for branch in own)
        if node.kind == api.ARRAY:
            collect = dict if node.schema["type"] == "map" else list
            return (None if size is None else collect(islice(inner[0], size)) for size in own)
        if node.schema["type"] == "entry":
            return zip(*inner, strict=True)
        if node.kind == api.RECORD:
            names = [each["name"] for each in node.schema["fields"]]
            members = zip(*inner, strict=True) if inner else repeat(())
            return (dict(zip(names, next(members), strict=True)) if is_present else None for is_present in own)
        if node.kind != api.DECIMAL and logical_type_of(node.schema):
            decode = tolerant_decoder(node.schema)
            return (None if value is None else decode(value) for value in own)
        return iter(own)

    def _assembled(self, node: Node) -> pl.Series:
        own, logical = self._columns[node.index], logical_type_of(node.schema)
        if node.kind == api.UNION or (node.kind == api.RECORD and not node.children):
            raise _NeedsPythonError
        if node.kind == api.RECORD:
            names = [unescaped(each["name"]) for each in node.schema.get("fields", ())] or ["key", "value"]
            members = dict(zip(names, map(self._assembled, node.children), strict=True))
            records = frame_of(members, 0).to_struct("value")
            return records if len(records) == len(own) else records.gather(keep_where(own.cum_sum() - 1, own))
        if node.kind == api.ARRAY:
            lists = grouped(self._assembled(node.children[0]), own).alias("value")
            return lists.list.to_map() if node.schema["type"] == "map" else lists
        if logical == "date":
            return own.cast(DATE)
        if "timestamp" in logical:
            zone = None if logical.startswith("local") else "UTC"
            return own.cast(pl.Datetime(_TIME_UNITS[logical.rpartition("-")[2]], zone))
        is_canonical = logical == "uuid" and own.dtype == STRING and own.str.contains(_UUID).all()
        if logical and node.kind != api.DECIMAL and not is_canonical:
            raise _NeedsPythonError
        return own


def _series(node: Node, column: ArrowColumn, count: int) -> pl.Series:
    """What the kernel stored for a node, once it is checked. For a record, that is whether it is present."""
    if node.kind == api.BYTES:
        values = imported(column, nanoarrow.binary_view(), count)
        try:
            return values.cast(STRING) if node.schema["type"] == "string" else values
        except pl.exceptions.PolarsError:
            raise UnprovenError from None
    column = column._replace(texts=())
    if node.kind == api.DECIMAL:
        values = imported(column, nanoarrow.decimal128(node.schema["precision"], node.schema["scale"]), count)
        limit, unscaled = 10 ** node.schema["precision"], values.to_physical()
        if any(isinstance(each, int) and abs(each) >= limit for each in (unscaled.min(), unscaled.max())):
            raise UnprovenError
        return values
    if node.kind == api.RECORD and len(column.validity):
        return imported(ArrowColumn(column.validity[:0], column.validity), nanoarrow.bool_(), count)
    if node.kind in (api.RECORD, api.NULL, api.NEXT_ITEM):
        return repeated(True, BOOLEAN, count) if node.kind == api.RECORD else repeated(None, NIL, count)
    if node.kind == api.FLOAT:
        return imported(column._replace(values=column.values.astype(np.int32)), nanoarrow.float32(), count).cast(DOUBLE)
    if logical_type_of(node.schema) == "date":
        # Damage may give an int more than 32 bits. Such a date stays out of range.
        column.values.clip(-(2**31), 2**31 - 1, out=column.values)
    values = imported(column, nanoarrow.float64() if node.kind == api.DOUBLE else nanoarrow.int64(), count)
    if node.kind == api.ENUM:
        return pl.Series("value", node.schema["symbols"], STRING).gather(values)
    return values.cast(BOOLEAN) if node.kind == api.BOOLEAN else values
