import json
import sqlite3

import pytest
from database_support import ALL, KNOWN, execute, on, read, write
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from support import numbers, rows, step, values

EVERY_TYPE = {
    "flag": ("boolean", [True, False]),
    "n": ("long", [-(2**63), 2**63 - 1]),
    "x": ("double", [0.30000000000000004, 1e-300]),
    "d": ("decimal(15,4)", ["-12345678901.0001", "0.0000"]),
    "s": ("string", ["", ' "a",\r\n\\.\t\\N😀 ']),
    "day": ("date", ["1000-01-01", "9999-12-31"]),
    "at": ("datetime", ["2024-01-31T12:00:00.000001", "1969-12-31T23:59:59.500"]),
    "b": ("binary", ["AP8=", ""]),
}


@on(*ALL)
@pytest.mark.parametrize("copies", [1, 111])
def test_a_new_table_gives_back_every_value(db, copies):
    records = [{name: pair[at] for name, (_, pair) in EVERY_TYPE.items()} for at in (0, 1)] + [
        dict.fromkeys(EVERY_TYPE)
    ]
    records *= copies
    source = rows(*records, fields={name: kind for name, (kind, _) in EVERY_TYPE.items()})
    assert db.gives(write(), source) == (records, [])
    assert db.gives(read(table="t")) == (records, [])


@on(*KNOWN)
def test_a_zoned_datetime_keeps_its_instant_and_nested_values_become_json(db):
    fields = {"at": "time.with_zone(2024-01-31T19:00:00Z, 'Asia/Tokyo')", "d": "{:a [1, nil]}", "xs": "['a\"', nil]"}
    db.gives(write(), step("generate", fields=fields))
    [row], _ = db.gives(read(table="t"))
    assert (row["at"].removesuffix("Z"), json.loads(row["d"])) == ("2024-01-31T10:00:00", {"a": [1, None]})
    assert (row["xs"] if db.kind == "postgresql" else json.loads(row["xs"])) == ['a"', None]


BENT = {
    "int": ("1.5", "'1.5'", "'abc'", "1.50d"),
    "decimal(6,2)": ("1.005d", "0.1 + 0.2", "'1.005'", "'1e-3'", "'x'"),
    "double precision": ("9007199254740993", "0.12345678901234567891d"),
}
BENT_ON_SERVERS = {
    "int": ("3000000000",),
    "decimal(6,2)": ("10000",),
    "varchar(3)": ("'abcd'", "'abc '", "1234"),
    "date": ("2024-01-31T00:00:01Z", "'01/02/2024'"),
    "time(0)": ("'12:00:00.5'", "'12:00:00+02'"),
    "timestamp(3)": ("2024-01-31T00:00:00.0001Z",),
    "text": ("0bFF",),
}
BENT_ON = {
    "sqlite": {"real": ("NaN",), "decimal(30,2)": ("12345678901234567.25d",), "STRING": ("'007'",)},
    "postgresql": BENT_ON_SERVERS
    | {
        "real": ("0.123456789", "16777217"),
        "int[]": ("[1.5]",),
        "numeric(6,2)[]": ("'{1.005}'",),
        "interval(0)": ("5", "'00:00:01.5'"),
        "interval day": ("'1 day 2 hours'",),
        "oid": ("-1",),
        "timetz(0)": ("'12:00:00.5+01'",),
        "name": ("strings.pad_left('', 40, 'é')",),
        "money": ("1.005d", "''"),
        "boolean": ("2",),
    },
    "mariadb": BENT_ON_SERVERS
    | {
        "float": ("0.123456789",),
        "double(5,2)": ("1.005",),
        "double": ("Infinity",),
        "datetime": ("2024-01-31T00:00:00.5Z",),
        "enum('a')": ("'b'", "1"),
        "set('a', 'b')": ("1",),
        "year": ("5",),
        "bit(8)": ("1.1", "'abc'"),
        "binary(3)": ("'a'",),
        "tinytext": ("strings.pad_right('a', 300)",),
        "char(1) charset latin1": ("'😀'",),
    },
}
KEPT = {
    "int": {"2.0": 2, "'12'": 12, "3.00d": 3, "true": 1},
    "decimal(6,2)": {"1.500d": "1.50", "0.1": "0.10", "'1e2'": "100.00", "7": "7.00"},
    "double precision": {"9007199254740992": 2.0**53, "0.1d": 0.1},
    "float4": {"0.1": 0.1},
    "varchar(10)": {"1.0": "1.0", "'2024-01-31' as date": "2024-01-31", "[1]": "[1]"},
    "date": {"'2024-01-31'": "2024-01-31", "2024-01-31T00:00:00Z": "2024-01-31"},
}


