"""Write a dataflow as YAML, run it at Polars speed, and never lose a row."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headrace.api import Fault, Flow, FlowError, HeadraceError, Report, Run, RunFailedError, Status, runs

__all__ = ["Fault", "Flow", "FlowError", "HeadraceError", "Report", "Run", "RunFailedError", "Status", "runs"]
__version__ = "0.1.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads Polars, which `headrace --help` must not."""
        if name not in __all__:
            raise AttributeError(f"module 'headrace' has no attribute {name!r}")
        from headrace import api

        return getattr(api, name)
