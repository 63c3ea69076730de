"""Groups the fields of a wide document whose first values show the same type, so that they can be inferred as one."""

from collections.abc import Iterator, Mapping

import polars as pl

from headrace.data.types import DOUBLE, LONG
from headrace.formats.core.text_fields import NIL_WORDS
from headrace.formats.inference.evident_types import evident_type

LEAST_GROUP = 4
"""Fewer fields than this are inferred as quickly one by one."""

_VALUES_FOR_EVIDENCE = 12


def groups_by_evident_type(texts: Mapping[str, pl.Series]) -> Iterator[tuple[pl.DataType, list[str]]]:
    """Each type, with the fields that would have it if all their values fit it."""
    groups: dict[int, tuple[pl.DataType, list[str]]] = {}
    for name, text in texts.items() if len(texts) >= LEAST_GROUP else ():
        if (dtype := _first_type(text)) is not None:
            # Types are slow to hash and to compare, and these are all constants.
            groups.setdefault(id(dtype), (dtype, []))[1].append(name)
    return iter(groups.values())


def _first_type(text: pl.Series) -> pl.DataType | None:
    """The type of the first value, or double if a fraction follows whole numbers."""
    values = (each for each in text[:_VALUES_FOR_EVIDENCE].to_list() if each is not None and each not in NIL_WORDS)
    if (first := next(values, None)) is None:
        return None
    dtype = evident_type(first)
    return DOUBLE if dtype is LONG and any("." in each and evident_type(each) is DOUBLE for each in values) else dtype
