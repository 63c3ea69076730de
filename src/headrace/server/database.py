"""The server's own SQLite database: users, sessions, the audit log, flow states and schedules."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from headrace.state.database import connect, transaction
from headrace.state.history import create_state_folder

# `PRAGMA user_version` counts the ones that have been applied. Add to the end; never change a released one.
_MIGRATIONS = [
    [
        """CREATE TABLE users (
            name TEXT PRIMARY KEY COLLATE NOCASE, role TEXT NOT NULL, grants TEXT, password TEXT NOT NULL
        )""",
        """CREATE TABLE sessions (
            digest BLOB PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, grants TEXT NOT NULL, password TEXT,
            expires REAL NOT NULL
        ) WITHOUT ROWID""",
        "CREATE INDEX sessions_by_end ON sessions (expires)",
        """CREATE TABLE audit (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, user TEXT NOT NULL, address TEXT NOT NULL,
            action TEXT NOT NULL, subject TEXT NOT NULL, status INTEGER
        )""",
        "CREATE TABLE flows (flow TEXT PRIMARY KEY, is_disabled INTEGER, called TEXT, is_kept INTEGER)",
        "CREATE TABLE schedules (flow TEXT PRIMARY KEY, schedule TEXT NOT NULL, due REAL NOT NULL)",
    ],
    [
        """CREATE TABLE skipped_times (
            id INTEGER PRIMARY KEY, flow TEXT NOT NULL, first REAL NOT NULL, last REAL NOT NULL, count INTEGER NOT NULL,
            reason TEXT NOT NULL, next_run INTEGER
        )""",
        "CREATE INDEX skipped_times_by_flow ON skipped_times (flow)",
        "CREATE INDEX skipped_times_by_next_run ON skipped_times (next_run)",
        "CREATE TABLE dismissed_runs (run_id INTEGER PRIMARY KEY)",
    ],
]


class ServerDatabase:
    """Connections to server.db. Each `change` is a transaction, and reading never waits for writing."""

    def __init__(self, state: Path) -> None:
        create_state_folder(state)
        path = state / "server.db"
        # It holds password hashes, and the state's folder may have been made by someone else.
        path.touch(0o600)
        self._writer, self._reader = connect(path, _MIGRATIONS), connect(path, _MIGRATIONS)
        self._writer.execute("PRAGMA synchronous = FULL")
        self._writing, self._reading = threading.Lock(), threading.Lock()

    def select(self, sql: str, *values: object) -> list[Any]:
        with self._reading:
            return self._reader.execute(sql, values).fetchall()

    def change(self, sql: str, *values: object) -> None:
        with self._writing:
            self._writer.execute(sql, values)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The connection that writes, for several statements that no other change may come between."""
        with self._writing, transaction(self._writer):
            yield self._writer

    def close(self) -> None:
        with self._writing, self._reading, closing(self._writer):
            self._reader.close()
