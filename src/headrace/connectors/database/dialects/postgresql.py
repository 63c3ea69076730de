"""PostgreSQL through psycopg. Values travel as text, and in bulk by COPY."""

import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import polars as pl
import psycopg
import sqlalchemy as sa
from psycopg.types.numeric import Int4
from psycopg.types.string import TextLoader

from headrace.connectors.database.catalog import TableTraits
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import (
    CHUNK_BYTES,
    Comparison,
    Connection,
    LazyChunk,
    OpenTransactions,
    QueryResult,
)
from headrace.connectors.database.dialects import copy_text
from headrace.connectors.database.dialects import postgresql_transactions as transactions
from headrace.connectors.database.dialects.postgresql_pipeline import errors_of
from headrace.connectors.database.dialects.postgresql_session import PostgresqlSession
from headrace.connectors.database.dialects.postgresql_types import columns_of, type_for
from headrace.connectors.database.results import Row
from headrace.connectors.database.service import Database
from headrace.connectors.database.statements import PARAM, ListParam, Statement, expand_lists, rendered
from headrace.sdk import Engine, Refusal, Refusals, RunContext
from headrace.sdk.data import LONG

# Data, constraints, triggers and views' checks; a function's own RAISE; a value too large for an index.
_ROW_ERRORS = ("22", "23", "27", "44", "P0001", "54000")
# Connections; a standby; deadlocks; resources; a lock; shutting down; the system.
_OUTAGES = ("08", "25006", "40", "53", "55P03", "57P", "58")
_SETTINGS = {"DateStyle": "ISO", "bytea_output": "hex", "extra_float_digits": "3", "standard_conforming_strings": "on"}
_START_READING = "SAVEPOINT headrace_reading; SET TRANSACTION READ ONLY"
_TEST_FOR_NIL = re.compile(r"(?i)\s+IS\s+(NOT\s+)?NULL\b")
_ENCODED_AT_ONCE = 16_384
# COPY refuses most views and row-level security, and it ignores rules. The event type 3 is INSERT.
_CAN_COPY = (
    "relkind <> 'v' AND NOT row_security_active(c.oid) "
    "AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '3')"
)
# It covers a table's partitions too. An index counts as a key only if it holds for all rows, and for whole columns.
_TRAITS = f"""
WITH RECURSIVE family (id, is_root) AS (
  SELECT CAST({PARAM} AS regclass)::oid, true
  UNION SELECT inhrelid, false FROM pg_inherits JOIN family ON inhparent = id
) SELECT
  (SELECT bool_and(
      relkind IN ('r', 'p') AND (is_root OR relispartition) AND NOT relhasrules AND NOT row_security_active(oid)
    ) FROM pg_class JOIN family ON oid = id)
  AND NOT EXISTS (SELECT FROM pg_trigger JOIN family ON tgrelid = id WHERE NOT tgisinternal),
  EXISTS (SELECT FROM pg_constraint, family a, family b WHERE conrelid = a.id AND confrelid = b.id),
  (SELECT json_agg(ARRAY(
      SELECT attname FROM pg_attribute WHERE attrelid = id AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])
      AND is_root AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attnum = ANY (indkey) AND attgenerated <> '')
    )) FROM pg_index JOIN family ON indrelid = id JOIN pg_class i ON i.oid = indexrelid
    WHERE (indisunique OR indisexclusion) AND (is_root OR NOT i.relispartition))
"""


