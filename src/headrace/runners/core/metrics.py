"""The count and the first rows at every gate, and the limits on error rows."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import polars as pl

from headrace.data.batch import Batch
from headrace.data.error_rows import ERROR_FIELDS
from headrace.data.errors import RunError, counted
from headrace.data.frames import columns, frame_of
from headrace.data.text import json_lines
from headrace.data.undecoded import UndecodedBatch
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.effects.completeness import IncompleteInput, lost_input, unreadable_files
from headrace.plan.graph import Gate
from headrace.plan.plan import Plan
from headrace.runners.core.kept_rows import KeptRows
from headrace.runners.core.late_materialisation import LateMaterialisation
from headrace.runners.core.meters import add_usage
from headrace.sdk.scans import SkippedRows
from headrace.sdk.sources import Source
from headrace.sdk.step import RunsJobs
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import StepUsage
from headrace.storage.file_identity import real_key

Tap = Callable[[pl.DataFrame], None]
"""A callback that receives every batch of a gate, in order, and with no secret masked."""

_MOST_SHOWN = 500


class MorselMetrics:
    """What one morsel adds to the run's `Metrics`. It is gathered in parallel, and added in order."""

    def __init__(self) -> None:
        self.rows_in: Counter[str] = Counter()
        """Rows into each step."""
        self.counts: Counter[Gate] = Counter()
        self.rows: list[tuple[Gate, pl.DataFrame]] = []
        self.undecoded: list[tuple[Gate, Batch]] = []
        """Further rows to keep, some of whose fields are still in records. Earlier morsels may make them needless."""
        self.tapped: list[tuple[Gate, pl.DataFrame]] = []
        self.finished: dict[str, Collection[str]] = {}
        """For each step, the gates that it has finished with."""
        self.lost: dict[str, IncompleteInput] = {}
        """For each step, the first whole file or page that it could not read."""
        self.unread_files: set[str] = set()
        """The keys of the files that could not be read, unless their reader was told to tolerate that."""
        self.usage: dict[str, StepUsage] = {}
        """What the steps used in another process."""
        self.deferred: list[Callable[[], object]] = []
        """Work that is deferred until the morsel is counted, and so is done in morsel order."""

    def add(self, other: "MorselMetrics") -> None:
        self.rows_in += other.rows_in
        self.counts += other.counts
        self.rows += other.rows
        self.tapped += other.tapped
        self.finished |= other.finished
        self.lost = other.lost | self.lost
        self.unread_files |= other.unread_files
        add_usage(self.usage, other.usage)


