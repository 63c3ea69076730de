import csv
import json
import re
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import openpyxl
import sqlalchemy as sa
from database_support import on
from docs_support import commands_in, copy_example
from support import ROOT


def followed(project, name, *more):
    """What each command gives on the page that the examples' index names for it."""
    copy_example(name, project.folder)
    page = re.search(rf"\[`{name}`]\((.*?)\)", (ROOT / "examples/README.md").read_text())[1]
    return [project.command(*words, *more) for words in commands_in(ROOT / "examples" / page)]


def test_the_index_lists_every_example():
    listed = re.findall(r"^\| \[`(\w+)`]", (ROOT / "examples/README.md").read_text(), re.M)
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("examples/[a-z]*"))


def given(db):
    url = sa.make_url(db.service["url"]).set(password=db.service.get("password"))
    return "-p", f"url={url.render_as_string(hide_password=False)}"


@on("sqlite", "postgresql")
def test_every_row_of_the_monthly_exports_is_in_the_table_or_among_the_rejects(db):
    followed(db.project, "monthly_exports", *given(db))
    loaded = db.sql("SELECT order_id, day, postcode, amount, channel FROM sales ORDER BY 1")
    assert [(n, str(day), code, float(amount), channel) for n, day, code, amount, channel in loaded] == [
        (1001, "2026-01-05", "01067", 1250, None),
        (1002, "2026-01-19", "80331", 86.4, None),
        (1004, "2026-02-02", "01067", 1310.5, "web"),
        (1006, "2026-02-23", "80331", 74, "web"),
        (1007, "2026-03-09", "01067", 1198.25, "web"),
        (1009, "2026-03-31", "20095", 212, "shop"),
    ]
    book = openpyxl.load_workbook(db.project.folder / "rejects.xlsx")
    assert {sheet.title: [row[0] for row in sheet.values][1:] for sheet in book} == {
        "Unreadable": ["csv"],
        "Invalid": [1003],
        "Repeated": [1006],
        "Refused": [1008],
    }
    db.project.write("exports/2026-02.csv", "order,total\n1,2\n")
    assert "2026-02.csv" in db.project.fail(db.project.folder / "merge.flow.yaml", p=given(db)[1:])
    assert len(db.sql("SELECT * FROM sales")) == 6


@on("sqlite", "postgresql")
def test_the_sync_fetches_all_orders_and_then_those_that_changed(db, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "open-sesame")
    words = [sys.executable, ROOT / "examples/api_sync/shop_api.py", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as shop:
        try:
            runs = followed(db.project, "api_sync", *given(db), "-p", f"api={shop.stdout.readline().strip()}", "--json")
        finally:
            shop.kill()
    gates = [json.loads(run.stdout)["gates"] for run in runs]
    assert [(each["pages.out"], each["load.out"]) for each in gates] == [(3, 5), (1, 2)]
    assert [(state, float(amount)) for state, amount in db.sql("SELECT state, amount FROM orders ORDER BY id")] == [
        ("paid" if n < 3 else "open", 10 * n + 0.5) for n in range(1, 6)
    ]


def test_the_validate_example_shows_five_invalid_films(project):
    assert len(followed(project, "validate")[-1].stdout.splitlines()) == 1 + 5


def test_the_database_example_does_what_its_page_says(project):
    create, _, insert, read, query = followed(project, "database")
    assert 'name="ADDRESS"' in create.stderr
    assert 'id=4 why="NOT NULL constraint failed: ADDRESS.STREET_NAME"' in insert.stderr
    assert [(row["ID"], row["POSTAL_CODE"]) for row in json.loads(read.stdout)] == [
        (1, "00501"),
        (2, "00501"),
        (3, "4810"),
    ]
    assert re.findall('street="(.*)"', query.stderr) == ["Mill Lane", "Weir Road"]


def test_the_example_of_frequent_values_ends_in_a_workbook_of_them(project):
    followed(project, "frequent_values")
    customers = [row for row in csv.DictReader(project.text("customers.csv").splitlines()) if row["currency"]]
    cities = sorted(Counter(row["city"] for row in customers).items(), key=lambda pair: (-pair[1], pair[0]))
    book = openpyxl.load_workbook(project.folder / "out/frequent_values.xlsx")
    assert [line[2:] for line in book["Frequent values"].values if line[0] == "city"] == cities[:5]
    assert [line[5:7] for line in book["Side by side"].values] == [("city_value", "city_count"), *cities[:5]]


def test_the_example_of_frequent_values_spells_each_as_its_own_column_does(project):
    flow = project.write("it.flow.yaml", (ROOT / "examples/frequent_values/frequent_values.flow.yaml").read_text())
    project.write("customers.csv", "n,x\n1,2.5\n")
    project.run(flow)
    assert project.text("out/frequent_values.csv").splitlines() == ["column,rank,value,count", "n,1,1,1", "x,1,2.5,1"]


def test_the_quality_gate_loads_the_good_files_and_sets_the_others_aside(project):
    *_, shown = followed(project, "quality_gate")
    places = {path.stem: path.parent.name for path in project.folder.glob("out/*/*.csv")}
    assert places == {"monday": "loaded", "tuesday": "aside", "wednesday": "aside", "thursday": "loaded"}
    with closing(sqlite3.connect(project.folder / "out/shop.db")) as db:
        assert [row[0] for row in db.execute("SELECT order_id FROM orders")] == [101, 102, 103, 104, 113, 114, 115]
    assert (shown.stdout.count("profile.flow.yaml"), shown.stdout.count("load.flow.yaml")) == (4, 2)
    assert len(list(project.folder.glob("out/reports/*.html"))) == 4


def test_the_enrichment_example_counts_nine_every_way(project):
    assert [done.stdout for done in followed(project, "enrichment")] == ['{"data":"value one","count":9}\n'] * 4


def test_the_metro_example_gets_a_row_back_once_and_meets_at_one_exit(project):
    park, leave, *always_on = (
        sorted(re.findall(r"INFO +\w+: ([A-Z].*)", done.stderr)) for done in followed(project, "metro")
    )
    assert park == [
        'Back id=1 content="the first content"',
        'Not twice why="no row is parked under the key 1"',
        'Replaced id=1 content="something else"',
    ]
    assert (leave, always_on) == (['Arrived id=1 from="north"', 'Arrived id=2 from="south"'], [park, leave])


def test_the_inbox_example_loads_rejects_and_moves(project):
    copy_example("inbox", project.folder)
    commands = commands_in(ROOT / "examples/inbox/README.md")
    done = [project.command(*words, status=int(at == 1)) for at, words in enumerate(commands)]
    assert '"twelve"' in done[3].stdout
    with closing(sqlite3.connect(project.folder / "out/shop.db")) as db:
        assert [row[0] for row in db.execute("SELECT order_id FROM orders")] == [101, 103, 106]
    assert [row["order_id"] for row in csv.DictReader(project.text("out/rejects.csv").splitlines())] == ["102", "104"]
    assert sorted(path.parent.name for path in project.folder.glob("out/*/*.csv")) == ["done", "done"]
