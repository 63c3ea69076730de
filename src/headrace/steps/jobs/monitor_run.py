import math
import time

from pydantic import Field

from headrace.jobs.steps.per_row import RowTask, pause
from headrace.jobs.steps.results import ExistingRunStep
from headrace.sdk import Batch, Duration, Effects, RunContext

_TICK = 0.02


class MonitorRun(ExistingRunStep):
    """Wait for a run of this project to end. If the run has failed, the row leaves by `error`."""

    icon = "heart-rate-monitor"
    keywords = ("wait for job", "job status", "await")
    shown_first = ("wait",)

    run_id: int = Field(description="The id of the run to wait for.", examples=["{formula: in.run_id}"])
    wait: bool = Field(default=True, description="If false, a run that is still going leaves by `out` as `RUNNING`.")
    timeout: Duration | None = Field(
        default=None,
        gt=0,
        description="How long to wait. The row then leaves by `error` as `RUNNING`, and the run goes on.",
    )

    def effects(self) -> Effects:
        return Effects(jobs=None if self.fixed("wait") is False else "awaited")

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        deadline = time.monotonic() + (self.timeout or math.inf)
        self.find_run(self.run_id, context)
        while self.wait and time.monotonic() < deadline and not context.jobs.has_ended(self.run_id):
            yield from pause(_TICK)
        outcome = self.log_outcome(self.find_run(self.run_id, context), context)
        if self.wait and outcome.status == "RUNNING":
            why = f"run {self.run_id} is still going after {self.timeout:g}s"
            return self.as_failure(row, outcome, context, "timeout", why)
        return self.as_result(row, outcome, context)
