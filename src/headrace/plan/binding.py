"""Follows schemas through a flow as far as they are known, and checks each step against what reaches it."""

import traceback
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from headrace.data.batch import unite_schemas
from headrace.data.error_rows import ERROR_FIELDS
from headrace.data.errors import CancelledError, Fault, FlowError, HeadraceError
from headrace.data.types import Schema
from headrace.formula.calculation import Calculation
from headrace.formula.compilation.names import LazyNamespace, Scope
from headrace.plan.graph import Gate, Hop
from headrace.plan.plan import PlannedStep
from headrace.sdk.context import Context, Findings
from headrace.sdk.rejections import refuse_error_clash
from headrace.sdk.sources import Source
from headrace.sdk.step import Schemas
from headrace.sdk.transforms import BatchStep
from headrace.settings.types import Formula


class SchemaBinder:
    """Propagates schemas from step to step, and checks each step against its input schemas."""

    def __init__(self, connected: Collection[Gate], findings: Findings, checked: Mapping[Gate, Schema] = {}) -> None:
        """`checked` has the schemas of a plan with no faults. A batch step with the same input is not checked again."""
        self.schemas: dict[Gate, Schema] = {}
        """The schema of each input or output gate for which it is known."""
        self.findings = findings
        self._connected = connected
        self._checked = checked

    def bind(self, planned: PlannedStep, may_peek: bool = False) -> None:
        """Checks a step and records its gates' schemas. Steps must come in the plan's order."""
        try:
            self._bind(planned, may_peek)
        except (HeadraceError, CancelledError, OSError):
            raise
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            hint = f"That is a bug in the step's code. It was raised at {last.filename}:{last.lineno}."
            self.findings.faults.append(planned.context.fault((), f"{type(error).__name__}: {error}", hint))

    def _bind(self, planned: PlannedStep, may_peek: bool) -> None:
        name, step = planned.name, planned.step
        context = replace(planned.context, findings=self.findings, may_peek=may_peek)
        inputs = self.bind_inputs(name, step.input_gates(), planned.hops_in)
        if isinstance(step, BatchStep) and _are_same(inputs.get("in"), self._checked.get(Gate(name, "in"))):
            gates = (Gate(name, each) for each in step.output_gates())
            self.schemas.update({gate: self._checked[gate] for gate in gates if gate in self._checked})
            return
        step.check(context)
        if len(inputs) < len(step.input_gates()) and (planned.hops_in or not isinstance(step, Source)):
            check_without_fields(planned.formulas, context, planned.spaces)
            return
        try:
            outputs = dict(step.schemas(inputs, context))
        except FlowError as error:
            self.findings.faults += [fault._replace(step=name) for fault in error.faults]
            return
        if step.can_fail and not (isinstance(step, Source) or planned.has_own_error_schema):
            for schema in inputs.values():
                if len(inputs) == 1:
                    outputs["error"] = {**schema, **ERROR_FIELDS}
                if Gate(name, "error") in self._connected:
                    refuse_error_clash(schema, context)
        self.set_schemas(name, outputs)

    def set_schemas(self, step: str, schemas: Schemas) -> None:
        self.schemas.update({Gate(step, gate): schema for gate, schema in schemas.items()})

    def bind_inputs(self, step: str, gates: Iterable[str], hops_in: Sequence[Hop]) -> Schemas:
        """Finds the schemas of these input gates, as far as they are known."""
        united = {gate: self._union_schema([hop for hop in hops_in if hop.target.name == gate]) for gate in gates}
        self.set_schemas(step, inputs := {gate: schema for gate, schema in united.items() if schema is not None})
        return inputs

    def _union_schema(self, hops: Sequence[Hop]) -> Schema | None:
        if not hops or any(hop.source not in self.schemas for hop in hops):
            return None
        try:
            return unite_schemas([self.schemas[hop.source] for hop in hops])
        except ValueError as error:
            hint = "Cast or rename it on one of them."
            self.findings.faults.append(Fault(str(error), hops[-1].place, hint, hops[-1].target.step))
            return None


def _are_same(schema: Schema | None, other: Schema | None) -> bool:
    return schema is not None and other is not None and list(schema.items()) == list(other.items())


def check_without_fields(formulas: Iterable[Formula], context: Context, spaces: Iterable[str] = ()) -> None:
    """Checks formulas whose input schema is unknown, for the faults that they would have with any schema."""
    for formula in formulas:
        constants = {**context.constants, **dict.fromkeys(spaces, LazyNamespace.open())}
        scope = Scope(constants, {}, has_results=True, is_open=True)
        faults = Calculation({"value": formula.text}, scope).faults.get("value", [])
        context.refuse(*(formula.fault(error, context.step) for error in faults))
