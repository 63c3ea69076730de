import json
from functools import partial

import pytest
from support import rows, step, values

from headrace.formats.core.document import Document
from headrace.formats.json.reader import JsonReader
from headrace.settings.engine import Engine

TWO = [{"id": 1, "name": "Café", "tags": ["a"], "at": {"x": 1.5}}, {"id": 2, "name": None, "tags": [], "at": None}]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in TWO) + "\n"
SAVED = {
    "lines": LINES,
    "mark and crlf": "\ufeff" + LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\n  \n"),
    "array": json.dumps(TWO),
    "indented": json.dumps(TWO, indent=2),
    "last comma": json.dumps(TWO)[:-1] + ",]",
    "objects one after another": "\n".join(json.dumps(record, indent=2) for record in TWO),
}


@pytest.fixture
def read(project):
    return partial(project.read, kind="read_json", name="in.json")


@pytest.fixture
def refusal(project):
    return partial(project.refusal, kind="read_json", name="in.json")


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize("form", SAVED)
def test_the_same_rows_however_the_file_was_saved(read, form, name):
    assert read(SAVED[form], name=name) == (TWO, [])


def test_one_object_is_one_row_unless_record_leads_into_it(read, refusal):
    content = json.dumps({"meta": {"items": 1}, "data": {"items": TWO}}, indent=1)
    assert read(content)[0] == [{"meta": {"items": 1}, "data": {"items": TWO}}]
    assert read(content, record="data.items") == (TWO, [])
    assert refusal(content, record="data.item") == 'there is no key "item" for `record`. Did you mean "items"?'


def test_each_bad_record_is_an_error_row_with_its_line(read):
    good, bad = read(b'{"a":1}\n{"a":\n[1]\n{"a":1,"a":2}\n{"a":"\\ud800"}\n{"a":"\xff"}\n{"a":7}', line_field="line")
    assert good == [{"a": 1, "line": 1}, {"a": 7, "line": 7}]
    assert [(row["error_line"], row["error_message"][:22]) for row in bad] == [
        (2, "it is not JSON: expect"),
        (3, "it is not an object, a"),
        (4, 'it has the key "a" twi'),
        (5, "it has half of a surro"),
        (6, "it is not UTF-8 text; "),
    ]


def test_a_bad_item_of_an_array_is_an_error_row(read):
    good, [bad] = read('[\n {"a": 1},\n {"a":\n  x},\n {"a": 3}\n]', line_field="line")
    assert (good, bad["error_line"]) == ([{"a": 1, "line": 2}, {"a": 3, "line": 5}], 3)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[{"a": 1},\n{"a": 2}', "at its end"),
        ('[{"a": 1},', "at its end"),
        ('[{"a": 1}] x', "extra data"),
        ('// note\n[{"a": 1}]', '"// note'),
        ('{\n"a": 1', "at its end"),
    ],
)
def test_a_broken_document_gives_no_rows(refusal, content, words):
    assert words in refusal(content)


def test_no_number_is_rounded(read):
    content = '{"a":12345678901234567890,"b":0.1234567890123456789,"c":9007199254740993,"d":1}\n{"c":0.5,"d":2.5}'
    first = read(content)[0][0]
    assert first == {"a": "12345678901234567890", "b": "0.1234567890123456789", "c": "9007199254740993", "d": 1.0}
    assert read(content, fields={"B": "decimal(20,19)"})[0][0] == {"B": "0.1234567890123456789"}


def test_values_with_no_common_type_become_text(project, read):
    good, _ = read('{"a":1,"b":"x"}\n{"a":"x","b":[1.50]}')
    assert good == [{"a": "1", "b": '"x"'}, {"a": "x", "b": "[1.50]"}]
    assert "field b is JSON text" in project.log


def test_keys_that_are_data_make_a_map(read):
    assert values(read('{"n":{"2023":1}}\n{"n":{"2024":2}}')[0], "n") == [{"2023": 1}, {"2024": 2}]


@pytest.mark.parametrize(
    ("late", "field"), [('{"id":1,"new":2}', "new"), ('{"id":"x"}', "id"), ('{"at":{"y":1}}', "at")]
)
def test_what_the_sample_did_not_show_is_never_dropped(project, late, field):
    project.write("in.jsonl", '{"id":1,"at":{"x":1}}\n' * 60_000 + late)
    flow = project.flow({"it": step("read_json", path="./in.jsonl")})
    said = project.fail(flow, capture=1)
    assert (said.startswith(f"in.jsonl:60001: step it, field {field}:"), "`infer: all`" in said) == (True, True)
    assert project.run(flow, capture=1, overrides=["it.infer=all"])["it.out"] == 60_001


