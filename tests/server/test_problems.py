"""What needs attention, through the API and in the metrics."""

import signal
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime
from typing import get_args

from docs_support import shown_in
from history_support import record_run
from servers import free_port
from support import ROOT, numbers, step, wait_until

from headrace.server.health.problems import Kind
from headrace.state.history import DIED, open_history
from headrace.state.queues import queues_folder
from headrace.state.run_summary import Status


def problems(site, flow, user="dev"):
    return {each["kind"]: each for each in getattr(site, user).get("problems", flow=flow)}


def wait_for(site, flow, *kinds):
    found = {}

    def has_them():
        found.clear()
        found.update(problems(site, flow))
        return found.keys() == set(kinds)

    wait_until(has_them)
    return found


def test_a_failure_is_reported_until_the_flow_succeeds_or_it_is_dismissed(site):
    flow = site.flow({"it": numbers(1)}, file="nightly.flow.json").name
    record_run(site, flow, Status.FINISHED_OK, gates={"it.out": 7, "it.error": 2, "other.error": 1})
    first = record_run(site, flow, Status.ABORTED, DIED)
    last = record_run(site, flow, Status.ERROR, 'step it: "Ada" is not a long', seconds=2.5, gates={"it.out": 0})
    record_run(site, flow, Status.ABORTED, "it was killed by ada")
    wait_until(lambda: problems(site, flow).get("run_failed", {}).get("run_id") == last.run_id)
    found = problems(site, flow)["run_failed"]
    assert found["summary"] == f"Run {last.run_id} failed (2 failures since it last succeeded)"
    assert (found["reason"], datetime.fromisoformat(found["since"])) == (last.error_message, first.end_time)
    for user in ("viewer", "operator", "blind"):
        hidden = problems(site, flow, user)["run_failed"]
        assert (hidden["reason"], "Ada" in str(hidden)) == ("step it: a value does not fit its type", False)
    assert site.metric("problems", flow=flow, kind="run_failed", severity="error") == 1
    runs = site.viewer.post("recent-runs", flows=[flow])[flow]["runs"]
    assert [(run["status"], run["rows"], run["error_rows"]) for run in runs[:2]] == [
        ("FINISHED_OK", 7, 3),
        ("ABORTED", 0, 0),
    ]
    assert runs[2]["duration_ms"] == 2500

    site.operator.post("problems/dismiss", 404, run_id=first.run_id)
    site.operator.post("problems/dismiss", run_id=last.run_id)
    assert problems(site, flow) == {}
    record_run(site, flow, Status.TIMEOUT, "it took longer than its timeout")
    assert "timed out" in wait_for(site, flow, "run_failed")["run_failed"]["summary"]
    record_run(site, flow, Status.FINISHED_OK)
    wait_for(site, flow)
    assert site.metric("problems", flow=flow, kind="run_failed", severity="error") is None
    record_run(site, flow, Status.ERROR, "no")
    wait_for(site, flow, "run_failed")
    (site.folder / flow).unlink()
    wait_for(site, flow)


def test_a_failed_job_is_reported_though_its_parent_went_on_unless_a_retry_worked(site):
    flow = site.flow({"it": numbers(1)}, file="parent.flow.json").name
    parent = record_run(site, flow, Status.FINISHED_OK)
    failed = record_run(site, "load.flow.json", Status.ERROR, "no", parent, parameters={"file": "a.csv"})
    record_run(site, "load.flow.json", Status.ERROR, "no", parent, parameters={"file": "b.csv"})
    record_run(site, "load.flow.json", Status.FINISHED_OK, None, parent, parameters={"file": "b.csv"})
    wait_until(lambda: problems(site, flow).get("job_failed", {}).get("run_id") == failed.run_id)
    assert problems(site, flow)["job_failed"]["summary"] == f"Job load.flow.json failed in run {parent.run_id}"
    record_run(site, flow, Status.FINISHED_OK)
    wait_for(site, flow)


def test_the_runs_of_a_busy_flow_do_not_push_a_failure_out_of_the_history(project):
    failed = record_run(project, "rare.flow.json", Status.ERROR, "no")
    busy = [record_run(project, "busy.flow.json", status) for status in (Status.ERROR, *[Status.FINISHED_OK] * 2)]
    with open_history(project.state) as history:
        history.prune(1)
        assert [run.run_id for run in history.runs()] == [busy[-1].run_id, failed.run_id]
        mended = record_run(project, "rare.flow.json", Status.FINISHED_OK)
        history.prune(1)
        assert [run.run_id for run in history.runs()] == [mended.run_id]


