"""Step forms, as someone who has never seen the YAML uses them."""

import sqlite3
from contextlib import closing

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect
from support import rows, step

ORDERS = rows({"id": 1, "shop": "Oslo", "price": 2.5}, {"id": 2, "shop": "Oslo", "price": 4.0})
SHOPS = rows({"id": 1, "name": "Oslo", "open": True})


@pytest.fixture
def form(site, open_editor, request):
    """Opens the form of the step `s` in a new flow."""

    def opened(settings, *hops, **top):
        flow = f"{request.node.name}.flow.json"
        site.admin.save(flow, {"orders": ORDERS, "shops": SHOPS, "s": settings}, *hops, **top)
        editor = open_editor(site).open(flow)
        editor.flow = flow
        editor.step("s").dblclick()
        return editor

    return opened


def options(editor):
    return editor.page.get_by_role("option").filter(visible=True)


def pick(editor, label, offered, name):
    editor.field(label).click()
    expect(options(editor)).to_have_text(offered)
    options(editor).get_by_text(name, exact=True).click()


def saved(editor):
    editor.press("Done")
    editor.save()
    return editor.site.admin.get(f"flows/{editor.flow}")["document"]["steps"]["s"]


def test_each_side_of_a_joins_keys_offers_its_own_fields(form):
    editor = form(step("join"), "shops -> s.right", "orders -> s.left")
    expect(editor.dialog.get_by_role("group", name="Keys")).to_contain_text("It needs a value.")
    pick(editor, "Left field 1 of Keys", ["id long", "shop string", "price double"], "id")
    assert saved(editor)["keys"] == ["id"]

    editor.step("s").dblclick()
    editor.press("Add to Keys")
    editor.page.keyboard.type("shop")
    pick(editor, "Right field 2 of Keys", ["id long", "name string", "open boolean"], "name")
    expect(editor.dialog.locator(".ag-cell")).to_have_text(["1", "1", "Oslo", "2.5", "Oslo", "true"])
    editor.field("Right field 2 of Keys").click()
    editor.check_screen("join-keys")
    editor.page.keyboard.press("Escape")
    assert saved(editor)["keys"] == {"id": "id", "shop": "name"}


def test_a_lookup_offers_its_tables_columns(site, form):
    with closing(sqlite3.connect(site.folder / "shops.db")) as db, db:
        db.executescript("CREATE TABLE shops (town TEXT, staff INTEGER); INSERT INTO shops VALUES ('Oslo', 7)")
    services = {"db": {"type": "database", "url": "sqlite:///shops.db"}}
    editor = form(step("lookup", database="db", table="shops"), "orders -> s", services=services)
    editor.field("Field 1 of Keys").fill("shop")
    pick(editor, "Column 1 of Keys", ["town string", "staff long"], "town")
    pick(editor, "Column 1 of Fields", ["town string", "staff long"], "staff")
    editor.field("Name 1 of Fields").fill("people")
    expect(editor.column(3)).to_have_text(["7", "7"])
    editor.check_screen("lookup")
    assert saved(editor).items() >= {"keys": {"shop": "town"}, "fields": {"people": "staff"}}.items()


def test_fields_are_picked_and_sorted_in_a_narrow_window(form):
    window = step("window", fields={"n": "row_number()"}, order=["id", {"formula": '"shop"'}])
    editor = form(window, "orders -> s")
    editor.page.set_viewport_size({"width": 820, "height": 800})
    pick(editor, "By", ["id long", "shop string", "price double"], "shop")
    editor.field("By").press_sequentially("Shop, later\n")
    expect(editor.text('Item 2: there is no field "Shop, later"')).to_be_visible()
    editor.page.keyboard.press("Backspace")
    editor.page.keyboard.press("Escape")
    pick(editor, "Order 1", ["id long", "shop string", "price double"], "price")
    editor.select("Direction of Order 1", "Descending")
    editor.select("Place of nil in Order 1", "Nil first")
    expect(editor.column(3)).to_have_text(["2", "1"])
    assert editor.dialog.locator(".dialog-form").evaluate("form => form.scrollWidth === form.clientWidth")
    assert editor.field("Order 1").bounding_box()["width"] > 300
    editor.check_screen("sort-keys")
    assert saved(editor) == window | {"by": ["shop"], "order": ["price desc nil first", {"formula": '"shop"'}]}


