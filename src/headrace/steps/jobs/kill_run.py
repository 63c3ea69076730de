import time
from typing import Self

from pydantic import Field, model_validator

from headrace.jobs.steps.per_row import RowTask, pause
from headrace.jobs.steps.results import ExistingRunStep
from headrace.sdk import Batch, JobOutcome, RunContext, SettingError, unite, unite_schemas_in_run

_TICK = 0.02
_LONGEST_WAIT = 30


class KillRun(ExistingRunStep):
    """End a run of this project, or all those of a group, with whatever they started. It gives a row for each."""

    icon = "player-stop"
    keywords = ("cancel", "terminate", "stop job")
    shown_first = ("run_id", "group")

    run_id: int | None = Field(default=None, description="The run to stop.", examples=["{formula: in.run_id}"])
    group: str | None = Field(
        default=None, min_length=1, description="Stop all jobs with this `group`. If none is running, `run` is nil."
    )

    @model_validator(mode="after")
    def _names_a_run(self) -> Self:
        if self.run_id is None and self.group is None:
            raise ValueError("it needs the setting `run_id` or `group`")
        return self

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        jobs, deadline = context.jobs, time.monotonic() + _LONGEST_WAIT
        if self.run_id is None and self.group is None:
            raise SettingError("both `run_id` and `group` are nil")
        named = [] if self.run_id is None else [self.find_run(self.run_id, context).run_id or 0]
        grouped = [each for each in (jobs.running(self.group) if self.group else ()) if not jobs.is_ancestor(each)]
        if not (runs := list(dict.fromkeys(named + grouped))):
            return self.as_success(row, JobOutcome(), context)
        for run_id in runs:
            jobs.stop(run_id, f"it was killed by step {context.step}")
        context.services.note_irreversible(f"The runs that step {context.step} killed stay so.")
        while time.monotonic() < deadline and not all(map(jobs.has_ended, runs)):
            yield from pause(_TICK)
        made: dict[str, list[Batch]] = {}
        for outcome in (self.log_outcome(self.find_run(run_id, context), context) for run_id in runs):
            if outcome.status == "RUNNING":
                why = f"run {outcome.run_id} has not ended within {_LONGEST_WAIT}s"
                outputs = self.as_failure(row, outcome, context, None, why)
            else:
                outputs = self.as_success(row, outcome, context)
            for gate, batch in outputs.items():
                made.setdefault(gate, []).append(batch)
        return {gate: unite(rows, unite_schemas_in_run([each.schema for each in rows])) for gate, rows in made.items()}
