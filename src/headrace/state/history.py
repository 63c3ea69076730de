"""The run history: a SQLite record of a project's runs, which any number of processes may use at once."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from headrace.commit.journal import Journal
from headrace.data.errors import HeadraceError, exit_in_words, reason
from headrace.state.database import connect_history, transaction
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunOutput, RunSummary, Status, StepUsage, now, timestamp
from headrace.storage.frame_file import read_frames
from headrace.storage.locks import acquire_lock

DIED = "the run's process was killed, or its machine stopped"
_DIED_IN_SQL = DIED.replace("'", "''")
IS_FAILURE = f"(status IN ('ERROR', 'TIMEOUT') OR status = 'ABORTED' AND error_message = '{_DIED_IN_SQL}')"
"""The SQL condition for a failed run. One that a person or its parent has stopped is `ABORTED` too, but no failure."""
IS_FAILED_JOB = f"parent_id IS NOT NULL AND status <> 'FINISHED_OK' AND {IS_FAILURE}"
"""The same for a job, in the words that let SQLite use the index `unsuccessful_jobs`."""
_COLUMNS = (
    "id, flow, status, start_time, end_time, error_message, parameters, error_exception, parent_id, started_by, workers"
)
_TAIL_BYTES = 2000


class ParentRun(NamedTuple):
    """The history record that a new run attaches to: its parent's, or one that its parent has reserved for it."""

    state: Path
    run_id: int
    is_reserved: bool = False
    """True if the record was reserved for the new run itself. False if it is the parent's."""


def has_history(state: Path) -> bool:
    return (state / "history.db").exists()


def create_state_folder(state: Path) -> None:
    # The folder is private because captured rows are users' data.
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(state.iterdir()):
        (state / ".gitignore").write_text("*\n", encoding="ascii")


@contextmanager
def open_history(state: Path) -> Iterator["History"]:
    try:
        if not has_history(state):
            create_state_folder(state)
        with closing(connect_history(state / "history.db")) as db:
            yield History(state, db)
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        why = reason(error) if isinstance(error, OSError) else error
        raise HeadraceError(
            f"cannot use the history in {state}: {why}\nHEADRACE_HOME names another folder for it."
        ) from None


