import sqlite3
from contextlib import closing

import pytest
from support import rows, step

from headrace.data.causes import cause_of

SHOP = {"db": {"type": "database", "url": "sqlite:///./shop.db"}}
DOWN = {"db": {"type": "database", "url": "postgresql://ann@127.0.0.1:1/shop"}}


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (None, {}, "a file cannot be read or written: no such file or directory"),
        ("n\nprivate\n", {"fields": {"n": "long"}}, "a value does not fit its type"),
        ("n\ndivision by zero\n", {"fields": {"n": "long"}}, "a value does not fit its type"),
        ("n,t\n1,2\n1,2,private\n", {}, "a record has too many or too few values"),
        ('n,t\n1,"private\n', {}, "a record has an unclosed quote"),
        (b"n\nprivate\x81\n", {}, "a file is not text in the expected encoding"),
        ("private\n1\n", {"fields": {"n": "long"}}, "a column is missing"),
    ],
)
def test_the_cause_of_a_failed_read(project, content, settings, cause):
    if content is not None:
        project.write("private.csv", content)
    run = project.attempt(project.flow({"it": step("read_csv", path="./private.csv", **settings)}))
    assert run.error_cause == f"step it: {cause}"


@pytest.mark.parametrize(
    ("failing", "services", "cause"),
    [
        (step("calculate", fields={"a": "6 // in.n"}), {}, "a formula divided by zero"),
        (step("write_table", database="db", table="t"), SHOP, "the table already has a row with that key"),
        (step("write_table", database="db", table="other", mode="upsert"), SHOP, "a table is missing"),
        (step("write_table", database="db", table="t"), DOWN, "the database cannot be reached"),
        (step("http_request", url="http://127.0.0.1:1/", retries=0), {}, "the server cannot be reached"),
        (step("python", code="def transform(rows, context): 1 / 0"), {}, "its Python code raised an error"),
        (step("fail", message="in.who"), {}, "an error occurred"),
    ],
)
def test_the_cause_of_a_failed_step(project, failing, services, cause):
    with closing(sqlite3.connect(project.folder / "shop.db")) as db:
        db.executescript("CREATE TABLE t (n INTEGER PRIMARY KEY, who TEXT); INSERT INTO t VALUES (0, 'x')")
    steps = {"given": rows({"n": 0, "who": "private"}), "it": failing}
    run = project.attempt(project.flow(steps, "given -> it", services=services))
    assert run.error_cause == f"step it: {cause}"


def test_data_that_looks_like_a_step_is_not_shown():
    assert cause_of("step private: it failed", ["load"]) == "an error occurred"
