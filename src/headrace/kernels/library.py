"""`KernelLibrary`, which decides when a package's kernels are worth loading or compiling, and calls them."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.data.errors import RunError

if TYPE_CHECKING:
    from headrace.kernels.cache import CacheEntry

Kernels = Mapping[str, Callable[[int, int], int]]
"""Kernels by name. Each takes the address and the size of a table of buffers: see `buffers.Buffers`."""

# The bytes that a process must work on before it pays to load the kernels; to compile them for later runs too; and to
# compile them for this run alone.
LEAST_BYTES_TO_LOAD = 2**17
LEAST_BYTES_TO_COMPILE = 2**21
LEAST_BYTES_WITHOUT_CACHE = 2**25


class KernelLibrary:
    """The kernels of one package, whose `KERNELS` lists them. For less work than pays for them, use plain Python."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.loaded: Kernels | None = None
        self._bytes_done = 0
        self._lock = threading.Lock()

    def for_work(self, size: int) -> Kernels | None:
        """The kernels, if they pay for `size` bytes on top of all earlier work in this process."""
        if self.loaded is None:
            self._bytes_done += size
            if self._bytes_done >= LEAST_BYTES_TO_LOAD and self._bytes_done >= self._least_bytes:
                return self.load()
        return self.loaded

    def load(self) -> Kernels:
        """Loads the kernels, after compiling them if they are not in the cache."""
        from headrace.kernels.machine import load_object_code

        with self._lock:
            if self.loaded is None:
                code = self.entry.read() or self.entry.read_or_make(self._compile)
                names = [name.rpartition(".")[2] for name in import_module(self.package).KERNELS]
                self.loaded = load_object_code(code, names)
            return self.loaded

    @cached_property
    def entry(self) -> "CacheEntry":
        """The kernels' place in the cache, whose name changes with their source code and with the processor."""
        from hashlib import sha256

        from headrace.kernels.cache import CacheEntry
        from headrace.kernels.machine import host_description

        digest = sha256(host_description().encode())
        for folder in (*import_module(self.package).__path__, str(Path(__file__).parent)):
            for source in sorted(Path(folder).glob("*.py")):
                digest.update(source.read_bytes())
        return CacheEntry(f"{self.package}-{digest.hexdigest()[:32]}.o")

    @cached_property
    def _least_bytes(self) -> int:
        if self.entry.read() is not None:
            return LEAST_BYTES_TO_LOAD
        return LEAST_BYTES_TO_COMPILE if self.entry.is_writable() else LEAST_BYTES_WITHOUT_CACHE

    def _compile(self) -> bytes:
        import logging
        import subprocess

        logging.getLogger("headrace").warning(
            "Compiling Headrace's kernels for this processor, which takes a few seconds."
        )
        # Settings for the user's own Numba code, in the environment or the working folder, must not change the result.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(each).absolute()) for each in sys.path if each)
        child = subprocess.run(
            [sys.executable, "-P", "-m", "headrace.kernels.compiler", self.package],
            cwd=Path(__file__).parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if child.returncode:
            why = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {child.returncode}"
            raise RunError(f"Numba could not compile {self.package}: {why}")
        return child.stdout
