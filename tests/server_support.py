"""The real server on loopback, with a user of each role."""

import json
import re
import subprocess
from contextlib import closing, contextmanager, suppress
from functools import cache

import httpx2
import pytest
from argon2 import PasswordHasher
from servers import free_port
from support import HEADRACE, Project, wait_until

from headrace.server.database import ServerDatabase

PASSWORD = "correct horse battery"
USERS = {
    "viewer": ("viewer", None),
    "operator": ("operator", None),
    "dev": ("dev", None),
    "admin": ("admin", None),
    "analyst": ("viewer", ["read_data"]),
    "blind": ("dev", []),
    "coder": ("dev", ["read_data", "run_code"]),
}


@cache
def _quick_hash():
    return PasswordHasher(time_cost=1, memory_cost=64, parallelism=1).hash(PASSWORD)


class Caller:
    """`caller.get(path)` gives the JSON of an answer that must be a success, or have that `status`."""

    def __init__(self, client, token):
        self.client, self.headers = client, {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, body=None, status=None, **options):
        path = path if path.startswith("/") else f"/api/{path}"
        answer = self.client.request(method, path, json=body, headers=self.headers, **options)
        assert answer.status_code == status if status else answer.is_success, (answer.status_code, answer.text)
        if answer.headers.get("content-type") != "application/json" or not answer.content:
            return answer.text
        return answer.json() if answer.is_success else answer.json()["detail"]

    def get(self, path, /, status=None, **params):
        return self.send("GET", path, status=status, params=params)

    def post(self, path, status=None, /, **body):
        return self.send("POST", path, body, status)

    def put(self, path, status=None, /, **body):
        return self.send("PUT", path, body, status)

    def delete(self, path, /, status=None, **params):
        return self.send("DELETE", path, status=status, params=params)

    def save(self, name, steps, *hops, status=None, **top):
        old = self.client.get(f"/api/flows/{name}", headers=self.headers)
        version = old.json()["version"] if old.is_success else None
        return self.put(f"flows/{name}", status, version=version, text=flow_text(steps, *hops, **top))

    def run(self, flow, **order):
        return self.ended(self.post("runs", flow=flow, **order)["run_id"])

    def ended(self, run_id):
        wait_until(lambda: self.get(f"runs/{run_id}")["status"] != "RUNNING")
        return self.get(f"runs/{run_id}")

    def rows(self, run, gate, **wanted):
        return self.get(f"runs/{run['run_id']}/rows/{gate}", **wanted)["rows"]


def flow_text(steps, *hops, **top):
    return json.dumps({"headrace": 1, **top, "steps": steps, "hops": hops}, indent=1)


class Served(Project):
    def __init__(self, folder, users=USERS, port=None):
        super().__init__(folder)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx2.Client(base_url=self.url, trust_env=False, timeout=90)
        self.nobody = Caller(self.client, None)
        self.process = None
        self._output = folder.with_suffix(".log")
        self._callers = {}
        self.write("headrace.yaml", "# ours\nparameters: {REGION: eu}\n")
        with closing(ServerDatabase(self.state)) as db:
            for name, (role, grants) in users.items():
                row = name, role, None if grants is None else json.dumps(grants), _quick_hash()
                db.change("INSERT INTO users VALUES (?, ?, ?, ?)", *row)

    def __getattr__(self, name):
        if name not in USERS:
            raise AttributeError(name)
        if name not in self._callers:
            self._callers[name] = self.signed_in(name)
        return self._callers[name]

    @property
    def output(self):
        return self._output.read_text()

    @property
    def link(self):
        wait_until(lambda: "code=" in self.output)
        return re.search(r"http\S+code=\S+", self.output)[0]

    def token(self, **form):
        return self.client.post("/api/token", data=form)

    def signed_in(self, name, password=PASSWORD):
        answer = self.token(grant_type="password", username=name, password=password)
        return Caller(self.client, answer.raise_for_status().json()["access_token"])

    def start(self, **options):
        with self._output.open("w") as output:
            words = [*HEADRACE, "serve", "--port", str(self.port), "--no-browser"]
            self.process = subprocess.Popen(words, cwd=self.folder, stdout=output, stderr=output, **options)
        wait_until(lambda: "Serving" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        return self

    def stop(self):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        assert (self.process.wait(), "Traceback" in self.output) == (0, False), self.output

    def metric(self, name, **labels):
        wanted = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
        found = re.search(rf"^headrace_{name}{re.escape('{' + wanted + '}')} (.*)", self.viewer.get("/metrics"), re.M)
        return found and float(found[1])


@contextmanager
def serving(tmp_path_factory, **options):
    served = Served(tmp_path_factory.mktemp("p").resolve(), **options)
    with closing(served.client):
        try:
            yield served
        finally:
            if served.process is not None and served.process.poll() is None:
                served.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One for all of a module's tests."""
    with serving(tmp_path_factory) as served:
        yield served.start()


@pytest.fixture
def own_site(tmp_path_factory):
    """One that has not been started."""
    with serving(tmp_path_factory) as served:
        yield served
