"""What the API offers to a step's form: completions, sheets and columns."""

import sqlite3
from contextlib import closing

import pytest
from openpyxl import Workbook
from server_support import flow_text
from support import rows, step

AGGREGATES = ["count", "count_distinct", "sum", "mean", "median", "min", "max", "first", "last", "list"]


def offered(site, settings, setting, marked, **more):
    """The suggestions where `marked` has its `|`, in a step that gets the field `n` if it takes rows."""
    hops = [] if settings["type"] == "generate" else ["a -> b"]
    found = site.dev.post(
        "drafts/complete",
        flow="a.flow.json",
        text=flow_text({"a": rows({"n": 1}), "b": settings}, *hops),
        step="b",
        setting=setting,
        formula=marked.replace("|", ""),
        cursor=marked.index("|"),
        **more,
    )
    return [each["text"] for each in found["suggestions"]]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("|", AGGREGATES),
        ("su|", ["sum"]),
        ("m|(in.n)", ["mean", "median", "min", "max", "sum"]),
        ("math.su|", []),
        ("sum(in.|)", ["n"]),
        ("sum(math.ab|", ["abs"]),
        ("sum(math.min(1, in.|))", ["n"]),
        ("sum(resul|", []),
        ("sum(in.n) + |", []),
    ],
)
def test_an_aggregate_is_completed_as_one_call_around_a_formula(site, marked, expected):
    assert offered(site, step("group", aggregates={"x": None}), "aggregates", marked) == expected


def test_a_window_is_offered_its_own_functions_and_only_a_formula_where_it_takes_one(site):
    window = step("window", fields={"x": None})
    assert offered(site, window, "fields", "sum|") == ["sum", "running_sum", "moving_sum"]
    assert "list" not in offered(site, window, "fields", "|")
    assert offered(site, window, "fields", "lag(in.|, 2)") == ["n"]
    assert offered(site, window, "fields", "lag(in.n, |)") == offered(site, window, "fields", "rank(|)") == []


@pytest.mark.parametrize(
    ("settings", "setting", "expected"),
    [
        (step("calculate"), "fields", {"in.n", "results.one"}),
        (step("filter"), "condition", {"in.n"}),
        (step("validate"), "rules", {"in.n"}),
        (step("generate"), "fields", {"in.index", "results.one"}),
        (step("sql", sql="FROM input"), "bind", set()),
        (step("run_flow"), "parameters", {"in.n"}),
        (step("run_flow"), "output", {"in.n", "results.one", "run.status", "gates."}),
        (step("run_flow", flow="./job.flow.json", mode="async"), "output", {"in.n", "results.one", "run.status"}),
        (step("loop"), "until", {"in.n", "run.status", "gates.", "loop."}),
    ],
)
def test_a_formula_is_offered_only_the_names_that_its_setting_has(site, settings, setting, expected):
    found = offered(site, settings, setting, "|", earlier={"one": "1"})
    assert {"in.n", "in.index", "results.one", "run.status", "gates.", "loop."}.intersection(found) == expected
    assert ("in." in found) == bool(expected)


def test_the_sheets_of_a_workbook_are_listed_within_confinement(site, tmp_path):
    book = Workbook()
    book.active.title = "2024"
    book.active.append(["=1+1"])
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(site.folder / "eu.xlsx")
    book.save(tmp_path / "outside.xlsx")
    site.write("text.xlsx", "a,b\n")
    site.write("cut.xlsx", (site.folder / "eu.xlsx").read_bytes()[:200])

    def sheets(path, status=None):
        return site.dev.post("drafts/sheets", status, flow="new.flow.yaml", path=path)

    expected = [{"name": "2024", "is_hidden": False}, {"name": "Old", "is_hidden": True}]
    assert sheets("./$(REGION).xlsx") == sheets("./e*.xlsx") == expected
    assert sheets("./text.xlsx", 422) == "text.xlsx: it is not a workbook"
    assert "damaged" in sheets("./cut.xlsx", 422)
    assert "is not a file" in sheets("./none*.xlsx", 422)
    assert "outside" in sheets(str(tmp_path / "outside.xlsx"), 422).replace("outside.xlsx", "")
    (site.folder / "link.xlsx").symlink_to(tmp_path / "outside.xlsx")
    assert "2024" not in sheets("./link.xlsx", 422) + sheets("./lin*.xlsx", 422)


def test_the_columns_of_a_table_are_listed(site):
    with closing(sqlite3.connect(site.folder / "shop.db")) as db:
        db.execute("CREATE TABLE customers (id INTEGER, name TEXT)")
    text = flow_text({}, services={"shop": {"type": "database", "url": "sqlite:///shop.db"}})
    asked = {"text": text, "service": "shop"}
    found = site.dev.post("drafts/columns", **asked, table="Customers")
    assert found == [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]
    assert 'Did you mean "customers"?' in site.dev.post("drafts/columns", 422, **asked, table="customer")
