from pathlib import Path

from headrace.flow.staged import Files
from headrace.steps.files._transfer import FileAction, Numbers


class DeleteFiles(FileAction):
    """Delete each row's file when the phase succeeds, and pass the row on."""

    icon = "trash"
    action = "delete"

    def order(self, path: Path, to: str, files: Files, numbers: Numbers) -> None:
        files.delete(path)
