"""One phase of a run, up to the moment when its outputs can be published."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, TypeVar

from headrace.data.batch import Batch, unite
from headrace.data.errors import FlowError
from headrace.flow.binding import Binding
from headrace.flow.context import Log
from headrace.flow.graph import Gate, Hop
from headrace.flow.plan import Plan, PlannedStep
from headrace.flow.step import Outputs, Reading, Sink, Source, WholeInputStep
from headrace.runners.local.stations import Station, blamed_on
from headrace.runners.local.waiting import Replay, Waiting, united_schema
from headrace.runners.local.waves import CancelledError, Wave, Waves
from headrace.runners.tally import Sheet, Tally
from headrace.store.run_folder import RunFolder
from headrace.store.staging import Staging

Item = TypeVar("Item")
_Arrivals = dict[Hop, list[Batch]]


class Shared(NamedTuple):
    """What a run's phases have in common."""

    plan: Plan
    folder: RunFolder
    log: Log
    tally: Tally
    binding: Binding
    waiting: Waiting


class Progress(NamedTuple):
    step: str
    """Where the rows that are on their way come from."""
    rows: int
    fraction: float | None


class Phase:
    """Steps get their turn in the plan's order, so when one does, all that feed it have finished.

    In its turn a step sends a stream of waves downstream: a source its splits, any other what had to wait.
    """

    def __init__(self, shared: Shared, steps: Sequence[PlannedStep], staging: Staging) -> None:
        self._shared = shared
        self._steps = {planned.name: planned for planned in steps}
        self._staging = staging
        self._stations = {
            name: Station(planned.step, replace(planned.context, log=shared.log, scratch=shared.folder.scratch))
            for name, planned in self._steps.items()
        }
        self._hops_from: dict[Gate, list[Hop]] = {}
        for hop in shared.plan.hops:
            self._hops_from.setdefault(hop.source, []).append(hop)
        self._is_cancelled = threading.Event()
        self._current: tuple[str, Waves, int] | None = None

    def run(self) -> None:
        readings = self._open()
        for name, station in self._stations.items():
            if name in readings:
                self._read(name, readings[name])
            elif isinstance(station.step, WholeInputStep):
                self._merge(name, station.step)
            else:
                self._replay(name)
                self._send(name, station.finish())
            self._shared.tally.check_limit(name, is_done=True)
        self._each_transaction("prepare")
        self._staging.prepare()

    def commit(self) -> None:
        self._each_transaction("commit")
        self._staging.publish()

    def abort(self) -> None:
        self._staging.discard()
        self._each_transaction("abort")

    def cancel(self) -> None:
        """May be called from another thread."""
        self._is_cancelled.set()
        if self._current is not None:
            self._current[1].cancel()

    def progress(self) -> Progress | None:
        if self._current is None:
            return None
        name, waves, total = self._current
        return Progress(
            name, self._shared.tally.rows_made(name), min(1, waves.passed[Tally] / total) if total else None
        )

    def _each_transaction(self, action: str) -> None:
        for name, station in self._stations.items():
            if station.transaction is not None:
                with blamed_on(name):
                    getattr(station.transaction, action)()

    def _open(self) -> dict[str, Reading[Any, Any, Any]]:
        """Opens the sources, checks the steps against what those turn out to give, and begins the sinks."""
        plan, _, _, _, binding, waiting = self._shared
        readings = {}
        for name, station in self._stations.items():
            if isinstance(station.step, Source):
                with blamed_on(name):
                    readings[name] = station.step.open(station.context)
                binding.give(name, readings[name].schemas)
            else:
                binding.bind(self._steps[name])
        if binding.findings.faults:
            raise FlowError(*binding.findings.faults)
        for source, target, _ in plan.hops:
            if source.step in self._steps and self._must_wait(target):
                waiting.hold(target)
        for name, station in self._stations.items():
            if isinstance(station.step, Sink):
                with blamed_on(name):
                    station.transaction = station.step.begin(self._staging, station.context)
        return readings

    def _must_wait(self, gate: Gate) -> bool:
        """For a later phase, for the rest of a whole input, or for the fields that other hops will bring."""
        planned = self._steps.get(gate.step)
        if planned is None or isinstance(planned.step, WholeInputStep):
            return True
        return gate not in self._shared.binding.schemas and sum(hop.target == gate for hop in planned.hops_in) > 1

    def _read(self, name: str, reading: Reading[Any, Any, Any]) -> None:
        context = self._stations[name].context
        cursor = None

        def outputs(wave: Wave, split: object) -> list[Outputs]:
            nonlocal cursor
            with blamed_on(name):
                piece = reading.read(split, context)
                with wave.turn(Reading):
                    settled, cursor = reading.settle(split, piece, cursor, context)
            return [settled]

        self._stream(name, reading.splits(), outputs)

    def _replay(self, name: str) -> None:
        station = self._stations[name]
        for gate in station.step.inputs:
            if (spool := self._shared.waiting.release(Gate(name, gate))) is not None:

                def outputs(wave: Wave, batch: Batch, gate: str = gate) -> list[Outputs]:
                    return station.take(wave, {gate: batch})

                with blamed_on(name):
                    batches = Replay(spool, self._shared.binding.schemas.get(Gate(name, gate)))
                self._stream(name, batches, outputs)
                spool.remove()

    def _merge(self, name: str, step: WholeInputStep) -> None:
        context, waiting = self._stations[name].context, self._shared.waiting
        spools = {gate: waiting.release(Gate(name, gate)) or waiting.new_spool() for gate in step.inputs}

        def merged() -> Iterator[Outputs]:
            with blamed_on(name):
                yield from step.merge({gate: Replay(spool, None) for gate, spool in spools.items()}, context)

        self._send(name, merged())
        for spool in spools.values():
            spool.remove()

    def _send(self, name: str, outputs: Iterator[Outputs]) -> None:
        if (first := next(outputs, None)) is not None:
            self._stream(name, chain([first], outputs), lambda _wave, made: [made])

    def _stream(self, name: str, items: Iterable[Item], outputs: Callable[[Wave, Item], list[Outputs]]) -> None:
        tally, route = self._shared.tally, self._route(name)
        limited = [name, *(planned.name for planned, _ in route if planned.step.max_errors is not None)]

        def carry(wave: Wave, item: Item) -> None:
            sheet = Sheet()
            try:
                arrivals: _Arrivals = {}
                self._leave(name, outputs(wave, item), sheet, arrivals)
                for planned, gates in route:
                    self._pass(wave, planned, gates, sheet, arrivals)
            except BaseException as error:
                # The failed wave is still counted, so that the row that failed the run can be looked at.
                wave.fail(error)
            with wave.turn(Tally):
                tally.add(sheet)
                for step in limited:
                    tally.check_limit(step, is_done=False)

        waves, total = Waves(), length_hint(items)
        self._current = (name, waves, total)
        if self._is_cancelled.is_set():
            raise CancelledError
        parallelism = self._shared.plan.engine.parallelism
        waves.run(items, carry, min(total, parallelism) if total else parallelism)

    def _route(self, name: str) -> list[tuple[PlannedStep, list[Gate]]]:
        """The steps that this one's rows can reach without waiting, in order, with the gates that they arrive by."""
        passing, route = {name}, []
        for planned in self._shared.plan.steps.values():
            gates = list(dict.fromkeys(hop.target for hop in planned.hops_in if hop.source.step in passing))
            if gates:
                route.append((planned, gates))
            if any(gate not in self._shared.waiting.spools for gate in gates):
                passing.add(planned.name)
        return route

    def _pass(self, wave: Wave, planned: PlannedStep, gates: list[Gate], sheet: Sheet, arrivals: _Arrivals) -> None:
        name, step, spools = planned.name, planned.step, self._shared.waiting.spools
        batches: dict[str, Batch] = {}
        for gate in gates:
            with blamed_on(name):
                batch = self._united(gate, planned.hops_in, arrivals)
                sheet.taken[name] += 0 if batch is None else len(batch)
                if gate in spools:
                    if batch is not None and isinstance(step, WholeInputStep):
                        batch = step.reduce(gate.name, batch, planned.context)
                    with wave.turn(gate):
                        if batch is not None:
                            spools[gate].add(batch)
                elif batch is not None:
                    batches[gate.name] = batch
        if any(gate not in spools for gate in gates):
            self._leave(name, self._stations[name].take(wave, batches), sheet, arrivals)

    def _united(self, gate: Gate, hops: Sequence[Hop], arrivals: _Arrivals) -> Batch | None:
        parts = [batch for hop in hops if hop.target == gate for batch in arrivals.pop(hop, ())]
        if not parts:
            return None
        schema = self._shared.binding.schemas.get(gate)
        return unite(parts, united_schema([batch.schema for batch in parts]) if schema is None else schema)

    def _leave(self, name: str, made: Iterable[Mapping[str, Batch]], sheet: Sheet, arrivals: _Arrivals) -> None:
        for outputs in made:
            for gate_name, batch in outputs.items():
                gate = Gate(name, gate_name)
                self._shared.tally.note(sheet, gate, batch)
                for hop in self._hops_from.get(gate, ()):
                    arrivals.setdefault(hop, []).append(batch)
