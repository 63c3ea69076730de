import pytest
from support import step, values

DAYS = [
    {"shop": "a", "day": 2, "n": 5},
    {"shop": "b", "day": 1, "n": 0},
    {"shop": "a", "day": 1, "n": 1},
    {"shop": "a", "day": 3, "n": 9},
]


def test_rows_leave_as_they_came_and_a_failed_one_is_in_no_window(project):
    fields = {"before": "lag([in.n])", "so_far": "running_sum(45 // in.n)", "middle": "median(in.n)", "all": "count()"}
    out, errors = project.sorted_out(DAYS, step("window", order=["day"], fields=fields), "out", "error")
    assert [[row[name] for name in fields] for row in out] == [[[1], 54, 5.0, 3], [None, 45, 5.0, 3], [[5], 59, 5.0, 3]]
    assert values(errors, "shop") == ["b"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"r": "rank()"}, "all rows would tie"),
        ({"n": "row_number()"}, 'already is a field "n"'),
        ({"r": "moving_sum(in.n)"}, "write it as moving_sum(FORMULA, ROWS)"),
        ({"r": "lag(in.n, 0)"}, "expected a number of rows"),
    ],
)
def test_a_wrong_function_is_explained(project, fields, said):
    assert said in project.objections(DAYS, step("window", fields=fields))
