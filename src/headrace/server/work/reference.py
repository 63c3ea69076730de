"""The help as JSON. It loads every step, also those of other packages."""

from functools import cache

from pydantic import BaseModel, ConfigDict, Field

from headrace.flow.reference import describe_service, describe_step
from headrace.flow.registry import step_types
from headrace.flow.service_names import SERVICE_TYPES
from headrace.formula import library


class _Told(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class SettingHelp(_Told):
    name: str
    type: str
    required: bool
    default: str | None
    description: str
    examples: list[str]
    is_common: bool
    runs_code: bool = Field(description="Whether a step that has it needs the grant `run_code`.")


class ServiceHelp(_Told):
    type: str
    summary: str
    settings: list[SettingHelp]


class StepHelp(ServiceHelp):
    group: str
    inputs: list[str]
    outputs: list[str]
    more_inputs: str
    more_outputs: str


class Example(_Told):
    formula: str
    result: str


class FunctionHelp(_Told):
    name: str
    signature: str
    text: str
    slow: str | None
    examples: list[Example]


@cache
def steps() -> list[StepHelp]:
    return [StepHelp.model_validate(describe_step(name)) for name in step_types()]


@cache
def services() -> list[ServiceHelp]:
    return [ServiceHelp.model_validate(describe_service(name)) for name in SERVICE_TYPES]


@cache
def functions() -> list[FunctionHelp]:
    return list(map(FunctionHelp.model_validate, library.members().values()))
