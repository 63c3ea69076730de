"""What each step of an always-on flow keeps from one micro-batch to the next."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from headrace.data.batch import Batch
from headrace.data.text import escape_controls
from headrace.data.types import schema_hash
from headrace.plan.graph import Gate
from headrace.plan.plan import PlannedStep
from headrace.runners.always_on.flow_runtime import FlowRuntime
from headrace.sdk.always_on import StreamingSource
from headrace.sdk.context import Level
from headrace.sdk.run_context import InputQueue, RunContext
from headrace.settings.service import OpenServices
from headrace.state.queue_change import PreparedChange
from headrace.storage.temporary import TemporaryFiles

StepStatus = Literal["running", "stopped", "disabled"]


class StepRuntime:
    """One step of a running always-on flow: its context, its queues, its folder and any in-doubt commit."""

    def __init__(self, flow: FlowRuntime, planned: PlannedStep, intent: PreparedChange | None) -> None:
        self.flow = flow
        self.name = planned.name
        self.topology = flow.topology.steps[planned.name]
        self.queue = InputQueue(flow.queues.id)
        self.context = RunContext.of(
            planned.context,
            log=flow.log,
            services=OpenServices(flow.plan.secrets, shared=flow.services),
            jobs=flow.jobs,
            queue=self.queue,
        )
        self.planned = planned
        self.has_own_error_schema = planned.has_own_error_schema
        self.intent = intent
        """The step's in-doubt commit: one that may or may not have taken effect."""
        self.leftovers: dict[int, Batch] = {}
        """The remaining rows of the items that its last micro-batch took in part, cached by item id."""
        self.written_queues: set[str] = set()
        """The output queues that have had a batch. A static schema is sent once, even with no rows."""
        self.fusible: dict[str, StepRuntime] = {}
        """For some output gates, the next step, which its micro-batches may run too."""
        digest = sha256(planned.name.encode()).hexdigest()[:16]
        self.token_key = f"{flow.queues.id}-{digest}"
        self.folder = flow.queues.folder / "steps" / digest
        self.temporary = TemporaryFiles(self.folder, flow.run_id)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.crashes = CrashCounter(self.folder / "strikes")

    @property
    def status(self) -> StepStatus:
        status: StepStatus = self.fact("status", "running")
        return "stopped" if status == "running" and self.flow.are_steps_stopped else status

    @property
    def is_triggered(self) -> bool:
        """True for a step with no input that runs only when triggered, by hand or by its schedule."""
        is_event_driven = isinstance(self.planned.step, StreamingSource) or self.topology.store is not None
        return self.planned.makes_parcels and not is_event_driven

    @property
    def schema_hashes(self) -> set[int]:
        """The hashes of the step's input schemas, as far as the plan knows them."""
        schemas = (self.flow.plan.schemas.get(Gate(self.name, gate)) for gate in self.topology.inputs.values())
        return {schema_hash(schema) for schema in schemas if schema is not None}

    def fact(self, name: str, default: Any = None) -> Any:
        return self.flow.queues.facts[self.name].get(name, default)

    def say(self, level: Level, message: str) -> None:
        self.context.say(level, escape_controls(self.flow.plan.secrets.mask(message)))


class CrashCounter:
    """Counts consecutive micro-batches that never ended. Its file is not synced, as only a process's death matters."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.count = int.from_bytes(path.read_bytes()[:1]) if path.exists() else 0

    def begin(self) -> None:
        self._write(min(255, self.count + 1))

    def clear(self) -> None:
        self.count = 0
        self._write(0)

    def _write(self, count: int) -> None:
        """Overwrites the count in place, which needs no space on a full disk."""
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(bytes([count]))
