"""An atomic change to the queues: what one micro-batch of a step takes from them and adds to them.

Output too large for memory is written early, under the micro-batch's token, and becomes visible only at the commit.

A micro-batch that also changes a file or a database first stores its change as an *intent*, with the commit's record.
The intent is applied once the other participants have committed, if need be after a crash.
"""

import os
import sqlite3
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from headrace.data.batch import Batch
from headrace.data.errors import TransientError
from headrace.state.encoding import EncodedBatch, frame_bytes, numbers_bytes, value_bytes, value_from
from headrace.state.queues import QueueItem, Queues

SAVED_CHANGE = "change"
"""A file beside the queues' database with a change that was published with other files, and is still to be applied."""

_LAST_SAVED_CHANGE = ("/saved change", "token")
_MAX_BUFFERED_BYTES = 16 * 2**20
# A stored intent refers to these statements by name, so that it survives an upgrade.
_STATEMENTS = {
    "show": "UPDATE items SET turn = NULL WHERE id = ?",
    "remove": "DELETE FROM items WHERE id = ?",
    "move": "UPDATE items SET queue = ?2 WHERE id = ?1",
    "rename": "UPDATE items SET queue = ?2, back = ?3 WHERE id = ?1",
    "shrink": "UPDATE items SET rows = ?2, size = ?3, parcels = ?4 WHERE id = ?1",
    "bury": "INSERT INTO gone VALUES (?, ?)",
    "rewrite": "UPDATE contents SET marks = ?2, fields = ?3 WHERE item = ?1",
    "unbury": "DELETE FROM gone WHERE item = ?",
    "rename flow": "UPDATE flow SET name = ?2",
}


class PreparedChange(NamedTuple):
    """A queue change that is stored but not applied, until the other participants of its commit have committed."""

    step: str
    token: str
    record: Any
    """The `PendingCommit`, as JSON values."""


