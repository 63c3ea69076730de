import gzip
import json
import os
from io import BytesIO
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import sqlalchemy as sa
from database_support import KNOWN, on
from servers import PASSWORD

from headrace.api.profile_job import ProfileJob

CSV = "id,name\n1,Café\n2,Mill\n3,Mill\n"
ROWS = [{"id": 1, "name": "Café"}, {"id": 2, "name": "Mill"}, {"id": 3, "name": "Mill"}]


def workbook(*sheets):
    book = openpyxl.Workbook()
    for name in sheets:
        sheet = book.create_sheet(name)
        for line in (["id", "name"], *(list(row.values()) for row in ROWS)):
            sheet.append(line)
    book.save(file := BytesIO())
    return file.getvalue()


def parquet():
    pl.DataFrame(ROWS).write_parquet(file := BytesIO())
    return file.getvalue()


def essence(profile):
    return profile["fields"]["id"]["sum"], profile["fields"]["name"]["rare_values"][0], profile["rejected_record_count"]


EXPECTED = (6, {"value": "Café", "count": 1}, 0)
XML = (
    "<all><title>x</title>"
    + "".join(f"<row><id>{row['id']}</id><name>{row['name']}</name></row>" for row in ROWS)
    + "</all>"
)
SOURCES = {
    "in.csv": (CSV, ()),
    "$(odd) [1].txt": (CSV.replace(",", "\t"), ()),
    "old.csv": (CSV.replace(",", ";").encode("cp1252"), ("--charset", "cp1252")),
    "signs.csv": (CSV.replace(",", "#"), ("--set", "separator=#")),
    "in.csv.gz": (gzip.compress(CSV.encode()), ()),
    "in.xlsx": (workbook("a", "b"), ("--sheet", "b")),
    "export": (parquet(), ()),
    "in.json": (json.dumps({"total": 3, "items": ROWS}), ()),
    "in.xml": (XML, ()),
    "widths.txt": ("id  name\n1   Café\n2   Mill\n3   Mill\n", ()),
}


@pytest.mark.parametrize("name", SOURCES)
def test_any_format_gives_the_same_profile_and_so_does_its_saved_job(project, name):
    content, options = SOURCES[name]
    project.write(name, content)
    [profile] = project.json("profile", name, *options, "--out", "out/p.json", "--save-job", "jobs/it.flow.yaml")
    assert essence(profile) == EXPECTED
    assert not project.state.exists()
    (project.folder / "out/p.json").unlink()
    project.command("run", "jobs/it.flow.yaml")
    assert json.loads(project.text("out/p.json")) == profile


def test_standard_input_and_patterns(project):
    for text in (CSV, "".join(json.dumps(row) + "\n" for row in ROWS)):
        assert essence(project.json("profile", "-", input=text)[0]) == EXPECTED
    project.write("a.csv", "id,name\n1,Café\n")
    project.write("b.csv", "name,id\nMill,2\nMill,3\n")
    [profile] = project.json("profile", "*.csv")
    assert (essence(profile), profile["title"]) == (EXPECTED, "a.csv and 1 other")


@on(*KNOWN)
def test_a_table_and_a_job_that_holds_no_password(project, db):
    db.sql("CREATE TABLE t (id INTEGER, name VARCHAR(9))", "INSERT INTO t VALUES (1, 'Café'), (2, 'Mill'), (3, 'Mill')")
    url = db.service["url"]
    if db.server:
        url = sa.make_url(url).set(password=PASSWORD).render_as_string(hide_password=False)
    done = project.command("profile", url, "--table", "t", "--out", "p.json", "--save-job", "jobs/t.flow.yaml")
    profile = json.loads(project.text("p.json"))
    assert (essence(profile), profile["title"]) == (EXPECTED, "t")
    assert PASSWORD not in done.stdout + done.stderr + project.text("jobs/t.flow.yaml")
    assert ("secret: DB_PASSWORD" in project.text("jobs/t.flow.yaml")) == bool(db.server)
    environment = os.environ | {"DB_PASSWORD": PASSWORD}
    assert project.json("run", "jobs/t.flow.yaml", env=environment)[0]["gates"]["source.out"] == 3
    source = (db.service["url"], "--password-from", "DB_PASSWORD") if db.server else ("it.db",)
    assert project.json("profile", *source, "--table", "t", env=environment) == [profile]
    project.write("headrace.yaml", json.dumps({"services": {"shop": db.service}}))
    assert project.json("profile", "shop", "--table", "t") == [profile]


def test_a_dirty_value_far_down_is_an_alert_with_its_line(project):
    project.write("in.csv", "id,n\n" + "1,20\n" * 300_000 + "2,abc\n")
    said = project.command("profile", "in.csv", "--field", "n").stdout
    assert 'n: 1 of 300,001 values is not a number, so the field is text: "abc" (line 300002)' in said
    [declared] = project.json("profile", "in.csv", "--type", "n=long")
    assert list(declared["fields"]) == ["id", "n"]
    assert (declared["fields"]["n"]["mean"], declared["rejects"][0]["line"]) == (20, 300_002)


