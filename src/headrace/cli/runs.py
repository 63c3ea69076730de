"""`headrace runs`: inspects the run history, and stops runs."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import EXIT_FAILED, AsJson, print_err, print_json, print_table, supports_unicode
from headrace.cli.paths import local_path
from headrace.cli.rows import print_frames
from headrace.cli.summary import duration, print_steps, print_summary
from headrace.data.errors import HeadraceError

if TYPE_CHECKING:
    from headrace.api.run import Run
    from headrace.state.run_summary import RunSummary

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect and stop the project's runs.")

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or `last`.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Show only the first N.")]
ProjectFolder = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", parser=local_path, help="The project. By default, the current one."),
]


@app.command("list")
def list_runs(limit: Limit = None, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    from headrace.api.run import runs as all_runs

    runs = [run.summary for run in all_runs(project or ".", limit)]
    if as_json:
        for run in runs:
            print_json(run.as_json())
    elif runs:
        has_jobs = any(run.parent_id for run in runs)
        headers = ("run", "flow", "status", "started", "took", *(["parent"] if has_jobs else []))
        rows = [
            (str(run.run_id), run.flow, run.status, _started(run), duration(run), str(run.parent_id or ""))
            for run in runs
        ]
        print_table(headers, [row[: len(headers)] for row in rows], right=[0, 4, 5])
    else:
        print_err(_no_runs(project))


@app.command()
def show(run_id: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """Show how a run went, the rows at each gate, what it wrote, each step's time and memory, and its jobs.

    A step's seconds are those of its own work, summed over all threads and workers. Its peak memory is an estimate of
    the most that its rows took at once in one process.
    """
    from headrace.data.text import escape_controls

    loaded = _loaded(run_id, project)
    run, children = loaded.summary._replace(outputs=loaded.written), loaded.children
    if as_json:
        print_json(run.as_json() | ({"children": [child.id for child in children]} if children else {}))
        return
    print_summary(run, sys.stdout)
    if run.steps:
        print()
        print_steps(run)
    print(f"\nStarted {_started(run)}" + (f" by run {run.parent_id}" if run.parent_id else ""))
    for name, value in run.parameters.items():
        print(escape_controls(f"{name} = {'nil' if value is None else value}"))
    if run.error_message:
        print(f"\n{escape_controls(run.error_message)}")
    if children:
        print()
        print_table(("run", "job", "status", "took"), _tree(children, ""), right=[0, 3])


@app.command()
def kill(run_id: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """Stop a run and the runs that it started, and wait for it to end."""
    before = _loaded(run_id, project)
    run = before.kill().summary
    if as_json:
        print_json(run.as_json())
    if run.status == "RUNNING":
        print_err(f"Run {run.run_id} was asked to stop, and has not yet.")
        raise typer.Exit(EXIT_FAILED)
    how = "ended" if before.status == "RUNNING" else "had ended already"
    print_err(f"Run {run.run_id} of {run.flow} {how}: {run.status}")
    if daemons := [row[0] for row in _tree(before.children, "") if row[2] == "RUNNING"]:
        print_err(f"Of what it started, daemons go on until they are killed themselves: {', '.join(daemons)}")


@app.command()
def log(run_id: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """Print a run's log."""
    path = _loaded(run_id, project).log_path
    if path.exists():
        with path.open("rb") as file:
            if as_json:
                for line in file:
                    print_json(line.decode(errors="replace").removesuffix("\n"))
            else:
                shutil.copyfileobj(file, sys.stdout.buffer)


@app.command()
def rows(
    run_id: RunId,
    gate: Annotated[str, typer.Argument(metavar="STEP[.GATE]", help="The gate is `out` unless named.")],
    limit: Limit = None,
    project: ProjectFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show the rows that were kept at a gate."""
    run = _loaded(run_id, project)
    # A script has no gates, and the flows that it ran have.
    while not run.counts and (children := run.children):
        run = children[-1]
    name = run.gate_named(gate)
    shown = print_frames(run.frames(name, allow_partial=True), limit, as_json)
    is_partial = shown < run.counts[name] and shown != limit
    if is_partial or (not as_json and (shown < run.counts[name] or not shown)):
        more = " `headrace run --capture all` keeps all, and `start` the newest." if is_partial else ""
        print_err(f"{shown:,} of the {run.counts[name]:,} rows at {name}.{more}")


def _tree(runs: Sequence["Run"], stem: str) -> Iterator[tuple[str, str, str, str]]:
    branch, last, trunk = ("├─ ", "└─ ", "│  ") if supports_unicode() else ("|- ", "`- ", "|  ")
    for run in runs:
        is_last = run is runs[-1]
        yield str(run.id), stem + (last if is_last else branch) + run.flow, run.status, duration(run.summary)
        yield from _tree(run.children, stem + ("   " if is_last else trunk))


def _no_runs(project: Path | None) -> str:
    from headrace.api.run import state_around

    return f"there are no runs in {state_around(project or '.')}\nFor the flows of another folder, add --project DIR."


def _started(run: "RunSummary") -> str:
    return f"{run.start_time.astimezone():%Y-%m-%d %H:%M:%S}"


def _loaded(run_id: str, project: Path | None) -> "Run":
    from headrace.api.run import Run, no_such_run, runs

    if not runs(project or ".", limit=1):
        raise HeadraceError(_no_runs(project))
    if run_id != "last" and not (run_id.isdecimal() and len(run_id) < 19):
        raise no_such_run(run_id)
    return Run.load("last" if run_id == "last" else int(run_id), project or ".")
