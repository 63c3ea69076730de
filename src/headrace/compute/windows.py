"""Window functions over rows that are already sorted, computed one frame at a time.

A partition may be of any size: only the running states and the nearest rows are carried from frame to frame.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from headrace.compute.aggregates import Aggregate, AggregateState, states_in
from headrace.compute.keys import keys_in
from headrace.compute.spill.frames import concatenated
from headrace.compute.spill.sort_order import SortColumn, sort_codes
from headrace.compute.sums import WIDE, zero_for_nil
from headrace.data.flat import counting
from headrace.data.frames import frame_of, repeated, with_fields
from headrace.data.types import BOOLEAN, LONG, keep_where
from headrace.formula.operations.rounding import max_magnitude

RANKS_WITH_TIES = ("rank", "dense_rank")
RANKS = ("row_number", *RANKS_WITH_TIES)
SHIFTS = ("lag", "lead")
SLIDING = ("count", "sum", "mean", "min", "max")
"""The aggregates that can be `running` or `moving`."""

_Indexes = np.typing.NDArray[np.int64]


class WindowFunction(NamedTuple):
    """A window function to compute: a rank, a shift, or an aggregate over some or all of a partition."""

    kind: str
    """One of `RANKS` or `SHIFTS`; `running`; `moving`; or `whole`, which `over_partitions` computes."""
    aggregate: Aggregate
    rows: int = 0
    """The offset of a shift, or the number of rows in a moving window."""


def window_results(frames: Iterable[pl.DataFrame], functions: Sequence[WindowFunction]) -> Iterator[pl.DataFrame]:
    """Computes the functions over sorted frames, and gives each `row` with `result0`, `result1`...

    The frames have keys; `value0`, `value1`... for the functions that take one; and `order0`, `order1`... if any
    function is one of `RANKS_WITH_TIES`.
    """
    behind = max((each.rows for each in functions if each.kind in ("lag", "moving")), default=0)
    ahead = max((each.rows for each in functions if each.kind == "lead"), default=0)
    buffered: list[pl.DataFrame] = []
    done = height = 0
    for frame in _with_running_states(frames, functions):
        buffered.append(frame)
        height += frame.height
        if height - done > 2 * ahead + behind:
            whole = concatenated(buffered).rechunk()
            yield _results(whole, functions, done, height - ahead)
            kept = whole[max(0, height - ahead - behind) :]
            buffered, height = [kept] if kept.height else [], kept.height
            done = height - ahead
    if height > done:
        yield _results(concatenated(buffered).rechunk(), functions, done, height)


def _with_running_states(frames: Iterable[pl.DataFrame], functions: Sequence[WindowFunction]) -> Iterator[pl.DataFrame]:
    """Adds the ranks that the functions use, the running states, and each row's own states for moving aggregates."""
    ranks = _ranks_used(functions)
    last: list[pl.DataFrame] = []
    for frame in filter(len, frames):
        frame = with_fields(frame, _own_states(frame, functions) | dict.fromkeys(ranks, repeated(1, LONG, len(frame))))
        # The previous frame's last row goes first, and carries the state of its partition so far.
        frame = concatenated([*last, frame]).rechunk()
        is_start = _differs(frame, keys_in(frame))
        starts = _latest(is_start)
        running = [state for state in states_in(frame) if functions[state.owner].kind == "running"]
        states = {str(state): _slide(state, frame, starts, starts) for state in running}
        frame = with_fields(frame, _ranks(frame, is_start, starts) | states)
        yield frame[len(last) :]
        last = [frame.tail(1)]


def _ranks_used(functions: Sequence[WindowFunction]) -> list[str]:
    kinds = {each.kind for each in functions}
    if not kinds.isdisjoint(("rank", "moving", *SHIFTS)):
        kinds.add("row_number")
    return [name for name in RANKS if name in kinds]


def _own_states(frame: pl.DataFrame, functions: Sequence[WindowFunction]) -> dict[str, pl.Series]:
    states: dict[str, pl.Series] = {}
    for index, each in enumerate(functions):
        if each.kind in ("running", "moving"):
            states |= each.aggregate.states(index, frame.get_column(f"value{index}", default=None), frame.height)
    return states


