"""Parses text as values of a known type. Text that is not such a value gives nil; nothing is rounded, cut or guessed.

Polars' casts are lenient in ways that change data. So each parser here casts, picks out cheaply the few results that
could be wrong, and looks at only those closely.
"""

import re
from collections.abc import Callable
from datetime import date

import polars as pl

from headrace.data.errors import quoted
from headrace.data.frames import repeated
from headrace.data.types import BINARY, BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, STRING, keep_where

DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-5][0-9](?:\.[0-9]{1,6}0*)?)?"
ZONE = r"(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)"
_LEAST_NORMAL_DOUBLE = 2.3e-308
_WORTH_NUMPY = 20_000


def parse(text: pl.Series, dtype: pl.DataType, pattern: str | None = None) -> pl.Series:
    """Parses text as `dtype`. Dates and datetimes follow the strftime `pattern`, or else ISO 8601."""
    if dtype == STRING:
        return text
    if dtype == LONG:
        return text.cast(LONG, strict=False)
    if dtype == DOUBLE:
        return _doubles(text)
    if dtype == BOOLEAN:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None).cast(BOOLEAN)
    if dtype == BINARY:
        return text.str.decode("base64", strict=False)
    if isinstance(dtype, pl.Decimal):
        return _decimals(text, dtype)
    if pattern is not None:
        return _parse_with_pattern(text, dtype, pattern)
    if dtype == DATE:
        return _dates(text)
    if isinstance(dtype, pl.Datetime):
        return _datetimes(text, dtype)
    return repeated(None, dtype, len(text))


def datetime_type(sample: pl.Series, pattern: str | None = None) -> pl.DataType:
    """The type for datetimes written like the sample: with a time zone, or local."""
    if pattern is not None:
        zoned = any(code in pattern for code in ("%z", "%:z", "%#z", "%+", "%s"))
    else:
        zoned = sample.null_count() == len(sample) or sample.str.contains(f"{TIME} ?{ZONE}$").any()
    return DATETIME if zoned else LOCAL_DATETIME


def check_pattern(pattern: str, dtype: pl.DataType) -> None:
    """Raises ValueError unless values can be read by this pattern with nothing lost."""
    if "%" not in pattern:
        raise ValueError(f"{quoted(pattern)} is not a strftime pattern such as %d.%m.%Y")
    if "%Z" in pattern:
        raise ValueError("%Z cannot be used: a name such as CST does not say which zone it is\nUse %z for an offset.")
    try:
        parse(pl.Series(["-"]), dtype, pattern)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{quoted(pattern)} cannot be used: {str(error).splitlines()[0]}") from None


