"""An object that lives on one worker for as long as its client wants it, and is then closed."""

import asyncio
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import cloudpickle

from headrace.data.errors import CancelledError
from headrace.runners.cluster.dispatch import Dispatch, Worker
from headrace.runners.cluster.task import LostError, Made, making, serving


class Closable(Protocol):
    def close(self) -> object: ...


Object = TypeVar("Object", bound=Closable)
Result = TypeVar("Result")

_leased: dict[str, Any] = {}


class Lease(Generic[Object]):
    """The client's side."""

    def __init__(self, dispatch: Dispatch, worker: Worker) -> None:
        self.name = f"lease-{os.urandom(16).hex()}"
        self.worker = worker
        self.is_taken = False
        self._dispatch = dispatch
        self._holder = None

    def take(self, make: Callable[[], Object]) -> None:
        dispatch, name = self._dispatch, self.name
        self._holder = dispatch.submit(_Holder, name, key=name, workers=self.worker.address, actor=True)
        self._ask(lambda: dispatch.client.gather(self._holder))
        self._run(lambda: _house(name, make()))
        dispatch.took_part.add(self.worker.name)
        self.is_taken = True

    def visit(self, work: Callable[[Object], Result], **waiting: Any) -> Result:
        """Dask never repeats it."""
        name = self.name
        return self._run(lambda: work(leased(name)), **waiting)

    def release(self) -> None:
        self._holder, self.is_taken = None, False

    def lost(self) -> LostError:
        return LostError(f"worker {self.worker.name} was lost, with the work that it did alone")

    def _run(self, work: Callable[[], Result], **waiting: Any) -> Result:
        address, payload = self.worker.address, cloudpickle.dumps(work)
        answers = self._ask(lambda: self._dispatch.client.run(_answer, payload, workers=[address]), **waiting)
        made: Made = pickle.loads(answers[address])
        result: Result = made.at()
        return result

    def _ask(self, call: Callable[[], Any], **waiting: Any) -> Any:
        try:
            return self._dispatch.ask(call, self._is_gone, **waiting)
        except LostError:
            raise self.lost() from None

    def _is_gone(self) -> bool:
        """The scheduler would try for long to reach it."""
        if self.worker.address not in self._dispatch.addresses():
            raise self.lost()
        return False


class _Holder:
    """A Dask actor, which Dask drops when its client lets go of it or is gone."""

    def __init__(self, name: str) -> None:
        weakref.finalize(self, _evict, name)


def _house(name: str, made: Closable) -> None:
    _leased[name] = made


def leased(name: str) -> Any:
    if name not in _leased:
        raise CancelledError
    return _leased[name]


async def _answer(payload: bytes, dask_worker: Any) -> bytes:
    serving.set(dask_worker)

    def called() -> bytes:
        with making() as made:
            made.value = pickle.loads(payload)()
        return pickle.dumps(made)

    return await asyncio.to_thread(called)


def _evict(name: str) -> None:
    """Not in the worker's loop, which must go on. At its exit no thread can be started."""
    if (found := _leased.pop(name, None)) is not None:
        if threading.main_thread().is_alive():
            threading.Thread(target=found.close).start()
        else:
            found.close()
