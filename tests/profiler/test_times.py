from collections import Counter
from datetime import UTC, date, datetime

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from profile_support import TIGHT, figures, pairs, some

NEAR = st.datetimes(datetime(2024, 1, 1), datetime(2024, 1, 3))


@given(
    st.one_of(
        st.lists(each, min_size=1, max_size=30) for each in (st.dates(), st.datetimes(), NEAR, NEAR.map(datetime.date))
    )
)
def test_the_range_the_bins_and_the_cycles_count_every_value(values):
    found, read = figures(values), type(values[0]).fromisoformat
    assert [read(found["min"]), read(found["max"])] == [min(values), max(values)]
    assert sum(each["count"] for each in found["histogram"]) == len(values)
    for start, stop, count in pairs(found["histogram"]):
        assert count == sum(
            (not start or read(start) <= value) and (not stop or value < read(stop)) for value in values
        )
    months, weekdays, hours = (+Counter(dict(pairs(found[name]))) for name in ("months", "weekdays", "hours"))
    assert (months, weekdays) == (Counter(each.month for each in values), Counter(each.isoweekday() for each in values))
    assert hours == Counter(each.hour for each in values if isinstance(each, datetime))


def test_bins_follow_the_calendar():
    days = [date(2024, 1, 15), date(2024, 3, 1), date(2024, 6, 30), date(2024, 2, 29)]
    assert pairs(figures(days)["histogram"])[:3] == [
        ("2024-01-01", "2024-02-01", 1),
        ("2024-02-01", "2024-03-01", 1),
        ("2024-03-01", "2024-04-01", 1),
    ]
    assert figures(days, engine=TIGHT) == figures(days)


def test_hours_and_days_are_those_of_the_fields_zone():
    moments = [datetime(2024, 3, day, 23, 30, tzinfo=UTC) for day in (25, 27, 29, 31)]
    found = figures(pl.Series(moments).dt.convert_time_zone("Europe/Berlin"))
    assert some(found, "min", "max") == ["2024-03-26T00:30:00+01:00", "2024-04-01T01:30:00+02:00"]
    assert (pairs(found["hours"])[:2], pairs(found["months"])[2:4]) == ([(0, 3), (1, 1)], [(3, 3), (4, 1)])
    assert pairs(found["histogram"])[-1] == ("2024-04-01T00:00:00+02:00", "2024-04-02T00:00:00+02:00", 1)


def test_minutes_that_a_clock_shows_twice_have_their_own_bins():
    moments = pl.Series([datetime(2024, 10, 27, 1, minute, tzinfo=UTC) for minute in range(10, 30)])
    bins = pairs(figures(moments.dt.convert_time_zone("Europe/Berlin"))["histogram"])
    assert (bins[0], len(bins)) == (("2024-10-27T02:10:00+01:00", "2024-10-27T02:15:00+01:00", 5), 4)


def test_the_last_day_of_all_has_edges():
    assert pairs(figures([datetime(9999, 12, 31, 23, 59, 59)])["histogram"]) == [("9999-12-31T23:59:59", None, 1)]
