"""Starting, repeating and resuming runs, looking into them, and finding them in the history."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect
from support import numbers, rows, step


def submit_twice(editor):
    editor.dialog.locator("[type=submit]").dblclick()


def shows_run(editor, run_id, status):
    expect(editor.page.get_by_role("toolbar", name="Run")).to_contain_text(f"Run {run_id} of")
    editor.ends(status)


def open_part(editor, name):
    editor.page.get_by_role("main").get_by_role("tab", name=name).click()


def test_a_double_click_runs_reruns_or_resumes_once_with_the_runs_own_parameters(site, open_editor):
    steps = {
        "source": step("generate", count=1, fields={"who": "params.who", "n": "strings.length(params.password)"}),
        "first": step("write_csv", path="./twice.csv", mode="append"),
        "needed": step("read_csv", path="./needed.csv", phase=1),
    }
    site.flow(steps, "source -> first", file="twice.flow.json", parameters={"who": "nobody", "password": "none"})
    editor = open_editor(site).open("twice.flow.json")
    editor.press("Run…")
    expect(editor.button("More options")).to_be_visible()
    expect(editor.dialog.locator("label")).to_have_text(["who", "password"])
    editor.check_screen("first-run")
    editor.field("who").fill("Hortense")
    editor.field("password").fill("sesame-street-9")
    submit_twice(editor)
    editor.ends("Failed")
    [first] = [run["run_id"] for run in site.admin.get("runs", flow="twice.flow.json")]
    expect(editor.button("Resume…")).to_be_visible()
    editor.check_screen("resumable-run")

    operator = open_editor(site, "operator").go(f"run/{first}")
    operator.button("Rerun…").dblclick()
    expect(operator.dialog.get_by_role("row")).to_have_text(["whoThe same value, which you may not see"])
    expect(operator.button("Rerun")).to_be_disabled()
    operator.field("password").fill("four")
    operator.check_screen("rerun")
    submit_twice(operator)
    shows_run(operator, first + 1, "Failed")

    site.write("needed.csv", "a\n1\n")
    editor.go(f"run/{first + 1}").press("Resume…")
    expect(editor.dialog.get_by_role("row")).to_have_text(["whoHortense"])
    editor.field("password").fill("four")
    editor.check_screen("resume")
    submit_twice(editor)
    shows_run(editor, first + 2, "Finished")
    assert site.text("twice.csv").split() == ["who,n", "Hortense,15", "Hortense,4"]
    assert len(site.admin.get("runs", flow="twice.flow.json")) == 3
    editor.go(f"run/{first + 1}")
    expect(editor.button("Rerun…")).to_be_visible()
    expect(editor.button("Resume…")).to_have_count(0)


def test_a_search_a_download_and_a_profile_say_that_only_some_rows_were_kept(site, open_editor):
    site.flow({"a": numbers(1500)}, file="cut.flow.json")
    run_id = site.admin.run("cut.flow.json")["run_id"]
    editor = open_editor(site).go(f"run/{run_id}")
    editor.count("a.out").click()
    editor.press("Download")
    with editor.page.expect_download() as download:
        editor.choose("JSON Lines")
    assert download.value.suggested_filename == "a.out-1000-of-1500-rows.jsonl"
    editor.press("Profile")
    expect(editor.dialog).to_contain_text("Profile of a.out: only 1,000 of 1,500 rows")
    editor.press("Close")
    editor.field("Search the rows").fill("1234")
    expect(editor.text("None of the 1,000 kept has that text. The other 500 could not be searched.")).to_be_visible()
    editor.check_screen("search-of-kept-rows")
    editor.press("Rerun and keep all…")
    editor.press("Rerun")
    shows_run(editor, run_id + 1, "Finished")
    editor.count("a.out").click()
    editor.field("Search the rows").fill("1234")
    expect(editor.column(0)).to_have_text(["1234"])
    assert "1,000 of the 1,500 rows" in site.command("runs", "rows", run_id, "a", "--json").stderr


def test_a_profile_job_shows_its_row_and_the_file_that_it_profiled(site, open_editor):
    for name in ("named", "north", "south"):
        site.write(f"{name}.csv", "a\n1\n")
    job = {"source": step("read_csv", path="./named.csv"), "profile": step("profile")}
    site.flow(job, "source -> profile", file="look.flow.json")
    each = step("run_profile", job="./look.flow.json", source={"formula": "in.file"})
    site.flow(
        {"files": rows({"file": "north.csv"}, {"file": "south.csv"}), "each": each},
        "files -> each",
        file="all.flow.json",
    )
    parent = site.admin.run("all.flow.json")["run_id"]
    editor = open_editor(site).go(f"run/{parent}")
    open_part(editor, "Jobs")
    jobs = editor.page.get_by_role("table", name="Runs").locator("tbody tr")
    expect(jobs).to_contain_text(["file: south.csvStep each, for row 2 of files", "file: north.csv"])
    editor.check_screen("jobs")
    jobs.first.get_by_role("link").first.click()
    shows_run(editor, parent + 2, "Finished")
    open_part(editor, "Parameters")
    expect(editor.page.get_by_role("row", name="source.path")).to_contain_text("south.csv")
    editor.check_screen("job")
    editor.step("source").dblclick()
    expect(editor.field("Path")).to_have_value("south.csv")


def test_a_run_steps_into_its_subflows_as_they_were_and_a_label_shows_rows(site, open_editor):
    deepest = {"in": step("input"), "share": step("calculate", fields={"x": "6 // in.n"}), "out": step("output")}
    site.flow(deepest, "in -> share -> out", file="deepest.flow.json")
    middle = {
        "in": step("input"),
        "small": step("filter", condition="in.n < 3"),
        "inner": step("subflow", flow="./deepest.flow.json"),
    }
    site.flow(middle, "in -> small", "small.true -> inner", file="middle.flow.json")
    outer = {"a": rows({"n": 2}, {"n": 7}, {"n": 0}), "part": step("subflow", flow="./middle.flow.json")}
    site.flow(outer, "a -> part", file="nested.flow.json")
    run_id = site.admin.run("nested.flow.json")["run_id"]
    site.flow({"in": step("input")}, file="middle.flow.json")
    editor = open_editor(site).go(f"run/{run_id}")
    expect(editor.column(0)).to_have_text(["0"])
    expect(editor.step("part").get_by_role("img", name="Fault")).to_be_visible()
    editor.step("part").dblclick()
    expect(editor.steps).to_have_text(["in", "small", "inner"])
    editor.press("Output gate of small.true -> inner.in")
    expect(editor.column(0)).to_have_text(["2", "0"])
    editor.menu(editor.step("inner"), "Open the subflow")
    expect(editor.step("share").get_by_role("img", name="Fault")).to_be_in_viewport()
    editor.count("share.error").click()
    expect(editor.column(0)).to_have_text(["0"])
    editor.check_screen("subflow-of-run")
    editor.page.get_by_role("navigation", name="Subflows").get_by_role("button", name="nested").click()
    expect(editor.steps).to_have_text(["a", "part"])


def test_the_history_and_the_audit_log_are_filtered_by_days_in_the_users_zone(site, open_editor):
    site.flow({"a": numbers(1)}, file="dated.flow.json")
    site.flow({"job": step("run_flow", flow="./dated.flow.json")}, file="dating.flow.json")
    parent = site.admin.run("dating.flow.json")["run_id"]
    site.viewer.post("runs", 403, flow="dated.flow.json")
    # In Auckland, the parent started late on 1 March, and its job on 2 March.
    with closing(sqlite3.connect(site.state / "history.db")) as db, db:
        for run_id, time in ((parent, "10:59:59.999"), (parent + 1, "11:00:00.000")):
            db.execute("UPDATE runs SET start_time = ?1, end_time = ?1 WHERE id = ?2", (f"2026-03-01T{time}Z", run_id))
    editor = open_editor(site)
    editor.page.context.new_cdp_session(editor.page).send(
        "Emulation.setTimezoneOverride", {"timezoneId": "Pacific/Auckland"}
    )
    editor.go("history/")
    listed = editor.page.get_by_role("table", name="Runs").locator("td:first-child")
    editor.field("To date").fill("2026-03-01")
    expect(listed).to_have_text([f"Run {parent}"])
    editor.field("To date").fill("2026-03-02")
    expect(listed).to_have_text([f"Run {parent + 1}", f"Run {parent}"])
    editor.check_screen("history-filtered")
    editor.field("From date").fill("2026-03-02")
    editor.select("Flow", "dated.flow.json")
    expect(listed).to_have_text([f"Run {parent + 1}"])
    editor.field("Include jobs").uncheck()
    expect(editor.text("No runs match")).to_be_visible()

    editor.go("settings/audit")
    users = editor.page.get_by_role("table", name="Audit log").locator("td:nth-child(2)")
    editor.field("Action or subject").fill("dating")
    expect(users).to_have_text(["admin"])
    editor.field("Action or subject").fill("start run")
    editor.field("Refused only").check()
    expect(users).to_have_text(["viewer"])
    editor.check_screen("audit-filtered")
    editor.field("To date").fill("2020-01-01")
    expect(editor.text("No entries match")).to_be_visible()
