import pytest
from support import ENGINES, numbers, rows, step, values


def test_keys_with_two_names_both_come_out(project):
    left, right = (
        [{"customer": 1, "id": 10}, {"customer": 3, "id": 11}],
        [{"id": 1.0, "*": "Ann"}, {"id": 2.5, "*": "Bo"}],
    )
    assert project.between(step("join", keys={"customer": "id"}, how="full"), left=left, right=right) == [
        {"customer": 1, "id": 10, "id_right": 1.0, "*": "Ann"},
        {"customer": 3, "id": 11, "id_right": None, "*": None},
        {"customer": None, "id": None, "id_right": 2.5, "*": "Bo"},
    ]


def test_a_long_matches_no_double_that_it_would_be_rounded_to(project):
    left, right = [{"k": 2**53 + 1}, {"k": 2**53}], rows({"k": 2**53}, fields={"k": "double"})
    assert project.between(step("join", keys="k"), "out", "unmatched", left=left, right=right) == [left[1:], left[:1]]


def test_rows_that_part_after_it_unite_in_its_order_however_they_were_cut(project):
    steps = {"l": numbers(2), "r": numbers(7), "it": step("join", how="cross"), "both": step("dummy")}
    steps["f"] = step("filter", condition="in.n_right % 2")
    flow = project.flow(steps, "l -> it.left", "r -> it.right", "it -> f", "f.true -> both", "f.false -> both")
    for engine in ENGINES:
        project.run(flow, engine=[f"{key}={value}" for key, value in engine.items()])
        assert project.rows("both") == [{"n": n, "n_right": m} for n in range(2) for m in range(7)]


def test_an_error_after_it_names_the_left_rows_line(project):
    project.write("in.csv", "n,d\n0,1\n1,0\n")
    steps = {
        "l": step("read_csv", path="./in.csv"),
        "r": numbers(2),
        "it": step("join", keys=["n"]),
        "f": step("filter", condition="1 // in.d"),
    }
    assert project.fail(project.flow(steps, "l -> it.left", "r -> it.right", "it -> f")).startswith("in.csv:3: step f")


def test_a_side_with_not_even_fields_matches_nothing(project):
    project.write("in.json", "[]")
    found = project.between(
        step("join", keys=["n"], how="anti"), left=numbers(2), right=step("read_json", path="./in.json")
    )
    assert values(found, "n") == [0, 1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"keys": ["s"]}, '"s" on left is a string, and "s" on right is a long'),
        ({"keys": ["s_right"]}, 'there is no field "s_right" on right'),
        ({"keys": ["k"]}, 'there already is a field "s_right"'),
        ({}, "it needs the setting `keys`"),
        ({"keys": ["k"], "how": "cross"}, "takes no `keys`"),
    ],
)
def test_a_wrong_join_is_explained(project, settings, said):
    steps = {"l": rows({"k": 1, "s": "1", "s_right": 1}), "r": rows({"k": 1, "s": 1}), "it": step("join", **settings)}
    assert said in "\n".join(project.faults(project.flow(steps, "l -> it.left", "r -> it.right")))


def test_both_sides_need_rows(project):
    steps = {"l": numbers(1), "r": {**numbers(1), "enabled": False}, "it": step("join", keys=["n"], how="anti")}
    assert "no rows can reach its gate right" in project.faults(project.flow(steps, "l -> it.left", "r -> it.right"))[0]


@pytest.mark.parametrize("engine", [[], ["batch_rows=1"]])
def test_single_match_refuses_a_row_that_would_be_multiplied(project, engine):
    steps = {
        "l": numbers(3),
        "r": rows({"n": 0}, {"n": 2}, {"n": 5}, {"n": 5}),
        "it": step("join", keys="n", single_match=True),
    }
    hops = ("l -> it.left", "r -> it.right")
    assert project.run(project.flow(steps, *hops), engine=engine)["it.out"] == 2
    assert "row 6 of l matches several right rows" in project.fail(
        project.flow({**steps, "l": numbers(7)}, *hops), engine=engine
    )


@pytest.mark.parametrize("how", ["left", "cross"])
def test_wide_right_rows_make_small_batches(project, how):
    size = step("python", mode="batch", code="def transform(rows, context):\n    return rows.count()")
    steps = {
        "l": step("generate", count=2000, fields={"k": "0"}),
        "r": rows({"k": 0, "text": "x" * 20_000}),
        "size": size,
    }
    steps["it"] = step("join", how=how, keys=["k"] * (how == "left"))
    project.run(project.flow(steps, "l -> it.left", "r -> it.right", "it -> size"), engine=["memory=16MB"], capture=100)
    assert max(values(project.rows("size"), "k")) * 20_000 < 2_000_000
