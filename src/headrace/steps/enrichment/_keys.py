"""The keys that rows wait under."""

import polars as pl

from headrace.data.batch import Batch
from headrace.data.text import json_texts
from headrace.flow.context import Context
from headrace.flow.refusals import refused, united
from headrace.flow.settings import Formula
from headrace.reshape.keys import comparable

ENRICHMENT_ID = "enrichment_id"


def key_texts(values: pl.Series) -> pl.Series:
    """Equal where formulas take the values for equal: 1 is 1.0, and is not "1"."""
    if values.dtype.is_nested():
        return comparable(values).fill_null("null")
    text = json_texts(comparable(values))
    if values.dtype.is_numeric() and not values.dtype.is_integer():
        return text.str.strip_chars('"').str.replace(r"^(-?\d+)\.0*$|^(-?\d+\.\d*?[1-9])0+$", "$1$2")
    return text


def keyed(key: Formula, batch: Batch, context: Context) -> tuple[pl.Series, Batch, Batch]:
    """Each good row's key; those rows; and the others, as error rows."""
    values, good, failed = context.calculate({key.setting: key}, batch)
    is_nil = values[key.setting].is_null()
    failed = united(failed, refused(good.filter(is_nil), context, key.setting, "it is nil"))
    return key_texts(values[key.setting].filter(~is_nil)), good.filter(~is_nil), failed
