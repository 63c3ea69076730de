"""Numbers and times that go unchanged from delimited text to text keep their spelling, however the flow is run."""

import polars as pl
import pytest
from support import step

from headrace.data.batch import Batch, Origin
from headrace.formats.csv import blocks, encoding

PRICES = "id,price,at\n2,19.90,2024-01-31 10:00\n1,5.00,2024-02-01T08:30:00.500\n3,123456789012345,\n"
READ, WRITE = step("read_csv", path="./in.csv"), step("write_csv", path="./out.csv")


@pytest.fixture(params=["optimised", "compiled", "as drawn", "spilled"])
def written(request, project, monkeypatch):
    """Gives what a flow from `source` to `out` writes."""
    engine = {"as drawn": ["optimize=false"], "spilled": ["batch_rows=1", "memory=0.05KB"]}.get(request.param, [])
    if request.param == "compiled":
        monkeypatch.setattr(blocks, "LEAST_COMPILED_BYTES", 1)
        monkeypatch.setattr(encoding, "LEAST_COMPILED_ROWS", 1)

    def text(steps, *hops, content=PRICES):
        project.write("in.csv", content)
        hops = hops or [" -> ".join(["source", *(name for name in steps if name not in ("source", "out")), "out"])]
        project.run(project.flow({"source": READ, **steps, "out": steps.get("out", WRITE)}, *hops), engine=engine)
        return project.text("out.csv")

    return text


def test_a_copy_is_the_same_text(written):
    assert written({}) == PRICES


def test_it_is_kept_under_every_runner(project, runner):
    project.write("in.csv", PRICES)
    steps = {
        "source": READ,
        "twice": step("calculate", fields={"twice": "in.price * 2"}),
        "both": step("join", keys=["id"]),
        "sorted": step("sort", by=["price"]),
        "few": step("select", fields=["at_right", "price", "twice"]),
        "out": WRITE | {"phase": 1},
    }
    flow = project.flow(steps, "source -> twice -> both.left", "source -> both.right", "both -> sorted -> few -> out")
    project.command(*runner(flow))
    assert project.text("out.csv") == (
        "at_right,price,twice\n2024-02-01T08:30:00.500,5.00,10.0\n2024-01-31 10:00,19.90,39.8\n"
        ",123456789012345,246913578024690.0\n"
    )


def test_a_computed_value_has_none_even_if_it_is_equal_and_a_copy_has_that_of_its_source(written):
    steps = {
        "it": step("calculate", fields={"was": "in.price", "price": "in.price * 1"}),
        "few": step("select", drop=["at"]),
    }
    assert written(steps) == "id,price,was\n2,19.9,19.90\n1,5.0,5.00\n3,123456789012345.0,123456789012345\n"


@pytest.mark.parametrize(
    ("it", "expected"),
    [
        (step("select", rename={"a": "b", "b": "a"}), "b,a\n1.10,2.20\n"),
        (step("calculate", fields={"a": "in.b", "b": "in.a"}), "a,b\n2.20,1.10\n"),
        (step("distinct", by=["a"], keep="last"), "a,b\n1.10,2.20\n"),
        (step("window", fields={"n": "row_number()"}), "a,b,n\n1.10,2.20,1\n"),
        (step("unpivot", fields=["b"]), "a,name,value\n1.10,b,2.2\n"),
        (step("log"), "a,b\n1.10,2.20\n"),
        (step("group", by=["a"], aggregates={"b": "sum(in.b)"}), "a,b\n1.1,2.2\n"),
    ],
    ids=lambda each: each["type"] if isinstance(each, dict) else "",
)
def test_it_follows_its_field_through_a_step(written, it, expected):
    assert written({"it": it}, content="a,b\n1.10,2.20\n") == expected


