from support import rows, step


def test_each_row_gives_its_fields_in_turn(project):
    records = [{"jan": 1, "shop": "a", "feb": 2.5}, {"jan": None, "shop": "b", "feb": 4.0}]
    expected = [("a", "jan", 1.0), ("a", "feb", 2.5), ("b", "jan", None), ("b", "feb", 4.0)]
    for settings in ({"fields": ["jan", "feb"]}, {"keep": ["shop"]}):
        found = project.sorted_out(records, step("unpivot", name_field="month", **settings))
        assert found == [dict(zip(("shop", "month", "value"), row, strict=True)) for row in expected]


def test_a_value_that_would_be_rounded_makes_an_error_row(project):
    out, [error] = project.between(step("unpivot", keep=[]), "out", "error", **{"in": rows({"a": 2**53 + 1, "b": 0.5})})
    assert (out, error["error_field"]) == ([], "a")


def test_types_that_do_not_mix_and_names_that_clash_are_refused(project):
    assert "Cast them to one type" in project.objections([{"a": 1, "b": "x"}], step("unpivot", keep=[]))
    assert 'already is a field "name"' in project.objections([{"a": 1, "name": "x"}], step("unpivot", fields=["a"]))
