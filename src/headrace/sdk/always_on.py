"""Streaming sources, and the optional capabilities that matter to an always-on flow (`headrace start`).

Without them, a batch step or a calling step gets rows of any parcels, and every other step one whole parcel at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self

import polars as pl

from headrace.compute.spill.keyed_store import KeyedStateStore
from headrace.data.batch import Batch
from headrace.data.errors import RunError
from headrace.sdk.run_context import RunContext
from headrace.sdk.sources import Reading, Source
from headrace.sdk.step import Outputs, Step
from headrace.sdk.transforms import BatchStep, CallingStep


class Intake(Protocol):
    """The durable queue into which a streaming source puts its rows, along with its own state."""

    is_draining: bool
    """True if the flow ends once it is idle. The source should then emit what is available now, and return."""
    facts: Mapping[str, Any]
    """The source's saved state, such as its offsets. It outlasts a restart."""

    def key_of(self, path: Path) -> str:
        """The key under which to save a fact about a file."""

    def has_room(self) -> bool:
        """False while back pressure asks the source to pause."""

    def emit(self, rows: pl.DataFrame, facts: Mapping[str, Any] = {}) -> None:
        """Commits the rows, each as a parcel, atomically with the facts. None deletes a fact. Raises TransientError."""

    def wait(self, seconds: float) -> bool:
        """Sleeps, and returns True as soon as the source must stop."""


class StreamingSource(Source):
    """An unbounded source, which emits rows as events happen. Only an always-on flow can have one."""

    can_fail = False
    batch_alternative: ClassVar[str] = ""
    """A sentence that tells the user what to use instead in a flow that ends."""

    @abstractmethod
    def serve(self, intake: Intake, context: RunContext) -> None:
        """Emits rows until it must stop, on a thread of its own. An error other than TransientError ends the flow."""

    def preview_step(self) -> Step | None:
        """A bounded source that gives this one's first rows, for the editor's preview."""
        return None

    def open(self, context: RunContext) -> NoReturn:
        raise RunError("it never ends")


class Grain(Enum):
    """The unit of input that a step gets at once in an always-on flow."""

    ROWS = auto()
    """Rows of any parcels. Each output row must keep the row metadata of the input row that it came from."""
    ROWS_OF_A_PARCEL = auto()
    PARCELS = auto()
    """Whole parcels with the same fields and the same `group_key`. Row metadata is kept as for ROWS."""
    PARCEL = auto()


class Batching(NamedTuple):
    """How an always-on flow cuts a step's input into micro-batches."""

    grain: Grain = Grain.ROWS
    persistent_state: Collection[str] = ()
    """The keys of an ordered step's state that last from one parcel to the next."""
    rows_per_commit: tuple[int, int] = (1, 100_000)
    """The least and the most rows that are worth one commit, for a calling step with side effects."""
    timeout: float | None = None
    """How many seconds a blocking step waits for more of a parcel, before it takes what has arrived."""
    group_key: Callable[[Batch], pl.Series] | None = None
    """Gives a value for each row. With PARCELS, only one-row parcels with the same value are then taken together."""
    grouping: Callable[[Batch, RunContext], Mapping[int, int]] | None = None
    """Numbers the groups into which a batch's parcels fall. With PARCELS, only those of one group are then taken
    together. A parcel that has no number, or has rows in other batches too, is taken alone."""
    mixes_parcels: bool = False
    """True if it makes one row from rows of several parcels. A parcel that yields no row then ends at the step."""


class MicroBatched:
    """Capability of a step that chooses its unit of input in an always-on flow. By default, that is any rows."""

    def batching(self) -> Batching:
        return Batching()


class ReadsManyParcels(ABC):
    """Capability of a source with an input, which can read for many one-row parcels at once if `Batching` allows."""

    @abstractmethod
    def open_parcels(self, rows: Batch, context: RunContext) -> Iterator[tuple[Sequence[int], Reading[Any, Any, Any]]]:
        """Each reading in order, after the parcels that it is for. One for several gives each row its parcel.

        A reading is used up before the next is asked for, and each has a new `context.read_log`. The runner may stop
        after any of them, and leave the other parcels in their queue.
        """


RECORD_SOURCE = "record_source"
"""The metadata column in which a source's error rows hold what it needs to read their corrected text."""


class CorrectsRecords(ABC):
    """Capability of a source whose rejected records a person can correct, if their rows have `RECORD_SOURCE`."""

    @abstractmethod
    def open_corrected(self, error: Batch, context: RunContext) -> Reading[Any, Any, Any]:
        """A reading of one error row's new `error_text`. A RunError goes into the row's `error_message`."""


class AlwaysOnAware:
    """Capability of a step that has other defaults or further restrictions in an always-on flow."""

    def for_always_on(self) -> Self:
        """The step with the defaults that suit an always-on flow."""
        return self

    def always_on_fault(self, others: Sequence[Step]) -> str | None:
        """Why it cannot be in an always-on flow with those other steps. A second line is a hint."""
        return None


class KeyedStateStep(Step):
    """Capability of a step that keeps rows under keys until others arrive, or until a timer fires."""

    serial_rank: ClassVar[int] = 0
    """The order of steps that share a store: a lower rank runs first, where hops allow."""

    def store_name(self, step: str) -> str:
        """The name of its store, given its own name. Steps that return the same name share their rows."""
        return f"{step}.held"

    def store(self, context: RunContext) -> KeyedStateStore:
        return context.stores.get(self.store_name(context.step))

    def next_timer(self, context: RunContext) -> float | None:
        """When an always-on flow is to call `on_timer`, in seconds since 1970."""
        return None

    def on_timer(self, context: RunContext) -> Iterator[Outputs]:
        """Emits rows from its store, which become a new parcel."""
        return iter(())


def batching_of(step: Step) -> Batching:
    if isinstance(step, MicroBatched):
        return step.batching()
    return Batching(Grain.ROWS if isinstance(step, BatchStep | CallingStep) else Grain.PARCEL)


def for_always_on(step: Step) -> Step:
    return step.for_always_on() if isinstance(step, AlwaysOnAware) else step
