"""Measures files as people save them and the other formats, and prints those tables of docs/performance.md."""

import argparse
import filecmp
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from run import HERE, Command, compare, make_input, split

READERS = {"csv": "csv", "jsonl": "json", "parquet": "parquet", "xml": "xml", "avro": "avro"}
# Making these inputs takes long, so they get fewer rows.
ROW_DIVISORS = {"xml": 20, "avro": 10}


def split_as(suffix: str, source: Path, folder: Path) -> Command:
    sets = [f"films.type=read_{READERS[suffix]}"]
    for name in ("valid", "invalid"):
        sets += [f"{name}.type=write_{READERS[suffix]}", f"{name}.path={folder / name}.{suffix}"]
    return [*split(source, folder), *(word for each in sets for word in ("--set", each))]


def as_people_save_it(rows: int, scratch: Path, rounds: int) -> None:
    forms = {
        "Clean": "csv",
        "One bad row in 100,000": "bad.csv",
        "Semicolons and decimal commas": "german.csv",
        "A space after every separator": "spaced.csv",
    }
    commands = {title: split(make_input(rows, scratch, form), scratch / form) for title, form in forms.items()}
    compare(f"{rows:,} rows of CSV", commands, rounds)
    for form in ("german.csv", "spaced.csv"):
        if not filecmp.cmp(scratch / "csv/valid.csv", scratch / form / "valid.csv", shallow=False):
            sys.exit(f"{form} gave other rows than the clean file")
    with (scratch / "bad.csv/rejected.csv").open("rb") as rejected:
        if sum(1 for _ in rejected) - 1 != rows // 100_000:
            sys.exit("not every bad row was rejected")


def against_polars(suffix: str, rows: int, scratch: Path, rounds: int) -> None:
    source, ours, theirs = make_input(rows, scratch, suffix), scratch / "Headrace", scratch / "Polars"
    theirs.mkdir()
    by_hand = [sys.executable, HERE / "peers.py", "polars", source, theirs]
    compare(f"{rows:,} rows of {suffix}", {"Polars": by_hand, "Headrace": split_as(suffix, source, ours)}, rounds)
    for name in (f"valid.{suffix}", f"invalid.{suffix}"):
        if subprocess.run([sys.executable, HERE / "same_rows.py", ours / name, theirs / name], check=False).returncode:
            sys.exit(f"Polars and Headrace wrote different rows to {name}")


def at_ten_times(suffix: str, rows: int, scratch: Path) -> None:
    sizes = [rows // ROW_DIVISORS.get(suffix, 1) * times for times in (1, 10)]
    commands = {f"{size:,} rows": split_as(suffix, make_input(size, scratch, suffix), scratch) for size in sizes}
    compare(f"Size of {suffix}", commands, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", help="forms, jsonl, parquet, or size-FORMAT")
    options = parser.parse_args()
    rows, rounds = options.rows, options.rounds
    parts = {
        "forms": lambda scratch: as_people_save_it(rows, scratch, rounds),
        **{
            name: lambda scratch, name=name: against_polars(name, rows, scratch, rounds)
            for name in ("parquet", "jsonl")
        },
        **{f"size-{name}": lambda scratch, name=name: at_ten_times(name, rows, scratch) for name in READERS},
    }
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["HEADRACE_HOME"] = str(Path(folder, "state"))
                part(Path(folder))


if __name__ == "__main__":
    main()
