"""Notes on runs whose rows may be in a database, while what would keep them from being loaded again is not done.

A database and the files cannot commit as one. So a note is written before the first commits, and is removed with the
files' publishing. While one is left by a run that has ended, its flow does not run.
"""

import os
from hashlib import sha256
from pathlib import Path

from headrace.data.errors import RunError
from headrace.store.history import History, Status
from headrace.store.journal import sync_folder


class Doubts:
    """Those of one flow."""

    def __init__(self, history: History, flow: Path) -> None:
        self._history = history
        self._folder = history.state / "doubts"
        self._stem = sha256(os.fsencode(flow.resolve())).hexdigest()[:16]

    def note(self, run_id: int) -> Path:
        self._folder.mkdir(exist_ok=True)
        (path := self._folder / f"{self._stem}.{run_id}").touch()
        sync_folder(self._folder)
        return path

    def check(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*"):
            run = self._history.run(run_id := int(path.suffix[1:]))
            if (run is None or run.status != Status.RUNNING) and path.exists():
                raise RunError(
                    f"run {run_id} of this flow ended as it committed to a database, before it had moved its files or "
                    "noted what it had read. So this run could load the same rows again\n"
                    "Look whether they are there, and take them out unless loading them twice is harmless. "
                    f"Then delete {path}."
                )
