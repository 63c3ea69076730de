"""Runs the server: checks its settings, opens its port, and serves until it is stopped."""

import logging
import os
import signal
import socket
import sqlite3
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import FrameType

import uvicorn
from prometheus_client import disable_created_metrics

from headrace.data.errors import HeadraceError, reason
from headrace.data.hosts import is_loopback
from headrace.runners.core.signals import stop_signals
from headrace.server.access.users import Users
from headrace.server.app import app_of
from headrace.server.database import ServerDatabase
from headrace.server.settings import ServerSettings, settings_of
from headrace.server.site import ServerState
from headrace.settings.project import Project
from headrace.storage.locks import acquire_lock

_STOP_TIMEOUT = 5


class _Server(uvicorn.Server):
    site: ServerState

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Asks to stop, taking no lock: a second signal would re-enter this in the same thread, and deadlock."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Ends the event streams first, as they would otherwise delay the shutdown."""
        self.site.stopping.set()
        await super().shutdown(sockets)


def serve(folder: Path, host: str, port: int, announce: Callable[[ServerState], None]) -> None:
    """Serves a project. The process moves to the project's folder, which is every run's working directory."""
    for name in ("HEADRACE_CACHE", "HEADRACE_HOME", "HEADRACE_KEY_FILE"):
        if value := os.environ.get(name):
            os.environ[name] = str(Path(value).absolute())
    project = Project.around(folder.resolve())
    os.chdir(project.folder)
    settings = settings_of(project)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    with ExitStack() as stack:
        db = stack.enter_context(closing(ServerDatabase(project.state)))
        stack.enter_context(_only_server(project))
        _check_exposure(host, settings, has_users=settings.oidc is not None or bool(Users(db).all()))
        listener = stack.enter_context(_listening(host, port))
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        own = f"{'https' if settings.tls else 'http'}://{address}"
        site = ServerState(project, settings, db, settings.url or own)
        server = _Server(_config(site))
        server.site = site
        for number in stop_signals():
            signal.signal(number, server.handle_exit)
        stack.enter_context(site.running())
        announce(site)
        server.run([listener])


def _check_exposure(host: str, settings: ServerSettings, has_users: bool) -> None:
    is_safe_url = (settings.url or "").startswith("https:")
    if (is_safe_url or not is_loopback(host)) and not has_users:
        raise HeadraceError(
            "other machines could reach it, and it has no users\n"
            "Run `headrace users add NAME --role admin`, or set `server: {oidc: ...}` in headrace.yaml."
        )
    if not is_loopback(host) and not (is_safe_url and (settings.tls or settings.proxies)):
        raise HeadraceError(
            "passwords and rows would cross the network unencrypted\n"
            "Under `server` in headrace.yaml, set `url` to its https:// address, and `tls` or else its `proxies`."
        )


def _config(site: ServerState) -> uvicorn.Config:
    tls = site.settings.tls
    config = uvicorn.Config(
        app_of(site),
        # The other parser sets no limit on a request's head.
        http="h11",
        ws="none",
        lifespan="on",
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,
        server_header=False,
        proxy_headers=bool(site.settings.proxies),
        forwarded_allow_ips=site.settings.proxies,
        timeout_graceful_shutdown=_STOP_TIMEOUT,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        why = "they are not PEM, or do not belong together" if isinstance(error, ssl.SSLError) else reason(error)
        files = " and ".join(map(str, filter(None, (config.ssl_certfile, config.ssl_keyfile))))
        raise HeadraceError(f"cannot load the certificate and the key in {files}: {why}") from None
    return config


@contextmanager
def _only_server(project: Project) -> Iterator[None]:
    try:
        lock = acquire_lock(project.state / "serving", longest_wait=1)
    except sqlite3.OperationalError:
        message = f"{project.folder} is being served already, and two servers would fire its schedules twice"
        raise HeadraceError(message) from None
    with closing(lock):
        yield


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        why = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else reason(error)
        hint = "Choose another with --host or --port."
        raise HeadraceError(f"cannot listen on {host}, port {port}: {why}\n{hint}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
