"""Helpers for series in which most rows take a cheap path, and the others a general one."""

from collections.abc import Callable

import polars as pl

from headrace.data.types import keep_where


def completed(found: pl.Series, given: pl.Series, compute: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Fills in the rows that have a value in `given` but none in `found`, with what `compute` gives for them."""
    if found.null_count() == given.null_count():
        return found
    if found.null_count() == len(found):
        return compute(given)
    rows = (found.is_null() & given.is_not_null()).arg_true()
    return found.scatter(rows, compute(given[rows]))


def with_nil_unless(values: pl.Series, holds: pl.Series) -> pl.Series:
    """The values, with nil where `holds` is false. It may be nil only where they are."""
    return values if holds.all() else keep_where(values, holds)