def write_each(db, cases):
    """Each formula's value to a column of its type. Returns what each table then holds, and the fields at fault."""
    steps, hops, names = {}, [], {}
    for at, (kind, formula) in enumerate((kind, formula) for kind, formulas in cases for formula in formulas):
        db.sql(f"CREATE TABLE t{at} (v {kind})")
        steps |= {
            f"a{at}": step("generate", fields={"v": formula}),
            f"t{at}": write(f"t{at}"),
        }
        steps |= {f"r{at}": read(table=f"t{at}", phase=1), f"bad{at}": step("dummy")}
        hops += [f"a{at} -> t{at}", f"t{at}.error -> bad{at}"]
        names[kind, formula] = at
    db.run(steps, *hops)
    return {
        case: (values(db.project.rows(f"r{at}"), "v"), values(db.project.rows(f"t{at}.error"), "error_field"))
        for case, at in names.items()
    }


@on(*KNOWN)
def test_nothing_is_cut_or_rounded_to_fit(db):
    found = write_each(db, [*BENT.items(), *BENT_ON[db.kind].items()])
    assert found == dict.fromkeys(found, ([], ["v"]))


@on(*KNOWN)
def test_a_value_of_another_type_goes_in_if_it_stays_the_same(db):
    found = write_each(db, KEPT.items())
    assert found == {(kind, formula): ([KEPT[kind][formula]], []) for kind, formula in found}


@on("postgresql", "mariadb")
def test_a_type_that_could_bend_text_still_takes_its_own(db):
    cases = {
        "postgresql": {
            "interval": "1 day 00:00:01.5",
            "interval day": "1 mon 2 days",
            "money": "$1,000.50",
            "timetz": "12:00:00.5+02",
            "name": "é",
        },
        "mariadb": {"enum('it''s', '1.')": "it's", "set('a', 'b')": "a,b"},
    }[db.kind]
    found = write_each(db, [(kind, [json.dumps(text, ensure_ascii=False)]) for kind, text in cases.items()])
    assert list(found.values()) == [([text], []) for text in cases.values()]


@on(*ALL)
def test_refused_rows_leave_with_the_reason_and_the_rest_go_in(db):
    db.sql("CREATE TABLE p (id int PRIMARY KEY)", "INSERT INTO p VALUES (1)")
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, p int, v int NOT NULL CHECK (v > 0), FOREIGN KEY (p) REFERENCES p (id))"
    )
    fields = {
        "id": "if in.index == 700 then 3 else in.index",
        "p": "if in.index == 10 then 2 else 1",
        "v": "match in.index 0 -> nil, 999 -> -1, default -> 1",
    }
    good, bad = db.gives(write(), step("generate", count=1000, fields=fields), engine=["batch_rows=400"])
    assert (len(good), values(bad, "id")) == (996, [0, 10, 3, 999])
    for message, words in zip(
        values(bad, "error_message"), ["null", "foreign key", "unique|duplicate", "check|constraint"], strict=True
    ):
        assert any(word in message.lower() for word in words.split("|"))
    assert db.sql("SELECT count(*), sum(id) FROM t") == [(996, 499_500 - 1709)]


