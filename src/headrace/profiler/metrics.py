"""The metrics by name. A profile's fields, the step's rows, the reports and the manual all go by this list."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import polars as pl

from headrace.data.nested import retyped
from headrace.data.types import DOUBLE, LONG, NIL, STRING

Family = Literal["any", "number", "text", "time"]

QUANTILES = {"p1": 1, "p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95, "p99": 99}
"""In percent."""
RECORD_METRICS = {
    "duplicate_record_count": "Rows that repeat an earlier one in every field",
    "candidate_keys": "Sets of fields that have no nil and tell all rows apart",
}

OWN = NIL
"""Stands for the type of the field itself."""
_ANY: tuple[Family, ...] = ("any", "number", "text", "time")


class Metric(NamedTuple):
    families: tuple[Family, ...]
    dtype: pl.DataType
    description: str

    def typed(self, own: pl.DataType) -> pl.DataType:
        return retyped(self.dtype, lambda dtype, _way: own if dtype == OWN else dtype)


def _counts(**keys: pl.DataType) -> pl.DataType:
    return pl.List(pl.Struct(keys | {"count": LONG}))


def _bins(dtype: pl.DataType) -> pl.DataType:
    return _counts(**{"from": dtype, "to": dtype})


METRICS = {
    "count": Metric(_ANY, LONG, "Values that are not nil"),
    "null_count": Metric(_ANY, LONG, "Nils"),
    "blank_count": Metric(_ANY, LONG, "Text that is empty, or only white space"),
    "distinct_count": Metric(_ANY, LONG, "Different values"),
    "unique_count": Metric(_ANY, LONG, "Values that come only once"),
    "first": Metric(_ANY, OWN, "The first value that is not nil"),
    "mode": Metric(_ANY, OWN, "The most frequent value; of several, the least"),
    "min": Metric(("number", "text", "time"), OWN, "The least value; for text, by code point"),
    "max": Metric(("number", "text", "time"), OWN, "The greatest value"),
    "usual_min": Metric(("number", "time"), OWN, "The least value, leaving out those of an `outliers` alert"),
    "usual_max": Metric(("number", "time"), OWN, "The greatest such value"),
    "min_number": Metric(("number", "text"), DOUBLE, "The least number, also of those that text reads as"),
    "max_number": Metric(("number", "text"), DOUBLE, "The greatest number"),
    "sum": Metric(("number",), OWN, "The sum, even where the field's type could not hold it"),
    "mean": Metric(("number",), DOUBLE, "The arithmetic mean"),
    "stddev": Metric(("number",), DOUBLE, "The sample's standard deviation"),
    "skewness": Metric(("number",), DOUBLE, "The sample's, as a spreadsheet's `SKEW`"),
    "kurtosis": Metric(("number",), DOUBLE, "The sample's excess, as a spreadsheet's `KURT`"),
    **{name: Metric(("number",), DOUBLE, "Percentiles, as a spreadsheet's `PERCENTILE`") for name in QUANTILES},
    "zero_count": Metric(("number",), LONG, "Zeros"),
    "negative_count": Metric(("number",), LONG, "Numbers below zero"),
    "nan_count": Metric(("number",), LONG, "NaNs"),
    "infinite_count": Metric(("number",), LONG, "Infinities of either sign"),
    "outlier_count": Metric(("number",), LONG, "Numbers over 1.5 times `p75 - p25` away from that range"),
    "min_length": Metric(("text",), LONG, "The least length, in code points"),
    "max_length": Metric(("text",), LONG, "The greatest length"),
    "mean_length": Metric(("text",), DOUBLE, "The mean length"),
    "shortest": Metric(("text",), STRING, "The shortest value; of several, the least"),
    "longest": Metric(("text",), STRING, "The longest value"),
    "pattern_count": Metric(("text",), LONG, "Different patterns"),
    "non_ascii_count": Metric(("text",), LONG, "Values with a character outside ASCII"),
    "non_printing_count": Metric(
        ("text",), LONG, "Values with a control, format or space character other than a space, a tab or a line end"
    ),
    "outer_space_count": Metric(("text",), LONG, "Values that start or end with white space, and are not blank"),
    "number_count": Metric(("text",), LONG, "Values that read as a number, with the marks that most of them have"),
    "date_count": Metric(("text",), LONG, "Values that read as a date"),
    "top_values": Metric(_ANY, _counts(value=OWN), "The most frequent values: by count, then by value"),
    "rare_values": Metric(_ANY, _counts(value=OWN), "The least frequent values"),
    "histogram": Metric(("number", "time"), _bins(OWN), "Counts with `from <= value < to`; an open end is nil"),
    "length_histogram": Metric(("text",), _bins(LONG), "The same for lengths"),
    "patterns": Metric(
        ("text",), _counts(pattern=STRING), "The most frequent patterns: `A` upper case, `a` other letters, `9` digits"
    ),
    "rare_patterns": Metric(("text",), _counts(pattern=STRING), "The least frequent patterns"),
    "date_formats": Metric(("text",), _counts(format=STRING), "The dates for each strftime pattern"),
    "months": Metric(("time",), _counts(month=LONG), "Counts for each month, from 1"),
    "weekdays": Metric(("time",), _counts(weekday=LONG), "Counts for each day of the week, from 1 for Monday"),
    "hours": Metric(("time",), _counts(hour=LONG), "Counts for each hour, in the field's zone; none for a date"),
    "alerts": Metric(_ANY, pl.List(STRING), "What looks wrong, in words"),
}


def family_of(type_name: str) -> Family:
    families: dict[str, Family] = {"string": "text", "date": "time", "datetime": "time"}
    return "number" if type_name.startswith(("long", "double", "decimal")) else families.get(type_name, "any")


def metrics_for(type_name: str, wanted: Collection[str] | None = None) -> list[str]:
    family = family_of(type_name)
    return [name for name, each in METRICS.items() if family in each.families and (wanted is None or name in wanted)]


def of_no_values(name: str) -> Any:
    return 0 if name.endswith("count") else [] if isinstance(METRICS[name].dtype, pl.List) else None
