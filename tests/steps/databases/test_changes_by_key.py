"""Upserts, updates and deletes give the same result in bulk as row by row, on tables of each shape."""

import random

import pytest
from database_support import ALL, KNOWN, execute, on, write
from servers import PASSWORD
from support import step, values

FEW_AND_MANY = pytest.mark.parametrize("count", [3, 300], ids=["one by one", "in bulk"])
SHAPES = {
    "whole rows": "k int PRIMARY KEY, v int CHECK (v >= 0), s varchar(9)",
    "more columns": "k int PRIMARY KEY, v int CHECK (v >= 0), s varchar(9), other int NOT NULL DEFAULT 9",
    "a text key": "k varchar(9) PRIMARY KEY, v int CHECK (v >= 0), s varchar(9), other int DEFAULT 9",
    "no unique key": "k int, v int CHECK (v >= 0), s varchar(9)",
    "another unique key": "k int PRIMARY KEY, v int CHECK (v >= 0), s varchar(9), UNIQUE (v, k), UNIQUE (s, v)",
}


def with_v(count, v="7"):
    return step("generate", count=count, fields={"n": "in.index", "v": v})


def load_csv(db, lines, **settings):
    db.project.write("in.csv", "\n".join(["k,v", *lines, ""]))
    return db.gives(write(**settings), step("read_csv", path="./in.csv", fields={"k": "double", "v": "long"}))


@on(*KNOWN)
@pytest.mark.parametrize("mode", ["upsert", "update", "delete"])
@pytest.mark.parametrize("shape", SHAPES)
def test_repeated_keys_and_refused_rows_give_what_single_changes_would(db, shape, mode):
    draw = random.Random(f"{shape} {mode}")
    table = {key: (key, "a") for key in range(0, 600, 2)}
    db.sql(
        f"CREATE TABLE t ({SHAPES[shape]})",
        f"INSERT INTO t (k, v, s) VALUES {', '.join(f'({key}, {key}, {chr(39)}a{chr(39)})' for key in table)}",
    )
    keys = [draw.randrange(600) for _ in range(1500)]
    records = [(key, key + draw.choice([0, 0, 1000]), draw.choice(["a", "a", "A", "a ", None])) for key in keys]
    records[1400:1440:3] = [(key, -1, "a") for key in keys[1400:1440:3]]
    refused = []
    for at, (key, v, s) in enumerate(records):
        if (key not in table and mode != "upsert") or (v < 0 and mode != "delete"):
            refused.append(at)
        elif mode == "delete":
            del table[key]
        else:
            table[key] = v, s
    it = write(mode=mode, keys=["k"], if_none="error" if mode == "delete" else None)
    given = [{"k": key, "v": v, "s": s} for key, v, s in records]
    _, bad = db.gives(it, given, engine=["batch_rows=1300"])
    assert [{name: row[name] for name in "kvs"} for row in bad] == [given[at] for at in refused]
    found = db.sql("SELECT k, v, s FROM t")
    assert (len(found), {int(key): (v, s) for key, v, s in found}) == (len(table), table)


@on("postgresql", "mariadb")
def test_new_rows_get_their_generated_ids_in_order(db):
    serial = "serial" if db.kind == "postgresql" else "int AUTO_INCREMENT"
    db.sql(f"CREATE TABLE t (id {serial} PRIMARY KEY, n int UNIQUE, v int)", "INSERT INTO t (n, v) VALUES (5, 0)")
    db.gives(
        write(mode="upsert", keys=["n"]),
        step("generate", count=900, fields={"n": "299 - in.index % 300", "v": "in.index"}),
    )
    assert db.sql("SELECT n, v FROM t ORDER BY id") == [
        (n, 899 - n) for n in [5, *range(299, 5, -1), *range(4, -1, -1)]
    ]


@on("postgresql")
@FEW_AND_MANY
@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_an_unchanged_row_is_not_written_again(db, mode, count):
    db.sql(
        "CREATE DOMAIN code AS text",
        "CREATE TABLE t (n int PRIMARY KEY, v int, d numeric(6,2), j json, c code, f real, kept int)",
        f"INSERT INTO t SELECT n, 7, 1.5, '[1]', 'a', 1.1, 4 FROM generate_series(0, {count - 1}) n",
    )
    before = db.sql("SELECT ctid FROM t ORDER BY n")
    fields = {"n": "in.index", "v": "if in.index == 1 then nil else 7", "d": "1.5d", "j": "'[1]'", "c": "'a'"}
    source = step("generate", count=count, fields=fields | {"f": "1.1", "kept": "nil"})
    good, _ = db.gives(write(mode=mode, keep_if_nil=["kept"]), source)
    after = db.sql("SELECT ctid FROM t ORDER BY n")
    assert (len(good), [n for n in range(count) if before[n] != after[n]]) == (count, [1])


