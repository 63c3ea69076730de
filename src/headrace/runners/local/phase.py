"""One phase of a run, up to the moment when its outputs can be published."""

import math
from collections.abc import Callable, Collection, Generator, Iterable, Sequence, Sized
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, TypeVar

from headrace.data.batch import Batch
from headrace.data.errors import CancelledError, FlowError
from headrace.flow.binding import Binding
from headrace.flow.context import Depots
from headrace.flow.graph import Gate, Hop
from headrace.flow.jobs import Jobs
from headrace.flow.plan import Plan, PlannedStep
from headrace.flow.service import OpenServices
from headrace.flow.step import CallingStep, FedSource, Outputs, Reading, Sink, Source, WholeInputStep
from headrace.runners.local.crossing import Arrivals, Crossing
from headrace.runners.local.network import Network
from headrace.runners.local.stations import Station, blamed_on
from headrace.runners.local.waves import Wave, Waves
from headrace.runners.run_log import RunLog
from headrace.runners.tally import Sheet, Tally
from headrace.spill.room import Room
from headrace.store.memory import FlowMemory
from headrace.store.staging import Staging

Item = TypeVar("Item")


class Shared(NamedTuple):
    """What a run's phases have in common."""

    plan: Plan
    log: RunLog
    tally: Tally
    binding: Binding
    crossings: list[Crossing]
    memory: FlowMemory
    room: Room
    services: OpenServices
    jobs: Jobs
    depots: Depots


class Progress(NamedTuple):
    step: str
    """Where the rows that are on their way come from."""
    rows: int
    fraction: float | None


