"""The tutorial in docs/tutorial.md, gesture by gesture."""

import re

from browsers import double_click, downloaded
from openpyxl import load_workbook
from playwright.sync_api import expect
from server_support import serving
from support import ROOT

YEAR_CHECK = 'if in.year < 1960 || in.year > params.last_year then "invalid year: " .. in.year else "ok"'
SCORE_CHECK = 'if in.score < 0 || in.score > 100 then "invalid score: " .. in.score else "ok"'
PAGE = (ROOT / "docs/tutorial.md").read_text()
MOVIES = re.search(r"(?s)```csv\n(.*?)```", PAGE)[1]


def test_the_tutorial(tmp_path_factory, open_editor):
    with serving(tmp_path_factory, users={}) as site:
        (site.folder / "headrace.yaml").unlink()
        site.write("movies.csv", MOVIES)
        site.start()
        editor = open_editor(site, user=None)
        editor.page.goto(site.link)
        for part in (make_a_flow, read_the_file, write_the_checks, split_and_log, run_it, look_back):
            part(editor)


def make_a_flow(editor):
    expect(editor.text("This project has no flows yet")).to_be_visible()
    editor.check_screen("empty-project")
    editor.press("Make a flow")
    editor.answer("validate")
    expect(editor.text("This flow has no steps yet")).to_be_visible()
    editor.check_screen("empty-flow")
    editor.press("Flow settings")
    editor.press("Add to Parameters")
    editor.field("Name 1 of Parameters").fill("last_year")
    editor.field("Default of last_year").fill("2050")
    expect(editor.dialog.get_by_role("button", name="as a formula")).to_have_count(0)
    editor.check_screen("flow-settings")
    editor.press("Done")


def read_the_file(editor):
    editor.canvas_menu("Add step…", 100, 220)
    editor.check_screen("add-step")
    editor.pick("read_csv")
    expect(editor.step("read_csv").get_by_role("img", name="Fault: It needs the setting path")).to_be_visible()
    double_click(editor.step("read_csv"))
    editor.press("Rename")
    editor.answer("movies")
    editor.press("Browse for Path")
    editor.dialog.get_by_role("option", name="movies.csv").click()
    expect(editor.field("Path")).to_have_value("./movies.csv")
    editor.press("Auto-detect fields")
    table = editor.dialog.get_by_role("table", name="Fields")
    expect(table.get_by_role("columnheader")).to_have_text(["Name", "Column", "Type", "Format"])
    cells = [[cell.input_value() for cell in row.locator("input").all()] for row in table.locator("tbody tr").all()]
    assert cells == [["year", "Year", "long", ""], ["score", "Score", "long", ""], ["title", "Title", "string", ""]]
    expect(editor.dialog.locator(".ag-header-cell")).to_have_text(["#", "year long", "score long", "title string"])
    expect(editor.column(2).first).to_have_text("Greetings")
    editor.check_screen("csv-step")
    editor.press("Done")


def write_the_checks(editor):
    editor.add("calculate", "checks", 400, 220)
    editor.drag(editor.step("movies"), editor.step("checks"), "Shift")
    double_click(editor.step("checks"))
    editor.press("Add to Fields")
    editor.field("Name 1 of Fields").fill("year_check")
    editor.field("year_check").click()
    editor.page.keyboard.press("Control+Space")
    offered = editor.page.locator(".cm-tooltip-autocomplete")
    expect(offered.get_by_role("option", name="in.year")).to_contain_text("long")
    expect(offered.get_by_role("option", name="params.last_year")).to_contain_text("long")
    editor.page.keyboard.type("strings.upper")
    expect(offered.get_by_role("option").first).to_contain_text("upper_case(")
    expect(editor.page.locator(".cm-completionInfo")).to_contain_text("The text in upper case.")
    editor.check_screen("completion")
    editor.page.keyboard.press("Escape")
    expect(offered).to_be_hidden()

    editor.field("year_check").fill("in.yaer < 1960")
    expect(editor.dialog.locator(".cm-lintRange-error")).to_have_text("yaer")
    results = editor.dialog.get_by_label("Results of year_check")
    expect(results).to_contain_text('Did you mean "year"?')
    editor.field("year_check").fill(YEAR_CHECK)
    expect(results.locator("span")).to_have_text(["string", '"ok"', '"invalid year: 1896"', '"ok"', '"ok"', '"ok"'])
    editor.press("Add to Fields")
    editor.field("Name 2 of Fields").fill("score_check")
    editor.field("score_check").fill(SCORE_CHECK)
    expect(editor.column(4).nth(2)).to_have_text("invalid score: 990")
    editor.check_screen("calculator")
    editor.press("Done")


