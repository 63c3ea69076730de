"""Works out which queues each step of an always-on flow reads, writes and waits for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from headrace.data.types import Schema
from headrace.plan.effects.completeness import complete_input_of
from headrace.plan.graph import Gate, hops_into, topological_order, upstream_steps
from headrace.plan.plan import Plan, PlannedStep
from headrace.sdk.always_on import Batching, Grain, batching_of
from headrace.sdk.sink import Sink
from headrace.sdk.transforms import BatchStep, WholeInputStep
from headrace.settings.pacing import QueueLimits
from headrace.state.queues import dead_letter_queue

WHOLE = (Grain.PARCEL, Grain.PARCELS)
"""The grains at which a step takes only whole parcels."""


class GateUnion(NamedTuple):
    """The schemas that meet at an input gate to which several hops lead."""

    known: Sequence[Schema]
    is_open: bool
    """True if rows may have more fields than the known schemas."""


class StepTopology(NamedTuple):
    """One step's place among the queues: those that it reads, writes and waits for, and how it takes its input."""

    batching: Batching
    """What the step declares. `grain` is what applies, and may be coarser."""
    grain: Grain
    inputs: Mapping[str, str]
    """The gate that each input queue leads to, in the order of the hops."""
    unions: Mapping[str, GateUnion]
    outputs: Mapping[str, Sequence[str]]
    """The queues of each connected output gate."""
    error_queues: Mapping[str, str]
    """The queue in which failed rows wait, for each gate like `error` that is unconnected or blocking."""
    awaited: Sequence[str]
    """The step takes no parcel that is still in one of these queues."""
    awaited_failures: Sequence[str]
    """The awaited queues whose rows have failed, and wait for a person."""
    older_first: Sequence[str]
    """For a step that clears a staging table or file: it takes no parcel while these queues have an older one."""
    fires_after: Sequence[str]
    """For an outbox's query, or a clearing step with no input: it does not fire while these queues have rows."""
    upstream: Sequence[str]
    store: str | None
    takes_unread_files: bool
    """True if its input rows can only stand for files that are still to be read."""
    static_gates: Collection[str]
    """The output gates whose schema is the same for all parcels."""
    limits: QueueLimits
    checks_completeness: bool
    """True if it replaces its output or needs complete input, and so asks which rows its parcel is missing."""
    records_missing_rows: bool
    """True if such a step comes after it, so that it must record the rows that it does not pass on."""
    skips_files_in_flight: bool
    """True if the files that it finds stay in place until their parcel has passed, so it must not emit them again."""