def verify_suspects(
    values: pl.Series, text: pl.Series, suspect: pl.Series, is_right: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """The values, with nil where one is suspect and `is_right` does not hold for its text."""
    if not suspect.any():
        return values
    are_right = is_right(text.filter(suspect))
    return values if are_right.all() else values.clone().scatter(suspect.arg_true().filter(~are_right), None)


def decimal_places(text: pl.Series, pattern: str) -> pl.Series:
    """How many digits each number needs after the point: -2 for 100. Nil for what is no number.

    The pattern's groups are the digits before the point, those after it, and any exponent.
    """
    parts = text.str.extract_groups(pattern).struct
    whole, fraction, exponent = (parts.field(name) for name in "123")
    digits = whole + fraction
    last = digits.str.strip_chars_end("0").str.len_bytes().cast(LONG)
    needed = last - whole.str.len_bytes().cast(LONG) - exponent.fill_null("0").cast(LONG, strict=False)
    return keep_where(needed.zip_with((last > 0).fill_null(True), repeated(-(2**32), LONG, len(text))), digits != "")


def _doubles(text: pl.Series) -> pl.Series:
    values = text.cast(DOUBLE, strict=False)
    size = values.abs()
    # 1e999 is read as infinity and 1e-999 as zero. Real ones have no digit but 0 before their exponent.
    suspect = (size < _LEAST_NORMAL_DOUBLE) | (size == float("inf"))
    return verify_suspects(values, text, suspect, lambda few: ~few.str.contains("^[^eE]*[1-9]") | _is_tiny(few))


def _is_tiny(text: pl.Series) -> pl.Series:
    size = text.cast(DOUBLE).abs()
    return (size > 0) & (size < 1)


def _decimals(text: pl.Series, dtype: pl.Decimal) -> pl.Series:
    # The cast rounds away digits past the scale.
    plain = rf"^[+-]?[0-9]*(?:\.[0-9]{{0,{dtype.scale}}}0*)?$"

    def is_exact(few: pl.Series) -> pl.Series:
        return (decimal_places(few, r"^[+-]?([0-9]*)\.?([0-9]*)[eE]([+-]?[0-9]+)$") <= dtype.scale).fill_null(False)

    return verify_suspects(text.cast(dtype, strict=False), text, ~text.str.contains(plain), is_exact)


def _dates(text: pl.Series) -> pl.Series:
    if len(text) >= _WORTH_NUMPY and not text.has_nulls():
        from headrace.data.iso_dates import plain_dates

        if (plain := plain_dates(text)) is not None:
            return plain
    values = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
    # %Y reads 24 as the year 24.
    suspect = values.to_physical() < (date(1000, 1, 1) - date(1970, 1, 1)).days
    return verify_suspects(values, text, suspect, lambda few: few.str.contains("^[0-9]{4}-"))


def _datetimes(text: pl.Series, dtype: pl.Datetime) -> pl.Series:
    zone = f"(?: ?{ZONE})?" if dtype.time_zone else ""
    # The regex keeps out what Polars would silently alter: nanoseconds, a 60th second, a short year.
    unparsed = keep_where(text, text.str.contains(f"^{DAY}(?:{TIME}{zone})?$"))
    values = repeated(None, dtype, len(text))
    patterns = [
        f"%Y-%m-%d{separator}{time}{offset}"
        for time in ("%H:%M:%S%.f", "%H:%M")
        for offset in (("%#z", "") if zone else ("",))
        for separator in "T "
    ]
    for pattern in [*_fixed_width_pattern(unparsed), *patterns, "%Y-%m-%d"]:
        if unparsed.null_count() == len(unparsed):
            break
        found = unparsed.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).cast(dtype)
        values = values.fill_null(found)
        unparsed = keep_where(unparsed, found.is_null())
    return values


def _fixed_width_pattern(text: pl.Series) -> list[str]:
    """A pattern without `%.f` or an offset, if most texts seem to have it. Polars reads those five times as fast."""
    first = str(text.first(ignore_nulls=True))
    found = re.fullmatch(rf"{DAY}([T ])..:..(:..)?(?:\.([0-9]{{3}}|[0-9]{{6}}))?(Z?)", first)
    if not found or 2 * (text.str.len_bytes() == len(first)).sum() < text.count():
        return []
    separator, seconds, fraction, zone = found.groups()
    return [f"%Y-%m-%d{separator}%H:%M{':%S' if seconds else ''}{f'.%{len(fraction)}f' if fraction else ''}{zone}"]


def _parse_with_pattern(text: pl.Series, dtype: pl.DataType, pattern: str) -> pl.Series:
    if ",%f" in pattern:
        text, pattern = text.str.replace("(:[0-9]{2}),([0-9])", "${1}.${2}"), pattern.replace(",%f", ".%f")
    # To Polars, %f is a number of nanoseconds, so that .5 would be five of them.
    pattern = pattern.replace(".%f", "%.f").replace("%f", "%6f")

    def read(some: pl.Series) -> pl.Series:
        if dtype == DATE:
            return some.str.to_date(pattern, strict=False)
        return some.str.to_datetime(pattern, time_unit="us", strict=False).cast(dtype)

    def has_no_leap(few: pl.Series) -> pl.Series:
        return read(few.str.replace_all("60", "59", literal=True)).dt.second().ne_missing(59)

    values = read(text)
    if dtype != DATE:
        # Digits past the microsecond would be cut, and a 60th second would become the next minute.
        values = keep_where(values, ~text.str.contains(r":[0-9]{2}[.,][0-9]{6}0*[1-9]"))
        values = verify_suspects(
            values, text, (values.dt.second() == 0) & text.str.contains("60", literal=True), has_no_leap
        )
    # %Y reads 24 as the year 24. A year that is really so early is written with its zeros.
    return verify_suspects(values, text, values.dt.year() < 1000, lambda few: read(few).dt.to_string(pattern) == few)
