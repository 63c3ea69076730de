"""Data quality alerts for one field, derived from its figures."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from headrace.data.errors import counted
from headrace.profiler.document import Figures, is_serial
from headrace.profiler.figures.counts import ValueSummary, is_most
from headrace.profiler.figures.parsing import FORMAT_SEPARATOR
from headrace.profiler.wording import listed, percent, spelled

NEARLY_ALL = 0.95
_SURELY_A_KEY = 0.999
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|number|ref|sku|uuid|guid|e-?mail)$)|[a-z](?:Id|ID|Key|No)$")
_FEWEST_FOR_A_KEY = 10


class FieldAlert(NamedTuple):
    """A data quality alert about one field, before the rows of its examples have been located."""

    kind: str
    level: Literal["warning", "note"]
    message: str
    examples: ValueSummary = ValueSummary()


def field_alerts(name: str, figures: Figures, flagged: Mapping[str, ValueSummary]) -> Iterator[FieldAlert]:
    """A field's alerts. `flagged` has the suspicious values that were found while measuring it, by kind."""
    flagged = defaultdict(ValueSummary, flagged)
    yield from _of_counts(figures, flagged)
    if figures["type"] != "datetime" and could_be_key(figures["type"]):
        yield from _of_repeats(name, figures, flagged["repeated"])
    if not_finite := flagged["not_finite"]:
        yield FieldAlert("not_finite", "warning", f"{_values(not_finite, 'is', 'are')} not finite", not_finite)
    if outliers := flagged["outliers"]:
        others = f"far from all the others, which run from {figures['usual_min']} to {figures['usual_max']}"
        yield FieldAlert("outliers", "warning", f"{_values(outliers, 'lies', 'lie')} {others}", outliers)
    elif few := flagged["few_negatives"]:
        yield FieldAlert("few_negatives", "note", f"Only {_values(few, 'is', 'are')} below zero", few)
    if figures["type"] == "string" and figures["count"]:
        yield from _of_text(figures, flagged)


def _of_counts(figures: Figures, flagged: Mapping[str, ValueSummary]) -> Iterator[FieldAlert]:
    count, distinct = figures["count"], figures["distinct_count"]
    rows, missing = count + figures["null_count"], figures["null_count"] + figures["blank_count"]
    if missing == rows > 0:
        yield FieldAlert("empty", "warning", "It has no value in any row")
        return
    if 2 * missing > rows:
        yield FieldAlert("mostly_missing", "warning", f"It is missing in {percent(missing, rows)} of the rows")
    if distinct == 1 and count > 1:
        where = "wherever it has one" if missing else "in every row"
        yield FieldAlert("constant", "note", f"It has the same value {where}", flagged["repeated"])


def _of_repeats(name: str, figures: Figures, repeated: ValueSummary) -> Iterator[FieldAlert]:
    """Alerts on a nearly unique field. It is a warning only if the field seems meant as a key, and else a note."""
    count, distinct = figures["count"], figures["distinct_count"]
    if distinct < count and (distinct >= NEARLY_ALL * count or _FEWEST_FOR_A_KEY <= count == distinct + 1):
        is_meant_as_key = is_serial(figures) or _KEY_NAME.search(name) or distinct >= _SURELY_A_KEY * count
        verb = "comes" if repeated.distinct == 1 else "come"
        message = f"It is nearly unique, but {counted(repeated.distinct, 'value')} {verb} more than once"
        yield FieldAlert("nearly_unique", "warning" if is_meant_as_key else "note", message, repeated)


def _of_text(figures: Figures, flagged: Mapping[str, ValueSummary]) -> Iterator[FieldAlert]:
    typed = [*_of_parsed_text(figures, flagged), *_of_forms(figures, flagged)]
    yield from typed
    if (others := flagged["odd_patterns"]) and not typed:
        pattern = spelled(figures["patterns"][0]["pattern"])
        message = f"{_values(others, 'lacks', 'lack')} the usual pattern, {pattern}"
        yield FieldAlert("odd_patterns", "warning", message, others)
    if spellings := flagged["spellings"]:
        subject = counted(spellings.distinct, "value") + (" has" if spellings.distinct == 1 else " have")
        is_plain = all(unicodedata.is_normalized("NFC", each["value"]) for each in spellings.listed())
        ways = "case or spaces" if is_plain else "case, spaces or how their accents are encoded"
        yield FieldAlert("spellings", "warning", f"{subject} spellings that differ only in {ways}", spellings)
    if (placeholders := flagged["placeholders"]) and not any(each.kind.startswith("not_") for each in typed):
        message = f"{_values(placeholders, 'seems', 'seem')} to stand for nil"
        yield FieldAlert("placeholders", "note", message, placeholders)
    for kind, one, several in (
        ("outer_spaces", "starts or ends with white space", "start or end with white space"),
        ("non_printing", "has a character that does not print", "have characters that do not print"),
        ("garbled", "seems to have been read in the wrong charset", "seem to have been read in the wrong charset"),
    ):
        if flagged[kind]:
            yield FieldAlert(kind, "warning", _values(flagged[kind], one, several), flagged[kind])


def _of_parsed_text(figures: Figures, flagged: Mapping[str, ValueSummary]) -> Iterator[FieldAlert]:
    """Alerts on text that is mostly numbers or dates."""
    noun = "date" if figures["date_count"] >= figures["number_count"] else "number"
    count, others = figures[f"{noun}_count"], flagged[f"not_{noun}s"]
    if not is_most(count, figures["count"] - figures["blank_count"]):
        return
    if others:
        verb = f"is not a {noun}" if others.count == 1 else f"are not {noun}s"
        message = f"{others.count:,} of {count + others.count:,} values {verb}, so the field is text"
        yield FieldAlert(f"not_{noun}s", "warning", message, others)
    formats = figures["date_formats"] if noun == "date" else []
    examples = flagged["date_formats"]
    if examples.distinct > 1 and formats:
        each = listed(f"{found['count']:,} as {found['format']}" for found in formats)
        yield FieldAlert("mixed_date_formats", "warning", f"Its dates have mixed formats, {each}", examples)
    elif formats and FORMAT_SEPARATOR in formats[0]["format"]:
        message = "Its dates could have the day or the month first, so the field is text"
        yield FieldAlert("ambiguous_dates", "warning", message, examples)


def _of_forms(figures: Figures, flagged: Mapping[str, ValueSummary]) -> Iterator[FieldAlert]:
    filled = figures["count"] - figures["blank_count"]
    for kind, one, several in (
        ("not_booleans", "is not true or false, so the field is text", "are not true or false, so the field is text"),
        ("not_addresses", "is not an email address", "are not email addresses"),
    ):
        if others := flagged[kind]:
            message = f"{others.count:,} of {filled:,} values {one if others.count == 1 else several}"
            yield FieldAlert(kind, "warning", message, others)


def could_be_key(type_name: str) -> bool:
    """Whether a field of this type can be a key. Fractions cannot: they are measures, and are unique by chance."""
    return type_name in ("long", "string", "date", "datetime", "binary", "boolean") or type_name.endswith(",0)")


def _values(values: ValueSummary, one: str, several: str) -> str:
    return f"{counted(values.count, 'value')} {one if values.count == 1 else several}"
