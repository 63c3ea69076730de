from collections.abc import Mapping
from typing import Self

import polars as pl
from pydantic import Field, model_validator

from headrace.jobs.steps.flows import FlowListStep
from headrace.jobs.steps.per_row import RowTask, pause
from headrace.jobs.steps.row_settings import evaluate_row, for_row
from headrace.sdk import FAILED, Batch, Context, Duration, Formula, JobOutcome, RunContext, counted
from headrace.sdk.data import LONG, repeated
from headrace.sdk.formulas import referenced_namespaces


class Loop(FlowListStep):
    """Run a flow again and again, for each input row or once. Its formulas see the last run as `run.` and `gates.`, and
    how many there have been as `loop.count`.
    """

    icon = "repeat"
    keywords = ("repeat", "while", "until", "retry", "iterate", "poll")
    shown_first = ("parameters", "while", "until")
    spaces = ("run", "gates", "loop")
    same_for_all_rows = FlowListStep.same_for_all_rows | {"while", "until"}

    while_: Formula | None = Field(
        default=None,
        alias="while",
        description="Go on while this holds. Tested before each run.",
        examples=["loop.count < in.pages"],
    )
    until: Formula | None = Field(
        default=None, description="Stop once this holds. Tested after each run.", examples=["gates.source.out == 0"]
    )
    max_runs: int = Field(
        default=100, ge=1, description="The most runs for one row. A row that needs more is an error row."
    )
    pause: Duration = Field(default=0, description="How long to wait between runs.")
    retry: bool = Field(
        default=False, description="Go on after a failed run. With no `while` or `until`, stop at the first success."
    )

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.while_ is None and self.until is None and not self.retry:
            raise ValueError("it needs the setting `while`, `until` or `retry`")
        return self

    def check(self, context: Context) -> None:
        super().check(context)
        spaces = referenced_namespaces(self.while_.text) if self.while_ else set()
        if spaces & {"run", "gates"} and not spaces & {"loop", "nil", "default"}:
            hint = "Use `until`, which is tested after each run."
            context.warn(context.fault(("while",), "`run.` and `gates.` are nil before the first run", hint))

    def namespaces(self, outcome: JobOutcome | None, gate: str = "out") -> dict[str, Mapping[str, pl.Series]]:
        return super().namespaces(outcome, gate) | {"loop": {"count": repeated(outcome and outcome.result, LONG, 1)}}

    def spaces_in(self, setting: str) -> tuple[str, ...]:
        return self.spaces

    def settings_context(self, outcome: JobOutcome | None, context: Context) -> Context:
        return self.with_names(self.namespaces(outcome), context)

    def empty_outputs(self, empty: Batch, context: Context) -> dict[str, Batch]:
        for condition in filter(None, (self.while_, self.until)):
            self.settings_context(None, context).test(condition, empty)
        return super().empty_outputs(empty, context)

    def for_row(self, row: Batch, context: Context) -> Self:
        """The step unchanged, as its settings are evaluated again for each run."""
        return self

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        # The outcome's `result` holds the count of runs, as the loop has no use for a flow's own result.
        last = JobOutcome(result=0)
        while self.while_ is None or self._holds(self.while_, row, last, context):
            step = for_row(self, row, self.settings_context(last, context))
            if last.result >= step.max_runs:
                why = f"it would go on after {counted(last.result, 'run')}, which is `max_runs`"
                why += f"\nThe last failed: {last.error_message}" if last.error_code else ""
                return self.as_failure(row, last._replace(error_code=FAILED), context, "max_runs", why)
            yield from pause(step.pause if last.result else 0)
            ended = yield from step.wait_for(step.start_job(row, context, number=last.result), context)
            last = ended._replace(result=last.result + 1)
            if (last.error_code and not step.retry) or self._is_done(row, last, context):
                break
        return self.as_result(row, last, context)

    def _is_done(self, row: Batch, last: JobOutcome, context: Context) -> bool:
        """True if `until` holds. With no condition at all, the loop only retries, and is done at the first success."""
        if self.until is not None:
            return self._holds(self.until, row, last, context)
        return self.while_ is None and not last.error_code

    def _holds(self, condition: Formula, row: Batch, last: JobOutcome, context: Context) -> bool:
        [holds] = evaluate_row(
            {"holds": condition}, row, self.settings_context(last, context), as_conditions=True
        ).values()
        return bool(holds[0])
