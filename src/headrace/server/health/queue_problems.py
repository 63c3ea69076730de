"""Finds the problems that a flow's queues show: steps that retry or are stopped, and rows that wait."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from headrace.api.queues import QueueStatus
from headrace.data.causes import cause_of
from headrace.data.errors import counted
from headrace.server.health.problems import FoundProblem, listed
from headrace.server.work.queue_states import QueueState

# The rows in these queues are a step's own working state.
_STORES = (".held", ".parked")


def queue_problems(flow: str, state: QueueState, is_run_once: bool) -> Iterator[FoundProblem]:
    """`is_run_once`: the flow ends by itself, and its steps are stopped for that purpose."""
    if state.fault:
        summary = "Its queues cannot be read"
        reason = "Their file is damaged, or out of reach."
        yield FoundProblem(
            kind="unreadable",
            severity="error",
            flow=flow,
            summary=summary,
            reason=reason,
            full_reason=state.fault,
            since=None,
        )
    filled = [each for each in state.queues if each.rows and not each.queue.endswith(_STORES)]
    hops = [each for each in filled if " -> " in each.queue]
    yield from (_failed_rows(flow, each) for each in filled if " -> " not in each.queue)
    if state.is_running:
        yield from _retrying_steps(flow, state, hops)
        yield from () if is_run_once else _stopped_steps(flow, state, hops)
        yield from (_full_queue(flow, each, state) for each in hops if each.is_full)
    elif hops:
        yield FoundProblem(
            kind="rows_queued",
            severity="warning",
            flow=flow,
            summary=f"{_rows(hops)} queued at {listed([each.queue for each in hops])}",
            reason="The flow is not running. Start it to process them, or empty the queue.",
            since=_oldest(hops),
            queue=hops[0].queue,
        )


def _failed_rows(flow: str, queue: QueueStatus) -> FoundProblem:
    step, _, gate = queue.queue.partition(".")
    summary = f"{_rows([queue])} " + (f"set aside by step {step}" if gate == "aside" else f"waiting at {queue.queue}")
    reason = cause_of(queue.reason) if queue.reason else f"The `{gate}` gate of step {step} has no hop."
    return FoundProblem(
        kind="rows_failed",
        severity="warning",
        flow=flow,
        summary=summary,
        reason=reason,
        full_reason=queue.reason,
        since=queue.oldest,
        steps=[step],
        queue=queue.queue,
    )


def _retrying_steps(flow: str, state: QueueState, hops: Sequence[QueueStatus]) -> Iterator[FoundProblem]:
    for step, trouble in state.troubles.items():
        if state.statuses.get(step) == "running":
            waiting = [each for each in hops if _target(each) == step]
            yield FoundProblem(
                kind="step_retrying",
                severity="error",
                flow=flow,
                summary=f"Step {step} is retrying" + (f", with {_rows(waiting)} waiting" if waiting else ""),
                reason=trouble.cause,
                full_reason=trouble.message,
                since=trouble.since,
                steps=[step],
            )


def _stopped_steps(flow: str, state: QueueState, hops: Sequence[QueueStatus]) -> Iterator[FoundProblem]:
    """A disabled step is meant to rest, so it counts only once rows wait for it."""
    targets = set(map(_target, hops))
    steps = [
        step
        for step, status in state.statuses.items()
        if status == "stopped" or (status == "disabled" and step in targets)
    ]
    if not steps:
        return
    waiting = [each for each in hops if _target(each) in steps]
    how = " or ".join(sorted({state.statuses[step] for step in steps}, reverse=True))
    subject = f"Step {steps[0]} is" if len(steps) == 1 else f"Steps {listed(steps)} are"
    backlog = f", and has {_rows(waiting)} waiting there" if waiting else ""
    yield FoundProblem(
        kind="steps_stopped",
        severity="warning",
        flow=flow,
        summary=f"{subject} {how}",
        reason=f"The rest of the flow is running{backlog}.",
        since=min((state.status_times[step] for step in steps if step in state.status_times), default=_oldest(waiting)),
        steps=steps,
    )


def _full_queue(flow: str, queue: QueueStatus, state: QueueState) -> FoundProblem:
    step, source = _target(queue), queue.queue.partition(".")[0]
    status = state.statuses.get(step, "running")
    why = f"is {status}" if status != "running" else "is retrying" if step in state.troubles else "cannot keep up"
    return FoundProblem(
        kind="queue_full",
        severity="warning",
        flow=flow,
        summary=f"Queue {queue.queue} is full, with {_rows([queue])}",
        reason=f"Step {step} {why}, so step {source} is paused.",
        since=queue.oldest,
        steps=[step],
        queue=queue.queue,
    )


def _target(hop: QueueStatus) -> str:
    return hop.queue.partition(" -> ")[2].partition(".")[0]


def _rows(queues: Sequence[QueueStatus]) -> str:
    return counted(sum(each.rows for each in queues), "row")


def _oldest(queues: Sequence[QueueStatus]) -> datetime | None:
    return min((each.oldest for each in queues if each.oldest), default=None)
