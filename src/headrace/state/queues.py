"""The durable queues of one always-on flow: a SQLite database, and an index of it in memory.

Any process may read the queues. Only their *owner*, which holds their lock, changes them, through a `QueueChange`.
"""

import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.errors import CancelledError, TransientError
from headrace.data.types import LONG
from headrace.settings.project import flow_key
from headrace.state.database import connect, transaction
from headrace.state.encoding import frame_from, numbers_from, value_from
from headrace.storage.locks import acquire_lock, is_held

MAX_ITEM_ROWS = 2**22
"""The most rows in an item. A row's serial number is its item's id times this, plus its position."""

LAYOUT = "/layout"
"""The owner name of the facts that describe the flow as it was last started."""

DISABLED_WITH_FLOW = "disabled_with_flow.json"
"""A file beside the queues' database that names the steps which were disabled only because the whole flow was."""

# `PRAGMA user_version` counts the ones that have been applied. Add to the end; never change a released one.
_MIGRATIONS = [
    [
        "CREATE TABLE flow (name TEXT, id TEXT NOT NULL, next_parcel INTEGER NOT NULL)",
        "INSERT INTO flow VALUES (NULL, lower(hex(randomblob(16))), 1)",
        """CREATE TABLE items (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            queue TEXT NOT NULL,
            rows INTEGER NOT NULL,
            size INTEGER NOT NULL,
            born REAL NOT NULL,
            shape INTEGER NOT NULL,
            parcels BLOB NOT NULL,
            back TEXT,
            note TEXT,
            turn TEXT
        )""",
        """CREATE TABLE contents (
            item INTEGER PRIMARY KEY REFERENCES items (id) ON DELETE CASCADE,
            origin TEXT NOT NULL,
            is_file INTEGER NOT NULL,
            marks BLOB NOT NULL,
            fields BLOB NOT NULL
        )""",
        "CREATE TABLE gone (item INTEGER NOT NULL REFERENCES items (id) ON DELETE CASCADE, serials BLOB NOT NULL)",
        "CREATE INDEX gone_by_item ON gone (item)",
        "CREATE TABLE facts (owner TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (owner, name)) WITHOUT ROWID",
        "CREATE TABLE intents (step TEXT PRIMARY KEY, turn TEXT NOT NULL, marks BLOB NOT NULL, change BLOB NOT NULL)",
        "CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, words TEXT NOT NULL, answer TEXT)",
    ]
]
_ITEM = "id, queue, rows, size, born, shape, parcels, back, note"
_SPARE_BYTES = 4 * 2**20
_NEARLY_EMPTY_BYTES = 2**18
_POINTER_MAP_BYTES = 5
"""What SQLite stores about each page of a file that can be vacuumed incrementally, even a free page."""
_OWNER_LOCK_TIMEOUT = 2


@dataclass(eq=False, slots=True)
class QueueItem:
    """The index entry of one batch that waits in a queue. Its rows stay in the database."""

    id: int
    queue: str
    rows: int
    size: int
    created_at: float
    schema_hash: int
    parcels: list[int]
    """The item's parcels, in order. One may have no row here: the item then records that the parcel has passed."""
    retry_queue: str | None
    """The queue in which the rows can be retried, if they have failed."""
    reason: str | None
    """Why the rows were set aside (put in the dead-letter queue), if they were."""


@dataclass(eq=False)
class Queue:
    """The in-memory index of one queue: its items and their totals."""

    items: dict[int, QueueItem] = field(default_factory=dict)
    """The items by id, oldest first."""
    rows: int = 0
    size: int = 0
    parcels: Counter[int] = field(default_factory=Counter)
    version: int = 0

    def put(self, item: QueueItem) -> None:
        """Adds an item, replacing any that has its id."""
        is_out_of_order = item.id not in self.items and item.id < next(reversed(self.items), 0)
        if (old := self.items.get(item.id)) is not None:
            self._subtract(old)
        self.items[item.id] = item
        self.version += 1
        self.rows += item.rows
        self.size += item.size
        self.parcels.update(item.parcels)
        if is_out_of_order:
            self.items = dict(sorted(self.items.items()))

    def drop(self, item_id: int) -> None:
        self._subtract(self.items.pop(item_id))

    def _subtract(self, item: QueueItem) -> None:
        self.version += 1
        self.rows -= item.rows
        self.size -= item.size
        # Counter's own `-=` would look at every parcel in the queue.
        for parcel in item.parcels:
            if left := self.parcels[parcel] - 1:
                self.parcels[parcel] = left
            else:
                self.parcels.pop(parcel)


def dead_letter_queue(step: str) -> str:
    return f"{step}.aside"


def queues_folder(state: Path, flow: str) -> Path:
    return state / "queues" / flow_key(flow)


def queues_folders(state: Path) -> list[Path]:
    return [path.parent for path in state.glob("queues/*/queues.db")]


def is_owned(folder: Path) -> bool:
    return is_held(folder / "owner")


