"""The way of a wave through one phase's steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from headrace.data.batch import Batch, unite
from headrace.data.types import Schema
from headrace.flow.graph import Gate, Hop
from headrace.flow.plan import PlannedStep
from headrace.flow.step import Outputs, Source, WholeInputStep
from headrace.runners.local.stations import Station, blamed_on
from headrace.runners.local.waiting import Arrivals, Held, united_schema
from headrace.runners.local.waves import Wave
from headrace.runners.tally import Sheet, Tally

Route = list[tuple[PlannedStep, list[Gate]]]
"""Steps in the plan's order, each with the gates that rows arrive by."""


class Network:
    def __init__(
        self,
        steps: Sequence[PlannedStep],
        stations: Mapping[str, Station],
        hops: Iterable[Hop],
        schemas: Mapping[Gate, Schema],
        tally: Tally,
        scratch: Path,
    ) -> None:
        self._steps = steps
        self._stations = stations
        self._schemas = schemas
        self._tally = tally
        self._hops_from: dict[Gate, list[Hop]] = {}
        for hop in hops:
            self._hops_from.setdefault(hop.source, []).append(hop)
        gates = [(planned, Gate(planned.name, name)) for planned in steps for name in planned.step.inputs]
        self.held = {gate: Held(scratch) for planned, gate in gates if self._must_wait(planned, gate)}

    def route(self, origin: str, crossed: Collection[Hop]) -> Route:
        """Where rows get to without waiting, from a step or along hops from earlier phases."""
        passing, route = set() if crossed else {origin}, []
        for planned in self._steps:
            hops = [hop for hop in planned.hops_in if hop.source.step in passing or hop in crossed]
            if gates := list(dict.fromkeys(hop.target for hop in hops)):
                route.append((planned, gates))
            if any(gate not in self.held for gate in gates):
                passing.add(planned.name)
        return route

    def leave(self, step: str, made: Iterable[Outputs], sheet: Sheet, arrivals: Arrivals) -> None:
        for outputs in made:
            for name, batch in outputs.items():
                gate = Gate(step, name)
                self._tally.note(sheet, gate, batch)
                for hop in self._hops_from.get(gate, ()):
                    arrivals.setdefault(hop, []).append(batch)

    def carry(self, wave: Wave, route: Route, sheet: Sheet, arrivals: Arrivals) -> None:
        """What is then left in `arrivals` is bound for later phases."""
        for planned, gates in route:
            batches = self._arrive(wave, planned, gates, sheet, arrivals)
            if any(gate not in self.held for gate in gates):
                self.leave(planned.name, self._stations[planned.name].take(wave, batches), sheet, arrivals)

    def _must_wait(self, planned: PlannedStep, gate: Gate) -> bool:
        """For the rest of a whole input or of a source's, or for the fields that other hops will bring."""
        is_union = sum(hop.target == gate for hop in planned.hops_in) > 1
        return isinstance(planned.step, WholeInputStep | Source) or (is_union and gate not in self._schemas)

    def _arrive(
        self, wave: Wave, planned: PlannedStep, gates: list[Gate], sheet: Sheet, arrivals: Arrivals
    ) -> dict[str, Batch]:
        """The batches that the step can take now. The others are put to wait."""
        ready = {}
        with blamed_on(planned.name):
            for gate in gates:
                batch = self._united(gate, planned.hops_in, arrivals)
                sheet.taken[planned.name] += 0 if batch is None else len(batch)
                if gate in self.held:
                    if batch is not None and isinstance(planned.step, WholeInputStep):
                        batch = planned.step.reduce(gate.name, batch, self._stations[planned.name].context)
                    with wave.turn(gate):
                        if batch is not None:
                            self.held[gate].add(batch)
                elif batch is not None:
                    ready[gate.name] = batch
        return ready

    def _united(self, gate: Gate, hops: Sequence[Hop], arrivals: Arrivals) -> Batch | None:
        parts = [batch for hop in hops if hop.target == gate for batch in arrivals.pop(hop, ())]
        if not parts:
            return None
        schema = self._schemas.get(gate)
        return unite(parts, united_schema([batch.schema for batch in parts]) if schema is None else schema)
