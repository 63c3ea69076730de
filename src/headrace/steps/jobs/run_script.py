from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from headrace.jobs.steps.launch import JobPerRowStep, non_nil_nodes
from headrace.sdk import (
    CLASS_NAME,
    Cell,
    Charset,
    Context,
    Effects,
    JobRequest,
    Mark,
    Place,
    SettingError,
    quoted,
    shown,
)
from headrace.sdk.formulas import node_for


class RunScript(JobPerRowStep):
    """Run Python scripts, or a class, in a process of their own: once, or once for each input row."""

    icon = "script"
    keywords = ("python script", "script", "class")
    shown_first = ("script", "parameters")

    script: Annotated[list[Path], Mark.CODE, Mark.PART] = Field(
        default_factory=list, description="A `.py` file, or several, which are run in turn.", examples=["./load.py"]
    )
    class_name: Annotated[str | None, Mark.CODE] = Field(
        default=None,
        alias="class",
        description="A class to run instead of a script. It is created with no arguments, and its `run` is called.",
        examples=["shop.jobs:Load"],
    )
    charset: Charset | None = Field(default=None, description="How the scripts are encoded, if they do not say.")
    include: Annotated[list[Path], Mark.CODE, Mark.PART] = Field(
        default_factory=list, description="Folders whose scripts run first, in name order."
    )
    variables: dict[str, Cell] = Field(
        default_factory=dict,
        description="Values that become the script's globals.",
        examples=["{day: {formula: in.day}}"],
    )
    import_macros: bool = Field(
        default=False,
        description="Replace `$(NAME)` in the scripts' string literals by `parameters`, or else by this flow's own.",
    )
    strict: Literal["disabled", "warning", "error"] = Field(
        default="warning", description="Whether Python's warnings are ignored, shown, or raised as errors."
    )

    @model_validator(mode="after")
    def _has_one_program(self) -> Self:
        if not self.deferred().keys() & {"script", "class_name"} and bool(self.script) == bool(self.class_name):
            raise ValueError("it needs one of the settings `script` and `class`")
        return self

    def effects(self) -> Effects:
        return replace(super().effects(), passed_files=self.fixed("script") or ())

    def check(self, context: Context) -> None:
        super().check(context)
        if (name := self.fixed("class_name")) and not CLASS_NAME.fullmatch(name):
            context.refuse(context.fault(("class",), f"{quoted(name)} is not of the form package.module:Name"))
        for path in self.fixed("script") or ():
            if path.suffix != ".py":
                context.refuse(context.fault(("script",), f"{shown(path)} does not end in .py"))
            elif not path.is_file():
                context.warn(context.fault(("script",), f"there is no file {shown(path)} yet"))

    def job_request(self, context: Context) -> JobRequest:
        if bool(self.script) == bool(self.class_name) or any(path.suffix != ".py" for path in self.script):
            raise SettingError("it needs either a `script` that ends in .py, or a `class`", "script")
        options = [word for folder in self.include for word in ("--include", str(folder))]
        options += ["--macros"] if self.import_macros else []
        options += ["--strict", self.strict] if self.strict != "warning" else []
        options += ["--charset", self.charset] if self.charset else []
        params = context.constants["params"] if self.import_macros else {}
        macros = {name: node_for(value, Place(name)) for name, value in params.items() if not value.has_nulls()}
        variables = {name: cell.node for name, cell in self.variables.items()}
        values = {"-p": macros | non_nil_nodes(self.parameters), "--var": variables}
        return JobRequest(self.script, options, values, self.class_name, is_code=True)
