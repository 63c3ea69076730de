"""Which files a parcel's readers have read, so that none is moved or deleted with rows that are nowhere else."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from headrace.data.batch import Batch
from headrace.data.types import STRING
from headrace.flow.trail import Trail, key_within
from headrace.runners.always_on.plant import Plant, intake_owner
from headrace.store.change import Change

_OWNER = "/read"


def trail_for(plant: Plant, step: str, parcel: int) -> Trail:
    """For a step that takes files away, with what all readers have noted. For others, blank."""
    trail, facts = Trail(), plant.queues.facts[_OWNER]
    for reader in ("", *plant.plan.steps) if plant.plan.steps[step].step.goes_last else ():
        for key, stamp in facts.get(f"{parcel} {reader}", {}).items():
            trail.read[key] = stamp if trail.read.get(key, stamp) == stamp else None
    return trail


def note_given_to_job(batch: Batch, trail: Trail) -> None:
    """A job that is given a row of a listing may read that file."""
    if batch.schema.get("path") == STRING and "modified" in batch.schema:
        for path in batch.frame["path"].drop_nulls():
            trail.note_given_to_job(Path(path))


def record(plant: Plant, step: str, parcels: Sequence[int], trail: Trail, change: Change) -> None:
    steps = plant.plan.steps
    if trail.read and not steps[step].step.goes_last and plant.wiring.takes_files_away:
        for parcel in parcels:
            change.note(_OWNER, f"{parcel} {step}", trail.read)
    for owner in map(intake_owner, steps) if trail.taken else ():
        for path, stamp in trail.taken.items():
            if (key := key_within(plant.plan.project.folder, path)) in plant.queues.facts[owner]:
                change.note(owner, Trail.taken_fact(key), stamp)


def record_unread(parcels: Iterable[int], change: Change) -> None:
    """Rows that stood for their files have expired or been dropped."""
    (trail := Trail()).note_unread(None)
    for parcel in parcels:
        change.note(_OWNER, f"{parcel} ", trail.read)


def forget_passed(plant: Plant) -> None:
    change, queues = Change(plant.queues), plant.queues
    with queues.changed:
        filled = [queue.parcels for queue in queues.queues.values() if queue.parcels]
        for name in queues.facts[_OWNER]:
            parcel = int(name.partition(" ")[0])
            if not any(parcel in parcels for parcels in filled):
                change.note(_OWNER, name, None)
        change.commit()
