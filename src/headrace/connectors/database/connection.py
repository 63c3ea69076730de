"""A database connection with portable implementations of each operation. The `dialects` package overrides them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, ClassVar, Literal, NamedTuple

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.catalog import Catalog
from headrace.connectors.database.columns import Column
from headrace.connectors.database.results import Chunker, Row
from headrace.connectors.database.service import Database
from headrace.connectors.database.statements import PARAM, ListParam, Statement, expand_lists, rendered
from headrace.sdk import Engine, Refusals, RefusedError, RunContext, RunError, TransientError
from headrace.sdk.data import LONG, items_of, texts

LazyChunk = Callable[[], pl.DataFrame]
"""A function that returns some rows of a result as a raw frame. Several may be called in parallel."""

OpenTransactions = Mapping[str, Sequence[str]]
"""Each open transaction's name, mapped to any other names that it had in an earlier check."""

Comparison = tuple[Column, str, str]
"""A column, and SQL for its old value and for its new one."""

CHUNK_BYTES = 4 * 2**20
"""The most that is read from a server before it is handed on to be decoded."""
ROW_SAVEPOINT = "headrace_row"
_SAVEPOINT = "headrace"
_INSERTED_AT_ONCE = 50_000
_FETCHED_AT_ONCE = 64
_NAMED_COLUMN = re.compile(
    r"""[Cc]olumn (?:`[^`]*`\.)*["'`](.*?)["'`]|Key \("?(.*?)"?\)=|constraint failed: [^,]*\.([^,]*)$"""
)


class DatabaseError(RunError):
    """An error from a database. The pool adds the service's name to the message."""


class OutageError(DatabaseError, TransientError):
    """A transient error: the database cannot be reached, is busy, or is short of a resource."""


class QueryResult(NamedTuple):
    """A query's columns, and an iterator over its rows."""

    columns: Sequence[Column]
    rows: Iterator[Row]


