"""Showing, summarising and editing flow files and headrace.yaml."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, JsonValue

from headrace.api.document import EditableDocument
from headrace.api.values import node_of
from headrace.data.errors import Fault, FlowError, HeadraceError, Place, quoted, shown
from headrace.document.copying import Copy, with_copies
from headrace.document.nodes import Entries, Items, Node, describe_node, is_nil
from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.drafts import code_settings, declared_step_class, draft_service
from headrace.plan.flow_file import FlowFile
from headrace.plan.schedule import schedule_of
from headrace.sdk.always_on import StreamingSource
from headrace.sdk.subflows import SubflowStep
from headrace.server.models import MAX_ID, ApiError, RequestBody
from headrace.server.work.redaction import redacted
from headrace.server.work.trees import MappingTree, Tree, node_from, tree_of
from headrace.settings import sandbox
from headrace.settings.loading import is_json, read_document
from headrace.settings.project import Project

EMPTY_FLOW = "headrace: 1\nsteps: {}\n"


class Edit(RequestBody):
    """One change to a document: it sets, removes or appends the value at a path of keys."""

    verb: Literal["set", "remove", "append"]
    way: list[str] = Field(
        min_length=1,
        max_length=32,
        description="Keys, and in a list an index from 0. To `remove` a text from a list, it may end in that text.",
        examples=[["steps", "good", "condition"], ["hops", "a -> b"]],
    )
    value: JsonValue = None
    tree: Tree = Field(default=None, description="In place of `value`.")

    def node(self, place: Place) -> Node:
        return node_of(self.value, place) if self.tree is None else node_from(self.tree, place)


class PastedMember(RequestBody):
    """A step, hop, label, parameter or service that has been pasted."""

    part: Literal["steps", "hops", "labels", "parameters", "services"]
    original: Tree = Field(description="Its name where it was copied from. For a hop or a label, the item itself.")
    pasted: Tree = Field(description="The same, where it has been pasted.")


class Paste(RequestBody):
    """What has been pasted from one flow, and is to keep its comments."""

    text: str = Field(description="The YAML text of the flow that it was copied from.")
    members: list[PastedMember]

    def copies(self, place: Place) -> list[Copy]:
        def named(part: str, tree: Tree) -> str | Node:
            return tree if isinstance(tree, str) and part not in ("hops", "labels") else node_from(tree, place)

        return [
            Copy(each.part, named(each.part, each.original), named(each.part, each.pasted)) for each in self.members
        ]


class Document(BaseModel):
    """A document in three forms: its text, plain JSON and a lossless tree."""

    text: str = Field(description="Those who may not edit see a `{secret: NAME}` for any password that it holds.")
    document: JsonValue = Field(description="The document as JSON, or None if it cannot be read.")
    tree: Tree = Field(description="The document as a lossless tree.")


class FlowSummary(NamedTuple):
    """What the list of flows and the scheduler need to know about a flow."""

    name: str = ""
    description: str = ""
    is_always_on: bool = False
    schedule: Mapping[str, Any] | None = None
    fault: str | None = None
    """Why the flow, or its schedule, cannot be read."""
    subflows: tuple[Path, ...] = ()
    """The files of its subflows, on which `is_always_on` depends."""
    version: str | None = None


def empty_flow(path: Path) -> str:
    return '{\n  "headrace": 1,\n  "steps": {}\n}\n' if is_json(path) else EMPTY_FLOW


def summarise(path: Path) -> FlowSummary:
    schedule, fault = None, None
    try:
        keys = (flow := CalledFlow(FlowFile(path), Call())).file.keys
        if keys.schedule:
            schedule, fault = _schedule(flow)
    except FlowError as error:
        return FlowSummary(fault=str(error))
    subflows = tuple(Path(os.path.normpath(each)) for each in _subflows(flow))
    return FlowSummary(keys.name, keys.description, is_always_on(flow), schedule, fault, subflows)


def is_always_on(flow: CalledFlow) -> bool:
    """Whether the flow or a subflow has a streaming source or a step with a schedule, even one that has faults."""
    return any(_has_step(file, StreamingSource, "schedule") for file in (flow.file, *_subflows(flow).values()))


def _subflows(flow: CalledFlow) -> Mapping[Path, FlowFile]:
    return flow.flattened().files if _has_step(flow.file, SubflowStep) else {}


def _has_step(file: FlowFile, kind: type, setting: str | None = None) -> bool:
    """Whether the file has a step of this kind, or one with this setting."""
    steps = (raw.node for raw in file.keys.steps.values() if isinstance(raw.node, Entries))
    return any(setting in node.values or issubclass(declared_step_class(node) or object, kind) for node in steps)


def _schedule(flow: CalledFlow) -> tuple[Mapping[str, Any] | None, str | None]:
    """The flow's schedule, or else why it cannot be read."""
    outline, faults = flow.flattened(), list[Fault]()
    if (found := schedule_of(flow.file, flow.project, outline.resolver, faults)) is not None:
        return found.model_dump(), None
    why = str(FlowError(*faults)) or "its schedule awaits a parameter or a secret that has no value"
    return None, outline.secrets.mask(why)


