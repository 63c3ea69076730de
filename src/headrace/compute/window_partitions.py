"""Window functions over unsorted rows: sorts the rows into partitions, and returns the results in input order."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from headrace.compute.buckets import in_buckets
from headrace.compute.grouping import final_aggregate, partial_aggregate
from headrace.compute.hash_join import HashJoin
from headrace.compute.keys import keys_in
from headrace.compute.rows import frame_per_batch, numbered
from headrace.compute.spill.frames import SpillableFrames, concatenated
from headrace.compute.spill.sort_order import SortColumn, keys_needed
from headrace.compute.spill.sorting import SortKey, external_sort, sort_in_memory
from headrace.compute.windows import RANKS_WITH_TIES, WindowFunction, window_results
from headrace.data.frames import columns, repeated, with_fields

_BUCKET_ROWS = 250_000
_LEAST_BUCKETS = 4


def over_partitions(
    rows: SpillableFrames, orders: Sequence[SortKey], functions: Sequence[WindowFunction], heights: Sequence[int]
) -> Iterator[list[pl.Series]]:
    """Each function's values, for each batch. Drains `rows`, which have the columns that `window_results` takes."""
    if not (rows.fits and rows.height > _LEAST_BUCKETS * _BUCKET_ROWS and keys_in(rows.frame(0))):
        return _over_partitions(rows, orders, functions, heights)
    frames = list(rows.drain())
    # Rows often come in order already, and then their order keys need not be moved.
    if not _depends_on_ties(functions):
        keys = _order_keys(orders)
        orders = orders[: _keys_needed(concatenated(frames), keys)]
        frames = [frame.drop(key.name for key in keys[len(orders) :]) for frame in frames]

    def compute(bucket: pl.DataFrame) -> list[pl.Series]:
        [results] = _over_partitions(SpillableFrames.of(rows.pool, [bucket]), orders, functions, [bucket.height])
        return results

    results = in_buckets(frames, rows.height // _BUCKET_ROWS, compute)
    if [frame.height for frame in results] == list(heights):
        return (frame.get_columns() for frame in results)
    return (frame.drop("row").get_columns() for frame in frame_per_batch(heights, numbered(results)))


def _over_partitions(
    rows: SpillableFrames, orders: Sequence[SortKey], functions: Sequence[WindowFunction], heights: Sequence[int]
) -> Iterator[list[pl.Series]]:
    if not rows.height:
        yield from ([repeated(None, each.aggregate.result_type(), 0) for each in functions] for _ in heights)
        return
    pool, keys = rows.pool, keys_in(rows.frame(0))
    whole = [index for index, each in enumerate(functions) if each.kind == "whole"]
    aggregates = [functions[index].aggregate for index in whole]
    own_keys, states = SpillableFrames.of(pool, rows.select(keys) if whole else ()), SpillableFrames(pool)

    def collecting_states(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            if whole:
                values = [frame.get_column(f"value{index}", default=None) for index in whole]
                frame_keys = frame.select(keys) if keys else pl.DataFrame(height=frame.height)
                states.add(partial_aggregate(frame_keys, aggregates, values))
            yield frame

    is_sequential = len(whole) < len(functions)
    is_sorted = bool(keys or orders) and (
        is_sequential or any(each.function in ("first", "last") for each in aggregates)
    )
    frames = collecting_states(_sorted(rows, orders, functions) if is_sorted else numbered(rows.drain()))
    found = []
    if is_sequential:
        results = SpillableFrames.of(pool, window_results(frames, functions))
        found.append(
            frame_per_batch(
                heights,
                numbered(external_sort(results, [SortKey("row")], dropping=["row"])) if is_sorted else results.drain(),
            )
        )
    else:
        deque(frames, maxlen=0)
    if whole:
        groups = (frame.rename({"row": "match"}) for frame in final_aggregate(pool, states.drain(), aggregates))
        found.append(
            frame_per_batch(
                heights, HashJoin(SpillableFrames.of(pool, groups), does_nil_match=True).pairs(own_keys.drain())
            )
        )
    for frames_of_batch in zip(*found, strict=True):
        own, shared = columns(frames_of_batch[0]), columns(frames_of_batch[-1])
        yield [
            shared[f"result{whole.index(index)}"] if index in whole else own[f"result{index}"]
            for index in range(len(functions))
        ]


def _sorted(
    rows: SpillableFrames, orders: Sequence[SortKey], functions: Sequence[WindowFunction]
) -> Iterator[pl.DataFrame]:
    """The rows in order within their partitions, each with its number in the input as `row`."""
    within = _order_keys(orders)
    sorting = [*map(SortKey, keys_in(rows.frame(0))), *within]
    unused = [] if _depends_on_ties(functions) else [order.name for order in within]
    if rows.fits:
        return (
            with_fields(part.collect(), {"row": part.vector.indexes}) for part in sort_in_memory(rows, sorting, unused)
        )
    return external_sort(SpillableFrames.of(rows.pool, numbered(rows.drain())), sorting, unused)


def _order_keys(orders: Sequence[SortKey]) -> list[SortKey]:
    return [order._replace(name=f"order{at}") for at, order in enumerate(orders)]


def _keys_needed(frame: pl.DataFrame, keys: Sequence[SortKey]) -> int:
    return keys_needed([SortColumn(frame[key.name], key.is_descending, key.is_nil_first) for key in keys])


def _depends_on_ties(functions: Sequence[WindowFunction]) -> bool:
    """True if a function must know which rows tie in the order."""
    return any(each.kind in RANKS_WITH_TIES for each in functions)
