"""A step's help, from its declaration."""

import inspect
import json
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

import polars as pl

from headrace.flow.invocation import Invocation
from headrace.flow.reader import choices
from headrace.flow.registry import step_class, step_group
from headrace.flow.settings import Cell, Code, ErrorLimit, Formula
from headrace.flow.step import Step

_WORDS = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "boolean",
    Path: "path",
    Formula: "formula",
    Cell: "value",
    Code: "code",
    Invocation: "function",
    ErrorLimit: "count or percentage",
    pl.DataType: "type",
}


class SettingHelp(NamedTuple):
    name: str
    type: str
    required: bool
    default: str | None
    description: str
    examples: list[str]
    is_common: bool
    """Every step has it."""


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


def describe_step(name: str) -> StepHelp:
    step = step_class(name)
    if step is None:
        raise KeyError(name)
    settings = [
        SettingHelp(
            setting,
            _in_words(field.annotation),
            field.is_required(),
            None
            if field.is_required() or field.default_factory or field.default in (None, "")
            else json.dumps(field.default),
            field.description or "",
            list(field.examples or ()),
            setting in Step.model_fields,
        )
        for setting, field in step.model_fields.items()
    ]
    settings.sort(key=lambda setting: setting.is_common)
    summary = " ".join((inspect.getdoc(step) or "").split())
    return StepHelp(
        name,
        step_group(name),
        summary,
        step.inputs,
        step.fixed_outputs(),
        step.more_inputs,
        step.more_outputs,
        settings,
    )


def _in_words(annotation: Any) -> str:
    words: list[str] = []
    for choice in choices(annotation):
        origin, arguments = get_origin(choice), get_args(choice)
        if origin is Literal:
            words += (word if word.isidentifier() else json.dumps(word) for word in arguments)
        elif origin in (list, dict):
            words.append(f"{'list' if origin is list else 'mapping'} of {_in_words(arguments[-1])}")
        elif choice is not NoneType:
            short = getattr(choice, "shorthand", None)
            words.append(f"{short} or mapping" if short else _WORDS.get(choice, "mapping"))
    return " or ".join(dict.fromkeys(words))
