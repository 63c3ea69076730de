"""Row groups and batches are limited by their bytes, and the values stay right."""

import io
from datetime import time
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from headrace.formats.core.document import Document
from headrace.formats.core.writer import WriteTarget
from headrace.formats.parquet import table as parquet_table
from headrace.formats.parquet.footer import Footer, OffsetIndexField, PageLocationField, byte_range
from headrace.formats.parquet.reader import ParquetReader
from headrace.formats.parquet.thrift import ThriftDecoder
from headrace.formats.parquet.writer import ParquetWriter
from headrace.settings.engine import Engine

ENGINE = Engine(memory="4MB", parallelism=1)
ROWS = 3000


def texts(sizes):
    return pl.DataFrame({"text": [str(at).ljust(size, "x") for at, size in enumerate(sizes)]}).with_row_index("n")


def written(frames, memory="64MB"):
    writer, target = ParquetWriter(), WriteTarget(engine=Engine(memory=memory))
    writer.fill(writer.output(target, frames[0].schema), frames)
    return b"".join(target.parts)


def heights(content):
    return Footer(Document.of(content)).heights


def test_narrow_rows_fill_row_groups_by_their_number():
    frame = pl.select(n=pl.int_range(300_000))
    assert heights(written(list(frame.iter_slices(70_000)))) == [122_880, 122_880, 54_240]


def test_row_groups_get_shorter_where_rows_get_larger():
    frame = texts([5] * 2000 + [20_000] * 1000)
    content = written(list(frame.iter_slices(700)))
    totals = Footer(Document.of(content)).group_totals
    assert (totals[0][0] >= 2000, max(size for _, size in totals) <= 4.1 * 2**20) == (True, True)
    assert_frame_equal(pl.read_parquet(content), frame)


@pytest.mark.parametrize("is_nested", [False, True])
def test_the_bytes_do_not_depend_on_how_uneven_rows_came_in_batches(is_nested):
    frame = texts([at**3 % 101 * 90 if at % 7 else 20_000 for at in range(ROWS)])
    value = pl.struct(items=pl.concat_list("text"), odd=pl.col("n") % 2 == 1) if is_nested else pl.col("text")
    frame = frame.with_columns(text=pl.when(pl.col("n") % 5 > 0).then(value))
    contents = [written(list(frame.iter_slices(rows))) for rows in (ROWS, 700, 33)]
    assert len(heights(contents[0])) > 2
    assert [*map(heights, contents)] == [heights(contents[0])] * 3
    assert len(set(contents)) == 1


def test_a_row_that_is_larger_than_a_row_group_is_written_alone():
    assert heights(written([texts([5, 5_000_000, 5_000_000, 5])])) == [1, 1, 1, 1]


def test_joined_row_groups_keep_their_statistics_and_page_indexes(project):
    content = written([texts([20_000] * 500)])
    Path("out.parquet").write_bytes(content)
    assert duckdb.sql("SELECT text[:4] FROM 'out.parquet' WHERE n = 499").fetchall() == [("499x",)]
    assert duckdb.sql(
        "SELECT max(stats_max_value::int) FROM parquet_metadata('out.parquet') WHERE column_id = 0"
    ).fetchall() == [(499,)]
    last = Footer(Document.of(content)).groups[-1][1][-1]
    pages = ThriftDecoder(content, last[4]).struct()[OffsetIndexField.PAGE_LOCATIONS]
    assert pages[-1][PageLocationField.OFFSET] + pages[-1][2] == byte_range(last[3])[1]


@pytest.fixture(scope="module")
def uneven():
    n = pl.col("n").cast(pl.Int64)
    return texts([5] * 1200 + [2000] * (ROWS - 1200)).select(
        n,
        text=pl.when(n % 7 > 0).then("text"),
        kind=(n % 3).cast(pl.String),
        items=pl.int_ranges(n % 50),
        pair=pl.struct(a=n, b=-n),
    )


def by_polars(**options):
    return lambda frame, path: frame.write_parquet(path, **options)


