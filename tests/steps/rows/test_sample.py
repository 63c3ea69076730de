import pytest
from support import numbers, step, values


def chosen(project, height=60, **settings):
    out, rest = (
        values(rows, "n")
        for rows in project.between(step("sample", **settings), "out", "rest", **{"in": numbers(height)})
    )
    assert sorted(out + rest) == list(range(height))
    assert out == sorted(out)
    return out


@pytest.mark.parametrize(("count", "found"), [(0, 0), (1, 1), (59, 59), (61, 60)])
def test_a_count_is_exact(project, count, found):
    assert len(chosen(project, count=count)) == found


def test_the_seed_says_which_rows(project):
    assert chosen(project, count=5, seed=1) == chosen(project, count=5, seed=1) != chosen(project, count=5, seed=2)
    assert (chosen(project, fraction=0), len(chosen(project, fraction=1))) == ([], 60)


@pytest.mark.parametrize("settings", [{"count": 30_000}, {"fraction": 0.1}])
def test_every_part_of_the_input_has_its_share(project, settings):
    steps = {
        "a": numbers(300_000),
        "it": step("sample", **settings),
        "parts": step("calculate", fields={"part": "in.n // 100000"}),
    }
    steps["sizes"] = step("group", by=["part"], aggregates={"rows": "count()"})
    project.run(project.flow(steps, "a -> it", "it -> parts", "parts -> sizes"), capture=3)
    # Four standard deviations.
    assert values(project.rows("sizes"), "rows") == pytest.approx([10_000] * 3, abs=380)
