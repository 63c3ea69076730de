import json
import os
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest
from server_support import flow_text
from support import numbers, step, wait_until

from headrace.connectors.database.incremental.progress import digest
from headrace.state.progress import progress_files

LOAD = """\
headrace: 1
parameters:
  report: {type: path, default: ./out/report.csv}  # typed
  folder: ./in
schedule: {every: 10h}
steps:
  # Only what is new.
  files: {type: list_files, path: $(folder)/*.csv, only_new: true}
  read: {type: read_csv, path: {formula: in.path}, keep: [], fields: {n: long}}
  all: {type: write_csv, path: $(report), mode: replace}
hops:
  - files -> read
  - read -> all
"""
LOAD_TEST = """\
headrace: 1
tests:
  few:
    # Two rows.
    overrides: {files.path: ./in/a.csv}
    expect: {files: {count: 1}, all.out: {count: 2}}
"""
PART = """\
headrace: 1
steps:
  files: {type: list_files, path: ./in/*.csv, only_new: true}
  read: {type: read_csv, path: {formula: in.path}, keep: [], fields: {n: long}}
  out: {type: output}
hops: [files -> read, read -> out]
"""
CODE = step("python", code="def transform(rows, context): return rows")


def version(site, flow):
    return site.dev.get(f"flows/{flow}")["version"]


def rename(site, flow, to, status=None, by="admin", route="renames", **more):
    return getattr(site, by).post(route, status, flow=flow, version=version(site, flow), to=to, **more)


def save(site, flow, text, steps, status=None, by="admin", **more):
    return getattr(site, by).post(
        "renames", status, flow=flow, version=version(site, flow), text=text, steps=steps, **more
    )


def entry(site, flow):
    return next((each for each in site.viewer.get("flows") if each["flow"] == flow), {})


def document(site, flow):
    return site.dev.get(f"flows/{flow}")["document"]


def test_a_moved_flow_keeps_its_files_progress_schedule_tests_and_callers(site):
    old, new = "m/load.flow.yaml", "m/daily/sales.flow.yaml"
    site.write("m/in/a.csv", "n\n1\n2\n")
    (site.folder / old).write_bytes(b"\xef\xbb\xbf" + LOAD.replace("\n", "\r\n").encode())
    (site.folder / old).chmod(0o600)
    site.write("m/load.test.yaml", LOAD_TEST)
    site.write("m/t/more.test.yaml", "headrace: 1\nflow: ../load.flow.yaml  # it\ntests: {a: {}}\n")
    caller = "headrace: 1\non_failure: m/load.flow.yaml\nsteps:\n  # Nightly.\n"
    caller += "  job: {type: run_flow, flow: ./load.flow.yaml}\n"
    site.write("m/caller.flow.yaml", caller)
    site.flow({"job": step("run_flow", flow={"formula": '"./" + "load.flow.yaml"'})}, file="m/computes.flow.json")
    first = site.admin.run(old)
    wait_until(lambda: entry(site, old).get("next_run"))
    due = entry(site, old)["next_run"]
    site.operator.post(f"always-on/{old}", verb="disable")

    preview = rename(site, old, new, route="drafts/rename")
    assert [(each["file"], each["to"]) for each in preview["files"]] == [
        (old, new),
        ("m/caller.flow.yaml", "m/caller.flow.yaml"),
        ("m/load.test.yaml", "m/daily/sales.test.yaml"),
        ("m/t/more.test.yaml", "m/t/more.test.yaml"),
    ]
    assert preview["notes"] == [
        "If rows give step read a path that starts with ./, it is read from the new folder.",
        "m/computes.flow.json may compute the old name at step job, which is not changed.",
    ]
    assert not (site.folder / "m/daily").exists()

    done = rename(site, old, new, drafts={"m/caller.flow.yaml": f"{caller}name: Unsaved\n", "m/bad.flow.yaml": "["})
    moved = LOAD.replace("./", "../")
    assert (site.folder / new).read_bytes() == b"\xef\xbb\xbf" + moved.replace("\n", "\r\n").encode()
    assert (site.folder / new).stat().st_mode & 0o777 == 0o600
    assert not any((site.folder / each).exists() for each in (old, "m/load.test.yaml"))
    assert site.text("m/daily/sales.test.yaml") == LOAD_TEST.replace("./", "../")
    assert "flow: ../daily/sales.flow.yaml  # it\n" in site.text("m/t/more.test.yaml")
    assert site.text("m/caller.flow.yaml") == caller.replace("load.", "daily/sales.")
    assert {name: each["text"] for name, each in done["drafts"].items()} == {
        "m/caller.flow.yaml": site.text("m/caller.flow.yaml") + "name: Unsaved\n"
    }
    assert (entry(site, new)["is_disabled"], entry(site, new)["last_run_id"]) == (True, first["run_id"])
    site.operator.post(f"always-on/{new}", verb="enable")
    assert entry(site, new)["next_run"] == due
    site.write("m/in/b.csv", "n\n3\n")
    assert site.admin.run("m/caller.flow.yaml")["status"] == "FINISHED_OK"
    assert site.text("m/out/report.csv") == "n\n3\n"


