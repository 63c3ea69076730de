"""Turns a flow file and a call into a plan, or into every fault that can be found without running the flow."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from headrace.data.errors import Fault, FlowError, Place, quoted, suggest
from headrace.data.types import Schema
from headrace.document.nodes import Entries, Node, overridden
from headrace.plan.always_on import always_on_faults, batch_faults, implies_always_on
from headrace.plan.binding import SchemaBinder, check_without_fields
from headrace.plan.call import Call, GivenRows
from headrace.plan.comparisons import later_comparisons
from headrace.plan.drafts import StepDraft
from headrace.plan.effects.plan import EffectPlan
from headrace.plan.flattened_flow import FlattenedFlow
from headrace.plan.flow_file import FlowFile
from headrace.plan.graph import (
    Gate,
    Hop,
    before_a_union,
    gate_named,
    gates_reached,
    hops_into,
    topological_order,
    upstream_steps,
)
from headrace.plan.plan import OnFailure, Plan, PlannedStep
from headrace.plan.serial_order import in_serial_order
from headrace.plan.spelling import steps_keeping_spelling
from headrace.plan.structure import check_structure
from headrace.sdk.always_on import StreamingSource, for_always_on
from headrace.sdk.context import Context, Findings, PlanFacts
from headrace.sdk.step import DynamicGates, Step, formula_spaces
from headrace.sdk.subflows import FlowInput
from headrace.settings.engine import Engine
from headrace.settings.project import Project, output_records_folder
from headrace.settings.reader import SettingsReader, faults_under
from headrace.settings.types import Settings

_Model = TypeVar("_Model", bound=Settings)


class Planner:
    """Builds and checks the plan of one flow, once. Its public attributes stay useful if planning fails."""

    def __init__(
        self,
        file: FlowFile,
        call: Call,
        project: Project,
        outline: FlattenedFlow,
        check_handler: Callable[[OnFailure, Place], list[Fault]],
    ) -> None:
        """`check_handler` finds the faults of an `on_failure` flow, for which that flow must be planned too."""
        self.on_failure: OnFailure | None = None
        self.drafts: Mapping[str, StepDraft] = {}
        self.sources: Sequence[str] = ()
        self.effects: EffectPlan | None = None
        self.schemas: Mapping[Gate, Schema] = {}
        self._file, self._call, self._project, self._outline = file, call, project, outline
        self._check_handler = check_handler
        self._findings = Findings(outline.faults)
        self._unset: list[Fault] = []

    def plan(self, may_peek: bool, allow_unset: bool) -> Plan:
        file, call, project, outline, findings = self._file, self._call, self._project, self._outline, self._findings
        findings.is_for_no_run = allow_unset
        engine = self._engine()
        self._find_failure_handler()
        if allow_unset and file.keys.schedule is not None:
            from headrace.plan.schedule import schedule_of

            schedule_of(file, project, outline.resolver, findings.faults)
        drafts, order, hops = self._graph()
        self.drafts, self.sources = drafts, [name for name, into in hops_into(drafts, hops).items() if not into]

        is_always_on = call.is_always_on or (
            allow_unset and any(implies_always_on(draft.step) for draft in drafts.values())
        )
        self.effects = effects = EffectPlan(project, call, drafts, order, hops, is_always_on)
        left_out = effects.left_out
        for name, draft in drafts.items():
            (findings.warnings if name in left_out and draft.gates else findings.faults).extend(draft.reader.faults)
        inactive = [hop for hop in hops if hop.source.step in left_out or hop.target.step in left_out]
        hops = [hop for hop in hops if hop not in inactive]
        active = {name: draft for name, draft in drafts.items() if name not in left_out}
        active |= {name: active[name]._replace(step=step) for name, step in effects.overwrites.appending.items()}
        steps = self._steps(active, hops, inactive if is_always_on else None, engine)
        records = output_records_folder(project.state, project.name_of(file.path))
        for name, outputs in effects.own_outputs(project.folder, records).items():
            steps[name].context.plan.own_outputs = outputs
        for name in effects.removers_that_must_succeed & steps.keys():
            steps[name].context.plan.must_remove_files = True
        steps = in_serial_order(steps, order, hops)
        for name, comparisons in later_comparisons(steps).items():
            steps[name].context.plan.later_comparisons = comparisons
        for name in steps_keeping_spelling(steps):
            steps[name].context.plan.keeps_spelling = True
        if outline.has_all_hops:
            check_structure(steps, hops, findings)
            self._check_flow_inputs(steps)
            findings.faults += (always_on_faults if is_always_on else batch_faults)(steps)
            if not call.skips_actions:
                findings.faults += effects.faults()
        schemas = self._schemas(steps, active, hops, may_peek)
        self.schemas = {outline.label(gate): schema for gate, schema in schemas.items()}

        findings.faults += [fault for parameters in outline.parameters for fault in parameters.faults]
        (findings.warnings if allow_unset else findings.faults).extend(self._all_unset(drafts.values()))
        if findings.faults:
            raise FlowError(*self._masked_and_sorted(findings.faults))
        return Plan(
            project,
            engine,
            steps,
            outline.labels,
            schemas,
            outline.parameters[0].used(),
            outline.secrets,
            effects,
            {name: drafts[name].step or Step.model_construct() for name in left_out},
            self._masked_and_sorted(findings.warnings),
            call.skips_actions,
            call.parameter_sets,
            inactive,
        )

    def _engine(self) -> Engine:
        file = self._file
        node = file.keys.engine.node if file.keys.engine else Entries(file.places[()], {}, {})
        for name, value in self._call.engine:
            node = overridden(node, [name], value)
        return self._read_key("engine", Engine, node)[0] or Engine()

    def _find_failure_handler(self) -> None:
        """Finds the flow's `on_failure`, or else the project's, even if the flow has other faults."""
        file, call, project = self._file, self._call, self._project
        default = None if call.skips_actions else project.file.on_failure
        if (written := file.keys.on_failure or default) is None:
            return
        found, is_complete = self._read_key("on_failure", OnFailure, written.node)
        if found is None or not is_complete or (written is default and found.flow.resolve() == file.path.resolve()):
            return
        self._findings.faults += faults_under("on_failure", self._check_handler(found, written.node.place))
        self.on_failure = found

    def _read_key(self, key: str, model: type[_Model], node: Node) -> tuple[_Model | None, bool]:
        """A top-level key's settings, and whether they have no fault and no unset value."""
        reader = SettingsReader(self._outline.resolver)
        with self._outline.resolver.parameters.collect_unset() as unset:
            found = reader.read(model, node)
        self._findings.faults += faults_under(key, reader.faults)
        self._unset += unset
        return found, not (unset or reader.faults)

    def _graph(self) -> tuple[dict[str, StepDraft], list[str], list[Hop]]:
        """The steps to plan for this call, their order, and their hops. If there is a cycle, no hops are returned."""
        drafts, hops = self._with_substitutes()
        hops = [self._with_real_gate(hop, drafts[hop.target.step].step) for hop in hops]
        try:
            order = topological_order(drafts, hops)
        except FlowError as error:
            self._findings.faults += error.faults
            order, hops, self._outline.has_all_hops = list(drafts), [], False
        drafts = {name: drafts[name].specialised(into) for name, into in hops_into(drafts, hops).items()}
        until = self._call.until
        return (drafts, order, hops) if until is None else self._up_to(until, drafts, order, hops)

    def _up_to(
        self, last: str, drafts: Mapping[str, StepDraft], order: Sequence[str], hops: Sequence[Hop]
    ) -> tuple[dict[str, StepDraft], list[str], list[Hop]]:
        above = upstream_steps(order, hops)
        ends = [name for name in order if name == last or name.startswith(f"{last}/")]
        kept = set(ends).union(*(above[name] for name in ends))
        if not ends:
            self._findings.faults.append(Fault(f"there is no step {quoted(last)}", hint=suggest(last, order)))
        order = [name for name in order if name in kept]
        previews = {
            name: step.preview_step() for name in order if isinstance(step := drafts[name].step, StreamingSource)
        }
        own = {name: drafts[name].with_step(each) if (each := previews.get(name)) else drafts[name] for name in order}
        return own, order, [hop for hop in hops if hop.target.step in kept]

    def _with_real_gate(self, hop: Hop, step: Step | None) -> Hop:
        source = self._outline.label(hop.source).name
        gate = step.gate_for(source, hop.target.name) if isinstance(step, DynamicGates) else hop.target.name
        return hop._replace(target=Gate(hop.target.step, gate))

    def _with_substitutes(self) -> tuple[dict[str, StepDraft], list[Hop]]:
        call, drafts = self._call, dict(self._outline.drafts)
        if not call.has_substitutes:
            return drafts, self._outline.hops
        from headrace.plan.substitutes import SkippedStep, SubstituteSource

        given = self._given_rows()
        for name, draft in drafts.items():
            if draft.gates is None or draft.kind is None:
                continue
            phase = draft.step.phase if draft.step else 0
            if name in given:
                drafts[name] = draft.with_step(
                    SubstituteSource(original=draft.step, gates=draft.gates.outputs, rows=given[name], phase=phase)
                )
            elif call.skips_actions and draft.kind.acts:
                drafts[name] = draft.with_step(SkippedStep(original=draft.step, gates=draft.gates.outputs, phase=phase))
        return drafts, [hop for hop in self._outline.hops if hop.target.step not in given]

    def _given_rows(self) -> dict[str, dict[str, GivenRows]]:
        outline = self._outline
        gates = {
            outline.label(gate := Gate(name, each)): gate
            for name, draft in outline.drafts.items()
            for each in (draft.gates.outputs if draft.gates else ())
        }
        given: dict[str, dict[str, GivenRows]] = {}
        for text, place, rows in self._call.given:
            try:
                gate = gates[gate_named(text, gates, place)]
                given.setdefault(gate.step, {})[gate.name] = rows
            except FlowError as error:
                self._findings.faults += error.faults
        return given

    def _steps(
        self, drafts: Mapping[str, StepDraft], hops: Sequence[Hop], inactive: Sequence[Hop] | None, engine: Engine
    ) -> dict[str, PlannedStep]:
        """The planned steps. `inactive` holds an always-on flow's hops at left-out steps, and is otherwise None."""
        into = hops_into(drafts, hops)
        steps, connected = {}, defaultdict[str, set[str]](set)
        for hop in (*hops, *(inactive or ())):
            connected[hop.source.step].add(hop.source.name)
        uniting = before_a_union([*hops, *(inactive or ())])
        for name, draft in drafts.items():
            context = Context(
                name,
                draft.resolver.constants,
                engine,
                draft.reader.places,
                PlanFacts(draft.resolver.services, connected[name], draft.is_untrusted, name in uniting),
            )
            formulas, spaces = draft.reader.formulas, formula_spaces(draft.kind)
            if draft.step is None:
                check_without_fields(formulas, replace(context, findings=self._findings), spaces)
                continue
            step, at = draft.step, None
            if inactive is not None:
                step, at = (
                    for_always_on(step),
                    draft.timed_settings and partial(draft.at_time, gates_reached(into[name])),
                )
            steps[name] = PlannedStep(name, step, step.effects(), context, formulas, into[name], spaces, at_time=at)
        return steps

    def _check_flow_inputs(self, steps: Mapping[str, PlannedStep]) -> None:
        """Reports `input` steps that get no rows, as a writer after one would replace its output with nothing."""
        for name, planned in steps.items():
            if isinstance(planned.step, FlowInput):
                outer, _, gate = name.rpartition("/")
                if outer:
                    hint = f"Add a hop that leads to {outer.rpartition('/')[2]}.{gate}."
                    self._findings.faults.append(planned.context.fault((), "nothing gives it rows", hint))
                else:
                    hint = "It takes them from a flow that has this one as a `subflow`, from a test, or from Python."
                    self._unset.append(planned.context.fault((), "nothing gives it rows", hint))

    def _schemas(
        self, steps: Mapping[str, PlannedStep], active: Iterable[str], hops: Sequence[Hop], may_peek: bool
    ) -> dict[Gate, Schema]:
        binding = SchemaBinder({hop.source for hop in hops}, self._findings)
        first = min((planned.step.phase for planned in steps.values()), default=0)
        for planned in steps.values():
            binding.bind(planned, may_peek and planned.step.phase == first and not planned.runs_after)
        # A step whose settings cannot be read has no plan, but the editor still shows its input's fields.
        for name, into in hops_into(active, hops).items():
            if name not in steps:
                binding.bind_inputs(name, gates_reached(into), into)
        return binding.schemas

    def _all_unset(self, drafts: Iterable[StepDraft]) -> list[Fault]:
        """A fault for each unset parameter or secret. With substitutes, only the steps that still run count."""
        outline = self._outline
        found = [*self._unset, *outline.unset, *(fault for draft in drafts for fault in draft.unset)]
        if not self._call.has_substitutes:
            found += [fault for parameters in outline.parameters for fault in parameters.unset]
        return found

    def _masked_and_sorted(self, faults: Sequence[Fault]) -> list[Fault]:
        mask = self._outline.secrets.mask
        masked = (fault._replace(message=mask(fault.message), hint=fault.hint and mask(fault.hint)) for fault in faults)
        return sorted(dict.fromkeys(masked), key=lambda fault: (fault.place.line or 0) if fault.place else 0)
