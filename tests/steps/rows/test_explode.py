import pytest
from support import step, values

POSTS = [{"tags": ["a", None], "id": 1}, {"tags": [], "id": 2}, {"tags": None, "id": 3}, {"tags": ["b"], "id": 4}]


@pytest.mark.parametrize(
    ("if_none", "out", "error"), [("error", [1, 1, 4], [2, 3]), ("keep", [1, 1, 2, 3, 4], []), ("drop", [1, 1, 4], [])]
)
def test_a_row_with_no_items_is_lost_only_if_asked(project, if_none, out, error):
    found = project.sorted_out(POSTS, step("explode", field="tags", if_none=if_none), "out", "error")
    assert [values(rows, "id") for rows in found] == [out, error]


def test_the_item_takes_the_lists_place(project):
    found = project.sorted_out(POSTS, step("explode", field="tags", into="tag", index_field="at", if_none="keep"))
    assert list(found[0]) == ["tag", "id", "at"]
    assert [(row["tag"], row["at"]) for row in found] == [("a", 0), (None, 1), (None, None), (None, None), ("b", 0)]


def test_it_needs_a_list(project):
    assert "strings.split" in project.objections([{"tags": "a,b"}], step("explode", field="tags"))