def test_each_kind_of_path_means_the_same_file_after_a_move(site):
    def flow(here, inside):
        return {
            "rows": step("write_csv", path={"formula": f'"{here}/out/" + in.name'}),
            "plain": step("write_csv", path="out/./a.csv"),
            "inside": step("read_csv", path=f"{inside}/a$(x).csv"),
            "text": step("log", message="./not a path"),
            "tool": step("run_command", command=[f"{here}/tool", "./argument"], workdir=here),
            "sub": step("subflow", flow=f"{here}/part.flow.json", parameters={"typed": f"{here}/a", "untyped": "./a"}),
            "job": step("run_flow", flow=f"{here}/part.flow.json", set={"r.path": f"{here}/a.csv"}),
        }

    site.flow({"r": step("read_csv", path="$(typed)")}, file="k/part.flow.json", parameters={"typed": {"type": "path"}})
    services = {"named": step("database", url="sqlite:///./x.db"), "unnamed": step("database")}
    site.flow(flow(".", "./deep"), file="k/all.flow.json", services=services, parameters={"x": "./x"})
    rename(site, "k/all.flow.json", "k/deep/all.flow.json", by="dev")
    moved = document(site, "k/deep/all.flow.json")
    assert moved["steps"] == flow("..", ".")
    assert [each["url"] for each in moved["services"].values()] == ["sqlite:///../x.db", "sqlite:///../unnamed.db"]
    assert moved["parameters"] == {"x": "./x"}
    rename(site, "k/deep/all.flow.json", "k/all.flow.json")
    assert document(site, "k/all.flow.json")["steps"] == flow(".", "./deep")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ({"w": step("write_csv", path={"formula": 'if in.a then "./a" else "./b"'})}, "step w builds a relative path"),
        (
            {"r": step("rows", rows=[{"p": "./a.csv"}]), "w": step("read_csv", path={"formula": "in.p"})},
            "step r may give its relative path to step w",
        ),
        (
            {"r": step("read_csv", path="$(DATA)/a.csv")},
            "the parameter DATA, which is a relative path in r/headrace.yaml",
        ),
        ({"j": step("run_flow", flow={"formula": "in.j"}, parameters={"a": "./a"})}, "a flow that is not known yet"),
        ({"p": step("from_a_plugin", file="./a")}, "step p has an unknown type"),
        ({"r": step("list_files", path="./link/*.csv", only_new=True)}, "could read them all again"),
    ],
)
def test_a_move_that_would_change_what_a_path_means_is_refused(site, steps, reason):
    site.write("r/headrace.yaml", "parameters: {DATA: ./data}\n")
    if not os.path.lexists(link := site.folder / "r/link"):
        link.symlink_to(site.folder)
    site.flow(steps, file="r/a.flow.json")
    assert reason in rename(site, "r/a.flow.json", "r/b/a.flow.json", 422)
    assert rename(site, "r/a.flow.json", "r/b.flow.json", route="drafts/rename")["files"][0]["replacements"] == []