def test_an_always_on_flow_reports_its_steps_and_queues_until_each_is_dealt_with(site):
    steps = {
        "source": numbers(3) | {"schedule": {"cron": "0 0 1 1 *"}},
        "share": step("calculate", fields={"share": "6 // in.n"}),
        "load": step("write_table", database="shop", table="shares", queue={"max_rows": 2}),
    }
    services = {"shop": {"type": "database", "url": "sqlite:///./shop.db"}}
    with closing(sqlite3.connect(site.folder / "shop.db")) as db:
        db.execute("CREATE TABLE shares (n INTEGER)")
    flow = site.flow(steps, "source -> share", "share -> load", file="live.flow.json", services=services).name

    def do(verb, *steps):
        site.operator.post(f"always-on/{flow}", verb=verb, steps=steps)

    do("start")
    do("stop", "load")
    do("once", "source")
    found = wait_for(site, flow, "steps_stopped", "rows_failed", "queue_full")
    assert {kind: (each["summary"], bool(each["since"])) for kind, each in found.items()} == {
        "steps_stopped": ("Step load is stopped", True),
        "rows_failed": ("1 row waiting at share.error", True),
        "queue_full": ("Queue share.out -> load.in is full, with 2 rows", True),
    }
    assert found["rows_failed"]["reason"] == "division by zero: 6 // 0"
    assert problems(site, flow, "operator")["rows_failed"]["reason"] == "a formula divided by zero"
    site.dev.post(f"queues/{flow}", verb="empty", queue="share.error")
    do("start", "load")
    retrying = wait_for(site, flow, "step_retrying", "queue_full")["step_retrying"]
    assert (retrying["summary"], "share" in retrying["reason"]) == ("Step load is retrying, with 2 rows waiting", True)
    assert problems(site, flow, "operator")["step_retrying"]["reason"] == "a column is missing"
    assert site.metric("problem_age_seconds", flow=flow, kind="step_retrying", severity="error") > 0
    do("stop")
    wait_for(site, flow, "rows_queued")
    site.dev.post(f"queues/{flow}", verb="empty", queue="share -> load")
    wait_for(site, flow)

    (damaged := queues_folder(site.state, "damaged.flow.json")).mkdir()
    site.write("damaged.flow.json", "{")
    (damaged / "queues.db").write_text("not a database, though long enough to be taken for one. " * 9)
    wait_until(lambda: site.metric("problems", flow="damaged.flow.json", kind="unreadable", severity="error") == 2)
    assert site.metric("flow_up", flow=flow) == 0
    assert "JSON" not in str(site.analyst.get("problems", flow="damaged.flow.json"))


def test_an_always_on_flow_that_keeps_dying_or_stays_down_is_reported(site):
    code = f"import os\ndef transform(rows, context):\n    os.kill(os.getpid(), {signal.SIGKILL:d})"
    steps = {"source": numbers(1) | {"schedule": {"every": "1h"}}, "crash": step("python", code=code)}
    flow = site.flow(steps, "source -> crash", file="crashing.flow.json").name
    site.admin.post(f"always-on/{flow}", verb="start")
    wait_until(lambda: "flow_restarting" in problems(site, flow))
    site.admin.post(f"always-on/{flow}", verb="disable")
    wait_until(lambda: not {"flow_restarting", "flow_down"} & problems(site, flow).keys())

    flow = site.flow({"source": steps["source"]}, file="down.flow.json").name
    record_run(site, flow, Status.ERROR, "it cannot listen")
    assert wait_for(site, flow, "flow_down")["flow_down"]["summary"] == "Has failed, and is not running"
    record_run(site, flow, Status.ABORTED, "it was stopped by ada")
    wait_for(site, flow)


def test_a_running_flow_that_still_has_an_old_secret_is_reported(site):
    site.dev.put("secrets/TOKEN", value="old-token")
    steps = {"get": step("http_listen", port=free_port(), token={"secret": "TOKEN"})}
    flow = site.flow(steps, file="guarded.flow.json").name
    site.operator.post(f"always-on/{flow}", verb="start")
    site.dev.put("secrets/TOKEN", value="new-token")
    assert wait_for(site, flow, "flow_outdated")["flow_outdated"]["reason"].endswith("a change to secret TOKEN.")
    site.operator.post(f"always-on/{flow}", verb="stop")
    wait_for(site, flow)


def test_the_manual_has_every_kind_of_problem_and_valid_alert_rules(project):
    manual = (ROOT / "docs/operations.md").read_text()
    assert [kind for kind in get_args(Kind) if f"| `{kind}` |" not in manual] == []
    rules = project.write("alerts.yaml", shown_in("operations.md", "# alerts"))
    checked = subprocess.run(["promtool", "check", "rules", rules], capture_output=True, text=True)
    assert "SUCCESS: 5 rules found" in checked.stdout, checked.stderr
