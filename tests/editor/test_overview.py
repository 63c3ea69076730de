"""Home's overview of what needs attention, and schedules as the editor shows them."""

import re
import sqlite3
import time
from contextlib import closing

from history_support import record_run
from playwright.sync_api import expect
from support import wait_until

from headrace.state.run_summary import Status

YEARLY = """\
headrace: 1
schedule: {cron: "30 6 1 3 *"}
on_failure: ./alarm.flow.yaml
steps:
  tick: {type: generate}
"""
ALARM = """\
headrace: 1
parameters: {error_message: ""}
steps:
  why: {type: generate, fields: {why: params.error_message}}
  out: {type: write_csv, path: ./alarm.csv}
hops: [why -> out]
"""
LIVE = """\
headrace: 1
description: Divides as rows arrive.
steps:
  tick: {type: rows, rows: [{n: 0}, {n: 1}], schedule: {every: 1h}}
  share: {type: calculate, fields: {share: 6 // in.n}}
  keep: {type: write_csv, path: ./kept.csv}
hops: [tick -> share, share -> keep]
"""


def problem(editor, words):
    return editor.page.get_by_role("region", name="Needs attention").get_by_role("listitem").filter(has_text=words)


def test_a_schedule_that_a_step_holds_up_leaves_a_record_and_says_so(own_site, open_editor):
    site = own_site
    site.write("yearly.flow.yaml", YEARLY)
    site.write("alarm.flow.yaml", ALARM)
    editor = open_editor(site.start()).open("yearly.flow.yaml")
    toolbar = editor.page.get_by_role("toolbar", name="Flow")

    def fall_due():
        with closing(sqlite3.connect(site.state / "server.db")) as db, db:
            db.execute("UPDATE schedules SET due = ?", (time.time(),))

    def scheduled():
        return [run["status"] for run in site.dev.get("runs") if run["started_by"] == "(schedule)"]

    expect(toolbar).to_contain_text("Next run 1 Mar")
    editor.menu(editor.step("tick"), "Disable")
    editor.press("Disable")
    expect(toolbar).to_contain_text("Schedule blocked")
    fall_due()
    editor.go()
    expect(problem(editor, "Its scheduled runs cannot start")).to_contain_text("Step tick is disabled")
    expect(problem(editor, "Run 1 failed")).to_contain_text("Step tick is disabled")
    wait_until(lambda: (site.folder / "alarm.csv").exists())
    assert "step tick is disabled" in site.text("alarm.csv")

    problem(editor, "cannot start").get_by_role("link", name="Open the flow").click()
    editor.menu(editor.step("tick"), "Enable")
    expect(toolbar).to_contain_text("Next run 1 Mar")
    expect(editor.step("tick").locator(".step-status")).to_be_hidden()
    editor.menu(editor.step("tick"), "Run once")
    editor.dialog.locator("[type=submit]").click()
    wait_until(lambda: [run["status"] for run in site.dev.get("runs")] == ["FINISHED_OK", "ERROR"])
    fall_due()
    wait_until(lambda: scheduled() == ["FINISHED_OK", "ERROR"])

    site.dev.post("always-on/yearly.flow.yaml", verb="start")
    fall_due()
    expect(toolbar).to_contain_text("Schedule blocked")
    editor.go()
    expect(problem(editor, "A scheduled run is overdue")).to_contain_text("started as an always-on flow")
    site.dev.post("always-on/yearly.flow.yaml", verb="disable")
    expect(editor.text("Nothing needs attention")).to_be_visible()
    row = editor.page.get_by_role("row", name="yearly")
    expect(row).to_contain_text("Disabled")
    expect(row).not_to_contain_text("Next run")
    editor.check_screen("home-healthy")


