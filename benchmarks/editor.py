"""Measures how smooth the editor is with a large flow and many rows, and prints that table of docs/performance.md."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from always_on import free_port, serving
from playwright.sync_api import Page, expect, sync_playwright
from run import HEADRACE

STEPS, ROWS, ROUNDS = 300, 10**6, 5
PASSWORD = "only for the benchmark"

# One input for each frame, as a mouse gives them, sent from within the page so that the driver costs nothing.
FRAMES = """async ([selector, kind]) => {
    const target = document.querySelector(selector), box = target.getBoundingClientRect(), times = [];
    const send = (to, type, step) => to.dispatchEvent(new MouseEvent(type, {bubbles: true, view: window, buttons: 1,
        clientX: box.x + 20 + 150 * Math.sin(step / 20), clientY: box.y + 20 + 80 * Math.sin(step / 30)}));
    if (kind === "drag") send(target, "mousedown", 0);
    for (let step = 0; step <= 180; step++) {
        if (kind === "drag") send(window, "mousemove", step);
        else target.dispatchEvent(new WheelEvent("wheel", {bubbles: true, deltaY: 12 * Math.cos(step / 15),
            view: window, clientX: box.x + box.width / 2, clientY: box.y + box.height / 2}));
        if (kind === "scroll") target.scrollTop += 80;
        await new Promise(requestAnimationFrame);
        times.push(performance.now());
    }
    if (kind === "drag") send(window, "mouseup", 180);
    return times.slice(1).map((time, at) => time - times[at]);
}"""


def large_flow() -> str:
    """Twenty chains of calculations, from one source."""
    steps, hops = ["  s0: {type: generate, fields: {n: in.index}}"], []
    for n in range(1, STEPS):
        steps.append(f"  s{n}:\n    type: calculate\n    fields:\n      n: in.n + {n}")
        hops.append(f"  - s{max(0, n - 20)} -> s{n}")
    return "\n".join(["headrace: 1", "steps:", *steps, "hops:", *hops, ""])


def frames(page: Page, what: str, selector: str, kind: str) -> None:
    times = page.evaluate(FRAMES, [selector, kind])
    rate, slow = 1000 / statistics.mean(times), statistics.quantiles(times, n=20)[-1]
    print(f"| {what} | {rate:.0f} frames a second; 95% within {slow:.0f} ms |")


def wait(what: str, act: Callable[[int], object]) -> None:
    def seconds(round_number: int) -> float:
        began = time.perf_counter()
        act(round_number)
        return time.perf_counter() - began

    print(f"| {what} | {statistics.median(map(seconds, range(ROUNDS))):.2f} s |")


def until(page: Page, condition: str) -> None:
    page.evaluate(f"async () => {{ while (!({condition})) await new Promise(requestAnimationFrame) }}")


def with_flow(page: Page, url: str) -> None:
    def open_it(_: int) -> None:
        page.goto("about:blank")
        page.goto(f"{url}/#/flow/large.flow.yaml")
        until(page, f"document.querySelectorAll('.hop-gate').length == {STEPS - 1}")

    wait(f"Loading the page with {STEPS} steps and no layout", open_it)
    for view in ("all in view", "at reading size"):
        page.wait_for_timeout(3000)
        frames(page, f"Panning, {view}", ".react-flow__pane", "drag")
        frames(page, f"Zooming, {view}", ".react-flow__pane", "wheel")
        frames(page, f"Dragging a step, {view}", "[data-id='step:s150']", "drag")
        page.get_by_role("button", name="Find a step").click()
        page.keyboard.type("s150\n")
    page.wait_for_timeout(3000)
    page.keyboard.press("Enter")
    page.locator(".cm-content").click()
    page.keyboard.press("End")
    page.wait_for_timeout(3000)

    def type_one(_: int) -> None:
        page.keyboard.press("0")
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    wait("A key in a formula, until it is drawn", type_one)

    def find_fault(number: int) -> None:
        page.locator(".cm-content").fill(f"in.wrong{number}")
        until(page, f"document.querySelector('.formula-results').textContent.includes('wrong{number}')")

    page.wait_for_timeout(3000)
    wait("A fault in it, until it is shown", find_fault)
    page.get_by_role("button", name="Cancel").click()


def with_grid(page: Page, url: str) -> None:
    run = page.request.post(f"{url}/api/runs", data={"flow": "rows.flow.json", "capture": "all"}).json()
    page.goto(f"{url}/#/run/{run['run_id']}")
    expect(page.get_by_text("Finished")).to_be_visible(timeout=60_000)
    page.locator(".count").click()
    expect(page.get_by_text(f"{ROWS:,} rows")).to_be_visible()
    scroller = ".ag-grid-viewport"

    def jump(number: int) -> None:
        page.locator(scroller).evaluate(f"(grid) => grid.scrollTop = grid.scrollHeight * {(number + 1) / 6}")
        cell = "document.querySelector('.ag-cell[col-id=\"0\"]')"
        place = f"{cell}.closest('[row-index]').getAttribute('row-index')"
        until(page, f"{cell}?.textContent && {place} > {(number + 0.9) / 6 * ROWS}")

    def sort(number: int) -> None:
        with page.expect_response("**/rows/**sort=*"):
            page.get_by_role("columnheader").nth(2 + number % 2).click()

    def search(number: int) -> None:
        with page.expect_response("**/rows/**search=9*"):
            page.get_by_label("Search the rows").fill(f"98765{number}")

    frames(page, f"Scrolling {ROWS:,} rows", scroller, "scroll")
    wait("Jumping far into them", jump)
    wait("Sorting them", sort)
    wait("Jumping far into them, sorted", jump)
    wait("Searching them", search)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, url = Path(name), f"http://127.0.0.1:{(port := free_port())}"
        fields = {
            "n": "in.index",
            "score": "(in.index * 7919) % 1000003",
            "title": '"film " .. results.score',
            "share": "in.index / 7",
        }
        (folder / "large.flow.yaml").write_text(large_flow())
        (folder / "rows.flow.json").write_text(
            json.dumps({"headrace": 1, "steps": {"a": {"type": "generate", "count": ROWS, "fields": fields}}})
        )
        add = [HEADRACE, "users", "add", "ada", "--role", "admin"]
        subprocess.run(add, cwd=folder, input=PASSWORD.encode(), capture_output=True, check=True)
        with serving([HEADRACE, "serve", folder, "--port", str(port), "--no-browser"], port):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.request.post(f"{url}/api/auth/login", data={"username": "ada", "password": PASSWORD})
            print("| What | Takes |\n|---|---|")
            with_flow(page, url)
            with_grid(page, url)


if __name__ == "__main__":
    main()
