from playwright.sync_api import expect
from support import wait_until

FLOW = """\
headrace: 1
steps:
  tick:
    type: rows
    rows: [{n: 0}, {n: 1}, {n: 2}]
    schedule: {cron: "0 0 1 1 *"}
  share:
    type: calculate
    fields: {share: 6 // in.n}
  keep: {type: write_csv, path: ./kept.csv}
hops:
  - tick -> share
  - share -> keep
"""


def test_steps_are_controlled_from_their_menus_and_queues_are_viewed_retried_and_emptied(site, open_editor):
    site.write("on.flow.yaml", FLOW)
    editor = open_editor(site).open("on.flow.yaml")
    status = {name: editor.step(name).locator(".step-status") for name in ("tick", "share", "keep")}
    editor.menu(editor.step("share"), "Start")
    editor.press("Start")
    expect(status["share"]).to_have_text("running")
    expect(status["keep"]).to_have_text("stopped")
    editor.menu(editor.step("tick"), "Run once")
    expect(editor.count("share.out -> keep.in")).to_have_text("2")
    expect(editor.step("share").get_by_role("img", name="Warning")).to_be_visible()
    editor.count("share.out -> keep.in").click()
    expect(editor.column(1)).to_have_text(["6", "3"])
    editor.check_screen("always-on")
    editor.press("Empty…")
    editor.press("Empty it")
    expect(editor.count("share.out -> keep.in")).to_have_text("0")

    editor.count("share.error").click()
    expect(editor.column(0)).to_have_text(["division by zero: 6 // 0"])
    expect(editor.column(1)).to_have_text(["0"])
    editor.step("share").dblclick()
    editor.field("share").fill("6 // (in.n + 1)")
    editor.press("Done")
    editor.save()
    editor.press("Restart")
    expect(editor.button("Restart")).to_be_hidden()
    editor.menu(editor.step("keep"), "Start")
    expect(status["keep"]).to_have_text("running")
    editor.press("Retry all")
    wait_until(lambda: (site.folder / "kept.csv").exists())
    expect(editor.count("share.error")).to_be_hidden()
    assert site.text("kept.csv") == "n,share\n0,6\n"

    for item, wanted in (("Stop", "stopped"), ("Disable", "disabled"), ("Enable", "stopped")):
        editor.menu(editor.step("keep"), item)
        expect(status["keep"]).to_have_text(wanted)
    editor.menu(editor.step("tick"), "Run once")
    expect(editor.count("share.out -> keep.in")).to_have_text("3")
    editor.press("Stop")
    expect(editor.button("Start…")).to_be_visible()
    editor.menu(editor.step("keep"), "Delete")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("3 rows at share.out -> keep.in would have nowhere to go")


def test_a_step_and_a_flow_are_given_schedules(site, open_editor):
    site.write("timed.flow.yaml", "headrace: 1\nsteps:\n  tick: {type: generate}\n")
    editor = open_editor(site).open("timed.flow.yaml")
    editor.menu(editor.step("tick"), "Schedule…")
    editor.press("Set Schedule")
    editor.field("Every").fill("5m")
    editor.press("Done")
    editor.save()
    assert site.text("timed.flow.yaml").endswith("tick: {type: generate, schedule: {every: 5m}}\n")
    expect(editor.button("Start…")).to_be_visible()

    editor.press("Undo")
    editor.press("More")
    editor.choose("Schedule its runs…")
    editor.press("Set Schedule")
    editor.field("Cron").fill("61 6 1 1 *")
    expect(editor.dialog.locator(".fault")).to_contain_text("minute")
    editor.check_screen("schedule")
    editor.field("Cron").fill("30 6 1 1 *")
    editor.press("Done")
    editor.save()
    expect(editor.text("Next run 1 Jan")).to_be_visible()
