"""The watchdog: a small process between a run and each child that it starts, which ensures nothing is left running.

It outlives its parent, so it can end the child even if the parent was killed. On Linux, any process that the child
leaves behind becomes the watchdog's own child, in whichever session it is. Every job waits for this module's imports
before its child starts, so most imports come afterwards.
"""

import os
import signal
import sys
import time

TYPE_CHECKING = False  # Importing `typing` would delay every job.
if TYPE_CHECKING:
    from collections.abc import Sequence

    from headrace.jobs.relay import LogRelay
    from headrace.state.process_files import ProcessFiles

NAME = "headrace.jobs.watchdog"
DAEMON = "0"
"""Passed in place of the parent's process id for a daemon, which may outlive its parent."""

_TICK = 0.05
_GRACE = 5.0
"""Seconds between SIGTERM and SIGKILL: enough to finish publishing a phase."""
_ORPHANS_GRACE = 2.0
_LEFTOVERS_GRACE = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def main() -> None:
    """Runs and watches one child. In mode `log`, its output is masked and logged. Else it shares these streams."""
    parent, folder, timeout, mode, reply_fd, *command = sys.argv[1:]
    os.set_inheritable(int(reply_fd), False)
    signals = _catch_signals()
    output, written = os.pipe()
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        *((os.POSIX_SPAWN_DUP2, written, to) for to in (1, 2)),
    ]
    # Any other program could start children at once. A job is Python, which takes a while to start.
    if mode != "log":
        _adopt_orphans()
    try:
        child = _spawn(command, dict(os.environb), streams if mode == "log" else [])
    except OSError as error:
        os.write(int(reply_fd), b"-%d" % (error.errno or 1))
        return
    started = time.monotonic()
    _adopt_orphans()

    from contextlib import closing, suppress
    from pathlib import Path

    from headrace.jobs.relay import LogRelay
    from headrace.state.process_files import ProcessFiles
    from headrace.storage.locks import acquire_lock

    files = ProcessFiles(Path(folder))
    relay = LogRelay(output, files.log, sys.stdin.buffer.read() if mode == "log" else b"")
    try:
        with closing(acquire_lock(files.watchdog_lock)):
            with suppress(OSError):
                os.write(int(reply_fd), b"%d" % child)
            os.close(int(reply_fd))
            files.record_exit(_watch(child, parent, started, float(timeout), files, relay, signals))
    except BaseException:
        _end_all(child, 0)
        raise


def serve() -> None:
    """Runs and watches the commands that come through the socket on standard input, one at a time.

    It replies to each with the process id, with minus an error number, or with a message.
    """
    import marshal
    from contextlib import suppress
    from pathlib import Path

    from headrace.jobs.relay import LogRelay
    from headrace.state.process_files import ProcessFiles

    _adopt_orphans()
    # It has nothing to copy, and only waits for signals.
    relay = LogRelay(os.pipe()[0], Path(os.devnull), b"")
    while True:
        try:
            command, environment, workdir, folder, timeout = marshal.load(sys.stdin.buffer)
        except EOFError:
            return
        signals, files = _catch_signals(), ProcessFiles(Path(folder := os.fsdecode(folder)))
        flags = {"stdin": os.O_RDONLY, "stdout": os.O_WRONLY | os.O_CREAT, "stderr": os.O_WRONLY | os.O_CREAT}
        streams = [(os.POSIX_SPAWN_OPEN, at, f"{folder}/{name}", flags[name], 0o666) for at, name in enumerate(flags)]
        try:
            os.chdir(workdir)
            # The program is looked for on this process's own path.
            os.environb[b"PATH"] = environment.get(b"PATH", os.defpath.encode())
            child = _spawn(command, environment, streams)
        except (OSError, ValueError) as error:
            os.write(0, marshal.dumps(-(error.errno or 1) if isinstance(error, OSError) else str(error)))
            return
        try:
            with suppress(OSError):
                os.write(0, marshal.dumps(child))
            os.chdir("/")
            code = _watch(child, sys.argv[1], time.monotonic(), timeout or float("inf"), files, relay, signals)
        except BaseException:
            _end_all(child, 0)
            raise
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        # If the disk is full, only the end of this process tells the parent that the command has ended.
        if not files.record_exit(code):
            return


