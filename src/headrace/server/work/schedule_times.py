"""Works out the next times of a flow's or a step's schedule, with the code that fires it."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from headrace.data.errors import FlowError
from headrace.document.nodes import entry_of
from headrace.plan.schedule import FlowSchedule
from headrace.server.work.flow_requests import FlowRequest
from headrace.settings.pacing import Schedule
from headrace.settings.reader import SettingsReader

_TIMES = 5


class ScheduleRequest(FlowRequest):
    """A request for the next times of a schedule in a flow."""

    step: str | None = Field(default=None, description="The step whose schedule is meant. By default, the flow's own.")


class ScheduleTimes(BaseModel):
    """The next times of a schedule."""

    times: list[datetime] = Field(description="Empty if there is no schedule, or it has a fault.")
    zone: str | None = Field(default=None, description="The time zone of a cron line.")
    is_from_now: bool = Field(default=False, description="Whether an interval is counted as if it began now.")


class FollowedSchedule(NamedTuple):
    """The schedule that the server follows for a flow, and when it is next due."""

    settings: Any
    due: float


def next_times(request: ScheduleRequest, followed: FollowedSchedule | None) -> ScheduleTimes:
    if (schedule := _schedule(request)) is None:
        return ScheduleTimes(times=[])
    now = time.time()
    is_followed = followed is not None and followed.settings == schedule.model_dump() and followed.due > now
    is_from_now = schedule.every is not None and not is_followed
    if followed is not None and is_followed:
        moment = followed.due
    else:
        # A step's interval fires when its flow starts, and a flow's only once it has passed.
        moment = now if is_from_now and request.step else schedule.after(now)
    times: list[datetime] = []
    try:
        while len(times) < _TIMES:
            times.append(datetime.fromtimestamp(moment, UTC))
            moment = schedule.after(moment)
    except (ValueError, OverflowError, OSError):
        # The next time lies beyond the calendar.
        pass
    return ScheduleTimes(times=times, zone=schedule.cron and (schedule.zone or "UTC"), is_from_now=is_from_now)


def _schedule(request: ScheduleRequest) -> Schedule | None:
    """The schedule, which need not have been saved and may be the only part of the flow that is valid."""
    try:
        flow = request.load_flow()
        document = flow.file.document
        owner = document if request.step is None else entry_of(entry_of(document, "steps"), request.step)
        if (node := entry_of(owner, "schedule")) is None:
            return None
        reader = SettingsReader(flow.flattened().resolver)
        found = reader.read(Schedule if request.step else FlowSchedule, node)
    except FlowError:
        return None
    return None if reader.faults else found
