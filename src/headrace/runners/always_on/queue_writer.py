"""Writes rows to the queues: the output of a micro-batch, and what a streaming source emits."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch, Origin
from headrace.data.errors import TransientError
from headrace.data.types import LONG
from headrace.runners.always_on.background import LARGE_BATCH_ROWS, in_background
from headrace.runners.always_on.batches import concatenated, parcels_in, split_into_items, with_input, with_parcels
from headrace.runners.always_on.flow_runtime import intake_owner
from headrace.runners.always_on.fusion import FusedStep
from headrace.runners.always_on.metrics import newest
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.sdk.always_on import RECORD_SOURCE
from headrace.sdk.sources import FedSource
from headrace.sdk.step import Outputs
from headrace.sdk.subflows import FlowOutput
from headrace.state.encoding import EncodedBatch
from headrace.state.queue_change import QueueChange
from headrace.storage.file_identity import key_within

_MAX_BUFFERED = 1000
_MAX_UNSTORED = 4
"""How many items may wait to be stored, while the first of them is being encoded."""


class Provenance(NamedTuple):
    """The input from which a step made some output: its parcels and, if needed, its rows."""

    parcels: Sequence[int]
    rows: Sequence[Batch] = ()
    """The input batches, kept only if the input cannot be rebuilt from the step's error rows."""


class _Output(NamedTuple):
    encoded: Callable[[], EncodedBatch]
    queues: Sequence[str]
    parcels: Sequence[int]


