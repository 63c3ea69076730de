"""Converts a document's records to JSON with the kernel, while libxml2 checks the document on another thread."""

import codecs
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from lxml import etree
from pydantic_core import to_json

from headrace.data.frames import repeated
from headrace.data.types import STRING
from headrace.formats.core.document import MOST_DEPTH, Document, FormatError
from headrace.formats.json.kernels.interface import SLACK
from headrace.formats.json.key_table import zeros
from headrace.formats.xml.elements import (
    declaration_start,
    fields_of,
    parsed_within,
    parser_options,
    refuse_entities,
    root_of,
)
from headrace.formats.xml.kernels import interface as api
from headrace.formats.xml.nodes import TOP, NeedsExactParserError, NodeTable
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, Buffers, imported_texts
from headrace.kernels.library import Kernels

BLOCK_BYTES = 2**21

# These are well within the limits that libxml2 applies only when it builds a tree.
_MOST_CARRIED_BYTES = 2**22
_MOST_ANCESTORS = 200
_ENCODING = re.compile(rb"""(?:\xef\xbb\xbf)?<\?xml[^>]*\sencoding\s*=\s*["']([^"']*)""")
_CODECS = {b"utf-8": None, b"us-ascii": None, b"iso-8859-1": "latin-1", b"windows-1252": "cp1252"}
# A document type whose own declarations change no value: they have no defaults, and no attributes but plain text.
_PLAIN_DECLARATIONS = re.compile(
    rb"""(?>\s|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE[^]["'>]*+
    (\[(?>\s|<!--.*?-->|<!ELEMENT[^>]*>|<!ATTLIST\s+[^\s>]+(?>\s+[^\s>]+\s+CDATA\s+\#(?:REQUIRED|IMPLIED))*\s*>)*+])""",
    re.DOTALL | re.VERBOSE,
)


def converted_frames(
    document: Document, record: str, only: Collection[str] | None, keeps_markup: bool, kernels: Kernels
) -> Iterator[pl.DataFrame]:
    """Yields frames of records as `XmlReader` stores them. None is valid if NeedsExactParserError follows."""
    # This refuses a document that defines an entity.
    root_of(document, 0)
    head = document.read(0, BLOCK_BYTES)
    start = declaration_start(head)
    codec = None if document.is_decoded else _codec(head[start:])
    converter = _Converter(NodeTable(record, only), 1 + head.count(b"\n", 0, start), keeps_markup, kernels)
    try:
        # A parser must stay on one thread.
        with ThreadPoolExecutor(1) as thread:
            checker, checks = thread.submit(_Checker, document.is_decoded).result(), []
            for at in range(start, document.size, BLOCK_BYTES):
                data = document.read(at, at + BLOCK_BYTES)
                checks.append(thread.submit(checker.feed, data))
                if len(checks) > 2:
                    checks.pop(0).result()
                if at == start and (found := _PLAIN_DECLARATIONS.match(data)):
                    data = data[: found.start(1)] + b"\n" * found[1].count(b"\n") + data[found.end(1) :]
                yield from converter.feed(data.decode(codec).encode() if codec else data)
            for check in (*checks, thread.submit(checker.finish)):
                check.result()
    except (etree.XMLSyntaxError, FormatError, ValueError) as error:
        raise NeedsExactParserError from error
    converter.finish()


def _codec(head: bytes) -> str | None:
    """Python's name for a document's encoding, in which each byte is a character. None for UTF-8."""
    name = found[1].lower() if (found := _ENCODING.match(head)) else b"utf-8"
    if name not in _CODECS or b"\0" in head[:4] or (head.startswith(codecs.BOM_UTF8) and name != b"utf-8"):
        raise NeedsExactParserError
    return _CODECS[name]


class _Checker:
    """Has libxml2 check that a document is well-formed. As its target takes no events, it builds no tree."""

    def __init__(self, is_utf8: bool) -> None:
        options: dict[str, Any] = parser_options(is_utf8) | {"target": _NoEvents()}
        self._parser: Any = etree.XMLParser(**options)

    def feed(self, data: bytes) -> None:
        self._parser.feed(data)

    def finish(self) -> None:
        self._parser.close()
        refuse_entities(self._parser)
        if self._parser.feed_error_log.filter_from_errors():
            raise NeedsExactParserError


class _NoEvents:
    def close(self) -> None:
        """lxml asks a target for its result."""


