"""The planner's entry points: a flow with the call that runs it, and a flow that another one starts as a job."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args, get_origin

from headrace.data.errors import Fault, FlowError, Place, quoted, shown, suggest
from headrace.data.secrets import Secrets
from headrace.data.types import Schema
from headrace.document.nodes import Entries, Items, Node, Scalar, entry_of, is_nil
from headrace.plan.call import Assignment, Call
from headrace.plan.drafts import StepDraft
from headrace.plan.effects.plan import EffectPlan
from headrace.plan.flattened_flow import FlattenedFlow, read_subflow
from headrace.plan.flow_file import FlowFile
from headrace.plan.graph import Gate, GateNames
from headrace.plan.masked_text import masked_flow
from headrace.plan.parameter_sets.checks import unused_names
from headrace.plan.plan import OnFailure, Plan, RunIdentity
from headrace.plan.planner import Planner
from headrace.plan.registry import step_class
from headrace.sdk.jobs import RUN_FIELDS
from headrace.settings.parameters import Parameters, resolve_path
from headrace.settings.project import Project
from headrace.settings.reader import allowed_types

is_inspecting_job: ContextVar[bool] = ContextVar("is_inside", default=False)
"""True while a job's flow is being inspected. Its own jobs then are not, as they may lead back to it."""


class CalledFlow:
    """A flow file with the arguments that it is called with, from which a plan is made."""

    def __init__(self, file: FlowFile, call: Call, read: Callable[[Path], FlowFile] = read_subflow) -> None:
        """`read` gives each subflow that the flow holds. The editor's gives unsaved texts in place of the files."""
        self.file, self.call, self._read = file, call, read
        self.project = Project.around(file.path.parent)
        self.name = self.project.name_of(file.path)
        """The flow's name in the history and in the project's state."""
        # `plan` fills in the rest, even if it fails. Gates have the names that users know them by.
        self.credential_parameters: Collection[str] = ()
        self.on_failure: OnFailure | None = None
        self.parameters_used: Collection[str] = ()
        self.step_names: Collection[str] = ()
        self.secrets = Secrets()
        self.drafts: Mapping[str, StepDraft] = {}
        self.schemas: Mapping[Gate, Schema] = {}
        self.sources: Sequence[str] = ()
        self.effects: EffectPlan | None = None
        self.subflows: Mapping[str, GateNames] = {}
        self._subflow_files: Mapping[str, tuple[FlowFile, Parameters]] = {}
        self._checked: tuple[Plan, FlattenedFlow] | None = None

    @property
    def masked_text(self) -> str:
        """The flow's text for the history, without the credentials that are written in it."""
        return masked_flow(self.file, self.secrets.values, self.credential_parameters)

    def masked_subflows(self) -> Iterator[tuple[str, str, list[str]]]:
        """The name of each subflow's file, its text as for `masked_text`, and the steps that use it."""
        users = defaultdict[FlowFile, dict[str, Parameters]](dict)
        for step, (file, parameters) in self._subflow_files.items():
            users[file][step] = parameters
        for file, steps in users.items():
            credentials = {name for parameters in steps.values() for name in parameters.credentials}
            yield self.project.name_of(file.path), masked_flow(file, self.secrets.values, credentials), list(steps)

    def flattened(self, run: RunIdentity | None = None) -> FlattenedFlow:
        return FlattenedFlow(self.file, self.project, self.call, run or RunIdentity(0, datetime.now(UTC)), self._read)

    def plan_or_faults(self, may_peek: bool = False) -> Plan | tuple[Fault, ...]:
        """The plan, or else its faults. Unset parameters, secrets and inputs are only warnings."""
        try:
            return self.plan(may_peek=may_peek, allow_unset=True)
        except FlowError as error:
            return error.faults

    def plan(self, run: RunIdentity | None = None, *, may_peek: bool = False, allow_unset: bool = False) -> Plan:
        """Checks and plans the flow. Raises FlowError with every fault.

        With `may_peek`, the first phase's sources look at their input, so that fields are checked past them. With
        `allow_unset`, a parameter, a secret or an `input` step that has no value yet is only a warning.
        """
        outline = self.flattened(run)
        planner = Planner(self.file, self.call, self.project, outline, _handler_faults)
        self._checked = None
        try:
            plan = planner.plan(may_peek, allow_unset)
            # A source that could not look at its input has warned of that, and the run finds out for itself.
            is_unsure = any(warning.step in planner.sources for warning in plan.warnings)
            if may_peek and not (allow_unset or outline.varies_by_run or is_unsure):
                self._checked = plan, outline
            return plan
        finally:
            self.on_failure, self.drafts, self.sources = planner.on_failure, planner.drafts, planner.sources
            self.effects, self.schemas = planner.effects, planner.schemas
            self.step_names, self.secrets = outline.names, outline.secrets
            self.credential_parameters = outline.parameters[0].credentials
            self.parameters_used, self.subflows = outline.parameters_used(), outline.subflows
            self._subflow_files = outline.subflow_files

    def plan_for_run(self, run: RunIdentity) -> Plan:
        """The plan of a run that starts now: the one that has just been checked, unless the run would change it."""
        checked, self._checked = self._checked, None
        if checked is None:
            return self.plan(run)
        plan, outline = checked
        outline.run_values.update(run.values())
        return plan


