import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from profile_support import ROOMY, TIGHT, few_examples, profiled

from headrace.profiler import records


@few_examples
@given(st.lists(st.tuples(st.sampled_from([1, 2, None]), st.sampled_from(["a", "", None])), min_size=4, max_size=20))
def test_duplicates_are_counted_and_the_first_is_named(rows):
    repeats = [line for line, row in enumerate(rows, 1) if row in rows[: line - 1]]
    fields = {
        "n": pl.Series([n for n, _ in rows], dtype=pl.Int64),
        "s": pl.Series([s for _, s in rows], dtype=pl.String),
    }
    for engine in (ROOMY, TIGHT):
        found = profiled(fields, engine, metrics=["count"])
        assert found["duplicate_record_count"] == len(repeats)
        assert [alert["message"].rpartition(" ")[2] for alert in found["alerts"]] == list(map(str, repeats[:1]))


def test_nans_zeros_and_lists_repeat_like_any_value():
    fields = {"x": [math.nan, math.nan, 0.0, -0.0, 0.0], "tags": [[1], [1], [], [], None]}
    assert profiled(fields)["duplicate_record_count"] == 2


def test_rows_with_one_hash_are_still_told_apart(monkeypatch):
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda frame: pl.zeros(frame.height, pl.UInt64, eager=True))
    assert profiled({"a": [1, 1, 2, 1], "b": [1, 2, 1, 2]})["duplicate_record_count"] == 1


@pytest.mark.parametrize(
    ("fields", "keys"),
    [
        (
            {"id": [1, 2, 3], "code": ["a", "b", "c"], "price": [1.5, 2.5, 3.5], "note": ["a", "b", None]},
            [["id"], ["code"]],
        ),
        ({"order": [1, 1, 2, 2], "kind": ["a", "a", "a", "b"], "line": [1, 2, 1, 2]}, [["order", "line"]]),
        ({name: [n >> bit & 1 for n in range(8)] for bit, name in enumerate("abc")}, [["a", "b", "c"]]),
        ({"a": [1, 1, 2], "b": [1, 1, 2]}, []),
        ({"a": [1]}, []),
    ],
)
def test_candidate_keys(fields, keys):
    assert profiled(fields)["candidate_keys"] == profiled(fields, TIGHT)["candidate_keys"] == keys


def test_a_key_of_the_first_rows_must_hold_for_all(monkeypatch):
    monkeypatch.setattr(records, "ROWS_TRIED_FIRST", 4)
    fields = {"a": [1, 1, 2, 2, 3, 3], "b": [1, 2, 1, 2, 1, 1], "c": [1, 2, 1, 2, 1, 2]}
    assert profiled(fields)["candidate_keys"] == [["a", "c"]]
