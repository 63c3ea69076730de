"""A project's runs. Any number of processes may use it at once."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from headrace.data.errors import HeadraceError, reason
from headrace.store.database import connect, transaction
from headrace.store.frame_file import read_frames
from headrace.store.journal import Journal
from headrace.store.locks import hold, is_held
from headrace.store.memory import FlowMemory
from headrace.store.run_folder import RunFolder

_KILLED = "the run's process was killed, or its machine stopped"
_COLUMNS = "id, flow, status, start_time, end_time, error_message, parameters"


class Status(StrEnum):
    RUNNING = "RUNNING"
    FINISHED_OK = "FINISHED_OK"
    ERROR = "ERROR"
    ABORTED = "ABORTED"
    TIMEOUT = "TIMEOUT"


class Summary(NamedTuple):
    run_id: int
    flow: str
    status: Status
    start_time: datetime
    end_time: datetime | None = None
    error_message: str | None = None
    parameters: Mapping[str, str | None] = {}
    gates: Mapping[str, int] = {}

    @property
    def duration_ms(self) -> int | None:
        return None if self.end_time is None else round((self.end_time - self.start_time).total_seconds() * 1000)

    def as_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "flow": self.flow,
            "status": self.status,
            "start_time": _text(self.start_time),
            "end_time": self.end_time and _text(self.end_time),
            "duration_ms": self.duration_ms,
            "error_message": self.error_message,
            "gates": self.gates,
        }


def now() -> datetime:
    """To the millisecond, as the history keeps it."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def has_history(state: Path) -> bool:
    return (state / "history.db").exists()


@contextmanager
def open_history(state: Path) -> Iterator["History"]:
    try:
        if not has_history(state):
            # Captured rows are users' data.
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(state.iterdir()):
                (state / ".gitignore").write_text("*\n", encoding="ascii")
        with closing(connect(state / "history.db")) as db:
            yield History(state, db)
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        why = reason(error) if isinstance(error, OSError) else error
        raise HeadraceError(
            f"cannot use the history in {state}: {why}\nHEADRACE_HOME names another folder for it."
        ) from None


class History:
    def __init__(self, state: Path, db: sqlite3.Connection) -> None:
        self.journal = Journal(state)
        self._state = state
        self._db = db

    def folder(self, run_id: int) -> RunFolder:
        return RunFolder(self._state, run_id)

    def memory(self, flow: str) -> FlowMemory:
        return FlowMemory(self._state, flow)

    @contextmanager
    def new_run(self, flow: str, text: str) -> Iterator[Summary]:
        """Records a run, which counts as alive until the block ends or the process does."""
        start = now()
        with transaction(self._db):
            run_id = self._db.execute(
                "INSERT INTO runs (flow, flow_text, status, start_time, seen_time) VALUES (?, ?, ?, ?, ?) RETURNING id",
                (flow, text, Status.RUNNING, _text(start), _text(start)),
            ).fetchall()[0][0]
            # Others see the run only after the commit, so never without its lock.
            self.folder(run_id).create()
            alive = hold(self.folder(run_id).lock)
        with closing(alive):
            yield Summary(run_id, flow, Status.RUNNING, start)

    def update(self, run: Summary, is_cleared: bool = False) -> None:
        with transaction(self._db):
            self._db.execute(
                "UPDATE runs SET status = ?, end_time = ?, seen_time = ?, error_message = ?, parameters = ?, "
                "is_cleared = ? WHERE id = ?",
                (
                    run.status,
                    run.end_time and _text(run.end_time),
                    _text(now()),
                    run.error_message,
                    json.dumps(run.parameters),
                    is_cleared,
                    run.run_id,
                ),
            )
            counts = [(run.run_id, number, name, count) for number, (name, count) in enumerate(run.gates.items())]
            self._db.executemany("INSERT OR REPLACE INTO gates VALUES (?, ?, ?, ?)", counts)

    def runs(self, limit: int | None = None) -> list[Summary]:
        """Newest first."""
        self._notice_deaths()
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM runs ORDER BY id DESC LIMIT ?", (limit or -1,)).fetchall()
        return [self._summary(*row) for row in rows]

    def run(self, run_id: int) -> Summary | None:
        self._notice_deaths()
        row = self._db.execute(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", (run_id,)).fetchone()
        return row and self._summary(*row)

    def rows(self, run: Summary, gate: str) -> Iterator[pl.DataFrame]:
        path = self.folder(run.run_id).rows(list(run.gates).index(gate))
        return read_frames(path) if path.exists() else iter(())

    def recover(self) -> int | None:
        """Clears up after killed runs. If one was publishing, this completes that, and returns its id."""
        dead = self._notice_deaths()
        completed = self.journal.recover()
        if completed is not None:
            message = "the run stopped while it was publishing a phase; a later run published the rest of that phase"
            self._db.execute("UPDATE runs SET error_message = ? WHERE id = ?", (message, completed))
        for run_id in dead:
            self.folder(run_id).clear_temporary_files()
            self._db.execute("UPDATE runs SET is_cleared = 1 WHERE id = ?", (run_id,))
        return completed

    def prune(self, keep: int) -> None:
        old = "SELECT id FROM runs WHERE is_cleared AND id NOT IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?)"
        for (run_id,) in self._db.execute(old, (keep,)).fetchall():
            self.folder(run_id).remove()
            self._db.execute("DELETE FROM runs WHERE id = ?", (run_id,))

    def _notice_deaths(self) -> list[int]:
        """Marks killed runs as aborted, and returns all that ended without clearing up."""
        uncleared = self._db.execute("SELECT id, status FROM runs WHERE NOT is_cleared").fetchall()
        dead = {run_id: status for run_id, status in uncleared if not is_held(self.folder(run_id).lock)}
        for run_id, status in dead.items():
            if status == Status.RUNNING:
                self._db.execute(
                    "UPDATE runs SET status = ?, end_time = seen_time, error_message = ? WHERE id = ? AND status = ?",
                    (Status.ABORTED, _KILLED, run_id, Status.RUNNING),
                )
        return list(dead)

    def _summary(
        self, run_id: int, flow: str, status: str, start: str, end: str | None, error: str | None, parameters: str
    ) -> Summary:
        gates = dict(self._db.execute("SELECT name, row_count FROM gates WHERE run_id = ? ORDER BY number", (run_id,)))
        end_time = datetime.fromisoformat(end) if end else None
        start_time = datetime.fromisoformat(start)
        return Summary(run_id, flow, Status(status), start_time, end_time, error, json.loads(parameters), gates)


def _text(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