@FEW_AND_MANY
@pytest.mark.parametrize(
    ("db", "declared", "old", "new", "text"),
    [
        ("postgresql", "numeric", "1.0", "1.00d", "1.00"),
        ("postgresql", "float8", "0", "-0.0", "-0"),
        ("postgresql", "interval", "'24 hours'", "'1 day'", "1 day"),
        ("mariadb", "varchar(9)", "'e'", "'É '", "É "),
        ("mariadb", "float", "1234567", "1234568", "1234568"),
        ("sqlite", "", "1", "1.0", "1.0"),
        ("sqlite", "text COLLATE NOCASE", "'a'", "'A'", "A"),
    ],
    indirect=["db"],
)
def test_a_value_that_is_equal_but_not_the_same_is_a_change(db, declared, old, new, text, count):
    for mode in ("upsert", "update"):
        db.sql(
            f"CREATE TABLE {mode}s (n int PRIMARY KEY, v {declared})",
            f"INSERT INTO {mode}s VALUES {', '.join(f'({n}, {old})' for n in range(count))}",
        )
        db.gives(write(f"{mode}s", mode=mode), with_v(count, new))
        shown = "CAST(v AS text)" if db.kind != "mariadb" else "concat(v + 0e0)" if declared == "float" else "v"
        assert db.sql(f"SELECT {shown} FROM {mode}s") == [(text,)] * count


