"""Checking and running the flows of one command or API call."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from headrace.api.run import Run
from headrace.data.errors import Fault, FlowError
from headrace.data.types import type_name
from headrace.plan.call import Call
from headrace.plan.call_checks import check_call, parameter_faults, schedule_faults
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.plan.plan import Plan
from headrace.runners.batch.resuming import run_to_resume
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.runners.core.lifecycle import end_refused, stub_flow
from headrace.settings import sandbox
from headrace.settings.project import Project
from headrace.state.history import ParentRun, open_history
from headrace.state.saved_run import SavedRun


@dataclass
class Report:
    """The result of checking flows: faults, warnings and field types. It is true if there are no faults."""

    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    fields: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each field's type, at each output gate where it is known before the run. Only for a flow with no faults."""

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok


class Launch:
    """Flows that share one call (parameters and overrides), to be checked together and then run in order."""

    def __init__(
        self, paths: Sequence[Path], call: Call, texts: Mapping[Path, str] | None = None, has_scripts: bool = False
    ) -> None:
        """`texts` replace the files' contents. `has_scripts`: scripts also run, and may use the call or write files."""
        self._has_scripts = has_scripts
        self.flows: list[CalledFlow] = []
        self.plans: list[Plan] = []
        self._refused: list[CalledFlow] = []
        self._paths = paths
        self._call = call
        self._texts = texts or {}

    def check(self, *, will_run: bool) -> Report:
        """Plans every flow. Without `will_run`, a value that is not there yet is only a warning."""
        report = Report()
        for index, path in enumerate(self._paths):
            try:
                # A text from the calling program is trusted, unless it began as a file.
                file = FlowFile(path, self._texts.get(path), None if os.path.lexists(path) else False)
                self.flows.append(CalledFlow(file, self._call))
                # A flow that runs later may read what an earlier one writes, and an always-on flow anything.
                is_next = not (index or self._has_scripts or self._call.is_always_on or self._call.is_resumed)
                self.plans.append(
                    plan := self.flows[-1].plan(may_peek=is_next or not will_run, allow_unset=not will_run)
                )
            except FlowError as error:
                report.faults += error.faults
                self._refused += self.flows[len(self.plans) + len(self._refused) :]
                continue
            report.warnings += plan.warnings
        if len(self.flows) == len(self._paths) and not self._has_scripts:
            report.faults += check_call(self.flows, self._call)
        elif self._has_scripts:
            report.faults += parameter_faults(self.flows, self._call._replace(parameters=()))
        if not will_run:
            report.faults += [fault for flow in self.flows for fault in schedule_faults(flow)]
        report.faults = list(dict.fromkeys(report.faults))
        return report

    def fields(self) -> dict[str, dict[str, str]]:
        """The type of each field at each gate where that is known. Call `check` first."""
        return {
            str(plan.label(gate)): {name: type_name(dtype) for name, dtype in plan.schemas[gate].items()}
            for plan in self.plans
            for gate in plan.gates
            if gate in plan.schemas
        }

    def prepare(self, lineage: ParentRun | None = None, show_log: Callable[[str], object] = lambda text: None) -> None:
        """Checks for a run, and raises FlowError with every fault. `lineage` is from a server or a parent run."""
        if faults := self.check(will_run=True).faults:
            error = FlowError(*faults)
            self._record_refusal(error, lineage, show_log)
            raise error

    def confine(self) -> None:
        """Has the operating system confine the flows, if they are confined. The process must run nothing else."""
        if sandbox.is_confined() and not self._has_scripts:
            from headrace.api.confinement import enforce_policy

            enforce_policy(self.plans)

    def refuse(self, message: str, lineage: ParentRun | None) -> NoReturn:
        """Fails a run that the server has found cannot start, as a fault would: it is recorded, and handled."""
        self.check(will_run=False)
        error = FlowError(Fault(message))
        self._record_refusal(error, lineage, lambda text: None)
        raise error

    def _record_refusal(self, error: FlowError, lineage: ParentRun | None, show_log: Callable[[str], object]) -> None:
        """Records a failed run if the data caused the faults, or if the run already has a record, as when scheduled."""
        if lineage is not None and lineage.is_reserved:
            refused = self.flows or [stub_flow(path, self._call) for path in self._paths]
        else:
            refused = [flow for flow in self._refused if _is_valid_without_data(flow)]
        for flow in refused[:1]:
            with (
                open_history(lineage.state if lineage else flow.project.state) as history,
                history.new_run(flow.name, flow.masked_text if self.flows else "", lineage) as started,
            ):
                end_refused(history, started, flow, error, show_log)
                if lineage is None:
                    history.prune(flow.project.file.history.keep_runs)

    def run(self, flow: CalledFlow, options: RunOptions) -> Run:
        """Runs one flow. A failure is reported in the run's status, not raised."""
        return Run(run_flow(flow, options), options.parent_run.state if options.parent_run else flow.project.state)


def _is_valid_without_data(flow: CalledFlow) -> bool:
    """True if the flow has no fault as long as planning does not look at its input data."""
    try:
        flow.plan()
    except FlowError:
        return False
    return True


def resumed_run(path: Path, call: Call) -> tuple[SavedRun, Call]:
    """The run that `--resume` continues, and its saved call with `call` applied on top. Raises FlowError."""
    project = Project.around(path.parent.resolve())
    run = run_to_resume(project.state, project.name_of(path))
    return run, run.call(call)
