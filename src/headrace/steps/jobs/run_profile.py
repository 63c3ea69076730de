import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.jobs.steps.flows import FlowJobStep
from headrace.jobs.steps.launch import JobPerRowStep
from headrace.plan.called_flow import JobFile, job_file
from headrace.plan.graph import Gate
from headrace.profiler.document import Profile
from headrace.profiler.metrics import METRICS, RECORD_METRICS, metrics_for
from headrace.profiler.results import has_own_type, info_of, result_of
from headrace.sdk import Cell, Context, Formula, JobOutcome, JobRequest, Mark, SettingError, quoted, shown
from headrace.sdk.data import NIL, type_name
from headrace.sdk.formulas import FormulaError, LazyNamespace, ValuePath, is_nil

_NO_PROFILE = "the job has made no profile"
_ADD_METRIC = "Add it to the metrics of the job's `profile` step."


class RunProfile(FlowJobStep, JobPerRowStep):
    """Run a flow that has a reader and a `profile` step, as a job. `output` also sees `info.input_record_count`,
    `info.rejected_record_count` and `results.FIELD.METRIC`.
    """

    icon = "report-analytics"
    keywords = ("profile job", "data quality")
    shown_first = ("source", "output", "parameters")
    spaces = ("run", "gates", "info", "results")
    needs_fields = True

    job: Annotated[Path, Mark.PART] = Field(
        description="The flow file to run, as `headrace profile --save-job` writes it.",
        examples=["./profile.flow.yaml"],
    )
    source: Cell | None = Field(
        default=None, description="The file or table to profile, instead of the job's.", examples=["{formula: in.path}"]
    )
    charset: Cell | None = Field(
        default=None, description="The source's encoding, instead of the job's.", examples=["cp1252"]
    )

    def flow_paths(self) -> tuple[str, Sequence[Path] | None]:
        return "job", self.fixed("job") and [self.job]

    def is_path(self, key: ValuePath) -> bool:
        return key == ("source",) or super().is_path(key)

    def check(self, context: Context) -> None:
        super().check(context)
        for job in self.job_files():
            try:
                self._steps_of(job)
            except SettingError as error:
                context.refuse(context.fault(("job",), str(error)))

    def job_request(self, context: Context) -> JobRequest:
        if (job := job_file(self.job)) is None:
            return self.request_with({})
        reader, profile = self._steps_of(job)
        is_table = job.step_types().get(reader) == "read_sql"
        if is_table and self.charset:
            raise SettingError("a table has no charset", "charset")
        targets = [f"{reader}.table", f"{profile}.title"] if is_table else [f"{reader}.path"]
        cells = dict.fromkeys(targets, self.source) | {f"{reader}.charset": self.charset}
        return self.request_with({name: cell.node for name, cell in cells.items() if cell and not is_nil(cell.node)})

    def namespaces(self, outcome: JobOutcome | None, gate: str = "out") -> dict[str, Mapping[str, pl.Series]]:
        profile = outcome.result if outcome else None
        fields = profile["fields"] if profile else None if outcome else self._known_fields()
        # A nil would let the row pass any threshold. At `error` it has failed already, and must still get there.
        is_strict = gate == "out" and outcome is not None
        facts = info_of(profile)

        def info(name: str) -> pl.Series | None:
            if is_strict and name in facts:
                _require_info(profile, name)
            return facts.get(name)

        def result(name: str) -> pl.Series | None:
            field, _, metric = name.rpartition(".")
            if not field or (fields is not None and field not in fields):
                return None
            if is_strict and (metric in METRICS or metric == "type"):
                _require_metric(profile, field, metric)
            is_there = profile and (metric in profile["fields"][field] or metric == "alerts")
            return result_of(profile if is_there else None, field, metric)

        names = (f"{field}.{metric}" for field in fields or ["FIELD"] for metric in METRICS)
        added = {"info": LazyNamespace(info, facts), "results": LazyNamespace(result, names)}
        return super().namespaces(outcome, gate) | added

    def has_fixed_types(self, formulas: Mapping[str, Formula]) -> bool:
        return not any(has_own_type(word) for each in formulas.values() for word in re.findall(r"\w+", each.text))

    def _known_fields(self) -> Collection[str] | None:
        """The profiled fields of the job's own source, which any other `source` is assumed to have too."""
        for plan in self.flow_plans():
            for name, planned in plan.steps.items():
                if hasattr(planned.step, "profiled_fields") and (schema := plan.schemas.get(Gate(name, "in"))):
                    return list(planned.step.profiled_fields(schema))
        return None

    def _steps_of(self, job: JobFile) -> tuple[str, str]:
        """The names of the job's reader, if that is needed, and of its `profile` step. Raises SettingError."""
        types = job.step_types()
        readers = [name for name, kind in types.items() if kind.startswith("read_")]
        profiles = [name for name, kind in types.items() if kind == "profile"]
        needs_reader = self.source or self.charset
        for found, what, is_needed in ((profiles, "`profile` step", True), (readers, "reader", needs_reader)):
            if is_needed and len(found) != 1:
                raise SettingError(f"{shown(job.file.path)} must have one {what}, and has {len(found)}", "job")
        return "".join(readers[:1]), profiles[0]


def _require_info(profile: Profile | None, name: str) -> None:
    """Raises FormulaError unless the job has measured this fact about its records."""
    if profile is None:
        raise FormulaError(_NO_PROFILE)
    if name in RECORD_METRICS and name not in profile:
        raise FormulaError(f"the job does not measure {name}", hint=_ADD_METRIC)


def _require_metric(profile: Profile | None, field: str, metric: str) -> None:
    """Raises FormulaError unless the job has measured the metric, or the field has no values to give it a type."""
    if profile is None:
        raise FormulaError(_NO_PROFILE)
    figures = profile["fields"][field]
    # A field's alerts are kept with those of the whole profile.
    if metric in figures or metric == "alerts":
        return
    if metric in metrics_for(figures["type"]):
        raise FormulaError(f"the job does not measure {metric} for field {quoted(field)}", hint=_ADD_METRIC)
    if figures["type"] != type_name(NIL):
        hint = "If the reader inferred that type, declare its `fields`."
        raise FormulaError(f"field {quoted(field)} is a {figures['type']}, which has no metric {metric}", hint=hint)
