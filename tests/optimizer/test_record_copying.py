"""Delimited text is decoded only as far as a flow uses it, and a writer copies the rest."""

import pytest
from optimizer_support import agreed, explained, order, orders
from support import step

from headrace.data.errors import CancelledError
from headrace.runners.core.phase import Phase

LATE = step("filter", condition="in.id >= 200")


def text_orders(project, count=400, **settings):
    lines = [",".join(map(str, order(n).values())) for n in range(count)]
    project.write("orders.csv", "\n".join(["id,shop,amount,note", *lines, ""]))
    return step("read_csv", path="./orders.csv", **settings)


@pytest.mark.parametrize(
    ("sink", "reads"),
    [
        (step("write_csv", path="./out/a.csv"), ["id"]),
        (step("write_csv", path="./out/a.tsv"), ["id"]),
        (step("write_csv", path="./out/a.csv", escape_formulas=True), ["id", "shop", "amount", "note"]),
        (step("write_json", path="./out/a.jsonl"), ["id", "shop", "amount", "note"]),
    ],
)
def test_only_a_writer_that_can_copy_spares_the_decoding(project, sink, reads):
    flow = project.flow({"a": text_orders(project), "late": LATE, "sink": sink}, "a -> late", "late.true -> sink")
    assert explained(flow)["a"].reads == reads
    assert agreed(project, flow)["count at sink.out"] == 200
    assert project.rows("sink") == project.rows("late.true") == [order(n) for n in (200, 201, 202)]


def test_fields_are_copied_after_a_join_with_parquet_a_sort_and_a_select(project):
    steps = {
        "a": text_orders(project, line_field="line"),
        "b": orders(project, 300),
        "both": step("join", keys=["id"]),
        "sorted": step("sort", by=["id desc"]),
        "few": step("select", fields=["note", "note_right", "shop", "amount", "line"]),
        "sink": step("write_csv", path="./out/a.csv"),
    }
    flow = project.flow(steps, "a -> both.left", "b -> both.right", "both -> sorted -> few -> sink")
    assert [explained(flow)[name].reads for name in "ab"] == [["id", "line"], ["id", "note"]]
    lines = agreed(project, flow)["a.csv"].decode().splitlines()
    assert (lines[:2], len(lines)) == (["note,note_right,shop,amount,line", "note 299,note 299,3,3,301"], 301)


def test_an_unused_field_is_still_checked(project):
    source = text_orders(project, fields={"id": "long", "amount": "long"})
    project.write("orders.csv", project.text("orders.csv").replace("250,2,0,", "250,2,x,"))
    steps = {"a": source, "sum": step("group", aggregates={"n": "sum(in.id)"}), "bad": step("dummy")}
    flow = project.flow(steps, "a -> sum", "a.error -> bad")
    assert explained(flow)["a"].reads == ["id"]
    agreed(project, flow)
    assert project.rows("sum") == [{"n": sum(range(400)) - 250}]
    assert [(row["error_line"], row["error_field"]) for row in project.rows("bad")] == [(252, "amount")]


def test_a_repeated_header_is_found_where_no_field_is_decoded(project):
    project.write("in.csv", ("name,town\n" + "".join(f"n{n},t{n}\n" for n in range(500))) * 2)
    steps = {
        "a": step("read_csv", path="./in.csv"),
        "sink": step("write_csv", path="./out/a.csv"),
        "bad": step("dummy"),
    }
    found = agreed(project, project.flow(steps, "a -> sink", "a.error -> bad"))
    assert (found["count at sink.out"], [row["error_line"] for row in project.rows("bad")]) == (1000, [502])


def test_kept_rows_are_whole_in_a_run_that_is_stopped(project, monkeypatch):
    def stopped(self, run_steps=Phase._run_steps):
        run_steps(self)
        self.cancel()
        raise CancelledError

    monkeypatch.setattr(Phase, "_run_steps", stopped)
    project.attempt(project.flow({"a": text_orders(project), "late": LATE}, "a -> late"), capture=1)
    assert project.last.status != "FINISHED_OK"
    assert project.rows("late.true") == [order(200)]


def test_a_cluster_copies_and_keeps_the_same(project, cluster):
    steps = {"a": text_orders(project, 2000), "sorted": step("sort", by=["shop"]), "late": LATE}
    steps |= {"sink": step("write_csv", path="./out/a.csv"), "packed": step("write_csv", path="./out/b.csv.zst")}
    flow = project.flow(steps, "a -> sorted -> late", "late.true -> sink", "late.false -> packed")
    assert agreed(project, flow, engine=["batch_rows=500"], cluster=cluster.address)["count at sink.out"] == 1800
