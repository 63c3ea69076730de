"""Bringing data files into the editor, and taking a run's outputs out."""

import re

import browsers
from playwright.sync_api import expect
from support import numbers, step

SALES = "Day;Gross Sales\n27.07.2025;1,5\n28.07.2025;2\n"


def entry(editor, name):
    return editor.page.get_by_role("region", name="Data files").get_by_text(name, exact=True)


def choose_files(editor, button, **contents):
    with editor.page.expect_file_chooser() as chooser:
        editor.press(button)
    files = [
        {"name": f"{name}.csv", "mimeType": "text/csv", "buffer": each.encode()} for name, each in contents.items()
    ]
    chooser.value.set_files(files)


def drop(editor, target, name, content):
    """As from the desktop."""
    make = "([name, text]) => { const all = new DataTransfer(); all.items.add(new File([text], name)); return all }"
    box = target.bounding_box()
    event = {"dataTransfer": editor.page.evaluate_handle(make, [name, content])}
    target.dispatch_event("drop", {**event, "clientX": box["x"] + 150, "clientY": box["y"] + 100})


def downloaded(editor, button):
    name, content = browsers.downloaded(editor.page, lambda: editor.press(button))
    return name, content.decode()


def test_files_are_uploaded_previewed_downloaded_and_deleted(site, open_editor):
    for number in range(201):
        site.write(f"many/day-{number:03}.csv", "n\n1\n")
    editor = open_editor(site, "dev").go()
    editor.page.get_by_role("tab", name="Files").click()
    browser = editor.page.get_by_role("region", name="Data files")
    entry(editor, "many").click()
    expect(entry(editor, "day-199.csv")).to_be_visible()
    editor.field("Search this folder").fill("200")
    expect(browser.locator(".option")).to_have_text([re.compile("day-200.csv")])
    editor.press("Up one folder")
    editor.press("More for this folder")
    editor.choose("Make a folder…")
    editor.answer("in")
    expect(editor.text("No data files here.")).to_be_visible()

    name = "Köln #1 & 50%"
    choose_files(editor, "Upload files", **{name: SALES, "other": "n\n1\n"})
    expect(editor.text("Uploaded 2 files to the folder in.")).to_be_visible()
    drop(editor, browser, "other.csv", "n\n2\n")
    expect(editor.button("Keep both")).to_be_visible()
    editor.check_screen("upload-clash")
    editor.press("Keep both")
    expect(entry(editor, "other (2).csv")).to_be_visible()
    assert (site.text("in/other.csv"), site.text("in/other (2).csv")) == ("n\n1\n", "n\n2\n")
    drop(editor, browser, "tool.py", "")
    expect(editor.text("in/tool.py is a flow or a script, not a data file")).to_be_visible()

    entry(editor, f"{name}.csv").click()
    expect(editor.column(0)).to_have_text(["2025-07-27", "2025-07-28"])
    editor.check_screen("file-preview")
    editor.dialog.get_by_text("Text", exact=True).click()
    expect(editor.dialog.get_by_role("region", name="The file's text")).to_contain_text("27.07.2025;1,5")
    assert downloaded(editor, "Download") == (f"{name}.csv", SALES)
    editor.menu(entry(editor, "other.csv"), "Delete…")
    editor.press("Delete")
    expect(editor.page.get_by_role("dialog")).to_have_count(0)
    expect(entry(editor, "other.csv")).to_be_hidden()

    editor.page.route("**/api/files/content*", lambda _: None)
    drop(editor, browser, "slow.csv", SALES)
    expect(editor.page.get_by_role("alert").filter(has_text="Uploading slow.csv")).to_contain_text("0 B of 44 B")
    editor.check_screen("files")
    editor.press("Cancel")
    expect(editor.page.get_by_role("progressbar")).to_have_count(0)
    assert {path.name for path in (site.folder / "in").iterdir()} == {f"{name}.csv", "other (2).csv"}


def test_a_dropped_file_gets_its_reader_and_a_writer_takes_a_new_name(site, open_editor):
    site.write("shops.json", '[{"shop": "North"}]')
    site.flow({"out": step("write_csv")}, file="drop/it.flow.json", layout={"out": [600, 0]})
    editor = open_editor(site, "dev").open("drop/it.flow.json")
    drop(editor, editor.canvas, "my sales.csv", SALES)
    expect(editor.step("my_sales")).to_be_visible()
    editor.page.get_by_role("tab", name="Files").click()
    entry(editor, "shops.json").drag_to(editor.canvas, target_position={"x": 150, "y": 300})
    expect(editor.step("shops")).to_be_visible()
    editor.canvas_menu("Add a reader for a file…", 150, 450)
    expect(editor.dialog.get_by_role("option", name="my sales.csv")).to_be_visible()
    editor.check_screen("file-picker")
    choose_files(editor, "Upload a file…", stock="n\n1\n")
    expect(editor.step("stock")).to_be_visible()

    editor.step("out").dblclick()
    editor.press("Browse for Path")
    editor.field("Type a new name, or search this folder").fill("out/totals.csv")
    expect(editor.dialog.get_by_role("option", name="Write to out/totals.csv")).to_be_visible()
    editor.check_screen("writer-picker")
    editor.page.keyboard.press("Enter")
    expect(editor.field("Path")).to_have_value("./out/totals.csv")
    editor.press("Done")
    editor.save()
    steps = site.dev.get("flows/drop/it.flow.json")["document"]["steps"]
    assert [(steps[name]["type"], steps[name]["path"], list(steps[name]["fields"])) for name in list(steps)[1:]] == [
        ("read_csv", "./my sales.csv", ["day", "gross_sales"]),
        ("read_json", "../shops.json", ["shop"]),
        ("read_csv", "./stock.csv", ["n"]),
    ]


def test_a_run_names_its_outputs_and_hands_out_only_its_own(site, open_editor):
    steps = {"source": numbers(1200), "all": step("write_csv", path="./out/all.csv")}
    steps |= {"copy": step("write_parquet", path="./out/all.parquet")}
    site.flow(steps, "source -> all", "source -> copy", file="writes.flow.json")
    run = site.dev.run("writes.flow.json")
    editor = open_editor(site, "analyst").go(f"run/{run['run_id']}")
    editor.page.get_by_role("tab", name="Outputs (2)").click()
    expect(editor.page.get_by_role("tab", name="Files")).to_have_count(0)
    row = editor.page.get_by_role("table", name="Outputs").get_by_role("row").filter(has_text="out/all.csv")
    expect(row.get_by_role("cell").nth(2)).to_have_text("1,200")
    assert downloaded(editor, "Download out/all.csv") == ("all.csv", site.text("out/all.csv"))
    editor.press("Preview out/all.parquet")
    expect(editor.dialog).to_contain_text("the first 100 rows, as read_parquet gives them")
    editor.press("Close")
    site.write("out/all.csv", "n\n1\n")
    editor.press("Download out/all.csv")
    expect(editor.text("out/all.csv has been changed or replaced since this run wrote it")).to_be_visible()
    expect(row).to_contain_text("Changed since this run")
    editor.check_screen("outputs")
