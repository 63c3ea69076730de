"""A profile for a terminal."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from io import TextIOWrapper

import typer

from headrace.cli.output import print_table
from headrace.data.errors import counted
from headrace.profiler.document import Figures, Profile, missing, percent, rounded, sentence, shortened, visible
from headrace.profiler.reports.charts import outline, value_text

_LEVELS = " ▁▂▃▄▅▆▇█"
_ASCII_LEVELS = " .:-=+*%#"
_MOST_BARS = 16
_NAME_WIDTH = 28
_VALUE_WIDTHS = (10, 28)
_HEADERS = ("field", "type", "missing", "distinct", "shape", "min", "max", "mean or mode")
_FIRST_REJECTS = 3


def print_profile(profile: Profile) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    rows, fields = profile["input_record_count"], profile["fields"]
    facts = [
        counted(rows, "record"),
        counted(len(fields), "field"),
        f"{profile['rejected_record_count']:,} rejected",
        counted(profile.get("duplicate_record_count", 0), "duplicate"),
    ]
    typer.echo(f"{typer.style(visible(profile['title']), bold=True)}: {', '.join(facts)}")
    if keys := [" + ".join(key) for key in profile.get("candidate_keys", ())]:
        typer.echo(f"Candidate keys: {shortened(visible(', '.join(keys)), 200)}")
    if fields:
        typer.echo()
        _print_fields(profile)
    alerts = sorted(profile["alerts"], key=lambda alert: alert["level"] != "warning")
    _print_list("Alerts", [(each["field"], sentence(each, profile)) for each in alerts], "yellow")
    rejects = profile["rejects"][:_FIRST_REJECTS]
    _print_list(
        "First rejects",
        [(each["where"], shortened(each["text"] or each["message"] or "", 100)) for each in rejects],
        "red",
    )
    if "drift" in profile:
        changes = [(each["field"], each["message"]) for each in profile["drift"]]
        _print_list("Drift", changes or [(None, "Nothing has drifted")], "cyan")


def _print_fields(profile: Profile) -> None:
    """The values get the room that the other columns leave."""
    rows, fields = profile["input_record_count"], profile["fields"]
    lines = [
        [
            shortened(visible(name), _NAME_WIDTH),
            figures["type"],
            percent(missing(figures) or 0, rows),
            f"{figures['distinct_count']:,}",
            _shape(outline(figures)),
        ]
        for name, figures in fields.items()
    ]
    taken = sum(max(map(len, column)) + 2 for column in zip(_HEADERS, *lines, strict=False))
    room = (shutil.get_terminal_size((160, 0)).columns - taken - 4) // 3
    width = min(max(room, _VALUE_WIDTHS[0]), _VALUE_WIDTHS[1])
    for line, figures in zip(lines, fields.values(), strict=True):
        line += (
            shortened(text, width) if figures["type"] not in ("long", "double") else text for text in _values(figures)
        )
    print_table(_HEADERS, lines, right=[2, 3])


def _values(figures: Figures) -> list[str]:
    least, most, mode = (value_text(figures.get(name), figures["type"]) for name in ("min", "max", "mode"))
    if figures.get("mean") is not None:
        return [least, most, rounded(figures["mean"], figures["stddev"])]
    return [least, most, mode * (figures["distinct_count"] < figures["count"])]


def _shape(counts: Sequence[int]) -> str:
    levels = _LEVELS if (sys.stdout.encoding or "").lower().startswith("utf") else _ASCII_LEVELS
    size = -(-len(counts) // _MOST_BARS) or 1
    bars = [sum(counts[at : at + size]) for at in range(0, len(counts), size)]
    return "".join(levels[bool(bar) and max(1, round(8 * bar / max(bars)))] for bar in bars)


def _print_list(heading: str, items: Sequence[tuple[str | None, str]], colour: str) -> None:
    if items:
        typer.secho(f"\n{heading}", bold=True)
    for subject, words in items:
        start = "" if subject is None else f"{visible(subject)}: "
        line = f"  {start}{visible(words)}"
        if sys.stdout.isatty():
            line = textwrap.fill(line, shutil.get_terminal_size().columns - 1, subsequent_indent=" " * 6)
        typer.echo(line.replace(start, typer.style(start, fg=colour), 1) if start else line)
