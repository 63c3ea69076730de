"""TPC-H's queries 1, 3 and 5, written by hand: python by_hand.py polars|duckdb q1|q3|q5 TABLES RESULT."""

import sys
from datetime import date
from pathlib import Path

NET = "l_extendedprice * (1 - l_discount)"
SQL = {
    "q1": f"""
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
            sum({NET}) AS sum_disc_price, sum({NET} * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty,
            avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM lineitem WHERE l_shipdate <= DATE '1998-09-02'
        GROUP BY ALL ORDER BY l_returnflag, l_linestatus""",
    "q3": f"""
        SELECT l_orderkey, o_orderdate, o_shippriority, sum({NET}) AS revenue
        FROM customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
        WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY ALL ORDER BY revenue DESC, o_orderdate LIMIT 10""",
    "q5": f"""
        SELECT n_name, sum({NET}) AS revenue
        FROM region JOIN nation ON n_regionkey = r_regionkey JOIN customer ON c_nationkey = n_nationkey
            JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
            JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
        WHERE r_name = 'ASIA' AND o_orderdate BETWEEN DATE '1994-01-01' AND DATE '1994-12-31'
        GROUP BY ALL ORDER BY revenue DESC""",
}


def with_duckdb(query: str, tables: Path, result: Path) -> None:
    import duckdb

    with duckdb.connect() as db:
        for path in tables.glob("*.parquet"):
            db.read_parquet(str(path)).create_view(path.stem)
        db.sql(SQL[query]).write_parquet(str(result))


def with_polars(query: str, tables: Path, result: Path) -> None:
    """Its products of decimals are rounded to two places, so its answers are not compared."""
    import polars as pl
    from polars import col

    def table(name: str) -> pl.LazyFrame:
        return pl.scan_parquet(tables / f"{name}.parquet")

    net = col("l_extendedprice") * (1 - col("l_discount"))
    items = table("lineitem")
    if query == "q1":
        groups = items.filter(col("l_shipdate") <= date(1998, 9, 2)).group_by("l_returnflag", "l_linestatus")
        means = col("l_quantity", "l_extendedprice", "l_discount").mean().name.prefix("avg_")
        sums = {"net": net.sum(), "charge": (net * (1 + col("l_tax"))).sum()}
        plan = groups.agg(col("l_quantity", "l_extendedprice").sum(), means, pl.len(), **sums)
        plan = plan.sort("l_returnflag", "l_linestatus")
    elif query == "q3":
        customers = table("customer").filter(col("c_mktsegment") == "BUILDING")
        orders = table("orders").filter(col("o_orderdate") < date(1995, 3, 15))
        orders = orders.join(customers, left_on="o_custkey", right_on="c_custkey")
        items = items.filter(col("l_shipdate") > date(1995, 3, 15))
        items = items.join(orders, left_on="l_orderkey", right_on="o_orderkey")
        plan = items.group_by("l_orderkey", "o_orderdate", "o_shippriority").agg(revenue=net.sum())
        plan = plan.sort("revenue", "o_orderdate", descending=[True, False]).head(10)
    else:
        region = table("region").filter(col("r_name") == "ASIA")
        nations = table("nation").join(region, left_on="n_regionkey", right_on="r_regionkey")
        customers = table("customer").join(nations, left_on="c_nationkey", right_on="n_nationkey")
        orders = table("orders").filter(col("o_orderdate").is_between(date(1994, 1, 1), date(1994, 12, 31)))
        orders = orders.join(customers, left_on="o_custkey", right_on="c_custkey")
        items = items.join(orders, left_on="l_orderkey", right_on="o_orderkey")
        items = items.join(
            table("supplier"), left_on=["l_suppkey", "c_nationkey"], right_on=["s_suppkey", "s_nationkey"]
        )
        plan = items.group_by("n_name").agg(revenue=net.sum()).sort("revenue", descending=True)
    plan.collect().write_parquet(result)


def compare(ours: Path, theirs: Path) -> None:
    """Raises AssertionError unless decimals, dates and counts are equal, and doubles agree to 12 digits."""
    import polars as pl
    from polars.testing import assert_frame_equal

    found, expected = pl.read_parquet(ours), pl.read_parquet(theirs)
    assert expected.height, "there is nothing to compare"
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-12, abs_tol=0)


if __name__ == "__main__":
    {"polars": with_polars, "duckdb": with_duckdb}[sys.argv[1]](sys.argv[2], *map(Path, sys.argv[3:]))
