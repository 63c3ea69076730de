from headrace.connectors.files.transfer import FileTransfer


class CopyFiles(FileTransfer):
    """Copy each row's file, and pass the row on. The copies appear when the phase succeeds."""

    icon = "copy"
    keywords = ("cp", "backup", "duplicate file")
