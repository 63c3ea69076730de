"""Prepares a join on a cluster: sends each left batch the right rows that it needs, to be joined where it is."""

from collections.abc import Callable
from functools import reduce
from itertools import count, pairwise
from operator import or_
from typing import NamedTuple

import polars as pl

from headrace.compute.hash_join import BuildSide
from headrace.compute.keys import keys_in
from headrace.compute.remote_keys import route_by_key, route_to_batches
from headrace.compute.rows import with_row_numbers
from headrace.compute.shuffle import NotDistributableError, RemotePartitions, RemoteRef, RoutedRows, ShuffleContext
from headrace.compute.spill.frames import concatenated, size_of
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.data.flat import counting
from headrace.data.frames import repeated
from headrace.data.types import BOOLEAN, LONG

# Up to this many bytes, broadcasting the right side to each worker costs less than shuffling the left keys.
MAX_BROADCAST_BYTES = 64 * 2**20

_KeyFunction = Callable[[Batch], pl.DataFrame]
_Numbered = Callable[[Batch, int], pl.DataFrame]


class ColocatedRows(NamedTuple):
    """The right rows that each left batch of a distributed join needs, and which right rows have a match."""

    rights: list[RemoteRef]
    """For each left batch: at least the right rows that it matches, as `HashJoin` takes them."""
    matched: list[RemoteRef]
    """For each right batch: at least its rows that match a left row, as `row`."""
    has_repeats: bool
    """Whether any right rows have the same keys."""


def colocate(
    shuffle: ShuffleContext,
    left: RemotePartitions,
    left_keys: _KeyFunction,
    right: RemotePartitions,
    right_rows: _KeyFunction,
    pool: MemoryPool,
) -> ColocatedRows:
    """Broadcasts a small right side, or else shuffles both. `right_rows` gives keys and the columns to bring along."""

    def numbered(batch: Batch, first: int) -> pl.DataFrame:
        return with_row_numbers(right_rows(batch), first, "match")

    is_small = sum(right.sizes) <= min(MAX_BROADCAST_BYTES, shuffle.max_task_bytes)
    if is_small:
        return _by_broadcast(shuffle, left, left_keys, right, numbered, pool)
    return _by_shuffle(shuffle, left, left_keys, right, numbered)


def _by_broadcast(
    shuffle: ShuffleContext,
    left: RemotePartitions,
    left_keys: _KeyFunction,
    right: RemotePartitions,
    numbered: _Numbered,
    pool: MemoryPool,
) -> ColocatedRows:
    """Every left batch gets all the right rows."""
    whole = shuffle.fold(
        lambda frames: concatenated(frames).rechunk(), shuffle.map(numbered, right.batches, right.offsets)
    )

    def has_match(batch: Batch) -> pl.Series:
        if not (names := keys_in(whole)):
            return repeated(len(batch) > 0, BOOLEAN, whole.height)
        build = BuildSide(whole.select(names), pool)
        build.note_matched(build.probe(left_keys(batch)))
        return ~build.is_unmatched()

    is_matched = shuffle.fold(lambda masks: reduce(or_, masks), shuffle.map(has_match, left.batches))
    [matched] = shuffle.map(lambda mask: whole.filter(mask).select(row="match"), [is_matched])
    return ColocatedRows(
        [whole] * len(left.batches), [matched] * len(right.batches), *shuffle.fetch(_has_repeats, [whole])
    )


def _by_shuffle(
    shuffle: ShuffleContext,
    left: RemotePartitions,
    left_keys: _KeyFunction,
    right: RemotePartitions,
    numbered: _Numbered,
) -> ColocatedRows:
    """Partitions the left keys and the right rows by key, and routes each partition's matches to their batches."""
    height, starts = sum(left.heights) + sum(right.heights), right.offsets
    parts = shuffle.partition_count(height * sum(right.sizes) / sum(right.heights), height)

    def route_left_keys(batch: Batch, index: int) -> RoutedRows:
        keys = left_keys(batch)
        if not keys.width:
            raise NotDistributableError("it has no keys, and its right input is large")
        return route_by_key(keys.drop_nulls().unique().with_columns(batch=pl.lit(index, LONG)), parts)

    def route_matches(rows: pl.DataFrame, keys: pl.DataFrame) -> RoutedRows:
        if _match_counts(rows, keys).sum() * size_of(rows) / max(1, rows.height) > most_bytes:
            raise NotDistributableError("too many rows have the same keys")
        found = rows.join(keys, keys_in(rows), maintain_order="left")
        return found.drop("batch"), found["batch"]

    def route_matched_numbers(rows: pl.DataFrame, keys: pl.DataFrame) -> RoutedRows:
        return route_to_batches(found := _matched(rows, keys), found["row"], starts)

    most_bytes = shuffle.max_task_bytes
    lefts = shuffle.exchange(parts, route_left_keys, left.batches, count())
    rights = shuffle.exchange(parts, lambda batch, at: route_by_key(numbered(batch, at), parts), right.batches, starts)
    sides = [part.rows for part in rights], [part.rows for part in lefts]
    return ColocatedRows(
        [part.rows for part in shuffle.exchange(len(left.batches), route_matches, *sides)],
        [part.rows for part in shuffle.exchange(len(starts), route_matched_numbers, *sides)],
        any(shuffle.fetch(_has_repeats, sides[0])),
    )


def left_slices(right: pl.DataFrame, keys: pl.DataFrame, most_pairs: int) -> list[tuple[int, int]]:
    """The start and length of slices of the left rows, each of which makes at most about `most_pairs` pairs."""
    sizes = _match_counts(right, keys).clip(1)
    starts = ((sizes.cum_sum() - sizes) // most_pairs).is_first_distinct().arg_true().to_list() or [0]
    return [(start, stop - start) for start, stop in pairwise([*starts, keys.height])]


def _has_repeats(right: pl.DataFrame) -> bool:
    return right.height > (right.select(names).n_unique() if (names := keys_in(right)) else 1)


def _match_counts(right: pl.DataFrame, keys: pl.DataFrame) -> pl.Series:
    if not (names := keys_in(right)):
        return counting(keys.height) * 0 + right.height
    found = keys.select(names).join(right.group_by(names).len(), names, "left", maintain_order="left")
    return found["len"].fill_null(0).cast(LONG)


def _matched(right: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    names = keys_in(right)
    return right.select(*names, "match").join(keys, names, "semi").select(row=pl.col("match").sort())
