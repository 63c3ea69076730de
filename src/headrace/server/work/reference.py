"""Reference help as JSON, with what the editor's forms need. It loads every step, also other packages' steps."""

from functools import cache
from typing import Any, Self, get_args, get_type_hints

from pydantic import BaseModel, Field, create_model

from headrace.formats.catalog import ReadFormat, reader_class
from headrace.formula import library
from headrace.plan.plan import OnFailure
from headrace.plan.reference import help, shapes
from headrace.plan.registry import step_class, step_types
from headrace.plan.schedule import FlowSchedule
from headrace.sdk.step import DynamicGates, Step
from headrace.server.work.formula_rules import has_results
from headrace.settings.deferred import DeferrableSettings
from headrace.settings.engine import Engine
from headrace.settings.form_marks import Named, NameMark
from headrace.settings.parameters import ParameterDeclaration
from headrace.settings.reader import PASSWORDS
from headrace.settings.service import Service
from headrace.settings.service_registry import SERVICE_TYPES, service_class
from headrace.settings.types import Mark, Settings


def _fields_of(source: type) -> Any:
    """A base model with the fields of one of the command line's help classes, for a form's needs to be added to."""
    fields: dict[str, Any] = get_type_hints(source)
    return create_model(f"_{source.__name__}", **fields)


class Names(BaseModel, from_attributes=True):
    """What a setting's text names, so that a form can list the candidates."""

    what: Named
    of: list[str] = Field(
        description="For a field or a sort key, the input gates. For the others, the settings that say where to look: "
        "a sheet's path, or a database, schema and table."
    )


class Shape(BaseModel):
    """One form that a setting's value may take, such as a choice, a list or a record."""

    kind: shapes.Kind
    options: list[str] = Field(description="A choice's or a text's words, the names of types, or the types of service.")
    members: list["Shape"] = Field(description="The shapes of a list's items, or of a mapping's values.")
    key: "Shape | None" = Field(description="The shape of a mapping's keys.")
    names: Names | None
    settings: list["SettingHelp"] = Field(description="A record's settings.")
    shorthand: str | None = Field(description="The setting of a record that a single value stands for.")
    is_written: bool = Field(description="Whether a path here names a file that its step writes.")
    sees_row: bool = Field(description="Whether a formula here has `in.`.")

    @classmethod
    def of(cls, shape: shapes.Shape, is_deferred: bool) -> Self:
        return cls(
            kind=shape.kind,
            options=list(shape.options),
            members=[cls.of(member, is_deferred) for member in shape.members],
            key=cls.of(shape.key, False) if shape.key else None,
            names=Names.model_validate(mark) if (mark := shape.mark(NameMark)) else None,
            settings=_settings(shape.model) if shape.model else [],
            shorthand=shape.model.shorthand if shape.model else None,
            is_written=Mark.WRITTEN in shape.marks,
            sees_row=shape.sees_row or is_deferred,
        )


class SettingHelp(_fields_of(help.SettingHelp)):  # type: ignore[misc]
    """The help for one setting, with what a form needs to edit it."""

    runs_code: bool = Field(description="Whether a step that has it needs the grant `run_code`.")
    shapes: list[Shape] = Field(description="The forms that its value may take.")
    formats: list[str] = Field(description="If any, it is only for a step whose `format` is one of these.")
    is_password: bool
    names_parts: bool = Field(description="Whether it names flows, scripts or SQL.")
    names_gates: bool = Field(description="Whether its keys, or its items, are output gates.")
    has_results: bool = Field(description="Whether its formulas see the earlier ones as `results.`.")
    takes_formulas: bool = Field(description="Whether `{formula: ...}` may stand for a value in it.")


class ServiceHelp(_fields_of(help.ServiceHelp)):  # type: ignore[misc]
    """The help for one type of service."""

    settings: list[SettingHelp]


class StepHelp(_fields_of(help.StepHelp)):  # type: ignore[misc]
    """The help for one type of step."""

    settings: list[SettingHelp]
    icon: str = Field(description="The name of one of the Tabler icons.")
    keywords: list[str] = Field(description="What else people call it, with the most telling words first.")
    file_format: str | None = Field(description="The format to detect its fields in, if it reads such files.")
    shown_first: list[str] = Field(description="If any, the only settings to show at once, but for required ones.")
    has_open_inputs: bool


class Example(BaseModel, from_attributes=True):
    """An example formula and its result."""

    formula: str
    result: str


class FunctionHelp(BaseModel, from_attributes=True):
    """The help for one formula function."""

    name: str
    signature: str
    text: str
    slow: str | None
    examples: list[Example]


class _FlowSettings(Settings):
    """The keys of a flow's file that have a form."""

    name: str = Field(default="", description="What people call it.")
    description: str = Field(default="", description="A note for whoever reads the flow.")
    parameters: dict[str, ParameterDeclaration] | None = Field(
        default=None,
        description="Values that a run may change. A setting has one as `$(NAME)`, a formula as `params.NAME`.",
    )
    schedule: FlowSchedule | None = Field(default=None, description="When the server runs it.")
    on_failure: OnFailure | None = Field(default=None, description="A flow to run with the error, if this one fails.")
    engine: Engine | None = Field(default=None, description="How much of the machine a run may use.")


def _settings(model: type[Settings], base: type[Settings] = Settings) -> list[SettingHelp]:
    def describe(about: help.SettingHelp) -> SettingHelp:
        field = model.by_name()[about.name]
        is_deferred = issubclass(model, DeferrableSettings) and about.name not in model.same_for_all_rows
        return SettingHelp(
            **about._asdict(),
            shapes=[Shape.of(shape, is_deferred) for shape in help.field_shapes(field)],
            formats=field.json_schema_extra.get("formats", []) if isinstance(field.json_schema_extra, dict) else [],
            is_password=about.name.endswith(PASSWORDS),
            names_parts=Mark.PART in field.metadata,
            names_gates=Mark.GATES in field.metadata,
            has_results=has_results(field),
            takes_formulas=model not in (ParameterDeclaration, _FlowSettings) and about.name != "description",
        )

    return list(map(describe, help.settings_of(model, base)))


@cache
def steps() -> list[StepHelp]:
    def describe(name: str, kind: type[Step]) -> StepHelp:
        own = {key: getattr(kind, key) for key in ("icon", "keywords", "shown_first")}
        own["has_open_inputs"] = issubclass(kind, DynamicGates) and kind.has_open_inputs
        own["file_format"] = next((each for each in get_args(ReadFormat) if issubclass(kind, reader_class(each))), None)
        return StepHelp(**help.describe_step(name)._asdict() | own | {"settings": _settings(kind, Step)})

    return [describe(name, kind) for name in step_types() if (kind := step_class(name))]


@cache
def services() -> list[ServiceHelp]:
    kinds = {name: service_class(name) for name in SERVICE_TYPES}
    return [
        ServiceHelp(type=name, summary=help.summary_of(kind), settings=_settings(kind, Service))
        for name, kind in kinds.items()
    ]


def flow_settings() -> list[SettingHelp]:
    return _settings(_FlowSettings)


@cache
def functions() -> list[FunctionHelp]:
    return list(map(FunctionHelp.model_validate, library.members().values()))
