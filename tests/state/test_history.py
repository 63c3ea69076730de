import re
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from support import numbers, rows, step

from headrace import Run, StepUsage, runs
from headrace.data.errors import HeadraceError
from headrace.state.database import connect, connect_history
from headrace.state.history import open_history
from headrace.state.remote_history import create_remote_history, merge_remote_history
from headrace.state.run_summary import Status
from headrace.storage.frame_file import append_frame, read_frames


def test_concurrent_runs_each_get_their_record_and_their_append(project):
    steps = {"a": step("generate", count=500, fields={"run": "flow.run_id"})}
    flow = project.flow({**steps, "sink": step("write_csv", path="./out.csv", mode="append")}, "a -> sink")
    assert [child.wait(120) for child in [project.spawn("run", flow) for _ in range(5)]] == [0] * 5
    assert [(run.id, run.status) for run in runs()] == [(n, "FINISHED_OK") for n in range(5, 0, -1)]
    header, *lines = project.text("out.csv").split()
    assert (header, sorted(lines)) == ("run", [str(n) for n in range(1, 6) for _ in range(500)])


def test_old_runs_are_pruned_with_their_rows(project):
    project.write("headrace.yaml", "history: {keep_runs: 2}")
    for _ in range(4):
        project.run(project.flow({"a": numbers(1)}))
    assert [run.id for run in runs()] == [4, 3]
    assert {path.name for path in (project.state / "runs").iterdir()} == {"3", "4"}


def test_steps_are_stored_in_order_and_replaced_whole(project):
    project.run(project.flow({"a": numbers(1)}))
    project.set_steps(1, {"a": (1, 1), "b": (2, 2), "gone": (3, 3)})
    project.set_steps(1, {"b/inner": (0.125, 5 * 2**32), "a": (2.5, 0)})
    for run in (Run.load(1), Run.load(), runs()[0]):
        assert [(name, each.seconds, each.peak_bytes) for name, each in run.steps.items()] == [
            ("b/inner", 0.125, 21_474_836_480),
            ("a", 2.5, 0),
        ]


def test_a_listed_run_is_read_without_its_steps_and_storing_it_keeps_them(project):
    project.run(project.flow({"a": numbers(1)}))
    project.set_steps(1, {"a": (2.5, 10)})
    with open_history(project.state) as history:
        [listed] = history.runs()
        history.update(listed, is_cleared=True)
        assert (listed.steps, history.run(1).steps) == ({}, {"a": (2.5, 10)})


def test_steps_are_pruned_with_their_run(project):
    project.write("headrace.yaml", "history: {keep_runs: 1}")
    project.run(flow := project.flow({"a": numbers(1)}))
    project.set_steps(1, {"a": (2.5, 10)})
    project.run(flow)
    with open_history(project.state) as history:
        assert history.steps(1) == {}


def test_the_steps_of_a_remote_run_and_of_its_child_reach_the_main_history(project):
    with open_history(project.state) as history, history.new_run("far.flow.yaml", "") as run:
        create_remote_history(history.folder(1), run.flow)
        with open_history(history.folder(1).remote_state) as remote:
            with remote.reserve_job("child.flow.yaml", 1, None) as child:
                remote.end(child._replace(steps={"inner": StepUsage(0.5, 20)}), Status.FINISHED_OK, None)
            remote.end(run._replace(steps={"outer": StepUsage(1.5, 30)}), Status.FINISHED_OK, None)
        assert merge_remote_history(history, run).steps == {"outer": (1.5, 30)}
    parent = Run.load(1)
    assert (parent.steps, [child.steps for child in parent.children]) == ({"outer": (1.5, 30)}, [{"inner": (0.5, 20)}])


def test_the_state_is_private_and_can_be_moved(project, monkeypatch):
    monkeypatch.setenv("HEADRACE_HOME", str(project.folder / "home"))
    project.run(project.flow({"a": rows()}))
    assert not project.state.exists()
    assert (project.folder / "home").stat().st_mode & 0o777 == 0o700


