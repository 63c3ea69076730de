from support import numbers, step, values

SALES = [
    {"shop": shop, "month": month, "n": n}
    for shop, month, n in [
        ("b", "feb", 1),
        ("a", "jan", 2),
        (None, "feb", 3),
        ("b", "jan", 4),
        ("b", "feb", 5),
        ("a", None, 6),
    ]
]


def pivot(**settings):
    return step("pivot", **{"by": ["shop"], "field": "month", "aggregates": {"n": "sum(in.n)"}, **settings})


def test_groups_and_fields_come_in_order_of_first_appearance(project):
    out, [error] = project.sorted_out(SALES, pivot(), "out", "error")
    assert [list(row.items()) for row in out] == [
        [("shop", "b"), ("feb", 6), ("jan", 4)],
        [("shop", "a"), ("feb", None), ("jan", 2)],
        [("shop", None), ("feb", 3), ("jan", None)],
    ]
    assert (error["n"], error["error_message"]) == (6, "nil cannot name a field")


def test_listed_values_fix_the_fields_and_any_other_is_an_error_row(project):
    listed = pivot(by=[], values=["jan", "mar"], prefix="m_", aggregates={"rows": "count()", "most": "max(in.n)"})
    out, errors = project.sorted_out(SALES, listed, "out", "error")
    assert out == [{"m_jan_rows": 2, "m_jan_most": 4, "m_mar_rows": 0, "m_mar_most": None}]
    assert values(errors, "n") == [1, 3, 5, 6]


def test_no_rows_give_none(project):
    assert project.between(pivot(by=[], field="n", values=["1"]), **{"in": numbers(0)}) == []


def test_a_value_cannot_overwrite_a_key(project):
    flow = project.flow({"a": step("rows", rows=[{"shop": "a", "month": "shop", "n": 1}]), "it": pivot()}, "a -> it")
    assert 'already is a field "shop"\nSet `prefix`' in project.fail(flow)


def test_too_many_values_are_refused(project):
    assert "more than 2,000 values" in project.fail(
        project.flow({"a": numbers(2001), "it": pivot(by=[], field="n")}, "a -> it")
    )


def test_listed_values_are_read_as_the_fields_type(project):
    assert project.sorted_out([{"month": 1.0, "n": 2}], pivot(by=[], values=["1", "x"])) == [{"1": 2, "x": None}]


def test_no_rows_can_be_unpivoted_again(project):
    steps = {"a": numbers(0), "it": pivot(by=[], field="n"), "back": step("unpivot", keep=[])}
    assert project.run(project.flow(steps, "a -> it", "it -> back"))["back.out"] == 0