def test_declared_fields_are_converted_and_others_left_out(read, refusal):
    fields = {"id": "string", "n": {"type": "long", "column": "count"}, "day": "date", "tags": "list"}
    good, [bad] = read('{"id":1.50,"count":"7","day":"31.01.2024","tags":[1],"x":1}\n{"count":1.5}', fields=fields)
    assert (good, bad["error_field"]) == ([{"id": "1.50", "n": 7, "day": "2024-01-31", "tags": [1]}], "n")
    assert refusal(LINES, fields={"nme": "string"}) == 'there is no key "nme". Did you mean "name"?'


def test_a_declared_key_may_first_appear_late(project):
    project.write("in.jsonl", '{"id":1}\n' * 200_000 + '{"note":"x"}')
    assert project.run(project.flow({"it": step("read_json", path="./in.jsonl", fields={"note": "string"})}), capture=1)


def test_limits(read, refusal):
    assert "nested more than 40 deep" in read('{"a":' * 41 + "1" + "}" * 41)[1][0]["error_message"]
    assert "nested more than 40 deep" in read('{"a":' + "[" * 10**5 + "]" * 10**5 + "}")[1][0]["error_message"]
    assert "more than 16 MB" in refusal('[{"a":"' + "x" * 17 * 2**20 + '"}]')


def test_writing_gives_an_array_or_lines_by_the_name(project):
    records = [{"x": "NaN", "d": "2024-01-31", "c": "1.5"}, {"x": 2.5, "d": None, "c": None}]
    lines = ['{"x":"NaN","d":"2024-01-31","c":"1.50"}', '{"x":2.5,"d":null,"c":null}']
    for name in ("out.json", "out.jsonl"):
        project.written(records, "write_json", name, {"x": "double", "d": "date", "c": "decimal(3,2)"})
    assert (project.text("out.json"), project.text("out.jsonl")) == (
        f"[\n{lines[0]},\n{lines[1]}\n]\n",
        "\n".join([*lines, ""]),
    )
    project.written([], "write_json", "out.json", {"x": "long"})
    assert project.text("out.json") == "[]\n"


def test_only_lines_can_be_appended_to(project):
    project.write("out.jsonl", '{"a":0}')
    project.written([{"a": 1}], "write_json", "out.jsonl", mode="append")
    assert project.text("out.jsonl") == '{"a":0}\n{"a":1}\n'
    flow = project.flow({"a": rows({"a": 1}), "b": step("write_json", path="./out.json", mode="append")}, "a -> b")
    assert "cannot be appended to" in project.faults(flow)[0]


def test_record_leads_into_each_of_several_objects(read):
    pages = '{"odata.value": [{"n": 1}, {"n": 2}]}\n{"odata.value": null}\n{"odata.value": [{"n": 3}], "more": {}}'
    assert read(pages, record="odata.value", line_field="at")[0] == [
        {"n": 1, "at": 1},
        {"n": 2, "at": 1},
        {"n": 3, "at": 3},
    ]


@pytest.mark.parametrize("times", [1, 200])
def test_a_declared_key_matches_in_any_letter_case_unless_a_record_has_both(read, times):
    assert values(read('{"id":1}\n{"ID":2}\n' * times, fields={"Id": "long"})[0], "Id") == [1, 2] * times
    assert values(read('{"t":1,"T":9}\n{"T":9}\n' * times, fields={"t": "long"})[0], "t") == [1, None] * times


@pytest.mark.parametrize("times", [1, 200])
def test_a_column_can_lead_into_the_record(read, times):
    good, _ = read(
        '{"u":{"sum":1.10}}\n{"u":null}\n' * times, fields={"sum": {"type": "decimal(5,2)", "column": "u.sum"}}
    )
    assert values(good, "sum") == ["1.10", None] * times


def test_one_odd_value_does_not_spoil_a_declared_dict(read):
    good, [bad] = read('{"a":{"x":1}}\n{"a":[5]}\n{"a":{"y":2}}', fields={"a": "dict"})
    assert (values(good, "a"), bad["error_message"]) == (
        [{"x": 1, "y": None}, {"x": None, "y": 2}],
        "[5] is not a dict",
    )


def test_an_empty_list_among_dicts_with_variable_keys_spoils_only_its_own_row(read):
    good, [bad] = read('{"a":{"1":5}}\n{"a":[]}\n{"a":{"2":6}}', fields={"a": "dict"})
    assert (values(good, "a"), bad["error_message"]) == ([{"1": 5}, {"2": 6}], "[] is not a dict")


def test_keys_in_two_letter_cases_are_told_apart_if_even_a_late_record_has_both(read):
    content = '{"t":1}\n{"T":2}\n' * 500 + '{"t":3,"T":4}'
    assert values(read(content, fields={"t": "long"})[0], "t") == [1, None] * 500 + [3]


def test_short_records_with_many_keys_among_them_make_short_batches():
    text = "".join(f'{{"k{n % 400}":1}}\n' for n in range(4000))
    table = JsonReader().table(Document.of(text.encode()), None)
    assert max(len(part.lines) for part in table.parts(Engine(memory="10MB", parallelism=2))) < 300
