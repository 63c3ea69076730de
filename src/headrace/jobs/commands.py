"""Running an external command. Unlike a job, it has no record in the history, and what it prints is data."""

import marshal
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from headrace.data.errors import here
from headrace.jobs.environment import child_environment
from headrace.jobs.watched_process import Watched, watchdog_command
from headrace.sdk.jobs import Command
from headrace.state.process_files import ProcessFiles
from headrace.storage.landlock import unrestricted

_MOST_KEPT = 32
"""How many watchdogs a run keeps for further commands."""


class _Watchdog:
    """A watchdog process that runs the commands that it is sent, one after another, until it is disconnected."""

    def __init__(self) -> None:
        self.connection, theirs = socket.socketpair()
        with theirs:
            self.process = unrestricted(
                subprocess.Popen[bytes],
                [*watchdog_command("serve"), str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def start(self, command: Command, folder: Path) -> int:
        """Starts a command and returns its process id. Raises OSError or ValueError."""
        environment = child_environment() | dict(command.environment)
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        folders = map(os.fsencode, ((command.workdir or here()).absolute(), folder))
        request = list(map(os.fsencode, command.words)), variables, *folders, command.timeout
        reply: int | str = 0
        # Both ends are the same Python, and `marshal` costs the watchdog no import.
        with suppress(OSError, EOFError), self.connection.makefile("rb") as replies:
            self.connection.sendall(marshal.dumps(request))
            reply = marshal.load(replies)
        if isinstance(reply, str):
            raise ValueError(reply)
        if reply <= 0:
            raise OSError(-reply, os.strerror(-reply) if reply else "it could not be watched")
        return reply

    def end(self) -> None:
        """Ends it. It must have no command."""
        self.connection.close()
        self.process.kill()
        self.process.wait()


class WatchdogPool:
    """The watchdogs of a run's commands. Some are used again, as one takes far longer to start than a small command."""

    def __init__(self) -> None:
        self._kept: set[_Watchdog] = set()
        self._idle: list[_Watchdog] = []
        self._lock = threading.Lock()

    def start(self, command: Command, folder: Path) -> tuple[_Watchdog, int]:
        """Starts a command. Returns its process id, and its watchdog, which must be given to `release`."""
        with self._lock:
            while self._idle and self._idle[-1].process.poll() is not None:
                self._drop(self._idle.pop())
            watchdog = self._idle.pop() if self._idle else _Watchdog()
            if len(self._kept) < _MOST_KEPT:
                self._kept.add(watchdog)
        try:
            child = watchdog.start(command, folder)
        except BaseException:
            # It may have started the command after all.
            watchdog.connection.close()
            watchdog.process.terminate()
            watchdog.process.wait()
            self.release(watchdog, may_be_reused=False)
            raise
        if watchdog not in self._kept:
            # A connection for each of a thousand commands would pass the limit on open files.
            watchdog.connection.close()
        return watchdog, child

    def release(self, watchdog: _Watchdog, may_be_reused: bool) -> None:
        with self._lock:
            if may_be_reused and watchdog in self._kept:
                self._idle.append(watchdog)
            else:
                self._drop(watchdog)

    def close(self) -> None:
        """Ends the idle watchdogs. The others end when they are released."""
        with self._lock:
            while self._idle:
                self._drop(self._idle.pop())
            self._kept.clear()

    def _drop(self, watchdog: _Watchdog) -> None:
        self._kept.discard(watchdog)
        watchdog.end()


class CommandProcess(Watched):
    """An external command that runs under a watchdog, with its output captured in files."""

    def __init__(self, command: Command, scratch: Path, pool: WatchdogPool) -> None:
        """Starts the command. Raises OSError or ValueError."""
        folder = scratch.absolute() / f"command-{os.urandom(8).hex()}"
        self.process_files, self.stdout, self.stderr = ProcessFiles(folder), folder / "stdout", folder / "stderr"
        folder.mkdir()
        (folder / "stdin").write_bytes(command.given)
        self._pool, self._has_ended = pool, False
        self._borrowed, self.child = pool.start(command, folder)
        self._watchdog = self._borrowed.process

    def has_ended(self) -> bool:
        self._has_ended = self._has_ended or self.process_files.exit.exists() or super().has_ended()
        return self._has_ended

    def exit_code(self) -> int | None:
        return None if self.why_stopped() else self.process_files.exit_code()

    def why_stopped(self) -> str | None:
        if request := self.process_files.stop_request():
            return request[1]
        return None if self.process_files.exit.exists() else "it was killed"

    def close(self) -> None:
        self.stop("it was stopped")
        self.wait()
        # A signal that was meant for this command must not reach the next.
        self._pool.release(self._borrowed, may_be_reused=self.why_stopped() is None)
        shutil.rmtree(self.process_files.path, ignore_errors=True)
