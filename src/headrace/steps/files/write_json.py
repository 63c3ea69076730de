from headrace.connectors.files.writer import FileWriter
from headrace.formats.json.writer import JsonWriter


class WriteJson(JsonWriter, FileWriter):
    """Write rows as a JSON array or as JSON Lines, and pass them on."""

    icon = "json"
    keywords = ("to json", "json", "jsonl", "ndjson", "export", "save")
