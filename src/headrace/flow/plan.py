"""A flow that is ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from headrace.data.errors import Fault
from headrace.data.frames import repeated
from headrace.data.secrets import Secrets
from headrace.data.types import DATETIME, LONG
from headrace.flow.context import Context
from headrace.flow.engine import Engine
from headrace.flow.graph import Gate, Hop
from headrace.flow.project import Project
from headrace.flow.settings import Formula
from headrace.flow.step import Step, output_gates


class RunIdentity(NamedTuple):
    """What formulas see as `flow.`."""

    run_id: int
    start_time: datetime

    def values(self) -> dict[str, pl.Series]:
        return {"run_id": repeated(self.run_id, LONG, 1), "start_time": repeated(self.start_time, DATETIME, 1)}


class PlannedStep(NamedTuple):
    name: str
    step: Step
    context: Context
    formulas: Sequence[Formula]
    hops_in: Sequence[Hop]


@dataclass
class Plan:
    path: Path
    text: str
    project: Project
    engine: Engine
    steps: Mapping[str, PlannedStep]
    """Each after all that feed it, and without those that are left out."""
    parameters: Mapping[str, str | None]
    """The ones that it declares or uses, with secrets masked."""
    secrets: Secrets
    disabled: Sequence[str]
    left_out: Sequence[str]
    """The disabled steps, and those that only they feed."""
    warnings: Sequence[Fault]

    @property
    def hops(self) -> list[Hop]:
        return [hop for planned in self.steps.values() for hop in planned.hops_in]

    @property
    def gates(self) -> list[Gate]:
        """Every output gate."""
        return [Gate(name, gate) for name, planned in self.steps.items() for gate in output_gates(planned.step)]

    def phases(self) -> list[list[PlannedStep]]:
        numbers = sorted({planned.step.phase for planned in self.steps.values()})
        return [[planned for planned in self.steps.values() if planned.step.phase == number] for number in numbers]
