"""The JSON Schema of Headrace's files, from the settings' declarations, for text editors.

It gives completion and help. It refuses only what is surely wrong: `headrace check` is the judge.
"""

from collections.abc import Mapping
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import polars as pl

from headrace.data.types import TYPE_NAMES
from headrace.flow.engine import Engine
from headrace.flow.file import FlowKeys
from headrace.flow.parameters import Declaration
from headrace.flow.plan import OnFailure
from headrace.flow.reader import choices
from headrace.flow.reference import summary_of
from headrace.flow.registry import step_class, step_types
from headrace.flow.service import Service
from headrace.flow.service_names import SERVICE_TYPES, service_class
from headrace.flow.settings import Raw, Settings, Template
from headrace.flow.shapes import unit_of
from headrace.flow.timetable import FlowSchedule

Json = dict[str, Any]

_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_COMPUTED = {"$ref": "#/definitions/computed"}
_DEFINITIONS = {
    "computed": {
        "anyOf": [
            {"type": "null"},
            {"type": "string", "pattern": r"\$\("},
            {
                "type": "object",
                "properties": {
                    "formula": {**_SCALAR, "description": "Computes the value."},
                    "secret": {"type": "string", "description": "The name of a secret that is the value."},
                },
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    }
}


def file_schema(model: type[Settings], title: str, **keys: Json) -> Json:
    """`keys` are schemas for top-level keys that the model leaves open."""
    schema = _mapping(model)
    for key, more in keys.items():
        schema["properties"][key] = {"description": model.model_fields[key].description or "", **more}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **schema, "definitions": _DEFINITIONS}


def flow_schema() -> Json:
    """With the steps of other packages that are installed."""
    kinds = {name: kind for name in step_types() if (kind := step_class(name))}
    return file_schema(
        FlowKeys,
        "A Headrace flow",
        headrace={"const": 1},
        parameters={"type": ["object", "null"], "additionalProperties": {"anyOf": [_value(Declaration), _COMPUTED]}},
        engine=_value(Engine),
        on_failure=_value(OnFailure),
        schedule=_value(FlowSchedule),
        steps={"type": "object", "additionalProperties": _typed(kinds)},
        services=services_schema(),
        hops={"type": ["array", "string", "null"], "items": {"type": "string", "pattern": "->"}},
    )


def services_schema() -> Json:
    return {
        "type": ["object", "null"],
        "additionalProperties": _typed({name: service_class(name) for name in SERVICE_TYPES}),
    }


def _typed(kinds: Mapping[str, type[Settings]]) -> Json:
    """Settings whose `type` says which others there are."""
    types = [{"const": name, "description": summary_of(kind)} for name, kind in kinds.items()]
    cases = []
    for name, kind in kinds.items():
        settings = _mapping(kind)
        settings["properties"]["type"] = {}
        cases.append({"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": settings})
    return {"type": "object", "required": ["type"], "properties": {"type": {"anyOf": types}}, "allOf": cases}


def _mapping(model: type[Settings]) -> Json:
    properties = {}
    for name, field in model.by_name().items():
        is_parsed = unit_of(Annotated[field.annotation, None, *field.metadata])
        schema = _value(str if is_parsed else field.annotation)
        examples = "".join(f"\n\n{name}: {example}" for example in field.examples or ())
        default = {"default": field.default} if isinstance(field.default, str | int | float) and not is_parsed else {}
        properties[name] = {"description": (field.description or "") + examples, **default, **schema}
    required = [name for name, field in model.by_name().items() if field.is_required()]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _value(annotation: Any) -> Json:
    forms: list[Json] = [_COMPUTED]
    for choice in choices(annotation):
        origin, arguments = get_origin(choice), get_args(choice)
        if origin is Literal:
            forms.append({"enum": list(arguments)})
        elif origin is list:
            forms += [{"type": "array", "items": _value(arguments[0])}, _value(arguments[0])]
        elif origin is dict:
            forms.append({"type": "object", "additionalProperties": _value(arguments[1])})
        elif choice is pl.DataType:
            forms += [{"enum": list(TYPE_NAMES)}, {"type": "string", "pattern": "^decimal"}]
        elif choice in (bool, int, float):
            forms.append({"type": {bool: "boolean", int: "integer", float: "number"}[choice]})
        elif isinstance(choice, type) and issubclass(choice, Raw | Template):
            return {}
        elif isinstance(choice, type) and issubclass(choice, Service):
            forms.append(_SCALAR)
        elif isinstance(choice, type) and issubclass(choice, Settings):
            forms.append(_mapping(choice))
            if choice.shorthand:
                forms.append({"not": {"type": "object"}, **_value(choice.model_fields[choice.shorthand].annotation)})
        elif choice is not NoneType:
            forms.append(_SCALAR)
    return {"anyOf": forms}
