"""A run's summary for people to read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from headrace.cli.output import print_table
from headrace.data.errors import counted, shown
from headrace.data.units import size_in_words

if TYPE_CHECKING:
    from headrace.state.run_summary import RunOutput, RunSummary

_MOST_OUTPUTS = 20
_COLOURS = {"FINISHED_OK": "green", "RUNNING": "blue"}


def duration(run: "RunSummary") -> str:
    if run.duration_ms is None:
        return ""
    minutes, seconds = divmod(run.duration_ms / 1000, 60)
    return f"{minutes:.0f}m {seconds:02.0f}s" if minutes else f"{seconds:.2f}s"


def print_summary(run: "RunSummary", file: TextIO) -> None:
    """Prints a run's outcome, the row count at each gate except empty `error` gates, and what the run wrote."""
    status = typer.style(run.status, fg=_COLOURS.get(run.status, "red"), bold=True)
    took = f" in {duration(run)}" if run.end_time else ""
    took += f" on {counted(run.workers, 'worker')}" if run.workers else ""
    typer.echo(f"Run {run.run_id} of {run.flow}: {status}{took}\n", file=file)
    gates = [(gate, f"{count:,}") for gate, count in run.gates.items() if count or not gate.endswith(".error")]
    if gates:
        print_table(("gate", "rows"), gates, right=[1], file=file)
    if run.outputs:
        typer.echo(file=file)
        _print_outputs(run.outputs, file)


def _print_outputs(outputs: Sequence["RunOutput"], file: TextIO) -> None:
    from headrace.data.text import escape_controls

    rows = [
        (
            each.step,
            escape_controls(shown(Path(each.target)) if each.is_file else each.target),
            "" if each.rows is None else f"{each.rows:,}",
        )
        for each in outputs[:_MOST_OUTPUTS]
    ]
    print_table(("step", "wrote", "rows"), rows, right=[2], file=file)
    if more := len(outputs) - len(rows):
        typer.echo(f"and {more:,} more, which --json lists", file=file)


def print_steps(run: "RunSummary") -> None:
    """Prints each step's time, its share of the time of all steps, and its peak memory, with the slowest step first."""
    total = sum(usage.seconds for usage in run.steps.values())
    rows = [
        (name, f"{seconds:,.3f}", f"{seconds / total:.0%}" if total else "", size_in_words(peak_bytes))
        for name, (seconds, peak_bytes) in sorted(run.steps.items(), key=lambda item: -item[1].seconds)
    ]
    print_table(("step", "seconds", "share", "peak memory"), rows, right=[1, 2, 3])
