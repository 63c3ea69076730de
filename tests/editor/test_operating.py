import json
import socket

from playwright.sync_api import expect
from served_flow import AlwaysOnFlow
from support import numbers, step, wait_until

CHAIN = {"source": numbers(1), "middle": step("dummy"), "end": step("dummy")}
HOPS = "source -> middle", "middle -> end"


def status_of(editor, name):
    return editor.step(name).locator(".step-status")


def test_a_start_remembers_the_last_and_a_restart_keeps_what_was_stopped(site, open_editor):
    site.admin.put("parameter-sets/prod", values={"target": "orders"})
    steps = {**CHAIN, "end": step("write_csv", path="./$(target)$(ending).csv")}
    top = {"parameters": {"target": "default", "ending": ""}}
    flow = AlwaysOnFlow(site, "sets", steps | {"source": numbers(1) | {"schedule": {"every": "1h"}}}, *HOPS, **top)
    editor = open_editor(site).open(flow.name)
    editor.press("Start…")
    editor.field("ending").fill("-hidden")
    editor.select("Parameter sets", "prod")
    editor.field("ending").press("Enter")
    wait_until(lambda: (site.folder / "orders-hidden.csv").exists())
    editor.press("Stop")
    editor.press("Start…")
    expect(editor.field("ending")).to_have_value("-hidden")

    editor = open_editor(site, "operator").open(flow.name)
    editor.press("Start…")
    expect(editor.dialog).to_contain_text("prod")
    expect(editor.field("ending")).to_have_value("")
    editor.check_screen("start-again")
    editor.press("Start")
    expect(editor.text("Parameter set: prod")).to_be_visible()
    editor.menu(editor.step("source"), "Run once")
    wait_until(lambda: site.text("orders-hidden.csv") == "n\n0\n0\n")

    editor.menu(editor.step("end"), "Stop")
    expect(status_of(editor, "end")).to_have_text("stopped")
    saved, run_id = json.loads(site.text(flow.name)), flow.state["run"]["run_id"]
    site.write(flow.name, json.dumps(saved | {"name": "Moved", "layout": {"end": [600, 90]}}))
    expect(editor.text("Moved")).to_be_visible()
    assert not flow.state["is_outdated"]
    site.write(flow.name, json.dumps(saved).replace("dummy", "dumy"))
    editor.press("Restart")
    expect(editor.text("was not restarted")).to_contain_text("no step type")
    editor.check_screen("restart-refused")
    assert (flow.state["is_running"], flow.state["run"]["run_id"]) == (True, run_id)
    site.write(flow.name, json.dumps(saved).replace("1h", "2h"))
    editor.press("Restart")
    wait_until(lambda: flow.state["run"]["run_id"] == run_id + 1 and flow.state["run"]["gates"])
    assert flow.statuses == ["running", "running", "stopped"]
    expect(editor.button("Stop")).to_be_visible()

    editor.menu(editor.step("middle"), "Disable")
    expect(status_of(editor, "middle")).to_have_text("disabled")
    editor.press("More")
    editor.choose("Disable the flow")
    editor.press("Enable")
    expect(status_of(editor, "end")).to_be_hidden()
    expect(status_of(editor, "middle")).to_have_text("disabled")


def test_a_retrying_step_and_a_replaced_secret_are_shown(site, open_editor):
    with socket.socket() as down:
        # The port is this test's own, and nothing listens on it.
        down.bind(("127.0.0.1", 0))
        url = f"postgresql://ada@127.0.0.1:{down.getsockname()[1]}/shop"
        services = {"shop": {"type": "database", "url": url, "password": {"secret": "SHOP"}}}
        site.admin.put("secrets/SHOP", value="the old one")
        steps = {"source": numbers(1) | {"schedule": {"every": "1h"}}}
        steps["load"] = step("write_table", database="shop", table="orders")
        flow = AlwaysOnFlow(site, "down", steps, "source -> load", services=services)
        run_id = flow.do("start")["run"]["run_id"]
        for user, reason in (("operator", "database cannot be reached"), ("admin", "shop: cannot connect")):
            editor = open_editor(site, user).open(flow.name)
            toolbar = editor.page.get_by_role("toolbar", name="Flow")
            expect(status_of(editor, "load")).to_have_text("retrying")
            expect(editor.step("load").get_by_role("img", name=reason)).to_be_visible()
            expect(toolbar.get_by_title(reason).filter(has_text="Retrying")).to_be_visible()
            editor.press("1 problem")
            expect(editor.page.get_by_role("tabpanel", name="Problems")).to_contain_text(reason)
        editor.check_screen("retrying")

        settings = open_editor(site).go("settings/secrets")
        settings.page.get_by_role("row", name="SHOP").get_by_role("button", name="Replace").click()
        settings.field("Value").fill("the new one")
        settings.press("Save")
        expect(settings.dialog).to_contain_text(flow.name)
        settings.check_screen("secret-replaced")
        expect(editor.text("old version of the secret SHOP")).to_be_visible()
        settings.press("Restart")
        expect(editor.button("Restart")).to_be_hidden()
        wait_until(lambda: flow.state["run"]["run_id"] == run_id + 1)
        flow.do("stop")


