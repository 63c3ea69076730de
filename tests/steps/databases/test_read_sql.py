import pytest
from database_support import ALL, KNOWN, execute, on, read
from support import ENGINES, numbers, rows, step, values

import headrace


def typed(db, sql, **settings):
    """The one value of a query, and its type."""
    steps = {"it": read(sql, **settings), "types": step("calculate", fields={"type": "typeof in.v"})}
    db.run(steps, "it -> types")
    [row] = db.project.rows("types")
    return row["v"], row["type"]


@on("postgresql")
def test_postgresql_gives_exact_types_by_either_way(db):
    cases = {
        "9223372036854775807": 9223372036854775807,
        "12345678901234567890123456.123456789012::numeric(38,12)": "12345678901234567890123456.123456789012",
        "1.50::numeric": "1.50",
        "1e40::numeric": "1" + "0" * 40,
        "12345::numeric(3,-2)": "12300",
        "0.1::float8 + 0.2::float8": 0.30000000000000004,
        "1.1::float4": 1.1,
        "'-Infinity'::float8": "-Infinity",
        "'NaN'::float8": "NaN",
        "true": True,
        "''": "",
        "' a,\"b\"\r\n\\.'": ' a,"b"\r\n\\.',
        "'NULL'": "NULL",
        "NULL::int": None,
        "'\\x00ff'::bytea": "AP8=",
        "''::bytea": "",
        "'0001-01-01'::date": "0001-01-01",
        "'2024-01-31 12:00:00.000001'::timestamp": "2024-01-31T12:00:00.000001",
        "'2024-10-27 02:30:00.5+02'::timestamptz": "2024-10-27T00:30:00.500Z",
        "'1800-01-01 00:00Z'::timestamptz": "1800-01-01T00:00:00Z",
        "'{\"a\": 1.10000000000000000001}'::jsonb": '{"a": 1.10000000000000000001}',
        "'12:00:00.25'::time": "12:00:00.25",
        "'1 month 2 seconds'::interval": "1 mon 00:00:02",
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "ARRAY[1, NULL]": [1, None],
        "ARRAY['a,b', 'NULL', NULL, '', '\"\\', '{']": ["a,b", "NULL", None, "", '"\\', "{"],
        "'{}'::int[]": [],
        "ARRAY['\\x01'::bytea]": ["AQ=="],
    }
    columns = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(cases))
    for it in (read(f"SELECT {columns};"), read(f"SELECT {columns} WHERE :a = 1", bind={"a": "1"})):
        [row], _ = db.gives(it)
        assert dict(zip(cases, row.values(), strict=True)) == cases


@on("postgresql")
@pytest.mark.parametrize("first", ["NULL", "''", "'x^'", "E'\\uFEFFa'", "'\\.'", "'#'"])
def test_no_first_value_is_taken_for_anything_else(db, first):
    sql = f"SELECT v FROM (VALUES ({first}::text), (NULL), ('b'), (NULL)) t (v)"
    assert values(db.gives(read(sql))[0], "v") == [value for (value,) in db.sql(sql)]


@on("postgresql")
@pytest.mark.parametrize(
    "value",
    [
        "'infinity'::date",
        "'0044-03-15 BC'::date",
        "'10000-01-01'::date",
        "'infinity'::timestamptz",
        "'12345-01-01'::timestamp",
        "'0044-03-15 12:00 BC'::timestamp",
        "'NaN'::numeric(5,2)",
        "ARRAY[[1], [2]]",
        "'[0:1]={1,2}'::int[]",
    ],
)
def test_a_value_that_no_field_holds_is_an_error_row_or_text(db, value):
    good, [bad] = db.gives(read(f"SELECT 1 AS id, {value} AS v"))
    assert (good, bad["error_field"], bad["error_line"]) == ([], "v", 1)
    assert "types: {v: string}" in bad["error_message"]
    assert typed(db, f"SELECT {value} AS v", types={"v": "string"}) == (
        *db.sql(f"SELECT CAST({value} AS text)")[0],
        "string",
    )