def test_it_is_kept_on_both_sides_of_a_full_join(project, written):
    project.write("other.csv", "id,price\n2,1.10\n4,7.70\n")
    steps = {"other": step("read_csv", path="./other.csv"), "it": step("join", keys=["id"], how="full")}
    found = written(steps, "source -> it.left", "other -> it.right", "it -> out", content="id,price\n1,5.00\n2,19.90\n")
    assert found == "id,price,price_right\n1,5.00,\n2,19.90,1.10\n4,,7.70\n"


def test_it_is_kept_where_hops_unite_and_in_error_rows(written):
    steps = {"it": step("calculate", fields={"x": "1 // (in.id - 1)"}), "few": step("select", fields=["price", "x"])}
    found = written(steps, "source -> it -> few -> out", "it.error -> few")
    assert found == "price,x\n19.90,1\n5.00,\n123456789012345,0\n"


def test_local_and_unusual_spellings_are_normalised(written):
    fields = {"price": "double", "day": "date", "n": "long", "x": "double", "cost": "decimal(6,2)", "ok": "boolean"}
    content = "price;day;n;x;cost;ok\n12,50;31.01.2024;007;+1.50;1.5;TRUE\n7;01.02.2024;NA;.5;(2);no\n"
    assert written({"source": READ | {"fields": fields}}, content=content) == (
        "price,day,n,x,cost,ok\n12.5,2024-01-31,7,1.5,1.5,true\n7,2024-02-01,,0.5,-2.00,false\n"
    )


def test_a_time_that_only_looks_like_iso_is_normalised(written):
    source = READ | {"fields": {"id": "long", "at": {"type": "datetime", "format": "%Y-%d-%m %H:%M"}}}
    assert written({"source": source}, content="id,at\n1,2024-01-02 10:00\n") == "id,at\n1,2024-02-01T10:00:00\n"


def test_a_whole_number_stays_whole_where_another_file_makes_its_field_a_double(project, written):
    project.write("in2.csv", "n,id\n1.50,2\n")
    found = written({"source": step("read_csv", path="./in*.csv")}, content="id,n\n1,123456789012345\n")
    assert found == "id,n\n1,123456789012345\n2,1.50\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"escape_formulas": True}, "a,b\n-1.5e3,'=x\n"),
        ({"separator": "."}, 'a.b\n"-1.5e3".=x\n'),
        ({"path": {"formula": '"./out.csv"'}}, "a,b\n-1.5e3,=x\n"),
    ],
)
def test_it_is_kept_by_a_writer_that_cannot_copy_records(written, settings, expected):
    assert written({"out": WRITE | settings}, content="a,b\n-1.5e3,=x\n") == expected


def test_it_is_kept_in_a_file_with_other_line_ends(project, written):
    project.write("out.csv", "a,b\r\n")
    assert written({"out": WRITE | {"mode": "append"}}, content="a,b\n1.10,x\n") == "a,b\r\n1.10,x\r\n"


def test_it_is_kept_through_a_document_in_a_field(written):
    assert written({"text": step("serialize", format="csv"), "rows": step("parse", format="csv")}) == PRICES


def test_a_new_frame_keeps_the_spellings_of_just_the_values_that_are_the_same():
    batch = Batch.numbered(pl.DataFrame({"x": [0.0, 1.5, 2.5]}), Origin(""))
    batch = batch.with_spellings({"x": pl.Series(["0.00", "1.50", "2.50"])})
    assert batch.with_frame(pl.DataFrame({"x": [-0.0, 1.5, 3.0]})).spellings["x"].to_list() == [None, "1.50", None]


def test_other_formats_get_the_values(project, written):
    steps = {"json": step("write_json", path={"formula": '"./out.jsonl"'})}
    assert written(steps, content="a,b\n1.10,x\n") == "a,b\n1.10,x\n"
    assert project.text("out.jsonl") == '{"a":1.1,"b":"x"}\n'
    assert project.rows("source") == project.rows("out") == [{"a": 1.1, "b": "x"}]
