"""The kernel keeps confined steps inside the allowed folders even if the engine's own checks are missing."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest
from support import ROOT, rows, step

from headrace.settings import sandbox

ROW = rows({"n": 1})
OUT = step("write_csv", path="./out.csv")


@pytest.fixture
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside").resolve()
    (folder / "private.csv").write_text("secret\nvalue\n")
    pl.DataFrame({"secret": ["value"]}).write_parquet(folder / "private.parquet")
    with closing(sqlite3.connect(folder / "private.db")) as db:
        db.execute("CREATE TABLE t AS SELECT 'value' AS secret")
    return folder


def unchecked(project, *words, allowed=""):
    folder = str(project.folder)
    policy = sandbox.SandboxPolicy(folder, f"{folder}/.headrace", [str(project.folder / allowed)], [], "ada started it")
    environment = os.environ | {sandbox.VARIABLE: policy.as_text()}
    command = [sys.executable, "-P", ROOT / "tests/unchecked_command.py", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("source", "action"),
    [
        (step("read_csv", path="OUTSIDE/private.csv"), OUT),
        (step("read_parquet", path="OUTSIDE/private.parquet"), OUT),
        (step("read_sql", database="db", sql="SELECT * FROM t"), OUT),
        (ROW, step("write_csv", path="OUTSIDE/new.csv")),
        (rows({"path": "OUTSIDE/private.csv"}), step("delete_files")),
        (rows({"path": "OUTSIDE/private.csv"}), step("copy_files", to="./out.csv")),
    ],
)
def test_a_run_reaches_no_file_outside(project, outside, source, action):
    services = {"db": {"type": "database", "url": "sqlite:///OUTSIDE/private.db"}}
    path = project.flow({"source": source, "action": action}, "source -> action", services=services)
    path.write_text(path.read_text().replace("OUTSIDE", str(outside)))
    done = unchecked(project, "run", path)
    assert (done.returncode, "and by Landlock" in done.stderr) == (1, True), done.stderr
    assert "permission denied" in done.stderr or "unable to open" in done.stderr
    assert (len(list(outside.iterdir())), (project.folder / "out.csv").exists()) == (3, False)


def test_an_always_on_flow_reaches_no_file_outside(project, outside):
    path = project.flow({"source": step("read_csv", path=f"{outside}/private.csv"), "out": OUT}, "source -> out")
    done = unchecked(project, "start", path, "--until-idle", "--once", "source")
    assert (done.returncode, "permission denied" in done.stderr) == (1, True), done.stderr
    assert not (project.folder / "out.csv").exists()


def test_steps_work_inside_and_a_trusted_command_and_its_job_reach_outside(project, outside):
    project.write("in/a.csv", "n,day\n2,2027-01-02\n1,2027-01-01\n")
    copy = step("run_command", command=["cp", f"{outside}/private.csv", f"{outside}/copy.csv"])
    project.flow({"copy": copy}, file="job.flow.json")
    zoned = 'time.parser("uuuu-MM-dd", default_tz: "Asia/Tokyo")(in.day as string)'
    steps = {
        "read": step("read_csv", path="./in/*.csv"),
        "year": step("calculate", fields={"year": zoned}),
        "sorted": step("sql", sql="SELECT * FROM input ORDER BY n"),
        "book": step("write_excel", path="./out/a.xlsx"),
        "columns": step("write_parquet", path="./out/a.parquet"),
        "table": step("write_table", database="db", table="t", mode="upsert", keys=["n"], create=True),
        "files": step("list_files", path="./in/*.csv"),
        "done": step("move_files", to="./done/", phase=1),
        "job": step("run_flow", flow="./job.flow.json"),
    }
    hops = ["read -> year", "year -> sorted", "sorted -> book", "book -> columns", "columns -> table", "files -> done"]
    path = project.flow(steps, *hops, services={"db": {"type": "database", "url": "sqlite:///./a.db"}})
    done = unchecked(project, "run", path)
    assert (done.returncode, "and by Landlock" in done.stderr) == (0, True), done.stderr
    assert pl.read_parquet(project.folder / "out/a.parquet")["n"].to_list() == [1, 2]
    assert (project.folder / "done/a.csv").exists()
    assert (outside / "copy.csv").read_text() == "secret\nvalue\n"


def test_the_first_run_of_a_nested_project_can_make_its_state(project):
    project.write("inner/headrace.yaml", "headrace: 1\n")
    project.write("data/a.csv", "n\n1\n")
    path = project.flow({"new": step("list_files", path="../data/*", only_new=True)}, file="inner/main.flow.json")
    done = unchecked(project, "run", path, allowed="data")
    assert (done.returncode, "and by Landlock" in done.stderr) == (0, True), done.stderr


def test_a_trusted_python_step_still_reads_outside(project, outside):
    code = f"import polars as pl\ndef transform(rows, context): return pl.read_csv('{outside}/private.csv')"
    path = project.flow({"source": ROW, "code": step("python", code=code), "out": OUT}, "source -> code", "code -> out")
    assert "confined by Headrace's checks only" in unchecked(project, "run", path).stderr
    assert project.text("out.csv") == "secret\nvalue\n"
