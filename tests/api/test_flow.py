import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType

import polars as pl
import pytest

import headrace
from headrace import Flow, FlowError, Run, RunFailedError

pytestmark = pytest.mark.usefixtures("project")

WRITTEN = """\
# What it is for.
headrace: 1
steps:
  zips:  # Kept as text.
    type: rows
    rows:
      - {zip: 00501, price: 1.10, open: no}
  double:
    type: calculate
    fields:
      twice: |
        in.price * 2  # doubled
  spare: {type: dummy}
hops:
  - zips -> double
  - double.out -> spare
"""


@pytest.fixture
def flow(project):
    built = Flow("big.flow.yaml").parameter("least", type="long", default=2)
    built.add("numbers", "input").add("test", "filter", condition="in.n >= params.least").add("big", "output")
    return built.connect("numbers", "test.true", "big")


def test_frames_go_in_and_come_out_whole(flow):
    numbers = pl.DataFrame({"n": pl.int_range(3000, dtype=pl.Int16, eager=True)})
    run = flow.run({"least": 5}, inputs={"numbers": numbers.lazy()}, outputs=["test.false"])
    assert run.outputs["big"].equals(numbers[5:].cast(pl.Int64))
    assert run.outputs["test.false"]["n"].to_list() == [0, 1, 2, 3, 4]
    assert (run.status, run.counts["big.out"]) == ("FINISHED_OK", 2995)
    with pytest.warns(UserWarning, match="kept only 1,000 of the 2,995 rows at big.out"):
        assert run.rows("big").height == 1000
    assert sum(map(len, run.frames("big", allow_partial=True))) == 1000


def test_a_run_can_be_read_from_the_history(flow):
    first, second = (flow.run(inputs={"numbers": [{"n": n}]}) for n in (1, 7))
    assert [run.id for run in headrace.runs()] == [second.id, first.id]
    assert Run.load().rows("test.true").to_dicts() == [{"n": 7}]
    assert "started" in Run.load(first.id).log
    with pytest.raises(headrace.HeadraceError, match=r"Choose from: test\.true"):
        first.rows("test")


def test_rows_stand_in_for_a_reader_in_its_types(project):
    flow = Flow().parameter("source", type="path").add("in", "read_csv", path="$(source)", fields={"n": "double"})
    assert flow.run(inputs={"in": [{"n": 1}]}, outputs="in").outputs["in"].schema == {"n": pl.Float64}
    with pytest.raises(FlowError, match='have no field "n"'):
        flow.run(inputs={"in": [{"m": 1}]})


def test_a_failed_run_raises_unless_asked_not_to(flow):
    flow.set("test", condition="1 // in.n")
    with pytest.raises(RunFailedError, match="division by zero") as caught:
        flow.run(inputs={"numbers": [{"n": 0}]})
    assert caught.value.run.rows("test.error")["n"].to_list() == [0]
    assert flow.run(inputs={"numbers": [{"n": 0}]}, check=False).status == "ERROR"
    assert flow.run(inputs={"numbers": [{"n": 0}]}, outputs=["test.error"]).outputs["test.error"].height == 1


def test_checking_gives_faults_and_fields(flow, project):
    assert flow.check(inputs={"numbers": [{"n": 1}]}).fields["big.out"] == {"n": "long"}
    report = flow.check({"lest": 1}, inputs={"numbers": [{"m": 1}]})
    assert (bool(report), [fault.step for fault in report.faults]) == (False, ["test", None])
    assert not project.state.exists()
    with pytest.raises(FlowError, match="nothing gives it rows"):
        flow.run()


@pytest.mark.parametrize("name", ["made.flow.yaml", "sub/made.flow.json"])
def test_values_keep_their_types_through_a_file(project, name):
    texts = [
        "007",
        "true",
        "null",
        "",
        " a",
        "NaN",
        "2024-01-31",
        "a: b # c",
        "two\nlines\n",
        "\x1b\u2028",
        "1e3",
        "é",
        "~",
        "!x",
    ]
    row = {f"t{at}": text for at, text in enumerate(texts)} | {
        "n": 2**62,
        "x": 1e-7,
        "b": False,
        "nil": None,
        "l": [{"1": 2}],
    }
    Flow().add("it", "rows", rows=[row]).save(name)
    assert Flow.load(name).run(outputs=["it"]).outputs["it"].to_dicts() == [row]
    assert name.endswith("yaml") or json.loads(project.text(name))["steps"]["it"]["rows"] == [row]


