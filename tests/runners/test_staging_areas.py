"""Rows that go through a table or a file which a later phase reads, and which is cleared for the next rows."""

import pytest
from always_on_support import drain
from commit_support import FILES, LOAD, NEW_FILES, NEW_ROWS, READ, flow_of, ids, names_in, sql, supply
from support import step

STAGE = step("write_table", database="mart", table="stage", mode="replace", allow_empty=True)
MERGE = step("execute_sql", database="mart", sql="INSERT INTO t SELECT * FROM stage", phase=2)
COUNT = step("group", aggregates={"n": "count()"})
WATCH = step("watch_files", path="./in/*.csv", settle="10ms")


@pytest.fixture(autouse=True)
def _tables(project):
    sql(project, "mart", "CREATE TABLE t (id INTEGER, n INTEGER)", "CREATE TABLE stage (id INTEGER, n INTEGER)")
    supply(project, 1, 2)


@pytest.mark.parametrize("merge", [MERGE, step("run_flow", flow="./merge.flow.json", phase=1)], ids=["step", "job"])
def test_a_disabled_merge_holds_the_cursor_back(project, merge):
    flow_of(project, {"merge": MERGE}, file="merge.flow.json")
    flow = flow_of(project, {"source": NEW_ROWS, "stage": STAGE, "merge": merge}, "source -> stage")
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


def test_an_unreadable_input_does_not_leave_the_old_file_to_be_loaded_again(project, runner):
    fields = {"fields": {"id": "long", "n": "long"}}
    steps = {"source": NEW_FILES, "read": READ | fields, "bad": step("dummy"), "load": LOAD | {"phase": 1}}
    steps["stage"] = step("write_csv", path="./stage.csv", mode="replace")
    steps["back"] = step("read_csv", path="./stage.csv", phase=1)
    hops = "source -> read -> stage", "read.error -> bad", "source -> back -> load"
    project.command(*(command := runner(flow_of(project, steps, *hops))))
    project.write("in/003.csv", "other\n1\n")
    project.command(*command)
    assert ids(project) == [1, 2]


def test_under_start_a_row_that_the_table_refuses_can_be_tried_again_with_its_parcel(project):
    supply(project, 3)
    sql(
        project, "mart", "CREATE TRIGGER no BEFORE INSERT ON stage WHEN new.id = 2 BEGIN SELECT raise(ABORT, 'no'); END"
    )
    steps = {"source": WATCH, "read": READ, "stage": STAGE, "merge": MERGE}
    drain(project, flow := flow_of(project, steps, "source -> read -> stage", "source -> merge"), status="ERROR")
    assert ids(project) == []
    sql(project, "mart", "DROP TRIGGER no")
    project.command("queues", "retry", flow)
    drain(project, flow)
    assert ids(project) == [1, 2, 3]
