"""A profile as a table with one row for each field. Fields differ in type, so their values appear as text."""

import json
from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from headrace.data.frames import frame_of
from headrace.data.nested import series_of
from headrace.data.types import DOUBLE, LONG, STRING, Schema, inner_type, member_types
from headrace.profiler.document import Figures, JsonScalar, Profile
from headrace.profiler.metrics import METRICS, RECORD_METRICS
from headrace.profiler.wording import sentence

RECORD_COUNTS = ("input_record_count", "rejected_record_count", "duplicate_record_count")


def row_schema(metrics: Collection[str], has_drift: bool) -> Schema:
    own = {name: metric.typed(STRING) for name, metric in METRICS.items() if name in metrics}
    counts = [name for name in RECORD_COUNTS if name in metrics or name not in RECORD_METRICS]
    return {
        "field": STRING,
        "type": STRING,
        **own,
        **({"drift": pl.List(STRING)} if has_drift else {}),
        **dict.fromkeys(counts, LONG),
    }


def field_rows(profile: Profile) -> list[Figures]:
    """Each field's figures, with its name, its alerts and any drift."""
    rows = {name: {"field": name, **figures, "alerts": []} for name, figures in profile["fields"].items()}
    for alert in profile["alerts"]:
        if (name := alert["field"]) is not None:
            rows[name]["alerts"].append(sentence(alert, profile))
    for row in rows.values() if "drift" in profile else ():
        row["drift"] = []
    for change in profile.get("drift", ()):
        if (name := change["field"]) in rows:
            rows[name]["drift"].append(change["message"])
    return list(rows.values())


def record_counts(profile: Profile) -> dict[str, Any]:
    return {name: count for name, count in profile.items() if name in RECORD_COUNTS}


def as_frame(profile: Profile, schema: Schema) -> pl.DataFrame:
    counts = record_counts(profile)
    rows = [row | counts for row in field_rows(profile)]
    fields = {
        name: series_of(list(map(converter(dtype), (row.get(name) for row in rows))), dtype)
        for name, dtype in schema.items()
    }
    return frame_of(fields, len(rows))


def converter(dtype: pl.DataType) -> Callable[[Any], Any]:
    """A function that converts a figure to `dtype`, in which the profiled field's own values are text."""
    if isinstance(dtype, pl.List) and isinstance(item := inner_type(dtype), pl.Struct):
        parts = [(key, converter(part)) for key, part in member_types(item).items() if part != LONG]

        def converted(items: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
            if not (items and parts):
                return items
            copies = list(map(dict, items))
            for key, convert in parts:
                for each in copies:
                    each[key] = convert(each[key])
            return copies

        return converted
    if dtype == STRING:
        return _as_text
    return (lambda value: None if value is None else float(value)) if dtype == DOUBLE else lambda value: value


def _as_text(value: JsonScalar) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, bool) else repr(value)
