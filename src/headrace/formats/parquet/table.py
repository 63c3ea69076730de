"""A Parquet file as a table."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import unquote

import polars as pl

from headrace.data.frames import repeated
from headrace.data.inference import infer
from headrace.data.parsing import parse
from headrace.data.types import LONG, NIL, STRING
from headrace.formats.core.document import Document, FormatError, reporting_damage
from headrace.formats.core.reader import Fields
from headrace.formats.core.table import ColumnarTable, DecodedRows, DetectionReport
from headrace.formats.core.typed_fields import DecodedColumn, TypedFields, is_bytes
from headrace.formats.parquet.batching import in_batches
from headrace.formats.parquet.checksums import Checksums
from headrace.formats.parquet.footer import ConvertedType, Footer, LogicalTypeField, SchemaNode
from headrace.formats.parquet.gathering import FETCH_MEMORY, FETCHED_BYTES, fetched_parts, gathered
from headrace.formats.parquet.predicates import scan_predicate
from headrace.formats.parquet.rewriting import Rewriter, has_times, may_have_split_bytes
from headrace.formats.parquet.row_groups import (
    Extent,
    can_stream,
    divided,
    exact_extents,
    joined,
    rough_extents,
    with_starts,
)
from headrace.formats.parquet.scans import CountingScan, DirectScan, RewrittenScan, Scan, ScannedRows, lazy
from headrace.settings.engine import Engine

if TYPE_CHECKING:
    from headrace.formats.parquet.bounded_scan import BoundedScan

# Each slice of a row group decodes all of it.
_BATCHES_IN_A_SLICE = 2
_NIL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class _RemoteSplit(NamedTuple):
    offset: int
    height: int
    memory: int | None
    """The memory setting, if the rows must be read by a `BoundedScan`."""


class ParquetTable(ColumnarTable):
    """An opened Parquet file, with the fields that its partition folders and a pandas index add."""

    def __init__(self, document: Document, fields: Fields | None) -> None:
        self.found = DetectionReport()
        self.document = document
        footer = Footer(document)
        described, stored = _described(document, footer)
        nodes = dict(zip(stored, footer.root.children, strict=True))
        self.height = height = footer.row_count()
        self._indexes = {name: index for name, index in range_indexes(described, height).items() if name not in stored}
        self._is_uuid = {
            name: node.logical == LogicalTypeField.UUID
            for name, node in nodes.items()
            if is_bytes(stored[name]) and _is_text(node)
        }
        """Whether each binary column that stands for text holds UUIDs, rather than JSON."""
        types = stored | dict.fromkeys(self._is_uuid, STRING) | dict.fromkeys(self._indexes, LONG)
        self._from_folders = {name: value for name, value in folder_values(document).items() if name not in types}
        types |= {name: value.dtype for name, value in self._from_folders.items()}
        self._names = list(types)
        self._fields = TypedFields(fields, self._names, list(types.values()))
        self.schema = self._fields.schema
        wanted = [at for at in self._fields.columns if at < len(stored)]
        for name in (self._names[at] for at in wanted):
            self._check_type(name, nodes[name], types[name], is_declared=bool(fields))
        self._stored = list(stored.values())
        self._with_times = {at for at in wanted if has_times(footer.root.children[at])}
        self._is_misread = (
            described is not document.source or height != footer.stated_rows or may_have_split_bytes(footer)
        )
        self._group_totals, self._leaves = footer.group_totals, footer.owners
        self._whole: ParquetTable | None = None
        """The table with all its fields, if this one has fewer."""
        self._set_up_scan(footer)

    @property
    def is_read_directly(self) -> bool:
        """True if Polars can read all the stored fields from the file as it is, and none depends on a row's number."""
        return bool(self._types) and not (self._is_misread or self._with_times or self._indexes)

    def scanning(self, fields: Collection[str], conditions: Sequence[pl.Expr]) -> Self:
        table = copy(self)
        table._fields, table._whole = self._fields.only(fields), self
        table.schema = table._fields.schema
        table._set_up_scan(None, conditions)
        return table

    def fetch(self, numbers: pl.Series, fields: Collection[str]) -> pl.DataFrame:
        table = self.scanning(fields, ())
        with reporting_damage("Parquet file"):
            return table._fields.values(table._gathered(numbers), len(numbers))

    def _set_up_scan(self, footer: Footer | None, conditions: Sequence[pl.Expr] = ()) -> None:
        document, wanted = self.document, [at for at in self._fields.columns if at < len(self._stored)]
        self._types = {at: self._stored[at] for at in wanted}
        self._checksums = Checksums(document, self._verified_columns())
        self._slicer: BoundedScan | None = None
        """The scan that reads remote splits. It is kept, as neighbouring splits may share a page."""
        self._scan: Scan
        if not wanted:
            self._scan = CountingScan(wanted, self.height)
        elif self._is_misread or not self._with_times.isdisjoint(wanted):
            self._scan = RewrittenScan(document, wanted, footer or Footer(document), self._stored)
        else:
            names, predicate = scan_predicate(conditions, self._fields, self._stored, self.height)
            self._scan = self._direct_scan({at: names.get(at, f"\0{at}") for at in wanted}, predicate)

    def _direct_scan(self, names: Mapping[int, str], predicate: pl.Expr | None) -> Scan:
        return DirectScan(self.document.source, names, self.height, predicate)

    def _verified_columns(self) -> list[int]:
        """The columns whose checksums the table verifies, as its scan does not."""
        return list(self._types)

    def _check_type(self, name: str, node: SchemaNode, dtype: pl.DataType, is_declared: bool) -> None:
        for each in node.walk():
            if each.converted == ConvertedType.INTERVAL or each.logical == LogicalTypeField.VARIANT:
                what = "a variant" if each.logical == LogicalTypeField.VARIANT else "an interval"
                verb = "is" if each is node else "holds"
                raise FormatError(f"it {verb} {what}, which cannot be read; declare `fields` without it", None, name)
        extension = dtype.ext_name() if isinstance(dtype, pl.BaseExtension) else ""
        if extension == "pandas.period" and not is_declared:
            message = "it is a pandas.period, which is stored as a count from 1970"
            raise FormatError(f"{message}; declare `fields` without it, or with it as a long", None, name)
        if extension.startswith("pandas."):
            self.found.warn(f"field {name} is a {extension}, and is read as the numbers that pandas stores for it")

    def splits(self, engine: Engine) -> Iterator[ScannedRows]:
        if not self._stored:
            return
        # Rows are decoded so fast that the fixed cost of each batch would show.
        engine = engine.with_larger_batches()
        with reporting_damage("Parquet file"):
            bounded = self._unless_streamed(engine)
            for rows in bounded.batches() if bounded else self._scan.batches(engine):
                yield from in_batches(rows, engine)

    def remote_splits(self, engine: Engine) -> list[_RemoteSplit]:
        """Splits that hold a row count instead of rows. Small row groups are joined, and large ones cut."""
        if not self._stored:
            return []
        with reporting_damage("Parquet file"):
            if bounded := self._unless_streamed(engine):
                most = Extent(len(next(in_batches(next(bounded.batches()), engine)).numbers), engine.batch_bytes)
                parts = list(bounded.parts())
            else:
                most = Extent(self._scan.batch_rows(engine), engine.batch_bytes)
                parts = joined(self._group_extents(), most)
        runs = [
            run
            for part in parts
            for run in divided(part, max(part.height // most.height, part.size // most.size) // _BATCHES_IN_A_SLICE)
        ]
        memory = engine.memory if bounded else None
        return [_RemoteSplit(start, run.height, memory) for start, run in with_starts(runs or [Extent(0, 0)])]

    def read(self, split: ScannedRows | _RemoteSplit) -> DecodedRows:
        with reporting_damage("Parquet file"):
            rows = split if isinstance(split, ScannedRows) else self._slice(*split)
            self._checksums.verify(rows.scanned.start - 1, len(rows.scanned))
            self.document.check_unchanged()
            columns = self._columns(rows.columns, rows.numbers)
        part = self._fields.part(columns, rows.numbers)
        if self._whole is not None and part.rejects.height:
            part = part._replace(rejects=self._whole._rejects(part.rejects["line"]))
        return part._replace(scanned=rows.scanned) if len(rows.scanned) > len(rows.numbers) else part

    def _slice(self, offset: int, count: int, memory: int | None) -> ScannedRows:
        self._checksums.verify(offset, count)
        if memory is not None and self._slicer is None:
            self._slicer = self._within(memory)
        return (self._slicer or self._scan).slice(offset, count)

    def _group_extents(self) -> list[Extent]:
        return exact_extents(Footer(self.document), self._types)

    def _rough_groups(self) -> list[Extent]:
        """The extent of each row group, or none if nothing is to be decoded."""
        leaves = sum(at in self._types for at in self._leaves)
        return rough_extents(self._group_totals, leaves) if leaves and self.height else []

    def _unless_streamed(self, engine: Engine) -> "BoundedScan | None":
        """A bounded scan, if Polars cannot stream the file within the memory setting."""
        if can_stream(self._rough_groups(), engine.memory):
            return None
        bounded = self._within(engine.memory)
        return None if can_stream(bounded.groups, engine.memory) else bounded

    def _within(self, memory: int) -> "BoundedScan":
        from headrace.formats.parquet.bounded_scan import BoundedScan

        return BoundedScan(self.document, self._scan, self._types, self._rough_groups(), memory)

    def _rejects(self, numbers: pl.Series) -> pl.DataFrame:
        """The rejects for records that are known to be unsound, each with the text of all its fields."""
        with reporting_damage("Parquet file"):
            columns = self._gathered(numbers)
        return self._fields.part(columns, numbers).rejects

    def _gathered(self, numbers: pl.Series) -> dict[int, DecodedColumn]:
        self.document.check_unchanged()
        self._checksums.verify_rows(numbers - 1)
        bounded = cache(lambda: self._within(FETCH_MEMORY))

        def gather(own: pl.Series, part: Extent) -> Mapping[int, DecodedColumn]:
            return (bounded() if part.size > FETCHED_BYTES else self._scan).gather(own)

        stored = gathered(numbers, fetched_parts(self._rough_groups(), numbers), gather)
        self.document.check_unchanged()
        return self._columns(stored, numbers)

    def _columns(self, stored: Mapping[int, DecodedColumn], numbers: pl.Series) -> dict[int, DecodedColumn]:
        return {at: self._column(at, stored, numbers) for at in self._fields.columns}

    def _column(self, at: int, stored: Mapping[int, DecodedColumn], numbers: pl.Series) -> DecodedColumn:
        if (name := self._names[at]) in self._from_folders:
            return DecodedColumn(self._from_folder(name, numbers))
        if name in self._indexes:
            return DecodedColumn((numbers - 1) * self._indexes[name].step + self._indexes[name].start)
        if name in self._is_uuid:
            return DecodedColumn(_as_text(stored[at].values.ext.storage(), self._is_uuid[name]))
        return stored[at]

    def _from_folder(self, name: str, numbers: pl.Series) -> pl.Series:
        return self._from_folders[name].new_from_index(0, len(numbers))


def _described(document: Document, footer: Footer) -> tuple[Path | bytes, dict[str, pl.DataType]]:
    """A source from which Polars can read the schema, and the schema. The footer is rewritten if Polars refuses it."""
    try:
        return document.source, dict(lazy(document.source).collect_schema())
    except pl.exceptions.PolarsError:
        empty = Rewriter(document, footer).empty()
        return empty, dict(lazy(empty).collect_schema())


def _is_text(node: SchemaNode) -> bool:
    """Whether a binary column holds UUIDs or JSON, which Polars does not report."""
    return node.logical in (LogicalTypeField.UUID, LogicalTypeField.JSON) or node.converted == ConvertedType.JSON


def _as_text(values: pl.Series, is_uuid: bool) -> pl.Series:
    if not is_uuid:
        return values.cast(STRING)
    return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def range_indexes(source: Path | bytes, height: int) -> dict[str, range]:
    """The named pandas indexes of evenly spaced numbers, such as years, which are stored as a range, not a column."""
    described = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}")).get("index_columns", ())
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in described
        if isinstance(index, dict) and index.get("name")
    }
    # A program that picks some of the rows may leave the description as it was.
    return {name: own for name, own in ranges.items() if len(own) == height}


def folder_values(document: Document) -> dict[str, pl.Series]:
    """The fields of a partitioned table that are stored only in the folder names right above a file: `year=2024`."""
    values: dict[str, pl.Series] = {}
    for folder in document.name.split(os.sep)[-2::-1] if "=" in document.name else ():  # noqa: PTH206 - pathlib is slow
        if not (found := re.fullmatch("([^=]+)=(.*)", folder)):
            break
        values = {unquote(found[1]): _folder_value(found[2]), **values}
    return values


@lru_cache(maxsize=1024)
def _folder_value(escaped: str) -> pl.Series:
    text = pl.Series([unquote(escaped)])
    return repeated(None, NIL, 1) if escaped == _NIL_FOLDER else parse(text, infer(text))
