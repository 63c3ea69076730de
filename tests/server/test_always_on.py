import os
import signal
import socket

import pytest
from always_on_support import READ, WATCH
from served_flow import AlwaysOnFlow
from servers import free_port
from support import numbers, step, values, wait_until

NOTE_PID = (
    "import os, pathlib\npathlib.Path('pid').write_text(str(os.getpid()))\ndef transform(rows, context): return rows"
)


def test_steps_are_started_stopped_disabled_and_run_once(site):
    steps = {"source": numbers(2), "out": step("write_csv", path="./steps.csv", queue={"max_rows": 2})}
    flow, hop = AlwaysOnFlow(site, "steps", steps, "source -> out"), "source.out -> out.in"
    assert (flow.state["is_running"], flow.statuses) == (False, ["stopped", "stopped"])
    assert flow.do("start", "source")["is_running"]
    flow.do("once", "source")
    wait_until(lambda: flow.waiting == {hop: 2})
    assert site.metric("queue_full", flow=flow.name, queue=hop) == site.metric("flow_up", flow=flow.name) == 1
    page = site.analyst.get(f"queues/{flow.name}", queue=hop, offset=1)
    assert (page["fields"], page["total"], page["rows"]) == ([{"name": "n", "type": "long"}], 2, [{"n": 1}])
    flow.do("disable", "out")
    assert "disabled" in flow.do("start", "out", status=422)
    assert "is running" in site.dev.delete(f"flows/{flow.name}", 409, version="any")
    flow.do("enable", "out")
    assert flow.statuses == ["running", "stopped"]
    flow.do("start")
    wait_until(lambda: flow.lines() == ["0", "1"])
    flow.do("stop", "out")
    flow.do("once")
    wait_until(lambda: flow.waiting == {hop: 2})
    assert 'Did you mean "out"' in flow.do("stop", "uot", status=422)
    assert (flow.do("stop")["is_running"], flow.waiting) == (False, {hop: 2})
    assert "rows waiting" in site.dev.delete(f"flows/{flow.name}", 409, version="any")
    flow.do("disable")
    assert (flow.statuses, "disabled" in site.dev.post("runs", 409, flow=flow.name)) == (["disabled"] * 2, True)


def test_a_whole_flow_is_run_once_and_ends(site):
    site.write("in/a.csv", "n\n5\n")
    steps = {
        "watch": WATCH,
        "read": READ,
        "tick": numbers(1) | {"schedule": {"every": "1h"}},
        "out": step("write_csv", path="./once.csv"),
    }
    flow = AlwaysOnFlow(site, "once", steps, "watch -> read", "read -> out", "tick -> out")
    assert site.dev.ended(flow.do("once")["run"]["run_id"])["status"] == "FINISHED_OK"
    assert sorted(flow.lines()) == ["0", "5"]


def test_error_rows_wait_with_a_warning_and_can_be_retried_or_dropped(site):
    steps = {"source": numbers(2), "it": step("calculate", fields={"m": "1 // (in.n + params.more)"})}
    flow = AlwaysOnFlow(site, "failing", steps, "source -> it", parameters={"more": 0})
    flow.do("start")
    flow.do("once", "source")
    wait_until(lambda: flow.waiting == {"it.error": 1} and flow.state["steps"]["it"]["warnings"])
    assert "zero" in flow.state["steps"]["it"]["warnings"][0]["message"]
    assert "zero" not in str(site.operator.get(f"always-on/{flow.name}"))
    assert "role dev" in site.operator.post(f"queues/{flow.name}", 403, verb="empty", queue="it.error")
    flow.do("start", parameters={"more": 1}, status=409)
    flow.do("stop")
    run = flow.do("start", parameters={"more": 1})["run"]
    assert site.operator.post(f"queues/{flow.name}", verb="retry", queue="it.error") == {"rows": 1, "left": 0}
    wait_until(lambda: flow.state["run"]["gates"].get("it.out") == 1)
    assert site.dev.rows(run, "it") == [{"n": 0, "m": 1}]
    flow.do("stop", "it")
    flow.do("once", "source")
    wait_until(lambda: flow.waiting)
    assert site.dev.post(f"queues/{flow.name}", verb="empty", queue="source -> it")["rows"] == 2
    flow.do("stop")
    flow.do("start")
    wait_until(lambda: flow.state["run"]["parameters"] == {"more": "1"})
    flow.do("stop")


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_what_was_running_resumes_after_a_restart(own_site, how):
    site = own_site.start()
    steps = {"watch": WATCH, "read": READ, "out": step("write_csv", path="./$(name).csv"), "idle": step("dummy")}
    flow = AlwaysOnFlow(
        site, "kept", steps, "watch -> read", "read -> out", "read -> idle", parameters={"name": "other"}
    )
    stopped = AlwaysOnFlow(site, "stopped", {"source": numbers(1)})
    stopped.do("start")
    stopped.do("stop")
    flow.do("start", parameters={"name": "kept"})
    flow.do("stop", "idle")
    site.write("in/a.csv", "n\n1\n")
    wait_until(lambda: flow.lines() == ["1"])
    getattr(site.process, how)()
    site.process.wait()
    site.start()
    wait_until(lambda: len(site.dev.get("runs", flow=flow.name)) == 2)
    site.write("in/b.csv", "n\n2\n")
    wait_until(lambda: flow.lines() == ["1", "2"])
    assert (flow.state["steps"]["idle"]["status"], flow.waiting["read.out -> idle.in"]) == ("stopped", 2)
    assert (flow.state["run"]["started_by"], stopped.state["is_running"]) == ("operator", False)


