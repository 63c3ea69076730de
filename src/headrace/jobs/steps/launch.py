"""The base classes of the steps that start jobs."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PrivateAttr

from headrace.data.batch import Batch
from headrace.data.errors import Place
from headrace.data.frames import columns
from headrace.data.text import escape_controls, json_lines
from headrace.document.nodes import Entries, Node, Scalar, is_nil
from headrace.formula.frontend.parser import referenced_fields, referenced_namespaces
from headrace.jobs.steps.per_row import RowTask
from headrace.jobs.steps.results import JobResultStep, file_of
from headrace.jobs.steps.row_settings import formulas_of
from headrace.sdk.context import Context
from headrace.sdk.effects import Effects, Writes
from headrace.sdk.jobs import JobOutcome, JobRequest
from headrace.sdk.run_context import RunContext
from headrace.settings.deferred import Deferred
from headrace.settings.engine import Engine
from headrace.settings.placement import PARENT, checked_address
from headrace.settings.reader import SettingsReader, place_of
from headrace.settings.types import Cell, Duration, Mark
from headrace.storage.file_identity import stamp_of

_MOST_ASYNC = 64


def _cluster(text: str) -> str:
    return text if text == PARENT else checked_address(text)


class LaunchStep(JobResultStep):
    """The base class of steps that start jobs, with the settings that say where and how a job runs."""

    parameters: dict[str, Cell] = Field(
        default_factory=dict,
        description="Values for the job's parameters. This and most other settings may be formulas over the input "
        "row. Where a formula gives nil, the default applies.",
        examples=["{source: {formula: in.path}, region: eu}"],
    )
    parameter_sets: list[str] | None = Field(
        default=None, description="The job's parameter sets. Unless set, a job of this project gets this run's."
    )
    timeout: Duration | None = Field(default=None, gt=0, description="Stop the job as `TIMEOUT` after this time.")
    group: str | None = Field(default=None, min_length=1, description="A name by which `kill_run` finds the job.")
    workdir: Path | None = Field(default=None, description="The job's working directory, if not this run's.")
    install: Annotated[Path | None, Mark.CODE] = Field(
        default=None, description="The folder of another Python environment with Headrace, to run the job in."
    )
    python_path: Annotated[list[Path], Mark.CODE] = Field(
        default_factory=list, description="Folders that the job can import from."
    )
    python_args: Annotated[list[str], Mark.CODE] = Field(
        default_factory=list, description="Options for Python itself.", examples=["[-X, dev]"]
    )
    engine: dict[str, Cell] = Field(
        default_factory=dict,
        description="Engine settings that override the job's own.",
        examples=["{memory: 2GB, parallelism: 2}"],
    )
    cluster: Annotated[Annotated[str, AfterValidator(_cluster)] | None, Mark.CODE] = Field(
        default=None,
        description=f"Where the job's flows run: an address as for `--cluster`, or `{PARENT}` for this run's cluster.",
        examples=["tls://scheduler:8786"],
    )
    node: Annotated[str | None, Mark.CODE] = Field(
        default=None, min_length=1, description="The one worker to run the job on, in `cluster` or this run's."
    )

    _fields_used: set[str] | None = PrivateAttr(None)
    """The input fields that its settings' formulas read. None if they could read any."""

    def model_post_init(self, context: object, /) -> None:
        named = [referenced_fields(formula.text) for formula in formulas_of(self).values()]
        self._fields_used = None if None in named else set[str]().union(*filter(None, named))

    @abstractmethod
    def job_request(self, context: Context) -> JobRequest:
        """The part of a job's request that is particular to this type of step. Raises JobError."""

    def names_in(self, setting: str) -> Collection[str]:
        """The keys of a setting that is a mapping, as far as they are the same for all rows."""
        value = getattr(self, setting)
        if not isinstance(value, Deferred):
            return list(value)
        return value.node.values if isinstance(value.node, Entries) and () not in value.formulas else ()

    def fixed_items(self, setting: str) -> dict[str, Scalar]:
        """The entries of a mapping setting whose values are known while checking."""
        value = getattr(self, setting)
        if not isinstance(value, Deferred):
            nodes = non_nil_nodes(value)
        else:
            deferred = {key[0] for key in value.formulas if key}
            written = value.node.values if isinstance(value.node, Entries) else {}
            nodes = {name: written[name] for name in self.names_in(setting) if name not in deferred}
        return {name: node for name, node in nodes.items() if isinstance(node, Scalar) and "$(" not in node.text}

    def check(self, context: Context) -> None:
        deferred = {name: Scalar(Place(name), "") for name in self.names_in("engine")}
        place = place_of(("engine",), context.places) or Place("engine")
        reader = SettingsReader(step=context.step)
        reader.read(Engine, Entries(place, {**deferred, **self.fixed_items("engine")}, dict.fromkeys(deferred, place)))
        context.refuse(*(fault._replace(setting="engine") for fault in reader.faults[:1]))

    def start_job(self, row: Batch, context: RunContext, is_daemon: bool = False, number: int = 0) -> int:
        """Starts a job for a row, and returns its run id. `number` counts the row's earlier jobs."""
        if context.queue is not None:
            key = context.queue.row_key(row, 0) or context.step
        else:
            key = _key_by_content(row, self._fields_used, context)
        base, used = self.job_request(context), self._fields_used
        folders = [word for folder in self.python_path for word in ("--python-path", str(folder))]
        request = base._replace(
            words=[*base.words, *folders],
            values={**base.values, "--engine": non_nil_nodes(self.engine)},
            parameter_sets=self.parameter_sets,
            workdir=self.workdir,
            has_untrusted_caller=context.plan.is_untrusted
            and bool(self.workdir or base.words or base.values.get("--set")),
            install=self.install,
            python_args=self.python_args,
            cluster=self.cluster,
            node=self.node,
            timeout=self.timeout,
            is_daemon=is_daemon,
            group=self.group,
            step=context.step,
            key=f"{key} {number}",
            row_place=row.where(0) if row.frame.width else None,
            row_fields={name: value for name, value in columns(row.frame).items() if used is None or name in used},
        )
        run_id, line = context.jobs.start(request)
        context.services.note_irreversible(f"What the jobs of step {context.step} did cannot be taken back.")
        context.say("debug", "firing: " + escape_controls(line).replace("\n", "\\n"))
        return run_id


