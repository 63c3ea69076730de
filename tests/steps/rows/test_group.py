import pytest
from support import rows, step


def total(function="sum"):
    return step("group", aggregates={"it": f"{function}(in.n)"})


def test_a_sum_may_pass_the_range_of_a_long_on_its_way(project):
    records = [{"n": n} for n in (2**63 - 1, 2**63 - 1, -(2**63), -5)]
    assert project.sorted_out(records, total()) == [{"it": 2**63 - 7}]
    assert project.sorted_out(records[:2], total("mean")) == [{"it": 2.0**63}]


@pytest.mark.parametrize(("count", "result"), [(1, "9" * 37 + ".5"), (2, None), (4, None), (-3, "-" + "9" * 37 + ".5")])
def test_a_sum_of_decimals_is_exact_or_fails(project, count, result):
    big = "9" * 37 + ".5"
    records = [{"n": big}] * abs(count) + [{"n": f"-{big}"}] * (4 if count < 0 else 0)
    flow = project.flow({"a": rows(*records, fields={"n": "decimal(38,1)"}), "it": total()}, "a -> it")
    if result is None:
        assert "field it: a sum overflows the 38 digits" in project.fail(flow)
    else:
        project.run(flow)
        assert project.rows("it") == [{"it": result}]


def test_a_row_whose_formula_fails_is_an_error_row_and_in_no_aggregate(project):
    group = step("group", by=["k"], aggregates={"rows": "count()", "sum": "sum(6 // in.n)"})
    out, [error] = project.sorted_out(
        [{"k": "a", "n": 2}, {"k": "b", "n": 0}, {"k": "a", "n": 3}], group, "out", "error"
    )
    assert out == [{"k": "a", "rows": 2, "sum": 5}]
    assert (error["k"], error["error_field"]) == ("b", "sum")


def test_keys_and_values_may_be_lists_dicts_and_nil(project):
    records = [{"l": [n % 2], "d": {"a": n % 2}, "*": None, "v": [n]} for n in range(5)]
    calls = {
        "all": "list(in.v)",
        "last": "last(in.v)",
        "kinds": "count_distinct(in.d)",
        "none": "max(in.`*`)",
        "zero": "sum(in.`*`)",
    }
    assert project.sorted_out(records, step("group", by=["l", "*", "d"], aggregates=calls)) == [
        {
            "l": [0],
            "*": None,
            "d": {"a": 0},
            "all": [[0], [2], [4]],
            "last": [4],
            "kinds": 1,
            "none": None,
            "zero": None,
        },
        {"l": [1], "*": None, "d": {"a": 1}, "all": [[1], [3]], "last": [3], "kinds": 1, "none": None, "zero": None},
    ]


def test_a_count_is_zero_where_not_even_fields_arrive(project):
    project.write("in.json", "[]")
    steps = {
        "a": step("read_json", path="./in.json"),
        "it": step("group", aggregates={"rows": "count()", "sum": "sum(in.n)"}),
    }
    project.run(project.flow(steps, "a -> it"))
    assert project.rows("it") == [{"rows": 0, "sum": None}]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("avg(in.n)", 'Did you mean "mean"?'),
        ("sum(in.n) / count()", "add a `calculate` step"),
        ("in.n", "expected one function around a formula"),
        ("sum()", "write it as sum(FORMULA)"),
        ("sum(in.n, 2)", "write it as sum(FORMULA)"),
        ("count(distinct in.n)", "Write count_distinct"),
        ("max(sum(in.n))", "add a `calculate` step"),
        ("count(*)", "Write count()"),
        ("sum(in.s)", "sum needs a number, and this is a string"),
        ("max([in.n])", "a list has no order"),
        ("sum((in.m) * 2)", "    sum((in.m) * 2)\n            ^"),
    ],
)
def test_a_wrong_aggregate_is_explained(project, call, said):
    found = project.objections([{"n": 1, "s": "x"}], step("group", aggregates={"it": call}))
    assert said in found
    assert found.count("step it") == 1


def test_an_aggregate_cannot_replace_a_key(project):
    assert "already is a field" in project.objections([{"n": 1}], step("group", by=["n"], aggregates={"n": "count()"}))
