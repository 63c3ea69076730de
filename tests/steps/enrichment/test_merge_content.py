import random

import pytest
from always_on_support import OUT, drain, lines, rows_in, running, waiting
from support import rows, step, values, wait_until


def merge(**settings):
    return step("merge_content", **settings)


def fragment(whole, index, count, **more):
    return {"fragment_id": whole, "fragment_index": index, "fragment_count": count, **more}


def test_bins_leave_as_they_fill_and_the_rest_at_the_end(project):
    records = [{"k": k, "content": str(n), "n": n, "same": 1} for n, k in enumerate("abbaaba")]
    assert project.sorted_out(records, merge(by=["k"], max_rows=2)) == [
        {"k": "b", "content": "1\n2", "n": None, "same": 1, "row_count": 2},
        {"k": "a", "content": "0\n3", "n": None, "same": 1, "row_count": 2},
        {"k": "a", "content": "4\n6", "n": None, "same": 1, "row_count": 2},
        {"k": "b", "content": "5", "n": 5, "same": 1, "row_count": 1},
    ]


@pytest.mark.parametrize(("by", "size"), [([], 4), (["k"], 3), (["k"], 50)])
def test_bins_are_those_of_a_plain_loop(project, by, size):
    dice = random.Random(size)
    records = [{"k": dice.choice("abc"), "content": str(n), "v": dice.choice([1, 1, 2, None])} for n in range(60)]
    waiting, full = {}, []
    for record in records:
        waiting.setdefault(key := record["k"] if by else None, []).append(record)
        if len(waiting[key]) == size:
            full.append(waiting.pop(key))
    bins = [*full, *sorted(waiting.values(), key=lambda rows: int(rows[-1]["content"]))]
    distinct = [set(values(each, "v")) - {None} for each in bins]
    merged = project.sorted_out(records, merge(by=by, max_rows=size))
    assert values(merged, "content") == ["\n".join(values(each, "content")) for each in bins]
    assert values(merged, "v") == [min(each) if len(each) == 1 else None for each in distinct]


def test_rows_with_no_content_become_a_list(project):
    assert project.sorted_out([{"k": None, "n": 1}, {"k": "a", "n": 2}, {"k": None, "n": 3}], merge(by=["k"])) == [
        {"k": "a", "rows": [{"k": "a", "n": 2}], "row_count": 1},
        {"k": None, "rows": [{"k": None, "n": 1}, {"k": None, "n": 3}], "row_count": 2},
    ]


@pytest.mark.parametrize("same", ["in.x", "[in.x]", "{(in.p) 1, (in.q) 1}"])
@pytest.mark.parametrize("by", [["same"], []])
def test_rows_agree_whatever_the_sign_of_a_zero_or_the_order_of_a_dicts_keys(project, same, by):
    steps = {
        "source": rows({"x": 0.0, "p": "a", "q": "b"}, {"x": -0.0, "p": "b", "q": "a"}),
        "made": step("calculate", fields={"same": same, "content": "in.p"}),
        "it": merge(by=by),
    }
    project.run(project.flow(steps, "source -> made -> it"))
    [row] = project.rows("it")
    assert (row["content"], row["same"]) == ("a\nb", project.rows("made")[0]["same"])


def test_fragments_are_put_together_in_their_order(project):
    records = [fragment("x", 2, 3, content="c"), fragment("y", 2, 2, content="B"), fragment("x", 0, 3, content="a")]
    records += [
        fragment("y", 1, 2, content="A"),
        fragment("x", 0, 3, content="again"),
        fragment("x", 1, 3, content="b"),
    ]
    records += [fragment("z", 5, 2, content="?"), fragment(None, 0, 1, content="?")]
    good, bad = project.sorted_out(records, merge(), "out", "error")
    assert good == [{"content": "AB"}, {"content": "abc"}]
    assert [(row["fragment_id"], row["error_message"][:18]) for row in bad] == [
        ("z", "a fragment needs a"),
        (None, "it is nil"),
        ("x", "the other fragment"),
    ]


