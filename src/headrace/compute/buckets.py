"""Divides rows that are in memory into buckets by key, which fit the processor's cache and run in parallel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from headrace.compute.keys import keys_in
from headrace.compute.spill.frames import concatenated
from headrace.data.frames import frame_of
from headrace.data.selection import gathered

_MOST_BUCKETS = 256


class _Divided(NamedTuple):
    """One frame's rows, ordered by bucket."""

    rows: pl.DataFrame
    cuts: list[int]
    """Where each bucket starts, and the last one ends."""
    places: npt.NDArray[np.uint32]
    """Where each row of the frame now is."""


def in_buckets(
    frames: list[pl.DataFrame], count: int, compute: Callable[[pl.DataFrame], Sequence[pl.Series]]
) -> list[pl.DataFrame]:
    """Each frame's results, in the order of its rows. `frames` is emptied, so that their memory is freed.

    `compute` gets all the rows of some keys, in input order, and returns columns with a value for each.
    """
    count = min(count, _MOST_BUCKETS)
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        jobs = [threads.submit(_divided, frames.pop(0), count) for _ in range(len(frames))]
        divided = [job.result() for job in jobs]
        del jobs

        def results_of(bucket: int) -> list[pl.DataFrame]:
            parts = [rows[cuts[bucket] : cuts[bucket + 1]] for rows, cuts, _ in divided]
            whole = concatenated(parts).rechunk()
            results = frame_of({str(at): each for at, each in enumerate(compute(whole))}, whole.height)
            starts = np.cumsum([0, *map(len, parts)])
            return [results.slice(start, len(part)) for start, part in zip(starts, parts, strict=False)]

        by_bucket = list(threads.map(results_of, range(count)))
        places = [each.places for each in divided]
        divided.clear()

        def in_order(at: int) -> pl.DataFrame:
            return gathered(concatenated([results[at] for results in by_bucket]).rechunk(), places[at])

        return list(threads.map(in_order, range(len(places))))


def _divided(frame: pl.DataFrame, count: int) -> _Divided:
    hashes = frame.select(keys_in(frame)).hash_rows().to_numpy()
    buckets = ((hashes >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.uint8)
    order = buckets.argsort(kind="stable")
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    cuts = [0, *np.bincount(buckets, minlength=count).cumsum().tolist()]
    return _Divided(gathered(frame.rechunk(), order), cuts, places)
