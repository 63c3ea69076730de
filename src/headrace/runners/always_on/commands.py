"""Users' commands to a flow's queues and steps. They are run by the flow's process, or else by the caller's."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from headrace.data.errors import HeadraceError
from headrace.runners.always_on.batches import input_of, with_parcels
from headrace.runners.always_on.parcel_facts import record_dropped, record_unread
from headrace.state.encoding import EncodedBatch
from headrace.state.queue_change import QueueChange, apply_saved_change, read_intents
from headrace.state.queues import LAYOUT, QueueItem, Queues, is_owned, try_own

Verb = Literal["retry", "empty", "move", "start", "stop", "enable", "disable", "once", "wait"]
"""`wait` changes nothing, and is answered once its steps have ended their current micro-batches."""

_LONGEST_WAIT = 30
_STATUSES = {"start": "running", "stop": "stopped", "enable": "stopped", "disable": "disabled"}


class ControlCommand(NamedTuple):
    """A user's request to retry, empty or move queues, or to start, stop, enable, disable or trigger steps."""

    verb: Verb
    names: Sequence[str]
    """The queues or the steps that it applies to."""
    target: str = ""


def send(folder: Path, command: ControlCommand, on_delay: Callable[[], object]) -> int:
    """Has the queues' owner run a command, or runs it if there is none. Returns how many rows or steps it changed."""
    while True:
        if not is_owned(folder):
            with try_own(folder) as is_mine:
                if is_mine:
                    with closing(Queues(folder)) as queues:
                        apply_saved_change(queues)
                        count = execute(queues, command)
                        queues.reclaim_space()
                        return count
        if (answer := _ask_owner(folder, command, on_delay)) is not None:
            return answer


def _ask_owner(folder: Path, command: ControlCommand, on_delay: Callable[[], object]) -> int | None:
    """Stores a command for the queues' owner, and waits for the answer. None if the owner ends without running it."""
    with closing(Queues(folder)) as queues:
        with queues.writing() as db:
            number = db.execute("INSERT INTO orders (words) VALUES (?)", (json.dumps(command),)).lastrowid
        start, is_reported = time.monotonic(), False
        try:
            while (found := queues.select("SELECT answer FROM orders WHERE id = ?", number)) and found[0][0] is None:
                if not is_owned(folder):
                    return None
                if time.monotonic() > start + 2 and not is_reported:
                    is_reported = True
                    on_delay()
                if time.monotonic() > start + _LONGEST_WAIT:
                    raise HeadraceError("the step is still processing its rows\nStop the flow, or try again later.")
                time.sleep(0.02)
        finally:
            with queues.writing() as db:
                db.execute("DELETE FROM orders WHERE id = ?", (number,))
    if found and isinstance(answer := json.loads(found[0][0]), str):
        raise HeadraceError(answer)
    return answer if found else None


def pending(queues: Queues) -> Iterator[tuple[ControlCommand, Callable[[int | str], None]]]:
    """The unanswered commands, each with a function that answers it with a count or an error message."""
    for number, text in queues.select("SELECT id, words FROM orders WHERE answer IS NULL ORDER BY id"):

        def answer(outcome: int | str, number: int = number) -> None:
            with queues.writing() as db:
                db.execute("UPDATE orders SET answer = ? WHERE id = ?", (json.dumps(outcome), number))

        yield ControlCommand(*json.loads(text)), answer


def steps_to_pause(queues: Queues, command: ControlCommand) -> set[str]:
    """The steps that must not be in a micro-batch while the command runs."""
    if command.verb == "wait":
        return set(command.names)
    owners: Mapping[str, Sequence[str]] = queues.facts[LAYOUT].get("queues", {})
    in_use = [name for name in command.names if " -> " in name or name.endswith((".held", ".parked"))]
    return {step for name in in_use if command.verb in ("empty", "move") for step in owners.get(name, ())}


def execute(queues: Queues, command: ControlCommand) -> int:
    if command.verb == "once":
        raise HeadraceError(f"{queues.flow} is not running\n`headrace start` takes --once STEP.")
    if command.verb == "wait":
        return 0
    if command.verb in _STATUSES:
        return _set_status(queues, command)
    for step in steps_to_pause(queues, command) & read_intents(queues).keys():
        raise HeadraceError(
            f"step {step} was cut short in a commit, and does not know yet whether that took effect\n"
            "It finds out as soon as the flow runs and can reach where it wrote."
        )
    change, count = QueueChange(queues), 0
    for item in [item for name in command.names for item in queues.queues[name].items.values()]:
        if command.verb == "empty":
            count += _empty(queues, item, change)
        elif command.verb == "move":
            count += _move(queues, item, command.target, change)
        else:
            count += _retry(queues, item, change)
    change.commit()
    return count


def _empty(queues: Queues, item: QueueItem, change: QueueChange) -> int:
    change.remove(item)
    if item.queue in queues.facts[LAYOUT]["unread"]:
        record_unread(item.parcels, change)
    for step in queues.facts[LAYOUT]["queues"].get(item.queue, ()) if item.rows else ():
        record_dropped(step, item.parcels, queues, change)
    return item.rows


def _move(queues: Queues, item: QueueItem, target: str, change: QueueChange) -> int:
    if " -> " in item.queue:
        change.move(item, target)
        return item.rows
    if (batch := queues.load(item)) is None:
        return 0
    parcels = item.parcels or queues.new_parcels(1)
    change.add(target, EncodedBatch.of(with_parcels(batch, parcels)), parcels)
    change.remove(item)
    return item.rows


def _retry(queues: Queues, item: QueueItem, change: QueueChange) -> int:
    """Moves failed rows back to their input queue. They stay if that is unknown, or is no longer in the flow."""
    target = item.retry_queue
    if not target or target not in queues.facts[LAYOUT]["limits"] or (batch := queues.load(item)) is None:
        return 0
    is_unchanged = item.reason is not None or item.queue.endswith(".skipped")
    change.add(target, EncodedBatch.of(batch if is_unchanged else input_of(batch)), item.parcels)
    change.remove(item)
    return item.rows


def _set_status(queues: Queues, command: ControlCommand) -> int:
    change, count = QueueChange(queues), 0
    for name in command.names:
        before, after = queues.facts[name].get("status", "running"), _STATUSES[command.verb]
        if before != after and (command.verb == "disable" or (before == "disabled") == (command.verb == "enable")):
            change.set_fact(name, "status", after)
            change.set_fact(name, "status_since", time.time())
            count += 1
    change.commit()
    return count
