"""Reads one entry of `steps` or `services`, keeping as much as can be known of one whose settings are wrong."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from headrace.data.errors import Fault, FlowError, HeadraceError, Place, nearest, quoted, shown, suggest
from headrace.document.nodes import Entries, Node, Scalar, describe_node, entry_of
from headrace.formula.compilation.names import Constants
from headrace.plan.graph import GateNames, Hop, gates_reached
from headrace.plan.registry import step_class, step_types, steps_known_as
from headrace.sdk.always_on import for_always_on
from headrace.sdk.step import STEP_NAME, DynamicGates, Step, fixed_outputs
from headrace.settings import sandbox
from headrace.settings.reader import SettingsReader
from headrace.settings.resolver import Resolver
from headrace.settings.service import Service
from headrace.settings.service_registry import SERVICE_TYPES, DeclaredService, service_class
from headrace.settings.types import Mark, Settings


class _EnabledOnly(Settings):
    enabled: bool = True


class StepDraft(NamedTuple):
    """A step as read from its flow's file, before planning. `step` is None if its settings are wrong."""

    step: Step | None
    kind: type[Step] | None
    gates: GateNames | None
    reader: SettingsReader
    resolver: Resolver
    is_enabled: bool = True
    unset: Sequence[Fault] = ()
    """A fault for each parameter or secret that the step uses, and that has no value."""
    timed_settings: Entries | None = None
    """The step's settings as written, if they use `time.now`."""
    runs_code: bool = False
    is_untrusted: bool = False
    varies_by_run: bool = False
    """True if a setting has a formula over the run's id, the time or a random value."""

    def at_time(self, gates: tuple[str, ...], moment: datetime) -> tuple[Step, Constants]:
        """The step and its constants, read again for a given time in an always-on flow. Raises FlowError."""
        assert self.kind is not None, "it has been planned"
        assert self.timed_settings is not None, "it uses the time"
        reader = SettingsReader(resolver := self.resolver.at(moment), self.reader.step)
        if (step := reader.read(self.kind, self.timed_settings)) is None:
            raise FlowError(*reader.faults)
        return for_always_on(step.specialised(gates)), resolver.constants

    def specialised(self, hops_in: Iterable[Hop]) -> "StepDraft":
        return self._replace(step=self.step and self.step.specialised(gates_reached(hops_in)))

    def with_step(self, step: Step) -> "StepDraft":
        return self._replace(step=step, unset=(), timed_settings=None)


def draft_step(name: str, node: Node, place: Place, resolver: Resolver, prefix: str, is_untrusted: bool) -> StepDraft:
    reader = SettingsReader(resolver, prefix + name)
    reader.places[()] = place
    try:
        kind, settings = _kind_and_settings(name, node, place)
    except FlowError as error:
        reader.faults += [fault._replace(step=prefix + name) for fault in error.faults]
        return StepDraft(None, None, None, reader, resolver)
    clock_uses, run_uses = resolver.clock_uses, resolver.run_uses
    with resolver.parameters.collect_unset() as unset:
        step = reader.read(kind, settings)
    dynamic = kind if issubclass(kind, DynamicGates) else DynamicGates
    inputs = None if dynamic.has_open_inputs else step.input_gates() if step else kind.inputs
    code = code_settings(node)
    if code and is_untrusted:
        message = "it runs code, and was written or given settings by someone who lacks the grant `run_code`"
        reader.faults.append(Fault(message, place, step=prefix + name, setting=code[0]))
    elif step is not None:
        timed = settings if resolver.clock_uses > clock_uses else None
        draft = StepDraft(
            step, kind, GateNames(inputs, step.output_gates()), reader, resolver, step.enabled, unset, timed
        )
        return draft._replace(runs_code=bool(code), varies_by_run=resolver.run_uses > run_uses)
    enabled = Entries(place, {key: value for key, value in settings.values.items() if key == "enabled"}, settings.keys)
    is_enabled = (SettingsReader(resolver).read(_EnabledOnly, enabled) or _EnabledOnly()).enabled
    gates = None if dynamic.more_outputs else GateNames(inputs, fixed_outputs(kind))
    return StepDraft(None, kind, gates, reader, resolver, is_enabled, unset, runs_code=bool(code))


