"""A run that ends between a database's commit and the publishing of its files."""

import subprocess
import sys

import pytest
from database_support import on, write
from support import step

from headrace.store.memory import FlowMemory

CRASH = """
import os, sys
from headrace.cli.main import main
from headrace.store import journal, staging

setattr(*{"before": (staging.Staging, "publish"), "in": (journal, "_remove")}[sys.argv.pop(1)], lambda _: os._exit(9))
main()
"""


def inbox(db, moves=True, **settings):
    db.project.write("in/a.csv", "n\n1\n")
    steps = {
        "files": step("list_files", path="./in/*.csv", only_new=not moves),
        "read": step("read_csv", path={"formula": "in.path"}),
        "load": write(**settings),
        "done": step("move_files", to="./done/") if moves else step("dummy"),
    }
    return db.flow(steps, "files -> read -> load", "files -> done")


def crash(when, flow):
    assert subprocess.run([sys.executable, "-c", CRASH, when, "run", flow]).returncode == 9


@pytest.mark.parametrize("moves", [True, False], ids=["a move", "only_new"])
def test_the_flow_does_not_load_the_rows_again_until_someone_has_looked(db, moves):
    crash("before", flow := inbox(db, moves))
    message = db.project.fail(flow)
    assert "run 1 of this flow ended as it committed" in message
    assert db.sql("SELECT n FROM t") == [(1,)]
    assert "ended as it committed" in db.project.command("start", flow, "--until-idle", status=2).stderr
    db.project.run(db.project.flow({"a": step("generate")}, file="other.flow.json"))

    db.sql("DELETE FROM t")
    [note] = (db.project.state / "doubts").iterdir()
    assert f"delete {note}." in message
    note.unlink()
    assert [db.project.run(flow)["load.out"] for _ in range(2)] == [1, 0]


def test_nor_does_a_run_that_was_waiting_for_it(db, monkeypatch):
    flow, claim = inbox(db, moves=False), FlowMemory.claim
    monkeypatch.setattr(FlowMemory, "claim", lambda *arguments: (crash("before", flow), claim(*arguments))[1])
    assert "run 2 of this flow ended as it committed" in db.project.fail(flow)
    assert db.sql("SELECT n FROM t") == [(1,)]


def test_there_is_no_doubt_once_the_journal_is_written(db):
    crash("in", flow := inbox(db))
    assert db.project.run(flow)["load.out"] == 0
    assert (db.sql("SELECT n FROM t"), db.project.text("done/a.csv")) == ([(1,)], "n\n1\n")


@on("postgresql")
def test_nor_is_there_when_the_database_refuses_the_commit(db):
    db.sql("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)", "INSERT INTO t VALUES (1)")
    assert "duplicate key" in db.project.fail(flow := inbox(db))
    db.sql("DELETE FROM t")
    assert db.project.run(flow)["load.out"] == 1
