from headrace.sdk import FlowOutput
from headrace.steps.rows.dummy import Dummy


class Output(Dummy, FlowOutput):
    """Hand rows out of this flow: by a `subflow` step's gate of this name, or to the Python program that runs it."""

    icon = "logout"
    keywords = ("return", "result", "output port")
