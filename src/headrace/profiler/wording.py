"""Formats a profile's values, percentages and alerts for people to read."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache

from headrace.data.errors import quoted, shortened
from headrace.formats.core.document import plain_suffix
from headrace.profiler.document import Alert, Example, JsonScalar, Profile

_MOST_QUOTED = 60
_PLACES = {".parquet": "record", ".avro": "record", ".xlsx": "row", ".xls": "row", ".ods": "row"}


def spelled(value: JsonScalar, is_text: bool = True, most: int = _MOST_QUOTED) -> str:
    """A value as it appears in a sentence. Text is in quotes, with non-printing characters escaped."""
    if not isinstance(value, str):
        return str(value) if type(value) is int else json.dumps(value)
    return visible(quoted(shortened(value, most)) if is_text else shortened(value, most))


def visible(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char).strip('"') for char in text)


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


@lru_cache(maxsize=4096)
def percent(part: float, whole: float) -> str:
    """A fraction as a percentage, which is 0% or 100% only if it is exactly so."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1 or 99.9 < share < 100:
        return "<0.1%" if share < 1 else ">99.9%"
    return f"{share:.1f}".removesuffix(".0") + "%"


def sentence(alert: Alert, profile: Profile) -> str:
    """An alert's message followed by its examples."""
    is_text = alert["field"] is not None and profile["fields"][alert["field"]]["type"] == "string"

    def example(each: Example) -> str:
        value, details = spelled(each["value"], is_text), [f"{each['count']:,} times"] if each["count"] > 1 else []
        if where := each["where"]:
            details.append(short_place(where, profile))
        return f"{value} ({', from '.join(details)})" if details else value

    return ": ".join(filter(None, (alert["message"], ", ".join(map(example, alert["examples"])))))


def short_place(where: str, profile: Profile) -> str:
    """A row's location, without the name of the file or step that the whole profile is about."""
    file, _, number = where.rpartition(":")
    if file == profile["source"]:
        return f"{_PLACES.get(plain_suffix(file), 'line')} {number}"
    return where.removesuffix(f" of {profile['source']}")


def rounded(number: float | str, spread: float | str | None = None) -> str:
    """A number to four significant digits, or more if values that differ by `spread` would look alike."""
    if isinstance(number, str):
        return number
    if isinstance(number, float) and number and not 1e-6 <= abs(number) < 1e16:
        return f"{number:.6g}"
    sizes = [abs(each) for each in (number, spread) if isinstance(each, float) and each]
    places = min(15, max([1, *(3 - math.floor(math.log10(size)) for size in sizes)]))
    comma = "," if abs(number) >= 10_000 else ""
    return f"{number:{comma}}" if isinstance(number, int) else f"{number:{comma}.{places}f}".rstrip("0").rstrip(".")