def test_an_aggregate_is_offered_its_functions_and_then_the_fields(form):
    editor = form(step("group", by=["shop"]), "orders -> s")
    editor.press("Add to Aggregates")
    editor.page.keyboard.type("total")
    editor.page.keyboard.press("Tab")
    offered = editor.page.locator(".cm-tooltip-autocomplete .cm-completionLabel")
    expect(offered.first).to_have_text("count")
    editor.check_screen("aggregates")
    editor.page.keyboard.type("sum")
    expect(offered).to_have_text(["sum"])
    offered.click()
    offered.get_by_text("in.price").click()
    expect(editor.field("total")).to_have_text("sum(in.price)")
    expect(editor.column(1)).to_have_text(["6.5"])


def test_detection_gives_the_types_of_the_file_that_is_read_now(site, form):
    site.write("texts.csv", "Code,Day\nA1,31.01.2024\n")
    fields = {"key": {"type": "long", "column": "Code"}, "Day": "date"}
    editor = form(step("read_csv", path="./texts.csv", fields=fields))
    editor.press("Auto-detect fields")
    expect(editor.text("Changed key from long to string, Day from date to date %d.%m.%Y.")).to_be_visible()
    expect(editor.dialog.locator(".ag-cell")).to_have_text(["1", "A1", "2024-01-31"])
    editor.check_screen("retyped")
    editor.press("Keep the previous types")
    expect(editor.field("Type of key")).to_have_value("long")

    site.write("numbers.csv", "Code,Day\n1.5,7\n")
    editor.field("Path").fill("./numbers.csv")
    editor.press("Auto-detect fields")
    expect(editor.field("Type of Day")).to_have_value("long")
    assert saved(editor)["fields"] == {"key": {"type": "double", "column": "Code"}, "Day": "long"}


def test_a_sheet_is_picked_from_its_workbook(site, form):
    book = Workbook()
    for name in ("North", "2024"):
        book.create_sheet(name).append(["sheet"])
        book[name].append([f"of {name}"])
    book["Sheet"].sheet_state = "hidden"
    book.active = 1
    book.save(site.folder / "book.xlsx")
    editor = form(step("read_excel", path="./book.xlsx"))
    pick(editor, "Sheet", ["Sheet hidden", "North", "2024"], "2024")
    expect(editor.column(0)).to_have_text(["of 2024"])
    editor.field("Sheet").click()
    editor.check_screen("sheets")
    editor.field("Sheet").fill("1")
    expect(editor.column(0)).to_have_text(["of North"])
    editor.press("Auto-detect fields")
    expect(editor.field("Type of sheet")).to_have_value("string")

    book["North"]["A2"] = 7
    book.save(site.folder / "next.xlsx")
    editor.field("Path").fill("./next.xlsx")
    editor.press("Auto-detect fields")
    expect(editor.field("Type of sheet")).to_have_value("long")
    expect(editor.column(0)).to_have_text(["7"])


def test_steps_are_found_by_what_people_call_them(form):
    editor = form(step("dummy"))
    editor.press("Done")
    editor.page.get_by_role("tab", name="Steps").click()
    found = editor.page.get_by_role("group", name="Found").get_by_role("button")
    for words, best in {"sum": "group", "reject": "validate", "dedupe": "distinct", "Order By": "sort"}.items():
        editor.field("Search the palette").fill(words)
        expect(found.first).to_have_text(f"{best} “{words.lower()}”")
    editor.canvas_menu("Add step…")
    editor.dialog.get_by_role("combobox").fill("vlook")
    expect(options(editor)).to_contain_text(["join “vlookup”", "lookup “vlookup”"])
    editor.check_screen("step-search")
    editor.page.keyboard.press("Enter")
    expect(editor.step("join")).to_be_visible()
