from pydantic import Field

from headrace.jobs.steps.per_row import PerRowStep, RowTask, pause
from headrace.sdk import Batch, Duration, Effects, FieldUsage, RunContext, Schemas, passing_through


class Sleep(PerRowStep):
    """Wait before passing each row on, or once if there is no input."""

    icon = "zzz"
    keywords = ("wait", "delay", "pause", "throttle")

    duration: Duration = Field(description="How long to wait.", examples=["30s", "{formula: in.delay}"])

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=None)

    def effects(self) -> Effects:
        return Effects()

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        yield from pause(self.duration)
        return {"out": row}
