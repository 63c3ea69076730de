from support import step

PEOPLE = [{"home": {"city": "Oslo", "at": {"lat": 59}}, "id": 1}, {"home": None, "id": 2}]


def test_members_take_the_dicts_place(project):
    found = project.through(PEOPLE, step("flatten"))
    assert [list(row.items()) for row in found] == [
        [("home_city", "Oslo"), ("home_at_lat", 59), ("id", 1)],
        [("home_city", None), ("home_at_lat", None), ("id", 2)],
    ]
    assert project.through(PEOPLE[:1], step("flatten", depth=1, keep_names=False)) == [
        {"city": "Oslo", "at": {"lat": 59}, "id": 1}
    ]


def test_it_overwrites_no_field(project):
    assert 'already is a field "a_b"' in project.objections([{"a": {"b": 1}, "a_b": 2}], step("flatten"))
    assert "has no fixed members" in project.objections(PEOPLE, step("flatten", fields=["id"]))
