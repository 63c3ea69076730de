"""Small files share a micro-batch, and batch steps are fused to the step before them. Neither may change a result."""

import json
import os

import polars as pl
import pytest
from always_on_support import OUT, READ, WATCH, drain, lines, rows_in, waiting
from record_files import RECORD_FORMS, write_record_files
from support import step, values

from headrace.api.queues import AlwaysOnFlow
from headrace.connectors.files.alike import AlikeFiles
from headrace.connectors.files.parcel_groups import with_separate_keys
from headrace.state.queue_change import QueueChange

MOVE = step("move_files", to="./done/")


def write_files(project, *bodies):
    for at, body in enumerate(bodies):
        project.write(f"in/{at:02}.csv", "n,name\n" + body)


@pytest.fixture
def queued(monkeypatch):
    """The queue and the number of parcels of each item with rows that has been stored."""
    items, add = [], QueueChange.add

    def noting(self, queue, batch, parcels, *more, **named):
        items.extend([(queue, len(parcels))] if batch.rows else [])
        add(self, queue, batch, parcels, *more, **named)

    monkeypatch.setattr(QueueChange, "add", noting)
    return items


def test_small_files_pass_together_and_each_is_still_a_parcel_of_its_own(project, queued):
    write_files(project, *(f"{n},a\n{n},b\n" for n in range(20)))
    steps = {
        "watch": WATCH,
        "read": READ,
        "sum": step("group", aggregates={"n": "sum(in.n)"}),
        "out": OUT,
        "move": MOVE,
    }
    drain(project, project.flow(steps, "watch -> read -> sum -> out", "watch -> move"))
    assert lines(project) == [str(2 * n) for n in range(20)]
    assert len(list(project.folder.glob("done/*"))) == 20
    assert max(count for queue, count in queued if queue == "read.out -> sum.in") > 1


def test_a_file_among_others_keeps_the_types_that_it_has_alone(project):
    write_files(project, "1,a\n", "2,b\n", "3,\n", "4,7\n", "5,c\n")
    out = step("write_parquet", path={"formula": '"./out/#{in.n}.parquet"'})
    drain(project, project.flow({"watch": WATCH, "read": READ, "out": out}, "watch -> read -> out"))
    types = [pl.read_parquet_schema(path)["name"] for path in sorted(project.folder.glob("out/*"))]
    assert types == [pl.String, pl.String, pl.Null, pl.Int64, pl.String]


@pytest.mark.parametrize("form", RECORD_FORMS)
def test_json_and_xml_files_among_others_give_the_rows_and_errors_that_they_do_alone(project, form):
    def outcome(name, seed):
        kind, settings = write_record_files(project, f"{seed}", form, seed)
        reader = step(kind, path={"formula": "in.path"}, file_field="file", line_field="line", **settings)
        steps = {"watch": {**WATCH, "path": f"./{seed}/*"}, "read": reader, "out": OUT}
        flow = project.flow(steps, "watch -> read -> out", file=f"{name}{seed}.flow.json")
        drain(project, flow, stopped=["out"])
        return waiting(flow), rows_in(flow, "read.out -> out.in"), rows_in(flow, "read.error")

    for seed in range(int(os.environ.get("ALIKE_CASES", 4))):
        together = outcome("together", seed)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(AlikeFiles, "open", lambda *_: None)
            assert together == outcome("alone", seed), f"seed {seed}"


def test_json_files_pass_together_only_while_each_keeps_the_types_that_it_has_alone(project, queued):
    given = [*["2024-01-31"] * 20, "2024-02-30", None, 7, "2024-01-31"]
    for at, value in enumerate(given):
        project.write(f"in/{at:02}.json", json.dumps({"n": at, "value": value}))
    out = step("write_parquet", path={"formula": '"./out/#{100 + in.n}.parquet"'})
    steps = {"watch": {**WATCH, "path": "./in/*"}, "read": {**READ, "type": "read_json"}, "out": out}
    drain(project, project.flow(steps, "watch -> read -> out"))
    types = [pl.read_parquet_schema(path)["value"] for path in sorted(project.folder.glob("out/*"))]
    assert types == [*[pl.Date] * 20, pl.String, pl.Null, pl.Int64, pl.Date]
    assert max(count for queue, count in queued if queue == "read.out -> out.in") > 1


def test_files_whose_rows_do_not_suit_a_formula_are_set_aside_and_hold_up_no_other(project):
    write_files(project, "1,a\n", "2,a\n", "3,a\n")
    project.write("in/99.csv", "n,region\n4,north\n")
    move = step("move_files", path={"formula": "in.file"}, to={"formula": '"./done/#{in.region}/"'})
    flow = project.flow({"watch": WATCH, "read": {**READ, "file_field": "file"}, "move": move}, "watch -> read -> move")
    drain(project, flow)
    assert waiting(flow) == {"move.aside": 3}
    assert (project.folder / "done/north/99.csv").exists()


