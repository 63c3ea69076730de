"""The figures of a field of dates or datetimes."""

import numpy as np
import polars as pl

from headrace.compute.spill.frames import SpillableFrames
from headrace.data.types import DATE
from headrace.profiler.document import Figures
from headrace.profiler.figures.counts import ValueSummary
from headrace.profiler.figures.histograms import histogram
from headrace.profiler.figures.ranks import SortedCounts

_CYCLES = {"month": range(1, 13), "weekday": range(1, 8), "hour": range(24)}
_PARTS = {part: getattr(pl.first().dt, part)().alias(part) for part in _CYCLES}


def time_figures(counts: SpillableFrames, dtype: pl.DataType, flagged: dict[str, ValueSummary]) -> Figures:
    ordered = SortedCounts(counts, dtype)
    sums = {part: np.zeros(each.stop, np.int64) for part, each in _CYCLES.items() if part != "hour" or dtype != DATE}
    for values, numbers in ordered:
        for part in values.to_frame().select(_PARTS[name] for name in sums):
            np.add.at(sums[part.name], part.to_numpy(), numbers.to_numpy())
    return {
        **ordered.figures(flagged),
        "histogram": histogram(ordered),
        **{f"{part}s": [{part: at, "count": int(found[at])} for at in _CYCLES[part]] for part, found in sums.items()},
    }