class Connection(Catalog):
    """One connection to a database, which runs statements, streams queries and inserts rows in bulk."""

    has_transactional_ddl: ClassVar[bool] = True
    staging: ClassVar[Literal["never", "independent rows", "always"]] = "never"
    """When rows are changed from a temporary table, and not one at a time."""
    rewrites_equal_rows: ClassVar[bool] = False
    """Whether an UPDATE writes a row again even if its values stay the same."""
    updates_by_upsert: ClassVar[bool] = False
    """Whether an upsert is faster than an update, and safe in its place as no other session can delete a row."""
    next_row_savepoint: ClassVar[Sequence[str]] = ()
    """The statements that move `ROW_SAVEPOINT` to the present, if the database has the standard's savepoints."""
    rows_at_once: ClassVar[int] = _INSERTED_AT_ONCE
    """How many rows `insert` takes between two looks at whether the run is cancelled."""
    insert_modifier: ClassVar[str] = ""
    max_keys: ClassVar[int] = 400
    """How many values `values_table` takes at once."""

    def __init__(self, connection: sa.Connection, service: Database) -> None:
        self.connection = connection
        self.service = service
        self.driver: Any = connection.connection.driver_connection
        self.is_writing = False
        self.has_savepoints = True
        self.has_lost_savepoint = False
        self.is_aborted = False
        """True once the database has rolled back more than was asked, so that the rest must not be committed."""
        self._dialect = connection.dialect
        self.api: Any = self._dialect.loaded_dbapi
        self.errors = (self.api.Error, sa.exc.SQLAlchemyError)

    @cached_property
    def from_dual(self) -> str:
        """What follows a SELECT list that needs no table: nothing in most databases, and FROM DUAL in Oracle."""
        return str(self._dialect.statement_compiler(self._dialect, None).default_from())

    @classmethod
    def connect_options(cls, service: Database, url: sa.URL) -> dict[str, Any]:
        return {}

    @staticmethod
    def decoded(values: pl.Series, column: Column) -> pl.Series:
        """Converts a column of a raw frame from any encoding that is peculiar to this database."""
        return values

    def begin(self, is_writing: bool) -> None:
        self.is_writing = is_writing
        self.connection.begin()
        self.start()

    def start(self) -> None:
        """Sets up a transaction that has just begun."""
        if self.is_writing:
            try:
                self._dialect.do_savepoint(self.connection, _SAVEPOINT)
            except self.errors:
                self.has_savepoints = False
                self.connection.rollback()
                self.connection.begin()

    def prepare(self) -> None:
        """Raises now any error that would make the commit fail."""

    def expect_users_sql(self) -> None:
        """Called before SQL that may change the session itself, as SET or CREATE TEMPORARY TABLE does."""

    def reset_session(self) -> None:
        """Undoes users' changes to the session, if it may pass to another client when the transaction ends."""

    def interrupt(self) -> None:
        """Cancels the running statement. It is called from another thread."""

    def commits_implicitly(self, statement: Statement) -> bool:
        return False

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wraps a series of queries in any set-up that the database needs for them."""
        yield

    def recover(self) -> bool:
        """Recovers from a failed query. Returns whether the transaction can run more."""
        return False

    def open_transactions(self, query: Statement, arguments: Row, known: Collection[str]) -> OpenTransactions | None:
        """Other sessions' transactions that may yet commit low values to the query's one column.

        Later queries see the commits of all others. `known` has the names from an earlier look. The result is empty
        for a kind of database that cannot tell, and None if this one has refused to.
        """
        return {}

    @contextmanager
    def map_errors(self, where: str = "") -> Iterator[None]:
        """Turns a driver's error into RefusedError if a row's values caused it, and otherwise into DatabaseError."""
        try:
            yield
        except self.errors as wrapped:
            error: Any = getattr(wrapped, "orig", None) or wrapped
            reason = self.reason(error)
            if self.is_row_error(error):
                raise RefusedError(where + reason, self.error_column(error)) from None
            is_lost = self.connection.invalidated or self._dialect.is_disconnect(error, self.driver, None)
            raise (OutageError if is_lost or self.is_outage(error) else DatabaseError)(where + reason) from None

    @staticmethod
    def reason(error: BaseException) -> str:
        return " ".join(str(error).split())

    def is_row_error(self, error: BaseException) -> bool:
        return isinstance(error, self.api.IntegrityError | self.api.DataError)

    def is_outage(self, error: BaseException) -> bool:
        return isinstance(error, self.api.OperationalError | self.api.InterfaceError)

    def error_column(self, error: BaseException) -> str | None:
        found = _NAMED_COLUMN.search(self.reason(error))
        return found and found[found.lastindex or 0]

    @contextmanager
    def savepoint(self, name: str = _SAVEPOINT) -> Iterator[None]:
        """Makes a block atomic. The savepoint is released after a rollback too, or each refused row would leak one.

        One inside another needs a name of its own, or MySQL would forget the outer one.
        """
        if not self.has_savepoints:
            try:
                with self.map_errors():
                    yield
            except RefusedError as error:
                self.is_aborted = True
                raise DatabaseError(f"{error}\nIt has no savepoints, so it cannot refuse a row alone.") from None
            return
        self._dialect.do_savepoint(self.connection, name)
        try:
            with self.map_errors():
                yield
        except BaseException as error:
            try:
                self._dialect.do_rollback_to_savepoint(self.connection, name)
                self._dialect.do_release_savepoint(self.connection, name)
            except self.errors:
                self.is_aborted = self.has_lost_savepoint = True
                if isinstance(error, RefusedError):
                    raise DatabaseError(str(error)) from None
            raise
        try:
            self._dialect.do_release_savepoint(self.connection, name)
        except self.errors:
            self.has_lost_savepoint = True
            # In MySQL, a procedure that changes a schema commits. That is no failure.
            if self.has_transactional_ddl or self.connection.invalidated:
                raise

    def attempt_each(self, count: int, attempt: Callable[[int], object]) -> Refusals:
        """Calls `attempt` with each index below `count`, and undoes just the calls that the database refuses.

        In each call, at most one statement may change anything.
        """
        refusals = Refusals()
        with self.separate_rows() as atomic:
            for at in range(count):
                try:
                    with atomic():
                        attempt(at)
                except RefusedError as error:
                    refusals[at] = error.refusal
        return refusals

    @contextmanager
    def separate_rows(self) -> Iterator[Callable[[], AbstractContextManager[None]]]:
        """Gives what `savepoint` is to a block, for a series of rows. One savepoint moves along, where it can."""
        if not self.next_row_savepoint:
            yield self.savepoint
            return
        with self.savepoint(), closing(self.driver.cursor()) as cursor:
            cursor.execute(f"SAVEPOINT {ROW_SAVEPOINT}")
            yield partial(self._from_row_savepoint, cursor)

    @contextmanager
    def _from_row_savepoint(self, cursor: Any) -> Iterator[None]:
        try:
            with self.map_errors():
                yield
        except RefusedError as error:
            try:
                cursor.execute(f"ROLLBACK TO {ROW_SAVEPOINT}")
            except self.errors:
                raise DatabaseError(str(error)) from None
            raise
        for statement in self.next_row_savepoint:
            cursor.execute(statement)

    def execute_each(self, statement: Statement, rows: Sequence[Row]) -> Refusals:
        """Runs a statement once with each row of values. Those that the database refuses have no effect."""
        return self.attempt_each(len(rows), lambda at: self.execute(statement, rows[at]))

    def quote(self, *names: str | None) -> str:
        """Quotes a qualified name, such as a schema and a table. Empty parts are left out."""
        preparer, spelled = self._dialect.identifier_preparer, []
        for name in filter(None, names):
            if PARAM in name:
                raise DatabaseError("a name cannot hold the character NUL")
            denormalized = str(self._dialect.denormalize_name(name)) if self._dialect.requires_name_normalize else name
            closer = preparer.final_quote
            spelled.append(preparer.initial_quote + denormalized.replace(closer, closer * 2) + closer)
        return ".".join(spelled)

    def values(self, values: pl.Series) -> list[Any]:
        """Converts a series to the Python values that the driver takes."""
        if values.dtype.is_nested():
            return texts(values).to_list()
        return (values.dt.convert_time_zone("UTC") if getattr(values.dtype, "time_zone", None) else values).to_list()

    def bindable(self, values: pl.Series) -> list[Any]:
        """Converts a series to parameters for users' SQL, in which a list may follow IN."""
        wholes = self.values(values)
        if not isinstance(values.dtype, pl.List):
            return wholes
        flat, sizes = iter(self.values(items_of(values))), values.list.len()
        lists = [None if size is None else list(islice(flat, size)) for size in sizes]
        if self.service.flavor == "postgresql" and not values.dtype.inner.is_nested():
            wholes = lists
        return [items if items is None else ListParam(items, whole) for items, whole in zip(lists, wholes, strict=True)]

    def as_stored(self, keys: pl.Series, table: str, column: Column) -> pl.Series:
        """Converts keys to the form in which the table stores them."""
        return keys

    def storable(self, values: pl.Series, column: Column) -> tuple[pl.Series, str]:
        """Replaces with nil each value that fits the type but that the database would alter, and gives the reason."""
        return values, ""

    def bound(self, statement: Statement, arguments: Row) -> tuple[Any, ...]:
        """The arguments of the driver's `execute`. Empty values are left out, or it would look for placeholders."""
        if ListParam in map(type, arguments):
            has_arrays = self.service.flavor == "postgresql"
            statement, arguments = expand_lists(statement, arguments, has_arrays, self.from_dual)
        text = rendered(statement, self._dialect.paramstyle)
        if not statement.names:
            return (text,)
        return text, arguments if self._dialect.positional else {f"p{at}": each for at, each in enumerate(arguments)}

    def set_input_types(self, cursor: Any, rows: Sequence[Any]) -> None:
        """Tells a cursor the types of the rows of values that it is about to take, if its driver would guess wrong."""

    def _send(self, cursor: Any, statement: Statement, arguments: Row) -> None:
        text, *values = self.bound(statement, arguments)
        self.set_input_types(cursor, values)
        cursor.execute(text, *values)

    def execute(self, statement: Statement | str, arguments: Row = ()) -> int | None:
        """Runs a statement. Returns how many rows it changed, or None if the driver does not say."""
        statement = Statement.internal(statement) if isinstance(statement, str) else statement
        with closing(self.driver.cursor()) as cursor:
            self._send(cursor, statement, arguments)
            # SQLite runs a statement with RETURNING only as far as its rows are taken.
            while cursor.description and cursor.fetchmany(1000):
                pass
            count = 0 if statement.words[:1] == ("SELECT",) else int(cursor.rowcount)
        return None if count < 0 else count

    def run(self, statements: Sequence[Statement], values: Mapping[str, Any]) -> int:
        self.expect_users_sql()
        count = 0
        for statement in statements:
            with self.map_errors(f"line {statement.line} of the SQL: " if len(statements) > 1 else ""):
                count += self.execute(statement, statement.arguments(values)) or 0
        return count

    def fetch(self, statement: Statement | str, arguments: Row = ()) -> list[Row]:
        """Runs a query and returns all its rows. It is for small results that Headrace itself uses."""
        with closing(self.driver.cursor()) as cursor:
            self._send(cursor, Statement.internal(statement) if isinstance(statement, str) else statement, arguments)
            return list(cursor.fetchall())

    def fetch_longs(self, value: str, source: str) -> pl.Series:
        """Selects one whole number from each row of `source`. They come in any order, and without nils."""
        return pl.Series([each for (each,) in self.fetch(f"SELECT {value} {source}")], dtype=LONG).drop_nulls()

    def describe(self, statement: Statement, arguments: Row) -> Sequence[Column]:
        """A query's columns, without running it."""
        with self.query(statement.wrapped("SELECT * FROM (", "\n) q WHERE 1 = 0"), arguments) as result:
            return result.columns

    @contextmanager
    def query(
        self, statement: Statement, arguments: Row, columns: Sequence[Column] | None = None
    ) -> Iterator[QueryResult]:
        """Runs a query and streams its rows. Passing `columns` saves looking them up."""
        with self.executed(statement, arguments) as cursor:
            if cursor.description is None:
                raise DatabaseError("this statement gives no rows")
            yield QueryResult(columns or self.columns_of(cursor, statement), self.rows_of(cursor))

    def rows_of(self, cursor: Any) -> Iterator[Row]:
        return chain.from_iterable(iter(lambda: list(cursor.fetchmany(_FETCHED_AT_ONCE)), []))

    @contextmanager
    def executed(self, statement: Statement, arguments: Row) -> Iterator[Any]:
        """A cursor that has run the query, and that does not fetch its whole result at once."""
        with closing(self.driver.cursor()) as cursor:
            self._send(cursor, statement, arguments)
            yield cursor

    def columns_of(self, cursor: Any, statement: Statement) -> Sequence[Column]:
        return [Column(each[0] or "") for each in cursor.description]

    @contextmanager
    def chunks(
        self, statement: Statement, arguments: Row, context: RunContext
    ) -> Iterator[tuple[Sequence[Column], Iterator[LazyChunk]]]:
        with self.query(statement, arguments) as (columns, rows):
            yield columns, self.chunks_of(rows, columns, context.engine)

    def chunks_of(self, rows: Iterator[Row], columns: Sequence[Column], engine: Engine) -> Iterator[LazyChunk]:
        """Divides the result of the running query."""
        return (partial(pl.DataFrame.clone, raw) for raw in Chunker(engine).raw_frames(rows, columns))

    def values_table(self, frame: pl.DataFrame, columns: Sequence[Column]) -> tuple[str, list[Any]]:
        """SQL and parameters for the rows as a derived table `v`, with columns `k0`, `k1`... and the row index `n`."""
        slots = ", ".join(f"{PARAM} AS k{at}" for at in range(frame.width))
        selects = " UNION ALL ".join(f"SELECT {slots}, {row} AS n{self.from_dual}" for row in range(frame.height))
        return f"({selects}) v", list(chain.from_iterable(self.rows(frame)))

    def rows(self, frame: pl.DataFrame) -> list[Row]:
        return list(zip(*map(self.values, frame), strict=True))

    def insert_sql(self, table: str, names: Sequence[str], values: str = "", clause: str = "") -> Statement:
        """An INSERT that ends with `clause`. Unless `values` is given, it has parameters for one row."""
        values = values or f"({', '.join(PARAM * len(names))})"
        return Statement.internal(
            f"INSERT INTO {table} ({', '.join(map(self.quote, names))}) {self.insert_modifier}VALUES {values}{clause}"
        )

    def insert(self, table: str, frame: pl.DataFrame, encoded: bytes | None = None, clause: str = "") -> None:
        """Inserts rows into the columns that the frame names.

        `encoded` is its `copy_text.encoded`, if at hand, and `clause` is an `upsert_clause`.
        """
        statement = self.insert_sql(table, frame.columns, clause=clause)
        for rows in map(self.rows, frame.iter_slices(_INSERTED_AT_ONCE)):
            with closing(self.driver.cursor()) as cursor:
                is_named = (style := self._dialect.paramstyle) == "named"
                values = [self.bound(statement, row)[1] for row in rows] if is_named else rows
                self.set_input_types(cursor, values)
                cursor.executemany(rendered(statement, style.removeprefix("py")), values)

    def upsert_clause(self, table: str, keys: Sequence[str], changed: Sequence[Column]) -> str:
        """What makes an INSERT update the row that has the same keys, for one row after another. It may be empty."""
        return ""

    def absent_keys(self, table: str, keys: pl.DataFrame) -> list[int]:
        """The indexes, in order, of the keys that no row has. A subclass with `updates_by_upsert` implements this."""
        raise NotImplementedError

    def has_exact_counts(self, table: str) -> bool:
        """Whether an UPDATE or a DELETE of this table counts every row that it finds and may change."""
        return True

    def staging_table_sql(self, staged: str, like: str, unique: Sequence[str]) -> Sequence[str]:
        """The statements that leave an empty temporary table with the columns of the query `like`.

        Its rows will differ in the columns `unique`. A subclass that sets `staging` implements this and `differs`.
        """
        raise NotImplementedError

    def differs(self, comparisons: Sequence[Comparison]) -> str:
        """A condition that holds if any new value is not the very same as the old, whatever the collation."""
        raise NotImplementedError

    def analyze(self, staged: str, keys: Sequence[str]) -> None:
        """Tells the query planner about a staging table that has just been filled."""

    def between(self, column: str, least: int, most: int) -> str:
        return f"{column} BETWEEN {least} AND {most}"

    def left_join(self, table: str, staged: str, match: str, key_range: str) -> str:
        """Joins each staged row with its matches in a table, aliased `t`. Other rows may be added, with nil for it.

        `key_range` is empty, or a condition that holds for all those matches and for few other rows.
        """
        return f"{staged} LEFT JOIN {table} t ON {match}"

    def update_from(
        self, table: str, staged: str, match: str, key_range: str, settings: Sequence[tuple[str, str]]
    ) -> str:
        """The SQL that updates a table, aliased `t`, from a staging table."""
        changes = ", ".join(f"{name} = {value}" for name, value in settings)
        return f"UPDATE {table} AS t SET {changes} FROM {staged} WHERE {match} AND {key_range or '1 = 1'}"

    def delete_from(self, table: str, staged: str, keys: Sequence[tuple[str, str]]) -> str:
        return f"DELETE FROM {table} t USING {staged} WHERE {matching(staged, keys)}"


def matching(staged: str, keys: Sequence[tuple[str, str]]) -> str:
    """The condition that joins a table, aliased `t`, with a staging table. `keys` pairs their columns."""
    return " AND ".join(f"t.{own} = {staged}.{other}" for own, other in keys)
