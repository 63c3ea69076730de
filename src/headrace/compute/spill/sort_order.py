"""Finds the stable order of rows that are in memory.

Sorting one column of integers is several times faster than comparing rows key by key. So keys are normalised to small
integer codes where they can be, and the codes are packed into one integer, with the row's index in the lowest bits.
"""

import operator
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from headrace.data.types import BOOLEAN, LONG, STRING

_Indexes = np.typing.NDArray[np.integer]

_MOST_CODES = 2**63
# NumPy has a radix sort for integers of up to 16 bits.
_MOST_RADIX_CODES = 2**16
_ROWS_FOR_A_DISTINCT_TEXT = 8
_ROWS_CHECKED_FIRST = 1000
_MOST_ROWS_FOR_ONE_THREAD = 2**19


class SortColumn(NamedTuple):
    """The values of one sort key, with their direction and where nil goes."""

    values: pl.Series
    is_descending: bool = False
    is_nil_first: bool = False


class SortCodes(NamedTuple):
    """A normalised key: an integer for each row, from 0 to below `span`, that ascends and ties as the key does."""

    codes: np.typing.NDArray[np.int64]
    span: int


def sort_order(keys: Sequence[SortColumn]) -> pl.Series:
    """The rows' indexes in sorted order. Rows that tie keep their order. There must be at least one key."""
    height = len(keys[0].values)
    match _packed(sort_codes(key) or key for key in keys[: keys_needed(keys)]):
        case []:
            return pl.int_range(height, dtype=pl.get_index_type(), eager=True)
        case [SortCodes() as only] if only.span << height.bit_length() < _MOST_CODES:
            return pl.Series(_order_of_codes(only)).cast(pl.get_index_type())
        case several:
            return _order_by_comparing(several)


def keys_needed(keys: Sequence[SortColumn]) -> int:
    """How many of the first keys give the whole order. A stable sort by those keeps the order that the others have."""
    count = len(keys)
    while count and _is_in_order(keys[count - 1]):
        count -= 1
    return count


def sort_codes(key: SortColumn) -> SortCodes | None:
    """The key's codes, in an array that the caller may change. None if they would be too wide or too slow to find."""
    if (integers := _as_integers(key.values)) is None:
        return None
    low, high = (cast("int | None", end) or 0 for end in (integers.min(), integers.max()))
    # Half the range of a long leaves room for differences, and for nil at either end.
    if max(-low, high) >= _MOST_CODES // 2 - 1:
        return None
    if integers.dtype == pl.Int128:
        integers = integers.cast(LONG)
    if integers.has_nulls():
        is_nil_lowest = key.is_nil_first != key.is_descending
        low, high = (low - 1, high) if is_nil_lowest else (low, high + 1)
        integers = integers.cast(LONG).fill_null(low if is_nil_lowest else high)
    codes = integers.to_numpy(writable=True).astype(np.int64, copy=False)
    if key.is_descending:
        np.subtract(high, codes, out=codes)
    elif low:
        codes -= low
    return SortCodes(codes, high - low + 1)


def _is_in_order(key: SortColumn) -> bool:
    """Compares each value with the next, since Polars' `is_sorted` can be wrong about which end the nils are at."""
    if key.values.dtype.is_nested():
        return False
    nils = key.values.null_count()
    values = key.values.slice(nils if key.is_nil_first else 0, len(key.values) - nils)
    if values.has_nulls():
        return False
    precedes = operator.ge if key.is_descending else operator.le
    return all(precedes(part[:-1], part[1:]).all() for part in (values.head(_ROWS_CHECKED_FIRST), values))


def _as_integers(values: pl.Series) -> pl.Series | None:
    dtype = values.dtype
    if dtype.is_integer() or dtype.is_temporal() or dtype.is_decimal():
        return values.to_physical()
    if dtype == BOOLEAN:
        return values.cast(pl.Int8)
    if dtype == STRING and cast("int", values.approx_n_unique()) * _ROWS_FOR_A_DISTINCT_TEXT <= len(values):
        return values.cast(pl.Enum(values.unique().drop_nulls().sort())).to_physical()
    return None


def _packed(keys: Iterable[SortCodes | SortColumn]) -> list[SortCodes | SortColumn]:
    """The keys, with neighbouring codes combined for as long as they fit in a long."""
    packed: list[SortCodes | SortColumn] = []
    for key in keys:
        last = packed[-1] if packed else None
        if isinstance(last, SortCodes) and isinstance(key, SortCodes) and last.span * key.span < _MOST_CODES:
            codes = last.codes
            codes *= key.span
            codes += key.codes
            packed[-1] = SortCodes(codes, last.span * key.span)
        else:
            packed.append(key)
    return packed


def _order_of_codes(key: SortCodes) -> _Indexes:
    """The stable order of codes that leave room for a row's index in a long. It may overwrite the codes."""
    codes, height = key.codes, len(key.codes)
    if key.span == height and (order := _inverse_permutation(codes)) is not None:
        return order
    if key.span <= _MOST_RADIX_CODES:
        return codes.astype(np.min_scalar_type(key.span - 1)).argsort(kind="stable")
    codes <<= height.bit_length()
    codes |= np.arange(height, dtype=np.min_scalar_type(height))
    ordered = pl.Series(codes).sort(multithreaded=height > _MOST_ROWS_FOR_ONE_THREAD).to_numpy()
    np.bitwise_and(ordered, 2 ** height.bit_length() - 1, out=codes)
    return codes


def _inverse_permutation(codes: _Indexes) -> _Indexes | None:
    """If every code occurs once, as row numbers do, their order is found by scattering. Otherwise None."""
    height = len(codes)
    order = np.full(height, height, np.min_scalar_type(height))

    def scatter(start: int) -> None:
        part = codes[start : start + _MOST_ROWS_FOR_ONE_THREAD]
        order[part] = np.arange(start, start + len(part), dtype=order.dtype)

    if height <= _MOST_ROWS_FOR_ONE_THREAD:
        scatter(0)
    else:
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
            list(threads.map(scatter, range(0, height, _MOST_ROWS_FOR_ONE_THREAD)))
    return order if order.max() < height else None


def _order_by_comparing(keys: Sequence[SortCodes | SortColumn]) -> pl.Series:
    columns = [SortColumn(pl.Series(key.codes)) if isinstance(key, SortCodes) else key for key in keys]
    frame = pl.DataFrame({f"key{at}": key.values for at, key in enumerate(columns)})
    return frame.with_row_index("index").sort(
        frame.columns,
        descending=[key.is_descending for key in columns],
        nulls_last=[not key.is_nil_first for key in columns],
        maintain_order=True,
    )["index"]
