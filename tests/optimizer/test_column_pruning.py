"""A Parquet field that no step uses is not decoded, and is still there for whoever looks at a row."""

import polars as pl
import pytest
from optimizer_support import agreed, counts, explained, order, orders, parquet
from support import step, values

SORT = step("sort", by=["id desc"])
TOTALS = step("group", by=["shop"], aggregates={"total": "sum(in.amount)"})
FAILING = step("filter", condition="1 // (in.id - 4)")
EVERY_FIELD = ["id", "shop", "amount", "note"]


def test_only_the_fields_that_some_step_uses_are_decoded(project):
    flow = project.flow({"a": orders(project, 8), "sort": SORT, "totals": TOTALS}, "a -> sort -> totals")
    assert (explained(flow)["a"].reads, explained(flow)["a"].unread) == (["id", "shop", "amount"], ["note"])
    counts(project, flow)
    assert project.rows("sort") == [order(7), order(6), order(5)]
    assert project.rows("totals") == [{"shop": 3, "total": 10}, {"shop": 2, "total": 6}, {"shop": 1, "total": 12}]


@pytest.mark.parametrize(
    "user",
    [
        step("calculate", fields={"all": "in"}),
        step("dummy", phase=1),
        step("distinct"),
        step("sql", sql="FROM input"),
        step("log"),
        step("write_csv", path="./out/rows.csv"),
    ],
    ids=lambda user: user["type"],
)
def test_a_step_that_looks_at_whole_rows_gets_them(project, user):
    flow = project.flow({"a": orders(project), "sort": SORT, "it": user}, "a -> sort -> it")
    assert explained(flow)["a"].reads == EVERY_FIELD
    project.run(flow, capture=1)
    [row] = project.rows("it")
    assert row.get("all", row) == order(99)
    assert user["type"] != "log" or 'note="note 99"' in project.log


@pytest.mark.parametrize("options", [{"capture": None}, {"capture": 100_001}, {"engine": ["optimize=false"]}], ids=str)
def test_nothing_is_pruned_if_very_many_rows_are_kept_or_the_optimiser_is_off(project, options):
    flow = project.flow({"a": orders(project), "totals": TOTALS}, "a -> totals")
    assert explained(flow, **options)["a"].reads == EVERY_FIELD


def test_a_tap_gets_whole_rows(project):
    flow = project.flow({"a": orders(project, 2), "sort": SORT, "totals": TOTALS}, "a -> sort -> totals")
    assert [line for line, _ in agreed(project, flow, capture=0, taps=["sort.out"])["tapped at sort.out"]] == [
        '{"id":1,"shop":1,"amount":7,"note":"note 1"}',
        '{"id":0,"shop":0,"amount":0,"note":"note 0"}',
    ]


@pytest.mark.parametrize("engine", [[], ["memory=0.05KB", "batch_rows=3"]], ids=["in memory", "spilled"])
def test_kept_rows_are_whole_after_a_join_and_a_rename(project, engine):
    steps = {
        "a": orders(project, 2),
        "b": parquet(project, "b.parquet", {"note": ["one", "nine"], "shop": [1, 9]}),
        "join": step("join", keys=["shop"], how="full"),
        "names": step("select", rename={"note": "note_right", "note_right": "note"}),
        "count": step("group", aggregates={"n": "count()"}),
    }
    flow = project.flow(steps, "a -> join.left", "b -> join.right", "join -> names -> count")
    assert explained(flow)["a"].reads == explained(flow)["b"].reads == ["shop"]
    counts(project, flow, engine=engine)
    assert project.rows("names") == [
        {"id": 0, "shop": 0, "amount": 0, "note_right": "note 0", "note": None},
        {"id": 1, "shop": 1, "amount": 7, "note_right": "note 1", "note": "one"},
        {"id": None, "shop": 9, "amount": None, "note_right": None, "note": "nine"},
    ]


