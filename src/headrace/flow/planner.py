"""A flow file and a call as a plan, or as every fault that can be found without running it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from headrace.data.errors import Fault, FlowError, Place, quoted, suggest
from headrace.data.secrets import Secrets
from headrace.flow.binding import Binding, check_without_fields
from headrace.flow.call import Call, overridden
from headrace.flow.context import Context, Findings
from headrace.flow.documents import read_document, read_text
from headrace.flow.drafts import Draft, draft_step
from headrace.flow.engine import Engine
from headrace.flow.graph import Gate, Hop, feeders, in_order, only_fed_by, read_hops
from headrace.flow.nodes import Entries, Node, Scalar
from headrace.flow.parameters import Declaration, Parameters
from headrace.flow.plan import Plan, PlannedStep, RunIdentity
from headrace.flow.project import Project
from headrace.flow.reader import SettingsReader
from headrace.flow.resolver import Resolver
from headrace.flow.settings import Raw, Settings
from headrace.flow.structure import check_structure


class FlowFile(Settings):
    headrace: int
    name: str = ""
    description: str = ""
    parameters: dict[str, Raw] = Field(default_factory=dict)
    services: dict[str, Raw] = Field(default_factory=dict)
    engine: Raw | None = None
    schedule: Raw | None = None
    on_failure: Raw | None = None
    steps: dict[str, Raw]
    hops: list[Raw] = Field(default_factory=list)
    labels: Raw | None = None
    layout: Raw | None = None


class Flow:
    """A flow file, read once, and how it was called."""

    def __init__(self, path: Path, call: Call | None = None) -> None:
        self.path = path.parent.resolve() / path.name
        self.call = call or Call()
        self.text = read_text(self.path)
        self.project = Project.around(self.path.parent)
        self.faults: list[Fault] = []
        reader = SettingsReader()
        document = read_document(self.text, self.path, self.faults)
        if isinstance(document, Entries) and "headrace" not in document.values:
            self.faults.append(
                Fault("it lacks its format version", document.place, "Start the file with `headrace: 1`.")
            )
            document.put("headrace", document.place, Scalar(document.place, "1"))
        file = reader.read(FlowFile, document)
        self.faults += reader.faults
        if file is None:
            raise FlowError(*self.faults)
        self.file = file
        self.places = reader.places
        self.parameters_used: Collection[str] = ()
        """Known once it has been planned, even if that failed."""

    def plan(self, run: RunIdentity | None = None, *, may_peek: bool = False, may_await: bool = False) -> Plan:
        """Raises FlowError with every fault.

        With `may_peek`, the first phase's sources look at their input, so that fields are checked past them.
        With `may_await`, a parameter or a secret that has no value yet is only a warning.
        """
        planner = _Planner(self, run or RunIdentity(0, datetime.now(UTC)))
        try:
            return planner.plan(may_peek, may_await)
        finally:
            self.parameters_used = list(planner.parameters.used())


def check_call(flows: Sequence[Flow], call: Call) -> list[Fault]:
    """What the call names and none of the flows has. They must have been planned."""
    faults = []
    used = [name for flow in flows for name in flow.parameters_used]
    for name, value in call.parameters:
        if name not in used:
            faults.append(
                Fault(f"nothing declares or uses a parameter {quoted(name)}", value.place, suggest(name, used))
            )
    steps = [name for flow in flows for name in flow.file.steps]
    for name, value in call.overrides:
        step, _, setting = name.partition(".")
        if not setting:
            faults.append(Fault("expected STEP.SETTING=VALUE", value.place))
        elif step not in steps:
            faults.append(Fault(f"there is no step {quoted(step)}", value.place, suggest(step, steps)))
    return faults


class _Planner:
    def __init__(self, flow: Flow, run: RunIdentity) -> None:
        self._flow = flow
        self._findings = Findings(list(flow.faults))
        self._secrets = Secrets()
        self.parameters = self._parameters()
        self._constants = {"params": self.parameters, "flow": run.values()}
        self._resolver = Resolver(self.parameters, self._constants)

    def plan(self, may_peek: bool, may_await: bool) -> Plan:
        flow, findings = self._flow, self._findings
        self._check_unsupported()
        engine = self._engine()
        drafts = {name: self._draft(name, raw.node) for name, raw in flow.file.steps.items()}
        gates = {name: draft.gates for name, draft in drafts.items()}
        hops = read_hops((raw.node for raw in flow.file.hops), gates, findings.faults)
        try:
            order = in_order(drafts, hops)
        except FlowError as error:
            findings.faults += error.faults
            order, hops = list(drafts), []
        are_hops_whole = len(hops) == len(flow.file.hops)

        disabled = [name for name, draft in drafts.items() if not draft.is_enabled]
        left_out = only_fed_by(disabled, order, hops)
        for name, draft in drafts.items():
            (findings.warnings if name in left_out and draft.gates else findings.faults).extend(draft.reader.faults)
        hops = [hop for hop in hops if hop.source.step not in left_out and hop.target.step not in left_out]
        steps = self._steps({name: drafts[name] for name in order if name not in left_out}, hops, engine)
        if are_hops_whole:
            check_structure(steps, hops, findings)
        self._bind(steps, {hop.source for hop in hops}, may_peek)

        findings.faults += self.parameters.faults
        (findings.warnings if may_await else findings.faults).extend(self.parameters.unset)
        if findings.faults:
            raise FlowError(*self._presentable(findings.faults))
        warnings = self._presentable(findings.warnings)
        used = self.parameters.used()
        return Plan(
            flow.path, flow.text, flow.project, engine, steps, used, self._secrets, disabled, left_out, warnings
        )

    def _parameters(self) -> Parameters:
        flow, faults = self._flow, self._findings.faults
        declared = {}
        for name, raw in flow.file.parameters.items():
            reader = SettingsReader()
            declared[name] = reader.read(Declaration, raw.node) or Declaration(default=Raw(Scalar(raw.node.place, "?")))
            faults += [
                fault._replace(message=f"parameter {name}: {fault.message}", setting=None) for fault in reader.faults
            ]
        sets = flow.project.file.parameter_sets
        layers = [flow.project.file.parameters]
        for name in flow.call.parameter_sets:
            if name in sets:
                layers.append(sets[name])
            else:
                hint = suggest(name, sets) or "Define it under `parameter_sets` in headrace.yaml."
                faults.append(Fault(f"there is no parameter set {quoted(name)}", Place("--param-set"), hint))
        given: list[Mapping[str, Node]] = [{name: raw.node for name, raw in layer.items()} for layer in layers]
        places = {name: flow.places["parameters", name] for name in declared}
        return Parameters(declared, places, [*given, dict(flow.call.parameters)], self._secrets)

    def _check_unsupported(self) -> None:
        file = self._flow.file
        for name, raw in (self._flow.project.file.services | file.services).items():
            self._findings.faults.append(Fault(f"service {name}: this version has no types of service", raw.node.place))
        if file.on_failure is not None:
            self._findings.faults.append(
                Fault("this version cannot run an `on_failure` flow", file.on_failure.node.place)
            )

    def _engine(self) -> Engine:
        flow = self._flow
        node = flow.file.engine.node if flow.file.engine else Entries(flow.places[()], {}, {})
        for name, value in flow.call.engine:
            node = overridden(node, [name], value)
        reader = SettingsReader(self._resolver)
        engine = reader.read(Engine, node)
        self._findings.faults += [
            fault._replace(setting=".".join(filter(None, ("engine", fault.setting)))) for fault in reader.faults
        ]
        return engine or Engine()

    def _draft(self, name: str, node: Node) -> Draft:
        place = self._flow.places["steps", name]
        for target, value in self._flow.call.overrides:
            if target.startswith(f"{name}."):
                node = overridden(node, target.split(".")[1:], value)
        return draft_step(name, node, place, self._resolver)

    def _steps(self, drafts: Mapping[str, Draft], hops: Sequence[Hop], engine: Engine) -> dict[str, PlannedStep]:
        into = feeders(drafts, hops)
        steps = {}
        for name, draft in drafts.items():
            context = Context(name, self._constants, engine, draft.reader.places)
            if draft.step is None:
                check_without_fields(draft.reader.formulas, replace(context, findings=self._findings))
            else:
                steps[name] = PlannedStep(name, draft.step, context, draft.reader.formulas, into[name])
        return steps

    def _bind(self, steps: Mapping[str, PlannedStep], connected: Collection[Gate], may_peek: bool) -> None:
        binding = Binding(connected, self._findings)
        first = min((planned.step.phase for planned in steps.values()), default=0)
        for planned in steps.values():
            binding.bind(planned, may_peek and planned.step.phase == first)

    def _presentable(self, faults: Sequence[Fault]) -> list[Fault]:
        mask = self._secrets.mask
        masked = (fault._replace(message=mask(fault.message), hint=fault.hint and mask(fault.hint)) for fault in faults)
        return sorted(dict.fromkeys(masked), key=lambda fault: (fault.place.line or 0) if fault.place else 0)
