"""Finds what an always-on flow reads when it starts, and which of that has changed since.

A flow or a service may have a password written in it, so the digests must never be stored or shown.
"""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from headrace.data.errors import Fault, FlowError, shown
from headrace.document.nodes import Entries, Items, Node, secrets_named
from headrace.plan.drafts import StepDraft
from headrace.plan.flow_file import FlowFile
from headrace.sdk.step import services_of
from headrace.server.work.flow_requests import FlowRequest
from headrace.settings.loading import read_document, read_text
from headrace.settings.project import Project
from headrace.settings.sandbox import FLOW_NAME
from headrace.settings.types import Mark

Kind = Literal["flow", "file", "service", "parameter", "parameter set", "secret"]

_WITHOUT_EFFECT = ("name", "description", "schedule", "labels", "layout")


class Dependency(BaseModel):
    """Something that a flow reads once, when it starts. A `file` holds SQL or Python."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    name: str


Versions = Mapping[Dependency, str | None]
"""A text for each dependency that changes when the dependency does. It is None if that is missing or unreadable."""


def versions_at_start(request: FlowRequest) -> Versions:
    current = _CurrentVersions(Path(request.flow).absolute(), request.parameter_sets)
    return {each: current.of(each) for each in _dependencies(request)}


def changed_since(path: Path, parameter_sets: Sequence[str], versions: Versions) -> list[Dependency]:
    current = _CurrentVersions(path, parameter_sets)
    return [each for each, version in versions.items() if current.of(each) != version]


def _dependencies(request: FlowRequest) -> Iterator[Dependency]:
    flow = request.load_flow(is_always_on=True)
    outline, project = flow.flattened(), flow.project
    files, drafts = [flow.file, *outline.files.values()], [each for each in outline.drafts.values() if each.is_enabled]
    all_services = {name: raw.node for name, raw in project.file.services.items()}
    services = {name: all_services[name] for draft in drafts for name in _project_services(draft)}
    written = [node for file in files for node in _settings_of(file)] + list(services.values())

    # Every service of the project is read, so a parameter counts as used even if only an unused service names it.
    unrelated = _words_in(all_services.values()) - _words_in([*written, *(file.document for file in files)])
    used = (name for own in outline.parameters for name in own.used())
    parameters = [name for name in used if name not in unrelated and name not in request.parameters]
    defaults = [{name: raw.node for name, raw in file.keys.parameters.items()} for file in files]
    given = _parameter_values(project, request.parameter_sets)
    written += [node for name in parameters for own in defaults if (node := given.get(name, own.get(name)))]

    names: dict[Kind, Iterable[str]] = {
        "flow": (shown(file.path) for file in files),
        "file": (shown(path) for draft in drafts for path in _code_files(draft)),
        "service": services,
        "parameter": parameters,
        "parameter set": request.parameter_sets,
        "secret": (name for node in written for name in secrets_named(node)),
    }
    return (Dependency(kind=kind, name=name) for kind, own in names.items() for name in own)


def _settings_of(file: FlowFile) -> list[Node]:
    return [raw.node for raw in (*file.keys.steps.values(), *file.keys.services.values())]


def _project_services(draft: StepDraft) -> list[str]:
    """The project's services that a step uses. Python code can use any of them."""
    if draft.step is None:
        return []
    named, is_code = services_of(draft.step), draft.step.effects().python_path is not None
    return [
        name
        for name, declared in draft.resolver.services.items()
        if f"service {name}" in declared.entries and (is_code or any(declared.service is each for each in named))
    ]


def _code_files(draft: StepDraft) -> list[Path]:
    """The files of a step's SQL or Python. A job's flows and scripts are read anew for each job."""
    values = [getattr(draft.step, name, None) for name in (draft.kind.marked(Mark.PART) if draft.kind else ())]
    return [value for value in values if isinstance(value, Path) and not FLOW_NAME.fullmatch(value.name)]


def _words_in(nodes: Iterable[Node]) -> set[str]:
    return set(re.findall(r"[\w-]+", repr([_meaning(node) for node in nodes])))


def _parameter_values(project: Project, sets: Sequence[str]) -> Mapping[str, Node]:
    return ChainMap(*map(dict, reversed(project.parameter_layers(sets, []))))


class _CurrentVersions:
    def __init__(self, path: Path, parameter_sets: Sequence[str]) -> None:
        self._path, self._sets = path, parameter_sets

    def of(self, dependency: Dependency) -> str | None:
        name = dependency.name
        with suppress(FlowError):
            match dependency.kind:
                case "flow":
                    return _flow_digest(read_text(Path(name)), Path(name).absolute())
                case "file":
                    return _digest(read_text(Path(name)))
                case "service":
                    return _digest((raw := self._project.file.services.get(name)) and _meaning(raw.node))
                case "parameter":
                    return _digest((node := self._parameters.get(name)) and _meaning(node))
                case "parameter set":
                    return _digest(name in self._project.file.parameter_sets)
                case "secret":
                    return self._project.vault.version_of(name)
        return None

    @cached_property
    def _project(self) -> Project:
        return Project.around(self._path.parent)

    @cached_property
    def _parameters(self) -> Mapping[str, Node]:
        return _parameter_values(self._project, self._sets)


@lru_cache(maxsize=128)
def _flow_digest(text: str, path: Path) -> str:
    """A digest of what a flow does, to which its layout, comments and descriptions make no difference."""
    flow = _meaning(read_document(text, path, faults := list[Fault]()))
    if isinstance(flow, dict):
        flow = {key: flow[key] for key in sorted(flow) if key not in _WITHOUT_EFFECT}
        for step in flow["steps"].values() if isinstance(flow.get("steps"), dict) else ():
            if isinstance(step, dict):
                step.pop("description", None)
    return _digest((flow, len(faults)))


def _meaning(node: Node) -> object:
    """A node's values without their places. Quotes count, as they can make a number text."""
    if isinstance(node, Entries):
        return {key: _meaning(value) for key, value in node.values.items()}
    if isinstance(node, Items):
        return [_meaning(item) for item in node.items]
    return node.text, node.style == "plain"


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()
