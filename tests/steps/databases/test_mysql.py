"""MySQL's FLOAT, and servers that require primary keys. They are tried on MariaDB."""

import pytest
from database_support import execute, on, read, write
from support import step, values

from headrace.connectors.database.dialects import mysql

pytestmark = on("mariadb")
FLOATS = [1234567.0, 1.1, -16777216.0, 3.4028235e38, None]


@pytest.fixture
def floats(db):
    db.sql(
        "CREATE TABLE t (n int PRIMARY KEY, f float)",
        "INSERT INTO t VALUES (0, 1234567), (1, 1.1), (2, -16777216), (3, 3.4028234e38), (4, NULL)",
    )


@pytest.mark.usefixtures("floats")
def test_a_float_is_read_with_all_its_digits(db):
    db.sql("CREATE PROCEDURE p() SELECT f FROM t ORDER BY n")
    keys = [{"n": n} for n in range(5)]
    ways = [
        (read(table="t"), None),
        (read(table="t", cursor="n"), None),
        (read("WITH a AS (SELECT * FROM t) SELECT max(f) AS f FROM a GROUP BY n ORDER BY n"), None),
        (read("CALL p()"), None),
        (read("SELECT f FROM t WHERE n = :n AND '?%' <> ''", bind={"n": "in.n"}), keys),
        (step("lookup", database="db", table="t", keys=["n"]), keys),
    ]
    assert [values(db.gives(*way)[0], "f") for way in ways] == [FLOATS] * len(ways)
    assert db.sql("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'")[0][1] == "0"


@pytest.mark.usefixtures("floats")
def test_floats_that_were_read_are_found_as_keys(db):
    it = step("lookup", database="db", table="t", keys=["f"])
    assert values(db.gives(it, [{"f": each} for each in FLOATS[:3]])[0], "n") == [0, 1, 2]


def test_other_columns_are_the_same_beside_a_float(db):
    cases = {
        "tinyint": ("-128", "127"),
        "tinyint(1)": ("1", "0"),
        "smallint unsigned": ("65535", "0"),
        "mediumint": ("-8388608", "1"),
        "int(5) zerofill": ("4294967295", "7"),
        "bigint": ("-9223372036854775808", "1"),
        "bigint unsigned": ("18446744073709551615", "1"),
        "year": ("2155", "0"),
        "bit(12)": ("4095", "0"),
        "decimal(30,4)": ("-12345678901234567890.0001", "0"),
        "double": ("0.1e0 + 0.2e0", "-1e-300"),
        "double(10,2)": ("1.1", "0.07"),
        "float(10,2)": ("1234567.1", "1.1"),
        "date": ("'1000-01-01'", "'0000-00-00'"),
        "datetime": ("'2024-01-31'", "'2024-00-00 01:02:03'"),
        "datetime(3)": ("'2024-01-31 12:00:00.010'", "'0000-00-00'"),
        "timestamp(6) NULL": ("'2024-01-31 12:00:00.000001'", "'2024-01-31 12:00:00'"),
        "time(2)": ("'-838:59:58.05'", "'00:00:00'"),
        "longtext": ("repeat('é😀', 20000)", "''"),
        "varbinary(9)": ("x'00fffb'", "''"),
        "enum('a', 'b')": ("'b'", "'a'"),
        "json": ("'[1]'", "'null'"),
    }
    first, second = (", ".join(each) for each in zip(*cases.values(), strict=True))
    db.sql(
        f"CREATE TABLE t ({', '.join(f'c{at} {own}' for at, own in enumerate(cases))})",
        f"INSERT INTO t VALUES ({first}), ({second})",
        "INSERT INTO t VALUES ()",
    )
    as_text = dict.fromkeys(("c6", "c13", "c14", "c15"), "string")
    plain, _ = db.gives(read("SELECT * FROM t", types=as_text))
    beside, _ = db.gives(read("SELECT *, CAST(1234567 AS FLOAT) AS f FROM t", types=as_text))
    assert len(plain) == 3
    assert beside == [row | {"f": 1234567.0} for row in plain]


def test_a_query_with_a_float_keeps_its_order_and_can_be_left_early(db):
    """MariaDB would lose the order of rows with long texts, if the query were put inside another."""
    db.sql(
        "CREATE TABLE t (n int, f float, s longtext)",
        "INSERT INTO t SELECT seq, seq, repeat('x', seq * seq * 37 % 9000) FROM seq_1_to_500",
    )
    query = read("SELECT * FROM t ORDER BY n DESC")
    assert values(db.gives(query)[0], "n") == list(range(500, 0, -1))
    endless = read("SELECT CAST(seq AS FLOAT) AS f FROM seq_1_to_100000000000")
    db.run({"it": endless, "few": step("limit", count=2)}, "it -> few", engine=["batch_rows=100"])
    assert values(db.project.rows("few"), "f") == [1.0, 2.0]


@pytest.mark.usefixtures("floats")
def test_a_float_is_refused_and_not_rounded_where_nothing_can_be_prepared(db):
    db.sql("SET GLOBAL max_prepared_stmt_count = 0")
    try:
        assert "Select f + 0e0 instead" in db.fail({"it": read(table="t")})
        assert db.gives(read("SELECT f + 0e0 AS f FROM t WHERE n = 0"))[0] == [{"f": 1234567.0}]
    finally:
        db.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT")


def test_many_rows_are_changed_on_a_server_that_requires_primary_keys(db):
    db.sql("CREATE TABLE t (n bigint PRIMARY KEY, v bigint)", "INSERT INTO t SELECT seq, 0 FROM seq_100_to_499")
    db.sql("SET GLOBAL innodb_force_primary_key = ON")
    try:
        source = step("generate", count=300, fields={"n": "in.index + 1000 * (in.index % 2)", "v": "7"})
        assert db.gives(write(mode="upsert"), source)[1] == []
    finally:
        db.sql("SET GLOBAL innodb_force_primary_key = DEFAULT")
    assert db.sql("SELECT count(*) FROM t WHERE v = 7") == [(300,)]


