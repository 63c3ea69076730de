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
    Schemas,
    State,
    passing_through,
)
from headrace.sdk.data import STRING, counting
from headrace.steps.enrichment._keys import ENRICHMENT_ID


class ForkEnrichment(OrderedStep, MicroBatched):
    """Send each row to both gates, with an `enrichment_id` by which `join_enrichment` pairs the two copies again."""

    icon = "git-fork"
    keywords = ("fork", "scatter", "enrich")
    outputs = ("original", "enrichment")
    can_fail = False

    field: str = Field(
        default=ENRICHMENT_ID, min_length=1, description="The id field to add. A nested fork needs another name."
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=None)

    def batching(self) -> Batching:
        return Batching(persistent_state=["seen"])

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        context.is_new_field(inputs["in"], self.field, ("field",), "Set `field` to another name, here and in its join.")
        return {gate: {**inputs["in"], self.field: STRING} for gate in self.outputs}

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        self.schemas({gate: batch.schema}, context)
        seen = state.get("seen", 0)
        state["seen"] = seen + len(batch)
        ids = f"{context.step}-" + (counting(len(batch)) + seen + 1).cast(STRING)
        return dict.fromkeys(self.outputs, batch.with_fields({self.field: ids}))
