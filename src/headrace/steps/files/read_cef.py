from headrace.formats.cef import CefReader
from headrace.steps.files._reader import FileReader


class ReadCef(CefReader, FileReader):
    """Read a log in the Common Event Format. Fields have the standard's names and types."""

    icon = "shield-search"
    shown_first = ("fields",)
