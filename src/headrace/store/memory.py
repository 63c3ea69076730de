"""What steps remember from one good run of a flow to the next."""

import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from headrace.data.errors import RunError
from headrace.flow.context import Memory
from headrace.store.journal import Journal
from headrace.store.locks import hold
from headrace.store.staging import Staging

_VERSION = 1


class FlowMemory(Memory):
    """It is published with the last phase's outputs, so a crash cannot leave one without the other."""

    def __init__(self, state: Path, flow: str, leave_result: Callable[[Any], None] | None = None) -> None:
        self._leave_result = leave_result
        self._folder = state / "memory"
        self._flow = flow
        self._new: dict[str, Any] = {}
        self._claims: dict[str, sqlite3.Connection] = {}
        self.was_asked = False

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_claims": {}}

    def claim(self, step: str) -> bool:
        if step not in self._claims:
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                self._claims[step] = hold(self._path(step).with_suffix(".lock"), longest_wait=0)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise RunError(f"cannot lock what the step remembers in {self._folder}: {error}") from None
                return False
            # The run that had it may have died while it published.
            Journal(self._folder.parent).recover()
        return True

    def release(self) -> None:
        """Once what was remembered is published, or given up."""
        while self._claims:
            self._claims.popitem()[1].close()

    def recall(self, step: str) -> Any:
        self.was_asked = True
        if not (path := self._path(step)).exists():
            return None
        try:
            kept = json.loads(path.read_bytes())
        except ValueError:
            raise RunError(f"{path} is damaged\nDelete it, and the step will have forgotten earlier runs.") from None
        if kept["version"] != _VERSION:
            raise RunError(f"a newer Headrace wrote {path}. Upgrade to read it.")
        return kept["value"]

    def remember(self, step: str, value: Any) -> None:
        self._new[step] = value

    def leave_result(self, value: Any) -> None:
        if self._leave_result is not None:
            self._leave_result(value)

    @property
    def has_news(self) -> bool:
        return bool(self._new)

    def take_over(self, other: "FlowMemory") -> None:
        self._new |= other._new

    def stage(self, staging: Staging) -> None:
        for step, value in self._new.items():
            kept = {"version": _VERSION, "flow": self._flow, "step": step, "value": value}
            staging.stage(self._path(step)).start(header=json.dumps(kept).encode(), line_end=b"")

    def _path(self, step: str) -> Path:
        from hashlib import sha256

        return self._folder / f"{sha256(json.dumps([self._flow, step]).encode()).hexdigest()[:32]}.json"
