"""The kernels give what the exact parser and Polars' writer give, and touch no memory outside their buffers."""

import random
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import csv_cases
import csv_fuzzing
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from headrace.data.batch import Batch, Origin
from headrace.data.types import BOOLEAN, DATE, DATETIME, DOUBLE, LONG, STRING
from headrace.formats.core.document import Document
from headrace.formats.core.table import RECORD_COLUMN
from headrace.formats.core.text_fields import Conversion, convert
from headrace.formats.csv import blocks, compiled_reading
from headrace.formats.csv.compiled_writing import encode_lines
from headrace.formats.csv.dialect import Decoding, Dialect, RecordSpec
from headrace.formats.inference.numbers import NumberFormat
from headrace.kernels.buffers import exported


@pytest.fixture
def proven(monkeypatch):
    """Gives the rows that the kernel itself makes of some lines of one column."""
    monkeypatch.setattr(blocks, "LEAST_COMPILED_BYTES", 1)
    monkeypatch.setattr(compiled_reading, "ROWS_FOR_A_MISS", 0)

    def rows(texts, conversion):
        file = Document.of(b"\n".join(text if isinstance(text, bytes) else text.encode() for text in texts))
        decoding = Decoding({0: conversion}, set(), record=[0], separator=b",")
        found = blocks.read_records(file, 0, file.size, RecordSpec(Dialect(b";"), 1, (0,)), decoding)
        return pl.concat(part for part in found.parts if RECORD_COLUMN in part.columns)

    return rows


@settings(max_examples=settings.default.max_examples // 2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_any_file_is_read_and_written_alike_at_any_block_size_between_guard_pages(seed):
    csv_fuzzing.check(seed)


@pytest.mark.slow
def test_no_access_is_out_of_bounds():
    words = [sys.executable, csv_fuzzing.__file__, "--bounds-checks", "--cases", "100"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.stdout.endswith("100 files gave the same results\n"), done.stderr


@pytest.mark.parametrize(
    ("conversion", "text", "value", "record"),
    [
        (Conversion(LONG), "-9223372036854775807", -(2**63) + 1, None),
        (Conversion(LONG), ' "12" ', 12, "12"),
        (Conversion(LONG), "N/A", None, ""),
        (Conversion(DOUBLE), "19.90", 19.9, None),
        (Conversion(DOUBLE, is_inferred=True), "0.30000000000000004", 0.1 + 0.2, None),
        (Conversion(DOUBLE, is_inferred=True), "6.02214076E+23", 6.02214076e23, None),
        (Conversion(DOUBLE, is_inferred=True), "1.2345678901234567e-200", 1.2345678901234567e-200, None),
        (Conversion(DOUBLE, number_format=NumberFormat(",")), "-12,50", -12.5, "-12.5"),
        (Conversion(pl.Decimal(6, 3)), "-1.5", Decimal("-1.500"), None),
        (Conversion(DATE), "2024-02-29", date(2024, 2, 29), None),
        (Conversion(DATETIME), "1969-12-31 23:59:59.25-02:30", datetime(1970, 1, 1, 2, 29, 59, 250_000, UTC), None),
        (Conversion(BOOLEAN), "False", False, "false"),
        (Conversion(STRING), '"a;b"', "a;b", "a;b"),
        (Conversion(STRING), 'a, "b"', 'a, "b"', '"a, ""b"""'),
    ],
)
def test_the_kernel_itself_reads_usual_values(proven, conversion, text, value, record):
    assert proven([text], conversion).rows() == [(value, text if record is None else record, 0)]


@pytest.mark.parametrize("is_inferred", [True, False])
def test_doubles_are_rounded_as_python_rounds_them(proven, is_inferred):
    chance, conversion = random.Random(1), Conversion(DOUBLE, is_inferred=is_inferred)
    texts = pl.Series([csv_cases.a_double(chance) for _ in range(20_000)])
    rows = proven(texts, conversion)
    accepted = texts.gather(rows["line"])
    assert len(accepted) > len(texts) / 2
    assert rows["0"].to_list() == [float(text) for text in accepted]
    assert convert({"x": accepted}, {"x": conversion}, len(accepted))[1] is None


def test_a_decoded_text_does_not_keep_its_block_in_memory():
    file = Document.of((b"a text of some length," + b"x" * 1000 + b"\n") * 2000)
    shape, decoding = RecordSpec(Dialect(), 2, (0, 1)), Decoding({}, set(), unused=[1])
    [part] = blocks.read_records(file, 0, file.size, shape, decoding).parts
    assert sum(map(len, exported(part["0"]).texts)) < file.size / 10


def test_selected_rows_are_written_where_polars_has_indexes_of_64_bits(monkeypatch):
    monkeypatch.setattr(pl, "get_index_type", lambda: pl.UInt64)
    batch = Batch.numbered(pl.DataFrame({"n": [10, 11, 12]}), Origin("")).gather(pl.Series([2, 1]))
    assert b"".join(encode_lines(batch, ["n"], ",", "\n")) == b"12\n11\n"


def test_just_the_bytes_that_python_decodes_are_utf8(proven):
    edges = [0x41, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    texts = [bytes([a, b, c, d]) for a in edges for b in edges for c in edges[:9] for d in (0x41, 0x80, 0xC2)]
    valid = [text for text in texts if text.decode(errors="replace").encode() == text]
    assert [text.encode() for text in proven(texts, Conversion(STRING))["0"]] == valid
