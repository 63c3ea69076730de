"""Prints docs/commands.md from the commands' declarations."""

import re
from collections.abc import Iterator

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from headrace.cli.main import application


def row(parameter: TyperArgument | TyperOption, context: typer.Context) -> str:
    name, meaning = parameter.get_help_record(context) or ("", "")
    if isinstance(parameter, TyperArgument):
        name = parameter.metavar or name.split()[0].upper()
    meaning = re.sub(r"  \[default: ([^];]+)[^]]*]$", r" Default: `\1`.", meaning.replace("  [required]", ""))
    meaning = re.sub(r"  \[[^]]*]$", "", meaning)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{name}`", meaning)) + " |"


def sections(group: TyperGroup, above: typer.Context) -> Iterator[str]:
    for name, command in group.commands.items():
        context = typer.Context(command, above, name)
        if isinstance(command, TyperGroup):
            yield from sections(command, context)
        elif isinstance(command, TyperCommand):
            yield f"## `{context.command_path.removeprefix('headrace ')}`"
            yield " ".join((command.help or "").split())
            usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
            yield "    " + usage.replace("{", "").replace("}", "")
            if shown := [each for each in command.params if not getattr(each, "hidden", False)]:
                yield "\n".join(["| Takes | Meaning |", "|---|---|", *(row(each, context) for each in shown)])


def page() -> str:
    root = typer.main.get_group(application())
    intro = (
        "`make docs` writes this page from what the commands declare, and `headrace COMMAND --help` shows the same. "
        "[Running](running.md) has exit statuses, and what all commands do alike."
    )
    return "\n\n".join(["# Commands", intro, *sections(root, typer.Context(root, info_name="headrace"))])


if __name__ == "__main__":
    print(page())
