"""A profile's figures as the typed values that formulas see."""

from collections.abc import Callable
from functools import cache
from typing import Any

import polars as pl

from headrace.data.frames import repeated
from headrace.data.nested import reshaped, series_of
from headrace.data.parsing import datetime_type, parse
from headrace.data.types import LONG, MOST_DIGITS, NIL, STRING, scale, type_named
from headrace.profiler.document import Figures, Profile
from headrace.profiler.metrics import METRICS, family_of
from headrace.profiler.rows import RECORD_COUNTS, converter
from headrace.profiler.wording import sentence


def masked(profile: Profile, mask: Callable[[str], str]) -> Any:
    """The profile with secrets masked. The format's own keys and keywords are kept, even if a secret matches one."""

    mask_once = cache(mask)

    def within(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each if type(each) is int or key in ("type", "kind", "level") else within(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return list(map(within, value))
        return mask_once(value) if isinstance(value, str) else value

    fields = {mask(name): within(figures) for name, figures in profile["fields"].items()}
    return within({**profile, "fields": None}) | {"fields": fields}


def info_of(profile: Profile | None) -> dict[str, pl.Series]:
    """A profile's record counts, alerts and drift, for formulas. All are nil if there is no profile."""
    counts = {name: repeated(profile and profile.get(name), LONG, 1) for name in RECORD_COUNTS}
    alerts = profile and [_about(each["field"], sentence(each, profile)) for each in profile["alerts"]]
    changes = profile and [_about(each["field"], each["message"]) for each in profile.get("drift", ())]
    return counts | {"alerts": series_of([alerts], pl.List(STRING)), "drift": series_of([changes], pl.List(STRING))}


def has_own_type(metric: str) -> bool:
    """Whether a metric's type depends on the type of the profiled field."""
    return metric in METRICS and METRICS[metric].typed(STRING) != METRICS[metric].dtype


def result_of(profile: Profile | None, field: str, metric: str) -> pl.Series | None:
    """One metric of one field: nil if the field lacks the metric, and None if there is no such metric at all."""
    if metric == "type":
        return repeated(profile and profile["fields"][field]["type"], STRING, 1)
    if metric not in METRICS:
        return None
    if profile is None:
        return repeated(None, METRICS[metric].typed(NIL), 1)
    figures, text_type = profile["fields"][field], METRICS[metric].typed(STRING)
    value = figures.get(metric)
    if metric == "alerts":
        value = [sentence(alert, profile) for alert in profile["alerts"] if alert["field"] == field]
    text = series_of([converter(text_type)(value)], text_type)
    target = METRICS[metric].typed(_own_type(figures, metric))
    return reshaped(text, target, lambda values, dtype, _: parse(values, dtype))


def _own_type(figures: Figures, metric: str) -> pl.DataType:
    name = figures["type"]
    if name == "datetime":
        return datetime_type(pl.Series([figures.get(end) for end in ("first", "mode", "min", "max")], dtype=STRING))
    dtype = type_named(name) if family_of(name) != "any" or name in ("boolean", "binary") else STRING
    is_wide = dtype.is_decimal() or (dtype == LONG and abs(figures.get("sum") or 0) >= 2**63)
    return pl.Decimal(MOST_DIGITS, scale(dtype)) if is_wide and metric in ("sum", "histogram") else dtype


def _about(field: str | None, words: str) -> str:
    return words if field is None else f"{field}: {words}"
