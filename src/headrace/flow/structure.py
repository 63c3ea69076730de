"""Checks of how a flow's steps fit together, whatever their rows are."""

import os
from collections.abc import Mapping, Sequence

from headrace.data.errors import Fault, shown
from headrace.flow.context import Findings
from headrace.flow.graph import Gate, Hop, only_fed_by
from headrace.flow.plan import PlannedStep
from headrace.flow.step import Sink


def check_structure(steps: Mapping[str, PlannedStep], hops: Sequence[Hop], findings: Findings) -> None:
    """`steps` lacks those whose settings are wrong."""
    between = [hop for hop in hops if hop.source.step in steps and hop.target.step in steps]
    _check_phases(steps, between, findings)
    _check_inputs(steps, between, findings)
    _check_files(steps, findings)
    connected = {hop.source for hop in hops}
    for name, planned in steps.items():
        if planned.step.max_errors is not None and Gate(name, "error") not in connected:
            message = f"it has no effect: with nothing connected to {name}.error, the first error fails the run"
            findings.warnings.append(planned.context.fault(("max_errors",), message))


def _check_phases(steps: Mapping[str, PlannedStep], hops: Sequence[Hop], findings: Findings) -> None:
    for source, target, place in hops:
        first, second = steps[source.step].step.phase, steps[target.step].step.phase
        if second < first:
            message = f"this hop leads from phase {first} back to phase {second}"
            findings.faults.append(Fault(message, place, f"Give {target.step} `phase: {first}`."))


def _check_inputs(steps: Mapping[str, PlannedStep], hops: Sequence[Hop], findings: Findings) -> None:
    """A loose end is harmless, unless it would have a writer replace its output with nothing."""
    unfed = [name for name, planned in steps.items() if planned.step.inputs and not planned.hops_in]
    fed_by_unread = [
        name for name, planned in steps.items() if any(hop.source.step not in steps for hop in planned.hops_in)
    ]
    starved = only_fed_by(unfed, list(steps), [hop for hop in hops if hop.target.step not in fed_by_unread])
    for name in starved:
        planned = steps[name]
        fault = planned.context.fault((), "no rows can reach it", "Add a hop that leads to it, or disable it.")
        if isinstance(planned.step, Sink):
            findings.faults.append(fault)
        elif name in unfed:
            findings.warnings.append(fault)


def _check_files(steps: Mapping[str, PlannedStep], findings: Findings) -> None:
    writers: dict[tuple[int, str], str] = {}
    for name, planned in steps.items():
        for path in planned.step.files() if isinstance(planned.step, Sink) else ():
            other = writers.setdefault((planned.step.phase, os.path.realpath(path)), name)
            if other != name and str(path) != os.devnull:
                message = f"step {other} writes {shown(path)} in the same phase"
                hint = "Lead both hops to one writer, or give each its own file."
                findings.faults.append(planned.context.fault(("path",), message, hint))
