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


def test_now_is_the_start_of_the_run(project):
    fields = {"same": "time.now == flow.start_time && time.now() == time.now"}
    assert project.through([{"n": 1}], step("calculate", fields=fields)) == [{"n": 1, "same": True}]


def test_dicts_and_zones_reach_later_steps_and_files(project):
    made = {"d": "data.group_by([1, 2, 3], (x) -> x % in.n)", "t": 'time.with_zone(time.epoch, "Asia/Tokyo")'}
    steps = {
        "a": rows({"n": 1}, {"n": 2}),
        "make": step("calculate", fields=made),
        "use": step("calculate", fields={"odd": "in.d[1]", "zone": "time.zone(in.t)"}),
        "sink": step("write_csv", path="./out.csv"),
    }
    project.run(project.flow(steps, "a -> make", "make -> use", "use -> sink"))
    assert [row["d"] for row in project.rows("use")] == [{"0": [1, 2, 3]}, {"1": [1, 3], "0": [2]}]
    assert (project.folder / "out.csv").read_text().splitlines()[1:] == [
        '1,"{""0"":[1,2,3]}",1970-01-01T00:00:00+09:00,,Asia/Tokyo',
        '2,"{""1"":[1,3],""0"":[2]}",1970-01-01T00:00:00+09:00,"[1,3]",Asia/Tokyo',
    ]
