import os
import subprocess
import threading

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from headrace.formats.avro.kernels import LIBRARY as AVRO_KERNELS
from headrace.formats.csv.kernels import LIBRARY as CSV_KERNELS
from headrace.formats.excel.kernels import LIBRARY as EXCEL_KERNELS
from headrace.formats.json.kernels import LIBRARY as JSON_KERNELS
from headrace.formats.xml.kernels import LIBRARY as XML_KERNELS

pytest.register_assert_rewrite(
    "support",
    "always_on_support",
    "cluster_support",
    "commit_support",
    "crashing",
    "formula_support",
    "job_support",
    "optimizer_support",
    "profile_support",
    "database_support",
    "web_support",
    "server_support",
    "editor_support",
)

from cluster_support import _spare_cluster, cluster, frail  # noqa: E402, F401
from commit_support import plugged_cluster, runner  # noqa: E402, F401
from database_support import db, mariadb_server, postgresql_server  # noqa: E402, F401
from editor_support import open_editor  # noqa: E402, F401
from mail_support import listen  # noqa: E402, F401
from server_support import own_site, site  # noqa: E402, F401
from support import Project  # noqa: E402
from web_support import serve  # noqa: E402, F401

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=20, **_COMMON)
settings.register_profile("standard", derandomize=True, max_examples=200, **_COMMON)
settings.register_profile("thorough", max_examples=2_000, **_COMMON)

# Each of these starts a server, a browser or a cluster, or runs the command in a subprocess.
_SLOW_FIXTURES = {
    "browser",
    "cluster",
    "frail",
    "mariadb_server",
    "own_site",
    "plugged_cluster",
    "postgresql_server",
    "runner",
    "site",
}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out the tests that are marked slow, or that need a server, a browser or a subprocess",
    )


def pytest_configure(config):
    settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick" if config.getoption("quick") else "standard"))
    # With the kernels loaded, what a test runs does not depend on how much the tests before it have read.
    os.environ["HEADRACE_CACHE"] = str(config.rootpath / ".pytest_cache")
    AVRO_KERNELS.load()
    CSV_KERNELS.load()
    EXCEL_KERNELS.load()
    JSON_KERNELS.load()
    XML_KERNELS.load()


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    # `db` asks for its server only when it runs, so the server is not among the test's fixtures.
    needs_database_server = parameters.get("db", "sqlite") != "sqlite"
    return bool(item.get_closest_marker("slow") or _SLOW_FIXTURES & set(item.fixturenames) or needs_database_server)


@pytest.fixture(scope="session", autouse=True)
def _no_subprocess_when_quick(request):
    """Under `--quick`, skips a test when it starts a subprocess, which its fixtures do not show beforehand.

    Only the main thread can skip a test. Jobs start from other threads, so their tests need the `slow` marker.
    """
    start = subprocess.Popen.__init__

    def skip_or_start(self, *args, **kwargs):
        if threading.current_thread() is threading.main_thread():
            pytest.skip("it starts a subprocess")
        start(self, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("quick"):
            patch.setattr(subprocess.Popen, "__init__", skip_or_start)
        yield


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    # Not `tmp_path`, which holds the test's name: that would turn up in the messages under test.
    folder = tmp_path_factory.mktemp("p").resolve()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("HEADRACE_HOME", raising=False)
    project = Project(folder)
    yield project
    for child in project.children:
        child.kill()
        child.wait()


@pytest.fixture(scope="module")
def browser():
    import browsers

    with sync_playwright() as playwright:
        yield browsers.launch(playwright)