class JobPerRowStep(LaunchStep):
    """The base class of steps that start one job for each row, and either wait for it or let it run on."""

    outputs = ("out", "skipped")

    mode: Literal["sync", "async"] = Field(
        default="sync", description="With `async`, the row leaves as soon as its job has started."
    )
    daemon: bool = Field(default=False, description="Let the job go on when this run has ended.")
    executors: int | None = Field(
        default=None, ge=1, le=1024, description=f"How many jobs run at once: 1, or {_MOST_ASYNC} with `async`."
    )
    stop_on_fail: bool = Field(default=True, description="Once a job has failed, send all later rows to `skipped`.")

    def spaces_in(self, setting: str) -> tuple[str, ...]:
        return ("run",) if setting == "output" and self.mode == "async" else super().spaces_in(setting)

    def check(self, context: Context) -> None:
        super().check(context)
        missing = {*self.spaces}.difference(self.spaces_in("output"))
        for name, formula in (self.output or {}).items():
            for space in sorted(referenced_namespaces(formula.text) & missing):
                message = f"`{space}.` is there only when a job has ended, and `mode` is async"
                hint = "Map it in a `monitor_run` step." if space == "gates" else None
                context.refuse(context.fault(("output", name), message, hint))

    def effects(self) -> Effects:
        guarded = {"skipped": "an earlier job failed, and `stop_on_fail` is true"}
        job_settings: Literal["fixed", "from rows"] = "from rows" if self.deferred() else "fixed"
        effects = Effects(Writes.CUMULATIVE, job_settings=job_settings, guarded_gates=guarded)
        if self.fixed("mode") == "sync":
            return effects
        return replace(effects, jobs="daemon" if self.fixed("daemon") else "background")

    def concurrency(self) -> int:
        return 1 if self.mode == "async" else self.executors or 1

    def skips_after_failure(self) -> bool:
        return self.stop_on_fail

    def empty_outputs(self, empty: Batch, context: Context) -> dict[str, Batch]:
        return super().empty_outputs(empty, context) | {"skipped": empty}

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        if self.mode == "async":
            return self.as_result(row, (yield from self._start_async(row, context)), context)
        return self.as_result(
            row, (yield from self.wait_for(self.start_job(row, context, self.daemon), context)), context
        )

    def _start_async(self, row: Batch, context: RunContext) -> Generator[None, None, JobOutcome]:
        """Starts a job once an executor is free. It is always reported as `RUNNING`, so the row is deterministic."""
        running: list[int] = context.cached("running", list)
        while len(running) >= (self.executors or _MOST_ASYNC):
            running[:] = [run_id for run_id in running if not context.jobs.has_ended(run_id)]
            yield
        running.append(run_id := self.start_job(row, context, self.daemon))
        found = context.jobs.outcome(run_id) or JobOutcome(run_id)
        return self.log_outcome(JobOutcome(run_id, found.job, found.start_time, status="RUNNING"), context)


def _key_by_content(row: Batch, fields: Collection[str] | None, context: Context) -> str:
    """A job's key: the step's name, a digest of these fields and of the row's file stamp, and a count of equal rows.

    Other fields, such as the time, may differ at a retry, and the job is still the same.
    """
    from hashlib import sha256

    stamp = (path := file_of(row)) and stamp_of(path)
    used = [name for name in row.frame.columns if fields is None or name in fields]
    digest = sha256(f"{json_lines(row.frame[used])[0] if used else ''} {stamp}".encode()).hexdigest()
    (seen := context.cached("rows seen", Counter[str]))[digest] += 1
    return f"{context.step} {digest}-{seen[digest]}"


def non_nil_nodes(values: Mapping[str, Cell]) -> dict[str, Node]:
    """The nodes of the values that are not nil. A nil value is left out, so that its default applies."""
    return {name: cell.node for name, cell in values.items() if not is_nil(cell.node)}