class JobFile:
    """A flow file that another flow starts as a job, inspected for its parameters, steps and effects."""

    def __init__(self, path: Path, may_peek: bool = False) -> None:
        """With `may_peek`, its plan has the fields that its sources would find now."""
        self._may_peek = may_peek
        self.file = FlowFile(path)
        self._project = Project.around(self.file.path.parent)
        self._project_names = self._project.parameter_names
        self._planned: dict[str, tuple[CalledFlow, Plan | tuple[Fault, ...]]] = {}

    def step_types(self) -> dict[str, str]:
        types = {name: entry_of(raw.node, "type") for name, raw in self.file.keys.steps.items()}
        return {name: kind.text for name, kind in types.items() if isinstance(kind, Scalar)}

    def takes_path(self, target: str) -> bool:
        """True if a parameter, or a `STEP.SETTING`, has the type `path`."""
        if target in self.file.keys.parameters:
            kind = entry_of(self.file.keys.parameters[target].node, "type")
            return isinstance(kind, Scalar) and kind.text == "path"
        step, _, setting = target.partition(".")
        model = step_class(self.step_types()[step]) if step in self.step_types() else None
        field = model.by_name().get(setting) if model else None
        return field is not None and has_path(field.annotation)

    def parameters(self, given: Collection[str] = ()) -> Collection[str]:
        """The names of the flow's parameters. One that is used but not declared is known only if it is in `given`."""
        flow, _ = self._plan(given)
        own = {*self.file.keys.parameters, *flow.parameters_used}
        unused = unused_names(self._project, self._project_names.intersection(given), own, [self.file])
        return own | self._project_names.difference(unused.names)

    def required_parameters(self) -> list[str]:
        nodes = {name: raw.node for name, raw in self.file.keys.parameters.items() if name not in self._project_names}
        return [
            name
            for name, node in nodes.items()
            if is_nil(node)
            or (isinstance(node, Entries) and "default" not in node.values and "secret" not in node.values)
        ]

    def unknown_parameter(self, parameter: str) -> str:
        return f"{shown(self.file.path)} neither declares nor uses a parameter {quoted(parameter)}"

    def missing_parameter(self, parameter: str) -> str:
        return f"{shown(self.file.path)} needs a value for its parameter {quoted(parameter)}"

    def step_names(self) -> Collection[str]:
        return self._plan(())[0].step_names

    def plan(self) -> Plan | tuple[Fault, ...]:
        """The flow's plan when it is called with no arguments, or its faults."""
        return self._plan(())[1]

    def planned(self, call: Call, may_peek: bool = False) -> tuple[CalledFlow, Plan | tuple[Fault, ...]]:
        """The flow with this call, and its plan or its faults. Each call is planned once."""
        key = repr([[*call.parameters], [*call.parameter_sets], [*call.overrides], may_peek])
        if key not in self._planned:
            flow, token = CalledFlow(self.file, call), is_inspecting_job.set(True)
            try:
                self._planned[key] = flow, flow.plan_or_faults(may_peek)
            finally:
                is_inspecting_job.reset(token)
        return self._planned[key]

    def effects(self, project: Project, parent: Call, call: Call, unknown: Collection[str]) -> EffectPlan | None:
        """The flow's effects as a job of `parent`. The `unknown` parameters come from rows, and get a placeholder."""
        is_same_project = self._project.folder == project.folder
        inherited = [each for each in parent.parameters if is_same_project and each.name in self._project_names]
        sets = call.parameter_sets or (parent.parameter_sets if is_same_project else ())
        parameters = [*inherited, *map(_placeholder, unknown), *call.parameters]
        return self.planned(call._replace(parameters=parameters, parameter_sets=sets))[0].effects

    def _plan(self, given: Collection[str]) -> tuple[CalledFlow, Plan | tuple[Fault, ...]]:
        names = sorted(set(given).difference(self.file.keys.parameters))
        return self.planned(Call(list(map(_placeholder, names))), self._may_peek)


def _placeholder(parameter: str) -> Assignment:
    return Assignment(parameter, Scalar(Place(parameter), "0", "typed"))


def job_file(path: Path, may_peek: bool = False) -> JobFile | None:
    """Reads a job's flow. Returns None if that fails, which the job itself will then report."""
    try:
        return JobFile(path, may_peek) if path.is_file() else None
    except (OSError, FlowError):
        return None


def _handler_faults(handler: OnFailure, place: Place) -> list[Fault]:
    """The faults of an `on_failure` setting, which would otherwise show only once the flow has failed."""
    if is_inspecting_job.get():
        return []
    if (job := job_file(handler.flow)) is None:
        name = shown(handler.flow)
        return [Fault(f"{name} is not a flow" if handler.flow.exists() else f"there is no file {name}", place)]
    known = job.parameters(handler.parameters)
    unknown = [
        Fault(job.unknown_parameter(name), place, suggest(name, known))
        for name in handler.parameters
        if name not in known
    ]
    needed = (name for name in job.required_parameters() if name not in {*handler.parameters, *RUN_FIELDS})
    return unknown or [Fault(job.missing_parameter(name), place) for name in needed]


def with_absolute_paths(values: Mapping[str, Node], flows: Sequence[Path]) -> dict[str, Node]:
    """Makes the paths in a job's arguments that start with `./` or `../` absolute, as it cannot know their base."""

    def resolved(name: str, node: Node) -> Node:
        if isinstance(node, Items):
            return node._replace(items=[resolved(name, item) for item in node.items])
        if not isinstance(node, Scalar) or not re.match(r"\.\.?(?:/|$)", node.text):
            return node
        if not any((job := job_file(path)) and job.takes_path(name) for path in flows):
            return node
        text = str(resolve_path(node.text, node))
        return node._replace(text=f"{text}/" if node.text.endswith("/") else text, style="quoted")

    return {name: resolved(name, node) for name, node in values.items()}


def has_path(annotation: object) -> bool:
    return any(
        choice is Path or (get_origin(choice) is list and has_path(get_args(choice)[0]))
        for choice in allowed_types(annotation)
    )
