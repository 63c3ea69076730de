"""A number or a time in a text key is never stored twice, missed or merged because of how it is spelled."""

import random

import polars as pl
import pytest
from database_support import ALL, KNOWN, on, write
from support import step, values

from headrace.connectors.database import key_spellings

SEARCHES = pytest.mark.parametrize("rows_for_a_search", [0, 10**6], ids=["by index", "by scan"])
SPELLINGS = {
    "double": [
        ("19.900", "19.90"),
        ("7.5", "7.50"),
        ("-3.0", "-3"),
        ("1500", "1.5E+3"),
        ("0.25", "25e-2"),
        ("0.004", "0.0040"),
        ("81.2", "0.812e2"),
        ("0.0", "0"),
        ("2.3", "2.2999999999999998"),
        ("0.1", "1.000000000000000056e-01"),
    ],
    "decimal(9,2)": [("19.900", "19.9"), ("20.00", "20"), ("-0.05", "-5e-2")],
    "long": [("20", "20.0"), ("-3", "-3.000"), ("0", "0.0")],
    "date": [
        ("2024-01-02", "2024-01-02 00:00:00"),
        ("2024-01-03", "2024-01-03T00:00"),
        ("2024-01-04", "2024-01-04T00:00:00Z"),
    ],
    "datetime": [
        ("2024-01-31T10:00:00Z", "2024-01-31 10:00+00:00"),
        ("2024-03-01T00:30:00Z", "2024-02-29T19:30:00.000-05:00"),
        ("2024-05-31T23:00Z", "2024-06-01T04:45+05:45"),
    ],
    "local": [
        ("2024-01-31T10:00:00", "2024-01-31 10:00"),
        ("2024-02-02 00:00", "2024-02-02"),
        ("2024-03-05 10:00:00", "2024-03-05T10:00:00Z"),
        ("2024-04-01 00:30", "2024-03-31T19:30-05:00"),
    ],
}


def step_for(mode, **settings):
    if mode == "lookup":
        return step("lookup", database="db", table="t", fields={"found": "v"}, if_none="keep", **settings)
    return write(mode=mode, if_none=None if mode == "upsert" else "keep", **settings)


def run(db, it, lines, fields, **options):
    db.project.write("in.csv", "\n".join([",".join(fields), *lines, ""]))
    return db.gives(it, step("read_csv", path="./in.csv", fields=fields), **options)


@on(*ALL)
@SEARCHES
@pytest.mark.parametrize("mode", ["upsert", "update", "delete", "lookup"])
def test_a_key_that_is_stored_in_another_spelling_is_an_error_row(db, mode, rows_for_a_search, monkeypatch):
    monkeypatch.setattr(key_spellings, "_ROWS_FOR_A_SEARCH", rows_for_a_search)
    monkeypatch.setattr(key_spellings, "_ROWS_SCANNED_FOR_A_KEY", rows_for_a_search)
    db.sql("CREATE TABLE t (k varchar(40) PRIMARY KEY, v int)")
    for kind, pairs in SPELLINGS.items():
        stored = sorted((key, 0) for _, key in pairs)
        db.sql("DELETE FROM t", f"INSERT INTO t VALUES {', '.join(map(str, stored))}")
        fields = {"k": kind.replace("local", "datetime"), "v": "long"}
        good, bad = run(db, step_for(mode, keys=["k"]), [f"{key},1" for key, _ in pairs], fields)
        assert (good, sorted(db.sql("SELECT * FROM t"))) == ([], stored)
        for row, (given, other) in zip(bad, pairs, strict=True):
            assert row["error_field"] == "k"
            assert row["error_message"].startswith(f'the key "{given}" is spelled "{other}" in t; to keep the two')


