from headrace.connectors.files.transfer import FileTransfer


class MoveFiles(FileTransfer):
    """Move each row's file when the phase succeeds, and pass the row on."""

    icon = "folder-share"
    keywords = ("mv", "archive", "rename file")
    action = "move"