def test_a_rename_replaces_nothing_and_stays_in_its_project(site):
    for name in ("a", "taken"):
        site.flow({"n": numbers(1)}, file=f"n/{name}.flow.json")
    site.write("n/a.test.yaml", "headrace: 1\ntests: {a: {}}\n")
    site.write("n/orphan.test.yaml", "mine")
    site.write("n/own/headrace.yaml", "headrace: 1\n")
    before = site.text("n/a.flow.json")
    for to, status, reason in [
        ("n/taken.flow.json", 409, "n/taken.flow.json is there already"),
        ("n/orphan.flow.json", 409, "n/orphan.test.yaml is there already"),
        ("n/own/a.flow.json", 422, "another project"),
        ("n/a.flow.yaml", 422, "must end in .flow.json"),
        ("n/taken.flow.json/a.flow.json", 422, "is a file"),
        ("n/$(x).flow.json", 422, "cannot hold $("),
        (f"n/new/{'x' * 250}.flow.json", 422, "255 bytes at most"),
        ("../a.flow.json", 422, "not a flow's name"),
    ]:
        assert reason in rename(site, "n/a.flow.json", to, status)
    assert "has changed" in site.dev.post("renames", 409, flow="n/a.flow.json", version="old", to="n/b.flow.json")
    assert (site.text("n/a.flow.json"), site.text("n/orphan.test.yaml")) == (before, "mine")


def test_without_a_project_file_only_a_flow_with_no_state_moves_to_another_folder(own_site):
    site = own_site
    (site.folder / "headrace.yaml").unlink()
    site.write("a.csv", "n\n1\n")
    site.flow({"n": numbers(1)}, file="plain.flow.json", on_failure="./plain.flow.json")
    site.flow({"files": step("list_files", path="./*.csv", only_new=True)}, file="new.flow.json")
    site.start().admin.run("new.flow.json")
    assert "would be left behind" in rename(site, "new.flow.json", "sub/new.flow.json", 422)
    assert rename(site, "plain.flow.json", "sub/plain.flow.json")["files"][0]["replacements"] == []
    assert [each["flow"] for each in site.viewer.get("flows")] == ["new.flow.json", "sub/plain.flow.json"]


def test_a_rename_makes_no_file_more_or_less_trusted(site):
    def author(flow):
        return site.admin.get(f"flows/{flow}")["confined_by"]

    site.dev.save("t/devs.flow.json", {"n": numbers(1)})
    site.admin.save("t/admins.flow.json", {"c": CODE, "job": step("run_flow", flow="./devs.flow.json")})
    rename(site, "t/devs.flow.json", "t/by_dev.flow.json", by="dev")
    rename(site, "t/by_dev.flow.json", "t/by_admin.flow.json")
    assert (author("t/by_admin.flow.json"), author("t/admins.flow.json")) == ("dev", None)
    assert "was the name of a confined flow" in rename(site, "t/admins.flow.json", "t/devs.flow.json", 403, "dev")
    rename(site, "t/admins.flow.json", "t/kept.flow.json", by="dev")
    assert author("t/kept.flow.json") is None
    assert document(site, "t/kept.flow.json")["steps"]["job"]["flow"] == "./by_admin.flow.json"

    site.admin.save("t/rows.flow.json", {"r": step("read_csv", path={"formula": "in.path"})})
    assert "step r computes a path" in rename(site, "t/rows.flow.json", "t/x/rows.flow.json", 403, "dev")
    site.admin.save("t/tool.flow.json", {"c": step("run_command", command=["cat", "t/kept.flow.json"])})
    assert "a space or a sign" in rename(site, "t/kept.flow.json", "t/a b.flow.json", 403, "dev")

    text, inner = flow_text({"sub": step("subflow", flow="./sub.flow.json")}), flow_text({"r": numbers(1)})
    with_code = {"t/sub.flow.json": flow_text({"r": CODE})}
    assert "runs code" in save(site, "t/rows.flow.json", text, {"r": "sub/r"}, 403, "dev", subflows=with_code)
    assert "there already" in save(site, "t/rows.flow.json", text, {}, 409, "dev", subflows={"t/kept.flow.json": inner})
    save(site, "t/rows.flow.json", text, {"r": "sub/r"}, by="dev", subflows={"t/sub.flow.json": inner})
    assert (author("t/rows.flow.json"), author("t/sub.flow.json")) == ("dev", "dev")