def shown_as(text: str, path: Path, may_edit: bool) -> Document:
    """The document in its three forms. Unless `may_edit`, its passwords are redacted."""
    if not may_edit:
        try:
            text = redacted(text, path)
        except FlowError:
            raise ApiError(403, "it cannot be read as a flow, so only those who may edit it can see it") from None
    with suppress(FlowError):
        node = read_document(text, path, faults := list[Fault]())
        # What YAML has dropped or changed would be gone if a tree were written back.
        return Document(text=text, document=plain(node), tree=None if faults else tree_of(node))
    return Document(text=text, document=None, tree=None)


def plain(node: Node) -> JsonValue:
    """A node as plain JSON. A number that JSON would spell differently, such as `1.50` or `00501`, stays text."""
    if isinstance(node, Items):
        return [plain(item) for item in node.items]
    if isinstance(node, Entries):
        return {key: plain(value) for key, value in node.values.items()}
    if node.style != "plain" or is_nil(node):
        return None if is_nil(node) else node.text
    if re.fullmatch("0|-?[1-9][0-9]{0,15}", node.text) and abs(int(node.text)) < MAX_ID:
        return int(node.text)
    with suppress(ValueError):
        if repr(number := float(node.text)) == node.text and math.isfinite(number) and not number.is_integer():
            return number
    return {"true": True, "false": False}.get(node.text, node.text)


def with_tree(text: str, path: Path, tree: MappingTree, paste: Paste | None = None) -> str:
    document = EditableDocument(text := text.removeprefix("\ufeff"), path)
    old, new = document.find([]), node_from(tree, place := Place(shown(path)))
    if paste and not is_json(path) and isinstance(old, Entries) and isinstance(new, Entries):
        return with_copies(text, old, new, paste.text.removeprefix("\ufeff"), paste.copies(place))
    document.put([], new)
    return document.text(path)


def edited(text: str, path: Path, edits: Sequence[Edit]) -> str:
    """The text with the edits applied. All other lines stay as they are."""
    document = EditableDocument(text.removeprefix("\ufeff"), path)
    for edit in edits:
        *above, last = edit.way
        parent = document.find(above)
        if edit.verb != "remove":
            _check_key_path(document, edit.way)
            (document.put if edit.verb == "set" else document.append)(edit.way, edit.node(Place("value")))
        elif edit.value is not None:
            raise HeadraceError("`remove` takes no value; its `way` names what to remove")
        elif last in document.names(*above):
            document.delete(above, [last])
        elif isinstance(parent, Items) and document.find(edit.way):
            kept = [each for at, each in enumerate(parent.items) if str(at) != last]
            document.put(above, parent._replace(items=kept))
        else:
            raise ApiError(404, f"there is no {quoted(last)} in {'.'.join(above) or 'it'}")
    return document.text(path)


def _check_key_path(document: EditableDocument, key_path: Sequence[str]) -> None:
    """Refuses a key path that would replace a value with a mapping. Missing mappings are simply created."""
    for length in range(1, len(key_path)):
        node = document.find(key_path[:length])
        if not (node is None or is_nil(node) or isinstance(node, Entries) or document.find(key_path[: length + 1])):
            where = ".".join(key_path[:length])
            raise HeadraceError(f"{where} is {describe_node(node)}, and has no {quoted(key_path[length])}")


def check_savable(text: str, path: Path, may_run_code: bool) -> None:
    """Raises unless the text is a flow that the caller may save. It may have faults."""
    for name, raw in FlowFile(path, text).keys.steps.items():
        if not may_run_code and (found := code_settings(raw.node)):
            message = f"{path.name}: step {name} runs code by its `{found[0]}`, so saving it needs the grant `run_code`"
            raise ApiError(403, message)


def project_shown(text: str, path: Path, may_edit: bool) -> Document:
    Project.file_from(text, path)
    return shown_as(text, path, may_edit)


def edited_project(text: str, path: Path, edit: Edit) -> str:
    """The text of headrace.yaml with one edit applied. A service that no flow could use is refused."""
    if is_nil(read_document(text, path, [])):
        text = f"{text.rstrip()}\nheadrace: 1\n".lstrip()
    if edit.verb == "set" and edit.way[0] == "services":
        resolver = CalledFlow(FlowFile(path.with_name("new.flow.yaml"), EMPTY_FLOW), Call()).flattened().resolver
        node = edit.node(place := Place("service", folder=path.parent))
        faults = draft_service(edit.way[1], node, place, resolver, "", sandbox.is_confined()).faults
        # A flow, or a parameter set, may define what the project does not.
        if faults := [fault for fault in faults if not fault.message.endswith(") is not defined")]:
            raise FlowError(*faults)
    Project.file_from(text := edited(text, path, [edit]), path)
    return text
