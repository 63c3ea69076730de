"""`headrace start`: runs an always-on flow."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli import calls
from headrace.cli.output import EXIT_STATUSES, AsJson, print_err, print_json
from headrace.cli.paths import local_path
from headrace.cli.process import enable_gc, stop_on_signals
from headrace.cli.summary import print_summary
from headrace.runners.core.tuning import tune_for_batches


def start(
    path: Annotated[Path, typer.Argument(metavar="FLOW", parser=local_path, help="A flow file, in YAML or JSON.")],
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Look for files once, and end when no more rows can move.")
    ] = False,
    once: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Run this step once before all others start. Several run in order."),
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Run only the steps named by --once, and end. No step's status changes.")
    ] = False,
    stopped: Annotated[list[str] | None, typer.Option(metavar="STEP", help="Start with this step stopped.")] = None,
    parameters: calls.Parameters = None,
    parameter_sets: calls.ParameterSets = None,
    settings: calls.SettingOverrides = None,
    overrides: calls.OverrideFiles = None,
    engine: calls.EngineSettings = None,
    workdir: calls.Workdir = None,
    log_level: calls.LogLevel = "info",
    as_json: AsJson = False,
) -> None:
    """Keep a flow running, with a durable queue on every hop."""
    if only and not once:
        raise typer.BadParameter("it needs --once STEP", param_hint="--only")
    tune_for_batches()
    from headrace.cli.progress import Console
    from headrace.jobs.environment import recording_start_errors, take_job_record
    from headrace.runners.always_on.runner import StartOptions, start_flow

    record, secrets = take_job_record()
    with recording_start_errors(record, secrets):
        call = calls.make_call(parameters, parameter_sets, settings, overrides, engine)._replace(is_always_on=True)
        launch = calls.launch_of([path], call, workdir)
        launch.prepare(record)
        launch.confine()
        options = StartOptions(
            until_idle or only, once or (), stopped or (), log_level, parent_run=record, is_only_once=only
        )
        # Under a server, standard error goes into the log, which has these lines already.
        if record is None:
            options.show_log = Console().log
        enable_gc()
        stop_on_signals(options)
        summary = start_flow(launch.flows[0], options)
    if as_json:
        print_json(summary.as_json())
    elif log_level in ("debug", "info") and record is None:
        with suppress(OSError):
            print(file=sys.stderr)
            print_summary(summary, sys.stderr)
    if summary.status == "ERROR" and record is None:
        print_err(f"\n{summary.error_message}")
    raise typer.Exit(EXIT_STATUSES.get(summary.status, 0))
