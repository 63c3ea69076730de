"""The validate flow written by hand: python peers.py polars|duckdb|pandas FILE FOLDER.

None of these checks a record, counts rows, keeps samples or syncs its output.
"""

import sys
from functools import partial
from pathlib import Path

LIMITS = {"year": (1960, 2050), "score": (0, 100)}


def with_polars(source: Path, folder: Path) -> None:
    import polars as pl

    checks = {
        f"{name}_check": pl.when(~pl.col(name).is_between(*limits))
        .then(pl.format(f"invalid {name}: {{}}", name))
        .otherwise(pl.lit("ok"))
        for name, limits in LIMITS.items()
    }
    dates = {"schema_overrides": {"released": pl.Date}}
    scan, sink = {
        ".csv": (partial(pl.scan_csv, **dates), pl.LazyFrame.sink_csv),
        ".jsonl": (partial(pl.scan_ndjson, **dates), pl.LazyFrame.sink_ndjson),
        ".parquet": (pl.scan_parquet, pl.LazyFrame.sink_parquet),
    }[source.suffix]
    checked = scan(source).with_columns(**checks)
    is_valid = pl.all_horizontal(pl.col(name) == "ok" for name in checks)
    parts = {f"valid{source.suffix}": is_valid, f"invalid{source.suffix}": ~is_valid}
    sinks = [sink(checked.filter(part), folder / name, lazy=True) for name, part in parts.items()]
    pl.collect_all(sinks, engine="streaming")


def with_duckdb(source: Path, folder: Path) -> None:
    import duckdb

    checks = ", ".join(
        f"CASE WHEN {name} BETWEEN {low} AND {high} THEN 'ok' ELSE 'invalid {name}: ' || {name} END AS {name}_check"
        for name, (low, high) in LIMITS.items()
    )
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.read_csv(str(source)).select(f"*, {checks}").to_table("checked")
        for name, is_valid in (("valid.csv", True), ("invalid.csv", False)):
            db.sql(f"FROM checked WHERE (year_check = 'ok' AND score_check = 'ok') = {is_valid}").write_csv(
                str(folder / name)
            )


def with_pandas(source: Path, folder: Path) -> None:
    import pandas as pd

    films = pd.read_csv(source, parse_dates=["released"])
    for name, limits in LIMITS.items():
        wrong = films[name][~films[name].between(*limits)]
        films[f"{name}_check"] = (f"invalid {name}: " + wrong.astype(str)).reindex(films.index, fill_value="ok")
    is_valid = films["year_check"].eq("ok") & films["score_check"].eq("ok")
    for name, part in (("valid.csv", is_valid), ("invalid.csv", ~is_valid)):
        films[part].to_csv(folder / name, index=False)


if __name__ == "__main__":
    {"polars": with_polars, "duckdb": with_duckdb, "pandas": with_pandas}[sys.argv[1]](*map(Path, sys.argv[2:]))
