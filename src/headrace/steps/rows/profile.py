import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from headrace.profiler.baseline import read_profile
from headrace.profiler.document import Profile as Document
from headrace.profiler.drift import drift
from headrace.profiler.metrics import METRICS, RECORD_METRICS, metrics_for
from headrace.profiler.profiling import ProfileRequest, profile_of
from headrace.profiler.records import Records
from headrace.profiler.rejects import Rejects, rejects_in, remote_rejects_in
from headrace.profiler.remote_records import RemoteRecords
from headrace.profiler.reports import checked_report, report
from headrace.profiler.results import masked
from headrace.profiler.rows import as_frame, row_schema
from headrace.sdk import (
    Batch,
    BufferedInput,
    Context,
    DistributedMerge,
    Effects,
    FieldName,
    Mark,
    OptionalInputsStep,
    Origin,
    Outputs,
    OutputTask,
    RemotePartitions,
    RunContext,
    RunError,
    Schema,
    Schemas,
    ShuffleContext,
    Suggested,
    Writes,
    quoted,
    shown,
    suggest,
)
from headrace.sdk.data import type_name
from headrace.sdk.files import here


def _metric(name: str) -> str:
    if name not in METRICS and name not in RECORD_METRICS:
        raise ValueError(f"there is no metric {quoted(name)}\n{suggest(name, [*METRICS, *RECORD_METRICS]) or ''}")
    return name


_Metrics = list[Annotated[str, AfterValidator(_metric), Suggested(*METRICS, *RECORD_METRICS)]]


class Profile(OptionalInputsStep, DistributedMerge):
    """Measure every field of all the rows exactly, say what looks wrong, and give a row for each field."""

    icon = "chart-histogram"
    keywords = ("statistics", "describe", "data quality", "explore", "histogram")
    shown_first = ("fields", "report")
    inputs = ("in", "rejected")
    can_fail = False

    fields: list[FieldName] | dict[FieldName, _Metrics | None] | None = Field(
        default=None,
        min_length=1,
        description="The fields to profile, or each with its own metrics. All, unless set.",
        examples=["[score, title]", "{score: [mean, max], title: [patterns]}"],
    )
    metrics: _Metrics | None = Field(
        default=None,
        min_length=1,
        description="The metrics for whole records, and for each field that lists none of its own. Unless set, all.",
        examples=["[null_count, distinct_count, alerts]"],
    )
    report: list[Annotated[Path, AfterValidator(checked_report), Mark.WRITTEN]] = Field(
        default_factory=list,
        description="Files to write, each ending in `.html`, `.json`, `.xml`, `.csv`, `.tsv` or `.xlsx`.",
        examples=["[./out/profile.html, ./out/profile.json]"],
    )
    top: int = Field(
        default=10, ge=1, le=10_000, description="How many of the most and least frequent values and patterns to list."
    )
    title: str | None = Field(default=None, description="The reports' title. Unless set, the name of the source.")
    compare: Path | None = Field(
        default=None,
        description="An earlier JSON report. What has drifted since is added to the reports and the rows. If it is "
        "also a `report`, each run is compared with the one before.",
    )

    def gates_in_use(self, fed: tuple[str, ...]) -> tuple[str, ...]:
        return self.inputs if "rejected" in fed else ("in",)

    def effects(self) -> Effects:
        return Effects(
            Writes.IDEMPOTENT if self.report else Writes.NOTHING,
            replaces=bool(self.report),
            output_files=dict.fromkeys(self.report),
            passed_files=[] if self.compare is None or self._is_report(self.compare) else [self.compare],
        )

    def check(self, context: Context) -> None:
        for name, metrics in self.fields.items() if isinstance(self.fields, dict) else ():
            for at, metric in enumerate(metrics or ()):
                if metric in RECORD_METRICS:
                    message = f"{metric} is a metric of the records, not of a field"
                    context.refuse(context.fault(("fields", name, at), message, "List it in `metrics`."))

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        self._request(inputs["in"], context)
        return {"out": self._row_schema()}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        records, rejects = Records(rows := partials["in"], context.pool), rejects_in(partials["rejected"])
        origins = [origin for each in partials.values() for origin in each.batches.origins]
        yield {"out": self._profiled(records, rejects, self._request(rows.schema, context), origins, context)}

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        records = RemoteRecords(partials["in"], shuffle, context.pool)
        rejects = remote_rejects_in(partials["rejected"], shuffle)
        origins = [origin for each in partials.values() for origin in each.origins]
        batch = self._profiled(records, rejects, self._request(records.schema, context), origins, context)
        return [partial(dict, out=batch)]

    def _profiled(
        self, records: Records, rejects: Rejects, wanted: ProfileRequest, origins: Iterable[Origin], context: RunContext
    ) -> Batch:
        baseline = self._baseline(context)
        if rejects.are_unreadable_files and not records.count:
            raise RunError(f"there is nothing to profile: {rejects.first[0]['where']}: {rejects.first[0]['message']}")
        # Checking has refused this already, unless a formula gave the path.
        for source in {name for origin in origins for name in origin.file_names}:
            if self._is_report(here() / source):
                raise RunError(f"a report would replace {source}, which is being profiled\nGive it another name.")
        profile = profile_of(records, rejects, wanted)
        if baseline is not None:
            profile["compared_with"], profile["drift"] = baseline["title"], drift(baseline, profile)
        self._write(profile, context)
        context.progress.leave_result(masked(profile, context.services.secrets.mask))
        return Batch.numbered(as_frame(profile, self._row_schema()), Origin(context.step))

    def profiled_fields(self, schema: Schema) -> Collection[str]:
        return self.fields or schema

    def _request(self, schema: Schema | None, context: Context) -> ProfileRequest:
        of_records = [name for name in RECORD_METRICS if self.metrics is None or name in self.metrics]
        if schema is None or not isinstance(self.fields, dict):
            names = context.known_fields(schema, self.fields, "fields") if self.fields and schema else schema or ()
            return ProfileRequest(dict.fromkeys(names, self.metrics), of_records, self.top, self.title)
        fields = {
            name: listed or self.metrics
            for name, listed in self.fields.items()
            if context.has_field(schema, name, ("fields", name))
        }
        for name in fields:
            kind = type_name(schema[name])
            for at, metric in enumerate(self.fields[name] or ()):
                if metric in METRICS and metric not in metrics_for(kind):
                    context.warn(context.fault(("fields", name, at), f"a {kind} has no {metric}, so it will be nil"))
        return ProfileRequest(fields, of_records, self.top, self.title)

    def _row_schema(self) -> Schema:
        lists = list(self.fields.values()) if isinstance(self.fields, dict) else [None]
        metrics = {metric for listed in lists for metric in listed or self.metrics or METRICS}
        return row_schema({*metrics, *(self.metrics or RECORD_METRICS)}, has_drift=self.compare is not None)

    def _baseline(self, context: Context) -> Document | None:
        if self.compare is not None and self._is_report(self.compare) and not self.compare.exists():
            context.say("info", f"there is no {shown(self.compare)} to compare with yet")
            return None
        return None if self.compare is None else read_profile(self.compare)

    def _is_report(self, path: Path) -> bool:
        return os.path.realpath(path) in map(os.path.realpath, self.report)

    def _write(self, profile: Document, context: RunContext) -> None:
        if context.files is None:
            return
        for path in dict.fromkeys(self.report):
            content, file = report(profile, path), context.files.stage(path)
            file.start(header=content, line_end=b"")
            file.finish()
