"""MySQL and MariaDB, whose schema changes commit implicitly, and which by default alter values to fit."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import islice
from typing import Any

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.catalog import TableTraits, whole_columns
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import (
    CHUNK_BYTES,
    Comparison,
    Connection,
    DatabaseError,
    LazyChunk,
    QueryResult,
    matching,
)
from headrace.connectors.database.dialects.mysql_types import declared_column, has_short_floats, result_column
from headrace.connectors.database.exact import exactly
from headrace.connectors.database.results import Row
from headrace.connectors.database.service import Database
from headrace.connectors.database.statements import PARAM, Statement
from headrace.sdk import Engine
from headrace.sdk.data import BINARY, DOUBLE, LOCAL_DATETIME, LONG, keep_where, kind, type_name

_NAMES = {"boolean": "BOOLEAN", "long": "BIGINT", "double": "DOUBLE", "date": "DATE", "list": "JSON", "dict": "JSON"}
# Row errors outside the SQLSTATE classes 22 and 23: cut data, no default, a bad value, a trigger's SIGNAL, a CHECK,
# and text to compare with a column that could not hold its characters.
_ROW_ERRORS = {1265, 1364, 1366, 1644, 3819, 1267, 1270}
# A full disk or table, too many connections, shutting down, a lock, a deadlock, a standby, and lost connections.
_OUTAGES = {0, 1021, 1114, 1040, 1053, 1205, 1213, 1290, 1927, 2002, 2003, 2006, 2013}
# Nearly all other statements commit, and EXECUTE may be any of them.
_IN_A_TRANSACTION = re.compile(
    r"(INSERT|UPDATE|DELETE|REPLACE|SELECT|WITH|VALUES|TABLE|DO|SHOW|EXPLAIN|USE|CALL|SIGNAL|SAVEPOINT|RELEASE|ROLLBACK"
    r"|LOAD DATA|(CREATE|DROP)( OR REPLACE)? TEMPORARY)\b|SET\b(?! (PASSWORD|STATEMENT|DEFAULT)\b)"
)
# Only in UTC does a TIMESTAMP mean one instant. The modes that are taken out change what text or a quote means.
_SESSION = (
    "SET time_zone = '+00:00', sql_mode = CONCAT(REPLACE(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), "
    "'EMPTY_STRING_IS_NULL', ''), ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'), "
    "lock_wait_timeout = {0}, innodb_lock_wait_timeout = {0}"
)
_LEAST_PREPARED_ROWS, _LEAST_BLOCK_ROWS = 100, 1_000
# Other servers may hide a table's triggers from a user who may not change them.
_SHOWS_TRIGGERS = (10, 11)
_SHORT_FLOAT = (
    "the FLOAT column {0} would be read with six digits only\n"
    "Select {0} + 0e0 instead, or connect through PyMySQL to a server that allows prepared statements."
)


class Mysql(Connection):
    """A connection to MySQL or MariaDB."""

    has_transactional_ddl = False
    staging = "always"
    rows_at_once = 250_000
    max_keys = 2_000

    def __init__(self, connection: sa.Connection, service: Database) -> None:
        super().__init__(connection, service)
        self._session = 0
        self._is_binary = False
        """Whether the latest query's rows come by the binary protocol."""
        self._without_floats: deque[tuple[Statement, list[type]]] = deque(maxlen=8)
        """The latest queries that gave no FLOAT, with the types of their values. They need not be prepared again."""

    @classmethod
    def connect_options(cls, service: Database, url: sa.URL) -> dict[str, Any]:
        if url.get_driver_name() != "pymysql":
            return {"charset": "utf8mb4"}
        usual = {} if "connect_timeout" in url.query else {"connect_timeout": max(1, round(service.timeout))}
        # PyMySQL would send the password as Latin-1.
        return usual | {"charset": "utf8mb4"} | ({"password": url.password.encode()} if url.password else {})

    @staticmethod
    def decoded(values: pl.Series, column: Column) -> pl.Series:
        """Converts a BIT, which comes as bytes, to an integer."""
        is_bits = values.dtype == BINARY and column.kind in ("integer", "boolean")
        return values.bin.encode("hex").str.to_integer(base=16, strict=False) if is_bits else values

    def start(self) -> None:
        self.execute(_SESSION.format(max(1, round(self.service.timeout))))
        # A snapshot from before a table was made could not read it.
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        self.execute("START TRANSACTION" if self.is_writing else "START TRANSACTION READ ONLY")
        [(self._session,)] = self.fetch("SELECT CONNECTION_ID()")

    def interrupt(self) -> None:
        with self.connection.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {int(self._session)}")

    def commits_implicitly(self, statement: Statement) -> bool:
        is_safe = _IN_A_TRANSACTION.match(" ".join(statement.words)) is not None
        return not is_safe or (statement.words[0] == "SET" and "autocommit" in "".join(statement.pieces).lower())

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._without_floats.clear()
        yield

    def recover(self) -> bool:
        return True

    @staticmethod
    def reason(error: BaseException) -> str:
        return Connection.reason(Exception(error.args[1]) if len(error.args) == 2 and error.args[1] else error)

    def is_row_error(self, error: BaseException) -> bool:
        code, state = next(iter(error.args), None), getattr(error, "sqlstate", None) or ""
        # 1052 is a column that two tables have, which is not an error in a row.
        return code != 1052 and (code in _ROW_ERRORS or state.startswith(("22", "23")) or super().is_row_error(error))

    def is_outage(self, error: BaseException) -> bool:
        return next(iter(error.args), None) in _OUTAGES

    @contextmanager
    def separate_rows(self) -> Iterator[Callable[[], AbstractContextManager[None]]]:
        """Needs no savepoints, as the server undoes a statement that fails, with all that its triggers did."""
        yield self.map_errors

    def values(self, values: pl.Series) -> list[Any]:
        return super().values(exactly(values, LOCAL_DATETIME) if isinstance(values.dtype, pl.Datetime) else values)

    def storable(self, values: pl.Series, column: Column) -> tuple[pl.Series, str]:
        return keep_where(values, values.is_finite()) if values.dtype == DOUBLE else values, "it has no such number"

    @contextmanager
    def query(
        self, statement: Statement, arguments: Row, columns: Sequence[Column] | None = None
    ) -> Iterator[QueryResult]:
        """Runs a query, and kills it if the reader stops early, as the protocol cannot skip the rest of a result."""
        if self.is_writing and statement.words[:1] == ("CALL",):
            raise DatabaseError("a procedure could commit what this phase has changed\nGive this step another `phase`.")
        was_stopped = False
        try:
            with super().query(statement, arguments, columns) as result:
                try:
                    yield result
                except GeneratorExit:
                    was_stopped = True
                    self.interrupt()
                    raise
        except self.errors:
            if was_stopped:
                raise GeneratorExit from None
            raise

    def rows_of(self, cursor: Any) -> Iterator[Row]:
        # No row is fetched early, so that `chunks_of` can take over at any point.
        yield from iter(cursor.fetchone, None)
        while cursor.nextset():
            if cursor.description is not None:
                raise DatabaseError("it gives several results, and only one can be read")

    def chunks_of(self, rows: Iterator[Row], columns: Sequence[Column], engine: Engine) -> Iterator[LazyChunk]:
        """Takes the first rows from the driver, as most results are small, and then reads blocks where it can."""
        if self.connection.dialect.driver == "pymysql":
            yield from super().chunks_of(islice(rows, _LEAST_BLOCK_ROWS), columns, engine)
            if self.driver._result.unbuffered_active:
                from headrace.connectors.database.dialects.mysql_rows import remaining_chunks

                most_bytes = min(CHUNK_BYTES, engine.batch_bytes)
                yield from remaining_chunks(self.driver, self._is_binary, columns, engine.batch_rows, most_bytes)
        yield from super().chunks_of(rows, columns, engine)

    def fetch_longs(self, value: str, source: str) -> pl.Series:
        with self.query(Statement.internal(f"SELECT {value} {source}"), ()) as (columns, rows):
            chunks = self.chunks_of(rows, columns, Engine())
            return pl.concat([pl.Series(dtype=LONG), *(chunk().to_series() for chunk in chunks)]).drop_nulls()

    @contextmanager
    def executed(self, statement: Statement, arguments: Row) -> Iterator[Any]:
        asked = statement, list(map(type, arguments))
        is_known = asked in self._without_floats
        kind = getattr(self.connection.dialect, "_sscursor", None)
        if self.connection.dialect.driver == "pymysql" and not is_known:
            from headrace.connectors.database.dialects.mysql_binary import ExactFloatCursor

            kind = ExactFloatCursor
        with closing(self.driver.cursor(kind) if kind else self.driver.cursor()) as cursor:
            cursor.execute(*self.bound(statement, arguments))
            self._is_binary = getattr(cursor, "is_binary", False)
            if not self._is_binary:
                for column in cursor.description or ():
                    if has_short_floats([column]):
                        raise DatabaseError(_SHORT_FLOAT.format(column[0]))
                if not is_known:
                    self._without_floats.append(asked)
            yield cursor

    def columns_of(self, cursor: Any, statement: Statement) -> Sequence[Column]:
        """Reads PyMySQL's own field descriptions, since the DB-API's cannot tell text from bytes."""
        fields = getattr(getattr(cursor, "_result", None), "fields", None)
        return [result_column(field) for field in fields] if fields else super().columns_of(cursor, statement)

    def update_from(
        self, table: str, staged: str, match: str, key_range: str, settings: Sequence[tuple[str, str]]
    ) -> str:
        """Only the first table of a join is updated in place. For another, the changes are buffered, often on disk."""
        changes = ", ".join(f"t.{name} = {value}" for name, value in settings)
        if key_range:
            return f"UPDATE {table} t STRAIGHT_JOIN {staged} ON {match} SET {changes} WHERE {key_range}"
        return f"UPDATE {table} t JOIN {staged} ON {match} SET {changes}"

    def delete_from(self, table: str, staged: str, keys: Sequence[tuple[str, str]]) -> str:
        return f"DELETE t FROM {table} t JOIN {staged} ON {matching(staged, keys)}"

    def staging_table_sql(self, staged: str, like: str, unique: Sequence[str]) -> Sequence[str]:
        """Recreates the table, as TRUNCATE would commit. The server may require a primary key even of this one."""
        creation = f"CREATE TEMPORARY TABLE {staged} (PRIMARY KEY ({', '.join(unique)})) AS {like}"
        return [f"DROP TEMPORARY TABLE IF EXISTS {staged}", creation]

    def differs(self, comparisons: Sequence[Comparison]) -> str:
        return f"NOT ({' AND '.join(_is_same(*each) for each in comparisons)})"

    def insert(self, table: str, frame: pl.DataFrame, encoded: bytes | None = None, clause: str = "") -> None:
        done = 0
        if self.connection.dialect.driver == "pymysql" and frame.height >= _LEAST_PREPARED_ROWS:
            from headrace.connectors.database.dialects.mysql_insert import insert_prepared

            done = insert_prepared(
                self.driver, frame, lambda values: self.insert_sql(table, frame.columns, values, clause).pieces[0]
            )
        if done < frame.height:
            super().insert(table, frame[done:], clause=clause)

    def upsert_clause(self, table: str, keys: Sequence[str], changed: Sequence[Column]) -> str:
        """The server itself leaves a row alone if its values stay the same."""
        names = [self.quote(column.name) for column in changed]
        # The driver's `executemany` would leave a % doubled here.
        if any("%" in name for name in names):
            return ""
        return f" ON DUPLICATE KEY UPDATE {', '.join(f'{name} = VALUES({name})' for name in names)}"

    def traits(self, name: str, schema: str | None) -> TableTraits:
        dialect = self.connection.dialect
        if not getattr(dialect, "is_mariadb", False) or (dialect.server_version_info or ()) < _SHOWS_TRIGGERS:
            return TableTraits()

        def has(source: str, within: str, table: str, condition: str = "TRUE") -> bool:
            where = f"{within} = COALESCE({PARAM}, DATABASE()) AND {table} = {PARAM} AND {condition}"
            return bool(self.fetch(f"SELECT 1 FROM information_schema.{source} WHERE {where}", (schema, name)))

        is_table = has("tables", "table_schema", "table_name", "table_type = 'BASE TABLE'")
        if not is_table or has("triggers", "event_object_schema", "event_object_table"):
            return TableTraits()
        quoted, parts = self.quote(schema, name), defaultdict[str, list[str | None]](list)
        generated = {row[0] for row in self.fetch(f"SHOW COLUMNS FROM {quoted} WHERE Extra LIKE '%GENERATED%'")}
        for _, _, index, _, column, _, _, prefix, *_ in self.fetch(f"SHOW KEYS FROM {quoted} WHERE NOT Non_unique"):
            parts[index].append(None if prefix or column in generated else column)
        return TableTraits(
            True,
            has("key_column_usage", "table_schema", "table_name", "referenced_table_name = table_name"),
            [whole_columns(each) for each in parts.values()],
        )

    def _named(self, schema: str | None) -> str | None:
        if schema is None and self.connection.dialect.default_schema_name is None:
            raise DatabaseError("its URL names no database\nEnd it with /NAME, or set `schema`.")
        return schema

    def has_table(self, name: str, schema: str | None) -> bool:
        return super().has_table(name, self._named(schema))

    def tables(self, schema: str | None) -> list[tuple[str | None, str, str]]:
        return super().tables(self._named(schema))

    def primary_key(self, name: str, schema: str | None) -> list[str]:
        found = self.fetch(f"SHOW KEYS FROM {self.quote(schema, name)} WHERE Key_name = 'PRIMARY'")
        return [row[4] for row in found]

    def table_columns(self, name: str, schema: str | None) -> Sequence[Column]:
        found = self.fetch(f"SHOW COLUMNS FROM {self.quote(schema, name)}")
        return [declared_column(column, text if isinstance(text, str) else text.decode()) for column, text, *_ in found]

    def cascading_tables(self, name: str, schema: str | None) -> list[tuple[str | None, str]]:
        found = self.fetch(
            "SELECT DISTINCT constraint_schema, table_name FROM information_schema.referential_constraints "
            f"WHERE unique_constraint_schema = COALESCE({PARAM}, DATABASE()) AND referenced_table_name = {PARAM} "
            "AND delete_rule NOT IN ('NO ACTION', 'RESTRICT')",
            (schema, name),
        )
        return [(within, table) for within, table in found]

    def check_transactional(self, name: str, schema: str | None) -> None:
        found = self.fetch(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) "
            f"WHERE table_schema = COALESCE({PARAM}, DATABASE()) AND table_name = {PARAM} AND transactions <> 'YES'",
            (schema, name),
        )
        for (engine,) in found:
            raise DatabaseError(
                f"{name} is a {engine} table, whose changes could not be undone if the run failed\n"
                f"Convert it with ALTER TABLE {self.quote(name)} ENGINE = InnoDB."
            )

    def type_for(self, dtype: pl.DataType, is_key: bool) -> str:
        """The SQL type. A datetime is kept in UTC, since a TIMESTAMP ends in 2038, and keys are compared exactly."""
        if isinstance(dtype, pl.Datetime | pl.Decimal):
            return "DATETIME(6)" if isinstance(dtype, pl.Datetime) else type_name(dtype).upper()
        if kind(dtype) == "binary":
            return "VARBINARY(255)" if is_key else "LONGBLOB"
        exact = "utf8mb4_nopad_bin" if getattr(self.connection.dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
        return _NAMES.get(kind(dtype), f"VARCHAR(255) COLLATE {exact}" if is_key else "LONGTEXT CHARACTER SET utf8mb4")


def _is_same(column: Column, old: str, new: str) -> str:
    if column.has_exact_equality or column.kind in ("decimal", "time"):
        return f"{old} <=> {new}"
    as_bytes = f"CAST({old} AS BINARY) <=> CAST({new} AS BINARY)"
    # The text of a FLOAT has too few digits, and is needed only for the sign of a zero.
    return f"{old} <=> {new} AND (NOT ({old} <=> 0) OR {as_bytes})" if column.kind in ("single", "double") else as_bytes
