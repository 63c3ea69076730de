"""Finds the schedules that are held up, have skipped times, or are bound to fail."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime

from headrace.data.errors import counted
from headrace.server.health.problems import FoundProblem
from headrace.server.running.scheduler import MOST_COUNTED, Scheduler
from headrace.server.work.queue_states import QueueState


def schedule_problems(
    scheduler: Scheduler, states: Mapping[str, QueueState], active_runs: Collection[int]
) -> Iterator[FoundProblem]:
    for flow, (due, obstacle) in scheduler.overdue.items():
        yield FoundProblem(
            kind="schedule_blocked",
            severity="warning" if obstacle.will_pass else "error",
            flow=flow,
            summary="A scheduled run is overdue",
            reason=obstacle.reason,
            since=datetime.fromtimestamp(due, UTC),
            run_id=obstacle.run_id,
        )
    for flow, skips in scheduler.skips.unresolved(active_runs).items():
        count = sum(each.count for each in skips)
        yield FoundProblem(
            kind="schedule_skipped",
            severity="warning",
            flow=flow,
            summary=f"{'At least ' if count >= MOST_COUNTED else ''}{counted(count, 'scheduled run')} skipped",
            reason=skips[-1].reason,
            since=skips[0].first,
        )
    for flow, state in states.items():
        if state.refusal:
            # A flow that has never been started has no statuses but those that were set.
            times = (
                at for step, at in state.status_times.items() if state.statuses.get(step, "disabled") == "disabled"
            )
            yield FoundProblem(
                kind="schedule_blocked",
                severity="error",
                flow=flow,
                summary="Its scheduled runs cannot start",
                reason=state.refusal,
                since=max(times, default=None),
            )
