"""The micro-batch, which is the unit of work and of commit in an always-on flow."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain

import polars as pl

from headrace.commit import coordinator
from headrace.commit.coordinator import Coordinator
from headrace.commit.pending import QUEUES
from headrace.commit.staging import Staging
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch, Origin
from headrace.data.error_rows import ERROR_FIELDS, READER_ERROR_FIELDS, with_errors_masked
from headrace.data.errors import RunError, TransientError, counted
from headrace.data.text import json_lines
from headrace.data.types import LONG, STRING, schema_hash
from headrace.plan.effects.completeness import UNCOUNTABLE_CAUSES, can_reach, require_complete
from headrace.plan.graph import Gate
from headrace.runners.always_on import parcel_facts
from headrace.runners.always_on.batches import parcels_in, split_into_items, with_parcels
from headrace.runners.always_on.commit_log import IntentLog, QueueParticipant
from headrace.runners.always_on.invocation import Invocation, try_isolated
from headrace.runners.always_on.job_ledger import QueueJobLedger
from headrace.runners.always_on.keyed_stores import DurableStores
from headrace.runners.always_on.parcel_facts import MissingRowCauses, missing_from
from headrace.runners.always_on.queue_reader import GateBatch, QueueReader, ReadLimit, WorkUnit
from headrace.runners.always_on.queue_writer import Provenance, QueueWriter
from headrace.runners.always_on.replacing import check_replacement
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.runners.core.earlier_runs import require_progress_is_free
from headrace.runners.core.output_records import stage_output_records
from headrace.runners.core.run_outputs import outputs_of
from headrace.sdk.always_on import CorrectsRecords, Grain, KeyedStateStep, ReadsManyParcels
from headrace.sdk.jobs import StagedRowsError
from headrace.sdk.read_log import FileReadLog
from headrace.sdk.rejections import refused
from headrace.sdk.sink import Sink
from headrace.sdk.sources import Source
from headrace.sdk.step import Outputs, RunsJobs
from headrace.state.encoding import EncodedBatch, value_bytes, value_from
from headrace.state.progress import FlowProgressStore
from headrace.state.queue_change import QueueChange
from headrace.state.queues import QueueItem, dead_letter_queue
from headrace.storage.participant import Participant, ParticipantId

# Small parcels share a commit, but a micro-batch starts no more of them after this many seconds.
_MAX_SECONDS = 0.25
_SOON = 10


class MicroBatch:
    """One transaction of a step: it takes rows, processes them, and commits its input, output, state and effects.

    Call one public method, once. If that raises, either nothing has changed or `runtime.intent` is set.
    """

    def __init__(self, runtime: StepRuntime, limit: ReadLimit) -> None:
        flow, engine = runtime.flow, runtime.context.engine
        self._runtime, self._flow, self._context = runtime, flow, runtime.context
        self._name, self._topology = runtime.name, runtime.topology
        self._step, self._effects = runtime.planned.step, runtime.planned.effects
        self.reader = QueueReader(runtime, limit)
        self.schema_hashes: set[int] = set()
        """The schema hashes of the batches that it has taken."""
        self._change = QueueChange(flow.queues)
        self._staging = Staging(runtime.temporary, flow.journal)
        self._progress = FlowProgressStore(flow.plan.project.state, flow.name, flow.plan, require_progress_is_free)
        self._stores = DurableStores(flow.queues, flow.indexes)
        self._invocation = Invocation(self._step, self._context, {})
        self._read_log = FileReadLog()
        self._missing = MissingRowCauses(runtime.name, flow.plan.effects.graph.effects[runtime.name])
        self._row_keys: set[str | None] = set()
        share = engine.model_copy(update={"memory": engine.memory // engine.parallelism})
        self.pool = MemoryPool(share, runtime.temporary.scratch)
        # After a crash the step runs alone, so that it is not blamed for another.
        self.writer = QueueWriter(runtime, self._change, self.pool, may_fuse=not runtime.crashes.count)

    def process(self, is_overdue: bool = False) -> None:
        step, start = self._step, time.monotonic()
        with self._committing(is_overdue):
            for unit in self.reader.work_units():
                if isinstance(step, ReadsManyParcels) and len(unit.parcels) > 1:
                    self._read_many_parcels(step, unit, start + _MAX_SECONDS)
                    break
                self._process_unit(unit)
                if isinstance(step, Sink) or self._effects.output_files or time.monotonic() - start > _MAX_SECONDS:
                    break
            if self.reader.rows and self.schema_hashes != self._runtime.fact("shapes"):
                self._change.set_fact(self._name, "shapes", self.schema_hashes)

    def fire(self, due: float | None) -> None:
        """Runs a step that has no input, which makes a new parcel. `due` is its next scheduled time."""
        with self._committing():
            parcels = self._flow.queues.new_parcels(1)
            provenance, empties = Provenance(parcels), list[Outputs]()
            self._begin_read_log(parcels)
            with (queues := self._flow.queues).changed:
                would_repeat = any(queues.queues[name].rows for name in self._topology.fires_after)
            for outputs in () if would_repeat else self._fired_outputs(parcels):
                empties.append(outputs)
                if self.writer.counts or any(map(len, outputs.values())):
                    self._emit(empties, provenance)
                    empties.clear()
            # An incremental source that has found nothing new emits no empty parcel.
            self._emit(() if self._progress.was_loaded or self._read_log.has_skipped else empties, provenance)
            self._check_limit(self.writer.counts["error"], self.writer.counts.total())
            self._record_read_log(parcels)
            # A frequent poll that finds nothing need not write.
            if self.writer.counts or (due or 0) > time.time() + _SOON:
                self._change.set_fact(self._name, "due", due and (due, repr(self._step.schedule)))

    def _fired_outputs(self, parcels: Sequence[int]) -> Iterator[Outputs]:
        """The step's output. If its job fails with rows staged, a row is set aside, which stops further firings."""
        self._row_keys.add(self._name)
        try:
            yield from self._invocation.outputs(None)
        except StagedRowsError as error:
            why, queue = self._flow.plan.secrets.mask(str(error)), dead_letter_queue(self._name)
            row = with_parcels(Batch.numbered(pl.DataFrame({"error_message": [why]}), Origin(self._name)), parcels)
            self._change.add(queue, EncodedBatch.of(row), parcels, None, why)
            self.writer.failures[queue] = why

    def on_timer(self) -> None:
        with self._committing():
            assert isinstance(self._step, KeyedStateStep), "only such a step has a timer"
            self._emit(self._step.on_timer(self._context), Provenance(self._flow.queues.new_parcels(1)))

    def expire(self, items: Sequence[QueueItem]) -> None:
        why = f"it waited longer than `queue.expire`, {self._topology.limits.expire:g}s"
        facts = self._flow.queues.facts
        with self._committing():
            for item, batch in self.reader.take_items([item for item in items if item.rows]):
                self._emit([{"error": self._as_errors(batch, why)}], Provenance(item.parcels, [batch]))
                if self._topology.takes_unread_files:
                    parcel_facts.record_unread(item.parcels, self._change)
            for queue in {item.queue for item in items}:
                rows = sum(item.rows for item in items if item.queue == queue)
                self._change.set_fact(queue, "expired", facts[queue].get("expired", 0) + rows)

    def read_corrected(self, items: Sequence[QueueItem]) -> None:
        """Reads corrected records. One that is rejected again stays in its queue, with the new message."""
        with self._committing():
            assert isinstance(self._step, CorrectsRecords), "only such a step has corrected records"
            for item in items:
                error = self._flow.queues.load(item)
                assert error is not None, "only the owner takes items"
                self._change.remove(item)
                rows, field, why = self._corrected_rows(self._step, error)
                if why is None:
                    self._emit(({"out": each} for each in rows), Provenance(item.parcels))
                    parcel_facts.record_late_rows(item.parcels, self._change)
                    continue
                texts = {"error_field": field, "error_message": why}
                again = error.with_fields({name: pl.Series([text], dtype=STRING) for name, text in texts.items()})
                again = with_errors_masked({"error": again}, self._flow.plan.secrets)["error"]
                self._change.add(item.queue, EncodedBatch.of(again), item.parcels)

    def _corrected_rows(self, step: CorrectsRecords, error: Batch) -> tuple[list[Batch], str | None, str | None]:
        """The rows of a corrected record, or else the field and the message of its first error."""
        try:
            results = list(self._invocation.read(step.open_corrected(error, self._context)))
        except TransientError:
            raise
        except RunError as failure:
            return [], None, str(failure)
        for rejected in (outputs["error"] for outputs in results if outputs.get("error")):
            return [], rejected.column("error_field")[0], rejected.column("error_message")[0]
        # Several records all take the place of the one that they correct.
        line = pl.lit(error.column("error_line")[0], LONG)
        found = (outputs["out"] for outputs in results if outputs.get("out"))
        rows = [Batch(each.frame, each.marks.with_columns(position=line), each.origin) for each in found]
        return rows, None, None if rows else "the corrected text holds no record"

    def set_aside(self, why: str) -> str | None:
        """Moves the first work unit to the dead-letter queue. Returns where its first row is from, if it has one."""
        where = None
        with self._committing():
            # Empty batches are set aside only along with rows.
            unit, held = next(self.reader.work_units()), deque[tuple[QueueItem, Batch]]()
            for item, batch in unit.pieces:
                held.append((item, batch))
                where = where or (batch.where(0) if len(batch) else None)
                while where and held:
                    self._dead_letter(unit, *held.popleft(), why)
        return where

    def try_with_no_rows(self) -> None:
        """Runs the step on empty batches, without committing. If it fails even so, no row is to blame."""
        with self._working():
            parts = [(gate, batch.cleared()) for gate, batch in self._input_batches(next(self.reader.work_units()), [])]
            deque(self._invocation.outputs(parts), maxlen=0)

    def try_isolated(self) -> None:
        with self._working():
            inputs = (self._input_batches(unit, []) for unit in self.reader.work_units())
            try_isolated(self._step, self._context, self._invocation.state, inputs)

    def _process_unit(self, unit: WorkUnit) -> None:
        counts = self.writer.counts
        if self._effects.replaces:
            check_replacement(self._runtime, self._effects, unit.parcels, self._change)
        self._check_complete(unit)
        self._begin_read_log(unit.parcels)
        errors_before, emitted_before, taken_before = counts["error"], counts.total(), self.reader.rows
        kept: list[Batch] = []
        is_one_row = len(unit.items) == 1 and unit.items[0].rows == len(unit.items[0].parcels)
        parts = self._input_batches(unit, kept)
        self._emit(self._outputs(parts, unit.parcels[0]), Provenance(unit.parcels, kept))
        # A row counts as taken only once it has been loaded, and the step may not have asked for all.
        deque(parts, maxlen=0)
        errors = counts["error"] - errors_before
        rows = counts.total() - emitted_before if isinstance(self._step, Source) else self.reader.rows - taken_before
        self._check_limit(errors, rows)
        self._check_read(is_one_row, rows - errors)
        self._record_read_log(unit.parcels)

    def _read_many_parcels(self, step: ReadsManyParcels, unit: WorkUnit, deadline: float) -> None:
        """Reads for the unit's first parcels, until the deadline or a batch's rows, and takes only those."""
        [item], done = unit.items, set[int]()
        self._begin_read_log(unit.parcels)
        for parcels, reading in step.open_parcels(self.reader.peek(item, unit.parcels), self._context):
            self._emit(self._invocation.read(reading), Provenance(parcels))
            self._check_read(True, 0)
            self._record_read_log(parcels)
            self._begin_read_log(unit.parcels)
            done.update(parcels)
            if time.monotonic() > deadline or self.writer.counts.total() >= self._context.engine.batch_rows:
                break
        self.schema_hashes.update(schema_hash(batch.schema) for _, batch in self.reader.take_items([item], done))

    def _begin_read_log(self, parcels: Sequence[int]) -> None:
        self._context.read_log = self._read_log = parcel_facts.load_read_log(self._flow, self._name, parcels)

    def _record_read_log(self, parcels: Sequence[int]) -> None:
        parcel_facts.record_read_log(self._flow, self._name, parcels, self._read_log, self._change)
        if self._topology.records_missing_rows:
            self._missing.add_empty(self._read_log, parcels)

    def _check_complete(self, unit: WorkUnit) -> None:
        """Raises if a step that needs its whole parcel is missing rows of it."""
        plan, name = self._flow.plan, self._name
        if self._topology.checks_completeness:
            missing = missing_from(unit.parcels[0], plan.steps, self._flow.queues)
            require_complete(name, plan.effects.graph, missing)
            lacks_whole_input = any(
                each.cause in UNCOUNTABLE_CAUSES and can_reach(each.step, Gate(name, "in"), plan.effects.graph)
                for each in missing
            )
            self._invocation.lacks_whole_input = lacks_whole_input and not plan.effects.is_read_later(name)

    def _dead_letter(self, unit: WorkUnit, item: QueueItem, batch: Batch, why: str) -> None:
        for part in split_into_items(batch, self._context.engine.batch_bytes):
            if parcels := unit.parcels if unit.items else parcels_in(part):
                self._change.add(dead_letter_queue(self._name), EncodedBatch.of(part), parcels, item.queue, why)

    def _outputs(self, parts: Iterator[GateBatch], parcel: int) -> Iterator[Outputs]:
        """Calls the step. A sink is not shown leading empty batches, whose fields could become a header or columns."""
        takes_rows = self._topology.batching.grain is Grain.ROWS
        if not (isinstance(self._step, Sink) and takes_rows) or self._runtime.schema_hashes:
            yield from self._invocation.outputs(parts, parcel)
            return
        for gate, batch in parts:
            if len(batch):
                yield from self._invocation.outputs(chain([(gate, batch)], parts))
            else:
                yield {"out": batch}

    def _input_batches(self, unit: WorkUnit, kept: list[Batch]) -> Iterator[GateBatch]:
        for gate, batch in self.reader.batches(unit):
            self.schema_hashes.add(schema_hash(batch.schema))
            is_needed = self._runtime.has_own_error_schema or not ERROR_FIELDS.keys().isdisjoint(batch.frame.columns)
            if is_needed and (self.reader.rows <= self._context.engine.batch_rows or not unit.items):
                kept.append(batch)
            if isinstance(self._step, RunsJobs):
                self._row_keys.update(self._runtime.queue.row_key(batch, row) for row in range(len(batch)))
                parcel_facts.note_given_to_job(batch, self._read_log)
            yield gate, batch

    def _emit(self, results: Iterable[Outputs], provenance: Provenance) -> None:
        for outputs in results:
            self.pool.check_cancelled()
            if isinstance(self._step, Source) and not self._topology.store and self._flow.disk.is_low():
                raise TransientError("the queues' disk has no room for all that it reads")
            outputs = with_errors_masked(outputs, self._flow.plan.secrets)
            if outputs.get("error") and self._effects.replaces and "error" in self._topology.error_queues:
                # If the parcel were published without that row, the row could never be retried.
                raise RunError(f"{outputs['error'].where(0)}: {outputs['error'].frame['error_message'][0]}")
            self.writer.add(outputs, provenance)
            if self._topology.records_missing_rows and "error" in self._topology.outputs and outputs.get("error"):
                self._missing.add_errors(outputs["error"], provenance.parcels)

    def _as_errors(self, batch: Batch, why: str) -> Batch:
        """Turns rows into error rows. If a hop takes them, they get the schema of the step's own error rows."""
        errors, name = refused(batch, self._context, None, why), self._name
        if "error" not in self._topology.outputs:
            return errors
        if isinstance(self._step, Source):
            return errors.with_fields({"error_text": json_lines(batch.frame)}).conformed(READER_ERROR_FIELDS)
        return errors.conformed({**self._flow.plan.schemas.get(Gate(name, "error"), {}), **errors.schema})

    def _check_limit(self, errors: int, rows: int) -> None:
        if (limit := self._step.max_errors) is not None and limit.is_exceeded(errors, rows):
            raise RunError(f"{counted(errors, 'error row')} among {rows:,} is more than max_errors, {limit}")

    def _check_read(self, is_one_row: bool, good_rows: int) -> None:
        """Raises if nothing of a parcel could be read, so that it is set aside and can be read again."""
        why, self.writer.read_error = self.writer.read_error, None
        if why is not None and (is_one_row or not good_rows):
            raise RunError(why)

    @contextmanager
    def _working(self, is_overdue: bool = False) -> Iterator[None]:
        """Prepares the step's context, and on exit undoes whatever was not committed."""
        runtime, context = self._runtime, self._context
        runtime.temporary.scratch.mkdir(exist_ok=True)
        context.pool, context.files, context.progress = self.pool, self._staging.of_step(runtime.name), self._progress
        context.stores, runtime.queue.is_overdue = self._stores, is_overdue
        context.read_log = self._read_log
        runtime.queue.failed_parcels = set(runtime.fact("failed_parcels", ()))
        if (limit := self._step.max_errors) is not None and not limit.is_percentage:
            context.max_errors = limit.amount
        try:
            if runtime.planned.at_time is not None:
                self._step, constants = runtime.planned.at_time(datetime.now(UTC))
                self._effects = self._step.effects()
                context.set_constants(constants)
            saved = runtime.fact("state")
            self._invocation = Invocation(self._step, context, value_from(saved) if saved else {})
            yield
        finally:
            try:
                self._undo()
            finally:
                context.services.irreversible.clear()
                self._progress.release()

    def _participants(self) -> dict[ParticipantId, Participant]:
        own = {} if self._invocation.sink is None else {ParticipantId("sink", self._name): self._invocation.sink}
        return {**self._context.services.participants(), **own}

    def _undo(self) -> None:
        """Rolls back all that is not committed, except what the record of an in-doubt commit holds."""
        coordinator.abort(self._participants(), self._staging)
        self._runtime.temporary.clear_temporary_files()
        if self._runtime.intent is None:
            self._change.abandon()

    @contextmanager
    def _committing(self, is_overdue: bool = False) -> Iterator[None]:
        runtime, flow, staging = self._runtime, self._flow, self._staging
        with self._working(is_overdue):
            yield
            self._record()
            staging.finish()
            parcel_facts.keep_files_unread_by_jobs(runtime, self._read_log, staging)
            stage_output_records(flow.plan, staging)
            self._progress.stage(staging)
            commit = Coordinator(staging, IntentLog(runtime, self._change))
            commit.prepare({**self._participants(), QUEUES: QueueParticipant(flow.queues, self._change, self._stores)})
            for message in self._context.services.new_warnings():
                runtime.say("warning", message)
            self.pool.check_cancelled()
            runtime.leftovers = {}
            outputs = list(outputs_of(flow.plan, [runtime.planned], staging, {self._name: self.writer.counts["out"]}))
            commit.commit()
            flow.metrics.add_outputs(outputs, self._effects.replaces)
            runtime.leftovers = self.reader.leftovers()
            self.writer.committed()

    def _record(self) -> None:
        runtime, change, queues = self._runtime, self._change, self._flow.queues
        self.writer.flush()
        self.reader.record(change)
        self._stores.record(change)
        self._missing.record(queues, change)
        try:
            state = self._invocation.state
            change.set_fact(self._name, "state", value_bytes(state) if state else None)
        except Exception as error:
            raise RunError(f"its state cannot be stored: {error}\nKeep only what can be pickled in it.") from None
        with queues.changed:
            above = [queues.queues[name].parcels for name in runtime.topology.upstream]
            failed = runtime.queue.failed_parcels
            failed = {each for each in failed if self.reader.leaves(each) or any(each in own for own in above)}
            change.set_fact(runtime.name, "failed_parcels", sorted(failed) or None)
            for key in queues.facts[QueueJobLedger.OWNER]:
                if key.partition(" ")[0] in self._row_keys:
                    change.set_fact(QueueJobLedger.OWNER, key, None)
