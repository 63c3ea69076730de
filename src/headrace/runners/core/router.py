"""The routing of a morsel's batches through one phase's steps."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from headrace.compute.spill.batches import BufferedInput
from headrace.data.batch import Batch, unite, unite_schemas_in_run
from headrace.data.error_rows import with_errors_masked
from headrace.data.undecoded import UndecodedBatch
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.graph import Gate, Hop
from headrace.plan.plan import Plan, PlannedStep
from headrace.runners.core.metrics import Metrics, MorselMetrics
from headrace.runners.core.morsels import Morsel
from headrace.runners.core.operators import Operator, blamed_on
from headrace.runners.core.phase_buffer import Arrivals
from headrace.runners.core.pieces import Piece
from headrace.sdk.scans import FilteredBatch
from headrace.sdk.sources import Source
from headrace.sdk.step import Outputs
from headrace.sdk.transforms import OrderedStep, WholeInputStep

Route = list[tuple[PlannedStep, list[Gate]]]
"""Steps in the plan's order, each with the gates that rows arrive by."""


class Transit(NamedTuple):
    """A morsel, or a piece of one, on its way along a route."""

    morsel: Morsel
    delta: MorselMetrics
    arrivals: Arrivals
    leave: Callable[[Morsel, Arrivals], object]
    """Takes the batches that are left at the end of the route. It is called for each piece."""


