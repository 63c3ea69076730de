import pytest
from support import rows, step

ROW = {"a": 1, "b": 2, "*": 3}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"fields": ["*", "a"]}, [("*", 3), ("a", 1)]),
        ({"drop": "*"}, [("a", 1), ("b", 2)]),
        ({"rename": {"a": "b", "b": "a"}}, [("b", 1), ("a", 2), ("*", 3)]),
        ({"fields": []}, []),
    ],
)
def test_fields_are_kept_ordered_dropped_and_renamed(project, settings, expected):
    [row] = project.through([ROW], step("select", **settings))
    assert list(row.items()) == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fields": ["aa"]}, 'setting fields[0]: there is no field "aa"'),
        ({"drop": ["c"]}, 'there is no field "c"'),
        ({"rename": {"a": "b"}}, 'two fields would be named "b"'),
        ({"drop": ["a"], "rename": {"a": "c"}}, "not among the fields that are kept"),
    ],
)
def test_what_would_lose_a_field_unasked_is_refused(project, settings, words):
    [fault] = project.faults(project.flow({"a": rows(ROW), "it": step("select", **settings)}, "a -> it"))
    assert words in fault
