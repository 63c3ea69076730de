"""`RunContext`, which adds the resources of a run to a step's `Context`."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from headrace.compute.spill.keyed_store import KeyedStateStore, SpillableChunkStore
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.batch import Batch
from headrace.data.errors import TransientError
from headrace.sdk.context import Context
from headrace.sdk.jobs import Jobs
from headrace.sdk.read_log import FileReadLog
from headrace.settings.service import OpenServices
from headrace.storage.file_identity import key_of
from headrace.storage.staged import Files

_LONGEST_WAIT = 600


class ProgressStore:
    """The progress that steps save for later runs, as values that JSON can hold. This base class saves nothing."""

    def try_lock(self, step: str) -> bool:
        """Locks a step's progress. Returns False while another run holds the lock."""
        return True

    def load(self, step: str, former: str | None = None) -> Any:
        return None

    def has_fed_same_database(self, step: str) -> bool:
        """True if the step has saved progress in any environment that shares a database with this one."""
        return False

    def key_of(self, path: Path) -> str:
        """The key by which saved progress refers to a file."""
        return key_of(path)

    def path_from_project(self, path: Path) -> str:
        """A file's path from the project's folder, which stays the same if the flow or the project is moved."""
        return str(path)

    def save(self, step: str, value: Any) -> None:
        """Saves the value in the commit that has the last effect of the step's rows."""

    def leave_result(self, value: Any) -> None:
        """Stores a result for the parent run and for the editor. It must hold no secret."""


def wait_for_lock(claim: Callable[[], bool], say: Callable[[str], object], check_stop: Callable[[], object]) -> None:
    """Tries to lock an input until no other run of the flow has it. Raises TransientError if that takes too long."""
    if claim():
        return
    say("it waits for another run of this flow, which is taking what is new")
    end = time.monotonic() + _LONGEST_WAIT
    while not claim():
        check_stop()
        if time.monotonic() > end:
            raise TransientError("another run of this flow is still taking what is new\nLet that end first.")
        time.sleep(0.1)


class KeyedStateStores:
    """A run's keyed state stores, by name. Those of this base class last only until the run ends."""

    is_durable = False
    """True if rows can stay in a store after the current input, until a later parcel or a timer releases them."""

    def __init__(self, pool: MemoryPool) -> None:
        self._pool = pool
        self.opened: dict[str, KeyedStateStore] = {}

    def get(self, name: str) -> KeyedStateStore:
        return self.opened.setdefault(name, KeyedStateStore(SpillableChunkStore(self._pool)))


@dataclass
class InputQueue:
    """The durable queue from which a step takes its rows. They may have waited long, and are retried if it fails."""

    id: str
    failed_parcels: set[int] = field(default_factory=set)
    """Where the step notes parcels of which a row has failed. The runner keeps each until the parcel has passed."""
    is_overdue: bool = False
    """True if the step's `Batching.timeout` has run out for the current parcel."""

    def row_key(self, batch: Batch, row: int) -> str | None:
        """An idempotency key for an input row, which is the same at each retry."""
        return f"{self.id}-{batch.marks['serial'][row]}" if "serial" in batch.marks.columns else None


@dataclass(kw_only=True)
class RunContext(Context):
    """A step's context with the resources of its run: memory, open services, staged files and saved progress."""

    pool: MemoryPool
    stores: KeyedStateStores
    services: OpenServices = field(default_factory=OpenServices)
    """`get(service)` opens a service that a setting names, once for the run."""
    progress: ProgressStore = field(default_factory=ProgressStore)
    files: Files | None = None
    """Where a step that is no sink stages a file. None where nothing may be written, as in a flow test."""
    jobs: Jobs = None  # type: ignore[assignment]
    """Set only for a step that `RunsJobs`."""
    read_log: FileReadLog = field(default_factory=FileReadLog)
    """Where a step records the files that it lists, reads or removes."""
    queue: InputQueue | None = None
    """None if the step's rows come straight from the steps before it, as in a run that ends."""
    max_errors: float = math.inf
    """The run fails once more rows than this have left by `error`, so a step with costly rows need not go on."""

    @classmethod
    def of(cls, context: Context, **resources: Any) -> "RunContext":
        """A context with these resources. The others are inert, so that a check can open a source and write nothing."""
        pool = resources.get("pool") or MemoryPool(context.engine)
        known = {each.name: getattr(context, each.name) for each in fields(context) if each.init}
        return cls(**{"pool": pool, "stores": KeyedStateStores(pool), **known, **resources})

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "files": None, "jobs": None, "stores": None}

    @property
    def scratch(self) -> Path | None:
        """A folder that is cleared when the run ends. None while checking, which writes nothing."""
        return self.pool.scratch

    def load_progress(self, key: str, former_key: str | None = None) -> Any:
        """The progress that earlier runs have saved. It is locked first, so that two runs never give the same rows.

        If there is none yet, any that an earlier version saved under `former_key` is carried over.
        """
        wait_for_lock(partial(self.progress.try_lock, key), partial(self.say, "info"), self.pool.check_cancelled)
        if (saved := self.progress.load(key, former_key)) is None and self.progress.has_fed_same_database(key):
            why = "its progress was saved with other parameter sets or databases"
            self.say("warning", f"it begins anew, as {why}. A database that they share gets its rows again")
        return saved
