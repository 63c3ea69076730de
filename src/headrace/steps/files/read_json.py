from headrace.connectors.files.reader import FileReader
from headrace.formats.json.reader import JsonReader


class ReadJson(JsonReader, FileReader):
    """Read JSON or JSON Lines. Each object is a row, and what is nested in it becomes lists and dicts."""

    icon = "json"
    keywords = ("json", "jsonl", "ndjson", "import")
    shown_first = ("fields",)
