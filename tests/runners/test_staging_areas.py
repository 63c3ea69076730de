"""Rows that go through a table or a file which a later phase reads, and which is cleared for the next rows."""

import pytest
from always_on_support import drain
from commit_support import FILES, LOAD, NEW_ROWS, READ, flow_of, ids, names_in, sql, supply
from support import step

STAGE = step("write_table", database="mart", table="stage", mode="replace", allow_empty=True)
MERGE = step("execute_sql", database="mart", sql="INSERT INTO t SELECT * FROM stage", phase=2)
COUNT = step("group", aggregates={"n": "count()"})
WATCH = step("watch_files", path="./in/*.csv", settle="10ms")


@pytest.fixture(autouse=True)
def _tables(project):
    sql(project, "mart", "CREATE TABLE t (id INTEGER, n INTEGER)", "CREATE TABLE stage (id INTEGER, n INTEGER)")
    supply(project, 1, 2)


def test_a_disabled_merge_holds_the_cursor_back(project):
    flow = flow_of(project, {"source": NEW_ROWS, "stage": STAGE, "merge": MERGE}, "source -> stage")
    project.command("run", flow, "--set", "merge.enabled=false")
    supply(project, 3)
    for _ in range(2):
        project.run(flow)
        assert ids(project) == [1, 2, 3]


@pytest.mark.parametrize(
    ("stage", "back"),
    [
        (STAGE, step("read_sql", database="mart", table="stage", phase=1)),
        (step("write_csv", path="./stage.csv", mode="replace"), step("read_csv", path="./stage.csv", phase=1)),
    ],
    ids=["table", "file"],
)
def test_a_disabled_writer_after_it_keeps_the_files(project, stage, back):
    steps = {"source": FILES, "read": READ, "stage": stage, "back": back, "load": LOAD | {"phase": 1}}
    steps["last"] = step("delete_files", phase=2)
    flow = flow_of(project, steps, "source -> read -> stage", "back -> load", "source -> last")
    project.command("run", flow, "--set", "load.enabled=false")
    assert names_in(project, "in") == ["001.csv"]
    project.run(flow)
    assert (ids(project), names_in(project, "in")) == ([1, 2], [])


@pytest.mark.parametrize(
    ("steps", "hops"),
    [
        ({"stage": STAGE, "count": COUNT, "merge": MERGE}, ["stage -> count -> merge"]),
        (
            {
                "clear": step("execute_sql", database="mart", sql="DELETE FROM stage"),
                "stage": step("write_table", database="mart", table="stage", phase=1),
                "merge": MERGE,
            },
            ["source -> clear", "source -> merge"],
        ),
        (
            {
                "stage": step("write_csv", path="./stage.csv", mode="replace"),
                "back": step("read_csv", path="./stage.csv", phase=1),
                "load": LOAD | {"phase": 1},
            },
            ["source -> back -> load"],
        ),
    ],
    ids=["replaced table", "cleared table", "file"],
)
def test_under_start_it_holds_one_parcel_at_a_time(project, steps, hops):
    for first in range(3, 13, 2):
        supply(project, first, first + 1)
    drain(project, flow_of(project, {"source": WATCH, "read": READ} | steps, "source -> read -> stage", *hops))
    assert ids(project) == list(range(1, 13))
