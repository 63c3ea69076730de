"""One phase of a run, up to the moment when its outputs can be published."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, TypeVar

from headrace.data.batch import Batch
from headrace.data.errors import FlowError
from headrace.flow.binding import Binding
from headrace.flow.graph import Gate, Hop
from headrace.flow.plan import Plan, PlannedStep
from headrace.flow.step import FedSource, Outputs, Reading, Sink, Source, WholeInputStep
from headrace.runners.local.network import Network
from headrace.runners.local.stations import Station, blamed_on
from headrace.runners.local.waiting import Arrivals, Crossing, Held
from headrace.runners.local.waves import CancelledError, Wave, Waves
from headrace.runners.run_log import RunLog
from headrace.runners.tally import Sheet, Tally
from headrace.store.memory import FlowMemory
from headrace.store.run_folder import RunFolder
from headrace.store.staging import Staging

Item = TypeVar("Item")


class Shared(NamedTuple):
    """What a run's phases have in common."""

    plan: Plan
    folder: RunFolder
    log: RunLog
    tally: Tally
    binding: Binding
    crossings: list[Crossing]
    memory: FlowMemory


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
                replace(planned.context, log=shared.log, memory=shared.memory, scratch=shared.folder.scratch),
            )
            for planned in steps
        }
        self._is_cancelled = False
        self._current: tuple[str, Waves, int] | None = None

    def run(self) -> None:
        readings = self._open()
        earlier = self._shared.crossings.copy()
        self._shared.crossings.clear()
        for crossing in earlier:
            self._stream(crossing.origin, crossing, lambda _wave, arrivals, _sheet: arrivals, crossing.schemas)
            crossing.spool.remove()
        for name, station in self._stations.items():
            if name in readings:
                self._read(name, readings.pop(name))
            elif isinstance(station.step, FedSource):
                rows = self._network.held[Gate(name, "in")]
                with blamed_on(name):
                    reading = station.step.open_for(rows, station.context)
                rows.spool.remove()
                self._read(name, reading)
            else:
                self._release(name)
            self._shared.tally.check_limit(name, is_done=True)
        self._each_transaction("prepare")
        if self._steps == self._shared.plan.phases()[-1]:
            self._shared.memory.stage(self._staging)
        self._staging.prepare()

    def commit(self) -> None:
        self._each_transaction("commit")
        self._staging.publish()

    def abort(self) -> None:
        self._staging.discard()
        self._each_transaction("abort")

    def cancel(self) -> None:
        """May be called from another thread."""
        self._is_cancelled = True
        if self._current is not None:
            self._current[1].cancel()

    def progress(self) -> Progress | None:
        if self._current is None:
            return None
        name, waves, total = self._current
        fraction = min(1, waves.passed[Tally] / total) if total else None
        return Progress(name, self._shared.tally.rows_made(name), fraction)

    def _each_transaction(self, action: str) -> None:
        for name, station in self._stations.items():
            if station.transaction is not None:
                with blamed_on(name):
                    getattr(station.transaction, action)()

    def _open(self) -> dict[str, Reading[Any, Any, Any]]:
        """Opens the sources, checks the steps against what those turn out to give, and begins the sinks."""
        plan, folder, log, tally, binding, _, _ = self._shared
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
        self._network = Network(self._steps, self._stations, plan.hops, binding.schemas, tally, folder.scratch)
        for name, station in self._stations.items():
            if isinstance(station.step, Sink):
                with blamed_on(name):
                    station.transaction = station.step.begin(self._staging, station.context)
        return readings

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

        with blamed_on(name):
            splits = reading.splits()
        self._send(name, splits if isinstance(splits, Sized) else _blamed(name, splits), outputs)

    def _release(self, name: str) -> None:
        station, all_held = self._stations[name], self._network.held
        held = {gate: all_held[Gate(name, gate)] for gate in station.step.inputs if Gate(name, gate) in all_held}
        if not isinstance(station.step, WholeInputStep):
            for gate, rows in held.items():
                self._replay(name, gate, rows)
        last: Iterator[Outputs] = station.finish(held)
        if (first := next(last, None)) is not None:
            self._send(name, chain([first], last), lambda _wave, made: [made])
        for rows in held.values():
            rows.spool.remove()

    def _replay(self, name: str, gate: str, rows: Held) -> None:
        with blamed_on(name):
            batches: Iterable[Batch] = iter(rows)
        self._send(name, batches, lambda wave, batch: self._stations[name].take(wave, {gate: batch}))

    def _send(self, name: str, items: Iterable[Item], outputs: Callable[[Wave, Item], list[Outputs]]) -> None:
        """A stream of what leaves one step."""

        def start(wave: Wave, item: Item, sheet: Sheet) -> Arrivals:
            arrivals: Arrivals = {}
            self._network.leave(name, outputs(wave, item), sheet, arrivals)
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
        crossing = Crossing(origin, self._shared.folder.scratch)

        def carry(wave: Wave, item: Item) -> None:
            sheet = Sheet()
            try:
                arrivals = start(wave, item, sheet)
                self._network.carry(wave, route, sheet, arrivals)
            except BaseException as error:
                # The failed wave is still counted, so that the row that failed the run can be looked at.
                wave.fail(error)
                arrivals = {}
            with wave.turn(Tally):
                tally.add(sheet)
                crossing.add(arrivals)
                for step in limited:
                    tally.check_limit(step, is_done=False)

        waves, total = Waves(), length_hint(items)
        self._current = (origin, waves, total)
        if self._is_cancelled:
            raise CancelledError
        parallelism = self._shared.plan.engine.parallelism
        waves.run(items, carry, min(total, parallelism) if total else parallelism)
        if crossing.schemas:
            self._shared.crossings.append(crossing)


def _blamed(step: str, items: Iterable[Item]) -> Iterator[Item]:
    with blamed_on(step):
        yield from items
