"""Finds what uses a flow, a service, a secret or a parameter set."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from headrace.data.errors import here
from headrace.document.nodes import secrets_named
from headrace.server.models import RequestBody
from headrace.server.work.refactoring.index import MACRO, ProjectDocument, ProjectIndex
from headrace.server.work.refactoring.values import Value
from headrace.settings.project import project_folder

_UNREADABLE = "it cannot be read, and mentions the name"


class UsagesRequest(RequestBody):
    """The thing whose uses are wanted."""

    kind: Literal["flow", "service", "secret", "parameter_set"]
    name: str = Field(min_length=1, max_length=1000, description="For a flow, its file.")
    flow: str | None = Field(default=None, description="For a service, the flow that declares it, if one does.")
    text: str | None = Field(default=None, description="Unsaved text to use in place of that flow's file.")


class Usage(BaseModel):
    """Something that uses a flow, a service, a secret or a parameter set."""

    kind: Literal["flow", "test", "service", "parameter_set", "project"]
    name: str = Field(description="Its file, or the name of the project's service or parameter set.")
    places: list[str] = Field(description="Where in it the uses are, such as `step load`.")


_Use = tuple[ProjectDocument, Value | str]
"""A document with the value that is the use, or else with a description of the use."""


def find_usages(flows: Sequence[str], request: UsagesRequest) -> list[Usage]:
    index, name = ProjectIndex(flows), request.name
    if request.kind == "flow":
        uses = _of_flow(index, here() / name)
    elif request.kind == "service" and request.flow is not None:
        uses = _of_own_service(index, name, here() / request.flow, request.text)
    else:
        uses = {"service": _of_service, "secret": _of_secret, "parameter_set": _of_set}[request.kind](index, name)
    found: dict[tuple[str, str], Usage] = {}
    for document, use in uses:
        usage = _usage(document, use)
        known = found.setdefault((usage.kind, usage.name), usage)
        known.places = list(dict.fromkeys([*known.places, *usage.places]))
    return list(found.values())


def _usage(document: ProjectDocument, use: Value | str) -> Usage:
    places = [use if isinstance(use, str) else use.where]
    if document.is_flow or document.is_test:
        return Usage(kind="flow" if document.is_flow else "test", name=document.name, places=places)
    if isinstance(use, Value) and document.path.parent == here() and len(use.keys) > 2:
        section, name, key, *_ = use.keys
        if section == "services":
            return Usage(kind="service", name=name, places=[f"setting {key}"])
        if section == "parameter_sets":
            return Usage(kind="parameter_set", name=name, places=[f"parameter {key}"])
    return Usage(kind="project", name=document.name, places=places)


def _of_flow(index: ProjectIndex, flow: Path) -> Iterator[_Use]:
    for document in (each for each in index.near(flow) if each.path != flow):
        if document.tested_flow == flow:
            yield document, "all its tests"
        elif document.root is None and flow.name in document.text:
            yield document, _UNREADABLE
        else:
            yield from ((document, each.value) for each in document.references if each.flow == flow)
            yield from ((document, each) for each in document.uncertain_mentions(flow))


def _of_secret(index: ProjectIndex, name: str) -> Iterator[_Use]:
    for document in index.mentioning(name):
        yield from ((document, value) for value in document.values if name in secrets_named(value.node))
        if document.root is None:
            yield document, _UNREADABLE


def _of_set(index: ProjectIndex, name: str) -> Iterator[_Use]:
    for document in filter(_is_of_this_project, index.mentioning(name)):
        for value in document.values:
            is_choice = "parameter_sets" in value.keys[1:3] and value.keys[0] in ("schedule", "steps", "tests")
            if is_choice and document.with_default(value) == name:
                yield document, value
        if document.root is None:
            yield document, _UNREADABLE


def _of_service(index: ProjectIndex, name: str) -> Iterator[_Use]:
    project = index.project_of(here() / "any flow")
    given = [value for value in project.values if value.text == name] if project else []
    parameters = {value.keys[-1] for value in given if value.keys[0] in ("parameters", "parameter_sets")}
    candidates = (each for word in (name, *parameters) for each in index.mentioning(word))
    for document in filter(_is_of_this_project, dict.fromkeys(candidates)):
        if not (document.is_flow and name in document.section("services")):
            yield from _service_uses(document, name, parameters)


def _of_own_service(index: ProjectIndex, name: str, flow: Path, text: str | None) -> Iterator[_Use]:
    """The uses in the flow that declares the service, and in those of its subflows that do not declare their own."""
    top = index.documents.get(flow) if text is None else ProjectDocument(flow, text)
    documents = [top] if top else []
    for document in documents:
        yield from _service_uses(document, name, set())
        for reference in (each for each in document.references if each.is_subflow):
            inner = index.documents.get(reference.flow)
            if inner and inner not in documents and name not in inner.section("services"):
                documents.append(inner)


def _service_uses(document: ProjectDocument, name: str, parameters: set[str]) -> Iterator[_Use]:
    """`parameters` are those to which the project gives the service's name as a value."""
    for value in document.values:
        is_override = value.keys[0] in ("steps", "tests") and value.keys[2:3] in (("set",), ("overrides",))
        is_given = (macro := MACRO.fullmatch(value.text)) is not None and macro[1] in parameters
        if (value.names_service or is_override) and (is_given or document.with_default(value) == name):
            yield document, value
    if document.root is None:
        yield document, _UNREADABLE


def _is_of_this_project(document: ProjectDocument) -> bool:
    return project_folder(document.path.parent) == here()
