from pydantic import Field

from headrace.sdk import (
    Batch,
    BatchStep,
    Context,
    FieldUsage,
    Filtering,
    Formula,
    Outputs,
    Predicate,
    Schemas,
    passing_through,
)


class Filter(BatchStep, Filtering):
    """Send each row to `true` or `false`."""

    icon = "filter"
    keywords = ("where", "keep rows", "remove rows", "reject", "exclude", "condition", "if", "having", "subset")
    outputs = ("true", "false")

    condition: Formula = Field(description="The test for each row. Nil counts as false.", examples=["in.score >= 50"])

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def predicate(self) -> Predicate:
        return Predicate(self.condition, otherwise="false")

    def process(self, batch: Batch, context: Context) -> Outputs:
        holds, good, failed = context.test(self.condition, batch)
        return {"true": good.filter(holds), "false": good.filter(~holds), "error": failed}
