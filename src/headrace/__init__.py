"""Write a dataflow as YAML, run it at Polars speed, and never lose a row."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headrace.api.flow import Flow
    from headrace.api.launch import Report
    from headrace.api.run import Run, RunFailedError, runs
    from headrace.data.errors import Fault, FlowError, HeadraceError
    from headrace.state.run_summary import Status, StepUsage

__all__ = [
    "Fault",
    "Flow",
    "FlowError",
    "HeadraceError",
    "Report",
    "Run",
    "RunFailedError",
    "Status",
    "StepUsage",
    "runs",
]
__version__ = "0.2.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads Polars, which `headrace --help` must not."""
        from importlib import import_module

        for module in ("data.errors", "api.run", "api.flow") if name in __all__ else ():
            if found := getattr(import_module(f"headrace.{module}"), name, None):
                return found
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
