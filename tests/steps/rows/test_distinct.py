from support import step, values


def test_whole_rows_are_compared_unless_fields_are_named(project):
    records = [{"a": 1, "l": [1]}, {"a": 1, "l": None}, {"a": 1, "l": []}, {"a": 1, "l": [1]}, {"a": 1, "l": None}]
    assert project.sorted_out(records, step("distinct"), "out", "duplicates") == [records[:3], records[3:]]


def test_the_order_of_a_dicts_keys_does_not_count(project):
    steps = {
        "a": step("rows", rows=[{"p": "x", "q": "y"}, {"p": "y", "q": "x"}, {"p": "y", "q": "z"}]),
        "b": step("calculate", fields={"d": "{(in.p) 1, (in.q) 1}"}),
        "it": step("distinct", by=["d"]),
    }
    project.run(project.flow(steps, "a -> b", "b -> it"))
    assert values(project.rows("it"), "q") == ["y", "z"]


def test_the_sign_of_a_zero_does_not_count_within_a_list_or_a_dict(project):
    records = [{"n": 1, "x": 0.0, "s": "0.0]"}, {"n": 2, "x": -0.0, "s": "0.0]"}, {"n": 3, "x": -0.0, "s": "-0.0]"}]
    records += [{"n": 4, "x": 0.05, "s": "0.0]"}, {"n": 5, "x": -0.05, "s": "0.0]"}]
    steps = {
        "a": step("rows", rows=records),
        "b": step("calculate", fields={"d": "{:quote '\"', :s in.s, :xs [in.x, in.x], :x in.x}"}),
        "it": step("distinct", by=["d"]),
    }
    project.run(project.flow(steps, "a -> b", "b -> it"))
    assert values(project.rows("it"), "n") == [1, 3, 4, 5]
