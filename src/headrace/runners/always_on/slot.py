"""The dispatcher's view of each step."""

import math
import threading
import time
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from headrace.runners.always_on.failed_rows import CORRECTED
from headrace.runners.always_on.keyed_stores import DurableStores
from headrace.runners.always_on.queue_writer import QueueIntake
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.always_on.supervisor import Supervisor
from headrace.sdk.always_on import CorrectsRecords, KeyedStateStep
from headrace.state.queues import QueueItem

_LONGEST_CATCH_UP = 60
_MOST_CORRECTED = 100


class WakeUpTimer:
    """The time until the dispatcher must next look for work."""

    def __init__(self) -> None:
        self.seconds = math.inf
        self.is_pending = False
        """True if some work is only delayed, so that the flow is not idle."""

    def set(self, seconds: float, is_pending: bool = False) -> None:
        self.seconds = min(self.seconds, seconds)
        self.is_pending |= is_pending


class SchedulerSlot:
    """The scheduling state of one step: its thread, which of its parcels are ready, and when it is next due."""

    def __init__(self, runtime: StepRuntime, started: float) -> None:
        self.runtime, self.supervisor = runtime, Supervisor(runtime)
        self.inputs = [runtime.flow.queues.queues[name] for name in runtime.topology.inputs]
        self.thread: threading.Thread | None = None
        self.intake: QueueIntake | None = None
        self.manual_runs = 0
        """How many micro-batches a user has asked for that have yet to run."""
        self.ended_at = -math.inf
        self.is_heavy = False
        self.is_starved = False
        """True if it has no whole parcel yet. Its queues must then not block the steps that would complete one."""
        self.held_up_at: float | None = time.monotonic()
        """When it was last down, stopped or under back pressure. No row times out until it has caught up (None)."""
        self.due = self.first_due(started)
        """The next scheduled time, in seconds since 1970."""
        self._queues = runtime.flow.queues.queues
        self._timer: tuple[int, float | None] = -1, None
        self._ready: tuple[int, Collection[int]] = -1, ()
        self._corrected: tuple[int, list[QueueItem]] = -1, []
        """Cached answers, each with the version of the queues that it holds for."""

    @property
    def is_active(self) -> bool:
        return self.runtime.status == "running" or self.manual_runs > 0

    @property
    def is_catching_up(self) -> bool:
        return self.held_up_at is not None and time.monotonic() < self.held_up_at + _LONGEST_CATCH_UP

    def first_due(self, started: float) -> float | None:
        if (schedule := self.runtime.planned.step.schedule) is None:
            return None
        due, was = self.runtime.fact("due", (None, None))
        if due is None or was != repr(schedule):
            return started if schedule.every else schedule.after(started)
        return due if schedule.catch_up or due > started else schedule.after(started)

    def next_due(self) -> float | None:
        """The scheduled time after a firing now. It keeps to the interval, and skips any times that were missed."""
        schedule, now = self.runtime.planned.step.schedule, time.time()
        if schedule is None or self.due is None or self.due > now:
            return self.due
        return following if (following := schedule.after(self.due)) > now else schedule.after(now)

    def ready(self) -> Collection[int] | None:
        """The parcels that the step may take now. None means all."""
        topology = self.runtime.topology
        if not any(queue.items for queue in self.inputs):
            return ()
        if not (topology.awaited or topology.older_first):
            return None
        watched = (*topology.inputs, *topology.awaited, *topology.older_first)
        if (version := sum(self._queues[name].version for name in watched)) != self._ready[0]:
            ready = set[int]().union(*(queue.parcels for queue in self.inputs))
            for name in topology.awaited:
                ready -= self._queues[name].parcels.keys() & ready
            if topology.older_first:
                ready &= {min(parcel for name in topology.older_first for parcel in self._queues[name].parcels)}
            self._ready = version, ready or ()
        return self._ready[1]

    def overdue(self, alarm: WakeUpTimer) -> Collection[int]:
        """The parcels for which no rows have arrived within the step's `Batching.timeout`."""
        if (timeout := self.runtime.topology.batching.timeout) is None:
            return ()
        since, items = time.time() - timeout, [item for queue in self.inputs for item in queue.items.values()]
        recent = {parcel for item in items if item.created_at > since for parcel in item.parcels}
        alarm.set(min((item.created_at - since for item in items if item.created_at > since), default=math.inf))
        return {parcel for item in items for parcel in item.parcels} - recent or ()

    def oldest_parcel(self, among: Collection[int] | None) -> int:
        items = sorted((item for queue in self.inputs for item in queue.items.values()), key=lambda item: item.id)
        return next(parcel for item in items for parcel in item.parcels if among is None or parcel in among)

    def has_rows_from_before(self, moment: float) -> bool:
        return any(next(iter(queue.items.values())).created_at <= moment for queue in self.inputs if queue.items)

    def expired(self, alarm: WakeUpTimer) -> list[QueueItem]:
        if (age := self.runtime.topology.limits.expire) is None or time.monotonic() < self.supervisor.expiry_retry_at:
            return []
        found, since = list[QueueItem](), time.time() - age
        for queue in self.inputs:
            for item in (item for item in queue.items.values() if item.rows):
                if item.created_at > since:
                    alarm.set(item.created_at - since)
                    break
                found.append(item)
        return found

    def corrected(self) -> list[QueueItem]:
        """The first corrected records that wait for the step to read them."""
        name = self.runtime.topology.error_queues.get("error")
        if name is None or not isinstance(self.runtime.planned.step, CorrectsRecords):
            return []
        if (queue := self._queues[name]).version != self._corrected[0]:
            items = (item for item in queue.items.values() if item.retry_queue == CORRECTED)
            self._corrected = queue.version, list(islice(items, _MOST_CORRECTED))
        return self._corrected[1]

    def timer(self) -> float | None:
        """When the timer of the step's keyed state store is next due, if it has one."""
        runtime, flow = self.runtime, self.runtime.flow
        if runtime.topology.store is None or not isinstance(step := runtime.planned.step, KeyedStateStep):
            return None
        if (version := self._queues[runtime.topology.store].version) != self._timer[0]:
            view = replace(runtime.context, stores=DurableStores(flow.queues, flow.indexes))
            self._timer = version, step.next_timer(view)
        return self._timer[1]
