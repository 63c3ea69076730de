"""Optional capabilities by which a step uses all workers of a cluster.

Without them, a batch step runs on any worker, and every other step on one worker.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from headrace.compute.shuffle import RemotePartitions, ShuffleContext
from headrace.data.batch import Batch
from headrace.sdk.run_context import RunContext
from headrace.sdk.sink import Sink
from headrace.sdk.step import Outputs, Step
from headrace.sdk.transforms import BatchStep, OrderedStep, WholeInputStep

OutputTask = Callable[[], Outputs]
"""A task that produces one batch's outputs when a worker calls it."""


class Site(Enum):
    """Where on a cluster a step runs."""

    ANY = auto()
    ONE_WORKER = auto()
    CLIENT = auto()
    """In the process that started the run, as the step needs something that only that process has."""


class Distributed:
    """Capability of a step that chooses where on a cluster it runs.

    To run on any worker, a source must open a `DistributedReading` and save no progress, an ordered step must keep
    no state, a blocking step must be a `DistributedMerge`, and a sink a `DistributedSink`.
    """

    def cluster_site(self) -> Site:
        return Site.ANY


class DistributedMerge(Distributed, ABC):
    """Capability of a blocking step that divides its merge among workers, with a shuffle."""

    @abstractmethod
    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> Sequence[OutputTask]:
        """Tasks that produce what `merge` would, in order. Raises NotDistributableError to fall back to that."""


class DescribedPart(list[bytes]):
    """The bytes of a part, with a small description that the transaction needs, such as entries for a file's footer."""

    description: bytes


class DistributedSink(Distributed, ABC):
    """Capability of a sink whose file is written in parts by several workers."""

    @abstractmethod
    def encode_part(self, batch: Batch, context: RunContext) -> tuple[Outputs, Sequence[bytes]]:
        """Called instead of `encode`. Returns what `stage` would return, and the bytes that it would write."""


class DistributedTransaction(ABC):
    """Capability of the transaction of a `DistributedSink`."""

    @abstractmethod
    def reserve_part(self, empty: Batch, size: int) -> tuple[Path, int]:
        """Called instead of `stage`. Returns the staged file and the offset at which a part of that size belongs."""

    def describe_part(self, description: bytes) -> None:
        """Called after `reserve_part`, if that part is a `DescribedPart`."""
        raise NotImplementedError


def site_of(step: Step) -> Site:
    """Where a step runs. One that asks for any worker, but lacks what that takes, gets one worker."""
    if not isinstance(step, Distributed):
        return Site.ANY if isinstance(step, BatchStep) else Site.ONE_WORKER
    needs_one_worker = (
        step.effects().saves_progress
        or (isinstance(step, WholeInputStep) and not isinstance(step, DistributedMerge))
        or (isinstance(step, Sink) and not isinstance(step, DistributedSink))
        or (isinstance(step, OrderedStep) and type(step).finish is not OrderedStep.finish)
    )
    site = step.cluster_site()
    return Site.ONE_WORKER if site is Site.ANY and needs_one_worker else site