@on("mariadb")
def test_mariadb_gives_exact_types(db):
    cases = {
        ("bigint unsigned", "9223372036854775807"): 9223372036854775807,
        ("bit(1)", "1"): True,
        ("bit(16)", "258"): 258,
        ("int unsigned", "4294967295"): 4294967295,
        ("decimal(30,10)", "-12345678901234567890.0123456789"): "-12345678901234567890.0123456789",
        ("decimal(65,30)", "123456789012.5"): "123456789012.5",
        ("decimal(2,2)", "0.5"): "0.50",
        ("double", "0.30000000000000004"): 0.30000000000000004,
        ("boolean", "true"): True,
        ("text", "'é😀'"): "é😀",
        ("varbinary(9)", "x'00ff'"): "AP8=",
        ("blob", "'a'"): "YQ==",
        ("json", "'{\"a\": 1.10}'"): '{"a": 1.10}',
        ("datetime(6)", "'2024-01-31 12:00:00.000001'"): "2024-01-31T12:00:00.000001",
        ("timestamp(3)", "'2024-01-31 12:00:00.5'"): "2024-01-31T06:30:00.500Z",
        ("time(6)", "'-100:00:01.5'"): "-100:00:01.500000",
        ("year", "2024"): 2024,
        ("enum('a', 'b')", "'b'"): "b",
    }
    db.sql(
        f"CREATE TABLE t ({', '.join(f'c{at} {kind}' for at, (kind, _) in enumerate(cases))})",
        f"INSERT INTO t VALUES ({', '.join(value for _, value in cases)})",
    )
    [row], _ = db.gives(read(table="t"))
    assert dict(zip(cases, row.values(), strict=True)) == cases


@on("mariadb")
def test_a_zero_date_is_an_error_row(db):
    db.sql("CREATE TABLE t (d date)", "INSERT INTO t VALUES ('0000-00-00'), ('2024-01-31')")
    good, [bad] = db.gives(read(table="t"))
    assert (good, bad["error_text"]) == ([{"d": "2024-01-31"}], '{"d":"0000-00-00"}')


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("", "1, 2", [1, 2]),
        ("", "1, 2.5", [1.0, 2.5]),
        ("", "9007199254740993, 2.5", ["9007199254740993", "2.5"]),
        ("", "1, 2.0, 'a'", ["1", "2", "a"]),
        ("BLOB", "x'ff', 'a', NULL", ["/w==", "YQ==", None]),
        ("TEXT", "'007', x'61'", ["007", "a"]),
        ("NUMERIC", "10, 10.5", [10.0, 10.5]),
        ("DECIMAL(10,2)", "10, 0.1", ["10.00", "0.10"]),
        ("BOOLEAN", "1, 0", [True, False]),
        ("BOOLEAN", "1, 2", [1, 2]),
        ("DATE", "'2024-01-31', '2024-02-01 00:00:00'", ["2024-01-31", "2024-02-01"]),
        ("DATE", "'2024-01-31', '2024-02-01 10:00:00'", ["2024-01-31T00:00:00", "2024-02-01T10:00:00"]),
        ("DATE", "'2024-01-31', 'soon'", ["2024-01-31", "soon"]),
        ("DATETIME", "'2024-01-31T10:00:00+02:00'", ["2024-01-31T08:00:00Z"]),
        ("DATETIME", "1700000000", [1700000000]),
    ],
)
def test_sqlite_has_the_type_that_holds_every_value_wherever_batches_are_cut(db, declared, stored, expected):
    db.sql(f"CREATE TABLE t (v {declared})", f"INSERT INTO t VALUES ({stored.replace(', ', '), (')})")
    for size in (1, 100):
        found = values(db.gives(read("SELECT v FROM t"), engine=[f"batch_rows={size}"])[0], "v")
        assert list(map(repr, found)) == list(map(repr, expected))


def test_a_value_that_sqlite_let_into_the_wrong_column_is_an_error_row(db):
    db.sql("CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1), (1.5), (''), (4)")
    good, bad = db.gives(read(table="t"))
    assert (values(good, "n"), values(bad, "error_line")) == ([1, 4], [2, 3])


@on("postgresql", "mariadb", "other")
def test_a_decimal_has_the_scale_of_its_longest_value(db):
    db.sql("CREATE TABLE t (n int, d decimal)" if db.kind != "mariadb" else "CREATE TABLE t (n int, d decimal(60,3))")
    db.sql("INSERT INTO t VALUES (1, 1), (2, NULL), (3, 0.125)")
    found = db.gives(read("SELECT d FROM t ORDER BY n"), engine=["batch_rows=1"])[0]
    assert values(found, "d") == ["1.000", None, "0.125"]


