import json
import time
from datetime import UTC, datetime
from itertools import pairwise

import polars as pl
import pytest
from always_on_support import OUT, READ, WATCH, code, drain, land, lines, rows_in, running, waiting
from database_support import write
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Project, numbers, rows, step, values, wait_until

from headrace.api.queues import AlwaysOnFlow
from headrace.data.errors import FlowError
from headrace.settings.pacing import Schedule

pytestmark = pytest.mark.slow

SMALL = {"engine": ["batch_rows=2"]}


def after_files(project, *middle, sink=OUT):
    steps = {"watch": WATCH, "read": READ, **{f"s{at}": each for at, each in enumerate(middle)}, "sink": sink}
    return project.flow(steps, *(f"{a} -> {b}" for a, b in pairwise(steps)))


def refusal(project, path):
    with pytest.raises(FlowError) as caught:
        drain(project, path)
    return str(caught.value)


def test_whole_input_steps_and_limits_go_file_by_file(project):
    land(project, a=[1, 5, 3, 4, 2], b=[9, 7, 8])
    drain(project, after_files(project, step("sort", by=["n desc"]), step("limit", count=2)), **SMALL)
    assert lines(project) == ["5", "4", "9", "8"]


def test_a_parcel_that_lost_all_its_rows_is_still_counted(project):
    land(project, a=[1, 2], b=[7], c=[2])
    steps = {"watch": WATCH, "read": READ, "some": step("filter", condition="in.n < 5")}
    steps |= {"count": step("group", aggregates={"rows": "count()"}), "sink": OUT}
    drain(project, project.flow(steps, "watch -> read", "read -> some", "some.true -> count", "count -> sink"))
    assert lines(project) == ["2", "0", "1"]


def test_state_lasts_from_parcel_to_parcel_and_across_a_restart(project):
    total = "context.state['seen'] = context.state.get('seen', set()) | set(rows['n'])\n"
    total += "return rows.with_columns(seen=len(context.state['seen']))"
    flow = after_files(project, step("sequence"), code(total, mode="batch"))
    land(project, a=[1, 2])
    drain(project, flow)
    land(project, b=[2, 3])
    drain(project, flow)
    assert lines(project) == ["1,1,2", "2,2,2", "2,3,3", "3,4,3"]


def test_replace_publishes_once_a_parcel(project):
    flow = after_files(project, sink=OUT | {"mode": "replace"})
    land(project, a=range(5), b=range(10, 15))
    drain(project, flow, **SMALL)
    assert lines(project) == ["10", "11", "12", "13", "14"]


def test_a_format_that_cannot_append_needs_a_path_that_varies(project):
    assert "each parcel would replace" in refusal(
        project, after_files(project, sink=step("write_parquet", path="./a.parquet"))
    )
    by_parity = step("write_parquet", path={"formula": '"./out/" .. (in.n % 2) .. ".parquet"'})
    land(project, a=[1, 3, 5], b=[2], c=[7])
    drain(project, flow := after_files(project, sink=by_parity), **SMALL)
    assert [pl.read_parquet(project.folder / f"out/{n}.parquet")["n"].to_list() for n in (0, 1)] == [[2], [1, 3, 5]]
    [aside] = rows_in(flow, "sink.aside")
    assert (aside["n"], aside["set_aside_for"].splitlines()[0]) == (
        7,
        "out/1.parquet is there already, and cannot be appended to",
    )


def test_time_goes_on_in_formulas_and_paths(project):
    path = {"formula": '"./out/" .. time.unix_timestamp_ms(time.now) .. ".json"'}
    steps = {
        "tick": step("generate", fields={"at": "time.now", "start": "flow.start_time"}, schedule={"every": "50ms"})
    }
    with running(project, project.flow({**steps, "sink": step("write_json", path=path)}, "tick -> sink")):
        wait_until(lambda: len(list(project.folder.glob("out/*.json"))) >= 3)
    ticks = [json.loads(path.read_text())[0] for path in sorted(project.folder.glob("out/*.json"))]
    assert len(set(values(ticks, "start"))) == 1
    assert values(ticks, "at") == sorted(set(values(ticks, "at")))


