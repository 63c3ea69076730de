"""Opens a Parquet file."""

import json
import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from headrace.data.frames import columns, repeated
from headrace.data.inference import infer
from headrace.data.parsing import parse
from headrace.data.types import BINARY, LONG, NIL, STRING
from headrace.flow.engine import Engine
from headrace.formats.document import Document, FormatError, damaged
from headrace.formats.reader import Fields, Reader
from headrace.formats.table import Found, Part, Table
from headrace.formats.typed_fields import TypedFields

_ROWS_TO_MEASURE = 1000
# Each slice of a row group decodes all of it.
_BATCHES_IN_A_SLICE = 2
_NIL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class ParquetReader(Reader):
    def is_quick(self, document: Document) -> bool:
        return True

    def table(self, document: Document, scratch: Path | None) -> Table:
        if document.read(0, 4) != b"PAR1":
            raise FormatError("it is not a Parquet file" if document.size else "it is empty, as no Parquet file is")
        return _Groups(document, self.fields)


class _Groups(Table):
    def __init__(self, document: Document, fields: Fields | None) -> None:
        self.found = Found()
        self._document = document
        with damaged("Parquet file"):
            stored = dict(_scan(document).collect_schema())
            kinds = _annotations(document, stored)
            self._indexes = {name: index for name, index in _range_indexes(document).items() if name not in stored}
        self._stored = list(stored)
        self._texts = {name: kind for name, kind in kinds.items() if kind in ("UUIDType()", "JsonType()")}
        types = stored | dict.fromkeys(self._texts, STRING) | dict.fromkeys(self._indexes, LONG)
        self._from_folders = {name: value for name, value in _folder_values(document).items() if name not in types}
        types |= {name: value.dtype for name, value in self._from_folders.items()}
        self._names = list(types)
        self._fields = TypedFields(fields, self._names, list(types.values()))
        self.schema = self._fields.schema
        for name in (self._names[at] for at in self._fields.columns):
            if kinds.get(name) == "INTERVAL":
                raise FormatError("it is an interval, which cannot be read; declare `fields` without it", None, name)
            extension = dtype.ext_name() if isinstance(dtype := types[name], pl.BaseExtension) else ""
            if extension == "pandas.period" and not fields:
                message = "it is a pandas.period, which is stored as a count from 1970"
                raise FormatError(f"{message}; declare `fields` without it, or with it as a long", None, name)
            if extension.startswith("pandas."):
                self.found.doubt(f"field {name} is a {extension}, and is read as the numbers that pandas stores for it")

    def splits(self, engine: Engine) -> Iterator[tuple[int, pl.DataFrame]]:
        """Polars does not tell where its row groups start, and a slice across two would decode both."""
        if not self._stored:
            return
        scan = self._wanted()
        with damaged("Parquet file"):
            top = scan.head(_ROWS_TO_MEASURE).collect()
            size = engine.rows_like(top)
            first = 1
            for frame in [top] if top.height < min(size, _ROWS_TO_MEASURE) else scan.collect_batches(chunk_size=size):
                self._document.check()
                yield first, frame
                first += frame.height

    def far_splits(self, engine: Engine) -> list[tuple[int, int]]:
        """With the number of rows in their place. Small row groups are joined, and large ones cut."""
        if not self._stored:
            return []
        with damaged("Parquet file"):
            size = engine.rows_like(self._wanted().head(_ROWS_TO_MEASURE).collect())
            groups = _asked(self._document, "SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata(?)")
        runs: list[int] = []
        for _, height in sorted(groups):
            if runs and runs[-1] + height <= size:
                runs[-1] += height
            else:
                count = max(1, height // (size * _BATCHES_IN_A_SLICE))
                runs += [height * (at + 1) // count - height * at // count for at in range(count)]
        return list(zip(accumulate(runs, initial=1), runs or [0], strict=False))

    def _wanted(self) -> pl.LazyFrame:
        return _scan(self._document).select(pl.nth([at for at in self._fields.columns if at < len(self._stored)] or 0))

    def read(self, split: tuple[int, pl.DataFrame | int]) -> Part:
        first, frame = split
        if isinstance(frame, int):
            with damaged("Parquet file"):
                frame = self._wanted().slice(first - 1, frame).collect()
            self._document.check()
        by_name = columns(frame)
        with damaged("Parquet file"):
            by_name |= {name: _as_text(by_name[name], kind) for name, kind in self._texts.items() if name in by_name}
        by_name |= {name: value.new_from_index(0, frame.height) for name, value in self._from_folders.items()}
        for name, index in self._indexes.items():
            own = index[first - 1 :][: frame.height]
            by_name[name] = pl.int_range(own.start, own.stop, own.step, dtype=LONG, eager=True)
        return self._fields.part({at: by_name[self._names[at]] for at in self._fields.columns}, first, frame.height)


def _scan(document: Document) -> pl.LazyFrame:
    _allow_odd_types()
    return pl.scan_parquet(document.source, glob=False, hive_partitioning=False)


@cache
def _allow_odd_types() -> None:
    """Without these, Polars panics at a zone such as +05:30 and at an interval, even in a column that is not read."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
    pl.Config.reload_env_vars()


def _annotations(document: Document, stored: dict[str, pl.DataType]) -> dict[str, str]:
    """Polars does not say which bytes are UUIDs or JSON, nor which dicts are intervals. DuckDB does, of a file."""
    doubtful = {name for name, dtype in stored.items() if dtype == BINARY or "'months'" in repr(dtype)}
    if not doubtful or isinstance(document.source, bytes):
        return {}
    found = _asked(document, "SELECT name, coalesce(logical_type, converted_type) FROM parquet_schema(?)")
    return {name: kind for name, kind in found if name in doubtful}


def _asked(document: Document, query: str) -> list[tuple[Any, ...]]:
    import duckdb

    with duckdb.connect() as db:
        return db.execute(query, [re.sub(r"[\[*?]", r"[\g<0>]", str(document.source))]).fetchall()


def _as_text(values: pl.Series, kind: str) -> pl.Series:
    if kind == "JsonType()":
        return values.cast(STRING)
    return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def _range_indexes(document: Document) -> dict[str, range]:
    """For an index of evenly spaced numbers, such as years, pandas stores no column but only the range."""
    described = json.loads(pl.read_parquet_metadata(document.source).get("pandas", "{}")).get("index_columns", ())
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in described
        if isinstance(index, dict) and index.get("name")
    }
    # A program that picks some of the rows may leave the description as it was.
    return {name: own for name, own in ranges.items() if len(own) == _scan(document).select(pl.len()).collect().item()}


def _folder_values(document: Document) -> dict[str, pl.Series]:
    """A partitioned table keeps some fields only in the names of the folders right above each file: `year=2024`."""
    values: dict[str, pl.Series] = {}
    for folder in PurePath(document.name).parents:
        if not (found := re.fullmatch("([^=]+)=(.*)", folder.name)):
            break
        text = pl.Series([unquote(found[2])])
        values = {
            unquote(found[1]): repeated(None, NIL, 1) if found[2] == _NIL_FOLDER else parse(text, infer(text)),
            **values,
        }
    return values
