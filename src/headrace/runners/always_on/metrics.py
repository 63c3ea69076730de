"""Row counts and sample rows of an always-on flow, for its run record."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import polars as pl

from headrace.compute.spill.frames import compacted, concatenated
from headrace.plan.graph import Gate
from headrace.plan.plan import Plan
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunOutput
from headrace.storage.frame_file import append_frame

_MAX_ROWS = 1000
_MAX_OUTPUTS = 1000
_MAX_BYTES = 8 * 2**20


def newest(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    kept, rows = [], _MAX_ROWS
    for frame in reversed(frames):
        if rows <= 0:
            break
        kept.append(frame if frame.height <= rows else frame.tail(rows))
        rows -= frame.height
    return kept[::-1]


class GateMetrics:
    """The row count and the newest rows at every gate, and the outputs, since the process started."""

    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan = plan
        # Rows can expire before a step that has no gate `error` of its own.
        expiring = (
            Gate(name, "error") for name, each in plan.steps.items() if each.step.queue and each.step.queue.expire
        )
        self._counts = dict.fromkeys([*plan.gates, *expiring], 0)
        self._files = {gate: folder.rows(number) for number, gate in enumerate(self._counts)}
        self._saved: dict[Gate, list[pl.DataFrame]] = {}
        self._fresh: dict[Gate, list[pl.DataFrame]] = {}
        self._outputs: dict[tuple[str, str], RunOutput] = {}
        self._lock = threading.Lock()

    @property
    def counts(self) -> dict[str, int]:
        return {str(self._plan.label(gate)): count for gate, count in self._counts.items()}

    def add(self, step: str, counts: Mapping[str, int], rows: Mapping[str, Sequence[pl.DataFrame]]) -> None:
        with self._lock:
            for name, count in counts.items():
                self._counts[gate := Gate(step, name)] += count
                self._fresh[gate] = newest([*self._fresh.get(gate, ()), *rows[name]])

    @property
    def outputs(self) -> list[RunOutput]:
        """The files and tables that were written last, oldest first."""
        with self._lock:
            return list(self._outputs.values())

    def add_outputs(self, outputs: Iterable[RunOutput], replaces: bool) -> None:
        """Notes what a commit has written. Its rows add to the earlier ones, unless they have replaced those."""
        with self._lock:
            for output in outputs:
                before = self._outputs.pop(key := (output.step, output.target), None)
                earlier = before.rows if before and output.stamp is None and not replaces else None
                self._outputs[key] = output._replace(rows=earlier + (output.rows or 0)) if earlier else output
                if len(self._outputs) > _MAX_OUTPUTS:
                    del self._outputs[next(iter(self._outputs))]

    def save(self) -> bool:
        """Writes the newest rows to the run's folder. Returns False if there were no new ones."""
        with self._lock:
            fresh, self._fresh = self._fresh, {}
        for gate, frames in fresh.items():
            runs = groupby(newest([*self._saved.get(gate, ()), *frames]), lambda frame: frame.schema)
            self._saved[gate] = _within_bytes([concatenated(list(alike)) for _, alike in runs])
            (draft := self._files[gate].with_suffix(".draft")).write_bytes(b"")
            for frame in self._saved[gate]:
                append_frame(draft, self._plan.secrets.mask_rows(frame))
            draft.replace(self._files[gate])
        return bool(fresh)


def _within_bytes(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    kept, budget = [], float(_MAX_BYTES)
    for frame in reversed(frames):
        if (rows := min(frame.height, int(frame.height * budget / max(1, frame.estimated_size())))) > 0:
            kept.append(compacted(frame.tail(rows).rechunk()))
        if rows < frame.height:
            break
        budget -= frame.estimated_size()
    return kept[::-1]
