from typing import ClassVar

from headrace.sdk import Batch, BatchStep, Context, FieldUsage, Outputs, Schemas, passing_through


class Dummy(BatchStep):
    """Pass rows on: a place to unite hops, or to count and look at rows."""

    icon = "circle-dashed"
    keywords: ClassVar[tuple[str, ...]] = (
        "union", "append", "concat", "union all", "stack", "combine", "funnel", "no-op", "pass through",
    )  # fmt: skip
    can_fail = False

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def process(self, batch: Batch, context: Context) -> Outputs:
        return {"out": batch}
