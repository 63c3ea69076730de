"""`headrace explain`: shows how a flow would run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headrace.cli import calls
from headrace.cli.output import AsJson, print_json, print_table
from headrace.data.errors import Fault, FlowError, Place, counted

if TYPE_CHECKING:
    from headrace.optimizer.explain import StepPlan

_MOST_NAMED = 12


def explain(
    flow: Annotated[Path, typer.Argument(help="A flow file.", show_default=False)],
    parameters: calls.Parameters = None,
    parameter_sets: calls.ParameterSets = None,
    settings: calls.SettingOverrides = None,
    overrides: calls.OverrideFiles = None,
    engine: calls.EngineSettings = None,
    workdir: calls.Workdir = None,
    on_cluster: Annotated[bool, typer.Option("--on-cluster", help="Show the plan for a run on a cluster.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how a flow would run: what is read, skipped, streamed and buffered. Runs nothing."""
    from headrace.optimizer import explain as plans
    from headrace.runners.batch.runner import RunOptions

    if flow.suffix == ".py":
        raise FlowError(Fault("a script has no plan until it runs", Place(str(flow))))
    launch = calls.launch_of([flow], calls.make_call(parameters, parameter_sets, settings, overrides, engine), workdir)
    if faults := launch.check(will_run=False).faults:
        raise FlowError(*faults)
    steps = list(plans.explain(launch.plans[0], RunOptions.capture, on_cluster))
    if as_json:
        for each in steps:
            print_json(_as_json(each))
        return
    has_phases = len({each.phase for each in steps}) > 1
    rows = [(str(each.phase), each.step, "; ".join(_in_words(each))) for each in steps]
    print_table(("phase", "step", "plan")[not has_phases :], [row[not has_phases :] for row in rows])


def _as_json(plan: "StepPlan") -> dict[str, Any]:
    line: dict[str, Any] = {"step": plan.step, "phase": plan.phase}
    if plan.is_source:
        line["reads"] = plan.reads
    others = ("unread", "filter", "filter_fields", "streams", "buffers", "top", "stops_early")
    return line | {name: value for name in others if (value := getattr(plan, name))}


def _in_words(plan: "StepPlan") -> list[str]:
    words = []
    if plan.is_source and plan.reads is None:
        words.append("its fields, and so its plan, are not known until it runs")
    elif plan.is_source and not plan.unread:
        words.append("gives every field")
    elif plan.reads is not None:
        total = counted(len(plan.reads) + len(plan.unread), "field")
        words += ["checks every field"] if plan.checks_unread else []
        words.append(f"decodes {len(plan.reads)} of {total}" + (f": {_listed(plan.reads)}" if plan.reads else ""))
    if plan.filter:
        words.append(f"skips rows for {plan.filter} by {_listed(plan.filter_fields)}")
    if plan.top:
        words.append(f"holds only the first {counted(plan.top, 'row')}, for its limit and the kept rows")
    elif plan.buffers:
        words.append(f"waits for all rows at {' and '.join(f'`{gate}`' for gate in plan.buffers)}")
    if plan.streams:
        words.append(f"streams `{plan.streams}`")
    if plan.stops_early:
        words.append("stops once a limit has its rows")
    return words or ["batch by batch"]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
