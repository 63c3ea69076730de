import csv
import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import openpyxl
from support import ROOT


def followed(project, name):
    """What each command in an example's README gives."""
    shutil.copytree(
        ROOT / "examples" / name,
        project.folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("out", ".headrace", "*.db"),
    )
    return [
        project.command(*line.split())
        for line in re.findall(r"^    headrace (.*?) +#", project.text("README.md"), re.M)
    ]


def test_the_database_example_does_what_its_readme_says(project):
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
    assert '"twelve"' in followed(project, "inbox")[-1].stdout
    with closing(sqlite3.connect(project.folder / "out/shop.db")) as db:
        assert [row[0] for row in db.execute("SELECT order_id FROM orders")] == [101, 103, 106]
    assert [row["order_id"] for row in csv.DictReader(project.text("out/rejects.csv").splitlines())] == ["102", "104"]
    assert sorted(path.parent.name for path in project.folder.glob("out/*/*.csv")) == ["done", "done"]
