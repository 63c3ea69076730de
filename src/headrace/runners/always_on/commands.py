"""Users' commands to a flow's queues and steps. They are run by the flow's process, or else by the caller's."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from headrace.data.errors import HeadraceError
from headrace.runners.always_on.failed_rows import (
    CORRECTED,
    RowChoice,
    correct_record,
    drop_rows,
    move_rows,
    retry_rows,
)
from headrace.state.queue_change import QueueChange, apply_saved_change, read_intents
from headrace.state.queues import LAYOUT, QueueItem, Queues, is_owned, try_own

Verb = Literal["retry", "empty", "move", "correct", "start", "stop", "enable", "disable", "once", "wait"]
"""`wait` changes nothing, and is answered once its steps have ended their current micro-batches."""

_LONGEST_WAIT = 30
_STATUSES = {"start": "running", "stop": "stopped", "enable": "stopped", "disable": "disabled"}


class ControlCommand(NamedTuple):
    """A user's request to retry, drop, move or correct rows, or to start, stop, enable, disable or trigger steps."""

    verb: Verb
    names: Sequence[str]
    """The queues or the steps that it applies to."""
    target: str = ""
    choice: RowChoice = RowChoice()
    text: str = ""
    """The new text of a record that is corrected."""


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
    if command.verb == "once" or command.verb in _STATUSES:
        return set()
    owners: Mapping[str, Sequence[str]] = queues.facts[LAYOUT].get("queues", {})
    in_use = [name for name in command.names if " -> " in name or name.endswith((".held", ".parked"))]
    in_use += [name for name in command.names if any(map(_is_corrected, queues.queues[name].items.values()))]
    return {step for name in in_use if command.verb != "retry" for step in owners.get(name, ())}


def _is_corrected(item: QueueItem) -> bool:
    return item.retry_queue == CORRECTED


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
    change, names, choice = QueueChange(queues), command.names, RowChoice(*command.choice)
    try:
        if command.verb == "empty":
            count = drop_rows(queues, names, choice, change)
        elif command.verb == "move":
            count = move_rows(queues, names, choice, command.target, change)
        elif command.verb == "correct":
            count = correct_record(queues, names[0], (choice.ids or [0])[0], command.text, change)
        else:
            count = retry_rows(queues, names, choice, change)
        change.commit()
    except BaseException:
        change.abandon()
        raise
    return count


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