def _catch_signals() -> list[int]:
    """Returns a list that gets each signal to stop that arrives from now on."""
    signals: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, _frame: signals.append(number))
    signal.signal(signal.SIGCHLD, lambda _number, _frame: None)  # Only to wake the relay.
    return signals


def _spawn(
    command: list[str] | list[bytes], environment: dict[bytes, bytes], streams: "Sequence[tuple[object, ...]]"
) -> int:
    usual = signal.SIGPIPE, signal.SIGXFSZ
    return os.posix_spawnp(command[0], command, environment, file_actions=streams, setpgroup=0, setsigdef=usual)


def _watch(
    child: int,
    parent: str,
    started: float,
    timeout: float,
    files: "ProcessFiles",
    relay: "LogRelay",
    signals: list[int],
) -> int:
    """Waits for the child, and stops it if need be. Then it ends what the child has left, and returns its exit code."""
    deadline, kill_at = started + timeout, float("inf")
    while (code := _reap(child)) is None and time.monotonic() < kill_at:
        is_orphan = parent not in (DAEMON, str(os.getppid()))
        if kill_at == float("inf"):
            if time.monotonic() >= deadline:
                files.request_stop("TIMEOUT", f"it took longer than its timeout of {timeout:g}s")
            elif is_orphan or signals:
                files.request_stop("ABORTED", "the run that started it ended" if is_orphan else "it was stopped")
            if is_orphan or signals or time.monotonic() >= deadline or files.stop.exists():
                _send(-child, signal.SIGTERM)
                kill_at = time.monotonic() + _GRACE
        if is_orphan:
            kill_at = min(kill_at, time.monotonic() + _ORPHANS_GRACE)
        relay.wait(_TICK)
    _end_all(child, _LEFTOVERS_GRACE if code is not None else 0)
    relay.finish()
    return -signal.SIGKILL if code is None else code


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reap(child: int) -> int | None:
    """Collects the children that have ended, and returns the exit code of `child` if it is among them."""
    code = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else code
    except ChildProcessError:
        pass
    return code


def _end_all(child: int, grace: float) -> None:
    """Signals all remaining descendants until none is left, as any of them may just be starting another."""
    start, terminated = time.monotonic(), set[int]()
    while time.monotonic() - start < grace + _GRACE:
        _reap(child)
        left = _descendants() if sys.platform == "linux" else [-child] if _send(-child, 0) else []
        if not left:
            return
        for process in left:
            if time.monotonic() - start >= grace:
                _send(process, signal.SIGKILL)
            elif process not in terminated:
                _send(process, signal.SIGTERM)
        terminated.update(left)
        time.sleep(0.005)


def _descendants() -> list[int]:
    """The ids of this process's descendants, without daemons and what those started."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208 - see the module's note on imports
        if status := _read_proc(int(name), "stat").rpartition(b")")[2].split():
            children.setdefault(int(status[1]), []).append(int(name))
    found = [os.getpid()]
    for process in found:
        found += (each for each in children.get(process, ()) if not _is_daemon(each))
    return found[1:]


def _is_daemon(process: int) -> bool:
    return f"{NAME} import main; main()\0{DAEMON}\0".encode() in _read_proc(process, "cmdline")


def _read_proc(process: int, what: str) -> bytes:
    try:
        with open(f"/proc/{process}/{what}", "rb") as file:  # noqa: PTH123 - as above
            return file.read()
    except OSError:
        return b""


def _send(process: int, number: int) -> bool:
    """Sends a signal, and returns whether that worked. An id below zero names a process group."""
    try:
        os.kill(process, number)
    except OSError:
        return False
    return True
