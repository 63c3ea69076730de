"""A flow is checked, previewed and started as it is drawn, saved or not."""

from playwright.sync_api import expect
from support import rows, step


def holding(inner):
    return {"in": step("input"), "part": inner, "out": step("output")}, "in -> part", "part -> out"


def test_unsaved_edits_deep_in_a_subflow_reach_the_outer_flow_and_a_reload_keeps_the_way_in(site, open_editor):
    site.admin.save("inner.flow.json", *holding(step("calculate", fields={"n": "in.n * 2"})))
    site.admin.save("middle.flow.json", *holding(step("subflow", flow="./inner.flow.json")))
    steps = {"numbers": rows({"n": 3}), "middle": step("subflow", flow="./middle.flow.json")}
    site.admin.save("outer.flow.json", steps, "numbers -> middle")
    editor = open_editor(site).open("outer.flow.json")
    toolbar = editor.page.get_by_role("toolbar", name="Flow")
    editor.step("middle").dblclick()
    editor.step("part").dblclick()
    expect(toolbar.get_by_role("link")).to_have_text(["outer", "middle"])
    editor.page.reload()
    editor.step("part").dblclick()
    editor.field("n").fill("in.n * 10")
    expect(editor.column(0)).to_have_text(["30"])
    editor.press("Done")

    toolbar.get_by_role("link", name="middle").click()
    expect(toolbar.get_by_role("link")).to_have_text(["outer"])
    toolbar.get_by_role("link", name="outer").click()
    editor.page.reload()
    editor.menu(editor.step("middle"), "Preview its rows")
    expect(editor.column(0)).to_have_text(["30"])

    other = type(editor)(editor.page.context.new_page(), site).open("inner.flow.json")
    other.step("part").dblclick()
    other.field("n").fill("in.n + 1")
    expect(editor.column(0)).to_have_text(["4"])
    other.field("n").fill("in.m")
    expect(editor.button("1 fault")).to_be_visible()
    other.page.close()


def test_an_unsaved_watcher_turns_run_into_start(site, open_editor):
    site.admin.save("watcher.flow.json", {"a": step("generate")})
    editor = open_editor(site).open("watcher.flow.json")
    editor.add("watch_files", "watch_files", 100, 100)
    expect(editor.button("Start…")).to_be_visible()
    expect(editor.button("Run…")).to_be_hidden()
    editor.save()
    editor.menu(editor.step("watch_files"), "Delete")
    expect(editor.button("Run…")).to_be_visible()
