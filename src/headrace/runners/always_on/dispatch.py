"""Decides which steps take a turn, each in a thread. With nothing to do, it tells how long it can be left alone."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from headrace.data.errors import CancelledError, HeadraceError, PassingError
from headrace.flow.step import AwakeSource, FedSource, WholeInputStep
from headrace.runners.always_on import orders
from headrace.runners.always_on.depots import DurableDepots
from headrace.runners.always_on.intake import Intake
from headrace.runners.always_on.station import Plant, Station
from headrace.runners.always_on.worker import Worker
from headrace.runners.local.stations import blamed_on
from headrace.store.change import intents
from headrace.store.queues import Item, Queue

# After a turn, rows gather for so long, unless many wait already.
_LINGER, _WORTH_A_TURN = 0.05, 5_000
_HEAVY_BYTES = 2**20
_LONGEST_CATCH_UP = 60

Task = Callable[[], object]


@dataclass(eq=False)
class Post:
    """A step, as the dispatcher sees it."""

    station: Station
    worker: Worker
    thread: threading.Thread | None = None
    intake: Intake | None = None
    due: float | None = None
    """When its schedule next wants it, in seconds since 1970."""
    once: int = 0
    ended: float = -math.inf
    is_heavy: bool = False
    is_starved: bool = False
    """No parcel that it has is whole yet, so its queues must not hold up the steps that would complete one."""
    had_timer: bool = False
    was_first: bool = False
    timer: tuple[int, float | None] = (-1, None)
    """When its depot wants it, as of a version of that."""
    ready: tuple[int, Collection[int]] = (-1, ())
    """The parcels that it may take, as of a version of the queues."""


class Dispatcher:
    """Call its methods while holding `queues.changed`."""

    def __init__(self, plant: Plant, stations: Sequence[Station], first: Sequence[str], is_draining: bool) -> None:
        """The steps in `first` are run once, one after another, before all others start."""
        self.posts = {station.name: Post(station, Worker(station)) for station in stations}
        self.failure: BaseException | None = None
        self.is_idle = False
        self._plant, self._queues = plant, plant.queues.queues
        self._first = deque(first)
        self._is_draining = is_draining
        self._started = time.time()
        self._is_catching_up = True
        """After a restart, no row times out before those that it waits for have had their chance."""
        self._held: set[Post] = set()
        """An order waits for their turns to end."""
        self._wake = math.inf
        self._is_pending = False
        for post in self.posts.values():
            post.due = self._first_due(post)

    def dispatch(self) -> float:
        """Starts every turn that can be taken, and returns how many seconds it can then be left alone."""
        self._wake, self._is_pending = math.inf, False
        while self._first and not self._is_at_work(post := self.posts[self._first[0]]):
            if post.once == 0 and not post.was_first:
                post.once, post.was_first = 1, True
                break
            post.was_first = False
            self._first.popleft()
        for post in [self.posts[self._first[0]]] if self._first else reversed(self.posts.values()):
            if isinstance(post.station.planned.step, AwakeSource):
                self._keep_awake(post)
            elif post.thread is None and post not in self._held and (task := self._task_for(post)):
                self._begin(post, task)
        is_quiet = not (self._is_pending or any(map(self._keeps_busy, self.posts.values())))
        self.is_idle = is_quiet and not (self._is_catching_up or self._first)
        if self._is_catching_up and (is_quiet or time.time() > self._started + _LONGEST_CATCH_UP):
            self._is_catching_up, self._wake = False, 0
        return 0 if is_quiet and self._first else self._wake

    def take_orders(self) -> None:
        queues = self._plant.queues
        self._held = set()
        for order, answer in orders.pending(queues):
            posts = [self.posts[name] for name in orders.owners_of(queues, order) if name in self.posts]
            if any(post.thread for post in posts):
                self._held.update(posts)
                return
            try:
                answer(self._once(order.names) if order.verb == "once" else orders.carry_out(queues, order))
            except HeadraceError as error:
                answer(str(error))
            doubts = intents(queues)
            for post in posts:
                post.station.intent = doubts.get(post.station.name)
            self._plant.log.say("info", f"by hand: {order.verb} {', '.join(order.names)}")

    def stuck(self, is_idle: bool = False) -> str | None:
        """Why waiting on would not help. A firing that failed counts only once all else is done."""
        for name, post in self.posts.items():
            if post.worker.is_stuck and (is_idle or post.worker.is_out_of_tries):
                return f"step {name}: {post.worker.trouble}"
        return None

    def _once(self, names: Sequence[str]) -> int:
        for name in names:
            if name not in self.posts or self.posts[name].station.status == "disabled":
                raise HeadraceError(f"step {name} is disabled")
            self.posts[name].once += 1
        return len(names)

    def stop_intake(self) -> None:
        for post in self.posts.values():
            if post.intake is not None:
                post.intake.stopping.set()

    def _is_at_work(self, post: Post) -> bool:
        return post.thread is not None or post.once > 0

    def _keeps_busy(self, post: Post) -> bool:
        if post.intake is None or post.thread is None:
            return post.thread is not None
        return post.intake.is_draining and not (post.intake.is_pressed and self._is_pressed(post, is_source=True))

    def _first_due(self, post: Post) -> float | None:
        if (schedule := post.station.planned.step.schedule) is None:
            return None
        due, was = post.station.fact("due", (None, None))
        if due is None or was != repr(schedule):
            return self._started if schedule.every else schedule.after(self._started)
        return due if schedule.catch_up or due > self._started else schedule.after(self._started)

    def _task_for(self, post: Post) -> Task | None:
        station, worker, now = post.station, post.worker, time.monotonic()
        if station.intent is None and (expired := self._expired(post)):
            return partial(worker.expire, expired)
        is_on = station.status == "running" or post.once > 0
        parcels, is_overdue = self._ready(post)
        has_rows = any(self._queues[name].items for name in station.wires.inputs) and parcels != ()
        post.is_starved = is_on and not has_rows
        if station.intent is None and not is_on:
            return None
        has_work = has_rows or post.once > 0 or station.intent is not None
        if now < worker.not_before and (has_work or not station.wires.inputs or station.wires.depot):
            self._later(worker.not_before - now, is_pending=True)
            return None
        if station.intent is not None:
            return partial(self._settle, post)
        if post.once == 0 and self._is_pressed(post, is_source=not station.wires.inputs):
            return None
        if not (has_rows and post.had_timer) and self._timer_is_due(post):
            post.had_timer, post.once = True, max(0, post.once - 1)
            return worker.on_time
        post.had_timer = False
        if station.is_fired_by_hand:
            return self._firing(post)
        if not has_rows:
            post.once = 0
            return None
        return self._turn_at_rows(post, parcels, is_overdue)

    def _turn_at_rows(self, post: Post, parcels: Collection[int] | None, is_overdue: bool) -> Task | None:
        station, step = post.station, post.station.planned.step
        queues = [self._queues[name] for name in station.wires.inputs]
        if post.once == 0 and (wait := post.ended + _LINGER - time.monotonic()) > 0:
            self._later(wait, is_pending=True)
            return None
        if self._depot_is_in_use(post) or (isinstance(step, FedSource) and self._plant.space.is_short()):
            self._later(1, is_pending=True)
            return None
        is_large = isinstance(step, FedSource) or sum(queue.size for queue in queues) > _HEAVY_BYTES
        post.is_heavy = is_large and not (step.acts or any(True for _ in step.uses(station.context)))
        heavy = sum(each.is_heavy and each.thread is not None for each in self.posts.values())
        if post.is_heavy and heavy >= station.context.engine.parallelism:
            self._later(1, is_pending=True)
            return None
        if post.once > 0:
            post.once -= 1
            oldest = sorted((item for queue in queues for item in queue.items.values()), key=lambda item: item.id)
            parcels = {next(each for item in oldest for each in item.parcels if parcels is None or each in parcels)}
        return partial(post.worker.work, parcels, is_overdue)

    def _firing(self, post: Post) -> Task | None:
        if post.once == 0 and (post.due is None or (self._is_draining and post.due > self._started)):
            return None
        if post.once == 0 and post.due is not None and (wait := post.due - time.time()) > 0:
            self._later(wait)
            return None
        if self._plant.space.is_short():
            self._later(1, is_pending=True)
            return None
        schedule, now, due = post.station.planned.step.schedule, time.time(), post.due
        if schedule is not None and due is not None and due <= now:
            # It keeps its beat, but makes up for none that it missed.
            due = following if (following := schedule.after(due)) > now else schedule.after(now)

        def fire() -> None:
            if post.worker.fire(due):
                post.due, post.once = due, max(0, post.once - 1)

        return fire

    def _settle(self, post: Post) -> None:
        if post.worker.settle() and post.station.planned.makes_parcels:
            post.due, post.once = self._first_due(post), post.once * (post.worker.trouble is None)

    def _ready(self, post: Post) -> tuple[Collection[int] | None, bool]:
        """The parcels that it may take, or None for all; and whether it has given up waiting for the rest of them."""
        wires, step = post.station.wires, post.station.planned.step
        own = [self._queues[name] for name in wires.inputs]
        if not wires.awaited:
            return None, False
        if not any(queue.items for queue in own):
            return (), False
        if (version := sum(self._queues[name].version for name in (*wires.inputs, *wires.awaited))) != post.ready[0]:
            ready = set[int]().union(*(queue.parcels for queue in own))
            for name in wires.awaited:
                ready -= self._queues[name].parcels.keys() & ready
            post.ready = version, ready or ()
        if post.ready[1] or not isinstance(step, WholeInputStep) or (patience := step.patience()) is None:
            return post.ready[1], False
        return self._given_up(own, patience), True

    def _given_up(self, own: Sequence[Queue], patience: float) -> Collection[int]:
        """The parcels of which nothing has come for so long."""
        since, items = time.time() - patience, [item for queue in own for item in queue.items.values()]
        if (wait := min(item.born for item in items) - since) > 0 or self._is_catching_up:
            self._later(max(wait, _LINGER))
            return ()
        recent = {parcel for item in items if item.born > since for parcel in item.parcels}
        self._later(1)
        return {parcel for item in items for parcel in item.parcels} - recent or ()

    def _is_pressed(self, post: Post, is_source: bool) -> bool:
        takers = self._plant.wiring.takers
        return any(
            self._plant.is_full(name)
            and (is_source or not (takers[name] in self.posts and self.posts[takers[name]].is_starved))
            for names in post.station.wires.outputs.values()
            for name in names
        )

    def _expired(self, post: Post) -> list[Item]:
        if (age := post.station.wires.limits.expire) is None or time.monotonic() < post.worker.expires_not_before:
            return []
        found, since = list[Item](), time.time() - age
        for name in post.station.wires.inputs:
            for item in (item for item in self._queues[name].items.values() if item.rows):
                if item.born > since:
                    self._later(item.born - since)
                    break
                found.append(item)
        return found

    def _timer_is_due(self, post: Post) -> bool:
        station = post.station
        if station.wires.depot is None or (self._is_catching_up and post.once == 0):
            return False
        if (version := self._queues[station.wires.depot].version) != post.timer[0]:
            view = replace(station.context, depots=DurableDepots(self._plant.queues, self._plant.entries))
            post.timer = version, station.planned.step.due(view)
        if (due := post.timer[1]) is None:
            return False
        if (wait := due - time.time()) > 0 or (wait := post.ended + _LINGER - time.monotonic()) > 0:
            self._later(wait, is_pending=due <= time.time())
        return wait <= 0 and not self._depot_is_in_use(post)

    def _depot_is_in_use(self, post: Post) -> bool:
        depot = post.station.wires.depot
        return depot is not None and any(
            each.thread and each.station.wires.depot == depot for each in self.posts.values()
        )

    def _later(self, seconds: float, is_pending: bool = False) -> None:
        """With `is_pending`, there is work that only waits for its time."""
        self._wake = min(self._wake, seconds)
        self._is_pending |= is_pending

    def _keep_awake(self, post: Post) -> None:
        is_on = post.station.status == "running"
        if post.thread is not None:
            if post.intake is not None and not (is_on or post.intake.is_draining):
                post.intake.stopping.set()
        elif (wait := post.worker.not_before - time.monotonic()) > 0:
            self._later(wait, is_pending=True)
        elif post.once > 0 or (is_on and not (self._is_draining and post.intake is not None)):
            post.intake = Intake(post.station, self._is_draining or post.once > 0)
            post.once = 0
            self._begin(post, partial(self._serve, post, post.intake))

    def _serve(self, post: Post, intake: Intake) -> None:
        step = post.station.planned.step
        assert isinstance(step, AwakeSource), "only those have an intake"
        with blamed_on(post.station.name):
            try:
                step.serve(intake, post.station.context)
            except PassingError:
                post.worker.not_before, post.intake = time.monotonic() + 1, None

    def _begin(self, post: Post, task: Task) -> None:
        def run() -> None:
            try:
                task()
            except CancelledError:
                pass
            except BaseException as error:
                self.failure = self.failure or error
            with self._plant.queues.changed:
                waiting = sum(self._queues[name].rows for name in post.station.wires.inputs)
                is_hurried = waiting >= _WORTH_A_TURN or post.worker.has_left_rows
                post.thread, post.ended = None, -math.inf if is_hurried else time.monotonic()
                self._plant.queues.changed.notify_all()

        post.is_starved = False
        post.thread = threading.Thread(target=run, name=post.station.name, daemon=True)
        post.thread.start()
