"""Computes the keys under which rows are kept in a keyed state store."""

from decimal import Decimal

import polars as pl

from headrace.compute.keys import comparable
from headrace.sdk import Batch, Context, Formula, refused, united
from headrace.sdk.data import BOOLEAN, DOUBLE, json_texts, repeated

ENRICHMENT_ID = "enrichment_id"


def key_texts(values: pl.Series) -> pl.Series:
    """Values as text keys, which are equal where formulas take the values as equal: 1 is 1.0, and is not "1"."""
    if values.dtype.is_nested():
        return comparable(values).fill_null("null")
    text = json_texts(comparable(values))
    if values.dtype == DOUBLE and len(at := text.str.contains("e", literal=True).arg_true()):
        text = text.scatter(at, [_without_exponent(number) for number in values.gather(at)])
    if values.dtype.is_numeric() and not values.dtype.is_integer():
        return text.str.strip_chars('"').str.replace(r"^(-?\d+)\.0*$|^(-?\d+\.\d*?[1-9])0+$", "$1$2")
    return text


def is_first(keys: pl.Series) -> pl.Series:
    """A mask of the first of each key. Counting the keys takes a third of the time, and usually none repeats."""
    return repeated(True, BOOLEAN, len(keys)) if keys.n_unique() == len(keys) else keys.is_first_distinct()


def _without_exponent(number: float) -> str:
    """A double, spelled like the long that it equals, or else like the decimal."""
    is_long = number.is_integer() and -(2**63) <= number < 2**63
    return str(int(number)) if is_long else format(Decimal(repr(number)), "f")


def evaluate_key(key: Formula, batch: Batch, context: Context) -> tuple[pl.Series, Batch, Batch]:
    """Evaluates a key. Returns its text for the good rows, those rows, and the others as error rows."""
    values, good, failed = context.calculate({key.setting: key}, batch)
    is_nil = values[key.setting].is_null()
    failed = united(failed, refused(good.filter(is_nil), context, key.setting, "it is nil"))
    return key_texts(values[key.setting].filter(~is_nil)), good.filter(~is_nil), failed
