"""Runs the flows and scripts that one `headrace run` names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from headrace.api.launch import Launch
from headrace.cli.output import EXIT_FAILED, print_err
from headrace.cli.progress import Console
from headrace.data.errors import Fault, FlowError, HeadraceError, Place
from headrace.data.secrets import Secrets
from headrace.plan.call import Call, assignments
from headrace.runners.batch.runner import RunOptions
from headrace.runners.batch.unmerged import FlowList
from headrace.settings.placement import Placement
from headrace.settings.project import Project
from headrace.state.history import ParentRun
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunSummary

if TYPE_CHECKING:
    from headrace.api.scripts import ScriptOptions, ScriptProgram, Strictness


class RunSequence:
    """The flows and scripts of one `headrace run`, which are checked together and then run in order."""

    def __init__(
        self, targets: Sequence[Path | str], call: Call, options: RunOptions, record: ParentRun | None, here: Path
    ) -> None:
        """A target that is a string names a class. `here` is the folder in which this process was started. For a job,
        `record` is the run of its only target, or else the parent of all its targets' runs.
        """
        if not targets:
            raise FlowError(Fault("it needs a flow, a script or --class"))
        self.is_one_job = record is not None and len(targets) == 1
        self._targets = targets
        self._here = here
        self._call = call
        self._options = options
        options.parent_run = record and record._replace(is_reserved=self.is_one_job)
        flows = [target for target in targets if isinstance(target, Path) and not _is_script(target)]
        self._launch = Launch(flows, call, has_scripts=len(flows) < len(targets))
        self._scripts: ScriptOptions | None = None
        self._programs: Iterator[ScriptProgram] = iter(())

    def prepare(
        self, charset: str | None, include: Sequence[Path], variables: Sequence[str], macros: bool, strict: "Strictness"
    ) -> None:
        """Checks the flows and reads the scripts. Raises FlowError."""
        self._launch.prepare(self._options.parent_run, (lambda text: None) if self.is_one_job else Console().log)
        self._launch.confine()
        if not (scripts := list(filter(_is_script, self._targets))):
            if charset or include or variables or macros or strict != "warning":
                raise FlowError(Fault("--charset, --include, --var, --macros and --strict are for scripts"))
            return
        from headrace.api.inherited import inherited
        from headrace.api.scripts import ScriptOptions, ScriptProgram

        if self._call.overrides and not self._launch.flows:
            raise FlowError(Fault("a script has no steps to set", Place("--set"), "Give it a value with -p or --var."))
        inherited.engine, inherited.parameter_sets = self._call.engine, self._call.parameter_sets
        inherited.log_level, inherited.capture = self._options.log_level, self._options.capture
        inherited.placement = self._options.placement
        inherited.secrets = secrets = Secrets(self._call.secrets)
        self._scripts = ScriptOptions(charset, include, assignments("--var", variables), macros, strict, secrets)
        self._programs = iter([ScriptProgram(target, self._call, self._scripts) for target in scripts])

    def run(self, as_json: bool) -> Iterator[tuple[RunSummary, Project]]:
        """Runs each target and yields its summary. With `as_json`, what scripts print goes to standard error."""
        if self._scripts is not None and (placement := self._options.placement) and placement.node:
            yield self._run_on_node(placement, self._scripts.secrets)
            return
        listed = FlowList(self._launch.flows, self._launch.plans)
        with listed.locked(print_err, self._check_stop):
            yield from self._run_in_order(listed, as_json)

    def _check_stop(self) -> None:
        if self._options.is_interrupted:
            raise KeyboardInterrupt

    def _run_in_order(self, listed: FlowList, as_json: bool) -> Iterator[tuple[RunSummary, Project]]:
        options = self._options
        # Nothing tells which scripts an earlier try has run, so with any of those the extract is refused instead.
        first = [] if self._scripts else listed.unfinished()
        if first:
            print_err(f"Staged rows have yet to be merged, so it first runs {', '.join(each.name for each in first)}.")
        flows = iter([*first, *self._launch.flows])
        for target in [*(each.file.path for each in first), *self._targets]:
            console = Console()
            # A job's standard error goes into its log, which has these lines already.
            if not self.is_one_job:
                options.show_log, options.show_progress = console.log, console.progress
            try:
                if self._scripts is not None and _is_script(target):
                    from headrace.api.script_runs import run_program

                    program = next(self._programs)
                    with _output_diverted() if as_json else nullcontext():
                        ran = run_program(program, options, self._scripts.secrets), program.project
                else:
                    options.markers = listed.markers_of(flow := next(flows))
                    ran = self._launch.run(flow, options).summary, flow.project
            except HeadraceError as error:
                print_err(str(error))
                raise typer.Exit(EXIT_FAILED) from None
            finally:
                console.clear()
            yield ran
        if options.parent_run is not None and not self.is_one_job:
            RunFolder(options.parent_run.state, options.parent_run.run_id).success_marker.touch()

    def _run_on_node(self, placement: Placement, secrets: Secrets) -> tuple[RunSummary, Project]:
        """Runs the whole command on one cluster node, as a script's own process has to run there."""
        from headrace.runners.batch.remote_run import run_on_node

        project, options = next(self._programs).project, self._options
        name = ", ".join(project.name_of(each) if isinstance(each, Path) else each for each in self._targets)
        self.is_one_job = options.parent_run is not None
        options.parent_run = options.parent_run and options.parent_run._replace(is_reserved=True)
        options.show_log = options.show_log if self.is_one_job else Console().log
        return run_on_node(name, project.state, self._here, placement, options, secrets), project


@contextmanager
def _output_diverted() -> Iterator[None]:
    """Redirects standard output to standard error, also for the programs that a script starts."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _is_script(target: Path | str) -> bool:
    return isinstance(target, str) or target.suffix == ".py"
