"""What the steps that are given a run's id have in common."""

from collections.abc import Collection

from headrace.flow.context import Context
from headrace.flow.jobs import Outcome, SettingError
from headrace.steps.jobs._reporting import Reporting


class Finding(Reporting):
    def is_of_a_job(self, fields: Collection[str]) -> bool:
        return "run_id" in fields

    def found(self, run_id: int, context: Context) -> Outcome:
        """Raises SettingError."""
        if (outcome := context.jobs.outcome(run_id)) is None:
            raise SettingError(f"there is no run {run_id}", "run_id")
        if context.jobs.is_above(run_id):
            raise SettingError(f"run {run_id} is this very run, or one that it is part of", "run_id")
        return outcome