def test_parameters_take_pythons_values(project):
    flow = (
        Flow()
        .parameter("m", type="decimal(5,2)")
        .parameter("d")
        .parameter("l")
        .parameter("t")
        .add("it", "generate", fields={key: f"params.{key}" for key in "mdlt"})
    )
    given = {"m": Decimal("1.10"), "d": date(2024, 2, 29), "l": ["1"], "t": "{secret: HOME}"}
    assert flow.run(given, outputs=["it"]).outputs["it"].to_dicts() == [given]


def test_what_is_not_changed_is_saved_as_it_was_written(project):
    path = project.write("old.flow.yaml", WRITTEN)
    Flow.load(path).remove("spare").add("top", "limit", count=1).connect("double", "top").set("top", count=2).save()
    assert project.text("old.flow.yaml") == WRITTEN.replace(
        "spare: {type: dummy}", "top: {type: limit, count: 2}"
    ).replace("double.out -> spare", "double -> top")


def test_json_that_would_change_a_value_is_refused(project):
    with pytest.raises(FlowError, match="JSON would make text of 2024-01-31"):
        Flow().add("it", "rows", rows=[{"day": date(2024, 1, 31)}]).save("it.flow.json")
    assert project.files() == set()


def test_a_wrong_change_is_refused(flow):
    with pytest.raises(FlowError, match="already is a step"):
        flow.add("test", "dummy")
    with pytest.raises(FlowError, match='Did you mean "test"'):
        flow.set("tset", phase=1)
    with pytest.raises(FlowError, match="cannot hold a set"):
        flow.add("new", "sort", by={"n"})
    assert flow.disconnect("test.true", "big.in").hops == ["numbers -> test"]


def passed_in(rows):
    return Flow().add("it", "input").run(inputs={"it": rows}, outputs=["it"]).outputs["it"]


def test_a_list_of_dicts_keeps_its_values_whatever_their_mix():
    noon = datetime(2024, 1, 1, 12)
    rows = [
        {"n": 2**53, "x": 1, "t": noon, "u": noon, "s": None},
        MappingProxyType({"s": "é", "x": 0.5, "n": -1, "t": None, "u": noon.replace(tzinfo=UTC), "b": True}),
    ]
    assert passed_in(rows).to_dict(as_series=False) == {
        "n": [2**53, -1],
        "x": [1.0, 0.5],
        "t": [noon, None],
        "u": [noon.replace(tzinfo=UTC)] * 2,
        "s": [None, "é"],
        "b": [None, True],
    }


def test_values_in_a_list_of_dicts_unite_as_hops_do():
    noon = datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    rows = [
        {"l": [1, 2.5], "t": date(2024, 1, 1), "m": 1, "d": {"a": None}},
        {"t": noon, "m": Decimal("0.10"), "d": {"b": [b"x"]}},
        {},
    ]
    assert passed_in(rows).to_dict(as_series=False) == {
        "l": [[1.0, 2.5], None, None],
        "t": [datetime(2024, 1, 1, tzinfo=UTC), noon, None],
        "m": [Decimal("1.00"), Decimal("0.10"), None],
        "d": [{"a": None, "b": None}, {"a": None, "b": [b"x"]}, None],
    }


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([{"a": date(2024, 1, 1)}, {"a": 5}], "field a has both a date and a long"),
        ([{"a": 2}, {"a": True}], "both a long and a boolean"),
        ([{"a": {"x": [2**53 + 1, 0.5]}}], "field a.x is a double, which cannot hold 9007199254740993 exactly"),
        ([{"a": 2**70}], "cannot hold"),
        ([{"a": {"x": 1}}, {"a": 5}], "lists or dicts among other values"),
        ([{"a": Decimal("NaN")}], "no type holds"),
        ("a.csv", "expected a Polars frame or a list of dicts, but found a str"),
        (pl.scan_csv("nowhere.csv"), "nowhere.csv"),
    ],
)
def test_rows_that_would_be_bent_are_refused(rows, said):
    with pytest.raises(FlowError, match=said):
        passed_in(rows)


@pytest.mark.parametrize(
    "wrong", [{"timeout": "5s"}, {"log_level": "INFO"}, {"capture": -1}, {"inputs": pl.DataFrame()}]
)
def test_a_wrong_argument_is_refused_before_a_run_is_recorded(flow, wrong):
    with pytest.raises(FlowError, match=f"{next(iter(wrong))}: expected"):
        flow.run(**wrong)
    assert headrace.runs() == []