def test_a_file_is_replaced_only_once_the_rows_that_failed_have_been_tried_again(project):
    steps = {"watch": WATCH, "read": READ, "it": step("calculate", fields={"n": "12 // (in.n - params.bad)"})}
    flow = project.flow(
        steps | {"sink": OUT | {"mode": "replace"}},
        "watch -> read",
        "read -> it",
        "it -> sink",
        parameters={"bad": {"type": "long"}},
    )
    land(project, a=[1, 2, 3])
    drain(project, flow, p=["bad=2"])
    AlwaysOnFlow.of(flow).change_queues("retry", ["it.error"])
    drain(project, flow, p=["bad=0"])
    assert (lines(project), waiting(flow)) == (["-12", "6", "12"], {})


def test_a_join_needs_both_sides_from_one_source(project):
    project.write("names.csv", "n,name\n1,one\n2,two\n")
    steps = {"watch": WATCH, "read": READ, "names": step("read_csv", path="./names.csv")}
    steps |= {"join": step("join", keys=["n"]), "sink": OUT}
    hops = ["watch -> read", "read -> join.left", "names -> join.right", "join -> sink"]
    assert "those of step names never reach its gate left" in refusal(project, project.flow(steps, *hops))
    land(project, a=[2, 3], b=[1])
    drain(project, project.flow(steps, *hops, "watch -> names"))
    assert lines(project) == ["2,two", "1,one"]


def test_hops_unite_by_name_and_position_where_fields_are_not_known_before(project):
    steps = {"watch": WATCH, "read": READ, "odd": step("filter", condition="in.n % 2 == 1")}
    steps |= {"mark": step("calculate", fields={"odd": "true"}), "sink": OUT}
    land(project, a=[1, 2, 3], b=[4])
    drain(
        project,
        project.flow(steps, "watch -> read", "read -> odd", "odd.true -> mark", "odd.false -> sink", "mark -> sink"),
    )
    assert project.text("out.csv") == "n,odd\n1,true\n2,\n3,true\n4,\n"


@pytest.mark.parametrize("phase", [0, 1])
def test_a_file_is_deleted_only_once_its_rows_are_safe(project, phase):
    steps = {"watch": WATCH, "read": READ, "sink": OUT, "delete": step("delete_files", phase=phase)}
    flow = project.flow(steps, "watch -> delete", "watch -> read", "read -> sink")
    land(project, a=[1])
    project.write("in/b.csv", b"n\n\xff\n")
    project.write("in/c.csv", b"PAR1\x15")
    drain(project, flow, stopped=["sink"])
    assert sorted(path.name for path in project.folder.glob("in/*")) == ["a.csv", "b.csv", "c.csv"]
    AlwaysOnFlow.of(flow).change_steps("start", ["sink"])
    drain(project, flow)
    assert (lines(project), sorted(path.stem for path in project.folder.glob("in/*"))) == (["1"], ["b", "c"])
    assert waiting(flow) == {"read.aside": 1, "read.error": 1, "watch.out -> delete.in": 2}
    land(project, c=[3])
    AlwaysOnFlow.of(flow).change_queues("empty", ["read.error"])
    drain(project, flow)
    assert (lines(project), list(project.folder.glob("in/*"))) == (["1", "3"], [])


def test_a_file_that_is_replaced_while_its_row_waits_is_read_once_and_not_deleted_unread(project):
    steps = {"watch": WATCH, "read": READ, "sink": OUT, "delete": step("delete_files")}
    flow = project.flow(steps, "watch -> read", "read -> sink", "watch -> delete")
    land(project, a=[1])
    drain(project, flow, stopped=["delete"])
    land(project, a=[22])
    AlwaysOnFlow.of(flow).change_steps("start", ["delete"])
    drain(project, flow, stopped=["read"])
    assert "has changed since it was listed" in rows_in(flow, "delete.error")[0]["error_message"]
    land(project, a=[333])
    AlwaysOnFlow.of(flow).change_steps("start", ["read"])
    drain(project, flow)
    assert (lines(project), list(project.folder.glob("in/*"))) == (["1", "333"], [])


