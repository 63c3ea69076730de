"""`headrace run`: runs flows and scripts to completion."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headrace.cli import calls
from headrace.cli.output import EXIT_STATUSES, AsJson, print_err, print_json
from headrace.cli.paths import local_path
from headrace.cli.process import enable_gc, stop_on_signals
from headrace.cli.summary import print_summary
from headrace.data import units
from headrace.data.errors import Fault, FlowError, Place, quoted
from headrace.runners.core.tuning import tune_for_batches

if TYPE_CHECKING:
    from headrace.api.reruns import Rerun
    from headrace.plan.call import Call
    from headrace.settings.project import Project
    from headrace.state.history import ParentRun
    from headrace.state.run_summary import RunSummary


def run(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FLOW", parser=local_path, help="Flow files, in YAML or JSON, or Python scripts."),
    ] = None,
    parameters: calls.Parameters = None,
    parameter_sets: calls.ParameterSets = None,
    settings: calls.SettingOverrides = None,
    overrides: calls.OverrideFiles = None,
    engine: calls.EngineSettings = None,
    workdir: calls.Workdir = None,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Each run's time limit, such as 2h.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume the flow's failed run at its failed phase, with the same options.")
    ] = False,
    rerun: Annotated[
        int | None,
        typer.Option(
            metavar="ID",
            min=1,
            max=2**53,
            help="Use this run's parameters, sets, settings and working directory. With --resume, resume this run.",
        ),
    ] = None,
    capture: Annotated[str, typer.Option(metavar="N|all", help="How many rows to keep at each gate.")] = "1000",
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Run on Dask: local:N, tcp:// or tls://HOST:PORT, or gateway+https://HOST."
        ),
    ] = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Use only this worker of the cluster.")] = None,
    log_level: calls.LogLevel = "info",
    python_path: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", parser=local_path, help="A folder to import from.")
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="MODULE:NAME", help="Instantiate this class and call its `run`.")
    ] = None,
    include: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", parser=local_path, help="A folder of scripts to run first.")
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="Set a script global.")
    ] = None,
    macros: Annotated[bool, typer.Option("--macros", help="Replace $(NAME) in a script's string literals.")] = False,
    charset: Annotated[str | None, typer.Option(metavar="NAME", help="How scripts are encoded.")] = None,
    strict: Annotated[
        Literal["disabled", "warning", "error"], typer.Option(help="Hide a script's warnings, show them, or fail.")
    ] = "warning",
    refuse: Annotated[str | None, typer.Option(hidden=True, help="Why the server's scheduled run must fail.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check all the flows, run the flows and scripts in order, and stop at the first that fails."""
    tune_for_batches()
    from headrace.api.launch import Launch
    from headrace.cli.run_sequence import RunSequence
    from headrace.jobs.environment import recording_start_errors, take_job_record
    from headrace.plan.call import RunCommand
    from headrace.runners.batch.runner import RunOptions
    from headrace.settings import sandbox
    from headrace.settings.placement import placement_of

    here, (record, secrets) = Path.cwd(), take_job_record()
    folders, paths = [folder.absolute() for folder in include or ()], [path.absolute() for path in paths or ()]
    sys.path[:0] = [str(folder.absolute()) for folder in python_path or ()]
    with recording_start_errors(record, secrets):
        options = RunOptions(_capture(capture), _timeout(timeout), log_level, placement=placement_of(cluster, node))
        call = calls.make_call(parameters, parameter_sets, settings, overrides, engine)._replace(secrets=secrets)
        targets: list[Path | str] = [*paths, *filter(None, [class_name])]
        command = RunCommand(options.capture, options.timeout, options.placement, sandbox.current(), len(targets) > 1)
        call = call._replace(command=command)
        if resume or rerun:
            call, earlier_workdir, options.resume = _earlier(paths, call, rerun, resume, record)
            workdir = workdir or earlier_workdir
        calls.change_folder(workdir)
        if refuse is not None:
            Launch(paths, call).refuse(refuse, record)
        turns = RunSequence(targets, call, options, record, here)
        turns.prepare(charset, folders, variables or (), macros, strict)
    enable_gc()
    stop_on_signals(options)
    for summary, project in turns.run(as_json):
        if as_json:
            print_json(summary.as_json())
        elif log_level in ("debug", "info") and record is None:
            with suppress(OSError):
                _report(summary, project, here)
        if summary.error_message and not turns.is_one_job:
            print_err(summary.error_message)
        if summary.status in EXIT_STATUSES:
            raise typer.Exit(EXIT_STATUSES[summary.status])


def _earlier(paths: list[Path], call: "Call", run_id: int | None, resume: bool, record: "ParentRun | None") -> "Rerun":
    """What `--rerun` and `--resume` take from an earlier run."""
    from headrace.api.launch import resumed_run
    from headrace.api.reruns import Rerun, rerun_of

    if len(paths) != 1 or paths[0].suffix == ".py":
        raise FlowError(Fault("it takes one flow, and no script", Place("--resume" if resume else "--rerun")))
    if run_id is not None:
        return rerun_of(run_id, paths[0], call, resume, record)
    resumed, call = resumed_run(paths[0], call)
    return Rerun(call, Path(resumed.workdir), resumed)


def _capture(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and len(text) < 19):
        raise FlowError(Fault(f"{quoted(text)} is not a number of rows, or `all`", Place("--capture")))
    return None if text == "all" else int(text)


def _timeout(text: str | None) -> float | None:
    try:
        return None if text is None else units.seconds(text)
    except ValueError as error:
        raise FlowError(Fault(str(error), Place("--timeout"))) from None


def _report(run: "RunSummary", project: "Project", here: Path) -> None:
    from headrace.settings.project import project_folder, state_folder

    print(file=sys.stderr)
    print_summary(run, sys.stderr)
    filled = [gate for gate, count in run.gates.items() if count]
    if filled:
        gate = next((gate for gate in filled if gate.endswith(".error")), filled[-1])
        words = ["headrace", "runs", "rows", str(run.run_id), gate]
        if state_folder(project_folder(here)) != project.state:
            folder = project.folder
            words += ["--project", str(folder.relative_to(here) if folder.is_relative_to(here) else folder)]
        print_err(f"\nTo see the rows at a gate: {shlex.join(words)}")
    if run.error_message:
        print(file=sys.stderr)
