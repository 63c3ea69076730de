from headrace.jobs.steps.flows import FlowListStep
from headrace.jobs.steps.launch import JobPerRowStep


class RunFlow(FlowListStep, JobPerRowStep):
    """Run a flow in a process of its own: once, or once for each input row. A failed job's row leaves by `error`."""

    icon = "player-play"
    keywords = ("job", "call", "child flow", "for each", "orchestrate", "launch")
    shown_first = ("parameters", "mode")
