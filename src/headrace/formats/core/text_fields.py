"""Converts columns of text to typed fields, for formats that store only text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from headrace.data.errors import quoted
from headrace.data.flat import placed
from headrace.data.frames import repeated
from headrace.data.inference import parse_losslessly
from headrace.data.parsing import parse
from headrace.data.spellings import ISO_TIME, PLAIN_NUMBER, PLAIN_WHOLE_NUMBER
from headrace.data.text import json_texts
from headrace.data.types import BOOLEAN, DATE, LOCAL_DATETIME, LONG, NIL, STRING, keep_where, type_name
from headrace.formats.inference.dates import is_ambiguous_date, is_impossible_date, parse_any_format
from headrace.formats.inference.numbers import (
    PLAIN,
    NumberFormat,
    normalised,
    normalised_leniently,
    with_plain_sign,
    without_currency,
)

NIL_MARKERS = pl.Series(
    [["", "NA", "N/A", "N/a", "n/a", "na", "N.A.", "n.a.", "#N/A", "NULL", "Null", "null", "None", "\\N"]]
)
"""Texts that stand for nil. They are wrapped in one list, which `is_in` would otherwise build at each call."""
NIL_WORDS = frozenset(NIL_MARKERS[0])
TOO_PRECISE = " is finer than a microsecond; declare the field as a string to keep it"
_AMBIGUOUS_DATE = ' could have its day or its month first; set the field\'s `format`, such as "%d/%m/%Y"'
_NUMBER_ADVICE = {
    r"^-?[0-9]+(?:,[0-9]|[. '][0-9]{3}(?:[^0-9]|$))[0-9.,' ]*$": "; for its marks, set `decimal` or `thousands`",
    r"^[-+(]?\p{Sc}\s*-?[0-9]|[0-9]\s*[\p{Sc}%][-)]?$": "; to drop its sign, set `currency`",
}
_BOOLEAN_WORDS = dict.fromkeys(("1", "t", "y", "yes"), "True") | dict.fromkeys(("0", "f", "n", "no"), "False")


class Conversion(NamedTuple):
    """How to parse a field's text as its type. With the type nil, any text fails."""

    dtype: pl.DataType
    pattern: str | None = None
    is_inferred: bool = False
    number_format: NumberFormat = PLAIN
    takes_iso: bool = False
    """Whether ISO 8601 is accepted too, as it is when `pattern` was inferred and not declared."""
    currency: tuple[str, ...] = ()

    @property
    def takes_other_dates(self) -> bool:
        return self.dtype in (DATE, LOCAL_DATETIME) and (self.pattern is None or self.takes_iso)


def without_nil_markers(text: pl.Series) -> pl.Series:
    """Drops markers such as `N/A`, which say nothing about a field's type."""
    return text.filter(~text.is_in(NIL_MARKERS))


def convert(
    text: Mapping[str, pl.Series], conversions: Mapping[str, Conversion], height: int
) -> tuple[dict[str, pl.Series], pl.DataFrame | None]:
    """Parses columns, except those already of their type. Returns the values, and the failures as FAILURE_FIELDS."""
    values = dict(text)
    alike: dict[Conversion, list[str]] = {}
    for name, conversion in conversions.items():
        if conversion.dtype != text[name].dtype:
            alike.setdefault(conversion, []).append(name)
    failures = []
    # Fields that are read alike are stacked, so that a wide file does not pay for thousands of small calls.
    for conversion, names in alike.items():
        stacked = pl.concat([text[name] for name in names], rechunk=len(names) > 16)
        typed, failed = _convert(stacked, conversion)
        values.update({name: typed.slice(index * height, height) for index, name in enumerate(names)})
        if failed is not None:
            failures.append(_failures(stacked, failed, names, conversion))
    if not failures:
        return values, None
    order = pl.col("field").replace_strict({name: index for index, name in enumerate(conversions)})
    return values, pl.concat(failures).sort("row", order).unique("row", keep="first", maintain_order=True)


def plain_spellings(text: pl.Series, values: pl.Series, conversion: Conversion) -> pl.Series:
    """The texts that were converted to these values, with nil for any that is not a plain number or an ISO time."""
    if conversion.dtype.is_numeric():
        is_plain = text.str.contains(PLAIN_NUMBER if conversion.number_format.decimal == "." else PLAIN_WHOLE_NUMBER)
    else:
        is_plain = text.str.contains(ISO_TIME)
        if conversion.pattern is not None and is_plain.any():
            # The pattern may have the day before the month.
            is_plain &= parse(text, conversion.dtype).eq_missing(values)
    return keep_where(text, is_plain & values.is_not_null())