def test_a_flow_that_dies_is_started_again_but_not_one_that_is_ended_or_fails(own_site):
    site = own_site.start()
    flow = AlwaysOnFlow(site, "mortal", {"source": numbers(1), "note": step("python", code=NOTE_PID)}, "source -> note")
    flow.do("start")
    flow.do("once", "source")
    wait_until(lambda: flow.state["run"]["gates"].get("note.out"))
    os.kill(int(site.text("pid")), signal.SIGKILL)
    wait_until(lambda: values(site.dev.get("runs"), "status") == ["RUNNING", "ABORTED"])
    site.command("runs", "kill", "last")
    with socket.create_server(("127.0.0.1", 0)) as other:
        deaf = AlwaysOnFlow(site, "deaf", {"it": step("http_listen", port=other.getsockname()[1])})
        assert site.dev.ended(deaf.do("start")["run"]["run_id"])["status"] == "ERROR"
    for name in (flow.name, deaf.name):
        # That is refused for as long as it is to be started again.
        path, version = f"/api/flows/{name}", {"version": site.dev.get(f"flows/{name}")["version"]}
        wait_until(
            lambda path=path, version=version: (
                site.client.delete(path, params=version, headers=site.dev.headers).is_success
            )
        )
    assert len(site.dev.get("runs")) == 3


def test_an_edit_that_would_strand_rows_keeps_it_from_starting(site):
    flow = AlwaysOnFlow(site, "edited", {"source": numbers(1), "old": step("dummy")}, "source -> old")
    flow.do("once", "source")
    wait_until(lambda: flow.waiting)
    flow.do("stop")
    site.flow({"source": numbers(1), "new": step("dummy")}, "source -> new", file=flow.name)
    assert "no longer has that queue" in site.dev.post(f"always-on/{flow.name}", 422, verb="start")
    site.dev.post(f"queues/{flow.name}", verb="move", queue="source.out -> old.in", target="source.out -> new.in")
    flow.do("start")
    wait_until(lambda: flow.state["run"]["gates"].get("new.out") == 1)
    flow.do("stop")


def test_a_flow_stays_disabled_whatever_its_steps_are_called(site):
    flow = AlwaysOnFlow(site, "paused", {"old": numbers(1)})
    flow.do("disable")
    site.flow({"new": numbers(1)}, file=flow.name, schedule={"every": "10ms"})
    wait_until(lambda: f"{flow.name} is not run on its schedule" in site.output)
    assert "is disabled" in flow.do("start", status=409)
    [listed] = (each for each in site.dev.get("flows") if each["flow"] == flow.name)
    assert (listed["is_disabled"], listed["next_run"], listed["last_run_id"]) == (True, None, None)


def test_it_can_be_watched_and_stopped_whatever_becomes_of_its_files(own_site):
    site = own_site.start()
    site.flow({"in": step("input"), "out": step("output")}, "in -> out", file="part.flow.json")
    flow = AlwaysOnFlow(
        site, "live", {"source": numbers(1), "part": step("subflow", flow="./part.flow.json")}, "source -> part"
    )
    assert not flow.do("start")["is_outdated"]
    flow.do("stop", "part")
    assert flow.statuses == ["running", "stopped", "stopped"]
    site.write("headrace.yaml", "x: [")
    assert "not valid YAML" in site.dev.get("project", 422)
    assert site.metric("flow_up", flow=flow.name) == 1
    (site.folder / flow.name).unlink()
    assert flow.state["is_outdated"]
    assert not flow.do("stop")["is_running"]


def test_a_flow_with_a_password_is_outdated_only_once_it_is_changed(site):
    steps = {"source": numbers(1), "get": step("http_listen", port=free_port(), token="hunter2")}
    flow = AlwaysOnFlow(site, "guarded", steps)
    assert not flow.do("start")["is_outdated"]
    site.write(flow.name, site.text(flow.name).replace("hunter2", "hunter3"))
    assert flow.state["is_outdated"]
    flow.do("stop")


def test_a_start_is_not_lost_to_a_flow_that_is_being_run_once(site):
    flow = AlwaysOnFlow(site, "slow", {"source": numbers(1), "wait": step("sleep", duration="1h")}, "source -> wait")
    flow.do("once")
    assert "is being run once" in flow.do("start", status=409)
    flow.do("stop")


def test_a_long_lived_run_outlasts_those_that_ended_before_it(own_site):
    site = own_site
    site.write("headrace.yaml", "history: {keep_runs: 2}\n")
    flow = AlwaysOnFlow(site.start(), "old", {"source": numbers(1)})
    run_id = flow.do("start")["run"]["run_id"]
    for _ in range(2):
        site.dev.run(site.flow({"it": numbers(1)}).name)
    site.operator.post(f"runs/{run_id}/stop")
    site.dev.run("main.flow.json")
    wait_until(lambda: values(site.dev.get("runs"), "run_id") == [4, run_id])
