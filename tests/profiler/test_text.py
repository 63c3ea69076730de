import unicodedata
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from profile_support import TIGHT, few_examples, figures, pairs, profiled, some

from headrace.profiler.figures.spellings import spelling_keys

TEXTS = st.lists(st.text("aB07 \t.-/éÉ٣漢\0\u00a0\u200b😀", max_size=5), min_size=1, max_size=20)
SIGNS = {"Lu": "A", "Ll": "a", "Lo": "a", "Nd": "9"}


def ranked(values, sign):
    return sorted(Counter(values).items(), key=lambda pair: (sign * pair[1], pair[0]))[:10]


@given(TEXTS)
def test_every_figure_is_what_python_finds(values):
    found, lengths = figures(values), list(map(len, values))
    patterns = ["".join(SIGNS.get(unicodedata.category(char), char) for char in value) for value in values]
    expected = {
        "first": values[0],
        "min": min(values),
        "max": max(values),
        "distinct_count": len(set(values)),
        "unique_count": list(Counter(values).values()).count(1),
        "blank_count": sum(not value.strip() for value in values),
        "outer_space_count": sum("" != value.strip() != value for value in values),
        "non_ascii_count": sum(not value.isascii() for value in values),
        "non_printing_count": sum(not value.replace("\t", "").isprintable() for value in values),
        "min_length": min(lengths),
        "max_length": max(lengths),
        "mean_length": sum(lengths) / len(values),
        "shortest": min(values, key=lambda value: (len(value), value)),
        "longest": min(values, key=lambda value: (-len(value), value)),
        "pattern_count": len(set(patterns)),
    }
    assert {name: found[name] for name in expected} == expected
    lists = [pairs(each) for each in some(found, "top_values", "rare_values", "patterns", "rare_patterns")]
    assert lists == [ranked(values, -1), ranked(values, 1), ranked(patterns, -1), ranked(patterns, 1)]


@few_examples
@given(TEXTS.filter(lambda values: len(values) > TIGHT.batch_rows))
def test_spilling_changes_nothing(values):
    assert profiled({"x": values}, TIGHT) == profiled({"x": values})


def test_the_most_frequent_of_many_values_are_found():
    values = [f"v{n:04}" for n in range(3000)] + ["v2999"] * 2 + ["v0500", "v0400"]
    found = figures(values, top=4)
    assert pairs(found["top_values"]) == [("v2999", 3), ("v0400", 2), ("v0500", 2), ("v0000", 1)]
    assert pairs(found["rare_values"]) == [(f"v000{n}", 1) for n in range(4)]


def test_an_accent_of_its_own_belongs_to_its_letter():
    assert pairs(figures(["Cafe\u0301", "Café", "E\u0301ire"])["patterns"]) == [("Aaaa", 3)]


@pytest.mark.parametrize(
    ("values", "count", "least", "most"),
    [
        (["007", " 12 ", "1e3", "-.5", "x", "", "12a", "NaN"], 4, -0.5, 1000),
        (["1.234,5", "7", "(3,25)", "x"], 3, -3.25, 1234.5),
        (["1.5", "2.5", "3,5"], 2, 1.5, 2.5),
        (["1,234", "x"], 1, None, None),
        (["192.168.100.200", "10.0.0.1"], 0, None, None),
    ],
)
def test_text_that_reads_as_numbers(values, count, least, most):
    assert some(figures(values), "number_count", "min_number", "max_number") == [count, least, most]


@pytest.mark.parametrize(
    ("values", "formats"),
    [
        (["2024-01-31", "2024-02-30", "31.01.2024", "x"], {"%Y-%m-%d": 1, "%d.%m.%Y": 1}),
        (["01/02/2024", "31/01/2024"], {"%d/%m/%Y": 2}),
        (["01/02/2024"], {"%d/%m/%Y or %m/%d/%Y": 1}),
        (["01/02/2024", "31/01/2024", "01/31/2024"], {"%d/%m/%Y": 1, "%d/%m/%Y or %m/%d/%Y": 1, "%m/%d/%Y": 1}),
        (
            ["2024-01-31T10:00:00+01:00", "2024-01-31 10:00", "20240131"],
            {"ISO 8601 with a time": 1, "ISO 8601 with a zone": 1, "%Y%m%d": 1},
        ),
        (["Jan 5, 2024", "5 March 2024", "31-Jan-24"], {"%B %d, %Y": 1, "%d %B %Y": 1, "%d-%B-%y": 1}),
        (["1/31/24 9:05 PM", "1.2.10", "12345678"], {"%m/%d/%y %I:%M %p": 1}),
    ],
)
def test_text_that_reads_as_dates(values, formats):
    found = figures(values)
    assert (dict(pairs(found["date_formats"])), found["date_count"]) == (formats, sum(formats.values()))


@pytest.mark.parametrize(
    ("values", "mode"),
    [
        ([True, False, True], True),
        ([b"\xff", b"a", b"\xff"], "/w=="),
        ([[1], [], [1]], "[1]"),
        ([{"a": 1}] * 2, '{"a":1}'),
    ],
)
def test_other_types_have_their_frequencies(values, mode):
    found = figures([*values, None])
    assert some(found, "mode", "first", "null_count") == [mode, mode, 1]
    assert found == figures([*values, None], engine=TIGHT)
    assert "min" not in found


def test_a_field_with_no_type_is_all_nil():
    assert some(figures([None, None], pl.Null), "type", "count", "null_count", "mode") == ["void", 0, 2, None]


def test_a_spelling_is_any_character_in_lower_case_and_composed_without_white_space():
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    values = pl.Series([start + each for start in ("", "E", "\u1100", "か") for each in characters])
    expected = values.str.to_lowercase().str.normalize("NFC").str.replace_all(r"\s", "")
    assert spelling_keys(values).to_list() == expected.to_list()


@pytest.mark.parametrize("values", [["ab", "AB"], ["a b", "ab"], ["1 2", "12"], ["1\t2", "12"], ["É", "é"]])
def test_spellings_are_found_in_different_slices(values):
    others = [f"-{number}-" for number in range(20)]
    alerts = profiled({"x": [values[0], *others, values[1]]}, TIGHT)["alerts"]
    [found] = [alert["examples"] for alert in alerts if alert["kind"] == "spellings"]
    assert [each["value"] for each in found] == sorted(values)
