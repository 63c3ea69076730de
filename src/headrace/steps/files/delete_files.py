from pathlib import Path

from headrace.connectors.files.transfer import FileAction, RenameCounters
from headrace.sdk import Files


class DeleteFiles(FileAction):
    """Delete each row's file when the phase succeeds, and pass the row on."""

    icon = "trash"
    keywords = ("rm", "remove files", "clean up")
    action = "delete"

    def stage_file(self, path: Path, to: str, files: Files, counters: RenameCounters) -> None:
        files.delete(path)
