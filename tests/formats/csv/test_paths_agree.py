"""The reading kernel and the exact parser give one answer, wherever the blocks are cut."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from headrace.formats.core.document import Document
from headrace.formats.csv import blocks, reader, records

ODD = [b'"', b'""', b",", b"\n", b"\r", b"\r\n", b" ", b" " * 70, b"\t", b"\xff", b"\xef\xbb\xbf", b"x^", b"\0", b";"]
TIDY = [b"1", b"-20", b"0", b"", b"a", b"a b", "é".encode(), b'"a,b"', b'""', b'"q""q"', b'"7"', b"9223372036854775807"]
NEARLY = [
    b"007",
    b"+7",
    b"-0",
    b"NA",
    b"1e3",
    b"2.5",
    b" 7",
    b'" 7"',
    b' "a" ',
    b'"two\nlines"',
    b'5" disk',
    b'5"a,b"',
    b'"a"\t',
    b"Total",
    b'"a\\"b"',
    b"a\\,b",
    b'"\\\\"',
    b"\\",
    b'"\n1,2\n"',
]

scraps = st.lists(st.sampled_from(ODD + TIDY), max_size=4).map(b"".join)


@st.composite
def files(draw):
    width = draw(st.integers(1, 3))
    cell = draw(
        st.sampled_from(
            [
                st.sampled_from(TIDY[:4] * 5 + NEARLY[:6]),
                st.sampled_from(TIDY),
                st.sampled_from(TIDY * 2 + NEARLY),
                st.sampled_from(TIDY + NEARLY) | scraps,
            ]
        )
    )
    widths = st.sampled_from(draw(st.sampled_from([[width], [width] * 5 + [width - 1, width + 1]])))
    lines = [b",".join(draw(cell) for _ in range(draw(widths))) for _ in range(draw(st.integers(0, 12)))]
    eol = draw(st.sampled_from([b"\n", b"\n", b"\r\n", b"\r"]))
    names = draw(st.sampled_from([[b"a", b"b", b"c"], [b"a", b"b", b""]]))
    top = [b",".join(names[:width]), b",".join([b"1"] * width)]
    return eol.join([*top, *lines]) + draw(st.sampled_from([eol, b""]))


def read(path, settings, block_bytes, least_compiled):
    # A short sample infers longs, which the lines after it then break.
    with patch.object(blocks, "LEAST_COMPILED_BYTES", least_compiled), patch.object(reader, "SAMPLE_BYTES", 1):
        table = reader.CsvReader(separator=",", **{"skip_rows": 0, **settings}).table(Document.of(path), None)
        found, cursor = {"out": [], "error": []}, None
        start, size = table.layout.start, table.file.size
        for at in range(start, max(start + 1, size), block_bytes):
            split = at, min(size, at + block_bytes)
            part, cursor = table.finalise(split, table.read(split), cursor)
            found["out"] += part.rows.with_columns(part.lines).rows()
            found["error"] += part.rejects.rows()
    return found, cursor


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("csv") / "in.csv"


SETTINGS = [
    {},
    {"keep_blank": True},
    {"fields": {"a": {"type": "string"}}},
    {"fields": {"a": {"type": "long"}}},
    {"escape": "backslash"},
    {"quote": "none"},
    {"short_rows": "pad"},
    {"short_rows": "pad", "fields": {"a": {"type": "long"}}},
]


@pytest.mark.slow
@given(files(), st.sampled_from(SETTINGS), st.integers(1, 200))
@example(b"a,b\n1,1\n1\n1,2,3\n", {}, 200)
@example(b"a,b\n1,1\n1\n1,2,3\n", SETTINGS[2], 200)
@example(b"a,b\n1,1\n007,1\n1\n", {}, 200)
@example(b"a,b\nx\x01,1\n\xef\xbb\xbfy,2\n", {}, 1)
def test_any_file_reads_alike_by_both_paths_at_any_block_size(path, content, settings, block_bytes):
    path.write_bytes(content)
    expected = read(path, settings, 10**9, least_compiled=10**9)
    assert read(path, settings, 10**9, least_compiled=1) == expected
    assert read(path, settings, block_bytes, least_compiled=1) == expected
    assert read(path, settings, block_bytes, least_compiled=10**9) == expected


@given(st.lists(st.lists(st.text(' ab,"\n\ré', min_size=1), min_size=2, max_size=2), max_size=10), st.integers(1, 60))
def test_what_pythons_csv_module_writes_is_read_back(path, table_rows, block_bytes):
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_ALL).writerows([["a", "b"], *table_rows])
    path.write_bytes(written.getvalue().encode())
    settings = {"fields": {name: {"type": "string"} for name in "ab"}, "extra_rows": "keep"}
    found, _ = read(path, settings, block_bytes, least_compiled=1)
    assert ([list(row[:2]) for row in found["out"]], found["error"]) == (table_rows, [])


@pytest.mark.parametrize(
    ("line", "by_exact_parser"),
    [
        (b'1,"a,""b""",c\r\n', 0),
        (b'1,"two\nlines",c\n', 0),
        (b' 1 ,  "padded" , c \n', 0),
        (b"\n,,\n", 0),
        (b"1,short\n", 1),
        (b'1,5" disk,c\n', 0),
        (b'NA,"a"\t,c\n', 0),
        (b"x,a,c\n", 1),
        (b"1,\xff,c\n", 1),
        (b'1,9.50"Socks, wool"\n', 1),
        (b'1,"open,c\n', 1),
    ],
)
def test_only_the_bad_lines_go_to_the_exact_parser(path, line, by_exact_parser):
    good = b'1,"a, b",c\n' * 5000
    path.write_bytes(b"a,b,c\n" + good + line + good)
    with patch.object(records.RecordCollector, "take", autospec=True, side_effect=records.RecordCollector.take) as take:
        found, _ = read(path, {}, 10**9, least_compiled=1)
    assert take.call_count == by_exact_parser
    assert len(found["out"]) >= 10_000
