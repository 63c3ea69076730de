"""Submits tasks to Dask and waits for their results, until the run fails or the scheduler is lost."""

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import cloudpickle
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.errors import CancelledError
from headrace.runners.cluster.task import Broadcast, ClusterError, LostError, TaskResult, pick, pick_all, run_task
from headrace.sdk.context import Context

Work = Callable[[Any], Any]
"""A task's function, which is given the `PhaseExecutor` of the process that runs it."""

_TICK = 0.1
_LONGEST_SILENCE = 60
_LONGEST_SILENCE_AFTER_FAILURE = 5
_LONGEST_CLOSE = 15
# Dask never steals a task of this name from the worker that has its input.
_PICK = "split-shuffle"
_URGENT = 10**9


@dataclass(frozen=True)
class Handle:
    """A `RemoteRef` on Dask: a reference to a task's result, or to the item of that result under `key`."""

    future: Any
    """Dask's future, or the path of a file that holds the value."""
    key: Any = None
    worker: str | None = None
    attempt_id: bytes | None = None
    """The `attempt_id` of the result that the run has counted."""
    size: int = 0
    summary: "Handle | None" = None
    """A small item of the result, which can be fetched alone."""

    def item(self, result: TaskResult, key: object, size: int = 0) -> "Handle":
        """A handle to one item, once the result or its summary has been fetched."""
        return Handle(self.future, key, result.worker, result.attempt_id, size)


class Worker(NamedTuple):
    """A Dask worker, as the scheduler describes it."""

    address: str
    name: str
    threads: int
    memory: int
    last_seen: float
    """The time of its last heartbeat, by the scheduler's clock."""


