"""Decimals, zones and JSON over random rows, against Python's own modules."""

import calendar
import decimal
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
from formula_support import on_rows
from hypothesis import given, settings
from hypothesis import strategies as st

fewer = settings(max_examples=settings.default.max_examples // 4)

MODES = ["half_up", "half_even", "half_down", "up", "down", "ceiling", "floor"]
ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"]
EXACT = decimal.Context(prec=400)

digits = st.integers(-2000, 2000) | st.integers(-(10**38) + 1, 10**38 - 1) | st.integers(-(10**19), 10**19)
# In the days on which clocks change, and anywhere.
instants = st.builds(
    lambda day, quarters: day + timedelta(minutes=15 * quarters),
    st.sampled_from([(2024, 3, 30), (2024, 10, 26), (2018, 11, 3), (2019, 2, 16), (2024, 4, 6), (2150, 3, 28)]).map(
        lambda day: datetime(*day, tzinfo=UTC)
    ),
    st.integers(0, 200),
) | st.datetimes(datetime(1990, 1, 1), datetime(2400, 1, 1), timezones=st.just(UTC))
documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a"\\,:[]{}é😀 \n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"\\,:{', max_size=2), inner, max_size=3),
    max_leaves=8,
)


def outcomes(text, frame):
    return ["error" if found.startswith("error: ") else found for found in on_rows(text, frame)]


def at_scale(number, scale, mode):
    found = number.quantize(Decimal(1).scaleb(-scale), f"ROUND_{mode.upper()}", EXACT)
    return EXACT.quantize(found, Decimal(1).scaleb(-max(scale, 0)))


def spelled(number):
    return "error" if len(number.as_tuple().digits) > 38 else f"{EXACT.add(number, 0):f}"


@fewer
@given(st.lists(st.tuples(digits, digits), min_size=6, max_size=12), st.integers(-3, 30), st.sampled_from(MODES))
def test_rounding_and_division_are_exact_or_fail(pairs, scale, mode):
    rows = [(EXACT.scaleb(x, -3), EXACT.scaleb(y, -1)) for x, y in pairs]
    frame = pl.DataFrame(rows, {"x": pl.Decimal(38, 3), "y": pl.Decimal(38, 1)}, orient="row")
    assert outcomes(f'decimals.with_scale(in.x, {scale}, "{mode}")', frame) == [
        spelled(at_scale(x, scale, mode)) for x, _ in rows
    ]
    quotients = [spelled(at_scale(EXACT.divide(x, y), scale, mode)) if y else "error" for x, y in rows]
    assert outcomes(f'decimals.divide(in.x, in.y, {scale}, "{mode}")', frame) == quotients
    significant = decimal.Context(prec=abs(scale) + 1, rounding=f"ROUND_{mode.upper()}")
    rounded = [spelled(at_scale(significant.plus(x), 3, mode)) for x, _ in rows]
    assert outcomes(f'decimals.round(in.x, {significant.prec}, "{mode}")', frame) == rounded


# The time goes into compiling, so rows are cheaper than examples.
@settings(max_examples=settings.default.max_examples // 16)
@given(st.lists(st.tuples(instants, st.sampled_from(ZONES), st.integers(-14, 14)), min_size=60, max_size=80))
def test_clocks_follow_their_zones(rows):
    frame = pl.DataFrame(rows, ["at", "zone", "n"], orient="row")
    local = [(at.astimezone(ZoneInfo(zone)), n) for at, zone, n in rows]

    def check(formula, expected):
        written = f"""time.formatter("uuuu-MM-dd'T'HH:mm:ss.SSSSSSxxx")({formula})"""
        found = on_rows(f"let {{t: time.same_instant_at_zone(in.at, in.zone);}} {written}", frame)
        assert found == [
            f'"{each.astimezone(UTC).astimezone(each.tzinfo).isoformat("T", "microseconds")}"' for each in expected
        ]

    def moved(start, **parts):
        first, second = (start.replace(**parts, fold=fold) for fold in (0, 1))
        return second if first.utcoffset() > second.utcoffset() == start.utcoffset() else first

    def months_later(start, n):
        year, month = divmod(start.year * 12 + start.month - 1 + n, 12)
        return moved(start, year=year, month=month + 1, day=min(start.day, calendar.monthrange(year, month + 1)[1]))

    check("t", [start for start, _ in local])
    check("time.with_hour(t, 2)", [moved(start, hour=2) for start, _ in local])
    check("time.add_period(t, months: in.n)", [months_later(start, n) for start, n in local])
    later = [(start.astimezone(UTC) + timedelta(hours=n)).astimezone(start.tzinfo) for start, n in local]
    check("time.add_duration(t, in.n * 3600)", later)


@fewer
@given(st.lists(st.lists(documents, max_size=3), min_size=1, max_size=4), st.sampled_from([None, 1]), st.booleans())
def test_json_is_taken_apart_without_a_change(rows, indent, escapes):
    frame = pl.DataFrame({"s": [json.dumps(row, indent=indent, ensure_ascii=escapes) for row in rows]})
    opened = "match x dict -> json.write(x as dict), string -> json.write(x as string), default -> json.write(x)"
    found = on_rows(f"for x <- json.parse(in.s), {opened}", frame)
    assert [[json.loads(item) for item in json.loads(row)] for row in found] == rows
