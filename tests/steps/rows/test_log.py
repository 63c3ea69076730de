from support import numbers, step


def lines(project):
    return [line.split(" ", 1)[1] for line in project.log.splitlines()]


def test_the_whole_row_is_logged_and_passed_on(project):
    records = [{"n": 1, "s": None}, {"n": 2, "s": "a\nb\x1b[2J"}]
    assert project.through(records, step("log", level="warning")) == records
    assert lines(project) == ["WARNING it: n=1 s=null", 'WARNING it: n=2 s="a\\nb\\u001b[2J"']


def test_a_message_may_see_the_row_but_cannot_forge_a_line(project):
    project.through([{"s": "a\nERROR b"}], step("log", message={"formula": '"got " .. in.s'}, values={"two": "1 + 1"}))
    assert lines(project) == ["INFO    it: got a\\nERROR b two=2"]


def test_lines_are_in_order_at_any_parallelism(project):
    project.run(
        project.flow({"a": numbers(200), "it": step("log")}, "a -> it"), engine=["batch_rows=3", "parallelism=8"]
    )
    assert lines(project) == [f"INFO    it: n={n}" for n in range(200)]


def test_debug_lines_are_not_shown_by_default(project):
    assert project.through([{"n": 1}], step("log", level="debug")) == [{"n": 1}]
    assert project.log == ""
