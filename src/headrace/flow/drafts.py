"""One entry of `steps` as a step, or as much as can be known of one whose settings are wrong."""

from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, HeadraceError, Place, quoted, suggest
from headrace.flow.graph import STEP_NAME, Gates
from headrace.flow.nodes import Entries, Node, Scalar, shape
from headrace.flow.reader import SettingsReader
from headrace.flow.registry import step_class, step_types
from headrace.flow.resolver import Resolver
from headrace.flow.settings import Settings
from headrace.flow.step import Step, output_gates


class _Switch(Settings):
    enabled: bool = True


class Draft(NamedTuple):
    step: Step | None
    gates: Gates | None
    reader: SettingsReader
    is_enabled: bool = True


def draft_step(name: str, node: Node, place: Place, resolver: Resolver) -> Draft:
    reader = SettingsReader(resolver, name)
    reader.places[()] = place
    try:
        kind, settings = _kind_and_settings(name, node, place)
    except FlowError as error:
        reader.faults += [fault._replace(step=name) for fault in error.faults]
        return Draft(None, None, reader)
    step = reader.read(kind, settings)
    if step is not None:
        return Draft(step, Gates(step.inputs, output_gates(step)), reader, step.enabled)
    switch = Entries(place, {key: value for key, value in settings.values.items() if key == "enabled"}, settings.keys)
    is_enabled = (SettingsReader(resolver).read(_Switch, switch) or _Switch()).enabled
    # A step whose settings name its gates has properties here.
    has_fixed_gates = isinstance(kind.inputs, tuple) and isinstance(kind.outputs, tuple)
    return Draft(None, Gates(kind.inputs, output_gates(kind)) if has_fixed_gates else None, reader, is_enabled)


def _kind_and_settings(name: str, node: Node, place: Place) -> tuple[type[Step], Entries]:
    if not STEP_NAME.fullmatch(name):
        raise FlowError(Fault("a step's name is made of letters, digits, `_`, `-` and spaces", place))
    if not isinstance(node, Entries):
        raise FlowError(
            Fault(f"expected its type and settings, but found {shape(node)}", place, "As in {type: dummy}.")
        )
    written = node.values.get("type")
    if not isinstance(written, Scalar):
        raise FlowError(Fault("it needs a `type`", place, "`headrace steps` lists them."))
    try:
        kind = step_class(written.text)
    except HeadraceError as error:
        raise FlowError(Fault(str(error), written.place)) from None
    if kind is None:
        hint = suggest(written.text, step_types())
        raise FlowError(Fault(f"there is no step type {quoted(written.text)}", written.place, hint))
    return kind, node._replace(values={key: value for key, value in node.values.items() if key != "type"})
