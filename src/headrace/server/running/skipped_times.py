"""The record of scheduled times at which no run was started."""

import threading
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from headrace.server.database import ServerDatabase

_KEPT_PER_FLOW = 50
_COLUMNS = "first, last, count, reason"


class SkippedTimes(BaseModel):
    """Consecutive scheduled times of a flow that were skipped for one reason."""

    first: datetime
    last: datetime
    count: int = Field(description="The times of a cron line that are missed at once are counted up to 1,000.")
    reason: str


class SkipLog:
    """Stores each flow's most recently skipped times, and which scheduled run came next after them."""

    def __init__(self, db: ServerDatabase) -> None:
        self._db = db
        self._totals, self._lock = Counter[str](), threading.Lock()

    def record(self, flow: str, first: float, last: float, count: int, reason: str) -> None:
        with self._db.transaction() as db:
            extended = db.execute(
                "UPDATE skipped_times SET last = ?, count = count + ? WHERE reason = ? AND next_run IS NULL "
                "AND id = (SELECT max(id) FROM skipped_times WHERE flow = ?)",
                (last, count, reason, flow),
            )
            if not extended.rowcount:
                values = flow, first, last, count, reason
                db.execute(f"INSERT INTO skipped_times (flow, {_COLUMNS}) VALUES (?, ?, ?, ?, ?)", values)
                old = "SELECT id FROM skipped_times WHERE flow = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
                db.execute(f"DELETE FROM skipped_times WHERE id IN ({old})", (flow, _KEPT_PER_FLOW))
        with self._lock:
            self._totals[flow] += count

    def note_run(self, flow: str, run_id: int) -> None:
        self._db.change("UPDATE skipped_times SET next_run = ? WHERE flow = ? AND next_run IS NULL", run_id, flow)

    def forget(self, flow: str) -> None:
        self._db.change("DELETE FROM skipped_times WHERE flow = ?", flow)

    def of_flow(self, flow: str) -> list[SkippedTimes]:
        """The flow's skipped times, oldest first."""
        return list(
            map(_skipped, self._db.select(f"SELECT {_COLUMNS} FROM skipped_times WHERE flow = ? ORDER BY id", flow))
        )

    def unresolved(self, active_runs: Collection[int]) -> dict[str, list[SkippedTimes]]:
        """The skipped times after which no scheduled run has ended yet, by flow and oldest first."""
        found: dict[str, list[SkippedTimes]] = {}
        is_unresolved = f"next_run IS NULL OR next_run IN ({', '.join(f'{each:d}' for each in active_runs)})"
        for flow, *row in self._db.select(
            f"SELECT flow, {_COLUMNS} FROM skipped_times WHERE {is_unresolved} ORDER BY id"
        ):
            found.setdefault(flow, []).append(_skipped(row))
        return found

    def totals(self) -> dict[str, int]:
        """How many times of each flow were skipped since the server started."""
        with self._lock:
            return dict(self._totals)


def _skipped(row: Any) -> SkippedTimes:
    return SkippedTimes.model_validate(dict(zip(SkippedTimes.model_fields, row, strict=True)))
