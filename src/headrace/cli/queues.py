"""`headrace queues`: inspects and changes the queues of always-on flows."""

import sys
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import EXIT_FAILED, AsJson, print_err, print_json, print_table
from headrace.cli.paths import local_path
from headrace.cli.rows import print_frames
from headrace.data.errors import HeadraceError, counted

if TYPE_CHECKING:
    import polars as pl

    from headrace.api.queues import AlwaysOnFlow, QueuedRows, QueueStatus
    from headrace.runners.always_on.failed_rows import RowChoice

app = typer.Typer(rich_markup_mode=None, help="Inspect and change the queues of always-on flows.")

Flow = Annotated[Path, typer.Argument(metavar="FLOW", parser=local_path, help="The flow's file.")]
Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="A name from `list`, or a step for all its queues.")]
RowIds = Annotated[
    list[int] | None, typer.Option("--row", min=0, max=2**63 - 1, metavar="ID", help="Only this row. See `show --ids`.")
]

_MAX_REASON_LENGTH = 300


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_queues(None, as_json)


@app.command("list")
def list_queues(
    path: Annotated[
        Path | None, typer.Argument(metavar="FLOW", parser=local_path, help="By default, all the project's flows.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List each hop's queue, and any other queue that has rows."""
    from headrace.api.queues import AlwaysOnFlow

    flows = [AlwaysOnFlow.of(path)] if path else AlwaysOnFlow.all_around(".")
    if not flows:
        print_err("no flow of this project has been started")
    for flow in flows:
        waiting = flow.waiting()
        if as_json:
            for each in waiting:
                print_json({"flow": flow.name, **each._asdict(), "oldest": each.oldest and each.oldest.isoformat()})
        else:
            if flow is not flows[0]:
                print()
            _print_queues(flow, waiting)


@app.command()
def show(
    path: Flow,
    queue: Queue,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="By default, 100, or all with --json.")] = None,
    ids: Annotated[bool, typer.Option("--ids", help="Add each row's id, and its source's file and line.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the rows in a queue, oldest first."""
    flow = _flow(path)
    names = flow.queues_named(queue)
    found = chain.from_iterable(map(flow.rows_with_details, names))
    count = print_frames(
        map(_with_ids, found) if ids else (each.rows for each in found), limit or (None if as_json else 100), as_json
    )
    if not as_json and (count < (total := flow.count_rows(names)) or not count):
        print_err(f"{count:,} of the {counted(total, 'row')} at {queue}.")


@app.command()
def retry(
    path: Flow,
    queue: Annotated[str | None, typer.Argument(metavar="QUEUE", help="By default, all queues.")] = None,
    rows: RowIds = None,
) -> None:
    """Retry the rows that failed or were set aside."""
    flow = _flow(path)
    names = flow.queues_named(queue) if queue else [each.queue for each in flow.waiting()]
    names = [name for name in names if name.endswith((".error", ".aside", ".skipped"))]
    before = len(set(rows)) if rows else flow.count_rows(names)
    count = flow.change_queues("retry", names, choice=_choice(rows))
    when = ", once the flow is started" if count > 0 and not flow.is_running else ""
    print_err(f"{counted(count, 'row')} will be tried again{when}.")
    if before > count:
        print_err(
            f"{counted(before - count, 'row')} cannot be, as what they were made of is gone or has gone on in part.\n"
            "Correct a rejected record with `headrace queues correct`. For other rows, connect the gate to lead them "
            "on, or use `headrace queues move`."
        )
        raise typer.Exit(EXIT_FAILED)


@app.command()
def correct(
    path: Flow,
    queue: Queue,
    row: Annotated[int, typer.Argument(min=0, max=2**63 - 1, metavar="ID", help="The row's id, from `show --ids`.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The whole record, as it should be in its file.")],
) -> None:
    """Correct a record that a reader has rejected, and have it read again."""
    flow = _flow(path)
    names = flow.queues_named(queue)
    flow.correct(next((name for name in names if name.endswith(".error")), names[0]), row, text)
    print_err(f"The record will be read again{'' if flow.is_running else ', once the flow is started'}.")


@app.command()
def empty(
    path: Flow,
    queue: Queue,
    rows: RowIds = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Permanently delete the rows in a queue."""
    flow = _flow(path)
    names = flow.queues_named(queue)
    filled = [each for each in flow.waiting() if each.queue in names and each.rows]
    choice = _choice(rows)
    if len(filled) > 1:
        raise HeadraceError(f"step {queue} has rows in {', '.join(each.queue for each in filled)}\nName one of them.")
    if filled and not (yes or rows) and sys.stdin.isatty():
        typer.confirm(f"Drop the {counted(filled[0].rows, 'row')} at {filled[0].queue} for good?", abort=True, err=True)
        choice = choice._replace(up_to=filled[0].newest, most=filled[0].rows)
    count = flow.change_queues("empty", [each.queue for each in filled], choice=choice)
    print_err(f"{counted(count, 'row')} dropped.")


@app.command()
def move(
    path: Flow, queue: Queue, hop: Annotated[str, typer.Argument(metavar="HOP", help="Such as 'a -> b'.")]
) -> None:
    """Move a queue's rows, unchanged, to another hop."""
    flow = _flow(path)
    print_err(f"{counted(flow.change_queues('move', flow.queues_named(queue), hop), 'row')} moved.")


def _choice(ids: list[int] | None) -> "RowChoice":
    from headrace.runners.always_on.failed_rows import RowChoice

    return RowChoice(ids or None)


def _with_ids(found: "QueuedRows") -> "pl.DataFrame":
    from headrace.data.frames import columns, frame_of

    first = {f"row_{name}": found.details[name] for name in ("id", "file", "line")}
    others = {name: values for name, values in columns(found.rows).items() if name not in first}
    return frame_of(first | others, found.rows.height)


def _flow(path: Path) -> "AlwaysOnFlow":
    from headrace.api.queues import AlwaysOnFlow

    flow = AlwaysOnFlow.of(path)
    flow.on_delay = lambda: print_err("Waiting for the step to finish the rows that it has in hand.")
    return flow


def _print_queues(flow: "AlwaysOnFlow", waiting: list["QueueStatus"]) -> None:
    statuses = flow.statuses()

    def remarks(each: "QueueStatus") -> str:
        consumer = each.queue.partition(" -> ")[2].rpartition(".")[0]
        status = f"{consumer} is {statuses[consumer]}" if statuses.get(consumer, "running") != "running" else ""
        why = (each.reason or "").partition("\n")[0][:_MAX_REASON_LENGTH]
        expired = f"{each.expired:,} expired" if each.expired else ""
        return "; ".join(filter(None, ("full" if each.is_full else "", status, expired, why)))

    print(f"{flow.name} is {'running' if flow.is_running else 'not running'}\n")
    rows = [
        (
            each.queue,
            f"{each.rows:,}",
            f"{each.size / 1000:,.0f} KB" if each.rows else "",
            f"{each.oldest.astimezone():%Y-%m-%d %H:%M:%S}" if each.oldest else "",
            remarks(each),
        )
        for each in waiting
    ]
    print_table(("queue", "rows", "size", "since", ""), rows, right=[1, 2])
