"""Step fusion: a micro-batch also runs the batch steps that follow it, so their input need not be stored."""

from collections.abc import Sequence
from dataclasses import replace

from polars.exceptions import PanicException

from headrace.compute.spill.batches import batch_size
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.core.operators import Operator
from headrace.sdk.step import Outputs

_MOST_BATCHES_ADDED = 2


class FusedStep:
    """A step without state or effects, run within a micro-batch of the step that feeds it.

    That is only a short cut. Any batch with a failure is queued as usual, and the step deals with it there.
    """

    def __init__(self, runtime: StepRuntime, pool: MemoryPool) -> None:
        self.runtime = runtime
        self._operator = Operator(runtime.planned.step, replace(runtime.context, pool=pool), is_fed=True)

    @staticmethod
    def can_start(runtime: StepRuntime) -> bool:
        """True if no earlier rows wait for the step, and it is not under back pressure."""
        flow, topology = runtime.flow, runtime.topology
        with flow.queues.changed:
            is_behind = any(flow.queues.queues[name].items for name in topology.inputs)
            return not (is_behind or any(flow.is_full(name) for names in topology.outputs.values() for name in names))

    def outputs(self, batch: Batch) -> Sequence[Outputs] | None:
        """What the step emits. None if it is stopped, if it or a row fails, or if the rows grow too much to hold."""
        topology = self.runtime.topology
        if self.runtime.status != "running":
            return None
        [gate] = topology.inputs.values()
        results: list[Outputs] = []
        room = batch_size(batch) + _MOST_BATCHES_ADDED * self._operator.context.engine.batch_bytes
        try:
            for outputs in (outputs for piece in self._operator.take({gate: batch}) for outputs in piece.outputs):
                room -= sum(map(batch_size, outputs.values()))
                if room < 0 or any(outputs.get(name) for name in ("error", *topology.error_queues)):
                    return None
                results.append(outputs)
        except (Exception, PanicException):
            return None
        return results
