"""The functions that Dask runs, and the results that they return.

Work travels as bytes, so the scheduler imports only this module. A failure is a result like any other: Dask would log
an exception with the task's arguments, which are users' rows and secrets.
"""

import os
import pickle
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from distributed import Worker, get_worker, secede

from headrace.data.errors import CancelledError, FlowError, HeadraceError, RunError, StepError, file_and_reason
from headrace.storage.participant import CommitRefusedError

Line = tuple[Any, str | None, Any]
"""The arguments of `Log.write`."""

task_log: ContextVar[list[Line]] = ContextVar("task_log")
"""The lines that the current task has logged."""

current_worker: ContextVar[Worker] = ContextVar("current_worker")
"""The current worker. Dask's `get_worker` finds it only within a task."""

leases: dict[str, Any] = {}
"""The objects that clients have leased on this worker, by the name of the lease."""


class ClusterError(StepError):
    """A failure of the cluster itself, for which no step is to blame."""


class LostError(ClusterError):
    """A loss of rows or state that Dask cannot recompute exactly."""


class WorkerError(Exception):
    """A traceback from a worker, as the cause of the error that is raised on the client."""


class Failure(NamedTuple):
    """A picklable description of an exception, which might not itself survive pickling."""

    kind: type[BaseException]
    arguments: tuple[Any, ...]
    trace: str | None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        from headrace.compute.shuffle import NotDistributableError

        cause = error.__cause__ or error
        trace = None if isinstance(cause, HeadraceError | OSError) else "".join(traceback.format_exception(cause))
        kinds = FlowError, LostError, ClusterError, StepError, CommitRefusedError, CancelledError, NotDistributableError
        for kind in kinds:
            if isinstance(error, kind):
                return cls(kind, error.args, trace)
        text = str(error) if isinstance(error, HeadraceError) else f"{type(error).__name__}: {error}"
        return cls(RunError, (file_and_reason(error) if isinstance(error, OSError) else text,), trace)

    def error(self) -> BaseException:
        error = self.kind(*self.arguments)
        error.__cause__ = None if self.trace is None else WorkerError(self.trace)
        return error


class TaskResult:
    """The result of a task: its value or its failure, its log lines, and the worker that ran it."""

    def __init__(self) -> None:
        self.value: Any = None
        self.failure: Failure | None = None
        self.lines: list[Line] = []
        self.worker: str | None = None
        self.worker_name: str | None = None
        self.attempt_id = os.urandom(8)
        """A random id that differs each time that the task is run."""

    def __sizeof__(self) -> int:
        """The value's size, by which Dask places, moves and spills the result."""
        from headrace.runners.cluster.sizes import estimated_size

        return estimated_size(self.value)

    def get(self, key: Any = None) -> Any:
        if self.failure is not None:
            raise self.failure.error()
        return self.value if key is None else self.value[key]


class TaskExecutor(Protocol):
    """The interface of a `PhaseExecutor` that running a task needs."""

    @property
    def is_volatile(self) -> bool:
        """True if a task may give other rows when it is run again."""

    def context_of(self, step: str) -> Any: ...

    def pool(self) -> Any: ...

    def enter(self) -> None: ...


@cache
def fingerprint() -> dict[str, str]:
    """Identifies this build. Two commits can have one version, and Polars' hashes may differ by processor."""
    import polars as pl

    top, code = Path(__file__).parents[2], sha256()
    for path in sorted(top.rglob("*.py")):
        code.update(path.read_bytes())
    hashes = pl.DataFrame({"long": [1], "text": ["a text that is not short"], "double": [0.5]}).hash_rows().hash()
    return {
        "Polars": pl.__version__,
        "Headrace's build": code.hexdigest()[:12],
        "Polars' hash, which goes by the kind of processor,": f"{hashes[0]:x}",
    }


def differences(theirs: Mapping[str, str]) -> Iterator[str]:
    """Describes how this worker's fingerprint differs from the client's."""
    own = fingerprint()
    return (
        f"has {name} {own[name]}, and the client {theirs.get(name)}" for name in own if own[name] != theirs.get(name)
    )


class Broadcast:
    """A pickled `RunSpec` that is sent to every worker, each of which builds one executor from it."""

    def __init__(self, fingerprint: dict[str, str], spec: bytes) -> None:
        self.fingerprint = fingerprint
        self.spec = spec
        self._executor: TaskExecutor | None = None

    def __reduce__(self) -> tuple[type["Broadcast"], tuple[dict[str, str], bytes]]:
        return Broadcast, (self.fingerprint, self.spec)

    def load_spec(self) -> Any:
        """Unpickles a new copy of the `RunSpec`. A worker that joined late has its fingerprint checked here."""
        for difference in differences(self.fingerprint):
            raise ClusterError(f"worker {current_worker.get().name} {difference}")
        return pickle.loads(self.spec)

    def executor(self) -> TaskExecutor:
        if self._executor is None:
            self._executor = self.load_spec().executor()
        return self._executor


def leased(name: str) -> Any:
    if (found := leases.get(name)) is None:
        raise CancelledError
    return found


def run_task(target: Broadcast | str, payload: bytes, *inputs: TaskResult) -> TaskResult:
    """Runs a task on a worker, in the executor of a broadcast, or in the pinned executor of the named lease."""
    with capture_result() as result:
        current_worker.set(worker := get_worker())
        result.worker, result.worker_name = worker.address, str(worker.name)
        if isinstance(target, str):
            # Frees the worker's thread, as this task may wait for an earlier morsel's task that has not started.
            secede()
            result.value = run_work(leased(target).executor, payload, inputs)
        else:
            result.value = run_work(target.executor(), payload, inputs)
    return result


def pick(whole: TaskResult, key: Any) -> TaskResult:
    """Makes one item of a result into a result of its own, as Dask only moves results whole."""
    result = TaskResult()
    vars(result).update(vars(whole), value=None if whole.failure else whole.value[key])
    return result


def pick_all(keys: bytes, *wholes: TaskResult) -> TaskResult:
    """Makes one result of an item from each of several. `keys` are pickled, as the scheduler must not import them."""
    result = TaskResult()
    vars(result).update(vars(wholes[0]), failure=next((each.failure for each in wholes if each.failure), None))
    items = zip(wholes, pickle.loads(keys), strict=True)
    result.value = None if result.failure else [whole.value[key] for whole, key in items]
    return result


@contextmanager
def capture_result() -> Iterator[TaskResult]:
    """Yields a new result, which captures the block's log lines and any exception."""
    result = TaskResult()
    token = task_log.set(result.lines)
    try:
        yield result
    # A panic in Polars is not an Exception.
    except BaseException as error:
        result.failure = Failure.of(error)
    task_log.reset(token)


def run_work(executor: TaskExecutor, payload: bytes, inputs: Sequence[TaskResult]) -> Any:
    executor.enter()
    return _TaskUnpickler(payload, executor, inputs).load()(executor)


class _TaskUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, executor: TaskExecutor, inputs: Sequence[TaskResult]) -> None:
        super().__init__(BytesIO(payload))
        self._executor = executor
        self._inputs = inputs

    def persistent_load(self, pid: tuple[Any, ...]) -> Any:
        match pid:
            case "input", index, key, token:
                value = self._inputs[index].get(key)
                if self._executor.is_volatile and token not in (None, self._inputs[index].attempt_id):
                    raise LostError("rows with random values were lost with a worker")
                return value
            case "context", step:
                return self._executor.context_of(step)
            case "stored", path:
                return pickle.loads(path.read_bytes())
        return self._executor.pool()
