"""Rows that SQLite hands to a function are those that its cursor would fetch."""

import random
import sqlite3
from contextlib import closing
from itertools import chain

import pytest
from database_support import read
from support import values

from headrace.connectors.database.dialects.sqlite_rows import column_names, flat_rows

ODD = [None, 0, -(2**63), 2**53 + 1, 0.1 + 0.2, 1.0, -0.0, 5e-324, float("inf"), "", "a\0b", "é\n", "12", b"", b"\xff"]
READ = [
    "SELECT * FROM t",
    "SELECT * FROM t WHERE n % 3 = ? ORDER BY s DESC, n",
    "SELECT DISTINCT a, t.r FROM t -- the end",
    "SELECT s, count(*), max(r) AS s FROM t GROUP BY s ORDER BY 2, 1",
    "WITH c0 AS (SELECT * FROM t LIMIT 50) SELECT a, lag(r) OVER (ORDER BY n) FROM c0 ORDER BY n DESC",
    "SELECT x.a, y.r, x.n + 1 FROM t x LEFT JOIN t y ON y.n = x.i ORDER BY x.r, x.n",
    f"SELECT {', '.join(['*'] * 60)} FROM t ORDER BY n DESC",
    "SELECT * FROM t WHERE n < 0",
]
LEFT_TO_THE_CURSOR = [
    "SELECT r FROM t UNION ALL SELECT i FROM t",
    "SELECT * FROM both",
    "SELECT * FROM t LIMIT 3",
    "SELECT * FROM t /* open",
    "VALUES (1), ('a')",
]


@pytest.fixture
def driver():
    draw = random.Random(1)
    with closing(sqlite3.connect(":memory:")) as driver:
        driver.execute("CREATE TABLE t (n INTEGER PRIMARY KEY, a, i INTEGER, r REAL, s TEXT)")
        driver.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", [(n, *draw.choices(ODD, k=4)) for n in range(210)])
        driver.execute("CREATE VIEW both AS SELECT r FROM t UNION ALL SELECT i FROM t")
        yield driver


@pytest.mark.parametrize("sql", READ, ids=range(len(READ)))
@pytest.mark.parametrize("rows", [1, 7, 1000])
def test_the_values_their_order_and_the_names_are_the_cursors(driver, sql, rows):
    arguments = [1] * sql.count("?")
    cursor = driver.execute(sql, arguments)
    names, fetched = [each[0] for each in cursor.description], list(chain(*cursor))
    pieces = list(flat_rows(driver, len(names), lambda: rows, sql, arguments))
    assert (column_names(driver, sql, arguments), repr(list(chain(*pieces)))) == (names, repr(fetched))
    assert {len(piece) for piece in pieces[:-1]} <= {rows * len(names)}


@pytest.mark.parametrize("sql", LEFT_TO_THE_CURSOR)
def test_a_query_that_could_differ_as_a_subquery_is_left_to_the_cursor(driver, sql):
    assert column_names(driver, sql) is None


def test_a_value_of_another_type_far_into_a_result_is_an_error_row(db):
    db.sql(
        "CREATE TABLE t (n INTEGER PRIMARY KEY, i INTEGER, s TEXT)",
        "WITH c (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM c WHERE n < 29999) "
        "INSERT INTO t SELECT n, CASE WHEN n > 9000 THEN n END, 'a' FROM c",
        "UPDATE t SET i = 1.5 WHERE n = 15000",
        "UPDATE t SET i = 'x' WHERE n = 21000",
        "UPDATE t SET s = x'ff' WHERE n = 29000",
    )
    _, bad = db.gives(read(table="t"))
    assert values(bad, "error_field") == ["i", "i", "s"]
    good, _ = db.gives(read("SELECT i FROM t WHERE n % 3000 = 1 ORDER BY n"))
    assert values(good, "i") == [None] * 3 + list(range(9001, 30000, 3000))


def test_text_that_is_not_utf8_fails_the_run_and_its_column_is_named(db):
    db.sql("CREATE TABLE t (name TEXT)", "INSERT INTO t VALUES ('a'), (CAST(x'ff' AS TEXT))")
    assert "UTF-8 column 'name'" in db.fail({"it": read(table="t")})
