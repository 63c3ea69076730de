"""The Python API. `headrace.api.steps` has what a package needs to add a step."""

from headrace.api.flow import Flow
from headrace.api.launch import Report
from headrace.api.run import Run, RunFailedError, runs
from headrace.data.errors import Fault, FlowError, HeadraceError
from headrace.store.history import Status

__all__ = ["Fault", "Flow", "FlowError", "HeadraceError", "Report", "Run", "RunFailedError", "Status", "runs"]
