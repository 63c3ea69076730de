"""The XML kernel gives what lxml gives, and reads the usual documents without it."""

from unittest.mock import patch

import pytest
import xml_fuzzing
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from json_fuzzing import outcome

from headrace.formats.xml import compiled, elements
from headrace.formats.xml.reader import XmlReader

ORDER = """
  <order id="7" p:by='a &amp; "b"'>
    <!-- a comment -->
    <tag>x</tag><tag xsi:nil="true"/>
    <p:sum in="EUR">
      1.5
    </p:sum>
    <note xmlns="urn:n"><![CDATA[é<]]>&#x20AC;</note>
  </order>"""
ROW = '{"id":7,"by":"a & \\"b\\"","tag":["x",null],"sum":{"in":"EUR","#text":1.5},"note":"é<€"}'
COUNT = 400


def document(last="", prolog=""):
    return f"{prolog}<orders {xml_fuzzing.ROOT}>{ORDER * COUNT}{last}</orders>"


@settings(max_examples=settings.default.max_examples // 2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_any_document_is_read_alike_by_both_paths_between_guard_pages(seed):
    xml_fuzzing.check(seed)


@pytest.mark.parametrize("charset", ["UTF-8", "ISO-8859-1", "windows-1252"])
def test_only_an_odd_record_goes_to_lxml(charset):
    content = document("<order>a <tag/></order>", f'<?xml version="1.0" encoding="{charset}"?>')
    with (
        patch.object(elements, "records_of", side_effect=AssertionError),
        patch.object(compiled, "fields_of", side_effect=compiled.fields_of) as exact,
        patch.object(compiled, "BLOCK_BYTES", 5000),
    ):
        rows = outcome(XmlReader(), content.encode(charset))[1]
    assert rows[:COUNT] == [(2 + 8 * at, ROW[:-1] + ',"text":null}') for at in range(COUNT)]
    assert (len(rows), exact.call_count) == (COUNT + 1, 1)


def test_a_document_type_that_changes_no_value_needs_no_lxml():
    with patch.object(elements, "records_of", side_effect=AssertionError):
        rows = outcome(XmlReader(), document(prolog=xml_fuzzing.PLAIN_TYPE).encode())[1]
    assert rows == [(9 + 8 * at, ROW) for at in range(COUNT)]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("<order><tag></note></order>", "tag mismatch"),
        ('<order id="1" id="2"/>', "redefined"),
        ('<order xmlns:r="urn:p" p:by="1" r:by="2"/>', "redefined"),
        ("<order>&nbsp;</order>", "nbsp"),
        ("<order>\x01</order>", "not well-formed"),
        ("<order><z:tag/></order>", "prefix z"),
    ],
)
def test_a_fault_at_the_end_of_a_large_document_is_found(last, words):
    message, line = outcome(XmlReader(), document(last).encode())
    assert (words in message, line) == (True, 8 * COUNT + 1)


@pytest.mark.parametrize("kind", ['SYSTEM "{}"', '[<!ENTITY x SYSTEM "{}">]', '[<!ENTITY x "y">]'])
def test_a_large_document_may_use_no_entity_either(tmp_path, kind):
    (path := tmp_path / "defs.dtd").write_text('<!ENTITY x "loaded">')
    content = document("<order>&x;</order>", f"<!DOCTYPE orders {kind.format(path)}>")
    assert "never loaded" in outcome(XmlReader(record="order"), content.encode())[0]


@pytest.mark.parametrize("times", [1, 20_000])
def test_a_records_line_is_that_on_which_its_tag_starts(times):
    content = '\n<?xml version="1.0"?><r>' + '\n<o\n a="1"\n b="2"\n/>' * times + "</r>"
    assert [line for line, _ in outcome(XmlReader(record="o"), content.encode())[1]] == list(range(3, 4 * times, 4))


def test_an_error_row_shows_its_record_with_the_namespaces_that_it_needs():
    reader = XmlReader(fields={"id": {"type": "long"}})
    [(_, _, _, text)] = outcome(reader, document("<order id = 'x'><p:sum></p:sum></order>").encode())[2]
    assert text == f'<order {xml_fuzzing.ROOT} id="x"><p:sum/></order>'
