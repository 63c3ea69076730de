"""Builds the server's components, and runs its background threads."""

import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

import headrace
from headrace.data.errors import HeadraceError
from headrace.document.nodes import secrets_named
from headrace.kernels.cache import cache_folder
from headrace.server.access.authenticator import Authenticator
from headrace.server.access.roles import Principal
from headrace.server.database import ServerDatabase
from headrace.server.health.monitor import HealthMonitor
from headrace.server.health.queue_cache import QueueCache
from headrace.server.metrics import ServerMetrics
from headrace.server.project.catalog import FlowCatalog
from headrace.server.project.drivers import Drivers
from headrace.server.project.files import ProjectFiles
from headrace.server.project.uploads import Uploads
from headrace.server.running.children import ChildRuns
from headrace.server.running.flow_states import FlowStates
from headrace.server.running.scheduler import Scheduler
from headrace.server.running.supervisor import FlowSupervisor
from headrace.server.settings import ServerSettings
from headrace.server.work import control, documents
from headrace.server.work.pool import WorkerPool
from headrace.server.work.queue_states import read_states
from headrace.settings.project import Project
from headrace.settings.sandbox import SandboxPolicy
from headrace.state.history import History, open_history
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunSummary

_TICK_SECONDS = 0.5
_log = logging.getLogger("headrace.server")


class ServerState:
    """The components of one running server, which all its routes share."""

    def __init__(self, project: Project, settings: ServerSettings, db: ServerDatabase, url: str) -> None:
        self.project, self.settings, self.url, self.vault = project, settings, url, project.vault
        self.db = db
        self.own_secrets = list(secrets_named(project.file.server.node)) if project.file.server else []
        self.policy = self._base_policy()
        """The server's base sandbox policy, before any principal's limits are applied."""
        self.auth = Authenticator(db, self.vault, settings, url)
        self.files, self.drivers = ProjectFiles(self.policy), Drivers(project.state)
        self.uploads = Uploads(project.state, settings.max_upload)
        self.children = ChildRuns(project.state, self.own_secrets, settings.max_runs)
        environment = self.children.environment()
        self.workers = WorkerPool(project.folder, environment, 4, are_reused=True)
        self.one_off = WorkerPool(project.folder, environment, 4, are_reused=False)
        """Single-use workers, for tasks that run users' code or wait for other servers."""
        self.catalog = FlowCatalog(self.files, lambda path: self.workers.run(self.policy, documents.summarise, path))
        self.states = FlowStates(db)
        self.supervisor = FlowSupervisor(self.states, self.children, self.policy, self.workers)
        self.scheduler = Scheduler(db, self.catalog, self.states, self.children, self.policy, self._check_steps)
        queues = QueueCache(project.folder, lambda sources: self.workers.run(self.policy, read_states, sources))
        self.monitor = HealthMonitor(project, db, self.catalog, self.states, self.supervisor, self.scheduler, queues)
        self.metrics = ServerMetrics(project.state)
        self.write_lock = threading.Lock()
        """Held while any of the project's files, secrets or drivers is changed."""
        self.scratch = project.state / "scratch"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)
        self.stopping = threading.Event()

    def policy_of(self, principal: Principal) -> SandboxPolicy:
        return self.policy.narrowed(principal.limits, "asked for it")

    def history(self) -> AbstractContextManager[History]:
        return open_history(self.project.state)

    def folder_of(self, run: RunSummary) -> RunFolder:
        return RunFolder(self.project.state, run.run_id)

    @contextmanager
    def running(self) -> Iterator[None]:
        # A rename that a crash has cut short is completed before any flow is read.
        with self.history() as history:
            history.recover()
        with ExitStack() as stack:
            if self.auth.provider is not None:
                stack.callback(self.auth.provider.close)
            stack.callback(self.children.close)
            for task in (self.catalog.flows, self.supervisor.tick, self.scheduler.tick, self._tidy):
                (thread := threading.Thread(target=self._repeat, args=[task], daemon=True)).start()
                stack.callback(thread.join)
            threading.Thread(target=self._close_one_off_on_stop, daemon=True).start()
            for workers in (self.workers, self.one_off):
                stack.enter_context(closing(workers))
            stack.callback(self.stopping.set)
            self.workers.warm_up()
            yield

    def _close_one_off_on_stop(self) -> None:
        """Kills the single-use workers when the server stops, as a slow preview would otherwise delay that."""
        self.stopping.wait()
        self.one_off.close()

    def _base_policy(self) -> SandboxPolicy:
        folder, tls = self.project.folder, self.settings.tls
        allowed = [folder] if self.settings.allowed_folders is None else self.settings.allowed_folders
        # Python's own folders, unless the project is inside of one.
        code = (Path(each).resolve() for each in (sys.prefix, *sys.path, *headrace.__path__))
        closed = [self.vault.key_file, *([tls.cert, tls.key or tls.cert] if tls else [])]
        closed += filter(None, [cache_folder()])
        closed += [each for each in code if not folder.is_relative_to(each)]
        withheld = dict.fromkeys(self.own_secrets, "it is the server's own")
        real = os.path.realpath
        return SandboxPolicy(
            real(folder), real(self.project.state), [*map(real, allowed)], [*map(real, closed)], "", withheld
        )

    def _check_steps(self, flow: str) -> None:
        if control.has_queues(path := self.files.runnable(flow)):
            self.workers.run(self.policy, control.refuse_disabled, path)

    def _tidy(self) -> None:
        has_any_ended = self.children.forget_ended()
        self.metrics.gather()
        if has_any_ended:
            with self.history() as history:
                history.recover()
                history.prune(self.project.file.history.keep_runs)

    def _repeat(self, task: Callable[[], object]) -> None:
        last_error = ""
        while not self.stopping.is_set():
            try:
                task()
                last_error = ""
            except Exception as error:
                if str(error) != last_error and not self.stopping.is_set():
                    _log.error("%s", error, exc_info=not isinstance(error, HeadraceError | OSError))
                last_error = str(error)
            self.stopping.wait(_TICK_SECONDS)
