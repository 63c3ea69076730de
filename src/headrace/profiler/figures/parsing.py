"""Detects text that can be parsed as a number or a date, by the same rules as the file readers."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import polars as pl

from headrace.data.frames import repeated
from headrace.data.parsing import DAY, parse
from headrace.data.types import DATETIME, DOUBLE, STRING
from headrace.formats.inference.dates import patterns_for, type_for
from headrace.formats.inference.numbers import (
    PLAIN,
    NumberFormat,
    NumberFormatInference,
    NumberSettings,
    normalised,
    with_plain_sign,
)
from headrace.profiler.figures.joined_text import JoinedText
from headrace.profiler.figures.patterns import patterns_of

FORMAT_SEPARATOR = " or "
"""Joins the two formats of an ambiguous date, such as day first and month first."""

MAY_BE_NUMBER = r"[-+(\u2212]?[.,]?[0-9][^A-DF-Za-df-z]*"
MAY_BE_DATE = r"[0-9]{1,4}[-/. ][0-9A-Za-z]{1,9}[-/. ][0-9].{0,30}|[A-Za-z]{3,9} [0-9].{5,20}|(?:19|20)[0-9]{6}"

_ISO_TIMES = {False: "ISO 8601 with a time", True: "ISO 8601 with a zone"}
_MAY_BE_NUMBER, _MAY_BE_DATE = f"^{MAY_BE_NUMBER}$", f"^(?:{MAY_BE_DATE})$"
_SHORT_YEAR = re.compile(r"(?:99?/99?/|99[.-]99[.-]|99?-[Aa]{3}-)99(?!9)")


class NumberReader:
    """Parses text as numbers, with the decimal and thousands separators that fit most of a field's values."""

    def __init__(self, values: Iterable[pl.Series]) -> None:
        inference = NumberFormatInference(NumberSettings.model_construct().number_formats())
        for text in values:
            if (may_be := text.str.contains(_MAY_BE_NUMBER)).any():
                inference.observe(text.filter(may_be))
        self._separators: NumberFormat = PLAIN if inference.is_like_addresses else inference.best[0]
        self.is_ambiguous = self._separators != PLAIN and inference.ambiguous_separator is not None

    def read(self, text: pl.Series) -> pl.Series:
        """The text as doubles, with nil for anything that is not a finite number."""
        may_be = text.str.contains(_MAY_BE_NUMBER)
        numbers = repeated(None, DOUBLE, len(text))
        if not may_be.any():
            return numbers
        plain = normalised(with_plain_sign(text.filter(may_be)), self._separators)
        return numbers.scatter(may_be.arg_true(), parse(plain, DOUBLE))


def date_formats(text: pl.Series) -> pl.Series:
    """Each value's date format, with nil for anything that is not a date."""
    formats = repeated(None, STRING, len(text))
    if not len(rows := text.str.contains(_MAY_BE_DATE).arg_true()):
        return formats
    shapes = patterns_of(JoinedText(text.gather(rows)))
    alike: dict[tuple[str, ...], list[str]] = {}
    for shape in shapes.unique():
        alike.setdefault(_formats_for(shape), []).append(shape)
    for choices, group in alike.items():
        if choices:
            here = rows.filter(shapes.is_in(group))
            formats = formats.scatter(here, _fitting(text.gather(here), choices))
    return formats


def resolve_ambiguous(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps each ambiguous format to the one that the other dates have, if they have just one of the two."""
    known = {both: [each for each in both.split(FORMAT_SEPARATOR) if each in counts] for both in counts}
    return {both: found[0] if len(found) == 1 else both for both, found in known.items()}


@lru_cache(maxsize=1024)
def _formats_for(shape: str) -> tuple[str, ...]:
    if shape == "9" * 8:
        return ("%Y%m%d",)
    if re.fullmatch("9999-99?-99?", shape):
        return ("%Y-%m-%d",)
    if re.match(DAY + "[A ]99:99", shape) and not re.search(" [Aa]{2}$", shape):
        return (_ISO_TIMES[bool(re.search(":99.*[-+A]", shape))],)
    shape = re.sub(" [Aa]{2}$", " AM", shape)
    if found := _SHORT_YEAR.match(shape):
        return tuple(each.replace("%Y", "%y") for each in patterns_for(found[0] + "99" + shape[found.end() :]))
    return tuple(patterns_for(shape))


def _fitting(text: pl.Series, choices: tuple[str, ...]) -> pl.Series:
    read = (
        parse(text, DATETIME) if each in _ISO_TIMES.values() else parse(text, type_for(each), each) for each in choices
    )
    fits = (pl.when(dates.is_not_null()).then(pl.lit(each)) for dates, each in zip(read, choices, strict=True))
    return pl.select(pl.concat_str(fits, separator=FORMAT_SEPARATOR, ignore_nulls=True).replace("", None)).to_series()
