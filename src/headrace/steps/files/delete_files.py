from pathlib import Path

from headrace.flow.context import Context
from headrace.flow.gaps import Gap
from headrace.flow.staged import Files
from headrace.steps.files._transfer import FileAction, Numbers


class DeleteFiles(FileAction):
    """Delete each row's file when the phase succeeds, and pass the row on."""

    icon = "trash"
    goes_last = destroys = minds_gaps = True

    def harm_of(self, gap: Gap, context: Context) -> str | None:
        is_blind = gap.has_file and gap.has_begun and not (gap.gates or gap.is_seen)
        return f"perhaps delete it unread.\n{gap.file_hint}" if is_blind else None

    def order(self, path: Path, to: str, files: Files, numbers: Numbers) -> None:
        files.delete(path)
