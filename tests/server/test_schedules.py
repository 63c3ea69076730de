import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

from server_support import flow_text
from support import numbers, step, wait_until


def ended(site, flow):
    return [run for run in site.dev.get("runs", flow=flow) if run["end_time"]][::-1]


def test_a_flow_runs_on_its_schedule_and_never_overlaps(site):
    site.dev.put("parameter-sets/prod", values={"REGION": "us"})
    steps = {"source": step("generate", fields={"region": "params.REGION"}), "wait": step("sleep", duration="700ms")}
    site.dev.save("often.flow.json", steps, "source -> wait", schedule={"every": "100ms", "parameter_sets": ["prod"]})
    wait_until(lambda: len(ended(site, "often.flow.json")) >= 3)
    site.dev.save("often.flow.json", steps, "source -> wait")
    runs = ended(site, "often.flow.json")
    assert all(
        datetime.fromisoformat(a["end_time"]) <= datetime.fromisoformat(b["start_time"]) for a, b in pairwise(runs)
    )
    assert (runs[0]["started_by"], site.dev.rows(runs[0], "wait")) == ("(schedule)", [{"region": "us"}])
    wait_until(
        lambda: [each["next_run"] for each in site.dev.get("flows") if each["flow"] == "often.flow.json"] == [None]
    )


def test_a_scheduled_flow_that_breaks_fails_in_the_history(site):
    site.flow({"it": numbers(1)}, file="fragile.flow.json", schedule={"cron": "* * * * * *"})
    wait_until(lambda: ended(site, "fragile.flow.json"))
    site.write("fragile.flow.json", "{")
    wait_until(lambda: ended(site, "fragile.flow.json")[-1]["status"] == "ERROR")
    (site.folder / "fragile.flow.json").unlink()


def test_checking_refuses_a_schedule_that_could_not_be_followed(project):
    flow = project.flow({"it": numbers(1)}, schedule={"cron": "daily"})
    assert "is not a cron line" in project.command("check", flow, status=2).stderr
    project.command("run", flow)


def test_times_missed_while_it_was_down_are_made_up_for_once(own_site):
    site = own_site
    for name, catch_up in (("eager", True), ("calm", False)):
        site.flow({"it": numbers(1)}, file=f"{name}.flow.json", schedule={"every": "1h", "catch_up": catch_up})

    def all_lie_ahead():
        return all(
            each["next_run"] and datetime.fromisoformat(each["next_run"]).timestamp() > datetime.now().timestamp()
            for each in site.dev.get("flows")
        )

    site.start()
    wait_until(all_lie_ahead)
    site.stop()
    with closing(sqlite3.connect(site.state / "server.db")) as db, db:
        db.execute("UPDATE schedules SET due = due - 10 * 3600")
    site.start()
    wait_until(all_lie_ahead)
    assert [run["flow"] for run in site.dev.get("runs")] == ["eager.flow.json"]
    recent = site.dev.post("recent-runs", flows=["eager.flow.json", "calm.flow.json"])
    assert [[(each["count"], each["reason"]) for each in own["skipped"]] for own in recent.values()] == [
        [(9, "The server was not running.")],
        [(10, "The server was not running.")],
    ]
    wait_until(lambda: [each["summary"] for each in site.dev.get("problems")] == ["10 scheduled runs skipped"])


def test_a_wrong_schedule_is_told_and_holds_up_no_other(site):
    site.dev.put("secrets/HIDDEN", value="a telling value")
    site.flow({"it": numbers(1)}, file="odd\\name.flow.json", schedule={"every": "10ms"})
    site.dev.save("far.flow.json", {}, schedule={"every": "99999999d"})
    site.dev.save("telling.flow.json", {}, schedule={"every": "1d", "parameter_sets": [{"secret": "HIDDEN"}]})
    site.dev.save("sound.flow.json", {"it": numbers(1)}, schedule={"every": "1s"})
    wait_until(lambda: ended(site, "sound.flow.json"))
    site.dev.save("sound.flow.json", {})
    listed = {each["flow"]: each for each in site.dev.get("flows")}
    assert "schedule.every" in listed["far.flow.json"]["fault"]
    assert ("cannot hold a secret" in listed["telling.flow.json"]["fault"], "telling value" in str(listed)) == (
        True,
        False,
    )


