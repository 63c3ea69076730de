"""What a step is made of. A package names its class in an entry point of the group `headrace.steps`."""

from headrace.data.batch import Batch, renumbered
from headrace.data.errors import RunError
from headrace.flow.context import Context
from headrace.flow.effects import Effects, Writes
from headrace.flow.participant import CommitToken
from headrace.flow.refusals import refused
from headrace.flow.settings import FieldType, Formula, Mark, Settings
from headrace.flow.sink import ExactlyOnceSink, Sink, Transaction
from headrace.flow.slices import Slices
from headrace.flow.staged import Files
from headrace.flow.step import (
    BatchStep,
    CallingStep,
    IndependentReading,
    OrderedStep,
    Outputs,
    Schemas,
    Source,
    State,
    WholeInputStep,
)
from headrace.spill.spool import Held

__all__ = [
    "Batch", "BatchStep", "CallingStep", "CommitToken", "Context", "Effects", "ExactlyOnceSink", "FieldType", "Files",
    "Formula", "Held", "IndependentReading", "Mark", "OrderedStep", "Outputs", "RunError", "Schemas", "Settings",
    "Sink", "Slices", "Source", "State", "Transaction", "WholeInputStep", "Writes", "refused", "renumbered",
]  # fmt: skip
