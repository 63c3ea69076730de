"""The forms that a setting's value may take, from its declared type."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import polars as pl

from headrace.data import units
from headrace.data.types import TYPE_NAMES
from headrace.settings.form_marks import Suggested
from headrace.settings.function_call import FunctionCall
from headrace.settings.service import Service
from headrace.settings.service_registry import service_types_of
from headrace.settings.types import Cell, Code, ErrorLimit, Formula, Raw, Settings, Template

Kind = Literal[
    "text",
    "whole number",
    "number",
    "boolean",
    "path",
    "formula",
    "value",
    "code",
    "function",
    "count or percentage",
    "type",
    "duration",
    "size",
    "rate",
    "choice",
    "service",
    "list",
    "mapping",
    "record",
]

_Mark = TypeVar("_Mark")

_KINDS: dict[object, Kind] = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "boolean",
    Path: "path",
    Formula: "formula",
    Cell: "value",
    Raw: "value",
    Template: "value",
    Code: "code",
    FunctionCall: "function",
    ErrorLimit: "count or percentage",
}
UNITS: dict[object, Kind] = {units.seconds: "duration", units.size: "size", units.interval: "rate"}


class Shape(NamedTuple):
    """One form that a setting's value may take, such as a number, a choice or a list."""

    kind: Kind
    options: tuple[str, ...] = ()
    """A choice's words, the words suggested for text, the names of types, or the types of service that will do."""
    members: tuple["Shape", ...] = ()
    """The shapes of a list's items, or of a mapping's values."""
    model: type[Settings] | None = None
    """The settings class of a record."""
    sees_row: bool = False
    key: "Shape | None" = None
    """The shape of a mapping's keys."""
    marks: tuple[object, ...] = ()
    """All that its type is annotated with."""

    def mark(self, kind: type[_Mark]) -> _Mark | None:
        return next((each for each in self.marks if isinstance(each, kind)), None)


def shapes_of(annotation: Any) -> tuple[Shape, ...]:
    if unit := _unit_of(annotation):
        return (Shape(unit),)
    found: dict[Shape, Shape] = {}
    for choice, marks in _marked_types(annotation):
        if choice is not NoneType:
            shape = _shape(choice)._replace(marks=marks)
            if suggested := shape.mark(Suggested):
                shape = shape._replace(options=suggested.words)
            found.setdefault(_unmarked(shape), shape)
    return tuple(found.values())


def _marked_types(annotation: Any, marks: tuple[object, ...] = ()) -> list[tuple[Any, tuple[object, ...]]]:
    """The types that an annotation allows, each with the marks around it."""
    if get_origin(annotation) is Annotated:
        inner, *own = get_args(annotation)
        return _marked_types(inner, (*own, *marks))
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in _marked_types(member, marks)]
    return [(annotation, marks)]


def _unmarked(shape: Shape) -> Shape:
    """What tells one form from another."""
    return shape._replace(members=tuple(map(_unmarked, shape.members)), key=None, marks=())


def _unit_of(annotation: Any) -> Kind | None:
    """The kind of a number that is written with a unit, such as a duration. None for any other type."""
    parts = get_args(annotation) if get_origin(annotation) in (Annotated, Union, UnionType) else ()
    return next(filter(None, (UNITS.get(getattr(part, "func", None)) or _unit_of(part) for part in parts)), None)


def _shape(choice: Any) -> Shape:
    origin, arguments = get_origin(choice), get_args(choice)
    if origin is Literal:
        return Shape("choice", tuple(map(str, arguments)))
    if origin is list:
        return Shape("list", members=shapes_of(arguments[0]))
    if origin is dict:
        return Shape("mapping", members=shapes_of(arguments[1]), key=shapes_of(arguments[0])[0])
    if choice is pl.DataType:
        return Shape("type", (*TYPE_NAMES, "decimal(18,2)"))
    if isinstance(choice, type) and issubclass(choice, Service):
        return Shape("service", tuple(service_types_of(choice)))
    if isinstance(choice, type) and issubclass(choice, Settings):
        return Shape("record", model=choice)
    return Shape(_KINDS.get(choice, "text"), sees_row=choice in (Formula, Template, FunctionCall))
