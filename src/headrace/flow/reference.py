"""The help for a step or a service, from its declaration."""

import inspect
import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import polars as pl
from pydantic.fields import FieldInfo

from headrace.data import units
from headrace.flow.adding import Adding
from headrace.flow.invocation import Invocation
from headrace.flow.reader import choices
from headrace.flow.registry import step_class, step_group
from headrace.flow.service import Service
from headrace.flow.service_names import service_class
from headrace.flow.settings import Cell, Code, ErrorLimit, Formula, Mark, Settings, Template
from headrace.flow.step import Step

_WORDS = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "boolean",
    Path: "path",
    Formula: "formula",
    Cell: "value",
    Template: "value",
    Code: "code",
    Invocation: "function",
    ErrorLimit: "count or percentage",
    pl.DataType: "type",
}
_UNITS: dict[object, str] = {units.seconds: "duration", units.size: "size", units.interval: "rate"}


class SettingHelp(NamedTuple):
    name: str
    type: str
    required: bool
    default: str | None
    description: str
    examples: list[str]
    is_common: bool
    """Every step has it."""
    runs_code: bool


class StepHelp(NamedTuple):
    type: str
    group: str
    summary: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    more_inputs: str
    more_outputs: str
    settings: list[SettingHelp]

    def gates(self, mark: str = "") -> tuple[str, str]:
        """Its inputs and its outputs, in words."""

        def listed(names: tuple[str, ...], more: str) -> str:
            return ", ".join(filter(None, (more, *(mark + name + mark for name in names)))) or "none"

        return listed(self.inputs, self.more_inputs), listed(self.outputs, self.more_outputs)


class ServiceHelp(NamedTuple):
    type: str
    summary: str
    settings: list[SettingHelp]


def describe_service(name: str) -> ServiceHelp:
    service = service_class(name)
    return ServiceHelp(name, summary_of(service), _settings(service, Service))


def describe_step(name: str) -> StepHelp:
    step = step_class(name)
    if step is None:
        raise KeyError(name)
    return StepHelp(
        name,
        step_group(name),
        summary_of(step),
        step.inputs,
        step.fixed_outputs(),
        step.more_inputs,
        step.more_outputs,
        _settings(step, Step),
    )


def summary_of(model: type[Settings]) -> str:
    return " ".join((inspect.getdoc(model) or "").split())


def _settings(model: type[Settings], base: type[Settings]) -> list[SettingHelp]:
    """What a step is about comes first, and what most steps have comes last."""
    settings = [
        SettingHelp(
            setting,
            _in_words(Annotated[field.annotation, None, *field.metadata]),
            field.is_required(),
            _default(field),
            field.description or "",
            list(field.examples or ()),
            setting in base.model_fields,
            Mark.CODE in field.metadata,
        )
        for setting, field in model.by_name().items()
    ]
    return sorted(
        settings, key=lambda setting: (setting.is_common, setting.name in Adding.model_fields, not setting.required)
    )


def _default(field: FieldInfo) -> str | None:
    if field.is_required() or field.default_factory or field.default in (None, ""):
        return None
    rules = [getattr(rule, "func", None) for rule in field.metadata]
    if units.seconds in rules or units.size in rules:
        return f"{field.default}s" if units.seconds in rules else f"{field.default // 10**6}MB"
    return json.dumps(field.default)


def unit_of(annotation: Any) -> str | None:
    """For a number that is written with its unit."""
    parts = get_args(annotation) if get_origin(annotation) in (Annotated, Union, UnionType) else ()
    return next(filter(None, (_UNITS.get(getattr(part, "func", None)) or unit_of(part) for part in parts)), None)


def _in_words(annotation: Any) -> str:
    words: list[str] = []
    if unit := unit_of(annotation):
        return unit
    for choice in choices(annotation):
        origin, arguments = get_origin(choice), get_args(choice)
        if origin is Literal:
            words += (word if word.isidentifier() else json.dumps(word) for word in arguments)
        elif origin in (list, dict):
            words.append(f"{'list' if origin is list else 'mapping'} of {_in_words(arguments[-1])}")
        elif isinstance(choice, type) and issubclass(choice, Service):
            words.append("service")
        elif choice is not NoneType:
            short = getattr(choice, "shorthand", None)
            words.append(f"{short} or mapping" if short else _WORDS.get(choice, "mapping"))
    return " or ".join(dict.fromkeys(words))
