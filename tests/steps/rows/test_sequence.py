from support import numbers, step, values


def test_numbers_go_on_from_batch_to_batch(project):
    found = project.between(step("sequence", into="id", start=10, increment=-2), **{"in": numbers(7)})
    assert values(found, "id") == [10, 8, 6, 4, 2, 0, -2]


def test_a_number_never_wraps_or_overwrites(project):
    flow = project.flow({"a": numbers(3), "it": step("sequence", start=2**63 - 2)}, "a -> it")
    assert "row 3 of a: its number overflows a long" in project.fail(flow)
    assert "already is a field" in project.objections([{"n": 1}], step("sequence", into="n"))
