"""Text is read as the value that Python reads it as, whatever the other rows of its batch hold."""

import random
from datetime import datetime

import polars as pl
import pytest
from formula_support import on_rows

_FIELDS = [
    ["0001", "1900", "2000", "2023", "2024"],
    ["00", "01", "02", "02", "04", "12", "13"],
    ["00", "01", "01", "28", "29", "30", "31", "60"],
    ["00", "00", "12", "23", "24"],
    ["00", "00", "30", "59", "60"],
    ["00", "00", "30", "59", "60"],
]
_ISO = ["{}-{}-{}T{}:{}:{}Z", "{}-{}-{} {}:{}:{}", "{}-{}-{}T{}:{}:{}.000Z", " {}-{}-{}T{}:{}:{}.000000+00:00\n"]


def _results(text, texts):
    return [None if each.startswith("error") else each for each in on_rows(text, pl.DataFrame({"s": texts}))]


def _moment(fields):
    try:
        return datetime(*map(int, fields)).isoformat() + "Z"
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("text", "layouts"),
    [
        ('time.parser("dd.MM.uuuu HH:mm:ss")(in.s)', ["{2}.{1}.{0} {3}:{4}:{5}"]),
        *(("in.s as datetime", [usual] * 9 + _ISO) for usual in _ISO),
    ],
)
def test_only_a_time_that_exists_is_read(text, layouts):
    draw = random.Random(1)
    rows = [list(map(draw.choice, _FIELDS)) for _ in range(500)]
    assert _results(text, [draw.choice(layouts).format(*row) for row in rows]) == list(map(_moment, rows))


@pytest.mark.parametrize("before", [0, 100])
def test_spaces_around_a_number_are_passed_over(before):
    texts = ["1"] * before + [" 8\t", "\u00a08", None, "x", " x", "9 9", " "]
    assert _results("in.s as long", texts)[before:] == ["8", "8", "nil", None, None, None, None]
