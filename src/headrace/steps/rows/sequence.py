import polars as pl
from pydantic import Field

from headrace.sdk import (
    Batch,
    Batching,
    Context,
    FieldUsage,
    MicroBatched,
    OrderedStep,
    Outputs,
    RunContext,
    RunError,
    Schemas,
    State,
    passing_through,
)
from headrace.sdk.data import LONG

_MOST = 2**63 - 1


class Sequence(OrderedStep, MicroBatched):
    """Number the rows. To number them within groups, use `window`."""

    icon = "list-numbers"
    keywords = ("row number", "id", "counter", "index", "auto increment", "surrogate key")
    can_fail = False

    into: str = Field(default="sequence", min_length=1, description="The field to add.")
    start: int = Field(default=1, ge=-_MOST, le=_MOST, description="The first row's number.")
    increment: int = Field(default=1, ge=-_MOST, le=_MOST, description="The step from one number to the next.")

    def batching(self) -> Batching:
        return Batching(persistent_state=["seen"])

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        context.is_new_field(inputs["in"], self.into, ("into",), "Set `into` to another name.")
        return {"out": {**inputs["in"], self.into: LONG}}

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        self.schemas({gate: batch.schema}, context)
        seen = state.get("seen", 0)
        state["seen"] = seen + len(batch)
        places = pl.int_range(seen, seen + len(batch)).cast(pl.Int128)
        numbers = pl.select((places * self.increment + self.start).cast(LONG, strict=False)).to_series()
        if numbers.has_nulls():
            raise RunError(f"{batch.where(numbers.count())}: its number overflows a long")
        return {"out": batch.with_fields({self.into: numbers})}