def by_duckdb(options):
    def write(frame, path):
        frame.write_parquet("plain.parquet")
        duckdb.execute(f"COPY (FROM 'plain.parquet') TO '{path}' ({options})")

    return write


@pytest.fixture(
    params=[
        pytest.param(by_polars(row_group_size=ROWS, data_page_size=20_000), id="one row group"),
        pytest.param(by_polars(row_group_size=1100, data_page_size=20_000), id="some large row groups"),
        pytest.param(by_polars(row_group_size=50), id="small row groups"),
        pytest.param(by_duckdb("COMPRESSION snappy"), id="one large page"),
        pytest.param(by_duckdb("PARQUET_VERSION v2, COMPRESSION zstd"), id="delta encodings"),
    ]
)
def table(request, project, uneven):
    request.param(uneven, "in.parquet")
    return opened(Path("in.parquet"))


def opened(source):
    return ParquetReader().table(Document.of(source), None)


def frames_of(table, splits):
    return [table.read(split)[0] for split in splits]


def as_bytes(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(("splits", "batches"), [("splits", 1.5), ("remote_splits", 4)])
def test_batches_stay_small_where_later_rows_are_large(table, uneven, splits, batches):
    frames = frames_of(table, getattr(table, splits)(ENGINE))
    assert max(frame.estimated_size() for frame in frames) <= batches * ENGINE.batch_bytes
    assert_frame_equal(pl.concat(frames), uneven)


def test_scattered_rows_are_fetched_a_part_at_a_time(table, uneven, monkeypatch):
    monkeypatch.setattr(parquet_table, "FETCH_MEMORY", ENGINE.memory)
    monkeypatch.setattr(parquet_table, "FETCHED_BYTES", 500_000)
    monkeypatch.setattr("headrace.formats.parquet.gathering.FETCHED_BYTES", 500_000)
    rows = [0, 1, 1099, 1100, 1777, 2200, ROWS - 1]
    assert_frame_equal(table.fetch(pl.Series(rows) + 1, uneven.columns), uneven[rows])


@pytest.mark.parametrize("splits", ["splits", "remote_splits"])
def test_a_large_row_group_is_read_once_and_in_small_parts(project, uneven, monkeypatch, splits):
    uneven.write_parquet(path := Path("in.parquet"), data_page_size=20_000, compression="uncompressed")
    table, sizes, read = opened(path), [], Document.read
    monkeypatch.setattr(
        Document, "read", lambda self, start, stop: sizes.append(stop - start) or read(self, start, stop)
    )
    frames_of(table, getattr(table, splits)(ENGINE))
    assert max(sizes) < ENGINE.batch_bytes
    assert 0.9 < sum(sizes) / path.stat().st_size < 1.2


def test_long_values_of_a_dictionary_count_in_every_row():
    frame = pl.DataFrame({"text": ["a"] * 1200 + ["b" * 2000] * 1800})
    table = opened(as_bytes(frame))
    frames = frames_of(table, table.splits(ENGINE))
    assert max(each.estimated_size() for each in frames) <= 1.5 * ENGINE.batch_bytes
    assert_frame_equal(pl.concat(frames), frame)


def test_times_are_decoded_in_a_large_row_group():
    table = opened(as_bytes(texts([2000] * 1000).with_columns(at=time(9, 5))))
    assert pl.concat(frames_of(table, table.splits(ENGINE)))["at"].to_list() == ["09:05:00"] * 1000


def test_each_skipped_row_is_in_one_batch(table, uneven):
    table = table.scanning(["n", "text"], [pl.col("n") % 2 == 0])
    splits = list(table.splits(ENGINE))
    assert [number for split in splits for number in split.scanned] == list(range(1, ROWS + 1))
    assert set(range(0, ROWS, 2)) <= set(pl.concat(frames_of(table, splits))["n"])


def test_the_footer_is_not_decoded_for_small_row_groups(project, uneven, monkeypatch):
    uneven.write_parquet(path := Path("in.parquet"), row_group_size=50)
    monkeypatch.delattr(Footer, "whole")
    table = opened(path)
    assert sum(map(len, frames_of(table, table.splits(ENGINE)))) == ROWS
