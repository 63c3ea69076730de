"""Renames steps in a flow's stored queues, while the flow is not running."""

from typing import Any

from headrace.data.errors import HeadraceError, counted
from headrace.data.types import STRING
from headrace.runners.always_on.job_ledger import QueueJobLedger
from headrace.runners.always_on.parcel_facts import PARCEL_OWNERS, renamed_parcel_fact
from headrace.state.encoding import EncodedBatch
from headrace.state.queue_change import QueueChange
from headrace.state.queues import LAYOUT, Queues
from headrace.state.renames import StepRenames


def renaming_change(queues: Queues, flow: str, renames: StepRenames) -> QueueChange:
    """The change that gives the queues their flow's and their steps' new names. Raises HeadraceError."""
    change, renamed = QueueChange(queues), {name: renames.queue(name) for name in queues.queues}
    for old, new in renamed.items():
        if old != new and renamed.get(new) == new and (rows := queues.queues[new].rows):
            raise HeadraceError(
                f"{new} still has {counted(rows, 'row')} of a deleted step, which would mix with those of {old}\n"
                "Move or drop them first."
            )
        for item in queues.queues[old].items.values():
            if (new, back := item.retry_queue and renames.queue(item.retry_queue)) != (old, item.retry_queue):
                change.rename(item, new, back)
    if renames.steps:
        _rename_error_steps(queues, renames, change)
    kept = {}
    for owner, facts in queues.facts.items():
        for name, value in facts.items():
            change.set_fact(owner, name, None)
            if (fact := _renamed_fact(owner, name, value, renames)) is not None:
                kept[fact[:2]] = fact[2]
    for (owner, name), value in kept.items():
        change.set_fact(owner, name, value)
    change.rename_flow(flow)
    return change


def _rename_error_steps(queues: Queues, renames: StepRenames, change: QueueChange) -> None:
    """Renames the steps in the `error_step` of waiting rows, which formulas may compare with the new names."""
    other_schemas = set[int]()
    for item in (item for queue in queues.queues.values() for item in queue.items.values()):
        if not item.rows or item.schema_hash in other_schemas or (batch := queues.load(item)) is None:
            continue
        if batch.schema.get("error_step") != STRING:
            other_schemas.add(item.schema_hash)
            continue
        old = batch.column("error_step")
        new = old.replace({name: renames.step(name) for name in old.unique().drop_nulls()})
        if not new.equals(old):
            change.rewrite(item, EncodedBatch.of(batch.with_fields({"error_step": new})))


def _renamed_fact(owner: str, name: str, value: Any, renames: StepRenames) -> tuple[str, str, Any] | None:
    """A fact's new owner, name and value. None if it is left from a deleted step."""
    if owner == LAYOUT:
        return owner, name, _renamed_layout(name, value, renames)
    if owner in PARCEL_OWNERS:
        return owner, *renamed_parcel_fact(owner, name, value, renames)
    if owner == QueueJobLedger.OWNER:
        first, space, rest = name.partition(" ")
        return None if renames.is_replaced(first) else (owner, renames.step(first) + space + rest, value)
    if " -> " not in owner and renames.is_replaced(owner.partition(".")[0]):
        return None
    return renames.queue(owner), name, value


def _renamed_layout(name: str, value: Any, renames: StepRenames) -> Any:
    if name in ("steps", "row_steps", "resting"):
        return [renames.step(step) for step in value if not renames.is_replaced(step)]
    if name == "unread":
        return list(map(renames.queue, value))
    if name in ("queues", "limits"):
        entries = {
            queue: list(map(renames.step, own)) if name == "queues" else own
            for queue, own in sorted(value.items(), key=lambda entry: renames.queue(entry[0]) != entry[0])
        }
        # A renamed queue comes after any stale one of the same name, and so replaces it.
        renamed = {renames.queue(queue): own for queue, own in entries.items()}
        return {new: renamed[new] for new in map(renames.queue, value)}
    return value