def test_running_a_step_once_leaves_the_schedule_alone_and_disabling_one_warns(site, open_editor):
    flow = AlwaysOnFlow(site, "nightly", CHAIN, *HOPS, schedule={"cron": "0 0 1 1 *"})
    editor = open_editor(site).open(flow.name)
    editor.menu(editor.step("source"), "Run once")
    editor.press("Run once")
    expect(editor.count("source.out -> middle.in")).to_have_text("1")
    expect(editor.button("Run…")).to_be_visible()
    site.flow(CHAIN, *HOPS, file=flow.name, schedule={"every": "1s"})
    wait_until(lambda: site.dev.get("runs", flow=flow.name)[0]["started_by"] == "(schedule)")

    editor.menu(editor.step("end"), "Disable")
    expect(editor.dialog).to_contain_text("each scheduled run fails")
    editor.press("Disable")
    expect(editor.text("while this step is disabled: end")).to_be_visible()
    editor.check_screen("step-disabled")
    flow.do("disable")


def test_single_rows_are_corrected_retried_downloaded_and_dropped(site, open_editor):
    site.write("in/a.csv", "n,t\n1,a\ntwo,b\n0,c\n0,d\n0,e\n0,f\n")
    steps = {
        "watch": step("watch_files", path="./in/*.csv", settle="10ms"),
        "read": step("read_csv", path={"formula": "in.path"}, fields={"n": "long", "t": "string"}),
        "share": step("calculate", fields={"m": "6 // in.n"}),
        "out": step("write_csv", path="./rows.csv"),
    }
    flow = AlwaysOnFlow(site, "rows", steps, "watch -> read", "read -> share", "share -> out")
    flow.do("start")
    editor = open_editor(site).open(flow.name)
    editor.count("read.error").click()
    expect(editor.column("Source")).to_have_text(["in/a.csv, line 3"])
    expect(editor.button("Retry all")).to_be_disabled()
    editor.press("Correct…")
    editor.answer("zwei,b")
    expect(editor.dialog).to_contain_text('"zwei" is not a long')
    editor.check_screen("correct-record")
    editor.answer("2,b")
    wait_until(lambda: flow.lines() == ["1,a,6", "2,b,3"])
    expect(editor.field("Queue")).to_have_value("read.error (0)")
    expect(editor.button("Empty…")).to_be_disabled()

    flow.do("stop", "share")
    editor.count("share.error").click()
    editor.page.get_by_label("Select row 2").click()
    editor.page.get_by_label("Select row 4").click(modifiers=["Shift"])
    editor.page.keyboard.press("Space")
    expect(editor.text("2 selected")).to_be_visible()
    editor.check_screen("queue-selection")
    editor.press("Download")
    with editor.page.expect_download() as saved:
        editor.choose("JSON Lines")
    rows = map(json.loads, saved.value.path().read_text().splitlines())
    assert [(row["source_line"], row["t"]) for row in rows] == [(5, "d"), (6, "e")]
    editor.button("Retry").dblclick()
    expect(editor.column(2)).to_have_text(["c", "f"])
    expect(editor.page.get_by_role("alert").filter(has_text="retried")).to_have_text(
        ["2 rows queued, to be retried when the step runs."]
    )
    editor.page.get_by_label("Select row 1").click()
    editor.press("Drop…")
    editor.press("Drop")
    expect(editor.column(2)).to_have_text(["f"])

    editor.press("Empty…")
    flow.do("start", "share")
    wait_until(lambda: flow.waiting == {"share.error": 3})
    editor.press("Empty it")
    expect(editor.column(2)).to_have_text(["d", "e"])
    flow.do("stop")