class TaskClient:
    """A wrapper of the Dask client that submits tasks, waits interruptibly, and translates Dask's errors."""

    def __init__(self, client: Client, address: str, used_workers: set[str]) -> None:
        """The name of each worker that returns a result is added to `used_workers`."""
        self.client: Any = client
        self.only: str | None = None
        """The address of the one worker to use."""
        self.failure: BaseException | None = None
        """An error that ends all waiting once it is set."""
        self.used_workers = used_workers
        self._address = address
        self._is_cut_off = False
        self._broadcast: Future[Broadcast] | None = None

    def broadcast(self, broadcast: Broadcast, workers: Sequence[Worker]) -> None:
        """Copies the broadcast to every worker. Dask would otherwise send all tasks to the worker that has it."""
        future = self.submit(Broadcast, broadcast.fingerprint, broadcast.spec, key=_key("broadcast"), workers=self.only)
        self._broadcast = future
        loosely = {"allow_other_workers": not self.only, "priority": _URGENT}
        copies = [self.submit(id, future, key=_key(_PICK), workers=each.address, **loosely) for each in workers]
        self.ask(lambda: self.client.gather(copies))

    def submit(self, *call: Any, **options: Any) -> Any:
        with self._submitting():
            return self.client.submit(*call, pure=False, **options)

    def start(
        self, name: str, work: Work, priority: int = 0, summary: object = None, near: str | None = None
    ) -> Handle:
        """Starts a task, preferably on the worker `near`, or else on the one with its largest input.

        `summary` is the key of a small item of its result.
        """
        payload, inputs = pickle_work(work)
        near = self.only or near or max(inputs, key=lambda each: each.size, default=Handle(None)).worker
        options = {"workers": near, "allow_other_workers": bool(near and not self.only), "priority": priority}
        return self._submit_task(name, self._broadcast, payload, inputs, summary, options)

    def start_pinned(self, worker: str, lease: str, work: Work) -> Handle:
        return self._submit_task("in-order", lease, *pickle_work(work), None, {"workers": worker, "priority": _URGENT})

    def _submit_task(
        self, name: str, target: Any, payload: bytes, inputs: Sequence[Handle], summary: object, options: dict[str, Any]
    ) -> Handle:
        key, refs = _key(name), [TaskRef(each.future.key) for each in inputs]
        tasks = [Task(key, run_task, target if isinstance(target, str) else TaskRef(target.key), payload, *refs)]
        if summary is not None:
            tasks.append(Task(_key(_PICK), pick, TaskRef(key), summary))
        with self._submitting():
            graph = {task.key: task for task in tasks}
            whole, *summaries = self.client.get(graph, list(graph), sync=False, fifo_timeout="100ms", **options)
        return Handle(whole, summary=Handle(*summaries) if summaries else None)

    def extract(self, handles: Sequence[Handle]) -> list[Handle]:
        """Returns handles to the same values in one new result, which Dask can move without the rest of the old."""
        key, keys = _key(_PICK), [each.key for each in handles]
        task = Task(key, pick_all, pickle.dumps(keys), *(TaskRef(each.future.key) for each in handles))
        with self._submitting():
            [picked] = self.client.get({key: task}, [key], sync=False, priority=_URGENT)
        return [replace(each, future=picked, key=at) for at, each in enumerate(handles)]

    def results(self, handles: Sequence[Handle], is_cancelled: Callable[[], bool] = bool) -> list[TaskResult]:
        found: list[TaskResult] = (
            self.ask(lambda: self.client.gather(_futures(handles)), is_cancelled) if handles else []
        )
        self.used_workers.update(each.worker_name for each in found if each.worker_name)
        return found

    def summaries(self, handles: Sequence[Handle], is_cancelled: Callable[[], bool] = bool) -> list[TaskResult]:
        return self.results([each.summary or each for each in handles], is_cancelled)

    def workers(self) -> list[Worker]:
        workers = self._ask_scheduler(lambda: self.client.scheduler.identity(n_workers=-1))["workers"]
        return [
            Worker(address, str(each["name"]), each["nthreads"], each["memory_limit"] or 2**62, each["last_seen"])
            for address, each in workers.items()
        ]

    def addresses(self) -> set[str]:
        return set(self._ask_scheduler(self.client.nthreads))

    def ask(
        self, call: Callable[[], Awaitable[Any]], is_cancelled: Callable[[], bool] = bool, is_closing: bool = False
    ) -> Any:
        """Awaits a call of the client. With `is_closing`, it waits for a while even if the run has failed."""
        deadline = monotonic() + _LONGEST_CLOSE

        def check() -> None:
            if self.failure is not None and not is_closing:
                raise self.failure
            if is_cancelled() or (is_closing and monotonic() > deadline):
                raise CancelledError

        answer = self._wait_for(call, check)
        try:
            return answer.result()
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, OSError):
                # Raises if the scheduler does not answer either, so that no worker is blamed.
                self.addresses()
            raise self._explained(error) from None

    def _ask_scheduler(self, call: Callable[[], Awaitable[Any]]) -> Any:
        start = monotonic()

        def check() -> None:
            if monotonic() - start > (_LONGEST_SILENCE if self.failure is None else _LONGEST_SILENCE_AFTER_FAILURE):
                raise self._scheduler_lost()

        answer = self._wait_for(call, check)
        if answer.cancelled() or answer.exception():
            raise self._scheduler_lost()
        return answer.result()

    def _wait_for(self, call: Callable[[], Awaitable[Any]], check: Callable[[], None]) -> futures.Future[Any]:
        """Waits for a call. It is never cancelled, as one request may be fetching the results of other calls too."""

        async def asked() -> Any:
            """Within its own loop, a client's methods give coroutines."""
            return await call()

        answer = asyncio.run_coroutine_threadsafe(asked(), self.client.loop.asyncio_loop)
        while not futures.wait([answer], _TICK).done:
            if self._is_cut_off or self.client.status != "running":
                raise self._scheduler_lost()
            check()
        return answer

    @contextmanager
    def _submitting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._explained(error) from error

    def _explained(self, error: BaseException) -> ClusterError:
        if isinstance(error, KilledWorker):
            return ClusterError(
                f"one task has ended {error.allowed_failures + 1} workers, the last being {error.last_worker.name}\n"
                "They may have run out of memory: their logs tell. Give them more, or lower `batch_rows`."
            )
        stream = self.client.scheduler_comm
        if stream is None or stream.closed() or isinstance(error, futures.CancelledError):
            return self._scheduler_lost()
        if isinstance(error, OSError):
            return LostError(f"lost the connection to a part of the cluster at {self._address}")
        return ClusterError(f"Dask could not do its work: {type(error).__name__}: {error}")

    def _scheduler_lost(self) -> ClusterError:
        self._is_cut_off = True
        return ClusterError(f"lost the scheduler at {self._address}")


def pickle_work(work: Work) -> tuple[bytes, list[Handle]]:
    """Pickles a task's function. Also returns the handles in it, which are the task's inputs."""
    file = BytesIO()
    pickler = _TaskPickler(file)
    pickler.dump(work)
    return file.getvalue(), pickler.inputs


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.inputs: list[Handle] = []
        self._indexes: dict[int, int] = {}

    def persistent_id(self, value: object) -> tuple[Any, ...] | None:
        if not isinstance(value, Handle | Context | MemoryPool):
            return None
        if not isinstance(value, Handle):
            return ("context", value.step) if isinstance(value, Context) else ("pool",)
        if isinstance(value.future, Path):
            return "stored", value.future
        if (index := self._indexes.setdefault(id(value.future), len(self.inputs))) == len(self.inputs):
            self.inputs.append(value)
        return "input", index, value.key, value.attempt_id


def _futures(handles: Sequence[Handle]) -> list[Any]:
    return [each.future for each in handles]


def _key(name: str) -> str:
    return f"{name}-{os.urandom(16).hex()}"