def test_small_files_exceed_a_queues_limit_by_about_a_batch_at_most(project):
    write_files(project, *["1,a\n" * 10] * 30)
    steps = {"watch": WATCH, "read": READ, "out": {**OUT, "queue": {"max_rows": 5}}}
    flow = project.flow(steps, "watch -> read -> out")
    drain(project, flow, stopped=["out"], engine=["batch_rows=25"])
    assert 5 <= waiting(flow)["read.out -> out.in"] <= 60


def test_a_row_that_fails_holds_back_only_its_own_file_and_is_named_by_it(project):
    write_files(project, "1,a\n", "2,a\n", "3,a\n0,b\n", "4,a\n")
    steps = {
        "watch": WATCH,
        "read": READ,
        "it": step("calculate", fields={"n": "12 // in.n"}),
        "out": OUT,
        "move": MOVE,
    }
    flow = project.flow(steps, "watch -> read -> it -> out", "watch -> move")
    drain(project, flow)
    assert lines(project) == ["12,a", "6,a", "4,a", "3,a"]
    assert [path.name for path in project.folder.glob("in/*")] == ["02.csv"]
    assert "it.error now has 1 row waiting: in/02.csv:3" in project.log


def test_an_unreadable_file_among_others_is_set_aside_alone(project):
    write_files(project, "1,a\n", "2,a\n", "3,a\n", "4,a\n")
    project.write("in/02.csv", b"\xff\xfen\0")
    flow = project.flow(
        {"watch": WATCH, "read": READ, "out": OUT, "move": MOVE}, "watch -> read -> out", "watch -> move"
    )
    drain(project, flow)
    assert lines(project) == ["1,a", "2,a", "4,a"]
    assert waiting(flow) == {"read.aside": 1, "watch.out -> move.in": 1}
    assert [path.name for path in project.folder.glob("in/*")] == ["02.csv"]


def test_a_file_that_changes_after_it_was_read_stays_and_its_neighbours_are_moved(project):
    write_files(project, "1,a\n", "2,a\n", "3,a\n", "4,a\n")
    steps = {"watch": WATCH, "read": READ, "out": OUT, "move": MOVE}
    flow = project.flow(steps, "watch -> read -> out", "watch -> move")
    drain(project, flow, stopped=["move"])
    project.write("in/02.csv", "n,name\n33,a\n")
    AlwaysOnFlow.of(flow).change_steps("start", ["move"])
    AlwaysOnFlow.of(flow).change_steps("stop", ["watch"])
    drain(project, flow, status="ERROR")
    assert [path.name for path in project.folder.glob("in/*")] == ["02.csv"]


def test_files_that_replace_one_target_do_so_in_turn(project):
    for folder in "abc":
        project.write(f"in/{folder}/same.csv", f"n\n{folder}\n")
    steps = {"watch": {**WATCH, "path": "./in/*/*.csv"}, "copy": step("copy_files", to="./done/", if_exists="replace")}
    assert drain(project, project.flow(steps, "watch -> copy"))["copy.out"] == 3
    assert project.text("done/same.csv") == "n\nc\n"


def test_parcels_with_a_key_in_common_are_in_different_groups():
    rows = [(1, "a"), (2, "b"), (2, "c"), (3, "c"), (4, "a")]
    assert with_separate_keys(rows) == {1: 0, 2: 0, 3: 1, 4: 1}


def chain(project, formula="in.n + 1"):
    steps = {
        "some": step("generate", count=9, fields={"n": "in.index"}),
        "add": step("calculate", fields={"m": formula}),
        "odd": step("filter", condition="in.n % 2 == 1"),
        "out": OUT,
    }
    return project.flow(steps, "some -> add -> odd", "odd.true -> out")


def test_batch_steps_run_with_the_step_before_them_and_are_still_counted(project, queued):
    counts = drain(project, chain(project), "some")
    assert (counts["add.out"], counts["odd.true"], counts["odd.false"]) == (9, 4, 5)
    assert {queue for queue, _ in queued} == {"odd.true -> out.in"}


def test_rows_stay_in_order_when_a_later_batch_fails_in_a_fused_step(project):
    flow = chain(project, "8 // (in.n - 4)")
    drain(project, flow, "some", engine=["batch_rows=3"])
    assert lines(project) == ["1,-2", "3,-8", "5,8", "7,2"]
    assert values(rows_in(flow, "add.error"), "n") == [4]


def test_rows_wait_before_a_stopped_step(project):
    flow = chain(project)
    drain(project, flow, "some", stopped=["odd"])
    assert waiting(flow) == {"add.out -> odd.in": 9}


@pytest.mark.parametrize("share", [2, 50])
def test_large_and_small_items_keep_their_order_while_other_threads_encode_and_load_them(project, share):
    count = 70_000
    steps = {
        "source": step("generate", count=count, fields={"n": "in.index"}),
        "split": step("filter", condition=f"in.n % {share} == 0"),
        "out": OUT,
        "others": step("write_csv", path="./others.csv"),
    }
    flow = project.flow(
        steps, "source -> split", "split.true -> out", "split.false -> others", engine={"batch_rows": 22_000}
    )
    drain(project, flow, "source")
    assert lines(project) == [str(n) for n in range(0, count, share)]
    assert lines(project, "others.csv") == [str(n) for n in range(count) if n % share]
