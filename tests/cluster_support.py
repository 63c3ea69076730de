"""Dask's own scheduler and workers, as processes on loopback."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from distributed import Client
from servers import free_port
from support import wait_until

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Its processes have a working directory of their own, and each worker has its name in NODE."""

    def __init__(self, folder, names=("ant", "bee"), protocol="tcp", environment=None):
        port = free_port()
        self.address = f"{protocol}://127.0.0.1:{port}"
        self.processes = {}
        self._folder = folder
        self._environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)} | (environment or {})
        self._start("scheduler", ["scheduler", "--port", str(port), "--protocol", protocol])
        for name in names:
            self.add(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.processes:
            self.kill(name)

    def add(self, name, inside=(), **environment):
        words = ["worker", self.address, "--name", name, "--nthreads", "1", "--no-nanny"]
        self._start(name, [*words, "--preload", "headrace.runners.cluster.preload"], inside, NODE=name, **environment)

    def ready(self):
        alive = [name for name, process in self.processes.items() if name != "scheduler" and process.poll() is None]
        wait_until(lambda: all("Registered to" in self.log(name) for name in alive))
        return self

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def kill(self, name):
        with suppress(ProcessLookupError):
            self.processes[name].kill()
        self.processes[name].wait()

    def tasks(self):
        """Those that the scheduler still knows."""
        with Client(self.address, set_as_default=False) as client:
            return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))

    def _start(self, name, words, inside=(), **environment):
        with (self._folder / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                [*inside, sys.executable, "-m", "dask", *words, *ON_LOOPBACK],
                cwd=self._folder,
                env=self._environment | environment,
                stdout=log,
                stderr=log,
            )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Idle, each of its processes takes some of a core, which all later tests would miss."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started.ready()


@pytest.fixture(scope="module")
def _spare_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), names=()) as started:
        yield started


@pytest.fixture
def frail(_spare_cluster):
    """Its workers `ant` and `bee` may be killed, and any others are ended afterwards."""
    for name in ("ant", "bee"):
        if name not in _spare_cluster.processes or _spare_cluster.processes[name].poll() is not None:
            _spare_cluster.add(name)
    yield _spare_cluster.ready()
    for name in _spare_cluster.processes.keys() - {"scheduler", "ant", "bee"}:
        _spare_cluster.kill(name)
