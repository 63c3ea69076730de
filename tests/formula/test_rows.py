"""What only shows where values differ from row to row."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from formula_support import agrees, on_rows

from headrace.formula.calculation import Calculation
from headrace.formula.compilation.names import Scope
from headrace.formula.ir import tables

NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)
LISTS = {"xs": [[4, 2], [], None, [1, 0, 5]], "n": [1, 2, 3, None]}
DOCUMENTS = {"s": ['{"id": 9007199254740993, "tags": ["a", "é\\n"], "at": {"x": 1.50}}', "[1]", "{oops", None]}
STAMPS = {"s": ["2024-01-02T23:30:00-05:00", "2024-01-02", "2024-01-02 07:00+0530", None]}

CASES = [
    ("for x <- in.xs, 8 // x", LISTS, ["[2,4]", "[]", "nil", "error: division by zero"]),
    ("for x <- in.xs, try 8 // x catch -1", LISTS, ["[2,4]", "[]", "nil", "[8,-1,1]"]),
    ("try data.map(in.xs, (x) -> 8 // x) catch []", LISTS, ["[2,4]", "[]", "nil", "[]"]),
    ("data.map(in.xs, (x) -> 8 // (in.n - 2))", LISTS, ["[-8,-8]", "[]", "nil", "[null,null,null]"]),
    ("data.find(in.xs, (x) -> 8 // x > 2)", LISTS, ["2", "nil", "nil", "1"]),
    ("if in.n == 1 then data.head(in.xs) else 0", LISTS, ["4", "0", "0", "0"]),
    ("in.xs[in.n]", LISTS, ["2", "nil", "nil", "nil"]),
    ("data.sort(in.xs, (a, b) -> b - a)", LISTS, ["[4,2]", "[]", "nil", "[5,1,0]"]),
    ("data.reduce(in.xs, 0, (sum, x) -> sum + x / 2)", LISTS, ["3.0", "0.0", "nil", "3.0"]),
    ("data.reduce(in.xs, [], (done, x) -> [x, ...done])", LISTS, ["[2,4]", "[]", "nil", "[5,0,1]"]),
    ("data.reduce(in.xs, 8, (a, x) -> a // x)", LISTS, ["1", "8", "nil", "error: division by zero"]),
    ("data.group_by(in.xs, (x) -> x % 2)", LISTS, ['{"0":[4,2]}', "{}", "nil", '{"1":[1,5],"0":[0]}']),
    ("match in.xs [] -> 0, [@a, @b] -> a * b, list -> -1", LISTS, ["8", "0", "nil", "-1"]),
    ('{1 "one", 2 "two"}[in.n] default "many"', LISTS, ['"one"', '"two"', '"many"', '"many"']),
    ('{"k#{in.n}" in.n}', LISTS, ['{"k1":1}', '{"k2":2}', '{"k3":3}', '{"knil":null}']),
    ('if in.n > 2 then throw "#{in.n} is too many" else in.n', LISTS, ["1", "2", "error: 3 is too many", "nil"]),
    ("(if in.n then math.inc else math.dec)(1)", LISTS, ["error: cannot be chosen row by row"] * 4),
    ("json.parse(in.s)[:id] as long", DOCUMENTS, ["9007199254740993", "nil", "error: is not JSON", "nil"]),
    ('try json.path(in.s, "$.tags[1]") as string catch "?"', DOCUMENTS, ['"é\\n"', "nil", '"?"', "nil"]),
    ("try json.parse(in.s)[:at, :x] as decimal(5,2) catch 0", DOCUMENTS, ["1.50", "nil", "0.00", "nil"]),
    ('try typeof json.parse(in.s) catch "?"', DOCUMENTS, ['"dict"', '"list"', '"?"', '"void"']),
    (
        "regex.matching(in.p)(in.s)",
        {"p": ["a+", "(", "(?=a)a", None, "a+"], "s": ["aa", "a", "a", "a", "b"]},
        ["true", "error: is not a pattern", "true", "error: pattern cannot be nil", "false"],
    ),
    (
        "strings.replace(in.s, in.old, in.new)",
        {"s": ["a.b", "ab", "a"], "old": [".", "", None], "new": ["$1", "-", "x"]},
        ['"a$1b"', '"-a-b-"', "nil"],
    ),
    (
        'time.formatter("HH:mm VV")(time.same_instant_at_zone(in.t, in.zone))',
        {"t": [NOON] * 4, "zone": ["Asia/Tokyo", "+05:45", "Mars/Base", None]},
        ['"21:00 Asia/Tokyo"', '"17:45 UTC+05:45"', "error: there is no time zone", "nil"],
    ),
    (
        'time.formatter("EEE d MMM")(in.day)',
        {"day": [date(2024, 2, 29), None, date(2024, 2, 28), date(2024, 2, 29)]},
        ['"Thu 29 Feb"', "nil", '"Wed 28 Feb"', '"Thu 29 Feb"'],
    ),
    (
        "time.add_period(in.day, 0, in.n)",
        {"day": [date(2024, 1, 31), date(9999, 12, 1), None], "n": [1, 1, 2**62]},
        ["2024-02-29", "error: years 1 to 9999", "nil"],
    ),
    (
        "decimals.with_scale(in.x, 2)",
        {"x": [2.675, -1e-9, float("nan")]},
        ["2.68", "0.00", "error: NaN is not a decimal"],
    ),
    (
        'math.parser("0.00")(in.s)',
        {"s": ["1.5", "9007199254740993", "1.5 "]},
        ["1.5", "error: does not fit in a double", "error: does not match"],
    ),
    ('math.parser("0.0", parse_decimal: true)(in.s)', {"s": ["-2", "1.25"]}, ["-2.0", "error: decimal(38,1)"]),
    ("time.hour(in.s)", STAMPS, ["23", "0", "7", "nil"]),
    ("in.s as datetime as date", STAMPS, ["2024-01-02", "2024-01-02", "2024-01-02", "nil"]),
    (
        "decimals.divide(in.s, 3) as string",
        {"s": ["10.00", "10"]},
        ['"3.330000000000000000"', '"3.000000000000000000"'],
    ),
    ("if in.n > 1 then [] else [in.n, 0.5]", {"n": [1, 2**53 + 1]}, ["[1.0,0.5]", "[]"]),
    ("json.parse(in.s) == 1e20d", {"s": ["1e20", "100000000000000000001", '"1e20"']}, ["true", "false", "false"]),
    ("json.parse(in.s) < 1.5d", {"s": ["1.25", "1.5", "[]"]}, ["true", "false", "false"]),
    ("math.round(in.s)", {"s": ["9007199254740993", "-2.5"]}, ["9007199254740993", "-2"]),
    (
        "math.sum(in.xs)",
        {"xs": pl.Series([[Decimal("99.99"), Decimal("0.01")]], dtype=pl.List(pl.Decimal(4, 2)))},
        ["100.00"],
    ),
    ("math.sum(in.xs)", {"xs": [[0.1] * 128, [None]]}, ["12.79999999999997", "nil"]),
    ("in.x ** 0.5", {"x": [float("-inf"), 4.0]}, ["Infinity", "2.0"]),
    ('{(try (let {x: in.n + 1;} "a") catch "b") 1}', {"n": [1]}, ['{"a":1}']),
    ("""json.path('{"a": 1}', in.p)""", {"p": ["$.a", "a"]}, ['"1"', "error: is not a path"]),
    ("regex.replacing(in.p, '$1!')('ab')", {"p": ["(a)", "a"]}, ['"a!b"', "error: no group"]),
    (
        "regex.splitting(in.p)('ab')",
        {"p": ["a**", "(?V0)a", "(?P<n>a)"]},
        ["error: not a pattern", "error: (?", '["","b"]'],
    ),
    ('time.formatter("zzzz", in.lang)(time.epoch)', {"lang": ["xx"]}, ["error: there is no language"]),
    ("for x <- in.xs, strings.contains?(nil, x)", {"xs": [[], None]}, ["[]", "nil"]),
    ("(if in.n then decimals.strip_trailing_zeros(1.50d * in.n) else 1.50d) as string", {"n": [0]}, ['"1.50"']),
    ("data.contains?([5, 19.99, NaN], in.x)", {"x": [5.0, float("nan"), None]}, ["true", "false", "false"]),
    ("data.contains?([5, 10], in.x)", {"x": [5.0]}, ["error: a double is never the same as one of these longs"]),
    ('in.s & "x"', {"s": ["1"]}, ["error: To join text"]),
    ("strings.from_bytes(in.b)", {"b": [b"ok", b"\xff", None]}, ['"ok"', "error: not UTF-8", "nil"]),
]


@pytest.mark.parametrize(("text", "columns", "expected"), CASES, ids=[case[0] for case in CASES])
def test_each_row_has_its_own_value_or_error(text, columns, expected):
    found = on_rows(text, pl.DataFrame(columns))
    assert all(map(agrees, found, expected)), found
    assert len(found) == len(expected)


def test_rows_with_many_items_are_computed_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(tables, "_ITEMS_IN_BATCH", 50)
    monkeypatch.setattr(tables, "MAX_ITEMS", 1000)
    found = on_rows(
        "data.size(for a <- data.range(1, in.n), b <- data.range(1, in.n), a)", pl.DataFrame({"n": [3, 99, 9, 0]})
    )
    assert all(map(agrees, found, ["9", "error: more than 1,000 items", "81", "0"])), found


def test_many_look_ups_in_one_large_dict_copy_nothing():
    uses = "math.sum(for x <- in.xs, d[x]), data.size(data.omit(d, in.xs)), (data.select(d, in.xs) == d) as long"
    text = f"let {{d: data.index_by(in.xs, core.id);}} [{uses}]"
    assert on_rows(text, pl.DataFrame({"xs": [list(range(5000)), [7]]})) == ["[12497500,0,1]", "[7,0,1]"]


@pytest.mark.parametrize(
    "text",
    [
        "strings.join(data.repeat(in.n, in.s))",
        "regex.replacing('x', in.s)(in.s)",
        "strings.replace(in.s, 'x', in.s)",
        "data.repeat(in.n, [data.range(1, in.n)])",
        "let {lists: [data.range(1, in.n)];} for i <- data.range(1, in.n), lists[i * 0]",
        "for i <- data.range(1, in.n), if i > 0 then data.range(1, 50_000) else []",
    ],
)
def test_a_row_that_would_grow_too_large_fails_alone(text):
    large, small = on_rows(f"({text}) == nil", pl.DataFrame({"n": [50_000, 1], "s": ["x" * 50_000, "x"]}))
    assert (large.startswith("error: this needs more than"), small) == (True, "false")


def test_text_that_is_doubled_over_and_over_is_stopped(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10**6)
    doublings = " ".join(f"s{n + 1}: s{n} .. s{n};" for n in range(24))
    large, small = on_rows(f"let {{s0: in.s; {doublings}}} strings.length(s24)", pl.DataFrame({"s": ["x", ""]}))
    assert (large.startswith("error: this needs more than"), small) == (True, "0")


def test_formulas_that_read_one_document_share_the_work_but_not_their_errors():
    formulas = {"tried": "try json.parse(in.s)[:a, 0] as long catch -1", "plain": "json.path(in.s, '$.a[0]') as long"}
    frame = pl.DataFrame({"s": ['{"a": [4]}', "{"]})
    computed = Calculation(formulas, Scope({}, frame.schema)).run(frame)
    assert (computed.values["tried"].to_list(), computed.values["plain"][0]) == ([4, -1], 4)
    assert (computed.failed.to_list(), computed.fields.to_list()) == ([False, True], ["plain"])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('in.s == "Ann" or "Bob"', "Compare with it"),
        ("in.n ^ 2", "write **"),
        ("strings.split(in.s)[-1]", "data.last"),
        (r"regex.replacing('(a)', '\1')(in.s)", "write $1"),
        ("(in.s as decimal) * (in.s as decimal)", "decimal(12,2)"),
        ('time.formatter("YYYY-MM-dd")(in.s)', "write uuuu"),
        ("{:name in.s}[:nmae]", '"name"'),
    ],
)
def test_what_can_hardly_be_meant_is_a_warning(text, advice):
    calculation = Calculation({"it": text}, Scope({}, {"s": pl.String(), "n": pl.Int64()}))
    assert (calculation.faults, [advice in doubt.hint for _, doubt in calculation.warnings]) == ({}, [True])


def test_a_list_in_a_branch_that_is_not_taken_is_not_made():
    assert on_rows("if in.n < 9 then data.size(data.range(1, in.n)) else 0", pl.DataFrame({"n": [2, 2**60]})) == [
        "2",
        "0",
    ]


def test_every_row_and_item_gets_another_uuid_but_a_variable_keeps_its_own():
    frame = pl.DataFrame({"n": range(50)})
    assert len(set(on_rows("uuid.v4()", frame))) == 50
    assert set(on_rows("data.size(data.unique(for x <- [1, 1, 1], uuid.v4()))", frame)) == {"3"}
    assert set(on_rows("let {id: uuid.v4();} id == id", frame)) == {"true"}
