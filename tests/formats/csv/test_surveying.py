"""Passing over the blocks that keep to a field's habit must give the types that looking at every value does."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from headrace.data.types import LONG
from headrace.formats.core.document import Document
from headrace.formats.csv import blocks, reader, type_inference
from headrace.formats.csv.reader import CsvReader
from headrace.formats.inference.schema import SchemaInference

SPELLINGS = [
    *("7", "-12", "007", "+7", "999999999999999", "1000000000000000", "12345678901234567", "99999999999999999999"),
    *("1.5", "1.234", "1,5", "1,234", "1,234.5", "1.234,5", "1,234,567", "1 234", "1.2345678901234567891", "NaN"),
    *("true", "FALSE", "2024-01-31", "2024-02-30", "2024-01-31T10:00:00", "2024-01-31T10:00:00Z"),
    *("01/02/2024", "31/01/2024", "01/31/2024", "31.01.2024", "abc", "", "NA", '"a\n1;2\nb"'),
]
ROWS = 8
# What a case costs is its number of blocks. With two threads, the last two go by habits that the first ones changed.
BLOCKS, THREADS = 4, 2
columns = st.tuples(
    st.sampled_from(SPELLINGS), st.dictionaries(st.integers(1, ROWS - 1), st.sampled_from(SPELLINGS), max_size=3)
)


@given(st.lists(columns, min_size=1, max_size=3), st.sampled_from([1, 2**15]))
@example([("7", {2: "12345678901234567", 7: "1.5"})], 1)
def test_habits_change_no_type(fields, least_compiled_bytes):
    lines = [";".join([str(row), *(odd.get(row, usual) for usual, odd in fields)]) for row in range(ROWS)]
    file = Document.of("\n".join([";".join("wxyz"[: len(fields) + 1]), *lines]).encode())
    settings = CsvReader(infer="all", separator=";", quote='"', skip_rows=0, header=True, extra_rows="keep")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "SAMPLE_BYTES", 1)
        patch.setattr(type_inference, "BLOCK_BYTES", file.size // BLOCKS)
        patch.setattr(type_inference, "_MOST_THREADS", THREADS)
        patch.setattr(blocks, "LEAST_COMPILED_BYTES", least_compiled_bytes)
        quick = settings.table(file, None)
        patch.setattr(SchemaInference, "inferred_formats", lambda self: {})
        thorough = settings.table(file, None)
    assert quick.conversions == thorough.conversions
    assert quick.found.settings == thorough.found.settings


def test_a_nameless_last_column_of_longs_is_kept_when_all_blocks_are_surveyed(monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_BYTES", 30)
    monkeypatch.setattr(blocks, "LEAST_COMPILED_BYTES", 1)
    table = CsvReader(infer="all").table(Document.of(b"a,\n" + b"1,20\n" * 20), None)
    assert table.schema == {"a": LONG, "column_1": LONG}
