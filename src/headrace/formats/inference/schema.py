"""Infers the types and formats of fields that are stored as text, from their values."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy

import polars as pl

from headrace.data.errors import quoted
from headrace.data.inference import TypeInference, is_exact_double
from headrace.data.parsing import datetime_type
from headrace.data.types import DATE, DOUBLE, LOCAL_DATETIME, LONG, NIL, STRING, kind
from headrace.formats.core.reader import DeclaredField
from headrace.formats.core.table import DetectionReport
from headrace.formats.core.text_fields import Conversion, without_nil_markers
from headrace.formats.inference.alike_fields import LEAST_GROUP, groups_by_evident_type
from headrace.formats.inference.dates import DateFormatInference, type_for
from headrace.formats.inference.hazards import Hazards, double_hazards, text_hazards
from headrace.formats.inference.inferred_format import InferredFormat
from headrace.formats.inference.numbers import (
    PLAIN,
    UNKNOWN,
    NumberFormat,
    NumberFormatInference,
    NumberSettings,
    normalised,
    without_currency,
)

_MOST_KEPT = 100_000


class SchemaInference:
    """Infers the type, number format and date pattern of every text field of a document, a block at a time."""

    def __init__(
        self, declared: Mapping[str, DeclaredField], settings: NumberSettings, dot_may_group: bool = False
    ) -> None:
        """`dot_may_group` makes `1.234` ambiguous. It is for files with no comma separator to imply a decimal point."""
        self._declared = declared
        self._settings = settings
        self._dot_may_group = dot_may_group
        self._fields: dict[str, _FieldInference] = {}

    def observe(self, texts: Mapping[str, pl.Series]) -> None:
        new = {name: text for name, text in texts.items() if name not in self._fields and name not in self._declared}
        inferred: dict[str, _FieldInference] = {}
        for dtype, names in groups_by_evident_type(new):
            inferred |= self._inferred_together(dtype, names, texts)
        for name, text in texts.items():
            if name not in self._fields:
                self._fields[name] = inferred.get(name) or _FieldInference(self._declared.get(name), self._settings)
            if name not in inferred:
                self._fields[name].observe(text)

    def _inferred_together(
        self, dtype: pl.DataType, names: Sequence[str], texts: Mapping[str, pl.Series]
    ) -> dict[str, "_FieldInference"]:
        """Infers fields from all their values at once. A group that is not plainly of that type is halved."""
        if len(names) < LEAST_GROUP:
            return {}
        together = _FieldInference(None, self._settings)
        together.observe(stacked := pl.concat([texts[name] for name in names], rechunk=True))
        if together.is_plainly(dtype, stacked):
            return {name: together.for_part(texts[name]) for name in names}
        halves = names[: len(names) // 2], names[len(names) // 2 :]
        return self._inferred_together(dtype, halves[0], texts) | self._inferred_together(dtype, halves[1], texts)

    def inferred_formats(self) -> dict[str, InferredFormat]:
        """The format of each field that has a stable one. Values that match it need not be observed."""
        return {name: each for name, field in self._fields.items() if (each := field.inferred_format) is not None}

    @property
    def is_ambiguous(self) -> bool:
        """Whether a declared date's day-month order is still ambiguous, as in the first days of a sorted file."""
        return any(field.declared and len(field.dates.patterns) > 1 for field in self._fields.values())

    def conversions(
        self, is_all_seen: bool, found: DetectionReport, known: Collection[NumberFormat] = ()
    ) -> dict[str, Conversion]:
        """`known` has the number formats that the document's other fields prove, if only some were observed."""
        proven = {*known, *(marks for field in self._fields.values() if (marks := field.evidence))}
        conversions = {}
        for name, field in self._fields.items():
            if field.is_number:
                conversions[name] = self._number(name, field, proven, found)
            else:
                conversions[name] = _other(name, field, found)
            if is_all_seen and not field.is_filled and field.declared is None:
                # A column with no value at all is nil, which every formula takes: a day with no data is no type error.
                conversions[name] = Conversion(NIL)
            found.hazards |= field.hazards(name, conversions[name])
        marked = (conversions[name] for name, field in self._fields.items() if field.numbers.count)
        self._report({*known, *(each.number_format for each in marked if each.dtype.is_numeric())}, found)
        return conversions

    def _number(
        self, name: str, field: "_FieldInference", proven: set[NumberFormat], found: DetectionReport
    ) -> Conversion:
        numbers, dtype = field.numbers, field.declared.type if field.declared else field.inference.dtype
        decimals = {marks.decimal for marks in proven}
        marks = next((marks for marks in numbers.best if {marks.decimal} == decimals), numbers.best[0])
        if sign := numbers.ambiguous_separator:
            if decimals == {sign} or (sign == "." and not self._dot_may_group and decimals != {","}):
                marks, dtype = NumberFormat(sign), dtype if field.declared else DOUBLE
            elif (
                (grouped := NumberFormat("," if sign == "." else ".", sign)) in proven
                and field.declared
                and dtype == LONG
            ):
                marks = grouped
            else:
                marks, found.ambiguous[name] = UNKNOWN, "double"
                outcome = "cannot be read" if field.declared else "stays text"
                found.warn(f"field {name} {outcome}: {quoted(numbers.example)} reads two ways; set `decimal`")
        if field.declared:
            return Conversion(dtype, number_format=marks, currency=tuple(self._settings.currency))
        if marks == UNKNOWN or self._is_likelier_text(field, marks, proven):
            return Conversion(STRING)
        return Conversion(dtype, is_inferred=True, number_format=marks)

    def _is_likelier_text(self, field: "_FieldInference", marks: NumberFormat, proven: set[NumberFormat]) -> bool:
        """Whether apparent numbers are probably phone numbers, IP addresses, or lists like `1,2` beside `1.5`."""
        settings, numbers = self._settings, field.numbers
        if not numbers.count or settings.thousands or (settings.decimal and not marks.thousands):
            return False
        if marks.thousands == " " and not any(other.thousands == " " for other in proven):
            return True
        has_points = any(other.decimal == "." for other in proven)
        return numbers.is_like_addresses or (marks == NumberFormat(",") and has_points and not self._dot_may_group)

    def _report(self, used: set[NumberFormat], found: DetectionReport) -> None:
        decimals = {marks.decimal for marks in used} - {""}
        if "," in decimals and self._settings.decimal is None:
            found.add("numbers have a decimal comma", **({"decimal": ","} if len(decimals) == 1 else {}))
        signs = sorted({marks.thousands for marks in used} - {""})
        if signs and self._settings.thousands is None:
            settings = {"thousands": signs[0]} if len(signs) == len(decimals) == 1 else {}
            found.add(f"numbers have {' or '.join(map(quoted, signs))} between the thousands", **settings)


