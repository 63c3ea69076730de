"""Lists in flat form, with few items and with many, which take another path."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from headrace.data.flat import first_places, grouped, items_of, parents_of, sums_of

VALUES = [
    pl.Series([True, False, None]),
    pl.Series([1, None, -(2**63)]),
    pl.Series([1, None, 2**100], dtype=pl.Int128),
    pl.Series(["a", None, "a text that is too long for a view"]),
    pl.Series([Decimal("1.50"), None, Decimal("-0.01")]),
    pl.Series([date(2024, 2, 29), None, date(1, 1, 1)]),
    pl.Series([datetime(2024, 2, 29, tzinfo=UTC), None, None]).dt.convert_time_zone("Asia/Tokyo"),
    pl.Series([{"a": [1], "": "x"}, None, {"a": None, "": None}]),
    pl.Series([None, None, None]),
]


def cut(items, sizes):
    rest = iter(items)
    return [None if size is None else [next(rest) for _ in range(size)] for size in sizes]


@pytest.fixture(scope="module", params=[30, 21_000])
def sizes(request):
    return pl.Series(random.Random(1).choices([None, 0, 1, 3], k=request.param), dtype=pl.Int64)


def drawn(values, sizes):
    """Items for lists of these sizes, as a slice of a longer series."""
    return values.gather(random.Random(2).choices(range(len(values)), k=sizes.sum() + 5)).slice(5)


@pytest.mark.parametrize("values", VALUES, ids=lambda values: str(values.dtype))
def test_items_are_grouped_into_lists_of_their_type(values, sizes):
    lists = grouped(items := drawn(values, sizes), sizes)
    assert lists.dtype == pl.List(values.dtype)
    assert lists.to_list() == cut(items.to_list(), sizes)
    assert items_of(lists).equals(items)


def test_each_item_knows_its_list(sizes):
    assert parents_of(sizes).to_list() == [at for at, size in enumerate(sizes) for _ in range(size or 0)]


def test_each_list_is_summed_and_searched(sizes):
    items = drawn(VALUES[0], sizes)
    lists = cut(list(enumerate(items)), sizes)
    places = [None if each is None else [at for at, item in each if item] for each in lists]
    assert sums_of(items, sizes).to_list() == [None if each is None else len(each) for each in places]
    assert first_places(items, sizes).to_list() == [each[0] if each else None for each in places]
    assert first_places(items, sizes, backwards=True).to_list() == [each[-1] if each else None for each in places]
