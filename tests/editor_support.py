"""The editor in a browser, used as a person would. With SCREENSHOTS set to a folder, each screen is saved there."""

import os
import re
from functools import cache
from pathlib import Path

import browsers
import pytest
from playwright.sync_api import expect
from server_support import PASSWORD
from support import ROOT

SMALL, LARGE = {"width": 1366, "height": 768}, {"width": 1920, "height": 1080}

expect.set_options(timeout=30_000)

_AXE = """axe.run({resultTypes: ["violations"], iframes: false}).then(({violations}) => violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes: [{html, any: [why]}], nodes}) => `${nodes.length} ${id}: ${why?.message} ${html}`))"""
_END_TRANSITIONS = "document.getAnimations().forEach((each) => each instanceof CSSTransition && each.finish())"


@cache
def _axe():
    return (ROOT / "editor/node_modules/axe-core/axe.min.js").read_text()


class Editor:
    def __init__(self, page, site):
        self.page, self.site, self.mishaps = page, site, []
        self.canvas = page.get_by_role("region", name="Canvas")
        self.dialog = page.get_by_role("dialog").last
        self.yaml = page.get_by_role("textbox", name="The flow's text")
        page.on("pageerror", lambda error: self.mishaps.append(error.stack))
        page.on("dialog", lambda dialog: (self.mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", self._note)
        page.on("request", self._note_request)

    def _note(self, message):
        # The browser logs each answer that is a refusal.
        if message.type in ("error", "warning") and not message.text.startswith("Failed to load resource"):
            self.mishaps.append(message.text)

    def _note_request(self, request):
        if not request.url.removeprefix("blob:").startswith((self.site.url, "data:")):
            self.mishaps.append(f"it asked for {request.url}")

    def go(self, address=""):
        self.page.goto(f"{self.site.url}/#/{address}")
        return self

    def open(self, flow):
        self.go(f"flow/{flow}")
        expect(self.page.get_by_role("toolbar", name="Flow").get_by_title(flow)).to_be_visible()
        return self

    def button(self, name):
        return self._front().get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def field(self, label):
        return self._front().locator("input, textarea, [role=textbox]").and_(self.page.get_by_label(label, exact=True))

    def select(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def text(self, words):
        return self.page.get_by_text(words).filter(visible=True).first

    def _front(self):
        return self.page.locator("body, [role=dialog]").last

    def step(self, name):
        return self.page.get_by_role("group", name=f"Step {name}", exact=True)

    @property
    def steps(self):
        return self.page.locator(".step-name")

    def count(self, hop):
        return self.canvas.get_by_role("button", name=re.compile(f"^{re.escape(hop)}: "))

    def flow_in_tree(self, flow):
        return self.page.get_by_role("tree").get_by_title(flow, exact=True)

    def choose(self, item):
        self.page.get_by_role("menuitem", name=item, exact=True).click()

    def menu(self, target, item):
        target.click(button="right")
        self.choose(item)

    def menu_items(self, target):
        target.click(button="right")
        items = self.page.get_by_role("menuitem").locator(".mantine-Menu-itemLabel")
        expect(items.first).to_be_visible()
        found = items.all_inner_texts()
        self.page.keyboard.press("Escape")
        return found

    def canvas_menu(self, item, x=60, y=40):
        self.canvas.click(button="right", position={"x": x, "y": y})
        self.choose(item)

    def pick(self, words):
        self.dialog.get_by_role("combobox").fill(words)
        expect(self.dialog.locator("[data-combobox-selected]")).to_contain_text(words)
        self.page.keyboard.press("Enter")

    def answer(self, text):
        self.dialog.get_by_role("textbox").fill(text)
        self.dialog.locator("[type=submit]").click()

    def add(self, kind, name, x, y):
        self.canvas_menu("Add step…", x, y)
        self.pick(kind)
        if name != kind:
            self.menu(self.step(kind), "Rename…")
            self.answer(name)
        expect(self.step(name)).to_be_visible()

    def drag(self, source, target, key=None):
        """From the middle of one thing to that of another, or to a point."""
        ends = [end if isinstance(end, tuple) else _middle(end) for end in (source, target)]
        if key:
            self.page.keyboard.down(key)
        self.page.mouse.move(*ends[0])
        self.page.mouse.down()
        self.page.mouse.move(*ends[1], steps=6)
        self.page.mouse.up()
        if key:
            self.page.keyboard.up(key)

    def save(self):
        self.press("Save")
        expect(self.button("Saved")).to_be_visible()

    def run(self, status="Finished"):
        self.press("Run…")
        self.dialog.locator("[type=submit]").click()
        self.ends(status)

    def ends(self, status="Finished"):
        expect(self.page.get_by_role("toolbar", name="Run").get_by_role("status")).to_have_text(status)

    def column(self, number):
        """The cells in view of the grid's field of that index."""
        return self._front().locator(f".ag-cell[col-id='{number}']")

    def check_screen(self, name):
        """It has no serious finding of axe, in either theme."""
        folder = os.environ.get("SCREENSHOTS")
        self.page.mouse.move(0, 0)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(_axe())
        for theme in ("dark", "light"):
            browsers.set_theme(self.page, theme)
            expect(self.page.locator("html")).to_have_attribute("data-mantine-color-scheme", theme)
            for size in (LARGE, SMALL) if folder else ():
                self.page.set_viewport_size(size)
                self.page.wait_for_timeout(300)
                self.page.screenshot(path=Path(folder, f"{name}-{size['width']}-{theme}.png"))
            self.page.evaluate(_END_TRANSITIONS)
            self.mishaps += [f"{name}, {theme}: {each}" for each in self.page.evaluate(_AXE)]


def _middle(target):
    target.hover()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture
def open_editor(browser):
    """The test fails if the page has had an error or a serious finding of axe, or has asked another server."""
    editors = []

    def opened(site, user="admin"):
        context = browsers.new_context(browser, viewport=SMALL, locale="en-GB")
        if user:
            context.request.post(f"{site.url}/api/auth/login", data={"username": user, "password": PASSWORD})
        editors.append(Editor(context.new_page(), site))
        return editors[-1]

    yield opened
    for at, editor in enumerate(editors):
        if folder := os.environ.get("SCREENSHOTS"):
            test = re.search(r"::(\w+)", os.environ["PYTEST_CURRENT_TEST"])[1]
            editor.page.screenshot(path=Path(folder, "last", f"{test}-{at}.png"))
        editor.page.context.close()
    assert not (mishaps := [each for editor in editors for each in editor.mishaps]), "\n".join(mishaps)
