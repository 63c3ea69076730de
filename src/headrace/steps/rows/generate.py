from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.sdk import (
    Batch,
    Distributed,
    Formula,
    FormulaRow,
    IndependentReading,
    Origin,
    Outputs,
    RunContext,
    Source,
)
from headrace.sdk.data import LONG, frame_of

_ROWS_TO_MEASURE = 100


class Generate(Source, Distributed):
    """Make a number of rows from formulas."""

    icon = "wand"
    keywords = ("range", "series", "test data", "fake data")

    count: int = Field(default=1, ge=0, le=10**18, description="How many rows to make.")
    fields: dict[str, Annotated[Formula, FormulaRow({"index": LONG})]] = Field(
        default_factory=dict,
        description="A formula for each field, in which `in.index` counts from 0. With none, the one field is `index`.",
        examples=["{square: in.index * in.index}"],
    )

    def open(self, context: RunContext) -> "_RangeReading":
        return _RangeReading(self, context)


class _RangeReading(IndependentReading[int]):
    def __init__(self, step: Generate, context: RunContext) -> None:
        self._step = step
        self._size = _ROWS_TO_MEASURE
        first = self.read(0, context)
        self.schemas = {gate: batch.schema for gate, batch in first.items()}
        self._size = context.engine.rows_like(first["out"].frame)

    def splits(self) -> Sequence[int]:
        return range(0, max(1, self._step.count), self._size)

    def read(self, split: int, context: RunContext) -> Outputs:
        index = pl.int_range(split, min(split + self._size, self._step.count), dtype=LONG, eager=True)
        batch = Batch.at(index.to_frame("index"), index + 1, Origin(context.step))
        values, good, failed = context.calculate(self._step.fields, batch)
        return {"out": good.with_frame(frame_of(values, len(good))) if values else good, "error": failed}