@on(*ALL)
@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_many_refused_rows_each_have_their_own_reason(db, mode):
    db.sql("CREATE TABLE t (n int PRIMARY KEY, a int NOT NULL, b int NOT NULL)")
    faults = {n: "ab"[n % 2] for n in range(700) if n < 200 or (n < 400 and n % 3) or n == 699}
    records = [{"n": n, "a": 1, "b": 1} | ({faults[n]: None} if n in faults else {}) for n in range(700)]
    _, bad = db.gives(write(mode=mode), records)
    assert [(row["n"], row["error_field"]) for row in bad] == list(faults.items())
    assert db.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(700) if n not in faults]


def test_a_refusal_that_ends_sqlites_transaction_fails_the_run(db):
    db.sql("CREATE TABLE t (n int CHECK (n > 20), m int NOT NULL ON CONFLICT ROLLBACK)")
    source = step("generate", count=99, fields={"n": "in.index", "m": "if in.index == 30 then nil else 1"})
    assert "NOT NULL" in db.fail({"a": source, "it": write(), "bad": step("dummy")}, "a -> it", "it.error -> bad")
    assert db.sql("SELECT * FROM t") == []


def test_sqlite_undoes_all_that_a_refused_row_did_and_checks_each_reference_at_once(db):
    db.sql(
        "CREATE TABLE t (n int PRIMARY KEY, parent int REFERENCES t)",
        "CREATE TABLE u (n int)",
        "CREATE TRIGGER odd AFTER INSERT ON u WHEN new.n % 2 BEGIN SELECT RAISE(FAIL, 'odd'); END",
    )
    source = step("generate", count=600, fields={"n": "in.index", "parent": "if in.index == 5 then 6 else nil"})
    assert values(db.gives(write(), source)[1], "n") == [5]
    db.gives(write("u"), numbers(600))
    assert db.sql("SELECT n FROM u") == [(n,) for n in range(0, 600, 2)]


@on(*KNOWN)
def test_with_nothing_at_error_the_first_refused_row_fails_the_run(db):
    db.sql("CREATE TABLE t (n int, street_name text NOT NULL)")
    source = step(
        "generate", count=100_000, fields={"n": "in.index", "StreetName": "if in.index < 2 then 'a' else nil"}
    )
    assert db.fail({"a": source, "t": write()}, "a -> t").startswith("row 3 of a: step t, field StreetName: ")
    assert db.sql("SELECT * FROM t") == []


RECORDS = st.lists(st.tuples(st.integers(0, 450), st.none() | st.integers(-1, 5)), max_size=5)


@on(*ALL)
@pytest.mark.parametrize("mode", ["upsert", "update", "delete"])
@settings(max_examples=3)
@given(extra=RECORDS, keeps=st.booleans(), count=st.sampled_from([0, 420]), size=st.sampled_from([300, 2000]))
def test_changes_by_key_are_as_if_made_one_at_a_time(db, mode, extra, keeps, count, size):
    table = dict.fromkeys(range(0, 400, 2), 100)
    db.sql("DROP TABLE IF EXISTS t", "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v >= 0), other int DEFAULT 9)")
    db.sql(f"INSERT INTO t (id, v) VALUES {', '.join(map(str, table.items()))}")
    records = [
        (0, 1),
        *extra,
        *((key, key % 7 or None) for key in range(count)),
        *extra,
        *((key, 8) for key in range(0, count, 2)),
    ]
    keeps, refused = keeps and mode != "delete", []
    for key, value in records:
        if (key not in table and mode != "upsert") or (value == -1 and mode != "delete"):
            refused.append(key)
        elif mode == "delete":
            del table[key]
        else:
            table[key] = table.get(key) if value is None and keeps else value
    it = write(mode=mode, keep_if_nil=["v"] * keeps, if_none="error" if mode == "delete" else None)
    _, bad = db.gives(it, [{"id": key, "v": value} for key, value in records], engine=[f"batch_rows={size}"])
    assert values(bad, "id") == refused
    assert db.sql("SELECT * FROM t ORDER BY id") == [(key, table[key], 9) for key in sorted(table)]


