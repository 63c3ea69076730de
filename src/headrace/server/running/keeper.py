"""The flows that are to keep running. They are started again after a crash, and after the server's own restart."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from headrace.flow.fence import Fence, Limits
from headrace.server.database import Database
from headrace.server.running.children import Children
from headrace.server.work.steering import queues_at
from headrace.store.ending import KILLED
from headrace.store.history import Status
from headrace.store.queues import is_owned
from headrace.store.run_folder import RunFolder

_LONGEST_PAUSE = 60
_ENDED_BY_ITSELF = (0, 1, 2)


@dataclass
class _Life:
    run_id: int
    started: float
    pause: float
    """Before the next one, if this one is short too."""


class Keeper:
    def __init__(self, db: Database, children: Children, fence: Fence) -> None:
        self._db, self._children, self._fence = db, children, fence
        self._lives: dict[str, _Life] = {}
        self.locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        """Whoever starts or stops a flow holds its lock."""

    def is_running(self, flow: str) -> bool:
        """Here or elsewhere."""
        return self.run_of(flow) is not None or is_owned(queues_at(Path(self._fence.project, flow)))

    def is_kept(self, flow: str) -> bool:
        return bool(self._db.select("SELECT 1 FROM kept WHERE flow = ?", flow))

    def run_of(self, flow: str) -> int | None:
        life = self._lives.get(flow)
        return None if life is None or self._children.has_ended(life.run_id) else life.run_id

    def start(self, flow: str, limits: Limits, words: Sequence[str], once: Sequence[str], until_idle: bool) -> int:
        """It keeps the limits of whoever started it. Steps are run once only this time."""
        self._db.change("DELETE FROM kept WHERE flow = ?", flow)
        first = [*(f"--once={name}" for name in once), *["--until-idle"] * until_idle]
        run_id = self._launch(flow, limits, [*words, *first], 1)
        if not until_idle:
            self._db.change("INSERT INTO kept VALUES (?, ?, ?)", flow, json.dumps(limits), json.dumps(words))
        return run_id

    def stop(self, flow: str, by: str) -> None:
        self._db.change("DELETE FROM kept WHERE flow = ?", flow)
        if (run_id := self.run_of(flow)) is not None:
            RunFolder(Path(self._fence.state), run_id).ask_to_stop(Status.ABORTED, f"it was stopped by {by}")
            self._children.wait_for(run_id)

    def tend(self) -> None:
        for (flow,) in self._db.select("SELECT flow FROM kept"):
            if self.run_of(flow) is None and (lock := self.locks[flow]).acquire(blocking=False):
                try:
                    self._revive(flow)
                finally:
                    lock.release()

    def _revive(self, flow: str) -> None:
        life, now = self._lives.get(flow), time.monotonic()
        # The process of a server that was killed takes a moment to end.
        if self.is_running(flow):
            return
        if life is not None and self._was_meant_to_end(life.run_id):
            self._db.change("DELETE FROM kept WHERE flow = ?", flow)
        elif life is None or now >= life.started + life.pause:
            pause = (
                1 if life is None or now > life.started + 2 * _LONGEST_PAUSE else min(2 * life.pause, _LONGEST_PAUSE)
            )
            for limits, words in self._db.select("SELECT limits, words FROM kept WHERE flow = ?", flow):
                self._launch(flow, Limits(*json.loads(limits)), json.loads(words), pause)

    def _was_meant_to_end(self, run_id: int) -> bool:
        """A signal does not count: a machine that shuts down sends one to every process."""
        folder = RunFolder(Path(self._fence.state), run_id)
        return asked[1].startswith(KILLED) if (asked := folder.asked()) else folder.exit_code() in _ENDED_BY_ITSELF

    def _launch(self, flow: str, limits: Limits, words: Sequence[str], pause: float) -> int:
        run_id = self._children.start("start", flow, words, self._fence.narrowed(limits, "started it"), limits.name)
        self._lives[flow] = _Life(run_id, time.monotonic(), pause)
        return run_id