class Phase:
    """Sends one stream of waves after another through the phase's steps.

    First go the rows from earlier phases. Then each step has its turn, in the plan's order, so that all that feed it
    have finished: a source sends its splits, and any other step what it had to hold.
    """

    _network: Network

    def __init__(self, shared: Shared, steps: Sequence[PlannedStep], staging: Staging) -> None:
        self._shared = shared
        self._steps = steps
        self._staging = staging
        self._stations = {
            planned.name: Station(
                planned.step,
                replace(
                    planned.context,
                    log=shared.log,
                    memory=shared.memory,
                    room=shared.room,
                    opened=shared.services,
                    files=None if shared.plan.is_rehearsal else staging,
                    jobs=shared.jobs,
                    depots=shared.depots,
                    failed_parcels=set(),
                    most_errors=shared.tally.most_errors(planned.name),
                ),
            )
            for planned in steps
        }
        self._is_cancelled = False
        self._stopped_early: set[str] = set()
        self._current: tuple[str, Waves, int] | None = None

    def run(self) -> None:
        readings = self._open()
        try:
            self._flow(readings)
        except BaseException:
            with suppress(CancelledError, OSError):
                self._shared.tally.complete()
            raise
        self._shared.tally.complete()
        if not self._shared.tally.has_failed_source():
            self._each_transaction("stage_nothing", only_unreached=True)
        self._each_transaction("prepare")
        self._shared.services.prepare()
        if self._steps == self._shared.plan.phases()[-1]:
            self._shared.memory.stage(self._staging)
        self._staging.prepare()

    def commit(self) -> None:
        self._shared.services.commit()
        self._each_transaction("commit")
        self._staging.publish()
        self._shared.services.lasting.clear()

    def abort(self) -> None:
        self._staging.discard()
        self._shared.services.abort()
        self._each_transaction("abort")

    def cancel(self) -> None:
        """May be called from another thread."""
        self._is_cancelled = True
        self._shared.room.stop()
        if self._current is not None:
            self._current[1].cancel()

    def progress(self) -> Progress | None:
        if self._current is None:
            return None
        name, waves, total = self._current
        fraction = min(1, waves.passed[Tally] / total) if total else None
        return Progress(name, self._shared.tally.rows_made(name), fraction)

    def _flow(self, readings: dict[str, Reading[Any, Any, Any]]) -> None:
        earlier = self._shared.crossings.copy()
        self._shared.crossings.clear()
        for crossing in earlier:
            self._stream(crossing.origin, crossing, lambda _wave, arrivals, _sheet: arrivals, crossing.schemas)
        for name, station in self._stations.items():
            self._resume(name)
            if name in readings:
                self._read(name, readings.pop(name))
            elif isinstance(station.step, FedSource):
                with blamed_on(name):
                    reading = station.step.open_for(station.partials["in"].drain(), station.context)
                self._read(name, reading)
            else:
                self._finish(name)
            station.partials.clear()
            self._shared.tally.check_limit(name, is_done=True)

    def _each_transaction(self, action: str, only_unreached: bool = False) -> None:
        for name, station in self._stations.items():
            if station.transaction is not None and not (only_unreached and station.is_reached):
                with blamed_on(name):
                    getattr(station.transaction, action)()

    def _open(self) -> dict[str, Reading[Any, Any, Any]]:
        """Opens the sources, checks the steps against what those turn out to give, and begins the sinks."""
        plan, log, tally, binding, _, _, room, *_ = self._shared
        readings = {}
        for planned in self._steps:
            if isinstance(planned.step, Source) and not planned.hops_in:
                with blamed_on(planned.name):
                    readings[planned.name] = planned.step.open(self._stations[planned.name].context)
                binding.give(planned.name, readings[planned.name].schemas)
            else:
                binding.bind(planned)
        if binding.findings.faults:
            raise FlowError(*binding.findings.faults)
        while binding.findings.warnings:
            if (warning := binding.findings.warnings.pop(0)) not in plan.warnings:
                log.say("warning", str(warning))
        self._network = Network(self._steps, self._stations, plan.hops, binding.schemas, tally, room)
        for name, station in self._stations.items():
            if isinstance(station.step, Sink):
                with blamed_on(name):
                    station.transaction = station.step.begin(self._staging, station.context)
        return readings

    def _read(self, name: str, reading: Reading[Any, Any, Any]) -> None:
        context = self._stations[name].context
        cursor = None

        def outputs(wave: Wave, split: object, _sheet: Sheet) -> list[Outputs]:
            nonlocal cursor
            with blamed_on(name):
                piece = reading.read(split, context)
                with wave.turn(Reading):
                    settled, cursor = reading.settle(split, piece, cursor, context)
            return [settled]

        with blamed_on(name):
            splits = reading.splits()
        with closing(_blamed(name, splits)) as one_by_one:
            self._send(name, splits if isinstance(splits, Sized) else one_by_one, outputs)
        if name not in self._stopped_early:
            with blamed_on(name):
                reading.finish(context)

    def _resume(self, name: str) -> None:
        """Hands a step the rows that the network delayed."""
        station = self._stations[name]
        for gate in (Gate(name, each) for each in station.step.input_gates()):
            if gate not in self._network.delayed:
                continue
            with blamed_on(name):
                batches = self._network.delayed[gate].drain()
                if isinstance(station.step, WholeInputStep | Source):
                    for batch in batches:
                        self._network.hold(gate, station.reduce(gate.name, batch))
                    continue
            self._replay(gate, batches)

    def _replay(self, gate: Gate, batches: Iterable[Batch]) -> None:
        station = self._stations[gate.step]
        self._send(gate.step, batches, lambda wave, batch, sheet: station.take(wave, {gate.name: batch}, sheet))

    def _finish(self, name: str) -> None:
        aside = self._network.aside
        with closing(self._stations[name].finish()) as last:
            self._current = (name, Waves(), 0)
            if (first := next(last, None)) is not None:
                self._send(name, chain([first], last), lambda _wave, made, _sheet: [aside.with_tickets(name, made)])

    def _send(self, name: str, items: Iterable[Item], outputs: Callable[[Wave, Item, Sheet], list[Outputs]]) -> None:
        """A stream of what leaves one step."""

        def start(wave: Wave, item: Item, sheet: Sheet) -> Arrivals:
            arrivals: Arrivals = {}
            self._network.leave(name, outputs(wave, item, sheet), sheet, arrivals)
            return arrivals

        self._stream(name, items, start)

    def _stream(
        self,
        origin: str,
        items: Iterable[Item],
        start: Callable[[Wave, Item, Sheet], Arrivals],
        crossed: Collection[Hop] = (),
    ) -> None:
        tally, route = self._shared.tally, self._network.route(origin, crossed)
        limited = [origin, *(planned.name for planned, _ in route if planned.step.max_errors is not None)]
        crossing = Crossing(origin, self._shared.room)

        def carry(wave: Wave, item: Item) -> None:
            sheet = Sheet()
            try:
                arrivals = start(wave, item, sheet)
                self._network.carry(wave, route, sheet, arrivals)
            except BaseException as error:
                # The failed wave is still counted, so that the row that failed the run can be looked at.
                wave.end(error)
                arrivals = {}
            with wave.turn(Tally):
                tally.add(sheet)
                crossing.add(arrivals)
                for step in limited:
                    tally.check_limit(step, is_done=False)
                if not self._network.wants_more(origin, sheet):
                    wave.end(None)

        waves, total = Waves(), length_hint(items)
        self._current = (origin, waves, total)
        if self._is_cancelled:
            raise CancelledError
        step = self._shared.plan.steps[origin].step
        # What cannot be taken back is not begun while the rows before it may still fail the run.
        parallelism = 1 if isinstance(step, CallingStep) and step.acts else self._shared.plan.engine.parallelism
        waves.run(items, carry, min(total, parallelism) if total else parallelism)
        if waves.last < math.inf and waves.last + 1 != total:
            self._stopped_early.add(origin)
            self._shared.log.say("info", f"step {origin} stops early, as no step has a use for more of its rows")
        if crossing.schemas:
            self._shared.crossings.append(crossing)


def _blamed(step: str, items: Iterable[Item]) -> Generator[Item, None, None]:
    with blamed_on(step):
        yield from items