@pytest.mark.parametrize("number", ["double", "float"], ids=["as text", "in binary"])
def test_rows_in_blocks_are_read_as_the_driver_reads_them(db, monkeypatch, number):
    cases = {
        "bigint": ("-9223372036854775808", "1"),
        "bigint unsigned": ("18446744073709551615", "1"),
        "int(5) zerofill": ("4294967295", "7"),
        "tinyint(1)": ("1", "0"),
        "year": ("2155", "0"),
        "bit(12)": ("4095", "0"),
        "decimal(30,4)": ("-12345678901234567890.0001", "0"),
        "decimal(6,2) zerofill": ("1.5", "0"),
        "double": ("0.1e0 + 0.2e0", "-1e-300"),
        "float(10,2)": ("1234567.1", "1.1"),
        "date": ("'0001-01-01'", "'9999-12-31'"),
        "date NULL": ("'0000-01-01'", "'2024-01-31'"),
        "datetime": ("'2024-01-31'", "'2024-00-00 01:02:03'"),
        "datetime(3)": ("'2024-01-31 12:00:00.010'", "'1000-01-01'"),
        "timestamp(6) NULL": ("'2024-01-31 12:00:00.000001'", "'2024-01-31 12:00:00'"),
        "time(2)": ("'-838:59:58.05'", "'00:00:00'"),
        "longtext": ("repeat('é😀', 20000)", "repeat('a', 251)"),
        "text": ("repeat('a', 250)", "''"),
        "varbinary(9)": ("x'00fffb'", "''"),
        "json": ("'[1]'", "'null'"),
        "char(1)": ("NULL", "NULL"),
        "time": ("NULL", "NULL"),
        "smallint": ("NULL", "NULL"),
        f"{number} NULL": ("1.1", "-3.4028234e38"),
    }
    first, second = (", ".join(each) for each in zip(*cases.values(), strict=True))
    db.sql(
        f"CREATE TABLE t ({', '.join(f'c{at} {own}' for at, own in enumerate(cases))})",
        "INSERT INTO t VALUES ()",
        f"INSERT INTO t VALUES ({first}), ({second})",
        "INSERT INTO t VALUES ()",
    )
    as_text = dict.fromkeys(("c1", "c11", "c12"), "string")
    queries = [
        read(table="t", types=as_text),
        read(table="t"),
        read("SELECT c0, c17, c23 * 1e0 AS wide, c23 FROM t, seq_1_to_300"),
    ]

    def results():
        return [(good, values(bad, "error_message")) for good, bad in map(db.gives, queries)]

    monkeypatch.setattr(mysql, "_LEAST_BLOCK_ROWS", 10**6)
    by_the_driver = results()
    monkeypatch.setattr(mysql, "_LEAST_BLOCK_ROWS", 1)
    assert [len(good) for good, _ in by_the_driver] == [4, 2, 1200]
    assert results() == by_the_driver


def test_a_long_result_may_have_a_huge_row_or_an_error_and_can_be_left_early(db):
    db.sql("SET GLOBAL max_allowed_packet = 64 * 1024 * 1024")
    try:
        huge = read("SELECT seq AS n, repeat('x', IF(seq = 1500, 17000000, 1)) AS s FROM seq_1_to_2000")
        db.run({"it": huge, "file": step("write_csv", path="./out.csv")}, "it -> file", engine=["batch_rows=300"])
    finally:
        db.sql("SET GLOBAL max_allowed_packet = DEFAULT")
    lines = (db.project.folder / "out.csv").read_text().split()[1:]
    assert [(line.partition(",")[0], line.count("x")) for line in lines] == [
        (str(n), 17_000_000 if n == 1500 else 1) for n in range(1, 2001)
    ]
    failing = read("SELECT 5000 - seq AS n FROM seq_1_to_9000")
    assert "out of range" in db.fail({"it": failing})
    endless = read("SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_100000000000")
    db.run({"it": endless, "few": step("limit", count=1200)}, "it -> few", engine=["batch_rows=100"])
    assert values(db.project.rows("few"), "n") == list(range(1, 1201))


@pytest.mark.parametrize("most_prepared", ["DEFAULT", "0"])
def test_many_rows_go_in_whole_or_are_refused_with_or_without_prepared_statements(db, most_prepared):
    db.sql("CREATE TABLE t (n tinyint unsigned, s longtext, l char(1) charset latin1)")
    db.sql(f"SET GLOBAL max_prepared_stmt_count = {most_prepared}")
    fields = {
        "n": "in.index",
        "s": "strings.pad_left('', if in.index % 50 == 0 then 400000 else in.index, 'é')",
        "l": "if in.index == 7 then '😀' else 'é'",
    }
    try:
        db.run(
            {"a": step("generate", count=258, fields=fields), "it": write(), "bad": step("dummy")},
            "a -> it",
            "it.error -> bad",
        )
    finally:
        db.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT")
    sizes = [(n, n if n % 50 else 400_000, "é") for n in range(256) if n != 7]
    assert db.sql("SELECT n, char_length(s), l FROM t") == sizes
    assert db.sql("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'")[0][1] == "0"


def test_the_server_gets_no_local_file(db):
    db.sql("CREATE TABLE t (s text)")
    db.project.write("private.txt", "private")
    message = db.fail({"it": execute(f"LOAD DATA LOCAL INFILE '{db.project.folder}/private.txt' INTO TABLE t")})
    assert ("local infile" in message, db.sql("SELECT * FROM t")) == (True, [])
