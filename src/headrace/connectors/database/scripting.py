"""A database as a `python` step sees it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.connection import Connection
from headrace.connectors.database.pool import Pool
from headrace.connectors.database.results import ResultTyper, raw_frame
from headrace.connectors.database.splitting import in_one_transaction, query_of, statements_of
from headrace.connectors.database.statements import Statement
from headrace.sdk import RunContext, RunError
from headrace.sdk.data import frame_of


class ScriptDatabase:
    """The database object that a `python` step's code gets. Its changes are part of the phase's transaction."""

    def __init__(self, pool: Pool, context: RunContext) -> None:
        self._pool = pool
        self._context = context
        self._conn: Connection | None = None
        """The connection in use, while the code is inside `connect`."""

    def query(self, sql: str, /, **values: object) -> pl.DataFrame:
        """Returns the whole result, typed as by `read_sql`. Values are bound by name, as `:name` in the SQL."""
        statement = query_of(sql, self._pool.flavor)
        with self._reading() as conn:
            arguments = statement.arguments(_bound(conn, [statement], values))
            with conn.chunks(statement, arguments, self._context) as (columns, chunks):
                raws = [chunk() for chunk in chunks] or [raw_frame([], columns)]
        typer, frames = ResultTyper(columns, {}, conn.decoded), []
        for raw in raws:
            typer.observe(raw)
        for raw in raws:
            fields, refusals = typer.typed(raw)
            for field, message in refusals.values():
                raise RunError(f"column {field}: {message.partition('; read it')[0]}")
            frames.append(frame_of(fields, raw.height))
        return pl.concat(frames)

    def execute(self, sql: str, /, **values: object) -> int:
        """Runs a statement or a script atomically, with values as in `query`. Returns how many rows it changed."""
        statements = in_one_transaction(statements_of(sql, self._pool.flavor))
        with self._writing() as conn:
            return self._pool.run(conn, statements, [_bound(conn, statements, values)], self._context)[0]

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yields SQLAlchemy's connection, for what `query` and `execute` cannot do."""

        def refuse(_: sa.Connection) -> None:
            conn.is_aborted = True
            raise RunError("the transaction is the phase's, and ends when that does")

        with self._writing() as conn, ExitStack() as stack:
            for ending in ("commit", "rollback"):
                sa.event.listen(conn.connection, ending, refuse)
                stack.callback(sa.event.remove, conn.connection, ending, refuse)
            conn.expect_users_sql()
            yield conn.connection

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        if self._conn is None:
            with self._pool.reading(self._context) as conn:
                yield conn
        else:
            with self._conn.map_errors(), self._conn.reading():
                yield self._conn

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        outer = self._conn
        try:
            with nullcontext(outer) if outer else self._pool.writing(self._context) as self._conn:
                yield self._conn
        finally:
            self._conn = outer


def _bound(conn: Connection, statements: Iterable[Statement], values: Mapping[str, object]) -> dict[str, Any]:
    for name in {name for statement in statements for name in statement.names} - values.keys():
        raise TypeError(f":{name} has no value")
    return {name: conn.bindable(pl.Series([value]))[0] for name, value in values.items()}