class QueueChange:
    """A transaction on a flow's queues: items to add, remove, move or shrink, and facts to set."""

    def __init__(self, queues: Queues, token: str | None = None) -> None:
        self.token = token or os.urandom(16).hex()
        self._queues = queues
        self._buffer: list[tuple[int, str, EncodedBatch, bytes, str | None, str | None]] = []
        self._buffered_bytes = 0
        self._actions: list[tuple[Any, ...]] = []
        """The statements to run at the commit: each a name in `_STATEMENTS`, an item's id, and any more values."""
        self._facts: dict[tuple[str, str], bytes | None] = {}
        self._has_written = token is not None

    def add(
        self,
        queue: str,
        batch: EncodedBatch,
        parcels: Sequence[int],
        back: str | None = None,
        note: str | None = None,
        item_id: int | None = None,
    ) -> None:
        self._buffer.append((item_id or next(self._queues.item_ids), queue, batch, numbers_bytes(parcels), back, note))
        self._buffered_bytes += batch.size
        if self._buffered_bytes > _MAX_BUFFERED_BYTES:
            with self._queues.writing() as db:
                self._flush(db, self.token)

    def remove(self, item: QueueItem) -> None:
        self._actions.append(("remove", item.id))

    def move(self, item: QueueItem, queue: str) -> None:
        self._actions.append(("move", item.id, queue))

    def rename(self, item: QueueItem, queue: str, retry_queue: str | None) -> None:
        self._actions.append(("rename", item.id, queue, retry_queue))

    def rewrite(self, item: QueueItem, batch: EncodedBatch) -> None:
        """Replaces the values of an item's remaining rows."""
        self._actions += [("rewrite", item.id, batch.marks, batch.fields), ("unbury", item.id)]

    def rename_flow(self, flow: str) -> None:
        self._actions.append(("rename flow", 0, flow))

    def as_bytes(self) -> bytes:
        """A change that adds no items, as the content of a `SAVED_CHANGE` file."""
        self.set_fact(*_LAST_SAVED_CHANGE, self.token)
        return value_bytes((self.token, self._actions, self._facts))

    def shrink(self, item: QueueItem, rest: Batch, parcels: Sequence[int], taken: pl.Series) -> None:
        """Removes the rows with the serial numbers `taken`. An item is rewritten whenever it halves, to free space."""
        size = item.size * len(rest) // max(1, item.rows)
        if len(rest).bit_length() < item.rows.bit_length():
            size = (encoded := EncodedBatch.of(rest)).size
            self.rewrite(item, encoded)
        elif len(taken):
            self._actions.append(("bury", item.id, frame_bytes(taken.to_frame())))
        self._actions.append(("shrink", item.id, len(rest), size, numbers_bytes(parcels)))

    def set_fact(self, owner: str, name: str, value: object) -> None:
        """Sets a fact at the commit. A value of None deletes it."""
        if value is not None or name in self._queues.facts[owner]:
            self._facts[owner, name] = None if value is None else value_bytes(value)

    def store_intent(self, step: str, record: object) -> None:
        with self._queues.writing() as db:
            self._flush(db, self.token)
            change = value_bytes((self._actions, self._facts))
            db.execute("INSERT INTO intents VALUES (?, ?, ?, ?)", (step, self.token, value_bytes(record), change))
        self._has_written = True

    def commit(self) -> None:
        if not (self._buffer or self._actions or self._facts or self._has_written):
            return
        queues = self._queues
        with queues.changed:
            with queues.writing({*(each[0] for each in self._buffer), *(each[1] for each in self._actions)}) as db:
                for name, *values in self._actions:
                    db.execute(_STATEMENTS[name], values)
                for key, value in self._facts.items():
                    db.execute("DELETE FROM facts WHERE owner = ? AND name = ?", key)
                    if value is not None:
                        db.execute("INSERT INTO facts VALUES (?, ?, ?)", (*key, value))
                if self._has_written:
                    db.execute("DELETE FROM intents WHERE turn = ?", (self.token,))
                self._flush(db, None)
            for (owner, name), value in self._facts.items():
                if value is None:
                    queues.facts[owner].pop(name, None)
                else:
                    queues.facts[owner][name] = value_from(value)
        self._has_written = False

    def discard(self) -> None:
        if self._has_written:
            with self._queues.writing() as db:
                db.execute("DELETE FROM items WHERE turn = ?", (self.token,))
                db.execute("DELETE FROM intents WHERE turn = ?", (self.token,))

    def abandon(self) -> None:
        """Discards a change that has no intent. If the disk is full, its rows are deleted later."""
        try:
            self.discard()
        except TransientError:
            self._queues.abandoned.append(self.token)

    def _flush(self, db: sqlite3.Connection, token: str | None) -> None:
        for item_id, queue, batch, parcels, back, note in self._buffer:
            item = (item_id, queue, batch.rows, batch.size, time.time(), batch.schema_hash, parcels, back, note, token)
            db.execute("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", item)
            name = batch.origin.as_text().encode(errors="replace").decode()
            contents = (item_id, name, batch.origin.is_file, batch.marks, batch.fields)
            db.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?)", contents)
        if token is not None:
            self._actions[:0] = [("show", each[0]) for each in self._buffer]
            self._has_written = True
        self._buffer, self._buffered_bytes = [], 0

    @classmethod
    def from_intent(cls, queues: Queues, intent: PreparedChange) -> "QueueChange":
        change = cls(queues, intent.token)
        [(saved,)] = queues.select("SELECT change FROM intents WHERE turn = ?", intent.token)
        change._actions, change._facts = value_from(saved)
        return change


def apply_saved_change(queues: Queues) -> None:
    """Applies any `SAVED_CHANGE` file, exactly once. Whoever becomes the queues' owner calls this first."""
    if (path := queues.folder / SAVED_CHANGE).exists():
        change, (owner, name) = QueueChange(queues), _LAST_SAVED_CHANGE
        token, change._actions, change._facts = value_from(path.read_bytes())
        if queues.facts[owner].get(name) != token:
            change.commit()
        path.unlink()


def read_intents(queues: Queues) -> dict[str, PreparedChange]:
    found = queues.select("SELECT step, turn, marks FROM intents")
    return {step: PreparedChange(step, token, value_from(record)) for step, token, record in found}