def test_a_scheduled_run_that_cannot_start_has_on_failure_run(own_site):
    site = own_site
    steps = {"a": step("generate", fields={"why": "params.error_message"})}
    steps["out"] = step("write_csv", path="./alarm.csv", mode="append")
    site.flow(steps, "a -> out", file="alarm.flow.json", parameters={"error_message": ""})
    site.write("headrace.yaml", site.text("headrace.yaml") + "\non_failure: ./alarm.flow.json\n")
    site.flow({"it": step("nonesuch")}, file="fragile.flow.json", schedule={"every": "1s"})
    site.start()
    wait_until(lambda: (site.folder / "alarm.csv").exists() and "nonesuch" in site.text("alarm.csv"))
    site.write("fragile.flow.json", "{")
    wait_until(lambda: "JSON" in site.text("alarm.csv"))


def test_a_schedule_that_is_held_up_says_why_and_records_the_times_that_it_skips(own_site):
    site = own_site
    site.write("headrace.yaml", "server: {max_runs: 1}\n")
    slow = {"it": numbers(1), "wait": step("sleep", duration="1h")}
    site.start().dev.save("slow.flow.json", slow, "it -> wait", schedule={"every": "100ms", "catch_up": False})

    def problems(flow):
        return {each["kind"]: each for each in site.viewer.get("problems", flow=flow)}

    wait_until(lambda: "schedule_skipped" in problems("slow.flow.json"))
    assert problems("slow.flow.json")["schedule_skipped"]["reason"] == "Run 1 had not ended when the next was due."
    assert site.metric("schedule_skipped_total", flow="slow.flow.json") >= 1
    site.dev.save("next.flow.json", {"it": numbers(1)}, schedule={"every": "100ms"})
    wait_until(lambda: "schedule_blocked" in problems("next.flow.json"))
    assert "max_runs" in problems("next.flow.json")["schedule_blocked"]["reason"]

    site.dev.save("slow.flow.json", slow, "it -> wait")
    site.operator.post("runs/1/stop")
    wait_until(lambda: ended(site, "next.flow.json"))
    recent = site.viewer.post("recent-runs", flows=["next.flow.json"])["next.flow.json"]
    assert "max_runs" in recent["skipped"][0]["reason"]
    site.dev.save("next.flow.json", {"it": numbers(1)})
    wait_until(lambda: site.viewer.get("problems") == [])


def test_the_next_times_are_those_of_the_schedule_as_it_is_typed_or_saved(site):
    def typed(steps, step=None, **top):
        found = site.dev.post("drafts/schedule", flow="new.flow.json", text=flow_text(steps, **top), step=step)
        return list(map(datetime.fromisoformat, found["times"])), found["zone"], found["is_from_now"]

    yearly = {"cron": "$(WHEN)", "zone": "Asia/Kolkata"}
    times, zone, _ = typed({"it": step("nonesuch")}, schedule=yearly, parameters={"WHEN": "30 6 1 3 *"})
    assert ({each.strftime("%d %b %H:%M %Z") for each in times}, zone) == ({"01 Mar 01:00 UTC"}, "Asia/Kolkata")
    assert [each.year - times[0].year for each in times] == [0, 1, 2, 3, 4]
    times, zone, is_from_now = typed({"it": step("generate", schedule={"every": "2h"})}, "it")
    assert ({b - a for a, b in pairwise(times)}, zone, is_from_now) == ({timedelta(hours=2)}, None, True)
    assert len(typed({"it": step("generate", schedule={"every": "99999999d"})}, "it")[0]) == 1
    assert typed({}, schedule={"cron": "61 * * * *"})[0] == typed({}, "nonesuch")[0] == []

    site.dev.save("daily.flow.json", {}, schedule={"every": "1d"})
    wait_until(lambda: not site.viewer.get("schedules/daily.flow.json")["is_from_now"])
    [listed] = (each for each in site.viewer.get("flows") if each["flow"] == "daily.flow.json")
    assert site.viewer.get("schedules/daily.flow.json")["times"][0] == listed["next_run"]
