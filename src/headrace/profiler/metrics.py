"""The catalogue of metrics, which a profile's fields, the `profile` step's rows and the reports all follow."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import polars as pl

from headrace.data.nested import retyped
from headrace.data.types import DOUBLE, LONG, NIL, STRING

Family = Literal["any", "number", "text", "time"]

QUANTILES = {"p1": 1, "p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95, "p99": 99}
"""The percentile of each quantile metric."""
RECORD_METRICS = ("duplicate_record_count", "candidate_keys")

FIELD_TYPE = NIL
"""A placeholder for the type of the profiled field."""
_ANY: tuple[Family, ...] = ("any", "number", "text", "time")


class Metric(NamedTuple):
    """A metric's definition: the families of field types that it applies to, and the type of its value."""

    families: tuple[Family, ...]
    dtype: pl.DataType

    def typed(self, own: pl.DataType) -> pl.DataType:
        return retyped(self.dtype, lambda dtype, _path: own if dtype == FIELD_TYPE else dtype)


def _counts(**keys: pl.DataType) -> pl.DataType:
    return pl.List(pl.Struct(keys | {"count": LONG}))


def _bins(dtype: pl.DataType) -> pl.DataType:
    return _counts(**{"from": dtype, "to": dtype})


METRICS = {
    "count": Metric(_ANY, LONG),
    "null_count": Metric(_ANY, LONG),
    "blank_count": Metric(_ANY, LONG),
    "distinct_count": Metric(_ANY, LONG),
    "unique_count": Metric(_ANY, LONG),
    "first": Metric(_ANY, FIELD_TYPE),
    "mode": Metric(_ANY, FIELD_TYPE),
    "min": Metric(("number", "text", "time"), FIELD_TYPE),
    "max": Metric(("number", "text", "time"), FIELD_TYPE),
    "usual_min": Metric(("number", "time"), FIELD_TYPE),
    "usual_max": Metric(("number", "time"), FIELD_TYPE),
    "min_number": Metric(("number", "text"), DOUBLE),
    "max_number": Metric(("number", "text"), DOUBLE),
    "sum": Metric(("number",), FIELD_TYPE),
    "mean": Metric(("number",), DOUBLE),
    "stddev": Metric(("number",), DOUBLE),
    "skewness": Metric(("number",), DOUBLE),
    "kurtosis": Metric(("number",), DOUBLE),
    **{name: Metric(("number",), DOUBLE) for name in QUANTILES},
    "zero_count": Metric(("number",), LONG),
    "negative_count": Metric(("number",), LONG),
    "nan_count": Metric(("number",), LONG),
    "infinite_count": Metric(("number",), LONG),
    "outlier_count": Metric(("number",), LONG),
    "min_length": Metric(("text",), LONG),
    "max_length": Metric(("text",), LONG),
    "mean_length": Metric(("text",), DOUBLE),
    "shortest": Metric(("text",), STRING),
    "longest": Metric(("text",), STRING),
    "pattern_count": Metric(("text",), LONG),
    "non_ascii_count": Metric(("text",), LONG),
    "non_printing_count": Metric(("text",), LONG),
    "outer_space_count": Metric(("text",), LONG),
    "number_count": Metric(("text",), LONG),
    "date_count": Metric(("text",), LONG),
    "alert_count": Metric(_ANY, LONG),
    "top_values": Metric(_ANY, _counts(value=FIELD_TYPE)),
    "rare_values": Metric(_ANY, _counts(value=FIELD_TYPE)),
    "histogram": Metric(("number", "time"), _bins(FIELD_TYPE)),
    "length_histogram": Metric(("text",), _bins(LONG)),
    "patterns": Metric(("text",), _counts(pattern=STRING)),
    "rare_patterns": Metric(("text",), _counts(pattern=STRING)),
    "date_formats": Metric(("text",), _counts(format=STRING)),
    "months": Metric(("time",), _counts(month=LONG)),
    "weekdays": Metric(("time",), _counts(weekday=LONG)),
    "hours": Metric(("time",), _counts(hour=LONG)),
    "alerts": Metric(_ANY, pl.List(STRING)),
}


def family_of(type_name: str) -> Family:
    families: dict[str, Family] = {"string": "text", "date": "time", "datetime": "time"}
    return "number" if type_name.startswith(("long", "double", "decimal")) else families.get(type_name, "any")


def metrics_for(type_name: str, wanted: Collection[str] | None = None) -> list[str]:
    family = family_of(type_name)
    return [name for name, each in METRICS.items() if family in each.families and (wanted is None or name in wanted)]


def empty_value(name: str) -> Any:
    return 0 if name.endswith("count") else [] if type(METRICS[name].dtype) is pl.List else None