class Metrics:
    """A run's row counts and kept rows at every gate. `note` may be called in parallel, and `add` only in order."""

    def __init__(
        self, plan: Plan, folder: RunFolder, capture: int | None, taps: Mapping[Gate, Tap], drops_errors: bool = False
    ) -> None:
        """`capture` is how many rows to keep at each gate. None keeps all."""
        self.taps = taps
        self.late = LateMaterialisation(PhysicalPlan([], {}), {})
        """Fetches the fields that the current phase has pruned."""
        self.capture = capture
        self.usage: dict[str, StepUsage] = {}
        self.counts = dict.fromkeys(plan.gates, 0)
        self.lost: dict[str, IncompleteInput] = {}
        self.unread_files: set[str] = set()
        self.secrets = plan.secrets
        self._plan = plan
        self._taken: Counter[str] = Counter()
        self.kept = KeptRows({gate: folder.rows(number) for number, gate in enumerate(self.counts)}, plan.secrets)
        self._connected = set(plan.gates) if drops_errors else {hop.source for hop in plan.hops}

    def note(self, delta: MorselMetrics, gate: Gate, batch: Batch) -> None:
        """Records a batch that leaves a gate. Raises RunError for a row at an `error` gate that leads nowhere."""
        if gate in self.taps:
            delta.tapped += [(gate, rows) for rows in self.late.materialise([(gate, batch.frame)])]
        if not len(batch):
            return
        if (limit := self._rows_to_keep(gate, delta.counts[gate])) != 0:
            if self.late.has_records(gate) or isinstance(batch, UndecodedBatch):
                delta.undecoded.append((gate, batch.slice(0, limit)))
            else:
                delta.rows.append((gate, batch.slice(0, limit).frame))
        delta.counts[gate] += len(batch)
        if gate.name == "error":
            self._note_losses(delta, gate.step, batch.frame)
        if self._plan.label(gate).name == "error" and self._leads_nowhere(gate):
            raise RunError(self._first_error(gate, batch))
        why = self._plan.steps[gate.step].effects.guarded_gates.get(gate.name)
        if why is not None and self._leads_nowhere(gate):
            message = f"{batch.where(0)}: step {gate.step}: the row left by its gate `{gate.name}`, as {why}"
            raise RunError(f"{message}\nConnect {gate} to set such rows aside.")

    def note_skipped(self, delta: MorselMetrics, gate: Gate, skipped: SkippedRows, id_column: str) -> None:
        """Records the rows that a source has skipped, at a gate by which they would have left.

        It is called once the morsel's other rows have left by that gate. The first of both are kept, as row ids.
        """
        delta.counts[gate] += skipped.height
        if skipped.height and (limit := self._rows_to_keep(gate)):
            others = [rows.get_column(id_column) for each, rows in delta.rows if each == gate]
            ids = pl.concat([skipped.first_ids(limit).alias(id_column), *others]).sort().head(limit)
            delta.rows = [*(each for each in delta.rows if each[0] != gate), (gate, ids.to_frame())]

    def count_unsent(self, gate: Gate, rest: Gate) -> None:
        """Counts the rows beyond a limit that its sort did not send, as if they had left by `rest`."""
        unsent = self._taken[gate.step] - self.counts[gate]
        self._taken[rest.step] += unsent
        self.counts[gate] += unsent
        self.counts[rest] += unsent

    def decode_rows(self, delta: MorselMetrics) -> None:
        """Decodes a morsel's rows to keep, as far as they are still wanted, in the process that has read them."""
        wanted = [(gate, batch) for gate, batch in delta.undecoded if self._rows_to_keep(gate) != 0]
        whole = self.late.materialise([self.late.as_pruned(*each) for each in wanted])
        delta.rows += zip((gate for gate, _ in wanted), whole, strict=True)
        delta.undecoded = []

    def add(self, delta: MorselMetrics) -> None:
        self.decode_rows(delta)
        add_usage(self.usage, delta.usage)
        self._taken += delta.rows_in
        self.lost = delta.lost | self.lost
        self.unread_files |= delta.unread_files
        for gate, rows in delta.tapped:
            self.taps[gate](rows)
        for gate, rows in delta.rows:
            if (limit := self._rows_to_keep(gate)) != 0:
                self.kept.add(gate, rows.slice(0, limit), self.late.needs_fetching(gate))
            self.counts[gate] += len(rows)
            delta.counts[gate] -= len(rows)
        for gate, count in delta.counts.items():
            self.counts[gate] += count

    def snapshot(self) -> Callable[[], None]:
        """Returns a function that rolls the counts and the kept rows back to what they are now."""
        counts, taken = self.counts.copy(), self._taken.copy()
        restore_rows = self.kept.snapshot()

        def restore() -> None:
            self.counts, self._taken = counts, taken
            restore_rows()

        return restore

    def check_limit(self, name: str, is_done: bool) -> None:
        """Applies a step's `max_errors`. A percentage can be judged only when all its rows have been seen."""
        step = self._plan.steps[name].step
        limit, errors = step.max_errors, self.counts.get(Gate(name, "error"), 0)
        if limit is None or (limit.is_percentage and not is_done):
            return
        rows = self.rows_out(name) if isinstance(step, Source) else self._taken[name]
        if limit.is_exceeded(errors, rows):
            # The count at which a fixed limit is found to be passed depends on the size of the batches.
            found = (
                f"{counted(errors, 'error row')} among {rows:,} is more"
                if limit.is_percentage
                else "it has more error rows"
            )
            raise RunError(f"step {name}: {found} than max_errors, {limit}")

    def check_blocking_gates(self) -> None:
        """Raises RunError if a row has left by a gate where it would be lost or repeated, though a hop leads on."""
        for gate, why in self._plan.effects.blocking_gates.items():
            if count := self.counts.get(gate):
                raise RunError(f"step {gate.step}: {counted(count, 'row')} left by `{gate.name}`, so {why}")

    def max_errors(self, name: str) -> float:
        """How many error rows a step can give before the run is sure to fail."""
        gate, limit = Gate(name, "error"), self._plan.steps[name].step.max_errors
        if self._leads_nowhere(gate):
            return 0
        return math.inf if limit is None or limit.is_percentage else limit.amount

    def errors(self) -> dict[str, int]:
        """The number of error rows of each step that has any."""
        return {gate.step: count for gate, count in self.counts.items() if count and gate.name == "error"}

    def rows_out(self, name: str) -> int:
        return sum(count for gate, count in self.counts.items() if gate.step == name)

    def _note_losses(self, delta: MorselMetrics, step: str, errors: pl.DataFrame) -> None:
        effects = self._plan.effects.graph.effects[step]
        if (lost := lost_input(step, effects, errors)) is not None:
            delta.lost.setdefault(step, lost)
            if effects.files == "read" and not effects.tolerates_unreadable:
                delta.unread_files.update(real_key(Path(name)) for name in unreadable_files(errors)["error_file"])

    def _leads_nowhere(self, gate: Gate) -> bool:
        return gate not in self._connected and gate not in self.taps

    def _rows_to_keep(self, gate: Gate, uncounted: int = 0) -> int | None:
        return None if self.capture is None else max(0, self.capture - self.counts[gate] - uncounted)

    def _first_error(self, gate: Gate, batch: Batch) -> str:
        [first] = self.late.materialise([(gate, batch.frame.head(1))])
        fields = {name: self.secrets.mask_values(values) for name, values in columns(first).items()}
        # A subflow's `error` gate may be given rows of any kind.
        step, field, message = (fields[name][0] if name in fields else None for name in ERROR_FIELDS)
        step = step if gate in self._plan.labels and step else gate.step
        message = _shortened(str(message or "a row left by its gate `error`"))
        planned = self._plan.steps[gate.step]
        if isinstance(planned.step, RunsJobs) and planned.step.names_runs() and fields["job"][0]:
            message = f"run {fields['run_id'][0]} of {fields['job'][0]}: {message}"
        lines = [f"{batch.where(0)}: step {step}{f', field {field}' if field else ''}: {message}"]
        is_record = isinstance(planned.step, Source) and "error_text" in fields
        if is_record and fields["error_text"][0] is None:
            return lines[0]
        if (planned.has_own_error_schema or fields.keys() == ERROR_FIELDS.keys()) and not planned.hops_in:
            return f"step {step}: {message}"
        own = frame_of({name: values for name, values in fields.items() if name not in ERROR_FIELDS}, 1)
        row = fields["error_text"][0] if is_record else json_lines(own)[0]
        lines += [f"    {line}" for line in _shortened(row).splitlines()]
        outer, _, name = str(self._plan.label(gate)).rpartition("/")
        how = f"In the flow of {outer}, connect {name}, as to an `output` named error," if outer else f"Connect {name}"
        return "\n".join([*lines, f"{how} to set such rows aside."])


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_SHOWN else f"{text[: _MOST_SHOWN // 2]} ... {text[-_MOST_SHOWN // 2 :]}"
