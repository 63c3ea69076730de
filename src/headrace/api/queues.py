"""Inspecting and controlling an always-on flow's queues and steps. The flow need not be running."""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from headrace.api.run import Folder, state_around
from headrace.data.batch import Batch
from headrace.data.causes import cause_of
from headrace.data.errors import FlowError, HeadraceError, quoted, reason, shown, suggest
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.secrets import MASK, Secrets
from headrace.data.types import BOOLEAN, LONG, STRING
from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.runners.always_on import commands
from headrace.runners.always_on.commands import ControlCommand, Verb
from headrace.runners.always_on.failed_rows import CORRECTED, RowChoice, can_correct, can_retry, has_id
from headrace.settings.project import Project, project_folder
from headrace.state.queues import LAYOUT, QueueItem, Queues, is_owned, queues_folder, queues_folders

_ALL = RowChoice()


class QueueStatus(NamedTuple):
    """The state of one queue: how many rows wait in it, since when, and why."""

    queue: str
    rows: int
    size: int
    oldest: datetime | None
    is_full: bool
    expired: int
    reason: str | None
    """Why the newest rows were set aside, or why the step cannot take any."""
    newest: int = 0
    """A marker of the queue's present contents, for `RowChoice.up_to`."""


class QueuedRows(NamedTuple):
    """Some waiting rows, and a frame that says more about each, with secrets masked in both."""

    rows: pl.DataFrame
    details: pl.DataFrame
    """`id`; the source's `file` and `line`, or nil; `can_retry`; `can_correct`; and `is_corrected`, which is true
    until the reader has taken the corrected record."""


class StepTrouble(NamedTuple):
    """The error that keeps a step from making progress, which the step retries after."""

    message: str
    cause: str
    """The same in words that cannot show data."""
    since: datetime | None
    """When the step first failed, since it last worked."""


