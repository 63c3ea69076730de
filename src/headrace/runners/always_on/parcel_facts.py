"""Facts about each parcel, stored with the queues until it has passed: its missing rows, and the files read for it.

The first keep a step from acting on incomplete input. The second keep a file from being moved or deleted while its rows
are nowhere else.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from headrace.commit.staging import FileOperation, Staging
from headrace.data.batch import Batch
from headrace.data.errors import shown
from headrace.data.types import STRING
from headrace.plan.effects.completeness import IncompleteInput, lost_input
from headrace.runners.always_on.flow_runtime import FlowRuntime, intake_owner
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.sdk.effects import Effects, IncompleteCause
from headrace.sdk.read_log import FileReadLog
from headrace.sdk.sources import FedSource
from headrace.sdk.step import RunsJobs
from headrace.state.queue_change import QueueChange
from headrace.state.queues import Queues
from headrace.state.renames import StepRenames
from headrace.storage.file_identity import key_within

_READ = "/read"
_MISSING = "/missing"
_LATE = "/late"
PARCEL_OWNERS = (_READ, _MISSING, _LATE)
"""The owners of the facts whose names are a parcel's number, a space and a step."""


class MissingRowCauses:
    """Collects the reasons why rows are missing from the parcels of one micro-batch."""

    def __init__(self, step: str, effects: Effects) -> None:
        self._step, self._effects = step, effects
        self._found = defaultdict[int, dict[str, IncompleteInput]](dict)

    def add_errors(self, errors: Batch, parcels: Sequence[int]) -> None:
        """Notes error rows that leave by a hop. Those that wait for a person hold their parcel back instead."""
        for parcel in parcels if len(parcels) == 1 else errors.marks["parcel"].unique():
            own = errors.frame if len(parcels) == 1 else errors.frame.filter(errors.marks["parcel"] == parcel)
            lost = lost_input(self._step, self._effects, own)
            self._add(parcel, lost or IncompleteInput.of_errors(self._step, own.height))

    def add_empty(self, read_log: FileReadLog, parcels: Sequence[int]) -> None:
        for each in read_log.empty:
            for parcel in parcels:
                self._add(parcel, IncompleteInput(*each))

    def record(self, queues: Queues, change: QueueChange) -> None:
        for parcel, found in self._found.items():
            _record_missing(parcel, self._step, found.values(), queues, change)

    def _add(self, parcel: int, missed: IncompleteInput) -> None:
        self._found[parcel].setdefault(missed.cause, missed)


def record_dropped(step: str, parcels: Iterable[int], queues: Queues, change: QueueChange) -> None:
    """Records that a person has dropped rows that waited at a step, or before it."""
    dropped = IncompleteInput(step, IncompleteCause.DROPPED, "rows that waited there were dropped")
    for parcel in parcels:
        _record_missing(parcel, step, [dropped], queues, change)


def missing_from(parcel: int, steps: Iterable[str], queues: Queues) -> list[IncompleteInput]:
    stored = (each for step in steps for each in queues.facts[_MISSING].get(f"{parcel} {step}", {}).items())
    return [IncompleteInput.stored(step, cause, detail) for cause, (step, detail) in stored]


def _record_missing(
    parcel: int, step: str, found: Iterable[IncompleteInput], queues: Queues, change: QueueChange
) -> None:
    new = {each.cause.value: (each.step, each.detail) for each in found}
    change.set_fact(_MISSING, key := f"{parcel} {step}", new | queues.facts[_MISSING].get(key, {}))


def load_read_log(flow: FlowRuntime, step: str, parcels: Sequence[int]) -> FileReadLog:
    """A step's read log: with all readers' entries if it removes files, and the files in flight if it finds them."""
    read_log, facts = FileReadLog(), flow.queues.facts[_READ]
    for parcel, reader in product(parcels, ("", *flow.plan.steps)) if _removes_files(flow, step) else ():
        for key, stamp in facts.get(f"{parcel} {reader}", {}).items():
            read_log.read[key] = stamp if read_log.read.get(key, stamp) == stamp else None
    graph = flow.plan.effects.graph
    if read_log.read and graph.takes_failed_rows(step, lambda name: isinstance(graph.steps[name], RunsJobs)):
        read_log.forget_failed_jobs()
    if flow.topology.steps[step].skips_files_in_flight:
        with flow.queues.changed:
            own = {int(name.partition(" ")[0]): read for name, read in facts.items() if name.partition(" ")[2] == step}
            live = _in_queues(flow, own)
            read_log.in_flight = {key: stamp for parcel in sorted(live) for key, stamp in own[parcel].items()}
    return read_log


