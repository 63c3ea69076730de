"""The base models of requests that name a flow and its parameters."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue, field_validator

from headrace.api.values import node_of
from headrace.data.errors import FlowError, Place
from headrace.plan.call import Assignment, Call
from headrace.plan.call_checks import check_call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flattened_flow import read_subflow
from headrace.plan.flow_file import FlowFile
from headrace.plan.plan import Plan
from headrace.server.models import RequestBody
from headrace.settings import sandbox


class CallArguments(RequestBody):
    """The parameters and parameter sets with which a request calls a flow."""

    parameters: dict[str, JsonValue] = Field(default_factory=dict, description="A path is from the project's folder.")
    parameter_sets: list[str] = Field(default_factory=list, description="The last one named wins.")

    @field_validator("parameters")
    @classmethod
    def _are_plain(cls, parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """Refuses secrets, or whoever may only start a flow could send any secret wherever it sends a parameter."""
        for name, value in parameters.items():
            if isinstance(value, dict) and list(value) == ["secret"]:
                raise ValueError(f"{name} cannot name a secret here; put that in a parameter set")
        return parameters

    def call(self, **more: Any) -> Call:
        given = [Assignment(name, node_of(value, Place("parameters"))) for name, value in self.parameters.items()]
        return Call(given, self.parameter_sets, **more)


class FlowRequest(CallArguments):
    """A request about a flow: its file, any unsaved text, and its parameters."""

    flow: str = Field(description="Its file, from the project's folder.", examples=["orders.flow.yaml"])
    text: str | None = Field(default=None, description="Unsaved text to use in place of the file.")
    subflows: dict[str, str] = Field(
        default={}, description="Unsaved texts of its subflows at any depth, by file. Any that it lacks is ignored."
    )

    def load_flow(self, **more: Any) -> CalledFlow:
        """Loads the flow. An unsaved text counts as written both by the caller and by whoever last saved the file."""
        is_untrusted = sandbox.is_confined()
        texts = {os.path.realpath(name): text for name, text in self.subflows.items()}

        def unsaved(path: Path, text: str) -> FlowFile:
            sandbox.apply_author_limits(path)
            return FlowFile(path, text, is_untrusted or sandbox.has_untrusted_author(path))

        def subflow(path: Path) -> FlowFile:
            text = texts.get(os.path.realpath(path))
            return read_subflow(path) if text is None else unsaved(path, text)

        path = Path(self.flow).absolute()
        file = FlowFile(path) if self.text is None else unsaved(path, self.text)
        return CalledFlow(file, self.call(**more), subflow)


def checked_plan(flow: CalledFlow) -> Plan:
    """Plans a flow, and raises FlowError if it could not start. No data file is read, so no fault can reveal data."""
    plan = flow.plan()
    if faults := check_call([flow], flow.call):
        raise FlowError(*faults)
    return plan
