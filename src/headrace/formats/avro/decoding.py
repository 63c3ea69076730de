"""Decodes blocks as columns: with the kernel where it can prove them valid, and otherwise with fastavro."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import polars as pl
from fastavro import parse_schema
from fastavro.schema import SchemaParseException, UnknownType

from headrace.data.types import STRING
from headrace.formats.avro.container import UnpackedBlock, records_in
from headrace.formats.avro.kernels import LIBRARY
from headrace.formats.avro.logical import BadValueError, first_bad_value, for_decoding
from headrace.formats.avro.nodes import Node, UnsupportedSchemaError, tree_of
from headrace.formats.avro.types import MappedType, SchemaReader, column_of
from headrace.formats.core.document import FormatError
from headrace.formats.core.typed_fields import DecodedColumn
from headrace.kernels.library import Kernels

if TYPE_CHECKING:
    from headrace.formats.avro.compiled_reading import BlockDecoder


class RecordDecoder:
    """Decodes the records of one schema. If that is not a record's schema, its values are the one member `value`."""

    def __init__(self, schema: Any) -> None:
        self._written = schema
        self._schema, self._named = _parsed(schema, is_tolerant=False)
        self._is_record = isinstance(self._schema, dict) and self._schema["type"] == "record"
        reader = SchemaReader(self._named)
        self.members = reader.members(self._schema) if self._is_record else {"value": reader.read(self._schema)}

    def columns(self, blocks: Sequence[UnpackedBlock], indexes: Iterable[int]) -> dict[int, DecodedColumn]:
        """The members that have these indexes. All the others are checked for damage too."""
        if self._tree is not None and (kernels := LIBRARY.for_work(sum(len(block.data) for block in blocks))):
            from headrace.formats.avro.compiled_reading import UnprovenError

            with suppress(UnprovenError):
                return self.compiled_columns(kernels, blocks, indexes)
        return self.exact_columns(blocks, indexes)

    def compiled_columns(
        self, kernels: Kernels, blocks: Sequence[UnpackedBlock], indexes: Iterable[int]
    ) -> dict[int, DecodedColumn]:
        root, decoded = self._compiled.root, self._compiled.decode(kernels, blocks)
        nodes, types, columns = root.children if self._is_record else [root], list(self.members.values()), {}
        for index in indexes:
            if (series := decoded.series(nodes[index])) is not None:
                columns[index] = DecodedColumn(series)
            else:
                may_be_bad = any("logicalType" in node.schema for node in nodes[index].walk())
                columns[index] = _column(list(decoded.values(nodes[index])), types[index], may_be_bad)
        return columns

    def exact_columns(self, blocks: Sequence[UnpackedBlock], indexes: Iterable[int]) -> dict[int, DecodedColumn]:
        try:
            records, may_be_bad = self._records(blocks, self._schema), False
        except BadValueError:
            records, may_be_bad = self._records(blocks, _parsed(self._written, is_tolerant=True)[0]), True
        members, columns = list(self.members.items()), {}
        for index in indexes:
            name, mapped = members[index]
            values = [record[name] for record in records] if self._is_record else records
            columns[index] = _column(values, mapped, may_be_bad)
        return columns

    @staticmethod
    def _records(blocks: Sequence[UnpackedBlock], schema: Any) -> list[Any]:
        return [record for block in blocks for record in records_in(block, schema)]

    @cached_property
    def _tree(self) -> Node | None:
        with suppress(UnsupportedSchemaError):
            return tree_of(self._schema, self._named)
        return None

    @cached_property
    def _compiled(self) -> "BlockDecoder":
        from headrace.formats.avro.compiled_reading import BlockDecoder

        assert self._tree is not None, "the kernel can read the schema"
        return BlockDecoder(self._tree)


@lru_cache(maxsize=8)
def decoder_of(schema_text: str) -> RecordDecoder:
    """The decoder for a schema's JSON text, which all the files and splits with that schema share."""
    return RecordDecoder(json.loads(schema_text))


def _column(values: list[Any], mapped: MappedType, may_be_bad: bool) -> DecodedColumn:
    if not may_be_bad:
        return DecodedColumn(column_of(values, mapped))
    errors = list(map(first_bad_value, values))
    values = [None if error else value for value, error in zip(values, errors, strict=True)]
    return DecodedColumn(column_of(values, mapped), errors=pl.Series(errors, dtype=STRING))


def _parsed(schema: Any, is_tolerant: bool) -> tuple[Any, dict[str, Any]]:
    """The schema as fastavro needs it, and the types in it that have a name."""
    named: dict[str, Any] = {}
    try:
        return parse_schema(for_decoding(schema, is_tolerant), named), named
    except UnknownType as error:
        raise FormatError(f"its schema uses a type that it does not define ({error})") from None
    except SchemaParseException as error:
        raise FormatError(f"its schema breaks Avro's rules ({error})") from None