class AlwaysOnFlow:
    """A handle on an always-on flow's stored queues and step statuses, whether or not the flow is running."""

    def __init__(self, folder: Path, project: Path) -> None:
        self.on_delay: Callable[[], object] = lambda: None
        """Called if a command has to wait for a step."""
        self._folder = folder
        with self._opened() as queues:
            self.name: str = queues.flow
            self._layout = queues.facts[LAYOUT]
        self._path = project / str(self.name)

    @classmethod
    def of(cls, path: Path) -> Self:
        project = Project.around(path.absolute().parent.resolve())
        if not ((folder := queues_folder(project.state, project.name_of(path.absolute()))) / "queues.db").exists():
            raise HeadraceError(f"{shown(path)} has no queues, as it has never been started")
        return cls(folder, project.folder)

    @classmethod
    def all_around(cls, folder: Folder) -> list[Self]:
        project = project_folder(Path(folder).resolve())
        found = (cls(each, project) for each in queues_folders(state_around(folder)))
        return sorted((each for each in found if each.name), key=lambda each: each.name)

    @property
    def is_running(self) -> bool:
        return is_owned(self._folder)

    def statuses(self) -> dict[str, str]:
        with self._opened() as queues:
            own = {name: queues.facts[name].get("status", "running") for name in self._layout.get("steps", ())}
        return own | dict.fromkeys(self._layout.get("resting", ()), "disabled")

    def status_times(self) -> dict[str, datetime]:
        """When each step's status was last changed, for the steps whose status has been."""
        with self._opened() as queues:
            found = {name: _moment(facts.get("status_since")) for name, facts in queues.facts.items()}
        return {name: moment for name, moment in found.items() if moment is not None}

    def troubles(self) -> dict[str, StepTrouble]:
        """The steps whose last attempt failed, by name. A flow that has stopped keeps them until it works again."""
        with self._opened() as queues:
            consumers = {hop: self._layout["queues"][hop][0] for hop in self._layout.get("limits", ())}
            # A step whose rows have been dropped or moved has nothing to try again.
            idle = {*consumers.values()} - {step for hop, step in consumers.items() if queues.queues[hop].items}
            facts = {name: queues.facts[name] for name in self._layout.get("steps", ()) if name not in idle}
        return {
            name: StepTrouble(own["trouble"], cause_of(own["trouble"]), _moment(own.get("trouble_since")))
            for name, own in facts.items()
            if "trouble" in own
        }

    def waiting(self) -> list[QueueStatus]:
        """The state of each hop's queue, and of any other queue that has rows."""
        found, limits = [], self._layout.get("limits", {})
        with self._opened() as queues:
            for name in {**limits, **dict(sorted(queues.queues.items()))}:
                queue, (max_rows, max_size) = queues.queues[name], limits.get(name, (None, None))
                items = [item for item in queue.items.values() if item.rows]
                if name in limits or items:
                    oldest = _moment(items[0].created_at) if items else None
                    is_full = name in limits and (queue.rows >= max_rows or queue.size >= max_size)
                    expired, why = queues.facts[name].get("expired", 0), items[-1].reason if items else None
                    if name in limits and items:
                        why = queues.facts[self._layout["queues"][name][0]].get("trouble")
                    size = sum(item.size for item in items)
                    newest = next(reversed(queue.items), 0)
                    found.append(QueueStatus(name, queue.rows, size, oldest, is_full, expired, why, newest))
        return found

    def count_rows(self, names: Sequence[str]) -> int:
        return sum(each.rows for each in self.waiting() if each.queue in names)

    def queues_named(self, text: str) -> list[str]:
        """The queue of that name, or all queues of that step. A hop's name may leave out `.out` and `.in`."""
        owners = self._layout.get("queues", {})
        if "->" in text:
            source, target = (end.strip() for end in text.split("->", 1))
            text = f"{source if '.' in source else source + '.out'} -> {target if '.' in target else target + '.in'}"
        if found := [name for name, steps in owners.items() if text == name or text in steps]:
            return found
        raise HeadraceError(f"{self.name} has no queue or step {quoted(text)}\n{suggest(text, owners)}")

    def rows(self, queue: str) -> Iterator[pl.DataFrame]:
        """A queue's rows, oldest first. Error fields lead: `set_aside_for` (dead-letter rows) and `error_message`."""
        return (each.rows for each in self.rows_with_details(queue))

    def rows_with_details(
        self, queue: str, offset: int = 0, ids: Collection[int] | None = None
    ) -> Iterator[QueuedRows]:
        """A queue's rows as `rows` gives them, from an offset or only those with some ids."""
        secrets = self._secrets()
        with self._opened() as queues:
            for item, batch in _loaded(queues, queue, offset, ids):
                why = {"set_aside_for": repeated(item.reason, STRING, len(batch))} if item.reason else {}
                fields = columns(batch.frame) | why
                first = {name: fields[name] for name in ("set_aside_for", "error_message") if name in fields}
                frames = frame_of(first | fields, len(batch)), _details(batch, item, can_retry(queues, item))
                yield QueuedRows(*map(secrets.mask_rows, frames))

    def change_queues(self, verb: Verb, names: Sequence[str], target: str = "", choice: RowChoice = _ALL) -> int:
        """Retries, drops or moves the queues' rows. Returns how many rows were affected."""
        hops = self.queues_named(target) if target else [""]
        if target and (len(hops) > 1 or hops[0] not in self._layout["limits"] or hops[0] in names):
            others = ", ".join(map(quoted, (hop for hop in self._layout["limits"] if hop not in names)))
            raise HeadraceError(f"rows can be moved only to another hop that the flow has\nChoose from: {others}.")
        return self._send(ControlCommand(verb, names, hops[0], choice))

    def correct(self, queue: str, row_id: int, text: str) -> None:
        """Gives a record that a reader has rejected a new text, which the reader takes as soon as it runs."""
        with self._opened() as queues:
            batches = (batch for _, batch in _loaded(queues, queue, 0, [row_id]) if can_correct(batch).all())
            for old in (batch.column("error_text")[0] for batch in batches):
                if MASK in text and self._secrets().mask(old) != old:
                    raise HeadraceError(f"the record holds a secret, which is shown as {MASK}\nType its real value.")
        self._send(ControlCommand("correct", [queue], choice=RowChoice([row_id]), text=text))

    def change_steps(self, verb: Verb, names: Sequence[str]) -> int:
        """Applies a command to the named steps, or to all if none is named. Returns how many were affected."""
        statuses = self.statuses()
        for name in names:
            if name not in statuses:
                raise HeadraceError(f"{self.name} has no step {quoted(name)}\n{suggest(name, statuses)}")
            if name in self._layout["resting"]:
                raise HeadraceError(f"the flow's file disables step {name}, or all that feeds it")
            if statuses[name] == "disabled" and verb in ("start", "once"):
                raise HeadraceError(f"step {name} is disabled\nEnable it first.")
        return self._send(ControlCommand(verb, names or self._layout["steps"]))

    def _send(self, command: ControlCommand) -> int:
        with self._storage_errors():
            return commands.send(self._folder, command, self.on_delay)

    def _secrets(self) -> Secrets:
        """The secrets that the flow would have if it were started from this process."""
        flow = None
        with suppress(FlowError):
            flow = CalledFlow(FlowFile(self._path), Call(parameter_sets=self._layout.get("parameter_sets", ())))
            flow.plan(allow_unset=True)
        return flow.secrets if flow else Secrets()

    @contextmanager
    def _opened(self) -> Iterator[Queues]:
        with self._storage_errors(), closing(Queues(self._folder)) as queues:
            yield queues

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            why = reason(error) if isinstance(error, OSError) else error
            raise HeadraceError(f"cannot use the queues in {self._folder}: {why}") from None


def _loaded(queues: Queues, queue: str, offset: int, ids: Collection[int] | None) -> Iterator[tuple[QueueItem, Batch]]:
    for item in queues.queues[queue].items.values():
        if item.rows > offset and (batch := queues.load(item)) is not None:
            batch = batch.slice(offset)
            if len(batch := batch if ids is None else batch.filter(has_id(batch, ids))):
                yield item, batch
        offset = max(0, offset - item.rows)


def _details(batch: Batch, item: QueueItem, is_retriable: bool) -> pl.DataFrame:
    count = len(batch)
    if batch.origin.is_file and "position" in batch.marks.columns:
        files, lines = batch.origin.names_and_lines(batch.marks["position"])
    else:
        files, lines = repeated(None, STRING, count), repeated(None, LONG, count)
    details = {
        "id": batch.marks["serial"],
        "file": files,
        "line": lines.replace(0, None),
        "can_retry": repeated(is_retriable, BOOLEAN, count),
        "can_correct": can_correct(batch),
        "is_corrected": repeated(item.retry_queue == CORRECTED, BOOLEAN, count),
    }
    return frame_of(details, count)


def _moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