class _FieldInference:
    def __init__(self, declared: DeclaredField | None, settings: NumberSettings) -> None:
        self.declared = declared
        self._currency = settings.currency
        self.is_filled = False
        self.inference = TypeInference()
        self.numbers = NumberFormatInference(settings.number_formats())
        self.dates = DateFormatInference(declared.type if declared else None)
        self.datetime: pl.DataType | None = None
        self.why_text: str | None = None
        """Why a field of mostly numbers has to be text."""
        self._first_values: pl.Series | None = None
        self._has_one_spelling = False
        """True if it is known that no number among those values is spelled in two ways."""

    def observe(self, text: pl.Series) -> None:
        self.is_filled |= text.null_count() < len(text)
        declared = self.declared
        if declared is not None and not (declared.type.is_numeric() or declared.type.is_temporal()):
            return
        text = without_nil_markers(text).drop_nulls()
        if text.is_empty():
            return
        if declared is None:
            self._infer(text)
        elif declared.type.is_numeric():
            self.numbers.observe(without_currency(text, self._currency))
        else:
            self.datetime = self.datetime or datetime_type(text, declared.format)
            if declared.format is None:
                self.dates.observe(text)

    def _infer(self, text: pl.Series) -> None:
        if self._first_values is None:
            self._first_values = text.head(_MOST_KEPT)
        self.dates.observe(text)
        if self.inference.is_text:
            return
        plain = text
        if re.match(r"-?[.,]?[0-9]|NaN|nan|-?inf|-?Infinity", text[0]) and text.cast(LONG, strict=False).has_nulls():
            self.numbers.observe(text)
            if self.numbers.count and self.numbers.fits_all:
                plain = normalised(text, self.numbers.best[0]).fill_null("?")
        self.inference.observe(plain)
        if self.inference.is_text:
            self.why_text = _why_text(text, plain)

    def is_plainly(self, dtype: pl.DataType, text: pl.Series) -> bool:
        """Whether any part of the observed text that starts like this type would be inferred as the whole has been."""
        if dtype == STRING:
            return text.cast(DOUBLE, strict=False).null_count() == len(text)
        if dtype == DOUBLE:
            text = without_nil_markers(text).drop_nulls()
            is_plain = self.inference.candidates == (DOUBLE,) and self.evidence == PLAIN
            return is_plain and not double_hazards("", text, text)
        return self.inference.candidates == ((LONG, DOUBLE) if dtype == LONG else (dtype,)) and not self.numbers.count

    def for_part(self, text: pl.Series) -> "_FieldInference":
        """The inference of a part of the observed text, which `is_plainly` of one type."""
        own = copy(self)
        own.inference, own.numbers, own.dates = copy(self.inference), copy(self.numbers), copy(self.dates)
        own._first_values = text
        own._has_one_spelling = self.inference.dtype.is_numeric()
        return own

    def hazards(self, name: str, conversion: Conversion) -> Hazards:
        if (text := self._first_values) is None or conversion.dtype not in (STRING, DOUBLE):
            return {}
        if conversion.dtype == STRING:
            return text_hazards(name, text)
        return {} if self._has_one_spelling else double_hazards(name, text, normalised(text, conversion.number_format))

    @property
    def inferred_format(self) -> InferredFormat | None:
        if self.declared is not None:
            return None if self.declared.type.is_numeric() or self.declared.type.is_temporal() else InferredFormat()
        if (types := self.inference.candidates) is None:
            return None
        if not self.inference.dtype.is_numeric():
            return InferredFormat(types, patterns=tuple(self.dates.patterns))
        if not self.numbers.count:
            return InferredFormat(types) if LONG in types else None
        return None if (marks := self.evidence) is None else InferredFormat(types, marks)

    @property
    def is_number(self) -> bool:
        if self.declared is not None:
            return self.declared.type.is_numeric()
        return self.inference.dtype.is_numeric() and self.numbers.fits_all

    @property
    def evidence(self) -> NumberFormat | None:
        """The number format that this field proves the file to use, if any."""
        return self.numbers.evidence if self.is_number and not self.numbers.is_like_addresses else None


