"""Parses JSON records into columns. A kernel reads those that it proves to have the known shape, Python the rest."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from headrace.data.errors import quoted
from headrace.data.flat import counting
from headrace.data.nested import series_of
from headrace.data.text import texts
from headrace.data.types import LONG
from headrace.formats.core.document import MOST_FIELDS, FormatError
from headrace.formats.core.reader import Fields
from headrace.formats.core.table import rejects_of
from headrace.formats.json.exact import RecordError, SampleMismatchError, record_of
from headrace.formats.json.extractors import FieldExtractor
from headrace.formats.json.kernels import LIBRARY
from headrace.formats.json.shape import JsonShape
from headrace.kernels.library import Kernels

if TYPE_CHECKING:
    from headrace.formats.json.compiled import CompiledReader

FIRST_LOOK = 32
# Below this, preparing the kernel's buffers would take longer than Python does.
LEAST_COMPILED_BYTES = 2**12
# Arrow finds a text by an offset of 32 bits.
_MOST_COMPILED_BYTES = 2**30


class ParsedColumns(NamedTuple):
    """The columns parsed from some JSON records, and the records that were rejected."""

    values: dict[str, pl.Series]
    rows: pl.Series
    """The index of the record that gave each row."""
    rejects: pl.DataFrame
    """The rejected records, each with its index as its `line`."""


def _kernels_for(records: pl.Series) -> Kernels | None:
    size = records.estimated_size()
    return LIBRARY.for_work(int(size)) if LEAST_COMPILED_BYTES <= size <= _MOST_COMPILED_BYTES else None


def widen(shape: JsonShape, records: pl.Series, is_declared: bool) -> pl.Series:
    """Widens a shape to cover these records. The kernel skips those that already fit it, and the rest are returned."""
    kernels = _kernels_for(records)
    size, observed = FIRST_LOOK if kernels else len(records), [records.clear()]
    while len(records):
        if shape.seen and kernels:
            from headrace.formats.json.compiled import are_covered

            records = records.filter(~are_covered(shape, is_declared, records, kernels))
        observed.append(records[:size])
        for text in _renamed(observed[-1], shape.names):
            with suppress(RecordError):
                shape.observe(_without_aliases(record_of(text), shape.aliases))
            if len(shape.members) > MOST_FIELDS:
                raise FormatError(f"it has more than {MOST_FIELDS:,} fields, which is the limit")
        records, size = records[size:], size * 4
    return pl.concat(observed)


def _renamed(records: pl.Series, names: Mapping[str, str]) -> pl.Series:
    spellings = {f'"{key}":': f"{quoted(name)}:" for key, name in names.items()}
    return records.str.replace_many(spellings) if spellings and len(records) else records


def _without_aliases(record: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """The record with the keys that its aliases stand for. One with two spellings of a key stays as it is."""
    renamed = {aliases.get(key, key): value for key, value in record.items()} if aliases else record
    return renamed if len(renamed) == len(record) else record


class ColumnReader:
    """Parses JSON records into columns, by the kernel where that is provably exact and by Python elsewhere."""

    def __init__(self, shape: JsonShape, extractors: Mapping[str, FieldExtractor], fields: Fields) -> None:
        self._shape = shape
        self._extractors = extractors
        self._fields = fields

    def read(self, records: pl.Series) -> ParsedColumns:
        """Parses records. A declared field comes back as text, unless the kernel has read it as its type."""
        indexes = counting(len(records))
        if not self._extractors or (kernels := _kernels_for(records)) is None:
            return self._exactly(records, indexes)
        values, proven = self._compiled.read(records, kernels)
        if proven.all():
            return ParsedColumns(values, indexes, rejects_of([]))
        left = (~proven).arg_true()
        exact = self._exactly(records.gather(left), indexes.gather(left))
        rows = pl.concat([indexes.filter(proven), exact.rows]).sort()
        # The exact parser's rows are put after all the kernel's, and picked from there.
        picked = indexes.scatter(exact.rows, counting(len(exact.rows), len(records))).gather(rows)
        for name, others in exact.values.items():
            own = values[name]
            if len(others):
                own = pl.concat([own if own.dtype == others.dtype else texts(own), others])
            values[name] = own.gather(picked)
        return ParsedColumns(values, rows, exact.rejects)

    @cached_property
    def _compiled(self) -> "CompiledReader":
        from headrace.formats.json.compiled import CompiledReader

        return CompiledReader(self._shape, self._extractors, bool(self._fields))

    def _exactly(self, records: pl.Series, indexes: pl.Series) -> ParsedColumns:
        rows, kept, rejects = [], [], []
        advice = "; set `infer: all`" if self._fields else "; set `infer: all`, or declare all `fields`"
        for index, text in zip(indexes.to_list(), _renamed(records, self._shape.names).to_list(), strict=True):
            try:
                rows.append(self._row(_without_aliases(record_of(text), self._shape.aliases)))
                kept.append(index)
            except RecordError as error:
                where = f"at {quoted('.'.join(error.path))}, " if len(error.path) > 1 else ""
                message = where + error.message + (advice if isinstance(error, SampleMismatchError) else "")
                rejects.append((index, next(iter(error.path), None), message, None))
        values = {
            name: series_of([row.get(name) for row in rows], each.shape.dtype())
            for name, each in self._extractors.items()
        }
        return ParsedColumns(values, pl.Series(kept, dtype=LONG), rejects_of(rejects))

    def _row(self, record: dict[str, Any]) -> dict[str, Any]:
        if not self._fields and not record.keys() <= self._shape.members.keys():
            self._shape.coerced(record)
        row = {}
        for name, each in self._extractors.items():
            if self._fields or each.path[0] in record:
                try:
                    row[name] = each.value(record)
                except RecordError as error:
                    error.path.insert(0, name)
                    raise
        return row
