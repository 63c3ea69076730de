"""Nothing that is needed is cut off or too small to read in a small window."""

from itertools import pairwise

from playwright.sync_api import expect
from support import step, wait_until

LONG = "quarterly_revenue_reconciliation_by_region_{}.flow.json"
SMALLEST_LETTERS = """(names) => Math.min(...names.map(
    (name) => parseFloat(getComputedStyle(name).fontSize) * name.getBoundingClientRect().width / name.offsetWidth))"""


def test_the_shown_tab_and_every_button_stay_in_view_in_a_narrow_window(site, open_editor):
    editor = open_editor(site)
    for number in range(7):
        site.admin.save(LONG.format(number), {"a": step("generate")})
    for number in range(7):
        editor.open(LONG.format(number))
    shown, side = editor.page.locator(".tab[data-shown]"), editor.page.get_by_role("complementary", name="Project")
    editor.page.set_viewport_size({"width": 820, "height": 800})
    expect(side).to_be_hidden()
    for is_side_shown in (False, True):
        expect(side).to_be_visible(visible=is_side_shown)
        expect(shown).to_be_in_viewport(ratio=0.99)
        for button in editor.page.get_by_role("toolbar").get_by_role("button").all():
            expect(button).to_be_in_viewport(ratio=0.99)
        editor.page.keyboard.press("Control+b")

    editor.page.get_by_role("link", name="Home").click()
    editor.press("All tabs")
    editor.choose(LONG.format(0))
    expect(shown).to_contain_text("region_0")
    expect(shown).to_be_in_viewport(ratio=0.99)
    editor.check_screen("many-tabs")
    editor.menu(shown, "Close the other tabs")
    expect(editor.page.get_by_role("navigation", name="Open tabs").get_by_role("link")).to_have_count(2)
    expect(editor.button("All tabs")).to_be_hidden()


def test_seven_steps_are_read_on_a_small_laptop(site, open_editor):
    steps = {"a": step("generate")} | {name: step("dummy") for name in "bcdefg"}
    hops = [f"{a} -> {b}" for a, b in pairwise(steps)]
    site.admin.save("arranged.flow.json", steps, *hops)
    site.admin.save("placed.flow.json", steps, *hops, layout={name: [300 * at, 0] for at, name in enumerate(steps)})
    editor = open_editor(site)
    editor.page.set_viewport_size({"width": 1280, "height": 800})
    for flow, least in (("arranged.flow.json", 12), ("placed.flow.json", 11)):
        editor.open(flow)
        for name in steps:
            expect(editor.step(name)).to_be_in_viewport(ratio=0.99)
        wait_until(lambda least=least: editor.steps.evaluate_all(SMALLEST_LETTERS) >= least)
        editor.check_screen(f"seven-steps-{flow.partition('.')[0]}")
    editor.page.set_viewport_size({"width": 820, "height": 800})
    for name in steps:
        expect(editor.step(name)).to_be_in_viewport(ratio=0.99)
