"""The cached list of the project's flows."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from headrace.server.models import ApiError
from headrace.server.project.files import ProjectFiles
from headrace.server.work.documents import FlowSummary
from headrace.settings.project import project_folder
from headrace.settings.sandbox import PROJECT_FILE
from headrace.storage.file_identity import stamp_of

# However many files there are, looking for flows takes a hundredth of a core.
_IDLE_FACTOR = 100


class FlowCatalog:
    """A cache of each flow's summary, which is refreshed when files change on disk."""

    def __init__(self, files: ProjectFiles, summarise: Callable[[Path], FlowSummary]) -> None:
        self._files = files
        self._summarise = summarise
        self._cache: dict[str, tuple[object, FlowSummary]] | None = None
        self._fresh_until, self._changes, self._changes_seen = 0.0, 0, -1
        self._lock = threading.Lock()

    def flows(self) -> dict[str, FlowSummary]:
        """The summaries, refreshed if due. During another thread's refresh, it waits only after `invalidate`."""
        if self._lock.acquire(blocking=self._changes != self._changes_seen):
            try:
                if (changes := self._changes) != self._changes_seen or time.monotonic() >= self._fresh_until:
                    self._refresh()
                    self._changes_seen = changes
            finally:
                self._lock.release()
        return self.cached() or {}

    def cached(self) -> dict[str, FlowSummary] | None:
        """The summaries as last cached, without waiting. None before the first refresh."""
        return None if self._cache is None else {name: summary for name, (_, summary) in self._cache.items()}

    def invalidate(self) -> None:
        self._changes += 1

    def _refresh(self) -> None:
        spent, paths = time.thread_time(), {name: self._files.folder / name for name in self._files.names()}
        stamps = {
            path: (stamp_of(path), stamp_of(project_folder(path.parent) / PROJECT_FILE)) for path in paths.values()
        }
        spent = time.thread_time() - spent

        def entry(name: str, path: Path) -> tuple[object, FlowSummary]:
            known, summary = (self._cache or {}).get(name, (None, FlowSummary()))
            if known != [stamps.get(each) for each in (path, *summary.subflows)]:
                summary = self._summary_of(path)
            return [stamps.get(each) for each in (path, *summary.subflows)], summary

        self._cache = {name: entry(name, path) for name, path in paths.items()}
        self._fresh_until = time.monotonic() + spent * _IDLE_FACTOR

    def _summary_of(self, path: Path) -> FlowSummary:
        try:
            # A change between these two is seen at the next refresh.
            version = self._files.version(path)
            return self._summarise(path)._replace(version=version)
        except Exception as error:
            if isinstance(error, ApiError) and error.status != 422:
                raise
            return FlowSummary(fault=str(error))