def _why_text(text: pl.Series, plain: pl.Series) -> str | None:
    is_other = plain.cast(DOUBLE, strict=False).is_null()
    if is_other.sum() * 2 >= len(text):
        return None
    if is_other.any():
        return f"{quoted(text.filter(is_other)[0][:50])} is not a number like most of its values"
    fractions = plain.str.contains(".", literal=True)
    is_long = fractions & ~is_exact_double(plain)
    return f"{quoted(text.filter(is_long)[0][:50])} has more digits than a double holds" if is_long.any() else None


def _other(name: str, field: _FieldInference, found: DetectionReport) -> Conversion:
    declared, patterns = field.declared, field.dates.patterns
    if len(patterns) > 1:
        found.ambiguous[name] = kind(type_for(patterns[0]))
        outcome, advice = ("cannot be read", "set its") if declared else ("stays text", "declare it with a")
        found.warn(f"field {name} {outcome}: {quoted(field.dates.example)} reads two ways; {advice} `format`")
    elif patterns:
        [pattern] = patterns
        found.add(f"field {name} has dates like {quoted(field.dates.example)}, read as {pattern}")
        found.fields[name] = {"format": pattern}
        dtype = type_for(pattern) if declared is None else declared.type
        dtype = DATE if dtype == DATE else LOCAL_DATETIME
        return Conversion(dtype, pattern, is_inferred=declared is None, takes_iso=True)
    if declared is not None:
        is_datetime = isinstance(declared.type, pl.Datetime)
        empty = pl.Series(dtype=STRING)
        dtype = (field.datetime or datetime_type(empty, declared.format)) if is_datetime else declared.type
        return Conversion(dtype, declared.format)
    if field.why_text is not None:
        found.warn(f"field {name} is text, as {field.why_text}")
    dtype = field.inference.dtype
    return Conversion(STRING if dtype.is_numeric() else dtype, is_inferred=True)