@on(*KNOWN)
@pytest.mark.parametrize("batch_rows", [45, 5000])
@pytest.mark.parametrize("mode", ["upsert", "update", "delete", "lookup"])
def test_each_row_meets_the_spellings_that_the_rows_before_it_left(db, mode, batch_rows, monkeypatch):
    draw = random.Random(mode)
    monkeypatch.setattr(key_spellings, "_ROWS_FOR_A_SEARCH", 0 if batch_rows < 100 else 20)

    def mixed(count):
        return [(draw.choice("ab"), f"{draw.randrange(9)}.5{'0' * draw.randrange(4)}") for _ in range(count)]

    table = dict.fromkeys([*mixed(16), *(("a", f"{n}.20") for n in range(0, 300, 2))], -1)
    db.sql(
        "CREATE TABLE t (shop varchar(9), k varchar(9), v int CHECK (v % 9 <> 4), PRIMARY KEY (shop, k))",
        f"INSERT INTO t VALUES {', '.join(str((*key, v)) for key, v in table.items())}",
    )
    keys, refused, found = [*mixed(40), *(("a", f"{n}.20") for n in range(300)), *mixed(40)], [], []
    numbers = [n * 9 if 40 <= n < 340 else n for n in range(len(keys))]
    for v, (shop, k) in zip(numbers, keys, strict=True):
        same = [key for key in table if key[0] == shop and float(key[1]) == float(k)]
        key = (shop, k) if (shop, k) in same or not same else (shop, k.rstrip("0"))
        is_written = mode == "upsert" or (mode == "update" and key in table)
        if ((shop, k) not in same and same not in ([], [key])) or (is_written and v % 9 == 4):
            refused.append(v)
        elif is_written:
            table[key] = v
        else:
            found.append(table.pop(key, None) if mode == "delete" else table.get(key))
    lines = [f"{shop},{k},{v}" for v, (shop, k) in zip(numbers, keys, strict=True)]
    fields = {"shop": "string", "k": "double", "v": "long"}
    good, bad = run(db, step_for(mode, keys=["shop", "k"]), lines, fields, engine=[f"batch_rows={batch_rows}"])
    assert values(bad, "v") == refused != []
    assert {(shop, k): v for shop, k, v in db.sql("SELECT * FROM t")} == table
    assert mode != "lookup" or values(good, "found") == found


@on(*KNOWN)
def test_a_string_keeps_spellings_apart_and_a_computed_key_is_checked_too(db):
    db.sql("CREATE TABLE t (k char(9), v int)", "INSERT INTO t VALUES ('1.10', 0), ('007', 0)")
    it = write(mode="upsert", keys=["k"])
    _, bad = db.gives(it, [{"k": 1.1, "v": 1}, {"k": 7.0, "v": 2}])
    assert values(bad, "error_message") == [
        'the key "1.1" is spelled "1.10" in t; to keep the two apart, declare the field as `string`; to make them one, '
        'compute the field in each flow that writes it, and change the stored key to "1.1"'
    ]
    assert run(db, it, ["1.100,3"], {"k": "string", "v": "long"})[1] == []
    assert db.sql("SELECT trim(k), v FROM t ORDER BY 2, 1") == [("007", 0), ("1.10", 0), ("7.0", 2), ("1.100", 3)]


@on(*KNOWN)
@SEARCHES
@pytest.mark.parametrize(("first", "second"), [("0.0", "-0.0"), ("-0.0", "0.0")])
def test_zero_is_one_key_whatever_its_sign(db, first, second, rows_for_a_search, monkeypatch):
    monkeypatch.setattr(key_spellings, "_ROWS_FOR_A_SEARCH", rows_for_a_search)
    db.sql("CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)")
    it, fields = write(mode="upsert", keys=["k"]), {"k": "double", "v": "long"}
    assert values(run(db, it, [f"{first},1", f"{second},2"], fields)[1], "v") == [2]
    assert values(run(db, it, [f"{second},3"], fields)[1], "v") == [3]
    assert run(db, it, [f"{first},4"], fields)[1] == []
    assert db.sql("SELECT * FROM t") == [(first, 4)]


@on(*KNOWN)
def test_a_long_key_is_not_taken_for_a_code_or_for_another_number(db):
    stored = [("020", 0), ("20.05", 0), ("200.0", 0), ("21", 0)]
    db.sql("CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)", f"INSERT INTO t VALUES {', '.join(map(str, stored))}")
    assert run(db, write(mode="upsert", keys=["k"]), ["20,1", "21,2"], {"k": "long", "v": "long"})[1] == []
    assert sorted(db.sql("SELECT * FROM t")) == sorted([*stored[:3], ("20", 1), ("21", 2)])