def test_home_leads_from_each_problem_and_each_bar_to_its_place(site, open_editor):
    site.write("live.flow.yaml", LIVE)
    site.write("nightly.flow.yaml", "headrace: 1\nname: Nightly orders\nschedule: {every: 1d}\nsteps: {}\n")
    runs = [
        record_run(site, "nightly.flow.yaml", Status.FINISHED_OK, seconds=9 + at % 5, gates={"a.out": 900 + at * 70})
        for at in range(22)
    ]
    record_run(site, "load.flow.yaml", Status.ERROR, "no file matches ./in/*.csv", runs[-1])
    site.dev.post("always-on/live.flow.yaml", verb="start", steps=["tick", "share"])
    editor = open_editor(site, "operator").go()
    expect(problem(editor, "Job load.flow.yaml failed")).to_contain_text("An input file is missing")
    message = 'step load: "<b>Ada</b>" is not a long'
    failed = record_run(site, "nightly.flow.yaml", Status.ERROR, message, seconds=4, gates={"load.out": 300})
    expect(problem(editor, f"Run {failed.run_id} failed")).to_contain_text("a value does not fit its type")
    expect(problem(editor, "Job load.flow.yaml failed")).to_be_hidden()
    expect(problem(editor, "Step keep is stopped")).to_contain_text("1 row waiting")
    expect(problem(editor, "1 row waiting at share.error")).to_contain_text(re.compile(r"since \d"))
    bars = editor.page.get_by_role("group", name="Recent runs of nightly.flow.yaml").get_by_role("link")
    expect(bars.last).to_have_accessible_name(re.compile(rf"Run {failed.run_id}: Failed · .* · 4.0 s · 300 rows"))
    expect(bars).to_have_count(20)
    editor.check_screen("home")

    bars.last.focus()
    editor.page.keyboard.press("ArrowLeft")
    editor.page.keyboard.press("Enter")
    expect(editor.page).to_have_url(re.compile(f"#/run/{runs[-1].run_id}$"))
    editor.go()
    problem(editor, "failed").get_by_role("button", name="Dismiss").click()
    expect(problem(editor, "failed")).to_be_hidden()
    editor.field("Filter the flows").fill("ORDERS")
    expect(editor.page.get_by_role("table", name="Flows").locator("tbody > tr")).to_have_count(1)

    editor = open_editor(site, "dev").go()
    problem(editor, "share.error").get_by_role("link", name="Show the queue").click()
    expect(editor.page.locator(".ag-cell", has_text="division by zero: 6 // 0")).to_be_visible()
    site.dev.post("always-on/live.flow.yaml", verb="stop")


def test_a_schedules_next_times_are_shown_in_both_zones_while_it_is_typed(site, open_editor):
    site.write("timed.flow.yaml", "headrace: 1\nsteps:\n  tick: {type: generate, schedule: {cron: 0 12 1 7 *}}\n")
    editor = open_editor(site).open("timed.flow.yaml")
    session = editor.page.context.new_cdp_session(editor.page)
    session.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    times = editor.dialog.get_by_role("table", name="Next times")
    first = times.locator("tbody > tr").first.get_by_role("cell")
    editor.menu(editor.step("tick"), "Schedule…")
    expect(first).to_have_text([re.compile("1 Jul .*21:00"), re.compile("1 Jul .*12:00")])
    editor.press("Cancel")

    editor.press("More")
    editor.choose("Schedule its runs…")
    editor.press("Set Schedule")
    editor.field("Cron").fill("30 22 1 7 *")
    editor.field("Zone").fill("Europe/Berlin")
    expect(times.get_by_role("columnheader")).to_have_text(["Your time (Asia/Tokyo)", "The schedule's (Europe/Berlin)"])
    expect(first).to_have_text([re.compile("2 Jul .*05:30"), re.compile("1 Jul .*22:30")])
    editor.check_screen("schedule-times")
    editor.field("Zone").fill("Asia/Tokyo")
    expect(first).to_have_text([re.compile("1 Jul .*22:30")])
    editor.field("Cron").fill("61 22 1 7 *")
    expect(times).to_be_hidden()
