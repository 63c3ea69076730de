"""Finds the fields whose values are needed at each gate, from the last step of a phase back to the first."""

from collections.abc import Collection, Iterator

from headrace.formula.frontend.parser import referenced_fields
from headrace.optimizer.logical import LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.graph import Gate, Hop
from headrace.plan.lineage import BoundFieldUsage
from headrace.plan.plan import PlannedStep
from headrace.sdk.fields import Copied, Derived
from headrace.sdk.step import Schemas


class NeededFields:
    """The fields that some step reads, or that leave the phase. Rows that are only kept need none."""

    def __init__(self, logical: LogicalPlan, physical: PhysicalPlan, copying_sinks: Collection[str] = ()) -> None:
        """The sinks in `copying_sinks` are taken to need no field's values."""
        self._logical = logical
        self._physical = physical
        self._inputs: dict[Gate, set[str]] = {}
        for planned in reversed(logical.steps.values()):
            inputs = logical.known_schemas(planned.name, planned.step.input_gates())
            if planned.name in copying_sinks:
                self._inputs[Gate(planned.name, "in")] = set()
            elif inputs and len(inputs) == len(planned.step.input_gates()):
                self._add(planned, inputs)

    def on_hop(self, hop: Hop) -> set[str] | None:
        """The fields that are needed at a hop's end. None if it must get exactly the fields that the flow has."""
        return None if self._logical.is_union(hop.target) else self._inputs.get(hop.target)

    def at_output(self, gate: Gate) -> set[str]:
        logical = self._logical
        needs = [self.on_hop(hop) for hop in logical.hops_from[gate] if not self.may_fetch(hop)]
        if gate in logical.taps or gate.step in self._physical.keeps_batches or None in needs:
            return set(logical.schemas[gate])
        return {name for names in needs for name in names or ()}

    def may_fetch(self, hop: Hop) -> bool:
        """True for a hop of error rows that are still in their source's order, so that fetching them is cheap."""
        logical, step = self._logical, hop.source.step
        if hop.source.name != "error" or logical.is_blocking(step):
            return False
        return all(not logical.is_blocking(name) or not logical.steps[name].hops_in for name in logical.upstream[step])

    def _add(self, planned: PlannedStep, inputs: Schemas) -> None:
        usage = BoundFieldUsage(planned.step, inputs)
        passed_on = set(self._passed_on(planned, inputs, usage))
        in_formulas = [referenced_fields(formula.text) for formula in planned.formulas]
        for gate, schema in inputs.items():
            reads = [usage.declared.reads_at(gate), *in_formulas]
            if not any(names is None for names in reads):
                self._inputs[Gate(planned.name, gate)] = {
                    name
                    for name in schema
                    if Copied(name, gate) in passed_on or any(name in names for names in reads if names)
                }

    def _passed_on(self, planned: PlannedStep, inputs: Schemas, usage: BoundFieldUsage) -> Iterator[Copied]:
        """The input fields that are copied to needed output fields, or from which any is computed."""
        for gate in self._logical.output_gates(planned.name):
            if gate in self._logical.schemas:
                names, needed = set(self._logical.schemas[gate]), self.at_output(gate)
            else:
                names = needed = set(usage.declared.outputs.get(gate.name, ())).union(*inputs.values())
            for name in names:
                match usage.lineage(gate.name, name):
                    case Copied() as source if name in needed:
                        yield source
                    case Derived(fields=fields):
                        yield from (Copied(field, each) for each in inputs for field in fields)
