from support import step, values


def test_a_nil_condition_goes_to_false(project):
    records = [{"^id$": 1, "*": True}, {"^id$": 2, "*": None}, {"^id$": 3, "*": False}]
    assert values(project.through(records, step("filter", condition="in.`*`"), "true"), "^id$") == [1]
    assert project.rows("it.false") == records[1:]
