"""Functions on lists agree with Python's, on columns that are slices, have several chunks, or hide items behind nil."""

import json
import math
import random

import polars as pl
import pytest
from formula_support import on_rows

_ITEMS = {
    "longs": (pl.Int64, [None, 0, 3, -8]),
    "texts": (pl.String, [None, "", "a text of more than twelve bytes"]),
    "dicts": (pl.Struct({"a": pl.Int64}), [None, {"a": None}, {"a": 1}]),
    "lists": (pl.List(pl.Int64), [None, [], [1, None]]),
}


def _rows(dtype, items):
    draw = random.Random(1)
    lists = pl.Series([draw.choices(items, k=draw.randrange(6)) for _ in range(200)], dtype=pl.List(dtype))
    numbers = draw.choices([None, -(2**63), -1, 0, 1, 2, 4, 2**32, 2**63 - 1], k=len(lists))
    frame = pl.DataFrame({"xs": lists, "n": numbers}).with_columns(pl.when(pl.row_index() % 7 > 0).then("xs"))
    return pl.concat([frame[120:], frame[3:100]], rechunk=False)


def _assert_agrees(text, rows, function):
    found = ["error" if each.startswith("error") else each for each in on_rows(text, rows)]
    expected = [None if xs is None else function(xs, n) for xs, n in rows.iter_rows()]
    assert [None if each == "nil" else each if each == "error" else json.loads(each) for each in found] == expected


@pytest.mark.parametrize("items", _ITEMS)
@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("data.take(in.n, in.xs)", lambda xs, n: None if n is None else xs[: max(n, 0)]),
        ("data.drop(in.n, in.xs)", lambda xs, n: None if n is None else xs[max(n, 0) :]),
        ("data.tail(in.xs)", lambda xs, _: xs[1:] if xs else "error"),
        ("data.last(in.xs)", lambda xs, _: xs[-1] if xs else "error"),
        ("in.xs[in.n]", lambda xs, n: xs[n] if n is not None and 0 <= n < len(xs) else None),
        ("data.map(in.xs, (x, at) -> data.drop(at, in.xs))", lambda xs, _: [xs[at:] for at in range(len(xs))]),
        ("data.contains?(in.xs, nil)", lambda xs, _: None in xs),
        ("data.all?(in.xs, core.present?)", lambda xs, _: None not in xs),
    ],
)
def test_items_are_taken_from_lists(items, text, function):
    _assert_agrees(text, _rows(*_ITEMS[items]), function)


@pytest.mark.parametrize("largest", [9, 3_037_000_499, 3_037_000_500, 2**62, 2**63 - 1])
@pytest.mark.parametrize("operator", "+-*")
def test_only_the_rows_whose_items_overflow_fail(largest, operator):
    def expected(xs, _):
        results = [{"+": x + xs[0], "-": x - xs[0], "*": x * xs[0]}[operator] for x in xs]
        return results if all(-(2**63) <= each < 2**63 for each in results) else "error"

    rows = _rows(pl.Int64, [1, -2, largest, -largest])
    _assert_agrees(f"data.map(in.xs, (x) -> x {operator} in.xs[0])", rows, expected)


def test_a_fold_stops_for_each_row_at_its_end_its_condition_or_its_error():
    def expected(xs, _):
        total = 0
        for at, x in enumerate(xs):
            if total >= 20:
                break
            if not x:
                return "error"
            total += 12 // x + at
        return total

    text = "data.reduce_while(in.xs, 0, (total) -> total < 20, (total, x, at) -> total + 12 // x + at)"
    _assert_agrees(text, _rows(pl.Int64, [0, 1, 2, 3, 12, 12]), expected)


@pytest.mark.parametrize("text", ["data.sort(in.xs)", "data.sort(in.xs, math.compare)"])
def test_doubles_are_sorted_after_nil_and_nan_with_zeros_in_their_order(text):
    def key(x):
        return (0, 0) if x is None else (1, 0) if math.isnan(x) else (2, x)

    rows = _rows(pl.Float64, [None, math.nan, -math.inf, -0.0, 0.0, 1.5])
    expected = pl.Series([xs and sorted(xs, key=key) for xs in rows["xs"].to_list()], dtype=rows["xs"].dtype)
    assert on_rows(text, rows) == on_rows("in.xs", expected.to_frame("xs"))
