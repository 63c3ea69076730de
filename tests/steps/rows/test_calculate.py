from support import rows, step


def test_new_fields_go_last_and_in_is_always_the_input(project):
    fields = {"a": "in.`*` + in.`^a$`", "b": "results.a * 100 + in.a"}
    [row] = project.through([{"a": 7, "*": 1, "^a$": 2}], step("calculate", fields=fields))
    assert list(row.items()) == [("a", 3), ("*", 1), ("^a$", 2), ("b", 307)]


def test_an_error_row_is_the_input_row_and_its_first_failure(project):
    fields = {"n": "in.n * 2", "q": "1 // in.n", "r": "2 // in.n"}
    steps = {"a": rows({"n": 1}, {"n": 0}, {"n": 2**62}), "it": step("calculate", fields=fields), "bad": step("dummy")}
    project.run(project.flow(steps, "a -> it", "it.error -> bad"))
    assert project.rows("it") == [{"n": 2, "q": 1, "r": 2}]
    assert [list(row.values()) for row in project.rows("bad")] == [
        [0, "it", "q", "division by zero: 1 // 0"],
        [2**62, "it", "n", "overflow: 4611686018427387904 * 2 does not fit in a long"],
    ]


def test_a_guard_guards(project):
    fields = {"a": "if in.n == 0 then 0 else 10 // in.n", "b": "in.n != 0 && 8 // in.n < 0"}
    assert project.through([{"n": 0}, {"n": -4}], step("calculate", fields=fields)) == [
        {"n": 0, "a": 0, "b": False},
        {"n": -4, "a": -2, "b": True},
    ]