def test_the_table_has_histograms_and_cannot_steer_a_terminal(project):
    project.write("in.csv", "n,no\x1bte\n" + "1,a\x1b[2J\n" * 4 + "2,b\n3,b\n")
    lines = project.command("profile", "in.csv").stdout.splitlines()
    assert lines[0] == "in.csv: 6 records, 2 fields, 0 rejected, 3 duplicates"
    assert lines[3].split() == ["n", "long", "0%", "3", "█▂▂", "1", "3", "1.5"]
    assert "\x1b" not in "".join(lines)
    assert "#::" in project.command("profile", "in.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_the_table_fits_a_narrow_terminal(project):
    names = [f"{'a_long_name_' * 5}{n}" for n in range(3)]
    project.write("in.csv", f"{','.join(names)}\n1248370.8004668716,{'text ' * 20},2024-01-31T10:00:00\n")
    lines = project.command("profile", "in.csv", env=os.environ | {"COLUMNS": "80"}).stdout.splitlines()
    assert max(map(len, lines)) < 80
    assert [line.split()[0][-1] for line in lines[3:6]] == ["0", "1", "2"]


def test_a_wrong_charset_is_said_first_and_in_the_commands_own_terms(project):
    project.write("in.csv", CSV.encode("cp1252"))
    said = project.command("profile", "in.csv").stdout.partition("\n\n")[0]
    assert "at line 2: it is not UTF-8 text; use --charset" in said


def test_no_job_and_no_redirected_input_is_replaced(project):
    project.write("in.csv", CSV)
    for _ in range(2):
        project.command("profile", "in.csv", "--save-job", "it.flow.json")
    job = project.text("it.flow.json")
    assert (
        "would replace"
        in project.command("profile", "in.csv", "--top", 3, "--save-job", "it.flow.json", status=2).stderr
    )
    with (project.folder / "in.csv").open() as file:
        assert "would replace" in project.command("profile", "-", "--out", "in.csv", stdin=file, status=2).stderr
    assert (project.text("it.flow.json"), project.text("in.csv")) == (job, CSV)


@pytest.mark.parametrize("query", ["password=hush", "odbc_connect=UID%3Dme%3BPWD%3Dhush"])
def test_a_url_with_a_password_among_its_options_is_a_secret_as_a_whole(project, query):
    job = ProfileJob.of_table(f"mssql+pyodbc://localhost/?{query}", "t", None, [], {})
    flow, secret = job.saved_as(Path("t.flow.yaml"), [])
    assert ("hush" in flow.text, secret) == (False, "DB_URL")


def test_drift_is_printed_and_a_step_is_suggested(project):
    project.write("in.csv", CSV)
    project.command("profile", "in.csv", "--out", "old.json")
    assert "Nothing has drifted" in project.command("profile", "in.csv", "--compare", "old.json").stdout
    assert project.json("profile", "in.csv", "--compare", "old.json", "--field", "id")[0]["drift"] == []
    project.write("new.csv", "id\n1\n2\n3\n")
    assert "name: It is gone" in project.command("profile", "new.csv", "--compare", "old.json").stdout
    rules = {"id_is_given": "in.id != nil", "id_in_range": "in.id >= 1"}
    assert project.json("profile", "new.csv", "--suggest") == [{"type": "validate", "rules": rules}]
    assert project.command("profile", "new.csv", "--suggest").stdout.startswith("  checks:\n    type: validate\n")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("none.csv", 1, "none.csv: cannot read it: no such file"),
        ("none.db --table t", 1, "none.db"),
        ("in.csv --out in.csv", 2, "would replace in.csv"),
        ("*.csv --out in.csv", 2, "would replace in.csv"),
        ("in.csv --table t --out in.csv", 2, "would replace in.csv"),
        ("in.csv --sheet 1", 2, "is read as csv, which has no sheet"),
        ("in.csv --type nme=long", 2, 'Did you mean "name"?'),
        ("in.csv --type id=int", 2, 'Did you mean "long"?'),
        ("postgresql:/me:hush@localhost/shop --table t", 2, "neither a file nor"),
        ("in.csv --out p.pdf", 2, "--out: "),
        ("in.csv --field nme", 2, 'Did you mean "name"?'),
        ("in.csv --charset latin-99", 2, "there is no charset"),
        ("in.csv --format cvs", 2, 'Did you mean "csv"?'),
        ("in.csv --compare in.csv", 2, "it is not JSON"),
        ("in.csv --out p.json --save-job p.json", 2, "would replace p.json"),
        ("postgresql://me:hush@localhost/shop", 2, "needs --table"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(project, words, status, said):
    project.write("in.csv", CSV)
    done = project.command("profile", *words.split(), status=status)
    assert (said in done.stderr, "hush" in done.stderr) == (True, False), done.stderr
    assert (project.files(), project.text("in.csv")) == ({"in.csv"}, CSV)


def test_a_setting_may_be_given_as_yaml(project):
    project.write("in.csv", "a,b\n1,x\n")
    [profile] = project.json("profile", "in.csv", "--set", "fields:={a: double}")
    assert {name: figures["type"] for name, figures in profile["fields"].items()} == {"a": "double"}
