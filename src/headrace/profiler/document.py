"""A profile as its JSON report holds it. Every other report is made from this."""

import json
import math
from collections.abc import Iterable
from typing import Any, Literal, NotRequired, TypedDict

from headrace.data.errors import quoted

VERSION = 1

Plain = str | int | float | bool | None
"""A value as JSON holds it: decimals, dates, NaN and infinities are strings."""
Figures = dict[str, Any]
"""A field's `type` and its metrics."""

_MOST_QUOTED = 60
_COMPLETE_IN = {
    "value": ("top_values", "rare_values", "distinct_count"),
    "pattern": ("patterns", "rare_patterns", "pattern_count"),
}


class Example(TypedDict):
    value: Plain
    count: int
    where: str | None
    """The first row that has it."""


class Alert(TypedDict):
    field: str | None
    kind: str
    level: Literal["warning", "note"]
    message: str
    examples: list[Example]


class Reject(TypedDict):
    where: str
    line: int | None
    field: str | None
    message: str | None
    text: str | None


class Change(TypedDict):
    field: str | None
    kind: str
    message: str


class Profile(TypedDict):
    version: int
    title: str
    input_record_count: int
    rejected_record_count: int
    duplicate_record_count: NotRequired[int]
    candidate_keys: NotRequired[list[list[str]]]
    rejects: list[Reject]
    alerts: list[Alert]
    drift: NotRequired[list[Change]]
    fields: dict[str, Figures]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def spelled(value: Plain, is_text: bool = True, most: int = _MOST_QUOTED) -> str:
    """For a sentence. Text is in quotes, with what does not print escaped."""
    if not isinstance(value, str):
        return json.dumps(value)
    return visible(quoted(shortened(value, most)) if is_text else shortened(value, most))


def visible(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char).strip('"') for char in text)


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def percent(part: float, whole: float) -> str:
    """It is 0% or 100% only if it is exactly so."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1 or 99.9 < share < 100:
        return "<0.1%" if share < 1 else ">99.9%"
    return f"{share:.1f}".removesuffix(".0") + "%"


def sentence(alert: Alert, profile: Profile) -> str:
    """Its message and its examples."""
    is_text = alert["field"] is not None and profile["fields"][alert["field"]]["type"] == "string"

    def example(each: Example) -> str:
        times, where = f"{each['count']:,} times" * (each["count"] > 1), each["where"]
        details = ", ".join(filter(None, (times, where and "from " * bool(times) + short_place(where, profile))))
        return spelled(each["value"], is_text) + f" ({details})" * bool(details)

    return ": ".join(filter(None, (alert["message"], ", ".join(map(example, alert["examples"])))))


def short_place(where: str, profile: Profile) -> str:
    """The file or the step that the whole profile is about need not be named."""
    file, _, line = where.rpartition(":")
    return f"line {line}" if file == profile["title"] else where.removesuffix(f" of {profile['title']}")


def rounded(number: float | str, spread: float | str | None = None) -> str:
    """For people: four digits, and more where values that differ by `spread` would look alike."""
    if isinstance(number, str):
        return number
    if isinstance(number, float) and number and not 1e-6 <= abs(number) < 1e16:
        return f"{number:.6g}"
    sizes = [abs(each) for each in (number, spread) if isinstance(each, float) and each]
    places = min(15, max([1, *(3 - math.floor(math.log10(size)) for size in sizes)]))
    marks = "," * (abs(number) >= 10_000)
    return f"{number:{marks}}" if isinstance(number, int) else f"{number:{marks}.{places}f}".rstrip("0").rstrip(".")


def missing(figures: Figures) -> int | None:
    """Nil or blank."""
    return figures["null_count"] + figures.get("blank_count", 0) if "null_count" in figures else None


def every(figures: Figures, key: Literal["value", "pattern"]) -> list[Any] | None:
    """All a field's values or patterns, if the most and the least frequent leave none out."""
    usual, rare, count = _COMPLETE_IN[key]
    found = dict.fromkeys(each[key] for each in (*figures.get(usual, ()), *reversed(figures.get(rare, ()))))
    return list(found) if len(found) == figures.get(count) else None


def is_serial(figures: Figures) -> bool:
    """Whether it numbers the rows, so that it is bound to grow."""
    least, most, count = figures.get("min"), figures.get("max"), figures.get("count", 0)
    is_whole = isinstance(least, int) and isinstance(most, int)
    return is_whole and figures["max"] - figures["min"] < 2 * count < 2.1 * figures.get("distinct_count", 0)
