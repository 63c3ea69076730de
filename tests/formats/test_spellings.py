"""Numbers and dates as people write them are read where only one reading fits, and never guessed."""

import pytest
from support import values


def column(project, cells, separator=";", beside=None, **settings):
    lines = [f'"{cell}"{separator}"{other}"' for cell, other in zip(cells, beside or "x" * len(cells), strict=True)]
    good, bad = project.read("\n".join([f"n{separator}other", *lines]), **settings)
    return values(good, "n"), values(bad, "error_message")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12,5", "3", "-0,25"], [12.5, 3.0, -0.25]),
        (["1.234,5", "1.234"], [1234.5, 1234.0]),
        (["1,234.5", "1,234"], [1234.5, 1234.0]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "12"], [1234567, 12]),
        (["12,34,567.5", "1"], [1234567.5, 1.0]),
        (["1\u00a0234,5", "12 345"], [1234.5, 12345.0]),
        (["1'234.50", "7"], [1234.5, 7.0]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,5e+3"], [1500.0]),
    ],
)
def test_a_number_with_one_reading_is_inferred(project, cells, numbers):
    found, errors = column(project, cells)
    assert (found, list(map(type, found)), errors) == (numbers, list(map(type, numbers)), [])


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234"],
        ["1.234", "12"],
        ["12,5", "3.25"],
        ["192.168.100.200", "10.100.200.123"],
        ["123 456 789"],
        ["1,2,3"],
        ["01,5"],
        ["12,34,5"],
        ["1234567890123456,78"],
        ["01/02/2024", "03/04/2024"],
        ["31/01/2024", "01/31/2024"],
        ["31/01/24"],
        ["31/01/2024", "soon"],
        ["30/02/2024"],
    ],
)
def test_anything_else_stays_text(project, cells):
    assert column(project, cells) == (cells, [])


def test_other_fields_can_show_a_mark_to_be_a_decimal_one(project):
    assert column(project, ["1,234"], beside=["2,5"]) == ([1.234], [])
    assert column(project, ["1.234"], separator=",") == ([1.234], [])


def test_other_fields_never_make_a_fraction_into_thousands(project):
    assert column(project, ["1.234"], beside=["2,5"]) == (["1.234"], [])
    assert column(project, ["1,234"], separator=",", beside=["2.5"]) == (["1,234"], [])
    assert column(project, ["48.137"], beside=["1.000,5"]) == (["48.137"], [])
    assert column(project, ["1.234"], beside=["1.000,5"], fields={"n": "long", "other": "double"}) == ([1234], [])


def test_a_list_of_two_among_numbers_with_points_stays_text(project):
    assert column(project, ["1,2"], separator=",", beside=["2.5"]) == (["1,2"], [])


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_declared_number_that_reads_two_ways_names_the_settings(project, cell):
    fields = {"n": "double"}
    message = f'"{cell}" is not a double; for its marks, set `decimal` or `thousands`'
    assert column(project, [cell, "7"], fields=fields) == ([7.0], [message])
    assert column(project, [cell], fields=fields, decimal=cell[1]) == ([1.234], [])
    assert column(project, [cell], fields=fields, thousands=cell[1]) == ([1234.0], [])


def test_a_declared_number_takes_more_spellings(project):
    cells = ["(4,75)", "4,75-", "\u22124,75", "1.234,50", "x", "4,755"]
    found, errors = column(project, cells, fields={"n": "decimal(8,2)"})
    assert (found, len(errors)) == (["-4.75", "-4.75", "-4.75", "1234.50"], 2)
    assert column(project, ["12.0", "12.5"], separator=",", fields={"n": "long"}) == ([12], ['"12.5" is not a long'])


def test_a_late_number_in_another_style_is_never_misread(project):
    good, bad = project.read("n;m\n" + "12,5;1\n" * 200_000 + "1.234;2\n1.234,5;3\n")
    assert (good[-1], values(bad, "error_text")) == ({"n": 1234.5, "m": 3}, ["1.234;2"])


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024", "31/01/2024"], "2024-02-01"),
        (["1/2/2024", "1/31/2024"], "2024-01-02"),
        (["31.01.2024"], "2024-01-31"),
        (["2024/01/02"], "2024-01-02"),
        (["1 Feb 2024", "2 March 2024"], "2024-02-01"),
        (["01-FEB-2024"], "2024-02-01"),
        (["February 1, 2024"], "2024-02-01"),
        (["31.01.2024 9:05"], "2024-01-31T09:05:00"),
        (["1/31/2024 3:04:05 PM"], "2024-01-31T15:04:05"),
    ],
)
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_date_with_one_reading_is_read(project, cells, first, is_declared):
    fields = {"n": "datetime" if "T" in first else "date"} if is_declared else None
    found, errors = column(project, cells, fields=fields)
    assert (found[0], errors) == (first, [])


def test_a_declared_date_that_reads_two_ways_names_the_setting(project):
    found, [error] = column(project, ["01/02/2024"], fields={"n": "date"})
    assert (found, "day or its month first; set the field's `format`" in error) == ([], True)


def test_a_declared_date_is_settled_by_a_value_anywhere_in_the_file(project):
    good, bad = project.read("day,n\n" + "01/02/2024,1\n" * 100_000 + "13/02/2024,2\n", fields={"day": "date"})
    assert (good[0], bad) == ({"day": "2024-02-01"}, [])


def test_the_log_names_the_value_that_keeps_numbers_text(project):
    assert column(project, ["1.5", "#DIV/0!", "2"]) == (["1.5", "#DIV/0!", "2"], [])
    assert 'field n is text, as "#DIV/0!" is not a number' in project.log


def test_a_fraction_of_a_second_may_follow_a_comma_and_is_never_cut(project):
    fields = {"n": {"type": "datetime", "format": "%Y-%m-%d %H:%M:%S,%f"}}
    found, [error] = column(project, ["2024-01-31 10:00:00,123", "2024-01-31 10:00:00,1234567"], fields=fields)
    assert (found, "finer than a microsecond" in error) == (["2024-01-31T10:00:00.123"], True)
