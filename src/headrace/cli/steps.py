"""`headrace steps`: the reference for step and service types."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import AsJson, print_json, print_table
from headrace.data.errors import HeadraceError, quoted, suggest

if TYPE_CHECKING:
    from headrace.plan.reference.help import ServiceHelp, StepHelp

_WIDTH = 100


def steps(
    name: Annotated[
        str | None,
        typer.Argument(metavar="TYPE", help="The step or the service to explain, or a word to find steps by."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the types of step, or explain one of them or a type of service."""
    from headrace.plan.reference.help import StepHelp, describe_service, describe_step
    from headrace.plan.registry import STEP_TYPES, step_types, steps_known_as
    from headrace.settings.service_registry import SERVICE_TYPES

    if name is None and not as_json:
        _list(map(describe_step, step_types()))
        print(f"\nTypes of service: {', '.join(SERVICE_TYPES)}.")
        for error in (*STEP_TYPES.broken().values(), *SERVICE_TYPES.broken().values()):
            typer.echo(f"Warning: {error}", err=True)
        return
    names = step_types() if name is None else [name]
    if name is not None and name not in STEP_TYPES and name not in SERVICE_TYPES:
        if not (names := steps_known_as(name)):
            hint = suggest(name, [*STEP_TYPES, *SERVICE_TYPES])
            raise HeadraceError(f"there is no step type {quoted(name)}\n{hint}")
        if not as_json:
            _list(map(describe_step, names))
            return
    for each in names:
        about = describe_step(each) if each in STEP_TYPES else describe_service(each)
        if as_json:
            print_json({**about._asdict(), "settings": [setting._asdict() for setting in about.settings]})
        else:
            _explain(about, about.gates() if isinstance(about, StepHelp) else None)


def _list(found: Iterable["StepHelp"]) -> None:
    rows = [(step.type, step.group, step.summary.partition(". ")[0].rstrip(".")) for step in found]
    print_table(("type", "group", "does"), rows)


def _explain(about: "StepHelp | ServiceHelp", gates: tuple[str, str] | None) -> None:
    print(textwrap.fill(f"{about.type}: {about.summary}", _WIDTH))
    if gates is not None:
        print("\nInputs:  {}\nOutputs: {}".format(*gates))
    for setting in about.settings:
        need = "required" if setting.required else f"default {setting.default}" if setting.default else "optional"
        typer.echo(f"\n{typer.style(setting.name, bold=True)} ({setting.type}; {need})")
        print(textwrap.indent(textwrap.fill(setting.description, _WIDTH - 4), "    "))
        for example in setting.examples:
            print(f"    {setting.name}: {example}")