@on(*KNOWN)
@pytest.mark.parametrize("count", [2, 600])
def test_an_upsert_goes_by_its_keys_alone_and_needs_only_the_columns_that_change(db, count):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, email varchar(9) UNIQUE, name varchar(9) NOT NULL DEFAULT 'new')")
    db.sql("INSERT INTO t VALUES (0, 'old', 'Ann'), (-1, 'e1', 'Bob')")
    _, bad = db.gives(
        write(mode="upsert"), step("generate", count=count, fields={"id": "in.index", "email": '"e#{in.index}"'})
    )
    assert values(bad, "id") == [1]
    assert db.sql("SELECT * FROM t WHERE id < 2 ORDER BY id") == [(-1, "e1", "Bob"), (0, "e0", "Ann")]


class Uncounted(SQLiteDialect_pysqlite):
    """The DB-API lets a driver give -1 for every count, as DuckDB's does, and ODBC's with NOCOUNT."""

    supports_statement_cache = True

    class Cursor(sqlite3.Cursor):
        rowcount = -1

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Uncounted.Cursor)

    def connect(self, *args, **options):
        return sqlite3.connect(*args, **options, factory=self.Connection)


@pytest.mark.parametrize(
    ("mode", "unmet", "left"),
    [
        ("upsert", [], [(1, "new"), (2, "old"), (3, "new")]),
        ("update", [3], [(1, "new"), (2, "old")]),
        ("delete", [3], [(2, "old")]),
    ],
)
def test_keys_meet_their_rows_though_the_driver_gives_no_counts(db, monkeypatch, mode, unmet, left):
    monkeypatch.setitem(registry.impls, "uncounted", lambda: Uncounted)
    db.service = step("database", url="uncounted:///it.db")
    db.sql("CREATE TABLE t (id int, v text)", "INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    it = write(mode=mode, keys=["id"], if_none="error" if mode == "delete" else None)
    _, bad = db.gives(it, [{"id": 1, "v": "new"}, {"id": 3, "v": "new"}])
    assert (values(bad, "id"), db.sql("SELECT * FROM t ORDER BY id")) == (unmet, left)


@on("mariadb")
def test_keys_that_the_database_takes_for_one_are_applied_in_order(db):
    db.sql("CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)", "INSERT INTO t VALUES ('k1', 0)")
    others = [{"k": f"k{at}", "v": 0} for at in range(300)]
    db.gives(write(mode="upsert"), [{"k": "k0", "v": 1}, {"k": "k0", "v": 2}, {"k": "K0", "v": 3}, *others[1:]])
    assert db.sql("SELECT max(v) FROM t") == [(3,)]
    fields = {"k": '(if in.index < 300 then "k" else "K") .. (in.index % 300)', "v": "in.index"}
    assert db.gives(write(mode="upsert"), step("generate", count=600, fields=fields))[1] == []
    assert db.sql("SELECT count(*), min(v) FROM t") == [(300, 300)]


@on(*KNOWN)
def test_an_upsert_can_make_its_table_and_a_key_cannot_be_nil(db):
    it = write(mode="upsert", keys=["k"], create=True)
    _, [bad] = db.gives(it, [{"k": "a"}, {"k": "A"}, {"k": "a "}, {"k": "a"}, {"k": None}])
    assert (bad["error_message"], db.sql("SELECT count(*) FROM t")) == ("a key cannot be nil", [(3,)])


@on(*KNOWN)
@pytest.mark.parametrize("size", [100, 1000])
def test_a_unique_value_is_free_only_once_it_has_been_given_up(db, size):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, e varchar(9) UNIQUE)", "INSERT INTO t VALUES (1, 'a')")
    records = [(2, "a"), (1, "b"), (3, "new"), (3, "x"), (4, "new"), *((at, f"e{at}") for at in range(5, 300))]
    for some, refused in ((records[:2] + records[5:], [2]), (records[2:], [])):
        _, bad = db.gives(write(mode="upsert"), [{"k": k, "e": e} for k, e in some], engine=[f"batch_rows={size}"])
        assert values(bad, "k") == refused


