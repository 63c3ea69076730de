"""Queries over the run history that stay quick however long it is, as each follows an index."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from headrace.state.database import connect_history
from headrace.state.history import IS_FAILED_JOB, IS_FAILURE
from headrace.state.run_summary import Status

_OF_FLOW = "flow = :flow AND parent_id IS NULL"


class RecentRun(BaseModel):
    """A run's outcome and size, for a chart."""

    run_id: int
    status: Status
    start_time: datetime
    duration_ms: int | None
    rows: int = Field(description="The most rows that left by any one gate.")
    error_rows: int = Field(description="The rows that left by `error` gates.")


class LastRuns(NamedTuple):
    """The ids of a flow's newest runs of three kinds, leaving out its runs as a job. 0 stands for none."""

    any: int
    ended: int
    successful: int


class Failures(NamedTuple):
    """Several failed runs: how many there are, and the ids of the first and the last."""

    total: int
    first: int
    last: int


class FailedJobs(NamedTuple):
    """The failed runs of one job, among all that a top-level run has started."""

    root_id: int
    job: str
    failures: Failures


@contextmanager
def open_run_queries(state: Path) -> Iterator["RunQueries"]:
    with closing(connect_history(state / "history.db")) as db:
        yield RunQueries(db)


class RunQueries:
    """Reads what the overview needs from the history. It does not notice dead runs, as `History` does."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def last_runs(self) -> dict[str, LastRuns]:
        """The newest runs of each flow. The index is entered once for each flow, and not read from end to end."""
        last = "SELECT coalesce(max(id), 0) FROM runs WHERE flow = name AND parent_id IS NULL"
        query = f"""
            WITH RECURSIVE flows (name) AS (
                SELECT min(flow) FROM runs
                UNION ALL SELECT (SELECT min(flow) FROM runs WHERE flow > name) FROM flows WHERE name IS NOT NULL
            )
            SELECT name, ({last}), ({last} AND status <> 'RUNNING'), ({last} AND status = 'FINISHED_OK') FROM flows"""
        return {flow: LastRuns(*ids) for flow, *ids in self._db.execute(query) if ids[0]}

    def failures_after(self, flow: str, run_id: int) -> Failures | None:
        query = f"SELECT count(*), min(id), max(id) FROM runs WHERE {_OF_FLOW} AND id > :id AND {IS_FAILURE}"
        found = Failures(*self._db.execute(query, {"flow": flow, "id": run_id}).fetchone())
        return found if found.total else None

    def last_without_failure(self, flow: str) -> int:
        """The id of the flow's newest run that has ended and has not failed, or 0."""
        query = f"SELECT max(id) FROM runs WHERE {_OF_FLOW} AND status <> 'RUNNING' AND {IS_FAILURE} IS NOT 1"
        return self._db.execute(query, {"flow": flow}).fetchone()[0] or 0

    def crashes_since(self, flow: str, run_id: int, moment: datetime, most: int) -> int:
        """How many of the flow's `most` newest runs after `run_id` ended since `moment` because their process died."""
        query = f"SELECT end_time, error_exception FROM runs WHERE {_OF_FLOW} AND id > :id ORDER BY id DESC LIMIT :most"
        runs = self._db.execute(query, {"flow": flow, "id": run_id, "most": most})
        return sum(1 for end, exception in runs if end and not exception and datetime.fromisoformat(end) >= moment)

    def failed_jobs(self, root_ids: Collection[int]) -> list[FailedJobs]:
        """The failed jobs of those runs, except for each that its parent ran again with success."""
        if not root_ids:
            return []
        query = f"""
            SELECT root_id, flow, parent_id, parameters, id FROM runs INDEXED BY unsuccessful_jobs
            WHERE {IS_FAILED_JOB} AND root_id IN ({", ".join(f"{each:d}" for each in root_ids)})
            ORDER BY id"""
        successes: dict[tuple[str, int], dict[str, int]] = {}
        left: dict[tuple[int, str], list[int]] = {}
        for root_id, job, parent_id, parameters, run_id in self._db.execute(query).fetchall():
            if (job, parent_id) not in successes:
                successes[job, parent_id] = self._successes_after(job, parent_id, run_id)
            if successes[job, parent_id].get(parameters, 0) < run_id:
                left.setdefault((root_id, job), []).append(run_id)
        return [FailedJobs(*key, Failures(len(ids), ids[0], ids[-1])) for key, ids in left.items()]

    def recent_runs(self, flow: str, limit: int) -> list[RecentRun]:
        """The flow's newest runs, oldest first, leaving out its runs as a job."""
        gates = "FROM gates WHERE run_id = id"
        query = f"""
            SELECT id, status, start_time, round((julianday(end_time) - julianday(start_time)) * 86400000),
                (SELECT coalesce(max(row_count), 0) {gates}),
                (SELECT coalesce(sum(row_count), 0) {gates} AND name GLOB '*.error')
            FROM runs WHERE {_OF_FLOW} ORDER BY id DESC LIMIT :limit"""
        rows = self._db.execute(query, {"flow": flow, "limit": limit}).fetchall()
        return [RecentRun.model_validate(dict(zip(RecentRun.model_fields, row, strict=True))) for row in reversed(rows)]

    def _successes_after(self, job: str, parent_id: int, run_id: int) -> dict[str, int]:
        """The id of the job's last successful run for each set of parameters, among those after `run_id`."""
        query = """
            SELECT parameters, max(id) FROM runs
            WHERE flow = ? AND parent_id = ? AND id > ? AND status = 'FINISHED_OK' GROUP BY parameters"""
        return dict(self._db.execute(query, (job, parent_id, run_id)))
