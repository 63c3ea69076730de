"""What looks wrong with a field, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from headrace.data.errors import counted
from headrace.profiler.counts import Some
from headrace.profiler.document import Figures, listed, percent, spelled
from headrace.profiler.readings import EITHER

NEARLY_ALL = 0.95
_MOST = 2 / 3
_FEWEST_FOR_A_KEY = 10


class Finding(NamedTuple):
    kind: str
    level: Literal["warning", "note"]
    message: str
    examples: Some = Some()


def findings(figures: Figures, odd: Mapping[str, Some]) -> Iterator[Finding]:
    """`odd` has the values of each peculiar kind that were met while measuring."""
    odd = defaultdict(Some, odd)
    yield from _of_counts(figures, odd)
    if odd["not_finite"]:
        yield Finding(
            "not_finite", "warning", _values(odd["not_finite"], "is", "are") + " not finite", odd["not_finite"]
        )
    if strays := odd["strays"]:
        others = f"far from all the others, which run from {figures['usual_min']} to {figures['usual_max']}"
        yield Finding("outliers", "warning", f"{_values(strays, 'lies', 'lie')} {others}", strays)
    if figures["type"] == "string" and figures["count"]:
        yield from _of_text(figures, odd)


def _of_counts(figures: Figures, odd: Mapping[str, Some]) -> Iterator[Finding]:
    count, distinct = figures["count"], figures["distinct_count"]
    rows, missing = count + figures["null_count"], figures["null_count"] + figures["blank_count"]
    if missing == rows > 0:
        yield Finding("empty", "warning", "It has no value in any row")
        return
    if 2 * missing > rows:
        yield Finding("mostly_missing", "warning", f"It is missing in {percent(missing, rows)} of the rows")
    if distinct == 1 and count > 1:
        where = "wherever it has one" if missing else "in every row"
        yield Finding("constant", "note", f"It has the same value {where}", odd["repeated"])
    is_near = distinct >= NEARLY_ALL * count or (distinct == count - 1 and count >= _FEWEST_FOR_A_KEY)
    if is_near and distinct < count and could_be_key(figures["type"]) and figures["type"] != "datetime":
        message = f"It is nearly unique, but {counted(odd['repeated'].distinct, 'value')}"
        verb = "comes" if odd["repeated"].distinct == 1 else "come"
        yield Finding("nearly_unique", "warning", f"{message} {verb} more than once", odd["repeated"])


def _of_text(figures: Figures, odd: Mapping[str, Some]) -> Iterator[Finding]:
    typed = list(_of_readings(figures, odd))
    yield from typed
    if (others := odd["odd_patterns"]) and not typed:
        pattern = spelled(figures["patterns"][0]["pattern"])
        yield Finding(
            "odd_patterns", "warning", f"{_values(others, 'lacks', 'lack')} the usual pattern, {pattern}", others
        )
    if spellings := odd["spellings"]:
        subject = counted(spellings.distinct, "value") + (" has" if spellings.distinct == 1 else " have")
        yield Finding("spellings", "warning", f"{subject} spellings that differ only in case or spaces", spellings)
    if (holders := odd["placeholders"]) and not any(each.kind.startswith("not_") for each in typed):
        yield Finding("placeholders", "note", _values(holders, "seems", "seem") + " to stand for nil", holders)
    for kind, one, several in (
        ("outer_spaces", "starts or ends with white space", "start or end with white space"),
        ("non_printing", "has a character that does not print", "have characters that do not print"),
        ("garbled", "seems to have been read in the wrong charset", "seem to have been read in the wrong charset"),
    ):
        if odd[kind]:
            yield Finding(kind, "warning", _values(odd[kind], one, several), odd[kind])


def _of_readings(figures: Figures, odd: Mapping[str, Some]) -> Iterator[Finding]:
    """Of text that is mostly numbers or dates."""
    noun = "date" if figures["date_count"] >= figures["number_count"] else "number"
    count, others = figures[f"{noun}_count"], odd[f"not_{noun}s"]
    if not count or count < _MOST * (count + others.count):
        return
    if others:
        verb = f"is not a {noun}" if others.count == 1 else f"are not {noun}s"
        message = f"{others.count:,} of {count + others.count:,} values {verb}, so the field is text"
        yield Finding(f"not_{noun}s", "warning", message, others)
    formats = figures["date_formats"] if noun == "date" else []
    if odd["date_formats"].distinct > 1 and formats:
        each = (f"{found['count']:,} as {found['format']}" for found in formats)
        yield Finding(
            "mixed_date_formats", "warning", f"Its dates have mixed formats, {listed(each)}", odd["date_formats"]
        )
    elif formats and EITHER in formats[0]["format"]:
        message = "Its dates could have the day or the month first, so the field is text"
        yield Finding("ambiguous_dates", "warning", message, odd["date_formats"])


def could_be_key(type_name: str) -> bool:
    """Fractions are measures, and differ from each other by chance."""
    return type_name in ("long", "string", "date", "datetime", "binary", "boolean") or type_name.endswith(",0)")


def _values(some: Some, one: str, several: str) -> str:
    return f"{counted(some.count, 'value')} {one if some.count == 1 else several}"
