"""Checkpoints: how far an unfinished run has come, with all that its later phases need."""

import pickle
import shlex
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from headrace.data.batch import Batch, Origin
from headrace.data.errors import RunError
from headrace.data.secrets import Secrets
from headrace.plan.graph import Hop
from headrace.plan.plan import Plan
from headrace.settings.project import flow_key
from headrace.state.encoding import frame_bytes, frame_from
from headrace.state.run_folder import RunFolder
from headrace.state.saved_run import SavedRun
from headrace.storage.durable import sync_file
from headrace.storage.versioned import entries_bytes, read_entries, write_state_entries

BatchesByHop = Mapping[Hop, Sequence[Batch]]
"""One morsel: the batches that were made from one batch of a source, by the hop that they wait on."""


class Checkpoint(NamedTuple):
    """The saved state of a run after one of its phases, from which the run can be resumed."""

    origin: SavedRun
    """The run that began the work. A run that resumes it keeps the same origin."""
    owner: tuple[str, int]
    """The state folder and the id of the run that wrote the checkpoint."""
    phase: int | None = None
    """The last phase that was committed, if any."""
    owed: Sequence[str] = ()
    """The sources whose rows have had some of their effects, and not all."""
    owed_files: Sequence[str] | None = None
    """The patterns of those sources' files, if the flow takes any away. Empty if no setting names them."""
    progress: Mapping[str, dict[str, Any]] = {}
    """The source progress that a later phase is to save."""
    hops: Sequence[str] = ()
    """The hops that lead to later phases."""
    obstacle: str | None = None
    """Why the run cannot be resumed, if it cannot."""
    inputs: Mapping[str, Any] = {}
    """What the phases so far have read, and what they have missed."""
    risk: str | None = None
    """Why only a person may decide to resume the run, if that is so."""

    @property
    def must_finish(self) -> bool:
        """True if rows would be lost or repeated unless the run is finished."""
        return bool(self.owed)

    @property
    def is_alive(self) -> bool:
        return RunFolder(Path(self.owner[0]), self.owner[1]).is_alive()

    def as_bytes(self) -> bytes:
        return entries_bytes(self._asdict())


class UnfinishedRunError(RunError):
    """A run must not begin, as it would take the same input as one that has stopped halfway."""

    def __init__(self, checkpoint: Checkpoint, flow: str) -> None:
        name, sources = shlex.quote(flow), ", ".join(checkpoint.owed)
        finish = f"To finish it: headrace run {name} --resume"
        if checkpoint.obstacle:
            finish = f"It cannot be resumed, as {checkpoint.obstacle}"
        elif checkpoint.risk:
            finish = f"{checkpoint.risk}\n{finish}"
        done = "started jobs" if checkpoint.phase is None else f"committed phase {checkpoint.phase}"
        super().__init__(
            f"run {checkpoint.origin.run_id} has {done}, and is not done with the rows of step {sources}. "
            "Another run could repeat or lose them\n"
            f"{finish}\n"
            f"To give it up, and take all its input again: headrace settle {name} --abandon {checkpoint.origin.run_id}"
        )


class Checkpoints:
    """The checkpoints of one flow's runs."""

    def __init__(self, state: Path, flow: str) -> None:
        self._folder = state / "checkpoints" / flow_key(flow)

    def path(self, origin: SavedRun) -> Path:
        return self._folder / f"{origin.key}.json"

    def rows_path(self, origin: SavedRun) -> Path:
        """The file of the rows that wait for later phases."""
        return self._folder / f"{origin.key}.rows"

    def job_path(self, origin: SavedRun, key: str) -> Path:
        """The record of a job that the run has started since its last commit."""
        from hashlib import sha256

        return self._folder / f"{origin.key}.{sha256(key.encode()).hexdigest()[:32]}.job"

    def job_paths(self, origin: SavedRun) -> list[Path]:
        return _job_paths(self.path(origin))

    def begin(self, origin: SavedRun, owner: RunFolder) -> None:
        """Writes an initial checkpoint, with no phase committed, unless the run has a checkpoint already."""
        if not (path := self.path(origin)).exists():
            write_state_entries(path, Checkpoint(origin, (str(owner.state), owner.run_id))._asdict())

    def all(self) -> list[Checkpoint]:
        """The flow's checkpoints, oldest first."""
        found = filter(None, map(_read_with_jobs, self._folder.glob("*.json")))
        return sorted(found, key=lambda each: each.origin.identity.start_time)

    def of_all_flows(self) -> list[Checkpoint]:
        return list(filter(None, map(_read_with_jobs, self._folder.parent.glob("*/*.json"))))

    def of(self, origin: SavedRun) -> Checkpoint | None:
        return _read(self.path(origin))

    def remove(self, origin: SavedRun) -> None:
        for path in (self.path(origin), self.rows_path(origin), *self.job_paths(origin)):
            path.unlink(missing_ok=True)