@contextmanager
def try_own(folder: Path) -> Iterator[bool]:
    """Tries to hold the queues' lock for the block, and yields whether this process has become their owner."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = acquire_lock(folder / "owner", _OWNER_LOCK_TIMEOUT)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        yield False
        return
    with closing(lock):
        yield True


class Queues:
    """The durable queues of one always-on flow. Thread-safe: `changed` guards the index, and can be waited on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.changed = threading.Condition()
        self.queues: defaultdict[str, Queue] = defaultdict(Queue)
        self.facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        """Small values by owner and name, which commit together with rows."""
        self.abandoned: list[str] = []
        """The tokens of abandoned micro-batches whose output is still to be deleted."""
        self._queue_by_item: dict[int, str] = {}
        self._is_closed = False
        self._free_pages = 0
        self._db = connect(folder / "queues.db", _MIGRATIONS)
        self._db.executescript(
            f"PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = {_SPARE_BYTES}"
        )
        [(self.flow, self.id, self._next_parcel)] = self.select("SELECT name, id, next_parcel FROM flow")
        [(last,)] = self.select("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'items'")
        self.item_ids = count(int(last) + 1)
        for row in self.select(f"SELECT {_ITEM} FROM items WHERE turn IS NULL ORDER BY id"):
            self._index(*row)
        for owner, name, value in self.select("SELECT owner, name, value FROM facts"):
            self.facts[owner][name] = value_from(value)

    def close(self) -> None:
        with self.changed:
            self._is_closed = True
            self._db.close()

    def recover(self, flow: str) -> None:
        """Deletes the output of micro-batches that never finished, and commands that nobody waits for any more."""
        with self.writing() as db:
            db.execute("DELETE FROM items WHERE turn NOT IN (SELECT turn FROM intents) AND turn IS NOT NULL")
            db.execute("DELETE FROM orders")
            db.execute("UPDATE flow SET name = ?", (flow,))
        self.flow = flow

    def new_parcels(self, number: int) -> list[int]:
        """Allocates parcel numbers. They wrap at 32 bits, as in row metadata: no parcel waits while so many pass."""
        with self.changed:
            first, self._next_parcel = self._next_parcel, self._next_parcel + number
        return [parcel % 2**32 for parcel in range(first, first + number)]

    def load(self, item: QueueItem) -> Batch | None:
        """Reads an item's remaining rows, with `serial` in their metadata. None if another process has taken it."""
        found = self.select(
            "SELECT origin, is_file, marks, fields FROM contents WHERE item = ?1 "
            "UNION ALL SELECT NULL, NULL, serials, NULL FROM gone WHERE item = ?1",
            item.id,
        )
        if not found:
            return None
        (origin, is_file, marks, fields), *gone = found
        batch = Batch(
            frame_from(fields, (marks := frame_from(marks)).height), marks, Origin.from_text(origin, bool(is_file))
        )
        if "serial" not in marks.columns:
            first = item.id * MAX_ITEM_ROWS
            numbers = pl.Series("serial", range(first, first + marks.height), LONG)
            batch = Batch(batch.frame, marks.hstack([numbers]), batch.origin)
        if not gone:
            return batch
        serials = pl.concat([frame_from(each[2]) for each in gone]).to_series()
        return batch.filter(~batch.marks["serial"].is_in(serials.implode()))

    def select(self, query: str, *values: object) -> list[Any]:
        with self._database_access():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def writing(self, touched: Collection[int] = ()) -> Iterator[sqlite3.Connection]:
        """Opens one write transaction. After it commits, the index is updated for the `touched` items."""
        with self._database_access():
            with transaction(self._db):
                yield self._db
                self._db.execute("UPDATE flow SET next_parcel = ?1 WHERE next_parcel < ?1", (self._next_parcel,))
                query = f"SELECT {_ITEM} FROM items WHERE id = ? AND turn IS NULL"
                rows = [(each, self._db.execute(query, (each,)).fetchall()) for each in sorted(touched)]
            for item_id, found in rows:
                if (queue := self._queue_by_item.get(item_id)) is not None and not (found and found[0][1] == queue):
                    self.queues[self._queue_by_item.pop(item_id)].drop(item_id)
                for row in found:
                    self._index(*row)

    def reclaim_space(self, unless_draining: bool = False) -> None:
        """Frees disk space, a part at a time so that nobody waits for long. Some is kept, as it is soon needed.

        `unless_draining` puts that off while the queues shrink, as it would move rows that are about to go.
        """
        while self.abandoned:
            with self.writing() as db:
                db.execute("DELETE FROM items WHERE turn = ?", self.abandoned[:1])
            del self.abandoned[0]
        with self._database_access():
            [(free, pages, size)] = self.select(
                "SELECT * FROM pragma_freelist_count, pragma_page_count, pragma_page_size"
            )
            is_draining, self._free_pages = free > self._free_pages, free
            if free * size > _SPARE_BYTES and not (unless_draining and is_draining):
                # VACUUM takes time for the pages that are in use, and the incremental kind for those that are free.
                incremental = f"PRAGMA incremental_vacuum({64 * _SPARE_BYTES // size})"
                used = (pages - free) * size - pages * _POINTER_MAP_BYTES
                self._db.executescript("VACUUM" if used < _NEARLY_EMPTY_BYTES else incremental)
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
                self._db.execute("PRAGMA busy_timeout = 60000").fetchall()

    @contextmanager
    def _database_access(self) -> Iterator[None]:
        with self.changed:
            if self._is_closed:
                raise CancelledError
            try:
                yield
            except sqlite3.OperationalError as error:
                raise TransientError(f"cannot use the queues in {self.folder}: {error}") from None

    def _index(self, item_id: int, queue: str, rows: int, size: int, born: float, shape: int, *more: Any) -> None:
        self._queue_by_item[item_id] = queue
        self.queues[queue].put(QueueItem(item_id, queue, rows, size, born, shape, numbers_from(more[0]), *more[1:]))