@on(*ALL)
def test_a_table_is_found_in_any_case_and_read_in_the_order_of_its_key(db):
    db.sql("CREATE TABLE stock (name varchar(9) PRIMARY KEY)", "INSERT INTO stock VALUES ('b'), ('c'), ('a')")
    assert values(db.gives(read(table="STOCK"))[0], "name") == ["a", "b", "c"]
    assert 'Did you mean "stock"?' in db.fail({"it": read(table="stocks")})


@on(*ALL)
def test_no_rows_still_have_their_fields(db):
    db.sql("CREATE TABLE t (a int, b varchar(9))")
    out = step("write_csv", path="./out.csv")
    db.run({"it": read("SELECT * FROM t"), "out": out}, "it -> out")
    assert db.project.text("out.csv") == "a,b\n"
    db.run(
        {"none": numbers(0), "it": read("SELECT * FROM t WHERE a = :n", bind={"n": "in.n"}), "out": out},
        "none -> it",
        "it -> out",
    )
    assert db.project.text("out.csv") == "n,a,b\n"


@on(*ALL)
def test_each_row_gets_its_own_answers_in_order(db):
    db.sql("CREATE TABLE t (k varchar(20), v int)", "INSERT INTO t VALUES ('a', 1), ('a', 2), ('5%', 3)")
    records = [{"s": "5%"}, {"s": "x' OR '1'='1"}, {"s": "a"}, {"s": None}]
    it = read("SELECT v FROM t WHERE k = :s AND k NOT LIKE ':s%' ORDER BY v", bind={"s": "in.s"})
    found = [{"s": "5%", "v": 3}, {"s": "a", "v": 1}, {"s": "a", "v": 2}]
    for engine in ENGINES:
        good, bad = db.gives(it, records, engine=[f"{key}={value}" for key, value in engine.items()])
        assert (good, values(bad, "s")) == (found, ["x' OR '1'='1", None])
    assert db.gives({**it, "if_none": "drop"}, records) == (found, [])
    assert values(db.gives({**it, "if_none": "keep", "into": "t"}, records)[0], "t") == [
        {"v": 3},
        None,
        {"v": 1},
        {"v": 2},
        None,
    ]


@on("postgresql")
def test_a_row_whose_query_fails_leaves_alone(db):
    it = read("SELECT 10 / CAST(:n AS int) AS v", bind={"n": "if in.n == 3 then throw 'three' else in.n"})
    good, bad = db.gives(it, [{"n": 0}, {"n": 5}, {"n": 3}, {"n": 0}, {"n": 2}])
    assert (values(good, "v"), values(bad, "error_message")) == (
        [2, 5],
        ["division by zero", "three", "division by zero"],
    )


@on(*KNOWN)
def test_every_type_can_be_bound(db):
    db.sql("CREATE TABLE t (d decimal(6,2), day date, ok boolean)", "INSERT INTO t VALUES (1.25, '2024-01-31', true)")
    sql = "SELECT count(*) AS n FROM t WHERE d * 2 > :d AND day = :day AND ok = :ok"
    assert db.gives(read(sql, bind={"d": "2.49d", "day": "'2024-01-31' as date", "ok": "true"}))[0] == [{"n": 1}]


@on(*ALL)
def test_a_list_after_in_means_its_items(db):
    db.sql("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1), (2), (3)")
    for test, ids, count in (
        ("IN (:a)", "[1, 3]", 2),
        ("not in ( :a )", "[1, 2]", 1),
        ("IN :a", "[2]", 1),
        ("NOT IN (:a)", "data.filter([1], (x) -> false)", 3),
    ):
        it = read(f"SELECT count(*) AS n FROM t WHERE id {test} AND id > :b", bind={"a": ids, "b": "0"})
        assert db.gives(it) == ([{"n": count}], [])


@on(*KNOWN)
def test_a_value_may_be_tested_for_nil_and_small_ones_do_not_overflow(db):
    db.sql("CREATE TABLE t (city varchar(9))", "INSERT INTO t VALUES ('Bonn'), ('Rome')")
    it = read("SELECT count(*) * (:a * :a) AS n FROM t WHERE :c IS NULL OR city = :c", bind={"c": "in.c", "a": "300"})
    assert values(db.gives(it, [{"c": None}, {"c": "Bonn"}])[0], "n") == [180_000, 90_000]


