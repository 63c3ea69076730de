"""The base classes of steps that turn the outcome of a run into an output row."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import polars as pl
from pydantic import Field

from headrace.formula.compilation.names import Constants, LazyNamespace
from headrace.jobs.steps.per_row import PerRowStep
from headrace.jobs.steps.row_settings import evaluate_row
from headrace.sdk import AddsFields, Batch, Context, FieldUsage, Formula, RunContext, RunError, refused
from headrace.sdk.data import ERROR_FIELDS, LONG, STRING, escape_controls, frame_of, repeated, texts
from headrace.sdk.distributed import Distributed, Site
from headrace.sdk.fields import Lineage, derived_from
from headrace.sdk.jobs import RUN_FIELDS, JobError, JobOutcome, SettingError
from headrace.sdk.step import Outputs, RunsJobs, Schemas


class JobResultStep(AddsFields, PerRowStep, RunsJobs, Distributed):
    """The base class of steps that give a row for each run, made from the input row and the run's outcome."""

    spaces: ClassVar[tuple[str, ...]] = ("run", "gates")

    output: dict[str, Formula] | None = Field(
        default=None,
        min_length=1,
        description="The fields at `out`, each with a formula over the input row (`in.`), the run (`run.`) and its "
        "row counts (`gates.`). Unless set, the input row's fields and those of `run`.",
        examples=["{file: in.path, status: run.status, rows: gates.source.out}"],
    )
    error_output: dict[str, Formula] | None = Field(
        default=None, min_length=1, description="Like `output`, for the gate `error`. The three error fields are added."
    )

    def cluster_site(self) -> Site:
        """The client, as only one machine may have the run history open."""
        return Site.CLIENT

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        added: dict[str, Lineage] = {} if self.into else dict.fromkeys(self.prefix + name for name in RUN_FIELDS)
        outputs = {
            gate: {name: derived_from(each.text) for name, each in formulas.items()} if formulas else added
            for gate, formulas in (("out", self.output), ("error", self.error_output))
        }
        return FieldUsage(None, outputs, copies_others=True, has_own_error_schema=True)

    def spaces_in(self, setting: str) -> tuple[str, ...]:
        return self.spaces if setting in ("output", "error_output") else ()

    def names_runs(self) -> bool:
        return not (self.prefix or self.into or self.error_output)

    def known_gates(self) -> Collection[str] | None:
        """The gates whose row counts the run will have, if checking can tell."""
        return None

    def namespaces(self, outcome: JobOutcome | None, gate: str = "out") -> dict[str, Mapping[str, pl.Series]]:
        """The namespaces by which a gate's formulas see a run. With no outcome, only their types matter."""
        has_succeeded = outcome is not None and outcome.status == "FINISHED_OK"
        known = (outcome.gates if has_succeeded else None) if outcome else self.known_gates()
        counts = (outcome and outcome.gates) or {}

        def count(name: str) -> pl.Series | None:
            full_name = name if "." in name else f"{name}.out"
            return None if known is not None and full_name not in known else repeated(counts.get(full_name), LONG, 1)

        return {"run": _run_fields(outcome or JobOutcome(), 1), "gates": LazyNamespace(count, known or ())}

    def has_fixed_types(self, formulas: Mapping[str, Formula]) -> bool:
        """True if the formulas' types are the same for every run."""
        return True

    def empty_outputs(self, empty: Batch, context: Context) -> dict[str, Batch]:
        super().empty_outputs(empty, self.settings_context(None, context))
        mappings = {"out": self.output, "error": self.error_output}
        outputs = {gate: self._mapped(gate, empty, None, context) for gate in mappings}
        outputs["error"] = refused(outputs["error"], context, None, "")
        return {gate: outputs[gate] for gate, formulas in mappings.items() if self.has_fixed_types(formulas or {})}

    def as_skipped(self, row: Batch, context: RunContext) -> Outputs:
        _note_file(row, False, context)
        return super().as_skipped(row, context)

    def as_error(self, row: Batch, error: JobError, context: RunContext) -> Outputs:
        return self.as_failure(row, JobOutcome.unstarted(error), context, error.setting)

    def as_result(self, row: Batch, outcome: JobOutcome, context: RunContext) -> Outputs:
        """The row at `out` if the run has no error, and otherwise at `error`."""
        return self.as_failure(row, outcome, context) if outcome.error_code else self.as_success(row, outcome, context)

    def as_success(self, row: Batch, outcome: JobOutcome, context: RunContext) -> Outputs:
        if outcome.status == "FINISHED_OK":
            _note_file(row, outcome.has_delivered, context)
            context.read_log.note_read_by_job(outcome.files if outcome.has_delivered else {})
        try:
            return {"out": self._mapped("out", row, outcome, context)}
        except JobError as error:
            return self.as_failure(row, outcome, context, error.setting, str(error))

    def as_failure(
        self, row: Batch, outcome: JobOutcome, context: RunContext, field: str | None = None, message: str | None = None
    ) -> Outputs:
        _note_file(row, False, context)
        # With `prefix`, `into` or `error_output`, the message is also in a field that the runner does not mask.
        if outcome.error_message:
            outcome = outcome._replace(error_message=context.services.secrets.mask(outcome.error_message))
        try:
            mapped = self._mapped("error", row, outcome, context)
        except JobError as error:
            hint = f"The job: {message or outcome.error_message}"
            raise RunError(f"{row.where(0)}: {error.setting}: {error}\n{hint}") from None
        if self.error_output and "error_message" in self.error_output:
            message = texts(mapped.frame["error_message"])[0] or message
        return {"error": refused(mapped, context, field, message or outcome.error_message or str(outcome.status))}

    def wait_for(self, run_id: int, context: RunContext) -> Generator[None, None, JobOutcome]:
        while not context.jobs.has_ended(run_id):
            yield
        outcome = context.jobs.outcome(run_id) or JobOutcome.unstarted(JobError(f"run {run_id} is no longer kept"))
        return self.log_outcome(outcome, context)

    def log_outcome(self, outcome: JobOutcome, context: Context) -> JobOutcome:
        took = "" if outcome.duration_ms is None else f" in {outcome.duration_ms / 1000:.2f}s"
        message = escape_controls(f"run {outcome.run_id} of {outcome.job}: {outcome.status}{took}")
        context.say("debug" if "out" in context.plan.connected and not outcome.error_code else "info", message)
        return outcome

    def settings_context(self, outcome: JobOutcome | None, context: Context) -> Context:
        """The context for the formulas in its settings other than `output` and `error_output`."""
        return context

    def with_names(self, names: Constants, context: Context) -> Context:
        return replace(context, constants={**context.constants, **names})

    def has_job_fields(self, fields: Collection[str]) -> bool:
        """True if input fields that are named like those of `run` come from an earlier job, and may be replaced."""
        return all(name in fields for name in RUN_FIELDS)

    def _mapped(self, gate: str, rows: Batch, outcome: JobOutcome | None, context: Context) -> Batch:
        """The rows with the fields that they have at a gate. Raises JobError for a formula that has no value."""
        formulas = self.output if gate == "out" else self.error_output
        if formulas is None:
            return self._with_run(gate, rows, _run_fields(outcome or JobOutcome(), len(rows)), context)
        scoped = self.with_names(self.namespaces(outcome, gate), context)
        values = scoped.calculate(formulas, rows)[0] if outcome is None else evaluate_row(formulas, rows, scoped)
        return rows.with_frame(frame_of(values, len(rows)))

    def _with_run(self, gate: str, rows: Batch, fields: dict[str, pl.Series], context: Context) -> Batch:
        schema = rows.schema
        if self.prefix or self.into:
            return self.with_added(rows, fields, context)
        replaced = RUN_FIELDS if self.has_job_fields(schema) else ERROR_FIELDS if "error_step" in schema else {}
        clashes = [name for name in fields if name in schema and name not in replaced]
        # An error that leads nowhere only fails the run, so its fields do not matter.
        for name in clashes[:1] if gate == "out" or gate in context.plan.connected else ():
            hint = f"Set `prefix`, `into` or `{'output' if gate == 'out' else 'error_output'}`."
            context.is_new_field(schema, name, (), hint)
        # With its message gone, the rest of an earlier error would be taken for this job's.
        stale = [name for name in ERROR_FIELDS if name in schema and "error_step" in schema]
        return rows.with_fields({name: repeated(None, STRING, len(rows)) for name in stale} | fields)


