"""Converts between a series of lists and its flat form: a series of all the items, and a series of the lists' sizes."""

from typing import TYPE_CHECKING

import polars as pl

from headrace.data.frames import columns, repeated
from headrace.data.types import LONG, inner_type, keep_where, member_types

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# With fewer rows or items, NumPy and nanoarrow take longer to import than they save.
_MANY = 20_000
_ARROW_SCALARS = (pl.Boolean, pl.Int64, pl.Float64, pl.Decimal, pl.String, pl.Binary, pl.Date, pl.Datetime)


def items_of(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def starts_of(sizes: pl.Series) -> pl.Series:
    sizes = sizes.fill_null(0) if sizes.has_nulls() else sizes
    return sizes.cum_sum() - sizes


def parents_of(sizes: pl.Series) -> pl.Series:
    if len(sizes) < _MANY:
        return items_of(pl.select(pl.lit(counting(len(sizes))).repeat_by(sizes)).to_series())
    import numpy as np

    return pl.Series(np.arange(len(sizes), dtype=np.int64).repeat(sizes.fill_null(0).to_numpy()))


def item_positions(sizes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For each item, the index of its list and its index within that list."""
    parents = parents_of(sizes)
    return parents, counting(len(parents)) - starts_of(sizes).gather(parents)


def sums_of(numbers: pl.Series, sizes: pl.Series) -> pl.Series:
    """The sum of each list's numbers. No sum over all the lists may overflow."""
    if len(numbers) >= _MANY:
        reached = _running_totals(numbers).take(_running_totals(sizes))
        sums = pl.Series(reached[1:] - reached[:-1])
        return sums + sizes * 0 if sizes.has_nulls() else sums
    totals = pl.concat([pl.Series([0], dtype=LONG), numbers.cast(LONG).fill_null(0).cum_sum()])
    starts = starts_of(sizes)
    return totals.gather(starts + sizes) - totals.gather(starts)


def first_places(among: pl.Series, sizes: pl.Series, backwards: bool = False) -> pl.Series:
    """For each list, the place among all the items of its first item for which `among` is true, or nil."""
    counts = sums_of(among, sizes)
    before = starts_of(counts)
    return among.arg_true().cast(LONG).gather(keep_where(before + counts - 1 if backwards else before, counts > 0))


def grouped(items: pl.Series, sizes: pl.Series) -> pl.Series:
    """Consecutive items as lists of these sizes."""
    if sizes.null_count() == len(sizes):
        return sizes.to_frame().with_columns(pl.lit(None, dtype=pl.List(items.dtype)).alias("lists"))["lists"]
    if len(items) >= _MANY and (lists := _sharing_items(items, sizes)) is not None:
        return lists
    starts = starts_of(sizes)
    return pl.select(pl.lit(items.implode()).first().list.gather(pl.int_ranges(starts, starts + sizes))).to_series()


def _sharing_items(items: pl.Series, sizes: pl.Series) -> pl.Series | None:
    """Builds the lists around the items' own memory, or gives None for a type that Arrow lacks, such as Int128."""
    import nanoarrow
    import numpy as np

    offsets = _running_totals(sizes)
    if offsets[-1] != len(items) or not _is_arrow(items.dtype):
        return None
    validity = np.packbits(sizes.is_not_null().to_numpy(), bitorder="little") if sizes.has_nulls() else None
    whole = nanoarrow.c_array_stream(items.rechunk().implode()).get_next()
    array = nanoarrow.c_array_from_buffers(
        whole.schema, len(sizes), [validity, offsets], children=[whole.child(0)], validation_level="none"
    )
    return pl.Series(items.name, array)


def _running_totals(numbers: pl.Series) -> "NDArray[np.int64]":
    """The sum of the numbers before each one, and then of all. Nil counts as 0."""
    import numpy as np

    totals = np.zeros(len(numbers) + 1, np.int64)
    numbers = numbers.cast(LONG).fill_null(0) if numbers.has_nulls() else numbers
    numbers.to_numpy().cumsum(dtype=np.int64, out=totals[1:])
    return totals


def _is_arrow(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        members = member_types(dtype)
        return bool(members) and all("\0" not in name and _is_arrow(member) for name, member in members.items())
    if isinstance(dtype, pl.List):
        return _is_arrow(inner_type(dtype))
    return dtype.base_type() in _ARROW_SCALARS


def placed(values: pl.Series, at: pl.Series, height: int) -> pl.Series:
    """A column with the values in these rows, and nil in the others."""
    return values.gather(repeated(None, LONG, height).scatter(at, counting(len(at))))


def mask_of(rows: pl.Series, height: int) -> pl.Series:
    """True in these rows, and false in the others."""
    return pl.repeat(False, height, eager=True).scatter(rows.unique(), True)


def counting(count: int, first: int = 0) -> pl.Series:
    return pl.int_range(first, first + count, dtype=LONG, eager=True)


def nested_item_counts(values: pl.Series) -> pl.Series:
    """How many items each value holds, at any depth."""
    zeros = repeated(0, LONG, len(values))
    if isinstance(values.dtype, pl.Struct):
        return sum((nested_item_counts(member) for member in columns(values.struct.unnest()).values()), zeros)
    if isinstance(values.dtype, pl.Map):
        return nested_item_counts(values.map.values())
    if not isinstance(values.dtype, pl.List):
        return zeros
    sizes = values.list.len().cast(LONG).fill_null(0)
    return sizes + sums_of(nested_item_counts(items_of(values)), sizes) if values.dtype.inner.is_nested() else sizes
