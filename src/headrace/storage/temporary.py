"""Tracks the temporary files of a run or a micro-batch, so that they can be deleted even after a crash."""

import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from headrace.storage.durable import sync_folder


class TemporaryFiles:
    """The temporary files of a run or a micro-batch: a scratch folder, and a manifest of those made elsewhere."""

    def __init__(self, path: Path, run_id: int) -> None:
        self.run_id = run_id
        self.scratch = path / "scratch"
        self.manifest = path / "staged"
        """The file that lists each temporary file outside `scratch`. An entry is added before its file is made."""

    def new_name(self, folder: Path) -> Path:
        path = folder / f".headrace-{os.urandom(8).hex()}.tmp"
        with self.manifest.open("ab") as listing:
            listing.write(json.dumps(str(path)).encode() + b"\n")
        return path

    def hand_over(self, kept: Collection[Path]) -> None:
        """Stops tracking these files, so that they survive even a crash, and deletes the other listed ones."""
        self._clear_listed(kept)
        sync_folder(self.manifest.parent)

    def clear_temporary_files(self) -> None:
        self._clear_listed(())
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _clear_listed(self, kept: Collection[Path]) -> None:
        if self.manifest.exists():
            for line in self.manifest.read_text(encoding="ascii").splitlines():
                # A crash can cut the last line short; its file was not made yet.
                with suppress(json.JSONDecodeError, OSError):
                    if (path := Path(json.loads(line))) not in kept:
                        path.unlink()
            self.manifest.unlink(missing_ok=True)
