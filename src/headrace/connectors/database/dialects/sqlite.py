"""SQLite, where a column's declared type is only an affinity, and any column can hold any value."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.catalog import TableTraits, whole_columns
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import ROW_SAVEPOINT, Comparison, Connection, LazyChunk, QueryResult
from headrace.connectors.database.dialects.sqlite_rows import column_names, flat_rows
from headrace.connectors.database.exact import as_text, exact_doubles, exactly, places_needed
from headrace.connectors.database.overlapping import converted_ahead
from headrace.connectors.database.results import Chunker, Row
from headrace.connectors.database.service import Database
from headrace.connectors.database.statements import PARAM, ListParam, Statement, expand_lists, rendered
from headrace.sdk import Refusal, Refusals, RunContext
from headrace.sdk.data import (
    BOOLEAN,
    DATE,
    DATETIME,
    DOUBLE,
    LOCAL_DATETIME,
    LONG,
    STRING,
    keep_where,
    kind,
    texts,
    type_name,
)
from headrace.sdk.files import sandbox

_NAMES = {
    "boolean": "BOOLEAN",
    "long": "INTEGER",
    "double": "REAL",
    "date": "DATE",
    "binary": "BLOB",
    "list": "JSON",
    "dict": "JSON",
}
_OUTAGES = tuple(f"SQLITE_{name}" for name in ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "READONLY", "NOMEM"))
_GUESSES: dict[str, tuple[pl.DataType, ...]] = {
    r"BOOL(EAN)?": (BOOLEAN,),
    r"DATE": (DATE, LOCAL_DATETIME, DATETIME),
    r"TIMESTAMP(TZ.*|.*WITH TIME ZONE)": (DATETIME,),
    r"(DATETIME|TIMESTAMP).*": (LOCAL_DATETIME, DATETIME),
}
_MOST_PARAMETERS, _STATEMENTS_AT_ONCE = 4_000, 32
# A long statement takes a while to compile, so it must be used several times.
_LEAST_GROUPED_ROWS, _LEAST_STATEMENTS = 200, 16
# No pragma shows these parts of a definition.
_UNUSUAL = re.compile(r"(?i)\b(COLLATE|CONFLICT|VIRTUAL\s+TABLE)\b")


class Sqlite(Connection):
    """A connection to SQLite."""

    # Single rows are cheap here, so they are staged only where that cannot change the result. UPDATE FROM needs 3.33.
    staging = "independent rows" if sqlite3.sqlite_version_info >= (3, 33) else "never"
    updates_by_upsert = True
    next_row_savepoint = (f"RELEASE {ROW_SAVEPOINT}", f"SAVEPOINT {ROW_SAVEPOINT}")
    rows_at_once = 250_000
    max_keys = 30_000

    def __init__(self, connection: sa.Connection, service: Database) -> None:
        super().__init__(connection, service)
        self._spellings: dict[tuple[str, str], pl.DataFrame] = {}
        self._described = lru_cache(maxsize=64)(self._columns_of_view)
        if sandbox.is_confined():
            self.driver.set_authorizer(_sandbox_authorizer)

    @classmethod
    def connect_options(cls, service: Database, url: sa.URL) -> dict[str, Any]:
        # Left to itself, the driver would begin a transaction for some statements only.
        return {"isolation_level": None, "check_same_thread": False, "timeout": service.timeout}

    def start(self) -> None:
        self.driver.executescript("PRAGMA foreign_keys = ON; PRAGMA query_only = OFF; PRAGMA fullfsync = ON;")
        self.driver.execute("BEGIN IMMEDIATE" if self.is_writing else "BEGIN")

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._spellings.clear()
        self._described.cache_clear()
        with self._only_querying(True):
            yield

    @contextmanager
    def _only_querying(self, is_on: bool) -> Iterator[None]:
        [(before,)] = self.driver.execute("PRAGMA query_only").fetchall()
        self.driver.execute(f"PRAGMA query_only = {is_on}")
        try:
            yield
        finally:
            self.driver.execute(f"PRAGMA query_only = {before}")

    def prepare(self) -> None:
        self.is_aborted |= not self.driver.in_transaction

    def interrupt(self) -> None:
        self.driver.interrupt()

    def is_outage(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(_OUTAGES)

    def recover(self) -> bool:
        return True

    def values(self, values: pl.Series) -> list[Any]:
        """Formats dates as SQLite's own functions do, and binds a decimal as a number where one holds it exactly."""
        if isinstance(values.dtype, pl.Decimal):
            return [None if value is None else _number(value) for value in values.to_list()]
        return super().values(_moment_texts(values) if values.dtype.is_temporal() else values)

    def as_stored(self, keys: pl.Series, table: str, column: Column) -> pl.Series:
        """Gives datetime keys the text that the table has for them. Other programs write a T, a Z or more zeros."""
        if not keys.dtype.is_temporal():
            return keys
        if (table, column.name) not in self._spellings:
            name = self.quote(column.name)
            found = self.fetch(f"SELECT DISTINCT {name} FROM {table} WHERE typeof({name}) = 'text' ORDER BY 1")
            text = pl.Series([each for (each,) in found], dtype=STRING)
            known = pl.DataFrame({"moment": exactly(text, DATETIME), "text": text}).drop_nulls()
            self._spellings[table, column.name] = known.unique("moment", keep="first")
        moments = exactly(keys, DATETIME).to_frame("moment")
        joined = moments.join(self._spellings[table, column.name], on="moment", how="left", maintain_order="left")
        return joined["text"].fill_null(_moment_texts(keys))

    def storable(self, values: pl.Series, column: Column) -> tuple[pl.Series, str]:
        if values.dtype == DOUBLE:
            return values.fill_nan(None), "SQLite would store it as nil"
        keeps_text = column.sql_type in ("", "ANY") or re.search("CHAR|CLOB|TEXT|BLOB", column.sql_type)
        if keeps_text or not (values.dtype == STRING or isinstance(values.dtype, pl.Decimal)):
            return values, ""
        if values.dtype == STRING and column.kind != "decimal":
            is_number = places_needed(values.str.strip_chars()).is_not_null()
            as_double, as_long = as_text(exactly(values, DOUBLE)), as_text(exactly(values, LONG))
            is_same = as_double.eq_missing(values) | as_long.eq_missing(values)
            return keep_where(values, ~is_number | is_same), f"SQLite would store it as a number in {column.sql_type}"
        is_held = exact_doubles(values).is_finite().fill_null(False) | exactly(values, LONG).is_not_null()
        return keep_where(values, is_held), "SQLite keeps about 15 digits of a number; a TEXT column would keep all"

    def describe(self, statement: Statement, arguments: Row) -> Sequence[Column]:
        with self.query(statement.wrapped("SELECT * FROM (", "\n) LIMIT 0"), arguments, [Column("")]):
            pass
        return self._described(statement)

    @contextmanager
    def query(
        self, statement: Statement, arguments: Row, columns: Sequence[Column] | None = None
    ) -> Iterator[QueryResult]:
        # The view cannot be dropped while the query runs.
        declared = columns or self._described(statement)
        with super().query(statement, arguments, columns) as (named, rows):
            pairs = zip(declared or named, named, strict=True)
            yield QueryResult([column._replace(name=each.name) for column, each in pairs], rows)

    @contextmanager
    def chunks(
        self, statement: Statement, arguments: Row, context: RunContext
    ) -> Iterator[tuple[Sequence[Column], Iterator[LazyChunk]]]:
        declared, query = self._described(statement), self.bound(statement, arguments)
        if not declared or (names := column_names(self.driver, *query)) is None:
            with super().chunks(statement, arguments, context) as result:
                yield result
            return
        columns = [column._replace(name=name) for column, name in zip(declared, names, strict=True)]
        chunker, width = Chunker(context.engine), len(columns)
        with closing(flat_rows(self.driver, width, partial(chunker.piece_rows, width), *query)) as pieces:
            yield columns, (partial(pl.DataFrame.clone, raw) for raw in chunker.joined_pieces(pieces, columns))

    def rows_of(self, cursor: Any) -> Iterator[Row]:
        rows: Iterator[Row] = cursor
        return rows

    def _columns_of_view(self, statement: Statement) -> Sequence[Column]:
        """Finds a result's declared types through a temporary view, since Python's driver hides them."""
        query = expand_lists(statement, [ListParam([None], None)] * len(statement.names), has_arrays=False)[0]
        with suppress(sqlite3.Error), self._only_querying(False):
            self.driver.execute(f"CREATE TEMP VIEW headrace_result AS {'NULL'.join(query.pieces)}")
            try:
                return self.table_columns("headrace_result", "temp")
            finally:
                self.driver.execute("DROP VIEW temp.headrace_result")
        return []

    def execute(self, statement: Statement | str, arguments: Row = ()) -> int:
        """Also counts the changes that the driver misses: those after WITH, and those by a view's triggers."""
        before = self.driver.total_changes
        count = super().execute(statement, arguments) or 0
        if count or self.driver.total_changes == before:
            return count
        return int(self.fetch("SELECT changes()")[0][0]) or 1

    def execute_each(self, statement: Statement, rows: Sequence[Row]) -> Refusals:
        """Calls the driver directly, since a statement takes less time here than the general code around it."""
        sql, refusals, known = rendered(statement, "qmark"), Refusals(), dict[str, Refusal]()
        with self.separate_rows(), closing(self.driver.cursor()) as cursor:
            for at, row in enumerate(rows):
                try:
                    cursor.execute(sql, row)
                except self.errors as error:
                    # ON CONFLICT ROLLBACK ends the transaction.
                    if not (self.is_row_error(error) and self.driver.in_transaction):
                        raise
                    cursor.execute(f"ROLLBACK TO {ROW_SAVEPOINT}")
                    if (text := str(error)) not in known:
                        known[text] = Refusal(self.error_column(error), self.reason(error))
                    refusals[at] = known[text]
                else:
                    for each in self.next_row_savepoint:
                        cursor.execute(each)
        return refusals

    def values_table(self, frame: pl.DataFrame, columns: Sequence[Column]) -> tuple[str, list[Any]]:
        names = ", ".join(f"column{at + 1} AS k{at}" for at in range(frame.width))
        rows = ", ".join(f"({', '.join(PARAM * frame.width)}, {row})" for row in range(frame.height))
        table = f"(SELECT {names}, column{frame.width + 1} AS n FROM (VALUES {rows})) v"
        return table, list(chain.from_iterable(self.rows(frame)))

    def insert(self, table: str, frame: pl.DataFrame, encoded: bytes | None = None, clause: str = "") -> None:
        """Puts many rows in each statement, unless that would delay the check of a foreign key between them."""
        most = min(_MOST_PARAMETERS, self.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))
        count, done = min(most // frame.width, frame.height // _LEAST_STATEMENTS), 0
        if frame.height >= _LEAST_GROUPED_ROWS and count > 1 and not self._checks_rows_apart(table):
            slots = ", ".join([f"({', '.join(PARAM * frame.width)})"] * count)
            sql = rendered(self.insert_sql(table, frame.columns, slots, clause), "qmark")
            done, size = frame.height - frame.height % count, count * frame.width
            with closing(converted_ahead(frame[:done], count * _STATEMENTS_AT_ONCE, self._flat_values)) as parts:
                for flat in parts:
                    self.driver.executemany(sql, (flat[at : at + size] for at in range(0, len(flat), size)))
        super().insert(table, frame[done:], clause=clause)

    def _flat_values(self, frame: pl.DataFrame) -> list[Any]:
        flat = [None] * (frame.height * frame.width)
        for at, values in enumerate(frame):
            flat[at :: frame.width] = self.values(values)
        return flat

    def _checks_rows_apart(self, table: str) -> bool:
        """Whether a table, named as in SQL, may have a trigger or a foreign key to itself."""
        for _, schema, _ in self.fetch("PRAGMA database_list"):
            for (name,) in self.fetch(f"SELECT name FROM {self.quote(schema)}.sqlite_master WHERE type <> 'index'"):
                if table in (self.quote(name), self.quote(schema, name)) and self.traits(name, schema).refers_to_itself:
                    return True
        return False

    def upsert_clause(self, table: str, keys: Sequence[str], changed: Sequence[Column]) -> str:
        # A table of that name would hide the new row.
        if self.staging == "never" or table.casefold().endswith('"excluded"'):
            return ""
        pairs = [(column, self.quote(column.name), f"excluded.{self.quote(column.name)}") for column in changed]
        settings, target = ", ".join(f"{name} = {new}" for _, name, new in pairs), ", ".join(map(self.quote, keys))
        return f" ON CONFLICT ({target}) DO UPDATE SET {settings} WHERE {self.differs(pairs)}"

    def absent_keys(self, table: str, keys: pl.DataFrame) -> list[int]:
        match = " AND ".join(f"t.{self.quote(name)} = v.k{at}" for at, name in enumerate(keys.columns))
        count = max(1, min(_MOST_PARAMETERS // keys.width, keys.height // _LEAST_STATEMENTS))
        absent, queries = list[int](), dict[int, str]()
        for start in range(0, keys.height, count):
            if (some := keys.slice(start, count)).height not in queries:
                source = self.values_table(some, ())[0]
                query = f"SELECT v.n FROM {source} WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {match})"
                queries[some.height] = rendered(Statement.internal(query), "qmark")
            absent += [start + at for (at,) in self.driver.execute(queries[some.height], self._flat_values(some))]
        return sorted(absent)

    def staging_table_sql(self, staged: str, like: str, unique: Sequence[str]) -> Sequence[str]:
        return [f"CREATE TEMP TABLE IF NOT EXISTS {staged} AS {like}", f"DELETE FROM {staged}"]

    def differs(self, comparisons: Sequence[Comparison]) -> str:
        """Compares types too where a column can hold both 1 and 1.0."""
        pairs = [(old, new) for _, old, new in comparisons]
        untyped = [(old, new) for column, old, new in comparisons if re.search("^(ANY)?$|BLOB", column.sql_type)]
        pairs += [(f"typeof({old})", f"typeof({new})") for old, new in untyped]
        # A chain of ORs would be too deep for a wide table.
        return f"CASE {' '.join(f'WHEN {old} IS NOT {new} THEN 1' for old, new in pairs)} END"

    def delete_from(self, table: str, staged: str, keys: Sequence[tuple[str, str]]) -> str:
        own, others = (", ".join(names) for names in zip(*keys, strict=True))
        return f"DELETE FROM {table} WHERE ({own}) IN (SELECT {others} FROM {staged})"

    def traits(self, name: str, schema: str | None) -> TableTraits:
        about = f"WHERE tbl_name = {PARAM} COLLATE NOCASE"
        parts = self.fetch(
            f"SELECT type, sql FROM {self.quote(schema, 'sqlite_master')} {about} "
            f"UNION ALL SELECT type, sql FROM sqlite_temp_master {about}",
            (name, name),
        )
        if not parts or any(what in ("view", "trigger") or _UNUSUAL.search(sql or "") for what, sql in parts):
            return TableTraits()
        table, own = f"({PARAM}, {PARAM})", (name, schema)
        plain = {each for (each,) in self.fetch(f"SELECT name FROM pragma_table_xinfo{table} WHERE NOT hidden", own)}
        unique_keys = [frozenset(keys)] if (keys := self.primary_key(name, schema)) else []
        for index, is_partial in self.fetch(f'SELECT name, partial FROM pragma_index_list{table} WHERE "unique"', own):
            names = self.fetch(f"SELECT name FROM pragma_index_info{table}", (index, schema))
            unique_keys.append(whole_columns([each if each in plain and not is_partial else None for (each,) in names]))
        parents = self.fetch(f'SELECT "table" FROM pragma_foreign_key_list{table}', own)
        return TableTraits(True, any(each.casefold() == name.casefold() for (each,) in parents), unique_keys)

    def has_table(self, name: str, schema: str | None) -> bool:
        catalogs = [f"{self.quote(schema)}.sqlite_master"] if schema else ["sqlite_master", "sqlite_temp_master"]
        return any(
            self.fetch(f"SELECT 1 FROM {each} WHERE name = {PARAM} AND type IN ('table', 'view')", [name])
            for each in catalogs
        )

    def primary_key(self, name: str, schema: str | None) -> list[str]:
        found = self.fetch(f"SELECT name FROM pragma_table_info({PARAM}, {PARAM}) WHERE pk ORDER BY pk", (name, schema))
        return [column for (column,) in found]

    def indexed_columns(self, name: str, schema: str | None) -> list[str | None]:
        sql = f"SELECT c.name FROM pragma_index_list({PARAM}, {PARAM}) i, pragma_index_info(i.name) c WHERE c.seqno = 0"
        return [*self.primary_key(name, schema)[:1], *(column for (column,) in self.fetch(sql, (name, schema)))]

    def table_columns(self, name: str, schema: str | None) -> Sequence[Column]:
        sql = f"SELECT name, type FROM pragma_table_xinfo({PARAM}, {PARAM}) WHERE hidden <> 1"
        return [_column(column, sql_type.upper()) for column, sql_type in self.fetch(sql, (name, schema))]

    def cascading_tables(self, name: str, schema: str | None) -> list[tuple[str | None, str]]:
        found = self.fetch(
            "SELECT DISTINCT t.name FROM sqlite_master t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' "
            f"AND k.\"table\" = {PARAM} COLLATE NOCASE AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')",
            (name,),
        )
        return [(None, table) for (table,) in found]

    def type_for(self, dtype: pl.DataType, is_key: bool) -> str:
        if isinstance(dtype, pl.Datetime):
            return "TIMESTAMPTZ" if dtype.time_zone else "DATETIME"
        # A key that is spelled INTEGER would turn nil into the next free number.
        if is_key and dtype == LONG:
            return "BIGINT"
        return type_name(dtype).upper() if isinstance(dtype, pl.Decimal) else _NAMES.get(kind(dtype), "TEXT")


def _sandbox_authorizer(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    """Denies file access outside the sandbox. VACUUM attaches "" unless INTO, and a computed name is None."""
    if action == sqlite3.SQLITE_ATTACH and first not in ("", ":memory:"):
        is_plain, path = first is not None and not first.lower().startswith("file:"), Path(first or "")
        is_refused = not is_plain or bool(sandbox.why_not_read(path) or sandbox.why_not_changed(path))
    elif action == sqlite3.SQLITE_FUNCTION:
        is_refused = str(second).lower() in ("fts3_tokenizer", "load_extension")
    else:
        is_refused = action == sqlite3.SQLITE_PRAGMA and str(first).lower().endswith("_store_directory")
    return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK


def _column(name: str, sql_type: str) -> Column:
    column = Column(name, sql_type=sql_type)
    if re.search(r"\b(TINY|SMALL|MEDIUM|BIG)?INT(EGER|[0-9]*)\b", sql_type):
        return column._replace(kind="integer")
    if re.search("CHAR|CLOB|TEXT", sql_type) or sql_type == "JSON":
        return column._replace(kind="json" if sql_type == "JSON" else "text")
    if re.search("REAL|FLOA|DOUB", sql_type):
        return column._replace(kind="double")
    if found := re.fullmatch(r"(?:DECIMAL|NUMERIC)\s*\(\s*([1-9][0-9]*)\s*(?:,\s*([0-9]+)\s*)?\)", sql_type):
        return column._replace(kind="decimal", size=int(found[1]), scale=int(found[2] or 0))
    guesses = next((types for pattern, types in _GUESSES.items() if re.fullmatch(pattern, sql_type)), ())
    return column._replace(guesses=guesses)


def _moment_texts(values: pl.Series) -> pl.Series:
    if not isinstance(values.dtype, pl.Datetime):
        return texts(values)
    zone = "+00:00" if values.dtype.time_zone else ""
    return exactly(values, LOCAL_DATETIME).dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")


def _number(value: Decimal) -> int | float | str:
    if value == value.to_integral_value() and -(2**63) <= value < 2**63:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else format(value, "f")