class QueueWriter:
    """Buffers a micro-batch's output, and adds it to the step's output queues as part of the commit."""

    def __init__(self, runtime: StepRuntime, change: QueueChange, pool: MemoryPool, may_fuse: bool) -> None:
        """With `may_fuse`, it runs the next steps where it can, and writes their output in place of their input."""
        self.counts: Counter[str] = Counter()
        self._newest: dict[str, list[pl.DataFrame]] = {}
        self.failures: dict[str, str] = {}
        """A description of the first failed row that it has put in each queue: where it is from, and why it failed."""
        self.read_error: str | None = None
        """Why a reader could not read a file at all, if no hop takes that error row."""
        self._written_queues = set(runtime.written_queues)
        self._step, self._topology = runtime.planned.step, runtime.topology
        self._guarded_gates = runtime.planned.effects.guarded_gates
        self._size = runtime.planned.context.engine.batch_bytes
        self._change, self._empty_batch_queues = change, runtime.flow.topology.empty_batch_queues
        self._buffers: dict[str, list[tuple[Batch, Sequence[int]]]] = {}
        self._buffered_bytes = 0.0
        self._unstored: list[_Output] = []
        """The last large item, which another thread is encoding, and the items that have followed it."""
        self._runtime = runtime
        self._fused = {
            gate: FusedStep(following, pool)
            for gate, following in runtime.fusible.items()
            if may_fuse and FusedStep.can_start(following)
        }
        self._fused_writers = {
            gate: QueueWriter(each.runtime, change, pool, may_fuse) for gate, each in self._fused.items()
        }

    def add(self, outputs: Outputs, provenance: Provenance) -> None:
        for gate, batch in outputs.items():
            if len(batch):
                self.counts[gate] += len(batch)
                self._newest[gate] = newest([*self._newest.get(gate, ()), batch.frame])
            if gate in self._topology.outputs:
                passed = with_parcels(batch, provenance.parcels, may_be_older=self._topology.store is not None)
                self._pass_on(gate, passed, provenance.parcels)
            if gate in self._topology.error_queues and len(batch):
                self._add_failed(gate, batch, outputs, provenance)
        if self._buffered_bytes > self._size or any(len(each) > _MAX_BUFFERED for each in self._buffers.values()):
            self._enqueue_buffers()

    def committed(self) -> None:
        """Counts what it has written, once that has been committed."""
        self._runtime.written_queues |= self._written_queues
        self._runtime.flow.metrics.add(self._runtime.name, self.counts, self._newest)
        for writer in self._fused_writers.values():
            writer.committed()

    def _pass_on(self, gate: str, batch: Batch, parcels: Sequence[int]) -> None:
        if gate in self._fused and (results := self._fused[gate].outputs(batch)) is not None:
            for outputs in results:
                self._fused_writers[gate].add(outputs, Provenance(parcels))
            return
        # Later rows must not overtake these.
        self._fused.pop(gate, None)
        self._buffers.setdefault(gate, []).append((batch, parcels))
        self._buffered_bytes += batch.frame.estimated_size()

    def flush(self) -> None:
        for writer in self._fused_writers.values():
            writer.flush()
        self._enqueue_buffers()
        self._store()

    def _enqueue_buffers(self) -> None:
        for gate, buffer in self._buffers.items():
            groups = (list(group) for _, group in groupby(buffer, lambda each: id(each[1])))
            pairs = (pair for own in groups for pair in _assign_parcels([batch for batch, _ in own], own[0][1]))
            for _, run in groupby(pairs, lambda each: (each[0].origin, each[0].frame.columns, each[0].frame.dtypes)):
                self._enqueue(gate, list(run))
        self._buffers, self._buffered_bytes = {}, 0

    def _enqueue(self, gate: str, run: Sequence[tuple[Batch, Sequence[int]]]) -> None:
        parcels = list({parcel: None for _, own in run for parcel in own})
        for batch in split_into_items(concatenated([batch for batch, _ in run]), self._size):
            own = parcels_in(batch) if self._topology.batching.mixes_parcels else parcels
            if own and (queues := [each for each in self._topology.outputs[gate] if self._takes(each, gate, batch)]):
                self._written_queues.update(queues)
                self._add_item(batch, queues, own)

    def _takes(self, queue: str, gate: str, batch: Batch) -> bool:
        """False for an empty batch, unless the queue's step needs all such, or does not know its fields yet."""
        is_first = gate in self._topology.static_gates and queue not in self._written_queues
        return bool(len(batch)) or queue in self._empty_batch_queues or is_first

    def _add_item(self, batch: Batch, queues: Sequence[str], parcels: Sequence[int]) -> None:
        """Items are stored in order. A large one is encoded while those before it are stored."""
        encode = partial(EncodedBatch.of, batch)
        if len(batch) >= LARGE_BATCH_ROWS:
            encoding = in_background(encode)
            self._store()
            self._unstored.append(_Output(encoding.result, queues, parcels))
        else:
            is_behind_large = bool(self._unstored)
            self._unstored.append(_Output(encode, queues, parcels))
            if not is_behind_large or len(self._unstored) > _MAX_UNSTORED:
                self._store()

    def _store(self) -> None:
        items, self._unstored = self._unstored, []
        for item in items:
            encoded = item.encoded()
            for queue in item.queues:
                self._change.add(queue, encoded, item.parcels)

    def _add_failed(self, gate: str, batch: Batch, outputs: Outputs, provenance: Provenance) -> None:
        """Queues failed rows. A row can be retried if its input is known, and no other output was made from that."""
        queue, retry = self._topology.error_queues[gate], self._retry_queue(batch)
        message = batch.frame["error_message"][0] if "error_message" in batch.frame.columns else None
        about = f"{batch.where(0)}: {message or self._guarded_gates.get(gate, 'it left by `error`')}"
        if isinstance(self._step, FedSource) and "error_text" in batch.frame.columns:
            self.read_error = self.read_error or (about if batch.frame["error_text"].has_nulls() else None)
        if retry is None:
            self._enqueue_failed(queue, batch, provenance, None, about)
            return
        others = [each.marks["serial"] for name, each in outputs.items() if name != gate and "serial" in each.marks]
        is_split = batch.marks["serial"].is_in(pl.concat([batch.marks["serial"].clear(), *others]).implode())
        self._enqueue_failed(queue, batch.filter(is_split), provenance, None, about)
        self._enqueue_failed(queue, with_input(batch.filter(~is_split), provenance.rows), provenance, retry, about)

    def _retry_queue(self, batch: Batch) -> str | None:
        """The queue in which failed rows can be retried. An `output` step has none, as its rows failed before it."""
        if isinstance(self._step, FlowOutput):
            return None
        is_known = "serial" in batch.marks.columns and "key" not in batch.marks.columns
        return next(iter(self._topology.inputs)) if is_known and len(set(self._topology.inputs.values())) == 1 else None

    def _enqueue_failed(self, queue: str, batch: Batch, provenance: Provenance, retry: str | None, about: str) -> None:
        if len(batch):
            self.failures.setdefault(queue, about)
            wanted = ("serial", "input", RECORD_SOURCE) if retry else (RECORD_SOURCE,)
            kept = [name for name in wanted if name in batch.marks.columns]
            batch = with_parcels(batch, provenance.parcels, may_be_older=True, kept=kept)
            for part in split_into_items(batch, self._size):
                self._change.add(queue, EncodedBatch.of(part), parcels_in(part), retry)


