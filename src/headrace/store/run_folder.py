"""Where one run keeps what is too large for the history's database."""

import json
import shutil
from contextlib import suppress
from pathlib import Path


class RunFolder:
    def __init__(self, state: Path, run_id: int) -> None:
        self.run_id = run_id
        self.path = state / "runs" / str(run_id)
        self.log = self.path / "log"
        self.lock = self.path / "alive"
        """Held for as long as the run's process lives."""
        self.scratch = self.path / "scratch"
        self.staged = self.path / "staged"
        """Lists each temporary file outside `scratch`, from before it is made."""

    def rows(self, gate_number: int) -> Path:
        return self.path / f"{gate_number}.rows"

    def create(self) -> None:
        self.remove()
        self.scratch.mkdir(parents=True)
        # Freed when the run ends, so that its end can be recorded even if it has filled the disk.
        (self.scratch / "reserve").write_bytes(bytes(2**17))

    def clear_temporary_files(self) -> None:
        if self.staged.exists():
            for line in self.staged.read_text(encoding="ascii").splitlines():
                # A crash can cut the last line short; its file was not made yet.
                with suppress(json.JSONDecodeError, OSError):
                    Path(json.loads(line)).unlink()
            self.staged.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
