from headrace.formats.json.writer import JsonWriter
from headrace.steps.files._writer import FileWriter


class WriteJson(JsonWriter, FileWriter):
    """Write rows as a JSON array or as JSON Lines, and pass them on."""

    icon = "json"
