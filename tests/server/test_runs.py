import json
import shutil
import subprocess

import pytest
from job_support import is_alive, pid_in
from support import ROOT, numbers, rows, step, values, wait_until

WAIT = """
import os, time
def transform(rows, context):
    while not os.path.exists("go"):
        time.sleep(0.02)
    return rows
"""


def events(site, caller, run_id, **headers):
    with site.client.stream("GET", f"/api/runs/{run_id}/events", headers=caller.headers | headers) as answer:
        event = {}
        for line in answer.iter_lines():
            # A line that starts with a colon only keeps the connection alive.
            if line and not line.startswith(":"):
                event |= [line.split(": ", 1)]
            elif event and not line:
                yield event["event"], json.loads(event["data"]), event.get("id")
                event = {}


def test_a_run_takes_parameters_as_they_are_and_is_in_the_history(site):
    declared = {"n": {"type": "long"}, "text": {"type": "string"}, "day": {"type": "date"}, "tags": {"type": "list"}}
    fields = {name: f"params.{name}" for name in (*declared, "REGION")}
    site.flow({"it": step("generate", fields=fields)}, file="given.flow.json", parameters=declared)
    site.dev.put("parameter-sets/prod", values={"REGION": "us"})
    given = {"n": 2**62 + 1, "text": "{secret: PATH} $(n) --help", "day": "2024-02-29", "tags": ["a", "007"]}
    run = site.dev.run("given.flow.json", parameters=given, parameter_sets=["prod"])
    assert (run["status"], run["started_by"], site.dev.rows(run, "it")) == (
        "FINISHED_OK",
        "dev",
        [given | {"REGION": "us"}],
    )
    assert site.dev.get("runs", flow="given.flow.json") == [
        {key: run[key] for key in run if key not in ("steps", "failed_step", "failed_gate")}
    ]
    assert site.json("runs", "show", run["run_id"])[0]["gates"] == run["gates"]
    before = site.text("given.flow.json")
    site.flow({}, file="given.flow.json")
    assert site.dev.get(f"runs/{run['run_id']}/flow")["text"] == before


def test_a_run_and_its_events_have_what_each_step_used(site):
    site.flow({"it": numbers(1)}, file="used.flow.json")
    run_id = site.dev.run("used.flow.json")["run_id"]
    site.set_steps(run_id, {"it": (0.25, 4000)})
    expected = {"it": {"seconds": 0.25, "peak_bytes": 4000}}
    assert site.viewer.get(f"runs/{run_id}")["steps"] == expected
    assert [data["steps"] for kind, data, _ in events(site, site.viewer, run_id) if kind != "log"] == [expected] * 2


@pytest.mark.parametrize(
    ("order", "said"),
    [
        ({}, "it has no value"),
        ({"parameters": {"n": 1}, "cluster": "--workdir=/"}, "is not the address of a cluster"),
        ({"parameters": {"n": "x"}}, "not a long"),
        ({"parameters": {"n": 1, "m": 1}}, "nothing declares"),
        ({"parameters": {"n": {"secret": "PATH"}}}, "cannot name a secret"),
        ({"parameters": {"n": 1}, "parameter_sets": ["none"]}, "no parameter set"),
    ],
)
def test_a_wrong_call_is_refused_and_leaves_no_record(site, order, said):
    site.flow({"it": numbers(1)}, file="strict.flow.json", parameters={"n": {"type": "long"}})
    assert said in site.operator.post("runs", 422, flow="strict.flow.json", **order)
    assert site.dev.get("runs", flow="strict.flow.json") == []


def test_a_cluster_needs_run_code(site):
    site.flow({"it": numbers(1)}, file="far.flow.json")
    assert "run_code" in site.dev.post("runs", 403, flow="far.flow.json", cluster="local:1")
    job = step("run_flow", flow="./far.flow.json", cluster="local:1")
    assert "run_code" in str(site.dev.save("parent.flow.json", {"it": job}, status=403))