class Topology:
    """The queues of an always-on flow and how they connect its steps, derived from the plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._hops = [*plan.hops, *plan.inactive_hops]
        steps = {name: planned.step for name, planned in plan.steps.items()} | dict(plan.left_out)
        self._phases = {name: step.phase for name, step in steps.items()}
        self._into = hops_into(self._phases, self._hops)
        self._order = topological_order(self._phases, self._hops)
        self._above = upstream_steps(self._order, self._hops)
        self._finishers = self._who_finishes_first()
        self._staging_users = self._who_uses_what_is_cleared()
        self._checking = {
            name
            for name, each in plan.steps.items()
            if each.effects.replaces or complete_input_of(name, plan.effects.graph)
        }
        self.steps = {name: self._step_topology(planned) for name, planned in plan.steps.items()}
        self.consumers = {hop.label: hop.target.step for hop in self._hops}
        self.limits = {queue: steps[consumer].queue or QueueLimits() for queue, consumer in self.consumers.items()}
        self.removes_files = any(each.removes_files for each in plan.effects.graph.effects.values())
        whole = [name for name, own in self.steps.items() if own.grain in WHOLE]
        informed = set[str]().union(*map(self._with_above, whole))
        self.empty_batch_queues = {queue for queue, consumer in self.consumers.items() if consumer in informed}
        """The queues that carry empty batches too, since a step after them must see every parcel."""

    def fusible_after(self, name: str) -> dict[str, str]:
        """For some of a step's gates, the step that can be fused to it: a plain batch step that only it feeds."""
        own = self.steps[name]
        if self._plan.steps[name].has_side_effects or own.batching.mixes_parcels:
            return {}
        following = {gate: self.consumers[queues[0]] for gate, queues in own.outputs.items() if len(queues) == 1}
        return {gate: other for gate, other in following.items() if other in self.steps and self._is_fusible(other)}

    def _is_fusible(self, name: str) -> bool:
        planned, own = self._plan.steps[name], self.steps[name]
        is_pure = isinstance(planned.step, BatchStep) and not (planned.has_side_effects or planned.services())
        takes_any_rows = own.grain is Grain.ROWS and len(own.inputs) == 1 and not (own.awaited or own.older_first)
        return is_pure and takes_any_rows and planned.at_time is None

    def owners(self) -> dict[str, list[str]]:
        """The steps that each queue belongs to."""
        found = {queue: [consumer] for queue, consumer in self.consumers.items()}
        for name, own in self.steps.items():
            for queue in filter(None, (*own.error_queues.values(), dead_letter_queue(name), own.store)):
                found.setdefault(queue, []).append(name)
        return found

    def unread_file_queues(self) -> list[str]:
        """The queues whose rows stand for files that have not been read."""
        found: list[str] = []
        for name, own in self.steps.items():
            if own.takes_unread_files:
                found += [
                    *own.inputs,
                    dead_letter_queue(name),
                    *(() if self._reads({name}) else own.error_queues.values()),
                ]
        return found

    def _with_above(self, name: str) -> set[str]:
        return {name, *self._above[name]}

    def _who_finishes_first(self) -> dict[str, set[str]]:
        """The steps that must be done with a parcel before each step takes it, though no hop says so."""
        steps, phases = self._plan.steps, self._phases
        found = {name: {other for other in phases if phases[other] < phases[name]} for name in self._order}
        for name, planned in steps.items():
            found[name].update(
                *(self._with_above(other) for other in planned.runs_after if other not in self._above[name])
            )
        for name in self._plan.effects.graph.active(lambda effects: effects.removes_files):
            behind = self._behind(name, found)
            found[name] |= {other for other in phases if phases[other] == phases[name] and other not in behind}
        return found

    def _who_uses_what_is_cleared(self) -> dict[str, set[str]]:
        """For each step that clears a staging table or file, those that write or read it, and all that feed them.

        Likewise, a job that reads a folder waits for the steps that empty it.
        """
        graph, areas, found = self._plan.effects.graph, self._plan.effects.staging_areas, dict[str, set[str]]()
        for writer in filter(graph.is_destination, graph.writing_steps):
            readers = areas.possible_readers(writer)
            for name in areas.clearers(writer) if readers else ():
                found.setdefault(name, set()).update(*map(self._with_above, (name, writer, *readers)))
        for job, own in self._plan.effects.acknowledgements.items():
            for remover in (name for name in own.removers if own.is_job and graph.share_source(job, name)):
                found.setdefault(job, set()).update(self._with_above(remover) - self._with_above(job))
        return found

    def _behind(self, name: str, finishers: Mapping[str, set[str]]) -> set[str]:
        """A step, and the steps that wait for it in any way."""
        found = {name}
        while more := {each for each in self._order if found & (self._above[each] | finishers[each])} - found:
            found |= more
        return found

    def _step_topology(self, planned: PlannedStep) -> StepTopology:
        name, step, plan = planned.name, planned.step, self._plan
        sizes = Counter(hop.target for hop in planned.hops_in)
        unions = {gate.name: self._union(gate, planned) for gate, size in sizes.items() if size > 1}
        batching = batching_of(step)
        users = self._staging_users.get(name, set())
        unfinished = set[str]().union(*map(self._with_above, plan.effects.outboxes[name].possible_markers))
        fires_after = self._all_queues_of(unfinished)
        if users and not planned.hops_in:
            fires_after += [*self._all_queues_of(users - {name}), dead_letter_queue(name)]
            users = set()
        grain = batching.grain if step.max_errors is None and not users else Grain.PARCEL
        if any(union.is_open for union in unions.values()):
            grain = Grain.PARCELS if grain in (Grain.ROWS, Grain.PARCELS) else Grain.PARCEL
        outputs: dict[str, list[str]] = {}
        for hop in self._hops:
            if hop.source.step == name:
                outputs.setdefault(hop.source.name, []).append(hop.label)
        finishers = self._finishers[name]
        awaited = finishers | (self._above[name] if grain in WHOLE else set())
        effects = plan.effects.graph.effects[name]
        # A run that fails publishes nothing more. So a parcel with rows that wait for a person goes no further than
        # its phase, and its files stay where they are.
        failing = {other for other in finishers if effects.removes_files or self._phases[other] < step.phase}
        if (isinstance(step, WholeInputStep) and batching.grain is Grain.PARCEL) or (
            isinstance(step, Sink) and batching.grain in WHOLE
        ):
            # Without those rows, a sum would be wrong, a join would find no match, and a file would be cut short.
            failing |= self._above[name]
        failures = [queue for other in sorted(failing) for queue in self._failures_of(other)]
        return StepTopology(
            batching=batching,
            grain=grain,
            inputs={hop.label: hop.target.name for hop in planned.hops_in},
            unions=unions,
            outputs=outputs,
            error_queues=self._failure_gates(name),
            awaited=[*self._queues_into(awaited), *failures],
            awaited_failures=failures,
            older_first=self._all_queues_of(users),
            fires_after=fires_after,
            upstream=self._queues_into(self._above[name]),
            store=planned.store_name,
            takes_unread_files=not (self._reads(self._above[name]) or effects.removes_files),
            static_gates={gate for gate in outputs if Gate(name, gate) in plan.schemas},
            limits=step.queue or QueueLimits(),
            checks_completeness=name in self._checking,
            records_missing_rows=any(name in self._above[other] for other in self._checking),
            skips_files_in_flight=self._skips_files_in_flight(name),
        )

    def failure_queues(self) -> list[str]:
        """All the queues whose rows have failed, and wait for a person."""
        return [queue for name in self._phases for queue in self._failures_of(name)]

    def _failures_of(self, name: str) -> list[str]:
        return [dead_letter_queue(name), *(self._failure_gates(name).values() if name in self._plan.steps else ())]

    def _skips_files_in_flight(self, name: str) -> bool:
        """True if it finds files that a later step removes. A reader with an input is given its files instead."""
        own, graph = self._plan.effects.acknowledgements.get(name), self._plan.effects.graph
        if own is None or not own.removers & own.consumers:
            return False
        if graph.effects[name].files == "read":
            return graph.is_root(name)
        readers = set(graph.active(lambda effects: effects.files == "read"))
        return graph.is_root(name) or not own.removers.isdisjoint(
            graph.downstream(name, lambda hop: hop.target.step not in readers)
        )

    def _failure_gates(self, name: str) -> dict[str, str]:
        plan, connected = self._plan, {hop.source for hop in self._hops} - self._plan.effects.blocking_gates.keys()
        gates = (Gate(name, each) for each in (*plan.steps[name].step.output_gates(), "error"))
        return {gate.name: str(plan.label(gate)) for gate in gates if gate not in connected and plan.is_guarded(gate)}

    def _reads(self, names: set[str]) -> bool:
        return any(self._plan.steps[name].effects.files == "read" for name in names & self._plan.steps.keys())

    def _union(self, gate: Gate, planned: PlannedStep) -> GateUnion:
        schemas = self._plan.schemas
        if gate in schemas:
            return GateUnion([schemas[gate]], is_open=False)
        sources = [hop.source for hop in planned.hops_in if hop.target == gate]
        return GateUnion([schemas[source] for source in sources if source in schemas], is_open=True)

    def _all_queues_of(self, steps: set[str]) -> list[str]:
        return [*self._queues_into(steps), *(queue for name in steps for queue in self._failures_of(name))]

    def _queues_into(self, steps: set[str]) -> list[str]:
        return [hop.label for name in steps for hop in self._into[name]]
