"""A run names the files and tables that it wrote, under every runner."""

from always_on_support import OUT, drain, land, running
from support import rows, step, wait_until

from headrace import Run
from headrace.storage.file_identity import stamp_of

SALES = rows({"region": "north", "n": 1}, {"region": "south", "n": 2}, {"region": "north", "n": 0})
SHOP = {"shop": {"type": "database", "url": "sqlite:///./shop.db"}}


def written(project):
    run = Run.load("last", project.folder)
    return [(each.step, each.target.removeprefix(f"{project.folder}/"), each.rows) for each in run.written]


def test_each_file_and_table_is_named_with_its_rows(project, runner):
    project.write("old.txt", "text")
    steps = {
        "sales": SALES,
        "all": step("write_csv", path="./all.csv"),
        "regions": step("write_csv", path={"formula": '"./" .. in.region .. ".csv"'}, mode="replace"),
        "first": step("limit", count=1),
        "table": step("write_table", database="shop", table="Sales"),
        "old": step("list_files", path="./old.txt"),
        "copy": step("copy_files", to="./new.txt"),
    }
    hops = ("sales -> all", "sales -> regions", "sales -> first", "first -> table", "first -> old", "old -> copy")
    project.command(*runner(project.flow(steps, *hops, services=SHOP), "sales"))
    assert sorted(written(project)) == [
        ("all", "all.csv", 3),
        ("copy", "new.txt", None),
        ("regions", "north.csv", 2),
        ("regions", "south.csv", 1),
        ("table", "shop.Sales", 1),
    ]


def test_each_sheet_of_a_workbook_has_its_own_count(project):
    steps = {
        "sales": SALES,
        "first": step("limit", count=1),
        "a": step("write_excel", path="./book.xlsx", sheet="a"),
        "b": step("write_excel", path="./book.xlsx", sheet="b"),
    }
    project.run(project.flow(steps, "sales -> a", "sales -> first", "first -> b"))
    assert sorted(written(project)) == [("a", "book.xlsx", 3), ("b", "book.xlsx", 1)]
    assert {each.stamp for each in Run.load("last", project.folder).written} == {stamp_of(project.folder / "book.xlsx")}


def test_a_failed_run_names_only_what_it_committed(project):
    steps = {
        "sales": SALES,
        "early": step("write_csv", path="./early.csv", mode="append"),
        "late": step("write_csv", path="./late.csv", phase=1),
        "share": step("calculate", fields={"share": "6 // in.n"}, phase=1),
    }
    project.fail(project.flow(steps, "sales -> early", "early -> late", "late -> share"))
    assert written(project) == [("early", "early.csv", 3)]
    assert Run.load("last", project.folder).written[0].stamp is None


def test_a_secret_in_a_path_is_masked(project, monkeypatch):
    monkeypatch.setenv("KEY", "sesame-1234")
    steps = {"sales": SALES, "out": step("write_csv", path="./$(key).csv")}
    project.run(project.flow(steps, "sales -> out", parameters={"key": {"default": {"secret": "KEY"}}}))
    assert written(project) == [("out", "***", 3)]


def test_an_always_on_run_adds_up_what_it_appends(project):
    steps = {
        "watch": step("watch_files", path="./in/*.csv", settle="1ms", poll="20ms"),
        "read": step("read_csv", path={"formula": "in.path"}),
        "out": OUT,
    }
    path = project.flow(steps, "watch -> read", "read -> out")
    land(project, a=[1, 2])
    with running(project, path):
        wait_until(lambda: (project.folder / "out.csv").exists())
        land(project, b=[3])
        wait_until(lambda: project.text("out.csv").endswith("3\n"))
    assert written(project) == [("out", "out.csv", 3)]
    drain(project, path)
    assert written(project) == []


def test_the_command_line_lists_the_outputs(project):
    project.flow({"sales": SALES, "out": OUT}, "sales -> out")
    assert "out   out.csv     3" in project.command("run", "main.flow.json").stderr
    [summary] = project.json("runs", "show", "last")
    assert summary["outputs"] == [{"step": "out", "target": str(project.folder / "out.csv"), "rows": 3}]