def test_max_errors_sets_a_whole_file_aside(project):
    steps = {
        "watch": WATCH,
        "read": READ | {"fields": {"n": "long"}, "max_errors": 1},
        "sink": OUT,
        "bad": step("dummy"),
    }
    land(project, a=[1, "x"], b=[2, "x", "y"])
    counts = drain(project, flow := project.flow(steps, "watch -> read", "read -> sink", "read.error -> bad"))
    assert (lines(project), counts["read.error"], values(rows_in(flow, "read.aside"), "name")) == (["1"], 1, ["b.csv"])


def test_every_gate_keeps_its_newest_rows_with_secrets_masked(project, monkeypatch):
    monkeypatch.setenv("WORD", "hush-hush")
    steps = {"source": numbers(2500), "it": step("calculate", fields={"s": "params.word"}), "rest": step("dummy")}
    flow = project.flow(steps, "source -> it", "it -> rest", parameters={"word": {"default": {"secret": "WORD"}}})
    assert drain(project, flow, "source", stopped=["rest"], engine=["batch_rows=300"])["it.out"] == 2500
    assert project.rows("it") == [{"n": n, "s": "***"} for n in range(1500, 2500)]
    assert rows_in(flow, "it.out -> rest.in")[0] == {"n": 0, "s": "***"}


def test_a_compressed_file_and_standard_output_get_one_header(project):
    flow = project.flow({"source": numbers(200_000), "sink": step("write_csv", path="./a.csv.gz")}, "source -> sink")
    drain(project, flow, "source", "source", "source", engine=["batch_rows=70000"])
    assert pl.read_csv(project.folder / "a.csv.gz")["n"].to_list() == list(range(200_000)) * 3
    flow = project.flow({"source": numbers(3), "sink": step("write_csv", path="-")}, "source -> sink")
    assert (
        project.command("start", flow, "--until-idle", "--once", "source", "--engine", "batch_rows=1").stdout
        == "n\n0\n1\n2\n"
    )


def test_a_cron_schedule_goes_by_its_zone_and_its_clock_changes():
    schedule, start = Schedule(cron="30 6 * * *", zone="Europe/Berlin"), datetime(2026, 3, 28, tzinfo=UTC).timestamp()
    times = [first := schedule.after(start), schedule.after(first)]
    assert [f"{datetime.fromtimestamp(each, UTC):%d %H:%M}" for each in times] == ["28 05:30", "29 04:30"]


def test_a_restart_does_not_fire_early_and_makes_up_once_for_what_was_missed(project):
    flow = project.flow({"tick": numbers(1) | {"schedule": {"every": "1h"}}, "sink": OUT}, "tick -> sink")
    assert [drain(project, flow)["tick.out"] for _ in range(2)] == [1, 0]
    flow = project.flow({"tick": numbers(1) | {"schedule": {"every": "10ms"}}, "sink": OUT}, "tick -> sink")
    drain(project, flow)
    time.sleep(0.1)
    assert drain(project, flow)["tick.out"] == 1


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ({"it": rows({"n": 1}, schedule={"cron": "61 * * * *"})}, "is not a cron line: bad minute"),
        ({"it": rows({"n": 1}, schedule={"cron": "* * * * *", "zone": "Mars/Base"})}, "there is no time zone"),
        ({"it": rows({"n": 1}, schedule={})}, "either `every` or `cron`"),
        ({"it": WATCH | {"schedule": {"every": "1s"}}}, "takes no schedule"),
        ({"it": WATCH | {"queue": {"max_rows": 5}}}, "none leads here"),
        ({"it": WATCH, "sink": OUT | {"schedule": {"every": "1s"}}}, "works when rows arrive"),
        ({"it": WATCH, "sink": OUT | {"path": "./in/out.csv"}}, "would take it in again"),
        ({"it": WATCH | {"path": "./in/**/*.csv"}, "sink": step("move_files", to="./in/done/")}, "take it in again"),
        ({"it": rows({"n": 1}, schedule={"cron": "0 0/5 * * * ?"})}, "Write * for it"),
        ({"it": WATCH, "sink": step("write_table", database="db", table="t")}, "is in memory"),
    ],
)
def test_checking_knows_a_flow_that_is_meant_to_keep_running(project, steps, said):
    flow = project.flow(steps, *["it -> sink"] * ("sink" in steps), services={"db": step("database", url="sqlite://")})
    assert said in refusal(project, flow)
    assert said in project.command("check", flow, status=2).stderr