class Postgresql(PostgresqlSession):
    """A connection to PostgreSQL through psycopg 3."""

    staging = "always"
    rewrites_equal_rows = True
    insert_modifier = "OVERRIDING SYSTEM VALUE "
    max_keys = 250_000

    decoded = staticmethod(copy_text.decoded)

    def __init__(self, connection: sa.Connection, service: Database) -> None:
        super().__init__(connection, service)
        self._described: tuple[Statement, Sequence[Column], list[int]] | None = None
        # A statement that the server keeps would not follow a changed table, nor work through a shared pool.
        self.driver.prepare_threshold = None

    @classmethod
    def connect_options(cls, service: Database, url: sa.URL) -> dict[str, Any]:
        usual = {"connect_timeout": max(2, round(service.timeout)), "application_name": "headrace"}
        return {name: value for name, value in usual.items() if name not in url.query} | {"client_encoding": "utf8"}

    def start(self) -> None:
        """Applies settings with SET LOCAL, since behind a pooler the session is lent for one transaction."""
        self._save_settings()
        settings = _SETTINGS | {"lock_timeout": str(max(1, round(self.service.timeout * 1000)))}
        if not self.is_writing:
            settings["transaction_read_only"] = "on"
            if self.driver.info.parameter_status("application_name") == "headrace":
                settings["application_name"] = f"'{transactions.READ_ONLY_APPLICATION}'"
        self.driver.execute("; ".join(f"SET LOCAL {name} = {value}" for name, value in settings.items()))

    def interrupt(self) -> None:
        self.driver.cancel_safe(timeout=2)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wraps queries in a savepoint, so that one that fails or is not read to its end spares the transaction."""
        self._described = None
        self.driver.execute(_START_READING)
        try:
            yield
        finally:
            with suppress(psycopg.Error):
                self.driver.execute("ROLLBACK TO headrace_reading; RELEASE headrace_reading")

    def recover(self) -> bool:
        self.driver.execute("ROLLBACK TO headrace_reading; SET TRANSACTION READ ONLY")
        return True

    def open_transactions(self, query: Statement, arguments: Row, known: Collection[str]) -> OpenTransactions | None:
        try:
            state = "SELECT pg_is_in_recovery(), current_setting('transaction_isolation')"
            [(is_standby, isolation)] = self.fetch(state)
            has_one_snapshot = isolation in ("repeatable read", "serializable")
            if has_one_snapshot and not self.is_writing:
                self.driver.execute("ROLLBACK; BEGIN ISOLATION LEVEL READ COMMITTED")
                self.start()
                self.driver.execute(_START_READING)
            if is_standby:
                return transactions.on_standby(self.driver, known)
            empty = self.driver.execute(*self.bound(query.wrapped("SELECT * FROM (", "\n) q LIMIT 0"), arguments))
            found = transactions.on_primary(self.driver, (empty.pgresult.ftable(0), empty.pgresult.ftablecol(0)), known)
        # The views may be withheld from this user, or missing from a server that only speaks PostgreSQL's protocol.
        except (psycopg.ProgrammingError, psycopg.NotSupportedError):
            self.recover()
            return None
        return {**found, **transactions.hidden_by_snapshot(known)} if has_one_snapshot and self.is_writing else found

    @staticmethod
    def reason(error: BaseException) -> str:
        if not isinstance(error, psycopg.Error) or not error.diag.message_primary:
            return Connection.reason(error)
        detail = error.diag.message_detail or ""
        more = ["" if detail.startswith("Failing row") else detail, error.diag.message_hint]
        return Connection.reason(Exception(". ".join(filter(None, [error.diag.message_primary, *more]))))

    def is_row_error(self, error: BaseException) -> bool:
        if not isinstance(error, psycopg.Error):
            return False
        breaks_policy = error.diag.source_function == "ExecWithCheckOptions"
        return isinstance(error, psycopg.DataError) or (error.sqlstate or "").startswith(_ROW_ERRORS) or breaks_policy

    def is_outage(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", None)
        return state.startswith(_OUTAGES) if state else super().is_outage(error)

    def error_column(self, error: BaseException) -> str | None:
        context = (error.diag.context if isinstance(error, psycopg.Error) else None) or ""
        return context.partition(", column ")[2].partition(":")[0] or super().error_column(error)

    def bindable(self, values: pl.Series) -> list[Any]:
        """Binds small numbers as integers, as in SQL's text. psycopg's smallint would overflow at 300 * 300."""
        return [Int4(each) if type(each) is int and abs(each) <= 2**15 else each for each in super().bindable(values)]

    def bound(self, statement: Statement, arguments: Row) -> tuple[Any, ...]:
        return super().bound(_with_typed_tests(statement), arguments)

    def describe(self, statement: Statement, arguments: Row) -> Sequence[Column]:
        if self._described is None or self._described[0] != statement:
            empty = self.driver.execute(*self.bound(statement.wrapped("SELECT * FROM (", "\n) q LIMIT 0"), arguments))
            self._described = statement, columns_of(empty), [column.type_code for column in empty.description]
        return self._described[1]

    @contextmanager
    def query(
        self, statement: Statement, arguments: Row, columns: Sequence[Column] | None = None
    ) -> Iterator[QueryResult]:
        with self.driver.cursor() as cursor:
            if not statement.is_query:
                result = cursor.execute(*self.bound(statement, arguments)).pgresult
                cells = ([result.get_value(row, at) for at in range(result.nfields)] for row in range(result.ntuples))
                decoded = ([cell if cell is None else cell.decode() for cell in row] for row in cells)
                yield QueryResult(columns_of(cursor), decoded)
                return
            columns = self.describe(statement, arguments)
            for code in self._described[2] if self._described else ():
                cursor.adapters.register_loader(code, TextLoader)
            size = 100 if psycopg.capabilities.has_stream_chunked() else 1
            with closing(cursor.stream(*self.bound(statement, arguments), size=size)) as rows:
                yield QueryResult(columns, rows)

    @contextmanager
    def chunks(
        self, statement: Statement, arguments: Row, context: RunContext
    ) -> Iterator[tuple[Sequence[Column], Iterator[LazyChunk]]]:
        # The text of a COPY holds the bound values, and the server shows and logs that text.
        values = chain.from_iterable(each.items if isinstance(each, ListParam) else [each] for each in arguments)
        has_secret = any(context.services.secrets.are_in(str(each)) for each in values)
        if has_secret or not statement.is_query:
            with super().chunks(statement, arguments, context) as result:
                yield result
            return
        columns = self.describe(statement, arguments)
        with closing(self._copied(self._with_constants(statement, arguments), columns, context.engine)) as chunks:
            yield columns, chunks

    def _with_constants(self, statement: Statement, arguments: Row) -> str:
        """The query for COPY, which takes no parameters. The server itself quotes each, and gives it its bound type."""
        statement = _with_typed_tests(statement)
        statement, arguments = expand_lists(statement, arguments, has_arrays=True)
        if not (values := dict(zip(statement.names, arguments, strict=True))):
            return statement.pieces[0]
        # The query comes first, so that it decides the types. It is not run.
        head = statement.wrapped("WITH q AS (", "\n) SELECT ARRAY[")
        constant = f"format('(CAST(%L AS %s))', {PARAM}, format_type(pg_typeof({PARAM}), -1))"
        first, *rest = (", ".join([constant] * len(values)) + "]").split(PARAM)
        names = (*head.names, *(name for name in values for _ in range(2)))
        quoting = Statement((*head.pieces[:-1], head.pieces[-1] + first, *rest), names)
        [(constants,)] = self.driver.execute(*super().bound(quoting, quoting.arguments(values)))
        by_name = dict(zip(values, constants, strict=True))
        return "".join(chain.from_iterable(zip(statement.pieces, [*statement.arguments(by_name), ""], strict=True)))

    def _copied(self, query: str, columns: Sequence[Column], engine: Engine) -> Generator[LazyChunk, None, None]:
        most_bytes, most_rows = min(CHUNK_BYTES, engine.batch_bytes), engine.batch_rows
        with self.driver.cursor().copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv)") as copy:
            data, count = bytearray(copy_text.header(columns)), 0
            for line in self._lines(copy):
                data += line
                count += 1
                if count == most_rows or len(data) > most_bytes:
                    yield partial(copy_text.raw_frame, bytes(data), columns)
                    data, count = bytearray(copy_text.header(columns)), 0
        if count:
            yield partial(copy_text.raw_frame, bytes(data), columns)

    def _lines(self, copy: psycopg.Copy) -> Iterator[Any]:
        """Yields COPY's lines. Those that have arrived come straight from libpq, nearly three times as fast."""
        take = self.driver.pgconn.get_copy_data
        while True:
            size, line = take(1)
            if size > 0 or (size == 0 and (line := copy.read())):
                yield line
            else:
                break
        for result in list(iter(self.driver.pgconn.get_result, None)):
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(result)

    def values_table(self, frame: pl.DataFrame, columns: Sequence[Column]) -> tuple[str, list[Any]]:
        arrays = ", ".join(f"CAST({PARAM} AS {column.sql_type}[])" for column in columns)
        names = ", ".join(f"k{at}" for at in range(frame.width))
        table = f"(SELECT {names}, n - 1 AS n FROM unnest({arrays}) WITH ORDINALITY u({names}, n)) v"
        return table, [self.values(values) for values in frame]

    def insert(self, table: str, frame: pl.DataFrame, encoded: bytes | None = None, clause: str = "") -> None:
        # This is checked each time, since a step in between may have added a rule or changed the role.
        if not self._table_satisfies(_CAN_COPY, table):
            super().insert(table, frame)
            return
        names = ", ".join(map(self.quote, frame.columns))
        with self.driver.cursor() as cursor, cursor.copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            # The server works on each part while the next is encoded.
            parts = map(copy_text.encoded, frame.iter_slices(_ENCODED_AT_ONCE)) if encoded is None else [encoded]
            for part in parts:
                copy.write(part)

    def execute_each(self, statement: Statement, rows: Sequence[Row]) -> Refusals:
        if not psycopg.capabilities.has_pipeline():
            return super().execute_each(statement, rows)
        refusals = Refusals()
        with self.savepoint():
            try:
                with self.map_errors():
                    for at, error in errors_of(self.driver, rendered(statement, "numeric_dollar"), rows):
                        if not self.is_row_error(error):
                            raise error
                        refusals[at] = Refusal(self.error_column(error), self.reason(error))
            except BaseException:
                # The rows that were sent after it could each wait for the same lock.
                self.driver.close()
                raise
        return refusals

    def staging_table_sql(self, staged: str, like: str, unique: Sequence[str]) -> Sequence[str]:
        """Reuses one staging table. Each new table would hold a lock until the commit, and locks are limited."""
        return [f"CREATE TEMPORARY TABLE IF NOT EXISTS {staged} ON COMMIT DROP AS {like}; TRUNCATE {staged}"]

    def analyze(self, staged: str, keys: Sequence[str]) -> None:
        """Takes a small sample, which is enough for keys that are all different."""
        sampling = ", ".join(f"ALTER {key} SET STATISTICS 5" for key in keys)
        self.execute(f"ALTER TABLE {staged} {sampling}; ANALYZE {staged} ({', '.join(keys)})")

    def differs(self, comparisons: Sequence[Comparison]) -> str:
        """Compares the stored bytes. That tells 1.0 from 1.00, and works for types with no equality, such as json."""
        old = ", ".join(f"CAST({value} AS {_full_type(column)})" for column, value, _ in comparisons)
        new = ", ".join(f"CAST({value} AS {_full_type(column)})" for column, _, value in comparisons)
        return f"CAST(ROW({old}) AS record) *<> CAST(ROW({new}) AS record)"

    def between(self, column: str, least: int, most: int) -> str:
        """Hides the bounds from the planner, as stale statistics could say that no row lies between them."""
        return f"{column} BETWEEN (SELECT {least}) AND (SELECT {most})"

    def left_join(self, table: str, staged: str, match: str, key_range: str) -> str:
        """Reads just the range. A full join is never a nested loop, which could be quadratic."""
        if not key_range:
            return super().left_join(table, staged, match, key_range)
        return f"{staged} FULL JOIN (SELECT * FROM {table} t WHERE {key_range}) t ON {match}"

    def fetch_longs(self, value: str, source: str) -> pl.Series:
        [(text,)] = self.fetch(f"SELECT string_agg(CAST({value} AS text), ',') {source}")
        return pl.Series([text], dtype=pl.String).str.split(",").explode().drop_nulls().cast(LONG)

    def traits(self, name: str, schema: str | None) -> TableTraits:
        [(is_plain, refers_to_itself, unique_keys)] = self.fetch(_TRAITS, [self.quote(schema, name)])
        return TableTraits(is_plain, refers_to_itself, [frozenset(each) for each in unique_keys or ()])

    def has_table(self, name: str, schema: str | None) -> bool:
        return self.fetch(f"SELECT to_regclass({PARAM})", [self.quote(schema, name)])[0][0] is not None

    def primary_key(self, name: str, schema: str | None) -> list[str]:
        found = self.fetch(
            "SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY k (number, place), pg_attribute "
            f"WHERE conrelid = CAST({PARAM} AS regclass) AND contype = 'p' AND attrelid = conrelid AND attnum = number "
            "ORDER BY place",
            [self.quote(schema, name)],
        )
        return [column for (column,) in found]

    def table_columns(self, name: str, schema: str | None) -> Sequence[Column]:
        """Describes an empty result, which has domains' base types. The catalog would need several steps for those."""
        empty = self.driver.execute(f"SELECT * FROM {self.quote(schema, name)} LIMIT 0")
        codes = [column.type_code for column in empty.description]
        spelled = self.fetch(f"SELECT format_type(t, -1) FROM unnest(CAST({PARAM} AS oid[])) t", [codes])
        return [column._replace(sql_type=each) for column, (each,) in zip(columns_of(empty), spelled, strict=True)]

    def cascading_tables(self, name: str, schema: str | None) -> list[tuple[str | None, str]]:
        found = self.fetch(
            "SELECT DISTINCT nspname, relname FROM pg_constraint JOIN pg_class c ON c.oid = conrelid "
            "JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE confrelid = CAST({PARAM} AS regclass) AND confdeltype IN ('c', 'n', 'd') AND conparentid = 0",
            [self.quote(schema, name)],
        )
        return [(within, table) for within, table in found]

    def type_for(self, dtype: pl.DataType, is_key: bool) -> str:
        return type_for(dtype)


def _full_type(column: Column) -> str:
    is_scaled = column.kind == "decimal" and column.size is not None
    return f"numeric({column.size}, {column.scale or 0})" if is_scaled else column.sql_type


@lru_cache(maxsize=64)
def _with_typed_tests(statement: Statement) -> Statement:
    """Binds the first `:a` of `:a IS NULL OR x = :a` separately as text, as the server cannot infer its type."""
    pieces, names = list(statement.pieces), list(statement.names)
    for at, after in enumerate(statement.pieces[1:]):
        if _TEST_FOR_NIL.match(after):
            pieces[at + 1], names[at] = f"::text{after}", f"{names[at]}?"
    return statement._replace(pieces=tuple(pieces), names=tuple(names))
