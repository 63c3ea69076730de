"""What the optimiser knows of a phase."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from headrace.data.types import Schema
from headrace.plan.graph import Gate, Hop, upstream_steps
from headrace.plan.plan import Plan, PlannedStep
from headrace.sdk.scans import RecordScannable, Scannable
from headrace.sdk.sources import Source
from headrace.sdk.step import Schemas
from headrace.sdk.transforms import WholeInputStep

ROW_ID_PREFIX = "\0row id of "
"""The start of the name of each column that holds row ids."""

# If more rows than this are kept at each gate, fetching their fields would cost more than carrying them.
_MOST_FETCHED = 100_000


class LogicalPlan:
    """One phase's steps and hops as they were drawn, with their schemas and what the run asks to see of them."""

    def __init__(
        self,
        plan: Plan,
        steps: Sequence[PlannedStep],
        schemas: Mapping[Gate, Schema],
        taps: Collection[Gate],
        capture: int | None,
    ) -> None:
        """`taps` are the gates whose rows the caller takes. `capture` is how many rows are kept at each gate."""
        self.plan = plan
        self.steps = {planned.name: planned for planned in steps}
        self.schemas = schemas
        self.taps = taps
        self.capture = capture
        self.hops_from: defaultdict[Gate, list[Hop]] = defaultdict(list)
        self.hops_to: defaultdict[Gate, list[Hop]] = defaultdict(list)
        for hop in plan.hops:
            self.hops_from[hop.source].append(hop)
            self.hops_to[hop.target].append(hop)

    @cached_property
    def upstream(self) -> Mapping[str, set[str]]:
        """For each step, the steps of this phase whose rows can reach it."""
        hops = [hop for planned in self.steps.values() for hop in planned.hops_in if hop.source.step in self.steps]
        return upstream_steps(self.steps, hops)

    @cached_property
    def scannable(self) -> list[str]:
        """The sources that take a scan request, and can fetch the rows that are kept."""
        has_reserved_name = any(name.startswith(ROW_ID_PREFIX) for schema in self.schemas.values() for name in schema)
        if self.capture is None or self.capture > _MOST_FETCHED or has_reserved_name:
            return []
        return [
            name
            for name, planned in self.steps.items()
            if isinstance(planned.step, Scannable) and not planned.hops_in and Gate(name, "out") in self.schemas
        ]

    @cached_property
    def record_fields(self) -> Mapping[str, Sequence[str]]:
        """For each scannable source whose row ids are records, the fields that those have."""
        steps = ((name, self.steps[name].step) for name in self.scannable)
        return {
            name: step.record_fields(self.schemas[Gate(name, "out")])
            for name, step in steps
            if isinstance(step, RecordScannable)
        }

    def later_phases(self) -> list["LogicalPlan"]:
        """The phases after this one, with their schemas as far as those are known yet."""
        own = next(iter(self.steps.values())).step.phase
        later = (steps for steps in self.plan.phases() if steps[0].step.phase > own)
        return [LogicalPlan(self.plan, steps, self.schemas, self.taps, self.capture) for steps in later]

    def output_gates(self, step: str) -> list[Gate]:
        return [Gate(step, name) for name in self.steps[step].step.output_gates()]

    def hops_out(self, step: str) -> list[Hop]:
        return [hop for gate in self.output_gates(step) for hop in self.hops_from[gate]]

    def is_union(self, gate: Gate) -> bool:
        return len(self.hops_to[gate]) > 1

    def is_blocking(self, step: str) -> bool:
        """True if the step's output is a stream of its own, which begins once all its input has arrived."""
        return isinstance(self.steps[step].step, WholeInputStep | Source)

    def is_dead_end(self, gate: Gate) -> bool:
        """True if the rows at an output gate are only counted and kept."""
        return not (self.hops_from[gate] or gate in self.taps or self.plan.is_guarded(gate))

    def only_consumer(self, gate: Gate) -> PlannedStep | None:
        """The step of this phase that gets a gate's rows, if no other does, and it gets no other rows."""
        hops = self.hops_from[gate]
        consumer = self.steps.get(hops[0].target.step) if len(hops) == 1 and gate not in self.taps else None
        return consumer if consumer and len(consumer.hops_in) == 1 else None

    def known_schemas(self, step: str, gates: Iterable[str]) -> Schemas:
        return {gate: self.schemas[Gate(step, gate)] for gate in gates if Gate(step, gate) in self.schemas}
