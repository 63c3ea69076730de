from typing import Annotated

from pydantic import Field, field_validator

from headrace.sdk import (
    Batch,
    BatchStep,
    Context,
    DynamicGates,
    FieldUsage,
    Formula,
    Mark,
    Outputs,
    Schemas,
    check_gate_names,
    fixed_outputs,
    passing_through,
    unite,
)


class Route(BatchStep, DynamicGates):
    """Send each row to the first gate whose condition holds, or else to `other`."""

    icon = "arrows-split"
    keywords = ("switch", "case", "branch", "split", "conditional split", "router")
    outputs = ("other",)
    more_outputs = "one for each route"

    routes: Annotated[dict[str, Formula], Mark.GATES, Mark.CONDITIONS] = Field(
        min_length=1,
        description="The output gates, each with its condition. A row is tested only until a condition holds.",
        examples=["{great: in.score >= 90, good: in.score >= 60}"],
    )

    @field_validator("routes")
    @classmethod
    def _are_gates(cls, routes: dict[str, Formula]) -> dict[str, Formula]:
        check_gate_names(routes, taken=fixed_outputs(cls))
        return routes

    def output_gates(self) -> tuple[str, ...]:
        return (*self.routes, *fixed_outputs(Route))

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def process(self, batch: Batch, context: Context) -> Outputs:
        routed, errors = {}, []
        for gate, condition in self.routes.items():
            holds, good, failed = context.test(condition, batch)
            routed[gate], batch = good.filter(holds), good.filter(~holds)
            errors.append(failed)
        return {**routed, "other": batch, "error": unite(errors, errors[0].schema)}
