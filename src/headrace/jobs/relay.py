"""What a job prints, on its way into the job's log."""

import os
import re
import select
import signal
from contextlib import suppress
from pathlib import Path

_CHUNK = 2**16
_MASK = b"***"


class Relay:
    def __init__(self, output: int, log: Path, secrets: bytes) -> None:
        """`secrets` has their spellings in hexadecimal, the longest first."""
        spellings = [bytes.fromhex(each.decode()) for each in secrets.split()]
        self._secrets = re.compile(b"|".join(map(re.escape, spellings))) if spellings else None
        self._spellings = spellings
        self._output = output
        self._log = log
        self._held = b""
        self._woken, wake = os.pipe()
        for end in (output, wake):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def wait(self, seconds: float) -> None:
        """Until there is output or a signal, such as the one for the child's end."""
        ready, _, _ = select.select([self._output, self._woken], [], [], seconds)
        if self._woken in ready:
            os.read(self._woken, _CHUNK)
        if self._output in ready:
            self._pass_on(os.read(self._output, _CHUNK))

    def finish(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._pass_on(os.read(self._output, _CHUNK))
        self._write(self._held + b"\n" * (self._held[-1:] not in b"\n"))

    def _pass_on(self, data: bytes) -> None:
        """Whole lines, as the job writes its own log to the same file. What may be the start of a secret waits."""
        data = self._held + data
        cut = data.rfind(b"\n") + 1 if len(data) < _CHUNK else len(data)
        if self._secrets is not None:
            starts = range(max(0, len(data) - len(self._spellings[0])), cut)
            cut = next((at for at in starts if self._starts(data[at:])), cut)
            cut = min([cut, *(found.start() for found in self._secrets.finditer(data) if found.end() > cut)])
        self._write(data[:cut])
        self._held = data[cut:]

    def _starts(self, end: bytes) -> bool:
        return any(each.startswith(end) and each != end for each in self._spellings)

    def _write(self, data: bytes) -> None:
        # A full disk must not keep the warden from its work.
        if data:
            with suppress(OSError), self._log.open("ab") as file:
                file.write(self._secrets.sub(_MASK, data) if self._secrets else data)
