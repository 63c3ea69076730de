import re
import shutil
import sqlite3
from contextlib import closing

from playwright.sync_api import expect
from support import ROOT, rows, step

MARKUP = "<img src=x onerror=alert(1)><b>x</b>"


def test_counts_rise_while_a_run_goes_on_and_it_can_be_stopped(site, open_editor):
    steps = {"a": step("generate", count=400), "nap": step("sleep", duration="300ms"), "b": step("dummy")}
    site.admin.save("slow.flow.json", steps, "a -> nap", "nap -> b", engine={"batch_rows": 1})
    editor = open_editor(site).open("slow.flow.json")
    editor.run("Running")
    count = editor.count("nap.out -> b.in")
    expect(count).not_to_have_text("0")
    expect(count).not_to_have_text(count.inner_text())
    editor.press("Stop")
    editor.ends("Stopped")


def test_a_failed_run_names_its_step_and_opens_on_the_row(site, open_editor):
    steps = {"a": rows({"n": 1}, {"n": 0}), "share": step("calculate", fields={"x": "6 // in.n"}), "b": step("dummy")}
    site.admin.save("bad.flow.json", steps, "a -> share", "share -> b")
    editor = open_editor(site).open("bad.flow.json")
    editor.run("Failed")
    expect(editor.step("share").get_by_role("img", name="Fault")).to_be_visible()
    expect(editor.column(0)).to_have_text(["0"])
    editor.check_screen("failed-run")
    operator = open_editor(site, "operator").go(editor.page.url.partition("#/")[2])
    expect(operator.page.get_by_role("alert")).to_contain_text("Step share: a formula divided by zero")
    expect(operator.page.get_by_role("log")).to_contain_text("a formula divided by zero")
    expect(operator.page.get_by_role("main")).not_to_contain_text('"n"')
    operator.check_screen("failed-run-of-operator")


def open_steps(editor):
    editor.page.get_by_role("main").get_by_role("tab", name="Steps").click()
    return editor.page.get_by_role("table", name="Steps")


def test_steps_are_sorted_by_what_they_used_and_picking_one_selects_it(site, open_editor):
    inner = {"in": step("input"), "order": step("sort", by=["n desc"]), "out": step("output")}
    site.flow(inner, "in -> order -> out", file="part.flow.json")
    steps = {
        "source": step("generate", count=1200, fields={"n": "in.index"}),
        "share": step("calculate", fields={"x": "6 // in.n"}),
        "part": step("subflow", flow="./part.flow.json"),
        "bad": step("dummy"),
    }
    site.flow(steps, "source -> share -> part", "share.error -> bad", file="used.flow.json")
    run_id = site.admin.run("used.flow.json")["run_id"]
    used = {"source": (0.4, 9600), "share": (1.6, 3_400_000), "part/order": (5.2, 1_260_000), "part/out": (0.8, 800)}
    site.set_steps(run_id, used | {"bad": (0.0001, 0)})
    editor = open_editor(site).go(f"run/{run_id}")
    table = open_steps(editor)
    names, figures = table.locator("tbody button"), editor.page.get_by_role("group", name="Selected step")
    assert [row.split() for row in table.locator("tbody tr").all_inner_texts()] == [
        ["part/order", "5.2", "s", "65%", "1.3", "MB", "1,199"],
        ["share", "1.6", "s", "20%", "3.4", "MB", "1,199"],
        ["part/out", "800", "ms", "10%", "800", "B", "1,199"],
        ["source", "400", "ms", "5%", "9.6", "KB", "1,200"],
        ["bad", "<", "1", "ms", "0%", "0", "B", "1"],
    ]
    editor.press("Peak memory")
    expect(names).to_have_text(["share", "part/order", "source", "part/out", "bad"])
    editor.press("Peak memory")
    expect(names).to_have_text(["bad", "part/out", "source", "part/order", "share"])
    expect(table.locator("[aria-sort=ascending]")).to_have_text("Peak memory")
    editor.press("Step")
    expect(names).to_have_text(["bad", "part/order", "part/out", "share", "source"])
    editor.press("Time")

    editor.button("part/order").press("Enter")
    expect(editor.step("part")).to_have_class(re.compile(r"\bselected\b"))
    expect(figures).to_have_text("part/order 5.2 s (65%) · 1.3 MB peak memory · 1,199 rows out")
    editor.check_screen("run-steps")
    editor.step("source").locator(".step-name").click()
    expect(figures).to_have_text("source 400 ms (5%) · 9.6 KB peak memory · 1,200 rows out")
    editor.step("part").locator(".step-name").click()
    expect(figures).to_have_text("part 6.0 s (75%) · 1.3 MB peak memory in one step · 1,199 rows out")
    expect(table.locator("[aria-current=true]")).to_have_text(["part/order", "part/out"])


def test_picking_a_step_of_a_large_flow_brings_it_into_view(site, open_editor):
    steps = {"s0": step("generate"), **{f"s{n}": step("dummy") for n in range(1, 40)}}
    site.flow(steps, " -> ".join(steps), file="long.flow.json")
    run_id = site.admin.run("long.flow.json")["run_id"]
    site.set_steps(run_id, {f"s{n}": (n * 20, 1000) for n in range(40)})
    editor = open_editor(site).go(f"run/{run_id}")
    open_steps(editor)
    for name, unseen in (("s39", "s0"), ("s0", "s39")):
        editor.press(name)
        expect(editor.step(unseen)).not_to_be_in_viewport()
        expect(editor.step(name)).to_be_in_viewport(ratio=1)
    editor.check_screen("run-many-steps")


