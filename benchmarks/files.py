"""Measures many small files and each format beside hand-written programs, and prints that table of docs/performance.md.

Each job reads films, keeps the half with fewer votes, and writes those.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from run import HEADRACE, make_input, measure

KINDS = {
    "csv": "csv",
    "jsonl": "json",
    "json": "json",
    "parquet": "parquet",
    "avro": "avro",
    "xlsx": "excel",
    "xml": "xml",
}
BY_HAND = """
import glob, sys, polars as pl
source, result = sys.argv[1:]
files = sorted(glob.glob(source))
kept = pl.col("votes") < 500_000
"""
XML_BY_HAND = """
import csv
from lxml import etree
names = "id year score title votes gross released studio".split()
with open(result, "w", newline="", encoding="utf-8") as file:
    lines = csv.DictWriter(file, names)
    lines.writeheader()
    for _, film in (each for path in files for each in etree.iterparse(path, tag="film")):
        values = {child.tag: child.text for child in film}
        if int(values["votes"]) < 500_000:
            lines.writerow(values)
        film.clear()
"""
SAME_ROWS = """
import sys, fastavro, polars as pl
def rows(path):
    if path.endswith(".avro"):
        return pl.DataFrame(list(fastavro.reader(open(path, "rb"))), infer_schema_length=None)
    return {"csv": pl.read_csv, "parquet": pl.read_parquet, "xlsx": pl.read_excel}[path.rpartition(".")[2]](path)
ours, theirs = map(rows, sys.argv[1:])
sys.exit(theirs.is_empty() or not ours.equals(theirs))
"""


class Job(NamedTuple):
    title: str
    rows: int
    form: str
    """How `films.py` saves the input."""
    result: str
    by_hand: str
    fields: tuple[str, ...] = ()
    """The fields to write, unless that is all."""


SCAN_CSV = "pl.scan_csv(source, try_parse_dates=True).filter(kept).sink_csv(result)"
READ_EACH = "pl.concat(map(pl.read_{}, files)).filter(kept).write_csv(result)"
JOBS = {
    "many-csv": Job("2,000 CSV files", 2_000_000, "many.csv", "csv", SCAN_CSV),
    "many-parquet": Job(
        "1,000 Parquet files",
        5_000_000,
        "many.parquet",
        "parquet",
        "pl.scan_parquet(source).filter(kept).sink_parquet(result)",
    ),
    "many-jsonl": Job(
        "1,000 JSON Lines files", 1_000_000, "many.jsonl", "csv", "pl.scan_ndjson(source).filter(kept).sink_csv(result)"
    ),
    "many-json": Job("1,000 JSON arrays", 200_000, "many.json", "csv", READ_EACH.format("json")),
    "many-avro": Job("1,000 Avro files", 200_000, "many.avro", "csv", READ_EACH.format("avro")),
    "many-xml": Job("1,000 XML files, beside lxml", 20_000, "many.xml", "csv", XML_BY_HAND),
    "gzip": Job("Gzipped CSV", 5_000_000, "csv.gz", "csv", SCAN_CSV),
    "events": Job(
        "JSON Lines whose keys come and go",
        1_000_000,
        "events.jsonl",
        "csv",
        "pl.scan_ndjson(source).filter(kept).select('id', 'title', 'votes').sink_csv(result)",
        ("id", "title", "votes"),
    ),
    "read-avro": Job(
        "Reading Avro", 2_000_000, "avro", "parquet", "pl.read_avro(source).filter(kept).write_parquet(result)"
    ),
    "write-avro": Job(
        "Writing Avro",
        2_000_000,
        "parquet",
        "avro",
        "pl.read_parquet(source).filter(kept).write_avro(result, 'deflate', name='film')",
    ),
    "read-excel": Job(
        "Reading a workbook", 300_000, "xlsx", "csv", "pl.read_excel(source).filter(kept).write_csv(result)"
    ),
    "write-excel": Job(
        "Writing a workbook", 400_000, "parquet", "xlsx", "pl.read_parquet(source).filter(kept).write_excel(result)"
    ),
    "xml": Job("Reading XML, beside lxml", 500_000, "xml", "csv", XML_BY_HAND),
}


def flow_file(job: Job, source: Path, result: Path) -> Path:
    steps = {
        "read": {"type": f"read_{KINDS[job.form.removesuffix('.gz').rpartition('.')[2]]}", "path": str(source)},
        "kept": {"type": "filter", "condition": "in.votes < 500000"},
        "some": {"type": "select", "fields": job.fields} if job.fields else {"type": "dummy"},
        "write": {"type": f"write_{KINDS[job.result]}", "path": str(result)},
    }
    flow = {"headrace": 1, "steps": steps, "hops": ["read -> kept", "kept.true -> some", "some -> write"]}
    (path := result.with_name("job.flow.json")).write_text(json.dumps(flow))
    return path


def table_row(job: Job, scratch: Path, rounds: int) -> str:
    source = make_input(job.rows, scratch, job.form)
    source = source / "*" if source.is_dir() else source
    ours, theirs = scratch / f"ours.{job.result}", scratch / f"theirs.{job.result}"
    commands = (
        [sys.executable, "-c", BY_HAND + job.by_hand, source, theirs],
        [HEADRACE, "run", flow_file(job, source, ours)],
    )
    # The first run may have to compile kernels.
    measure(commands[1])
    pairs = []
    for _ in range(rounds):
        for path in (ours, theirs):
            path.unlink(missing_ok=True)
        pairs.append(tuple(map(measure, commands)))
    if subprocess.run([sys.executable, "-c", SAME_ROWS, ours, theirs], check=False).returncode:
        sys.exit(f"{job.title}: the two wrote different rows")
    seconds = (f"{statistics.median(pair[at].seconds for pair in pairs):.2f}" for at in (0, 1))
    ratio = statistics.median(own.seconds / peer.seconds for peer, own in pairs)
    peaks = (f"{max(pair[at].megabytes for pair in pairs):,.0f}" for at in (0, 1))
    return f"| {' | '.join([job.title, f'{job.rows:,}', *seconds, f'{ratio:.2f}', *peaks])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Job | Rows | By hand, seconds | Headrace, seconds | Ratio | By hand, peak MB | Headrace, peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HEADRACE_HOME"] = str(Path(folder, "state"))
            print(table_row(JOBS[name], Path(folder), options.rounds), flush=True)


if __name__ == "__main__":
    main()
