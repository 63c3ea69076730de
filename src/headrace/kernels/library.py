"""`KernelLibrary`, which decides when a package's kernels are worth loading or compiling, and calls them."""

import math
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.data.errors import RunError
from headrace.storage.landlock import unrestricted

if TYPE_CHECKING:
    from headrace.kernels.cache import CacheEntry

Kernels = Mapping[str, Callable[[int, int], int]]
"""Kernels by name. Each takes the address and the size of a table of buffers: see `buffers.Buffers`."""

# The bytes that a process must work on before it pays to load the kernels; to compile them for later runs too; and to
# compile them for this run alone.
LEAST_BYTES_TO_LOAD = 2**19
LEAST_BYTES_TO_COMPILE = 2**21
LEAST_BYTES_WITHOUT_CACHE = 2**25

OUTPUT_LABEL = "object code: "
"""Starts the line with the compiler's result. Python itself may print others, as a `sitecustomize` can."""


class CompilationError(RunError):
    """Numba could not be started, or could not compile the kernels."""


class KernelLibrary:
    """The kernels of one package, whose `KERNELS` lists them. For less work than pays for them, use plain Python."""

    def __init__(self, package: str, uses: Sequence[str] = ()) -> None:
        """`uses` names the packages of other kernels whose code these import."""
        self.package = package
        self._uses = uses
        self.loaded: Kernels | None = None
        self._bytes_done = 0
        self._failure: str | None = None
        self._lock = threading.Lock()

    def for_work(self, size: int) -> Kernels | None:
        """The kernels, if they pay for `size` bytes on top of all earlier work in this process."""
        if self.loaded is None:
            self._bytes_done += size
            if self._bytes_done >= LEAST_BYTES_TO_LOAD and self._bytes_done >= self._least_bytes:
                try:
                    return self.load()
                except CompilationError as error:
                    self._least_bytes = math.inf
                    _warn(f"{error}\nHeadrace carries on without its kernels, which is much slower.")
        return self.loaded

    def load(self) -> Kernels:
        """Loads the kernels, after compiling them if they are not in the cache."""
        from headrace.kernels.machine import load_object_code

        with self._lock:
            if self.loaded is None:
                code = self.entry.read() or unrestricted(self.entry.read_or_make, self._compile)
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
        folders = [folder for package in (self.package, *self._uses) for folder in import_module(package).__path__]
        for folder in (*folders, str(Path(__file__).parent)):
            for source in sorted(Path(folder).glob("*.py")):
                digest.update(source.read_bytes())
        return CacheEntry(f"{self.package}-{digest.hexdigest()[:32]}.o")

    @cached_property
    def _least_bytes(self) -> float:
        if self.entry.read() is not None:
            return LEAST_BYTES_TO_LOAD
        return LEAST_BYTES_TO_COMPILE if unrestricted(self.entry.is_writable) else LEAST_BYTES_WITHOUT_CACHE

    def _compile(self) -> bytes:
        import subprocess

        if self._failure is not None:
            raise CompilationError(self._failure)
        _warn("Compiling Headrace's kernels for this processor, which takes a few seconds.")
        # Settings for the user's own Numba code, in the environment or the working folder, must not change the result.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(each).absolute()) for each in sys.path if each)
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", "headrace.kernels.compiler", self.package],
                cwd=Path(__file__).parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        except OSError as error:
            why = str(error)
        else:
            if not child.returncode and (found := re.search(f"^{OUTPUT_LABEL}(.+)$", child.stdout, re.MULTILINE)):
                return bytes.fromhex(found[1])
            why = child.stderr.strip().rpartition("\n")[2] or f"it ended with the status {child.returncode}"
        self._failure = f"Numba could not compile {self.package}: {why}"
        raise CompilationError(self._failure)


def _warn(message: str) -> None:
    """Kernels belong to the process and not to a run, so this goes to Python's log: by default, standard error."""
    import logging

    logging.getLogger("headrace").warning(message)