def test_binary_content_is_joined_as_it_is(project):
    source = rows({"content": "/w=="}, {"content": "AA=="}, fields={"content": "binary"})
    assert project.sorted_out(source, merge(max_rows=2)) == [{"content": "/wA=", "row_count": 2}]


def test_fragments_whose_fields_disagree_are_error_rows(project):
    records = [
        fragment(1, 0, 2, a=1, b=None),
        fragment(1, 1, 2, a=1, b=[2]),
        fragment(2, 0, 2, a=1, b=[3]),
        fragment(2, 1, 2, a=1, b=[4]),
    ]
    good, bad = project.sorted_out(records, merge(), "out", "error")
    assert (good, values(bad, "error_field")) == ([{"a": 1, "b": [2]}], ["b", "b"])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"by": ["m"]}, 'no field "m"'),
        ({"merge": "content"}, 'no field "content"'),
        ({"field": "n"}, "a string or binary is needed"),
        ({"fragment_id": "in.n"}, 'no field "fragment_index"'),
        ({"fragment_id": "in.n", "max_rows": 2}, "are for bins"),
    ],
)
def test_faults_are_found_by_checking(project, settings, said):
    assert said in project.objections([{"n": 1}], merge(**settings))


def binning(project, **settings):
    steps = {"source": rows({"content": "a"}, {"content": "b"}), "it": merge(separator="+", **settings), "sink": OUT}
    return project.flow(steps, "source -> it", "it -> sink")


def test_always_on_a_bin_fills_across_parcels_and_restarts(project):
    drain(project, flow := binning(project, max_rows=3), "source")
    assert (lines(project), waiting(flow)) == ([], {"it.held": 2})
    drain(project, flow, "source")
    assert (lines(project), rows_in(flow, "it.held")) == (["a+b+a,3"], [{"content": "b"}])


@pytest.mark.parametrize("settings", [{"min_rows": 2}, {"max_age": "100ms"}, {"max_waiting": 1}])
def test_always_on_a_bin_need_not_be_full(project, settings):
    with running(project, binning(project, **settings), "source"):
        wait_until(lambda: lines(project) == ["a+b,2"])


def test_always_on_fragments_that_stay_incomplete_time_out(project):
    flow = project.flow({"source": rows(fragment(1, 0, 2)), "it": merge(max_age="50ms")}, "source -> it")
    with running(project, flow, "source"):
        wait_until(lambda: waiting(flow) == {"it.error": 1})


def test_always_on_a_fragment_that_waits_on_the_hop_is_taken_before_its_others_time_out(project):
    steps = {"a": rows(fragment(1, 0, 2, x=1)), "b": rows(fragment(1, 1, 2, x=1)), "it": merge()}
    drain(project, flow := project.flow(steps, "a -> it", "b -> it"), "a")
    drain(project, flow, "b", stopped=["it"])
    project.command("control", flow, "start")
    assert drain(project, project.flow(steps | {"it": merge(max_age="1ms")}, "a -> it", "b -> it"))["it.out"] == 1


def test_always_on_rows_that_wait_are_sorted_anew_when_the_settings_change(project):
    source = rows(
        {"id": 0, "k": 0, "content": "a"}, {"id": 1, "k": 1, "content": "b"}, {"id": 1, "k": 0, "content": "c"}
    )
    steps = {"source": source, "it": merge(by=["k"], min_rows=10), "sink": OUT}
    drain(project, project.flow(steps, "source -> it", "it -> sink"), "source")
    drain(
        project,
        flow := project.flow(steps | {"it": merge(by=["id"], min_rows=2, separator="+")}, "source -> it", "it -> sink"),
    )
    assert (lines(project), values(rows_in(flow, "it.held"), "content")) == (["1,,b+c,2"], ["a"])
