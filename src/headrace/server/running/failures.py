"""Finds the step at which a run failed, and the gate that has the row which it failed on."""

import re

from headrace.state.run_summary import RunSummary

_GUARDED_GATE = re.compile(r"the row left by its gate `([^`]+)`|rows? left by `([^`]+)`")


def failed_step(run: RunSummary) -> str | None:
    """The first of the run's own steps that its error message names. A job's message may go on to name the job's."""
    steps = {gate.partition(".")[0] for gate in run.gates} | run.steps.keys()
    named = re.findall(r"\bstep ([^:,\n]+)[:,]", (run.error_message or "").partition("\n")[0])
    return next((name for name in named if name in steps), None)


def failed_gate(run: RunSummary) -> str | None:
    if (step := failed_step(run)) is None:
        return None
    guarded = _GUARDED_GATE.search((run.error_message or "").partition("\n")[0])
    gates = [f"{step}.{guarded[1] or guarded[2]}"] if guarded else []
    return next((gate for gate in [*gates, f"{step}.error"] if run.gates.get(gate)), None)
