"""Infers a type for text that has none declared. A type is inferred only if converting to it loses nothing."""

import re
from functools import cache

import polars as pl

from headrace.data.parsing import DAY, TIME, parse, verify_suspects
from headrace.data.types import BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, STRING

_WHOLE = "(?:0|[1-9][0-9]*)"
EXACT_DIGITS = 15

# In order of preference. A leading zero or plus sign would be lost, and so would an offset other than UTC's.
# `12E3` is more often a code than a number, so an exponent needs a point before it or a sign of its own.
_PATTERNS: dict[pl.DataType, str] = {
    BOOLEAN: "(?i:true|false)",
    LONG: "0|-?[1-9][0-9]*",
    DOUBLE: rf"-?(?:{_WHOLE}?\.[0-9]+(?:[eE][+-]?[0-9]+)?|{_WHOLE}(?:[eE][+-][0-9]+)?|inf|Infinity)|NaN|nan",
    DATE: DAY,
    LOCAL_DATETIME: DAY + TIME,
    DATETIME: rf"{DAY}{TIME}(?:Z|\+00(?::?00)?)",
}


class TypeInference:
    """Infers one field's type, narrowing the candidates as it is given more of the field's values."""

    def __init__(self) -> None:
        self._candidates: list[pl.DataType] | None = None

    def observe(self, text: pl.Series) -> None:
        text = text.drop_nulls()
        if text.is_empty():
            return
        first, fitting = text[0], list[pl.DataType]()
        for dtype in _PATTERNS if self._candidates is None else self._candidates:
            is_implied = dtype == DOUBLE and LONG in fitting and (text.str.len_bytes() <= EXACT_DIGITS).all()
            if is_implied or (re.fullmatch(_PATTERNS[dtype], first) and _fits(text, dtype)):
                fitting.append(dtype)
        self._candidates = fitting

    @property
    def candidates(self) -> tuple[pl.DataType, ...] | None:
        """The types other than text that all values so far fit. None before the first value."""
        return None if self._candidates is None else tuple(self._candidates)

    @property
    def is_text(self) -> bool:
        """Whether the values so far rule out every type but text."""
        return self._candidates == []

    @property
    def may_be_temporal(self) -> bool:
        return self._candidates is None or any(dtype.is_temporal() for dtype in self._candidates)

    @property
    def dtype(self) -> pl.DataType:
        return self._candidates[0] if self._candidates else STRING


def type_of_value(text: str) -> pl.DataType:
    """The first type whose values are written like this text. It may still not hold the value, as with 2024-02-31."""
    found = _any_type().fullmatch(text)
    return list(_PATTERNS)[found.lastindex - 1] if found and found.lastindex else STRING


@cache
def _any_type() -> re.Pattern[str]:
    return re.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()))


def infer(text: pl.Series) -> pl.DataType:
    inference = TypeInference()
    inference.observe(text)
    return inference.dtype


def parse_losslessly(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Parses text as an inferred type. Text that the value would not give back, such as `007`, becomes nil."""
    values = parse(text, dtype)
    if dtype == DOUBLE:
        values = verify_suspects(values, text, text.str.len_bytes() > EXACT_DIGITS, is_exact_double)
        suspect = _has_lossy_prefix(text) | (values == values.floor())
    elif dtype == LONG:
        suspect = _has_lossy_prefix(text)
    elif dtype == DATE:
        suspect = text.str.len_bytes() != len("2024-01-31")
    else:
        suspect = values.is_not_null() & isinstance(dtype, pl.Datetime)
    return verify_suspects(values, text, suspect, lambda suspects: _matches_pattern(suspects, dtype))


def _fits(text: pl.Series, dtype: pl.DataType) -> bool:
    """Whether the type holds all these values, none of which is nil, and gives them back."""
    if dtype == LONG:
        return text.cast(LONG, strict=False).cast(STRING).equals(text)
    return bool(_matches_pattern(text, dtype).all()) and not parse_losslessly(text, dtype).has_nulls()


def _matches_pattern(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    return text.str.contains(f"^(?:{_PATTERNS[dtype]})$")


def _has_lossy_prefix(text: pl.Series) -> pl.Series:
    """Finds `+`, `-0` and `0` before a digit by comparing, which is ten times as fast as a regex."""
    low = text < "1"
    if not low.any():
        return low
    return low & ((text >= "00") | (text < "-1"))


def is_exact_double(text: pl.Series) -> pl.Series:
    """Whether each number survives as a double: it has 15 digits at most, or is just how that double prints."""
    mantissa = text.str.replace("[eE].*", "")
    digits = _digits(mantissa)
    printed = _digits(text.cast(DOUBLE, strict=False).cast(STRING).str.replace("e.*", ""))
    is_printed = mantissa.str.contains(".", literal=True) & (digits == printed)
    return (digits.str.len_bytes() <= EXACT_DIGITS) | is_printed.fill_null(False)


def _digits(mantissa: pl.Series) -> pl.Series:
    trimmed = mantissa.str.replace(r"(\.[0-9]*?)0*$", "${1}")
    return trimmed.str.replace(".", "", literal=True).str.strip_chars_start("-0")
