"""When kernels are compiled, and what is cached."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import step

from headrace.formats.csv.kernels import LIBRARY
from headrace.kernels import library
from headrace.kernels.cache import CacheEntry, cache_folder
from headrace.kernels.library import KernelLibrary


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def compilations(cache, monkeypatch):
    """Has each library take the code that is already compiled, and lists those that did."""
    code, done = LIBRARY.entry.read(), []
    monkeypatch.setattr(KernelLibrary, "_compile", lambda self: (done.append(self), code)[1])
    return done


def is_used_for(*sizes):
    kernels = KernelLibrary(LIBRARY.package)
    return [kernels.for_work(size) is not None for size in sizes]


def test_kernels_are_compiled_once_they_pay_and_are_then_loaded_for_less(compilations):
    assert is_used_for(library.LEAST_BYTES_TO_COMPILE - 1, 1, 1) == [False, True, True]
    assert is_used_for(library.LEAST_BYTES_TO_LOAD - 1, 1) == [False, True]
    assert len(compilations) == 1


def test_the_code_of_the_kernels_that_a_package_uses_is_part_of_its_entry(cache):
    assert KernelLibrary(LIBRARY.package, uses=["json"]).entry.path != KernelLibrary(LIBRARY.package).entry.path


def test_with_no_usable_cache_they_are_compiled_for_each_large_run(compilations, cache):
    cache.write_text("a file, and no folder")
    for _ in range(2):
        assert is_used_for(library.LEAST_BYTES_WITHOUT_CACHE - 1, 1) == [False, True]
    assert len(compilations) == 2


@pytest.mark.slow
def test_if_numba_fails_the_work_is_done_without_kernels(cache, tmp_path, monkeypatch, caplog):
    (tmp_path / "numba.py").write_text("raise ImportError('it needs another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    assert is_used_for(library.LEAST_BYTES_WITHOUT_CACHE, 1) == [False, False]
    assert caplog.text.count("it needs another NumPy") == 1


def test_runs_that_start_together_compile_once(compilations):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(is_used_for, [library.LEAST_BYTES_TO_COMPILE] * 4)) == [[True]] * 4
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "spoil",
    [lambda path: os.truncate(path, 35), lambda path: path.write_bytes(b""), lambda path: path.chmod(0o666)],
    ids=["cut short", "empty", "writable by others"],
)
def test_code_that_may_have_been_changed_is_replaced(cache, spoil):
    entry = CacheEntry("code")
    assert entry.read_or_make(lambda: b"first") == entry.read() == b"first"
    spoil(entry.path)
    assert entry.read() is None
    assert entry.read_or_make(lambda: b"second") == entry.read() == b"second"


def test_nothing_is_stored_in_a_folder_that_others_can_write_to(cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert CacheEntry("code").read_or_make(lambda: b"code") == b"code"
    assert list(cache.iterdir()) == []


def test_the_cache_is_in_the_users_own_folder(monkeypatch):
    monkeypatch.delenv("HEADRACE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", "/home/ada")
    assert cache_folder() == Path("/home/ada/.cache/headrace/kernels")
    monkeypatch.setenv("XDG_CACHE_HOME", "/fast")
    assert cache_folder() == Path("/fast/headrace/kernels")


def test_other_source_code_has_another_entry(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_kernels").mkdir()
    paths = []
    for source in ("KERNELS = ()", "KERNELS = []"):
        (tmp_path / "own_kernels/__init__.py").write_text(source)
        paths.append(KernelLibrary("own_kernels").entry.path)
    del sys.modules["own_kernels"]
    assert paths[0] != paths[1]


@pytest.mark.slow
def test_no_run_imports_numba_and_a_small_one_loads_no_kernel(project, cache):
    flow = project.flow({"a": step("read_csv", path="./in.csv"), "b": step("write_csv", path="./out.csv")}, "a -> b")
    # Neither the user's settings for Numba nor a greeting at start-up may reach the compiled code.
    site = project.write("site/sitecustomize.py", "print('welcome', end='')").parent
    settings = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1", "NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(site)}
    for count, is_large in ((1000, False), (200_000, True)):
        text = "id,price\n" + "".join(f"{at},{at}.50\n" for at in range(count))
        project.write("in.csv", text)
        imported = {
            line.rpartition("|")[2].strip() for line in project.command("run", flow, env=settings).stderr.split("\n")
        }
        assert project.text("out.csv") == text
        assert ("numba" in imported, "llvmlite" in imported, any(cache.glob("*.o"))) == (False, is_large, is_large)
