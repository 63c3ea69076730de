"""Filtering the history and the audit log."""

import sqlite3
from contextlib import closing

from headrace.state.history import open_history


def ids(entries, key):
    return [each[key] for each in entries]


def test_runs_are_filtered_by_time_and_flow_with_their_jobs(own_site):
    site = own_site
    # Run N starts at N o'clock. Each third is a job of the run before it.
    runs = [
        (n, "job" if n % 3 == 0 else "top", f"2026-03-01T{n:02}:00:00.000Z", None if n % 3 else n - 1)
        for n in range(1, 13)
    ]
    with open_history(site.state), closing(sqlite3.connect(site.state / "history.db")) as db, db:
        db.executemany(
            "INSERT INTO runs (id, flow, flow_text, status, start_time, seen_time, is_cleared, parent_id) "
            "VALUES (?, ?, '', 'FINISHED_OK', ?, '', 1, ?)",
            runs,
        )
    site.start()

    def found(**filters):
        return ids(site.viewer.get("runs", **filters), "run_id")

    hours = {"since": "2026-03-01T08:30:00+05:30", "until": "2026-03-01T02:00:00-08:00"}
    assert found(**hours) == [8, 7, 5, 4]
    assert found(**hours, with_children=True, limit=4) == [9, 8, 7, 6]
    assert found(**hours, with_children=True, limit=4, before=6) == [5, 4, 3]
    assert (found(flow="job"), found(flow="job", with_children=True)) == ([], [12, 9, 6, 3])
    assert found(parent_id=5) == [6]
    assert "timezone" in site.viewer.get("runs", 422, since="2026-03-01T00:00:00")
    assert "out of range" in site.viewer.get("runs", 422, since="0001-01-01T00:00:00+10:00")

    site.dev.put("secrets/A_B", value="x")
    site.dev.put("secrets/AxB", value="x")
    site.operator.put("secrets/C", 403, value="x")

    def audited(**filters):
        return ids(site.admin.get("audit", **filters), "subject")

    first, second, third = reversed(site.admin.get("audit", search="SECRET"))
    assert (audited(user="DEV"), audited(search="a_b"), audited(refused=True)) == (["AxB", "A_B"], ["A_B"], ["C"])
    assert audited(action=first["action"], since=second["time"], until=third["time"]) == ["AxB"]
    assert audited(user="dev", before=second["id"]) == ["A_B"]