def test_a_flow_with_a_streaming_source_cannot_be_run_to_its_end(project):
    flow = project.flow({"it": WATCH})
    assert "Use `headrace start`" in project.command("run", flow, status=2).stderr
    project.command("check", flow)


@settings(max_examples=12)
@given(
    files=st.lists(st.lists(st.integers(0, 9), max_size=12), min_size=1, max_size=5),
    batch_rows=st.integers(1, 6),
    most=st.integers(1, 4),
)
def test_each_file_gives_what_a_run_of_it_would_however_small_the_queues(tmp_path_factory, files, batch_rows, most):
    project = Project(tmp_path_factory.mktemp("p").resolve())
    land(project, **{f"f{at}": each for at, each in enumerate(files)})
    steps = {
        "read": READ | {"fields": {"n": "long"}},
        "big": step("filter", condition="in.n > 3"),
        "counts": step("group", by=["n"], aggregates={"times": "count()"}),
        "join": step("join", keys=["n"], how="left"),
        "sink": OUT,
    }
    steps = {"watch": WATCH} | {name: each | {"queue": {"max_rows": most}} for name, each in steps.items()}
    hops = [
        "watch -> read",
        "read -> big",
        "big.true -> counts",
        "read -> join.left",
        "counts -> join.right",
        "join -> sink",
    ]
    drain(project, flow := project.flow(steps, *hops), engine=[f"batch_rows={batch_rows}"])
    assert lines(project) == [f"{n},{each.count(n) if n > 3 else ''}" for each in files for n in each]
    assert waiting(flow) == {}


def files_in(project, folder="in"):
    return sorted(path.stem for path in project.folder.glob(f"{folder}/*"))


def test_a_file_that_was_replaced_after_its_job_stays_whatever_fields_its_row_has_kept(project):
    project.flow({"a": step("generate")}, file="job.flow.json")
    job = step("run_flow", flow="./job.flow.json", output={"path": "in.path"})
    flow = project.flow({"watch": WATCH, "job": job, "delete": step("delete_files")}, "watch -> job -> delete")
    land(project, a=[1])
    drain(project, flow, stopped=["delete"])
    land(project, a=[22])
    AlwaysOnFlow.of(flow).change_steps("start", ["delete"])
    drain(project, flow, stopped=["job"])
    assert project.text("in/a.csv") == "n\n22\n"
    assert values(rows_in(flow, "delete.error"), "error_message") == [
        "in/a.csv has changed since a job was given it, so it stays"
    ]


def test_a_file_that_could_not_be_read_stays_even_if_its_error_row_is_led_on(project):
    steps = {"watch": WATCH, "read": READ, "bad": step("dummy"), "delete": step("delete_files")}
    land(project, a=[1])
    project.write("in/b.csv", b"PAR1\x15")
    drain(project, flow := project.flow(steps, "watch -> read", "read.error -> bad", "watch -> delete"))
    assert files_in(project) == ["b"]
    assert values(rows_in(flow, "delete.error"), "error_message") == ["in/b.csv has not been read, so it stays"]