def draft_service(
    name: str, node: Node, place: Place, resolver: Resolver, prefix: str, is_untrusted: bool
) -> DeclaredService:
    written = entry_of(node, "type")
    if not isinstance(node, Entries) or not isinstance(written, Scalar):
        hint = f"Choose from: {', '.join(SERVICE_TYPES)}."
        return DeclaredService(None, None, [Fault(f"service {name}: it needs a `type`", place, hint)])
    if written.text not in SERVICE_TYPES:
        message = f"service {name}: there is no service type {quoted(written.text)}"
        return DeclaredService(None, None, [Fault(message, written.place, suggest(written.text, list(SERVICE_TYPES)))])
    try:
        kind = service_class(written.text)
    except HeadraceError as error:
        return DeclaredService(None, None, [Fault(f"service {name}: {error}", written.place)])
    reader = SettingsReader(resolver, name)
    reader.places[()] = place
    parameters = resolver.parameters
    with parameters.collect_unset() as unset, parameters.defer_author_limits() as deferred:
        service = reader.read(kind, _without_type(node))
    del parameters.unset[len(parameters.unset) - len(unset) :]
    service = service and service.declared(name, reader.places, prefix, parameters.vault.state)
    violations: list[str] = []
    if (
        service
        and not unset
        and (is_untrusted or sandbox.is_confined() or any(map(sandbox.has_untrusted_author, deferred)))
    ):
        violations += _sandbox_violations(service, reader.paths, None if is_untrusted else node.values.get("url"))
    faults = [_service_fault(name, fault) for fault in (*reader.faults, *(Fault(each, place) for each in violations))]
    return DeclaredService(kind, service, faults, unset, deferred)


def _sandbox_violations(service: Service[Any], read: Sequence[Path], trusted_url: Node | None) -> Iterator[str]:
    """Why the sandbox forbids a service. Risky words written in `trusted_url` pass, unlike those from a parameter."""
    policy = sandbox.current()
    assert policy is not None, "an untrusted author implies a sandbox policy"
    for path in (*read, *service.files()):
        if why := policy.why_unreadable(path) or (path not in read and policy.why_unchangeable(path)):
            yield f"{shown(path)} {why}, so naming it needs the grant `run_code`"
    for word in service.risks():
        if not (isinstance(trusted_url, Scalar) and word in trusted_url.text):
            yield f"{quoted(word)} could reach this machine's files, so writing it needs the grant `run_code`"


def declared_step_class(node: Node) -> type[Step] | None:
    """The class that a step's `type` names, if any. The other settings are not read."""
    if isinstance(written := entry_of(node, "type"), Scalar):
        with suppress(HeadraceError):
            return step_class(written.text)
    return None


def code_settings(node: Node) -> list[str]:
    """The names of the settings by which a step, as it is written, would run code."""
    kind = declared_step_class(node)
    return [name for name in kind.marked(Mark.CODE) if entry_of(node, name) is not None] if kind else []


def _service_fault(name: str, fault: Fault) -> Fault:
    subject = f"service {name}" + (f", setting {fault.setting}" if fault.setting else "")
    return fault._replace(message=f"{subject}: {fault.message}", step=None, setting=None)


def _without_type(node: Entries) -> Entries:
    return node._replace(values={key: value for key, value in node.values.items() if key != "type"})


def _kind_and_settings(name: str, node: Node, place: Place) -> tuple[type[Step], Entries]:
    if not STEP_NAME.fullmatch(name):
        raise FlowError(Fault("a step's name is made of letters, digits, `_`, `-` and spaces", place))
    if not isinstance(node, Entries):
        message = f"expected its type and settings, but found {describe_node(node)}"
        raise FlowError(Fault(message, place, "As in {type: dummy}."))
    written = node.values.get("type")
    if not isinstance(written, Scalar):
        raise FlowError(Fault("it needs a `type`", place, "`headrace steps` lists them."))
    try:
        kind = step_class(written.text)
    except HeadraceError as error:
        raise FlowError(Fault(str(error), written.place)) from None
    if kind is None:
        near = next(iter(steps_known_as(written.text)), None) or nearest(written.text, step_types())
        hint = f"Did you mean {quoted(near)}?" if near else "`headrace steps` lists them."
        if written.text.lower() in ("union", "concat", "append"):
            hint = "Hops into one gate are united, so any step will do, such as `dummy`."
        raise FlowError(Fault(f"there is no step type {quoted(written.text)}", written.place, hint))
    return kind, _without_type(node)
