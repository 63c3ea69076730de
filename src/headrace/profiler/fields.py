"""Computes one field's figures and alerts from its value counts."""

from dataclasses import dataclass, field

import polars as pl

from headrace.compute.keys import comparable
from headrace.compute.spill.frames import SpillableFrames
from headrace.data.types import type_name
from headrace.profiler.alerts import FieldAlert, field_alerts
from headrace.profiler.document import Figures, JsonScalar
from headrace.profiler.figures.counts import EXAMPLES, ValueSummary, counts_of, json_values, merged
from headrace.profiler.figures.numbers import number_figures
from headrace.profiler.figures.text import text_figures
from headrace.profiler.figures.times import time_figures
from headrace.profiler.metrics import METRICS, empty_value, family_of, metrics_for

_OF_EVERY_FAMILY = {"alerts", "alert_count", "blank_count"}


@dataclass
class FieldProfiler:
    """Profiles one field: counts its values batch by batch, then computes its figures and alerts."""

    name: str
    dtype: pl.DataType
    metrics: list[str]
    count: int = 0
    first: JsonScalar = None
    figures: Figures = field(default_factory=dict)
    alerts: list[FieldAlert] = field(default_factory=list)

    def observe(self, values: pl.Series) -> pl.DataFrame | None:
        """Takes in some of the field's values, and returns their value counts, or None if all are nil."""
        if not (count := values.count()):
            return None
        values = comparable(values)
        self.add(count, json_values((values.drop_nulls() if values.has_nulls() else values).head(1))[0])
        return counts_of(values)

    def add(self, count: int, first: JsonScalar) -> None:
        self.first = self.first if self.count else first
        self.count += count

    def measure(self, partials: SpillableFrames, rows: int, top: int) -> None:
        kind, counts = type_name(self.dtype), merged(partials)
        figures = {name: empty_value(name) for name in metrics_for(kind)}
        figures |= {"type": kind, "count": self.count, "null_count": rows - self.count, "first": self.first}
        flagged: dict[str, ValueSummary] = {}
        if self.count:
            figures |= _frequencies(counts, top, flagged)
        if self.count and any(name in _OF_EVERY_FAMILY or "any" not in METRICS[name].families for name in self.metrics):
            figures |= _of_family(counts, self.dtype, top, flagged)
        counts.clear()
        found = list(field_alerts(self.name, figures, flagged)) if {"alerts", "alert_count"} & {*self.metrics} else []
        self.figures = figures | {"alert_count": len(found)}
        self.alerts = found if "alerts" in self.metrics else []


def _frequencies(counts: SpillableFrames, top: int, flagged: dict[str, ValueSummary]) -> Figures:
    usual, rare, repeated = ValueSummary(max(top, EXAMPLES)), ValueSummary(top, is_rarest=True), ValueSummary()
    for frame in counts:
        usual.add(frame)
        rare.add(frame)
        repeated.distinct += int((frame["count"].to_numpy() > 1).sum())
    repeated.count = usual.count - (usual.distinct - repeated.distinct)
    repeated.kept = None if usual.kept is None else usual.kept.head(min(EXAMPLES, repeated.distinct))
    flagged["repeated"], values = repeated, usual.listed()[:top]
    return {
        "distinct_count": usual.distinct,
        "unique_count": usual.distinct - repeated.distinct,
        "mode": values[0]["value"],
        "top_values": values,
        "rare_values": rare.listed(),
    }


def _of_family(counts: SpillableFrames, dtype: pl.DataType, top: int, flagged: dict[str, ValueSummary]) -> Figures:
    match family_of(type_name(dtype)):
        case "number":
            return number_figures(counts, dtype, flagged)
        case "time":
            return time_figures(counts, dtype, flagged)
        case "text":
            return text_figures(counts, top, flagged)
    return {}
