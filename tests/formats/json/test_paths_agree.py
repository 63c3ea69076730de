"""The kernels and the exact parser give one answer, and that is what Python's json module reads."""

import gc
import json
import pickle
import random
import weakref
from unittest.mock import patch

import csv_cases
import json_fuzzing
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from json_fuzzing import kernels, outcome

from headrace.formats.core.document import Document
from headrace.formats.json import columns
from headrace.formats.json.exact import is_double
from headrace.formats.json.reader import JsonReader
from headrace.kernels import buffers
from headrace.kernels.buffers import exported
from headrace.settings.engine import Engine

SEEDS = st.integers(0, 2**32)


def read(text, sample=2**20, **settings):
    """The schema, the rows and the number of rejects."""
    schema, rows, rejects, _ = outcome(JsonReader(**settings), text.encode(), sample)
    return schema, [row for _, row in rows], len(rejects)


@settings(max_examples=settings.default.max_examples // 2, phases=[Phase.generate])
@given(SEEDS)
def test_any_file_is_read_alike_by_both_paths_between_guard_pages(seed):
    json_fuzzing.check(seed)


def is_json(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


@settings(max_examples=settings.default.max_examples // 5, phases=[Phase.generate])
@given(SEEDS, st.sampled_from([2**20, 70]), st.booleans())
def test_an_array_and_its_objects_one_after_another_read_as_their_lines_do(seed, sample, is_compiled):
    make = json_fuzzing.a_maker(random.Random(seed), 0)
    records = list(filter(is_json, (make() for _ in range(6))))
    array = "[" + ",\n".join(records) + "]"
    with kernels(is_compiled):
        expected = read("\n".join(records), lines=True)
        assert read(array, sample, infer="all") == expected
        assert read("\n".join(records), sample, infer="all", lines=False) == expected
        assert read('{"a":[{"b":1}],"b":' + array + ',"c":"]"}', sample, infer="all", record="b") == expected


@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text(), st.integers(-(2**63), 2**63 - 1)),
        min_size=1,
    )
)
def test_what_pythons_json_module_writes_is_read_back(values):
    records = [{"x": x, "s": "_" + s, "n": n} for x, s, n in values]
    with kernels(are_used=True):
        _, rows, rejects = read("\n".join(map(json.dumps, records)), lines=True)
    assert (list(map(json.loads, rows)), rejects) == (records, 0)


def decoded(good, late, **settings):
    """The rows of a file in which some lines follow the sample, and how many of them the exact parser read."""
    table = JsonReader(**settings).table(Document.of(good.encode() * 200), None)
    table.records = table.records._replace(document=Document.of((good * 200 + late).encode()))
    with patch.object(columns, "record_of", side_effect=columns.record_of) as exact:
        return pl.concat(part.rows for part in table.parts(Engine()))[200:], exact.call_count


def test_the_kernel_takes_only_the_numbers_that_a_double_holds_and_rounds_them_as_python_does():
    chance = random.Random(1)
    texts = [csv_cases.a_double(chance) for _ in range(5000)]
    texts += [f"{chance.random() * 10 ** chance.randint(-30, 9):.{chance.randint(15, 19)}g}" for _ in range(5000)]
    texts = [text for text in texts if "." in text and is_json(f'{{"x":{text}}}')]
    rows, by_exact_parser = decoded('{"x":1.5,"padding":"of the line"}\n', "".join(f'{{"x":{x}}}\n' for x in texts))
    assert rows["x"].to_list() == [float(text) for text in texts if is_double(text)]
    assert by_exact_parser < len(texts) / 2


GOOD = '{"id":1,"tags":["a","b"],"at":{"x":1.5},"by_year":{"2024":true},"any":[1]}\n{"any":"a"}\n'


@pytest.mark.parametrize(
    ("line", "by_exact_parser"),
    [
        ('{"at": {"x": 0.30000000000000004}, "tags": ["\\u00e9\\n"], "id": 1}', 0),
        ('{"at":{"x":0.10000000000000001},"new":null}', 0),
        ('{"by_year":{"1999":false,"2000":null},"any":{"a":[{}]},"at":{"x":NaN}}', 0),
        ('{"id":1,"id":2}', 1),
        ('{"by_year":{"1":true,"\\u0031":true}}', 1),
        ('{"any":{"a":1,"a":1}}', 1),
        ('{"any":' + "[" * 39 + "]" * 39 + "}", 0),
        ('{"any":' + "[" * 40 + "]" * 40 + "}", 1),
        ('{"id":1,"tags":["a"', 1),
    ],
)
def test_only_the_odd_lines_go_to_the_exact_parser(line, by_exact_parser):
    rows, count = decoded(GOOD, line)
    assert (count, rows.height) == (by_exact_parser, 201 - by_exact_parser)


def test_declared_fields_need_no_exact_parser_for_new_keys_unless_those_are_theirs_in_another_case():
    fields = {"id": {"type": "long"}, "at": {"type": "dict"}, "x": {"type": "decimal(3,2)", "column": "at.x"}}
    rows, count = decoded(GOOD, '{"new":{"id":[]},"id":2,"at":{"x":1.25}}\n{"ID":3}', fields=fields)
    assert (rows["id"][-2:].to_list(), str(rows["x"][-2]), count) == ([2, 3], "1.25", 1)


def test_lists_may_be_far_longer_than_those_before():
    rows, count = decoded(GOOD, json.dumps({"tags": ["more than twelve bytes"] * 5000}))
    assert (rows["tags"][-1].to_list(), count) == (["more than twelve bytes"] * 5000, 0)


def test_a_table_that_has_used_the_kernel_can_be_sent_to_a_worker():
    table = JsonReader().table(Document.of(GOOD.encode() * 200), None)
    [before] = table.parts(Engine())
    [after] = pickle.loads(pickle.dumps(table)).parts(Engine())
    assert (after.rows.height, after.rows.equals(before.rows)) == (400, True)


def test_a_field_keeps_no_other_fields_buffers_alive():
    made, allocate = [], buffers.allocate

    def noting(count, dtype):
        made.append(weakref.ref(array := allocate(count, dtype)))
        return array

    table = JsonReader().table(Document.of(GOOD.encode() * 200), None)
    with patch.object(buffers, "allocate", noting):
        [ids] = [part.rows["id"] for part in table.parts(Engine())]
    del table
    gc.collect()
    # Its values, and the bits that say which are nil.
    assert (ids.sum(), sum(each() is not None for each in made)) == (200, 2)


def test_a_field_does_not_keep_the_texts_of_the_others_in_memory():
    content = (json.dumps({"short": "a text of some length", "long": "x" * 1000}) + "\n").encode() * 2000
    [part] = JsonReader().table(Document.of(content), None).parts(Engine())
    assert sum(map(len, exported(part.rows["short"]).texts)) < len(content) / 10