@on(*KNOWN)
@FEW_AND_MANY
def test_each_row_fires_just_the_trigger_for_what_it_does_even_if_it_is_unchanged(db, count):
    db.sql("CREATE TABLE t (n int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 7)", "CREATE TABLE log (what text)")
    for event in ("INSERT", "UPDATE"):
        action = f"BEGIN INSERT INTO log VALUES ('{event}'); END"
        if db.kind == "postgresql":
            body = action.replace("END", "RETURN new; END")
            db.sql(f"CREATE FUNCTION on_{event}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
            action = f"EXECUTE FUNCTION on_{event}()"
        db.sql(f"CREATE TRIGGER on_{event} BEFORE {event} ON t FOR EACH ROW {action}")
    db.gives(write(mode="upsert"), with_v(count))
    assert db.sql("SELECT what, count(*) FROM log GROUP BY what ORDER BY what") == [
        ("INSERT", count - 1),
        ("UPDATE", 1),
    ]


@on("postgresql")
def test_a_partitions_trigger_sees_unchanged_rows(db):
    db.sql(
        "CREATE TABLE t (n int PRIMARY KEY, v int, seen int DEFAULT 0) PARTITION BY RANGE (n)",
        "CREATE TABLE part PARTITION OF t DEFAULT",
        "INSERT INTO t SELECT generate_series(0, 299), 7",
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.seen = 1; RETURN new; END'",
        "CREATE TRIGGER see BEFORE UPDATE ON part FOR EACH ROW EXECUTE FUNCTION see()",
    )
    db.gives(write(mode="upsert"), with_v(300))
    assert db.sql("SELECT sum(seen) FROM t") == [(300,)]


@on("mariadb")
def test_an_index_on_a_prefix_does_not_make_two_keys_one(db):
    db.sql("CREATE TABLE t (n varchar(9), v int, UNIQUE (n(3)))", "INSERT INTO t VALUES ('100x', 0)")
    _, bad = db.gives(write(mode="upsert", keys=["n"]), with_v(300))
    assert (values(bad, "n"), db.sql("SELECT v FROM t WHERE n = '100x'")) == ([100], [(0,)])


@on("postgresql", "mariadb")
def test_an_account_that_may_not_make_temporary_tables_changes_rows_one_by_one(db):
    name = db.service["url"].rpartition("/")[2]
    db.sql("CREATE TABLE t (n int PRIMARY KEY, v int, other int)", "INSERT INTO t VALUES (0, 0, 0)")
    if db.kind == "postgresql":
        user = name
        db.sql(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'", f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC")
    else:
        user = f"{name}@'127.0.0.1'"
        db.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    db.sql(f"GRANT SELECT, INSERT, UPDATE ON t TO {user}")
    db.service["url"] = db.service["url"].replace("loader@", f"{name}@")
    assert db.gives(write(mode="upsert"), with_v(300))[1] == []
    assert (db.sql("SELECT count(*) FROM t WHERE v = 7"), "cannot make a temporary table" in db.project.log) == (
        [(300,)],
        True,
    )


@on(*KNOWN)
@pytest.mark.parametrize("mode", ["upsert", "update", "delete"])
def test_changes_in_bulk_are_undone_if_the_phase_fails(db, mode):
    db.sql("CREATE TABLE t (n int PRIMARY KEY, v int)", "INSERT INTO t VALUES (0, 0)")
    steps = {"first": execute("UPDATE t SET v = 1"), "a": with_v(900, "if in.index < 899 then 7 else throw 'late'")}
    it = write(mode=mode, if_none="keep" if mode == "update" else None)
    assert "late" in db.fail(steps | {"it": it}, "a -> it", engine=["batch_rows=250"])
    assert db.sql("SELECT * FROM t") == [(0, 0)]


@on(*ALL)
@FEW_AND_MANY
@pytest.mark.parametrize("rule", ["", "PRIMARY KEY"])
def test_a_text_key_keeps_its_spelling_and_is_found_again(db, rule, count):
    db.sql(f"CREATE TABLE t (k varchar(9) {rule}, v int)")
    keys = ["1.50", "2", *(f"{n}.10" for n in range(3, count + 1))]
    load_csv(db, [f"{key},1" for key in keys])
    load_csv(db, [f"{key},2" for key in (*keys, "0.50")], mode="upsert", keys=["k"])
    assert sorted(db.sql("SELECT * FROM t")) == sorted((key, 2) for key in (*keys, "0.50"))
    assert "read it as a string" not in db.project.log


@on(*ALL)
@FEW_AND_MANY
@pytest.mark.parametrize(
    ("mode", "left"),
    [
        ("upsert", [("1.1", 0), ("1.10", 1), ("2.0", 2), ("3.5", 4)]),
        ("update", [("1.1", 0), ("1.10", 1), ("2.0", 2)]),
        ("delete", [("1.1", 0)]),
    ],
)
def test_a_text_key_matches_as_spelled_or_else_in_its_usual_form(db, mode, left, count):
    db.sql(
        "CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)", "INSERT INTO t VALUES ('1.10', 0), ('1.1', 0), ('2.0', 0)"
    )
    others = [f"{n}.25,9" for n in range(count)]
    load_csv(db, ["1.10,1", "2,2", "3.5,3", *others, "3.50,4"], mode=mode)
    assert sorted(db.sql("SELECT * FROM t WHERE v <> 9")) == left


@on(*ALL)
def test_a_time_in_a_text_key_is_found_as_spelled_or_in_its_usual_form(db):
    db.sql("CREATE TABLE t (k varchar(30), v int)", "INSERT INTO t VALUES ('2024-01-01T10:00:00', 0)")
    for mode, days in (("insert", "2"), ("upsert", "12")):
        db.project.write("in.csv", "k,v\n" + "".join(f"2024-01-0{day} 10:00,{len(days)}\n" for day in days))
        db.gives(write(mode=mode, keys=["k"]), step("read_csv", path="./in.csv"))
    assert sorted(db.sql("SELECT * FROM t")) == [("2024-01-01T10:00:00", 2), ("2024-01-02 10:00", 2)]


@on(*KNOWN)
@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_new_and_unchanged_rows_are_found_after_batches_in_which_all_rows_change(db, mode):
    db.sql(
        "CREATE TABLE t (n int PRIMARY KEY, v int, other int)",
        f"INSERT INTO t (n, v) VALUES {', '.join(f'({n}, {7 if n == 750 else 0})' for n in range(900) if n != 700)}",
    )
    _, bad = db.gives(write(mode=mode), with_v(900), engine=["batch_rows=300"])
    assert values(bad, "n") == ([700] if mode == "update" else [])
    assert db.sql("SELECT count(*), min(v) FROM t") == [(900 - len(bad), 7)]