class _Converter:
    """The calls of the kernel on one document. What it cannot finish in one block is put before the next."""

    def __init__(self, table: NodeTable, line: int, keeps_markup: bool, kernels: Kernels) -> None:
        self._table, self._line, self._keeps_markup, self._kernel = (
            table,
            line,
            keeps_markup,
            kernels["convert_records"],
        )
        self._state, self._ancestors = zeros(api.STATE_WORDS), zeros(_MOST_ANCESTORS)
        self._ancestors[0] = TOP
        self._data = b""
        self._has_records = False
        self._left: list[str] = []
        """The JSON of the records of the next frame that the kernel has left to the exact parser."""

    def feed(self, more: bytes) -> Iterator[pl.DataFrame]:
        state, arguments = self._state, Buffers(api.BUFFERS)
        carried = self._data[state[api.AT] :]
        self._data = data = carried + more
        # Only in building a tree does libxml2 check ids.
        if len(carried) > _MOST_CARRIED_BYTES or b"xml:id" in data:
            raise NeedsExactParserError
        arguments[api.BLOCK] = block = buffers.with_slack(data, len(data), SLACK)
        arguments[api.SCRATCH] = scratch = buffers.allocate(len(block), np.uint8)
        arguments[api.STATE], arguments[api.ANCESTORS], arguments[api.NODES] = state, self._ancestors, self._table.nodes
        arguments[api.STACK] = zeros(MOST_DEPTH // 2 * api.STACK_WORDS)
        arguments[api.ROWS] = rows = buffers.allocate((len(data) // 16 + 1) * api.ROW_WORDS, np.int64)
        line_ends, room, status, state[api.AT] = np.flatnonzero(block == ord("\n")), 3 * len(block), api.NEEDS_ROWS, 0
        while status != api.NEEDS_DATA:
            arguments[api.OUT] = json = buffers.allocate(room, np.uint8)
            status = self._fill(arguments, rows.reshape(-1, api.ROW_WORDS), scratch)
            if len(found := rows.reshape(-1, api.ROW_WORDS)[: state[api.ROW_COUNT]]):
                self._has_records = True
                yield self._frame(found, json, self._line + np.searchsorted(line_ends, found[:, api.START]))
            else:
                room *= 2
        self._line += int(np.searchsorted(line_ends, state[api.AT]))

    def finish(self) -> None:
        if self._state[api.DEPTH] or self._data[self._state[api.AT] :].strip() or not self._has_records:
            raise NeedsExactParserError

    def _fill(self, arguments: Buffers, rows: Array, scratch: Array) -> int:
        """Runs the kernel until it needs more data or more room."""
        state, keys, done = self._state, self._table.keys, 0
        state[[api.ROW_COUNT, api.OUT_SIZE]], self._left = 0, []
        while True:
            arguments[api.KEYS], arguments[api.KEY_BYTES] = keys.slots, keys.key_bytes
            status = arguments.call(self._kernel)
            # A namespace keeps its first prefix, so names must be met in the document's order.
            if (count := int(state[api.ROW_COUNT])) > done:
                before = rows[done - 1, api.JSON_STOP] if done else 0
                self._convert_exactly(rows[done:count][np.diff(rows[done:count, api.JSON_STOP], prepend=before) == 0])
                done = count
            if status != api.NEEDS_NODE:
                return status
            self._table.add(int(state[api.MISSING_OWNER]), scratch[: state[api.MISSING_SIZE]].tobytes())

    def _convert_exactly(self, rows: Array) -> None:
        for parent, alike in groupby(rows.tolist(), lambda row: row[api.PARENT]):
            markup = b"".join(self._data[row[api.START] : row[api.STOP]] for row in alike)
            records = parsed_within(self._table.places[parent].parent_tag, markup)
            self._left += [to_json(fields_of(record, self._table.record_keys)).decode() for record in records]

    def _frame(self, rows: Array, json: Array, lines: Array) -> pl.DataFrame:
        bounds = np.concatenate([[0], rows[:, api.JSON_STOP]])
        texts = _checked_texts(json, bounds)
        if self._left:
            texts = texts.scatter(np.flatnonzero(np.diff(bounds) == 0), self._left)
        markup = self._markup(rows) if self._keeps_markup else repeated(None, STRING, len(rows))
        return pl.DataFrame({"line": lines, "json": texts, "original": markup})

    def _markup(self, rows: Array) -> pl.Series:
        parents, indexes = np.unique(rows[:, api.PARENT], return_inverse=True)
        tags = pl.Series([self._table.places[parent].parent_tag for parent in parents.tolist()]).gather(indexes)
        # Every second piece is what lies between two records.
        pieces = _checked_texts(np.frombuffer(self._data, np.uint8), rows[:, [api.START, api.STOP]].ravel())
        return tags + pieces.gather_every(2)


def _checked_texts(data: Array, bounds: Array) -> pl.Series:
    """The texts between these offsets. libxml2 may not have checked them yet, and Polars must get only UTF-8."""
    codecs.utf_8_decode(data[bounds[0] : bounds[-1]].data, "strict", True)
    return imported_texts(data[: bounds[-1]], bounds)
