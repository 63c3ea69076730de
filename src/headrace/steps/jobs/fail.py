from pydantic import Field

from headrace.sdk import (
    Batch,
    Context,
    Formula,
    MicroBatched,
    OrderedStep,
    Outputs,
    RunContext,
    RunError,
    Schemas,
    State,
)
from headrace.sdk.data import texts


class Fail(OrderedStep, MicroBatched):
    """Fail the run at the first row that arrives."""

    icon = "alert-octagon"
    keywords = ("abort", "raise", "throw", "error", "stop")
    outputs = ()
    can_fail = False

    message: str | Formula | None = Field(
        default=None,
        description="The run's error message. Unless set, the row's `error_message`.",
        examples=["Too many rejects", """{formula: '"Bad file: " .. in.path'}"""],
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if isinstance(self.message, Formula):
            context.calculate({"message": self.message}, Batch.empty(inputs["in"]))
        return {}

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        if not len(batch):
            return {}
        row, message = batch.slice(0, 1), self.message
        if isinstance(message, Formula):
            values, _, failed = context.calculate({"message": message}, row)
            message = failed.frame["error_message"][0] if len(failed) else texts(values["message"])[0]
        if message is None and "error_message" in row.schema:
            message = texts(row.frame["error_message"])[0]
        raise RunError(message or f"{row.where(0)} arrived")
