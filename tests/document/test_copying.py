import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.data.errors import Place
from headrace.document.copying import Copy, with_copies
from headrace.document.matching import content
from headrace.document.yaml_nodes import read_yaml

SOURCE = """\
steps:
    # About a.
    a: &usual {type: dummy}  # plain
    # About b,
    # on two lines.
    b:
        type: sql   # kind
        # Why this query.
        sql: |
            SELECT 1

            # no comment
        # Last words.
    # About c.
    c: *usual  # the same
hops:
- a -> b  # all rows
"""
B = '{type: sql, sql: "SELECT 1\\n\\n# no comment\\n"}'


def read(text):
    return read_yaml(text, Place("text", 1), [])


def pasted(text, wanted, *copies):
    return with_copies(text, read(text), read(wanted), SOURCE, [Copy(*each) for each in copies])


def test_a_step_keeps_every_comment_under_its_new_name_and_indent():
    text = "steps:\n  b:\n    type: dummy\n    # Of the old b.\n"
    assert pasted(text, f"steps: {{b: {{type: dummy}}, b_2: {B}}}", ("steps", "b", "b_2")) == text + (
        "  # About b,\n  # on two lines.\n  b_2:\n      type: sql   # kind\n      # Why this query.\n"
        "      sql: |\n          SELECT 1\n\n          # no comment\n      # Last words.\n"
    )


@pytest.mark.parametrize(
    ("text", "wanted", "copy", "written"),
    [
        (
            "steps: {}\n",
            "steps: {x: {type: log}}",
            ("steps", "a", "x"),
            "steps:\n  # About a.\n  x: &usual {type: log}  # plain\n",
        ),
        (
            "steps: {}\n",
            "steps: {c: {type: dummy}}",
            ("steps", "c", "c"),
            "steps:\n  # About c.\n  c: {type: dummy}  # the same\n",
        ),
        (
            "steps:\n  # Deleted.\n  c: {type: dummy}\n  d: 1\n",
            "steps: {d: 1, c: {type: dummy}}",
            ("steps", "c", "c"),
            "steps:\n  d: 1\n  # About c.\n  c: {type: dummy}  # the same\n",
        ),
        (
            "hops: [p -> q]  # ours\n",
            "hops: [p -> q, x -> y]",
            ("hops", read("a -> b"), read("x -> y")),
            "hops:\n  # ours\n  - p -> q\n  - x -> y  # all rows\n",
        ),
        ("steps:\n  d: 1\n", "steps: {d: 1, x: 2}", ("steps", "gone", "x"), "steps:\n  d: 1\n  x: 2\n"),
    ],
)
def test_a_copy_gets_the_comments_of_its_original_and_no_others(text, wanted, copy, written):
    assert pasted(text, wanted, copy) == written


values = st.recursive(
    st.sampled_from(["x", "# no", "p\nq\n", "p\n\n", None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "sql"]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from("abcx"), values), st.sampled_from("abc"), st.sampled_from("abcx"))
def test_whatever_is_pasted_reads_back(steps, original, copy):
    wanted = json.dumps({"steps": steps})
    assert content(read(pasted(SOURCE, wanted, ("steps", original, copy)))) == content(read(wanted))