def split_and_log(editor):
    editor.add("filter", "is_valid", 700, 220)
    editor.drag(editor.step("checks").locator("[data-gate=out]"), editor.step("is_valid"))
    double_click(editor.step("is_valid"))
    editor.field("Condition").fill('in.year_check == "ok" && in.score_check == "ok"')
    editor.press("Done")
    editor.add("dummy", "valid", 1000, 150)
    editor.add("log", "report", 1000, 290)
    editor.drag(editor.step("is_valid"), editor.step("valid"), "Shift")
    editor.drag(editor.step("is_valid").locator("[data-gate=true]"), editor.step("report"))
    editor.menu(editor.button("Output gate of is_valid.true -> report.in"), "false")

    double_click(editor.step("report"))
    editor.field("Message").fill("Invalid movie")
    editor.press("Message as a formula")
    expect(editor.field("Message")).to_have_text('"Invalid movie"')
    editor.field("Message").fill('"Invalid: " .. in.title')
    editor.press("Fetch fields")
    expect(editor.field("score_check")).to_have_text("in.score_check")
    expect(editor.dialog.get_by_label("Results of Message")).to_contain_text('"Invalid: Mean Streets"')
    editor.check_screen("logger")
    editor.press("Done")
    expect(editor.button("No problems")).to_be_visible()
    editor.check_screen("flow")


def run_it(editor):
    editor.canvas_menu("Run…")
    expect(editor.field("last_year")).to_have_attribute("placeholder", "2050")
    editor.field("last_year").fill("1990")
    editor.check_screen("run-dialog")
    editor.press("Save and run")
    editor.ends()
    hops = ("movies.out -> checks", "checks.out -> is_valid", "is_valid.true -> valid", "is_valid.false -> report")
    assert [editor.count(f"{hop}.in").inner_text() for hop in hops] == ["7", "7", "3", "4"]

    editor.count("is_valid.false -> report.in").click()
    expect(editor.column(2)).to_have_text(["Mean Streets", "Taxi Driver", "Heat", "The Irishman"])
    editor.check_screen("run")
    editor.page.get_by_role("columnheader", name="score long").click()
    expect(editor.column(1)).to_have_text(["-5", "85", "95", "990"])
    editor.field("Search the rows").fill("invalid year")
    expect(editor.column(2)).to_have_text(["The Irishman", "Heat", "Mean Streets"])
    editor.press("Download")
    book = editor.site.write(*downloaded(editor.page, lambda: editor.choose("Excel workbook")))
    assert [row[:2] for row in load_workbook(book).active.values] == [
        ("year", "score"),
        (2091, -5),
        (1995, 85),
        (1896, 95),
    ]
    editor.press("Profile")
    report = editor.page.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_contain_text("is_valid.false of run 1")
    editor.check_screen("profile")
    editor.press("Close")
    editor.page.get_by_role("tab", name="Log").click()
    expect(editor.page.get_by_role("log")).to_contain_text('Invalid: Heat year=1995 score=85 title="Heat"')


def look_back(editor):
    shown = re.search(r"(?s)```yaml\n(.*?)layout:", PAGE)[1]
    assert editor.site.text("validate.flow.yaml").partition("layout:")[0] == shown
    editor.press("Close Run 1")
    editor.menu(editor.step("valid"), "Delete")
    editor.save()
    editor.press("History")
    editor.check_screen("history")
    editor.page.get_by_role("link", name="Run 1").click()
    expect(editor.steps).to_have_text(["movies", "checks", "is_valid", "valid", "report"])
    expect(editor.count("is_valid.true -> valid.in")).to_have_text("3")