class ExistingRunStep(JobResultStep):
    """The base class of steps that act on an existing run, which they find by its id."""

    def has_job_fields(self, fields: Collection[str]) -> bool:
        return "run_id" in fields

    def find_run(self, run_id: int, context: RunContext) -> JobOutcome:
        """The outcome of a run so far. Raises SettingError for an unknown run, this run, or one that waits for it."""
        if (outcome := context.jobs.outcome(run_id)) is None:
            raise SettingError(f"there is no run {run_id}", "run_id")
        if context.jobs.is_ancestor(run_id):
            raise SettingError(f"run {run_id} is this very run, or one that it is part of", "run_id")
        return outcome


def _note_file(row: Batch, has_succeeded: bool, context: RunContext) -> None:
    """Records how the job for a listed file ended, so that the file is acknowledged only if the job loaded it."""
    if (path := file_of(row)) is not None:
        context.read_log.note_job_outcome(path, has_succeeded)


def file_of(row: Batch) -> Path | None:
    """The file that a row names in its field `path`, as a listing's rows do."""
    path = row.frame["path"][0] if row.schema.get("path") == STRING else None
    return Path(path) if path and "\0" not in path else None


def _run_fields(outcome: JobOutcome, count: int) -> dict[str, pl.Series]:
    return {name: repeated(getattr(outcome, name), dtype, count) for name, dtype in RUN_FIELDS.items()}
