"""The scheduler of an always-on flow."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import partial

from headrace.data.errors import CancelledError, HeadraceError, TransientError
from headrace.runners.always_on import commands
from headrace.runners.always_on.flow_runtime import FlowRuntime
from headrace.runners.always_on.queue_writer import QueueIntake
from headrace.runners.always_on.slot import SchedulerSlot, WakeUpTimer
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.core.operators import blamed_on
from headrace.sdk.always_on import StreamingSource
from headrace.sdk.sources import FedSource
from headrace.storage import landlock

# After a micro-batch, a step lets rows gather for this many seconds, unless this many are waiting already.
_LINGER, _ENOUGH_ROWS = 0.05, 5_000
_HEAVY_BYTES = 2**20

Task = Callable[[], object]


class Dispatcher:
    """Decides which steps run next, and starts a thread for each. Call its methods while holding `queues.changed`."""

    def __init__(
        self, flow: FlowRuntime, runtimes: Sequence[StepRuntime], first: Sequence[str], is_draining: bool
    ) -> None:
        """The steps in `first` are run once, one after another, before all others start."""
        self._started = time.time()
        self.slots = {runtime.name: SchedulerSlot(runtime, self._started) for runtime in runtimes}
        self.failure: BaseException | None = None
        self.is_idle = False
        self._flow = flow
        self._first = deque(self.slots[name] for name in first)
        self._leader: SchedulerSlot | None = None
        self._is_draining = is_draining
        self._paused: set[SchedulerSlot] = set()
        """The steps that may start no micro-batch, because a command is waiting for them to be idle."""
        self._alarm = WakeUpTimer()

    def dispatch(self) -> float:
        """Starts every task that can run now, and returns the most seconds that may pass before the next call."""
        self._alarm = WakeUpTimer()
        if self._leader is None or not (self._leader.thread or self._leader.manual_runs):
            self._leader = self._first.popleft() if self._first else None
            if self._leader is not None:
                self._leader.manual_runs += 1
        # Downstream steps go first, because back pressure depends on whether they are starved.
        for slot in [self._leader] if self._leader else reversed(self.slots.values()):
            if isinstance(slot.runtime.planned.step, StreamingSource):
                self._dispatch_streaming(slot)
            elif slot.thread is None and slot not in self._paused and (task := self._task_for(slot)):
                self._start_thread(slot, task)
        is_quiet = not (self._alarm.is_pending or any(map(self._keeps_busy, self.slots.values())))
        self.is_idle = is_quiet and self._leader is None
        return _LINGER if is_quiet and self._leader else self._alarm.seconds

    def run_commands(self) -> None:
        queues, self._paused = self._flow.queues, set()
        for command, answer in commands.pending(queues):
            slots = [self.slots[name] for name in commands.steps_to_pause(queues, command) if name in self.slots]
            # A streaming source keeps its thread for as long as it runs.
            if any(slot.thread and not (slot.intake and slot.runtime.status == "running") for slot in slots):
                self._paused.update(slots)
                return
            for slot in slots:
                slot.runtime.leftovers = {}
            try:
                answer(self._run_once(command.names) if command.verb == "once" else commands.execute(queues, command))
                self._flow.log.say("info", f"by hand: {command.verb} {', '.join(command.names)}")
            except HeadraceError as error:
                answer(str(error))

    def stuck_reason(self, is_idle: bool = False) -> str | None:
        """The error of a step for which waiting would not help. A failed firing counts only once the flow is idle."""
        for name, slot in self.slots.items():
            if slot.supervisor.is_stuck and (is_idle or slot.supervisor.is_out_of_tries):
                return f"step {name}: {slot.supervisor.last_error}"
        return None

    def stop_intake(self) -> None:
        for slot in self.slots.values():
            if slot.intake is not None:
                slot.intake.stopping.set()

    def _run_once(self, names: Sequence[str]) -> int:
        for name in names:
            if name not in self.slots or self.slots[name].runtime.status == "disabled":
                raise HeadraceError(f"step {name} is disabled")
            self.slots[name].manual_runs += 1
        return len(names)

    def _keeps_busy(self, slot: SchedulerSlot) -> bool:
        if slot.intake is None or slot.thread is None:
            return slot.thread is not None
        return slot.intake.is_draining and not (slot.intake.has_back_pressure and self._has_back_pressure(slot))

    def _task_for(self, slot: SchedulerSlot) -> Task | None:
        runtime, supervisor, now = slot.runtime, slot.supervisor, time.monotonic()
        if runtime.intent is None and (expired := slot.expired(self._alarm)):
            return partial(supervisor.expire, expired)
        parcels = slot.ready()
        slot.is_starved = slot.is_active and parcels == ()
        if runtime.intent is None and not (slot.manual_runs or (slot.is_active and not self._has_back_pressure(slot))):
            slot.held_up_at = now
            return None
        corrected = slot.corrected()
        has_work = runtime.intent or parcels != () or not slot.inputs or runtime.topology.store or corrected
        if now < supervisor.retry_at and has_work:
            slot.held_up_at = now
            self._alarm.set(supervisor.retry_at - now, is_pending=True)
            return None
        if runtime.intent is not None:
            return partial(self._recover_commit, slot)
        if corrected:
            return partial(supervisor.read_corrected, corrected)
        if runtime.is_triggered:
            return self._firing_task(slot)
        if runtime.topology.store is not None and (task := self._timer_task(slot, has_rows=parcels != ())):
            return task
        if parcels == ():
            slot.manual_runs = 0
            return None
        return self._processing_task(slot, parcels, is_overdue=False)

    def _timer_task(self, slot: SchedulerSlot, has_rows: bool) -> Task | None:
        """The task for a due timer or an overdue parcel. Rows that came in time, or were held up, go first."""
        if slot.is_catching_up and not self._is_more_coming(slot):
            slot.held_up_at = None
        due, overdue = slot.timer(), () if has_rows else slot.overdue(self._alarm)
        is_due = due is not None and due <= time.time()
        if due is not None and not is_due:
            self._alarm.set(due - time.time())
        if not (is_due or overdue) or (has_rows and due and slot.has_rows_from_before(due)):
            return None
        if (slot.is_catching_up and not slot.manual_runs) or self._store_is_in_use(slot):
            self._alarm.set(_LINGER, is_pending=True)
            return None
        if not is_due:
            return self._processing_task(slot, overdue, is_overdue=True)
        if self._lingers(slot):
            return None
        slot.manual_runs = max(0, slot.manual_runs - 1)
        return slot.supervisor.on_timer

    def _is_more_coming(self, slot: SchedulerSlot) -> bool:
        """True if rows may still reach the step. A metro line's exit has no hop, so for it every queue counts."""
        consumers, queues, topology = self._flow.topology.consumers, self._flow.queues.queues, slot.runtime.topology
        hops = (*topology.upstream, *topology.inputs) if topology.inputs else consumers
        others = (self.slots.get(consumers[name]) for name in hops if queues[name].items)
        return any(other and other.is_active and not other.is_starved for other in others)

    def _processing_task(self, slot: SchedulerSlot, parcels: Collection[int] | None, is_overdue: bool) -> Task | None:
        runtime, step = slot.runtime, slot.runtime.planned.step
        if self._lingers(slot):
            return None
        is_large = isinstance(step, FedSource) or sum(queue.size for queue in slot.inputs) > _HEAVY_BYTES
        slot.is_heavy = is_large and not (step.acts or runtime.planned.services())
        heavy = sum(each.is_heavy and each.thread is not None for each in self.slots.values())
        if (
            self._store_is_in_use(slot)
            or (isinstance(step, FedSource) and self._flow.disk.is_low())
            or (slot.is_heavy and heavy >= runtime.context.engine.parallelism)
        ):
            self._alarm.set(1, is_pending=True)
            return None
        if slot.manual_runs > 0:
            slot.manual_runs, parcels = slot.manual_runs - 1, {slot.oldest_parcel(parcels)}
        return partial(slot.supervisor.process, parcels, is_overdue)

    def _lingers(self, slot: SchedulerSlot) -> bool:
        wait = slot.ended_at + _LINGER - time.monotonic()
        if lingers := wait > 0 and slot.manual_runs == 0:
            self._alarm.set(wait, is_pending=True)
        return lingers

    def _firing_task(self, slot: SchedulerSlot) -> Task | None:
        if slot.manual_runs == 0 and (slot.due is None or (self._is_draining and slot.due > self._started)):
            return None
        if slot.manual_runs == 0 and slot.due is not None and (wait := slot.due - time.time()) > 0:
            self._alarm.set(wait)
            return None
        if self._flow.disk.is_low():
            self._alarm.set(1, is_pending=True)
            return None

        def fire(due: float | None, manual_runs: int) -> None:
            if slot.supervisor.fire(due):
                with self._flow.queues.changed:
                    slot.due, slot.manual_runs = due, slot.manual_runs - manual_runs

        return partial(fire, slot.next_due(), min(1, slot.manual_runs))

    def _recover_commit(self, slot: SchedulerSlot) -> None:
        """Resolves an in-doubt commit. A firing that took effect counts as a manual run only if this process ran it."""
        own_runs = 0 if slot.supervisor.last_error is None else 1
        if slot.supervisor.recover_commit() and slot.runtime.is_triggered:
            with self._flow.queues.changed:
                slot.due, slot.manual_runs = slot.first_due(self._started), max(0, slot.manual_runs - own_runs)

    def _has_back_pressure(self, slot: SchedulerSlot) -> bool:
        consumers = self._flow.topology.consumers
        return any(
            self._flow.is_full(name)
            and not (slot.inputs and consumers[name] in self.slots and self.slots[consumers[name]].is_starved)
            for names in slot.runtime.topology.outputs.values()
            for name in names
        )

    def _store_is_in_use(self, slot: SchedulerSlot) -> bool:
        store = slot.runtime.topology.store
        return bool(store) and any(each.thread and each.runtime.topology.store == store for each in self.slots.values())

    def _dispatch_streaming(self, slot: SchedulerSlot) -> None:
        is_running = slot.runtime.status == "running"
        if slot.thread is not None:
            if slot.intake is not None and not (is_running or slot.intake.is_draining):
                slot.intake.stopping.set()
        elif (wait := slot.supervisor.retry_at - time.monotonic()) > 0:
            self._alarm.set(wait, is_pending=True)
        elif slot.manual_runs > 0 or (is_running and not (self._is_draining and slot.intake is not None)):
            slot.intake = QueueIntake(slot.runtime, self._is_draining or slot.manual_runs > 0)
            slot.manual_runs = 0
            self._start_thread(slot, partial(self._serve, slot, slot.intake))

    def _serve(self, slot: SchedulerSlot, intake: QueueIntake) -> None:
        step = slot.runtime.planned.step
        assert isinstance(step, StreamingSource), "only a streaming source has an intake"
        with blamed_on(slot.runtime.name):
            try:
                step.serve(intake, slot.runtime.context)
            except TransientError:
                slot.supervisor.retry_at, slot.intake = time.monotonic() + 1, None

    def _start_thread(self, slot: SchedulerSlot, task: Task) -> None:
        def run() -> None:
            try:
                landlock.restrict_thread()
                task()
            except CancelledError:
                pass
            except BaseException as error:
                self.failure = self.failure or error
            with self._flow.queues.changed:
                is_hurried = sum(queue.rows for queue in slot.inputs) >= _ENOUGH_ROWS or slot.supervisor.has_left_rows
                slot.thread, slot.ended_at = None, -math.inf if is_hurried else time.monotonic()
                self._flow.queues.changed.notify_all()

        slot.is_starved = False
        slot.thread = threading.Thread(target=run, name=slot.runtime.name, daemon=True)
        slot.thread.start()
