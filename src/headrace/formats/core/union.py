"""Unifies the schemas of several documents, so that they can be read as one table."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import polars as pl

from headrace.data.frames import columns, frame_of
from headrace.data.nested import KeyPath, merged_type, reshaped
from headrace.data.spellings import has_spellings, pack_spellings, unpack_spellings
from headrace.data.text import json_lines, texts
from headrace.data.types import DATE, LONG, NIL, STRING, Schema, type_name, widen
from headrace.formats.core.columns import folded
from headrace.formats.core.document import FormatError
from headrace.formats.core.records import RecordDecoder, RecordReader, RecordTable, shared_decoder
from headrace.formats.core.table import DecodedRows, DetectionReport, Table, failures_where, first_failures
from headrace.formats.inference.hazards import mixed_type_hazards


class SchemaUnion:
    """The union of several tables' fields by name, each in a type that holds the values of all.

    Names that differ only in letter case or spacing are one field, unless a document has both.
    """

    def __init__(self) -> None:
        self.schema: dict[str, pl.DataType] = {}
        self._alike: dict[str, str] = {}
        self._mixed: dict[str, None] = {}
        """The fields whose types differ."""
        self._decoder: RecordDecoder | None = None
        self._renamed: dict[str, str] = {}
        """The names that some table has for a field that the union spells in another way."""

    def add(self, schema: Schema) -> dict[str, str]:
        """Adds a table's schema, and returns the name that each of its fields has in the union."""
        names: dict[str, str] = {}
        taken = set(schema)
        for name, dtype in schema.items():
            alike = self._alike.setdefault(folded(name), name)
            names[name] = united = name if name in self.schema or alike in taken else alike
            taken.add(united)
            if united != name:
                self._renamed[name] = united
            if len({self.schema.get(united, NIL), dtype} - {NIL}) > 1:
                self._mixed[united] = None
            self.schema[united] = merged_type(self.schema.get(united, NIL), dtype)
        return names

    def finalise(self, reader: object, tables: Callable[[], Iterable[Any]], found: DetectionReport) -> None:
        """Finalises the schema once all are added. Record formats that disagree are inferred again, together."""
        if isinstance(reader, RecordReader) and (
            self._mixed or not reader.decoders_agree([table.decoder for table in tables()])
        ):
            aliases = {name: united for name, united in self._renamed.items() if name not in self.schema}
            self._decoder = shared_decoder(reader, tables, aliases, found)
            self.schema = dict(self._decoder.schema)
            return
        for name in self._mixed:
            if self.schema[name] == STRING:
                found.warn(f"field {name} is text, as its type differs from one file to another")
                found.hazards |= mixed_type_hazards(name)

    @property
    def has_mixed_types(self) -> bool:
        return bool(self._mixed)

    def only(self, names: Collection[str]) -> Self:
        """The union of fewer fields. All stay if any differ in type, as that may reject a whole row."""
        fewer = copy(self)
        fewer.schema = {name: dtype for name, dtype in self.schema.items() if name in names or self._mixed}
        return fewer

    def adapted(self, table: Table, names: Mapping[str, str]) -> Table:
        """The table set up to read for the union. A field that is text in the union keeps its original text."""
        if self._decoder is not None and isinstance(table, RecordTable):
            return replace(table, decoder=self._decoder)
        as_text = [name for name, dtype in table.schema.items() if dtype != self.schema[names[name]] == STRING]
        return table.with_text(as_text) if as_text else table

    def conformed(self, part: DecodedRows, names: Mapping[str, str], keeps_spelling: bool = False) -> DecodedRows:
        """A table's rows in the union's schema. With `keeps_spelling`, both are packed with their spellings."""
        rows, spellings = unpack_spellings(part.rows)
        if rows.columns == list(self.schema) and rows.dtypes == list(self.schema.values()):
            return part
        height, inexact = len(part.lines), []
        present = {names[name]: values for name, values in columns(rows).items()}

        def widened(values: pl.Series, dtype: pl.DataType, path: KeyPath) -> pl.Series:
            wide = texts(values) if dtype == STRING else widen(values, dtype)
            if wide.null_count() > values.null_count():
                lost = wide.is_null() & values.is_not_null()
                message = f" cannot be held exactly by a {type_name(dtype)}, which the field is elsewhere; declare it"
                if present[path[0]].dtype.is_nested():
                    raise FormatError(texts(values.filter(lost))[0] + message, None, path[0])
                inexact.append(failures_where(lost, path[0], texts(values.filter(lost)) + message))
            return wide

        nil = pl.repeat(None, height, eager=True)
        fields = {
            name: reshaped(present.get(name, nil), dtype, widened, (name,)) for name, dtype in self.schema.items()
        }
        spellings = {names[name]: values for name, values in spellings.items()}
        # A long or a date has just one spelling, which it keeps where another file makes its field a wider type.
        spellings |= {
            name: texts(values)
            for name, values in present.items()
            if keeps_spelling and values.dtype in (LONG, DATE) and has_spellings(self.schema[name])
        }
        kept = {name: values for name, values in spellings.items() if has_spellings(self.schema[name])}
        wide = part._replace(rows=pack_spellings(frame_of(fields, height), kept))
        return wide.rejecting(first_failures(inexact), lambda failed: json_lines(rows[failed]))
