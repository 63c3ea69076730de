"""A cache of the state of every flow's queues, which are read again only once they have changed on disk."""

import posixpath
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from headrace.data.errors import HeadraceError
from headrace.server.work.documents import FlowSummary
from headrace.server.work.queue_states import QueueSource, QueueState
from headrace.settings.project import flow_key, project_folder, state_folder
from headrace.state.queues import is_owned, queues_folders
from headrace.storage.file_identity import stamp_of

# A file that was changed this recently may change again without getting a new modification time.
_SETTLED_NANOSECONDS = 10**9


class QueueCache:
    """Holds the state of the queues of each flow that has any, even if the flow's file is gone."""

    def __init__(self, project: Path, read: Callable[[Sequence[QueueSource]], list[QueueState]]) -> None:
        self._project, self._read = project, read
        self._known: dict[QueueSource, tuple[object, QueueState]] = {}

    def states(self, flows: Mapping[str, FlowSummary]) -> tuple[dict[str, QueueState], float]:
        """The states by flow, and the processor time that other processes took to bring them up to date."""
        stamps = {source: self._stamp(source) for source in self._sources(flows)}
        known = {source: self._known[source] for source in stamps if source in self._known}
        stale = [source for source, stamp in stamps.items() if stamp is None or known.get(source, [None])[0] != stamp]
        try:
            fresh = self._read(stale) if stale else []
        except (HeadraceError, OSError, RuntimeError) as error:
            # The workers are busy, or one has died. What was last read is the best there is, until the next look.
            fresh = []
            unread = (source for source in stale if source not in known)
            known |= {source: (None, QueueState(source.flow, fault=str(error))) for source in unread}
        for source, state in zip(stale, fresh, strict=False):
            is_lasting = not (state.fault or state.is_running != is_owned(source.folder))
            known[source] = stamps[source] if is_lasting else None, state
        self._known = known
        return {state.flow: state for _, state in known.values() if state.flow}, sum(each.seconds for each in fresh)

    def _sources(self, flows: Mapping[str, FlowSummary]) -> Iterator[QueueSource]:
        projects = {folder: project_folder(self._project / folder) for folder in {"", *map(posixpath.dirname, flows)}}
        names = {_key(self._project, projects[posixpath.dirname(flow)], flow): flow for flow in flows}
        # With HEADRACE_HOME, all projects have one state, which is this project's.
        by_state = {state_folder(each): each for each in (*projects.values(), self._project)}
        for state, project in by_state.items():
            for folder in queues_folders(state):
                flow = names.get((project, folder.name))
                version = flows[flow].version if flow and flows[flow].schedule else None
                yield QueueSource(folder, project, flow, version)

    def _stamp(self, source: QueueSource) -> object:
        """A value that changes when the queues do, or None if that cannot be relied on yet."""
        files = [stamp_of(source.folder / name) for name in ("queues.db", "queues.db-wal")]
        if any(each and abs(time.time_ns() - each[1]) < _SETTLED_NANOSECONDS for each in files):
            return None
        return files, is_owned(source.folder)


@lru_cache(maxsize=10_000)
def _key(served: Path, project: Path, flow: str) -> tuple[Path, str]:
    """The project that a flow belongs to, and the name of its queues' folder there."""
    return project, flow_key((served / flow).relative_to(project).as_posix())
