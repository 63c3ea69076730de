"""The `headrace` command. Each command imports what it needs when it runs, so that `--help` loads no Polars."""

import gc
import sys
from typing import Annotated

import typer

from headrace import __version__
from headrace.cli import check, eval, run, runs, steps
from headrace.cli.output import EXIT_INTERRUPTED, EXIT_INVALID, complain
from headrace.data.errors import HeadraceError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True, rich_markup_mode=None)
app.command()(run.run)
app.command()(check.check)
app.add_typer(runs.app, name="runs")
app.command("eval", context_settings={"ignore_unknown_options": True})(eval.evaluate)
app.command()(steps.steps)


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
    status = 0
    try:
        app(prog_name="headrace")
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except HeadraceError as error:
        complain(str(error))
        status = EXIT_INVALID
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    gc.freeze()
    sys.exit(status)
