"""Failure handling for the steps of an always-on flow."""

import errno
import math
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from headrace.commit.journal import HalfPublishedError
from headrace.data.errors import (
    CancelledError,
    FlowError,
    HeadraceError,
    RunError,
    TransientError,
    counted,
    file_and_reason,
)
from headrace.runners.always_on.commit_log import recover_commit
from headrace.runners.always_on.invocation import ProcessCrashError
from headrace.runners.always_on.micro_batch import MicroBatch
from headrace.runners.always_on.queue_reader import ReadLimit
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.always_on.topology import WHOLE
from headrace.sdk.always_on import Grain
from headrace.sdk.context import Level
from headrace.sdk.transforms import CallingStep
from headrace.state.queue_change import QueueChange
from headrace.state.queues import QueueItem, dead_letter_queue

_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0
_TRIES, _TRIES_IF_UNREACHABLE = 3, 10
_MAX_ASIDE_ONE_BY_ONE = 200
_MAX_CRASHES = 10
_WARN_AGAIN_AFTER = 60
_TRANSIENT_ERRNOS = {
    getattr(errno, name, None) for name in ("ENOSPC", "EDQUOT", "EIO", "EROFS", "EMFILE", "ENFILE", "ESTALE", "EFBIG")
}


class Supervisor:
    """Runs one step's micro-batches, and after a failure backs off, bisects the input or sets rows aside.

    Its public methods raise nothing.
    """

    def __init__(self, runtime: StepRuntime) -> None:
        self.runtime = runtime
        self.retry_at = self.expiry_retry_at = 0.0
        self.has_left_rows = False
        """True if its last micro-batch left rows that it could have taken."""
        self.last_error: str | None = None
        """The message of the error that keeps the step from making progress."""
        self.is_stuck = False
        """True if the last error is not known to be transient."""
        self._micro_batch: MicroBatch | None = None
        self._items: Sequence[QueueItem] | None = None
        """The items of the micro-batch that has just failed. Others may have been queued ahead of them since."""
        self._is_cancelled = False
        self._failures = self._aside_in_a_row = 0
        self._warned_at: dict[str, float] = {}
        step, crashes = runtime.planned.step, runtime.crashes.count
        is_paced = isinstance(step, CallingStep) and step.acts and runtime.topology.grain is Grain.ROWS
        self._pace = runtime.topology.batching.rows_per_commit if is_paced else None
        self._target = self._pace[0] if self._pace else runtime.context.engine.batch_rows
        self._limit = max(1, self._target // 8 ** max(0, crashes - 2))
        can_isolate = not runtime.planned.has_side_effects
        self._suspects = math.inf if can_isolate and crashes % 3 == 2 else 0
        """How many of the next rows or parcels are to be tried in a child process first."""
        self._is_bisecting = False

    @property
    def is_out_of_tries(self) -> bool:
        return self._failures >= _TRIES

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._micro_batch is not None:
            self._micro_batch.pool.stop()

    def recover_commit(self) -> bool | None:
        """Resolves the in-doubt commit. Returns whether it took effect, or None if that cannot be found out now."""
        try:
            return recover_commit(self.runtime)
        except BaseException as error:
            self._retry_later(error)
            return None

    def fire(self, due: float | None) -> bool:
        """Fires a step that has no input. Returns False to be retried; a permanent error loses only this firing."""
        if self.runtime.crashes.count >= _MAX_CRASHES:
            error: BaseException | None = RunError(f"the process died in each of its last {_MAX_CRASHES} firings")
            self.runtime.crashes.clear()
        else:
            error = self._attempt(self._new_micro_batch(), lambda each: each.fire(due))
        if error is None:
            return True
        if self.runtime.intent is not None or _is_transient(error):
            self._retry_later(error)
            return False
        self.last_error, self.is_stuck = self._explained(error), True
        self._warn_throttled("it could not fire", f"it could not fire: {self.last_error}")
        self._save_error()
        return True

    def on_timer(self) -> None:
        if error := self._attempt(self._new_micro_batch(), MicroBatch.on_timer):
            self._retry_later(error)

    def expire(self, items: Sequence[QueueItem]) -> None:
        if error := self._attempt(self._new_micro_batch(), lambda each: each.expire(items), is_real_work=False):
            self._retry_later(error)
            self.expiry_retry_at = self.retry_at

    def read_corrected(self, items: Sequence[QueueItem]) -> None:
        if error := self._attempt(self._new_micro_batch(), lambda each: each.read_corrected(items)):
            self._retry_later(error)

    def process(self, parcels: Collection[int] | None, is_overdue: bool = False) -> None:
        runtime, start = self.runtime, time.monotonic()
        if runtime.crashes.count >= _MAX_CRASHES:
            self._set_aside(f"the process died {_MAX_CRASHES} times in a row while it was worked on", parcels, 1)
            return
        error = None
        if self._suspects > 0:
            micro_batch = self._new_micro_batch(parcels)
            error = self._attempt(micro_batch, MicroBatch.try_isolated, is_real_work=False)
            if self._suspects == math.inf:
                self._suspects = micro_batch.reader.amount
        if not isinstance(error, ProcessCrashError):
            most = (micro_batch.reader.amount or 1) if self._suspects > 0 else None
            micro_batch = self._new_micro_batch(parcels, most)
            error = self._attempt(micro_batch, lambda each: each.process(is_overdue))
        self.has_left_rows = error is not None or micro_batch.reader.has_left_rows
        if error is None:
            self._note_success(micro_batch, time.monotonic() - start)
        elif _is_transient(error) or self._is_cancelled:
            self._retry_later(error)
        elif runtime.intent is None or self.recover_commit() is False:
            self._items = micro_batch.reader.items
            self._find_bad_rows(error, micro_batch, parcels)
            self._items = None

    def _note_success(self, micro_batch: MicroBatch, seconds: float) -> None:
        self._suspects -= max(1, micro_batch.reader.amount)
        self._aside_in_a_row = 0
        if self._pace and (seconds > 2 or (seconds < 0.5 and micro_batch.reader.amount >= self._target)):
            target = self._target // 2 if seconds > 2 else self._target * 2
            self._target = max(self._pace[0], min(self._pace[1], target))
        self._limit = min(self._limit * 2, self._target)
        self._is_bisecting = self._is_bisecting and self._limit < self._target

    def _find_bad_rows(self, error: BaseException, micro_batch: MicroBatch, parcels: Collection[int] | None) -> None:
        amount, is_crash = micro_batch.reader.amount, isinstance(error, ProcessCrashError)
        if micro_batch.schema_hashes and not micro_batch.reader.rows and amount <= 1:
            # As when a request of another kind, with other fields, has been filtered out.
            self._set_aside(self._explained(error), parcels, 1, "debug" if isinstance(error, FlowError) else "error")
            return
        if self.runtime.topology.grain is Grain.ROWS and not (self._is_bisecting or is_crash):
            probe = self._attempt(self._new_micro_batch(parcels), MicroBatch.try_with_no_rows, is_real_work=False)
            if probe is not None and (_is_transient(probe) or self._has_usual_fields(micro_batch)):
                self._retry_later(probe)
                return
            if probe is not None:
                self._set_aside(self._explained(probe), parcels, max(1, amount))
                return
        if amount > 1 and self._aside_in_a_row >= _MAX_ASIDE_ONE_BY_ONE and self.runtime.topology.grain not in WHOLE:
            self._set_aside(self._explained(error), parcels, amount)
            self._limit = min(2 * amount, self._target)
        elif amount > 1:
            self._limit, self._is_bisecting = amount // 2, True
        elif not (is_crash or self._aside_in_a_row) and self._failures + 1 < _tries_for(error):
            self._limit = 1
            self._back_off()
        else:
            self._set_aside(self._explained(error), parcels, 1)
            self._limit = min(2, self._target) if self._aside_in_a_row >= _MAX_ASIDE_ONE_BY_ONE else 1

    def _has_usual_fields(self, micro_batch: MicroBatch) -> bool:
        """True if the input's schemas are not new. The cause is then outside the flow, and all rows would fail."""
        return micro_batch.schema_hashes <= {*self.runtime.schema_hashes, *self.runtime.fact("shapes", ())}

    def _set_aside(self, why: str, parcels: Collection[int] | None, amount: int, level: Level = "error") -> None:
        runtime, places = self.runtime, list[str | None]()
        micro_batch = self._new_micro_batch(parcels, amount)
        if error := self._attempt(micro_batch, lambda each: places.append(each.set_aside(why)), is_real_work=False):
            self._retry_later(error)
            return
        runtime.crashes.clear()
        self._clear_error()
        self._aside_in_a_row += 1 if micro_batch.reader.rows else 0
        self._suspects -= amount
        where, rows, queue = places[0], counted(micro_batch.reader.rows, "row"), dead_letter_queue(runtime.name)
        done = f"{rows} from {where} set aside in {queue}" if where else "a parcel with no rows failed"
        runtime.say(level, f"{done}: {why}")

    def _new_micro_batch(self, parcels: Collection[int] | None = None, amount: int | None = None) -> MicroBatch:
        limit = ReadLimit(amount or self._limit, self.runtime.context.engine.batch_bytes, parcels, self._items)
        self._micro_batch = micro_batch = MicroBatch(self.runtime, limit)
        if self._is_cancelled:
            micro_batch.pool.stop()
        return micro_batch

    def _attempt(
        self, micro_batch: MicroBatch, action: Callable[[MicroBatch], object], is_real_work: bool = True
    ) -> BaseException | None:
        """Runs an action and returns its error. Only real work counts towards crashes, or clears the last error."""
        runtime = self.runtime
        try:
            if is_real_work:
                runtime.crashes.begin()
            try:
                action(micro_batch)
            finally:
                self._micro_batch = None
                if is_real_work:
                    runtime.crashes.clear()
        # A panic in Polars is not an Exception.
        except BaseException as error:
            return error
        if is_real_work:
            if self.last_error is not None:
                runtime.say("info", "it works again")
            self._clear_error()
        for queue, about in micro_batch.writer.failures.items():
            rows = counted(runtime.flow.queues.queues[queue].rows, "row")
            self._warn_throttled(queue, f"{queue} now has {rows} waiting: {about}")
        return None

    def _retry_later(self, error: BaseException) -> None:
        if self._is_cancelled or isinstance(error, CancelledError):
            return
        before, self.last_error, self.is_stuck = self.last_error, self._explained(error), not _is_transient(error)
        if before is None:
            self._warned_at.pop("waits", None)
        self._warn_throttled("waits", f"it will try again, and its rows wait: {self.last_error}")
        self._save_error()
        self._back_off()

    def _clear_error(self) -> None:
        self._failures, self.last_error, self.is_stuck = 0, None, False
        self._save_error()

    def _save_error(self) -> None:
        """Stores the last error, for `headrace queues` and the server to show."""
        if self.last_error != self.runtime.fact("trouble"):
            with suppress(TransientError, CancelledError):
                change = QueueChange(self.runtime.flow.queues)
                change.set_fact(self.runtime.name, "trouble", self.last_error)
                since = self.runtime.fact("trouble_since") or time.time()
                change.set_fact(self.runtime.name, "trouble_since", self.last_error and since)
                change.commit()

    def _back_off(self) -> None:
        self.retry_at = time.monotonic() + min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(self._failures, 16))
        self._failures += 1

    def _warn_throttled(self, topic: str, message: str) -> None:
        if time.monotonic() - self._warned_at.get(topic, -math.inf) > _WARN_AGAIN_AFTER:
            self._warned_at[topic] = time.monotonic()
            self.runtime.say("warning", message)

    def _explained(self, error: BaseException) -> str:
        if isinstance(error, FlowError):
            text = str(FlowError(*(fault._replace(step=None) for fault in error.faults)))
        elif isinstance(error, HeadraceError):
            text = str(error)
        elif isinstance(error, OSError):
            text = file_and_reason(error)
        else:
            text = f"{type(error).__name__}: {error}"
            with suppress(Exception):
                self.runtime.say("debug", "".join(traceback.format_exception(error)))
        return self.runtime.flow.plan.secrets.mask(text).encode(errors="replace").decode()


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause: BaseException | None = error
    while cause is not None:
        yield cause
        cause = cause.__cause__ or cause.__context__


def _is_transient(error: BaseException) -> bool:
    return any(
        isinstance(cause, TransientError | HalfPublishedError | CancelledError)
        or (isinstance(cause, OSError) and cause.errno in _TRANSIENT_ERRNOS)
        for cause in _causes(error)
    )


def _tries_for(error: BaseException) -> int:
    """How often to try a row. More if users' code cannot reach a server, as the row may not be to blame."""
    is_unreachable = any(isinstance(cause, ConnectionError | TimeoutError) for cause in _causes(error))
    return _TRIES_IF_UNREACHABLE if is_unreachable else _TRIES
