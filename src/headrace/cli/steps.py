"""`headrace steps`."""

import textwrap
from typing import Annotated

import typer

from headrace.cli.output import AsJson, print_json, print_table
from headrace.data.errors import HeadraceError, quoted, suggest

_WIDTH = 100


def steps(
    name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="The step to explain.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the types of step, or explain one."""
    from headrace.flow.reference import describe_step
    from headrace.flow.registry import step_types

    if name is not None and name not in step_types():
        raise HeadraceError(f"there is no step type {quoted(name)}\n{suggest(name, step_types())}")
    found = [describe_step(known) for known in ([name] if name else step_types())]
    if as_json:
        for step in found:
            print_json({**step._asdict(), "settings": [setting._asdict() for setting in step.settings]})
    elif name is None:
        rows = [(step.type, step.group, step.summary.partition(". ")[0].rstrip(".")) for step in found]
        print_table(("type", "group", "does"), rows)
    else:
        [step] = found
        print(textwrap.fill(f"{step.type}: {step.summary}", _WIDTH))
        print("\nInputs:  {}\nOutputs: {}".format(*step.gates()))
        for setting in step.settings:
            need = "required" if setting.required else f"default {setting.default}" if setting.default else "optional"
            typer.echo(f"\n{typer.style(setting.name, bold=True)} ({setting.type}; {need})")
            print(textwrap.indent(textwrap.fill(setting.description, _WIDTH - 4), "    "))
            for example in setting.examples:
                print(f"    {setting.name}: {example}")