def test_a_step_that_is_given_its_error_row_may_move_it(project):
    steps = {"watch": WATCH, "read": READ, "it": step("move_files", path={"formula": "in.error_file"}, to="./bad/")}
    project.write("in/b.csv", b"PAR1\x15")
    drain(project, project.flow(steps, "watch -> read", "read.error -> it"))
    assert files_in(project, "bad") == ["b"]


def test_a_file_whose_row_expired_before_its_reader_stays(project):
    steps = {
        "watch": WATCH,
        "read": READ | {"queue": {"expire": "1ms"}},
        "bad": step("dummy"),
        "delete": step("delete_files"),
    }
    land(project, a=[1])
    with running(
        project, flow := project.flow(steps, "watch -> read", "read.error -> bad", "watch -> delete"), stopped=["read"]
    ):
        wait_until(lambda: waiting(flow) == {"delete.error": 1})
    assert (files_in(project), values(project.rows("bad"), "error_step")) == (["a"], ["read"])


def test_a_file_that_was_replaced_after_it_was_read_is_not_deleted_for_the_old_rows(project):
    steps = {"read": step("read_csv", path="./in/*.csv", file_field="path"), "delete": step("delete_files")}
    land(project, a=[1], b=[2])
    drain(project, flow := project.flow(steps, "read -> delete"), "read", stopped=["delete"])
    land(project, a=[11])
    drain(project, flow, "delete")
    assert files_in(project) == ["a"]


def test_an_unreadable_file_of_a_listing_stays_when_its_error_row_is_dropped_and_the_others_are_moved(project):
    steps = {
        "list": step("list_files", path="./in/"),
        "read": READ,
        "sink": OUT,
        "done": step("move_files", to="./done/"),
    }
    land(project, a=[1])
    project.write("in/b.csv", b"PAR1\x15")
    drain(project, flow := project.flow(steps, "list -> read", "read -> sink", "list -> done"), "list")
    assert files_in(project) == ["a", "b"]
    AlwaysOnFlow.of(flow).change_queues("empty", ["read.error"])
    drain(project, flow)
    assert (lines(project), files_in(project), files_in(project, "done")) == (["1"], ["b"], ["a"])


def test_a_file_that_the_flow_moved_away_is_new_when_it_is_put_back(project):
    steps = {"watch": WATCH, "read": READ, "sink": OUT, "done": step("move_files", to="./done/")}
    land(project, a=[1])
    drain(project, flow := project.flow(steps, "watch -> read", "read -> sink", "watch -> done"))
    (project.folder / "done/a.csv").rename(project.folder / "in/a.csv")
    drain(project, flow)
    assert lines(project) == ["1", "1"]


def test_a_join_waits_for_a_side_that_was_set_aside(project):
    steps = {
        "watch": WATCH,
        "read": READ,
        "names": step("read_csv", path="./names.csv"),
        "join": step("join", keys=["n"]),
        "sink": OUT,
    }
    flow = project.flow(
        steps, "watch -> read", "watch -> names", "read -> join.left", "names -> join.right", "join -> sink"
    )
    land(project, a=[1])
    assert drain(project, flow)["join.unmatched"] == 0
    project.write("names.csv", "n,name\n1,one\n")
    AlwaysOnFlow.of(flow).change_queues("retry", ["names.aside"])
    drain(project, flow)
    assert lines(project) == ["1,one"]


def test_a_parcel_that_is_held_for_a_row_set_aside_does_not_stop_its_source(project):
    steps = {
        "tick": numbers(3) | {"schedule": {"every": "10ms"}},
        "it": step("fail"),
        "late": step("dummy", phase=1, queue={"max_rows": 2}),
    }
    with running(project, flow := project.flow(steps, "tick -> it", "tick -> late")):
        wait_until(lambda: waiting(flow).get("it.aside", 0) > 9)


