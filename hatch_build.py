"""Builds the editor into the package. Without Node.js the package is whole but for that, and holds a note of why."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EditorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        built = Path(self.root, "src/headrace/server/static")
        if version == "editable" and (built / "index.html").exists():
            return
        if why := _build(Path(self.root, "editor")):
            self.app.display_warning(f"The editor is left out: {why}")
            # One that was built before may be for another version of the API.
            shutil.rmtree(built, ignore_errors=True)
            built.mkdir()
            (built / "missing.txt").write_text(why, encoding="utf-8")


def _build(source: Path) -> str | None:
    """Why it could not be built."""
    if (npm := shutil.which("npm")) is None:
        return "npm was not found when it was installed."
    for words in (["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"]):
        done = subprocess.run([npm, *words], cwd=source, capture_output=True, text=True, check=False)
        if done.returncode:
            return f"`npm {words[0]}` failed when it was installed.\n{done.stderr[-2000:]}"
    return None
