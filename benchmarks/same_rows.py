"""Fails unless two files of Parquet or JSON Lines have the same rows in the same order: python same_rows.py A B."""

import sys

import polars as pl


def digest(name: str) -> int:
    rows = pl.scan_parquet(name) if name.endswith(".parquet") else pl.scan_ndjson(name)
    return rows.with_row_index().select(pl.struct(pl.all()).hash().sum()).collect(engine="streaming").item()


if __name__ == "__main__":
    sys.exit(digest(sys.argv[1]) != digest(sys.argv[2]))
