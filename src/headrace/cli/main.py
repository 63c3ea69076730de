"""The `headrace` command. Each command imports what it needs when it runs, so that `--help` loads no Polars."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from headrace import __version__
from headrace.cli import check, detect, eval, functions, init, profile, run, runs, steps, test
from headrace.cli.output import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_INVALID, complain
from headrace.data.errors import HeadraceError, reason

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True, rich_markup_mode=None)
app.command()(run.run)
app.command()(check.check)
app.command("test")(test.run_tests)
app.command()(init.init)
app.command()(detect.detect)
app.command()(profile.profile)
app.add_typer(runs.app, name="runs")
app.command("eval", context_settings={"ignore_unknown_options": True})(eval.evaluate)
app.command()(steps.steps)
app.command()(functions.functions)
app.command()(init.schemas)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"headrace {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Write a dataflow as YAML, run it at Polars speed, and never lose a row."""


def main() -> None:
    # Importing makes many objects and no garbage. The commands that run for long turn this back on.
    gc.disable()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 - for as long as the process
    status = 0
    try:
        app(prog_name="headrace")
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except HeadraceError as error:
        complain(str(error))
        status = EXIT_INVALID
    except OSError as error:
        complain(f"{error.filename or 'headrace'}: {reason(error)}")
        status = EXIT_FAILED
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    gc.freeze()
    sys.exit(status)
