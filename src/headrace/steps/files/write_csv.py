from pathlib import Path
from typing import Any

from pydantic import model_validator

from headrace.formats.csv.writer import CsvWriter
from headrace.formats.document import plain_suffix
from headrace.steps.files._writer import FileWriter


class WriteCsv(CsvWriter, FileWriter):
    """Write rows as UTF-8 delimited text, and pass them on. The file changes only if the phase succeeds."""

    icon = "file-type-csv"

    @model_validator(mode="before")
    @classmethod
    def _has_tabs_by_name(cls, settings: dict[str, Any]) -> dict[str, Any]:
        is_tsv = isinstance(path := settings.get("path"), Path) and plain_suffix(path.name) == ".tsv"
        return {"separator": "tab", **settings} if is_tsv else settings
