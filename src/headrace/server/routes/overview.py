"""Routes for what needs attention, for each flow's recent runs, and for a schedule's next times."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from headrace.server.health.problems import FlowProblem
from headrace.server.health.run_queries import RecentRun, open_run_queries
from headrace.server.models import MAX_FLOW_BODY, MAX_ID, RequestBody
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router
from headrace.server.running.skipped_times import SkippedTimes
from headrace.server.site import ServerState
from headrace.server.work.schedule_times import FollowedSchedule, ScheduleRequest, ScheduleTimes, next_times
from headrace.settings.sandbox import SandboxPolicy

router = new_router("overview")

_RECENT_RUNS = 20
_MAX_FLOWS = 100


class Dismissal(RequestBody):
    """A request to stop reporting a failure."""

    run_id: int = Field(ge=1, le=MAX_ID, description="The `run_id` of a problem that can be dismissed.")


class RecentRunsRequest(RequestBody):
    """A request for the recent runs of some flows."""

    flows: list[str] = Field(max_length=_MAX_FLOWS)


class RecentRuns(BaseModel):
    """A flow's last 20 runs and the scheduled times that it has recently skipped, each oldest first."""

    runs: list[RecentRun]
    skipped: list[SkippedTimes]


@router.get("/api/problems", **needs("viewer"))
def list_problems(site: TheSite, caller: Caller, flow: str | None = None) -> list[FlowProblem]:
    """What needs attention in the project, or in one flow: errors first, and then the newest."""
    return [each.shown_to(caller) for each in site.monitor.health().problems if flow in (None, each.flow)]


@router.post("/api/problems/dismiss", **needs("operator", status_code=204))
def dismiss_problem(body: Dismissal, request: Request, site: TheSite) -> None:
    """Stops reporting a failed run or job, to everyone. A later failure is reported again."""
    audit_as(request, f"run {body.run_id}")
    site.monitor.dismiss(body.run_id)


@router.post("/api/recent-runs", **needs("viewer", is_audited=False))
def list_recent_runs(body: RecentRunsRequest, site: TheSite) -> dict[str, RecentRuns]:
    """The recent runs of each flow that is named. It changes nothing: the names would not fit in a URL."""
    with open_run_queries(site.project.state) as queries:
        return {
            flow: RecentRuns(runs=queries.recent_runs(flow, _RECENT_RUNS), skipped=site.scheduler.skips.of_flow(flow))
            for flow in body.flows
        }


@router.get("/api/schedules/{flow:path}", **needs("viewer"))
def read_schedule_times(
    flow: str,
    site: TheSite,
    step: Annotated[str | None, Query(description="By default, the flow's own schedule.")] = None,
) -> ScheduleTimes:
    """The next times of a saved schedule."""
    return _times(ScheduleRequest(flow=flow, step=step), site, site.policy)


@router.post("/api/drafts/schedule", **needs("dev", is_audited=False, max_body_size=MAX_FLOW_BODY))
def preview_schedule_times(body: ScheduleRequest, site: TheSite, caller: Caller) -> ScheduleTimes:
    """The next times of a schedule in a draft."""
    return _times(body.model_copy(update={"subflows": {}}), site, site.policy_of(caller))


def _times(request: ScheduleRequest, site: ServerState, policy: SandboxPolicy) -> ScheduleTimes:
    (site.files.existing if request.text is None else site.files.path_of)(request.flow)
    summary, due = site.catalog.flows().get(request.flow), site.scheduler.due_times().get(request.flow)
    followed = FollowedSchedule(summary.schedule, due) if summary and due and not request.step else None
    return site.workers.run(policy, next_times, request, followed)
