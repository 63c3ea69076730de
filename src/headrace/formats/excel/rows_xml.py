"""Encodes rows as a worksheet's XML. A number or date that a cell cannot hold exactly is written as text."""

import re
from collections.abc import Sequence
from datetime import date

import polars as pl

from headrace.data.flat import counting
from headrace.data.inference import EXACT_DIGITS
from headrace.data.text import texts
from headrace.data.types import BOOLEAN, DATE, DOUBLE, LOCAL_DATETIME, LONG, STRING, keep_where

_EPOCH_DAY = (date(1970, 1, 1) - date(1899, 12, 30)).days
# Before March 1900 a spreadsheet's days are off by one, as it takes that year for a leap year.
_DAYS = (61, (date(9999, 12, 31) - date(1899, 12, 30)).days + 1)
_MICROSECONDS_IN_A_DAY = 86_400_000_000

# What XML cannot hold is written as _xHHHH_. So is a carriage return, which XML would make a line feed.
_CODED = {chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)}
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | _CODED
_LIKE_A_CODE = "x[0-9A-Fa-f]{4}[_\x00-\x08\x0b-\x1f\ufffe\uffff]"


class RowEncoder:
    """Encodes the rows of columns that have these types and, for their numbers, these styles."""

    def __init__(self, types: Sequence[pl.DataType], styles: Sequence[int], text_style: int = 0) -> None:
        self._letters = pl.Series([f'<c r="{column_letters(at)}' for at in range(len(types))], dtype=STRING)
        self._text_style = f' s="{text_style}"' if text_style else ""
        # Columns that are written alike are stacked, so that a wide sheet does not pay for thousands of small calls.
        self._alike: dict[tuple[str, int], list[int]] = {}
        for at, (dtype, style) in enumerate(zip(types, styles, strict=True)):
            self._alike.setdefault((repr(dtype), style), []).append(at)
        order = [at for indexes in self._alike.values() for at in indexes]
        self._places = pl.Series([-1, *order, len(types)]).arg_sort().cast(LONG)
        """Where a row's start tag, each of its columns and its end tag are in the stack."""

    def xml(self, columns: Sequence[pl.Series], first: int) -> bytes:
        """The `row` elements, numbered from `first`."""
        numbers = counting(height := len(columns[0]), first).cast(STRING)
        stack = ['<row r="' + numbers + '">']
        for (_, style), indexes in self._alike.items():
            values = pl.concat([columns[at] for at in indexes])
            at = counting(len(values))
            start = self._letters.gather(indexes).gather(at // height) + numbers.gather(at % height)
            stack.append(self._cells(values, start, style))
        stack.append(pl.repeat("</row>", height, eager=True))
        at = counting(height * len(self._places))
        by_row = self._places.gather(at % len(self._places)) * height + at // len(self._places)
        return bytes(pl.concat(stack, rechunk=True).gather(by_row).str.join("").cast(pl.Binary).item())

    def _cells(self, values: pl.Series, start: pl.Series, style: int) -> pl.Series:
        """Each value's `c` element, or nil for nil. `start` has the start of each, up to the end of its reference."""
        if values.dtype == BOOLEAN:
            return _joined(start, '" t="b"><v>', values.cast(pl.Int8).cast(STRING), "</v></c>")
        cells = None
        if (numbers := _numbers(values)) is not None:
            cells = _joined(start, f'" s="{style}"><v>' if style else '"><v>', numbers, "</v></c>")
            if cells.null_count() == values.null_count():
                return cells
        text = escaped(texts(values))
        tags = pl.Series([f'"{self._text_style} t="inlineStr"><is><t{more}>' for more in ("", ' xml:space="preserve"')])
        has_spaces = text.str.len_bytes() != text.str.strip_chars().str.len_bytes()
        as_text = _joined(start, tags.gather(has_spaces.cast(pl.UInt32)), text, "</t></is></c>")
        return as_text if cells is None else cells.fill_null(as_text)


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def escaped(text: pl.Series) -> pl.Series:
    """Text as the content of an element, such that a spreadsheet reads back just that text."""
    if len(rows := text.str.contains(f"_{_LIKE_A_CODE}").arg_true()):
        text = text.clone().scatter(rows, [re.sub(f"_(?={_LIKE_A_CODE})", "_x005F_", each) for each in text[rows]])
    return text.str.replace_many(_ESCAPES)


def _joined(*parts: pl.Series | str) -> pl.Series:
    return pl.select(pl.concat_str(pl.lit(part) for part in parts)).to_series()


def _numbers(values: pl.Series) -> pl.Series | None:
    """The text of each cell's number, or nil where inexact: a spreadsheet keeps 15 digits and milliseconds.

    None if the type has no numbers, as a datetime with a zone has not.
    """
    if values.dtype == LONG:
        return keep_where(values, (values > -(10**EXACT_DIGITS)) & (values < 10**EXACT_DIGITS)).cast(STRING)
    if values.dtype == DOUBLE:
        is_held = values.is_finite() & ((values.abs() > 1e-307) | (values == 0))
        return keep_where(values, is_held).cast(STRING).str.strip_suffix(".0")
    if isinstance(values.dtype, pl.Decimal):
        text = values.cast(STRING)
        text = text.str.strip_chars_end("0").str.strip_suffix(".") if values.dtype.scale else text
        digits = text.str.replace(".", "", literal=True).str.strip_chars_start("-0")
        return keep_where(text, digits.str.len_bytes() <= EXACT_DIGITS)
    if values.dtype not in (DATE, LOCAL_DATETIME):
        return None
    ticks = values.to_physical().cast(LONG)
    days = (ticks if values.dtype == DATE else ticks / _MICROSECONDS_IN_A_DAY) + _EPOCH_DAY
    is_held = days.is_between(*_DAYS, closed="left") & ((ticks % 1000 == 0) | (values.dtype == DATE))
    return keep_where(days, is_held).cast(STRING).str.strip_suffix(".0")