def _convert(text: pl.Series, conversion: Conversion) -> tuple[pl.Series, pl.Series | None]:
    """Parses one column. Returns the values, and the indexes of any that failed."""
    values = _parsed(normalised(without_currency(text, conversion.currency), conversion.number_format), conversion)
    if values.null_count() == text.null_count():
        return values, None
    failed = (values.is_null() & text.is_not_null() & ~text.is_in(NIL_MARKERS)).arg_true()
    if len(failed) and conversion.dtype != NIL:
        few = text.gather(failed)
        if not conversion.is_inferred:
            few = few.str.strip_chars()
        second = _second_try(few, conversion)
        if second.null_count() < len(second):
            values = values.fill_null(placed(second, failed, len(text)))
        failed = failed.filter(second.is_null() & ~few.is_in(NIL_MARKERS))
    return values, failed if len(failed) else None


def _parsed(plain: pl.Series, conversion: Conversion) -> pl.Series:
    if conversion.is_inferred and conversion.pattern is None:
        return parse_losslessly(plain, conversion.dtype)
    return parse(plain, conversion.dtype, conversion.pattern)


def _second_try(text: pl.Series, conversion: Conversion) -> pl.Series:
    """Retries failed values leniently. A declared type also accepts other spellings of booleans, numbers and dates."""
    dtype, is_declared = conversion.dtype, not conversion.is_inferred
    if dtype.is_numeric():
        text = with_plain_sign(without_currency(text, conversion.currency)) if is_declared else text
        text = normalised_leniently(text, conversion.number_format)
    if dtype == LONG and is_declared:
        # With three zeros, the point may be one between thousands.
        text = text.str.replace(r"([0-9])\.(?:0{1,2}|0{4,})$", "${1}")
    if dtype == BOOLEAN and is_declared:
        text = text.str.to_lowercase().replace(_BOOLEAN_WORDS)
    values = _parsed(text, conversion)
    if conversion.takes_iso:
        values = values.fill_null(_parsed(text, conversion._replace(pattern=None)))
    if is_declared and conversion.takes_other_dates and values.has_nulls():
        values = values.fill_null(parse_any_format(text, dtype, conversion.pattern))
    return values


def _failures(stacked: pl.Series, failed: pl.Series, names: Sequence[str], conversion: Conversion) -> pl.DataFrame:
    height = len(stacked) // len(names)
    columns = failed // height
    fields = pl.Series(names).gather(columns)
    reasons = pl.Series([_reason(name, conversion) for name in names]).gather(columns)
    text = stacked.gather(failed)
    if conversion.dtype.is_numeric():
        for pattern, advice in _NUMBER_ADVICE.items():
            reasons += keep_where(repeated(advice, STRING, len(text)), text.str.contains(pattern)).fill_null("")
    if conversion.takes_other_dates and not conversion.is_inferred:
        reasons = repeated(_AMBIGUOUS_DATE, STRING, len(text)).zip_with(is_ambiguous_date(text), reasons)
        reasons = repeated(" is not a day of the calendar", STRING, len(text)).zip_with(
            is_impossible_date(text), reasons
        )
    if isinstance(conversion.dtype, pl.Datetime):
        is_finer = text.str.contains(":[0-9]{2}[.,][0-9]{6}0*[1-9]")
        reasons = repeated(TOO_PRECISE, STRING, len(text)).zip_with(is_finer, reasons)
    return pl.DataFrame({"row": (failed % height).cast(LONG), "field": fields, "message": json_texts(text) + reasons})


def _reason(name: str, conversion: Conversion) -> str:
    dtype, pattern, is_inferred, *_ = conversion
    if dtype == NIL:
        return " is in the last column, which has no header"
    reason = f" is not a {type_name(dtype)}"
    if is_inferred:
        wider = f"`{name}: double` or `{name}: string`" if dtype == LONG else f"`{name}: string`"
        return f"{reason} like the first rows' values; set `infer: all`, or declare all `fields`, this one as {wider}"
    if pattern is not None:
        return f"{reason} in the format {quoted(pattern)}"
    if dtype == DATE:
        return f"{reason} written as 2024-01-31; set the field's `format` for another spelling"
    if dtype.is_temporal():
        example = "2024-01-31T12:00:00.000000" + (" with no zone" if dtype == LOCAL_DATETIME else "Z")
        return f"{reason} written as {example}; set the field's `format` for another spelling"
    return reason
