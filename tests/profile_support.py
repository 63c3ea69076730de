"""Profiles of frames, without a flow around them."""

import json
import tempfile
from pathlib import Path

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.frames import frame_of
from headrace.flow.engine import Engine
from headrace.profiler.metrics import RECORD_METRICS
from headrace.profiler.profiling import Wanted, profile_of
from headrace.profiler.records import Records
from headrace.profiler.rejects import Rejects
from headrace.spill.room import Room
from headrace.spill.spool import Held

ROOMY = Engine()
TIGHT = Engine(memory="0.05KB", batch_rows=3, parallelism=1)


def profiled(fields, engine=ROOMY, top=10, metrics=None):
    """Rows count from line 1 of `in.csv`."""
    series = {name: values if isinstance(values, pl.Series) else pl.Series(values) for name, values in fields.items()}
    frame = frame_of(series, len(next(iter(series.values()))))
    with tempfile.TemporaryDirectory() as scratch:
        rows = Held(room := Room(engine, Path(scratch)))
        for batch in Batch.numbered(frame, Origin("in.csv", is_file=True)).slices(engine.batch_rows):
            rows.add(batch)
        wanted = Wanted(dict.fromkeys(fields, metrics), RECORD_METRICS, top)
        profile = profile_of(Records(rows, room), Rejects(0, []), wanted)
    return json.loads(json.dumps(profile, allow_nan=False))


def figures(values, dtype=None, **options):
    return profiled({"x": pl.Series(values, dtype=dtype)}, **options)["fields"]["x"]


def some(found, *names):
    return [found[name] for name in names]


def pairs(counts):
    return [tuple(each.values()) for each in counts]