@on("postgresql", "mariadb")
def test_keys_of_odd_types_meet_their_rows(db):
    db.sql(
        "CREATE TABLE t (a float4, b decimal(20,0), v int)",
        "INSERT INTO t VALUES (1.1, 9007199254740992, 0), (1.1, 9007199254740993, 0)",
    )
    db.gives(
        write(mode="upsert", keys=["a", "b"]), rows({"a": 1.1, "b": "9007199254740993", "v": 1}, fields={"b": "string"})
    )
    assert db.sql("SELECT v FROM t ORDER BY b") == [(0,), (1,)]


def test_a_datetime_key_meets_its_row_however_sqlite_has_it_spelled(db):
    stored = ["2024-01-01 08:00:00.000000", "2024-01-02T08:00:00", "2024-01-03T10:00:00+02:00"]
    db.sql(
        "CREATE TABLE t (d DATETIME PRIMARY KEY, n int)", *(f"INSERT INTO t VALUES ('{each}', 0)" for each in stored)
    )
    records = rows(*({"d": f"2024-01-0{day}T08:00:00", "n": 1} for day in (1, 2, 3, 4)), fields={"d": "datetime"})
    db.gives(write(mode="upsert"), records)
    assert db.sql("SELECT * FROM t") == [(each, 1) for each in (*stored, "2024-01-04 08:00:00")]
    assert values(db.gives(step("lookup", database="db", table="t", keys="d", prefix="t"), records)[0], "tn") == [1] * 4


@on(*KNOWN)
@pytest.mark.parametrize("count", [2, 300])
def test_a_view_can_be_written_to(db, count):
    db.sql("CREATE TABLE t (n int, v int)", "INSERT INTO t VALUES (0, 0)", "CREATE VIEW w AS SELECT * FROM t")
    if db.kind == "sqlite":
        db.sql(
            "CREATE TRIGGER i INSTEAD OF INSERT ON w BEGIN INSERT INTO t VALUES (new.n, new.v); END",
            "CREATE TRIGGER u INSTEAD OF UPDATE ON w BEGIN UPDATE t SET v = new.v WHERE n = old.n; END",
        )
    db.gives(write("w", mode="upsert", keys="n"), step("generate", count=count, fields={"n": "in.index", "v": "1"}))
    assert db.sql("SELECT count(*), sum(v) FROM t") == [(count, count)]


def test_a_name_may_have_spaces_and_a_number_in_a_text_column_is_warned_of(db):
    db.sql("CREATE TABLE t (order_id TEXT UNIQUE)")
    db.gives(write(mode="upsert", keys="order_id"), [{"Order ID": 1.1}])
    assert (db.sql("SELECT * FROM t"), "read it as a string" in db.project.log, "index" in db.project.log) == (
        [("1.1",)],
        True,
        False,
    )