def _ranks(frame: pl.DataFrame, is_start: pl.Series, starts: _Indexes) -> dict[str, pl.Series]:
    """Computes the ranks that the frame has columns for. Those hold 1, except in a first row that was carried over."""
    ranks = {}
    if "row_number" in frame:
        ranks["row_number"] = pl.Series(np.arange(frame.height) - starts + frame["row_number"].to_numpy().take(starts))
    if "rank" in frame or "dense_rank" in frame:
        is_new = is_start | _differs(frame, [name for name in frame.columns if name.startswith("order")])
        if "rank" in frame:
            ranks["rank"] = pl.concat([frame["rank"][:1], ranks["row_number"][1:]]).gather(_latest(is_new))
        if "dense_rank" in frame:
            ranks["dense_rank"] = _sums(frame["dense_rank"] * is_new, starts)
    return ranks


def _results(frame: pl.DataFrame, functions: Sequence[WindowFunction], start: int, stop: int) -> pl.DataFrame:
    results = {}
    for index, each in enumerate(functions):
        if each.kind == "whole":
            continue
        if each.kind in RANKS:
            values = frame[each.kind][start:stop]
        elif each.kind in SHIFTS:
            step = each.rows if each.kind == "lag" else -each.rows
            values = frame[f"value{index}"].gather(_shifted_indexes(frame["row_number"], step)[start:stop])
        else:
            states = _moving_states(frame, index, each.rows) if each.kind == "moving" else frame
            values = each.aggregate.result(index, states[start:stop])
        results[f"result{index}"] = values
    return frame_of({"row": frame["row"][start:stop], **results}, stop - start)


def _shifted_indexes(row_numbers: pl.Series, step: int) -> pl.Series:
    """The index of the row `step` places back, or nil if that is outside the partition."""
    return keep_where(counting(len(row_numbers)) - step, row_numbers.shift(step) == row_numbers - step)


def _moving_states(frame: pl.DataFrame, index: int, rows: int) -> pl.DataFrame:
    place = np.arange(frame.height)
    starts = np.maximum(place + 1 - frame["row_number"].to_numpy(), 0)
    lows = np.maximum(place + 1 - rows, starts)
    own = [state for state in states_in(frame) if state.owner == index]
    return pl.DataFrame({str(state): _slide(state, frame, starts, lows, rows) for state in own})


def _differs(frame: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """A mask of the rows that differ from the row before in these columns. It includes the first row."""
    differs = repeated(False, BOOLEAN, frame.height - 1)
    for name in names:
        differs |= frame[name][1:].ne_missing(frame[name][:-1])
    return pl.concat([pl.Series([True]), differs], rechunk=True)


def _latest(mask: pl.Series) -> _Indexes:
    """For each row, the index of the nearest row at or before it for which the mask is true. The first must be."""
    indexes = np.flatnonzero(mask.to_numpy())
    return indexes.repeat(np.diff(indexes, append=len(mask)))


def _slide(state: AggregateState, frame: pl.DataFrame, starts: _Indexes, lows: _Indexes, rows: int = 0) -> pl.Series:
    """Each row's state, merged from `lows` on: its partition's start, or `rows` back if that is nearer."""
    values = frame[str(state)]
    if state.how in ("count", "sum"):
        return _sums(values, lows)
    if state.how == "last":
        return values.gather(_latest(values.is_not_null() | pl.Series(starts == np.arange(frame.height))))
    return _extremes(SortColumn(values, is_descending=state.how == "min", is_nil_first=True), starts, rows)


def _extremes(key: SortColumn, starts: _Indexes, rows: int) -> pl.Series:
    """The value that sorts last among the partition's latest `rows` rows, or with 0 among all its rows so far."""
    height, found = len(key.values), sort_codes(key)
    if found and found.span <= height:
        ranks = pl.Series(found.codes)
    else:
        ranks = key.values.rank("dense", descending=key.is_descending).cast(LONG).fill_null(0)
    # As ranks, values of any type can be lifted above all those of earlier partitions.
    floors = pl.Series(starts * (height + 1))
    lifted = floors + ranks
    best = (lifted.rolling_max(rows, min_samples=1) if rows else lifted.cum_max()) - floors
    holders = repeated(0, LONG, height + 1).scatter(ranks, counting(height))
    return key.values.gather(holders.gather(best))


def _sums(values: pl.Series, lows: _Indexes) -> pl.Series:
    """For each row, the exact sum from the index in `lows` up to the row. It is a long if no sum can overflow one."""
    values = zero_for_nil(values)
    if max_magnitude(values) * len(values) < 2**63:
        # If the last index is 0, all the sums start at the first row.
        if not lows[-1]:
            return values.cast(LONG).cum_sum()
        sums = np.zeros(len(values) + 1, np.int64)
        values.cast(LONG).to_numpy().cumsum(out=sums[1:])
        return pl.Series(sums[1:] - sums.take(lows))
    wide = values.cast(WIDE)
    totals = wide.cum_sum()
    return totals - (totals - wide).gather(lows)
