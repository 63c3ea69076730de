"""Moves what the server's own database records about a flow to the flow's new name."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.server.database import ServerDatabase

_TABLES = """SELECT tables.name FROM sqlite_master tables, pragma_table_info(tables.name) columns
    WHERE tables.type = 'table' AND columns.name = 'flow'"""


@contextmanager
def moving_records(db: ServerDatabase, old: str, new: str) -> Iterator[None]:
    """Moves the rows of every table that has a column `flow`, once the block has renamed the file.

    The flow's state is copied first, so that a crash in between enables no flow and forgets no start's parameters.
    """
    with db.transaction() as connection:
        connection.execute("DELETE FROM flows WHERE flow = ?", [new])
        connection.execute("CREATE TEMP TABLE copied AS SELECT * FROM flows WHERE flow = ?", [old])
        connection.execute("UPDATE copied SET flow = ?", [new])
        connection.execute("INSERT INTO flows SELECT * FROM copied")
        connection.execute("DROP TABLE copied")
    try:
        yield
    except BaseException:
        db.change("DELETE FROM flows WHERE flow = ?", new)
        raise
    with db.transaction() as connection:
        for (table,) in connection.execute(_TABLES).fetchall():
            connection.execute(f"DELETE FROM {table} WHERE flow = ?", [new])
            connection.execute(f"UPDATE {table} SET flow = ? WHERE flow = ?", [new, old])
