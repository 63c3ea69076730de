"""The resources that all steps of an always-on flow share."""

import shutil
import time
from pathlib import Path

from headrace.commit.journal import Journal
from headrace.plan.plan import Plan
from headrace.runners.always_on.keyed_stores import StoreIndexes
from headrace.runners.always_on.metrics import GateMetrics
from headrace.runners.always_on.topology import Topology
from headrace.runners.core.run_log import RunLog
from headrace.sdk.jobs import Jobs
from headrace.settings.service import OpenServices
from headrace.state.queues import Queues

_MAX_RESERVED_BYTES = 256 * 10**6
_CHECK_EVERY = 0.01


class DiskSpace:
    """Watches the free space on the queues' disk. Intake stops early, as processing the backlog needs space too."""

    def __init__(self, folder: Path, log: RunLog) -> None:
        self._folder, self._log = folder, log
        self._checked_at = 0.0
        self._is_low = False

    def is_low(self) -> bool:
        if (now := time.monotonic()) - self._checked_at > _CHECK_EVERY:
            self._checked_at, disk = now, shutil.disk_usage(self._folder)
            was_low, self._is_low = self._is_low, disk.free < min(_MAX_RESERVED_BYTES, disk.total // 10)
            if self._is_low and not was_low:
                self._log.say("warning", f"only {disk.free / 10**6:,.0f} MB are free for the queues, so intake stops")
            elif was_low and not self._is_low:
                self._log.say("info", "the queues' disk has room again")
        return self._is_low


class FlowRuntime:
    """A running always-on flow: its plan, queues, topology, services and metrics."""

    def __init__(
        self,
        plan: Plan,
        name: str,
        run_id: int,
        queues: Queues,
        metrics: GateMetrics,
        log: RunLog,
        journal: Journal,
        jobs: Jobs,
    ) -> None:
        self.plan, self.name, self.run_id, self.queues = plan, name, run_id, queues
        self.metrics, self.log, self.journal, self.jobs = metrics, log, journal, jobs
        self.topology = Topology(plan)
        self.indexes = StoreIndexes(queues)
        self.services = OpenServices(plan.secrets)
        self.disk = DiskSpace(queues.folder, log)
        self.are_steps_stopped = False
        """True if running steps count as stopped in this process, which leaves their stored statuses as they are."""
        self._is_full: dict[str, tuple[int, bool]] = {}
        """Cached answers for hops with blocked parcels, each with the version of the queues that it holds for."""

    def is_full(self, hop: str) -> bool:
        """True if a hop's queue is at its limit. Parcels blocked by failed rows do not count, or all would stall."""
        queues, limits = self.queues.queues, self.topology.limits[hop]
        if not limits.are_reached(max(queues[hop].rows, len(queues[hop].items)), queues[hop].size):
            return False
        consumer = self.topology.steps.get(self.topology.consumers[hop])
        failed = [queues[name] for name in (consumer.awaited_failures if consumer else ()) if queues[name].items]
        if not failed:
            return True
        with self.queues.changed:
            if self._is_full.get(hop, (-1,))[0] != (version := sum(each.version for each in (queues[hop], *failed))):
                held = set[int]().union(*(queue.parcels for queue in failed))
                items = [item for item in queues[hop].items.values() if not held.issuperset(item.parcels)]
                rows, size = sum(item.rows for item in items), sum(item.size for item in items)
                self._is_full[hop] = version, limits.are_reached(max(rows, len(items)), size)
            return self._is_full[hop][1]


def intake_owner(step: str) -> str:
    return f"{step}./intake"