def _read_with_jobs(path: Path) -> Checkpoint | None:
    """Reads a checkpoint, and adds what its job records owe: a row whose job has started has had some effects."""
    if (found := _read(path)) is None:
        return None
    for job in filter(None, map(read_entries, _job_paths(path))):
        files = None if job["owed_files"] is None else sorted({*(found.owed_files or ()), *job["owed_files"]})
        owed = sorted({*found.owed, *job["owed"]})
        found = found._replace(owed=owed, owed_files=found.owed_files if files is None else files)
    return found


def _job_paths(checkpoint: Path) -> list[Path]:
    return list(checkpoint.parent.glob(f"{checkpoint.stem}.*.job"))


def _read(path: Path) -> Checkpoint | None:
    if not (stored := read_entries(path)):
        return None
    return Checkpoint(**stored)._replace(origin=SavedRun(*stored["origin"]))


def write_rows(
    path: Path, streams: Iterable[tuple[str, Iterable[BatchesByHop]]], secrets: Secrets, threads: int
) -> bool:
    """Stores each stream's morsels under its first step's name. Returns False, storing none, if a row has a secret."""
    from concurrent.futures import ThreadPoolExecutor

    def record_of(stream: tuple[int, str], morsel: BatchesByHop) -> tuple[object, ...] | None:
        if any(secrets.are_in_rows(each.frame) for group in morsel.values() for each in group):
            return None
        return stream, [(hop.label, *_encoded(each, secrets)) for hop, group in morsel.items() for each in group]

    morsels = (((number, origin), morsel) for number, (origin, group) in enumerate(streams) for morsel in group)
    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        # Compressing takes most of the time. Only a few morsels are read ahead, as the others may be on disk.
        submitted = (pool.submit(record_of, *each) for each in morsels)
        in_flight = deque(islice(submitted, threads))
        while in_flight:
            in_flight.extend(islice(submitted, 1))
            if (record := in_flight.popleft().result()) is None:
                file.truncate(0)
                return False
            # Only text, numbers and bytes, so that every later version can read it.
            pickle.dump(record, file, protocol=4)
        sync_file(file)
    return True


def _encoded(batch: Batch, secrets: Secrets) -> tuple[str, bool, int, bytes, bytes]:
    return (
        batch.origin.as_text(secrets.mask),
        batch.origin.is_file,
        len(batch),
        frame_bytes(batch.frame),
        frame_bytes(batch.marks),
    )


def read_rows(path: Path, plan: Plan) -> Iterator[tuple[str, Iterator[dict[Hop, list[Batch]]]]]:
    """Reads what `write_rows` has stored. Each stream must be used up before the next is asked for."""
    by_name = {hop.label: hop for hop in plan.hops}

    def morsel_of(batches: Iterable[tuple[Any, ...]]) -> dict[Hop, list[Batch]]:
        morsel: dict[Hop, list[Batch]] = {}
        for hop, name, is_file, height, fields, marks in batches:
            batch = Batch(frame_from(fields, height), frame_from(marks, height), Origin.from_text(name, is_file))
            morsel.setdefault(by_name[hop], []).append(batch)
        return morsel

    with path.open("rb") as file:
        records = iter(lambda: pickle.load(file) if file.peek(1) else None, None)
        for (_, origin), group in groupby(records, lambda record: record[0]):
            # The step may have been renamed since, and the name only says whose progress is shown.
            step = origin if origin in plan.steps else next(iter(plan.steps))
            yield step, (morsel_of(batches) for _, batches in group)
