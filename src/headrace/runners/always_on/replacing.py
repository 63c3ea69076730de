"""Keeps a step that replaces its output from replacing it with rows that come too late."""

from collections.abc import Sequence

from headrace.data.errors import RunError
from headrace.runners.always_on.parcel_facts import has_late_rows, missing_from
from headrace.runners.always_on.step_runtime import StepRuntime
from headrace.sdk.effects import Effects, IncompleteCause
from headrace.state.queue_change import QueueChange
from headrace.storage.file_identity import key_of

_PARCEL_NUMBERS = 2**32


def check_replacement(runtime: StepRuntime, effects: Effects, parcels: Sequence[int], change: QueueChange) -> None:
    """Raises RunError if the parcels must not be published, and otherwise records that they are."""
    _refuse_rest_of_parcel(runtime, parcels, change)
    if targets := [*map(key_of, effects.output_files), *filter(None, [effects.target])]:
        _refuse_older_parcel(runtime, targets, parcels[0], change)


def _refuse_rest_of_parcel(runtime: StepRuntime, parcels: Sequence[int], change: QueueChange) -> None:
    """Refuses late rows of a published parcel. A parcel is remembered while any of its rows are in a queue."""
    published = runtime.fact("published", [])
    if parcels[0] in published:
        raise RunError("their parcel has been published without them, and they would replace the rest of it")
    with runtime.flow.queues.changed:
        queues = runtime.flow.queues.queues
        others = [name for name in queues if name not in runtime.topology.inputs]
        kept = [each for each in published if any(each in queue.parcels for queue in queues.values())]
        kept += [each for each in parcels if any(each in queues[name].parcels for name in others)]
    change.set_fact(runtime.name, "published", kept or None)


def _refuse_older_parcel(runtime: StepRuntime, targets: list[str], parcel: int, change: QueueChange) -> None:
    """Refuses a parcel that has waited for a person while a newer one replaced the same file or table."""
    queues, (newest, written) = runtime.flow.queues, runtime.fact("newest published", (parcel, targets))
    if written == targets and 0 < (newest - parcel) % _PARCEL_NUMBERS < _PARCEL_NUMBERS // 2:
        missing = missing_from(parcel, runtime.flow.plan.steps, queues)
        if has_late_rows(parcel, queues) or any(each.cause == IncompleteCause.DROPPED for each in missing):
            raise RunError(
                "a newer parcel has been published while they waited, and they would replace it; "
                "drop them, or send their input again if it is to count as the newest"
            )
    change.set_fact(runtime.name, "newest published", (parcel, targets))
