import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace import Flow, FlowError
from headrace.data.errors import Place
from headrace.flow.nodes import Entries, Items, is_nil
from headrace.flow.yaml_nodes import read_yaml

TEXT = """\
headrace: 1  # one
steps:
    # about a
    a:
        type: sql   # kind
        sql: >
            SELECT 1 -- all

              WHERE true
    # about b
    b: {type: rows, rows: [{at: 2024-01-31T10:00:00Z, m: "1,5"}]}  # few
    # about c
    c:
        type: filter
        condition: in.a > 1  # why
        description: |
            long
        # last words
hops:
- a -> c  # first
# between
- b -> c
"""
COMMENTS = ("one", "about a", "kind", "about b", "few", "about c", "why", "last words", "first", "between")


def plain(node):
    if isinstance(node, Entries):
        return {key: plain(value) for key, value in node.values.items()}
    return [plain(item) for item in node.items] if isinstance(node, Items) else None if is_nil(node) else node.text


def read(text):
    return plain(read_yaml(text, Place("text", 1), []))


def test_only_the_lines_of_what_changed_are_rewritten():
    flow = Flow.from_text(TEXT).set("c", condition="1 <\nin.a", description=None).set("b", phase=1)
    flow.disconnect("a", "c").connect("c.true", "a")
    assert flow.text == (
        TEXT.replace(
            "in.a > 1  # why\n        description: |\n            long", "|-  # why\n          1 <\n          in.a"
        )
        .replace('"1,5"}]}', '"1,5"}], phase: 1}')
        .replace("- a -> c  # first\n", "")
        + "- c.true -> a\n"
    )


texts = st.text(st.sampled_from("a1 #:-\n'\"{[,|&*!\té\u2028"), max_size=6)
values = st.recursive(
    texts, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2), max_leaves=4
)


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["sql", "rows", "condition", "new"]), values), max_size=3
    )
)
def test_any_change_reads_back_and_keeps_every_comment(changes):
    flow, expected = Flow.from_text(TEXT), read(TEXT)
    for step, setting, value in changes:
        flow.set(step, **{setting: value})
        expected["steps"][step][setting] = value
    assert read(flow.text) == expected
    assert [comment for comment in COMMENTS if f"# {comment}\n" not in flow.text] == []


def test_a_change_that_an_alias_would_spread_is_refused():
    text = "headrace: 1\nsteps:\n  a: &same\n    type: dummy\n  b: *same\n"
    assert read(Flow.from_text(text).set("b", phase=1).text)["steps"] == {
        "a": {"type": "dummy"},
        "b": {"type": "dummy", "phase": "1"},
    }
    with pytest.raises(FlowError, match="alias"):
        Flow.from_text(text).set("a", phase=1).check()