class History:
    """An open connection to a project's run history."""

    def __init__(self, state: Path, db: sqlite3.Connection) -> None:
        self.journal = Journal(state)
        self.state = state
        self._db = db

    def folder(self, run_id: int) -> RunFolder:
        return RunFolder(self.state, run_id)

    @contextmanager
    def new_run(self, flow: str, text: str, parent: ParentRun | None = None) -> Iterator[RunSummary]:
        """Records a run, which counts as alive until the block ends or the process does."""
        if parent is None or not parent.is_reserved:
            with self._insert_run(flow, text, parent and parent.run_id, None, is_job=False) as run:
                yield run
            return
        with closing(acquire_lock(self.folder(parent.run_id).lock)):
            self._db.execute("UPDATE runs SET flow_text = ? WHERE id = ?", (text, parent.run_id))
            yield self._select("id = ?", parent.run_id)[0]

    def reserve_job(self, job: str, parent_id: int, group: str | None) -> AbstractContextManager[RunSummary]:
        """Records a job before it starts, so that it has an id and a status whatever becomes of it."""
        return self._insert_run(job, "", parent_id, group, is_job=True)

    def reserve_server_run(self, flow: str, by: str) -> AbstractContextManager[RunSummary]:
        """Records a run that the server is about to start, as `reserve_job` does for a job."""
        return self._insert_run(flow, "", None, None, is_job=True, by=by)

    @contextmanager
    def import_run(self, run: RunSummary, text: str, parent_id: int) -> Iterator[int]:
        """Records a run that has ended in another history, under a new id."""
        with self._insert_run(run.flow, text, parent_id, None, is_job=False) as new:
            yield new.run_id
            self._db.execute("UPDATE runs SET start_time = ? WHERE id = ?", (timestamp(run.start_time), new.run_id))
            self.folder(new.run_id).clear_temporary_files()
            self.update(run._replace(run_id=new.run_id), is_cleared=True)

    def set_next_id(self, run_id: int) -> None:
        """Sets the id that the next run will get."""
        with transaction(self._db):
            self._db.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
            self._db.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", (run_id - 1,))

    def end(self, run: RunSummary, status: Status, message: str | None, exception: str | None = None) -> RunSummary:
        """Records the end of a run that has published nothing of its own, and deletes its temporary files."""
        ended = run.ended(status, message, exception)
        self.folder(run.run_id).clear_temporary_files()
        self.update(ended, is_cleared=True)
        return ended

    def update(self, run: RunSummary, is_cleared: bool = False) -> None:
        """Stores a run's summary. One without `steps` or `outputs` leaves the stored ones as they are."""
        with transaction(self._db):
            self._db.execute(
                "UPDATE runs SET status = ?, end_time = ?, seen_time = ?, error_message = ?, parameters = ?, "
                "error_exception = ?, workers = ?, is_cleared = ? WHERE id = ?",
                (
                    run.status,
                    run.end_time and timestamp(run.end_time),
                    timestamp(now()),
                    run.error_message,
                    json.dumps(run.parameters),
                    run.error_exception,
                    run.workers,
                    is_cleared,
                    run.run_id,
                ),
            )
            counts = [(run.run_id, number, name, count) for number, (name, count) in enumerate(run.gates.items())]
            self._db.executemany("INSERT OR REPLACE INTO gates VALUES (?, ?, ?, ?)", counts)
            if run.steps:
                steps = [(run.run_id, number, name, *usage) for number, (name, usage) in enumerate(run.steps.items())]
                self._db.execute("DELETE FROM steps WHERE run_id = ?", (run.run_id,))
                self._db.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", steps)
            if run.outputs:
                outputs = [
                    (run.run_id, number, step, _storable(target), rows, is_file, *(stamp or (None, None)))
                    for number, (step, target, rows, is_file, stamp) in enumerate(run.outputs)
                ]
                self._db.execute("DELETE FROM outputs WHERE run_id = ?", (run.run_id,))
                self._db.executemany("INSERT INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", outputs)

    def runs(self, limit: int | None = None) -> list[RunSummary]:
        """The recorded runs, newest first."""
        self._detect_dead_runs()
        return self._select("1 ORDER BY id DESC LIMIT ?", limit or -1)

    def search(
        self,
        limit: int,
        before: int | None,
        flow: str | None,
        status: Status | None,
        parent_id: int | None,
        *,
        with_children: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[RunSummary]:
        """The runs that match, newest first. They started at or after `since`, and before `until`.

        With no `parent_id`, only runs that have no parent match, unless `with_children`.
        """
        self._detect_dead_runs()
        conditions = {
            "id < ?": before,
            "flow = ?": flow,
            "status = ?": status,
            "parent_id = ?": parent_id,
            "start_time >= ?": since and timestamp(since.astimezone(UTC)),
            "start_time < ?": until and timestamp(until.astimezone(UTC)),
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        where = " AND ".join([*given, "1" if with_children or parent_id else "parent_id IS NULL"])
        index = "" if parent_id else "INDEXED BY runs_to_search"
        found = f"SELECT id FROM runs {index} WHERE {where} ORDER BY id DESC LIMIT ?"
        return self._select(f"id IN ({found}) ORDER BY id DESC", *given.values(), limit)

    def since(self, last: int, others: Collection[int]) -> list[RunSummary]:
        """The runs with an id above `last` or in `others`, oldest first."""
        self._detect_dead_runs()
        # With OR in place of the union, SQLite would read every run.
        listed = f"SELECT id FROM runs WHERE id IN ({', '.join(f'{run_id:d}' for run_id in others)})"
        return self._select(f"id IN (SELECT id FROM runs WHERE id > ? UNION ALL {listed}) ORDER BY id", last)

    def active_runs(self) -> list[RunSummary]:
        self._detect_dead_runs()
        return self._select("NOT is_cleared AND status = ? ORDER BY id", Status.RUNNING)

    def latest(self) -> dict[str, tuple[int, Status]]:
        """The id and status of each flow's latest run, leaving out runs as a job."""
        self._detect_dead_runs()
        query = "SELECT flow, max(id), status FROM runs INDEXED BY runs_by_flow WHERE parent_id IS NULL GROUP BY flow"
        return {flow: (run_id, Status(status)) for flow, run_id, status in self._db.execute(query)}

    def last_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()[0])

    def flow_text(self, run_id: int) -> str:
        """The flow's text as it was when the run started."""
        return "".join(text for (text,) in self._db.execute("SELECT flow_text FROM runs WHERE id = ?", (run_id,)))

    def run(self, run_id: int) -> RunSummary | None:
        self._detect_dead_runs()
        return self._select_with_steps("id = ?", run_id)

    def last(self) -> RunSummary | None:
        """The newest run, preferring one that no other run started."""
        self._detect_dead_runs()
        return self._select_with_steps("1 ORDER BY parent_id IS NULL DESC, id DESC LIMIT ?", 1)

    def steps(self, run_id: int) -> dict[str, StepUsage]:
        """The time and memory that each of a run's steps used, in the order in which they were stored."""
        query = "SELECT name, seconds, peak_bytes FROM steps WHERE run_id = ? ORDER BY number"
        return {name: StepUsage(*usage) for name, *usage in self._db.execute(query, (run_id,))}

    def outputs(self, run_id: int, offset: int = 0, limit: int | None = None) -> list[RunOutput]:
        """What a run has written, in the order of its phases and steps."""
        condition = "run_id = ? AND number >= ? ORDER BY number LIMIT ?"
        return self._select_outputs(condition, run_id, offset, -1 if limit is None else limit)

    def output_file(self, run_id: int, path: Path) -> RunOutput | None:
        """The last of a run's outputs that went to this file."""
        condition = "run_id = ? AND is_file AND target = ? ORDER BY number DESC LIMIT 1"
        return next(iter(self._select_outputs(condition, run_id, _storable(str(path)))), None)

    def _select_outputs(self, condition: str, *values: object) -> list[RunOutput]:
        query = f"SELECT step, target, row_count, is_file, size, modified FROM outputs WHERE {condition}"
        found = self._db.execute(query, values)
        return [
            RunOutput(step, target, rows, bool(is_file), None if size is None else (size, modified))
            for step, target, rows, is_file, size, modified in found
        ]

    def count_outputs(self, run_id: int) -> int:
        query = "SELECT coalesce(max(number) + 1, 0) FROM outputs WHERE run_id = ?"
        return int(self._db.execute(query, (run_id,)).fetchone()[0])

    def with_details(self, run: RunSummary) -> RunSummary:
        """A run with its steps and all its outputs, which may be many."""
        return run._replace(steps=self.steps(run.run_id), outputs=self.outputs(run.run_id))

    def children(self, run_id: int) -> list[RunSummary]:
        return self._select("parent_id = ? ORDER BY id", run_id)

    def ancestry(self, run_id: int) -> list[int]:
        """The ids of a run, its parent, its parent's parent, and so on."""
        found = self._db.execute("SELECT parent_id FROM runs WHERE id = ? AND parent_id", (run_id,)).fetchone()
        return [run_id, *(self.ancestry(found[0]) if found else ())]

    def running_in_group(self, group: str) -> list[int]:
        self._detect_dead_runs()
        runs = self._select("NOT is_cleared AND status = 'RUNNING' AND job_group = ? ORDER BY id", group)
        return [run.run_id for run in runs]

    def rows(self, run: RunSummary, gate: str) -> Iterator[pl.DataFrame]:
        path = self.folder(run.run_id).rows(list(run.gates).index(gate))
        return read_frames(path) if path.exists() else iter(())

    def rename_flow(self, old: str, new: str) -> None:
        self._db.execute("UPDATE runs SET flow = ? WHERE flow = ?", (new, old))

    def recover(self) -> int | None:
        """Clears up after killed runs. If one was publishing, this completes that, and returns its id."""
        dead = self._detect_dead_runs()
        completed = self.journal.recover()
        if completed is not None:
            message = "the run stopped while it was publishing a phase; a later run published the rest of that phase"
            self._db.execute("UPDATE runs SET error_message = ? WHERE id = ?", (message, completed))
        for run_id in dead:
            self.folder(run_id).clear_temporary_files()
            self._db.execute("UPDATE runs SET is_cleared = 1 WHERE id = ?", (run_id,))
        return completed

    def prune(self, keep: int) -> None:
        """Deletes all but the `keep` runs that ended last. Jobs go with their root run, once none is left running.

        Up to `keep` more stay if each is the last run of its flow, and it or one of its jobs has failed. Otherwise, a
        flow that runs often would make the failure of another disappear.
        """
        old = f"""
            SELECT id FROM runs WHERE coalesce(root_id, id) NOT IN (
                SELECT * FROM (
                    SELECT id FROM runs WHERE parent_id IS NULL ORDER BY end_time DESC NULLS FIRST, id DESC LIMIT ?1
                )
                UNION SELECT * FROM (
                    SELECT id FROM runs AS root WHERE id IN (
                        SELECT max(id) FROM runs INDEXED BY runs_by_flow
                        WHERE parent_id IS NULL AND status <> 'RUNNING' GROUP BY flow
                    ) AND ({IS_FAILURE} OR EXISTS (SELECT 1 FROM runs WHERE root_id = root.id AND {IS_FAILED_JOB}))
                    ORDER BY id DESC LIMIT ?1
                )
                UNION SELECT coalesce(root_id, id) FROM runs WHERE NOT is_cleared
            ) ORDER BY id DESC"""
        self._remove(old, keep)

    def prune_jobs(self, run_id: int, keep: int) -> None:
        """Deletes all but the newest `keep` finished jobs of an always-on run, with all that they started."""
        old = """
            WITH RECURSIVE old (id) AS (
                SELECT * FROM (
                    SELECT id FROM runs WHERE parent_id = ? AND is_cleared ORDER BY id DESC LIMIT -1 OFFSET ?
                )
                UNION SELECT runs.id FROM runs JOIN old ON parent_id = old.id WHERE is_cleared
            ) SELECT id FROM old ORDER BY id DESC"""
        self._remove(old, run_id, keep)

    def _remove(self, query: str, *values: int) -> None:
        for (run_id,) in self._db.execute(query, values).fetchall():
            self.folder(run_id).remove()
            self._db.execute("DELETE FROM runs WHERE id = ?", (run_id,))

    @contextmanager
    def _insert_run(
        self, flow: str, text: str, parent: int | None, group: str | None, is_job: bool, by: str | None = None
    ) -> Iterator[RunSummary]:
        start = now()
        with transaction(self._db):
            self._db.execute(
                "INSERT INTO runs (flow, flow_text, status, start_time, seen_time, job_group, started_by, "
                "parent_id, root_id) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, (SELECT coalesce(root_id, id) FROM runs WHERE id = ?))",
                (flow, text, Status.RUNNING, timestamp(start), timestamp(start), group, by, parent, parent),
            )
            [(run_id,)] = self._db.execute("SELECT last_insert_rowid()")
            # Others see the run only after the commit, so never without its lock.
            (folder := self.folder(run_id)).create()
            alive = acquire_lock(folder.launch_lock if is_job else folder.lock)
        with closing(alive):
            yield RunSummary(run_id, flow, Status.RUNNING, start, parent_id=parent, started_by=by)

    def _detect_dead_runs(self) -> list[int]:
        """Records the end of each run that died, and returns all the runs that ended without clearing up."""
        uncleared = self._db.execute("SELECT id, status FROM runs WHERE NOT is_cleared").fetchall()
        dead = {run_id: status for run_id, status in reversed(uncleared) if not self.folder(run_id).is_alive()}
        for run_id in (run_id for run_id, status in dead.items() if status == Status.RUNNING):
            exit_file = self.folder(run_id).exit
            end = timestamp(datetime.fromtimestamp(exit_file.stat().st_mtime, UTC)) if exit_file.exists() else None
            self._db.execute(
                "UPDATE runs SET status = ?, error_message = ?, error_exception = ?, "
                "end_time = max(seen_time, coalesce(?, '')) WHERE id = ? AND status = ?",
                (*self._outcome_of_dead_run(run_id), end, run_id, Status.RUNNING),
            )
        return list(dead)

    def _outcome_of_dead_run(self, run_id: int) -> tuple[str, str | None, str | None]:
        """A dead run's status, message and exception, worked out from what its watchdog saw."""
        folder = self.folder(run_id)
        code, request = folder.exit_code(), folder.stop_request()
        if code == 0 and folder.success_marker.exists():
            return Status.FINISHED_OK, None, None
        if request or code is None or code == -9:
            return *(request or (Status.ABORTED, DIED)), None
        if code == 0:
            return Status.ERROR, "its process ended before its work did", None
        for child in self.children(run_id)[-1:]:
            if child.error_message:
                return child.status, f"{child.flow}: {child.error_message}", child.error_exception
        with suppress(OSError), folder.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
            return Status.ERROR, f"{exit_in_words(code)}\n{tail}".strip(), None
        return Status.ERROR, exit_in_words(code), None

    def _select(self, where: str, *values: object) -> list[RunSummary]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM runs WHERE {where}", values).fetchall()
        return [self._summary(row) for row in rows]

    def _select_with_steps(self, where: str, *values: object) -> RunSummary | None:
        """The first run that matches, with its steps."""
        return next((run._replace(steps=self.steps(run.run_id)) for run in self._select(where, *values)), None)

    def _summary(self, row: tuple[Any, ...]) -> RunSummary:
        run_id, flow, status, start, end, error, parameters, *more = row
        gates = dict(self._db.execute("SELECT name, row_count FROM gates WHERE run_id = ? ORDER BY number", (run_id,)))
        end_time = datetime.fromisoformat(end) if end else None
        start_time = datetime.fromisoformat(start)
        return RunSummary(
            run_id, flow, Status(status), start_time, end_time, error, json.loads(parameters), gates, *more
        )


def _storable(text: str) -> str:
    """The text with `?` for any byte of a file's name that is not UTF-8."""
    return text.encode(errors="replace").decode()