@on("postgresql")
def test_a_row_whose_query_fails_halfway_fails_the_run(db):
    it = read("SELECT 1 / (500 - g) AS p FROM generate_series(1, :n) g", bind={"n": "in.n"})
    assert "division by zero" in db.fail(
        {"a": rows({"n": 600}), "it": it, "bad": step("dummy")}, "a -> it", "it.error -> bad"
    )


@on("mariadb")
def test_a_procedure_may_give_one_result_and_an_unsigned_number_may_be_too_large(db):
    db.sql("CREATE PROCEDURE one() SELECT ~0 AS v", "CREATE PROCEDURE two() BEGIN SELECT 1; SELECT 2; END")
    assert len(db.gives(read("CALL one()"))[1]) == 1
    assert typed(db, "CALL one()", types={"v": "decimal(20,0)"}) == ("18446744073709551615", "decimal")
    assert "several results" in db.fail({"it": read("CALL two()")})


@on(*KNOWN)
def test_a_formula_can_build_the_query(db):
    db.run({"a": numbers(2), "t": step("write_table", database="db", table='a"`; b%')}, "a -> t")
    dialect = "mysql" if db.kind == "mariadb" else "standard"
    it = read({"formula": f'"SELECT count(*) AS n FROM " .. sql.identifier(in.name, "{dialect}")'})
    assert db.gives(it, step("list_tables", database="db"))[0][0]["n"] == 2


@on("sqlite", "postgresql")
def test_a_query_cannot_change_the_database(db):
    db.sql("CREATE TABLE t (n int)", "INSERT INTO t VALUES (1)")
    sql = "WITH x AS (SELECT 1) DELETE FROM t RETURNING n"
    assert "database db" in db.fail({"it": read(sql)})
    assert "database db" in db.fail({"first": execute("INSERT INTO t VALUES (2)"), "it": read(sql)})
    assert db.sql("SELECT * FROM t") == [(1,)]


@on(*KNOWN)
def test_statements_that_are_not_select_can_give_rows(db):
    db.sql("CREATE TABLE t (n int)")
    sql = {"sqlite": "PRAGMA table_info(t)", "postgresql": "SHOW server_encoding", "mariadb": "SHOW TABLES"}[db.kind]
    [row], _ = db.gives(read(sql))
    assert {"n", "UTF8", "t"} & set(row.values())


@on(*KNOWN)
def test_faults_of_a_result_are_named(db):
    db.sql("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
    assert 'two columns named "id"' in db.fail({"it": read("SELECT id, id FROM t")})
    assert 'Did you mean "id"?' in db.fail({"it": read(table="t", types={"idd": "string"})})
    clash = {"a": rows({"id": 1}), "it": read("SELECT id FROM t WHERE id = :id", bind={"id": "in.id"})}
    assert "prefix" in db.fail(clash, "a -> it")


@on(*KNOWN)
def test_checking_follows_the_fields_of_a_query(db):
    db.sql("CREATE TABLE t (price int)")
    steps = {"it": read(table="t"), "f": step("filter", condition="in.prise > 1")}
    [fault] = db.project.faults(db.flow(steps, "it -> f"))
    assert 'Did you mean "price"?' in fault


@pytest.mark.parametrize(
    ("it", "words"),
    [
        (read("SELECT :a"), ":a has no value"),
        (read("SELECT 1", bind={"a": "1"}), "the SQL has no :a"),
        (read("SELECT '$(P)'"), "bind: {p: params.P}"),
        (read("DELETE FROM t"), "execute_sql"),
        (read("SELECT 1", table="t"), "one of the settings"),
        (read({"formula": "1"}), "SQL is a string"),
        (read(file="./no.sql"), "no.sql"),
    ],
)
def test_wrong_settings_are_found_by_checking(db, it, words):
    [fault] = db.project.faults(db.flow({"it": it}, parameters={"P": "x"}))
    assert words in fault


def test_a_program_can_declare_the_service(db):
    db.sql("CREATE TABLE t AS SELECT 5 AS n")
    flow = (
        headrace.Flow()
        .service("db", "database", url="sqlite:///./it.db")
        .add("it", "read_sql", database="db", table="t")
    )
    assert flow.run().rows("it").rows() == [(5,)]
