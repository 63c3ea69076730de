"""`Step`, the base class of every step.

A step is its settings and its logic. It is picklable and holds no open handle. Whatever lasts from one batch to the
next (a cursor, state, a transaction) is held by the runner and passed in.

Subclass one of the kinds in `sources`, `transforms` or `sink`. What only a cluster or an always-on flow needs is an
optional capability, in `distributed` and `always_on`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import Field

from headrace.data.batch import Batch
from headrace.data.errors import quoted
from headrace.data.types import Schema
from headrace.sdk.comparisons import Comparison
from headrace.sdk.context import Context
from headrace.sdk.effects import Effects, Writes
from headrace.sdk.fields import FieldUsage
from headrace.settings.pacing import QueueLimits, Schedule, lazily_validated
from headrace.settings.service import Service
from headrace.settings.types import MaxErrors, Settings

Outputs = Mapping[str, Batch]
"""A batch for each output gate. Empty batches travel too, so that a file with no rows gets its header."""
Schemas = Mapping[str, Schema]
"""A schema for each gate. A gate is left out if its schema is not known until rows arrive."""

STEP_NAME = re.compile(r"\w(?:[\w -]*\w)?")
"""What the name of a step or a gate may be."""

AnyStep = TypeVar("AnyStep", bound="Step")


class Step(Settings):
    """One node of a flow. Its pydantic fields are its settings, and its docstring is its help."""

    inputs: ClassVar[tuple[str, ...]] = ("in",)
    outputs: ClassVar[tuple[str, ...]] = ("out",)
    can_fail: ClassVar[bool] = True
    """True if it can reject a row, and so also has the gate `error`."""
    acts: ClassVar[bool] = False
    """True if it has side effects outside the flow. It then gets every row, and does not run in a flow test."""
    icon: ClassVar[str] = "puzzle"
    """The name of the Tabler icon that the editor shows."""
    keywords: ClassVar[tuple[str, ...]] = ()
    """What else people call it, in lower case. Of the steps that share a word, a search lists first the one that has
    it earliest."""
    shown_first: ClassVar[tuple[str, ...]] = ()
    """The optional settings that the editor's form shows without being unfolded."""

    description: str = Field(default="", description="A note for whoever reads the flow.")
    enabled: bool = Field(
        default=True, description="If false, the step does not run, and nor do the steps that only it feeds."
    )
    phase: int = Field(default=0, description="Phases run in rising order, and each publishes before the next starts.")
    max_errors: MaxErrors | None = Field(
        default=None, description="The phase fails when more rows than this leave by `error`.", examples=["100", "0.5%"]
    )
    schedule: Annotated[Schedule | None, lazily_validated(Schedule)] = Field(
        default=None,
        description="Under `start`, when a step with no input fires: `every`, or `cron` and `zone`; `catch_up`.",
        examples=["{every: 5s}", '{cron: "0 6 * * *", zone: Europe/Berlin}'],
    )
    queue: Annotated[QueueLimits | None, lazily_validated(QueueLimits)] = Field(
        default=None,
        description="Under `start`, for each hop into it: `max_rows` (100,000), `max_size` (256MB) and `expire`.",
        examples=["{max_rows: 1000, expire: 1h}"],
    )

    def input_gates(self) -> tuple[str, ...]:
        return self.inputs

    def output_gates(self) -> tuple[str, ...]:
        return fixed_outputs(type(self))

    def specialised(self, gates: tuple[str, ...]) -> "Step":
        """The step that is to run, given the input gates that hops lead to. It may be of another kind; see `recast`."""
        return self

    def check(self, context: Context) -> None:
        """Reports the faults in its settings that do not depend on its input."""

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        """The schema of each output gate, given those of all input gates. It must have no side effects."""
        return dict.fromkeys(self.outputs, inputs[self.inputs[0]])

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        """Declares which input fields it reads, and where its output fields come from. By default, it is opaque."""
        return FieldUsage()

    def effects(self) -> Effects:
        """Declares what it reads and changes outside the flow."""
        return Effects(Writes.CUMULATIVE if self.acts else Writes.NOTHING)


class DynamicGates(Step):
    """Capability of a step whose settings or hops decide which gates it has."""

    has_open_inputs: ClassVar[bool] = False
    """True if a hop may lead to an input gate of any name."""
    more_inputs: ClassVar[str] = ""
    more_outputs: ClassVar[str] = ""
    """The gates that settings or hops add, in words for the step's help."""

    def gate_for(self, source: str, target: str) -> str:
        """The input gate that a hop really leads to, given the names of the gates at its two ends."""
        return target


class Comparing(ABC):
    """Capability of a step whose settings sort by some fields, or use them as keys. See `comparisons`."""

    @abstractmethod
    def comparisons(self, gate: str, context: Context) -> Iterable[Comparison]:
        """How it compares the fields at an input gate. Comparisons in its formulas need not be listed."""


class RunsJobs(Step):
    """Capability of a step that starts or watches other processes, for which it is given `context.jobs`."""

    spaces: ClassVar[tuple[str, ...]] = ()
    """The names that some of its formulas can use beside `in`, `params` and `flow`."""

    def spaces_in(self, setting: str) -> tuple[str, ...]:
        """Those of `spaces` that one setting's formulas can use. Required settings may still be missing."""
        return self.spaces

    def names_runs(self) -> bool:
        """True if `run_id` and `job` in its error rows name the run that failed."""
        return False


def formula_spaces(kind: type[Step] | None) -> tuple[str, ...]:
    return kind.spaces if kind and issubclass(kind, RunsJobs) else ()


def fixed_outputs(kind: type[Step]) -> tuple[str, ...]:
    """The output gates that every step of a type has."""
    return (*kind.outputs, "error") if kind.can_fail else kind.outputs


def check_gate_names(names: Iterable[str], taken: Collection[str]) -> None:
    """Validates a setting that names gates. Raises ValueError."""
    seen = set(taken)
    for name in names:
        if not STEP_NAME.fullmatch(name):
            raise ValueError(f"{quoted(name)} is not a gate's name, made of letters, digits, `_`, `-` and spaces")
        if name in seen:
            raise ValueError(f"the step already has a gate {quoted(name)}")
        seen.add(name)


def checked_outputs(outputs: Outputs, gates: Collection[str]) -> Outputs:
    """What a step has returned. Raises TypeError unless that is a batch for each of some of these gates."""
    if not isinstance(outputs, Mapping):
        raise TypeError(f"it returned a {type(outputs).__name__}, and not a dict with a Batch for each output gate")
    for gate, batch in outputs.items():
        if gate not in gates:
            raise TypeError(f"it returned rows for {gate!r}, and its output gates are {', '.join(gates) or 'none'}")
        if not isinstance(batch, Batch):
            raise TypeError(f"it returned a {type(batch).__name__} for the gate {gate}, and not a Batch")
    return outputs


def recast(step: Step, kind: type[AnyStep], **more: Any) -> AnyStep:
    """A step of another class with the same settings."""
    return kind.model_construct(step.model_fields_set, **step.__dict__, **more)


def services_of(step: Step) -> list[Service[Any]]:
    """The services that a step's settings name."""
    return [value for _, value in step if isinstance(value, Service)]
