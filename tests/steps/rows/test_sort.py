from support import numbers, rows, step, values


def test_fields_of_any_name_and_type_come_along(project):
    records = [{"*": n, "^a$": None, "a desc": -n, "^b$": {"k": [str(n)]}, "^c$": [[n]]} for n in (2, 3, 1, 5, 4)]
    assert project.sorted_out(records, step("sort", by=["^a$", "* DESC"])) == sorted(records, key=lambda row: -row["*"])
    assert values(project.sorted_out(records, step("sort", by="a desc")), "*") == [5, 4, 3, 2, 1]


def test_sorted_rows_that_part_and_unite_stay_sorted(project):
    steps = {
        "a": numbers(9),
        "it": step("sort", by=["n desc"]),
        "f": step("filter", condition="in.n % 2"),
        "both": step("dummy"),
    }
    project.run(project.flow(steps, "a -> it", "it -> f", "f.true -> both", "f.false -> both"))
    assert values(project.rows("both"), "n") == [8, 7, 6, 5, 4, 3, 2, 1, 0]


def test_hops_whose_fields_are_not_known_yet_are_united_first(project):
    steps = {"a": rows({"n": 3}), "b": rows({"m": 1, "n": 2.5}), "s": step("surprise"), "it": step("sort", by=["n"])}
    project.run(project.flow(steps, "a -> it", "b -> s", "s -> it"))
    assert project.rows("it") == [{"n": 2.5, "m": 1, "surprise": "boo"}, {"n": 3.0, "m": None, "surprise": None}]


def test_no_rows_still_give_a_header(project):
    steps = {"a": numbers(0), "it": step("sort", by=["n"]), "sink": step("write_csv", path="./out.csv")}
    project.run(project.flow(steps, "a -> it", "it -> sink"))
    assert project.text("out.csv") == "n\n"


def test_what_has_no_order_is_refused(project):
    assert "is a list, which has no order" in project.objections([{"n": [1]}], step("sort", by=["n"]))
    assert 'Did you mean "score"?' in project.objections([{"score": 1}], step("sort", by=["scor desc"]))
    assert "it cannot be empty" in project.objections([{"score": 1}], step("sort", by=[]))