def test_a_run_without_steps_offers_no_figures(site, open_editor):
    site.flow({"a": step("generate")}, file="old.flow.json")
    run_id = site.admin.run("old.flow.json")["run_id"]
    with closing(sqlite3.connect(site.state / "history.db")) as db, db:
        db.execute("DELETE FROM steps WHERE run_id = ?", (run_id,))
    editor = open_editor(site).go(f"run/{run_id}")
    editor.step("a").locator(".step-name").click()
    expect(editor.step("a")).to_have_class(re.compile(r"\bselected\b"))
    expect(editor.page.get_by_role("main").get_by_role("tab")).to_have_text(["Rows", "Log", "YAML"])
    expect(editor.page.get_by_role("group", name="Selected step")).to_have_count(0)


def test_a_run_on_a_cluster_shows_as_any_other(site, open_editor, cluster):
    steps = {"a": rows({"n": 1}, {"n": 2}), "b": step("sort", by=["n desc"]), "c": step("dummy")}
    site.admin.save("far.flow.json", steps, "a -> b", "b -> c")
    editor = open_editor(site).open("far.flow.json")
    editor.press("Run…")
    editor.press("More options")
    editor.field("Cluster").fill(cluster.address)
    editor.check_screen("run-on-cluster")
    editor.dialog.locator("[type=submit]").click()
    editor.ends()
    expect(editor.page.get_by_role("toolbar", name="Run")).to_contain_text("worker")
    editor.count("b.out -> c.in").click()
    expect(editor.column(0)).to_have_text(["2", "1"])
    editor.check_screen("cluster-run")


def test_a_million_rows_are_scrolled_sorted_and_searched_with_few_in_the_page(site, open_editor):
    fields = {"n": "in.index", "big": "9007199254740993 + in.index"}
    site.admin.save("many.flow.json", {"a": step("generate", count=10**6, fields=fields)})
    editor = open_editor(site).go(f"run/{site.admin.run('many.flow.json', capture='all')['run_id']}")
    editor.count("a.out").click()
    expect(editor.column(1).first).to_have_text("9007199254740993")
    editor.column(0).first.hover()
    editor.page.mouse.wheel(0, 10**8)
    expect(editor.column(0).last).to_have_text("999999")
    assert editor.column(0).count() < 60
    for _ in range(2):
        editor.page.get_by_role("columnheader", name="n long").click()
        editor.page.wait_for_timeout(50)
    expect(editor.column(0).first).to_have_text("999999")
    editor.field("Search the rows").fill("9007199255740992")
    expect(editor.column(0)).to_have_text(["999999"])


def test_three_hundred_steps_are_laid_out_and_one_is_found(site, open_editor):
    steps = {"s0": step("generate"), **{f"s{n}": step("dummy") for n in range(1, 300)}}
    site.admin.save("wide.flow.json", steps, *(f"s{(n - 1) // 2} -> s{n}" for n in range(1, 300)))
    editor = open_editor(site).open("wide.flow.json")
    expect(editor.steps).to_have_count(300)
    assert (
        len(set(editor.page.locator(".react-flow__node").evaluate_all("all => all.map(n => n.style.transform)"))) == 300
    )
    editor.press("Find a step")
    editor.pick("s277")
    expect(editor.step("s277")).to_be_in_viewport(ratio=1)


def test_the_text_of_users_is_never_markup(site, open_editor):
    steps = {
        "constructor": {**rows({MARKUP: MARKUP, "__proto__": 1}), "description": MARKUP},
        "say": step("log", message=MARKUP, level="warning"),
        "stop": step("fail", message=MARKUP),
    }
    name = f"{MARKUP.replace('/', '')} #?%.flow.json"
    site.flow(steps, "constructor -> say", "say -> stop", file=name, name=MARKUP, description=MARKUP, labels=[MARKUP])
    editor = open_editor(site).go()

    def is_text(target):
        expect(target).to_contain_text(MARKUP)
        expect(editor.page.locator("img[src=x], b:text-is('x')")).to_have_count(0)

    is_text(row := editor.page.get_by_role("row", name=MARKUP))
    row.get_by_role("link").click()
    is_text(editor.page.locator(".label"))
    editor.step("say").dblclick()
    is_text(editor.column(0))
    editor.press("Message as a formula")
    editor.field("Message").fill("in")
    editor.page.keyboard.type(".")
    is_text(editor.page.locator(".cm-tooltip-autocomplete"))
    editor.page.keyboard.press("Escape")
    editor.press("Cancel")
    editor.run("Failed")
    is_text(editor.page.get_by_role("alert"))
    expect(editor.field("Gate")).to_have_value("say.out")
    editor.count("constructor.out -> say.in").click()
    is_text(editor.page.locator(".ag-header-cell[col-id='0']"))
    expect(editor.column(1)).to_have_text(["1"])
    editor.check_screen("run-with-warning")
    editor.page.get_by_role("tab", name="Log 1 warning").click()
    is_text(editor.page.get_by_role("log"))


def test_the_examples_open_and_the_theme_is_remembered(own_site, open_editor):
    shutil.copytree(ROOT / "examples", own_site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    editor = open_editor(own_site.start()).go()
    expect(editor.text("Validate movies")).to_be_visible()
    editor.check_screen("home")
    editor.open("quality_gate/gate.flow.yaml")
    expect(editor.button("No problems")).to_be_visible()
    editor.check_screen("example")
    editor.open("validate/validate.flow.yaml").run()
    editor.count("is_valid.false -> report.in").click()
    expect(editor.column(2)).to_have_count(5)
    editor.check_screen("example-run")
    editor.press("Dark theme")
    editor.page.reload()
    expect(editor.page.locator("html")).to_have_attribute("data-mantine-color-scheme", "dark")
