"""Landlock, by which Linux limits the files that a thread, and all that it starts, can open.

A process `enable`s one set of rules. The threads that run steps then call `restrict_thread`, which cannot be undone.
Work that must reach other files, such as starting a trusted command, is handed to a free thread by `unrestricted`.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The numbers of the system calls are the same on all processors that Headrace runs on.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
# Version 1 forbids renaming a file into another folder, which publishing needs.
_LEAST_VERSION = 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_RIGHTS_OF_VERSION_2 = (1 << 14) - 1
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

_ruleset: int | None = None
_free_thread: "Executor | None" = None
_FREE_THREAD_NAME = "unrestricted"


def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none that will do."""
    with suppress(OSError):
        if sys.platform == "linux" and (found := _call(_CREATE_RULESET, None, 0, _ASK_VERSION)) >= _LEAST_VERSION:
            return found
    return 0


def is_enabled() -> bool:
    return _ruleset is not None


def enable(readable: Iterable[str], writable: Iterable[str]) -> None:
    """Sets the files and folders that restricted threads can use. Paths that do not exist are left out."""
    import struct
    from concurrent.futures import ThreadPoolExecutor

    global _ruleset, _free_thread
    rights = _RIGHTS_OF_VERSION_2 | (_TRUNCATE if version() > 2 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    rules = dict.fromkeys(readable, _EXECUTE | _READ_FILE | _READ_FOLDER) | dict.fromkeys(writable, rights)
    for path, allowed in rules.items():
        with suppress(OSError):
            descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
            try:
                own = allowed if os.path.isdir(descriptor) else allowed & _RIGHTS_OF_A_FILE  # noqa: PTH112 - not a path
                _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", own, descriptor), 0)
            finally:
                os.close(descriptor)
    _free_thread = ThreadPoolExecutor(1, _FREE_THREAD_NAME)
    # The thread must start now, as one that a restricted thread started would be restricted too.
    _free_thread.submit(int).result()
    _ruleset = ruleset


def restrict_thread() -> None:
    """Restricts the calling thread for good, if rules are enabled. Raises OSError."""
    if _ruleset is not None:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, _ruleset, 0)


def unrestricted(work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """Calls a function in a thread that is not restricted, and waits for it."""
    if _free_thread is None or threading.current_thread().name.startswith(_FREE_THREAD_NAME):
        return work(*args, **kwargs)
    return _free_thread.submit(copy_context().run, lambda: work(*args, **kwargs)).result()


def _call(number: int, *arguments: int | bytes | None) -> int:
    import ctypes

    typed = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), *typed)) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return int(result)
