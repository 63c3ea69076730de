"""Starting a child process under a watchdog, and controlling it from the parent run."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from headrace.jobs import watchdog
from headrace.state.process_files import ProcessFiles
from headrace.storage.landlock import unrestricted

Streams = tuple[IO[bytes], IO[bytes], IO[bytes]]


def watchdog_command(function: str) -> list[str]:
    """With no site-packages and no settings from the environment, Python starts in a few milliseconds."""
    path = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})"
    return [sys.executable, "-I", "-S", "-c", f"{path}; from {watchdog.NAME} import {function}; {function}()"]


class Watched:
    """The parent's handle on a child process that runs under a watchdog."""

    child: int
    process_files: ProcessFiles
    _watchdog: subprocess.Popen[bytes]

    def has_ended(self) -> bool:
        if self._watchdog.returncode is None and self._watchdog.poll():
            # The watchdog itself was killed.
            with suppress(OSError):
                os.killpg(self.child, signal.SIGKILL)
        return self._watchdog.returncode is not None

    def stop(self, why: str) -> None:
        if not self.has_ended():
            self.process_files.request_stop("ABORTED", why)
            self._watchdog.terminate()

    def wait(self) -> None:
        while not self.has_ended():
            time.sleep(0.005)


class WatchedProcess(Watched):
    """A child process with a watchdog of its own."""

    def __init__(
        self,
        command: Sequence[str],
        process_files: ProcessFiles,
        workdir: Path | None,
        environment: Mapping[str, str],
        timeout: float | None,
        *,
        is_daemon: bool = False,
        streams: Streams | None = None,
        secrets: Sequence[str] = (),
    ) -> None:
        """Starts it, and waits for the watchdog's lock. Without `streams`, output is logged. Raises OSError."""
        self.process_files = process_files
        self.is_daemon = is_daemon
        read_fd, reply_fd = os.pipe()
        parent = watchdog.DAEMON if is_daemon else str(os.getpid())
        options = [parent, str(process_files.path), str(timeout or "inf"), "own" if streams else "log", str(reply_fd)]
        stdin, stdout, stderr = streams or (subprocess.PIPE, subprocess.DEVNULL, subprocess.DEVNULL)
        with os.fdopen(read_fd, "rb") as reply:
            try:
                self._watchdog = unrestricted(
                    subprocess.Popen[bytes],
                    [*watchdog_command("main"), *options, *command],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=workdir,
                    env=environment,
                    pass_fds=[reply_fd],
                    start_new_session=True,
                )
            finally:
                os.close(reply_fd)
            if self._watchdog.stdin is not None:
                with suppress(BrokenPipeError), self._watchdog.stdin as pipe:
                    pipe.write(" ".join(each.encode().hex() for each in secrets).encode())
            self.child = int(reply.read() or 0)
        if self.child <= 0:
            self._watchdog.wait()
            raise OSError(-self.child, os.strerror(-self.child) if self.child else "it could not be watched")

    def release(self) -> None:
        """Lets a daemon run on. A thread collects its exit, since this process may also live for long."""
        threading.Thread(target=self._watchdog.wait, daemon=True).start()
