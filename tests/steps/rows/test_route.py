from support import step, values


def test_the_first_route_that_holds_wins_and_spares_the_row_the_later_ones(project):
    route = step(
        "route", routes={"zero": "in.n == 0", "small": "10 // in.n > 3", "odd": "1 // (in.n - 5) < 9 && in.n % 2"}
    )
    found = project.sorted_out(
        [{"n": n} for n in (0, 1, 7, 8, 5, None)], route, "zero", "small", "odd", "other", "error"
    )
    assert [values(rows, "n") for rows in found] == [[0], [1], [7], [8, None], [5]]
    assert found[-1][0]["error_field"] == "routes.odd"


def test_a_route_cannot_take_the_name_of_a_gate(project):
    assert 'already has a gate "other"' in project.objections([{"n": 1}], step("route", routes={"other": "true"}))
    assert "is not a gate's name" in project.objections([{"n": 1}], step("route", routes={"a.b": "true"}))