def test_rows_come_in_pages_sorted_and_searched(site):
    fields = {"n": "in.index", "m": "if in.index == 3 then nil else in.index % 10", "name": '"Row " .. in.index'}
    site.flow({"it": step("generate", count=2500, fields=fields)}, file="many.flow.json", engine={"batch_rows": 300})
    run = site.dev.run("many.flow.json", capture="all")

    def page(**wanted):
        found = site.analyst.get(f"runs/{run['run_id']}/rows/it.out", **wanted)
        return found["total"], values(found["rows"], "n")

    assert page(offset=599, limit=3) == (2500, [599, 600, 601])
    assert (page(offset=2499), page(offset=2500)) == ((2500, [2499]), (2500, []))
    assert page(sort="m", descending=True, offset=248, limit=3) == (2500, [2489, 2499, 8])
    assert page(sort="m", offset=2498) == (2500, [2499, 3])
    assert page(search="ROW 249", sort="n", descending=True, offset=9) == (11, [2490, 249])
    assert page(search=".*") == (0, [])
    assert 'Did you mean "name"' in site.dev.get(f"runs/{run['run_id']}/rows/it", 422, sort="nmae")
    assert "no gate" in site.dev.get(f"runs/{run['run_id']}/rows/other", 404)


def test_events_tell_counts_and_logs_while_it_runs(site):
    steps = {"source": numbers(2), "say": step("log", message="Seen"), "hold": step("python", code=WAIT)}
    site.flow(steps, "source -> say", "say -> hold", file="slow.flow.json")
    run_id, seen = site.dev.post("runs", flow="slow.flow.json")["run_id"], []
    for kind, data, number in events(site, site.dev, run_id):
        seen.append((kind, data, number))
        if kind == "run" and data["status"] == "RUNNING" and data["gates"].get("say.out") == 2:
            site.write("go", "")
    (site.folder / "go").unlink()
    lines = [line for kind, data, _ in seen if kind == "log" for line in data["lines"]]
    assert lines[1]["message"].startswith("it is confined")
    assert [(line["step"], line["message"]) for line in lines[2:]] == [
        ("say", "Seen n=0"),
        ("say", "Seen n=1"),
        (None, f"run {run_id} ended: FINISHED_OK"),
    ]
    assert (seen[-1][0], seen[-1][1]["gates"]["hold.out"]) == ("end", 2)
    logs = [(data["lines"], number) for kind, data, number in seen if kind == "log"]
    again = events(site, site.dev, run_id, **{"Last-Event-ID": logs[0][1]})
    assert [line for kind, data, _ in again if kind == "log" for line in data["lines"]] == lines[len(logs[0][0]) :]


def test_without_read_data_no_route_shows_a_value(site):
    site.flow(
        {"a": numbers(1), "b": step("fail", message="$(who)")},
        "a -> b",
        file="child.flow.json",
        parameters={"who": "?"},
    )
    site.write("people.csv", "name\nHortense\n")
    site.flow({"a": step("read_csv", path="./people.csv"), "b": step("profile")}, "a -> b", file="profile.flow.json")
    steps = {
        "source": step("read_csv", path="./people.csv"),
        "say": step("log", level="warning"),
        "show": step("python", code="def transform(rows, context):\n    print(rows)\n    return rows"),
        "look": step("run_profile", job="./profile.flow.json", output={"name": "results.name.mode"}),
        "job": step("run_flow", flow="./child.flow.json", parameters={"who": {"formula": "in.name"}}),
    }
    site.flow(steps, "source -> say", "say -> show", "show -> look", "look -> job", file="private.flow.json")
    run = site.operator.run("private.flow.json")
    assert run["error_message"].startswith("step job: a job failed (the details may show data")
    failed, profiled = values(site.viewer.get("runs", parent_id=run["run_id"]), "run_id")
    paths = ["runs", f"runs?parent_id={run['run_id']}", "always-on/private.flow.json", f"runs/{profiled}/profile"]
    paths += [f"runs/{each}{part}" for each in (run["run_id"], failed) for part in ("", "/log", "/events")]
    for path in [*paths, f"runs/{run['run_id']}/rows/look"]:
        shown = [site.client.get(f"/api/{path}", headers=each.headers).text for each in (site.analyst, site.operator)]
        assert ["Hortense" in text for text in shown] == [True, False], path
    assert ("warning", "say") in [
        (line["level"], line["step"]) for line in site.viewer.get(f"runs/{run['run_id']}/log")["lines"]
    ]


