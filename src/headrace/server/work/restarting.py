"""Checks that a running flow can be restarted with its edits, before its process is stopped."""

import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from headrace.api.queues import AlwaysOnFlow
from headrace.data.errors import counted
from headrace.runners.always_on.flow_changes import known_queues
from headrace.runners.always_on.topology import Topology
from headrace.server.models import ApiError
from headrace.server.work import control
from headrace.server.work.flow_requests import FlowRequest, checked_plan
from headrace.state.queue_change import read_intents
from headrace.state.queues import LAYOUT, Queues

_LONGEST_DRAIN = 10


def prepare_restart(request: FlowRequest) -> list[str]:
    """Raises if the edited flow has a fault, or would strand rows. The flow then keeps running as it was.

    The hops that the edit removes are drained first. Returns the steps that were stopped for that, which the caller
    must start again.
    """
    plan = checked_plan(edited := request.load_flow(is_always_on=True))
    flow = control.open_flow(path := edited.file.path)
    with closing(Queues(control.queues_at(path))) as queues:
        known, layout = known_queues(queues, plan, Topology(plan)), queues.facts[LAYOUT]
    consumers = {hop: layout["queues"][hop][0] for hop in layout["limits"] if hop not in known}
    running = [name for name, status in flow.statuses().items() if status == "running"]
    _refuse_stranded(flow, known | {hop for hop, step in consumers.items() if step in running})

    stopped, deadline = list[str](), time.monotonic() + _LONGEST_DRAIN
    try:
        # The steps are in topological order, so no row can reach a hop once it has been drained.
        for step in layout["steps"]:
            if hops := [hop for hop in consumers if hop.startswith(f"{step}.")]:
                # The task must end in time to start the stopped steps again.
                if time.monotonic() > deadline + _LONGEST_DRAIN:
                    raise ApiError(409, "the hops that the edit removes are still busy\nTry again later.")
                if step in running:
                    stopped.append(step)
                    flow.change_steps("stop", [step])
                flow.change_steps("wait", [])
                while flow.count_rows(hops) and time.monotonic() < deadline:
                    time.sleep(0.05)
                _refuse_stranded(flow, known | (consumers.keys() - hops))
        _refuse_stranded(flow, known)
        _refuse_in_doubt(path, {*plan.steps, *plan.left_out})
    except BaseException:
        if stopped:
            flow.change_steps("start", stopped)
        raise
    return stopped


def _refuse_stranded(flow: AlwaysOnFlow, kept: Collection[str]) -> None:
    if stranded := [each for each in flow.waiting() if each.rows and each.queue not in kept]:
        where = ", ".join(f"{counted(each.rows, 'row')} at {each.queue}" for each in stranded)
        hint = "Let those rows through, move or drop them, or undo the edit."
        raise ApiError(409, f"the edit would leave {where} with nowhere to go\n{hint}")


def _refuse_in_doubt(path: Path, steps: Collection[str]) -> None:
    with closing(Queues(control.queues_at(path))) as queues:
        for step in (step for step in read_intents(queues) if step not in steps):
            raise ApiError(409, f"the edit removes step {step}, which has yet to finish a commit\nTry again later.")
