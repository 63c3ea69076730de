"""`headrace runs`."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import AsJson, complain, print_json, print_table, print_utf8
from headrace.cli.summary import duration, print_summary
from headrace.data.errors import HeadraceError, quoted, suggest

if TYPE_CHECKING:
    import polars as pl

    from headrace.store.history import History, Summary

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="The project's past and present runs.")

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or `last`.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Show only the first N.")]
ProjectFolder = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="The project, if not the one around here.")
]


@app.command("list")
def list_runs(limit: Limit = None, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    from headrace.store.history import has_history, open_history

    state = _state(project)
    runs = []
    if has_history(state):
        with open_history(state) as history:
            runs = history.runs(limit)
    if as_json:
        for run in runs:
            print_json(run.as_json())
    elif runs:
        rows = [(str(run.run_id), run.flow, run.status, _started(run), duration(run)) for run in runs]
        print_table(("run", "flow", "status", "started", "took"), rows, right=[0, 4])
    else:
        complain(_no_runs(state))


@app.command()
def show(run_id: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """Show how a run went, and the number of rows at each gate."""
    from headrace.data.text import escape_controls

    with _opened(run_id, project) as (_, run):
        if as_json:
            print_json(run.as_json())
            return
        print_summary(run, sys.stdout)
        print(f"\nStarted {_started(run)}")
        for name, value in run.parameters.items():
            print(escape_controls(f"{name} = {'nil' if value is None else value}"))
        if run.error_message:
            print(f"\n{escape_controls(run.error_message)}")


@app.command()
def log(run_id: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """Print a run's log."""
    with _opened(run_id, project) as (history, run):
        path = history.folder(run.run_id).log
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
    from headrace.data.text import json_lines

    with _opened(run_id, project) as (history, run):
        name = gate if "." in gate else f"{gate}.out"
        if name not in run.gates:
            own = [known for known in run.gates if known.startswith(f"{gate}.")]
            hint = f"Choose from: {', '.join(own)}." if own else suggest(name, run.gates)
            raise HeadraceError(f"run {run.run_id} has no gate {quoted(name)}\n{hint or ''}".rstrip())
        shown = 0
        for page in _pages(history.rows(run, name), limit):
            shown += page.height
            if as_json:
                print_utf8(json_lines(page).str.join("\n")[0])
            else:
                _print_rows(page)
        if not as_json and (shown < run.gates[name] or not shown):
            more = " `headrace run --capture all` keeps all." if shown < run.gates[name] and shown != limit else ""
            complain(f"{shown:,} of the {run.gates[name]:,} rows at {name}.{more}")


def _pages(frames: Iterator["pl.DataFrame"], limit: int | None) -> Iterator["pl.DataFrame"]:
    """Small frames are joined, so that a table's columns line up."""
    import polars as pl

    page = None
    for frame in frames:
        frame = frame.slice(0, limit)
        if page is not None and page.width and page.schema == frame.schema and page.height < 10_000:
            page = pl.concat([page, frame])
        else:
            if page is not None:
                yield page
            page = frame
        if limit is not None and (limit := limit - frame.height) == 0:
            break
    if page is not None:
        yield page


def _print_rows(frame: "pl.DataFrame") -> None:
    from headrace.data.frames import columns
    from headrace.data.text import texts

    fields = columns(frame)
    cells = [texts(values).fill_null("nil").to_list() for values in fields.values()]
    numbers = [index for index, values in enumerate(fields.values()) if values.dtype.is_numeric()]
    print_table(list(fields), zip(*cells, strict=True), right=numbers)


def _state(project: Path | None) -> Path:
    from headrace.flow.project import project_folder, state_folder

    return state_folder(project_folder((project or Path()).resolve()))


def _no_runs(state: Path) -> str:
    return f"there are no runs in {state}\nFor the flows of another folder, add --project DIR."


def _started(run: "Summary") -> str:
    return f"{run.start_time.astimezone():%Y-%m-%d %H:%M:%S}"


@contextmanager
def _opened(run_id: str, project: Path | None) -> Iterator[tuple["History", "Summary"]]:
    from headrace.store.history import has_history, open_history

    state = _state(project)
    if not has_history(state):
        raise HeadraceError(_no_runs(state))
    with open_history(state) as history:
        run = None
        if run_id == "last":
            run = next(iter(history.runs(1)), None)
        elif run_id.isdecimal() and len(run_id) < 19:
            run = history.run(int(run_id))
        if run is None:
            raise HeadraceError(f"there is no run {quoted(run_id)}\n`headrace runs list` shows the ones that are kept.")
        yield history, run