class Router:
    """Passes batches along a phase's hops, unites them at gates, and buffers those that a step cannot take yet."""

    def __init__(self, plan: Plan, physical: PhysicalPlan, operators: Mapping[str, Operator], metrics: Metrics) -> None:
        self._steps = steps = [plan.steps[name] for name in physical.order]
        self._physical = physical
        self._operators = operators
        self._schemas = {**physical.schemas, **physical.pruned_schemas}
        self._metrics = metrics
        self._empty_frames = {hop: Batch.empty(physical.schemas[hop.target]).frame for hop in physical.copying_hops}
        self._hops_from: dict[Gate, list[Hop]] = {}
        for hop in plan.hops:
            self._hops_from.setdefault(hop.source, []).append(hop)
        for name, top in physical.top_n.items():
            operators[name].step = top.step
        gates = [(planned, Gate(planned.name, name)) for planned in steps for name in planned.step.input_gates()]
        self.delayed = {
            gate: BufferedInput(operators[gate.step].context.pool)
            for planned, gate in gates
            if planned.runs_after or self._is_open_union(planned, gate) or self._needs_own_stream(planned)
        }
        """Rows that wait for other hops' fields, for steps that must finish first, or to form their own stream."""
        self._waiting = {gate for planned, gate in gates if isinstance(planned.step, WholeInputStep | Source)}
        self._waiting.update(self.delayed)

    def route(self, origin: str, crossed: Collection[Hop], reaching: Callable[[Gate], object] = bool) -> Route:
        """The steps that rows reach without being buffered, from a step or along hops from earlier phases.

        `reaching` is told of each gate that they reach, and may still open a stream there.
        """
        passing, route = set() if crossed else {origin}, []
        for planned in self._steps:
            hops = [hop for hop in planned.hops_in if hop.source.step in passing or hop in crossed]
            if gates := list(dict.fromkeys(hop.target for hop in hops)):
                route.append((planned, gates))
            for gate in gates:
                reaching(gate)
            if not self.waits(gates):
                passing.add(planned.name)
        return route

    def open_stream(self, gate: Gate) -> bool:
        """Has a blocking step take the batches at a gate as they come. False if it cannot."""
        if is_open := self._operators[gate.step].open_stream(gate.name, self._schemas[gate]):
            self._waiting.remove(gate)
        return is_open

    def send(self, transit: Transit, step: str, pieces: Iterable[Piece], route: Route) -> None:
        """Runs a step's output through a route, one piece after another."""
        last = self._send_all_but_last(transit, step, pieces, route)
        self._emit(transit, step, last)
        self._carry(transit, route)
        for outputs in last:
            if isinstance(batch := outputs.get("out"), FilteredBatch):
                self._count_skipped(transit.delta, step, batch)

    def take(self, morsel: Morsel, step: str, batches: Mapping[str, Batch], delta: MorselMetrics) -> Iterable[Piece]:
        return self._operators[step].take(batches, morsel.in_order(step), delta.finished)

    def waits(self, gates: Iterable[Gate]) -> bool:
        """True if all these gates buffer their rows."""
        return self._waiting.issuperset(gates)

    def delay(self, gate: Gate, batch: Batch) -> None:
        self.delayed[gate].add(batch)

    def buffer(self, gate: Gate, partials: Mapping[str, Batch]) -> None:
        operator = self._operators[gate.step]
        with operator.working():
            for name, batch in partials.items():
                operator.partials[name].add(batch)

    def _carry(self, transit: Transit, route: Route) -> None:
        for at, (planned, gates) in enumerate(route, 1):
            batches = self._arrive(transit, planned, gates)
            if not self.waits(gates):
                pieces = self.take(transit.morsel, planned.name, batches, transit.delta)
                self._emit(transit, planned.name, self._send_all_but_last(transit, planned.name, pieces, route[at:]))
        transit.leave(transit.morsel, transit.arrivals)

    def _send_all_but_last(
        self, transit: Transit, step: str, pieces: Iterable[Piece], route: Route
    ) -> Sequence[Outputs]:
        """Carries each piece but the last to the end of the route, with the other rows that come before the next."""
        held = None
        for piece in pieces:
            if held is not None:
                earlier = _take_before(transit.arrivals, held.next_position)
                early = transit._replace(morsel=transit.morsel.early_piece(), arrivals=earlier)
                self._emit(early, step, held.outputs)
                self._carry(early, route)
            held = piece
        return () if held is None else held.outputs

    def _emit(self, transit: Transit, step: str, emitted: Iterable[Outputs]) -> None:
        for outputs in emitted:
            for name, batch in with_errors_masked(outputs, self._metrics.secrets).items():
                gate = Gate(step, name)
                self._operators[step].meter.note_output(name, batch)
                self._metrics.note(transit.delta, gate, batch)
                for hop in self._hops_from.get(gate, ()):
                    transit.arrivals.setdefault(hop, []).append(self._for_hop(hop, batch))

    def _for_hop(self, hop: Hop, batch: Batch) -> Batch:
        if hop in self._physical.fetching_hops:
            return self._metrics.late.whole_batch(hop.source, batch)
        if (copied := self._physical.copying_hops.get(hop)) is not None:
            decode = partial(self._metrics.late.whole_batch, hop.source)
            return UndecodedBatch(batch, copied, self._empty_frames[hop], decode)
        return batch.project(self._physical.projections[hop]) if hop in self._physical.projections else batch

    def _count_skipped(self, delta: MorselMetrics, source: str, batch: FilteredBatch) -> None:
        dropped = self._physical.skipped_to[source]
        delta.rows_in[dropped.step] += batch.skipped.height
        for gate in (Gate(source, "out"), dropped):
            self._metrics.note_skipped(delta, gate, batch.skipped, self._physical.scans[source].id_column)

    def _is_open_union(self, planned: PlannedStep, gate: Gate) -> bool:
        return gate not in self._schemas and sum(hop.target == gate for hop in planned.hops_in) > 1

    def _needs_own_stream(self, planned: PlannedStep) -> bool:
        """True if a step renumbers rows that later unite with others. Their order must not depend on batch sizes."""
        renumbers = isinstance(planned.step, OrderedStep) and planned.step.renumbers
        return renumbers and planned.context.plan.is_before_a_union

    def _arrive(self, transit: Transit, planned: PlannedStep, gates: list[Gate]) -> dict[str, Batch]:
        """Returns the batches that the step can take now, and buffers the others."""
        ready = {}
        with blamed_on(planned.name):
            for gate in gates:
                batch = self._united(gate, planned.hops_in, transit.arrivals)
                transit.delta.rows_in[planned.name] += 0 if batch is None else len(batch)
                if gate in self.delayed:
                    with transit.morsel.in_order(gate):
                        if batch is not None:
                            self.delay(gate, batch)
                elif gate in self._waiting:
                    partials = {} if batch is None else self._operators[planned.name].reduce(gate.name, batch)
                    with transit.morsel.in_order(gate):
                        self.buffer(gate, partials)
                elif batch is not None:
                    ready[gate.name] = batch
        return ready

    def _united(self, gate: Gate, hops: Sequence[Hop], arrivals: Arrivals) -> Batch | None:
        parts = [batch for hop in hops if hop.target == gate for batch in arrivals.pop(hop, ())]
        if not parts:
            return None
        schema = self._schemas.get(gate)
        return unite(parts, unite_schemas_in_run([batch.schema for batch in parts]) if schema is None else schema)


def _take_before(arrivals: Arrivals, position: int | None) -> Arrivals:
    """Removes and returns the rows in transit that come before a position. With no position, they all stay."""
    if position is None:
        return {}
    earlier: Arrivals = {}
    for hop, batches in arrivals.items():
        masks = [batch.marks["position"] < position for batch in batches]
        earlier[hop] = [batch.filter(mask) for batch, mask in zip(batches, masks, strict=True)]
        arrivals[hop] = [batch.filter(~mask) for batch, mask in zip(batches, masks, strict=True)]
    return earlier
