import contextlib
import os
import pty
import re
import resource
import shlex
import shutil
import signal
import subprocess

import pytest
from support import HEADRACE, ROOT, numbers, rows, step, values, wait_until

SINK = step("write_csv", path="./out.csv")


def endless(project):
    project.write("out.csv", "yesterday\n")
    steps = {"a": numbers(10**15), "few": step("filter", condition="in.n % 100000 == 0"), "sink": SINK}
    return project.flow(steps, "a -> few", "few.true -> sink")


def test_the_example_logs_each_invalid_film_and_says_how_to_see_rows(project):
    shutil.copytree(ROOT / "examples/validate", "my films", ignore=shutil.ignore_patterns(".headrace"))
    done = project.command("run", "my films/validate.flow.yaml")
    assert re.findall(r'Invalid movie title="(.*)" year="(.*)" score="(.*)"', done.stderr) == [
        ("The Deer Hunter", "invalid year: 1878", "ok"),
        ("Brazil", "ok", "invalid score: 950"),
        ("Cape Fear", "missing year", "ok"),
        ("Jackie Brown", "ok", "missing score"),
        ("The Irishman", "invalid year: 2091", "invalid score: -5"),
    ]
    assert re.search(r"is_valid\.true +19\n", done.stderr)
    assert done.stdout == ""
    suggested = shlex.split(done.stderr.rpartition(": headrace ")[2])
    assert project.command(*suggested).stdout.splitlines()[1].split()[:3] == ["1878", "90", "The"]


def test_json_is_the_summary_that_the_history_keeps(project):
    [summary] = project.json("run", project.flow({"a": numbers(3)}))
    listed = {key: value for key, value in summary.items() if key not in ("steps", "outputs")}
    assert list(listed) == [
        "run_id",
        "flow",
        "status",
        "start_time",
        "end_time",
        "duration_ms",
        "error_message",
        "gates",
    ]
    assert (summary["flow"], summary["gates"]) == ("main.flow.json", {"a.out": 3, "a.error": 0})
    assert (project.json("runs", "show", "last"), project.json("runs", "list")) == ([summary], [listed])


def test_flows_run_in_turn_until_one_fails(project):
    first = project.flow({"a": rows({"n": "$(n)"}), "sink": SINK}, "a -> sink", file="1.flow.json")
    steps = {"a": step("read_csv", path="./out.csv"), "b": step("filter", condition="1 // in.n")}
    second = project.flow(steps, "a -> b", file="2.flow.json")
    project.write("out.csv", "stale\nx\n")
    assert values(project.json("run", first, second, first, "-p", "n=0", status=1), "status") == [
        "FINISHED_OK",
        "ERROR",
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["missing.flow.yaml"], "missing.flow.yaml: cannot read it"),
        (["-p", "cuont=1"], 'Did you mean "count"?'),
        (["-p", "count"], "expected NAME=VALUE"),
        (["--param-set", "prod"], 'there is no parameter set "prod"'),
        (["--set", "b.count=1"], 'there is no step "b"'),
        (["--overrides", "none.properties"], "cannot read it"),
        (["--engine", "paralelism=1"], 'Did you mean "parallelism"?'),
        (["--engine", "memory=lots"], "is not a size"),
        (["--timeout", "5"], "is not a duration"),
        (["--capture", "some"], "or `all`"),
        (["--workdir", "nowhere"], "no such file or directory"),
    ],
)
def test_a_wrong_call_runs_nothing(project, words, said):
    flow = project.flow({"a": step("generate", count="$(count)")}, parameters={"count": 1})
    assert said in project.command("run", flow, *words, status=2).stderr
    assert not project.state.exists()


def test_set_beats_an_overrides_file_and_both_are_from_the_workdir(project):
    project.write("work/my data.csv", "n\n1\n")
    project.write("paths", "# where things are\n\na.path = my data.csv\r\nsink.path=lost.csv\n")
    project.flow({"a": step("read_csv", path="./in.csv"), "sink": SINK}, "a -> sink")
    project.command(
        "run", "main.flow.json", "--overrides", "paths", "--set", "sink.path=./won.csv", "--workdir", "work"
    )
    assert {path.name for path in (project.folder / "work").iterdir()} == {"my data.csv", "won.csv"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_changes_nothing_and_leaves_nothing(project, how):
    child = project.spawn("run", endless(project))
    wait_until(lambda: len(project.files()) == 2)
    assert project.json("runs", "show", "last")[0]["status"] == "RUNNING"
    child.send_signal(how)
    assert child.wait(30) == (-9 if how == signal.SIGKILL else 130)
    assert project.json("runs", "show", "last")[0]["status"] == "ABORTED"
    if how == signal.SIGKILL:
        project.run(project.flow({"other": rows()}))
    assert (project.text("out.csv"), project.files()) == ("yesterday\n", {"out.csv"})
    assert not (project.state / "runs/1/scratch").exists()


def test_a_live_runs_files_survive_another_runs_clearing_up(project):
    project.spawn("run", endless(project))
    wait_until(lambda: len(project.files()) == 2)
    project.run(project.flow({"other": rows()}, file="main.flow.yaml"))
    assert len(project.files()) == 2


def test_a_timeout_stops_a_busy_run(project):
    assert project.json("run", endless(project), "--timeout", "500ms", status=124)[0]["status"] == "TIMEOUT"
    assert (project.text("out.csv"), project.files()) == ("yesterday\n", {"out.csv"})


@pytest.mark.parametrize("source", [step("read_csv", path="./pipe"), numbers(1)], ids=["reading", "writing"])
def test_a_timeout_stops_a_run_that_is_blocked_on_a_pipe(project, source):
    os.mkfifo("pipe")
    flow = project.flow({"a": source, "b": step("write_csv", path="./pipe")}, "a -> b")
    project.command("run", flow, "--timeout", "300ms", status=124)


@pytest.mark.parametrize(("mode", "count"), [("replace", 500_000), ("append", 100_000)])
def test_a_full_disk_fails_the_run_and_keeps_the_old_output(project, mode, count):
    old = "n\n" + "0\n" * 400_000
    project.write("out.csv", old)
    flow = project.flow({"a": numbers(count), "sink": {**SINK, "mode": mode}}, "a -> sink")
    # A limit on file size fails a write as a full disk does, and needs no privileges.
    done = project.command(
        "run", flow, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)
    )
    assert "cannot write out.csv: file too large\nNo output was changed." in done.stderr
    assert (project.text("out.csv") == old, project.files()) == (True, {"out.csv"})


def test_a_terminal_gets_a_progress_bar_with_rows_a_second(project):
    ours, theirs = pty.openpty()
    child = subprocess.Popen([*HEADRACE, "run", endless(project)], stderr=theirs, env={**os.environ, "TERM": "xterm"})
    project.children.append(child)
    os.close(theirs)
    seen = b""
    while b"rows/s" not in seen:
        seen += os.read(ours, 4096)
    child.terminate()
    with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            seen += more
    assert re.search(r"░+ +0% +[\d,]+ rows +[\d,]+ rows/s.*few\.true", seen.decode(), re.DOTALL)
