"""Runs a statement for many rows in libpq's pipeline mode, so that rows that are refused need no round trips.

psycopg's own pipeline would raise at the first error, and drop the results after it.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.waiting import Wait

from headrace.connectors.database.connection import ROW_SAVEPOINT
from headrace.connectors.database.results import Row

_SET, _RELEASE, _UNDO = (f"{verb} {ROW_SAVEPOINT}".encode() for verb in ("SAVEPOINT", "RELEASE", "ROLLBACK TO"))


def errors_of(
    connection: psycopg.Connection[Any], sql: str, rows: Sequence[Row]
) -> Iterator[tuple[int, psycopg.Error]]:
    """Runs SQL with the parameters $1, $2... for each row. It undoes each row that fails, and yields its error.

    A caller that stops early must close the connection.
    """
    transformer, pgconn, query = Transformer(connection), connection.pgconn, sql.encode()
    unsent = dict[int, psycopg.Error]()
    pgconn.enter_pipeline_mode()
    pgconn.send_query_params(_SET, None)
    for at, row in enumerate(rows):
        try:
            values = transformer.dump_sequence(row, [PyFormat.AUTO] * len(row))
        except psycopg.Error as error:
            unsent[at] = error
            continue
        # After an error the server skips to the next sync, so the savepoint moves only if the row went in.
        pgconn.send_query_params(_UNDO, None)
        pgconn.send_query_params(query, values, transformer.types, transformer.formats)
        pgconn.send_query_params(_RELEASE, None)
        pgconn.send_query_params(_SET, None)
        pgconn.pipeline_sync()
    pgconn.send_query_params(_UNDO, None)
    pgconn.pipeline_sync()
    for at in range(len(rows) + 1):
        if failure := unsent.get(at) or connection.wait(_error_before_sync(connection)):
            yield at, failure
    pgconn.exit_pipeline_mode()


def _error_before_sync(connection: psycopg.Connection[Any]) -> Generator[Wait, Any, psycopg.Error | None]:
    """Takes the results up to the next sync, while it sends what the server had no room for. `wait` drives it."""
    pgconn, error = connection.pgconn, None
    while not connection.closed:
        if pgconn.is_busy():
            yield Wait.RW if pgconn.flush() else Wait.R
            pgconn.consume_input()
        elif (result := pgconn.get_result()) is not None:
            if result.status == ExecStatus.PIPELINE_SYNC:
                return error
            if result.status == ExecStatus.FATAL_ERROR:
                error = error or psycopg.errors.error_from_result(result)
    return error or psycopg.OperationalError("the connection is lost")