def test_a_newer_history_is_left_alone(project):
    flow = project.flow({"a": rows()})
    project.run(flow)
    with closing(sqlite3.connect(project.state / "history.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "format 99" in project.command("run", flow, status=1).stderr


def test_a_frame_that_was_cut_short_hides_none_before_it(project):
    path = project.folder / "rows"
    for n in (1, 2):
        append_frame(path, pl.DataFrame({"n": [n]}))
    path.write_bytes(path.read_bytes()[:-5])
    assert [frame.rows() for frame in read_frames(path)] == [[(1,)]]


def test_a_few_kept_rows_do_not_carry_their_whole_batch(project):
    project.run(
        project.flow({"a": step("generate", count=200_000, fields={"s": '"a long enough text " .. in.index'})}),
        capture=5,
    )
    assert (project.state / "runs/1/0.rows").stat().st_size < 5000


# A dump of the history that 0.1.0 wrote for one run. The flow's text is shortened.
RELEASED = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            flow TEXT NOT NULL,
            flow_text TEXT NOT NULL,
            parameters TEXT NOT NULL DEFAULT '{}',
            status TEXT NOT NULL,
            start_time TEXT NOT NULL,
            end_time TEXT,
            seen_time TEXT NOT NULL,
            error_message TEXT,
            is_cleared INTEGER NOT NULL DEFAULT 0
        , error_exception TEXT, parent_id INTEGER, root_id INTEGER, job_group TEXT, started_by TEXT, workers INTEGER);
CREATE TABLE gates (
            run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            name TEXT NOT NULL,
            row_count INTEGER NOT NULL,
            PRIMARY KEY (run_id, number)
        ) WITHOUT ROWID;
CREATE INDEX runs_by_parent ON runs (parent_id);
CREATE INDEX uncleared_runs ON runs (id) WHERE NOT is_cleared;
INSERT INTO runs VALUES(1,'old.flow.yaml','{headrace: 1}','{}','FINISHED_OK','2027-01-01T09:25:33.507Z',
    '2027-01-01T09:25:33.515Z','2027-01-01T09:25:33.515Z',NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO gates VALUES(1,0,'a.out',24);
INSERT INTO gates VALUES(1,1,'a.error',0);
PRAGMA user_version = 4;
"""


def write_history(project, script):
    project.state.mkdir()
    with closing(sqlite3.connect(project.state / "history.db")) as db:
        db.executescript(script)
    return project.state / "history.db"


def schema_of(path):
    with closing(connect_history(path)) as db:
        found = db.execute("SELECT name, sql FROM sqlite_master")
        statements = {name: re.findall(r"\w+|\S", sql) for name, sql in found}
        names = ("user_version", "auto_vacuum", "journal_mode")
        return statements, [db.execute(f"PRAGMA {name}").fetchone() for name in names]


def test_a_history_of_the_first_release_opens_whole(project):
    write_history(project, RELEASED)
    [old] = project.json("runs", "show", "last")
    assert (old["status"], old["duration_ms"], old["gates"]) == ("FINISHED_OK", 8, {"a.out": 24, "a.error": 0})
    assert ("steps" in old, Run.load(1).steps) == (False, {})
    shown = project.command("runs", "show", 1).stdout
    assert shown.startswith("Run 1 of old.flow.yaml: FINISHED_OK in 0.01s\n\ngate   rows\na.out    24\n\nStarted ")
    assert project.attempt(project.flow({"a": numbers(1)})).run_id == 2
    project.set_steps(2, {"a": (0.25, 8)})
    assert [run.steps for run in runs()] == [{"a": (0.25, 8)}, {}]


def test_a_history_of_the_first_release_has_the_schema_of_a_new_one(project):
    assert schema_of(write_history(project, RELEASED)) == schema_of(project.folder / "new.db")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_history_from_before_the_first_release_is_refused_and_left_alone(project, version):
    path = write_history(project, f"CREATE TABLE runs (id INTEGER); PRAGMA user_version = {version};")
    before = path.read_bytes()
    with pytest.raises(HeadraceError, match=f"is in format {version}, from a Headrace older than 0.1.0"):
        runs()
    assert path.read_bytes() == before


def test_only_the_migrations_after_the_stored_format_are_applied(tmp_path):
    migrations = [["CREATE TABLE t (a)"], ["ALTER TABLE t ADD COLUMN b"]]
    connect(tmp_path / "it.db", migrations[:1], first_format=4).close()
    with closing(connect(tmp_path / "it.db", migrations, first_format=4)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (5,)
        assert db.execute("SELECT a, b FROM t").fetchall() == []
