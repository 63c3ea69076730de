"""`parse`, and `serialize`, which undoes it."""

import gzip
from base64 import b64encode

import pytest
from support import rows, step, values

RECORDS = [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 3}]


def parsed(project, contents, engine=(), types=None, **settings):
    source = rows(
        *({"id": at, "content": content} for at, content in enumerate(contents)), fields=types or {"content": "string"}
    )
    project.run(
        project.flow(
            {"a": source, "it": step("parse", **settings), "bad": step("dummy")}, "a -> it", "it.error -> bad"
        ),
        engine=engine,
    )
    return project.rows("it"), project.rows("bad")


@pytest.mark.parametrize("format", ["csv", "json", "parquet", "excel", "xml", "avro", "fixed_width"])
def test_what_is_serialized_is_parsed_again(project, format):
    own = {"fixed_width": {"fields": {"k": 2, "n": 2}, "header": True}}.get(format, {})
    steps = {
        "a": rows(*RECORDS),
        "b": step("serialize", format=format, by=["k"], **own),
        "it": step("parse", format=format, into="row"),
    }
    assert project.run(project.flow(steps, "a -> b", "b -> it"), engine=["batch_rows=1"])["b.out"] == 2
    assert project.rows("it") == [{"k": row["k"], "row": row} for row in (RECORDS[0], RECORDS[2], RECORDS[1])]


def test_serialize_takes_its_formats_settings_and_no_others(project):
    assert project.through(RECORDS[:1], step("serialize", format="csv", separator=";", into="body")) == [
        {"body": "k;n\na;1\n"}
    ]
    flow = project.flow({"a": rows(*RECORDS), "b": step("serialize", format="json", separator=";")}, "a -> b")
    assert "the format json has no setting `separator`" in project.faults(flow)[0]


@pytest.mark.parametrize("engine", [(), ["batch_rows=1"]])
@pytest.mark.parametrize(
    ("format", "contents"),
    [
        ("json", ['{"n": 1.50}', '[{"n": 2}, {"n": "x", "m": true}]']),
        ("csv", ["n\n1.50", "m;n\n;2\ntrue;x"]),
        (
            "xml",
            ['<?xml version="1.0" encoding="UTF-16"?><r><o n="1.50"/></r>', '<r><o n="2"/><o n="x" m="true"/></r>'],
        ),
    ],
)
def test_all_documents_give_the_same_fields_whatever_the_batches(project, format, contents, engine):
    good, _ = parsed(project, contents, engine, format=format)
    assert good == [{"id": 0, "n": "1.50", "m": None}, {"id": 1, "n": "2", "m": None}, {"id": 1, "n": "x", "m": True}]


def test_a_bad_record_or_document_is_an_error_row(project):
    good, bad = parsed(project, ['{"n": 1}\n{"n": "x"}', "[", '{"m": 1}'], format="json", fields={"n": "long"})
    assert (good, values(bad, "id")) == ([{"id": 0, "n": 1}, {"id": 2, "n": None}], [0, 1])
    assert (bad[0]["error_field"], bad[0]["error_message"]) == ("n", 'line 2: "x" is not a long')


@pytest.mark.parametrize(
    ("if_none", "numbers", "failed"), [("error", [1], [0, 2]), ("keep", [None, 1, None], []), ("drop", [1], [])]
)
@pytest.mark.parametrize(("format", "contents"), [("json", ["[]", '{"n": 1}', None]), ("csv", ["n\n", "n\n1", None])])
def test_a_row_that_yields_nothing(project, format, contents, if_none, numbers, failed):
    good, bad = parsed(project, contents, format=format, if_none=if_none)
    assert (values(good, "n"), values(bad, "id")) == (numbers, failed)


def test_bytes_may_be_compressed_and_in_another_charset(project):
    content = b64encode(gzip.compress("s\né".encode("cp1252"))).decode()
    assert parsed(project, [content], types={"content": "binary"}, format="csv", charset="cp1252")[0] == [
        {"id": 0, "s": "é"}
    ]


def test_cef_lines_are_parsed(project):
    assert parsed(project, ["CEF:0|a|b|c|d|e|1|dpt=80"], format="cef", fields={"dpt": "long"})[0] == [
        {"id": 0, "dpt": 80}
    ]


def test_no_input_field_is_overwritten(project):
    steps = {"a": rows({"id": 1, "content": '{"id": 2}'}), "it": step("parse", format="json")}
    assert "Set `prefix`, or `into`." in project.fail(project.flow(steps, "a -> it"))
    assert parsed(project, ['{"id": 2}'], format="json", prefix="its_")[0] == [{"id": 0, "its_id": 2}]


def test_declared_fields_are_checked_before_the_run(project):
    steps = {
        "a": rows({"content": ""}),
        "b": step("parse", format="csv", fields={"n": "long"}),
        "c": step("filter", condition="in.m"),
    }
    assert 'there is no field "m"' in project.faults(project.flow(steps, "a -> b", "b -> c"))[0]


def test_check_follows_declared_fields_though_only_a_run_can_say_if_a_datetime_has_a_zone(project):
    it = step("parse", format="json", fields={"at": "datetime"})
    steps = {"a": rows({"content": "{}"}), "it": it, "less": step("select", drop=["content"])}
    flow = project.flow(steps, "a -> it -> less")
    assert 'there is no field "content"' in project.command("check", flow, status=2).stderr
