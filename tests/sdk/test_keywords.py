import pytest
from support import step

from headrace.plan.registry import built_in_types, step_class, steps_known_as


@pytest.mark.parametrize(
    ("words", "best"),
    [("sum", "group"), ("VLOOKUP", "join"), ("dedupe", "distinct"), ("order_by", "sort"), ("read_db", "read_sql")],
)
def test_a_step_is_found_by_what_people_call_it(project, words, best):
    assert steps_known_as(words)[0] == best
    assert f'Did you mean "{best}"?' in project.faults(project.flow({"a": step(words)}))[0]


def test_every_built_in_step_has_keywords_of_its_own_in_lower_case():
    keywords = {name: vars(step_class(name)).get("keywords") for name in built_in_types()}
    assert [name for name, own in keywords.items() if not own or any(each != each.lower() for each in own)] == []


def test_the_command_lists_the_steps_that_a_word_finds(project):
    assert [line.split()[0] for line in project.command("steps", "vlookup").stdout.splitlines()[1:]] == [
        "join",
        "lookup",
    ]
