"""A cluster and one machine agree in their files, counts, kept rows and messages."""

import gzip
import json
import re

import polars as pl
import pytest
from database_support import execute, on, read, write
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import Project, numbers, rows, step, values, wait_until

import headrace
from headrace.compute import remote_join
from headrace.runners.cluster import shuffle

SMALL = ["batch_rows=8"]
CSV = "id,k,x,note\n" + "".join(
    "broken\n" if n % 17 == 5 else f'{n},{"" if n % 11 == 0 else n * 7 % 5},{n / 8},"a, {n % 3}\nb"\n'
    for n in range(40)
)
SOURCE = step("read_csv", path="./in.csv", fields={"id": "long", "k": "long", "x": "double", "note": "string"})


def outcome(project, flow, **options):
    """It leaves the folder as it was."""
    before = {path: path.read_bytes() for path in project.folder.glob("out/*")}
    summary = project.attempt(flow, **options)
    files = {path: path.read_bytes() for path in project.folder.glob("out/*")}
    # A cluster ends a row group with each batch.
    files |= {path: pl.read_parquet(path).rows(named=True) for path in files if path.suffix == ".parquet"}
    for path in files:
        path.write_bytes(before[path]) if path in before else path.unlink()
    found = {"status": summary.status, "message": summary.error_message, "files": files}
    if summary.status == "FINISHED_OK":
        found |= {"counts": summary.gates, "kept": {gate: project.rows(gate) for gate in summary.gates}}
    return found


def agreed(project, cluster, flow, engine=SMALL):
    local = outcome(project, flow, engine=engine)
    assert outcome(project, flow, engine=engine, cluster=cluster.address) == local
    return local


def said_to_be_alone(project):
    return re.findall(r"step (\S+) cannot be spread.*, so it runs on worker (?:ant|bee)\n", project.log)


KEYS = st.sampled_from([["k"], ["note"], ["k", "note"]])
SAME_FIELDS = st.one_of(
    st.builds(lambda n: step("filter", condition=f"in.id % 7 != {n}"), st.integers(0, 6)),
    st.just(step("calculate", fields={"id": "in.id + 12 // (in.id % 13)"})),
    st.builds(lambda by, keep: step("distinct", by=by, keep=keep), KEYS, st.sampled_from(["first", "last"])),
    st.builds(lambda by: step("sort", by=by), st.sampled_from([["k desc"], ["note", "k nil first"], ["x desc"]])),
    st.builds(lambda count: step("limit", count=count, skip=2), st.integers(0, 30)),
)
AGGREGATES = {"n": "count()", "sum": "sum(in.x)", "mid": "median(in.x)", "all": "list(in.id)", "odd": "max(9 // in.k)"}
WINDOWS = {"at": "rank()", "before": "lag(in.id)", "so_far": "running_sum(in.x)", "whole": "mean(9 // in.k)"}
LAST = st.one_of(
    st.builds(lambda by: step("group", by=by, aggregates=AGGREGATES), KEYS | st.just([])),
    st.builds(lambda by: step("window", by=by, order=["x desc"], fields=WINDOWS), KEYS),
    st.builds(
        lambda keys, how: step("join", how=how, keys=[] if how == "cross" else keys),
        KEYS,
        st.sampled_from(["inner", "left", "right", "full", "semi", "anti", "cross"]),
    ),
    st.just(step("profile", title="it")),
)
NOTES = ["a", '"b\n1,2,3,c\n4,5,6,d"', '5" disk', '"say ""hi""\r\n"', ""]
LINES = st.one_of(
    *[
        st.builds(
            "{},{},{},{}\n".format,
            st.integers(0, 40),
            st.sampled_from(["", 0, 1, 2, 3]),
            st.sampled_from(["", 0.1, -2.5, 1e17, 3]),
            st.sampled_from(NOTES),
        )
    ]
    * 5,
    st.sampled_from(["\n", "short\n", "x,1,2,a\n"]),
)


