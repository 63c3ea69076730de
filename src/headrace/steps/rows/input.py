from pydantic import Field

from headrace.sdk import (
    Batch,
    BatchStep,
    Context,
    Derived,
    FieldType,
    FieldUsage,
    FlowInput,
    Outputs,
    Schemas,
    Step,
    passing_through,
    recast,
    with_declared,
)


class _InputSettings(Step):
    can_fail = False

    fields: dict[str, FieldType] = Field(
        default_factory=dict,
        description="The fields that the rows must have, with their types. Any others are passed on too.",
        examples=["{id: long, title: string}"],
    )


class Input(_InputSettings, FlowInput):
    """Give the rows that this flow is handed: by a `subflow` step's gate of this name, by a test, or from Python."""

    icon = "login-2"
    keywords = ("parameter rows", "input port", "entry")

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return recast(self, _ConnectedInput) if gates else self

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        return {"out": self.fields} if self.fields else {}


class _ConnectedInput(_InputSettings, BatchStep):
    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(list(self.fields), {name: Derived([name], keeps_values=True) for name in self.fields})

    def process(self, batch: Batch, context: Context) -> Outputs:
        return {"out": with_declared(batch, self.fields, context)}
