from support import step

RULES = step("validate", rules={"there": "in.n != nil", "big": "in.n > 2", "even": "(8 // in.n) % 2 == 0"})


def test_an_invalid_row_names_every_rule_that_it_fails(project):
    valid, invalid, [error] = project.sorted_out(
        [{"n": n} for n in (4, 2, None, 0)], RULES, "valid", "invalid", "error"
    )
    assert valid == [{"n": 4}]
    assert invalid == [{"n": 2, "failed_rules": ["big"]}, {"n": None, "failed_rules": ["there", "big", "even"]}]
    assert (error["n"], error["error_field"]) == (0, "even")


def test_it_overwrites_no_field(project):
    assert 'already is a field "failed_rules"' in project.objections([{"n": 1, "failed_rules": 1}], RULES)
