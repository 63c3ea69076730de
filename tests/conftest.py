import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

pytest.register_assert_rewrite(
    "support",
    "always_on_support",
    "cluster_support",
    "commit_support",
    "crashing",
    "formula_support",
    "job_support",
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
settings.register_profile("quick", derandomize=True, max_examples=200, **_COMMON)
settings.register_profile("thorough", max_examples=2_000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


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
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
