"""Tells from one value what a field's type must be, if all the field's other values fit that type too."""

import re

import polars as pl

from headrace.data.inference import type_of_value
from headrace.data.types import DOUBLE, STRING
from headrace.formats.inference.dates import patterns_for
from headrace.formats.inference.numbers import has_separator

_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def evident_type(value: str, decimal: str = ".") -> pl.DataType | None:
    """The type that inference would give the value. None if that depends on a number or date format, or is in doubt.

    A double must have the decimal separator, where it cannot be one between thousands, as it could in `1.234`.
    """
    plain = value if decimal == "." else value.translate({ord(","): ".", ord("."): ","})
    if (dtype := type_of_value(plain)) is DOUBLE:
        return DOUBLE if "." in plain and not _GROUPED.fullmatch(plain) else None
    dtype = dtype if plain == value else type_of_value(value)
    return None if dtype is STRING and (has_separator(value) or patterns_for(value)) else dtype
