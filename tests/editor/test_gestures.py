"""Clicks and keys do what the screen shows, once."""

from playwright.sync_api import expect

STEPS = {
    "a": {"type": "generate", "count": 3},
    "b": {"type": "filter", "condition": "true"},
    "c": {"type": "dummy"},
    "d": {"type": "dummy"},
}


def opened(site, open_editor, flow):
    layout = {"a": [0, 0], "b": [300, 0], "c": [600, 0], "d": [600, 150]}
    site.admin.save(flow, STEPS, "a -> b", "b.true -> c", layout=layout)
    editor = open_editor(site).open(flow)
    expect(editor.steps).to_have_count(4)
    return editor


def test_a_double_click_acts_once_and_not_on_what_takes_the_place_of_its_button(site, open_editor):
    editor = opened(site, open_editor, "twice.flow.json")
    mouse = editor.page.mouse
    # The second click lands on the backdrop of the dialog that the first has opened.
    editor.button("Run…").dblclick(delay=50)
    editor.dialog.locator("[type=submit]").dblclick()
    editor.ends()
    assert len(site.admin.get("runs", flow="twice.flow.json")) == 1

    editor.open("twice.flow.json")
    editor.step("c").click(button="right")
    editor.page.get_by_role("menuitem", name="Duplicate").dblclick()
    expect(editor.step("c_2")).to_be_visible()
    editor.menu(editor.step("d"), "Delete")
    editor.button("Undo").dblclick()
    expect(editor.steps).to_have_text(["a", "b", "c", "d"])

    editor.press("Run…")
    editor.dialog.locator("[type=submit]").hover()
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    editor.press("Cancel")
    editor.button("Run…").focus()
    editor.page.keyboard.down("Enter")
    expect(editor.dialog.locator("[type=submit]")).to_be_focused()
    editor.page.keyboard.down("Enter")
    editor.page.keyboard.up("Enter")
    editor.press("Cancel")
    assert len(site.admin.get("runs", flow="twice.flow.json")) == 1


def test_keys_act_on_what_is_selected_and_a_label_shows_the_rows_of_its_hop(site, open_editor):
    editor = opened(site, open_editor, "keys.flow.json")
    keys, hops = editor.page.keyboard, editor.page.locator(".react-flow__edge")
    editor.step("c").click()
    editor.drag(editor.step("b").locator("[data-gate=false]"), editor.step("d"))
    expect(hops).to_have_count(3)
    expect(editor.step("c")).to_be_focused()
    keys.press("Delete")
    expect(editor.steps).to_have_text(["a", "b", "d"])

    editor.step("d").click()
    keys.press("Control+d")
    expect(editor.step("d_2")).to_be_focused()
    keys.press("Delete")
    expect(editor.steps).to_have_text(["a", "b", "d"])

    editor.step("a").click()
    editor.step("a").click(modifiers=["Control"])
    keys.press("Delete")
    editor.step("b").click()
    editor.press("Output gate of a.out -> b.in")
    expect(editor.page.get_by_role("region", name="The preview")).to_contain_text("3 rows")
    keys.press("Delete")
    expect(hops).to_have_count(1)
    expect(editor.steps).to_have_text(["a", "b", "d"])


NOTED = """\
headrace: 1
parameters:
  least: {type: long, default: 2}  # the pass mark
steps:
  # Made up.
  a: {type: generate, count: 3}
  # Small ones are noise.
  b:
    type: filter
    condition: params.least > 1  # not >=
hops:
  - a -> b  # all of them
"""


def test_comments_go_with_steps_that_are_duplicated_cut_and_pasted(site, open_editor):
    site.write("noted.flow.yaml", NOTED)
    site.write("empty.flow.yaml", "headrace: 1\nsteps: {}\n")
    editor = open_editor(site).open("noted.flow.yaml")
    keys = editor.page.keyboard
    editor.step("b").click()
    keys.press("Control+d")
    editor.save()
    copy = "  # Small ones are noise.\n  b_2:\n    type: filter\n    condition: params.least > 1  # not >=\n"
    assert site.text("noted.flow.yaml").startswith(NOTED.replace("hops:", copy + "hops:"))

    editor.step("a").click()
    editor.step("b").click(modifiers=["Control"])
    keys.press("Control+x")
    editor.open("empty.flow.yaml").canvas_menu("Paste")
    editor.canvas.click(position={"x": 20, "y": 20})
    editor.menu(editor.step("a"), "Rename…")
    editor.answer("first")
    editor.save()
    assert site.text("empty.flow.yaml").startswith(NOTED.replace("  a:", "  first:").replace("- a ", "- first "))
