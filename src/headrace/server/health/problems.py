"""The model of a problem: something about a flow that needs a person's attention."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from headrace.data.errors import shortened
from headrace.server.access.roles import Principal

Kind = Literal[
    "run_failed",
    "job_failed",
    "flow_down",
    "flow_restarting",
    "flow_outdated",
    "schedule_blocked",
    "schedule_skipped",
    "step_retrying",
    "steps_stopped",
    "rows_failed",
    "rows_queued",
    "queue_full",
    "unreadable",
]

_LONGEST_REASON = 600
_MOST_NAMED = 3


class FlowProblem(BaseModel):
    """Something about a flow that needs attention. It is reported for as long as its cause lasts."""

    kind: Kind
    severity: Literal["error", "warning"]
    flow: str
    summary: str = Field(description="What is wrong, in a few words.")
    reason: str = Field(description="Why. Without `read_data`, anything that could show data is left out.")
    since: datetime | None
    run_id: int | None = Field(default=None, description="The run that failed, or that holds up the schedule.")
    steps: list[str] = Field(default=[], description="The steps that it is about.")
    queue: str | None = Field(default=None, description="The queue that it is about.")
    can_be_dismissed: bool = False


class FoundProblem(FlowProblem):
    """A problem as the server holds it, whose `reason` anyone may see."""

    full_reason: str | None = None
    """A fuller reason that may show data, for those who have `read_data`."""
    fault: str | None = None
    """A fuller reason that may quote the flow's file, for those who may edit it."""

    def shown_to(self, caller: Principal) -> FlowProblem:
        fuller = (caller.may_read_data and self.full_reason) or (caller.is_at_least("dev") and self.fault)
        shared = {name: getattr(self, name) for name in FlowProblem.model_fields}
        return FlowProblem.model_validate(shared | {"reason": shortened(fuller or self.reason, _LONGEST_REASON)})


def listed(names: Sequence[str]) -> str:
    """The first few names, as part of a sentence."""
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
