from datetime import date, timedelta

import polars as pl
import pytest

from headrace.data.inference import infer, parse_losslessly
from headrace.data.iso_dates import plain_dates
from headrace.data.parsing import check_pattern, parse
from headrace.data.text import texts
from headrace.data.types import DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, type_name

CENTS = pl.Decimal(5, 2)


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        (LONG, "007", "7"),
        (LONG, "1.0", None),
        (LONG, "9223372036854775808", None),
        (DOUBLE, "1e999", None),
        (DOUBLE, "1e-999", None),
        (DOUBLE, "0e-999", "0.0"),
        (DOUBLE, "5e-324", "5e-324"),
        (DOUBLE, "inf", "Infinity"),
        (CENTS, "1.500", "1.50"),
        (CENTS, "1.005", None),
        (CENTS, "1000", None),
        (CENTS, "125e-2", "1.25"),
        (CENTS, "125e-3", None),
        (DATE, "2024-1-2", "2024-01-02"),
        (DATE, "24-01-02", None),
        (DATE, "0024-01-02", "0024-01-02"),
        (DATE, "2023-02-29", None),
        (DATETIME, "2024-01-02 03:04+02:00", "2024-01-02T01:04:00Z"),
        (DATETIME, "2024-01-02", "2024-01-02T00:00:00Z"),
        (DATETIME, "2024-01-02T03:04:05.123456000Z", "2024-01-02T03:04:05.123456Z"),
        (DATETIME, "2024-01-02T03:04:05.123456789Z", None),
        (DATETIME, "2024-01-02T03:04:60Z", None),
        (LOCAL_DATETIME, "2024-01-02 03:04:05", "2024-01-02T03:04:05"),
        (LOCAL_DATETIME, "2024-01-02 03:04:05+02:00", None),
    ],
)
def test_text_is_read_exactly_or_not_at_all(dtype, text, value):
    assert texts(parse(pl.Series([text]), dtype))[0] == value


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        ("%d.%m.%Y %H%M", "02.01.2024 0800", "2024-01-02T08:00:00"),
        ("%d.%m.%Y %H%M", "02.01.24 0800", None),
        ("%d.%m.%Y %H%M", "02.01.0024 0800", "0024-01-02T08:00:00"),
        ("%F %T.%f", "2024-01-02 10:00:00.5", "2024-01-02T10:00:00.500"),
        ("%F %T,%f", "2024-01-02 10:00:00,123456", "2024-01-02T10:00:00.123456"),
        ("%F %T", "2024-01-02 23:59:60", None),
        ("%F %T", "1960-01-02 23:59:00", "1960-01-02T23:59:00"),
    ],
)
def test_a_pattern_reads_exactly_or_not_at_all(pattern, text, value):
    assert texts(parse(pl.Series([text]), LOCAL_DATETIME, pattern))[0] == value


@pytest.mark.parametrize("pattern", ["dd.MM.yyyy", "%F %T %Z"])
def test_a_pattern_that_would_lose_something_is_refused(pattern):
    with pytest.raises(ValueError, match=r"strftime|which zone"):
        check_pattern(pattern, LOCAL_DATETIME)


@pytest.mark.parametrize(("dtype", "text"), [(DOUBLE, "12E3"), (DOUBLE, "01.5"), (DATE, "2024-1-5"), (LONG, "+1")])
def test_what_would_not_be_inferred_does_not_pass_later_either(dtype, text):
    assert parse_losslessly(pl.Series([text]), dtype)[0] is None


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (["1", "-20", "0"], "long"),
        (["1", "2.50", ".5", "1e-7", "NaN"], "double"),
        (["0.30000000000000004", "1.500000000000000000"], "double"),
        (["TRUE", "false"], "boolean"),
        (["2024-01-31"], "date"),
        (["2024-01-31 10:00:00"], "datetime"),
        (["1", "00501"], "string"),
        (["+4930123"], "string"),
        (["12345678901234567890"], "string"),
        (["9007199254740993", "0.5"], "string"),
        (["3.141592653589793238"], "string"),
        (["12E3"], "string"),
        (["1,234"], "string"),
        (["01/02/2024"], "string"),
        (["2024-01-31T10:00:00+02:00"], "string"),
        ([None], "string"),
    ],
)
def test_a_type_is_inferred_only_where_it_loses_nothing(column, name):
    assert type_name(infer(pl.Series(column, dtype=pl.String))) == name


def test_the_quick_date_reader_knows_every_day():
    days = [date(1600, 1, 1) + timedelta(n) for n in range((date(2400, 1, 1) - date(1600, 1, 1)).days)]
    assert plain_dates(pl.Series([day.isoformat() for day in days])).to_list() == days


@pytest.mark.parametrize(
    "odd",
    [
        "2023-02-29",
        "2024-13-01",
        "2024-00-10",
        "2024-01-00",
        "2024/01/02",
        "2024-01-2",
        "1599-12-31",
        "2400-01-01",
        "202:-01-01",
    ],
)
def test_the_quick_date_reader_gives_up_on_anything_else(odd):
    assert plain_dates(pl.Series(["2024-01-01", odd])) is None
