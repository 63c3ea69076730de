"""`headrace run`."""

import gc
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headrace.cli import calls
from headrace.cli.output import EXIT_FAILED, EXIT_STATUSES, AsJson, complain, print_json
from headrace.cli.process import stop_on_signals, tune_for_batches
from headrace.cli.progress import Console
from headrace.cli.summary import print_summary
from headrace.data import units
from headrace.data.errors import Fault, FlowError, HeadraceError, Place, quoted

if TYPE_CHECKING:
    from headrace.flow.project import Project
    from headrace.store.history import Summary


def run(
    flows: calls.Flows,
    parameters: calls.Parameters = None,
    parameter_sets: calls.ParameterSets = None,
    settings: calls.Sets = None,
    overrides: calls.OverrideFiles = None,
    engine: calls.EngineSettings = None,
    workdir: calls.Workdir = None,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Stop a run after, say, 30s or 2h.")] = None,
    capture: Annotated[str, typer.Option(metavar="N|all", help="How many rows to keep at each gate.")] = "1000",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(case_sensitive=False, help="The least to show.")
    ] = "info",
    as_json: AsJson = False,
) -> None:
    """Run each flow in turn, and stop at the first that fails."""
    tune_for_batches()
    from headrace.runners.local.runner import RunOptions

    here = Path.cwd()
    options = RunOptions(_capture(capture), _timeout(timeout), log_level)
    call = calls.make_call(parameters, parameter_sets, settings, overrides, engine)
    launch = calls.launch_of(flows, call, workdir)
    launch.prepare()
    gc.freeze()
    gc.enable()
    stop_on_signals(options)
    for flow in launch.flows:
        console = Console()
        options.show_log, options.show_progress = console.log, console.progress
        try:
            summary = launch.run(flow, options).summary
        except HeadraceError as error:
            complain(str(error))
            raise typer.Exit(EXIT_FAILED) from None
        finally:
            console.clear()
        if as_json:
            print_json(summary.as_json())
        elif log_level in ("debug", "info"):
            with suppress(OSError):
                _report(summary, flow.project, here)
        if summary.error_message:
            complain(summary.error_message)
        if summary.status in EXIT_STATUSES:
            raise typer.Exit(EXIT_STATUSES[summary.status])


def _capture(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and len(text) < 19):
        raise FlowError(Fault(f"{quoted(text)} is not a number of rows, or `all`", Place("--capture")))
    return None if text == "all" else int(text)


def _timeout(text: str | None) -> float | None:
    try:
        return None if text is None else units.seconds(text)
    except ValueError as error:
        raise FlowError(Fault(str(error), Place("--timeout"))) from None


def _report(run: "Summary", project: "Project", here: Path) -> None:
    from headrace.flow.project import project_folder, state_folder

    print(file=sys.stderr)
    print_summary(run, sys.stderr)
    filled = [gate for gate, count in run.gates.items() if count]
    if filled:
        gate = next((gate for gate in filled if gate.endswith(".error")), filled[-1])
        words = ["headrace", "runs", "rows", str(run.run_id), gate]
        if state_folder(project_folder(here)) != project.state:
            folder = project.folder
            words += ["--project", str(folder.relative_to(here) if folder.is_relative_to(here) else folder)]
        complain(f"\nTo see the rows at a gate: {shlex.join(words)}")
    if run.error_message:
        print(file=sys.stderr)
