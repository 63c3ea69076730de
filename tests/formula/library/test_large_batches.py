"""Functions that take another path for large batches give what they give for a few rows."""

import json
import random

import polars as pl
import pytest
from formula_support import on_rows

_COPIES = 100
_KEYS = ['"id"', '"\\u0069d"', '"i\\"d"', '"id:"'] * 5 + ["id"]
_SCALARS = ["1", "-0", "1.50", "1e999", "01", "1.", "null", "tru", '"a\\n"', '"\\ud83d"', '"\\x"', '"\t"', '"]"', ""]


def _json(draw, depth=0):
    parts = [_json(draw, depth + 1) for _ in range(draw.randrange(3))] if draw.random() < 0.9 - depth / 8 else None
    if parts is None:
        return draw.choice([*_SCALARS, *["7"] * 30])
    comma = draw.choice([",", " , "] * 10 + [" ", ",,"])
    if draw.random() < 0.3:
        return f"[{comma.join(parts)}]"
    return "{" + comma.join(f"{draw.choice(_KEYS)} :{part}" for part in parts) + "}"


@pytest.fixture(scope="module")
def rows():
    draw = random.Random(1)
    lists = [draw.choice([None, [], draw.choices([None, 0, 3, 8, 2**62], k=3), [5, 1, 3]]) for _ in range(300)]
    return pl.DataFrame({"ns": lists, "body": [_json(draw) for _ in lists]})


@pytest.mark.parametrize(
    "text",
    [
        "json.parse(in.body)",
        "math.sum(in.ns)",
        "data.sort(in.ns)",
        "data.tail(in.ns)",
        "data.filter(in.ns, (n) -> n > 2)",
        "data.map(in.ns, (n, at) -> {:n 24 // n, :at at})",
        "data.find_last(in.ns, (n) -> 24 // n > 3)",
    ],
)
def test_a_large_batch_gives_the_same_results(rows, text):
    assert on_rows(text, pl.concat([rows] * _COPIES)) == on_rows(text, rows) * _COPIES


def test_a_key_is_found_however_it_is_spelled_and_its_last_value_counts(rows):
    found = on_rows("json.write(json.parse(in.body)[:id])", rows)
    pairs = [(json.loads(body), each) for body, each in zip(rows["body"], found, strict=True) if each[:5] != "error"]
    expected = [whole.get("id") if isinstance(whole, dict) else None for whole, _ in pairs]
    assert [json.loads(json.loads(each)) for _, each in pairs] == expected
    assert sum(each is not None for each in expected) > 20
