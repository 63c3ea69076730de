"""The two places that can have a seat, as the client works with them."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import cloudpickle

from headrace.data.errors import CancelledError, HeadraceError
from headrace.runners.cluster.dispatch import Dispatch, Handle, Work, Worker, packed
from headrace.runners.cluster.floor import Course
from headrace.runners.cluster.seat import Seat
from headrace.runners.cluster.task import Kit, LostError, Made, done, making
from headrace.runners.cluster.tenant import Lease, News, Tenant, visit
from headrace.runners.local.shared import Shared
from headrace.runners.local.waves import Wave

Result = TypeVar("Result")

_LONGEST_CLOSE = 15


class ClientSpot:
    def __init__(self, dispatch: Dispatch, seat: Seat) -> None:
        self._dispatch = dispatch
        self._seat = seat

    def call(self, work: Callable[[Seat], Result]) -> Result:
        return work(self._seat)

    def feed(self, step: str, name: str, batches: Sequence[Handle]) -> None:
        self._seat.feed(step, name, self._fetched(batches))

    def carry(self, wave: Wave, stream: int, leg: int, course: Course) -> Handle:
        with making() as made:
            made.value = self._seat.carry(wave, self._fetched(course))
        return Handle(made)

    def end_stream(self, stream: int) -> None:
        """Its legs were carried by the stream's own threads."""

    def _fetched(self, value: object) -> Any:
        payload, given = packed(lambda _seat: value)
        return done(self._seat, payload, self._dispatch.results(given))


class WorkerSpot:
    def __init__(self, dispatch: Dispatch, worker: Worker, shared: Shared) -> None:
        self.worker = worker
        self._dispatch = dispatch
        self._shared = shared
        self._name = f"tenant-{os.urandom(16).hex()}"
        self._lease = None
        self._hearing = threading.Lock()
        self._is_listening = False

    def lease(self, kit: Kit) -> None:
        folders = [each for each in sys.path if each and not each.startswith((sys.prefix, sys.base_prefix))]
        options = {"key": self._name, "workers": self.worker.address, "actor": True}
        self._lease = self._dispatch.submit(Lease, self._name, kit, folders, **options)
        self._dispatch.ask(lambda: self._dispatch.client.gather(self._lease))
        self._dispatch.took_part.add(self.worker.name)

    def begin(self, phase: int) -> None:
        self.visit(lambda tenant: tenant.begin(phase))
        self._is_listening = True

    def call(self, work: Callable[[Seat], Result]) -> Result:
        def entered(tenant: Tenant) -> Result:
            tenant.seat.enter()
            return work(tenant.seat)

        return self.visit(entered)

    def feed(self, step: str, name: str, batches: Sequence[Handle]) -> None:
        for made in self._dispatch.results([self._start(lambda seat: seat.feed(step, name, batches))]):
            made.at()

    def carry(self, wave: Wave, stream: int, leg: int, course: Course) -> Handle:
        number = wave.number
        return self._start(lambda seat: seat.carry_in_turn(stream, number, leg, course))

    def end_stream(self, stream: int) -> None:
        self.call(lambda seat: seat.end_stream(stream))
        self.listen()

    def commit(self) -> None:
        with self._hearing:
            self._heed(self.visit(Tenant.commit))

    def _start(self, work: Work) -> Handle:
        return self._dispatch.start_once(self.worker.address, self._name, work)

    def visit(self, work: Callable[[Tenant], Result], **waiting: Any) -> Result:
        address, payload = self.worker.address, cloudpickle.dumps(work)
        try:
            answers = self._dispatch.ask(
                lambda: self._dispatch.client.run(visit, self._name, payload, workers=[address]), **waiting
            )
        except LostError:
            raise self.lost() from None
        made: Made = pickle.loads(answers[address])
        result: Result = made.at()
        return result

    def lost(self) -> LostError:
        return LostError(f"worker {self.worker.name} was lost, with the steps that ran on it alone")

    def listen(self) -> None:
        """Writes what its steps have logged, and notes what they have done for good."""
        with self._hearing:
            if self._is_listening:
                self._heed(self.visit(Tenant.news))

    def close(self) -> bool:
        """Undoes what it has not committed. False if it could not be reached: it then does that by itself."""
        is_reached = False
        with self._hearing, suppress(HeadraceError, CancelledError):
            self._is_listening = False
            if self._lease is not None:
                self._heed(self.visit(Tenant.close, seconds=_LONGEST_CLOSE, heeds_fault=False))
            is_reached = True
        self._lease = None
        return is_reached

    def _heed(self, news: News) -> None:
        self._shared.plan.secrets.add_all(news.secrets)
        for sentence in news.lasting:
            self._shared.services.note_lasting(sentence)
        for line in news.lines:
            self._shared.log.write(*line)
