import io
import json
from datetime import time, timedelta
from functools import partial

import duckdb
import polars as pl
import pytest
from support import numbers, step, values


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def read(project):
    return partial(project.read, kind="read_parquet", name="in [1].parquet")


def test_other_types_become_the_one_that_holds_them(read):
    content = parquet(
        small=pl.Series([[1]], dtype=pl.Array(pl.Int8, 1)),
        large=pl.Series([2**64 - 1], dtype=pl.UInt64),
        half=pl.Series([0.5], dtype=pl.Float32),
        kind=pl.Series(["x"], dtype=pl.Categorical),
        at=[{"time": time(9, 5), "span": timedelta(hours=1)}],
        by=pl.Series([{1: 2}], dtype=pl.Map(pl.Int32, pl.Int32)),
    )
    at = {"time": "09:05:00", "span": "PT1H"}
    assert read(content)[0] == [
        {"small": [1], "large": str(2**64 - 1), "half": 0.5, "kind": "x", "at": at, "by": {"1": 2}}
    ]


def test_nanoseconds_are_never_cut(read):
    content = parquet(t=pl.Series([1000, 1001]).cast(pl.Datetime("ns")))
    good, [bad] = read(content)
    assert (good, bad["error_line"]) == ([{"t": "1970-01-01T00:00:00.000001"}], 2)
    assert read(content, fields={"t": "string"})[0][1] == {"t": "1970-01-01T00:00:00.000001001"}


def test_declared_fields_are_converted_without_loss(read):
    good, [bad] = read(parquet(N=[1.0, 1.5], other=["a", "b"]), fields={"n": "long"})
    assert (good, bad["error_message"]) == ([{"n": 1}], '"1.5" is not a long')


@pytest.mark.parametrize(("content", "words"), [(b"a,b\n", "not a Parquet file"), (parquet(n=[1])[:-9], "damaged")])
def test_what_is_no_parquet_gives_no_rows(project, content, words):
    assert words in project.refusal(content, kind="read_parquet")


def test_many_batches_make_one_file_in_order(project):
    flow = project.flow({"a": numbers(300_000), "b": step("write_parquet", path="./in [1].parquet")}, "a -> b")
    project.run(flow, capture=1, engine=["batch_rows=7000"])
    assert pl.read_parquet("in [1].parquet", glob=False)["n"].to_list() == list(range(300_000))
    steps = {
        "a": step("read_parquet", path="./in [1].parquet", line_field="at"),
        "b": step("filter", condition="in.at == in.n + 1"),
    }
    assert project.run(project.flow(steps, "a -> b"), capture=1, engine=["batch_rows=7000"])["b.true"] == 300_000


def test_a_failed_run_leaves_no_file(project):
    steps = {
        "a": numbers(50_000),
        "b": step("write_parquet", path="./out.parquet"),
        "c": step("calculate", fields={"x": "1 // (40000 - in.n)"}),
    }
    project.fail(project.flow(steps, "a -> b", "b -> c"), capture=1, engine=["batch_rows=1000"])
    assert project.files() == set()


def test_what_a_database_exports_is_read_or_set_aside(read):
    uuid = "550e8400-e29b-41d4-a716-446655440000"
    fields = f"""'{uuid}'::uuid u, '{{"a":1}}'::json j, encode('é') b"""
    duckdb.sql(f"SELECT {fields}, unnest(['2024-01-31', 'infinity'])::date d").write_parquet("in [1].parquet")
    [row], [bad] = read(None)
    assert (row["u"], row["j"], row["d"]) == (uuid, '{"a":1}', "2024-01-31")
    assert bad["error_message"] == "a date must be in the years 1 to 9999"
    assert read(None, fields={"b": "string"})[0] == [{"b": "é"}] * 2


def test_an_interval_is_refused_by_name_and_can_be_left_out(read):
    duckdb.sql("SELECT 1 n, interval 1 day i").write_parquet("in [1].parquet")
    assert (read(None)[1][0]["error_field"], read(None, fields={"n": "long"})) == ("i", ([{"n": 1}], []))


def test_the_folders_of_a_partitioned_table_give_its_other_fields(project):
    rows = duckdb.sql("FROM (VALUES (2023, 'a/b', 1), (2024, NULL, 2)) t(year, town, n)")
    rows.write_parquet("table", partition_by=["year", "town"])
    good, _ = project.read(None, kind="read_parquet", name="table/**/*.parquet")
    assert good == [{"n": 1, "year": 2023, "town": "a/b"}, {"n": 2, "year": 2024, "town": None}]


def test_an_unknown_zone_is_still_an_error_row_once_parquet_has_been_read(project):
    pl.DataFrame({"zone": ["Asia/Tokyo", "Venus/Base"]}).write_parquet(project.folder / "in.parquet")
    clock = 'time.formatter("HH:mm")(time.same_instant_at_zone(2024-07-01T12:00:00Z, in.zone))'
    steps = {"source": step("read_parquet", path="./in.parquet"), "it": step("calculate", fields={"at": clock})}
    [summary] = project.json("run", project.flow(steps | {"bad": step("dummy")}, "source -> it", "it.error -> bad"))
    assert (summary["gates"]["it.out"], summary["gates"]["it.error"]) == (1, 1)


def with_range_index(name, start, stop, step):
    index = {"kind": "range", "name": name, "start": start, "stop": stop, "step": step}
    pl.DataFrame({"n": [7, 8, 9]}).write_parquet(
        content := io.BytesIO(), metadata={"pandas": json.dumps({"index_columns": [index]})}
    )
    return content.getvalue()


def test_a_named_index_that_pandas_stored_as_a_range_is_a_field(read):
    good, _ = read(with_range_index("year", 2020, 2005, -5), engine=["batch_rows=2"])
    assert good == [{"n": 7, "year": 2020}, {"n": 8, "year": 2015}, {"n": 9, "year": 2010}]
    assert read(None, fields={"year": "long"})[0] == [{"year": 2020}, {"year": 2015}, {"year": 2010}]


@pytest.mark.parametrize(("name", "stop"), [(None, 3), ("n", 3), ("of more rows", 50)])
def test_any_other_range_is_not_a_field(read, name, stop):
    assert read(with_range_index(name, 0, stop, 1)) == ([{"n": 7}, {"n": 8}, {"n": 9}], [])


def test_a_period_of_pandas_is_not_read_as_its_count_unasked(read):
    months = pl.Series([648]).ext.to(pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}'))
    good, [bad] = read(parquet(n=[1], month=months))
    assert (good, bad["error_field"]) == ([], "month")
    assert values(read(None, fields={"month": "long"})[0], "month") == [648]