def backfill_listings(flow: FlowRuntime) -> None:
    """Records the files in flight that were listed before an upgrade, or before the flow removed any files."""
    change, queues = QueueChange(flow.queues), flow.queues
    for step, topology in flow.topology.steps.items():
        is_listing = topology.skips_files_in_flight and isinstance(flow.plan.steps[step].step, FedSource)
        logs = defaultdict[str, FileReadLog](FileReadLog)
        is_reader = flow.plan.steps[step].effects.files == "read"
        for name in topology.outputs.get("out", ()) if is_listing and not is_reader else ():
            for batch in filter(None, map(queues.load, list(queues.queues[name].items.values()))):
                files = batch.frame.select("path", "size", pl.col("modified").to_physical()).iter_rows()
                for parcel, (path, size, modified) in zip(batch.marks["parcel"], files, strict=True):
                    logs[f"{parcel} {step}"].take_listed(Path(path), size, modified)
        for name in logs.keys() - queues.facts[_READ].keys():
            change.set_fact(_READ, name, logs[name].read)
    change.commit()


def note_given_to_job(batch: Batch, read_log: FileReadLog) -> None:
    """Logs the files that a listing's rows name, because a job that is given such a row may read the file."""
    if batch.schema.get("path") == STRING and "modified" in batch.schema:
        for path in batch.frame["path"].drop_nulls():
            read_log.note_given_to_job(Path(path))


def record_read_log(
    flow: FlowRuntime, step: str, parcels: Sequence[int], read_log: FileReadLog, change: QueueChange
) -> None:
    steps = flow.plan.steps
    if read_log.read and not _removes_files(flow, step) and flow.topology.removes_files:
        for parcel in parcels:
            key = read_log.parcel_keys.get(parcel)
            change.set_fact(_READ, f"{parcel} {step}", read_log.read if key is None else {key: read_log.read[key]})
    for owner in map(intake_owner, steps) if read_log.removed else ():
        for path, stamp in read_log.removed.items():
            if (key := key_within(flow.plan.project.folder, path)) in flow.queues.facts[owner]:
                change.set_fact(owner, FileReadLog.removed_fact(key), stamp)


def keep_files_unread_by_jobs(runtime: StepRuntime, read_log: FileReadLog, staging: Staging) -> None:
    """Cancels each staged move or deletion of a file that arrived after a job had read its folder."""
    jobs = runtime.flow.plan.effects.awaited_jobs(runtime.name) if staging.operations else []

    def must_stay(operation: FileOperation) -> bool:
        if why := operation.removal and read_log.why_job_needs(operation.source, jobs):
            runtime.say("warning", f"it leaves {shown(operation.source)} where it is, as {why}")
        return bool(why)

    if jobs:
        staging.cancel_operations(must_stay)


def record_unread(parcels: Iterable[int], change: QueueChange) -> None:
    """Records that the parcels' files were not read, because the rows that named them expired or were dropped."""
    read_log = FileReadLog()
    read_log.note_unread(None)
    for parcel in parcels:
        change.set_fact(_READ, f"{parcel} ", read_log.read)


def has_unread_files(parcel: int, queues: Queues) -> bool:
    """True if `record_unread` has recorded this parcel."""
    return f"{parcel} " in queues.facts[_READ]


def record_late_rows(parcels: Iterable[int], change: QueueChange) -> None:
    """Records that rows of these parcels have been put on a hop after the others."""
    for parcel in parcels:
        change.set_fact(_LATE, f"{parcel} ", True)


def has_late_rows(parcel: int, queues: Queues) -> bool:
    return f"{parcel} " in queues.facts[_LATE]


def forget_passed(flow: FlowRuntime) -> None:
    """Deletes the facts about parcels that are no longer in any queue."""
    change, queues = QueueChange(flow.queues), flow.queues
    with queues.changed:
        for owner in PARCEL_OWNERS:
            parcels = {name: int(name.partition(" ")[0]) for name in queues.facts[owner]}
            live = _in_queues(flow, parcels.values())
            for name in (name for name, parcel in parcels.items() if parcel not in live):
                change.set_fact(owner, name, None)
        change.commit()


def renamed_parcel_fact(owner: str, name: str, value: Any, renames: StepRenames) -> tuple[str, Any]:
    parcel, _, step = name.partition(" ")
    if owner == _MISSING:
        value = {cause: (renames.step(each), detail) for cause, (each, detail) in value.items()}
    return f"{parcel} {renames.step(step)}", value


def _in_queues(flow: FlowRuntime, parcels: Iterable[int]) -> set[int]:
    filled = [queue.parcels for queue in flow.queues.queues.values() if queue.parcels]
    return {parcel for parcel in parcels if any(parcel in own for own in filled)}


def _removes_files(flow: FlowRuntime, step: str) -> bool:
    return flow.plan.effects.graph.effects[step].removes_files