def test_python_by_batch_gives_the_order_and_the_types_of_a_run(project):
    it = code("return rows.with_columns(m=2.0 if rows['n'][0] == 0 else 3)", mode="batch")
    steps = {"watch": WATCH, "read": READ, "it": it, "none": step("limit", count=0), "sink": OUT}
    land(project, a=range(5), b=[0])
    drain(
        project, project.flow(steps, "watch -> read", "read -> it", "it -> sink", "it -> none", "none -> sink"), **SMALL
    )
    assert [line.split(",")[0] for line in lines(project)] == ["0", "1", "2", "3", "4", "0"]
    assert all(line.endswith(".0") for line in lines(project))


def test_standard_output_takes_no_fields_but_those_of_its_header(project):
    project.write("in/a.csv", "n,x\n1,2\n")
    project.write("in/b.csv", "x,n\n20,10\n")
    flow = after_files(project, sink=step("write_csv", path="-"))
    written = project.command("start", flow, "--until-idle", status=1).stdout
    assert (written, waiting(flow)) == ("n,x\n1,2\n", {"sink.aside": 1})


@pytest.mark.parametrize("last", [step("delete_files"), step("move_files", to="./done/")])
@pytest.mark.parametrize(
    ("it", "queue"),
    [(step("run_command", command=["false"]), "it.error"), (READ | {"fields": {"m": "long"}}, "it.aside")],
)
def test_a_file_stays_if_its_row_failed_before_it_was_read_even_once_that_is_dropped(project, last, it, queue):
    land(project, a=[1])
    drain(project, flow := project.flow({"watch": WATCH, "it": it, "last": last}, "watch -> it", "watch -> last"))
    assert waiting(flow) == {"watch.out -> last.in": 1, queue: 1}
    AlwaysOnFlow.of(flow).change_queues("empty", [queue])
    drain(project, flow)
    assert (files_in(project), waiting(flow)) == (["a"], {"last.error": 1})


@pytest.mark.parametrize("after", [{}, {"count": step("group", aggregates={"rows": "count()"})}])
def test_the_fields_of_a_parcel_whose_rows_went_elsewhere_do_no_harm(project, after):
    project.write("in/a.csv", "kind\nping\n")
    project.write("in/b.csv", "kind,n\norder,2\n")
    steps = {"watch": WATCH, "read": READ, "orders": step("filter", condition='in.kind == "order"'), "sink": OUT}
    steps |= {"twice": step("calculate", fields={"n": "in.n * 2"}), **after}
    hops = (
        "watch -> read",
        "read -> orders",
        "orders.true -> sink",
        "sink -> twice",
        *(f"twice -> {name}" for name in after),
    )
    assert drain(project, project.flow(steps, *hops))["twice.out"] == 1
    assert (project.text("out.csv"), "ERROR" in project.log) == ("kind,n\norder,2\n", False)


def test_a_file_gets_its_header_though_no_row_comes_if_its_fields_are_known(project):
    drain(project, project.flow({"source": numbers(0), "sink": OUT}, "source -> sink"), "source")
    assert project.text("out.csv") == "n\n"


def test_each_table_is_listed_once(db):
    db.sql("CREATE TABLE a (n INTEGER)")
    steps = {"tables": step("list_tables", database="db"), "it": write("names")}
    flow = db.flow(steps, "tables -> it")
    for _ in range(3):
        drain(db.project, flow, "tables")
    assert db.sql("SELECT name FROM names") == [("a",), ("names",)]


def test_a_file_may_not_be_deleted_while_its_row_could_wait_in_a_bin(project):
    steps = {"watch": WATCH, "bins": step("merge_content", max_rows=5), "delete": step("delete_files")}
    assert "still waits in step bins" in refusal(project, project.flow(steps, "watch -> bins", "watch -> delete"))
    land(project, a=[1])
    drain(project, flow := project.flow(steps | {"read": READ}, "watch -> read", "read -> bins", "watch -> delete"))
    assert (files_in(project), rows_in(flow, "bins.held")) == ([], [{"n": 1}])
