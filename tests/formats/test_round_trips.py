"""What a format writes, it reads back, and the file does not depend on how the rows were cut into batches."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.data.batch import Batch, Origin
from headrace.data.nested import series_of
from headrace.data.text import json_lines
from headrace.data.types import type_name
from headrace.formats.catalog import reader_class, writer_class
from headrace.formats.core.document import Document
from headrace.formats.core.writer import WriteTarget
from headrace.settings.engine import Engine

TEXT = st.text(' ab<>&"\\\n\r\t]é😀_x0=') | st.sampled_from(
    ["=1+1", "_x0041_", "<r>x</r>", "NA", "007", "\x00", "\x85"]
)
SCALARS = {
    pl.Boolean(): st.booleans(),
    pl.Int64(): st.integers(-(2**63), 2**63 - 1),
    pl.Float64(): st.floats(allow_subnormal=False).map(lambda x: x + 0.0),
    pl.String(): TEXT,
    pl.Decimal(30, 4): st.decimals(-(10**20), 10**20, places=4).map(lambda x: x or Decimal(0)),
    pl.Date(): st.dates(date(1, 1, 2)),
    pl.Datetime("us"): st.datetimes() | st.datetimes().map(lambda t: t.replace(microsecond=123_000)),
    pl.Datetime("us", "UTC"): st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)).map(
        lambda t: t.replace(tzinfo=UTC)
    ),
    pl.Binary(): st.binary(min_size=4, max_size=9),
}
NAMES = st.sampled_from(["a", "b", "Gross Sales", "*", "^a$", "1st", "é😀", "_x0020_", "a:b", "value", "item"])


def nested(inner):
    lists = inner.map(lambda pair: (pl.List(pair[0]), st.lists(st.none() | pair[1], max_size=3)))
    maps = inner.map(lambda pair: (pl.Map(pl.String, pair[0]), st.dictionaries(NAMES, st.none() | pair[1], max_size=2)))
    structs = st.dictionaries(NAMES, inner, min_size=1, max_size=2).map(
        lambda members: (
            pl.Struct({name: dtype for name, (dtype, _) in members.items()}),
            st.fixed_dictionaries({name: st.none() | values for name, (_, values) in members.items()}),
        )
    )
    return lists | maps | structs


FLAT = st.sampled_from(list(SCALARS.items()))
DEEP = st.recursive(FLAT, nested, max_leaves=3)


@st.composite
def frames(draw, types):
    height = draw(st.integers(1, 4))
    columns = [pl.Series("id", range(height))]
    for name, (dtype, values) in draw(st.dictionaries(NAMES, types, min_size=1, max_size=3)).items():
        columns.append(series_of([draw(st.none() | values) for _ in range(height)], dtype).alias(name))
    return pl.DataFrame(columns)


def written(name, frame, batch_rows=100):
    writer, target = writer_class(name)(), WriteTarget()
    writer.fill(writer.output(target, dict(frame.schema)), frame.iter_slices(batch_rows))
    return b"".join(target.parts)


def without_refused(name, frame):
    refusals = writer_class(name)().unwritable_rows(Batch.numbered(frame, Origin("")))
    return frame if refusals is None else frame.filter(~frame["id"].is_in(refusals["row"].implode()))


def read(name, content, **options):
    parts = list(reader_class(name)(**options).table(Document.of(content), None).parts(Engine()))
    assert [row for part in parts for row in part.rejects.rows()] == []
    return [line for part in parts for line in json_lines(part.rows)]


@pytest.mark.parametrize("name", ["csv", "json", "xml", "excel"])
@settings(max_examples=settings().max_examples // 4)
@given(frame=frames(FLAT))
def test_declared_fields_come_back_as_they_were(name, frame):
    frame = without_refused(name, frame)
    fields = {field: {"type": type_name(dtype)} for field, dtype in frame.schema.items()}
    options = {"record": "row"} if name == "xml" else {}
    assert read(name, written(name, frame), fields=fields, **options) == json_lines(frame).to_list()


@pytest.mark.parametrize("name", ["parquet", "avro"])
@settings(max_examples=settings().max_examples // 2)
@given(frame=frames(DEEP))
def test_a_typed_format_gives_back_any_rows_unasked(name, frame):
    assert read(name, written(name, frame)) == json_lines(frame).to_list()


@pytest.mark.parametrize("name", ["csv", "json", "xml", "excel", "parquet", "avro"])
@settings(max_examples=settings().max_examples // 8)
@given(frame=frames(DEEP))
def test_any_rows_can_be_written_and_read_and_batches_leave_no_trace(name, frame):
    frame = without_refused(name, frame)
    content = written(name, frame)
    assert written(name, frame, batch_rows=1) == content
    assert len(read(name, content, **({"record": "row"} if name == "xml" else {}))) == frame.height