def test_steps_renamed_in_a_subflow_are_followed_by_the_flows_around_it(site):
    site.write("s/in/a.csv", "n\n1\n")
    site.write("s/part.flow.yaml", PART)
    outer = """\
headrace: 1
steps:
  part: {type: subflow, flow: ./part.flow.yaml}
  failed: {type: filter, condition: in.n > 0}
  from: {type: filter, condition: in.error_step == "part/files", enabled: false}
  all: {type: write_csv, path: ./all.csv, mode: replace}
hops:
  - part -> failed  # the only gate
  - failed.true -> all
  - failed.error -> from
"""
    site.write("s/outer.flow.yaml", outer)
    site.write(
        "s/outer.test.yaml", "headrace: 1\ntests:\n  a: {given: {part/files: [{n: 1}]}, expect: {part: [{n: 1}]}}\n"
    )
    job = step("run_flow", flow="./outer.flow.yaml", set={"part/files.max_errors": 5})
    job["output"] = {"read": "gates.`part/files`.out", "given": "gates.part", "written": "gates.all.out"}
    site.flow({"job": job}, file="s/top.flow.json")
    assert site.admin.run("s/outer.flow.yaml")["status"] == "FINISHED_OK"

    renamed = (
        PART.replace("files", "new files")
        .replace("list_new files", "list_files")
        .replace("  out:", "  rows:")
        .replace("-> out", "-> rows")
    )
    save(site, "s/part.flow.yaml", renamed, {"files": "new files", "out": "rows", "never saved": "rows"})
    assert site.text("s/outer.flow.yaml") == outer.replace("part -> ", "part.rows -> ").replace("/files", "/new files")
    assert "{given: {part/new files: [{n: 1}]}, expect: {part.rows: [{n: 1}]}}" in site.text("s/outer.test.yaml")
    site.write("s/in/b.csv", "n\n2\n3\n")
    run = site.admin.run("s/top.flow.json")
    assert site.admin.rows(run, "job.out") == [{"read": 1, "given": 2, "written": 2}]
    assert site.text("s/all.csv") == "n\n2\n3\n"


def test_waiting_rows_follow_their_steps_into_a_subflow_and_out_again(site):
    def command(verb, *steps, flow="q/main.flow.json"):
        return site.operator.post(f"always-on/{flow}", verb=verb, steps=steps)

    def waiting(flow="q/main.flow.json"):
        return {each["queue"]: each["rows"] for each in site.dev.get(f"always-on/{flow}")["queues"] if each["rows"]}

    writer = step("write_csv", path="./out.csv")
    flat = flow_text({"n": numbers(2), "w": writer}, "n -> w")
    site.write("q/main.flow.json", flat)
    command("start", "n")
    command("once", "n")
    wait_until(lambda: waiting() == {"n.out -> w.in": 2})
    outer = flow_text({"n": numbers(2), "sub": step("subflow", flow="./sub.flow.json")}, "n -> sub")
    subflows = {"q/sub.flow.json": flow_text({"in": step("input"), "w": writer}, "in -> w")}
    assert "is running" in save(site, "q/main.flow.json", outer, {"w": "sub/w"}, 409, subflows=subflows)
    assert "is running" in rename(site, "q/main.flow.json", "q/new.flow.json", 409)
    assert [path.name for path in (site.folder / "q").iterdir()] == ["main.flow.json"]
    command("stop")

    save(site, "q/main.flow.json", outer, {"w": "sub/w"}, subflows=subflows)
    assert waiting() == {"sub/in.out -> sub/w.in": 2}
    save(site, "q/main.flow.json", flat, {"sub/w": "w"})
    rename(site, "q/main.flow.json", "q/new.flow.json")
    assert waiting("q/new.flow.json") == {"n.out -> w.in": 2}
    command("start", "w", flow="q/new.flow.json")
    wait_until(lambda: not waiting("q/new.flow.json"))
    command("stop", flow="q/new.flow.json")
    assert site.text("q/out.csv") == "n\n0\n1\n"
    assert json.loads(site.text("q/new.flow.json")) == json.loads(flat)


