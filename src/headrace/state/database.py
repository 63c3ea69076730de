"""A SQLite database that is brought up to date when it is opened, and the history's tables.

All of Headrace's own SQL stays within SQLite 3.34, which RHEL 9 ships. So there is no RETURNING and no DROP COLUMN.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from headrace.data.errors import HeadraceError
from headrace.storage.locks import acquire_lock

_FIRST_FORMAT = 4
"""The history's format in the first release, 0.1.0."""

# The first creates `_FIRST_FORMAT`, and each later one the next format. Add to the end; never change a released one.
_MIGRATIONS = [
    [
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            flow TEXT NOT NULL,
            flow_text TEXT NOT NULL,
            parameters TEXT NOT NULL DEFAULT '{}',
            status TEXT NOT NULL,
            start_time TEXT NOT NULL,
            end_time TEXT,
            seen_time TEXT NOT NULL,
            error_message TEXT,
            is_cleared INTEGER NOT NULL DEFAULT 0,
            error_exception TEXT,
            parent_id INTEGER,
            root_id INTEGER,
            job_group TEXT,
            started_by TEXT,
            workers INTEGER
        )""",
        """CREATE TABLE gates (
            run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            name TEXT NOT NULL,
            row_count INTEGER NOT NULL,
            PRIMARY KEY (run_id, number)
        ) WITHOUT ROWID""",
        "CREATE INDEX runs_by_parent ON runs (parent_id)",
        "CREATE INDEX uncleared_runs ON runs (id) WHERE NOT is_cleared",
    ],
    [
        """CREATE TABLE steps (
            run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            name TEXT NOT NULL,
            seconds REAL NOT NULL,
            peak_bytes INTEGER NOT NULL,
            PRIMARY KEY (run_id, number)
        ) WITHOUT ROWID""",
    ],
    [
        """CREATE TABLE outputs (
            run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            step TEXT NOT NULL,
            target TEXT NOT NULL,
            row_count INTEGER,
            is_file INTEGER NOT NULL,
            size INTEGER,
            modified INTEGER,
            PRIMARY KEY (run_id, number)
        ) WITHOUT ROWID""",
        "CREATE INDEX runs_by_flow ON runs (flow, parent_id, id, status)",
        "CREATE INDEX unsuccessful_jobs ON runs (root_id) WHERE parent_id IS NOT NULL AND status <> 'FINISHED_OK'",
    ],
    # A search reads only this index, as each row of the table holds a flow's whole text.
    ["CREATE INDEX runs_to_search ON runs (id, parent_id, status, start_time, flow)"],
]
FORMAT = _FIRST_FORMAT + len(_MIGRATIONS) - 1


def connect_history(path: Path) -> sqlite3.Connection:
    return connect(path, _MIGRATIONS, _FIRST_FORMAT)


def connect(path: Path, migrations: Sequence[Sequence[str]], first_format: int = 1) -> sqlite3.Connection:
    """Opens a database, and applies the migrations that it lacks.

    The first migration creates `first_format`. `PRAGMA user_version` holds the format, which is 0 in a new file.
    """
    by_format = dict(enumerate(migrations, first_format))
    db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    try:
        # It has an effect only on macOS, where a plain sync leaves the data in the drive's cache.
        db.execute("PRAGMA fullfsync = ON")
        if _version(db) != max(by_format):
            _migrate(db, path, by_format)
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    # Taking the write lock first means waiting for it, where upgrading a read lock would fail at once.
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: sqlite3.Connection, path: Path, migrations: Mapping[int, Sequence[str]]) -> None:
    oldest, newest = min(migrations), max(migrations)
    # Changing the journal mode does not wait for other connections as other statements do.
    with closing(acquire_lock(path.with_suffix(".lock"))):
        if (version := _version(db)) > newest:
            raise HeadraceError(f"{path} is in format {version}, from a newer Headrace. Upgrade to read it.")
        if 0 < version < oldest:
            raise HeadraceError(
                f"{path} is in format {version}, from a Headrace older than 0.1.0. This one reads format {oldest} "
                "and later.\nOpen it once with Headrace 0.1.0, which upgrades it."
            )
        # It has an effect only on a new file.
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        with transaction(db):
            for number in range(max(oldest, version + 1), newest + 1):
                for statement in migrations[number]:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {newest}")