def _assign_parcels(batches: Sequence[Batch], parcels: Sequence[int]) -> Iterator[tuple[Batch, Sequence[int]]]:
    """Pairs each batch with its parcels. A parcel with no rows goes with the next batch that has any, or the last."""
    if len(batches) == 1 or len(parcels) == 1:
        yield from ((batch, parcels) for batch in batches)
        return
    places, start = {parcel: at for at, parcel in enumerate(parcels)}, 0
    for batch in batches:
        own = sorted(map(places.__getitem__, parcels_in(batch)))
        end = len(parcels) if batch is batches[-1] else max(start, own[-1] + 1 if own else 0)
        yield batch, [*(parcels[at] for at in own if at < start), *parcels[start:end]]
        start = end


class QueueIntake:
    """The intake of a streaming source, which commits each emitted batch straight to the source's output queues."""

    def __init__(self, runtime: StepRuntime, is_draining: bool) -> None:
        self.is_draining = is_draining
        self.has_back_pressure = False
        self.stopping = threading.Event()
        self._owner = intake_owner(runtime.name)
        self.facts: Mapping[str, Any] = runtime.flow.queues.facts[self._owner]
        self._runtime, self._flow = runtime, runtime.flow
        self._queues = runtime.topology.outputs.get("out", ())
        self._count = 0
        self._has_failed = False

    def key_of(self, path: Path) -> str:
        return key_within(self._flow.plan.project.folder, path)

    def has_room(self) -> bool:
        self.has_back_pressure = any(self._flow.is_full(name) for name in self._queues)
        return not (self.has_back_pressure or self._flow.disk.is_low())

    def emit(self, rows: pl.DataFrame, facts: Mapping[str, Any] = {}) -> None:
        change, count = QueueChange(self._flow.queues), rows.height
        if count:
            parcels, positions = self._flow.queues.new_parcels(count), range(self._count + 1, self._count + count + 1)
            marks = [pl.Series("parcel", parcels, pl.UInt32), pl.Series("position", list(positions), LONG)]
            encoded = EncodedBatch.of(Batch(rows, pl.DataFrame(marks), Origin(self._runtime.name)))
            for queue in self._queues:
                change.add(queue, encoded, parcels)
        for name, value in facts.items():
            change.set_fact(self._owner, name, value)
        try:
            change.commit()
        except TransientError as error:
            if not self._has_failed:
                self._runtime.say("warning", f"it takes nothing in for now: {error}")
            self._has_failed = True
            raise
        self._count, self._has_failed = self._count + count, False
        if count:
            with self._flow.queues.changed:
                # If more items are waiting, the next step is already running or has an alarm set.
                if any(len(self._flow.queues.queues[name].items) == 1 for name in self._queues):
                    self._flow.queues.changed.notify_all()
            self._flow.metrics.add(self._runtime.name, {"out": count}, {"out": [rows]})

    def wait(self, seconds: float) -> bool:
        return self.stopping.wait(max(0, seconds))
