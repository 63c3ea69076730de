"""Reconciles the queues with a flow that was edited while rows waited. No row is dropped, or rerouted by a guess."""

import shlex
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from headrace.data.errors import Fault, FlowError, HeadraceError, counted
from headrace.plan.graph import Gate
from headrace.plan.plan import Plan
from headrace.runners.always_on.batches import with_parcels
from headrace.runners.always_on.flow_runtime import FlowRuntime
from headrace.runners.always_on.parcel_facts import record_late_rows
from headrace.runners.always_on.topology import Topology
from headrace.sdk.always_on import Grain
from headrace.sdk.context import Level
from headrace.settings.project import Project
from headrace.state.encoding import EncodedBatch
from headrace.state.queue_change import QueueChange, read_intents
from headrace.state.queues import LAYOUT, Queues, is_owned, queues_folders


def known_queues(queues: Queues, plan: Plan, topology: Topology) -> set[str]:
    """The queues whose rows the planned flow would take or keep. Rows in any other would be stranded."""
    return {*_owners(queues, plan, topology), *_now_connected(plan, topology)}


def check_waiting_rows(queues: Queues, plan: Plan, topology: Topology, parameter_sets: Sequence[str]) -> None:
    """Saves the flow's layout, for `queues move`. Raises FlowError for rows in queues that the flow no longer has."""
    before = queues.facts[LAYOUT].get("queues", {})
    owners, known = _owners(queues, plan, topology), known_queues(queues, plan, topology)
    orphans = {name: queue.rows for name, queue in sorted(queues.queues.items()) if queue.rows and name not in known}
    in_doubt = [step for step in read_intents(queues) if step not in plan.steps and step not in plan.left_out]
    change = QueueChange(queues)
    change.set_fact(LAYOUT, "steps", [*plan.steps])
    change.set_fact(LAYOUT, "row_steps", [name for name, own in topology.steps.items() if own.grain is Grain.ROWS])
    change.set_fact(LAYOUT, "parameter_sets", [*parameter_sets])
    change.set_fact(LAYOUT, "unread", topology.unread_file_queues())
    change.set_fact(LAYOUT, "resting", [*plan.left_out])
    change.set_fact(LAYOUT, "queues", {name: before.get(name, []) for name in orphans} | owners)
    change.set_fact(LAYOUT, "limits", {name: (each.max_rows, each.max_size) for name, each in topology.limits.items()})
    change.commit()
    flow = shlex.quote(queues.flow)
    faults = [
        Fault(
            f"{name} has {counted(rows, 'row')} waiting, and the flow no longer has that queue",
            hint=f"Undo the edit, or lead them elsewhere with: headrace queues move {flow} {shlex.quote(name)} HOP\n"
            f"To drop them: headrace queues empty {flow} {shlex.quote(name)}",
        )
        for name, rows in orphans.items()
    ]
    hint = "Start the flow once more with that step, so that it can find out whether the commit took effect."
    faults += [
        Fault(f"step {step} was cut short in a commit, and the flow no longer has it", hint=hint) for step in in_doubt
    ]
    if faults:
        raise FlowError(*faults)


def migrate_queues(flow: FlowRuntime, say: Callable[[Level, str], None]) -> None:
    """Sends rows that wait at a newly connected gate along its hops, and drops empty batches on removed hops."""
    queues, change = flow.queues, QueueChange(flow.queues)
    connected = _now_connected(flow.plan, flow.topology)
    for name, queue in list(queues.queues.items()):
        if queue.rows and name in connected:
            say("info", f"{name} is connected now, so its {counted(queue.rows, 'row')} go on")
        for item in queue.items.values() if name not in queues.facts[LAYOUT]["queues"] else ():
            if name in connected and (batch := queues.load(item)) is not None:
                encoded = EncodedBatch.of(with_parcels(batch, item.parcels))
                for target in connected[name]:
                    change.add(target, encoded, item.parcels)
                record_late_rows(item.parcels, change)
            change.remove(item)
    change.commit()


def orphan_warnings(project: Project) -> Iterator[str]:
    """Warns of rows whose flow file is gone. Queues are named after that file, and do not follow a rename on disk."""
    for folder in (folder for folder in queues_folders(project.state) if not is_owned(folder)):
        with suppress(HeadraceError, sqlite3.Error), closing(Queues(folder)) as queues:
            rows = sum(queue.rows for queue in queues.queues.values())
            if rows and not (project.folder / queues.flow).exists():
                yield f"{queues.flow} is gone, and has {counted(rows, 'row')} waiting; `headrace queues` shows where"


def _owners(queues: Queues, plan: Plan, topology: Topology) -> dict[str, list[str]]:
    """The steps that each queue belongs to. A step that is left out keeps the queues that it had."""
    before = queues.facts[LAYOUT].get("queues", {})
    kept = {name: steps for name, steps in before.items() if not plan.left_out.keys().isdisjoint(steps)}
    return kept | topology.owners()


def _now_connected(plan: Plan, topology: Topology) -> dict[str, list[str]]:
    return {
        str(plan.label(Gate(name, gate))): list(targets)
        for name, own in topology.steps.items()
        for gate, targets in own.outputs.items()
        if plan.is_guarded(Gate(name, gate))
    }
