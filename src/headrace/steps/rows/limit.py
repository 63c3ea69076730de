from pydantic import Field

from headrace.sdk import (
    Batch,
    Effects,
    FieldUsage,
    Limiting,
    OrderedStep,
    Outputs,
    RunContext,
    Schemas,
    State,
    passing_through,
)
from headrace.sdk.data import counting


class Limit(OrderedStep, Limiting):
    """Pass the first rows on, and send the others to `rest`. A source that nothing else needs then stops early."""

    icon = "cut"
    keywords = ("head", "top", "first", "take", "offset", "skip", "top n")
    outputs = ("out", "rest")
    can_fail = False

    count: int = Field(ge=0, le=10**18, description="How many rows to pass on.")
    skip: int = Field(default=0, ge=0, le=10**18, description="How many rows to send to `rest` first.")

    def effects(self) -> Effects:
        return Effects(overflow_gate="rest")

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def rows_needed(self) -> int:
        return self.skip + self.count

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        seen = state.get("seen", 0)
        state["seen"] = seen + len(batch)
        is_taken = (counting(len(batch)) + seen).is_between(self.skip, self.rows_needed(), closed="left")
        return {"out": batch.filter(is_taken), "rest": batch.filter(~is_taken)}

    def finished_gates(self, state: State) -> tuple[str, ...]:
        return ("out",) if "seen" in state and state["seen"] >= self.rows_needed() else ()
