"""The files through which a child process is asked to stop, and its watchdog reports how it ended."""

import os
from contextlib import suppress
from pathlib import Path

KILLED = "it was killed"
"""The start of the stop reason when a person or a step has asked for the process to end."""


class ProcessFiles:
    """The control files of one watched process: its log, its stop request, its exit code and its watchdog's lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "log"
        self.stop = path / "stop"
        self.exit = path / "exit"
        self.watchdog_lock = path / "watched"
        """The lock that the watchdog holds while it runs."""

    def request_stop(self, status: str, why: str) -> None:
        """Asks the process to stop. Only the first request's status and reason are kept."""
        if not self.stop.exists():
            self._write(self.stop, f"{status} {why}")

    def stop_request(self) -> tuple[str, str] | None:
        try:
            status, _, why = self.stop.read_text(encoding="utf-8").partition(" ")
        except OSError:
            return None
        return status, why

    def record_exit(self, code: int) -> bool:
        """Returns False if the code could not be written."""
        return self._write(self.exit, str(code))

    def exit_code(self) -> int | None:
        return int(self.exit.read_bytes()) if self.exit.exists() else None

    def _write(self, path: Path, text: str) -> bool:
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
            return True
        return False