@pytest.mark.parametrize("before", [step("dummy"), SORT], ids=["in file order", "sorted"])
def test_the_row_that_fails_the_run_is_whole(project, before):
    flow = project.flow({"a": orders(project), "before": before, "it": FAILING}, "a -> before -> it")
    assert '{"id":4,"shop":0,"amount":8,"note":"note 4"}' in agreed(project, flow)["message"]
    assert values(project.rows("it.error"), "note") == ["note 4"]


@pytest.mark.parametrize("before", [step("dummy"), SORT], ids=["in file order", "sorted"])
def test_error_rows_that_are_written_are_whole(project, before):
    steps = {"a": orders(project), "before": before, "it": FAILING, "bad": step("write_csv", path="./out/bad.csv")}
    counts(project, project.flow(steps, "a -> before -> it", "it.error -> bad"))
    assert project.text("out/bad.csv").splitlines()[1].startswith("4,0,8,note 4,it,")


def test_a_bad_value_is_reported_only_in_a_field_that_is_used(project):
    days = pl.Series([0, 10**7], dtype=pl.Int32).cast(pl.Date)
    source = parquet(project, "a.parquet", {"id": [1, 2], "day": days, "note": ["a", "b"]})
    project.run(project.flow({"a": source, "it": SORT}, "a -> it"), capture=1)
    assert project.rows("it") == [{"id": 2, "day": None, "note": "b"}]
    said = agreed(project, project.flow({"a": source, "it": step("sort", by=["day"])}, "a -> it"))["message"]
    assert "field day: a date must be in the years 1 to 9999" in said
    assert '{"id":2,"day":null,"note":"b"}' in said


def test_a_secret_in_a_fetched_field_is_masked(project, monkeypatch):
    monkeypatch.setenv("WORD", secret := "s3cretValue9xZ")
    steps = {
        "a": parquet(project, "a.parquet", {"id": [1, 4], "note": [f"it is {secret}"] * 2}),
        "other": step("rows", rows=[{"text": "$(word)"}]),
        "it": FAILING,
    }
    said = project.fail(project.flow(steps, "a -> it", parameters={"word": {"secret": "WORD"}}), capture=2)
    assert '{"id":4,"note":"it is ***"}' in said
    assert values(project.rows("a"), "note") == ["it is ***"] * 2
    assert not any(secret.encode() in path.read_bytes() for path in project.state.rglob("*") if path.is_file())


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
def test_kept_rows_lack_the_unused_fields_if_their_file_changes_before_they_are_fetched(project, change):
    def on_log(text):
        if "total=" in text and change == "deleted":
            (project.folder / "orders.parquet").unlink(missing_ok=True)
        elif "total=" in text:
            parquet(project, "orders.parquet", [order(n) for n in range(500, 520)])

    steps = {"a": orders(project, 8), "totals": TOTALS, "log": step("log"), "sink": step("write_csv", path="./o.csv")}
    project.run(project.flow(steps, "a -> totals -> log -> sink"), capture=2, on_log=on_log)
    assert project.text("o.csv") == "shop,total\n0,8\n1,12\n2,6\n3,10\n"
    assert project.rows("a") == [{name: order(n)[name] for name in ("shop", "amount")} for n in (0, 1)]
    assert "the kept rows lack the fields that no step used" in project.log


@pytest.mark.slow
def test_a_resumed_run_gets_whole_rows_from_the_phase_that_was_optimised(project):
    steps = {
        "a": orders(project),
        "late": step("filter", condition="in.id > 97"),
        "totals": TOTALS,
        "first": step("write_csv", path="./first.csv"),
        "later": step("read_csv", path="./later.csv", phase=1),
        "sink": step("write_csv", path="./last.csv", phase=1),
    }
    flow = project.flow(steps, "a -> late", "late.true -> totals -> first", "late.true -> sink")
    project.command("run", flow, status=1)
    (project.folder / "orders.parquet").unlink()
    project.write("later.csv", "n\n1\n")
    project.command("run", flow, "--resume")
    assert project.text("last.csv") == "id,shop,amount,note\n98,2,6,note 98\n99,3,3,note 99\n"
