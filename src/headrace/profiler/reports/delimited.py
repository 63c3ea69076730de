"""A line for each field. Lists are JSON, and no cell can be taken for a spreadsheet's formula."""

import json
from typing import Any

import polars as pl

from headrace.formats.csv.writer import inert
from headrace.profiler.document import Profile
from headrace.profiler.metrics import METRICS
from headrace.profiler.rows import field_rows, record_counts


def rendered(profile: Profile, suffix: str) -> bytes:
    rows, counts = field_rows(profile), record_counts(profile)
    names = ["field", "type", *(name for name in (*METRICS, "drift") if any(name in row for row in rows)), *counts]
    lines = [names, *([_cell((row | counts).get(name)) for name in names] for row in rows)]
    return "".join(("\t" if suffix == ".tsv" else ",").join(line) + "\n" for line in lines).encode()


def _cell(value: Any) -> str:
    """All text is in quotes, so that a reader keeps its spaces, and tells it from a nil if it is empty."""
    if not isinstance(value, str | list):
        return "" if value is None else json.dumps(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return '"' + str(inert(pl.Series([text]))[0]).replace('"', '""') + '"'
