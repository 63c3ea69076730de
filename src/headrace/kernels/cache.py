"""Each user's cache of compiled kernels. What it holds is run, so nobody else may be able to write to it."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from hashlib import sha256
from pathlib import Path

from headrace.storage.durable import write_atomically
from headrace.storage.locks import acquire_lock

_DIGEST_BYTES = sha256().digest_size
_WRITABLE_BY_OTHERS = 0o022


def cache_folder() -> Path | None:
    """The folder that the environment names, or else the user's usual one. None if the user has no home."""
    if own := os.environ.get("HEADRACE_CACHE"):
        return Path(own, "kernels").absolute()
    # Path.expanduser raises where there is no home.
    common = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return common / "headrace" / "kernels" if common.is_absolute() else None


class CacheEntry:
    """One file of machine code, which starts with its SHA-256 digest so that a damaged one is never run."""

    def __init__(self, name: str) -> None:
        self.path = None if (folder := cache_folder()) is None else folder / name

    def read(self) -> bytes | None:
        with suppress(OSError):
            if self.path is not None:
                with self.path.open("rb") as file:
                    stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
                if sha256(code := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                    return code
        return None

    def is_writable(self) -> bool:
        with suppress(OSError):
            if self.path is not None:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                return os.access(self.path.parent, os.W_OK) and _is_private(self.path.parent.stat())
        return False

    def read_or_make(self, make: Callable[[], bytes]) -> bytes:
        """Of several processes that need the code at once, one makes it and the others wait."""
        if self.path is None or not self.is_writable():
            return make()
        with ExitStack() as stack:
            with suppress(sqlite3.Error):
                stack.enter_context(closing(acquire_lock(self.path.with_name("lock"))))
            if (code := self.read()) is None:
                code = make()
                with suppress(OSError):
                    self.path.unlink(missing_ok=True)
                    write_atomically(self.path, sha256(code).digest() + code, 0o644)
            return code


def _is_private(status: os.stat_result) -> bool:
    """True if only this user and the administrator can change a file. An image may come with a cache of root's."""
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid in (0, os.getuid()) and not status.st_mode & _WRITABLE_BY_OTHERS
