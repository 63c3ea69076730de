"""Numbers an input's rows, and uses the numbers to return results to the batches that the rows came from."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Literal, cast

import numpy as np
import polars as pl

from headrace.compute.dense_grouping import DenseGroups
from headrace.compute.keys import keys_in
from headrace.compute.spill.frames import SpillableFrames, concatenated
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.compute.spill.partitions import hash_partitions
from headrace.compute.spill.sorting import SortKey, external_sort
from headrace.data.flat import mask_of
from headrace.data.frames import with_fields
from headrace.data.selection import gathered
from headrace.data.types import LONG

Keep = Literal["first", "last"]

_SAMPLED_KEYS = 4096


def with_row_numbers(frame: pl.DataFrame, first: int, name: str = "row") -> pl.DataFrame:
    return with_fields(frame, {name: pl.int_range(first, first + frame.height, dtype=LONG, eager=True)})


def numbered(frames: Iterable[pl.DataFrame], name: str = "row") -> Iterator[pl.DataFrame]:
    first = 0
    for frame in frames:
        yield with_row_numbers(frame, first, name)
        first += frame.height


def sorted_by_row(frames: SpillableFrames) -> Iterator[pl.DataFrame]:
    return external_sort(frames, [SortKey("row")])


def split_by_batch(heights: Sequence[int], frames: Iterator[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Splits frames sorted by `row` at batch boundaries, into a batch's index and a piece with `row` relative to it.

    There must be at least one frame, which may be empty. Every batch gets at least one piece.
    """
    rest, first = next(frames), 0
    for index, height in enumerate(heights):
        is_given = False
        while True:
            while not rest.height and (more := next(frames, None)) is not None:
                rest = more
            is_whole = not rest.height or rest["row"][-1] < first + height
            count = rest.height if is_whole else int(rest["row"].search_sorted(first + height))
            if count or not is_given:
                is_given = True
                yield index, with_fields(rest[:count], {"row": rest["row"][:count] - first})
            rest = rest[count:]
            if not count:
                break
        first += height
    # Exhaust the iterator, which may have work left to do after its last frame.
    deque(frames, maxlen=0)


def frame_per_batch(heights: Sequence[int], frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each batch's results in one frame, from frames sorted by `row`. Meant for at most one result per row."""
    return (
        concatenated([piece for _, piece in pieces])
        for _, pieces in groupby(split_by_batch(heights, frames), itemgetter(0))
    )


def batch_masks(heights: Sequence[int], rows: SpillableFrames) -> Iterator[pl.Series]:
    """For each batch, a mask of the rows whose numbers are in `rows`."""
    return (
        mask_of(found["row"], height)
        for height, found in zip(heights, frame_per_batch(heights, sorted_by_row(rows)), strict=True)
    )


def first_rows(pool: MemoryPool, keys: Iterable[pl.DataFrame], keep: Keep = "first") -> SpillableFrames:
    """The `row` of each key's first appearance, or its last."""
    frames = SpillableFrames.of(pool, (pre_deduplicated(frame, keep) for frame in numbered(keys)))
    found = SpillableFrames(pool)
    for [part] in hash_partitions([frames], keys_in(frames.frame(0))):
        rows = (
            part.collect() if part.fits else concatenated([_one_of_each(frame, keep) for frame in part.select(["row"])])
        )
        found.add(_one_of_each(rows, keep).select("row"))
    return found


def pre_deduplicated(frame: pl.DataFrame, keep: Keep) -> pl.DataFrame:
    """One batch's keys and `row`, deduplicated if it has enough repeated keys to be worth it."""
    return _one_of_each(frame, keep) if has_many_repeats(frame.drop("row")) else frame


def has_many_repeats(keys: pl.DataFrame) -> bool:
    """Whether a batch has so many repeated keys that grouping it alone is worth the cost."""
    if not keys.width:
        return True
    if keys.height > 4 * _SAMPLED_KEYS:
        sample = gathered(keys, np.unique(np.random.default_rng(0).integers(0, keys.height, _SAMPLED_KEYS)))
        # If every key came twice, about this share of the sample would be repeats.
        repeats, expected = 1 - sample.hash_rows().n_unique() / sample.height, sample.height / keys.height / 2
        if not expected / 2 < repeats < 1 / 2:
            return repeats >= 1 / 2
    return cast("int", keys.hash_rows().approx_n_unique()) * 2 < keys.height


def _one_of_each(frame: pl.DataFrame, keep: Keep) -> pl.DataFrame:
    if not (names := keys_in(frame)):
        return frame.head(1) if keep == "first" else frame.tail(1)
    keys = frame.select(names)
    if (groups := DenseGroups.of(keys if keep == "first" else keys.reverse(), {})) is None:
        return frame.unique(names, keep=keep, maintain_order=True)
    return gathered(frame, groups.first_rows if keep == "first" else frame.height - 1 - groups.first_rows[::-1])
