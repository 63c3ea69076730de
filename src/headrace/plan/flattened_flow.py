"""Inlines a flow's subflows, to give one set of steps and hops. An inner step is named `OUTER/INNER`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, quoted, shown, suggest
from headrace.data.secrets import Secrets
from headrace.document.nodes import Node, Scalar, overridden
from headrace.plan.call import Call
from headrace.plan.drafts import StepDraft, draft_service, draft_step
from headrace.plan.flow_file import FlowFile
from headrace.plan.graph import Gate, GateNames, Hop, read_hops
from headrace.plan.plan import RunIdentity
from headrace.sdk.subflows import FlowInput, FlowOutput, SubflowStep
from headrace.settings import sandbox
from headrace.settings.credentials import note_credentials
from headrace.settings.loading import read_text
from headrace.settings.parameters import ParameterDeclaration, Parameters
from headrace.settings.project import Project
from headrace.settings.reader import SettingsReader
from headrace.settings.resolver import Resolver
from headrace.settings.types import Raw

MAX_SUBFLOW_DEPTH = 32
MAX_STEPS = 20_000


class _Nesting(NamedTuple):
    """What a subflow inherits from the flows that contain it."""

    paths: tuple[Path, ...] = ()
    prefix: str = ""
    phase: int = 0
    is_enabled: bool = True


class FlattenedFlow:
    """A flow with its subflows inlined and its parameters and services resolved, which is the planner's input."""

    def __init__(
        self, file: FlowFile, project: Project, call: Call, run: RunIdentity, read: Callable[[Path], FlowFile]
    ) -> None:
        self.faults: list[Fault] = []
        self.unset: list[Fault] = []
        """A fault for each parameter or secret that `subflow` steps use, and that has no value."""
        self.secrets = Secrets(call.secrets)
        self.drafts: dict[str, StepDraft] = {}
        self.hops: list[Hop] = []
        self.has_all_hops = True
        self.labels: dict[Gate, Gate] = {}
        """For the gate of each inner `output` step, the subflow's gate that it is."""
        self.subflows: dict[str, GateNames] = {}
        self.subflow_files: dict[str, tuple[FlowFile, Parameters]] = {}
        """The file and the parameters of each `subflow` step."""
        self.names: list[str] = []
        """The names of all steps, including the `subflow` steps themselves."""
        self.parameters: list[Parameters] = []
        """The flow's parameters, followed by each subflow's."""
        self._project = project
        self._call = call
        self.run_values = run.values()
        """What formulas see as `flow`."""
        self._resolvers: list[Resolver] = []
        self._read_subflow = read
        self.files: dict[Path, FlowFile] = {}
        """The subflows' files, by path."""
        self._layers = self._project_layers()
        self.resolver = self._resolver(file, dict(call.parameters))
        if file.keys.on_failure is not None:
            note_credentials(file.keys.on_failure.node, ("on_failure",), self.resolver.parameters)
        self._declare_services(project.file.services, self.resolver, None)
        self._add(file, self.resolver, _Nesting((Path(os.path.realpath(file.path)),)))

    def label(self, gate: Gate) -> Gate:
        return self.labels.get(gate, gate)

    @property
    def varies_by_run(self) -> bool:
        """True if a formula that has been read so far uses the run's id or time, or chance."""
        return any(resolver.run_uses for resolver in self._resolvers)

    def parameters_used(self) -> list[str]:
        """The used parameters that a call can set: the flow's own, and the project's."""
        own, *inner = (parameters.used() for parameters in self.parameters)
        return [*own, *(name for used in inner for name in used if any(name in layer for layer in self._layers))]

    def _project_layers(self) -> list[Mapping[str, Node]]:
        """The project's parameters, which every flow has, with the values that the call gives them."""
        chosen = self._project.parameter_layers(self._call.parameter_sets, self.faults)
        called = {name: value for name, value in self._call.parameters if any(name in layer for layer in chosen)}
        return [*chosen, called]

    def _resolver(self, file: FlowFile, given: Mapping[str, Node], subflow: str = "") -> Resolver:
        declared = {}
        for name, raw in file.keys.parameters.items():
            reader = SettingsReader()
            declaration = reader.read(ParameterDeclaration, raw.node)
            declared[name] = declaration or ParameterDeclaration(default=Raw(Scalar(raw.node.place, "?")))
            self.faults += [
                fault._replace(message=f"parameter {name}: {fault.message}", setting=None) for fault in reader.faults
            ]
        places = {name: file.places["parameters", name] for name in declared}
        parameters = Parameters(declared, places, [*self._layers, given], self.secrets, self._project.vault, subflow)
        self.parameters.append(parameters)
        self._resolvers.append(Resolver(parameters, {"params": parameters, "flow": self.run_values}))
        return self._resolvers[-1]

    def _add(self, file: FlowFile, resolver: Resolver, nesting: _Nesting) -> GateNames:
        """Adds a flow's steps and hops. Returns the gates that it has as a subflow."""
        self.faults += file.faults
        self.faults += self._declare_services(file.keys.services, resolver, file, nesting.prefix)
        gates: dict[str, GateNames | None] = {}
        inputs, outputs = [], []
        for name, raw in file.keys.steps.items():
            full_name = nesting.prefix + name
            self.names.append(full_name)
            draft = self._draft(name, raw.node, file, resolver, nesting)
            if isinstance(draft.step, SubflowStep) and (inner := self._inline(full_name, draft, draft.step, nesting)):
                self.faults += draft.reader.faults
                self.unset += draft.unset
                gates[name] = self.subflows[full_name] = inner
                continue
            if draft.kind and issubclass(draft.kind, SubflowStep):
                draft = draft._replace(step=None, gates=None)
            self.drafts[full_name], gates[name] = draft, draft.gates
            if draft.kind and issubclass(draft.kind, FlowInput):
                inputs.append(name)
            if draft.kind and issubclass(draft.kind, FlowOutput):
                outputs.append(name)

        def qualified(gate: Gate, inner_name: str) -> Gate:
            if nesting.prefix + gate.step in self.subflows:
                return Gate(f"{nesting.prefix}{gate.step}/{gate.name}", inner_name)
            return Gate(nesting.prefix + gate.step, gate.name)

        hops = read_hops((raw.node for raw in file.keys.hops), gates, self.faults)
        hops = [Hop(qualified(hop.source, "out"), qualified(hop.target, "in"), hop.place) for hop in hops]
        hops = [hop for hop in hops if hop.source.step in self.drafts and hop.target.step in self.drafts]
        self.hops += hops
        self.has_all_hops &= len(hops) == len(file.keys.hops)
        return GateNames(tuple(inputs), tuple(outputs))

    def _draft(self, name: str, node: Node, file: FlowFile, resolver: Resolver, nesting: _Nesting) -> StepDraft:
        start, is_untrusted = f"{nesting.prefix}{name}.", file.is_untrusted or sandbox.has_untrusted_caller()
        for target, value in self._call.overrides:
            if target.startswith(start):
                node = overridden(node, target.split(".")[1:], value)
        note_credentials(node, ("steps", name), resolver.parameters)
        draft = draft_step(name, node, file.places["steps", name], resolver, nesting.prefix, is_untrusted)
        step = draft.step
        if step is not None and nesting.phase:
            step = step.model_copy(update={"phase": step.phase + nesting.phase})
        is_enabled = draft.is_enabled and nesting.is_enabled
        return draft._replace(step=step, is_enabled=is_enabled, is_untrusted=is_untrusted)

    def _inline(self, name: str, draft: StepDraft, step: SubflowStep, nesting: _Nesting) -> GateNames | None:
        """Adds a subflow and returns its gates. If that fails, it adds the fault to the draft and returns None."""
        path = Path(os.path.realpath(step.flow))
        try:
            self._check_nesting([*nesting.paths, path])
            if step.flow not in self.files:
                self.files[step.flow] = self._read_subflow(step.flow)
        except FlowError as error:
            draft.reader.faults += [
                fault if fault.place else fault._replace(place=draft.reader.places["flow",], step=name, setting="flow")
                for fault in error.faults
            ]
            return None
        for setting, what in (("max_errors", "error rows"), ("schedule", "schedule"), ("queue", "queues")):
            if getattr(step, setting) is not None:
                message = f"a subflow has no {what} of its own; set it on the steps inside"
                self.faults.append(Fault(message, draft.reader.places[setting,], None, name, setting))
        file = self.files[step.flow]
        resolver = self._resolver(file, {key: cell.node for key, cell in step.parameters.items()}, name)
        resolver.services |= draft.resolver.services
        self.subflow_files[name] = file, resolver.parameters
        gates = self._add(file, resolver, _Nesting((*nesting.paths, path), f"{name}/", step.phase, draft.is_enabled))
        for key in step.parameters.keys() - (used := resolver.parameters.used()).keys():
            message = f"{shown(step.flow)} neither declares nor uses a parameter {quoted(key)}"
            self.faults.append(Fault(message, draft.reader.places["parameters", key], suggest(key, used), name))
        self.labels |= {Gate(f"{name}/{gate}", "out"): Gate(name, gate) for gate in gates.outputs}
        return gates

    def _check_nesting(self, paths: Sequence[Path]) -> None:
        if paths[-1] in paths[:-1]:
            raise FlowError(Fault(f"a flow cannot hold itself: {' -> '.join(map(shown, paths))}"))
        if len(paths) > MAX_SUBFLOW_DEPTH:
            raise FlowError(Fault(f"subflows may be nested {MAX_SUBFLOW_DEPTH} deep at most"))
        if len(self.names) > MAX_STEPS:
            raise FlowError(Fault(f"with its subflows written out, a flow may have {MAX_STEPS:,} steps at most"))

    def _declare_services(
        self, services: Mapping[str, Raw], resolver: Resolver, file: FlowFile | None, prefix: str = ""
    ) -> list[Fault]:
        """Adds a file's services to the resolver, or with no file the project's, and returns their faults."""
        for name, raw in services.items():
            entry = f"service {name}"
            is_untrusted = file.is_untrusted if file else sandbox.has_untrusted_author(entry)
            note_credentials(raw.node, ("services", name), resolver.parameters)
            found = draft_service(name, raw.node, raw.node.place, resolver, prefix, is_untrusted)
            if found.service is not None:
                found.service.within(self._project.folder)
            resolver.services[name] = found if file else found._replace(entries=[entry, *found.entries])
            for secret in filter(None, found.service.secrets() if found.service and not found.unset else ()):
                self.secrets.add_credential(secret)
        return [fault for name in services for fault in resolver.services[name].faults]


def read_subflow(path: Path) -> FlowFile:
    """Reads a subflow's file. A failure to read it has no place, so that it is reported at the step that names it."""
    try:
        text = read_text(path)
    except FlowError as error:
        raise FlowError(*(Fault(f"{each.place}: {each.message}", hint=each.hint) for each in error.faults)) from None
    return FlowFile(path, text)
