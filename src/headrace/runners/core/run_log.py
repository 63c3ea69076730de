"""A run's log: shown as it is written, and kept with the run."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import get_args

import polars as pl

from headrace.data.credentials import mask_urls
from headrace.data.secrets import Secrets
from headrace.data.text import escape_controls
from headrace.sdk.context import Level, Log
from headrace.state.run_summary import now

_MOST_BYTES = 10**7
_RANKS = {level: rank for rank, level in enumerate(get_args(Level))}


class RunLog(Log):
    """A run's log. Lines from `level` up are shown; the log file has those, and always all from `info` up."""

    def __init__(self, path: Path, level: Level, show: Callable[[str], object], secrets: Secrets) -> None:
        self._path = path
        self._least_shown = _RANKS[level]
        self._show = show
        self._secrets = secrets
        self._lock = threading.Lock()

    def wants(self, level: Level) -> bool:
        return _RANKS[level] >= min(self._least_shown, _RANKS["info"])

    def write(self, level: Level, step: str | None, lines: pl.Series) -> None:
        if self.wants(level) and len(lines):
            prefix = _prefix(level, step)
            text = self._secrets.mask_values(lines).str.join("\n" + prefix)[0]
            self._put(level, prefix + mask_urls(text) + "\n")

    def say(self, level: Level, message: str, is_shown: bool = True) -> None:
        """Logs a message of the runner's own."""
        if self.wants(level):
            self._put(level, f"{_prefix(level, None)}{escape_controls(self._secrets.mask(message))}\n", is_shown)

    def _put(self, level: Level, text: str, is_shown: bool = True) -> None:
        with self._lock:
            self._keep(text)
        if is_shown and _RANKS[level] >= self._least_shown:
            self._show(text)

    def _keep(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)


class RollingLog(RunLog):
    """An always-on flow's log, which rotates into one older file and carries on if the disk is full."""

    def _keep(self, text: str) -> None:
        with suppress(OSError):
            if self._path.exists() and self._path.stat().st_size > _MOST_BYTES:
                self._path.replace(self._path.with_suffix(".1"))
            super()._keep(text)


def _prefix(level: Level, step: str | None) -> str:
    return f"{now():%Y-%m-%dT%H:%M:%SZ} {level.upper():<7} {f'{step}: ' if step else ''}"