def test_a_delete_needs_only_the_keys_and_minds_no_missing_row(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    records = [{"id": 1, "why": "x"}, {"id": 5, "why": "y"}]
    assert db.gives(write(mode="delete"), records) == (records, [])
    assert db.sql("SELECT * FROM t") == [(2,)]
    assert db.gives(write(mode="delete", if_none="drop"), records) == ([], [])


@on(*ALL)
def test_replace_keeps_the_old_rows_unless_it_has_new_ones_and_the_run_succeeds(db):
    db.sql("CREATE TABLE t (n int NOT NULL)", "INSERT INTO t VALUES (7)")
    late = step("generate", count=900, fields={"n": "if in.index == 899 then throw 'late' else 1"})
    assert "late" in db.fail({"a": late, "t": write(mode="replace")}, "a -> t", engine=["batch_rows=100"])
    assert "allow_empty" in db.fail({"a": numbers(0), "t": write(mode="replace")}, "a -> t")
    steps = {"a": rows({"n": None}), "t": write(mode="replace"), "bad": step("dummy")}
    assert "allow_empty" in db.fail(steps, "a -> t", "t.error -> bad")
    assert db.sql("SELECT * FROM t") == [(7,)]
    db.gives(write(mode="replace"), numbers(2))
    assert db.sql("SELECT * FROM t") == [(0,), (1,)]
    db.gives(write(mode="replace", allow_empty=True), numbers(0))
    assert db.sql("SELECT * FROM t") == []


def test_a_source_with_no_records_empties_a_table_and_one_that_failed_does_not(db):
    db.sql("CREATE TABLE t AS SELECT 7 AS n")
    steps = {
        "a": step("read_json", path="./in.json", if_unreadable="error"),
        "t": write(mode="replace", allow_empty=True),
        "bad": step("dummy"),
    }
    for content, left in (("<html>", [(7,)]), ("[]", [])):
        db.project.write("in.json", content)
        db.run(steps, "a -> t", "a.error -> bad")
        assert db.sql("SELECT * FROM t") == left


@on(*ALL)
def test_replace_does_not_delete_in_other_tables(db):
    db.sql(
        "CREATE TABLE t (n int PRIMARY KEY)",
        "CREATE TABLE child (n int, FOREIGN KEY (n) REFERENCES t (n) ON DELETE CASCADE)",
    )
    db.sql("INSERT INTO t VALUES (0)", "INSERT INTO child VALUES (0)")
    assert "those of child" in db.fail({"a": numbers(1), "t": write(mode="replace")}, "a -> t")
    db.run({"clear": execute("DELETE FROM child"), "a": numbers(2), "t": write(mode="replace")}, "a -> t")
    assert db.sql("SELECT * FROM t") == [(0,), (1,)]


def test_replace_does_not_delete_what_another_step_has_just_written(db):
    steps = {"a": numbers(1), "one": write(), "two": write("T", mode="replace")}
    assert "step one has just written" in db.fail(steps, "a -> one", "a -> two")


@on("mariadb")
def test_a_table_that_cannot_undo_is_refused(db):
    db.sql("CREATE TABLE t (n int) ENGINE = MyISAM", "INSERT INTO t VALUES (7)")
    assert "ENGINE = InnoDB" in db.fail({"a": numbers(1), "t": write(mode="replace")}, "a -> t")
    assert db.sql("SELECT * FROM t") == [(7,)]


@on("mariadb")
def test_a_zero_is_not_turned_into_the_next_number(db):
    db.sql("CREATE TABLE t (n int AUTO_INCREMENT PRIMARY KEY)")
    db.gives(write(), numbers(1))
    assert db.sql("SELECT * FROM t") == [(0,)]


@on(*ALL)
@pytest.mark.parametrize("count", [1, 250])
def test_any_name_stays_a_name(db, count):
    fields = dict.fromkeys(("*", 'a"b`c', "5% :x ?", "%s", "select", "^é$"), "in.index")
    source, table = step("generate", count=count, fields=fields), 't"`; DROP %(a)s'
    for mode in ("insert", "upsert"):
        db.gives(write(table, mode=mode, keys=["5% :x ?"]), source)
    assert (db.tables(), db.gives(read(table=table))[0][-1]) == ([table], dict.fromkeys(fields, count - 1))


@pytest.mark.parametrize(
    ("record", "settings", "words"),
    [
        ({"stret_name": 1}, {}, 'no column for the field "stret_name"\nDid you mean "street_name"?'),
        ({"streetName": 1, "STREET_NAME": 1}, {}, "both mean the column street_name"),
        ({"AB": 1}, {}, 'could mean the columns "a_b" and "_ab"'),
        ({"a_b": 1}, {"mode": "update"}, "has no primary key"),
        ({"a_b": 1}, {"mode": "update", "keys": ["_ab"]}, "no field for the key _ab"),
        ({"a_b": 1}, {"table": "nosuch", "create": False}, 'there is no table "nosuch"'),
        ({"a_b": 1}, {"table": "main.t"}, "`schema: main` and `table: t`"),
    ],
)
def test_fields_that_do_not_meet_the_columns_fail_the_run(db, record, settings, words):
    db.sql("CREATE TABLE t (street_name, a_b, _ab)")
    assert words in db.fail({"a": rows(record), "t": write(**settings)}, "a -> t")


@on("postgresql")
def test_a_table_may_be_in_another_schema_and_a_long_name_is_not_cut(db):
    db.sql('CREATE SCHEMA "Sales"')
    db.gives(write(schema="Sales"), numbers(1))
    assert db.sql('SELECT * FROM "Sales".t') == [(0,)]
    assert "longer than the 63" in db.fail({"a": rows({"é" * 32: 1}), "t": write()}, "a -> t")


@on("postgresql")
def test_types_of_postgresqls_own_take_text_and_a_domain_has_its_limits(db):
    db.sql("CREATE TYPE mood AS ENUM ('ok')", "CREATE DOMAIN price AS numeric(5,2)")
    db.sql("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, m mood, p price, j jsonb, s text)")
    good = {"id": 1, "m": "ok", "p": 1.25, "j": '{"a": 1}', "s": "a"}
    records = [
        good,
        *({**good, "id": 2, name: value} for name, value in (("m", "no"), ("p", 1.255), ("j", "{"), ("s", "\0"))),
    ]
    for mode in ("upsert", "replace"):
        assert len(db.gives(write(mode=mode), records)[1]) == 4
        assert db.sql("SELECT id, m, j FROM t") == [(1, "ok", {"a": 1})]


@on(*KNOWN)
@pytest.mark.parametrize("declared", ["bigint", "decimal(9,1)", "double precision"])
def test_a_code_does_not_lose_its_zeros_or_its_plus_to_a_column_of_numbers(db, declared):
    db.sql(f"CREATE TABLE t (n {declared})")
    good, bad = db.gives(write(), [{"n": text} for text in ("00502", "+49301", "502", "0", "-7")])
    assert (values(good, "n"), values(bad, "n")) == (["502", "0", "-7"], ["00502", "+49301"])


@on(*ALL)
def test_a_text_column_keeps_the_spelling_of_delimited_text(db):
    db.sql("CREATE TABLE t (id int, price VARCHAR(9), seen TEXT, amount DOUBLE PRECISION)")
    db.project.write("in.csv", "id,price,seen,amount\n1,19.90,2024-01-31 10:00,1.50\n2,inf,,2\n")
    steps = {"a": step("read_csv", path="./in.csv"), "it": write()}
    db.run(steps, "a -> it")
    assert db.sql("SELECT * FROM t ORDER BY id") == [(1, "19.90", "2024-01-31 10:00", 1.5), (2, "Infinity", None, 2)]
    assert "read it as a string" not in db.project.log


@on(*ALL)
def test_a_lookup_finds_a_number_in_a_text_column_as_spelled_or_else_in_its_usual_form(db):
    db.sql("CREATE TABLE t (code VARCHAR(9), v int)", "INSERT INTO t VALUES ('1.10', 1), ('1.1', 2), ('2.5', 3)")
    db.project.write("in.csv", "code\n1.10\n2.50\n7.0\n")
    lookup = step("lookup", database=write()["database"], table="t", keys=["code"], if_none="keep")
    db.run({"a": step("read_csv", path="./in.csv"), "it": lookup}, "a -> it")
    assert values(db.project.rows("it"), "v") == [1, 3, None]
