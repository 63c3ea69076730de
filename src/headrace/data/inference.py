"""The type of text that has none declared. A type is inferred only where it loses nothing."""

import re

import polars as pl

from headrace.data.parsing import DAY, TIME, confirm, parse
from headrace.data.types import BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, STRING

_WHOLE = "(?:0|[1-9][0-9]*)"
EXACT_DIGITS = 15

# In order of preference. A leading zero or plus sign would be lost, and so would an offset other than UTC's.
# `12E3` is more often a code than a number, so an exponent needs a point before it or a sign of its own.
_SHAPES: dict[pl.DataType, str] = {
    BOOLEAN: "(?i:true|false)",
    LONG: "0|-?[1-9][0-9]*",
    DOUBLE: rf"-?(?:{_WHOLE}?\.[0-9]+(?:[eE][+-]?[0-9]+)?|{_WHOLE}(?:[eE][+-][0-9]+)?|inf|Infinity)|NaN|nan",
    DATE: DAY,
    LOCAL_DATETIME: DAY + TIME,
    DATETIME: rf"{DAY}{TIME}(?:Z|\+00(?::?00)?)",
}


class Inference:
    """Narrows down one field's type as it sees more of its values."""

    def __init__(self) -> None:
        self._candidates: list[pl.DataType] | None = None

    def see(self, text: pl.Series) -> None:
        text = text.drop_nulls()
        if text.is_empty():
            return
        first = text[0]
        self._candidates = [
            dtype
            for dtype in (_SHAPES if self._candidates is None else self._candidates)
            if re.fullmatch(_SHAPES[dtype], first)
            and _has_shape(text, dtype).all()
            and not parse_losslessly(text, dtype).has_nulls()
        ]

    @property
    def candidates(self) -> tuple[pl.DataType, ...] | None:
        """The types other than text that all its values fit. None before it has seen one."""
        return None if self._candidates is None else tuple(self._candidates)

    @property
    def is_text(self) -> bool:
        """Whether it has seen a value that rules out every other type."""
        return self._candidates == []

    @property
    def may_be_temporal(self) -> bool:
        return self._candidates is None or any(dtype.is_temporal() for dtype in self._candidates)

    @property
    def dtype(self) -> pl.DataType:
        return self._candidates[0] if self._candidates else STRING


def infer(text: pl.Series) -> pl.DataType:
    inference = Inference()
    inference.see(text)
    return inference.dtype


def parse_losslessly(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """As `parse`, for an inferred type: nil also for text such as `007`, which the value would not give back."""
    values = parse(text, dtype)
    if dtype == DOUBLE:
        values = confirm(values, text, text.str.len_bytes() > EXACT_DIGITS, is_exact_double)
        doubtful = _starts_oddly(text) | (values == values.floor())
    elif dtype == LONG:
        doubtful = _starts_oddly(text)
    elif dtype == DATE:
        doubtful = text.str.len_bytes() != len("2024-01-31")
    else:
        doubtful = values.is_not_null() & isinstance(dtype, pl.Datetime)
    return confirm(values, text, doubtful, lambda few: _has_shape(few, dtype))


def _has_shape(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    return text.str.contains(f"^(?:{_SHAPES[dtype]})$")


def _starts_oddly(text: pl.Series) -> pl.Series:
    """Finds `+`, `-0` and `0` before a digit by comparing, which is ten times as fast as a regex."""
    low = text < "1"
    if not low.any():
        return low
    return low & ((text >= "00") | (text < "-1"))


def is_exact_double(text: pl.Series) -> pl.Series:
    """Any 15 digits survive in a double. More do if they are how that double is printed, as a program's output is."""
    mantissa = text.str.replace("[eE].*", "")
    digits = _digits(mantissa)
    printed = _digits(text.cast(DOUBLE, strict=False).cast(STRING).str.replace("e.*", ""))
    is_printed = mantissa.str.contains(".", literal=True) & (digits == printed)
    return (digits.str.len_bytes() <= EXACT_DIGITS) | is_printed.fill_null(False)


def _digits(mantissa: pl.Series) -> pl.Series:
    trimmed = mantissa.str.replace(r"(\.[0-9]*?)0*$", "${1}")
    return trimmed.str.replace(".", "", literal=True).str.strip_chars_start("-0")
