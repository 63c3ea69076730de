from pathlib import Path

from headrace.connectors.files.writer import FileWriter
from headrace.formats.csv.writer import CsvWriter
from headrace.sdk import RecordCopying, WritesSpelling


class WriteCsv(CsvWriter, FileWriter, WritesSpelling, RecordCopying):
    """Write rows as UTF-8 delimited text, and pass them on. The file changes only if the phase succeeds."""

    icon = "file-type-csv"
    keywords = ("export", "save", "csv", "tsv", "output file", "delimited", "text file")

    def record_separator(self) -> str | None:
        return self.for_file(self.path.name).copyable_separator() if isinstance(self.path, Path) else None
