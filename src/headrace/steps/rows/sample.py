from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import numpy.typing as npt
import polars as pl
from pydantic import Field, model_validator

from headrace.sdk import (
    Batch,
    Batching,
    BufferedInput,
    Effects,
    FieldUsage,
    MicroBatched,
    OrderedStep,
    Outputs,
    RunContext,
    Schemas,
    State,
    Step,
    WholeInputStep,
    passing_through,
    recast,
)

_BUCKET_BITS = 16
_AT_ONCE = 2**20


class Sample(Step):
    """Pass on rows chosen at random, in their order, and send the others to `rest`."""

    icon = "dice-3"
    keywords = ("random", "subset")
    outputs = ("out", "rest")
    can_fail = False

    count: int | None = Field(default=None, ge=0, description="Choose this many rows, or all if there are fewer.")
    fraction: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Instead of `count`, the chance that each row is chosen. Rows then leave without waiting.",
        examples=["0.01"],
    )
    seed: int = Field(default=0, ge=0, lt=2**64, description="The same seed chooses the same rows of the same input.")

    @model_validator(mode="after")
    def _says_how_many(self) -> Self:
        if (self.count is None) == (self.fraction is None):
            raise ValueError("it needs either the setting `count` or `fraction`")
        return self

    def effects(self) -> Effects:
        return Effects(overflow_gate=None if self.count is None else "rest")

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return recast(self, _ByFraction) if self.count is None else recast(self, _ByCount)

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def random_numbers(self, first: int, count: int) -> npt.NDArray[np.uint64]:
        """The random numbers of `count` rows from row `first`. NumPy guarantees that this stream never changes."""
        return np.random.PCG64(self.seed).advance(first).random_raw(count)

    def split_batch(self, batch: Batch, first: int, threshold: int) -> Outputs:
        is_chosen = pl.Series(self.random_numbers(first, len(batch)) < threshold)
        return {"out": batch.filter(is_chosen), "rest": batch.filter(~is_chosen)}


class _ByFraction(Sample, OrderedStep, MicroBatched):
    def batching(self) -> Batching:
        return Batching(persistent_state=["seen"])

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        seen = state.get("seen", 0)
        state["seen"] = seen + len(batch)
        return self.split_batch(batch, seen, int((self.fraction or 0) * 2**64))


class _ByCount(Sample, WholeInputStep):
    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        rows, first = partials["in"], 0
        threshold = self._threshold(sum(rows.heights), self.count or 0)
        for batch in rows.drain():
            yield self.split_batch(batch, first, threshold)
            first += len(batch)

    def _threshold(self, height: int, count: int) -> int:
        """The value below which exactly `count` rows' random numbers lie. Two passes find it in little memory."""
        if count >= height:
            return 2**64
        shift = np.uint64(64 - _BUCKET_BITS)

        def all_draws() -> Iterator[npt.NDArray[np.uint64]]:
            return (self.random_numbers(first, min(_AT_ONCE, height - first)) for first in range(0, height, _AT_ONCE))

        sizes = sum(np.bincount((draws >> shift).astype(np.intp), minlength=2**_BUCKET_BITS) for draws in all_draws())
        ends = np.cumsum(sizes)
        bucket = int(np.searchsorted(ends, count, "right"))
        near = np.sort(np.concatenate([draws[draws >> shift == bucket] for draws in all_draws()]))
        return int(near[count - ends[bucket]])
