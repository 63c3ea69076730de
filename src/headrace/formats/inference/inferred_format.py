"""Checks new values against the formats inferred so far, which is far quicker than inferring from them."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from headrace.data.inference import EXACT_DIGITS, parse_losslessly
from headrace.data.parsing import parse
from headrace.data.types import DOUBLE, LONG, STRING
from headrace.formats.core.text_fields import NIL_MARKERS
from headrace.formats.inference.dates import type_for
from headrace.formats.inference.numbers import PLAIN, NumberFormat, normalised

_TOO_LONG = 10**EXACT_DIGITS


class InferredFormat(NamedTuple):
    """The candidate types, number format and date patterns that all of a field's values have matched so far."""

    types: tuple[pl.DataType, ...] = ()
    number_format: NumberFormat = PLAIN
    patterns: tuple[str, ...] = ()

    def matches(self, text: pl.Series) -> bool:
        """Whether all these values match. They are text, or longs if the reading kernel has parsed them."""
        if self.types[:1] == (LONG,):
            longs = text if text.dtype == LONG else parse_losslessly(normalised(text, self.number_format), LONG)
            is_short = DOUBLE not in self.types or longs.is_between(-_TOO_LONG, _TOO_LONG, closed="none").all()
            return is_short and _reads_all(longs, text)
        plain = normalised(text, self.number_format)
        return all(_reads_all(parse_losslessly(plain, dtype), text) for dtype in self.types) and all(
            _reads_all(parse(text, type_for(pattern), pattern), text) for pattern in self.patterns
        )


def deviating_fields(texts: Mapping[str, pl.Series], formats: Mapping[str, InferredFormat]) -> dict[str, pl.Series]:
    """The text of the fields that may have a value outside their format. Fields of one format are checked together."""
    alike: dict[tuple[InferredFormat, pl.DataType], list[str]] = {}
    for name, inferred in formats.items():
        alike.setdefault((inferred, texts[name].dtype), []).append(name)
    as_before = {
        name
        for (inferred, _), names in alike.items()
        if inferred == InferredFormat()
        or inferred.matches(pl.concat([texts[name] for name in names], rechunk=len(names) > 16))
        for name in names
    }
    return {name: text.cast(STRING) for name, text in texts.items() if name not in as_before}


def _reads_all(values: pl.Series, text: pl.Series) -> bool:
    return values.null_count() == text.null_count() or text.filter(values.is_null()).is_in(NIL_MARKERS).all()