@on(*ALL)
def test_a_lookup_checks_a_view_and_several_spelled_keys(db):
    db.sql(
        "CREATE TABLE base (a varchar(9), b varchar(9), v int)",
        "INSERT INTO base VALUES ('1.50', '2.5', 1), ('3.5', '4.5', 2)",
        "CREATE VIEW t AS SELECT * FROM base",
    )
    lines, fields = ["1.50,2.50", "1.50,2.5", "3.50,4.50", "1.500,9.5"], {"a": "double", "b": "double"}
    good, bad = run(db, step_for("lookup", keys=["a", "b"]), lines, fields)
    assert (values(good, "found"), values(bad, "error_field")) == ([1, 2, None], ["b"])


@on(*ALL)
@pytest.mark.parametrize("mode", ["upsert", "lookup"])
def test_nils_extremes_other_keys_and_a_languages_collation_do_not_upset_the_search(db, mode, monkeypatch):
    monkeypatch.setattr(key_spellings, "_ROWS_FOR_A_SEARCH", 0)
    collation = {"postgresql": 'COLLATE "en-US-x-icu"', "mariadb": "COLLATE utf8mb4_unicode_ci"}.get(db.kind, "")
    db.sql(
        f"CREATE TABLE t (d date, m decimal(5,2), k varchar(12) {collation}, v int, PRIMARY KEY (d, m, k))",
        "INSERT INTO t VALUES ('2024-01-01', 1.5, '-1.50', 0), ('2024-01-01', 1.5, '2E+3', 0)",
    )
    it = step_for(mode, keys=["d", "m", "k"])
    _, bad = db.gives(it, [{"d": None, "m": None, "k": 1.5, "v": 1}])
    assert values(bad, "error_message") == (["a key cannot be nil"] if mode == "upsert" else [])
    keys = ["-1.5", "2000", "1.5", "inf", "nan", "1e308", "5e-324"]
    lines = [*(f"2024-01-01,1.5,{key},{v}" for v, key in enumerate(keys)), "2024-01-02,1.5,2000,9"]
    _, bad = run(db, it, lines, {"d": "date", "m": "decimal(5,2)", "k": "double", "v": "long"})
    assert values(bad, "v") == [0, 1]


@on("postgresql")
@pytest.mark.parametrize("mode", ["upsert", "lookup"])
def test_a_key_that_the_database_refuses_does_not_stop_the_check(db, mode):
    db.sql("CREATE TABLE t (id uuid, k text, v int)", f"INSERT INTO t VALUES ('{'0' * 32}', '1.50', 0)")
    fields = {"id": "string", "k": "double", "v": "long"}
    _, bad = run(db, step_for(mode, keys=["id", "k"]), ["x,1.5,1", f"{'0' * 32},1.5,2"], fields)
    assert [("uuid" in each, "is spelled" in each) for each in values(bad, "error_message")] == [
        (True, False),
        (False, True),
    ]


def test_each_runner_refuses_another_spelling_of_an_earlier_rows_key(db, runner):
    db.sql("CREATE TABLE t (k text PRIMARY KEY, v int)")
    db.project.write("in.csv", "k,v\n19.90,1\n19.900,2\n19.9,3\n19.90,4\n")
    steps = {
        "source": step("read_csv", path="./in.csv"),
        "it": write(mode="upsert"),
        "bad": step("write_csv", path="./bad.csv", mode="append"),
    }
    db.project.command(*runner(db.flow(steps, "source -> it", "it.error -> bad")))
    assert db.sql("SELECT * FROM t") == [("19.90", 4)]
    assert [line.partition(",")[0] for line in db.project.text("bad.csv").splitlines()] == ["k", "19.900", "19.9"]


def test_every_spelling_of_a_double_starts_with_one_of_its_prefixes():
    draw = random.Random(1)
    numbers = [float(f"{draw.uniform(-9, 9):.{draw.randrange(17)}f}e{draw.randrange(-25, 25)}") for _ in range(2000)]
    numbers += [float(f"1e{power}") for power in range(-30, 30)]
    for number, prefixes in zip(numbers, key_spellings._prefixes(pl.Series(numbers)).to_list(), strict=True):
        spellings = [repr(number), *(format(number, each) for each in (".16g", ".17g", ".18e", ".15E", ".60f"))]
        for spelling in (each for each in spellings if float(each) == number):
            assert spelling.startswith(tuple(filter(None, prefixes))), spelling