def test_a_cursor_on_an_sqlite_file_follows_a_move_once_this_version_has_saved_it(site):
    with closing(sqlite3.connect(site.write("cursor/src.db", b""))) as db:
        db.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    read = step("read_sql", database="src", sql="SELECT * FROM t", cursor="id")
    site.flow({"read": read}, services={"src": {"type": "database"}}, file="cursor/a.flow.json")
    assert site.admin.run("cursor/a.flow.json")["gates"]["read.out"] == 2
    [(path, saved)] = progress_files(site.state, "cursor/a.flow.json")
    path.unlink()
    key = "read." + digest("sqlite:///./src.db", None, None, "id", [])
    name = sha256(json.dumps(["cursor/a.flow.json", key]).encode()).hexdigest()[:32]
    released = {"version": 1, "flow": "cursor/a.flow.json", "step": key, "value": saved["value"]}
    (site.state / "memory" / f"{name}.json").write_text(json.dumps(released))
    assert "saved by version 0.1" in rename(site, "cursor/a.flow.json", "cursor/b/a.flow.json", 422)
    assert site.admin.run("cursor/a.flow.json")["gates"]["read.out"] == 0
    rename(site, "cursor/a.flow.json", "cursor/b/a.flow.json")
    assert site.admin.run("cursor/b/a.flow.json")["gates"]["read.out"] == 0
    site.write("cursor/b/cursor/src.db", (site.folder / "cursor/src.db").read_bytes())
    services = {"src": {"type": "database", "url": "sqlite:///./cursor/src.db"}}
    site.flow({"read": read}, services=services, file="cursor/b/a.flow.json")
    assert site.admin.run("cursor/b/a.flow.json")["gates"]["read.out"] == 2


def test_a_relative_path_from_a_caller_or_an_earlier_run_does_not_come_to_mean_another_file(site):
    site.write("given/in/a.csv", "n\n1\n")
    site.flow({"read": step("read_csv", path="$(dir)/a.csv")}, parameters={"dir": "x"}, file="given/job.flow.json")
    run = site.admin.run("given/job.flow.json", parameters={"dir": "./in"})
    call = step("run_flow", flow="./job.flow.json", parameters={"dir": "$(d)"})
    caller = site.flow({"call": call}, parameters={"d": "./in"}, file="given/main.flow.json")
    wait_until(lambda: "given/main.flow.json" in [each["flow"] for each in site.dev.get("flows")])
    assert "given/main.flow.json computes" in rename(site, "given/job.flow.json", "given/b/job.flow.json", 422)
    caller.unlink()
    rename(site, "given/job.flow.json", "given/b/job.flow.json")
    assert "has since been moved" in site.admin.post(f"runs/{run['run_id']}/rerun", 409)


def test_a_step_is_not_renamed_while_a_flow_that_computes_its_subflow_has_its_progress(site):
    site.write("computed/in/a.csv", "n\n1\n")
    site.write("computed/part.flow.yaml", PART)
    outer = {"part": step("subflow", flow="$(part)"), "out": step("write_csv", path="./out.csv", mode="append")}
    site.flow(outer, "part -> out", file="computed/outer.flow.json")
    assert site.admin.run("computed/outer.flow.json", parameters={"part": "./part.flow.yaml"})["gates"]["out.out"] == 1
    renamed = PART.replace("files:", "new:").replace("[files", "[new")
    assert "could not follow" in save(site, "computed/part.flow.yaml", renamed, {"files": "new"}, 422)