@settings(max_examples=settings.default.max_examples // 10, phases=[Phase.generate])
@given(
    lines=st.integers(0, 40).flatmap(lambda size: st.lists(LINES, min_size=size, max_size=size)),
    middle=st.lists(SAME_FIELDS, max_size=2),
    last=LAST,
    batch_rows=st.sampled_from([5, 12, 1000]),
    is_later=st.booleans(),
    is_large=st.booleans(),
)
def test_any_flow_gives_what_it_gives_on_one_machine(
    tmp_path_factory, cluster, lines, middle, last, batch_rows, is_later, is_large
):
    project = Project(tmp_path_factory.mktemp("p"))
    project.write("in.csv", "id,k,x,note\n" + "".join(lines))
    late = {"phase": int(is_later)}
    steps = {"source": SOURCE, "last": last | late, "sink": step("write_json", path="./out/good.jsonl", **late)}
    steps |= {name: step("write_csv", path=f"./out/{name}.csv", **late) for name in ("bad", "rest")}
    steps |= {"worse": step("dummy", **late)}
    hops, end = ["source.error -> bad", "source -> rest", "last -> sink"], "source"
    for at, each in enumerate(middle):
        steps[name := f"s{at}"] = each
        hops += [f"{end} -> {name}", *[f"{name}.error -> worse"] * (each["type"] in ("filter", "calculate"))]
        hops += [
            f"{name}.{gate} -> rest"
            for kind, gate in (("distinct", "duplicates"), ("limit", "rest"))
            if each["type"] == kind
        ]
        end = f"{name}.true" if each["type"] == "filter" else name
    hops += [f"{end} -> last.left", "source -> last.right"] if last["type"] == "join" else [f"{end} -> last"]
    hops += ["last.error -> worse"] * (last["type"] in ("group", "window"))
    if not any(hop.endswith("worse") for hop in hops):
        del steps["worse"]
    with pytest.MonkeyPatch.context() as patch:
        if is_large:
            patch.setattr(shuffle, "_FAN_OUT", 2)
            patch.setattr(remote_join, "MAX_BROADCAST_BYTES", -1)
        found = agreed(project, cluster, project.flow(steps, *hops), [f"batch_rows={batch_rows}"])
    assert found["status"] == "FINISHED_OK", found["message"]


@pytest.mark.parametrize("how", ["inner", "full", "anti"])
@pytest.mark.parametrize("most_copied", [0, 10**6], ids=["both sides travel", "the right side is copied"])
def test_a_join_is_spread(project, cluster, monkeypatch, how, most_copied):
    monkeypatch.setattr(remote_join, "MAX_BROADCAST_BYTES", most_copied)
    project.write("in.csv", CSV.replace("broken\n", ""))
    steps = {"source": SOURCE, "few": step("filter", condition="in.k != 2"), "it": step("join", keys=["k"], how=how)}
    flow = project.flow(steps, "source -> few", "few.true -> it.right", "source -> it.left")
    assert agreed(project, cluster, flow, ["batch_rows=14"])["counts"]["it.out"] > 0
    assert said_to_be_alone(project) == []
    wait_until(lambda: not cluster.tasks())


def test_the_steps_that_need_all_rows_are_spread(project, cluster):
    project.write("in.csv", CSV)
    steps = {
        "source": SOURCE,
        "some": step("distinct", by=["k", "note"]),
        "few": step("filter", condition="in.k != 2"),
        "joined": step("join", keys=["k"], how="full"),
        "sorted": step("sort", by=["k desc", "note"]),
        "ranked": step("window", by=["note"], fields={"at": "row_number()"}),
        "sink": step("write_csv", path="./out/rows.csv"),
        "totals": step("group", by=["k"], aggregates={"n": "count()"}),
        "profiled": step("profile", report=["./out/profile.json"]),
    }
    hops = ["source -> some -> few", "few.true -> joined.right", "source -> joined.left", "source -> totals"]
    hops += ["joined -> sorted -> ranked -> sink", "sorted -> profiled", "source.error -> profiled.rejected"]
    found = agreed(project, cluster, project.flow(steps, *hops), ["batch_rows=14"])
    assert found["counts"]["totals.out"] == 6
    assert (said_to_be_alone(project), project.last.workers) == ([], 2)
    wait_until(lambda: not cluster.tasks())


def test_a_wrong_guess_at_where_a_record_starts_is_mended(project, cluster):
    """Each note holds lines that look like records."""
    note = '"' + "".join(f"{n},{n},{n},x\n" for n in range(12)) + '"'
    project.write(
        "in.csv", "id,k,x,note\n" + "".join(f"{n},1,2,{note if n % 3 else 'a'}\n" for n in range(9)) + "oops\n"
    )
    steps = {"source": SOURCE | {"line_field": "line"}, "bad": step("dummy")}
    kept = agreed(project, cluster, project.flow(steps, "source.error -> bad"), ["batch_rows=1"])["kept"]
    assert values(kept["source.out"], "line") == [2, 3, 16, 29, 30, 43, 56, 57, 70]
    assert values(kept["source.error"], "error_line") == [83]


def test_the_first_row_that_fails_is_named_and_kept(project, cluster):
    project.write("in.csv", CSV.replace("broken\n", ""))
    project.write("out/rows.csv", "old")
    steps = {"source": SOURCE, "it": step("calculate", fields={"n": "1 // (in.id % 10 - 9)"})}
    flow = project.flow(steps | {"sink": step("write_csv", path="./out/rows.csv")}, "source -> it -> sink")
    found = agreed(project, cluster, flow)
    assert found["message"].startswith("in.csv:18: step it, field n: ")
    assert (values(project.rows("it.error"), "id"), project.text("out/rows.csv")) == ([9], "old")
    assert [path.name for path in (project.folder / "out").iterdir()] == ["rows.csv"]


def test_steps_that_cannot_be_spread_are_named(project, cluster):
    project.write("in.csv", CSV.replace("broken\n", ""))
    steps = {
        "source": SOURCE,
        "numbered": step("sequence"),
        "said": step("log", values={"n": "in.sequence"}),
        "asked": step("sql", sql="SELECT k, sum(sequence) AS total FROM input GROUP BY k ORDER BY k"),
        "own": step("python", code="def transform(rows, context):\n    context.log('hi')\n    return rows.reverse()"),
        "packed": step("write_parquet", path="./out/rows.parquet"),
        "each": step("write_csv", path={"formula": '"./out/" .. (in.k default 9) .. ".csv"'}),
    }
    found = agreed(
        project, cluster, project.flow(steps, "source -> numbered -> said -> asked -> own -> packed -> each")
    )
    assert len(found["files"]) == 7
    assert said_to_be_alone(project) == ["numbered", "asked", "own", "each"]
    assert re.findall("(?:said|own): (.*)", project.log) == [*(f"n={n}" for n in range(1, 38)), "hi"]


def test_a_key_with_too_many_rows_for_a_task_is_merged_where_it_can_spill(project, cluster):
    steps = {"source": numbers(30_000), "it": step("group", aggregates={"middle": "median(in.n)"})}
    found = project.run(project.flow(steps, "source -> it"), engine=["memory=1MB"], cluster=cluster.address, capture=1)
    assert (found["it.out"], project.rows("it")) == (1, [{"middle": 14999.5}])
    assert "step it cannot be spread, as the rows that belong together are too many for one task" in project.log


def test_files_of_each_kind_are_read_by_the_workers(project, cluster):
    frame = pl.DataFrame({"n": range(50), "text": [f"é\n{n}" for n in range(50)]})
    project.write("in/a.jsonl", "\n" + frame.write_ndjson() + "{oops\n")
    project.write("in/b.jsonl.gz", gzip.compress(frame.write_ndjson().encode()))
    frame.write_parquet(project.folder / "in/c.parquet", row_group_size=35)
    frame.write_parquet(project.folder / "in/d.parquet", row_group_size=3)
    frame.write_excel(project.folder / "in/e.xlsx")
    steps = {
        "listed": rows({"path": "in/*.jsonl*"}),
        "json": step("read_json", path={"formula": "in.path"}, line_field="line"),
        "parquet": step("read_parquet", path="./in/*.parquet", line_field="line"),
        "excel": step("read_excel", path="./in/e.xlsx", line_field="line"),
        "sink": step("write_csv", path="./out/all.csv"),
        "bad": step("dummy"),
    }
    hops = ["listed -> json -> sink", "parquet -> sink", "excel -> sink", "json.error -> bad"]
    found = agreed(project, cluster, project.flow(steps, *hops))
    assert (found["counts"]["sink.out"], values(found["kept"]["bad.out"], "error_line")) == (250, [52])
    assert (said_to_be_alone(project), "skipped 1 blank line" in project.log) == ([], True)


@pytest.mark.parametrize("had", ["n\n7", "n\r\n7\r\n"])
def test_a_file_is_appended_to_in_its_own_way(project, cluster, had):
    project.write("out/rows.csv", had)
    steps = {"source": numbers(20), "sink": step("write_csv", path="./out/rows.csv", mode="append")}
    [content] = agreed(project, cluster, project.flow(steps, "source -> sink"))["files"].values()
    assert content.decode().split("\r\n" if "\r" in had else "\n") == ["n", "7", *map(str, range(20)), ""]


def test_two_places_cannot_write_one_file(project, cluster):
    steps = {"source": numbers(1), "a": step("write_csv", path="./out/0.csv")}
    steps["b"] = step("write_csv", path={"formula": '"./out/" .. in.n .. ".csv"'})
    assert "this phase writes it twice" in project.fail(
        project.flow(steps, "source -> a -> b"), cluster=cluster.address
    )
    assert project.files() == set()


def test_a_source_stops_when_nothing_wants_its_rows(project, cluster):
    steps = {"source": numbers(10**15), "few": step("limit", count=20)}
    found = project.run(project.flow(steps, "source -> few"), engine=SMALL, cluster=cluster.address)
    assert (found["source.out"], found["few.out"], "step source stops early" in project.log) == (24, 20, True)


@on("postgresql")
def test_a_database_commits_with_the_files_and_its_cursor_is_kept(db, cluster):
    db.sql("CREATE TABLE a (n bigint PRIMARY KEY)", "INSERT INTO a SELECT generate_series(1, 30)")
    steps = {"new": read(table="a", cursor="n"), "load": write()}
    steps["sink"] = step("write_csv", path="./rows.csv", mode="replace", phase=1)
    options = {"engine": SMALL, "cluster": cluster.address}
    assert db.run(steps, "new -> load -> sink", **options)["sink.out"] == 30
    db.sql("INSERT INTO a VALUES (31)")
    broken = steps | {"sink": execute("SELECT 1 / 0")}
    assert db.fail(broken, "new -> load -> sink", **options).endswith("No output was changed.")
    db.run(steps, "new -> load -> sink", **options)
    assert (db.sql("SELECT count(*), max(n) FROM t"), db.project.text("rows.csv")) == ([(31, 31)], "n\n31\n")


def test_a_secret_reaches_neither_the_history_nor_the_logs_of_dask(project, cluster, monkeypatch):
    monkeypatch.setenv("KEY", "hush-hush")
    code = "def transform(rows, context):\n    context.log(rows['key'][0])\n    raise ValueError(rows['key'][0])"
    steps = {"source": step("generate", fields={"key": "params.key"}), "it": step("python", code=code)}
    flow = project.flow(steps, "source -> it", parameters={"key": {"default": {"secret": "KEY"}}})
    assert "ValueError: ***" in project.fail(flow, cluster=cluster.address)
    assert (project.rows("source"), "it: ***" in project.log) == ([{"key": "***"}], True)
    assert "hush" not in "".join(map(cluster.log, cluster.processes)) + project.text(".headrace/runs/1/log")


def test_a_worker_does_not_keep_an_earlier_version_of_a_users_module(project, cluster):
    project.write(
        "own.py", "import rates\ndef transform(rows, context):\n    return rows.with_columns(rate=rates.RATE)"
    )
    flow = project.flow({"source": numbers(1), "it": step("python", file="./own.py")}, "source -> it")
    for rate in (7, 19):
        project.write("rates.py", f"RATE = {rate}")
        project.run(flow, cluster=cluster.address, node="ant")
        assert project.rows("it") == [{"n": 0, "rate": rate}]


def test_a_new_file_is_as_private_as_the_client_would_make_it(project, cluster):
    flow = project.flow({"source": numbers(1), "sink": step("write_parquet", path="./out.parquet")}, "source -> sink")
    project.command("run", flow, "--cluster", cluster.address, umask=0o077)
    assert (project.folder / "out.parquet").stat().st_mode & 0o777 == 0o600


def test_a_program_gives_and_takes_rows(project, cluster):
    steps = {"given": step("input"), "it": step("sort", by=["n desc"]), "taken": step("output")}
    flow = headrace.Flow.load(project.flow(steps, "given -> it -> taken"))
    run = flow.run(inputs={"given": pl.DataFrame({"n": range(30)})}, engine={"batch_rows": 8}, cluster=cluster.address)
    assert run.outputs["taken"]["n"].to_list() == list(range(29, -1, -1))
    assert headrace.Run.load().workers == run.workers > 0


def test_standard_input_and_output_are_the_clients(project, cluster):
    steps = {"source": step("read_csv", path="-"), "it": step("sort", by=["n"]), "sink": step("write_json", path="-")}
    done = project.command(
        "run", project.flow(steps, "source -> it -> sink"), "--cluster", cluster.address, input="n\n2\n1\n"
    )
    assert json.loads(done.stdout) == [{"n": 1}, {"n": 2}]
    assert "step source runs in this process" in done.stderr
