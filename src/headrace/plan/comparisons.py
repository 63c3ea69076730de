"""Follows each step's comparisons back along the hops, to the steps that made the fields."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from headrace.data.types import NIL
from headrace.formula.frontend.field_uses import ordered_fields
from headrace.plan.graph import Gate
from headrace.plan.lineage import BoundFieldUsage
from headrace.plan.plan import PlannedStep
from headrace.sdk.comparisons import ComparisonKind, LaterComparison, as_sort_keys
from headrace.sdk.fields import Derived
from headrace.sdk.step import Comparing, Step


class _Compared(NamedTuple):
    """A field that a step compares, by the name that it has at some gate before that step."""

    use: ComparisonKind
    step: str
    field: str | None
    path: tuple[tuple[Step, str], ...] = ()
    """If every field is compared: the steps in between, with their output gates, as any of them may drop some."""

    def concerns(self, name: str) -> bool:
        if self.field is None:
            return all(name in _sources_of(step, gate, name) for step, gate in self.path)
        # SQL names a field in any letter case.
        return name.casefold() == self.field.casefold()


_AtGates = Mapping[Gate, dict[object, _Compared]]


def later_comparisons(steps: Mapping[str, PlannedStep]) -> dict[str, list[LaterComparison]]:
    """For each step, how later ones compare the fields that leave its gate `out`. The steps must be in plan order.

    It goes by names alone, as a reader's fields may not be known until the run.
    """
    at_outputs: _AtGates = defaultdict(dict)
    for planned in reversed(list(steps.values())):
        for hop in planned.hops_in:
            at_outputs[hop.source].update({each[:3]: each for each in _at_input(planned, hop.target.name, at_outputs)})
    return {
        name: [LaterComparison(each.use, each.step, each.concerns) for each in at_outputs[Gate(name, "out")].values()]
        for name in steps
    }


def _at_input(planned: PlannedStep, gate: str, at_outputs: _AtGates) -> Iterator[_Compared]:
    step = planned.step
    own = as_sort_keys(name for formula in planned.formulas for name in sorted(ordered_fields(formula.text)))
    own += step.comparisons(gate, planned.context) if isinstance(step, Comparing) else []
    yield from (_Compared(use, planned.name, field) for use, field in own)
    sources_of = cache(partial(_sources_of, step))
    for output in step.output_gates():
        for compared in at_outputs[Gate(planned.name, output)].values():
            if compared.field is None:
                yield compared._replace(path=((step, output), *compared.path))
            else:
                yield from (
                    compared if each == compared.field else compared._replace(field=each)
                    for each in sources_of(output, compared.field)
                )


def _sources_of(step: Step, gate: str, field: str) -> Collection[str]:
    """The input fields whose values an output field has. Any input is taken to have a field of that name."""
    inputs = {each: {field: NIL} for each in step.input_gates()}
    lineage = BoundFieldUsage(step, inputs).lineage(gate, field)
    if isinstance(lineage, Derived):
        return lineage.fields if lineage.keeps_values else ()
    return () if lineage is None else [lineage.field]
