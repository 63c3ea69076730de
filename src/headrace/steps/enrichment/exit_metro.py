from collections.abc import Iterator, Sequence

from pydantic import Field

from headrace.compute.spill.keyed_store import KeyedStateStore
from headrace.sdk import (
    AlwaysOnAware,
    Batch,
    Context,
    Duration,
    IndependentReading,
    Outputs,
    RunContext,
    Schemas,
    Source,
    Step,
    renumbered,
    unite_schemas_in_run,
)
from headrace.steps.enrichment._metro import MetroStep
from headrace.steps.enrichment.get_metro import GetMetro


class ExitMetro(MetroStep, Source, AlwaysOnAware):
    """Give the rows that are left on a metro line: at the end of its phase or, under `start`, after a time."""

    icon = "door-exit"
    keywords = ("leftover rows", "expire", "unclaimed")
    inputs = ()
    can_fail = False
    serial_rank = 1

    after: Duration | None = Field(
        default=None, description="Under `start`, how long a row stays parked. Required if the line has a `get_metro`."
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        return {}

    def always_on_fault(self, others: Sequence[Step]) -> str | None:
        lines_read = [each.line.store_name for each in others if isinstance(each, GetMetro)]
        if self.after is None and self.line.store_name in lines_read:
            return "it would take rows before `get_metro` can\nSet `after` to how long that may take."
        return None

    def open(self, context: RunContext) -> "_ParkedRows":
        return _ParkedRows(self.store(context), context.step)

    def next_timer(self, context: RunContext) -> float | None:
        oldest = self.store(context).oldest
        return oldest and oldest + (self.after or 0)

    def on_timer(self, context: RunContext) -> Iterator[Outputs]:
        parked = self.store(context)
        due = parked.take(parked.older_than(self.after or 0).head(context.engine.batch_rows))
        return ({"out": batch} for batch in renumbered((rows.frame for rows in due), context.step))


class _ParkedRows(IndependentReading[Batch]):
    def __init__(self, parked: KeyedStateStore, step: str) -> None:
        self.schemas = {}
        self._parked, self._step = parked, step

    def splits(self) -> Iterator[Batch]:
        if self._parked.schemas:
            schema = unite_schemas_in_run(self._parked.schemas)
            yield Batch.empty(schema)
            frames = (rows.conformed(schema).frame for rows in self._parked.take(self._parked.entries))
            yield from renumbered(frames, self._step)

    def read(self, split: Batch, context: RunContext) -> Outputs:
        return {"out": split}