def test_a_run_can_be_stopped_or_time_out_or_crash_and_the_server_goes_on(site):
    site.flow({"source": numbers(1), "it": step("sleep", duration="1h")}, "source -> it", file="long.flow.json")
    site.flow(
        {"source": numbers(1), "it": step("python", code="import os\ndef transform(rows, context): os.abort()")},
        "source -> it",
        file="crash.flow.json",
    )
    run_id = site.operator.post("runs", flow="long.flow.json")["run_id"]
    assert site.operator.post(f"runs/{run_id}/stop")["status"] == "ABORTED"
    assert site.operator.run("long.flow.json", timeout=0.1)["status"] == "TIMEOUT"
    assert "signal 6" in site.dev.run("crash.flow.json")["error_message"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_runs_are_limited_and_end_with_the_server(own_site, how):
    site = own_site
    site.write("headrace.yaml", "server: {max_runs: 1}\n")
    site.write("job.py", "import os, pathlib, time\npathlib.Path('pid').write_text(str(os.getpid()))\ntime.sleep(600)")
    site.flow({"it": step("run_script", script="./job.py")})
    run_id = site.start().dev.post("runs", flow="main.flow.json")["run_id"]
    assert "max_runs" in site.dev.post("runs", 429, flow="main.flow.json")
    job = pid_in(site)
    getattr(site.process, how)()
    site.process.wait()
    wait_until(lambda: not is_alive(job))
    assert site.start().dev.ended(run_id)["status"] == "ABORTED"


def test_metrics_count_each_run_once_and_are_clean(own_site):
    site = own_site
    site.write("headrace.yaml", "history: {keep_runs: 1}\n")
    steps = {"source": numbers(3), "it": step("calculate", fields={"m": "1 // in.n"}), "bad": step("dummy")}
    flow = site.flow(steps, "source -> it", "it.error -> bad")
    site.flow({"a": numbers(1), "it": step("fail", message="no")}, "a -> it", file='o"dd.flow.json')
    site.command("run", flow)
    site.start().dev.run("main.flow.json")
    site.dev.run('o"dd.flow.json')
    wait_until(lambda: len(site.dev.get("runs")) == 1)
    assert site.metric("runs_total", flow='o\\"dd.flow.json', status="ERROR") == 1
    site.command("run", flow)
    named = {"flow": "main.flow.json"}
    assert (
        site.metric("runs_total", **named, status="FINISHED_OK")
        == site.metric("run_duration_seconds_count", **named)
        == 2
    )
    assert site.metric("gate_rows_total", **named, step="it", gate="out") == 4
    assert site.metric("error_rows_total", **named, step="it") == 2
    site.operator.post("always-on/main.flow.json", verb="once", steps=["source"])
    wait_until(lambda: site.metric("queue_rows", **named, queue="source.out -> it.in") == 3)
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=site.viewer.get("/metrics"), capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_backend_api_example_fetches_the_metrics(own_site):
    site = own_site
    shutil.copytree(ROOT / "examples/backend_api", site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    site.start().command("run", "metrics.flow.yaml", "--param-set", "serviceaccount-viewer")
    run = site.operator.run("metrics.flow.yaml", parameter_sets=["serviceaccount-viewer"])
    assert 'headrace_runs_total{flow="metrics.flow.yaml",status="FINISHED_OK"} 1.0' in values(
        site.dev.rows(run, "show"), "line"
    )
    assert site.dev.get(f"runs/{run['run_id']}")["parameters"]["password"] == "***"


def test_a_flow_of_a_project_below_keeps_its_parameters(site):
    site.write("below/headrace.yaml", "parameters: {REGION: asia}\n")
    site.flow({"it": rows({"region": "$(REGION)"})}, file="below/own.flow.json")
    assert site.dev.rows(site.dev.run("below/own.flow.json"), "it") == [{"region": "asia"}]
